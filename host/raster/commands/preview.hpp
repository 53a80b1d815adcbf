// Draws a PNG preview of an output, from cells sampled during the pass.
#pragma once

#include "raster/commands/output_layout.hpp"
#include "raster/engine/thumbnail.hpp"

namespace tessar::calc {

inline constexpr Index max_preview_side = 1440;

/// The bands that a picture shows in colour.
struct Composite {
  std::array<std::size_t, 3> bands{0, 1, 2};  ///< The indices of red, green and blue.
  /// The bands declare these colours, so one colour range for all three keeps their balance.
  bool is_true_colour = false;
};

/// Returns the colour composite of `bands`, or nothing unless there are three without a palette.
std::optional<Composite> find_composite(std::span<const Band> bands);

/// Plots `thumbnails` of the first bands of `layout` as a PNG: one, or the three of a composite.
/// Returns the colour range, of red in a composite: `colours`, or the middle 96% of the cells.
io::Interval write_preview(const std::filesystem::path& path, const geo::RasterLayout& layout,
                           const std::string& title,
                           std::span<const std::unique_ptr<raster::Thumbnail>> thumbnails,
                           std::optional<io::Interval> colours);

/// Returns the value range for a colour scale: that of the finite `cells`, without the lowest and
/// highest `tail_fraction` of them. The range is never empty.
io::Interval compute_stretch(std::span<const float> cells, double tail_fraction);

}  // namespace tessar::calc
