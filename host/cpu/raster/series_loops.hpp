// Runs the operations on each cell's time series, for the active instruction set.
#pragma once

#include <span>

#include "compute/series_operation.hpp"
#include "cpu/raster/cancellation_poller.hpp"
#include "cpu/raster/cell_interpreter.hpp"

namespace tessar::cpu {

/// Computes `operation` for a window of `shape`. `inputs` has one plane per time step.
void run_series(const SeriesOperation& operation, Shape shape, std::span<const PlaneRows> inputs,
                std::span<const PlaneRows> outputs, CancellationPoller& poller);

}  // namespace tessar::cpu
