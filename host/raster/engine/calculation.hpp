// Plans and runs the passes that evaluate expressions on the sources of one grid.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "compute/resident_kernels.hpp"
#include "raster/engine/domain.hpp"
#include "raster/engine/scheduled_pass.hpp"
#include "raster/expr/global_operation.hpp"
#include "raster/expr/planner.hpp"

namespace tessar::raster {

/// The graph instructions that a pass must output, and the constraints on its shards.
struct PassRequest {
  std::vector<ProgramOutput> outputs;
  std::vector<expr::Value> checked_values;  ///< The values whose cell exceptions are counted.
  bool writes_files = false;
  std::optional<Shape> output_block;
  std::optional<Tiling> fixed_tiling;  ///< Forces this shard shape. The pass sets the area.
  bool covers_full_grid = false;       ///< Evaluate the full grid instead of the job's area.
  bool requires_tiles = false;         ///< The blocks of the output files cannot be strips.

  /// Adds the cells from which `statistic` is computed to the outputs.
  void add_statistic_outputs(const expr::Statistic& statistic);
};

/// The resources with which a calculation runs. The referenced objects must outlive it.
struct ExecutionContext {
  runtime::StageExecutor& executor;
  MemoryLimit memory;
  Progress& progress;
  std::filesystem::path scratch_directory;  ///< For intermediates that do not fit in `memory`.
  const Domain& domains = empty_domain;
};

/// Owns the expression graph of one job and evaluates parts of it. It is not thread-safe.
class Calculation {
 public:
  Calculation(CalculationConfig config, const std::vector<Binding>& bindings,
              const ExecutionContext& context);
  Calculation(const Calculation&) = delete;
  Calculation& operator=(const Calculation&) = delete;
  ~Calculation() = default;

  [[nodiscard]] expr::Compiler& get_compiler() { return compiler_; }
  [[nodiscard]] expr::Graph& get_graph() { return graph_; }

  /// Returns the job's area on the grid that is multilooked by `looks`. Throws a UsageError if the
  /// area contains no cell of that grid.
  [[nodiscard]] Window get_area(Shape looks) const;

  /// Plans a pass without running it. The result can be run only if `resolve_dependencies` was
  /// called for `request` first.
  [[nodiscard]] Pass plan_pass(const PassRequest& request) const;

  /// Runs the passes for the global statistics and global operations that `request` uses, and
  /// checks the requirements that functions have placed on their operands.
  void resolve_dependencies(const PassRequest& request);

  /// Resolves and runs `request` as the progress stage `stage_name`. `open_targets` receives the
  /// planned pass and returns its sinks. It is called again if a GPU fails and the CPU restarts the
  /// pass, and must then return sinks that can merge every shard again.
  void run_request(const PassRequest& request,
                   const std::function<std::vector<Target>(const Pass&)>& open_targets,
                   std::string_view stage_name = "computing");

  /// Returns `request` with all that it depends on, as a job for arrays on a GPU. Returns nothing
  /// if it needs a source that is not an `ArraySource`, or a global operation that only the CPU
  /// has. It must be called before any dependency is resolved.
  [[nodiscard]] std::optional<ResidentJob> plan_resident_job(const PassRequest& request);

  /// Returns the band of each array of a resident job.
  [[nodiscard]] std::span<const SourceBand> get_source_bands() const { return planes_; }

  /// Evaluates `cells` on the full grid into a scratch raster, and counts `exceptions`. While that
  /// raster has an owner, further calls return it without another pass.
  std::shared_ptr<ScratchRaster> store_cells(InstructionId cells,
                                             const PerException<InstructionId>& exceptions);

  /// Returns the resources for a global operation, with half of the free memory as its limit.
  [[nodiscard]] GlobalOperationContext make_operation_context() const;
  [[nodiscard]] runtime::DeviceSelector& get_devices() const {
    return context_.executor.get_devices();
  }

  /// Returns whether the CPU or a GPU evaluates the area of `pass` sooner.
  [[nodiscard]] runtime::DeviceChoice choose_device(const Pass& pass) const {
    return raster::choose_device(get_devices(), pass.plan,
                                 static_cast<double>(pass.tiling.area.shape.count_cells()));
  }

  /// Returns an output that copies the stored cells of `band`, which may be a mask band.
  ProgramOutput make_stored_output(const Source& source, int band);

  /// The real and imaginary parts of a number, or nothing if it is NoData.
  using Scalar = std::optional<std::array<ScalarValue, 2>>;

  /// Evaluates `values`, each of which is the same in every cell.
  std::vector<Scalar> evaluate_scalars(expr::Values values);

  /// Returns, for each kind of cell exception, the maximum count of any one pass.
  [[nodiscard]] const ExceptionCounts& get_exception_counts() const { return exception_counts_; }
  [[nodiscard]] const BusySeconds& get_busy_seconds() const { return busy_seconds_; }
  [[nodiscard]] int get_pass_count() const { return pass_count_; }
  [[nodiscard]] std::size_t get_global_layer_count() const { return global_layers_.size(); }

 private:
  class ResidentPlanner;

  /// The result of a global operation. Its plane has a placeholder source until it is computed.
  struct GlobalLayer {
    expr::GlobalOperation operation;
    expr::GlobalOperands operands;
    const expr::InputLayer* layer = nullptr;
    bool is_computed = false;
  };

  /// Makes the bands of `binding` visible to the compiler as the layers of one named input.
  void bind_input(const Binding& binding);
  /// Returns the layer that will hold the result of `operation`. Equal calls share one layer.
  const expr::InputLayer* add_global_layer(const expr::GlobalOperation& operation,
                                           const expr::GlobalOperands& operands);
  /// Runs the global operations that `request` uses and that have not run yet.
  void compute_global_layers(const PassRequest& request);
  /// Registers the first band of `source` as an unnamed input layer, and returns that layer.
  const expr::InputLayer* add_layer(std::shared_ptr<Source> source);
  /// Returns the plan for the part of the graph that `request` needs.
  [[nodiscard]] expr::PlannedPass extract_plan(const PassRequest& request) const;

  /// Computes the compiler's statistics at `indices`, which must share one grid.
  void compute_statistics(const std::vector<int>& indices);

  /// Runs `pass` with `run_pass` if it needs only one local device, and else `run_scheduled_pass`.
  void execute_pass(const Pass& pass, std::span<const Target> targets);

  CalculationConfig config_;
  ExecutionContext context_;
  SourceList source_list_;
  std::vector<std::shared_ptr<Source>> sources_;
  std::vector<SourceBand> planes_;
  std::list<expr::InputLayer> internal_layers_;
  std::vector<GlobalLayer> global_layers_;
  std::map<InstructionId, std::weak_ptr<ScratchRaster>> stored_steps_;
  std::shared_ptr<SpillBudget> spill_budget_;
  std::optional<std::variant<double, const expr::InputLayer*>> cell_area_;
  expr::Environment environment_;
  expr::Graph graph_;
  expr::Compiler compiler_;
  ExceptionCounts exception_counts_{};
  BusySeconds busy_seconds_;
  int pass_count_ = 0;
  std::size_t checked_requirement_count_ = 0;
};

/// Adapts `Parameters::compute_raster(context)` to a global operation. It first evaluates each
/// operand on the full grid into `context.operands`.
template <class Parameters>
struct StoredOperation {
  Parameters parameters;

  bool operator==(const StoredOperation&) const = default;

  [[nodiscard]] regions::RegionOperation to_region_operation() const
    requires requires { parameters.to_region_operation(); }
  {
    return parameters.to_region_operation();
  }

  std::shared_ptr<Source> compute(const expr::GlobalOperands& operands,
                                  Calculation& calculation) const {
    GlobalOperationContext context = calculation.make_operation_context();
    for (const InstructionId operand : operands.steps) {
      context.operands.push_back(calculation.store_cells(operand, operands.exceptions));
    }
    return parameters.compute_raster(context);
  }
};

}  // namespace tessar::raster
