// Moves dictionaries and OMP results between the host and a GPU.
#include "compute/sar_accelerator.hpp"

#include <utility>

namespace tessar {

MatrixMemory& get_matrix_memory(SarAccelerator& gpu) { return gpu; }

GpuDictionary::GpuDictionary(SarAccelerator& gpu, const Dictionary& dictionary)
    : gram(DeviceSamples::borrow(dictionary.gram).share_with(&gpu)),
      mask_of_signal(DeviceMatrix<int>::from_values(&gpu, dictionary.mask_of_signal)),
      samples(DeviceMatrix<int>::from_values(&gpu, dictionary.samples)),
      inverse_norms(DeviceMatrix<float>::from_values(&gpu, dictionary.inverse_norms)) {}

OmpResult download_omp_result(DeviceOmpResult result) {
  OmpResult host{std::move(result.solution).to_host(), {}, result.device_seconds};
  for (const auto& outcomes : result.outcomes) host.outcomes.push_back(outcomes.to_vector());
  return host;
}

DeviceOmpResult wrap_omp_result(OmpResult result) {
  DeviceOmpResult wrapped{std::move(result.solution), {}, result.device_seconds};
  for (const auto& outcomes : result.outcomes) {
    wrapped.outcomes.push_back(DeviceMatrix<OmpOutcome>::from_values(nullptr, outcomes));
  }
  return wrapped;
}

}  // namespace tessar
