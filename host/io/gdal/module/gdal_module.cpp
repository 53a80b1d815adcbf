// The loadable module "gdal": virtual files and matrix formats for programs that do not link GDAL.
#include <array>
#include <filesystem>
#include <limits>
#include <utility>

#include "core/error.hpp"
#include "io/arrays/gdal_arrays.hpp"
#include "io/files/virtual_file_system.hpp"
#include "io/gdal/input_checks.hpp"
#include "io/gdal/inputs.hpp"

namespace tessar::io {
namespace {

using geo::GdalErrorScope;

/// Reads all of `band`, applies its scale and offset, and replaces NoData with NaN. GDAL's mask is
/// not used, because it also masks complex cells whose real part alone equals NoData.
template <class T>
void read_band(GDALRasterBand& band, CellFormat format, Matrix<T>& matrix) {
  using Part = decltype(std::real(T{}));
  const GdalErrorScope errors;
  const bool ok =
      geo::copy_window(band, GF_Read, {0, 0, matrix.get_shape()}, matrix.data(), format);
  errors.check_status(ok, "the file is truncated or damaged");
  int has_nodata = 0;
  const auto nodata = static_cast<Part>(band.GetNoDataValue(&has_nodata));
  const auto scale = static_cast<Part>(band.GetScale());
  const auto offset = static_cast<Part>(band.GetOffset());
  if (has_nodata == 0 && scale == 1 && offset == 0) return;
  for (T& cell : matrix.get_cells()) {
    const bool missing = has_nodata != 0 && cell == nodata;
    cell = missing ? T{std::numeric_limits<Part>::quiet_NaN()} : cell * scale + offset;
  }
}

constexpr CellFormat sample_format{CellType::f32, true};

/// Presents each band of a GDAL raster as a matrix variable.
class RasterReader final : public ArrayReader {
 public:
  explicit RasterReader(const std::string& path) {
    const GdalErrorScope errors;
    dataset_.reset(GDALDataset::Open(path.c_str(), GDAL_OF_RASTER | GDAL_OF_VERBOSE_ERROR));
    if (!dataset_) {
      errors.check_status(false, "not NPY, NPZ, MAT, HDF5, CSV or a raster that GDAL reads");
    }
    geo::check_dataset_integrity(*dataset_, errors);
  }

  std::vector<Variable> list_variables() override {
    std::vector<Variable> bands;
    for (GDALRasterBand* band : dataset_->GetBands()) {
      const bool is_complex = GDALDataTypeIsComplex(band->GetRasterDataType()) != 0;
      bands.push_back({std::to_string(bands.size() + 1),
                       {dataset_->GetRasterYSize(), dataset_->GetRasterXSize()},
                       is_complex ? Variable::Kind::complex : Variable::Kind::real});
    }
    return bands;
  }

  Array read_variable(const Variable& variable, const MemoryLimit& /*memory*/) override {
    Array array(variable, false);
    GDALRasterBand& band = *dataset_->GetRasterBand(std::stoi(variable.name));
    array.real.empty() ? read_band(band, sample_format, array.complex)
                       : read_band(band, {CellType::f64}, array.real);
    return array;
  }

  FileMetadata read_metadata() override {
    FileMetadata metadata;
    for (const GDALRasterBand* band : dataset_->GetBands()) {
      metadata.labels.emplace_back(band->GetDescription());
    }
    return metadata;
  }

 private:
  geo::Dataset dataset_;
};

/// Writes `matrix` as a single-band GeoTIFF, and verifies that the file is complete.
template <class T>
void write_raster(const std::string& path, const Matrix<T>& matrix,
                  const std::optional<MatrixCoordinates>& coordinates) {
  const GdalErrorScope errors;
  const CellFormat format = std::is_same_v<T, Sample> ? sample_format : CellFormat{CellType::u8};
  const Shape shape = matrix.get_shape();
  geo::Dataset dataset(geo::get_driver("GTiff")->Create(
      path.c_str(), static_cast<int>(shape.columns), static_cast<int>(shape.rows), 1,
      geo::to_gdal_type(format), nullptr));
  errors.check_status(dataset != nullptr, "cannot write");
  if (coordinates) {
    const auto& [rows, columns] = *coordinates;
    std::array transform{columns.at(-0.5), columns.step, 0.0, rows.at(-0.5), 0.0, rows.step};
    GDALSetGeoTransform(dataset.get(), transform.data());
    for (const auto& [axis, scale] : {std::pair{"X", columns}, std::pair{"Y", rows}}) {
      dataset->SetMetadataItem(fmt::format("{}_AXIS", axis).c_str(), scale.name.c_str());
      dataset->SetMetadataItem(fmt::format("{}_UNIT", axis).c_str(), scale.unit.c_str());
    }
  }
  auto* cells = const_cast<T*>(matrix.data());  // NOLINT(*-const-cast): GDAL only reads them
  const bool ok =
      geo::copy_window(*dataset->GetRasterBand(1), GF_Write, {0, 0, shape}, cells, format);
  dataset.reset();  // Closing the dataset flushes most of the cells to the file.
  // GDAL 3.13 may close a file that a full disk has truncated without reporting an error.
  std::error_code unknown;
  errors.check_written(ok &&
                       std::filesystem::file_size(path, unknown) > matrix.get_cells().size_bytes());
  dataset.reset(GDALDataset::Open(path.c_str(), GDAL_OF_RASTER | GDAL_OF_VERBOSE_ERROR));
  T last_row_cell{};
  errors.check_written(dataset &&
                       geo::copy_window(*dataset->GetRasterBand(1), GF_Read,
                                        {shape.rows - 1, 0, {1, 1}}, &last_row_cell, format));
}

std::unique_ptr<ArrayReader> open_raster(const std::string& path) {
  return std::make_unique<RasterReader>(path);
}

class GdalFileSystem final : public VirtualFileSystem {
 public:
  std::optional<FileStatus> get_file_status(const std::string& path) override {
    const GdalErrorScope errors;
    VSIStatBufL status{};
    if (VSIStatL(path.c_str(), &status) != 0) return std::nullopt;
    return FileStatus{path, static_cast<std::uint64_t>(status.st_size), status.st_mtime};
  }

  std::vector<std::string> list_directory(const std::string& directory) override {
    const GdalErrorScope errors;
    const CPLStringList names(VSIReadDir(directory.c_str()));
    std::vector<std::string> entries;
    for (const char* name : geo::view_list(names.List())) {
      if (!EQUAL(name, ".") && !EQUAL(name, "..")) entries.emplace_back(name);
    }
    return entries;
  }

  bool exists(const std::string& path) override {
    const GdalErrorScope errors;
    VSIStatBufL status{};
    return VSIStatExL(path.c_str(), &status, VSI_STAT_EXISTS_FLAG) == 0;
  }

  std::vector<std::string> list_dataset_files(const std::string& path) override {
    return geo::list_dataset_files({path});
  }

  bool is_remote(const std::string& path) override {
    const GdalErrorScope errors;
    return !VSIIsLocal(path.c_str());
  }

  void clear_cache() override {
    const GdalErrorScope errors;
    VSICurlClearCache();
  }

  void copy_file(const std::string& from, const std::string& to) override {
    const GdalErrorScope errors;
    VSIStatBufL source{};
    errors.check_status(VSIStatL(from.c_str(), &source) == 0, "no such file");
    errors.check_status(CPLCopyFile(to.c_str(), from.c_str()) == 0, "cannot copy the file");
    // GDAL treats a failed read as the end of the file.
    std::error_code ignored;
    errors.check_status(
        std::cmp_greater_equal(std::filesystem::file_size(to, ignored), source.st_size),
        "cannot copy the complete file");
  }

  void remove_if_present(const std::string& path) override {
    const GdalErrorScope errors;
    if (exists(path)) errors.check_status(VSIUnlink(path.c_str()) == 0, "cannot remove " + path);
  }
};

}  // namespace
}  // namespace tessar::io

extern "C" [[gnu::visibility("default")]] tessar::io::VirtualFileSystem* tessar_gdal_files_2() {
  static tessar::io::GdalFileSystem file_system;
  return &file_system;
}

extern "C" [[gnu::visibility("default")]] const tessar::io::GdalArrayFunctions*
tessar_gdal_arrays_1() {
  namespace io = tessar::io;
  static const io::GdalArrayFunctions functions{io::open_raster, io::write_raster,
                                                io::write_raster};
  return &functions;
}
