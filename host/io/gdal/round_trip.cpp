// Compares the georeferencing, the bands and the cells of two rasters.
#include "io/gdal/round_trip.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "core/regrid/alignment.hpp"
#include "io/gdal/dataset_properties.hpp"

namespace tessar::geo {
namespace {

/// Returns whether the point `ground` of the CRS `expected` moves by at most `tolerance` when it is
/// transformed to `actual`. Formats rename and rearrange a CRS, so their definitions may differ.
bool is_same_position(const Crs& expected, const Crs& actual, Point ground, double tolerance) {
  if (expected.is_equivalent_to(actual)) return true;
  const GdalErrorScope ignored;
  const OGRSpatialReference from = to_spatial_reference(expected);
  const OGRSpatialReference to = to_spatial_reference(actual);
  const Transformation transformation(OGRCreateCoordinateTransformation(&from, &to));
  Point moved = ground;
  // A local or planetary CRS has no transformation to compare by.
  return !transformation || (transformation->Transform(1, &moved.x, &moved.y) != 0 &&
                             std::hypot(moved.x - ground.x, moved.y - ground.y) <= tolerance);
}

/// Returns whether the corners of two grids of one shape coincide, if need be with `actual` upside
/// down.
bool has_same_corners(const Transform& expected, const Transform& actual, Shape shape,
                      bool is_flipped) {
  const auto width = static_cast<double>(shape.columns);
  const auto height = static_cast<double>(shape.rows);
  return std::ranges::all_of(std::array<Point, 3>{{{0, 0}, {width, 0}, {0, height}}}, [&](Point p) {
    const Point cell = expected.to_cell_coordinates(actual({p.x, is_flipped ? height - p.y : p.y}));
    return std::hypot(cell.x - p.x, cell.y - p.y) <= regrid::grid_tolerance;
  });
}

/// Returns whether `actual` stores the rows of `expected` in reverse order, which some formats do
/// with a south-up raster.
bool is_upside_down(const Grid& expected, const Grid& actual) {
  return expected.transform && actual.transform &&
         has_same_corners(*expected.transform, *actual.transform, expected.shape, true);
}

/// Returns the name of a property of `expected` that `actual` lacks, or "" if it has all.
std::string_view find_grid_loss(const Grid& expected, const Grid& actual) {
  if (actual.shape != expected.shape) return "size";
  if (actual.control_points.size() != expected.control_points.size()) return "control points";
  if (actual.rpc.empty() && !expected.rpc.empty()) return "RPCs";
  if (!expected.transform) return "";
  const Transform& transform = *expected.transform;
  if (!is_upside_down(expected, actual) &&
      !(actual.transform && has_same_corners(transform, *actual.transform, actual.shape, false))) {
    if (transform.is_rotated()) return "rotation";
    return transform.coefficients[1] < 0 || transform.coefficients[5] > 0
               ? "orientation"
               : "position and cell size";
  }
  const double cell_size = std::sqrt(std::abs(transform.compute_determinant()));
  const bool has_crs = !expected.crs || (actual.crs && is_same_position(*expected.crs, *actual.crs,
                                                                        transform({}), cell_size));
  return has_crs ? "" : "CRS";
}

Index count_stored_bands(const Source& source) {
  return std::ranges::count_if(source.bands,
                               [](const Band& band) { return band.role != Band::Role::mask; });
}

/// Returns the stored numbers of `band` in `window`. A complex cell yields two.
std::vector<ScalarValue> read_stored_numbers(Source& source, int band, const Window& window) {
  const CellFormat format = source.bands[band].format;
  return visit_cell_type(format.type, [&]<class T>(T /*zero*/) {
    std::vector<T> cells(window.shape.count_cells() * (format.complex ? 2 : 1));
    source.read_window(
        window, std::array{BandCells{band, std::as_writable_bytes(std::span(cells)).data()}});
    return std::vector<ScalarValue>(cells.begin(), cells.end());
  });
}

/// Returns the numbers of band `index` in `window`, scaled, and with NaN in each invalid cell.
std::vector<ScalarValue> read_physical_numbers(Source& source, int index, const Window& window) {
  const Band& band = source.bands[index];
  std::vector<ScalarValue> numbers = read_stored_numbers(source, index, window);
  const auto mask =
      band.mask ? read_stored_numbers(source, *band.mask, window) : std::vector<ScalarValue>{};
  const auto nodata =
      band.nodata ? try_convert_value(band.format.type, *band.nodata) : std::nullopt;
  const std::size_t part_count = band.format.complex ? 2 : 1;
  for (std::size_t cell = 0; cell * part_count < numbers.size(); ++cell) {
    const std::span parts = std::span(numbers).subspan(cell * part_count, part_count);
    const bool is_invalid = (!mask.empty() && mask[cell] == 0) ||
                            (parts[0] == nodata && (part_count == 1 || parts[1] == 0));
    for (ScalarValue& part : parts) {
      part = is_invalid ? std::numeric_limits<ScalarValue>::quiet_NaN()
                        : part * band.scale + band.offset;
    }
  }
  return numbers;
}

/// Compares two rasters of one shape and band count, strip by strip.
class CellComparison {
 public:
  CellComparison(Source& expected, Source& actual, const OutputFormat& format)
      : expected_(expected),
        actual_(actual),
        format_(format),
        is_lossy_(format.is_lossy()),
        is_flipped_(is_upside_down(expected.grid, actual.grid)) {}

  /// Throws an Error for the first cell of `band` in `strip` that differs.
  void check_strip(int band, const Window& strip) const {
    Window stored = strip;
    if (is_flipped_) stored.row = expected_.grid.shape.rows - strip.get_end_row();
    const std::vector<ScalarValue> expected = read_physical_numbers(expected_, band, strip);
    const std::vector<ScalarValue> actual = read_physical_numbers(actual_, band, stored);
    if (actual.size() != expected.size()) {
      throw Error("{} cannot hold complex cells", format_.driver);
    }
    // Formats store a scale and an offset as decimal text.
    const Band& properties = expected_.bands[band];
    const double tolerance = properties.scale != 1 || properties.offset != 0 ? 1e-7 : 0;
    const Index row_length = std::ssize(expected) / strip.shape.rows;
    for (Index row = 0; row < strip.shape.rows; ++row) {
      const Index stored_row = is_flipped_ ? strip.shape.rows - 1 - row : row;
      for (Index i = 0; i < row_length; ++i) {
        check_number(expected[row * row_length + i], actual[stored_row * row_length + i],
                     tolerance);
      }
    }
  }

 private:
  void check_number(ScalarValue expected, ScalarValue actual, double tolerance) const {
    if (expected == actual) return;
    if (std::isnan(expected) != std::isnan(actual)) {
      throw Error("{} cannot hold which cells are NoData{}", format_.driver,
                  is_lossy_
                      ? " under lossy compression; use lossless compression"
                      : fmt::format("; use .tif, or try another {}", option_reference("nodata")));
    }
    if (is_lossy_ || std::isnan(expected) ||
        std::abs(expected - actual) < tolerance * std::max<ScalarValue>(1, std::abs(expected))) {
      return;
    }
    throw Error("{} cannot hold the result's values: {} would be read as {}; use .tif",
                format_.driver, static_cast<double>(expected), static_cast<double>(actual));
  }

  Source& expected_;
  Source& actual_;
  const OutputFormat& format_;
  bool is_lossy_;
  bool is_flipped_;
};

/// Throws an Error unless `actual` has the bands of `expected`, and no new alpha band among them.
void check_bands(const Source& expected, const Source& actual, const OutputFormat& format) {
  const Index count = count_stored_bands(expected);
  if (count_stored_bands(actual) != count) {
    throw Error("{} cannot hold {} bands, and would have {}; use .tif", format.driver, count,
                count_stored_bands(actual));
  }
  if (actual.bands[count - 1].role == Band::Role::alpha &&
      expected.bands[count - 1].role != Band::Role::alpha) {
    throw Error("{} cannot hold {} bands of data: the last would be read as alpha; use .tif",
                format.driver, count);
  }
}

}  // namespace

bool copies_cells_verbatim(const OutputFormat& format) {
  return std::ranges::contains(std::array{"GTiff", "COG", "PNG", "ENVI", "HFA"}, format.driver);
}

void check_round_trip(const std::string& expected_path, const std::string& path,
                      const OutputFormat& format, Progress& progress) {
  const auto has_option = [&](const char* key) { return format.options.contains(key); };
  // These options ask for another grid or for an alpha band.
  if (std::ranges::any_of(std::array{"TILING_SCHEME", "TARGET_SRS", "RES", "EXTENT", "ALPHA"},
                          has_option)) {
    return;
  }
  const ReadContext context;
  const std::shared_ptr<Source> expected = open_raster({expected_path}, {}, context);
  // An ASCII grid holds all digits, although GDAL reads it as Float32 by default.
  const ScopedGdalOption ascii_type(
      "AAIGRID_DATATYPE", expected->bands[0].format.type == CellType::f64 ? "Float64" : nullptr,
      true);
  const std::shared_ptr<Source> actual = open_raster({path}, {}, context);
  if (!actual) throw Error("{} cannot hold a raster; use .tif", format.driver);
  if (const std::string_view loss = find_grid_loss(expected->grid, actual->grid); !loss.empty()) {
    throw Error("{} cannot hold the result's {}; use .tif", format.driver, loss);
  }
  check_bands(*expected, *actual, format);

  constexpr Index strip_cells = 1 << 18;
  const Shape shape = expected->grid.shape;
  if (shape.count_cells() > strip_cells && copies_cells_verbatim(format)) return;
  const CellComparison comparison(*expected, *actual, format);
  const Index strip_rows = std::max<Index>(1, strip_cells / shape.columns);
  for (Index row = 0; row < shape.rows; row += strip_rows) {
    const Window strip{row, 0, {std::min(strip_rows, shape.rows - row), shape.columns}};
    for (int band = 0; band < count_stored_bands(*expected); ++band) {
      progress.report_progress(0);
      comparison.check_strip(band, strip);
    }
  }
}

}  // namespace tessar::geo
