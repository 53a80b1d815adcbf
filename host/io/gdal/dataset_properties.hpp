// Converts the georeferencing, bands and metadata of GDAL datasets to Tessar's types and back.
// Internal to io/gdal.
#pragma once

#include <ogr_spatialref.h>

#include "io/gdal/inputs.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {

/// Converts `reference` to a `Crs`, or to null if it is null or empty. The x axis points east, as
/// in a geotransform.
std::shared_ptr<const Crs> make_crs(const OGRSpatialReference* reference);

/// Returns a copy of GDAL's form of `crs`, because an OGRSpatialReference is not thread-safe.
OGRSpatialReference to_spatial_reference(const Crs& crs);

using Transformation = std::unique_ptr<OGRCoordinateTransformation>;

/// Returns the transformation between two CRSs. Throws `failure` as an Error if there is none.
Transformation create_transformation(const OGRSpatialReference& from, const OGRSpatialReference& to,
                                     std::string_view failure);

/// Returns the shape, geotransform, CRS, control points and RPCs of `dataset`.
Grid read_grid(GDALDataset& dataset);
/// Sets the geotransform, CRS, control points and RPCs of `dataset` from `grid`.
void apply_grid(const Grid& grid, GDALDataset& dataset);

/// Returns the dataset's bands, followed by its masks. For each mask, the number of a band that has
/// it is appended to `mask_owners`. NoData values never use GDAL's masks, which are wrong for
/// signed bytes and complex cells.
std::vector<Band> read_bands(GDALDataset& dataset, std::vector<int>& mask_owners);

/// Sets the NoData value, scale, offset, name, unit, colour and classes of `target` from `band`.
void apply_band_properties(const Band& band, GDALRasterBand& target);

/// Returns the dataset's metadata, followed by each band's. Domains that only describe the file's
/// storage are omitted.
std::vector<Metadata> read_all_metadata(GDALDataset& dataset);

/// Like `read_all_metadata`, but only for the default domain.
std::vector<Metadata> read_default_metadata(GDALDataset& dataset);

/// Writes metadata in the form that `read_all_metadata` returns.
void apply_metadata(const std::vector<Metadata>& metadata, GDALDataset& dataset);

}  // namespace tessar::geo
