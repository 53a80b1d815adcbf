// Presents the result of an expression as a source, which computes each window as it is read.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "raster/commands/inputs.hpp"
#include "raster/commands/progress_relay.hpp"

namespace tessar::calc {

/// The devices and limits that the computed sources of one job share. Each rank has its own.
struct ComputeResources {
  ComputeResources(const runtime::CommonOptions& options, std::filesystem::path directory);

  MemoryLimit memory;  ///< A part of the job's limit, since the job's own pass runs meanwhile.
  std::filesystem::path scratch_directory;
  runtime::StageExecutor executor;
  ProgressRelay relay;
  std::mutex mutex;  ///< Guards the planning and compiling of passes, and the member below.
  bool has_reported_saturation = false;
};

/// A source with one band for each layer of an expression's result, on the grid of its inputs.
class ComputedSource final : public Source {
 public:
  /// Compiles `scripts`, the last of which gives the result. Throws a UsageError if they are
  /// invalid, or if `inputs` has no grid.
  ComputedSource(AlignedInputs inputs, std::span<const expr::Script> scripts,
                 std::shared_ptr<ComputeResources> resources);

  /// Returns whether the result is a stack, which may have only one layer.
  [[nodiscard]] bool is_stack() const { return is_stack_; }
  [[nodiscard]] const AlignedInputs& get_inputs() const { return inputs_; }

  /// Runs the whole-raster passes that the result depends on, unless they have run. It must be
  /// called before the first read.
  void resolve_dependencies(Progress& progress);

  void read_window(const Window& window, std::span<const BandCells> requested) override;

 private:
  struct CompiledPass {
    raster::Pass pass;
    std::unique_ptr<CellKernel> kernel;
  };

  /// Sets `storage_` and `bands` for `layers`.
  void describe_bands(std::span<const expr::Layer> layers);
  /// Returns the request that computes the bands and masks at `indices`.
  [[nodiscard]] raster::PassRequest make_request(std::span<const int> indices) const;
  /// Returns the cached pass that computes the bands and masks at `indices`.
  std::shared_ptr<const CompiledPass> get_pass(const std::vector<int>& indices);

  std::shared_ptr<ComputeResources> resources_;
  AlignedInputs inputs_;
  raster::Calculation calculation_;
  expr::Storage storage_;
  bool is_stack_ = false;
  bool is_resolved_ = false;
  std::map<std::vector<int>, std::shared_ptr<const CompiledPass>> passes_;
};

}  // namespace tessar::calc
