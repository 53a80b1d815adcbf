// The row loops of a reduction. This file is included in each instruction set's namespace.

/// A view of a row of reduction states (partial results), stored as one array per component.
template <class Reduction, class Byte = const std::byte>
struct StateRow {
  using State = Reduction::State;
  using Part =
      std::conditional_t<std::is_const_v<Byte>, const typename State::Part, typename State::Part>;

  Part* parts;
  Index pitch;

  HWY_INLINE StateRow(Byte* row, Index part_pitch)
      : parts(reinterpret_cast<Part*>(row)), pitch(part_pitch) {}

  [[nodiscard]] HWY_INLINE State get_state(Index i) const {
    State state;
    TESSAR_UNROLL
    for (int k = 0; k < State::count; ++k) state.parts[k] = parts[k * pitch + i];
    return state;
  }

  HWY_INLINE void set_state(Index i, const State& state) const {
    TESSAR_UNROLL
    for (int k = 0; k < State::count; ++k) parts[k * pitch + i] = state.parts[k];
  }
};

/// A row of input cells, read as states.
template <class Reduction>
struct CellRow {
  const Reduction::Input* cells;

  HWY_INLINE CellRow(const void* row, Index /*pitch*/)
      : cells(static_cast<const Reduction::Input*>(row)) {}

  [[nodiscard]] HWY_INLINE Reduction::State get_state(Index i) const {
    return Reduction::make_state(cells[i]);
  }
};

/// Merges the `Count` states of `row` that start at `i` and lie `step` apart, last first.
template <class Reduction, int Count, class Row>
HWY_INLINE Reduction::State merge_neighbours(const Row& row, Index i, Index step) {
  if constexpr (Count == 1) {
    return row.get_state(i);
  } else {
    return Reduction::merge_states(row.get_state(i),
                                   merge_neighbours<Reduction, Count - 1>(row, i + step, step));
  }
}

/// Sets `count` states of `target` to the reduction's identity.
template <class Reduction>
void reset_reduction_states(std::byte* target, Index pitch, Index count) {
  // `NanFreeMean` assumes that no cell is NaN, so its identity is the state of a zero.
  using Input = Reduction::Input;
  constexpr Input identity = std::is_same_v<Reduction, cell::NanFreeMean<Input>>
                                 ? 0
                                 : std::numeric_limits<Input>::quiet_NaN();
  const StateRow<Reduction, std::byte> states(target, pitch);
  TESSAR_INDEPENDENT
  for (Index i = 0; i < count; ++i) states.set_state(i, Reduction::make_state(identity));
}

/// Converts `count` input `cells` to reduction states in `target`.
template <class Reduction>
void load_cells(std::byte* target, const std::byte* cells, Index pitch, Index count) {
  const StateRow<Reduction, std::byte> states(target, pitch);
  const CellRow<Reduction> row(cells, pitch);
  TESSAR_INDEPENDENT
  for (Index i = 0; i < count; ++i) states.set_state(i, row.get_state(i));
}

/// Merges `count` states of `left` and `right` elementwise into `target`. `Left` and `Right` are
/// each a `CellRow` or a `StateRow`.
template <class Reduction, class Left, class Right>
void merge_rows(std::byte* target, const std::byte* left, const std::byte* right, Index pitch,
                Index count) {
  const StateRow<Reduction, std::byte> states(target, pitch);
  const Left left_row(left, pitch);
  const Right right_row(right, pitch);
  TESSAR_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    states.set_state(i, Reduction::merge_states(left_row.get_state(i), right_row.get_state(i)));
  }
}

/// Writes output row `row` from the merge of the `Count` state rows in `rows`.
template <class Reduction, int Count>
void write_results(const FilterTile& tile, Index row, const std::byte* const* rows, Index pitch,
                   double parameter, bool preserve_nodata) {
  const StateRow<Reduction> first(rows[0], pitch);
  const StateRow<Reduction> second(rows[Count / 2], pitch);
  const StateRow<Reduction> third(rows[Count - 1], pitch);
  auto* results = tile.get_output<typename Reduction::Output>(row);
  const auto* centres = tile.get_input<typename Reduction::Input>(row);
  const Index count = tile.region.shape.columns;
  TESSAR_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    auto state = first.get_state(i);
    if constexpr (Count == 3) {
      state = Reduction::merge_states(
          state, Reduction::merge_states(second.get_state(i), third.get_state(i)));
    }
    results[i] =
        cell::mask_result(Reduction::compute_result(state, parameter), centres[i], preserve_nodata);
  }
}

/// Reduces each `Side` x `Side` window of `tile`: along the columns, then along the row.
template <class Reduction, int Side>
void reduce_small_box(const FilterTile& tile, std::byte* scratch, Index pitch, double parameter,
                      bool preserve_nodata) {
  const StateRow<Reduction, std::byte> states(scratch, pitch);
  const auto [rows, columns] = tile.region.shape;
  const Index input_pitch = tile.input_pitch;
  for (Index row = 0; row < rows; ++row) {
    const CellRow<Reduction> top(
        tile.get_input<typename Reduction::Input>(row - Side / 2, -Side / 2), 0);
    TESSAR_INDEPENDENT
    for (Index i = 0; i < columns + Side - 1; ++i) {
      states.set_state(i, merge_neighbours<Reduction, Side>(top, i, input_pitch));
    }
    auto* results = tile.get_output<typename Reduction::Output>(row);
    const auto* centres = tile.get_input<typename Reduction::Input>(row);
    TESSAR_INDEPENDENT
    for (Index i = 0; i < columns; ++i) {
      const auto state = merge_neighbours<Reduction, Side>(states, i, 1);
      results[i] = cell::mask_result(Reduction::compute_result(state, parameter), centres[i],
                                     preserve_nodata);
    }
  }
}

template <class Reduction, class Cells = CellRow<Reduction>, class States = StateRow<Reduction>>
constexpr ReductionLoops reduction_loops{sizeof(typename Reduction::State::Part),
                                         Reduction::State::count,
                                         reset_reduction_states<Reduction>,
                                         load_cells<Reduction>,
                                         merge_rows<Reduction, Cells, States>,
                                         merge_rows<Reduction, States, Cells>,
                                         merge_rows<Reduction, States, States>,
                                         write_results<Reduction, 1>,
                                         write_results<Reduction, 3>,
                                         reduce_small_box<Reduction, 3>,
                                         reduce_small_box<Reduction, 5>};
