// Opens rasters and vector layers through GDAL as sources.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/progress.hpp"
#include "core/regrid/regridded_source.hpp"
#include "io/gdal/read_context.hpp"

namespace tessar::geo {

/// An input given as FILE or FILE:PART, where the part is a variable, a layer or a field.
struct InputName {
  std::string file;
  std::string part;

  [[nodiscard]] std::string to_string() const { return part.empty() ? file : file + ':' + part; }
};

/// The files that an input argument names.
struct FileMatches {
  std::vector<InputName> names;
  bool is_multi_file = false;  ///< Whether the argument was a list or a wildcard pattern.
};
/// Expands `argument`, which is a file, a comma-separated list, or a wildcard pattern whose matches
/// are sorted. Throws an IoError if a pattern or a list entry matches no file.
FileMatches match_files(const std::string& argument);

/// Properties that the user specifies in place of those in the file.
struct InputOverrides {
  std::optional<ScalarValue> nodata;  ///< NaN means that the raster has no NoData value.
  std::optional<double> scale;
  std::optional<double> offset;
  std::string crs;
  std::optional<std::string> unit;
  bool alpha_is_data = false;  ///< A band that is marked as alpha is data, and masks no other.

  /// Replaces the CRS and the data bands' properties in `source` with those that are set here.
  void apply_to(Source& source) const;
};

/// Parses a code such as "EPSG:4326", WKT or a PROJ string. Throws a UsageError if it is invalid.
std::shared_ptr<const Crs> parse_crs(const std::string& text);

/// Returns every file that GDAL reads for the input, including sidecars and the sources of a VRT.
std::vector<std::string> list_dataset_files(const InputName& name);

/// Returns whether a local or virtual path is a directory.
bool is_directory(const std::string& path);

/// Returns whether `name` is that of a raster's overview, statistics or mask file.
bool is_sidecar(std::string_view name);

/// Opens a raster. Returns null if the file holds vector data, and throws an IoError if GDAL cannot
/// open it. Any number of sources may be open: together they stay within the process's file
/// descriptor limit.
std::shared_ptr<Source> open_raster(const InputName& name, const InputOverrides& overrides,
                                    const ReadContext& context);

/// Opens only the cells and masks of a GeoTIFF, which is several times faster than `open_raster`.
/// The grid has only a shape, no sidecar but the mask file is read, and errors omit the file name.
std::shared_ptr<Source> open_tiff_cells(const std::string& path, bool has_mask_file,
                                        const ReadContext& context);

/// A vector layer that is read as a raster. `rasterize_layer` returns it.
struct RasterizedLayer {
  std::shared_ptr<Source> source;
  Window extent;  ///< The bounding window of the features that intersect the area.
  bool has_only_polygons = true;
};
/// Rasterizes the features that intersect `area` of `grid`. A polygon covers the cells whose
/// centres it contains. If `name` has a field, cells hold its value, and NoData elsewhere;
/// otherwise they are boolean. A non-empty `crs` replaces the layer's.
RasterizedLayer rasterize_layer(const InputName& name, const std::string& crs, const Grid& grid,
                                const Window& area, Progress& progress);

/// Returns the transform from cell coordinates on `grid` to those on `source_grid`.
regrid::CoordinateMapper make_coordinate_mapper(const Grid& source_grid, const Grid& grid);

/// Returns `source` downsampled by `factor` in both directions, using a file's overviews if it has
/// any.
std::shared_ptr<Source> make_overview(const std::shared_ptr<Source>& source, Index factor);

/// Returns the bounding window on `grid` of a raster whose grid is `source_grid`.
Window compute_footprint(const Grid& source_grid, const Grid& grid);

/// Returns the ground area of the cells in square metres: a constant if the nominal cell area is
/// accurate to 1%, otherwise a source. Throws a UsageError without a geotransform and a CRS.
std::variant<double, std::shared_ptr<Source>> compute_cell_area(const Grid& grid);

/// Reads a palette from a raster, a QGIS style, or lines of `value red green blue [alpha]`.
ClassTable read_colour_table(const std::string& path);

}  // namespace tessar::geo
