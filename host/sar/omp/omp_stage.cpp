// Distributes OMP's passes over devices and ranks. Each pass's result returns to the coordinator.
#include "sar/omp/omp_stage.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "core/parallel.hpp"
#include "core/serialization.hpp"
#include "core/stopwatch.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/sar/linear_algebra.hpp"
#include "cpu/sar/omp_pass.hpp"

namespace tessar {

/// Serializes all members but `gpu_tables`, which a dictionary for host signals does not have.
template <class Archive>
void serialize(Archive& archive, Dictionary& dictionary) {  // NOLINT(misc-use-internal-linkage)
  auto& [size, gram, atoms, mask_of_signal, samples, inverse_norms, gpu_tables] = dictionary;
  archive(size, gram, atoms, mask_of_signal, samples, inverse_norms);
}

TESSAR_SERIALIZABLE(OmpLimits, atoms, threshold, rounding_level, tie_lead)
TESSAR_SERIALIZABLE(OmpOutcome, atoms, stop)

}  // namespace tessar

namespace tessar::sar {
namespace {

constexpr const char* omp_stage_kind = "omp";

/// One nonzero amplitude of a batch's solution.
struct SolutionEntry {
  int atom = 0;
  int signal = 0;  ///< The index within the batch.
  Sample amplitude;
};

/// Serializes a batch's outcomes, and the nonzero entries of its solution.
Payload serialize_batch_result(const OmpResult& result) {
  std::vector<SolutionEntry> entries;
  for (int atom = 0; atom < result.solution.get_row_count(); ++atom) {
    for (int signal = 0; signal < result.solution.get_column_count(); ++signal) {
      const Sample amplitude = result.solution(atom, signal);
      if (std::bit_cast<std::uint64_t>(amplitude) != 0) {
        entries.push_back({atom, signal, amplitude});
      }
    }
  }
  return {serialize_values(result.outcomes[0]),
          std::string(to_byte_view(std::span(std::as_const(entries))))};
}

/// Returns the part of a Fourier dictionary with per-signal masks that `signals` need.
Dictionary extract_signal_masks(const Dictionary& full, std::span<const int> signals) {
  Dictionary subset{full.size, ComplexMatrix({std::ssize(signals), full.gram.get_column_count()})};
  for (const int signal : signals) {
    const int mask = full.mask_of_signal[signal];
    const auto row = static_cast<int>(subset.samples.size());
    std::ranges::copy(full.gram.get_row(mask), subset.gram.get_row(row).begin());
    subset.mask_of_signal.push_back(row);
    subset.samples.push_back(full.samples[mask]);
    subset.inverse_norms.push_back(full.inverse_norms[mask]);
  }
  return subset;
}

/// Divides the signals of a pass into the batches that become tasks.
std::vector<std::vector<int>> partition_signals(const ComplexMatrix& signals, const OmpPass& pass,
                                                bool for_gpus) {
  const Dictionary& dictionary = *pass.dictionary;
  const std::vector<int> order =
      dictionary.is_circulant()
          ? cpu::list_nonzero_signals(signals, pass.limits.threshold > 0)
          : std::vector(std::from_range,
                        std::views::iota(0, static_cast<int>(signals.get_row_count())));
  // A few hundred problems fill a GPU. A CPU's batch should take a few milliseconds and reuse its
  // solver's memory for several SIMD vectors, unless that leaves too few batches to distribute.
  constexpr Index lane_count = 16;
  const Index steps = lane_count * dictionary.size * dictionary.clamp_atom_limit(pass.limits.atoms);
  const Index target_vector_count = std::max<Index>(4, (1 << 22) / std::max<Index>(1, steps));
  const Index max_vector_count = std::max<Index>(1, std::ssize(order) / lane_count / 48);
  Index size = for_gpus ? 512 : lane_count * std::min(target_vector_count, max_vector_count);
  if (!dictionary.is_circulant()) size = ceil_div(size, cpu::gemm_band_rows) * cpu::gemm_band_rows;
  return std::ranges::to<std::vector<std::vector<int>>>(std::views::chunk(order, size));
}

/// Prepares one rank to solve batches of signals with the dictionary in `config`.
runtime::OpenedStage open_omp_stage(const Payload& config, const runtime::WorkerContext& context) {
  const auto shared = std::make_shared<Dictionary>(deserialize_as<Dictionary>(config.at(0)));
  const auto limits = deserialize_as<OmpLimits>(config.at(1));
  runtime::CpuSeconds seconds;
  deserialize_into(config.at(2), seconds.current, seconds.remaining);
  seconds = {seconds.current * context.thread_fraction / get_thread_count(),
             seconds.remaining * context.thread_fraction / get_thread_count()};
  const runtime::DeviceChoice choice = context.devices.choose_device(seconds);
  context.devices.record_work(seconds);

  runtime::OpenedStage worker;
  for (Device* device : context.devices.open_devices(choice, context.progress)) {
    const bool on_cpu = device->get_name() == "cpu";
    if (on_cpu && shared->gram.empty()) {
      shared->gram = cpu::correlate_rows(shared->atoms, shared->atoms);
    }
    const double max_count =
        context.memory.get_free_bytes() / cpu::estimate_thread_bytes({shared.get(), limits});
    const auto worker_count =
        static_cast<int>(on_cpu ? std::clamp<double>(max_count, 1, get_thread_count()) : 1);
    const auto solve_batch = [=, &context](Index /*task*/, const Payload& input) {
      const Dictionary local =
          input.size() > 1 ? deserialize_as<Dictionary>(input[1]) : Dictionary{};
      const OmpPass pass{input.size() > 1 ? &local : shared.get(), limits};
      const Index length = std::max<Index>(1, pass.dictionary->get_signal_length());
      ComplexMatrix signals({std::ssize(input.at(0)) / Index{sizeof(Sample)} / length, length});
      input[0].copy(reinterpret_cast<char*>(signals.data()), signals.get_cells().size_bytes());
      // One thread at a time may call a device, so each task on the CPU makes its own.
      const auto local_cpu = on_cpu ? cpu::make_device(context.memory) : nullptr;
      SarKernels& kernels = (on_cpu ? *local_cpu : *device).get_sar_kernels();
      return serialize_batch_result(kernels.solve_omp(signals, {&pass, 1}, context.progress));
    };
    worker.executors.push_back({device, worker_count, solve_batch});
  }
  return worker;
}

/// Runs `pass` as a stage that is `fraction` of the work, and adds its solution to `result`.
void run_distributed_pass(runtime::StageExecutor& executor, const ComplexMatrix& signals,
                          const OmpPass& pass, runtime::CpuSeconds seconds, bool for_gpus,
                          double fraction, OmpResult& result, Progress& progress) {
  const Dictionary& dictionary = *pass.dictionary;
  const bool has_signal_masks = !dictionary.mask_of_signal.empty();
  const auto batches = partition_signals(signals, pass, for_gpus);
  const SolutionLayout layout = pass.make_layout(signals.get_row_count());
  ComplexMatrix solution({dictionary.size, signals.get_row_count()});
  std::vector<OmpOutcome> outcomes(signals.get_row_count());

  runtime::Stage stage{omp_stage_kind, {}, open_omp_stage};
  // Send the mask with the most samples, since workers estimate each thread's memory from it.
  const auto count_mask_samples = [&](int mask) { return dictionary.samples[mask]; };
  const auto& masks = dictionary.mask_of_signal;
  const std::array fullest_signal{
      static_cast<int>(std::ranges::max_element(masks, {}, count_mask_samples) - masks.begin())};
  stage.serialized_config = {
      has_signal_masks ? serialize_values(extract_signal_masks(dictionary, fullest_signal))
                       : serialize_values(dictionary),
      serialize_values(pass.limits)};
  stage.key = compute_hash(stage.serialized_config, batches.empty() ? 0 : batches[0].size());
  stage.key = compute_hash(to_byte_view(signals.get_cells()), stage.key);
  stage.key = compute_hash(to_byte_view(dictionary.gram.get_cells()), stage.key);
  const double threads = get_thread_count();
  stage.serialized_config.push_back(
      serialize_values(seconds.current * threads * fraction,
                       seconds.remaining * threads + seconds.current * threads * (1 - fraction)));
  stage.progress_fraction = fraction;
  for (const auto& batch : batches) stage.tasks.push_back({static_cast<double>(batch.size())});
  // With a threshold, the strongest batches come first, and they select the most atoms.
  stage.in_order = pass.limits.threshold > 0;
  stage.make_input = [&](Index batch) {
    Payload input(1);
    for (const int signal : batches[batch]) input[0] += to_byte_view(signals.get_row(signal));
    if (has_signal_masks) {
      input.push_back(serialize_values(extract_signal_masks(dictionary, batches[batch])));
    }
    return input;
  };
  stage.merge = [&](Index batch, const Payload& payload) {
    const auto batch_outcomes = deserialize_as<std::vector<OmpOutcome>>(payload.at(0));
    const std::vector<int>& subset = batches[batch];
    for (std::size_t i = 0; i < subset.size(); ++i) outcomes[subset[i]] = batch_outcomes.at(i);
    for (const auto& [atom, signal, amplitude] : to_value_span<SolutionEntry>(payload.at(1))) {
      solution.data()[layout.get_offset(atom, subset[signal])] = amplitude;
    }
  };
  executor.run_stage(stage, progress);
  result.solution = std::move(solution);
  result.outcomes.push_back(std::move(outcomes));
}

/// Implements `solve_omp` for signals on the host.
OmpResult solve_host_signals(const ComplexMatrix& signals, std::span<const OmpPass> passes,
                             runtime::CpuSeconds seconds, runtime::StageExecutor& executor,
                             Progress& progress) {
  const runtime::DeviceChoice choice = executor.get_devices().choose_device(seconds);
  if (executor.find_direct_device(choice, progress) != nullptr) {
    return executor.get_devices().run_step(seconds, progress, [&](Device& device) {
      return device.get_sar_kernels().solve_omp(signals, passes, progress);
    });
  }
  const bool for_gpus = choice.use_gpu && executor.has_gpus();
  const Stopwatch stopwatch;
  OmpResult result;
  for (const OmpPass& pass : passes) {
    run_distributed_pass(executor, result.outcomes.empty() ? signals : result.solution, pass,
                         seconds, for_gpus, 1 / static_cast<double>(passes.size()), result,
                         progress);
  }
  result.device_seconds = stopwatch.get_seconds();
  return result;
}

}  // namespace

DeviceOmpResult solve_omp(const DeviceSamples& signals, std::span<const OmpPass> passes,
                          runtime::CpuSeconds seconds, runtime::StageExecutor& executor,
                          Progress& progress) {
  if (signals.get_gpu() == nullptr) {
    return wrap_omp_result(
        solve_host_signals(signals.get_host(), passes, seconds, executor, progress));
  }
  DeviceOmpResult result = signals.get_gpu()->solve_device_omp(signals, passes);
  progress.report_progress(1);
  return result;
}

runtime::StageFactories get_omp_stage_factories() { return {{omp_stage_kind, open_omp_stage}}; }

}  // namespace tessar::sar
