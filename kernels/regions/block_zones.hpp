// The GPU kernel of zonal statistics. The cells are sorted by zone and then by value, with NoData
// last, so that each zone is one segment whose order statistics are at known positions.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/regions/region_cells.hpp"
#include "kernels/regions/region_operation.hpp"
#include "kernels/statistics/formulas.hpp"

namespace tessar::regions {

/// The launches of a zonal statistic, in their order. Each has one thread per cell.
enum class ZoneStep : std::uint8_t {
  make_value_keys,  ///< Followed by a sort.
  make_zone_keys,   ///< Followed by a sort.
  find_segments,
  make_terms,
  reduce_terms,  ///< Repeated with a growing stride, until each segment's first term is its total.
  store_results
};

/// The number of terms that one `ZoneStep::reduce_terms` combines.
inline constexpr int reduction_width = 32;

/// The single argument of the kernel. Its arrays have one element per cell, in sorted order.
struct ZoneArguments {
  ZoneStep step;
  RegionOperation operation;
  int cell_count;
  FloatCells values;
  FloatCells zones;
  FloatCells result;
  std::uint64_t* keys;
  std::uint32_t* indices;  ///< Each cell's row-major index.
  double* sorted_values;
  std::uint32_t* starts;  ///< The position of the first cell of each cell's zone, or `no_zone`.
  double* terms;
  const double* first_totals;  ///< The `terms` of the first reduction during the second, or null.
  long long stride;
};

inline constexpr std::uint32_t no_zone = ~std::uint32_t{0};

/// Returns how many reductions `kind` needs. A variance sums the values and then their squared
/// deviations. A majority finds the largest frequency and then the least value that has it.
constexpr int count_reductions(RegionOperation::Kind kind) {
  using enum RegionOperation::Kind;
  if (kind == variance || kind == deviation || kind == majority || kind == minority) return 2;
  return kind == sum || kind == product || kind == mean || kind == variety ? 1 : 0;
}

/// The thread that handles the cell at one sorted position.
class ZoneThread {
 public:
  TESSAR_DEVICE static void run_thread(const ZoneArguments& arguments) {
    const int position = get_cell_index();
    if (position < arguments.cell_count) ZoneThread(arguments, position).run_step();
  }

 private:
  using Kind = RegionOperation::Kind;
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  /// The positions of a zone's valid cells.
  struct Segment {
    int start;
    int end;
  };

  TESSAR_DEVICE ZoneThread(const ZoneArguments& arguments, int position)
      : arguments_(arguments), kind_(arguments.operation.kind), position_(position) {}

  /// Returns the first position from `first` to `end` at which `is_before` is false, or `end`.
  template <class Predicate>
  TESSAR_DEVICE static int find_partition(int first, int end, const Predicate& is_before) {
    while (first < end) {
      const int middle = first + (end - first) / 2;
      if (is_before(middle)) {
        first = middle + 1;
      } else {
        end = middle;
      }
    }
    return first;
  }

  /// Returns the sort key of cell `index`, which is the largest key if the cell is NoData.
  TESSAR_DEVICE static std::uint64_t make_key(const FloatCells& cells, std::uint32_t index) {
    const double value = cells.load_cell(index);
    if (std::isnan(value)) return ~std::uint64_t{0};
    return cells.is_double ? statistics::encode_key<std::uint64_t>(value)
                           : statistics::encode_key<std::uint32_t>(static_cast<float>(value));
  }

  TESSAR_DEVICE void run_step() const {
    const ZoneArguments& a = arguments_;
    switch (a.step) {
      case ZoneStep::make_value_keys:
        a.indices[position_] = position_;
        a.keys[position_] = make_key(a.values, position_);
        return;
      case ZoneStep::make_zone_keys:
        a.keys[position_] = make_key(a.zones, a.indices[position_]);
        return;
      case ZoneStep::find_segments:
        a.sorted_values[position_] = a.values.load_cell(a.indices[position_]);
        a.starts[position_] = find_zone_start();
        return;
      case ZoneStep::make_terms:
        if (has_zone()) {
          a.terms[position_] = a.first_totals == nullptr ? make_first_term() : make_second_term();
        }
        return;
      case ZoneStep::reduce_terms:
        if (has_zone()) reduce_terms();
        return;
      case ZoneStep::store_results:
        a.result.store_cell(a.indices[position_], has_zone() ? compute_result() : nodata);
        return;
    }
  }

  [[nodiscard]] TESSAR_DEVICE bool has_zone() const {
    return arguments_.starts[position_] != no_zone;
  }
  [[nodiscard]] TESSAR_DEVICE double get_value(int position) const {
    return arguments_.sorted_values[position];
  }

  [[nodiscard]] TESSAR_DEVICE std::uint32_t find_zone_start() const {
    const std::uint64_t key = arguments_.keys[position_];
    if (key == ~std::uint64_t{0}) return no_zone;
    // All threads search the same range, so those of a warp load the same keys.
    return find_partition(0, arguments_.cell_count,
                          [&](int i) { return arguments_.keys[i] < key; });
  }

  [[nodiscard]] TESSAR_DEVICE Segment find_valid_cells() const {
    const std::uint32_t start = arguments_.starts[position_];
    return {static_cast<int>(start),
            find_partition(static_cast<int>(start), arguments_.cell_count, [&](int i) {
              return arguments_.starts[i] == start && !std::isnan(get_value(i));
            })};
  }

  /// Returns how many cells of the zone have this cell's value, which must be valid.
  [[nodiscard]] TESSAR_DEVICE double count_equal_cells() const {
    const Segment cells = find_valid_cells();
    const double value = get_value(position_);
    return find_partition(cells.start, cells.end, [&](int i) { return get_value(i) <= value; }) -
           find_partition(cells.start, cells.end, [&](int i) { return get_value(i) < value; });
  }

  /// Returns the zone's mean from `totals`, which holds its sum. The zone must have a valid cell.
  [[nodiscard]] TESSAR_DEVICE double compute_mean(const Segment& cells,
                                                  const double* totals) const {
    return statistics::compute_mean(totals[cells.start], cells.end - cells.start,
                                    get_value(cells.start), get_value(cells.end - 1));
  }

  /// Returns the cell's frequency with the sign that makes the requested value's the smallest.
  [[nodiscard]] TESSAR_DEVICE double compute_frequency_rank() const {
    return kind_ == Kind::majority ? -count_equal_cells() : count_equal_cells();
  }

  [[nodiscard]] TESSAR_DEVICE bool reduces_to_min() const {
    return kind_ == Kind::majority || kind_ == Kind::minority;
  }

  [[nodiscard]] TESSAR_DEVICE double make_first_term() const {
    const double value = get_value(position_);
    if (reduces_to_min()) return std::isnan(value) ? infinity : compute_frequency_rank();
    if (std::isnan(value)) return kind_ == Kind::product ? 1 : 0;
    if (kind_ != Kind::variety) return value;
    const auto start = static_cast<int>(arguments_.starts[position_]);
    return position_ == start || get_value(position_ - 1) != value ? 1 : 0;
  }

  [[nodiscard]] TESSAR_DEVICE double make_second_term() const {
    const double value = get_value(position_);
    if (std::isnan(value)) return reduces_to_min() ? infinity : 0;
    if (reduces_to_min()) {
      return compute_frequency_rank() == arguments_.first_totals[arguments_.starts[position_]]
                 ? value
                 : infinity;
    }
    const double deviation = value - compute_mean(find_valid_cells(), arguments_.first_totals);
    return deviation * deviation;
  }

  /// Combines `reduction_width` terms that are `stride` apart into the first of them.
  TESSAR_DEVICE void reduce_terms() const {
    const ZoneArguments& a = arguments_;
    const std::uint32_t start = a.starts[position_];
    const long long extent = reduction_width * a.stride;
    if (((position_ - start) & (extent - 1)) != 0) return;
    double total = a.terms[position_];
    for (long long i = position_ + a.stride;
         i < position_ + extent && i < a.cell_count && a.starts[i] == start; i += a.stride) {
      const double term = a.terms[i];
      if (reduces_to_min()) {
        total = std::fmin(total, term);
      } else {
        total = kind_ == Kind::product ? total * term : total + term;
      }
    }
    a.terms[position_] = total;
  }

  [[nodiscard]] TESSAR_DEVICE double compute_result() const {
    const Segment cells = find_valid_cells();
    const double count = cells.end - cells.start;
    const double parameter = arguments_.operation.parameter;
    if (kind_ == Kind::count) return count;
    if (count == 0) return nodata;
    switch (kind_) {
      case Kind::min:
        return get_value(cells.start);
      case Kind::max:
        return get_value(cells.end - 1);
      case Kind::mean:
        return compute_mean(cells, arguments_.terms);
      case Kind::variance:
      case Kind::deviation: {
        const double variance =
            count > parameter ? arguments_.terms[cells.start] / (count - parameter) : nodata;
        return kind_ == Kind::variance ? variance : std::sqrt(variance);
      }
      case Kind::percentile: {
        const double rank = statistics::compute_rank(count, parameter);
        return statistics::interpolate_ranks(
            get_value(cells.start + static_cast<int>(rank)),
            get_value(cells.start + static_cast<int>(std::ceil(rank))), rank - std::floor(rank));
      }
      case Kind::percentage:
        return position_ < cells.end ? 100 * count_equal_cells() / count : nodata;
      default:
        return arguments_.terms[cells.start];
    }
  }

  const ZoneArguments& arguments_;  // NOLINT(*-ref-data-members)
  Kind kind_;
  int position_;
};

}  // namespace tessar::regions
