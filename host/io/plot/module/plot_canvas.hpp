// Drawing primitives on top of Cairo. Internal to the module "plot".
#pragma once

#include <cairo.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <numbers>
#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "io/plot/plot.hpp"

namespace tessar::io {

inline constexpr double tick_length = 5;

/// Returns the tick values between `a` and `b` for an axis of length `pixels`. The step is 1, 2 or
/// 5 times a power of ten, and at least `min_step`.
inline std::vector<double> compute_ticks(double a, double b, double pixels, double min_step) {
  const auto [low, high] = std::minmax(a, b);
  const double unrounded_step = std::max(min_step, (high - low) / std::max(4.0, pixels / 70));
  const double decade = std::pow(10, std::floor(std::log10(unrounded_step)));
  const double step = decade * (unrounded_step <= decade       ? 1
                                : unrounded_step <= 2 * decade ? 2
                                : unrounded_step <= 5 * decade ? 5
                                                               : 10);
  std::vector<double> ticks;
  const double first = std::ceil(low / step);
  for (int i = 0; i < pixels && (first + i) * step <= high; ++i) {
    ticks.push_back((first + i) * step + 0.0);
  }
  return ticks;
}

/// A rectangle in pixels.
struct Box {
  int left;
  int top;
  int width;
  int height;
};

struct Point {
  double x;
  double y;
};

/// An RGB image with a white background. Coordinates are pixels from the top left corner.
class Canvas {
 public:
  Canvas(int width, int height)
      : surface_(cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height),
                 cairo_surface_destroy),
        context_(cairo_create(surface_.get()), cairo_destroy) {
    if (cairo_status(get_context()) != CAIRO_STATUS_SUCCESS) throw std::bad_alloc();
    cairo_set_source_rgb(get_context(), 1, 1, 1);
    cairo_paint(get_context());
    cairo_set_source_rgb(get_context(), 0.1, 0.1, 0.1);
    cairo_set_line_width(get_context(), 1);
    cairo_select_font_face(get_context(), "sans-serif", CAIRO_FONT_SLANT_NORMAL,
                           CAIRO_FONT_WEIGHT_NORMAL);
    cairo_set_font_size(get_context(), 13);
  }

  /// Sets each pixel of `box` to `get_colour(x, y)`, as 0xRRGGBB, and draws a frame around it.
  template <class Colour>
  void fill_box(const Box& box, const Colour& get_colour) {
    cairo_surface_flush(surface_.get());
    auto* pixels = reinterpret_cast<std::uint32_t*>(cairo_image_surface_get_data(surface_.get()));
    const Index pitch = cairo_image_surface_get_stride(surface_.get()) / 4;
    for_each_row({box.height, Index{16} * box.width}, [&](Index y) {
      for (Index x = 0; x < box.width; ++x) {
        pixels[(box.top + y) * pitch + box.left + x] = get_colour(x, y);
      }
    });
    cairo_surface_mark_dirty(surface_.get());
    cairo_rectangle(get_context(), box.left - 0.5, box.top - 0.5, box.width + 1, box.height + 1);
    cairo_stroke(get_context());
  }

  /// Draws a polyline, with a dot on each point if `dots` is set. `dash` is 0 for a solid line.
  void draw_line(std::span<const Point> points, std::uint32_t colour, double width, double dash = 0,
                 bool dots = false) {
    constexpr double dot_radius = 3;
    const auto channel = [&](unsigned shift) { return (colour >> shift & 0xFFU) / 255.0; };
    cairo_save(get_context());
    cairo_set_source_rgb(get_context(), channel(16), channel(8), channel(0));
    cairo_set_line_width(get_context(), width);
    cairo_set_dash(get_context(), &dash, dash > 0 ? 1 : 0, 0);
    cairo_new_path(get_context());
    for (const Point& point : points) cairo_line_to(get_context(), point.x, point.y);
    cairo_stroke(get_context());
    for (const Point& point : dots ? points : points.first(0)) {
      cairo_arc(get_context(), point.x, point.y, dot_radius, 0, 2 * std::numbers::pi);
      cairo_fill(get_context());
    }
    cairo_restore(get_context());
  }

  /// Draws text centred vertically on `y`. `anchor` is the fraction of its width that precedes `x`.
  void draw_text(const std::string& content, double x, double y, double anchor,
                 bool is_vertical = false) {
    cairo_text_extents_t extents{};
    cairo_text_extents(get_context(), content.c_str(), &extents);
    cairo_save(get_context());
    cairo_translate(get_context(), x, y);
    if (is_vertical) cairo_rotate(get_context(), -std::numbers::pi / 2);
    cairo_move_to(get_context(), -anchor * extents.x_advance, 4.5);
    cairo_show_text(get_context(), content.c_str());
    cairo_restore(get_context());
  }

  /// Draws ticks and labels along `length` pixels from (x, y). `side` is 0 for a horizontal axis,
  /// and -1 or 1 for a vertical axis with ticks to the left or the right. `min_step` is the minimum
  /// tick interval, in the units of `range`.
  void draw_axis(double x, double y, double length, int side, Interval range, double min_step) {
    for (const double value : compute_ticks(range.low, range.high, length, min_step)) {
      const double tick_offset =
          std::floor((value - range.low) / (range.high - range.low) * (length - 1)) + 0.5;
      const std::string label = fmt::format("{:.8g}", value);
      cairo_move_to(get_context(), side == 0 ? x + tick_offset : x,
                    side == 0 ? y : y + tick_offset);
      cairo_rel_line_to(get_context(), side * tick_length, side == 0 ? tick_length : 0);
      cairo_stroke(get_context());
      if (side == 0) {
        draw_text(label, x + tick_offset, y + 16, 0.5);
      } else {
        draw_text(label, x + side * 9, y + tick_offset, side < 0 ? 1 : 0);
      }
    }
  }

  [[nodiscard]] std::string encode_png() const {
    std::string bytes;
    const auto append = [](void* to, const unsigned char* data, unsigned size) {
      static_cast<std::string*>(to)->append(data, data + size);
      return CAIRO_STATUS_SUCCESS;
    };
    cairo_status_t status = cairo_status(get_context());
    if (status == CAIRO_STATUS_SUCCESS) {
      status = cairo_surface_write_to_png_stream(surface_.get(), append, &bytes);
    }
    if (status != CAIRO_STATUS_SUCCESS) {
      throw Error("cannot draw: {}", cairo_status_to_string(status));
    }
    return bytes;
  }

 private:
  [[nodiscard]] cairo_t* get_context() const { return context_.get(); }

  std::unique_ptr<cairo_surface_t, void (*)(cairo_surface_t*)> surface_;
  std::unique_ptr<cairo_t, void (*)(cairo_t*)> context_;
};

}  // namespace tessar::io
