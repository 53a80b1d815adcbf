// Implements the conversion to NaN. Its rules for invalid cells must match the expression
// compiler's.
#include "core/regrid/nan_filled_source.hpp"

#include <cfloat>
#include <cmath>
#include <map>
#include <vector>

#include "core/nodata_values.hpp"
#include "core/pool.hpp"

namespace tessar::regrid {
namespace {

/// Converts `count` complex cells. Both parts become NaN if either is NaN, or if the cell equals
/// the real number `nodata`.
template <class Stored, class Float>
void convert_complex_cells(const Stored* input, Float* output, Index count, bool has_nodata,
                           Stored nodata) {
  constexpr Float nan = std::numeric_limits<Float>::quiet_NaN();
  for (Index i = 0; i < 2 * count; i += 2) {
    const bool invalid = (has_nodata && input[i] == nodata && input[i + 1] == 0) ||
                         std::isnan(input[i]) || std::isnan(input[i + 1]);
    for (const Index part : {i, i + 1}) {
      output[part] = invalid ? nan : static_cast<Float>(input[part]);
    }
  }
}

/// Converts `count` Float64 cells, and replaces those that `nodata` stands for with NaN.
template <class Stored, class Float>
void convert_float64_cells(const Stored* input, Float* output, Index count, double nodata) {
  constexpr Float nan = std::numeric_limits<Float>::quiet_NaN();
  const auto [first, second, third] = list_float64_nodata_values(nodata);
  for (Index i = 0; i < count; ++i) {
    const auto cell = static_cast<double>(input[i]);
    output[i] = cell == first || cell == second || cell == third ? nan : Float(input[i]);
  }
}

/// Converts `count` cells of `band`, and replaces those that equal its NoData value with NaN.
template <class Stored, class Float>
void convert_cells(const Band& band, const Stored* input, Float* output, Index count) {
  constexpr Float nan = std::numeric_limits<Float>::quiet_NaN();
  const auto stored_nodata = band.nodata && band.role != Band::Role::boolean
                                 ? try_convert_value(band.format.type, *band.nodata)
                                 : std::nullopt;
  const auto nodata = static_cast<Stored>(stored_nodata.value_or(0));
  const bool has_nodata = stored_nodata.has_value();
  if (band.format.complex) {
    convert_complex_cells(input, output, count, has_nodata, nodata);
  } else if (std::is_same_v<Stored, float> && band.nodata &&
             std::abs(std::abs(*band.nodata) / FLT_MAX - 1) < 1e-5) {
    // Files often declare +-FLT_MAX as NoData with too few digits to match their cells.
    constexpr auto limit = static_cast<float>(FLT_MAX * (1 - 1e-5));
    const Float sign = *band.nodata < 0 ? -1 : 1;
    for (Index i = 0; i < count; ++i) output[i] = sign * input[i] < limit ? Float(input[i]) : nan;
  } else if (std::is_same_v<Stored, double> && has_nodata) {
    convert_float64_cells(input, output, count, static_cast<double>(nodata));
  } else {
    for (Index i = 0; i < count; ++i) {
      output[i] = has_nodata && input[i] == nodata ? nan : Float(input[i]);
    }
  }
}

/// Wraps a source, and returns its cells as floating-point values with NaN for NoData.
class NanFilledSource final : public Source {
 public:
  explicit NanFilledSource(std::shared_ptr<Source> source) : source_(std::move(source)) {
    grid = source_->grid;
    blocks = source_->blocks;
    bands_are_times = source_->bands_are_times;
    for (const Band& stored : source_->bands) {
      if (stored.role == Band::Role::mask) break;
      Band& band = bands.emplace_back(stored);
      const CellType type = stored.format.type;
      band.format.type =
          get_type_size(type) < 4 || type == CellType::f32 ? CellType::f32 : CellType::f64;
      band.nodata.reset();
      band.mask.reset();
      if (band.role == Band::Role::boolean) band.role = Band::Role::data;
    }
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    // All sources share these buffers, because a job may have thousands of sources.
    static Pool<std::vector<std::byte>> pool;
    const auto memory = pool.acquire_object([] { return std::vector<std::byte>{}; });
    const Index count = window.shape.count_cells();
    std::map<int, Index> offsets;  // The offset in `memory` of each stored band and mask.
    Index bytes = 0;
    for (const BandCells& request : requested) {
      for (const int band :
           {request.band, source_->bands[request.band].mask.value_or(request.band)}) {
        if (!offsets.emplace(band, bytes).second) continue;
        bytes += ceil_div(count, 8) * 8 * source_->bands[band].format.get_cell_bytes();
      }
    }
    if (std::ssize(*memory) < bytes) memory->resize(bytes);
    std::vector<BandCells> stored;
    stored.reserve(offsets.size());
    for (const auto& [band, offset] : offsets) stored.push_back({band, memory->data() + offset});
    source_->read_window(window, stored);
    for (const auto& [index, output] : requested) {
      const Band& band = source_->bands[index];
      const std::byte* cells = memory->data() + offsets[index];
      const std::byte* mask = memory->data() + offsets[band.mask.value_or(index)];
      bands[index].format.type == CellType::f32
          ? convert_band(band, cells, mask, count, reinterpret_cast<float*>(output))
          : convert_band(band, cells, mask, count, reinterpret_cast<double*>(output));
    }
  }

 private:
  /// Converts `count` stored `cells` of `band`. `mask` holds those of its mask, if it has one.
  template <class Float>
  void convert_band(const Band& band, const std::byte* cells, const std::byte* mask, Index count,
                    Float* output) const {
    visit_cell_type(band.format.type, [&]<class T>(T) {
      convert_cells(band, reinterpret_cast<const T*>(cells), output, count);
    });
    if (!band.mask) return;
    const int part_count = band.format.complex ? 2 : 1;
    visit_cell_type(source_->bands[*band.mask].format.type, [&]<class T>(T) {
      for (Index i = 0; i < count; ++i) {
        if (!(reinterpret_cast<const T*>(mask)[i] > 0)) {
          std::fill_n(output + i * part_count, part_count, Float(NAN));
        }
      }
    });
  }

  std::shared_ptr<Source> source_;
};

}  // namespace

std::shared_ptr<Source> fill_nodata_with_nan(std::shared_ptr<Source> source) {
  return std::make_shared<NanFilledSource>(std::move(source));
}

}  // namespace tessar::regrid
