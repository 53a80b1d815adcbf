// Implements the intersection, union and narrowest cover of periodic windows.
#include "core/regrid/periodic_windows.hpp"

#include <algorithm>

namespace tessar::regrid {
namespace {

/// Returns the rows of `rows` with the columns of `columns`.
Window combine_axes(const Window& rows, const Window& columns) {
  return {rows.row, columns.column, {rows.shape.rows, columns.shape.columns}};
}

}  // namespace

Window PeriodicWindows::compute_intersection(const Window& window, const Window& other) const {
  Window common = window.intersect_with(other);
  if (wrap_count == 0) return common;
  if (is_global(other)) return combine_axes(common, window);
  if (is_global(window)) return combine_axes(common, other);
  for (const Index shift : {-wrap_count, wrap_count}) {
    const Window part = window.intersect_with(other.translate_by(0, shift));
    if (!part.empty()) common = common.empty() ? part : common.extend_to_cover(part);
  }
  return common;
}

Window PeriodicWindows::compute_union(const Window& window, const Window& other) const {
  Window cover = window.extend_to_cover(other);
  if (is_global(window)) return combine_axes(cover, window);
  if (is_global(other)) return combine_axes(cover, other);
  if (is_global(cover)) cover.shape.columns = wrap_count;
  return cover;
}

Window PeriodicWindows::expand_to_global(const Window& window) const {
  const Index missing_count = std::max<Index>(0, wrap_count - window.shape.columns);
  return {window.row,
          window.column - missing_count / 2,
          {window.shape.rows, window.shape.columns + missing_count}};
}

std::optional<Window> PeriodicWindows::find_cover_across_seam(std::vector<Window> parts) const {
  if (parts.empty()) return std::nullopt;
  std::ranges::sort(parts, {}, &Window::column);
  Window cover = parts[0];
  Window widest_gap;
  for (const Window& part : parts) {
    if (const Index width = part.column - cover.get_end_column();
        width > widest_gap.shape.columns) {
      widest_gap = {0, cover.get_end_column(), {1, width}};
    }
    cover = cover.extend_to_cover(part);
  }
  const Index width = wrap_count - widest_gap.shape.columns;
  if (widest_gap.empty() || width >= cover.shape.columns) return std::nullopt;
  return Window{cover.row, widest_gap.get_end_column(), {cover.shape.rows, width}};
}

}  // namespace tessar::regrid
