// Parallel loops over indices and matrix rows.
#pragma once

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/matrix.hpp"

namespace tessar {

/// Returns the number of threads that a parallel loop may use in the calling task arena.
inline int get_thread_count() {
  const auto allowed =
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  return std::min(static_cast<int>(allowed), tbb::this_task_arena::max_concurrency());
}

/// Calls `body(first, end)` in parallel on ranges that cover [0, `count`). `cells_per_index`
/// estimates the work per index; a small loop runs on the calling thread, which is faster.
template <class Body>
void for_each_range(Index count, Index cells_per_index, const Body& body) {
  constexpr Index cells_per_task = 1 << 16;
  const Index grain = std::max<Index>(1, cells_per_task / std::max<Index>(1, cells_per_index));
  if (count <= grain) return body(Index{0}, count);
  tbb::parallel_for(tbb::blocked_range<Index>(0, count, grain),
                    [&](const auto& range) { body(range.begin(), range.end()); });
}

/// As `for_each_range`, but calls `body(i)` for each index.
template <class Body>
void for_each_index(Index count, Index cells_per_index, const Body& body) {
  for_each_range(count, cells_per_index, [&](Index first, Index end) {
    for (Index i = first; i < end; ++i) body(i);
  });
}

/// Calls `body(row)` in parallel for each row of a matrix of `shape`.
template <class Body>
void for_each_row(Shape shape, const Body& body) {
  for_each_index(shape.rows, shape.columns, body);
}

/// Returns the sum of `term(row)`, added in row order to be independent of the thread count.
template <class Term>
auto sum_over_rows(Shape shape, const Term& term) {
  std::vector<decltype(term(Index{}))> terms(shape.rows);
  for_each_row(shape, [&](Index row) { terms[row] = term(row); });
  return std::accumulate(terms.begin(), terms.end(), decltype(term(Index{})){});
}

}  // namespace tessar
