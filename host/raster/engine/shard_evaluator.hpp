// Reads a shard from its sources, computes it on a device and passes it to its sinks. Both
// `run_pass` and `run_scheduled_pass` use it. A plane is one 2-D array of a plan's cells.
#pragma once

#include "raster/engine/pass.hpp"

namespace tessar::raster {

/// Returns the bytes that `planes` occupy in one buffer for `window`, including padding.
Index count_plane_bytes(std::span<const Plane> planes, const Window& window);

/// Host memory for the planes of one window, allocated when a plane first needs it.
struct PlaneBuffer {
  std::shared_ptr<std::byte> memory;
  Index used_bytes = 0;
};

/// The state of one shard between its evaluation and its merge. Reusing it reuses its memory.
struct ShardOutput {
  Index shard = 0;
  std::vector<PartialResult> results;  ///< One per target.
  PassStatistics statistics;
  PlaneBuffer buffer;
  std::vector<std::byte*> bands;  ///< The first cell of each output plane.
};

/// Evaluates shards on one thread, reusing its buffers. `pass` and `kernel` must outlive it.
class ShardEvaluator {
 public:
  ShardEvaluator(const Pass& pass, CellKernel& kernel);

  /// Reads and computes `output.shard`, and maps it into one partial result per target. Arrays that
  /// a source or a sink exposes through `get_view` are used in place where the device can. If
  /// given, `serialized_inputs` holds one `serialize_inputs` result per piece and replaces the
  /// sources. Throws an Error if a result overflows.
  void evaluate_shard(std::span<const Target> targets, ShardOutput& output, Progress& progress,
                      std::span<const std::string> serialized_inputs = {});

 private:
  /// Reserves space in `buffer` for `window` of `planes[index]`, and returns a view of it. The
  /// first call allocates `buffer` with room for all `planes`.
  PlaneView allocate_plane(PlaneBuffer& buffer, std::span<const Plane> planes, std::size_t index,
                           const Window& window);

  /// Sets `inputs_` from a result of `serialize_inputs`.
  void load_inputs(const Window& window, std::string_view serialized);
  /// Sets `inputs_` from the sources, in place where possible.
  void read_inputs(const Window& window);
  /// Evaluates `window` from `inputs_`, and points `output.bands` at the results.
  void compute_outputs(std::span<const Target> targets, const Window& window, ShardOutput& output,
                       Progress& progress);

  const Pass& pass_;
  CellKernel& kernel_;
  std::unique_ptr<CellWorker> worker_;
  PlaneBuffer input_buffer_;
  std::vector<ConstPlaneView> inputs_;
  std::vector<PlaneView> outputs_;
};

/// Returns the progress of the shard that the calling thread is evaluating, or one that ignores all
/// reports. A source whose reads take long polls it, so that the job can be cancelled.
Progress& get_shard_progress();

/// Returns all input cells of `window`, for a worker that cannot read the sources.
std::string serialize_inputs(const Pass& pass, const Window& window);

/// Returns whether this machine has the files for all inputs of `shard`.
bool has_shard_inputs(const Pass& pass, Index shard);

}  // namespace tessar::raster
