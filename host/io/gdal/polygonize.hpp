// Converts a raster to polygons. Internal to io/gdal.
#pragma once

#include <exception>
#include <utility>

#include "io/gdal/library.hpp"
#include "io/gdal/outputs.hpp"

namespace tessar::geo {

/// Forwards GDAL's progress callbacks to a `Progress`. An exception cancels the GDAL operation, and
/// `rethrow_exception` throws it afterwards.
class GdalProgressAdapter {
 public:
  explicit GdalProgressAdapter(Progress& progress) : progress_(progress) {}

  /// The callback to pass to GDAL, with this object as `adapter`. Returns FALSE to cancel.
  static int report_progress(double fraction, const char* /*message*/, void* adapter) {
    auto& self = *static_cast<GdalProgressAdapter*>(adapter);
    try {
      self.progress_.report_progress(fraction - std::exchange(self.reported_fraction_, fraction));
      return TRUE;
    } catch (...) {
      self.exception_ = std::current_exception();
      return FALSE;
    }
  }

  void rethrow_exception() const {
    if (exception_) std::rethrow_exception(exception_);
  }

 private:
  Progress& progress_;
  double reported_fraction_ = 0;
  std::exception_ptr exception_;
};

/// Writes one polygon, with the field "value", for each 4-connected region of equal, valid cells.
void polygonize_raster(GDALDataset& raster, const RasterLayout& layout,
                       const std::filesystem::path& path, const OutputFormat& format,
                       Progress& progress);

}  // namespace tessar::geo
