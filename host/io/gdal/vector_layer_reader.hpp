// Reads one layer of a vector file. Internal to io/gdal.
#pragma once

#include <ogrsf_frmts.h>

#include <generator>

#include "io/gdal/inputs.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {

/// Reads the features of one layer.
class VectorLayerReader {
 public:
  /// Opens the layer that `name.part` selects as FIELD, LAYER or LAYER:FIELD. A non-empty `crs`
  /// replaces the layer's. Throws a UsageError if the layer is ambiguous.
  VectorLayerReader(const InputName& name, const std::string& crs);

  [[nodiscard]] OGRLayer& get_layer() const { return *layer_; }

  /// Yields all features from the start. Throws an IoError if the layer ends prematurely.
  [[nodiscard]] std::generator<OGRFeatureUniquePtr> read_features() const;

  /// Returns the FIELD of the constructor's `name.part`, or "" if it names none.
  [[nodiscard]] const std::string& get_field_name() const { return field_; }
  [[nodiscard]] const std::shared_ptr<const Crs>& get_crs() const { return crs_; }

  /// Returns the index of the field `name`, or -1 for the feature ID. Throws a UsageError that
  /// lists the fields if there is no such field.
  [[nodiscard]] int get_field_index(const std::string& name) const;

 private:
  Dataset dataset_;
  std::string field_;
  OGRLayer* layer_;
  std::shared_ptr<const Crs> crs_;
};

}  // namespace tessar::geo
