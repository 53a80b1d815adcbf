// Draws line charts. Part of the module "plot".
#include <array>
#include <limits>

#include "io/files/paths.hpp"
#include "io/plot/module/plot_canvas.hpp"

namespace tessar::io {
namespace {

constexpr int chart_width = 440;
constexpr int chart_height = 360;
constexpr int chart_left_margin = 84;
constexpr int chart_top_margin = 44;
constexpr int chart_bottom_margin = 58;
constexpr int legend_width = 210;
constexpr int legend_pitch = 20;
constexpr std::uint32_t white = 0xFFFFFF;
constexpr std::uint32_t grid_colour = 0xE4E4E4;

/// Returns 0xRRGGBB from Okabe and Ito's palette, which colour-blind readers can distinguish.
std::uint32_t get_curve_colour(const Curve& curve) {
  constexpr std::array<std::uint32_t, 5> colours{0x009E73, 0xE69F00, 0x555555, 0x0072B2, 0xCC79A7};
  return colours.at(curve.colour % colours.size());
}

/// Draws a line through the pixel positions `points` in the colour and dash style of `curve`.
void draw_curve(Canvas& canvas, const Curve& curve, std::span<const Point> points, bool dots) {
  constexpr std::array dashes{0.0, 7.0, 2.0, 14.0, 4.0};
  canvas.draw_line(points, get_curve_colour(curve), 1.8,
                   dashes.at(curve.dash_style % dashes.size()), dots);
}

/// Maps a chart's data coordinates to the pixels of its box.
class ChartTransform {
 public:
  ChartTransform(const Chart& chart, const Box& box) : box_(box), logarithmic_(chart.logarithmic) {
    for (const Curve& curve : chart.curves) {
      for (const Curve::DataPoint& point : curve.points) {
        x_ = {std::min(x_.low, point.x), std::max(x_.high, point.x)};
        y_ = {std::min(y_.low, apply_y_scale(point.error_bar.low)),
              std::max(y_.high, apply_y_scale(point.error_bar.high))};
      }
    }
    x_ = add_margin(x_);
    y_ = logarithmic_ ? Interval{std::floor(y_.low), std::floor(y_.high) + 1} : add_margin(y_);
  }

  [[nodiscard]] Point to_pixel(double x, double y) const {
    return {box_.left + (x - x_.low) / (x_.high - x_.low) * (box_.width - 1),
            to_pixel_y(apply_y_scale(y))};
  }

  void draw_axes(Canvas& canvas) const {
    canvas.draw_axis(box_.left, box_.top + box_.height, box_.width, 0, x_, 0);
    for (const double tick : compute_ticks(y_.low, y_.high, box_.height, logarithmic_ ? 1 : 0)) {
      const double y = std::floor(to_pixel_y(tick)) + 0.5;
      const double left = box_.left;
      canvas.draw_line(std::array{Point{left, y}, Point{left + box_.width, y}}, grid_colour, 1);
      canvas.draw_text(fmt::format("{:.8g}", logarithmic_ ? std::pow(10, tick) : tick), left - 9, y,
                       1);
    }
  }

 private:
  static constexpr double huge = std::numeric_limits<double>::max();

  /// Widens `range` by 5% at each end, or by 1 if it is empty.
  static Interval add_margin(Interval range) {
    const double margin = range.high > range.low ? (range.high - range.low) / 20 : 1;
    return {range.low - margin, range.high + margin};
  }

  /// Returns log10(`y`) on a logarithmic axis, and otherwise `y`.
  [[nodiscard]] double apply_y_scale(double y) const { return logarithmic_ ? std::log10(y) : y; }
  /// Returns the vertical pixel position of `level`, which is a result of `apply_y_scale`.
  [[nodiscard]] double to_pixel_y(double level) const {
    return box_.top + (y_.high - level) / (y_.high - y_.low) * (box_.height - 1);
  }

  Box box_;
  bool logarithmic_;
  Interval x_{huge, -huge};
  Interval y_{huge, -huge};
};

void draw_chart(Canvas& canvas, const Box& box, const Chart& chart) {
  const ChartTransform transform(chart, box);
  canvas.fill_box(box, [](Index /*x*/, Index /*y*/) { return white; });
  transform.draw_axes(canvas);
  for (const Curve& curve : chart.curves) {
    std::vector<Point> points;
    points.reserve(curve.points.size());
    for (const auto& [x, y, error_bar] : curve.points) {
      points.push_back(transform.to_pixel(x, y));
      canvas.draw_line(
          std::array{transform.to_pixel(x, error_bar.low), transform.to_pixel(x, error_bar.high)},
          get_curve_colour(curve), 1);
    }
    draw_curve(canvas, curve, points, true);
  }
  canvas.draw_text(chart.title, box.left, chart_top_margin / 2.0, 0);
  canvas.draw_text(chart.x_label, box.left + box.width / 2.0, box.top + box.height + 40, 0.5);
  canvas.draw_text(chart.y_label, box.left - 64, box.top + box.height / 2.0, 0.5, true);
}

void draw_charts(const std::filesystem::path& path, std::span<const Chart> charts) {
  const std::vector<Curve>& curves = charts.front().curves;
  const int legend = static_cast<int>(charts.size()) * (chart_left_margin + chart_width) + 20;
  const int height = std::max(chart_height, legend_pitch * static_cast<int>(curves.size()));
  Canvas canvas(legend + legend_width, chart_top_margin + height + chart_bottom_margin);
  Box box{chart_left_margin, chart_top_margin, chart_width, chart_height};
  for (const Chart& chart : charts) {
    draw_chart(canvas, box, chart);
    box.left += chart_left_margin + chart_width;
  }
  Point key{static_cast<double>(legend), chart_top_margin + legend_pitch / 2.0};
  for (const Curve& curve : curves) {
    draw_curve(canvas, curve, std::array{key, Point{key.x + 36, key.y}}, false);
    canvas.draw_text(curve.name, key.x + 44, key.y, 0);
    key.y += legend_pitch;
  }
  write_bytes(path, {canvas.encode_png()});
}

}  // namespace
}  // namespace tessar::io

extern "C" [[gnu::visibility("default")]] void tessar_charts_1(
    const std::filesystem::path& path, std::span<const tessar::io::Chart> charts) {
  tessar::io::draw_charts(path, charts);
}
