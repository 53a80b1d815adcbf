// Tests stages on several emulated GPUs, and on a second rank that runs in this process.
#include "runtime/stage_executor.hpp"

#include <gtest/gtest.h>

#include <random>

#include "cpu/cpu_backend.hpp"
#include "cpu/sar/dictionaries.hpp"
#include "cuda/gpu_device.hpp"
#include "emulator/emulated_runtime.hpp"
#include "runtime/rank_executor.hpp"
#include "runtime/rank_group.hpp"
#include "sar/omp/omp_stage.hpp"
#include "support/cells.hpp"

namespace tessar::runtime {
namespace {

/// Returns a selector with emulated GPUs. The GPU `failing_ordinal` has too little shared memory
/// for any OMP kernel.
DeviceSelector make_gpus(DeviceRequest::Kind kind, int gpu_count, int failing_ordinal = -1) {
  const auto open_device = [failing_ordinal](int ordinal) {
    auto properties = emulator::get_small_gpu();
    properties.ordinal = ordinal;
    if (ordinal == failing_ordinal) properties.shared_bytes_per_block = 100;
    return cuda::make_device(emulator::make_runtime(properties, emulator::Order::ascending));
  };
  return {{kind}, cpu::make_device(), {open_device, [gpu_count] { return gpu_count; }}};
}

/// A fixture that solves 1,100 random signals, each with its own mask, by OMP on a given executor.
class DistributedOmp : public testing::Test {
 protected:
  using Kind = DeviceRequest::Kind;

  DistributedOmp() {
    std::mt19937_64 rng(3);
    std::normal_distribution<float> normal;
    Mask masks(signals.get_shape());
    for (Index cell = 0; cell < signals.get_shape().count_cells(); ++cell) {
      masks.data()[cell] = cell % 16 == 0 || rng() % 4 != 0 ? 1 : 0;
      if (masks.data()[cell] != 0) signals.data()[cell] = {normal(rng), normal(rng)};
    }
    dictionary = cpu::make_fourier_dictionary(masks);
  }

  OmpResult solve_signals(StageExecutor& executor) {
    const OmpPass pass{&dictionary, {2}, true, true};
    return download_omp_result(
        sar::solve_omp(DeviceSamples::borrow(signals), {&pass, 1}, {1000}, executor, progress));
  }

  ComplexMatrix signals{{1100, 16}};
  Dictionary dictionary;
  Progress progress;
};

TEST_F(DistributedOmp, ThreeGpusMatchOne) {
  StageExecutor one(make_gpus(Kind::cuda, 1));
  StageExecutor three(make_gpus(Kind::cuda, 3));
  const OmpResult expected = solve_signals(one);
  const OmpResult actual = solve_signals(three);
  EXPECT_TRUE(std::ranges::equal(actual.solution.get_cells(), expected.solution.get_cells()));
  EXPECT_TRUE(std::ranges::equal(actual.outcomes[0], expected.outcomes[0], {}, &OmpOutcome::atoms,
                                 &OmpOutcome::atoms));
  EXPECT_EQ(three.get_worker_records().size(), 3);
  EXPECT_EQ(three.get_shard_counts().computed, 3);
}

TEST_F(DistributedOmp, FailingGpuFallsBackToCpuOnlyUnderAuto) {
  StageExecutor required(make_gpus(Kind::cuda, 2, 0));
  EXPECT_THROW(solve_signals(required), DeviceError);

  StageExecutor automatic(make_gpus(Kind::automatic, 2, 0));
  StageExecutor cpu_only(make_gpus(Kind::cpu, 0));
  ComplexMatrix difference = solve_signals(automatic).solution;
  subtract_matrix(difference, solve_signals(cpu_only).solution);
  EXPECT_LT(compute_energy(difference), 1e-6);
  EXPECT_EQ(automatic.get_devices().get_active_device().get_name(), "cpu");
}

TEST(StageExecutor, TwoGpusMatchCpuForWindowsAndStatistics) {
  constexpr Shape shape{70, 600};
  ExpressionHarness harness(shape);
  Cells cells;
  std::mt19937_64 rng(1);
  for (Index i = 0; i < shape.count_cells(); ++i) {
    cells.push_back(i % 97 == 0 ? Cell{} : Cell(rng() % 1000));
  }
  harness.add_layer("a", {CellType::u16}, cells, 65535);
  harness.memory = MemoryLimit(400'000);
  const std::vector<std::string> expressions{
      "focal_max(a, square(1)) - global_percentile(a, 40) / global_mean(a)"};
  const Cells expected = harness.evaluate_expressions(cpu::make_device(), expressions)[0].cells;
  StageExecutor executor(make_gpus(DeviceRequest::Kind::cuda, 2));
  EXPECT_EQ(harness.evaluate_expressions(executor, expressions)[0].cells, expected);
  const std::vector<WorkerRecord> records = executor.get_worker_records();
  ASSERT_EQ(records.size(), 2);
  EXPECT_GT(records[0].shard_count, 0);
  EXPECT_GT(records[1].shard_count, 0);
}

/// A fake group of two ranks in this process. Rank 0 only coordinates, and rank 1 runs the stages
/// that `factory` opens.
class TwoRanks final : public RankGroup {
 public:
  explicit TwoRanks(StageFactory factory) : factory_(std::move(factory)) {
    members_[0].resources.runs_tasks = false;
    members_.push_back({Member::State::active});
  }

  void send_message(const Message& message) override {
    if (const auto* open = std::get_if<OpenStage>(&message.header)) {
      worker_.open_stage(open->stage, factory_, message.body);
    }
    if (const auto* task = std::get_if<RunTask>(&message.header)) {
      worker_.start_task(*task, nullptr);
    }
  }

 private:
  StageFactory factory_;
  DeviceSelector devices_{{DeviceRequest::Kind::cpu}, cpu::make_device()};
  // Forwards only a reply's header and body, without its exception object, as MPI does.
  RankExecutor worker_{devices_, {}, 1, [this](Message reply) {
                         enqueue_local_message({1, std::move(reply.header), reply.body});
                       }};
};

TEST(StageExecutor, ErrorKeepsItsKindAcrossRanks) {
  for (const ErrorKind kind :
       {ErrorKind::general, ErrorKind::usage, ErrorKind::io, ErrorKind::memory}) {
    TwoRanks ranks([kind](const Payload& /*config*/, const WorkerContext& context) {
      const auto fail_task = [kind](Index, const Payload&) -> Payload {
        throw_error(kind, "failed");
      };
      return OpenedStage{{{&context.devices.get_cpu(), 1, fail_task}}, {true}};
    });
    StageExecutor executor(make_gpus(DeviceRequest::Kind::cpu, 0), {}, &ranks);
    Progress progress;
    try {
      executor.run_stage({.tasks = {{.requires_local_input = true}}}, progress);
      ADD_FAILURE() << "no exception";
    } catch (const Error& error) {
      EXPECT_EQ(error.get_kind(), kind);
      EXPECT_STREQ(error.what(), "rank 1: failed");
    }
  }
}

}  // namespace
}  // namespace tessar::runtime
