// Rasterizes a vector layer, one window at a time as it is read.
#include <cpl_quad_tree.h>
#include <gdal_alg.h>
#include <ogrsf_frmts.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "core/error.hpp"
#include "io/gdal/feature_projector.hpp"
#include "io/gdal/features.hpp"
#include "io/gdal/geometry_conversion.hpp"
#include "io/gdal/vector_layer_reader.hpp"

namespace tessar::geo {
namespace {

/// Removes each vertex that lies, with both its neighbours, beyond the same side of a box. No cell
/// inside the box changes, and GDAL, which intersects every row with every edge, runs faster.
class RingSimplifier final : public OGRDefaultGeometryVisitor {
 public:
  explicit RingSimplifier(const CPLRectObj& box) : box_(box) {}
  using OGRDefaultGeometryVisitor::visit;

  void visit(OGRLinearRing* ring) override {
    std::vector<OGRRawPoint> points(ring->getNumPoints());
    ring->getPoints(points.data());
    std::size_t count = 0;
    for (std::size_t i = 0; i < points.size(); ++i) {
      const bool inner = i > 0 && i + 1 < points.size();
      if (!inner || (compute_outcode(points[count - 1]) & compute_outcode(points[i]) &
                     compute_outcode(points[i + 1])) == 0) {
        points[count++] = points[i];
      }
    }
    ring->setPoints(static_cast<int>(count), points.data());
  }

 private:
  /// Returns one bit for each side of the box that `p` lies beyond.
  [[nodiscard]] unsigned compute_outcode(const OGRRawPoint& p) const {
    return (p.x < box_.minx ? 1U : 0U) | (p.x > box_.maxx ? 2U : 0U) | (p.y < box_.miny ? 4U : 0U) |
           (p.y > box_.maxy ? 8U : 0U);
  }

  CPLRectObj box_;
};

/// Returns the extent of `window`, enlarged by one cell on each side.
CPLRectObj get_padded_box(const Window& window) {
  return {static_cast<double>(window.column) - 1, static_cast<double>(window.row) - 1,
          static_cast<double>(window.get_end_column()) + 1,
          static_cast<double>(window.get_end_row()) + 1};
}

/// Returns the cells of `area` that the bounding box `box` touches.
Window compute_covered_window(const OGREnvelope& box, const Window& area) {
  const CPLRectObj bounds = get_padded_box(area);
  const auto index = [](double position, double low, double high) {
    return static_cast<Index>(std::clamp(position, low, high));
  };
  // Rounding may have moved an edge that lies on a grid line slightly past that line.
  constexpr double tolerance = 1e-6;
  const Index left = index(std::floor(box.MinX + tolerance), bounds.minx, bounds.maxx);
  const Index top = index(std::floor(box.MinY + tolerance), bounds.miny, bounds.maxy);
  const Index right = index(std::ceil(box.MaxX - tolerance), bounds.minx, bounds.maxx);
  const Index bottom = index(std::ceil(box.MaxY - tolerance), bounds.miny, bounds.maxy);
  const Shape shape{std::max<Index>(1, bottom - top), std::max<Index>(1, right - left)};
  return area.intersect_with({top, left, shape});
}

/// A geometry with its bounding box, and the value that its cells receive.
struct ValuedShape {
  std::shared_ptr<const OGRGeometry> geometry;  ///< In the grid's (column, row) coordinates.
  OGREnvelope box;
  double value = 1;
};

/// A single-band source that rasterizes the features that intersect each window as it is read.
class RasterizedSource final : public Source {
 public:
  RasterizedSource(std::vector<ValuedShape> features, const Band& band, const Grid& target,
                   const Window& area)
      : features_(std::move(features)) {
    grid = target;
    bands = {band};
    const CPLRectObj bounds = get_padded_box(area);
    index_.reset(CPLQuadTreeCreate(&bounds, nullptr));
    for (ValuedShape& feature : features_) {
      const CPLRectObj box{
          std::max(feature.box.MinX, bounds.minx), std::max(feature.box.MinY, bounds.miny),
          std::min(feature.box.MaxX, bounds.maxx), std::min(feature.box.MaxY, bounds.maxy)};
      CPLQuadTreeInsertWithBounds(index_.get(), &feature, &box);
    }
  }

  /// Returns the cells that each feature's bounding box touches.
  [[nodiscard]] std::vector<Window> list_windows() const {
    std::vector<Window> windows;
    windows.reserve(features_.size());
    for (const ValuedShape& feature : features_) {
      windows.push_back(compute_covered_window(feature.box, grid.get_full_extent()));
    }
    return windows;
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    const GdalErrorScope errors;
    const Dataset cells = create_memory_dataset(window.shape);
    fill_cells(requested[0].cells, window.shape.count_cells(), bands[0].format.type,
               bands[0].nodata.value_or(0));
    add_memory_band(*cells, bands[0].format, requested[0].cells);
    std::array<double, 6> shift{static_cast<double>(window.column), 1, 0,
                                static_cast<double>(window.row),    0, 1};
    GDALSetGeoTransform(cells.get(), shift.data());

    const CPLRectObj box = get_padded_box(window);
    int count = 0;
    const std::unique_ptr<void*, void (*)(void*)> hits(
        CPLQuadTreeSearch(index_.get(), &box, &count), VSIFree);
    // Later features overwrite earlier ones.
    std::sort(hits.get(), hits.get() + count, std::less{});
    std::vector<OgrGeometry> simplified;
    std::vector<OGRGeometryH> handles;
    std::vector<double> values;
    RingSimplifier simplifier(box);
    for (const void* entry : std::span(hits.get(), count)) {
      const auto& feature = *static_cast<const ValuedShape*>(entry);
      simplified.emplace_back(simplify_for_rows(feature, window)->clone())->accept(&simplifier);
      handles.push_back(OGRGeometry::ToHandle(simplified.back().get()));
      values.push_back(feature.value);
    }
    if (count == 0) return;
    std::array band_numbers{1};
    errors.check_status(
        GDALRasterizeGeometries(cells.get(), 1, band_numbers.data(), count, handles.data(), nullptr,
                                nullptr, values.data(), nullptr, nullptr, nullptr) == CE_None,
        "cannot rasterise");
  }

 private:
  /// Returns the feature's geometry for rasterizing `window`. A large one is simplified for a strip
  /// of rows that contains `window`, and is cached for the next windows in that strip.
  std::shared_ptr<const OGRGeometry> simplify_for_rows(const ValuedShape& feature,
                                                       const Window& window) {
    if (feature.geometry->WkbSize() < 1 << 16) return feature.geometry;
    constexpr Index band_rows = 256;
    const std::scoped_lock lock(mutex_);
    auto& [band, geometry] = simplified_[&feature];
    if (band.intersect_with(window) == window) return geometry;
    band = window.extend_to_cover({window.row, 0, {band_rows, grid.shape.columns}});
    geometry.reset(feature.geometry->clone());
    RingSimplifier simplifier(get_padded_box(band));
    geometry->accept(&simplifier);
    return geometry;
  }

  std::mutex mutex_;
  std::map<const ValuedShape*, std::pair<Window, std::shared_ptr<OGRGeometry>>> simplified_;
  std::vector<ValuedShape> features_;
  std::unique_ptr<CPLQuadTree, void (*)(CPLQuadTree*)> index_{nullptr, CPLQuadTreeDestroy};
};

/// Converts a vector layer's attribute field to cell values. The values of a text field are
/// numbered from 1 in sorted order, and become the class names.
class FieldEncoder {
 public:
  explicit FieldEncoder(const VectorLayerReader& source) {
    if (source.get_field_name().empty()) return;
    field_ = source.get_field_index(source.get_field_name());
    by_id_ = field_ < 0;
    if (by_id_) return;
    const OGRFieldType type = source.get_layer().GetLayerDefn()->GetFieldDefn(field_)->GetType();
    is_floating_point_ = type == OFTReal;
    if (is_floating_point_ || type == OFTInteger || type == OFTInteger64) return;
    for (const auto& feature : source.read_features()) {
      if (feature->IsFieldSetAndNotNull(field_)) classes_[feature->GetFieldAsString(field_)];
    }
    double number = 0;
    for (auto& [text, value] : classes_) value = ++number;
  }

  /// Returns the cell value of `feature`, or nothing if its field is null.
  std::optional<double> encode_feature(OGRFeature& feature) {
    if (field_ < 0 && !by_id_) return 1;
    if (!by_id_ && !feature.IsFieldSetAndNotNull(field_)) return std::nullopt;
    if (!classes_.empty()) return classes_.at(feature.GetFieldAsString(field_));
    const double value =
        by_id_ ? static_cast<double>(feature.GetFID()) : feature.GetFieldAsDouble(field_);
    if (!is_floating_point_ && std::abs(value) >= 0x1p53) {
      throw Error("the field value {} has more digits than GDAL can rasterise", value);
    }
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
    return value;
  }

  /// Returns the narrowest band type, with its NoData value, for the values encoded so far.
  [[nodiscard]] Band describe_band() const {
    if (field_ < 0 && !by_id_) return {.role = Band::Role::boolean};
    if (is_floating_point_) return {.format = {CellType::f64}, .nodata = std::nan("")};
    const double high = std::max(high_, static_cast<double>(classes_.size()));
    Band band{.format = {CellType::i64}, .nodata = -0x1p53};
    for (const CellType type : {CellType::i32, CellType::u16, CellType::u8}) {
      if (low_ >= get_type_min(type) && high < get_type_max(type)) {
        band = {.format = {type}, .nodata = get_type_max(type)};
      }
    }
    ClassTable classes{{}, {""}};
    for (const auto& [text, value] : classes_) classes.names.push_back(text);
    if (!classes_.empty()) band.classes = std::make_shared<const ClassTable>(std::move(classes));
    return band;
  }

 private:
  int field_ = -1;
  bool by_id_ = false;
  bool is_floating_point_ = false;
  std::map<std::string, double> classes_;
  double low_ = 0;
  double high_ = 0;
};

/// Returns each polygon, line and point of `feature` on the grid separately, so that a window
/// processes only the parts that intersect it.
std::vector<ValuedShape> project_parts(const OGRFeature& feature, double value,
                                       FeatureProjector& projector) {
  const regrid::Geometry cells = projector.project_feature(feature);
  std::vector<ValuedShape> parts;
  const auto add_part = [&](OgrGeometry geometry) {
    ValuedShape& part = parts.emplace_back(ValuedShape{std::move(geometry), {}, value});
    part.geometry->getEnvelope(&part.box);
  };
  for (const regrid::Polygon& polygon : cells.polygons) add_part(export_polygon(polygon));
  for (const std::vector<Point>& line : cells.lines) add_part(export_line(line));
  for (const Point point : cells.points) add_part(std::make_unique<OGRPoint>(point.x, point.y));
  return parts;
}

}  // namespace

RasterizedLayer rasterize_layer(const InputName& name, const std::string& crs, const Grid& grid,
                                const Window& area, Progress& progress) {
  return add_error_context(name.file, [&] {
    const GdalErrorScope errors;
    const VectorLayerReader source(name, crs);
    FeatureProjector projector(source.get_crs().get(), grid, area,
                               regrid::GeometryProjector::RepeatedColumns::covered);
    FieldEncoder values(source);
    RasterizedLayer result;
    std::vector<ValuedShape> features;
    for (const auto& stored : source.read_features()) {
      progress.report_progress(0);
      const auto value = values.encode_feature(*stored);
      if (!value) continue;
      for (ValuedShape& feature : project_parts(*stored, *value, projector)) {
        const Window cells = compute_covered_window(feature.box, area);
        if (cells.empty()) continue;
        result.extent = features.empty() ? cells : result.extent.extend_to_cover(cells);
        result.has_only_polygons =
            result.has_only_polygons && feature.geometry->getDimension() == 2;
        features.push_back(std::move(feature));
      }
    }
    errors.check_status(true, "the file is damaged");
    result.source =
        std::make_shared<RasterizedSource>(std::move(features), values.describe_band(), grid, area);
    result.source->bands[0].is_vector_field = !source.get_field_name().empty();
    return result;
  });
}

std::vector<Window> list_feature_windows(const RasterizedLayer& layer) {
  return dynamic_cast<const RasterizedSource&>(*layer.source).list_windows();
}

}  // namespace tessar::geo
