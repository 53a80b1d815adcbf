// The native part of the radar functions: image, simulate, compare, sweep and omp.
#include <nanobind/stl/array.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/tuple.h>

#include <bit>

#include "cpu/cpu_backend.hpp"
#include "options/sar/sar_options.hpp"
#include "python/array_views.hpp"
#include "python/bridge.hpp"
#include "sar/commands/array_command.hpp"

namespace tessar::python {
namespace {

using InputMatrix = nb::ndarray<nb::ro, nb::ndim<2>>;

/// Returns a NumPy array that takes over the memory of `matrix`.
nb::ndarray<nb::numpy, Sample> move_to_numpy(ComplexMatrix&& matrix) {
  auto* owned = new ComplexMatrix(std::move(matrix));
  const nb::capsule owner(
      owned, [](void* pointer) noexcept { delete static_cast<ComplexMatrix*>(pointer); });
  return {owned->data(),
          {static_cast<std::size_t>(owned->get_row_count()),
           static_cast<std::size_t>(owned->get_column_count())},
          owner};
}

/// Runs `command` without the GIL, on `options.common.threads` threads.
template <class Options, class Result>
Result run_radar_command(Result (*command)(const Options&, const runtime::JobContext&),
                         Options& options, std::uint64_t options_hash, bool returns_report) {
  Result result;
  run_without_gil(std::exchange(options.common.threads, std::nullopt), [&](Progress& progress) {
    result = command(options, {progress, nullptr, options_hash, returns_report, format_as_keyword});
  });
  return result;
}

/// Sets `parsed` from the option `values` and the echo `files`, and returns the options' hash. A
/// path in either may instead be a key of `arrays`.
std::uint64_t parse_image_options(sar::ImageOptions& parsed, const NamedStrings& values,
                                  const std::vector<std::string>& files,
                                  const NamedArrays& arrays) {
  options::OptionTable table(options::add_image_options, parsed);
  for (const auto& [name, value] : values) table.set_value(name, value);
  table.finish_parsing(files);
  options::reject_batch(parsed);
  parsed.echo.arrays = make_array_views(arrays);
  return table.hash_options();
}

/// Returns the list of images of `result`, its report, and the number of slices in a volume.
nb::tuple convert_image_result(sar::ImageResult result) {
  nb::list images;
  for (ComplexMatrix& image : result.images) images.append(move_to_numpy(std::move(image)));
  return nb::make_tuple(images, result.report, result.slice_count);
}

/// Runs the image command with the arguments of `parse_image_options`, and converts its result.
nb::tuple form_images(const NamedStrings& values, const std::vector<std::string>& files,
                      const NamedArrays& arrays, bool returns_report) {
  sar::ImageOptions parsed;
  const std::uint64_t hash = parse_image_options(parsed, values, files, arrays);
  return convert_image_result(run_radar_command(sar::run_image, parsed, hash, returns_report));
}

/// Runs the image command with the arguments of `parse_image_options`. Returns the column names of
/// its list of scatterers, the cells in row-major order, and the report.
nb::tuple list_scatterers(const NamedStrings& values, const std::vector<std::string>& files,
                          const NamedArrays& arrays, bool returns_report) {
  sar::ImageOptions parsed;
  const std::uint64_t hash = parse_image_options(parsed, values, files, arrays);
  parsed.returns_images = false;
  parsed.returns_scatterers = true;
  const sar::ImageResult result = run_radar_command(sar::run_image, parsed, hash, returns_report);
  return nb::make_tuple(result.scatterers.get_column_names(), result.scatterers.get_values(),
                        result.report);
}

/// Runs the image command on each layer of `arrays["<echo>"]`, and returns the list of what
/// `form_images` would return for each.
nb::list form_image_stack(const NamedStrings& values, const NamedArrays& arrays,
                          bool returns_report) {
  sar::ImageOptions parsed;
  parse_image_options(parsed, values, {"<echo>"}, arrays);
  std::vector<sar::ImageResult> results;
  run_without_gil(std::exchange(parsed.common.threads, std::nullopt), [&](Progress& progress) {
    results =
        sar::run_image_stack(parsed, {progress, nullptr, 0, returns_report, format_as_keyword});
  });
  nb::list tuples;
  for (sar::ImageResult& result : results) tuples.append(convert_image_result(std::move(result)));
  return tuples;
}

/// Forms the images of the complex64 echoes at `address` on GPU `ordinal`, in the order of
/// `stream`. `shape` and `strides`, in cells, have the axes echo, row and column. `allocate(count,
/// rows, columns)` must return the address of the contiguous array that receives the images.
void form_gpu_images(const NamedStrings& values, std::uintptr_t address, std::array<Index, 3> shape,
                     std::array<Index, 3> strides, int ordinal, std::uintptr_t stream,
                     const nb::callable& allocate) {
  sar::ImageOptions parsed;
  parse_image_options(parsed, values, {"<echo>"}, {});
  const sar::GpuEchoes echoes{
      {std::bit_cast<const Sample*>(address), {shape[1], shape[2]}, strides[1], strides[2]},
      shape[0],
      strides[0],
      ordinal,
      stream};
  const auto [count, image] = sar::compute_gpu_image_shape(parsed, echoes);
  auto* const images =
      std::bit_cast<Sample*>(nb::cast<std::uintptr_t>(allocate(count, image.rows, image.columns)));
  run_without_gil(
      parsed.common.threads,
      [&](Progress& progress) { sar::run_gpu_images(parsed, echoes, images, progress); },
      CallKind::short_running);
}

/// Runs the simulate command with the option `values`, and returns the echo, the report and the
/// echo's dimensions. Each scatterer has a range, a cross-range, a height and an amplitude.
nb::tuple simulate_echo(
    const NamedStrings& values,
    const std::vector<std::tuple<double, double, double, std::complex<double>>>& scatterers,
    const NamedArrays& arrays, bool returns_report) {
  sar::SimulateOptions parsed;
  options::OptionTable table(options::add_simulate_options, parsed);
  for (const auto& [name, value] : values) table.set_value(name, value);
  table.finish_parsing();
  parsed.collection.arrays = make_array_views(arrays);
  for (const auto& [range, cross_range, height, amplitude] : scatterers) {
    parsed.scatterers.push_back({range, cross_range, amplitude, height});
  }
  auto result = run_radar_command(sar::run_simulate, parsed, table.hash_options(), returns_report);
  return nb::make_tuple(move_to_numpy(std::move(result.echo)), result.report, result.dimensions);
}

/// Runs the compare command on the `files` of an image and a reference, each of which may be a key
/// of `arrays`. Returns the error in dB, the correlation and the histogram cosine.
nb::tuple compare_images(const NamedStrings& values, const std::vector<std::string>& files,
                         const NamedArrays& arrays) {
  sar::CompareOptions parsed;
  options::OptionTable table(options::add_compare_options, parsed);
  for (const auto& [name, value] : values) table.set_value(name, value);
  table.finish_parsing(files);
  parsed.arrays = make_array_views(arrays);
  const auto [error_db, correlation, histogram_cosine] =
      run_radar_command(sar::run_compare, parsed, table.hash_options(), false).comparison;
  return nb::make_tuple(error_db, correlation, histogram_cosine);
}

/// Runs the sweep command on the echo `files`, and returns its CSV table and its report. A path in
/// `values` or `files` may be a key of `arrays`.
nb::tuple sweep_echo(const NamedStrings& values, const std::vector<std::string>& files,
                     const NamedArrays& arrays, bool returns_report) {
  sar::SweepOptions parsed;
  options::OptionTable table(options::add_sweep_options, parsed);
  for (const auto& [name, value] : values) table.set_value(name, value);
  table.finish_parsing(files);
  parsed.echo.arrays = make_array_views(arrays);
  const auto result =
      run_radar_command(sar::run_sweep, parsed, table.hash_options(), returns_report);
  return nb::make_tuple(result.table, result.report);
}

/// Solves dense OMP problems, and keeps its GPU open from one to the next.
class OmpSolver {
 public:
  explicit OmpSolver(const NamedStrings& values) {
    options::OptionTable table;
    table.add_resource_options(common_);
    for (const auto& [name, value] : values) table.set_value(name, value);
    table.finish_parsing();
    devices_ =
        std::make_unique<runtime::DeviceSelector>(common_.device, cpu::make_device(common_.memory));
  }

  /// Runs OMP on each column of `signals`, and writes one row of amplitudes for each to `solution`.
  /// The three arrays must have the same type and device, and matching shapes.
  void solve_signals(const InputMatrix& dictionary, const InputMatrix& signals,
                     std::optional<Index> atoms, std::optional<double> tolerance,
                     const nb::ndarray<nb::c_contig>& solution) {
    const auto as_columns = [](const InputMatrix& array) -> dense::Columns {
      return {array.data(), static_cast<Index>(array.shape(1)), array.stride(0), array.stride(1)};
    };
    const CellFormat format = to_cell_format(dictionary.dtype());
    const sar::DenseOmpOptions options{
        {dense::select_number_type(format.complex, format.type == CellType::f64),
         static_cast<Index>(dictionary.shape(0)), as_columns(dictionary), as_columns(signals),
         atoms, tolerance, solution.data(), solution.device_type() != nb::device::cpu::value},
        *devices_};
    run_without_gil(common_.threads,
                    [&](Progress& progress) { sar::run_dense_omp(options, {progress}); });
  }

 private:
  runtime::CommonOptions common_;
  std::unique_ptr<runtime::DeviceSelector> devices_;
};

}  // namespace

void bind_radar(nb::module_& module) {
  module.def("form_images", form_images).def("simulate_echo", simulate_echo);
  module.def("form_image_stack", form_image_stack).def("form_gpu_images", form_gpu_images);
  module.def("compare_images", compare_images).def("sweep_echo", sweep_echo);
  module.def("list_scatterers", list_scatterers);
  bind_projection(module);
  nb::class_<OmpSolver>(module, "OmpSolver")
      .def(nb::init<const NamedStrings&>())
      .def("solve_signals", &OmpSolver::solve_signals, nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none(), nb::arg().noconvert());
}

}  // namespace tessar::python
