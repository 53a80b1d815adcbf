// Window reductions whose states merge in any grouping and without subtraction, so that an extreme
// cell affects only the windows that contain it. Each provides `make_state` for one cell,
// `merge_states`, and `compute_result`.
//
// Include this after `cell/ops_inl.hpp`, in the same namespace. NVRTC also compiles it.

/// The partial result of a reduction: `Count` numbers.
template <class Number, int Count>
struct ReductionState {
  using Part = Number;
  static constexpr int count = Count;

  Part parts[Count];  // NOLINT(*-avoid-c-arrays)
};

template <class T>
struct Sum {
  using Input = T;
  using Output = double;
  using State = ReductionState<double, 1>;

  static TESSAR_CELL State make_state(T cell) {
    return {{static_cast<double>(replace_nan(cell, T(0)))}};
  }
  static TESSAR_CELL State merge_states(const State& a, const State& b) {
    return {{a.parts[0] + b.parts[0]}};
  }
  static TESSAR_CELL Output compute_result(const State& state, double /*parameter*/) {
    return state.parts[0];
  }
};

/// The reduction that counts a window's cells that are not NaN.
template <class T>
struct Count {
  using Input = T;
  using Output = float;
  using State = ReductionState<float, 1>;

  static TESSAR_CELL State make_state(T cell) { return {{is_number(cell) != 0 ? 1.0F : 0.0F}}; }
  static TESSAR_CELL State merge_states(const State& a, const State& b) {
    return {{a.parts[0] + b.parts[0]}};
  }
  static TESSAR_CELL Output compute_result(const State& state, double /*parameter*/) {
    return state.parts[0];
  }
};

template <class T>
struct Mean {
  using Input = T;
  using Output = T;
  using State = ReductionState<double, 2>;

  static TESSAR_CELL State make_state(T cell) {
    return {{Sum<T>::make_state(cell).parts[0], is_number(cell) != 0 ? 1.0 : 0.0}};
  }
  static TESSAR_CELL State merge_states(const State& a, const State& b) {
    return {{a.parts[0] + b.parts[0], a.parts[1] + b.parts[1]}};
  }
  static TESSAR_CELL Output compute_result(const State& state, double /*parameter*/) {
    return static_cast<T>(state.parts[0] / state.parts[1]);
  }
};

/// A faster mean for windows without NaN, which equals `Mean` bit for bit. The parameter of
/// `compute_result` is the window's cell count.
template <class T>
struct NanFreeMean : Sum<T> {
  using Output = T;
  using State = ReductionState<double, 1>;

  static TESSAR_CELL State make_state(T cell) { return {{static_cast<double>(cell)}}; }
  static TESSAR_CELL Output compute_result(const State& state, double cell_count) {
    return static_cast<T>(state.parts[0] / cell_count);
  }
};

/// The reduction to a window's minimum or maximum, ignoring NaN.
template <class T, bool IsMinimum>
struct Extremum {
  using Input = T;
  using Output = T;
  using State = ReductionState<T, 1>;

  static TESSAR_CELL State make_state(T cell) { return {{cell}}; }
  static TESSAR_CELL State merge_states(const State& a, const State& b) {
    return {{IsMinimum ? nan_min(a.parts[0], b.parts[0]) : nan_max(a.parts[0], b.parts[0])}};
  }
  static TESSAR_CELL Output compute_result(const State& state, double /*parameter*/) {
    return state.parts[0];
  }
};

/// The variance. Its state is a count, a pivot cell, and the sums of the deviations from the pivot
/// and of their squares. These sums stay small however large the mean is, and equal cells give 0.
template <class T>
struct Variance {
  using Input = T;
  using Output = double;
  using State = ReductionState<double, 4>;

  static TESSAR_CELL State make_state(T cell) {
    const typename Mean<T>::State mean = Mean<T>::make_state(cell);
    // Multiplying by 0 makes the variance NaN if a cell is infinite.
    return {{mean.parts[1], mean.parts[0], mean.parts[0] * 0, 0}};
  }

  static TESSAR_CELL State merge_states(const State& a, const State& b) {
    const double pivot = a.parts[0] > 0 ? a.parts[1] : b.parts[1];
    const double shift = b.parts[1] - pivot;
    const double shifted_sum = b.parts[2] + b.parts[0] * shift;
    return {{a.parts[0] + b.parts[0], pivot, a.parts[2] + shifted_sum,
             a.parts[3] + b.parts[3] + shift * (b.parts[2] + shifted_sum)}};
  }

  static TESSAR_CELL Output compute_result(const State& state, double ddof) {
    const double squares = state.parts[3] - state.parts[2] * state.parts[2] / state.parts[0];
    return divide(maximum(squares, 0.0), unchecked_max(state.parts[0] - ddof, 0.0));
  }
};

/// Returns `value`, or NaN if `preserve_nodata` is set and the window's `centre` is NaN.
template <class Output, class T>
TESSAR_CELL Output mask_result(Output value, T centre, bool preserve_nodata) {
  return (preserve_nodata & (is_number(centre) == 0)) ? static_cast<Output>(centre) : value;
}

// A convolution computes two weighted sums: of the valid cells, and of per-cell indicators.

/// Returns 1 for a valid `cell` if `renormalize`, or for a NaN `cell` if not; otherwise 0.
template <class T>
TESSAR_CELL double compute_indicator(T cell, bool renormalize) {
  return (is_number(cell) != 0) == renormalize ? 1.0 : 0.0;
}

/// Corrects a convolution's `sum` for NaN cells: `renormalize` rescales it to `total_weight`, and
/// otherwise they count as `centre`. `indicator_sum` is the weighted sum of `compute_indicator`.
TESSAR_CELL double correct_for_missing(double sum, double indicator_sum, double centre,
                                       double total_weight, bool renormalize) {
  if (renormalize) {
    return abs(indicator_sum - total_weight) <= 1e-12 * total_weight
               ? sum
               : divide(sum, indicator_sum) * total_weight;
  }
  return indicator_sum == 0 ? sum : sum + replace_nan(centre, 0.0) * indicator_sum;
}
