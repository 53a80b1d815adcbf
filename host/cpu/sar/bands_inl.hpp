// The data layout and the work distribution that the joint solver's two passes share.

TESSAR_INLINE Real select_max(Real a, Real b) { return hn::Max(a, b); }
TESSAR_INLINE Real select_min(Real a, Real b) { return hn::Min(a, b); }
TESSAR_INLINE Real compute_sqrt(Real a) { return hn::Sqrt(a); }
/// Reinterprets each lane's bits as an int32, and returns that integer as a float.
TESSAR_INLINE Real convert_bits_to_float(Real a) {
  return hn::ConvertTo(Tag{}, hn::BitCast(hn::RebindToSigned<Tag>{}, a));
}
/// Truncates each lane to an int32, and reinterprets that integer's bits as a float.
TESSAR_INLINE Real convert_float_to_bits(Real a) {
  return hn::BitCast(Tag{}, hn::ConvertTo(hn::RebindToSigned<Tag>{}, a));
}

#include "kernels/joint/shrinkage_inl.hpp"

/// Returns the number of vectors that `count` items fill.
inline Index count_groups(Index count) { return ceil_div(count, lanes); }

/// An echo stored as range profiles, so that a burst without known samples needs no range
/// transform. A band is one vector of range cells per row: lane l of band b holds range cell l *
/// count + b, so adjacent cells are in the same lane.
class Bands {
 public:
  explicit Bands(Shape shape)
      : count_(count_groups(shape.columns)), pitch_(shape.rows | 1), cells_(count_ * pitch_) {}

  [[nodiscard]] Index get_count() const { return count_; }

  /// Returns the band's vectors, one for each row of the grid.
  Complex* operator[](Index band) const { return &cells_[band * pitch_]; }

 private:
  Index count_;
  Index pitch_;  ///< Odd, so that one row's cells use different cache sets.
  Vectors<Complex> cells_;
};

/// Calls `work(worker, first, end)` on equal parts of [0, `count`). Each worker stays on one thread
/// from call to call, so that its scratch memory stays in that thread's cache.
template <class Work>
void distribute_work(int workers, Index count, const Work& work) {
  const auto run = [&](int worker) {
    [[maybe_unused]] const FlushToZero flush;
    work(worker, count * worker / workers, count * (worker + 1) / workers);
  };
  if (workers == 1) return run(0);
  // Isolation keeps a waiting thread from stealing another image's tasks.
  tbb::this_task_arena::isolate(
      [&] { tbb::parallel_for(0, workers, run, tbb::static_partitioner{}); });
}
