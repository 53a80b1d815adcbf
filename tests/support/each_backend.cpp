#include "support/each_backend.hpp"

#include <cstdlib>

#include "compute/cuda_backend.hpp"
#include "core/error.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/simd/instruction_sets.hpp"
#include "cuda/gpu_device.hpp"
#include "emulator/emulated_runtime.hpp"

namespace tessar {

std::vector<std::string> EachBackend::list_backend_names() {
  std::vector<std::string> names = cpu::list_instruction_sets();
  names.insert(names.end(), {"emulated_large", "emulated_small", "gpu"});
  return names;
}

void EachBackend::SetUp() {
  using namespace emulator;  // NOLINT(*-using-namespace)
  if (GetParam() == "emulated_large") {
    device_ = cuda::make_device(make_runtime(get_large_gpu(), Order::ascending));
  } else if (GetParam() == "emulated_small") {
    device_ = cuda::make_device(make_runtime(get_small_gpu(), Order::descending));
  } else if (GetParam() == "gpu") {
    try {
      device_ = cuda::open_device(0);
    } catch (const Error& error) {
      if (std::getenv("TESSAR_REQUIRE_GPU") != nullptr) throw;  // NOLINT(concurrency-mt-unsafe)
      GTEST_SKIP() << error.what();
    }
  } else {
    cpu::select_instruction_set(GetParam());
    device_ = cpu::make_device();
    ASSERT_EQ(device_->get_description(), GetParam());
  }
}

void EachBackend::TearDown() {
  device_.reset();
  cpu::select_instruction_set(cpu::list_instruction_sets().front());
}

}  // namespace tessar
