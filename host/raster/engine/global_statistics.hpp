// Exact statistics of an entire area in bounded memory, independent of the tiling.
#pragma once

#include <oneapi/tbb/enumerable_thread_specific.h>

#include <cmath>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "core/raster.hpp"
#include "cpu/raster/moments.hpp"
#include "raster/expr/compiler.hpp"

namespace tessar::raster {

/// A sink that computes statistics over all cells of all its bands, which are floats with NaN for
/// NoData. Percentiles and Otsu's threshold may need several passes that refine histograms.
class GlobalStatistics final : public Sink {
 public:
  /// Describes the input cells and the moments to accumulate.
  struct Config {
    expr::ValueRange range = expr::ValueRange::make_range(CellType::f64);
    Index columns = 0;  ///< The width of the area.
    /// A histogram has 2^bin_bits bins. Fewer bins use less memory and need more passes.
    int bin_bits = 16;
    CellType type = CellType::f32;
    bool is_integer = false;
    cpu::MomentDetail detail = cpu::MomentDetail::squared_deviations;
  };

  explicit GlobalStatistics(const Config& config);

  /// Prepares to compute `statistic`. It must be called before the first pass.
  void request_statistic(const expr::Statistic& statistic);

  /// Counts the cells into the calling thread's histograms. The result holds the moments of each
  /// run of cells, which `merge_result` adds in a fixed order.
  void map_window(const Window& window, BandBuffers bands, PartialResult& result) override;
  void merge_result(PartialResult& result) override;
  [[nodiscard]] bool can_use_input_buffers() const override { return true; }

  static constexpr const char* kind = "statistics";
  /// Creates a replica of this sink for a worker, from the result of `get_mapper_config`.
  static std::unique_ptr<Sink> make_mapper(std::string_view serialized_config);
  [[nodiscard]] MapperConfig get_mapper_config() const override;

  /// Serializes the moments and then the non-empty bins of each of this thread's histograms, and
  /// resets those histograms. `deserialize_result` adds the bins to the sink's histograms.
  void serialize_result(PartialResult& result) override;
  void deserialize_result(PartialResult& result) override;

  /// Ends a pass, and returns whether another pass over the same cells is needed.
  bool finish_pass();

  [[nodiscard]] const cpu::Moments& get_moments() const { return total_; }

  /// Returns a requested statistic. All but the count are NaN if no cell is valid.
  [[nodiscard]] double get_value(const expr::Statistic& statistic) const;

  /// Saves or loads the state that a worker's replica of this sink needs.
  template <class Archive>
  void serialize(Archive& archive) {
    archive(config_.bin_bits, config_.type, config_.is_integer, config_.detail, key_origin_,
            is_first_pass_, total_, histograms_);
  }

 private:
  /// An integer that sorts in the same order as the cell values.
  using Key = std::uint64_t;
  using Counts = std::vector<std::uint64_t>;

  /// Counts the keys from `low` to `high` in bins of 2^shift keys. If `linear`, it instead counts
  /// all values in bins of equal width, for Otsu's threshold.
  struct Histogram {
    Key low = 0;
    Key high = 0;
    int shift = 0;
    bool linear = false;
    tbb::enumerable_thread_specific<Counts> counts;

    template <class Archive>
    void serialize(Archive& archive) {
      archive(low, high, shift, linear);
    }
  };

  /// The state of a percentile search: the target cell has the zero-based `rank` among the cells
  /// whose keys are from `low` to `high`. Each pass narrows that interval.
  struct RankSearch {
    Key low = 0;
    Key high = 0;
    std::uint64_t rank = 0;
  };

  /// Returns the largest key that a cell can have.
  [[nodiscard]] Key get_max_key() const;
  /// Returns whether one histogram has a separate bin for every possible cell value.
  [[nodiscard]] bool has_bin_per_value() const { return get_max_key() >> config_.bin_bits == 0; }
  [[nodiscard]] std::size_t get_bin_count(const Histogram& histogram) const;
  [[nodiscard]] double compute_percentile(double percent) const;
  /// Returns the bins of Otsu's method, once the first pass has found the range of the cells.
  [[nodiscard]] statistics::OtsuBins get_otsu_bins() const {
    return {total_.min, total_.max, config_.bin_bits, config_.is_integer};
  }
  /// Returns the fractional zero-based position of a percentile among the sorted valid cells.
  [[nodiscard]] double compute_rank(double percent) const {
    return statistics::compute_rank(total_.count, percent);
  }

  /// Adds the valid `cells` to the calling thread's counts in `histogram`.
  template <class T>
  void count_cells(Histogram& histogram, std::span<const T> cells) const;

  /// Requests a histogram of the keys from `low` to `high` in the next pass, unless one exists.
  void add_histogram(Key low, Key high);
  /// Narrows each search that `histogram` covers to the bin that contains its rank.
  void narrow_rank_searches(const Histogram& histogram, const Counts& counts);
  /// Sets `otsu_threshold_` to the cut through `counts` that maximizes the between-class variance.
  void find_otsu_threshold(std::span<const std::uint64_t> counts);

  Config config_;
  std::optional<Index> key_origin_;  ///< If set, a key is the integer value minus this.
  bool is_first_pass_ = true;
  std::vector<cpu::Moments> row_moments_;  ///< One per raster row of the current row of shards.
  cpu::Moments total_;
  std::vector<double> percents_;
  std::map<std::uint64_t, RankSearch> searches_;  ///< By rank among all valid cells.
  std::list<Histogram> histograms_;
  bool needs_otsu_ = false;
  double otsu_threshold_ = NAN;
};

}  // namespace tessar::raster
