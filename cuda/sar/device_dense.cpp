// Runs OMP with a caller's dense dictionary on a GPU.
#include <algorithm>
#include <cstring>

#include "compute/dense_problem.hpp"
#include "core/parallel.hpp"
#include "cuda/sar/gpu_sar_kernels.hpp"

namespace tessar::cuda {
namespace {

using Bytes = DeviceArray<std::byte>;

/// The GPU memory limits for the Gram matrix and for workspaces that do not fit shared memory. They
/// are modest because the caller's arrays are on the same GPU.
constexpr double max_gram_bytes = 4.0 * (1 << 30);
constexpr std::size_t max_spill_bytes = std::size_t{1} << 30U;

/// Uploads `host` into `copy`, and returns a view of the copy. Each column has `samples` elements
/// of `cell` bytes.
dense::Columns upload_columns(Runtime& runtime, const dense::Columns& host, Index samples,
                              Index cell, Bytes& copy) {
  const auto* cells = static_cast<const std::byte*>(host.cells);
  const Index bytes = samples * host.count * cell;
  if ((host.sample_stride == 1 && host.column_stride == samples) ||
      (host.column_stride == 1 && host.sample_stride == host.count)) {
    copy = Bytes(runtime, std::span(cells, bytes));
    return {copy.data(), host.count, host.sample_stride, host.column_stride};
  }
  std::vector<std::byte> packed(bytes);
  for_each_index(host.count, samples, [&](Index column) {
    for (Index sample = 0; sample < samples; ++sample) {
      std::memcpy(&packed[(column * samples + sample) * cell],
                  cells + (column * host.column_stride + sample * host.sample_stride) * cell, cell);
    }
  });
  copy = Bytes(runtime, packed);
  return {copy.data(), host.count, 1, samples};
}

/// A matrix's columns, normalized into padded rows on the GPU. Throws if one is not finite.
class UnitRows {
 public:
  UnitRows(Runtime& runtime, const DenseProblem& problem, const dense::Columns& source,
           std::string_view name)
      : rows_(runtime,
              static_cast<std::size_t>(problem.count_padded_bytes(source.count, problem.samples))),
        norms_(runtime, source.count) {
    const auto cell = static_cast<Index>(get_element_bytes(problem.number));
    Bytes copy;
    const Index blocks =
        std::min<Index>(source.count, 16 * runtime.get_properties().multiprocessor_count);
    runtime.get_stream().launch(
        get_dense_kernel(problem.number, block::DenseStep::normalize),
        {static_cast<int>(blocks), block::dense_threads, block::BlockTeam::shared_bytes},
        {.job = problem.make_job(false),
         .end = source.count,
         .source = problem.on_device ? source
                                     : upload_columns(runtime, source, problem.samples, cell, copy),
         .units = get_view()});
    require_finite(norms_.to_vector(), name);
  }

  [[nodiscard]] dense::UnitColumns get_view() const { return {rows_.data(), norms_.data()}; }

 private:
  Bytes rows_;
  DeviceArray<double> norms_;
};

/// Returns the shared-memory budget at the highest occupancy that fits `needed` bytes, or 0 if the
/// workspace must be in global memory.
std::size_t find_shared_capacity(const DeviceProperties& gpu, std::size_t needed) {
  for (int resident = block::dense_resident_blocks; resident > 0; --resident) {
    const std::size_t capacity = gpu.get_shared_budget(resident) - block::BlockTeam::shared_bytes;
    if (needed <= capacity) return capacity;
  }
  return 0;
}

/// Runs OMP on each signal of the prepared `job`, in batches of one launch each.
void solve_all_signals(Runtime& runtime, const DenseProblem& problem, dense::Job job,
                       Progress& progress) {
  // Reading Gram columns limits the speed. Those of the first atoms are read most often, so the
  // remaining shared memory caches them.
  const DeviceProperties& gpu = runtime.get_properties();
  const std::size_t min_bytes = compute_workspace_bytes(problem.number, job.sizes);
  const std::size_t capacity = find_shared_capacity(gpu, min_bytes);
  if (capacity > 0 && job.gram != nullptr) {
    const auto column = static_cast<std::size_t>(problem.count_padded_bytes(1, job.sizes.atoms));
    job.sizes.cached_column_count = static_cast<int>(
        std::min<std::size_t>((capacity - min_bytes) / column, job.sizes.max_atoms));
  }
  const std::size_t bytes = compute_workspace_bytes(problem.number, job.sizes);

  // Launches are a few tenths of a second each, so that the job can be cancelled between them.
  const Index signals = problem.signals.count;
  const Index resident = block::dense_resident_blocks * gpu.multiprocessor_count;
  const double bytes_per_signal =
      problem.count_padded_bytes(job.sizes.max_atoms, job.sizes.atoms) *
      (job.sizes.max_atoms / 2.0 + (job.gram != nullptr ? 0 : job.sizes.samples));
  const Index batch_size =
      resident * static_cast<Index>(std::clamp(4e9 / bytes_per_signal, 1.0, 4096.0));
  const auto spill_blocks = static_cast<Index>(std::max<std::size_t>(1, max_spill_bytes / bytes));
  const Index blocks =
      std::min(signals, capacity > 0 ? batch_size : std::min(resident, spill_blocks));
  const Bytes spill(runtime, capacity > 0 ? 0 : bytes * blocks);
  for (Index first = 0; first < signals; first += batch_size) {
    const Index end = std::min(first + batch_size, signals);
    runtime.get_stream().launch(
        get_dense_kernel(problem.number, block::DenseStep::solve),
        {static_cast<int>(std::min(blocks, end - first)), block::dense_threads,
         block::BlockTeam::shared_bytes + (capacity > 0 ? bytes : 0)},
        {.job = job, .first = first, .end = end, .spill = spill.data(), .workspace_bytes = bytes});
    runtime.get_stream().wait_until_idle();
    progress.report_progress(static_cast<double>(end - first) / static_cast<double>(signals));
  }
}

}  // namespace

std::vector<OmpOutcome> GpuSarKernels::solve_dense_omp(const DenseProblem& problem,
                                                       Progress& progress) {
  problem.validate_arguments();
  const Index count = problem.signals.count;
  if (count == 0) return {};
  if (problem.on_device) runtime_.get_stream().order_after_stream(0);

  const double gram_bytes =
      problem.count_padded_bytes(problem.dictionary.count, problem.dictionary.count);
  const bool with_gram = gram_bytes <= max_gram_bytes;
  dense::Job job = problem.make_job(with_gram);
  const UnitRows atoms(runtime_, problem, problem.dictionary, "dictionary");
  const UnitRows signals(runtime_, problem, problem.signals, "signals");
  const int size = job.sizes.atoms;
  const auto row_bytes = static_cast<Index>(size * get_element_bytes(problem.number));
  const Bytes gram(runtime_, with_gram ? static_cast<std::size_t>(gram_bytes) : 0);
  const Bytes solution(runtime_, problem.on_device ? 0 : count * row_bytes);
  const DeviceArray<OmpOutcome> outcomes(runtime_, count);
  job.atoms = atoms.get_view();
  job.signals = signals.get_view();
  job.gram = gram.data();
  job.solution = problem.on_device ? problem.solution : solution.data();
  job.outcomes = outcomes.data();

  const auto correlate = [&](const void* rows, int row_count, void* result, Index pitch) {
    runtime_.execute_gemm(
        {problem.number, rows, job.atoms.rows, result, row_count, size, job.sizes.samples,
         static_cast<int>(dense::compute_pitch(problem.samples)), static_cast<int>(pitch)});
  };
  if (with_gram) {
    gram.fill_zero();
    correlate(job.atoms.rows, size, gram.data(), dense::compute_pitch(size));
  }
  correlate(job.signals.rows, static_cast<int>(count), job.solution, size);
  // Finish the queued writes to the caller's memory, since `solve_all_signals` may throw.
  if (problem.on_device) runtime_.get_stream().wait_until_idle();
  solve_all_signals(runtime_, problem, job, progress);

  if (!problem.on_device) solution.download_to(static_cast<std::byte*>(problem.solution));
  return outcomes.to_vector();
}

}  // namespace tessar::cuda
