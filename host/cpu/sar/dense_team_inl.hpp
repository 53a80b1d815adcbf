// Implements the team interface of kernels/omp/dense_omp.hpp with one thread, whose vectors run
// along the rows of one problem. dense_lanes.cpp includes it once for each precision, after
// defining `Scalar` and `ScalarComplex`.

#include "kernels/math/real_inl.hpp"

TESSAR_INLINE Complex splat(ScalarComplex value) { return {splat(value.re), splat(value.im)}; }
TESSAR_INLINE Real load_vector(const Scalar* cells) { return hn::LoadU(Tag{}, cells); }
TESSAR_INLINE void store_vector(Real value, Scalar* cells) { hn::StoreU(value, Tag{}, cells); }
TESSAR_INLINE Scalar sum_lanes(Real value) { return hn::GetLane(hn::SumOfLanes(Tag{}, value)); }
TESSAR_INLINE ScalarComplex sum_lanes(Complex value) {
  return {sum_lanes(value.re), sum_lanes(value.im)};
}

TESSAR_INLINE Complex load_vector(const ScalarComplex* cells) {
  Complex value{};
  hn::LoadInterleaved2(Tag{}, reinterpret_cast<const Scalar*>(cells), value.re, value.im);
  return value;
}

TESSAR_INLINE void store_vector(Complex value, ScalarComplex* cells) {
  hn::StoreInterleaved2(value.re, value.im, Tag{}, reinterpret_cast<Scalar*>(cells));
}

/// The SIMD loops of `dense::Omp`. With `is_parallel`, inner products use all threads.
class Team : public SerialTeam {
 public:
  Team(Progress& progress, bool is_parallel) : SerialTeam(progress), is_parallel_(is_parallel) {}

  /// Returns the index of the first of `count` cells that has the greatest magnitude.
  template <class Cell>
  static int find_strongest(const Cell* cells, int count) {
    const hn::RebindToSigned<Tag> integers;
    Real best = splat(0.0F);
    auto best_indices = hn::Zero(integers);
    auto indices = hn::Iota(integers, 0);
    for (int i = 0; i < count; i += lanes, indices = indices + hn::Set(integers, lanes)) {
      const Real strength = compute_power(load_vector(cells + i));
      best_indices =
          hn::IfThenElse(hn::RebindMask(integers, hn::Gt(strength, best)), indices, best_indices);
      best = hn::Max(best, strength);
    }
    const auto tied = hn::RebindMask(integers, hn::Eq(best, hn::MaxOfLanes(Tag{}, best)));
    return static_cast<int>(hn::GetLane(hn::MinOfLanes(
        integers, hn::IfThenElse(tied, best_indices, hn::Set(integers, count - 1)))));
  }

  /// Calls `visit(i, conj(row i) . vector)` for `count` rows of `length` cells, `pitch` apart.
  template <class Cell, class Visit>
  void compute_inner_products(const Cell* rows, Index pitch, int count, const Cell* vector,
                              int length, Visit visit) {
    if (is_parallel_) {
      std::vector<Cell> products(count);
      for_each_range(count, length, [&](Index first, Index end) {
        [[maybe_unused]] const FlushToZero flush;
        multiply_rows(rows + first * pitch, pitch, static_cast<int>(end - first), vector, length,
                      [&](int i, Cell product) { products[first + i] = product; });
      });
      for (int i = 0; i < count; ++i) visit(i, products[i]);
    } else {
      multiply_rows(rows, pitch, count, vector, length, visit);
    }
    count_products(Index{count} * length);
  }

  /// Adds `weights[i] * row(i)[j]` to `sums[j]`, for each i < `count` and j < `length`.
  template <class Cell, class Row>
  void add_rows(Row row, const Cell* weights, int count, int length, Cell* sums) {
    // The direction alternates, so that each step starts with the rows that are still in the cache.
    const int groups = count / group;
    const bool backwards = count % 2 == 1;
    if (backwards) add_remainder<group - 1>(row, weights, count, length, sums);
    for (int index = 0; index < groups; ++index) {
      add_group<group>(row, weights, group * (backwards ? groups - 1 - index : index), length,
                       sums);
    }
    if (!backwards) add_remainder<group - 1>(row, weights, count, length, sums);
    count_products(Index{count} * length);
  }

 private:
  /// The number of rows that one loop reads together.
  static constexpr int group = 8;

  /// Implements `compute_inner_products` on the calling thread.
  template <class Cell, class Visit>
  static void multiply_rows(const Cell* rows, Index pitch, int count, const Cell* vector,
                            int length, Visit visit) {
    constexpr int rows_per_pass = 4;
    for (int first = 0; first < count; first += rows_per_pass) {
      std::array<decltype(load_vector(vector)), rows_per_pass> sums{};
      std::array<const Cell*, rows_per_pass> row_pointers{};
      for (int i = 0; i < rows_per_pass; ++i) {
        row_pointers[i] = rows + std::min(first + i, count - 1) * pitch;
      }
      for (int offset = 0; offset < length; offset += lanes) {
        const auto values = load_vector(vector + offset);
        TESSAR_UNROLL
        for (int i = 0; i < rows_per_pass; ++i) {
          sums[i] = add_conjugate_product(sums[i], load_vector(row_pointers[i] + offset), values);
        }
      }
      TESSAR_UNROLL
      for (int i = 0; i < rows_per_pass; ++i) {
        if (first + i < count) visit(first + i, sum_lanes(sums[i]));
      }
    }
  }

  /// Adds the `Rows` weighted rows from row `first` on to `sums`.
  template <int Rows, class Cell, class Row>
  static void add_group(Row row, const Cell* weights, int first, int length, Cell* sums) {
    std::array<decltype(load_vector(weights)), Rows> factors{};
    std::array<const Cell*, Rows> rows{};
    TESSAR_UNROLL
    for (int i = 0; i < Rows; ++i) {
      factors[i] = splat(weights[first + i]);
      rows[i] = row(first + i);
    }
    for (Index offset = 0; offset < length; offset += lanes) {
      auto sum = load_vector(sums + offset);
      TESSAR_UNROLL
      for (int i = 0; i < Rows; ++i) {
        sum = add_product(sum, factors[i], load_vector(rows[i] + offset));
      }
      store_vector(sum, sums + offset);
    }
  }

  /// Adds the rows after the last full group, of which there are at most `Rows`.
  template <int Rows, class Cell, class Row>
  static void add_remainder(Row row, const Cell* weights, int count, int length, Cell* sums) {
    if (count % group == Rows) return add_group<Rows>(row, weights, count - Rows, length, sums);
    if constexpr (Rows > 1) add_remainder<Rows - 1>(row, weights, count, length, sums);
  }

  bool is_parallel_;
};
