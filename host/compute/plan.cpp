// Index and size computations on a plan.
#include "compute/plan.hpp"

#include <algorithm>
#include <cmath>

namespace tessar {

void Plane::clear_overhang(const Window& window, std::byte* cells) const {
  if (!geometry.has_overhang(window)) return;
  const Window region = geometry.get_region(window);
  const Window inside =
      region.intersect_with({0, 0, geometry.raster_shape}).make_relative_to(region);
  Index cleared_end = 0;
  const auto clear_to = [&](Index end) {
    fill_cells(cells + cleared_end * format.get_cell_bytes(),
               (end - cleared_end) * (format.complex ? 2 : 1), format.type,
               is_floating_point(format.type) ? std::nan("") : 0);
  };
  for (Index row = inside.row; row < inside.get_end_row(); ++row) {
    clear_to(row * region.shape.columns + inside.column);
    cleared_end = row * region.shape.columns + inside.get_end_column();
  }
  clear_to(region.shape.count_cells());
}

bool Plan::is_local() const {
  return stages.size() == 1 && stages[0].is_program() &&
         std::ranges::all_of(planes,
                             [](const Plane& plane) { return plane.geometry.halo == Shape{}; });
}

Index Plan::compute_start_index(const ShiftedPlane& view, const PlanStage& stage,
                                const Window& window) const {
  const Window stage_region = get_geometry(stage).get_region(window);
  const Window plane_region = planes[view.plane].geometry.get_region(window);
  const Shape looks = stage.filter ? stage.filter->looks : Shape{1, 1};
  return (stage_region.row * looks.rows + view.offset.row - plane_region.row) *
             plane_region.shape.columns +
         stage_region.column * looks.columns + view.offset.column - plane_region.column;
}

double Plan::get_bytes_per_cell() const {
  double bytes = 0;
  for (const auto& part : {get_inputs(), get_outputs()}) {
    for (const Plane& plane : part) {
      bytes +=
          static_cast<double>(plane.format.get_cell_bytes() * plane.geometry.scale.count_cells());
    }
  }
  return bytes;
}

std::size_t Plan::count_instructions() const {
  std::size_t count = 0;
  for (const PlanStage& stage : stages) {
    count += stage.is_program() ? stage.program.instructions.size() : 1;
  }
  return count;
}

}  // namespace tessar
