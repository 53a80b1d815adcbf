// The fixture of the conformance suites.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "compute/device.hpp"
#include "compute/sar_kernels.hpp"

namespace tessar {

/// Runs a test on every instruction set, on the block emulator in both thread orders, and on a GPU.
/// Without one the "gpu" cases are skipped, or fail if TESSAR_REQUIRE_GPU is set.
class EachBackend : public testing::TestWithParam<std::string> {
 public:
  static std::vector<std::string> list_backend_names();

 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] Device& get_device() const { return *device_; }
  [[nodiscard]] SarKernels& get_sar_kernels() const { return device_->get_sar_kernels(); }
  /// Transfers ownership of the back end's device to the caller.
  std::unique_ptr<Device> release_device() { return std::move(device_); }

 private:
  std::unique_ptr<Device> device_;
};

}  // namespace tessar

// NOLINTBEGIN(bugprone-macro-parentheses): Suite is a type's name
#define TESSAR_ON_EACH_BACKEND(Suite)                                                     \
  using Suite = EachBackend;                                                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(EachBackend::list_backend_names()), \
                           [](const auto& test) { return test.param; })
// NOLINTEND(bugprone-macro-parentheses)
