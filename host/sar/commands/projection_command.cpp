// Matches the geometry options to the dimensions of a caller's arrays.
#include "sar/commands/projection_command.hpp"

#include <utility>

#include "core/error.hpp"
#include "sar/geometry/scene_grid.hpp"
#include "sar/readers/number_tables.hpp"

namespace tessar::sar {
namespace {

/// Returns the geometry of an echo in memory that has `dimensions`.
Collection make_array_collection(const EchoOptions& options, const std::vector<Index>& dimensions,
                                 const MemoryLimit& memory) {
  EchoRecord record;
  if (!options.frequencies.empty()) {
    record.frequencies_hz =
        NumberTableReader{options.arrays, memory}.read_frequencies(options.frequencies);
  }
  const bool has_band = options.radar.frequency_step || record.frequencies_hz.size() > 1;
  const bool is_scan = options.antennas.scanner && dimensions.size() == (has_band ? 3 : 2);
  Shape shape{dimensions.front(), dimensions.back()};
  if (is_scan || (options.antennas.scanner && dimensions.size() == 3)) {
    record.scan_shape = Shape{dimensions[0], dimensions[1]};
    shape = {dimensions[0] * dimensions[1], dimensions.size() == 3 ? dimensions[2] : 1};
  } else if (dimensions.size() != 2) {
    throw UsageError("the echo has {} axes, but needs those of pulses and frequencies",
                     dimensions.size());
  }
  if (!record.frequencies_hz.empty() && std::ssize(record.frequencies_hz) != shape.columns) {
    throw UsageError("{} has {} frequencies, but the echo has {} pulses of {} samples",
                     option_reference("frequencies"), record.frequencies_hz.size(), shape.rows,
                     shape.columns);
  }
  return make_measured_collection(options, record, shape, memory);
}

}  // namespace

std::vector<Index> list_echo_dimensions(Shape shape, const std::optional<Shape>& scan_shape) {
  if (!scan_shape) return {shape.rows, shape.columns};
  if (shape.columns == 1) return {scan_shape->rows, scan_shape->columns};
  return {scan_shape->rows, scan_shape->columns, shape.columns};
}

ArrayProjection plan_array_projection(const ArrayProjectionOptions& options,
                                      const std::vector<Index>& echo_dimensions,
                                      const MemoryLimit& memory, Progress& progress) {
  if (!options.grid) throw UsageError("{} is required", option_reference("grid"));
  const ImageGrid& grid = *options.grid;
  Collection collection = echo_dimensions.empty()
                              ? make_planned_collection(options.echo, std::nullopt, memory)
                              : make_array_collection(options.echo, echo_dimensions, memory);
  warn_of_range_aliases(collection.geometry, grid, progress);
  const Shape shape = collection.geometry.get_echo_shape();
  ArrayProjection projection{std::move(collection.geometry),
                             make_pixel_set(grid),
                             options.projection,
                             list_echo_dimensions(shape, collection.scan_shape),
                             {grid.y.count, grid.x.count}};
  if (grid.is_volume) {
    projection.image_dimensions.insert(projection.image_dimensions.begin(), grid.z.count);
  }
  return projection;
}

}  // namespace tessar::sar
