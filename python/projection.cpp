// The native part of tessar.backproject and tessar.project.
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "cpu/cpu_backend.hpp"
#include "options/sar/sar_options.hpp"
#include "python/array_views.hpp"

namespace tessar::python {
namespace {

/// Returns a view of a contiguous complex64 `array` as rows of `column_count` cells.
template <class Byte, class Array>
BasicPlaneView<Byte> make_projection_view(const Array& array, Index column_count) {
  BasicPlaneView<Byte> view{static_cast<Byte*>(array.data()), column_count * Index{sizeof(Sample)}};
  if (array.device_type() != nb::device::cpu::value) {
    view.device = DeviceLocation{array.device_id()};
    view.column_stride = sizeof(Sample);
  }
  return view;
}

/// Plans and applies one projection at a time, and keeps its GPU open from one to the next.
class ProjectionBinding {
 public:
  explicit ProjectionBinding(const NamedStrings& values) {
    options::OptionTable table;
    table.add_resource_options(common_);
    for (const auto& [name, value] : values) table.set_value(name, value);
    table.finish_parsing();
    executor_ = std::make_unique<runtime::StageExecutor>(
        runtime::DeviceSelector(common_.device, cpu::make_device(common_.memory)), common_.memory);
  }

  /// Reads the geometry in the option `values`, and returns the dimensions of the echo and of the
  /// image. `echo_dimensions` is empty for a forward projection.
  std::pair<std::vector<Index>, std::vector<Index>> plan_projection(
      const NamedStrings& values, const NamedArrays& arrays,
      const std::vector<Index>& echo_dimensions) {
    sar::ArrayProjectionOptions parsed;
    options::OptionTable table(options::add_projection_options, parsed);
    for (const auto& [name, value] : values) table.set_value(name, value);
    table.finish_parsing();
    parsed.echo.arrays = make_array_views(arrays);
    run_without_gil(common_.threads, [&](Progress& progress) {
      plan_ = sar::plan_array_projection(parsed, echo_dimensions, common_.memory, progress);
    });
    return {plan_.echo_dimensions, plan_.image_dimensions};
  }

  /// Applies the last plan. The two arrays must have its dimensions, and be on one device.
  void apply_projection(const nb::ndarray<nb::ro, nb::c_contig>& source,
                        const nb::ndarray<nb::c_contig>& target, bool is_forward) {
    const Shape echo = plan_.geometry.get_echo_shape();
    const Index image_width = plan_.pixels.shape.columns;
    const auto input =
        make_projection_view<const std::byte>(source, is_forward ? image_width : echo.columns);
    const auto output =
        make_projection_view<std::byte>(target, is_forward ? echo.columns : image_width);
    const auto project = [&](Progress& progress) {
      sar::Projector projector(plan_.geometry, plan_.pixels, plan_.options, *executor_,
                               common_.memory, progress);
      is_forward ? projector.project(input, output, 1, progress)
                 : projector.backproject(input, output, 1 / static_cast<double>(echo.count_cells()),
                                         progress);
    };
    run_without_gil(common_.threads, project,
                    input.device ? CallKind::short_running : CallKind::general);
  }

 private:
  runtime::CommonOptions common_;
  std::unique_ptr<runtime::StageExecutor> executor_;
  sar::ArrayProjection plan_;
};

}  // namespace

void bind_projection(nb::module_& module) {
  nb::class_<ProjectionBinding>(module, "Projection")
      .def(nb::init<const NamedStrings&>())
      .def("plan_projection", &ProjectionBinding::plan_projection)
      .def("apply_projection", &ProjectionBinding::apply_projection, nb::arg(),
           nb::arg().noconvert(), nb::arg());
}

}  // namespace tessar::python
