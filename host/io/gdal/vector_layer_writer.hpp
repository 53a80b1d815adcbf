// Creates a vector file with one layer. Internal to io/gdal.
#pragma once

#include <ogrsf_frmts.h>

#include <filesystem>

#include "io/gdal/library.hpp"
#include "io/gdal/outputs.hpp"

namespace tessar::geo {

/// Writes a vector file with one layer, in one transaction if the driver supports that. Its
/// functions throw an IoError on failure.
class VectorLayerWriter {
 public:
  VectorLayerWriter(const std::filesystem::path& path, const OutputFormat& format,
                    const std::shared_ptr<const Crs>& crs, OGRwkbGeometryType type);

  [[nodiscard]] OGRLayer& get_layer() const { return *layer_; }

  /// Adds a field and returns its index. Must be called before the first feature is written.
  int add_field(const std::string& name, OGRFieldType type);

  /// Closes the file and reads it back. Throws an IoError if it is incomplete, which includes
  /// having more than `null_geometry_count` features without a geometry.
  void finish_file(std::size_t null_geometry_count = 0);

 private:
  GdalErrorScope errors_;
  std::filesystem::path path_;
  Dataset file_;
  OGRLayer* layer_ = nullptr;
  bool in_transaction_ = false;
};

}  // namespace tessar::geo
