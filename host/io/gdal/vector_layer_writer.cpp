// Creates a vector layer, and verifies the file after closing it.
#include "io/gdal/vector_layer_writer.hpp"

#include <fstream>

#include "io/gdal/dataset_properties.hpp"

namespace tessar::geo {
namespace {

bool has_final_newline(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return !file.seekg(-1, std::ios::end) || file.get() == '\n';
}

}  // namespace

VectorLayerWriter::VectorLayerWriter(const std::filesystem::path& path, const OutputFormat& format,
                                     const std::shared_ptr<const Crs>& crs, OGRwkbGeometryType type)
    : path_(path),
      file_(get_driver(format.driver)->Create(path.c_str(), 0, 0, 0, GDT_Unknown, nullptr)) {
  errors_.check_status(file_ != nullptr, "cannot write");
  CPLStringList options;
  if (format.driver == "CSV") options.SetNameValue("GEOMETRY", "AS_WKT");
  const auto release = [](OGRSpatialReference* shared) { shared->Release(); };
  const std::unique_ptr<OGRSpatialReference, decltype(release)> reference(
      crs ? to_spatial_reference(*crs).Clone() : nullptr);
  // GeoJSON can name a CRS only by its code, and otherwise implies WGS 84. For a CRS without a
  // code, the option RFC7946 makes GDAL reproject to WGS 84.
  if (format.driver == "GeoJSON" && reference && reference->GetAuthorityCode(nullptr) == nullptr) {
    options.SetNameValue("RFC7946", "YES");
  }
  for (const auto& [key, value] : format.options) options.SetNameValue(key.c_str(), value.c_str());
  layer_ = file_->CreateLayer(path.stem().c_str(), reference.get(), type, options.List());
  errors_.check_status(layer_ != nullptr, "cannot write");
  in_transaction_ =
      file_->TestCapability(ODsCTransactions) != 0 && file_->StartTransaction() == OGRERR_NONE;
}

int VectorLayerWriter::add_field(const std::string& name, OGRFieldType type) {
  OGRFieldDefn field(name.c_str(), type);
  errors_.check_status(layer_->CreateField(&field) == OGRERR_NONE, "cannot write");
  return layer_->GetLayerDefn()->GetFieldCount() - 1;
}

void VectorLayerWriter::finish_file(std::size_t null_geometry_count) {
  std::size_t missing = 0;
  const bool committed = !in_transaction_ || file_->CommitTransaction() == OGRERR_NONE;

  const std::string_view driver = file_->GetDriverName();
  const bool is_line_based = driver == "GeoJSONSeq" || driver == "OGR_GMT";
  file_.reset();
  errors_.check_written(committed && (!is_line_based || has_final_newline(path_)));

  // Some drivers ignore a failed write, so the file is read back.
  file_.reset(GDALDataset::Open(path_.c_str(), GDAL_OF_VECTOR));
  errors_.check_written(file_ != nullptr);
  for (OGRLayer* written : file_->GetLayers()) {
    for (const auto& feature : *written) missing += feature->GetGeometryRef() == nullptr ? 1 : 0;
  }
  errors_.check_written(missing <= null_geometry_count);
}

}  // namespace tessar::geo
