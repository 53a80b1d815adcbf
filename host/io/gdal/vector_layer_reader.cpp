// Selects a layer of a vector file, and reads its features.
#include "io/gdal/vector_layer_reader.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/gdal/dataset_properties.hpp"
#include "io/gdal/input_checks.hpp"

namespace tessar::geo {
namespace {

/// Returns the CRS of `layer`, or null if it has none or one of GeoPackage's undefined systems.
std::shared_ptr<const Crs> read_layer_crs(OGRLayer& layer) {
  const OGRSpatialReference* reference = layer.GetSpatialRef();
  const char* name = reference != nullptr ? reference->GetName() : nullptr;
  return name != nullptr && STARTS_WITH_CI(name, "Undefined ") ? nullptr : make_crs(reference);
}

/// Returns the layer that `part` names as FIELD, LAYER or LAYER:FIELD, and leaves only FIELD in
/// `part`.
OGRLayer& choose_layer(GDALDataset& dataset, std::string& part) {
  std::vector<OGRLayer*> layers;
  std::vector<std::string> names;
  for (OGRLayer* layer : dataset.GetLayers()) {
    if (layer->GetGeomType() == wkbNone) continue;
    layers.push_back(layer);
    names.emplace_back(layer->GetName());
  }
  if (layers.empty()) throw IoError("the file has no geometry");
  if (layers.size() == 1 && layers[0]->GetLayerDefn()->GetFieldIndex(part.c_str()) >= 0) {
    return *layers[0];
  }
  const auto match = std::ranges::find(names, part.substr(0, part.find(':')));
  if (match != names.end()) {
    part.erase(0, match->size() + 1);
    return *layers[match - names.begin()];
  }
  if (layers.size() == 1) return *layers[0];
  throw UsageError("name one of its layers, as in FILE:LAYER or FILE:LAYER:FIELD: {}",
                   fmt::join(names, ", "));
}

Dataset open_vectors(const std::string& path) {
  const GdalErrorScope errors;
  Dataset dataset(GDALDataset::Open(path.c_str(), GDAL_OF_VECTOR | GDAL_OF_VERBOSE_ERROR));
  if (!dataset) errors.check_status(false, "GDAL finds no vector data in the file");
  check_dataset_integrity(*dataset, errors);
  return dataset;
}

}  // namespace

std::generator<OGRFeatureUniquePtr> VectorLayerReader::read_features() const {
  // These drivers report a failed read as the end of the layer. Their counts are fast and exact.
  const std::string_view driver = dataset_->GetDriverName();
  GIntBig remaining = driver == "GeoJSON" || driver == "FlatGeobuf" ? layer_->GetFeatureCount() : 0;
  layer_->ResetReading();
  for (; OGRFeatureUniquePtr feature{layer_->GetNextFeature()}; --remaining) {
    co_yield std::move(feature);
  }
  if (remaining > 0) throw IoError("the layer cannot be read to its end");
}

VectorLayerReader::VectorLayerReader(const InputName& name, const std::string& crs)
    : dataset_(open_vectors(name.file)),
      field_(name.part),
      layer_(&choose_layer(*dataset_, field_)),
      crs_(crs.empty() ? read_layer_crs(*layer_) : parse_crs(crs)) {}

int VectorLayerReader::get_field_index(const std::string& name) const {
  OGRFeatureDefn& fields = *layer_->GetLayerDefn();
  const int index = fields.GetFieldIndex(name.c_str());
  if (index >= 0 || to_lower_case(name) == "fid" || EQUAL(name.c_str(), layer_->GetFIDColumn())) {
    return index;
  }
  std::vector<std::string> names{"fid"};
  for (int i = 0; i < fields.GetFieldCount(); ++i) {
    names.emplace_back(fields.GetFieldDefn(i)->GetNameRef());
  }
  throw UsageError("the layer has no field '{}'; its fields are: {}", name, fmt::join(names, ", "));
}

}  // namespace tessar::geo
