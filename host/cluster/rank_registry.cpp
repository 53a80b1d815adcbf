#include "cluster/rank_registry.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "cluster/resources.hpp"
#include "core/stopwatch.hpp"
#include "core/text.hpp"

namespace tessar::cluster {
namespace {

/// Returns the advice that ends an error about ranks with different jobs.
std::string describe_no_cluster() {
  return option_reference("no-cluster") + " runs a separate job on each rank";
}

}  // namespace

RankRegistry::RankRegistry(World world, std::uint64_t options_hash, std::optional<int> thread_count,
                           bool runs_tasks)
    : options_hash_(options_hash) {
  // `detect_resources` reads the environment, so call it before MPI's thread starts to modify that.
  members_[0].resources = detect_resources(thread_count, runs_tasks);
  members_.resize(world.rank_count);
  service_ = &MessageService::start_service(world, inbox_);
}

std::string RankRegistry::describe_ranks(const std::vector<int>& ranks) const {
  return describe_rank(ranks[0]) +
         (ranks.size() > 1 ? fmt::format(" and {} more", ranks.size() - 1) : "");
}

std::vector<int> RankRegistry::find_workers(const std::function<bool(int)>& predicate) const {
  return std::views::iota(1, static_cast<int>(members_.size())) | std::views::filter(predicate) |
         std::ranges::to<std::vector>();
}

void RankRegistry::wait_for_workers(double timeout_seconds,
                                    const std::function<bool(int)>& is_pending) {
  for (const Stopwatch stopwatch;
       stopwatch.get_seconds() < timeout_seconds && !find_workers(is_pending).empty();) {
    for (double poll_seconds = 0.05; receive_message(poll_seconds);) poll_seconds = 0;
  }
}

void RankRegistry::register_rank(int rank, const runtime::JoinRequest& request) {
  members_[rank].state = State::active;
  members_[rank].resources = request.resources;
  if (has_released_) return;
  if (request.version != TESSAR_VERSION) {
    throw Error("{} has Tessar {}, and rank 0 has " TESSAR_VERSION, describe_rank(rank),
                request.version);
  }
  if (request.options_hash != options_hash_) {
    throw UsageError("the command line of {} differs from that of rank 0; {}", describe_rank(rank),
                     describe_no_cluster());
  }
  unassigned_ranks_.push_back(rank);
  if (has_gathered_) send_assignments();
}

void RankRegistry::send_assignments() {
  std::vector resources(members_.size(), runtime::RankResources{.runs_tasks = false});
  for (std::size_t rank = 0; rank < members_.size(); ++rank) {
    if (members_[rank].state == State::active) resources[rank] = members_[rank].resources;
  }
  const auto assignments = assign_resources(resources);
  if (!std::exchange(has_gathered_, true)) members_[0].assignment = assignments[0];
  for (const int rank : std::exchange(unassigned_ranks_, {})) {
    members_[rank].assignment = assignments[rank];
    send_message({rank, assignments[rank]});
    if (input_files_) send_message({rank, runtime::CheckInputs{*input_files_}});
  }
}

runtime::ResourceAssignment RankRegistry::gather_ranks(Progress& progress) {
  wait_for_workers(heartbeat_timeout_seconds / 2.0,
                   [&](int rank) { return members_[rank].state == State::pending; });
  send_assignments();
  const std::vector resources(std::from_range, std::views::transform(members_, &Member::resources));
  if (const int idle_count = count_idle_cores(resources); idle_count > 0) {
    progress.report_warning(
        fmt::format("mpirun's binding leaves {} idle; pass --bind-to none to mpirun",
                    format_count(idle_count, "core")));
  }
  return members_[0].assignment;
}

void RankRegistry::verify_inputs(int rank, const runtime::InputCheckResult& result) {
  if (!input_files_ || has_released_) return;
  const std::vector<io::FileStatus>& files = *input_files_;
  std::optional<std::size_t> different_file = result.resized_file;
  for (const auto& [i, hash] : result.content_hashes) {
    if (!content_hashes_.contains(i)) content_hashes_[i] = io::hash_file(files.at(i).path);
    if (content_hashes_[i] != hash) different_file = i;
  }
  if (different_file) {
    throw Error("the input {} has different contents on {} and on rank 0; {}",
                files.at(*different_file).path, describe_rank(rank), describe_no_cluster());
  }
  missing_paths_[rank] = result.missing_file ? files.at(*result.missing_file).path : "";
}

void RankRegistry::check_inputs(const std::vector<io::FileStatus>& files, Progress& progress) {
  input_files_ = files;
  const auto is_active = [&](int rank) { return members_[rank].state == State::active; };
  for (const int rank : find_workers(is_active)) send_message({rank, runtime::CheckInputs{files}});
  wait_for_workers(3, [&](int rank) { return is_active(rank) && !missing_paths_.contains(rank); });
  const std::vector<int> ranks = find_workers(
      [&](int rank) { return missing_paths_.contains(rank) && !missing_paths_[rank].empty(); });
  if (ranks.empty()) return;
  progress.report_note(fmt::format("{} cannot see {}, so the coordinator sends the input data",
                                   describe_ranks(ranks), missing_paths_[ranks[0]]));
}

std::optional<runtime::Message> RankRegistry::receive_message(double timeout_seconds) {
  std::optional<runtime::Message> message = inbox_->pop(timeout_seconds);
  if (!message) return message;
  const int rank = message->rank;
  const runtime::MessageHeader& header = message->header;
  const auto* failure = std::get_if<runtime::Failure>(&header);
  if (failure != nullptr && failure->stage == 0 && message->error && !has_released_) {
    for (Member& member : std::span(members_).subspan(1)) member.state = State::lost;
    std::rethrow_exception(message->error);
  }
  if (const auto* join = std::get_if<runtime::JoinRequest>(&header)) register_rank(rank, *join);
  if (const auto* result = std::get_if<runtime::InputCheckResult>(&header)) {
    verify_inputs(rank, *result);
  }
  State& state = members_[rank].state;
  if (std::holds_alternative<runtime::Shutdown>(header)) state = State::finished;
  if (std::holds_alternative<runtime::RankLost>(header) && state != State::finished) {
    state = State::lost;
  }
  return message;
}

void RankRegistry::release_workers() {
  if (std::exchange(has_released_, true)) return;
  for (int rank = 1; rank < std::ssize(members_); ++rank) send_message({rank, runtime::Shutdown{}});
  wait_for_workers(2, [&](int rank) { return members_[rank].state < State::lost; });
  for (Member& member : std::span(members_).subspan(1)) {
    if (member.state != State::finished) member.state = State::lost;
  }
}

void RankRegistry::finish_job(Progress& progress) {
  release_workers();
  const auto lost = find_workers([&](int rank) { return members_[rank].state == State::lost; });
  if (lost.empty()) return;
  progress.report_warning(
      fmt::format("{} stopped responding; the other ranks ran its tasks", describe_ranks(lost)));
}

bool RankRegistry::has_clean_shutdown() const {
  return std::ranges::count(members_, State::finished, &Member::state) + 1 == std::ssize(members_);
}

void RankRegistry::finalize_transport(int exit_status) {
  release_workers();
  service_->stop_service(has_clean_shutdown(), exit_status);
}

}  // namespace tessar::cluster
