#include "runtime/scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tessar::runtime {
namespace {

/// Shorter delays are normal on a busy machine, and do not indicate a straggler.
constexpr double jitter_seconds = 0.02;

}  // namespace

// Each of the worker's slots queues enough tasks to cover two round trips to the coordinator.
bool Scheduler::Worker::has_queue_capacity() const {
  const double queue_depth =
      decayed_seconds > 0 ? std::clamp(2 * latency / task_seconds, 0.25, 8.0) : 0;
  return static_cast<double>(in_flight.size()) < concurrency * (1 + queue_depth);
}

double Scheduler::Worker::estimate_next_start(double now) const {
  return std::max(now + latency,
                  has_idle_slot() ? 0 : in_flight[in_flight.size() - concurrency].due_time);
}

Scheduler::Scheduler(std::vector<Task> tasks, bool in_order)
    : tasks_(std::move(tasks)), in_order_(in_order) {
  for (const Task& task : tasks_) unsent_size_ += task.done ? 0 : task.size;
}

double Scheduler::estimate_seconds(const Worker& worker, Index task) const {
  return worker.get_speed() > 0 ? tasks_[task].size / worker.get_speed() : 0;
}

void Scheduler::enqueue_task(Index task) {
  if (!tasks_[task].requires_local_input) waiting_.insert(make_key(task));
  for (const int index : partial_readers_) {
    if (is_local_task(index, task)) workers_[index].local_queue.insert(make_key(task));
  }
  has_new_tasks_ = true;
}

void Scheduler::release_tasks(Index end) {
  for (; released_count_ < std::min(end, std::ssize(tasks_)); ++released_count_) {
    if (!tasks_[released_count_].done) enqueue_task(released_count_);
  }
}

int Scheduler::add_worker(int concurrency, LocalTasks local_tasks) {
  const auto index = static_cast<int>(workers_.size());
  for (Index task = 0; local_tasks.has_all && task < std::ssize(tasks_); ++task) {
    if (tasks_[task].requires_local_input) local_tasks.indices.push_back(task);
  }
  Worker& worker = workers_.emplace_back(Worker{concurrency, std::move(local_tasks)});
  for (const Index task : worker.local_tasks.indices) {
    if (is_waiting(task)) worker.local_queue.insert(make_key(task));
  }
  if (!worker.local_tasks.indices.empty()) partial_readers_.push_back(index);
  changed_workers_.push_back(index);
  ++change_count_;
  total_concurrency_ += concurrency;
  return index;
}

void Scheduler::remove_worker(int index) {
  total_concurrency_ -= workers_[index].concurrency;
  std::erase(partial_readers_, index);
  starved_workers_.erase(index);
  for (const InFlightTask& entry : std::exchange(workers_[index], {}).in_flight) {
    const auto copies = copy_counts_.find(entry.task);
    if (copies == copy_counts_.end() || --copies->second > 0) continue;
    copy_counts_.erase(copies);
    unsent_size_ += tasks_[entry.task].size;
    enqueue_task(entry.task);
  }
  change_count_ = workers_.size();
}

bool Scheduler::finish_task(int index, Index task, double now, Timing timing) {
  Worker& worker = workers_[index];
  const auto entry = std::ranges::find(worker.in_flight, task, &InFlightTask::task);
  if (entry == worker.in_flight.end()) return false;
  constexpr double decay = 0.8;
  const double busy_seconds = std::max(timing.busy_seconds, 1e-7);
  const double history_weight = worker.decayed_seconds > 0 ? decay : 0;
  worker.latency = std::lerp(std::max(0.0, now - entry->sent_time - timing.elapsed_seconds),
                             worker.latency, history_weight);
  worker.task_seconds = std::lerp(busy_seconds, worker.task_seconds, history_weight);
  worker.decayed_size = decay * worker.decayed_size + tasks_[task].size;
  worker.decayed_seconds = decay * worker.decayed_seconds + busy_seconds;
  max_speed_ = std::max(max_speed_, worker.get_speed());

  const bool was_running = entry - worker.in_flight.begin() < worker.concurrency;
  worker.in_flight.erase(entry);
  for (Index i = 0; i < std::ssize(worker.in_flight); ++i) {
    InFlightTask& item = worker.in_flight[i];
    const Index previous = i - worker.concurrency;  // The task that it waits for, if not negative.
    if (previous >= 0) item.start_time = std::max(now, worker.in_flight[previous].due_time);
    if (previous == -1 && was_running) item.start_time = now;
    item.due_time = item.start_time + estimate_seconds(worker, item.task);
  }
  changed_workers_.push_back(index);
  ++change_count_;
  copy_counts_.erase(task);
  return !std::exchange(tasks_[task].done, true);
}

void Scheduler::estimate_finish_time(double now) {
  double remaining_size = unsent_size_;
  double rate = 0;
  double min_speed = 0;
  int unmeasured = 0;
  max_speed_ = 0;
  for (const Worker& worker : workers_) {
    const double speed = worker.get_speed();
    if (speed == 0) unmeasured += worker.concurrency;
    const auto overdue = [&](const InFlightTask& item) {
      return now - item.due_time > item.due_time - item.start_time + jitter_seconds;
    };
    if (speed == 0 || (!worker.in_flight.empty() && overdue(worker.in_flight[0]))) continue;
    for (const InFlightTask& item : worker.in_flight) {
      remaining_size += std::max(0.0, item.due_time - std::max(now, item.start_time)) * speed;
    }
    rate += worker.concurrency * speed;
    max_speed_ = std::max(max_speed_, speed);
    min_speed = min_speed > 0 ? std::min(min_speed, speed) : speed;
  }
  const double largest = waiting_.empty() ? 0 : tasks_[waiting_.begin()->second].size;
  const double total_rate = rate + unmeasured * min_speed;
  finish_time_ = now + (rate > 0 ? std::max(remaining_size / total_rate, largest / max_speed_) : 0);
  change_count_ = 0;
}

std::optional<Index> Scheduler::choose_task(Worker& worker, double now) {
  while (!worker.local_queue.empty()) {
    const Index task = worker.local_queue.extract(worker.local_queue.begin()).value().second;
    if (is_waiting(task)) return task;
  }
  if (waiting_.empty()) return std::nullopt;
  const Index first = waiting_.begin()->second;
  const Index last = in_order_ ? first : waiting_.rbegin()->second;
  const double speed = worker.get_speed();
  if (speed == 0) return last;
  if (worker.has_idle_slot() && speed >= 0.9 * max_speed_) return first;

  const double start = worker.estimate_next_start(now);
  const double max_size = (finish_time_ - start) * speed;
  if (!in_order_) {
    // Leave one of the largest tasks for each factor of two by which the fastest worker is faster.
    auto position = waiting_.begin();
    for (int i = 0; 1.5 * std::ldexp(speed, i) < max_speed_ && position->second != last; ++i) {
      ++position;
    }
    if (tasks_[position->second].size > max_size) position = waiting_.lower_bound({-max_size, 0});
    if (position != waiting_.end()) return position->second;
  }
  // Run past the stage's estimated end only if the fastest worker would not finish the task sooner.
  const double size = tasks_[last].size;
  const bool sooner =
      worker.has_idle_slot() && start + size / speed <= finish_time_ + size / max_speed_;
  return size <= max_size || sooner ? std::optional(last) : std::nullopt;
}

void Scheduler::start_task(int index, Index task, double now) {
  Worker& worker = workers_[index];
  const double start = worker.estimate_next_start(now);
  worker.in_flight.push_back({task, now, start, start + estimate_seconds(worker, task)});
  if (++copy_counts_[task] == 1) unsent_size_ -= tasks_[task].size;
  waiting_.erase(make_key(task));
  assignments_.push_back({index, task});
}

// Fills all idle slots first, fastest worker first, and only then the queues behind busy slots.
void Scheduler::fill_workers(std::vector<int> indices, double now) {
  std::ranges::stable_sort(indices, std::greater{},
                           [&](int index) { return workers_[index].get_speed(); });
  for (const auto can_accept : {&Worker::has_idle_slot, &Worker::has_queue_capacity}) {
    for (const int index : indices) {
      while ((workers_[index].*can_accept)()) {
        const std::optional<Index> task = choose_task(workers_[index], now);
        if (!task) break;
        start_task(index, *task, now);
      }
    }
  }
  for (const int index : indices) {
    if (workers_[index].has_queue_capacity()) {
      starved_workers_.insert(index);
    } else {
      starved_workers_.erase(index);
    }
  }
}

// A task that is overdue by t seconds is expected to need another t. The tasks of a stalled worker
// are thus reissued before the worker is known to be lost.
Scheduler::Delays Scheduler::estimate_delays(double now) const {
  std::map<Index, double> min_delays;
  for (const Worker& worker : workers_) {
    for (const InFlightTask& item : worker.in_flight) {
      if (tasks_[item.task].done) continue;
      const double delay = std::abs(item.due_time - now);
      double& min_delay = min_delays.try_emplace(item.task, delay).first->second;
      min_delay = std::min(min_delay, delay);
    }
  }
  Delays delays;
  for (const auto& [task, delay] : min_delays) delays.emplace(delay, task);
  return delays;
}

void Scheduler::reissue_late_tasks(double now) {
  std::vector<int> idle;
  std::ranges::copy_if(starved_workers_, std::back_inserter(idle),
                       [&](int index) { return workers_[index].has_idle_slot(); });
  if (idle.empty()) return;
  std::ranges::stable_sort(idle, std::greater{},
                           [&](int index) { return workers_[index].get_speed(); });
  auto delays = estimate_delays(now);
  for (const int index : idle) {
    const Worker& worker = workers_[index];
    const double speed = worker.get_speed() > 0 ? worker.get_speed() : max_speed_;
    constexpr int max_misses = 8;
    auto late = delays.begin();
    for (int missed = 0; missed < max_misses && late != delays.end() && worker.has_idle_slot();) {
      const auto [delay, task] = *late;
      const double duplicate_seconds = worker.latency + (speed > 0 ? tasks_[task].size / speed : 1);
      const bool is_faster = 1.25 * duplicate_seconds + jitter_seconds < delay &&
                             (!tasks_[task].requires_local_input || is_local_task(index, task)) &&
                             !std::ranges::contains(worker.in_flight, task, &InFlightTask::task);
      if (is_faster) start_task(index, task, now);
      reissued_count_ += is_faster ? 1 : 0;
      missed += is_faster ? 0 : 1;
      late = is_faster ? delays.erase(late) : std::next(late);
    }
  }
}

std::vector<Scheduler::Assignment> Scheduler::assign_tasks(double now) {
  // Full scans are rate-limited, to keep the cost per task independent of the worker count.
  const bool is_full_scan = now >= next_scan_time_;
  if (is_full_scan) next_scan_time_ = now + 4e-3 + 1e-4 * static_cast<double>(workers_.size());
  if (is_full_scan || 8 * change_count_ >= workers_.size()) estimate_finish_time(now);

  std::vector<int> indices = std::exchange(changed_workers_, {});
  if (is_full_scan || std::exchange(has_new_tasks_, false)) indices.append_range(starved_workers_);
  fill_workers(std::move(indices), now);
  if (is_full_scan) reissue_late_tasks(now);
  return std::exchange(assignments_, {});
}

std::optional<Index> Scheduler::find_unassignable_task() const {
  for (Index task = 0; task < std::ssize(tasks_); ++task) {
    const auto is_local = [&](int index) { return is_local_task(index, task); };
    if (tasks_[task].requires_local_input && !tasks_[task].done &&
        std::ranges::none_of(partial_readers_, is_local)) {
      return task;
    }
  }
  return std::nullopt;
}

}  // namespace tessar::runtime
