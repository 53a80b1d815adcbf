#include "raster/engine/global_statistics.hpp"

#include <algorithm>
#include <bit>
#include <cereal/types/list.hpp>
#include <limits>
#include <utility>

#include "compute/resident_kernels.hpp"
#include "core/error.hpp"
#include "core/order_key.hpp"
#include "core/serialization.hpp"
#include "raster/engine/scratch.hpp"

namespace tessar::cpu {
TESSAR_SERIALIZABLE(Moments, count, sum, squared_deviations, min, max)
}

namespace tessar::raster {
namespace {

/// The moments of each run of up to `cpu::run_cells` cells of a shard, in row-major order.
using RunMoments = std::vector<cpu::Moments>;

/// One non-empty histogram bin, as it is sent between ranks.
struct Bin {
  std::uint32_t index = 0;
  std::uint32_t count = 0;
};

}  // namespace

GlobalStatistics::GlobalStatistics(const Config& config) : config_(config) {
  if (config.is_integer && config.range.get_max_magnitude() <= 0x1p52) {
    key_origin_ = static_cast<Index>(config.range.low);
  }
}

GlobalStatistics::Key GlobalStatistics::get_max_key() const {
  if (key_origin_) return static_cast<Key>(config_.range.high - config_.range.low);
  return config_.type == CellType::f32 ? std::numeric_limits<std::uint32_t>::max()
                                       : std::numeric_limits<Key>::max();
}

std::size_t GlobalStatistics::get_bin_count(const Histogram& histogram) const {
  return histogram.linear ? std::size_t{1} << config_.bin_bits
                          : ((histogram.high - histogram.low) >> histogram.shift) + 1;
}

void GlobalStatistics::add_histogram(Key low, Key high) {
  if (std::ranges::any_of(histograms_,
                          [&](const Histogram& h) { return h.low == low && h.high == high; })) {
    return;
  }
  Histogram& histogram = histograms_.emplace_back();
  histogram.low = low;
  histogram.high = high;
  histogram.shift = std::max(0, std::bit_width(high - low) - config_.bin_bits);
}

void GlobalStatistics::request_statistic(const expr::Statistic& statistic) {
  using enum expr::Statistic::Kind;
  const auto type = statistic.kind;
  if (type == sum || type == mean) {
    config_.detail = std::max(config_.detail, cpu::MomentDetail::sum);
  }
  if (type == squared_deviations) config_.detail = cpu::MomentDetail::squared_deviations;
  if (type == percentile) percents_.push_back(statistic.percent);
  if (type == otsu) needs_otsu_ = true;
  if (type == percentile || (type == otsu && has_bin_per_value())) add_histogram(0, get_max_key());
}

template <class T>
void GlobalStatistics::count_cells(Histogram& histogram, std::span<const T> cells) const {
  histogram.counts.local().resize(get_bin_count(histogram));
  const std::span counts(histogram.counts.local());
  const auto count_by = [&, low = histogram.low, span = histogram.high - histogram.low,
                         shift = histogram.shift](const auto& key_of) {
    for (const T cell : cells) {
      if (std::isnan(cell)) continue;
      if (const Key position = key_of(cell) - low; position <= span) ++counts[position >> shift];
    }
  };
  if (histogram.linear) {
    const statistics::OtsuBins bins = get_otsu_bins();
    for (const T cell : cells) {
      if (!std::isnan(cell)) ++counts[bins.locate_cell(cell)];
    }
  } else if (key_origin_) {
    count_by([origin = *key_origin_](T cell) -> Key { return static_cast<Index>(cell) - origin; });
  } else {
    count_by([](T cell) -> Key { return to_order_key(cell); });
  }
}

void GlobalStatistics::map_window(const Window& window, BandBuffers bands, PartialResult& result) {
  // The minimum, maximum and count do not depend on the order, so the window can be a single run.
  const bool is_single_run = config_.detail == cpu::MomentDetail::min_max;
  const Index columns = is_single_run ? window.shape.count_cells() : window.shape.columns;
  const Index run_length = is_single_run ? columns : cpu::run_cells;
  auto& parts = result.value.emplace<RunMoments>(
      is_first_pass_ ? window.shape.count_cells() / columns * ceil_div(columns, run_length) : 0);
  for (const std::byte* band : bands) {
    visit_floating_type(config_.type, [&]<class T>(T) {
      std::span cells(reinterpret_cast<const T*>(band), window.shape.count_cells());
      for (Histogram& histogram : histograms_) count_cells(histogram, cells);
      for (auto part = parts.begin(); part != parts.end(); cells = cells.subspan(columns)) {
        for (Index first = 0; first < columns; first += run_length) {
          part++->merge_moments(cpu::compute_moments(
              cells.subspan(first, std::min(run_length, columns - first)), config_.detail));
        }
      }
    });
  }
}

void GlobalStatistics::merge_result(PartialResult& result) {
  if (!is_first_pass_) return;
  const Window& window = result.window;
  const auto& parts = std::any_cast<const RunMoments&>(result.value);
  if (config_.detail == cpu::MomentDetail::min_max) return total_.merge_moments(parts[0]);
  row_moments_.resize(window.shape.rows);
  for (Index run = 0, runs = std::ssize(parts) / window.shape.rows; run < runs; ++run) {
    for (Index row = 0; row < window.shape.rows; ++row) {
      row_moments_[row].merge_moments(parts[row * runs + run]);
    }
  }
  if (window.get_end_column() < config_.columns) return;
  for (const cpu::Moments& row : row_moments_) total_.merge_moments(row);
  row_moments_.clear();
}

Sink::MapperConfig GlobalStatistics::get_mapper_config() const {
  return {kind, serialize_values(*this)};
}

std::unique_ptr<Sink> GlobalStatistics::make_mapper(std::string_view serialized_config) {
  auto replica = std::make_unique<GlobalStatistics>(Config{});
  deserialize_into(serialized_config, *replica);
  return replica;
}

void GlobalStatistics::serialize_result(PartialResult& result) {
  result.parts.push_back(to_payload_part(std::any_cast<const RunMoments&>(result.value)));
  for (Histogram& histogram : histograms_) {
    std::vector<Bin> bins;
    Counts& counts = histogram.counts.local();
    for (std::uint32_t bin = 0; bin < counts.size(); ++bin) {
      while (counts[bin] > 0) {
        bins.push_back(
            {bin, static_cast<std::uint32_t>(std::min<std::uint64_t>(counts[bin], UINT32_MAX))});
        counts[bin] -= bins.back().count;
      }
    }
    result.parts.push_back(to_payload_part(bins));
  }
}

void GlobalStatistics::deserialize_result(PartialResult& result) {
  auto part = result.parts.begin();
  result.value.emplace<RunMoments>(std::from_range, to_value_span<cpu::Moments>(*part));
  for (Histogram& histogram : histograms_) {
    Counts& counts = histogram.counts.local();
    counts.resize(get_bin_count(histogram));
    for (const auto& [index, count] : to_value_span<Bin>(*++part)) counts.at(index) += count;
  }
}

void GlobalStatistics::narrow_rank_searches(const Histogram& histogram, const Counts& counts) {
  for (auto& [rank, search] : searches_) {
    if (search.low != histogram.low || search.high != histogram.high) continue;
    Key bin = 0;
    for (; bin + 1 < counts.size() && search.rank >= counts[bin]; ++bin) search.rank -= counts[bin];
    search.low += bin << histogram.shift;
    search.high = search.low + std::min(search.high - search.low, (Key{1} << histogram.shift) - 1);
  }
}

void GlobalStatistics::find_otsu_threshold(std::span<const std::uint64_t> counts) {
  otsu_threshold_ = total_.min;
  statistics::BinSums total{};
  for (int bin = 0; bin < std::ssize(counts); ++bin) total.add_bin(bin, counts[bin]);
  statistics::BinSums below{};
  double best_variance = -1;
  for (int bin = 0; bin < std::ssize(counts); ++bin) {
    below.add_bin(bin, counts[bin]);
    const double variance = statistics::compute_class_variance(below, total);
    if (variance <= best_variance) continue;
    best_variance = variance;
    otsu_threshold_ = get_otsu_bins().get_threshold(bin);
  }
}

bool GlobalStatistics::finish_pass() {
  const bool was_first_pass = std::exchange(is_first_pass_, false);
  if (total_.count == 0) return false;
  for (const double percent : was_first_pass ? percents_ : std::vector<double>{}) {
    const double position = compute_rank(percent);
    for (const double rounded : {std::floor(position), std::ceil(position)}) {
      const auto rank = static_cast<std::uint64_t>(rounded);
      searches_[rank] = {histograms_.front().low, histograms_.front().high, rank};
    }
  }
  for (const Histogram& histogram : std::exchange(histograms_, {})) {
    Counts counts(get_bin_count(histogram));
    for (const Counts& thread_counts : histogram.counts) {
      std::ranges::transform(counts, thread_counts, counts.begin(), std::plus{});
    }
    if (histogram.linear) {
      find_otsu_threshold(counts);
    } else {
      narrow_rank_searches(histogram, counts);
    }
    if (needs_otsu_ && has_bin_per_value()) {
      find_otsu_threshold(
          std::span(counts).subspan(static_cast<std::size_t>(total_.min - config_.range.low)));
    }
  }
  for (const auto& [rank, search] : searches_) {
    if (search.low < search.high) add_histogram(search.low, search.high);
  }
  if (was_first_pass && needs_otsu_ && !has_bin_per_value()) {
    if (!get_otsu_bins().is_finite()) throw Error("{}", infinite_otsu_message);
    otsu_threshold_ = total_.min;
    if (get_otsu_bins().width > 0) histograms_.emplace_back().linear = true;
  }
  return !histograms_.empty();
}

double GlobalStatistics::compute_percentile(double percent) const {
  const double position = compute_rank(percent);
  const auto get_ranked_value = [&](double rank) {
    const Key key = searches_.at(static_cast<std::uint64_t>(rank)).low;
    if (key_origin_) return static_cast<double>(config_.range.low + key);
    return config_.type == CellType::f32 ? decode_order_key<float>(key)
                                         : decode_order_key<double>(key);
  };
  return statistics::interpolate_ranks(get_ranked_value(std::floor(position)),
                                       get_ranked_value(std::ceil(position)),
                                       position - std::floor(position));
}

double GlobalStatistics::get_value(const expr::Statistic& statistic) const {
  using enum expr::Statistic::Kind;
  if (statistic.kind == count) return total_.count;
  if (total_.count == 0) return std::nan("");
  if (statistic.kind == sum) return total_.sum;
  if (statistic.kind == mean) return total_.get_mean();
  if (statistic.kind == squared_deviations) return total_.squared_deviations;
  if (statistic.kind == min) return total_.min;
  if (statistic.kind == max) return total_.max;
  return statistic.kind == percentile ? compute_percentile(statistic.percent) : otsu_threshold_;
}

}  // namespace tessar::raster
