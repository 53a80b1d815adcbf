// Finds the part of space that a collection images without ambiguity, and the spacing that it
// needs.
#pragma once

#include <optional>
#include <span>

#include "core/progress.hpp"
#include "sar/geometry/antenna_layout.hpp"
#include "sar/projection/pixel_set.hpp"

namespace tessar::sar {

/// Returns the grid that covers the unambiguous scene of `collection` at a spacing that resolves
/// it. Throws a UsageError if there is none, as for a single frequency.
ImageGrid make_default_grid(const Collection& collection);

/// Returns the default grid of `geometry`, or nothing if there is none.
std::optional<ImageGrid> find_default_grid(const PulseGeometry& geometry, bool is_planar_scan);

/// Returns the finest Nyquist spacing anywhere in `grid`, except close to the antennas.
Position find_grid_spacing(const PulseGeometry& geometry, const ImageGrid& grid);

/// Returns the Nyquist spacing in metres along x, y and z for an image around `point`. It is
/// infinite along an axis that `geometry` does not resolve.
Position compute_nyquist_spacing(const PulseGeometry& geometry, const Position& point);

/// Returns the largest number up to `value` that is one of `mantissas` times a power of ten.
/// `mantissas` ascend from 1.
double round_spacing_down(double value, std::span<const double> mantissas);

/// Returns the length of path, in metres, after which an echo repeats: the speed of light over the
/// typical frequency step. It is infinite for a single frequency.
double compute_ambiguous_path(const PulseGeometry& geometry);

/// Returns whether `point` lies in the unambiguous range of `pulse`. That range is centred on the
/// reference range, but does not start before the antenna. `ambiguous_path` is its length.
bool is_unambiguous(const PulseGeometry& geometry, Index pulse, const Position& point,
                    double ambiguous_path);

/// Reports a warning if `grid` has pixels outside the unambiguous range.
void warn_of_range_aliases(const PulseGeometry& geometry, const ImageGrid& grid,
                           Progress& progress);

/// Returns the pixels of `grid`. Throws a UsageError if an axis exceeds the size limit.
PixelSet make_pixel_set(const ImageGrid& grid);

}  // namespace tessar::sar
