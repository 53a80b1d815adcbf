// Draws matrix plots. It is a loadable module, because Cairo depends on a dozen other libraries.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "io/files/paths.hpp"
#include "io/plot/composite.hpp"
#include "io/plot/module/plot_canvas.hpp"

namespace tessar::io {
namespace {

constexpr int max_panel_pixels = 720;
constexpr int left_margin = 96;
constexpr int top_margin = 44;
constexpr int bottom_margin = 58;
constexpr int bar_gap = 22;
constexpr int bar_width = 18;
constexpr int right_margin = 96;
constexpr std::uint32_t nodata_colour = 0xD0D4D8;

/// Returns the position of `value` in the plot's colour range, from 0 to 1.
double normalize_value(const Plot& plot, double value) {
  const auto [low, high] = plot.colour_range;
  const double fraction = (value - low) / (high - low);
  return fraction > 0 ? std::min(fraction, 1.0) : 0;
}

/// Returns 0xRRGGBB for `fraction` in [0, 1] of `channel`, which is 0 for red and 2 for blue.
std::uint32_t make_channel_colour(std::size_t channel, double fraction) {
  return static_cast<std::uint32_t>(std::lround(255 * fraction)) << (16 - 8 * channel);
}

/// Returns 0xRRGGBB for `fraction` in [0, 1], from black through violet and orange to pale yellow.
std::uint32_t interpolate_colour(double fraction) {
  constexpr std::array<std::array<double, 3>, 6> stops{
      {{2, 2, 12}, {52, 16, 102}, {140, 38, 112}, {218, 76, 66}, {250, 160, 30}, {252, 252, 190}}};
  const double position = fraction * (stops.size() - 1);
  const std::size_t below = std::min(static_cast<std::size_t>(position), stops.size() - 2);
  std::uint32_t colour = 0;
  for (std::size_t channel = 0; channel < 3; ++channel) {
    const double level = std::lerp(stops.at(below).at(channel), stops.at(below + 1).at(channel),
                                   position - static_cast<double>(below));
    colour = colour << 8U | static_cast<std::uint32_t>(std::lround(level));
  }
  return colour;
}

std::uint32_t map_value_to_colour(const Plot& plot, double value) {
  if (std::isnan(value)) return nodata_colour;
  if (plot.palette.empty()) return interpolate_colour(normalize_value(plot, value));
  const auto last = static_cast<double>(plot.palette.size() - 1);
  const auto [red, green, blue, alpha] = plot.palette[std::lround(std::clamp(value, 0.0, last))];
  return std::uint32_t{red} << 16U | std::uint32_t{green} << 8U | blue;
}

/// Returns the size in pixels at which the plot's matrix is drawn. The longer side is `max_pixels`.
Shape compute_panel_size(const Plot& plot, int max_pixels) {
  constexpr double max_aspect = 4;
  double aspect = std::clamp(
      static_cast<double>(plot.shape.columns) / static_cast<double>(plot.shape.rows), 0.75, 1.5);
  if (!plot.rows.unit.empty() && plot.rows.unit == plot.columns.unit) {
    const double true_aspect =
        std::abs(static_cast<double>(plot.shape.columns) * plot.columns.step /
                 (static_cast<double>(plot.shape.rows) * plot.rows.step));
    if (true_aspect > 1 / max_aspect && true_aspect < max_aspect) aspect = true_aspect;
  }
  return {std::lround(max_pixels / std::max(aspect, 1.0)),
          std::lround(max_pixels * std::min(aspect, 1.0))};
}

std::string format_axis_label(const AxisScale& scale) {
  return scale.unit.empty() ? scale.name : fmt::format("{} ({})", scale.name, scale.unit);
}

/// Returns the coordinates of the outer edges of the first and the last cell.
Interval compute_axis_range(const AxisScale& scale, Index cells) {
  return {scale.at(-0.5), scale.at(static_cast<double>(cells) - 0.5)};
}

/// Returns the value of `plot` at the pixel (`x`, `y`) of `box`.
double sample_plot(const Plot& plot, const Box& box, Index x, Index y) {
  const auto [rows, columns] = plot.shape;
  const Index row = y * rows / box.height;
  const Index column = x * columns / box.width;
  return plot.get_value(row, column,
                        {std::max<Index>(1, (y + 1) * rows / box.height - row),
                         std::max<Index>(1, (x + 1) * columns / box.width - column)});
}

void draw_title(Canvas& canvas, const Box& box, const Plot& plot) {
  canvas.draw_text(plot.title, box.left, box.top - top_margin / 2.0, 0);
}

/// Draws a plot's matrix and title in `box`, without axes.
void draw_panel(Canvas& canvas, const Box& box, const Plot& plot) {
  canvas.fill_box(box, [&](Index x, Index y) {
    return map_value_to_colour(plot, sample_plot(plot, box, x, y));
  });
  draw_title(canvas, box, plot);
}

/// Draws the vertical axis of a panel.
void label_rows(Canvas& canvas, const Box& box, const Plot& plot) {
  canvas.draw_axis(box.left, box.top, box.height, -1,
                   compute_axis_range(plot.rows, plot.shape.rows), plot.rows.unit.empty() ? 1 : 0);
  canvas.draw_text(format_axis_label(plot.rows), 16, box.top + box.height / 2.0, 0.5, true);
}

/// Draws the horizontal axis of a panel.
void label_columns(Canvas& canvas, const Box& box, const Plot& plot) {
  const int bottom = box.top + box.height;
  canvas.draw_axis(box.left, bottom, box.width, 0,
                   compute_axis_range(plot.columns, plot.shape.columns),
                   plot.columns.unit.empty() ? 1 : 0);
  canvas.draw_text(format_axis_label(plot.columns), box.left + box.width / 2.0, bottom + 40, 0.5);
}

/// Draws the colour range of `plot`, with `get_colour` returning 0xRRGGBB for a value.
template <class GetColour>
void draw_colour_bar(Canvas& canvas, const Box& bar, const Plot& plot,
                     const GetColour& get_colour) {
  canvas.fill_box(bar, [&](Index /*x*/, Index y) {
    return get_colour(std::lerp(plot.colour_range.high, plot.colour_range.low,
                                static_cast<double>(y) / (bar.height - 1)));
  });
  canvas.draw_axis(bar.left + bar.width, bar.top, bar.height, 1,
                   {plot.colour_range.high, plot.colour_range.low}, plot.palette.empty() ? 0 : 1);
  canvas.draw_text(plot.colour_label, bar.left + bar.width + right_margin - 18,
                   bar.top + bar.height / 2.0, 0.5, true);
}

/// Writes a PNG of `plots` in a grid with `columns` plots per row, and one colour bar.
void draw_plots(const std::filesystem::path& path, std::span<const Plot> plots, int columns) {
  const auto count = static_cast<int>(plots.size());
  const int row_count = (count + columns - 1) / columns;
  const Shape size =
      compute_panel_size(plots.front(), count == 1 ? max_panel_pixels : max_panel_pixels / 2);
  const auto width = static_cast<int>(size.columns);
  const auto height = static_cast<int>(size.rows);
  const Box bar{left_margin + columns * (width + bar_gap), top_margin, bar_width, height};
  Canvas canvas(bar.left + bar.width + right_margin,
                row_count * (top_margin + height) + bottom_margin);
  for (int i = 0; i < count; ++i) {
    const Box box{left_margin + i % columns * (width + bar_gap),
                  top_margin + i / columns * (top_margin + height), width, height};
    draw_panel(canvas, box, plots[i]);
    if (i % columns == 0) label_rows(canvas, box, plots[i]);
    if (i + columns >= count) label_columns(canvas, box, plots[i]);
  }
  draw_colour_bar(canvas, bar, plots.front(),
                  [&](double value) { return map_value_to_colour(plots.front(), value); });
  write_bytes(path, {canvas.encode_png()});
}

/// Writes a PNG of the colour image that `channels` form, with their colour bars in a column.
void draw_composite(const std::filesystem::path& path, const ColourChannels& channels) {
  constexpr int min_bar_pitch = 150;
  const Plot& first = channels.front();
  const Shape size = compute_panel_size(first, max_panel_pixels);
  const Box box{left_margin, top_margin, static_cast<int>(size.columns),
                static_cast<int>(size.rows)};
  const int bar_pitch = std::max(min_bar_pitch, (box.height + bar_gap) / 3);
  Box bar{box.left + box.width + bar_gap, box.top, bar_width, bar_pitch - bar_gap};
  Canvas canvas(bar.left + bar.width + right_margin,
                top_margin + std::max(box.height, 3 * bar_pitch - bar_gap) + bottom_margin);
  canvas.fill_box(box, [&](Index x, Index y) {
    std::uint32_t colour = 0;
    for (std::size_t i = 0; i < channels.size(); ++i) {
      const double value = sample_plot(channels.at(i), box, x, y);
      if (std::isnan(value)) return nodata_colour;
      colour |= make_channel_colour(i, normalize_value(channels.at(i), value));
    }
    return colour;
  });
  draw_title(canvas, box, first);
  label_rows(canvas, box, first);
  label_columns(canvas, box, first);
  for (std::size_t i = 0; i < channels.size(); ++i, bar.top += bar_pitch) {
    draw_colour_bar(canvas, bar, channels.at(i), [&](double value) {
      return make_channel_colour(i, normalize_value(channels.at(i), value));
    });
  }
  write_bytes(path, {canvas.encode_png()});
}

}  // namespace
}  // namespace tessar::io

extern "C" [[gnu::visibility("default")]] void tessar_plot_2(
    const std::filesystem::path& path, std::span<const tessar::io::Plot> plots, int plots_per_row) {
  tessar::io::draw_plots(path, plots, plots_per_row);
}

extern "C" [[gnu::visibility("default")]] void tessar_composite_1(
    const std::filesystem::path& path, const tessar::io::ColourChannels& channels) {
  tessar::io::draw_composite(path, channels);
}
