// The operators that apply a run of a window to all the results of a strip at once, so that each
// cell is loaded once per strip. Include this after `cells_inl.hpp`.
//
// A `Line` is a function from an index to a state. Result k of the strip takes the states from k to
// k + length - 1. Each operator has `make_state`, `add_run`, `compute_run` and `compute_result`.

/// The partial results of a strip. Every index is a constant, so they stay in registers.
template <class State>
struct Strip {
  State states[strip_length];  // NOLINT(*-avoid-c-arrays)

  TESSAR_CELL void fill_states(const State& state) {
#pragma unroll
    for (int k = 0; k < strip_length; ++k) states[k] = state;
  }
};

/// The strip operator of a reduction from `../reductions_inl.hpp`.
template <class Reduction>
struct StripReducer : Reduction {
  using Input = typename Reduction::Input;
  using State = typename Reduction::State;
  using Reduction::merge_states;

  static TESSAR_CELL State make_identity() { return Reduction::make_state(Input(TESSAR_NAN)); }

  /// Merges the cells of `run`, which `line` supplies, into `totals`.
  template <class Line>
  static TESSAR_CELL void add_run(const Launch& /*launch*/, const ColumnRun& run, const Line& line,
                                  Strip<State>& totals) {
    if (run.length >= strip_length)
      return merge_groups<strip_length, true>(line, run.length, totals);
#pragma unroll 1
    for (int i = 0; i < run.length; ++i) {
#pragma unroll
      for (int k = 0; k < strip_length; ++k) {
        totals.states[k] = merge_states(totals.states[k], line(i + k));
      }
    }
  }

  /// Returns the strip of a window that is one run of `Length` cells.
  template <int Length, class Line>
  static TESSAR_CELL Strip<State> compute_run(const Launch& /*launch*/, int /*run_index*/,
                                              const Line& line) {
    constexpr int group = Length >= 8 ? 8 : Length >= 4 ? 4 : Length >= 2 ? 2 : 1;
    Strip<State> totals;
    merge_groups<group, false>(line, Length, totals);
    return totals;
  }

  static TESSAR_CELL auto compute_result(const Launch& launch, const State& total,
                                         Input /*centre*/) {
    return Reduction::compute_result(total, launch.parameter);
  }

 private:
  /// Returns the merge of the states from `first` to `end - 1`, which must not be empty.
  template <class Line>
  static TESSAR_CELL State merge_span(const Line& line, int first, int end) {
    if constexpr (requires { line.merge_span(first, end); }) {
      return line.merge_span(first, end);
    } else {
      State total = line(first);
      for (int i = first + 1; i < end; ++i) total = merge_states(total, line(i));
      return total;
    }
  }

  /// Computes `Group` results at a time, which must be at most `length`. Each is the span that all
  /// of them contain, a suffix of the cells before it, and a prefix of the cells after it.
  template <int Group, bool Accumulates, class Line>
  static TESSAR_CELL void merge_groups(const Line& line, int length, Strip<State>& totals) {
#pragma unroll
    for (int first = 0; first < strip_length; first += Group) {
      State part = merge_span(line, first + Group - 1, first + length);
#pragma unroll
      for (int k = Group - 1; k >= 0; --k) {
        if (k < Group - 1) part = merge_states(line(first + k), part);
        totals.states[first + k] =
            Accumulates ? merge_states(totals.states[first + k], part) : part;
      }
#pragma unroll
      for (int k = 1; k < Group; ++k) {
        const State next = line(first + length + k - 1);
        part = k == 1 ? next : merge_states(part, next);
        totals.states[first + k] = merge_states(totals.states[first + k], part);
      }
    }
  }
};

/// The strip operator of the mean of `CellCount` cells without NaN. It equals `Mean` bit for bit.
template <class T, int CellCount>
struct NanFreeAverager : StripReducer<NanFreeMean<T>> {
  using State = ReductionState<double, 1>;

  static TESSAR_CELL State make_identity() { return {}; }

  static TESSAR_CELL T compute_result(const Launch& /*launch*/, const State& total, T /*centre*/) {
    constexpr double cell_count = CellCount;
    const double sum = total.parts[0];
    if constexpr (sizeof(T) == 8) return sum / cell_count;
    // One correction rounds the quotient correctly, since a sum of float32 cells is far from the
    // limits of float64 (Markstein 1990). It is NaN if the sum is infinite.
    constexpr double reciprocal = 1 / cell_count;
    const double quotient = sum * reciprocal;
    const double remainder = TESSAR_MATH(fma)(quotient, -cell_count, sum);
    return static_cast<T>(replace_nan(TESSAR_MATH(fma)(remainder, reciprocal, quotient), quotient));
  }
};

/// The strip operator of a convolution. If it `Corrects` for missing cells, its state also has the
/// weighted sum of `compute_indicator`.
template <class T, class Output, bool Corrects, bool Renormalizes>
struct StripConvolver {
  using State = ReductionState<double, Corrects ? 2 : 1>;

  static TESSAR_CELL State make_identity() { return {}; }

  static TESSAR_CELL State make_state(T cell) {
    State state{{Sum<T>::make_state(cell).parts[0]}};
    if constexpr (Corrects) state.parts[1] = compute_indicator(cell, Renormalizes);
    return state;
  }

  /// Adds the products of the weights of `run` and the states of `line` to `totals`. The states are
  /// kept in a ring of registers, whose indices repeat after `strip_length` weights.
  template <class Line>
  static TESSAR_CELL void add_run(const Launch& launch, const ColumnRun& run, const Line& line,
                                  Strip<State>& totals) {
    Strip<State> ring;
#pragma unroll
    for (int k = 0; k < strip_length - 1; ++k) ring.states[k] = line(k);
#pragma unroll 1
    for (int first = 0; first < run.length; first += strip_length) {
#pragma unroll
      for (int i = 0; i < strip_length; ++i) {
        if (first + i >= run.length) return;
        ring.states[(i + strip_length - 1) % strip_length] = line(first + i + strip_length - 1);
        const auto weight = cell::from_bits<double>(launch.table[run.weight_index + first + i]);
        // A zero weight would turn an infinite cell into NaN.
        if (weight == 0) continue;
#pragma unroll
        for (int k = 0; k < strip_length; ++k) {
          add_product(totals.states[k], weight, ring.states[(i + k) % strip_length]);
        }
      }
    }
  }

  /// Returns the strip of a window that is only run `run_index`, of `Length` cells.
  template <int Length, class Line>
  static TESSAR_CELL Strip<State> compute_run(const Launch& launch, int run_index,
                                              const Line& line) {
    Strip<State> totals{};
    add_run(launch, {0, 0, Length, get_column_run(launch, run_index).weight_index}, line, totals);
    return totals;
  }

  static TESSAR_CELL Output compute_result(const Launch& launch, const State& total, T centre) {
    if constexpr (Corrects) {
      return static_cast<Output>(correct_for_missing(total.parts[0], total.parts[1], centre,
                                                     launch.parameter, Renormalizes));
    } else {
      return static_cast<Output>(total.parts[0]);
    }
  }

 private:
  static TESSAR_CELL void add_product(State& total, double weight, const State& term) {
#pragma unroll
    for (int part = 0; part < State::count; ++part) {
      total.parts[part] = TESSAR_MATH(fma)(weight, term.parts[part], total.parts[part]);
    }
  }
};

/// The strip operator of a convolution of cells without NaN, which equals `StripConvolver`.
template <class T, class Output>
struct NanFreeConvolver : StripConvolver<T, Output, false, false> {
  static TESSAR_CELL ReductionState<double, 1> make_state(T cell) { return {{cell}}; }
};

/// The table of a separable window has two runs, at these indices.
inline constexpr int vertical_run = 0;
inline constexpr int horizontal_run = 1;
