// The GPU's distance filter. Include this after `cells_inl.hpp` and `../distance_inl.hpp`.
//
// `Launch::table` holds the metric. The first launch stores the term of the nearest target in the
// row of each cell, including the rows of the halo, and the second launch compares the rows. Both
// search outwards from the cell, and stop when no nearer target can follow.

/// The term of a row that has no target within the halo.
inline constexpr double no_term = -1;

/// Returns the term of the nearest target in the row of the cell (`row`, `column`), or `no_term`.
template <class Cells, class Metric>
TESSAR_CELL double find_row_term(const Launch& launch, const Metric& metric, int row, int column) {
  for (int gap = 0; gap <= launch.halo_columns; ++gap) {
    if (is_number(Cells::load_cell(launch, row, column - gap)) != 0 ||
        is_number(Cells::load_cell(launch, row, column + gap)) != 0) {
      return metric.compute_term(launch.first_row + row, gap);
    }
  }
  return no_term;
}

/// Returns the distance from a cell in `row` to its nearest target, or NaN if there is none.
/// `terms` points to the term of the cell's column in row 0.
template <class Metric>
TESSAR_CELL double find_nearest_distance(const Launch& launch, const Metric& metric, int row,
                                         const double* terms) {
  const int raster_row = launch.first_row + row;
  RowTarget nearest{no_term, 0};
  double min_square = TESSAR_INFINITY;
  for (int step = -1; step <= 1; step += 2) {
    for (int offset = step < 0 ? 0 : 1; offset <= launch.halo_rows; ++offset) {
      const int other = row + step * offset;
      if (other < launch.readable.top || other >= launch.readable.bottom ||
          metric.compute_square(raster_row, {0, launch.first_row + other}) >= min_square) {
        break;
      }
      const RowTarget target{terms[static_cast<long long>(other) * launch.columns],
                             launch.first_row + other};
      const double square = metric.compute_square(raster_row, target);
      if (target.term == no_term || square >= min_square) continue;
      min_square = square;
      nearest = target;
    }
  }
  return nearest.term == no_term ? TESSAR_NAN : metric.compute_distance(raster_row, nearest);
}

/// Runs the calling thread's part of launch `launch.phase`.
template <class Cells>
TESSAR_CELL void compute_distances(const Launch& launch) {
  const LanePosition position = get_lane_position(launch.columns);
  const int column = position.lane;
  const int row = position.index - (launch.phase == 0 ? launch.halo_rows : 0);
  if (column >= launch.columns || row < launch.readable.top || row >= launch.readable.bottom) {
    return;
  }
  double* terms = reinterpret_cast<double*>(launch.scratch) +
                  static_cast<long long>(launch.halo_rows) * launch.columns + column;
  visit_metric(reinterpret_cast<const double*>(launch.table), [&](const auto& metric) {
    if (launch.phase == 0) {
      terms[static_cast<long long>(row) * launch.columns] =
          find_row_term<Cells>(launch, metric, row, column);
    } else if (row < launch.rows) {
      const double distance = find_nearest_distance(launch, metric, row, terms);
      Cells::store_cell(launch, row, column,
                        static_cast<typename Cells::Output>(
                            distance <= launch.parameter ? distance : TESSAR_NAN));
    }
  });
}
