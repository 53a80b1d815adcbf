// The GPU kernels of dense_omp.hpp, in which one thread block is the team.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/block.hpp"
#include "kernels/omp/dense_omp.hpp"

namespace tessar::block {

inline constexpr int dense_threads = 256;

/// With two blocks per multiprocessor, one runs its short steps while the other reads Gram columns.
inline constexpr int dense_resident_blocks = 2;

/// Selects `DenseNormalizeKernel` or `DenseSolveKernel`.
enum class DenseStep : std::uint8_t { normalize, solve };

/// The arguments of the dense OMP kernels. Thread blocks process the columns or signals in
/// [`first`, `end`) in round-robin order.
struct DenseArguments {
  dense::Job job;
  std::int64_t first = 0;
  std::int64_t end = 0;
  dense::Columns source;  ///< The columns to normalize into `units`.
  dense::UnitColumns units;
  std::byte* spill = nullptr;  ///< A workspace per block, or null to use shared memory.
  std::size_t workspace_bytes = 0;
};

/// Implements the team interface of dense_omp.hpp with the threads of one block.
class BlockTeam {
 public:
  /// The scratch space for reductions, at the start of shared memory.
  static constexpr std::size_t shared_bytes = 128;

  /// Calls `body(i)` for each i < `count`, distributed over the block's threads.
  template <class Body>
  TESSAR_DEVICE static void for_each(int count, Body body) {
    TESSAR_UNROLL_LOADS
    for (int i = get_thread_index(); i < count; i += dense_threads) body(i);
  }

  TESSAR_DEVICE static void sync_threads() { sync_block(); }

  template <class Real>
  TESSAR_DEVICE static Real reduce_sum(Real value) {
    return reduce_block(value, [](Real a, Real b) { return a + b; });
  }

  template <class Real>
  TESSAR_DEVICE static Real reduce_max(Real value) {
    return reduce_block(value, [](Real a, Real b) { return a > b ? a : b; });
  }

  /// Returns the index of the first of `count` cells that has the greatest magnitude.
  template <class Cell>
  TESSAR_DEVICE static int find_strongest(const Cell* cells, int count) {
    struct Candidate {
      dense::RealType<Cell> power;
      std::conditional_t<sizeof(power) == 4, std::int32_t, std::int64_t> index;
    };
    Candidate local{};
    for_each(count, [&](int i) {
      const auto power = dense::compute_power(cells[i]);
      if (power > local.power) local = {power, i};
    });
    const Candidate best = reduce_block(local, [](Candidate a, Candidate b) {
      return a.power > b.power || (a.power == b.power && a.index < b.index) ? a : b;
    });
    return static_cast<int>(best.index);
  }

  /// Calls `visit(i, conj(row i) . vector)` for `count` rows of `length` cells, `pitch` apart.
  template <class Cell, class Visit>
  TESSAR_DEVICE static void compute_inner_products(const Cell* rows, std::int64_t pitch, int count,
                                                   const Cell* vector, int length, Visit visit) {
    constexpr int row_lanes = 8;
    const int lane = get_thread_index() % row_lanes;
    for (int first = 0; first < count; first += dense_threads / row_lanes) {
      const int row = first + get_thread_index() / row_lanes;
      Cell product{};
      TESSAR_UNROLL_LOADS
      for (int i = lane, end = row < count ? length : 0; i < end; i += row_lanes) {
        product = dense::add_conjugate_product(product, rows[row * pitch + i], vector[i]);
      }
      TESSAR_UNROLL
      for (int lanes = 1; lanes < row_lanes; lanes *= 2) {
        product = product + shuffle_value(product, lanes);
      }
      if (lane == 0 && row < count) visit(row, product);
    }
  }

  /// Adds `weights[i] * row(i)[j]` to `sums[j]`, for each i < `count` and j < `length`.
  template <class Cell, class Row>
  TESSAR_DEVICE static void add_rows(Row row, const Cell* weights, int count, int length,
                                     Cell* sums) {
    constexpr int width = 16 / sizeof(Cell);
    struct alignas(16) Pack {
      std::array<Cell, width> cells;
    };
    const auto add = [](Pack& sum, Cell weight, const Pack& term) {
      TESSAR_UNROLL
      for (int i = 0; i < width; ++i) {
        sum.cells[i] = dense::add_product(sum.cells[i], weight, term.cells[i]);
      }
    };
    for (int index = get_thread_index(); index * width < length; index += dense_threads) {
      const auto load_pack = [&](int i) { return reinterpret_cast<const Pack*>(row(i))[index]; };
      Pack sum = reinterpret_cast<Pack*>(sums)[index];
      // This many loads cover the latency of the L2 cache.
      constexpr int loads_in_flight = 8;
      int first = 0;
      for (; first + loads_in_flight <= count; first += loads_in_flight) {
        std::array<Pack, loads_in_flight> terms{};
        TESSAR_UNROLL
        for (int i = 0; i < loads_in_flight; ++i) terms[i] = load_pack(first + i);
        TESSAR_UNROLL
        for (int i = 0; i < loads_in_flight; ++i) add(sum, weights[first + i], terms[i]);
      }
      TESSAR_UNROLL_LOADS
      for (; first < count; ++first) add(sum, weights[first], load_pack(first));
      reinterpret_cast<Pack*>(sums)[index] = sum;
    }
  }

 private:
  static constexpr int warps = dense_threads / warp_size;

  /// Applies `shuffle_xor` to a value of any type, four bytes at a time.
  template <class Value>
  TESSAR_DEVICE static Value shuffle_value(Value value, int lanes) {
    constexpr std::size_t part_bytes = sizeof(float);
    auto parts = std::bit_cast<std::array<float, sizeof(Value) / part_bytes>>(value);
    TESSAR_UNROLL
    for (float& part : parts) part = shuffle_xor(part, lanes);
    return std::bit_cast<Value>(parts);
  }

  /// Returns, on every thread, all threads' `value`s combined with `join`.
  template <class Value, class Join>
  TESSAR_DEVICE static Value reduce_block(Value value, Join join) {
    static_assert(warps * sizeof(Value) <= shared_bytes);
    TESSAR_UNROLL
    for (int lanes = 1; lanes < warp_size; lanes *= 2) {
      value = join(value, shuffle_value(value, lanes));
    }
    auto* warp_values = reinterpret_cast<Value*>(get_shared_memory());
    if (get_lane_index() == 0) warp_values[get_warp_index()] = value;
    sync_block();
    value = warp_values[0];
    TESSAR_UNROLL
    for (int warp = 1; warp < warps; ++warp) value = join(value, warp_values[warp]);
    sync_block();
    return value;
  }
};

/// The kernel that scales the columns of `source` to unit length.
template <class Cell>
struct DenseNormalizeKernel {
  TESSAR_DEVICE static void run_thread(const DenseArguments& call) {
    BlockTeam team;
    for (std::int64_t i = call.first + get_block_index(); i < call.end; i += get_block_count()) {
      dense::normalize_column<Cell>(team, call.source, i, call.job.sizes.samples, call.units);
    }
  }
};

/// The kernel that solves signals, each with one block.
template <class Cell>
struct DenseSolveKernel {
  TESSAR_DEVICE static void run_thread(const DenseArguments& call) {
    BlockTeam team;
    dense::Omp<Cell, BlockTeam> omp(team, call.job,
                                    call.spill != nullptr
                                        ? call.spill + call.workspace_bytes * get_block_index()
                                        : get_shared_memory() + BlockTeam::shared_bytes);
    for (std::int64_t i = call.first + get_block_index(); i < call.end; i += get_block_count()) {
      omp.solve_signal(i);
    }
  }
};

}  // namespace tessar::block
