#include "runtime/stage_executor.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "runtime/rank_executor.hpp"
#include "runtime/rank_group.hpp"

namespace tessar::runtime {

StageExecutor::StageExecutor(DeviceSelector devices, const MemoryLimit& memory, RankGroup* ranks)
    : devices_(std::move(devices)), memory_(memory), ranks_(ranks) {}

StageExecutor::~StageExecutor() = default;

bool StageExecutor::is_distributed() const {
  return (ranks_ != nullptr && ranks_->get_members().size() > 1) || journal_ != nullptr;
}

Device* StageExecutor::find_direct_device(DeviceChoice choice, Progress& progress) {
  if (is_distributed()) return nullptr;
  const std::vector<Device*> devices = devices_.open_devices(choice, progress);
  return devices.size() == 1 ? devices[0] : nullptr;
}

bool StageExecutor::has_gpus() const {
  const auto has_gpu = [](const RankGroup::Member& member) { return member.resources.has_gpu; };
  return &devices_.get_active_device() != &devices_.get_cpu() ||
         (ranks_ != nullptr && std::ranges::any_of(ranks_->get_members(), has_gpu));
}

std::vector<WorkerRecord> StageExecutor::get_worker_records() const {
  std::vector<WorkerRecord> records;
  if (ranks_ == nullptr) return records;
  const auto& members = ranks_->get_members();
  for (int rank = 0; rank < std::ssize(members); ++rank) {
    const auto& [state, resources, assignment] = members[rank];
    const std::size_t first = records.size();
    for (auto entry = device_totals_.lower_bound({rank, ""});
         entry != device_totals_.end() && entry->first.first == rank; ++entry) {
      records.push_back(entry->second);
    }
    const bool is_listed = members.size() > 1 && resources.runs_tasks;
    if (is_listed && records.size() == first) records.emplace_back();
    for (WorkerRecord& record : std::span(records).subspan(first)) {
      record.rank = rank;
      record.host = resources.host;
      record.thread_count = rank == 0 ? get_thread_count() : assignment.thread_count;
      record.idle_seconds = std::max(0.0, stage_seconds_ - record.busy_seconds);
      record.is_lost = state == RankGroup::Member::State::lost;
    }
  }
  return records;
}

}  // namespace tessar::runtime
