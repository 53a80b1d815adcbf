// Generates the comparators of a sorting network. NVRTC compiles this text.
#ifndef TESSAR_KERNELS_FOCAL_SORTING_NETWORK_HPP
#define TESSAR_KERNELS_FOCAL_SORTING_NETWORK_HPP

namespace tessar {

/// Calls `visit(low, high)` with the indices of each comparator that sorts `count` values. This is
/// Batcher's merge exchange (Knuth, The Art of Computer Programming 3, algorithm 5.2.2M).
template <class Visitor>
constexpr void for_each_comparator(int count, Visitor&& visit) {
  int top = count > 1 ? 1 : 0;
  while (top > 0 && 2 * top < count) top *= 2;
  for (int p = top; p > 0; p /= 2) {
    for (int q = top, r = 0, d = p; d > 0; d = q - p, q /= 2, r = p) {
      for (int i = 0; i + d < count; ++i) {
        if ((i & p) == r) visit(i, i + d);
      }
    }
  }
}

// NOLINTBEGIN(*-avoid-c-arrays)
/// The comparators that sort `Count` values: comparator i orders entries `low[i]` and `high[i]`.
template <int Count>
struct SortingNetwork {
  int size = 0;
  int low[Count * Count] = {};
  int high[Count * Count] = {};

  constexpr SortingNetwork() { for_each_comparator(Count, *this); }

  /// Appends the comparator of entries `a` and `b`.
  constexpr void operator()(int a, int b) {
    low[size] = a;
    high[size++] = b;
  }
};
// NOLINTEND(*-avoid-c-arrays)

template <int Count>
constexpr SortingNetwork<Count> sorting_network{};

}  // namespace tessar

#endif
