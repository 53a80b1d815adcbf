// Runs OMP passes on a GPU, and chooses the kernel, the grid and the memory layout of each.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "cuda/sar/gpu_sar_kernels.hpp"
#include "kernels/omp/block_tiled_factor.hpp"

namespace tessar::cuda {
namespace {

/// The kernels use 128 registers per thread, so this many threads fill a multiprocessor.
constexpr int resident_threads = block::max_block_threads;

/// Returns the first kernel that supports `dictionary` with `atoms` atoms on `gpu`, or throws.
const OmpVariant& select_variant(const DeviceProperties& gpu, const Dictionary& dictionary,
                                 int atoms) {
  for (std::size_t index = 0; find_omp_variant(index) != nullptr; ++index) {
    const OmpVariant* variant = find_omp_variant(index);
    const bool supports_dictionary =
        variant->transform_length == 0 ||
        (dictionary.is_circulant() && can_convolve(dictionary.size, variant->transform_length));
    if (supports_dictionary && atoms <= variant->max_atoms &&
        variant->get_shared_bytes({atoms}) <= gpu.shared_bytes_per_block) {
      return *variant;
    }
  }
  throw DeviceError("{} has too little shared memory for {} atoms; use fewer, or {}", gpu.name,
                    atoms, option_reference("device", "cpu"));
}

/// The grid of an OMP launch, and the division of its factors between shared and global memory.
struct OmpLaunchPlan {
  Grid grid;
  block::OmpMemory memory;
  std::size_t spilled_pairs = 0;  ///< The `ComplexPair`s in global memory, over all blocks.
};

/// Plans a launch of `variant` for up to `problems` problems of up to `atoms` atoms each.
OmpLaunchPlan plan_launch(const DeviceProperties& gpu, const OmpVariant& variant, int atoms,
                          int problems) {
  // A warp processes one strip of a tiled factor at a time, so a larger factor can use more warps.
  // The rule was measured on an H100.
  int threads = variant.min_threads;
  while (threads < variant.max_threads) {
    const bool is_underfilled =
        2 * threads * problems <= resident_threads * gpu.multiprocessor_count;
    if (threads >= (is_underfilled ? 2 * atoms : atoms)) break;
    threads *= 2;
  }

  block::OmpMemory memory{atoms};
  int resident = resident_threads / threads;
  while (variant.get_shared_bytes(memory) > gpu.get_shared_budget(resident)) --resident;
  if (variant.spills) memory.shared_strips = block::TiledFactor::count_strips(atoms);
  while (variant.get_shared_bytes(memory) > gpu.get_shared_budget(resident)) --memory.shared_strips;

  // Each block that spills needs global memory, so no more are launched than can run at once.
  const std::size_t spilled = variant.count_spilled_pairs(memory);
  const int blocks =
      spilled > 0 ? std::min(problems, resident * gpu.multiprocessor_count) : problems;
  return {{blocks, threads, variant.get_shared_bytes(memory)}, memory, spilled * blocks};
}

/// One OMP pass, with its dictionary and its results in device memory.
class DevicePass {
 public:
  DevicePass(Runtime& runtime, SarAccelerator& gpu, const OmpPass& pass, int signal_count)
      : solution(&gpu, {pass.dictionary->size, signal_count}),
        nonzero_rows(runtime, pass.dictionary->size),
        outcomes(&gpu, {1, signal_count}),
        runtime_(runtime),
        pass_(pass),
        signal_count_(signal_count),
        tables_(dictionary_.gpu_tables ? dictionary_.gpu_tables
                                       : std::make_shared<GpuDictionary>(gpu, dictionary_)) {}

  /// Queues OMP on the rows of `signals` that `nonzero_signals` flags.
  void enqueue_pass(const block::Complex* signals, const int* nonzero_signals) {
    Stream& stream = runtime_.get_stream();
    stream.fill_bytes(solution.get_mutable_view().data, 0,
                      solution.get_shape().count_cells() * sizeof(Sample));
    stream.fill_bytes(outcomes.get_mutable_view().data, 0, signal_count_ * sizeof(OmpOutcome));
    nonzero_rows.fill_zero();
    if (atom_limit_ == 0) return;
    runtime_.compact_indices(nonzero_signals, signal_count_, problem_totals_.data(),
                             problems_.data());

    const OmpLaunchPlan plan =
        plan_launch(runtime_.get_properties(), variant_, atom_limit_, signal_count_);
    if (variant_.transform_length == 0) correlate_signals(signals);
    const DeviceArray<block::ComplexPair> spill(runtime_, plan.spilled_pairs);
    stream.launch(
        variant_.kernel, plan.grid,
        {.samples = signals,
         .correlations = correlations_.data(),
         .problems = problems_.data(),
         .problem_count = problem_totals_.data() + signal_count_ - 1,
         .dictionary = {dictionary_.size, dictionary_.is_circulant(),
                        tables_->mask_of_signal.get_view().data, tables_->samples.get_view().data,
                        tables_->inverse_norms.get_view().data},
         .gram = tables_->gram.empty() ? computed_gram_.data() : tables_->gram.get_view().data,
         .limits = pass_.limits,
         .memory = plan.memory,
         .spill = spill.data(),
         .layout = pass_.make_layout(signal_count_),
         .solution = solution.get_mutable_view().data,
         .nonzero_rows = nonzero_rows.data(),
         .outcomes = outcomes.get_mutable_view().data});
  }

  DeviceSamples solution;
  DeviceArray<int> nonzero_rows;  ///< A flag for each row of `solution`.
  DeviceMatrix<OmpOutcome> outcomes;

 private:
  /// Sets `correlations_` to the signals' correlations with all atoms, by cuFFT or cuBLAS.
  void correlate_signals(const block::Complex* signals) {
    const int size = dictionary_.size;
    if (dictionary_.is_circulant()) {
      correlations_ = ComplexArray(runtime_, solution.get_shape().count_cells());
      map_cells(solution.get_gpu(), {signal_count_, size},
                radar::GatherCells{
                    {correlations_.data(), size}, signals, {signal_count_, size}, {size, 1}});
      return runtime_.execute_fft_batch(correlations_.data(), {size, 1, signal_count_, size},
                                        FftDirection::inverse);
    }
    const auto correlate_with_atoms = [&](const block::Complex* rows, int count) {
      const int depth = static_cast<int>(dictionary_.get_signal_length());
      ComplexArray result(runtime_, Shape{count, size}.count_cells());
      runtime_.execute_gemm({dense::NumberType::complex64, rows, atoms_.data(), result.data(),
                             count, size, depth, depth, size});
      return result;
    };
    if (tables_->gram.empty()) computed_gram_ = correlate_with_atoms(atoms_.data(), size);
    correlations_ = correlate_with_atoms(signals, signal_count_);
  }

  Runtime& runtime_;
  const OmpPass& pass_;
  int signal_count_;
  const Dictionary& dictionary_ = *pass_.dictionary;
  int atom_limit_ = dictionary_.clamp_atom_limit(pass_.limits.atoms);
  const OmpVariant& variant_ = select_variant(runtime_.get_properties(), dictionary_, atom_limit_);
  std::shared_ptr<const GpuDictionary> tables_;
  ComplexArray atoms_{runtime_, dictionary_.atoms.get_cells()};
  ComplexArray computed_gram_;
  ComplexArray correlations_;
  DeviceArray<int> problems_ = DeviceArray<int>(runtime_, signal_count_);
  DeviceArray<int> problem_totals_ = DeviceArray<int>(runtime_, signal_count_);
};

}  // namespace

DeviceOmpResult GpuSarKernels::solve_device_omp(const DeviceSamples& signals,
                                                std::span<const OmpPass> passes) {
  Shape shape = signals.get_shape();
  check_omp_passes(shape, passes);
  std::vector<DevicePass> device_passes;
  for (const OmpPass& pass : passes) {
    device_passes.emplace_back(runtime_, *this, pass, static_cast<int>(shape.rows));
    shape = {pass.dictionary->size, shape.rows};
  }

  const auto input_flags =
      reduce_rows(this, signals.get_shape(), radar::FindNonzero{signals.get_view()});
  DeviceOmpResult result;
  result.device_seconds = runtime_.get_stream().measure_seconds([&] {
    const block::Complex* rows = signals.get_view().data;
    const int* nonzero_rows = reinterpret_cast<const int*>(input_flags.get_view().data);
    for (DevicePass& pass : device_passes) {
      pass.enqueue_pass(rows, nonzero_rows);
      rows = pass.solution.get_view().data;
      nonzero_rows = pass.nonzero_rows.data();
    }
  });
  result.solution = std::move(device_passes.back().solution);
  for (DevicePass& pass : device_passes) result.outcomes.push_back(std::move(pass.outcomes));
  return result;
}

OmpResult GpuSarKernels::run_omp_passes(const ComplexMatrix& signals,
                                        std::span<const OmpPass> passes, Progress& progress) {
  OmpResult result = download_omp_result(
      solve_device_omp(DeviceSamples::borrow(signals).share_with(this), passes));
  progress.report_progress(1);
  return result;
}

}  // namespace tessar::cuda
