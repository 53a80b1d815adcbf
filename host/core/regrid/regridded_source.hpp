// Presents a source on another grid without changing its values. Cells that the source does not
// cover are masked, and hold its NoData value, or zero if it has none. Any window may be read.
#pragma once

#include <memory>

#include "core/raster.hpp"
#include "core/regrid/cell_mapper.hpp"

namespace tessar::regrid {

struct Periodicity;

/// Calls `visitor` with a value of a trivially copyable type whose size is `bytes`.
template <class Visitor>
void visit_type_of_size(int bytes, const Visitor& visitor) {
  if (bytes == 16) return visitor(std::array<std::uint64_t, 2>{});
  if (bytes == 8) return visitor(std::uint64_t{});
  if (bytes == 4) return visitor(std::uint32_t{});
  if (bytes == 2) return visitor(std::uint16_t{});
  visitor(std::uint8_t{});
}

/// Fills the `requested` buffers with each band's NoData value, or with zero for masks, complex
/// bands and bands that have none.
void fill_with_nodata(std::span<const Band> bands, const Window& window,
                      std::span<const BandCells> requested);

/// Returns `source` on `grid`, which has the same cell size. `window` is the source's extent on
/// `grid`. On a geographic grid, the source repeats every 360 degrees. If `covers_area` is set, all
/// reads lie within the source or its copies, and no mask is added.
std::shared_ptr<Source> make_shifted_source(const std::shared_ptr<Source>& source, const Grid& grid,
                                            const Window& window, bool covers_area);

/// Returns `source` resampled to `grid` by nearest neighbour. `mapper` locates the cells of `grid`
/// on the source's grid.
std::shared_ptr<Source> make_nearest_source(std::shared_ptr<Source> source, const Grid& grid,
                                            CellMapper mapper);

/// Like the above, for grids without rotation in one CRS, whose x repeats with `periodicity`.
std::shared_ptr<Source> make_nearest_source(std::shared_ptr<Source> source, const Grid& grid,
                                            const Periodicity& periodicity);

}  // namespace tessar::regrid
