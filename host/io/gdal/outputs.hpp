// Selects output formats, and writes rasters and polygons through GDAL.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/progress.hpp"
#include "core/raster.hpp"

namespace tessar::geo {

/// A GDAL driver and its creation options.
struct OutputFormat {
  std::string driver;
  bool is_vector = false;
  std::map<std::string, std::string> options;  ///< The keys are in upper case.

  /// Returns whether the format is NetCDF or Zarr. Its writer accepts windows of any shape.
  [[nodiscard]] bool is_cf() const { return driver == "netCDF" || driver == "Zarr"; }

  /// Returns whether the format keeps `count` masks. Most others would need a sidecar for them,
  /// which few programs read; JPEG has no other way to mark NoData.
  [[nodiscard]] bool supports_masks(std::size_t count = 1) const {
    return driver == "GTiff" || driver == "JPEG" || (count <= 1 && (is_vector || driver == "COG"));
  }

  /// Returns whether the cells are compressed by an image codec that changes their values, which
  /// includes a NoData value.
  [[nodiscard]] bool has_lossy_codec() const;

  /// Returns whether the user has accepted changed values, by a codec or a limit on precision.
  [[nodiscard]] bool is_lossy() const;

  /// Returns the number of bits per cell that the option NBITS requests, if it does.
  [[nodiscard]] std::optional<int> get_bit_depth() const;

  /// Returns the largest magnitude that NBITS leaves to cells of `type`, if it sets a limit.
  [[nodiscard]] std::optional<ScalarValue> get_value_limit(CellType type) const;

  /// Returns whether Int8 cells round-trip. Before 3.7, GDAL reads them as unsigned in most
  /// formats.
  [[nodiscard]] bool supports_int8() const;

  /// Returns whether the options request a GeoTIFF in strips.
  [[nodiscard]] bool has_strips() const;

  /// Returns the block shape that the options request for a raster of shape `raster`, if any.
  /// Throws a UsageError if a tile's dimensions are not multiples of 16.
  [[nodiscard]] std::optional<Shape> get_requested_block_shape(Shape raster) const;
};

/// Selects `driver` if it is not empty, otherwise the driver for the extension, or GeoTIFF without
/// one. A format for both rasters and vectors is written as a raster, except for GeoPackage when
/// `raster_only` is false. `options` are KEY=VALUE. Throws a UsageError for an unsupported format.
OutputFormat choose_format(const std::string& path, const std::string& driver,
                           const std::vector<std::string>& options, bool raster_only,
                           Progress& progress);

/// Returns whether the value `name` of the option COMPRESS is lossless, and supports all types.
bool is_general_lossless_codec(const std::string& name);

/// Throws a UsageError if this version of GDAL has no Float16.
void require_float16();

/// The grid, bands and metadata of an output raster.
struct RasterLayout {
  Grid grid;
  std::vector<Band> bands;         ///< All have the same cell format and NoData value.
  std::size_t mask_count = 0;      ///< 0, 1 for a mask that all bands share, or one per band.
  bool is_float16 = false;         ///< Whether Float32 cells are stored as Float16.
  std::vector<Metadata> metadata;  ///< The raster's, followed by each band's. May be empty.
};

/// Returns the layout of a file that stores all bands, masks and metadata of `source`.
RasterLayout get_source_layout(Source& source);

/// Throws a UsageError if `format` cannot store `layout`.
void check_layout(const RasterLayout& layout, const OutputFormat& format);

/// Writes a small sample of `layout` in `format`, unless the format is known to store it, and
/// throws a UsageError if the sample does not read back unchanged. `get_sample_path` must return a
/// path in an empty directory. Returns the names of the files that the format has written next to
/// it.
std::vector<std::string> probe_output(const std::function<std::filesystem::path()>& get_sample_path,
                                      const OutputFormat& format, const RasterLayout& layout);

/// The statistics that are stored with a band. `deviation` is the standard deviation.
struct BandStatistics {
  double min;
  double max;
  double mean;
  double deviation;
};

/// A sink that writes a file. It receives one buffer per band, followed by one per mask.
class RasterWriter : public Sink {
 public:
  virtual void set_statistics(int band, const BandStatistics& statistics) = 0;

  /// Closes the file, converting it to the output format. Throws an IoError if it is incomplete,
  /// and an Error if the conversion has lost anything.
  virtual void finish_file(Progress& progress) = 0;
};

/// Creates a writer for `path`. The windows that it receives must consist of complete blocks of
/// shape `block`, unless `format.is_cf()`. It may create temporary files in the directory of
/// `path`.
std::unique_ptr<RasterWriter> create_raster(const std::filesystem::path& path,
                                            const OutputFormat& format, const RasterLayout& layout,
                                            Shape block);

/// Returns the factories, by kind, of the sinks that compress output tiles on a cluster's workers.
MapperFactories get_mapper_factories();

}  // namespace tessar::geo
