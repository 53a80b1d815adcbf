// Computes the statistics of a zone from its accumulated sums and values.
#pragma once

#include <string>
#include <vector>

#include "cpu/raster/moments.hpp"
#include "raster/zonal/sorted_runs.hpp"

namespace tessar::zonal {

/// One statistic to compute for each zone, such as the mean or the 90th percentile.
struct Statistic {
  enum class Kind : std::uint8_t {
    count,
    sum,
    product,
    min,
    max,
    mean,
    variance,
    deviation,
    area,
    valid_fraction,
    histogram,  ///< The area of each value.
    // The remaining kinds need all values of the zone.
    percentile,
    variety,
    majority,
    minority,
    percentage  ///< The weight of each value, as a percentage of the total.
  };

  Kind kind = Kind::mean;
  double parameter = 0;  ///< The percentile from 0 to 100, or ddof for a variance.

  /// Parses a name such as "mean", "median" or "p90". Throws a UsageError for any other text.
  static Statistic parse_name(const std::string& name);

  bool operator==(const Statistic&) const = default;
};

/// The sums over one layer's valid cells in a zone. A cell's weight is its coverage fraction times
/// its value in the optional weight raster.
struct ZoneSums {
  cpu::Moments moments;  ///< Its `count` is the total weight.
  double cells = 0;      ///< This and `area` are weighted by coverage only.
  double area = 0;
  double product = 1;

  void add_sums(const ZoneSums& other) {
    moments.merge_moments(other.moments);
    cells += other.cells;
    area += other.area;
    product *= other.product;
  }
};

/// The computed statistics of one layer of a zone.
struct ZoneSummary {
  std::vector<double> numbers;         ///< One per statistic; NaN where it is undefined.
  std::vector<WeightedValue> classes;  ///< The area or percentage of each value, if requested.
};

/// The sums and sorted values of one layer of a zone, merged over the shards so far.
struct ZoneLayer {
  ZoneSums sums;
  SortedRuns values;
  SortedRuns classes;
};

/// Computes `statistics` and consumes the runs of `layer`. `zone_cells` is the zone's area in
/// cells, including NoData. If the weights are `fractional`, a percentile is the first value at
/// which the cumulative weight reaches it; otherwise it interpolates linearly between ranks.
ZoneSummary compute_summary(std::span<const Statistic> statistics, ZoneLayer& layer,
                            double zone_cells, bool fractional);

/// Throws a UsageError if a histogram has more than 1000 classes.
void check_class_count(std::size_t count);

}  // namespace tessar::zonal
