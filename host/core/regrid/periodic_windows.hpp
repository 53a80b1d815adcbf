// Combines windows on a grid whose columns repeat around the Earth.
#pragma once

#include <optional>
#include <vector>

#include "core/grid.hpp"

namespace tessar::regrid {

/// Operations on windows whose columns repeat every `wrap_count` columns. If that is 0, they are
/// the plain operations.
struct PeriodicWindows {
  Index wrap_count = 0;

  /// Returns whether `window` spans all longitudes.
  [[nodiscard]] bool is_global(const Window& window) const {
    return wrap_count > 0 && window.shape.columns >= wrap_count;
  }

  /// Returns the bounding window of the cells of `window` that `other` covers. If `window` is
  /// global and `other` is not, the result has the columns of `other`.
  [[nodiscard]] Window compute_intersection(const Window& window, const Window& other) const;

  /// Returns a window that covers both, and spans no more longitudes than the Earth has.
  [[nodiscard]] Window compute_union(const Window& window, const Window& other) const;

  /// Returns the global window with the rows of `window` that is centred on its columns.
  [[nodiscard]] Window expand_to_global(const Window& window) const;

  /// Returns the narrowest window that covers all `parts`, if that crosses the seam after
  /// `wrap_count` columns. The parts must lie on the grid.
  [[nodiscard]] std::optional<Window> find_cover_across_seam(std::vector<Window> parts) const;
};

}  // namespace tessar::regrid
