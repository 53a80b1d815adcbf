// Tests the choice of devices and the fallback to the CPU, with emulated GPUs.
#include "runtime/device_selector.hpp"

#include <gtest/gtest.h>

#include "cpu/cpu_backend.hpp"
#include "cuda/gpu_device.hpp"
#include "emulator/emulated_runtime.hpp"

namespace tessar::runtime {
namespace {

/// A `Progress` that records the notes reported to it.
struct NoteRecorder : Progress {
  void report_note(std::string_view text) override { notes.emplace_back(text); }

  std::vector<std::string> notes;
};

/// A fixture that makes selectors with emulated GPUs, and counts their device-count queries.
class DeviceSelectorTest : public testing::Test {
 protected:
  using Kind = DeviceRequest::Kind;
  using Names = std::vector<std::string>;

  DeviceSelector make_selector(DeviceRequest request, int gpu_count = 1) {
    const auto open_device = [](int ordinal) {
      auto properties = emulator::get_small_gpu();
      properties.ordinal = ordinal;
      return cuda::make_device(emulator::make_runtime(properties, emulator::Order::ascending));
    };
    const auto count_devices = [this, gpu_count] {
      ++driver_call_count;
      if (gpu_count == 0) throw DeviceError("no CUDA device");
      return gpu_count;
    };
    return {request, cpu::make_device(), {open_device, count_devices}};
  }

  /// Runs a step whose estimated CPU time is `startup_count` times a GPU's start-up time. Returns
  /// the name of the device that ran it.
  std::string run_step(DeviceSelector& devices, double startup_count) {
    return devices.run_step({startup_count * cuda::startup_seconds}, progress,
                            [](const Device& device) { return device.get_name(); });
  }

  /// Runs a long step that throws `kind` on a GPU, and returns the device that completes it.
  std::string run_failing_step(DeviceSelector& devices, ErrorKind kind) {
    return devices.run_step({1000}, progress, [kind](const Device& device) {
      if (device.get_name() != "cpu") throw_error(kind, "out of memory");
      return device.get_name();
    });
  }

  /// Returns the names of the devices that `request` opens on a machine with three GPUs.
  Names open_three_gpus(DeviceRequest request, double gpu_seconds = 0) {
    DeviceSelector devices = make_selector(request, 3);
    Names names;
    for (const Device* device : devices.open_devices({true, gpu_seconds}, progress)) {
      names.push_back(device->get_name());
    }
    return names;
  }

  int driver_call_count = 0;
  NoteRecorder progress;
};

TEST_F(DeviceSelectorTest, DriverIsNotLoadedUntilAccumulatedWorkExceedsStartup) {
  DeviceSelector devices = make_selector({Kind::automatic});
  EXPECT_EQ(run_step(devices, 0.6), "cpu");
  EXPECT_EQ(driver_call_count, 0);
  EXPECT_EQ(run_step(devices, 0.6), "cuda:0");
  EXPECT_EQ(devices.get_default_device().get_name(), "cpu");
}

TEST_F(DeviceSelectorTest, FasterDeviceIncludesStartupUntilAGpuIsOpen) {
  DeviceSelector devices = make_selector({Kind::automatic});
  const auto estimate_cost = [] { return CostEstimate{cuda::startup_seconds, 0.01, 0.01}; };
  EXPECT_FALSE(devices.choose_faster_device(estimate_cost).use_gpu);
  devices.open_devices({true}, progress);
  EXPECT_TRUE(devices.choose_faster_device(estimate_cost).use_gpu);
}

TEST_F(DeviceSelectorTest, AutoQueriesAMissingGpuOnceWithoutANote) {
  DeviceSelector devices = make_selector({Kind::automatic}, 0);
  EXPECT_EQ(run_step(devices, 100), "cpu");
  EXPECT_EQ(run_step(devices, 100), "cpu");
  EXPECT_EQ(driver_call_count, 1);
  EXPECT_TRUE(progress.notes.empty());
}

TEST_F(DeviceSelectorTest, OnlyADeviceErrorUnderAutoFallsBack) {
  DeviceSelector required = make_selector({Kind::cuda});
  EXPECT_THROW(run_failing_step(required, ErrorKind::device), DeviceError);
  DeviceSelector automatic = make_selector({Kind::automatic});
  EXPECT_THROW(run_failing_step(automatic, ErrorKind::io), IoError);
  EXPECT_EQ(run_failing_step(automatic, ErrorKind::device), "cpu");
  EXPECT_EQ(run_step(automatic, 100), "cpu");
  EXPECT_EQ(progress.notes, Names{"falling back to the CPU: out of memory"});
}

TEST_F(DeviceSelectorTest, ExplicitRequestOverridesEstimates) {
  DeviceSelector devices = make_selector({Kind::cpu});
  EXPECT_EQ(run_step(devices, 100), "cpu");
  EXPECT_EQ(make_selector({Kind::cuda}).get_default_device().get_name(), "cuda:0");
  EXPECT_THROW(make_selector({Kind::cuda}, 0), DeviceError);
}

TEST_F(DeviceSelectorTest, RanksOnOneMachineDivideItsGpus) {
  EXPECT_EQ(open_three_gpus({Kind::cuda}), (Names{"cuda:0", "cuda:1", "cuda:2"}));
  EXPECT_EQ(open_three_gpus({Kind::cuda, {}, 0, 2}), (Names{"cuda:0", "cuda:2"}));
  EXPECT_EQ(open_three_gpus({Kind::cuda, {}, 1, 2}), Names{"cuda:1"});
  EXPECT_EQ(open_three_gpus({Kind::cuda, {}, 4, 5}), Names{"cuda:1"});
  EXPECT_EQ(open_three_gpus({Kind::cuda, 2, 0, 2}), Names{"cuda:2"});
}

TEST_F(DeviceSelectorTest, AutoOpensOnlyGpusThatRepayTheirStartup) {
  EXPECT_EQ(open_three_gpus({Kind::automatic}, cuda::startup_seconds).size(), 1);
  EXPECT_EQ(open_three_gpus({Kind::automatic}, 5 * cuda::startup_seconds).size(), 2);
  EXPECT_EQ(open_three_gpus({Kind::automatic}, 1000).size(), 3);
}

}  // namespace
}  // namespace tessar::runtime
