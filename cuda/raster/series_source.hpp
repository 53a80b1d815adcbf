// Generates the kernel of a series operation, in which each thread loops over one cell's series.
#pragma once

#include "cuda/raster/table_source.hpp"

namespace tessar::cuda {

/// Returns the kernel of `operation` on `step_count` inputs. Its views are the outputs and then the
/// inputs. Its text depends only on the operation's kind and type.
TableSource generate_series_source(const SeriesOperation& operation, std::size_t step_count);

}  // namespace tessar::cuda
