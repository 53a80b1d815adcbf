// Names the columns of a scatterer list, and converts pixel positions to its axes' units.
#include "sar/points/scatterer_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <numbers>
#include <utility>

#include "core/text.hpp"

namespace tessar::sar {
namespace {

/// Returns a heading such as "cross_range_m".
std::string format_coordinate_heading(const AxisScale& scale) {
  std::string heading = to_lower_case(scale.name + "_" + scale.unit);
  std::ranges::replace(heading, '-', '_');
  return heading;
}

}  // namespace

ScattererTable::ScattererTable(Layout layout) : layout_(std::move(layout)) {
  // A phase holds only with a position that is accurate to a small fraction of the wavelength.
  constexpr int position_digits = 12;
  constexpr int amplitude_digits = 8;
  constexpr int error_digits = 3;
  constexpr std::array index_names{"row", "column", "slice"};
  names_.assign(index_names.begin(), index_names.begin() + std::ssize(layout_.axes));
  for (const AxisScale& scale : layout_.axes) {
    if (!scale.unit.empty()) names_.push_back(format_coordinate_heading(scale));
  }
  precisions_.resize(names_.size(), position_digits);
  names_.insert(names_.end(), {"amplitude", "phase_deg"});
  precisions_.resize(names_.size(), amplitude_digits);
  for (std::size_t i = 0; layout_.has_errors && i < precisions_.size(); ++i) {
    names_.push_back(names_[i] + "_std_error");
  }
  precisions_.resize(names_.size(), error_digits);
  if (!layout_.has_frames) return;
  names_.insert(names_.begin(), "frame");
  precisions_.insert(precisions_.begin(), position_digits);
}

void ScattererTable::append_points(std::span<const FittedPoint> points, Index frame) {
  constexpr double degrees_per_radian = 180 / std::numbers::pi;
  const auto append_position = [&](const PointCoordinates& pixels, const auto& convert) {
    values_.append_range(std::span(pixels).first(layout_.axes.size()));
    for (std::size_t i = 0; i < layout_.axes.size(); ++i) {
      if (!layout_.axes[i].unit.empty()) values_.push_back(convert(layout_.axes[i], pixels[i]));
    }
  };
  for (const FittedPoint& point : points) {
    if (layout_.has_frames) values_.push_back(static_cast<double>(frame));
    append_position(point.position,
                    [](const AxisScale& scale, double index) { return scale.at(index); });
    values_.insert(values_.end(),
                   {std::abs(point.amplitude), std::arg(point.amplitude) * degrees_per_radian});
    if (!layout_.has_errors) continue;
    append_position(point.position_errors, [](const AxisScale& scale, double error) {
      return error * std::abs(scale.step);
    });
    values_.insert(values_.end(), {point.magnitude_error, point.phase_error * degrees_per_radian});
  }
}

std::string ScattererTable::format_csv() const {
  std::string text = fmt::format("{}\n", fmt::join(names_, ","));
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const std::size_t column = i % names_.size();
    fmt::format_to(std::back_inserter(text), "{:.{}g}{}", values_[i], precisions_[column],
                   column + 1 < names_.size() ? ',' : '\n');
  }
  return text;
}

}  // namespace tessar::sar
