// The inverse Cholesky factor of a problem of up to 128 atoms, with both triangular products as
// straight-line code. Loops over so short a triangle spend more on addresses than on arithmetic.
//
// Each of four warps owns four rows in every sixteen, so it needs no barrier between the products.
// A tile is those four rows by sixteen columns: one 16-byte load per lane. A band is a row of
// tiles.
#pragma once

#include <array>

#include "kernels/omp/block_job.hpp"

namespace tessar::block {

/// The inverse Cholesky factor of the selected atoms' Gram matrix, for up to 128 atoms. It is a
/// policy class of `BlockOmp`.
class UnrolledFactor {
  static constexpr int warps = 4;
  static constexpr int side = 16;
  static constexpr int tile_rows = side / warps;

  /// Returns the number of bands in which `warp` owns any of the first `rows` rows.
  TESSAR_INLINE static int count_bands(int warp, int rows) {
    return static_cast<int>(static_cast<unsigned>(rows + side - 1 - warp * tile_rows) / side);
  }

  /// Returns the number of `ComplexPair`s in the first `bands` bands of one warp.
  TESSAR_INLINE static constexpr int count_pairs(int bands) {
    return bands * (bands + 1) * (warp_size / 2);
  }

  /// Returns the offset of the tiles of `warp` in a factor of `rows` rows.
  TESSAR_INLINE static int count_pairs_before(int warp, int rows) {
    int pairs = 0;
    for (int earlier = 0; earlier < warp; ++earlier) {
      pairs += count_pairs(count_bands(earlier, rows));
    }
    return pairs;
  }

 public:
  static constexpr int threads = warps * warp_size;
  static constexpr int max_rows = threads;
  static constexpr bool spills = false;

  /// The factor's arrays in the thread block's shared memory.
  struct SharedArrays {
    float* warp_sums;
    int* starts;  ///< The offset of each warp's tiles.
    unsigned* atoms;
    float* inverse_squared_lengths;
    Complex* partial_rows;  ///< Each warp's partial sum of the new row.
    ComplexPair* tiles;

    TESSAR_INLINE SharedArrays(SharedArena& arena, const OmpMemory& memory)
        : warp_sums(arena.allocate_array<float>(warps)),
          starts(arena.allocate_array<int>(warps)),
          atoms(arena.allocate_array<unsigned>(max_rows)),
          inverse_squared_lengths(arena.allocate_array<float>(max_rows)),
          partial_rows(arena.allocate_array<Complex>(warps * max_rows)),
          tiles(arena.allocate_array<ComplexPair>(count_pairs_before(warps, memory.rows))) {}
  };

  /// Returns 0, since no part of this factor is in global memory.
  TESSAR_INLINE static std::size_t count_spilled_pairs(const OmpMemory& /*memory*/) { return 0; }

  TESSAR_DEVICE UnrolledFactor(SharedArena& arena, const OmpArguments& job)
      : shared_(arena, job.memory),
        rows_(job.memory.rows),
        lane_tiles_(shared_.tiles + count_pairs_before(get_warp_index() % warps, rows_) +
                    get_lane_index()) {}

  /// Resets the factor for a new problem. A block barrier must follow before `project_atom`.
  TESSAR_DEVICE void start_problem() {
    amplitude_ = {};
    const int thread = get_thread_index();
    if (thread >= threads) return;
    if (thread < warps) shared_.starts[thread] = count_pairs_before(thread, rows_);
    shared_.atoms[thread] = 0;
    shared_.inverse_squared_lengths[thread] = 0;
    for (int warp = 0; warp < warps; ++warp) shared_.partial_rows[warp * max_rows + thread] = {};
    for (int i = thread, end = count_pairs_before(warps, rows_); i < end; i += threads) {
      shared_.tiles[i] = {};
    }
  }

  /// Computes factor row `chosen` for the atom with this Gram column, and returns the atom's
  /// squared distance from the span of the earlier atoms.
  TESSAR_DEVICE float project_atom(const Complex* gram_column, int chosen) const {
    if (get_warp_index() < warps) {
      float change = dispatch_bands<1, max_rows / side>(bind_global_address(gram_column),
                                                        count_bands(get_warp_index(), chosen));
      change += shuffle_xor(change, 8);
      change += shuffle_xor(change, 16);
      if (get_lane_index() == 0) shared_.warp_sums[get_warp_index()] = change;
    }
    sync_block();
    const ComplexPair sums = *reinterpret_cast<const ComplexPair*>(shared_.warp_sums);
    return 1 + (sums.first.re + sums.first.im) + (sums.second.re + sums.second.im);
  }

  /// Stores the row from `project_atom`, and adds `step` times it to the amplitudes. Calls
  /// `visit(column, atom, entry)` for each of its entries.
  template <class Visit>
  TESSAR_DEVICE void append_atom(int atom, int chosen, float inverse_squared_length, Complex step,
                                 Visit visit) {
    const int column = get_thread_index();
    if (column > chosen) return;
    const Complex* parts = shared_.partial_rows + column;
    Complex entry = (parts[0] + parts[max_rows]) + (parts[2 * max_rows] + parts[3 * max_rows]);
    if (column == chosen) {
      entry = {1, 0};
      shared_.atoms[column] = thread_atom_ = atom;
      shared_.inverse_squared_lengths[column] = inverse_squared_length;
    }
    visit(column, thread_atom_, entry);
    const auto row = static_cast<unsigned>(chosen);
    ComplexPair* band =
        shared_.tiles + shared_.starts[row / tile_rows % warps] + count_pairs(row / side);
    const auto column_index = static_cast<unsigned>(column);
    reinterpret_cast<Complex*>(
        band)[(column_index / side * tile_rows + row % tile_rows) * side + column_index % side] =
        entry;
    amplitude_ = add_product(amplitude_, step, entry);
  }

  /// Calls `visit(atom, amplitude)` for each of the `chosen` atoms.
  template <class Visit>
  TESSAR_DEVICE void emit_amplitudes(int chosen, Visit visit) const {
    if (get_thread_index() < chosen) visit(thread_atom_, amplitude_);
  }

 private:
  /// Two atom indices, read in one 8-byte load.
  struct alignas(8) AtomPair {
    unsigned first;
    unsigned second;
  };

  /// Calls `multiply_bands<bands>`, found by binary search from `Low` to `High`; 0 bands return 0.
  template <int Low, int High>
  TESSAR_DEVICE float dispatch_bands(const Complex* gram_column, int bands) const {
    if constexpr (Low == High) {
      return Low > 1 || bands > 0 ? multiply_bands<Low>(gram_column) : 0;
    } else {
      constexpr int middle = (Low + High) / 2;
      return bands <= middle ? dispatch_bands<Low, middle>(gram_column, bands)
                             : dispatch_bands<middle + 1, High>(gram_column, bands);
    }
  }

  /// Multiplies this warp's factor rows by the new atom's inner products, then writes their
  /// weighted sum to `partial_rows`. Returns this lane's contribution to the change in squared
  /// length.
  template <int Bands>
  TESSAR_DEVICE float multiply_bands(const Complex* gram_column) const {
    const auto lane = static_cast<unsigned>(get_lane_index());
    const AtomPair* atoms = reinterpret_cast<const AtomPair*>(shared_.atoms) + lane % 8;
    std::array<Complex, Bands> weights{};
    TESSAR_UNROLL
    for (int tile = 0; tile < Bands; ++tile) {
      const AtomPair pair = atoms[tile * side / 2];
      const ComplexPair overlaps{gram_column[pair.first], gram_column[pair.second]};
      TESSAR_UNROLL
      for (int band = tile; band < Bands; ++band) {
        const ComplexPair entries = lane_tiles_[count_pairs(band) + tile * warp_size];
        weights[band] = add_conjugate_product(weights[band], entries.first, overlaps.first);
        weights[band] = add_conjugate_product(weights[band], entries.second, overlaps.second);
      }
    }
    TESSAR_UNROLL
    for (int lanes = 1; lanes < 8; lanes *= 2) {
      TESSAR_UNROLL
      for (int band = 0; band < Bands; ++band) {
        weights[band] = weights[band] + shuffle_xor(weights[band], lanes);
      }
    }

    float change = 0;
    const float* inverses =
        shared_.inverse_squared_lengths + get_warp_index() * tile_rows + lane / 8;
    TESSAR_UNROLL
    for (int band = 0; band < Bands; ++band) {
      weights[band] = project_out(weights[band], inverses[band * side], change);
    }

    // The fence makes the compiler load the tiles again. Keeping more than three in registers
    // between the products would push the FFT's twiddles out.
    if constexpr (Bands > 2) sync_warp();

    // Reduce across the tile's four rows. Four lanes hold partial sums of the same four floats, and
    // each lane receives the total of one float.
    const bool second = (lane & 16U) != 0;
    const bool imaginary = (lane & 8U) != 0;
    std::array<Complex, Bands> halves{};
    TESSAR_UNROLL
    for (int tile = 0; tile < Bands; ++tile) {
      ComplexPair sums{};
      TESSAR_UNROLL
      for (int band = tile; band < Bands; ++band) {
        const ComplexPair entries = lane_tiles_[count_pairs(band) + tile * warp_size];
        sums.first = add_product(sums.first, weights[band], entries.first);
        sums.second = add_product(sums.second, weights[band], entries.second);
      }
      halves[tile] =
          (second ? sums.second : sums.first) + shuffle_xor(second ? sums.first : sums.second, 16);
    }
    std::array<float, Bands> totals{};
    TESSAR_UNROLL
    for (int tile = 0; tile < Bands; ++tile) {
      const Complex half = halves[tile];
      totals[tile] =
          (imaginary ? half.im : half.re) + shuffle_xor(imaginary ? half.re : half.im, 8);
    }
    float* row = reinterpret_cast<float*>(shared_.partial_rows + get_warp_index() * max_rows) +
                 lane % 8 * 4 + lane / 8;
    TESSAR_UNROLL
    for (int tile = 0; tile < Bands; ++tile) row[tile * side * 2] = totals[tile];
    return change;
  }

  SharedArrays shared_;
  int rows_;
  const ComplexPair* lane_tiles_;  ///< This lane's cell of its warp's first tile.
  int thread_atom_ = 0;            ///< Thread i has the i-th atom chosen.
  Complex amplitude_{};
};

}  // namespace tessar::block
