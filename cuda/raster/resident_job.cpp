#include "cuda/raster/resident_job.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "cuda/raster/region_launcher.hpp"
#include "cuda/raster/statistics_launcher.hpp"

namespace tessar::cuda {
namespace {

template <class Byte>
std::vector<cell::View> to_kernel_views(std::span<const BasicPlaneView<Byte>> arrays) {
  std::vector<cell::View> views;
  views.reserve(arrays.size());
  for (const BasicPlaneView<Byte>& array : arrays) {
    // NOLINTNEXTLINE(*-const-cast): kernels only read their inputs
    auto* origin = const_cast<char*>(reinterpret_cast<const char*>(array.cells));
    views.push_back({origin, array.row_stride, array.column_stride});
  }
  return views;
}

/// A compiled job. Its status is an array of words that is read after the last kernel: the
/// exception counts, and then one word for each way in which the job can fail.
class GpuResidentKernel final : public ResidentKernel {
 public:
  GpuResidentKernel(Runtime& runtime, const ResidentJob& job)
      : runtime_(runtime), parameters_(runtime, job.parameter_count), result_(runtime, job.result) {
    inspect_pass(job.result);
    for (const auto& step : job.steps) {
      std::visit([this](const auto& typed) { add_step(typed); }, step);
    }
    if (!counts_exceptions_ && failure_messages_.empty()) return;
    status_ = DeviceArray<Word>(runtime, exception_kind_count + failure_messages_.size());
    host_status_ = runtime.allocate_pinned(status_.size() * sizeof(Word));
  }

  ExceptionCounts evaluate_job(std::span<const ConstPlaneView> arrays,
                               std::span<const PlaneView> outputs,
                               std::uintptr_t caller_stream) override {
    Stream& stream = runtime_.get_stream();
    {
      const CallerStreamScope scope(stream, caller_stream);
      if (host_status_) status_.fill_zero();
      JobMemory memory{.arrays = to_kernel_views(arrays),
                       .parameters = parameters_.data(),
                       .exception_counts = status_.data()};
      for (const auto& enqueue_step : steps_) enqueue_step(memory);
      result_.enqueue_pass(memory, to_kernel_views(outputs));
    }
    ExceptionCounts counts{};
    if (!host_status_) return counts;
    stream.copy_bytes(host_status_.get(), status_.data(), status_.size() * sizeof(Word));
    stream.wait_until_idle();
    const std::span status(reinterpret_cast<const Word*>(host_status_.get()), status_.size());
    for (std::size_t i = 0; i < failure_messages_.size(); ++i) {
      if (status[exception_kind_count + i] != 0) throw Error("{}", failure_messages_[i]);
    }
    std::ranges::copy(status.first(exception_kind_count), counts.begin());
    return counts;
  }

 private:
  using Word = ExceptionCounts::value_type;
  static constexpr std::size_t exception_kind_count = ExceptionCounts{}.size();

  void inspect_pass(const ResidentPass& pass) {
    counts_exceptions_ =
        counts_exceptions_ ||
        std::ranges::any_of(pass.plan.stages, counts_exceptions, &PlanStage::program);
  }

  /// Returns the index of a new status word, which makes the job fail with `message` if it is set.
  std::size_t add_failure(std::string message) {
    failure_messages_.push_back(std::move(message));
    return exception_kind_count + failure_messages_.size() - 1;
  }

  void add_step(const StatisticsStep& step) {
    inspect_pass(step.cells);
    const bool has_otsu = std::ranges::contains(step.requests, statistics::Kind::otsu,
                                                &StatisticsStep::Request::kind);
    steps_.emplace_back(
        [this, launcher = StatisticsLauncher(runtime_, step),
         word = has_otsu ? add_failure(infinite_otsu_message) : 0](const JobMemory& memory) {
          launcher.enqueue_step(memory, status_.data() + word);
        });
  }

  void add_step(const RegionStep& step) {
    for (const ResidentPass& operand : step.operands) inspect_pass(operand);
    steps_.emplace_back([launcher = RegionLauncher(runtime_, step)](JobMemory& memory) {
      launcher.enqueue_step(memory);
    });
  }

  void add_step(const CheckStep& step) {
    inspect_pass(step.is_violated);
    steps_.emplace_back([this,
                         launcher = std::make_unique<PassLauncher>(runtime_, step.is_violated),
                         word = add_failure(step.message)](const JobMemory& memory) {
      launcher->enqueue_pass(memory, {{reinterpret_cast<char*>(status_.data() + word), 1, 1}});
    });
  }

  Runtime& runtime_;
  DeviceArray<double> parameters_;
  PassLauncher result_;
  std::vector<std::move_only_function<void(JobMemory&) const>> steps_;
  bool counts_exceptions_ = false;
  std::vector<std::string> failure_messages_;
  DeviceArray<Word> status_;                ///< Empty if the job has no status.
  std::shared_ptr<std::byte> host_status_;  ///< Null if the job has no status.
};

}  // namespace

std::unique_ptr<ResidentKernel> GpuResidentKernels::compile_job(const ResidentJob& job) {
  return std::make_unique<GpuResidentKernel>(runtime_, job);
}

}  // namespace tessar::cuda
