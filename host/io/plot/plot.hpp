// Writes PNG figures: matrices with axes and a colour bar, and line charts.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/axis_scale.hpp"
#include "core/matrix.hpp"

namespace tessar::io {

/// A closed range of values.
struct Interval {
  double low = 0;
  double high = 1;
};

/// A matrix to draw. `colour_range` holds the values at the ends of the colour bar.
struct Plot {
  std::string title;
  Shape shape;
  AxisScale rows;
  AxisScale columns;
  std::string colour_label;
  Interval colour_range;

  /// Returns the value of the pixel that covers `cells` from (`row`, `column`) on. NaN is drawn in
  /// grey. It is called concurrently.
  std::function<double(Index row, Index column, Shape cells)> get_value;

  /// If not empty, the RGBA colours of the values 0, 1, 2 and so on.
  std::vector<std::array<std::uint8_t, 4>> palette;
};

/// Writes `plot` as a PNG, with row 0 at the top. Axes with the same unit get the same scale if the
/// aspect ratio stays below 4. Throws an IoError if the file cannot be written.
void write_plot(const std::filesystem::path& path, const Plot& plot);

/// Draws several plots at half size in a grid. They share the first plot's colour bar.
void write_plots(const std::filesystem::path& path, std::span<const Plot> plots, int plots_per_row);

/// One line of a chart.
struct Curve {
  struct DataPoint {
    double x;
    double y;
    Interval error_bar;  ///< The range of y that is drawn as a vertical bar.
  };

  std::string name;
  int colour = 0;  ///< An index into the colour list. `dash_style` indexes the dash patterns.
  int dash_style = 0;
  std::vector<DataPoint> points;
};

/// Curves on common axes.
struct Chart {
  std::string title;
  std::string x_label;
  std::string y_label;
  /// Whether the y axis is logarithmic, which requires positive values.
  bool logarithmic = false;
  std::vector<Curve> curves;
};

/// Draws `charts` side by side, with the legend of the first.
void write_charts(const std::filesystem::path& path, std::span<const Chart> charts);

}  // namespace tessar::io

/// The implementations of `write_plots` and `write_charts` in the module "plot". The numeric suffix
/// is an interface version, which changes whenever the argument types do.
extern "C" void tessar_plot_2(const std::filesystem::path& path,
                              std::span<const tessar::io::Plot> plots, int plots_per_row);
extern "C" void tessar_charts_1(const std::filesystem::path& path,
                                std::span<const tessar::io::Chart> charts);
