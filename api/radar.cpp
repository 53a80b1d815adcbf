// tessar::api::image, simulate and omp.
#include "api/boundary.hpp"
#include "cpu/cpu_backend.hpp"
#include "options/sar/sar_options.hpp"
#include "raster/commands/compiled_expression.hpp"

namespace tessar::api {
namespace {

/// Returns the element type of a floating-point or complex matrix. Throws for any other array.
dense::NumberType get_number_type(const Array& array, std::string_view name) {
  check_array(array, name);
  const CellFormat format = tessar::calc::parse_numpy_type(array.type);
  if (!is_floating_point(format.type) || array.layers > 0) {
    throw tessar::UsageError("{} must be a matrix of floating-point or complex numbers", name);
  }
  return dense::select_number_type(format.complex, format.type == CellType::f64);
}

/// Returns the library's view of `echo`. Throws a UsageError unless it is a complex matrix.
io::ArrayView make_echo_view(const Array& echo) {
  const dense::NumberType number = get_number_type(echo, "echo");
  if (number < dense::NumberType::complex64) {
    throw tessar::UsageError("echo must be complex, but has the type {}", echo.type);
  }
  const auto bytes = static_cast<Index>(get_element_bytes(number));
  return {
      static_cast<const std::byte*>(echo.cells),
      bytes == sizeof(Sample) ? io::ArrayView::Type::complex64 : io::ArrayView::Type::complex128,
      {echo.rows, echo.columns},
      echo.columns * bytes,
      bytes};
}

/// Stores `matrices`, which have one shape, as the layers of `result`. A single one is not copied.
void store_layers(std::span<ComplexMatrix> matrices, Result& result) {
  const Shape shape = matrices[0].get_shape();
  const Index layer_count = std::ssize(matrices);
  const auto stack = std::make_shared<ComplexMatrix>(
      layer_count == 1 ? std::move(matrices[0])
                       : ComplexMatrix({layer_count * shape.rows, shape.columns}));
  for (Index layer = 0; layer_count > 1 && layer < layer_count; ++layer) {
    std::ranges::copy(matrices[layer].get_cells(), stack->get_row(layer * shape.rows).data());
  }
  result = {type_name<Sample>(), layer_count, shape.rows, shape.columns};
  result.bytes = {stack, reinterpret_cast<std::byte*>(stack->data())};
}

}  // namespace

Result image(const Input& echo, const Options& options) {
  return translate_exceptions([&](Result& result, Progress& progress) {
    sar::ImageOptions parsed;
    options::OptionTable table(options::add_image_options, parsed);
    std::vector<std::string> files = apply_options(table, options);
    const auto* array = std::get_if<Array>(&echo);
    files.push_back(array != nullptr ? "<echo>" : std::get<std::string>(echo));
    if (array != nullptr) parsed.echo.arrays[files.back()] = make_echo_view(*array);
    table.finish_parsing(files);
    options::reject_batch(parsed);
    run_in_arena(parsed.common, [&] {
      auto images = sar::run_image(parsed, {progress, nullptr, table.hash_options()}).images;
      store_layers(images, result);
    });
  });
}

Result simulate(const Options& options) {
  return translate_exceptions([&](Result& result, Progress& progress) {
    sar::SimulateOptions parsed;
    options::OptionTable table(options::add_simulate_options, parsed);
    table.finish_parsing(apply_options(table, options));
    run_in_arena(parsed.common, [&] {
      ComplexMatrix echo = sar::run_simulate(parsed, {progress}).echo;
      store_layers({&echo, 1}, result);
    });
  });
}

Result omp(const Array& atoms, const Array& signals, const Limits& limits, const Options& options) {
  return translate_exceptions([&](Result& result, Progress& progress) {
    const dense::NumberType number = get_number_type(atoms, "atoms");
    if (get_number_type(signals, "signals") != number || signals.columns != atoms.columns) {
      throw tessar::UsageError("atoms has {} columns of {}, but signals has {} columns of {}",
                               atoms.columns, atoms.type, signals.columns, signals.type);
    }
    runtime::CommonOptions common;
    options::OptionTable table;
    table.add_resource_options(common);
    table.finish_parsing(apply_options(table, options));
    result = {atoms.type, 1, signals.rows, atoms.rows};
    allocate_cells(result, static_cast<Index>(get_element_bytes(number)), common.memory);
    const auto as_columns = [](const Array& rows) -> dense::Columns {
      return {rows.cells, rows.rows, 1, rows.columns};
    };
    run_in_arena(common, [&] {
      runtime::DeviceSelector devices(common.device, cpu::make_device(common.memory));
      sar::run_dense_omp({{number, atoms.columns, as_columns(atoms), as_columns(signals),
                           limits.atoms, limits.tolerance, result.bytes.get()},
                          devices},
                         {progress});
    });
  });
}

}  // namespace tessar::api
