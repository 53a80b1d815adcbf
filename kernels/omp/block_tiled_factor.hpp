// The inverse Cholesky factor of a problem of any size, for a thread block of any size.
//
// The lower triangle is cut into tiles of 8 x 8, which a warp reads in one 16-byte load per lane.
// A strip is one row of tiles. The first strips lie in shared memory and the rest in global memory.
#pragma once

#include <cstddef>
#include <limits>

#include "kernels/omp/block_job.hpp"

namespace tessar::block {

/// The inverse Cholesky factor of the selected atoms' Gram matrix, for any atom count. It is a
/// policy class of `BlockOmp`, with the interface that `UnrolledFactor` documents.
class TiledFactor {
  static constexpr int tile_side = 8;
  static constexpr int tile_pairs = warp_size;

  /// Returns the number of `ComplexPair`s in the first `strips` strips.
  TESSAR_INLINE static constexpr int count_pairs(int strips) {
    return strips * (strips + 1) * (tile_pairs / 2);
  }

 public:
  static constexpr int threads = warp_size;
  static constexpr int max_rows = std::numeric_limits<int>::max();
  static constexpr bool spills = true;

  /// Returns the number of strips, of `tile_side` rows each, that hold `rows` factor rows.
  TESSAR_INLINE static constexpr int count_strips(int rows) {
    return static_cast<int>((static_cast<unsigned>(rows) + tile_side - 1) / tile_side);
  }

  /// The factor's arrays in the thread block's shared memory.
  struct SharedArrays {
    int rows;
    float* warp_sums;
    Complex* overlaps;  ///< Inner products of the chosen atoms with the new one.
    Complex* weights;   ///< Coefficients of the factor's rows in the new row.
    Complex* steps;     ///< The solution is the sum of steps[i] times row i of the factor.
    float* inverse_squared_lengths;
    int* atoms;
    ComplexPair* tiles;

    TESSAR_INLINE SharedArrays(SharedArena& arena, const OmpMemory& memory)
        : rows(count_strips(memory.rows) * tile_side),
          warp_sums(arena.allocate_array<float>(max_warps)),
          overlaps(arena.allocate_array<Complex>(rows)),
          weights(arena.allocate_array<Complex>(rows)),
          steps(arena.allocate_array<Complex>(rows)),
          inverse_squared_lengths(arena.allocate_array<float>(rows)),
          atoms(arena.allocate_array<int>(rows)),
          tiles(arena.allocate_array<ComplexPair>(count_pairs(memory.shared_strips))) {}
  };

  /// Returns the number of `ComplexPair`s of one factor that are in global memory.
  TESSAR_INLINE static std::size_t count_spilled_pairs(const OmpMemory& memory) {
    return count_pairs(count_strips(memory.rows)) - count_pairs(memory.shared_strips);
  }

  TESSAR_DEVICE TiledFactor(SharedArena& arena, const OmpArguments& job)
      : shared_(arena, job.memory),
        spill_(job.spill + count_spilled_pairs(job.memory) * get_block_index()),
        shared_strips_(job.memory.shared_strips) {}

  TESSAR_DEVICE void start_problem() const {
    for (int i = get_thread_index(); i < shared_.rows; i += get_thread_count()) {
      shared_.overlaps[i] = shared_.steps[i] = {};
      shared_.inverse_squared_lengths[i] = 0;
    }
  }

  /// Returns the squared distance of the atom with `gram_column` from the span of the `chosen`
  /// earlier atoms, and computes the `weights` that `append_atom` needs.
  TESSAR_DEVICE float project_atom(const Complex* gram_column, int chosen) const {
    const int strips = count_strips(chosen + 1);
    for (int i = get_thread_index(); i < chosen; i += get_thread_count()) {
      shared_.overlaps[i] = gram_column[shared_.atoms[i]];
    }
    if (chosen % tile_side == 0) clear_strip(strips - 1);
    sync_block();

    float change = 0;
    multiply_rows(shared_.overlaps, strips, [&](int row, Complex product) {
      shared_.weights[row] = project_out(product, shared_.inverse_squared_lengths[row], change);
    });
    TESSAR_UNROLL
    for (int lanes = 4; lanes < warp_size; lanes *= 2) change += shuffle_xor(change, lanes);
    if (get_lane_index() == 0) shared_.warp_sums[get_warp_index()] = change;
    sync_block();

    float sum = get_lane_index() < get_warp_count() ? shared_.warp_sums[get_lane_index()] : 0;
    TESSAR_UNROLL
    for (int lanes = 1; lanes < warp_size; lanes *= 2) sum += shuffle_xor(sum, lanes);
    return 1 + sum;
  }

  /// Stores factor row `chosen` for `atom`, and calls `visit(column, atom, entry)` for each entry.
  template <class Visit>
  TESSAR_DEVICE void append_atom(int atom, int chosen, float inverse_squared_length, Complex step,
                                 Visit visit) const {
    combine_rows(shared_.weights, count_strips(chosen + 1), [&](int column, Complex entry) {
      if (column > chosen) return;
      if (column == chosen) {
        entry = {1, 0};
        shared_.atoms[column] = atom;
        shared_.inverse_squared_lengths[column] = inverse_squared_length;
        shared_.steps[column] = step;
      }
      set_entry(chosen, column, entry);
      visit(column, shared_.atoms[column], entry);
    });
  }

  /// Calls `visit(atom, amplitude)` for each of the `chosen` atoms.
  template <class Visit>
  TESSAR_DEVICE void emit_amplitudes(int chosen, Visit visit) const {
    combine_rows(shared_.steps, count_strips(chosen), [&](int column, Complex amplitude) {
      if (column < chosen) visit(shared_.atoms[column], amplitude);
    });
  }

 private:
  /// Zeroes a strip before its first row is written.
  TESSAR_DEVICE void clear_strip(int strip) const {
    visit_strip(strip, [&](ComplexPair* tiles) {
      for (int i = get_thread_index(); i < (strip + 1) * tile_pairs; i += get_thread_count()) {
        tiles[i] = {};
      }
    });
  }

  TESSAR_DEVICE void set_entry(unsigned row, unsigned column, Complex value) const {
    visit_strip(static_cast<int>(row / tile_side), [&](ComplexPair* tiles) {
      const unsigned cell = (column / tile_side * tile_side + row % tile_side) * tile_side;
      reinterpret_cast<Complex*>(tiles)[cell + column % tile_side] = value;
    });
  }

  /// Calls `visit(i, conj(row_i) . vector)` on one thread for each row of the first `strips`
  /// strips.
  template <class Visit>
  TESSAR_DEVICE void multiply_rows(const Complex* vector, int strips, Visit visit) const {
    const int lane = get_lane_index();
    const ComplexPair* pairs = reinterpret_cast<const ComplexPair*>(vector) + lane % 4;
    distribute_to_warps(strips, [&](int index) {
      const int strip = strips - 1 - index;
      ComplexPair sums{};
      visit_strip(strip, [&](const ComplexPair* tiles) {
        TESSAR_UNROLL_LOADS
        for (int tile = 0; tile <= strip; ++tile) {
          const ComplexPair entries = tiles[tile * tile_pairs + lane];
          const ComplexPair values = pairs[tile * (tile_side / 2)];
          sums.first = add_conjugate_product(sums.first, entries.first, values.first);
          sums.second = add_conjugate_product(sums.second, entries.second, values.second);
        }
      });
      Complex sum = sums.first + sums.second;
      sum = sum + shuffle_xor(sum, 1);
      sum = sum + shuffle_xor(sum, 2);
      if (lane % 4 == 0) visit(strip * tile_side + lane / 4, sum);
    });
  }

  /// Sums the factor rows in the first `strips` strips with `weights`, and calls `visit(column,
  /// sum)` on one thread per column. `visit` may set cells of its own column.
  template <class Visit>
  TESSAR_DEVICE void combine_rows(const Complex* weights, int strips, Visit visit) const {
    const int lane = get_lane_index();
    const int shared_end = strips < shared_strips_ ? strips : shared_strips_;
    distribute_to_warps(strips, [&](int tile) {
      ComplexPair sums{};
      const auto add = [&](const ComplexPair* tiles, int strip, int end) {
        const ComplexPair* entry = tiles + tile * tile_pairs + lane;
        TESSAR_UNROLL_LOADS
        for (; strip < end; ++strip) {
          const ComplexPair entries = *entry;
          const Complex weight = weights[strip * tile_side + lane / 4];
          sums.first = add_product(sums.first, weight, entries.first);
          sums.second = add_product(sums.second, weight, entries.second);
          entry += (strip + 1) * tile_pairs;
        }
      };
      if (tile < shared_end) add(shared_.tiles + count_pairs(tile), tile, shared_end);
      if (shared_end < strips) {
        const int first = tile > shared_end ? tile : shared_end;
        add(get_spilled_strip(first), first, strips);
      }
      // Odd rows' lanes take over the second column, which halves the shuffles that follow.
      const bool second = (lane & 4) != 0;
      Complex sum = second ? sums.second : sums.first;
      sum = sum + shuffle_xor(second ? sums.first : sums.second, 4);
      sum = sum + shuffle_xor(sum, 8);
      sum = sum + shuffle_xor(sum, 16);
      sync_warp();
      if (lane < tile_side) visit(tile * tile_side + lane % 4 * 2 + lane / 4, sum);
    });
  }

  /// Assigns tasks of decreasing size to the warps in alternating order, which balances their
  /// loads.
  template <class Task>
  TESSAR_DEVICE static void distribute_to_warps(int task_count, Task job) {
    int step = 2 * (get_warp_count() - get_warp_index()) - 1;
    for (int index = get_warp_index(); index < task_count;
         index += step, step = 2 * get_warp_count() - step) {
      job(index);
    }
  }

  /// Returns the tiles of a strip that is in global memory.
  [[nodiscard]] TESSAR_DEVICE ComplexPair* get_spilled_strip(int strip) const {
    return spill_ + (count_pairs(strip) - count_pairs(shared_strips_));
  }

  /// Calls `visit` with a strip's tiles. Separate calls let the compiler know each address space.
  template <class Visit>
  TESSAR_DEVICE void visit_strip(int strip, Visit visit) const {
    if (strip < shared_strips_) {
      visit(shared_.tiles + count_pairs(strip));
    } else {
      visit(get_spilled_strip(strip));
    }
  }

  SharedArrays shared_;
  ComplexPair* spill_;
  int shared_strips_;
};

}  // namespace tessar::block
