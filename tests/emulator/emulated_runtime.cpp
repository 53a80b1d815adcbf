#include "emulator/emulated_runtime.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <set>
#include <utility>

#include "cpu/sar/fft.hpp"
#include "cuda/runtime/pinned_cache.hpp"
#include "emulator/emulated_stream.hpp"
#include "emulator/generated_kernels.hpp"

namespace tessar::emulator {
namespace {

/// Emulates GEMM: writes the inner product of each left row with each right row.
template <class Cell>
void multiply_matrices(const dense::GemmArguments& products) {
  for (Index row = 0; row < products.rows; ++row) {
    for (Index column = 0; column < products.columns; ++column) {
      const Cell* a = static_cast<const Cell*>(products.left) + row * products.pitch;
      const Cell* b = static_cast<const Cell*>(products.right) + column * products.pitch;
      Cell sum{};
      for (int s = 0; s < products.depth; ++s) sum = dense::add_conjugate_product(sum, b[s], a[s]);
      static_cast<Cell*>(products.result)[row * products.result_pitch + column] = sum;
    }
  }
}

/// Computes the 1-D FFTs that `batch` describes, in place in `cells`.
void transform_batch(Sample* cells, const cuda::FftBatch& batch, cpu::Direction direction) {
  cpu::Fft fft(batch.length, direction);
  std::vector<Sample> line(batch.length);
  for (Index index = 0; index < batch.count; ++index) {
    Sample* first = cells + index * batch.distance;
    for (Index t = 0; t < batch.length; ++t) line[t] = first[t * batch.stride];
    const auto scene = fft(line);
    for (Index t = 0; t < batch.length; ++t) first[t * batch.stride] = scene[t];
  }
}

/// Emulates one GPU on the CPU, and fails the test on leaked memory or an out-of-bounds write.
class EmulatedRuntime final : public cuda::Runtime {
 public:
  EmulatedRuntime(cuda::DeviceProperties properties, Order order)
      : properties_(std::move(properties)), order_(order) {}
  EmulatedRuntime(const EmulatedRuntime&) = delete;
  EmulatedRuntime& operator=(const EmulatedRuntime&) = delete;

  // NOLINTNEXTLINE(bugprone-exception-escape): a wait throws only during a capture
  ~EmulatedRuntime() override { stream_.wait_until_idle(); }

  [[nodiscard]] const cuda::DeviceProperties& get_properties() const override {
    return properties_;
  }
  cuda::Stream& get_stream() override { return stream_; }

  void compact_indices(const int* flags, int count, int* totals, int* indices) override {
    stream_.enqueue_launch([=] {
      std::partial_sum(flags, flags + count, totals);
      for (int index = 0; index < count; ++index) {
        if (flags[index] != 0) indices[totals[index] - 1] = index;
      }
    });
  }

  void sort_descending(float* keys, int count, int* indices) override {
    stream_.enqueue_launch([=] {
      std::iota(indices, indices + count, 0);
      std::stable_sort(indices, indices + count, [&](int a, int b) { return keys[a] > keys[b]; });
      std::sort(keys, keys + count, std::greater{});
    });
  }

  void sort_pairs(cuda::SortBuffers& buffers, int count, int key_bits) override {
    stream_.enqueue_launch([=] {
      std::vector<int> order(count);
      std::ranges::iota(order, 0);
      std::ranges::stable_sort(order, {},
                               [&](int i) { return buffers.keys[i] << (64 - key_bits); });
      for (int i = 0; i < count; ++i) {
        buffers.spare_keys[i] = std::exchange(buffers.keys[order[i]], ~0ULL);
        buffers.spare_values[i] = std::exchange(buffers.values[order[i]], ~0U);
      }
    });
    std::swap(buffers.keys, buffers.spare_keys);
    std::swap(buffers.values, buffers.spare_values);
  }

  void execute_gemm(const dense::GemmArguments& products) override {
    stream_.enqueue_launch([=] {
      dense::dispatch_number(products.number,
                             [&](auto zero) { multiply_matrices<decltype(zero)>(products); });
    });
  }

  void execute_fft_batch(void* cells, const cuda::FftBatch& batch,
                         cuda::FftDirection sign) override {
    const auto direction =
        sign == cuda::FftDirection::inverse ? cpu::Direction::inverse : cpu::Direction::forward;
    stream_.enqueue_launch([=] {
      auto* first = static_cast<Sample*>(cells);
      if (batch.height == 1) return transform_batch(first, batch, direction);
      for (Index index = 0; index < batch.count; ++index, first += batch.distance) {
        transform_batch(first, {batch.length, 1, batch.height, batch.length}, direction);
        transform_batch(first, {batch.height, batch.length, batch.length, 1}, direction);
      }
    });
  }

  std::shared_ptr<const void> load_kernel(const std::string& source) override {
    const std::scoped_lock lock(mutex_);
    if (loaded_sources_.insert(source).second) record_traffic(&Traffic::compilations);
    return build_for_host(source);
  }
  std::unique_ptr<cuda::Stream> open_stream() override {
    return std::make_unique<EmulatedStream>(pool_, properties_.shared_bytes_per_block, order_);
  }

  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    check_allocation_failure();
    return pinned_cache_.acquire_block(bytes, [](std::size_t size) -> cuda::PinnedCache::Block {
      record_traffic(&Traffic::pinnings);
      const auto block = std::make_shared<GuardedBytes>(size);
      return {block, block->data()};
    });
  }

 private:
  cuda::DeviceProperties properties_;
  Order order_;
  std::mutex mutex_;
  std::set<std::string> loaded_sources_;
  cuda::PinnedCache pinned_cache_;
  EmulatedPool pool_;
  EmulatedStream stream_{pool_, properties_.shared_bytes_per_block, order_};
};

}  // namespace

cuda::DeviceProperties get_large_gpu() {
  return {0, "emulated large GPU", 2, 227 << 10, 228 << 10, 1 << 10, 0, 0, 80ULL << 30};
}
cuda::DeviceProperties get_small_gpu() {
  return {0, "emulated small GPU", 2, 64 << 10, 64 << 10, 0, 0, 0, 16ULL << 30};
}

void queue_on_default_stream(std::function<void()> work) {
  get_default_queue().add_work(std::move(work));
}

std::unique_ptr<cuda::Runtime> make_runtime(cuda::DeviceProperties properties, Order order) {
  return std::make_unique<EmulatedRuntime>(std::move(properties), order);
}

}  // namespace tessar::emulator
