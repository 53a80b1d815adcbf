#include "emulator/emulated_stream.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

#include "core/stopwatch.hpp"
#include "emulator/generated_kernels.hpp"

namespace tessar::emulator {

/// The work and the memory of a graph.
struct EmulatedStream::Recording {
  struct Node {
    std::function<void()> work;
    std::size_t Traffic::* counter;
    std::size_t amount;
  };

  std::vector<Node> nodes;
  std::list<GuardedBytes> memory;
  std::set<void*> unreleased;
};

struct EmulatedStream::EmulatedGraph final : cuda::Graph {
  std::shared_ptr<const Recording> recording;
};

WorkQueue& get_default_queue() {
  static WorkQueue queue;
  return queue;
}

// Work that is still queued may refer to host memory that a failed job has freed.
EmulatedStream::~EmulatedStream() { queue_->discard_all(); }

void EmulatedStream::enqueue_work(std::function<void()> work, std::size_t Traffic::* counter,
                                  std::size_t amount) {
  if (recording_) return recording_->nodes.push_back({std::move(work), counter, amount});
  record_traffic(counter, amount);
  queue_->add_work(std::move(work));
}

void EmulatedStream::require_no_capture(const char* action) const {
  if (recording_) throw std::logic_error(fmt::format("a graph cannot capture {}", action));
}

void EmulatedStream::enqueue_launch(std::function<void()> work) {
  enqueue_work(std::move(work), &Traffic::launches, 1);
}

void EmulatedStream::upload_pageable(void* device, const void* host, std::size_t bytes) {
  require_no_capture("an upload from pageable memory");
  enqueue_work(
      [device, staged = std::string(static_cast<const char*>(host), bytes)] {
        std::ranges::copy(staged, static_cast<char*>(device));
      },
      &Traffic::bytes_to_device, bytes);
}

void* EmulatedStream::allocate_pooled(std::size_t bytes) {
  if (!recording_) return pool_.allocate_block(bytes, queue_);
  check_allocation_failure();
  record_traffic(&Traffic::allocations);
  void* device =
      *recording_->unreleased.insert(recording_->memory.emplace_back(bytes).data()).first;
  fill_bytes(device, 0xFF, bytes);
  return device;
}

void EmulatedStream::release_pooled(void* device) noexcept {
  if (!recording_) return pool_.release_block(device, queue_);
  EXPECT_EQ(recording_->unreleased.erase(device), 1U) << "a graph releases memory from outside";
}

void EmulatedStream::copy_bytes(void* target, const void* source, std::size_t bytes) {
  const bool is_from_device = pool_.contains_address(source);
  const bool is_to_device = pool_.contains_address(target);
  enqueue_work([=] { std::memcpy(target, source, bytes); },
               is_from_device == is_to_device ? &Traffic::bytes_within_device
               : is_to_device                 ? &Traffic::bytes_to_device
                                              : &Traffic::bytes_to_host,
               bytes);
}

void EmulatedStream::fill_bytes(void* device, std::uint8_t value, std::size_t bytes) {
  if (bytes > 0) enqueue_work([=] { std::memset(device, value, bytes); }, &Traffic::launches, 0);
}

std::unique_ptr<cuda::Graph> EmulatedStream::capture_graph(const std::function<void()>& add_work) {
  require_no_capture("another graph");
  auto graph = std::make_unique<EmulatedGraph>();
  graph->recording = recording_ = std::make_shared<Recording>();
  try {
    add_work();
  } catch (...) {
    recording_.reset();
    throw;
  }
  recording_.reset();
  EXPECT_TRUE(graph->recording->unreleased.empty()) << "memory outlives its graph's capture";
  return graph;
}

void EmulatedStream::launch_graph(const cuda::Graph& graph) {
  require_no_capture("another graph");
  const auto recording = dynamic_cast<const EmulatedGraph&>(graph).recording;
  for (const auto& [work, counter, amount] : recording->nodes) {
    if (counter != &Traffic::launches) record_traffic(counter, amount);
  }
  enqueue_launch([recording] {
    for (const Recording::Node& node : recording->nodes) node.work();
    EXPECT_TRUE(std::ranges::all_of(recording->memory, &GuardedBytes::has_intact_guards))
        << "a write outside device memory";
  });
}

void EmulatedStream::order_after_stream(std::uintptr_t /*external*/) {
  require_no_capture("a dependency on the caller's stream");
  queue_->add_work([position = get_default_queue().get_end_position()] {
    get_default_queue().run_until(position);
  });
}

void EmulatedStream::order_before_stream(std::uintptr_t /*external*/) noexcept {
  get_default_queue().add_work(
      [queue = queue_, position = queue_->get_end_position()] { queue->run_until(position); });
}

void EmulatedStream::wait_until_idle() {
  require_no_capture("a wait");
  record_traffic(&Traffic::waits);
  queue_->run_all();
}

double EmulatedStream::measure_seconds(const std::function<void()>& add_work) {
  const Stopwatch watch;
  add_work();
  wait_until_idle();
  return watch.get_seconds();
}

void EmulatedStream::launch_untyped(const void* kernel, cuda::Grid grid,
                                    std::span<const std::byte> arguments) {
  constexpr std::size_t max_argument_bytes = 4096;
  const auto* host_kernel = static_cast<const cuda::HostKernel*>(kernel);
  if (grid.blocks < 1 || grid.threads > host_kernel->max_threads ||
      grid.shared_bytes > max_shared_bytes_ || arguments.size() > max_argument_bytes) {
    throw std::logic_error("the grid is empty, or exceeds the limits of the kernel or the GPU");
  }
  enqueue_launch([=, order = order_, stored = std::vector(arguments.begin(), arguments.end())] {
    run_grid(*host_kernel, grid, order, stored.data());
  });
}

}  // namespace tessar::emulator
