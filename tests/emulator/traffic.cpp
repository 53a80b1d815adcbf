#include "emulator/traffic.hpp"

#include <atomic>

namespace tessar::emulator {
namespace {

Traffic& get_running_traffic() {
  static Traffic traffic;
  return traffic;
}

}  // namespace

Traffic count_traffic(const std::function<void()>& function) {
  get_running_traffic() = {};
  function();
  return get_running_traffic();
}

void record_traffic(std::size_t Traffic::* counter, std::size_t amount) {
  std::atomic_ref(get_running_traffic().*counter) += amount;
}

}  // namespace tessar::emulator
