// The GPU's reductions and convolutions for windows that do not fit in shared memory. Include this
// after `strips_inl.hpp`.
//
// A pass takes `Launch::levels + 1` launches: one for each level of its pyramid, from which a run
// of any length is merged in a logarithmic number of steps, and one for its strips. A separable
// window takes a vertical pass, which stores its states transposed, and then a horizontal one. So
// in both passes, the threads of a warp read consecutive addresses.

/// A state in global memory, aligned for the widest access.
template <class State>
struct alignas(sizeof(State) < 16 ? sizeof(State) : 16) AlignedState {
  State state;
};

/// One pass of a filter with the strip operator `Operator`. Positions on its axis count from the
/// launch's first result.
template <class Cells, class Operator, bool IsSeparable, bool IsHorizontal>
class FilterPass {
 public:
  TESSAR_CELL explicit FilterPass(const Launch& launch)
      : launch_(launch),
        layout_(IsHorizontal ? make_horizontal_pass(launch) : make_vertical_pass(launch)),
        transposed_(reinterpret_cast<AlignedState<State>*>(launch.scratch)),
        pyramid_(transposed_ + (IsSeparable ? count_transposed_states(launch) : 0)) {}

  /// Runs the calling thread's part of launch `phase` of this pass.
  TESSAR_CELL void run_phase(int phase) const {
    const auto [lane, index] = get_lane_position(layout_.lane_count);
    if (lane >= layout_.lane_count) return;
    if constexpr (has_pyramid) {
      if (phase < launch_.levels) return compute_span(phase + 1, index, lane);
    }
    if (index < layout_.count_strips()) compute_strip(index, lane);
  }

 private:
  using State = typename Operator::State;
  static constexpr bool has_pyramid =
      requires(State state) { Operator::merge_states(state, state); };

  /// The states of `lane` from position `start` on, as a `Line` for `Operator`.
  struct Line {
    const FilterPass& pass;
    int start;
    int lane;

    TESSAR_CELL State operator()(int index) const { return pass.load_state(start + index, lane); }

    [[nodiscard]] TESSAR_CELL State merge_span(int first, int end) const {
      const int origin = pass.layout_.first + start;
      return pass.merge_from_pyramid(origin + first, origin + end, lane);
    }
  };

  /// Returns the input state at `position`. One beyond the halo affects no result that is stored.
  [[nodiscard]] TESSAR_CELL State load_state(int position, int lane) const {
    if constexpr (IsHorizontal) {
      const long long index =
          clamp(position + layout_.radius, 0, layout_.length + 2 * layout_.radius - 1);
      const AlignedState<State> stored = transposed_[index * layout_.lane_count + lane];
      return stored.state;
    } else {
      return Operator::make_state(Cells::load_cell(launch_, position, lane - launch_.halo_columns));
    }
  }

  /// Returns the total of `span`, counted from the raster's origin, in a `level` above 0.
  [[nodiscard]] TESSAR_CELL AlignedState<State>& get_total(int level, int span, int lane) const {
    const long long index =
        clamp(span - layout_.get_first_span(level), 0, layout_.count_spans(level) - 1);
    return pyramid_[(level - 1) * layout_.get_level_size() + index * layout_.lane_count + lane];
  }

  [[nodiscard]] TESSAR_CELL State load_span(int level, int span, int lane) const {
    if (level == 0) return load_state(span - layout_.first, lane);
    const AlignedState<State> stored = get_total(level, span, lane);
    return stored.state;
  }

  /// Computes the total that `level` stores at `index`, from the level below.
  TESSAR_CELL void compute_span(int level, int index, int lane) const {
    if (index >= layout_.count_spans(level)) return;
    const int span = layout_.get_first_span(level) + index;
    State total = Operator::make_identity();
#pragma unroll 4
    for (int i = 0; i < strip_length; ++i) {
      total = Operator::merge_states(total, load_span(level - 1, span * strip_length + i, lane));
    }
    get_total(level, span, lane) = {total};
  }

  /// Returns the merge of the states at the raster positions from `first` to `end - 1`.
  [[nodiscard]] TESSAR_CELL State merge_from_pyramid(int first, int end, int lane) const {
    State total = Operator::make_identity();
#pragma unroll 1
    for (int level = 0; first < end; ++level, first >>= strip_bits, end >>= strip_bits) {
#pragma unroll 1
      while (first < end && (level == launch_.levels || get_strip_offset(first) != 0)) {
        total = Operator::merge_states(total, load_span(level, first++, lane));
      }
#pragma unroll 1
      while (first < end && get_strip_offset(end) != 0) {
        total = Operator::merge_states(total, load_span(level, --end, lane));
      }
    }
    return total;
  }

  /// Computes and stores strip `index` of `lane`.
  TESSAR_CELL void compute_strip(int index, int lane) const {
    const int start = index * strip_length - get_strip_offset(layout_.first);
    Strip<State> totals;
    totals.fill_states(Operator::make_identity());
    const auto add_run = [&](const ColumnRun& run) {
      Operator::add_run(launch_, run, Line{*this, start + run.first_row, lane + run.column},
                        totals);
    };
    if constexpr (IsSeparable) {
      add_run(get_column_run(launch_, IsHorizontal ? horizontal_run : vertical_run));
    } else if (is_index_below(lane - launch_.halo_columns, launch_.columns)) {
      for_each_column_run(launch_, add_run);
    }
#pragma unroll
    for (int k = 0; k < strip_length; ++k) {
      if constexpr (IsHorizontal) {
        store_total(lane - get_strip_offset(launch_.first_row), start + k, totals.states[k]);
      } else if constexpr (IsSeparable) {
        const long long strip = static_cast<long long>(lane) * layout_.count_strips() + index;
        transposed_[strip * strip_length + k] = {totals.states[k]};
      } else {
        store_total(start + k, lane - launch_.halo_columns, totals.states[k]);
      }
    }
  }

  /// Stores a result from its final state, unless it is outside the launch.
  TESSAR_CELL void store_total(int row, int column, const State& total) const {
    if (!is_output_cell(launch_, row, column)) return;
    const auto centre = Cells::load_inside(launch_, row, column);
    store_result<Cells>(launch_, row, column, Operator::compute_result(launch_, total, centre),
                        centre);
  }

  const Launch& launch_;
  PassLayout layout_;
  AlignedState<State>* transposed_;
  AlignedState<State>* pyramid_;
};

/// Runs launch `launch.phase` of a filter through global memory.
template <class Cells, class Operator, bool IsSeparable>
TESSAR_CELL void filter_in_passes(const Launch& launch) {
  if constexpr (IsSeparable) {
    if (launch.phase > launch.levels) {
      return FilterPass<Cells, Operator, true, true>(launch).run_phase(launch.phase -
                                                                       launch.levels - 1);
    }
  }
  FilterPass<Cells, Operator, IsSeparable, false>(launch).run_phase(launch.phase);
}
