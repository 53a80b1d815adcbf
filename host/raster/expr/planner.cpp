// Builds a plan's stages and planes from the graph.
#include "raster/expr/planner.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <tuple>

#include "core/error.hpp"

// NOLINTBEGIN(misc-no-recursion): as deep as windows are chained, which the graph limits
namespace tessar::expr {
namespace {

/// Turns the part of a graph that a pass needs into a plan: a sequence of per-cell programs,
/// window filters and series operations (stages) that exchange 2-D arrays of cells (planes).
class Planner {
 public:
  Planner(const Graph& graph, Shape raster) : graph_(graph), raster_(raster) {}

  /// Returns the plan that computes the outputs and exception flags of `roots`. Call it only once.
  PlannedPass build_stages(Program roots) {
    const std::vector ids(std::from_range,
                          std::views::transform(roots.outputs, &ProgramOutput::real));
    const Shape looks = graph_.get_common_looks(ids);
    planned_.looks = looks == Shape{} ? Shape{1, 1} : looks;
    add_program(std::move(roots), {}, planned_.looks);
    plan_.has_folded_overflow = graph_.has_folded_overflow();
    add_halos();
    reorder_planes(finalize_outputs());
    planned_.parameters.assign(parameters_.begin(), parameters_.end());
    return std::move(planned_);
  }

 private:
  /// An instruction or a graph plane, with the multilook factors at which it is computed.
  using PlaneKey = std::tuple<int, Index, Index>;

  static PlaneKey make_key(int id, Shape looks) { return {id, looks.rows, looks.columns}; }

  /// Appends a plane on the grid with the multilook factors `looks`, and returns its index.
  int add_plane(CellFormat format, Shape looks) {
    const auto divide = [&](Shape a) {
      return Shape{a.rows / looks.rows, a.columns / looks.columns};
    };
    plan_.planes.push_back({format, {{}, divide(planned_.looks), divide(raster_)}});
    return static_cast<int>(plan_.planes.size()) - 1;
  }

  /// Adds a stage that computes `roots`. `stored` has the sorted instructions that this stage
  /// stores for later stages.
  void add_program(Program roots, std::span<const InstructionId> stored, Shape looks) {
    Subgraph subgraph = graph_.extract_subgraph(std::move(roots), stored);
    parameters_.insert(subgraph.parameters.begin(), subgraph.parameters.end());
    store_stack_operands(subgraph.planes);
    PlanStage stage{std::move(subgraph.program)};
    for (std::size_t i = 0; i < subgraph.planes.size(); ++i) {
      stage.inputs.push_back(resolve_input(subgraph.planes[i], stage.program.inputs[i], looks));
    }
    for (const ProgramOutput& output : stage.program.outputs) {
      stage.outputs.push_back(add_plane(stage.program.get_output_format(output), looks));
    }
    plan_.stages.push_back(std::move(stage));
  }

  /// Adds one stage that stores those of `cells` that no plane holds yet, unless they are fewer
  /// than `min_count`. What they have in common, such as a mean over time, is computed once.
  void store_together(std::vector<InstructionId> cells, Shape looks, std::size_t min_count = 1) {
    std::erase_if(cells, [&](InstructionId id) {
      return graph_.find_source_plane(id) || stored_.contains(make_key(id, looks));
    });
    std::ranges::sort(cells);
    cells.erase(std::ranges::unique(cells).begin(), cells.end());
    if (cells.size() < min_count) return;
    Program roots;
    for (const InstructionId id : cells) roots.outputs.push_back({id});
    add_program(std::move(roots), cells, looks);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      stored_[make_key(cells[i], looks)] = plan_.stages.back().outputs[i];
    }
  }

  /// Stores the operands of the windows behind the graph's `planes` together, where they are as
  /// many as the layers of a stack. A few keep their own stages, which a GPU fuses into filters.
  void store_stack_operands(std::span<const int> planes) {
    constexpr std::size_t min_count = 32;
    std::map<PlaneKey, std::vector<InstructionId>> groups;  // By their window depth.
    for (std::size_t i = 0; planes.size() >= min_count && i < planes.size(); ++i) {
      std::optional<DerivedPlane> derived = graph_.find_derived_plane(planes[i]);
      while (derived && !derived->series) {
        const InstructionId cells = derived->cells;
        const std::optional<int> source = graph_.find_source_plane(cells);
        if (!source) {
          groups[make_key(graph_.get_window_depth(cells), derived->looks)].push_back(cells);
        }
        derived = source ? graph_.find_derived_plane(*source) : std::nullopt;
      }
    }
    for (auto& [key, cells] : groups) {
      store_together(std::move(cells), {std::get<1>(key), std::get<2>(key)}, min_count);
    }
  }

  /// Returns the plane that holds the instruction `cells`, adding a stage for it if necessary.
  int get_or_add_plane(InstructionId cells, Shape looks) {
    if (const auto number = graph_.find_source_plane(cells)) {
      return resolve_input(*number, {graph_.get_type(cells)}, looks).plane;
    }
    store_together({cells}, looks);
    return stored_.at(make_key(cells, looks));
  }

  /// Adds the stage of `loop`, on the grid with the multilook factors `looks`.
  void add_series(const SeriesLoop& loop, Shape looks) {
    std::vector<int> source_planes;
    for (const InstructionId step : loop.steps) {
      if (const auto number = graph_.find_source_plane(step)) source_planes.push_back(*number);
    }
    store_stack_operands(source_planes);
    store_together(loop.steps, looks);
    PlanStage stage{.series = loop.operation};
    for (const InstructionId step : loop.steps) {
      stage.inputs.push_back({get_or_add_plane(step, looks)});
    }
    for (const int number : loop.planes) {
      stage.outputs.push_back(add_plane({loop.operation.get_result_type()}, looks));
      series_planes_[make_key(number, looks)] = stage.outputs.back();
    }
    plan_.stages.push_back(std::move(stage));
  }

  /// Returns the plan's plane for the graph's plane `number`, adding the stages that compute it.
  /// `looks` are the multilook factors of the stage that reads it.
  ShiftedPlane resolve_input(int number, CellFormat format, Shape looks) {
    const std::optional<DerivedPlane> derived = graph_.find_derived_plane(number);
    if (derived && derived->series) {
      const SeriesLoop& loop = graph_.get_series(*derived->series);
      if (loop.looks != Shape{}) looks = loop.looks;
      if (!series_planes_.contains(make_key(number, looks))) add_series(loop, looks);
      return {series_planes_.at(make_key(number, looks))};
    }
    if (derived && !derived->filter) {
      return {get_or_add_plane(derived->cells, derived->looks), derived->offset};
    }
    if (const auto found = numbered_.find(number); found != numbered_.end()) return {found->second};
    if (!derived) return {numbered_[number] = add_plane(format, {1, 1})};
    const int input = get_or_add_plane(derived->cells, derived->looks);
    const int output = add_plane(format, derived->get_result_looks());
    plan_.stages.push_back({{}, derived->filter, {{input}}, {output}});
    return {numbered_[number] = output};
  }

  /// Gives all outputs of `stage` the largest halo that any of them needs, and returns it.
  Shape unify_output_halos(const PlanStage& stage) {
    Shape largest;
    for (const int plane : stage.outputs) {
      const Shape halo = plan_.planes[plane].geometry.halo;
      largest = {std::max(largest.rows, halo.rows), std::max(largest.columns, halo.columns)};
    }
    for (const int plane : stage.outputs) plan_.planes[plane].geometry.halo = largest;
    return largest;
  }

  /// Sets each plane's halo to what its readers need, working back from the last stage.
  void add_halos() {
    for (const PlanStage& stage : std::views::reverse(plan_.stages)) {
      const Shape output_halo = unify_output_halos(stage);
      const Shape looks = stage.filter ? stage.filter->looks : Shape{1, 1};
      const Shape filter_halo = stage.filter ? stage.filter->get_halo() : Shape{};
      const Shape needed{output_halo.rows * looks.rows + filter_halo.rows,
                         output_halo.columns * looks.columns + filter_halo.columns};
      for (const auto& [plane, offset] : stage.inputs) {
        Shape& halo = plan_.planes[plane].geometry.halo;
        halo.rows = std::max(halo.rows, needed.rows + std::abs(offset.row));
        halo.columns = std::max(halo.columns, needed.columns + std::abs(offset.column));
        if (std::max(halo.rows, halo.columns) > max_halo) {
          throw UsageError(
              "the chained windows need a halo of more than {} cells; multilook first, or write an "
              "intermediate file",
              max_halo);
        }
      }
    }
  }

  /// Returns the output planes. Drops the last stage if it would only copy the results of filters
  /// or series operations.
  std::vector<int> finalize_outputs() {
    const PlanStage& last = plan_.stages.back();
    std::set<int> unused_results;
    for (const PlanStage& stage : plan_.stages) {
      if (!stage.is_program()) unused_results.insert_range(stage.outputs);
    }
    std::vector<int> copied;
    for (const auto& [real, imaginary] : last.program.outputs) {
      const Instruction& node = last.program.instructions[real];
      if (node.op != Op::input || imaginary != no_instruction) return last.outputs;
      const int plane = last.inputs[node.bits].plane;
      if (unused_results.erase(plane) == 0 || plan_.planes[plane].geometry.halo != Shape{}) {
        return last.outputs;
      }
      copied.push_back(plane);
    }
    if (copied.empty() || last.program.instructions.size() > copied.size() ||
        std::ranges::any_of(last.program.exception_flags,
                            [](const auto& ids) { return !ids.empty(); })) {
      return last.outputs;
    }
    plan_.planes.resize(last.outputs[0]);
    plan_.stages.pop_back();
    return copied;
  }

  /// Renumbers the planes in the order inputs, intermediates, `outputs`.
  void reorder_planes(const std::vector<int>& outputs) {
    std::vector<int> order;
    for (const auto& [number, plane] : numbered_) {
      if (number < 0) continue;
      planned_.planes.push_back(number);
      order.push_back(plane);
    }
    plan_.input_count = order.size();
    plan_.output_count = outputs.size();
    const std::set last(outputs.begin(), outputs.end());
    for (const PlanStage& stage : plan_.stages) {
      std::ranges::copy_if(stage.outputs, std::back_inserter(order),
                           [&](int plane) { return !last.contains(plane); });
    }
    order.insert(order.end(), outputs.begin(), outputs.end());

    std::vector<int> new_indices(order.size());
    std::vector<Plane> planes;
    for (const int plane : order) {
      new_indices[plane] = static_cast<int>(planes.size());
      planes.push_back(plan_.planes[plane]);
    }
    plan_.planes = std::move(planes);
    for (PlanStage& stage : plan_.stages) {
      for (ShiftedPlane& view : stage.inputs) view.plane = new_indices[view.plane];
      for (int& plane : stage.outputs) plane = new_indices[plane];
    }
  }

  const Graph& graph_;
  Shape raster_;
  PlannedPass planned_;
  Plan& plan_ = planned_.plan;
  std::map<int, int> numbered_;            ///< Source and filter planes, by graph plane number.
  std::map<PlaneKey, int> stored_;         ///< By instruction.
  std::map<PlaneKey, int> series_planes_;  ///< By graph plane number.
  std::set<int> parameters_;
};

}  // namespace

PlannedPass build_plan(const Graph& graph, Program roots, Shape raster) {
  return Planner(graph, raster).build_stages(std::move(roots));
}

}  // namespace tessar::expr
// NOLINTEND(misc-no-recursion)
