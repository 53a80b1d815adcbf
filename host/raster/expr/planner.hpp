// Splits the subgraph of a set of results into stages, and computes the halo of each plane.
#pragma once

#include <vector>

#include "compute/plan.hpp"
#include "raster/expr/graph.hpp"

namespace tessar::expr {

/// The largest total radius of chained windows, in cells.
inline constexpr Index max_halo = 10'000;

/// The plan of one pass over the raster, and its links to the graph.
struct PlannedPass {
  Plan plan;
  std::vector<int> planes;      ///< The graph's plane number for each plan input.
  std::vector<int> parameters;  ///< Unresolved parameters. Must be empty to run the plan.
  Shape looks{1, 1};            ///< The grid cells per output cell.
};

/// Returns the plan that computes `roots`, whose outputs and exception flags are ids in `graph`.
/// `raster` is the grid's size. Throws a UsageError if a halo exceeds `max_halo`.
PlannedPass build_plan(const Graph& graph, Program roots, Shape raster);

}  // namespace tessar::expr
