// The native part of tessar.calc and tessar.zonal.
#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <ranges>

#include "core/layer_labels.hpp"
#include "options/raster/raster_options.hpp"
#include "python/bridge.hpp"
#include "python/call_runner.hpp"
#include "python/cf_variable.hpp"
#include "raster/commands/calc_command.hpp"
#include "raster/commands/compiled_expression.hpp"
#include "raster/commands/zonal_table.hpp"

namespace tessar::python {
namespace {

using InputArray = nb::ndarray<nb::ro>;
using RowAndColumn = std::array<Index, 2>;
using GeoTransform = std::optional<std::array<double, 6>>;

/// An array input's name, dtype, layer count (0 for a single raster), and whether it has a mask.
using ArrayDescription = std::tuple<std::string, std::string, Index, bool>;

/// The name, shape, geotransform and CRS of an array that is not on the others' grid.
using GridDescription = std::tuple<std::string, RowAndColumn, GeoTransform, std::string>;

/// The address of an array on a GPU, and the byte strides of its layers, rows and columns.
using GpuArray = std::tuple<std::uintptr_t, Index, Index, Index>;

/// Returns the address and the byte strides of `array`. A missing axis has the stride 0.
calc::LayerStrides make_layer_view(const InputArray& array) {
  const auto get_byte_stride = [&](std::size_t axis_from_end) {
    return axis_from_end > array.ndim()
               ? 0
               : array.stride(array.ndim() - axis_from_end) * static_cast<Index>(array.itemsize());
  };
  return {{static_cast<const std::byte*>(array.data()), get_byte_stride(2), get_byte_stride(1)},
          get_byte_stride(3)};
}

Grid make_grid(RowAndColumn shape, const GeoTransform& transform, const std::string& crs) {
  check_fork_safety();  // Parsing the CRS is a job's first use of a library that has locks.
  Grid grid{{shape[0], shape[1]}};
  if (transform) grid.transform = Transform{*transform};
  if (!crs.empty()) grid.crs = geo::parse_crs(crs);
  return grid;
}

/// One array input.
struct BoundArray {
  calc::ArrayInputs input;
  std::size_t buffer_count;  ///< 2 if a mask follows its cells, and otherwise 1.
};

/// Returns `arrays` on `common_grid`, except for those that `grids` names.
std::vector<BoundArray> make_bound_arrays(const std::vector<ArrayDescription>& arrays,
                                          const Grid& common_grid,
                                          const std::vector<GridDescription>& grids) {
  std::vector<BoundArray> inputs;
  inputs.reserve(arrays.size());
  for (const auto& [name, type, layer_count, has_mask] : arrays) {
    Grid grid = common_grid;
    for (const auto& [owner, shape, transform, crs] : grids) {
      if (owner == name) grid = make_grid(shape, transform, crs);
    }
    const calc::ArrayInput input{name, calc::parse_numpy_type(type), type == "bool", layer_count,
                                 has_mask};
    inputs.push_back({{grid, {input}}, has_mask ? 2UZ : 1UZ});
  }
  return inputs;
}

/// Makes the array input "zones" the raster of zones, in place of a file.
void use_array_of_zones(calc::CalcOptions& options) {
  calc::InputOptions zones = options::find_or_add_input(options, "zones");
  zones.name = calc::get_zones_name();
  zones.resample = "nearest";
  zones.always_warp = true;
  options.inputs.push_back(std::move(zones));
}

/// An expression with its options and the layout of its array inputs. `write_outputs`,
/// `compute_table` and `evaluate_into` take the arrays themselves: each input's cells, followed by
/// its mask if it has one.
class CalcJob {
 public:
  CalcJob(const std::string& expression, const NamedStrings& values, const NamedStrings& files,
          const std::string& constants, const GeoTransform& transform, const std::string& crs,
          const std::vector<GridDescription>& grids, bool is_zonal,
          const std::vector<ArrayDescription>& arrays, RowAndColumn shape)
      : shape_{shape[0], shape[1]},
        arrays_(make_bound_arrays(arrays, make_grid(shape, transform, crs), grids)) {
    options_.expressions = {expression};
    options_.constants_script = constants;
    const auto has_option = [&](std::string_view name) {
      return std::ranges::contains(values, name, &NamedStrings::value_type::first);
    };
    options::OptionTable table(is_zonal ? options::add_zonal_options : options::add_calc_options,
                               options_);
    const bool has_array_of_zones = is_zonal && !has_option("zones");
    if (has_array_of_zones) table.get_option("zones").is_required = false;
    for (const auto& [name, value] : values) {
      if (name != variable_option) table.set_value(name, value);
    }
    for (const auto& [name, path] : files) {
      options::find_or_add_input(options_, name).paths.push_back(path);
    }
    table.finish_parsing();
    constexpr std::array gdal_options{"clip", "like", "target-crs", "resolution", "bounds"};
    uses_gdal_ = !files.empty() || std::ranges::any_of(gdal_options, has_option);
    for (const BoundArray& array : arrays_) array.input.bind_inputs(options_);
    for (const auto& [name, value] : values) {
      if (name == variable_option) apply_variable_description(value, options_);
    }
    if (has_array_of_zones) use_array_of_zones(options_);
    thread_count_ = std::exchange(options_.common.threads, std::nullopt);
  }

  /// Writes the output files, and returns what raster-calc would print.
  std::string write_outputs(const std::vector<InputArray>& arrays) {
    return run_command(arrays).text;
  }

  /// Returns the zonal table as a dict of columns, with None for an empty cell.
  nb::dict compute_table(const std::vector<InputArray>& arrays) {
    const io::Table table = run_command(arrays).table;
    nb::dict columns;
    for (std::size_t i = 0; i < table.columns.size(); ++i) {
      nb::list cells;
      for (const std::vector<io::Table::Cell>& row : table.rows) {
        const auto* text = std::get_if<std::string>(&row[i]);
        cells.append(text != nullptr ? decode_message(*text) : nb::cast(row[i]));
      }
      columns[decode_message(table.columns[i])] = cells;
    }
    return columns;
  }

  /// Compiles the expression for `evaluate_into`, and returns the fields of Python's CompiledJob
  /// that describe the result. `nodata_mode` is a `CompiledExpression::NodataMode`.
  nb::dict compile_expression(int nodata_mode) {
    run_without_gil(
        thread_count_,
        [&](Progress& progress) {
          compiled_ = std::make_unique<calc::CompiledExpression>(
              options_, static_cast<calc::CompiledExpression::NodataMode>(nodata_mode), progress);
        },
        uses_gdal_ ? CallKind::general : CallKind::short_running);
    const calc::CompiledExpression::ResultInfo& result = compiled_->get_result();
    nb::dict fields;
    fields["dtype"] = result.boolean ? "bool" : calc::format_numpy_type(result.format);
    fields["grid_shape"] = std::tuple(result.grid.shape.rows, result.grid.shape.columns);
    fields["has_mask"] = result.masked;
    fields["is_stack"] = result.stack;
    fields["is_uniform"] = result.uniform;
    fields["is_layer_wise"] = result.is_layer_wise;
    fields["reads_kernel_file"] = result.reads_kernel_file;
    fields["halo"] =
        result.radius.transform([](Shape halo) { return std::tuple(halo.rows, halo.columns); });
    fields["transform"] = result.grid.transform.transform(
        [](const Transform& affine) { return affine.coefficients; });
    nb::list dates;
    Calendar calendar = Calendar::gregorian;
    for (const auto& date : result.dates) {
      dates.append(date.transform(&Date::format_iso));
      if (date) calendar = date->calendar;
    }
    fields["calendar"] = std::string(get_calendar_name(calendar));
    fields["dates"] = dates;
    fields["layer_numbers"] = result.layer_numbers;
    fields["crs"] = result.grid.crs ? result.grid.crs->get_wkt() : "";
    return fields;
  }

  /// Returns the coordinates of each layer of the compiled result, by dimension.
  [[nodiscard]] nb::list get_layer_coordinates() const {
    nb::list layers;
    for (const Band* band : compiled_->get_result().bands) {
      layers.append(convert_coordinates(band != nullptr ? band->labels.get() : nullptr));
    }
    return layers;
  }

  /// Returns each layer's name and unit, and the name of the variable that it derives from.
  [[nodiscard]] nb::list describe_bands() const {
    const calc::CompiledExpression::ResultInfo& result = compiled_->get_result();
    nb::list bands;
    for (const auto& [name, unit, band] :
         std::views::zip(result.band_names, result.units, result.bands)) {
      const bool has_variable = band != nullptr && band->labels && band->labels->variable;
      bands.append(
          nb::make_tuple(decode_message(name), decode_message(unit),
                         decode_message(has_variable ? band->labels->variable->name : "")));
    }
    return bands;
  }

  /// Evaluates the expression into `cells` and `mask`. The first cell of `arrays` is at `origin` of
  /// the grid. All arrays are on the host.
  void evaluate_into(const std::vector<InputArray>& arrays, RowAndColumn origin,
                     const nb::ndarray<nb::c_contig>& cells,
                     const std::optional<nb::ndarray<nb::c_contig>>& mask) {
    bind_arrays(arrays, origin);
    auto* cell_bytes = static_cast<std::byte*>(cells.data());
    auto* mask_bytes = mask ? static_cast<std::byte*>(mask->data()) : nullptr;
    constexpr Index max_short_radius = 8;
    const std::optional<Shape> radius = compiled_->get_result().radius;
    const bool is_short_running =
        !uses_gdal_ && radius && std::max(radius->rows, radius->columns) <= max_short_radius;
    run_without_gil(
        thread_count_,
        [&](Progress& progress) { compiled_->evaluate_into(cell_bytes, mask_bytes, progress); },
        is_short_running ? CallKind::short_running : CallKind::general);
  }

  /// Loads the kernels for `evaluate_on_gpu`. Returns false if the expression needs the host.
  bool compile_for_gpu_arrays() {
    bool is_supported = false;
    run_without_gil(
        std::nullopt,
        [&](Progress& /*progress*/) { is_supported = compiled_->compile_for_gpu_arrays(); },
        CallKind::short_running);
    return is_supported;
  }

  /// Queues the expression in the order of `stream` on GPU `ordinal`. `cells` and `mask` are the
  /// addresses of contiguous arrays there.
  void evaluate_on_gpu(const std::vector<GpuArray>& arrays, std::uintptr_t cells,
                       std::uintptr_t mask, int ordinal, std::uintptr_t stream) {
    for (std::size_t i = 0; i < arrays_.size(); ++i) {
      const auto& [address, layer_stride, row_stride, column_stride] = arrays.at(i);
      const calc::LayerStrides view{
          {std::bit_cast<const std::byte*>(address), row_stride, column_stride}, layer_stride};
      arrays_[i].input.set_arrays({&view, 1}, {0, 0, shape_}, DeviceLocation{ordinal, stream});
    }
    run_without_gil(
        std::nullopt,
        [&](Progress& progress) {
          compiled_->evaluate_on_gpu(std::bit_cast<std::byte*>(cells),
                                     std::bit_cast<std::byte*>(mask), stream, progress);
        },
        CallKind::short_running);
  }

 private:
  /// Points the inputs at `arrays`, whose first cell is at `origin` of the grid.
  void bind_arrays(const std::vector<InputArray>& arrays, RowAndColumn origin) {
    std::size_t next = 0;
    for (const auto& [input, buffer_count] : arrays_) {
      const InputArray& cells = arrays.at(next);
      const auto get_length = [&](std::size_t axis_from_end) {
        return axis_from_end > cells.ndim()
                   ? 1
                   : static_cast<Index>(cells.shape(cells.ndim() - axis_from_end));
      };
      next += buffer_count;
      const std::array views{make_layer_view(cells), make_layer_view(arrays.at(next - 1))};
      input.set_arrays(views, {origin[0], origin[1], {get_length(2), get_length(1)}});
    }
  }

  /// Runs the command on `arrays`.
  calc::CalcResult run_command(const std::vector<InputArray>& arrays) {
    bind_arrays(arrays, {});
    calc::CalcResult result;
    run_without_gil(thread_count_, [&](Progress& progress) {
      result =
          calc::run_calc(options_, {.progress = progress, .option_formatter = format_as_keyword});
    });
    return result;
  }

  calc::CalcOptions options_;
  Shape shape_;
  std::vector<BoundArray> arrays_;
  bool uses_gdal_ = false;
  std::optional<int> thread_count_;
  std::unique_ptr<calc::CompiledExpression> compiled_;
};

}  // namespace

void bind_calc(nb::module_& module) {
  nb::class_<CalcJob>(module, "CalcJob")
      .def(
          nb::init<const std::string&, const NamedStrings&, const NamedStrings&, const std::string&,
                   const GeoTransform&, const std::string&, const std::vector<GridDescription>&,
                   bool, const std::vector<ArrayDescription>&, RowAndColumn>(),
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
          nb::arg(), nb::arg(), nb::arg())
      .def("write_outputs", &CalcJob::write_outputs)
      .def("compute_table", &CalcJob::compute_table)
      .def("describe_bands", &CalcJob::describe_bands)
      .def("compile_expression", &CalcJob::compile_expression)
      .def("get_layer_coordinates", &CalcJob::get_layer_coordinates)
      .def("compile_for_gpu_arrays", &CalcJob::compile_for_gpu_arrays)
      .def("evaluate_on_gpu", &CalcJob::evaluate_on_gpu)
      .def("evaluate_into", &CalcJob::evaluate_into, nb::arg(), nb::arg(), nb::arg().noconvert(),
           nb::arg().noconvert().none());
}

}  // namespace tessar::python
