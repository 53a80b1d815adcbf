#include "raster/zonal/statistics.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tessar::zonal {
namespace {

using Kind = Statistic::Kind;

constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

/// Computes one order or frequency statistic from a zone's values in ascending order.
class SortedValueScanner {
 public:
  /// Prepares for values whose weights sum to `total`. See `compute_summary` for `fractional`.
  SortedValueScanner(Statistic statistic, double total, bool fractional)
      : kind_(statistic.kind), tolerance_(1e-10 * total) {
    const double position = statistic.parameter / 100 * (fractional ? total : total - 1);
    // The value at a position is the one at which the cumulative weight first exceeds it.
    positions_ = fractional ? std::array{position - tolerance_, position + tolerance_}
                            : std::array{std::floor(position), std::ceil(position)};
    interpolation_weight_ = fractional ? 0.5 : position - std::floor(position);
  }

  /// Processes the next value in ascending order. `cumulative_weight` includes its own weight.
  void consume_entry(const WeightedValue& entry, double cumulative_weight) {
    if (kind_ == Kind::percentile) {
      for (const int side : {0, 1}) {
        if (std::isnan(selected_[side]) || cumulative_weight - entry.weight <= positions_[side]) {
          selected_[side] = entry.value;
        }
      }
      return;
    }
    const double lead = kind_ == Kind::majority ? entry.weight - weight_ : weight_ - entry.weight;
    if (count_++ > 0 && lead <= tolerance_) return;
    weight_ = entry.weight;
    selected_[0] = entry.value;
  }

  [[nodiscard]] double get_result() const {
    if (kind_ == Kind::variety) return count_ > 0 ? count_ : no_value;
    return kind_ != Kind::percentile || selected_[0] == selected_[1]
               ? selected_[0]
               : std::lerp(selected_[0], selected_[1], interpolation_weight_);
  }

 private:
  Kind kind_;
  double tolerance_;
  std::array<double, 2> positions_{};
  double interpolation_weight_ = 0;
  std::array<double, 2> selected_{no_value, no_value};
  double weight_ = 0;
  double count_ = 0;
};

/// Returns `statistic` if it follows from `sums` alone, and otherwise NaN.
double compute_from_sums(Statistic statistic, const ZoneSums& sums, double zone_cells) {
  const cpu::Moments& moments = sums.moments;
  if (statistic.kind == Kind::count) return sums.cells;
  if (statistic.kind == Kind::area) return sums.area;
  if (statistic.kind == Kind::valid_fraction) {
    return zone_cells > 0 ? std::min(1.0, sums.cells / zone_cells) : 0;
  }
  if (moments.count == 0) return no_value;
  const double variance = moments.count > statistic.parameter
                              ? moments.squared_deviations / (moments.count - statistic.parameter)
                              : no_value;
  if (statistic.kind == Kind::sum) return moments.sum;
  if (statistic.kind == Kind::product) return sums.product;
  if (statistic.kind == Kind::min) return moments.min;
  if (statistic.kind == Kind::max) return moments.max;
  if (statistic.kind == Kind::mean) return moments.get_mean();
  if (statistic.kind == Kind::variance) return variance;
  return statistic.kind == Kind::deviation ? std::sqrt(variance) : no_value;
}

}  // namespace

Statistic Statistic::parse_name(const std::string& name) {
  static const std::map<std::string, Statistic> statistics_by_name{
      {"count", {Kind::count}},
      {"sum", {Kind::sum}},
      {"product", {Kind::product}},
      {"min", {Kind::min}},
      {"max", {Kind::max}},
      {"mean", {Kind::mean}},
      {"variance", {Kind::variance}},
      {"std", {Kind::deviation}},
      {"stdev", {Kind::deviation}},
      {"area", {Kind::area}},
      {"valid_fraction", {Kind::valid_fraction}},
      {"histogram", {Kind::histogram}},
      {"median", {Kind::percentile, 50}},
      {"variety", {Kind::variety}},
      {"majority", {Kind::majority}},
      {"mode", {Kind::majority}},
      {"minority", {Kind::minority}}};
  const std::string key = to_lower_case(name);
  if (statistics_by_name.contains(key)) return statistics_by_name.at(key);
  double percent = -1;
  const char* end = key.data() + key.size();
  if (key.starts_with('p') && std::from_chars(key.data() + 1, end, percent).ptr == end &&
      percent >= 0 && percent <= 100) {
    return {Kind::percentile, percent};
  }
  throw UsageError(
      "'{}' is none of count, sum, product, min, max, mean, variance, std, median, p0 to p100, "
      "variety, majority, minority, area, valid_fraction and histogram",
      name);
}

ZoneSummary compute_summary(std::span<const Statistic> statistics, ZoneLayer& layer,
                            double zone_cells, bool fractional) {
  auto& [sums, values, classes] = layer;
  ZoneSummary summary;
  std::vector<std::pair<std::size_t, SortedValueScanner>> scanners;
  bool percentages = false;
  for (const Statistic& statistic : statistics) {
    percentages = percentages || statistic.kind == Kind::percentage;
    if (statistic.kind >= Kind::percentile && statistic.kind != Kind::percentage) {
      scanners.emplace_back(summary.numbers.size(),
                            SortedValueScanner(statistic, sums.moments.count, fractional));
    }
    summary.numbers.push_back(compute_from_sums(statistic, sums, zone_cells));
  }
  double weight = 0;
  values.consume_sorted([&](std::span<const WeightedValue> entries) {
    for (const WeightedValue& entry : entries) {
      weight += entry.weight;
      for (auto& [position, scanner] : scanners) scanner.consume_entry(entry, weight);
      if (percentages) {
        summary.classes.push_back({entry.value, 100 * entry.weight / sums.moments.count});
      }
    }
  });
  for (const auto& [position, scanner] : scanners) summary.numbers[position] = scanner.get_result();
  classes.consume_sorted([&](std::span<const WeightedValue> entries) {
    summary.classes.append_range(entries);
    check_class_count(summary.classes.size());
  });
  return summary;
}

void check_class_count(std::size_t count) {
  constexpr std::size_t limit = 1000;
  if (count > limit) {
    throw UsageError(
        "a histogram has a column for each value, and at most {}; round or reclassify them", limit);
  }
}

}  // namespace tessar::zonal
