// Emulates a GPU's streams and graphs.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cuda/runtime/runtime.hpp"
#include "emulator/emulated_memory.hpp"
#include "emulator/traffic.hpp"

namespace tessar::emulator {

/// Returns the emulated default stream, which stands for every stream of a caller's array library.
WorkQueue& get_default_queue();

/// An emulated CUDA stream. It runs its queued work only when it is waited for, so that a caller
/// that omits the wait reads NaNs.
class EmulatedStream final : public cuda::Stream {
 public:
  EmulatedStream(EmulatedPool& pool, std::size_t max_shared_bytes, Order order)
      : pool_(pool), max_shared_bytes_(max_shared_bytes), order_(order) {}
  EmulatedStream(const EmulatedStream&) = delete;
  EmulatedStream& operator=(const EmulatedStream&) = delete;
  ~EmulatedStream() override;

  /// Queues `work` as one kernel launch or library call.
  void enqueue_launch(std::function<void()> work);

  void* allocate_pooled(std::size_t bytes) override;
  void release_pooled(void* device) noexcept override;
  void copy_bytes(void* target, const void* source, std::size_t bytes) override;
  void upload_pageable(void* device, const void* host, std::size_t bytes) override;
  void fill_bytes(void* device, std::uint8_t value, std::size_t bytes) override;
  std::unique_ptr<cuda::Graph> capture_graph(const std::function<void()>& add_work) override;
  void launch_graph(const cuda::Graph& graph) override;
  void order_after_stream(std::uintptr_t external) override;
  void order_before_stream(std::uintptr_t external) noexcept override;
  void wait_until_idle() override;
  double measure_seconds(const std::function<void()>& add_work) override;

 private:
  struct Recording;
  struct EmulatedGraph;

  void launch_untyped(const void* kernel, cuda::Grid grid,
                      std::span<const std::byte> arguments) override;

  /// Adds `work` to the stream or to the graph being captured. Each time that it is queued,
  /// `amount` is added to `counter`.
  void enqueue_work(std::function<void()> work, std::size_t Traffic::* counter, std::size_t amount);

  /// Throws a std::logic_error that names `action` if a graph is being captured.
  void require_no_capture(const char* action) const;

  EmulatedPool& pool_;
  std::size_t max_shared_bytes_;
  Order order_;
  std::shared_ptr<WorkQueue> queue_ = std::make_shared<WorkQueue>();
  std::shared_ptr<Recording> recording_;  ///< Null unless a graph is being captured.
};

}  // namespace tessar::emulator
