// Window statistics that need sorted cells. Include this after `reductions_inl.hpp` and
// `sorting_network.hpp`.

// GCC takes 40% less time to compile a network if it cannot trace a comparison back through the
// earlier ones. The barrier generates no instruction.
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC_RTC__)
#define TESSAR_BARRIER(value) __builtin_assoc_barrier(value)
#else
#define TESSAR_BARRIER(value) (value)
#endif

// NOLINTBEGIN(*-avoid-c-arrays)

/// Sorts `cells`. Every index is a constant, so the cells stay in registers and the compiler
/// removes the comparators whose results are unused.
template <int Count, int First = 0, int End = sorting_network<Count>.size, class T>
TESSAR_CELL void apply_sorting_network(T (&cells)[Count]) {
  if constexpr (End - First == 1) {
    constexpr int a = sorting_network<Count>.low[First];
    constexpr int b = sorting_network<Count>.high[First];
    const T low = unchecked_min(TESSAR_BARRIER(cells[a]), cells[b]);
    cells[b] = unchecked_max(TESSAR_BARRIER(cells[b]), cells[a]);
    cells[a] = low;
  } else {
    apply_sorting_network<Count, First, (First + End) / 2>(cells);
    apply_sorting_network<Count, (First + End) / 2, End>(cells);
  }
}

/// Fills `cells` from rows of `Side` cells that start at `first` and are `pitch` apart. Each NaN is
/// replaced by `filler`, an infinity whose sign then flips, so the median keeps the middle rank.
template <int Side, bool HasNan, int Next = 0, int Count, class T>
TESSAR_CELL void load_rows(T (&cells)[Count], const T* first, long long pitch, T& filler) {
  if constexpr (Next < Count) {
    const T cell = first[Next / Side * pitch + Next % Side];
    cells[Next] = HasNan ? replace_nan(cell, filler) : cell;
    if constexpr (HasNan) filler = negate_if_nan(filler, cell);
    load_rows<Side, HasNan, Next + 1>(cells, first, pitch, filler);
  }
}

/// Returns the value of zero-based `Rank` in the union of two sorted lists. Only the first `Taken`
/// values of `short_list` are included.
template <int Rank, int Taken, int Long, int Short, class T>
TESSAR_CELL T select_rank(const T (&long_list)[Long], const T (&short_list)[Short]) {
  if constexpr (Taken == 0) {
    return long_list[Rank];
  } else {
    return unchecked_min(select_rank<Rank, Taken - 1>(long_list, short_list),
                         unchecked_max(long_list[Rank - Taken], short_list[Taken - 1]));
  }
}

/// Returns the median of the sorted cells `shared` and the `Side` unsorted cells of `row`.
template <int Side, bool HasNan, int Shared, class T>
TESSAR_CELL T compute_median_with_row(const T (&shared)[Shared], const T* row, T filler) {
  constexpr int middle = Side * Side / 2;
  T row_cells[Side];
  load_rows<Side, HasNan>(row_cells, row, 0, filler);
  apply_sorting_network(row_cells);
  const T median = select_rank<middle, Side>(shared, row_cells);
  if constexpr (!HasNan) return median;
  const T mean = select_rank<middle - 1, Side>(shared, row_cells) * T(0.5) + median * T(0.5);
  return filler < T(0) ? mean : median;
}

/// Computes the medians of the windows around `centre` and around the cell below it. The rows that
/// the two windows share are sorted once.
template <int Side, bool HasNan, class T>
TESSAR_CELL void compute_median_pair(const T* centre, long long pitch, T& above, T& below) {
  const T* corner = centre - Side / 2 * (pitch + 1);
  T filler = T(TESSAR_INFINITY);
  T shared[Side * (Side - 1)];
  load_rows<Side, HasNan>(shared, corner + pitch, pitch, filler);
  apply_sorting_network(shared);
  above = compute_median_with_row<Side, HasNan>(shared, corner, filler);
  below = compute_median_with_row<Side, HasNan>(shared, corner + Side * pitch, filler);
}

// NOLINTEND(*-avoid-c-arrays)

/// Selects the unsigned integer type that has the size of the floating-point `T`.
template <class T>
struct OrderKey {
  using Key = unsigned;
};
template <>
struct OrderKey<double> {
  using Key = unsigned long long;
};

/// Returns an unsigned integer that sorts as `cell` does, and is equal for +0 and -0.
template <class T, class Key = OrderKey<T>::Key>
TESSAR_CELL Key to_order_key(T cell) {
  constexpr Key sign_bit = Key(1) << (8 * sizeof(Key) - 1);
  const T normalized = cell + T(0);
  Key bits = 0;
  memcpy(&bits, &normalized, sizeof bits);
  return (bits & sign_bit) != 0 ? ~bits : bits | sign_bit;
}

/// Returns the cell whose `to_order_key` is `key`.
template <class T, class Key>
TESSAR_CELL T from_order_key(Key key) {
  constexpr Key sign_bit = Key(1) << (8 * sizeof(Key) - 1);
  const Key bits = (key & sign_bit) != 0 ? key ^ sign_bit : ~key;
  T cell = 0;
  memcpy(&cell, &bits, sizeof cell);
  return cell;
}

/// Returns the zero-based fractional rank of a percentile among `count` sorted cells.
TESSAR_CELL double compute_fractional_rank(int count, double percent) {
  return (count - 1) * percent / 100;
}

/// Interpolates between the two cells on either side of the fractional `rank`.
template <class T>
TESSAR_CELL T interpolate_percentile(T low, T high, double rank) {
  const double fraction = rank - floor(rank);
  return low == high ? low : static_cast<T>(low * (1 - fraction) + high * fraction);
}
