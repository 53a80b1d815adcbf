// Runs GDAL's warper, or Tessar's overlap sums, on one window at a time as it is read.
#include "io/gdal/aggregated_source.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/aligned_buffer.hpp"
#include "core/error.hpp"
#include "core/regrid/nan_filled_source.hpp"
#include "core/regrid/overlap_sum.hpp"
#include "core/regrid/regridded_source.hpp"
#include "io/gdal/dataset_properties.hpp"
#include "io/gdal/geographic_transform.hpp"
#include "io/gdal/warp_plan.hpp"

namespace tessar::geo {
namespace {

/// The coordinate transformation of one piece, in the form that GDAL's warper calls. Target
/// coordinates are relative to `corner`, and source columns include `padding`.
struct PieceTransformer {
  GridTransformer& transformer;
  regrid::CoordinateMapper to_source;  ///< Approximates `transformer` in the piece.
  Point corner;
  double padding = 0;
  const WarpPiece& piece;
  regrid::Periodicity source_columns{transformer.get_source_transform().compute_period_columns()};
  regrid::Periodicity target_columns{transformer.get_target_transform().compute_period_columns()};

  void to_source_cells(std::span<double> x, std::span<double> y) const {
    for (double& column : x) column += corner.x;
    for (double& row : y) row += corner.y;
    to_source(x, y);
    if (source_columns.period == 0) return;
    // Rounding makes the sums exact, so that the weights do not depend on the piece.
    const auto round_column = [](double column) { return std::round(column * 0x1p24) * 0x1p-24; };
    const regrid::Periodicity rounded{padding > 0 ? padding : round_column(source_columns.period)};
    for (double& column : x) {
      column = rounded.wrap_near(round_column(column), piece.reference_column) + padding;
    }
  }

  void to_target_cells(std::span<double> x, std::span<double> y) const {
    for (double& column : x) {
      column -= padding;
      // A cell on the far side of the Earth belongs to another copy of the source.
      if (source_columns.period > 0 &&
          std::abs(column - piece.reference_column) > 0.4 * source_columns.period) {
        column = NAN;
      }
    }
    transformer.to_target_cells(x, y);
    const double centre = regrid::Bounds::from_window(piece.window).get_centre().x;
    for (double& column : x) column = target_columns.wrap_near(column, centre) - corner.x;
    for (double& row : y) row -= corner.y;
  }

  /// GDAL's transformer callback.
  static int transform_points(void* self, int is_inverse, int count, double* x, double* y,
                              double* /*z*/, int* succeeded) {
    const auto& transformer = *static_cast<const PieceTransformer*>(self);
    const std::span columns(x, count);
    const std::span rows(y, count);
    is_inverse != 0 ? transformer.to_source_cells(columns, rows)
                    : transformer.to_target_cells(columns, rows);
    for (int i = 0; i < count; ++i) {
      succeeded[i] = std::isfinite(x[i] + y[i]) ? TRUE : FALSE;
      if (succeeded[i] == FALSE) x[i] = y[i] = HUGE_VAL;
    }
    return TRUE;
  }
};

/// Returns `source` with `padding` more columns on each side, which repeat its own.
std::shared_ptr<Source> pad_periodically(const std::shared_ptr<Source>& source, Index padding) {
  if (padding == 0) return source;
  const Shape shape = source->grid.shape;
  // The padded grid only has to state the period, whatever the source's CRS is.
  const double step = 360 / static_cast<double>(padding);
  const Grid padded{{shape.rows, shape.columns + 2 * padding},
                    Transform{{0, step, 0, 0, 0, -step}},
                    get_wgs84_grid().crs};
  return regrid::make_shifted_source(source, padded, {0, padding, shape}, true);
}

/// Applies the scale and the offset of a source's bands, for statistics that do not commute with
/// them. Its cells are floating-point, with NaN for NoData.
class UnpackedSource final : public Source {
 public:
  explicit UnpackedSource(std::shared_ptr<Source> packed)
      : source_(regrid::fill_nodata_with_nan(std::move(packed))) {
    grid = source_->grid;
    blocks = source_->blocks;
    bands = source_->bands;
    bands_are_times = source_->bands_are_times;
    for (Band& band : bands) {
      band.scale = 1;
      band.offset = 0;
    }
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    source_->read_window(window, requested);
    for (const BandCells& request : requested) {
      const Band& band = source_->bands[request.band];
      const Index part_count = band.format.complex ? 2 : 1;
      const auto unpack = [&]<class Float>(Float* cells) {
        for (Index i = 0; i < window.shape.count_cells() * part_count; ++i) {
          const double offset = i % part_count == 0 ? band.offset : 0;
          cells[i] = static_cast<Float>(cells[i] * band.scale + offset);
        }
      };
      band.format.type == CellType::f32 ? unpack(reinterpret_cast<float*>(request.cells))
                                        : unpack(reinterpret_cast<double*>(request.cells));
    }
  }

 private:
  std::shared_ptr<Source> source_;
};

/// Presents one band of a source to GDAL's warper. A read that throws sets `failure`.
class SourceBand final : public GDALRasterBand {
 public:
  SourceBand(Source& source, int band, std::exception_ptr& failure)
      : source_(source), band_(band), failure_(failure) {
    eDataType = to_gdal_type(source.bands[band].format);
    nBlockXSize = nBlockYSize = 1;
  }

 protected:
  CPLErr IReadBlock(int x, int y, void* cells) override {
    return read_cells({y, x, {1, 1}}, cells);
  }

  // The warper always requests contiguous rows in the band's data type.
  CPLErr IRasterIO(GDALRWFlag /*direction*/, int x, int y, int width, int height, void* cells,
                   int /*buffer_width*/, int /*buffer_height*/, GDALDataType /*type*/,
                   GSpacing /*cell_step*/, GSpacing /*row_step*/,
                   GDALRasterIOExtraArg* /*extra*/) override {
    return read_cells({y, x, {height, width}}, cells);
  }

 private:
  /// Reads `window` of the band into `cells`. An exception is stored in `failure_`, not thrown.
  CPLErr read_cells(const Window& window, void* cells) try {
    source_.read_window(window, std::array{BandCells{band_, static_cast<std::byte*>(cells)}});
    return CE_None;
  } catch (...) {
    failure_ = std::current_exception();
    return CE_Failure;
  }

  Source& source_;
  int band_;
  std::exception_ptr& failure_;
};

/// A GDAL dataset whose only band is a `SourceBand`.
struct SourceDataset final : GDALDataset {
  SourceDataset(Source& source, int band) {
    nRasterXSize = static_cast<int>(source.grid.shape.columns);
    nRasterYSize = static_cast<int>(source.grid.shape.rows);
    SetBand(1, new SourceBand(source, band, failure));
  }

  std::exception_ptr failure;
};

/// A source resampled to another grid by GDAL's warper. Its cells are floating-point, with NaN for
/// NoData. Methods that select one input cell, such as mode, instead keep an integer band's type
/// and classes, and add a mask.
class AggregatedSource final : public Source {
 public:
  AggregatedSource(const std::shared_ptr<Source>& stored, const Grid& target,
                   GDALResampleAlg method, std::shared_ptr<GridTransformer> transformer,
                   regrid::CellMapper mapper)
      : source_grid_(stored->grid),
        transformer_(std::move(transformer)),
        mapper_(std::move(mapper)),
        padding_(count_wrap_padding(*transformer_, source_grid_)),
        source_(pad_periodically(regrid::fill_nodata_with_nan(stored), padding_)),
        method_(method),
        scale_(transformer_->estimate_scale()) {
    grid = target;
    blocks.shape = {512, 512};
    bands_are_times = stored->bands_are_times;
    bands = source_->bands;
    const bool selects_cells = method >= GRA_Mode && method <= GRA_Q3;
    for (int index = 0; index < std::ssize(source_->bands); ++index) {
      const CellFormat format = stored->bands[index].format;
      if (!selects_cells || is_floating_point(format.type) || format.complex ||
          get_type_size(format.type) == 8) {
        continue;
      }
      bands[index].format = format;
      bands[index].mask = static_cast<int>(bands.size());
      bands.push_back({.role = Band::Role::mask});
    }
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    const std::vector<WarpPiece> pieces = plan_warp(*transformer_, source_grid_, window);
    for (int index = 0; index < std::ssize(source_->bands); ++index) {
      const auto find_buffer = [&](std::optional<int> band) {
        const auto buffer = std::ranges::find(requested, band, &BandCells::band);
        return buffer != requested.end() ? buffer->cells : nullptr;
      };
      std::byte* cells = find_buffer(index);
      std::byte* mask = find_buffer(bands[index].mask);
      if (cells == nullptr && mask == nullptr) continue;
      bands[index].mask ? warp_integers(window, pieces, index, cells, mask)
                        : warp_band(window, pieces, index, cells);
    }
  }

 private:
  /// Warps `band` as floats, then converts to its integer type and mask. Either output may be null.
  void warp_integers(const Window& window, std::span<const WarpPiece> pieces, int band,
                     std::byte* cells, std::byte* mask) {
    const CellFormat float_format = source_->bands[band].format;
    const AlignedBuffer warped(window.shape.count_cells() * float_format.get_cell_bytes());
    warp_band(window, pieces, band, warped.get_pointer<std::byte>());
    visit_cell_type(bands[band].format.type, [&]<class T>(T) {
      for (Index i = 0; i < window.shape.count_cells(); ++i) {
        const double value = float_format.type == CellType::f32 ? warped.get_pointer<float>()[i]
                                                                : warped.get_pointer<double>()[i];
        if (mask != nullptr) mask[i] = static_cast<std::byte>(!std::isnan(value));
        if (cells != nullptr) {
          reinterpret_cast<T*>(cells)[i] = std::isnan(value) ? T{} : static_cast<T>(value);
        }
      }
    });
  }

  /// Fills `cells` with `window` of the warped floating-point `band`.
  void warp_band(const Window& window, std::span<const WarpPiece> pieces, int band,
                 std::byte* cells) {
    if (method_ == GRA_Sum) return sum_band(window, pieces, band, cells);
    const GdalErrorScope errors;
    SourceDataset from(*source_, band);
    const Dataset to = create_memory_dataset(window.shape);
    const CellFormat format = source_->bands[band].format;
    fill_cells(cells, window.shape.count_cells() * (format.complex ? 2 : 1), format.type,
               std::nan(""));
    add_memory_band(*to, format, cells);
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const bool is_overlay = i > 0 && pieces[i].window == pieces[i - 1].window;
      warp_piece(from, *to, window, pieces[i], is_overlay);
    }
  }

  /// Like `warp_band`, for sums. GDAL 3.6 mistakes some source cells for ones that cross the
  /// antimeridian, and spreads them over a row.
  void sum_band(const Window& window, std::span<const WarpPiece> pieces, int band,
                std::byte* cells) {
    const CellFormat format = source_->bands[band].format;
    std::vector<double> sums(window.shape.count_cells() * (format.complex ? 2 : 1), std::nan(""));
    for (const WarpPiece& piece : pieces) {
      const PieceTransformer transformer{*transformer_,
                                         mapper_.approximate_in_window(piece.window),
                                         {},
                                         static_cast<double>(padding_),
                                         piece};
      const auto to_source = [&](auto x, auto y) { transformer.to_source_cells(x, y); };
      regrid::add_overlap_sums(*source_, band, to_source, piece.window, window, sums);
    }
    if (format.type == CellType::f64) {
      std::ranges::copy(sums, reinterpret_cast<double*>(cells));
    } else {
      std::ranges::transform(sums, reinterpret_cast<float*>(cells),
                             [](double sum) { return static_cast<float>(sum); });
    }
  }

  /// Warps `piece` into `to`, which holds `window`. With `is_overlay`, the cells that the piece's
  /// source does not cover keep their values.
  void warp_piece(SourceDataset& from, GDALDataset& to, const Window& window,
                  const WarpPiece& piece, bool is_overlay) {
    const GdalErrorScope errors;
    PieceTransformer transformer{*transformer_, mapper_.approximate_in_window(piece.window),
                                 regrid::Bounds::from_window(window).low,
                                 static_cast<double>(padding_), piece};
    const std::unique_ptr<GDALWarpOptions, void (*)(GDALWarpOptions*)> options(
        GDALCreateWarpOptions(), GDALDestroyWarpOptions);
    options->hSrcDS = &from;
    options->hDstDS = &to;
    options->eResampleAlg = method_;
    options->eWorkingDataType = to.GetRasterBand(1)->GetRasterDataType();
    options->dfWarpMemoryLimit = 32 << 20;
    options->pfnTransformer = PieceTransformer::transform_points;
    options->pTransformerArg = &transformer;
    GDALWarpInitDefaultBandMapping(options.get(), 1);
    GDALWarpInitSrcNoDataReal(options.get(), std::nan(""));
    GDALWarpInitDstNoDataReal(options.get(), std::nan(""));
    const auto set = [&](const char* name, const auto& value) {
      options->papszWarpOptions =
          CSLSetNameValue(options->papszWarpOptions, name, fmt::format("{}", value).c_str());
    };
    // By default, GDAL would recompute the scale for each window.
    set("XSCALE", scale_.x);
    set("YSCALE", scale_.y);
    set("SOURCE_EXTRA", std::ceil(1 + 3 / std::clamp(std::min(scale_.x, scale_.y), 1e-3, 1.0)));
    if (!is_overlay) set("INIT_DEST", "NO_DATA");
    set("NUM_THREADS", 1);
    set("ERROR_OUT_IF_EMPTY_SOURCE_WINDOW", "FALSE");
    GDALWarpOperation operation;
    const auto [row, column, shape] = piece.window.make_relative_to(window);
    const bool warped = operation.Initialize(options.get()) == CE_None &&
                        operation.ChunkAndWarpImage(static_cast<int>(column), static_cast<int>(row),
                                                    static_cast<int>(shape.columns),
                                                    static_cast<int>(shape.rows)) == CE_None;
    if (from.failure) std::rethrow_exception(from.failure);
    // GDAL also reports points outside a projection's domain as errors, but they only yield NoData.
    if (!warped) errors.check_status(false, "cannot warp the raster", ErrorKind::general);
  }

  Grid source_grid_;
  std::shared_ptr<GridTransformer> transformer_;
  regrid::CellMapper mapper_;
  Index padding_;  ///< The number of columns that `source_` repeats on each side.
  std::shared_ptr<Source> source_;
  GDALResampleAlg method_;
  Point scale_;
};

}  // namespace

std::shared_ptr<Source> make_aggregated_source(const std::shared_ptr<Source>& source,
                                               const Grid& grid, GDALResampleAlg method,
                                               std::shared_ptr<GridTransformer> transformer,
                                               regrid::CellMapper mapper) {
  const bool needs_unpacking = std::ranges::any_of(source->bands, [&](const Band& band) {
    return band.scale < 0 || (band.offset != 0 && (method == GRA_Sum || method == GRA_RMS));
  });
  return std::make_shared<AggregatedSource>(
      needs_unpacking ? std::make_shared<UnpackedSource>(source) : source, grid, method,
      std::move(transformer), std::move(mapper));
}

}  // namespace tessar::geo
