// Groups the layers of stacks by their coordinates, such as a pressure level.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/layer_labels.hpp"
#include "core/variable_dimension.hpp"
#include "raster/expr/functions.hpp"

namespace tessar::expr {

/// ERA5's dimension that tells final from preliminary data. Its layers are mosaicked.
inline constexpr const char* version_dimension = "expver";

/// Returns the coordinate of `layer` along the dimension `name`, or null if it has none.
const LayerCoordinate* find_layer_coordinate(const Layer& layer, const std::string& name);

/// Returns the coordinate of an undated `layer` on its time axis, or null if it has none.
const LayerCoordinate* find_undated_time(const Layer& layer);

/// Returns the names of the dimensions of `layers`, except time. With `only_varying`, it omits
/// those along which all layers that have them are equal.
std::vector<std::string> list_dimensions(std::span<const Layer> layers, bool only_varying);

/// The number and the text of a layer's coordinate along each of some dimensions.
using CoordinateKey = std::vector<std::pair<double, std::string>>;

/// Returns the key of `layer` along the dimensions `names`, or nothing if it lacks one of them.
std::optional<CoordinateKey> get_coordinate_key(const Layer& layer,
                                                std::span<const std::string> names);

/// The layers that have the same coordinates, and differ in time.
struct LayerGroup {
  std::vector<LayerCoordinate> coordinates;
  std::vector<Layer> layers;
};

/// Groups `layers` by all their dimensions but time, in order of occurrence. A layer that lacks a
/// dimension joins each group along it. `version_dimension` does not separate groups.
std::vector<LayerGroup> partition_by_coordinates(std::span<const Layer> layers);

/// Returns the groups that a stack function reduces its `arguments` over: time if they have it, and
/// otherwise their first dimension. An argument that is a single layer joins every group.
std::vector<LayerGroup> partition_for_reduction(ScriptValues arguments);

/// Returns the origin of a layer that is computed from `group`, with the optional `date`. Returns
/// null if there is neither a date nor a coordinate.
const InputLayer* add_group_origin(Compiler& compiler, const LayerGroup& group,
                                   std::optional<Date> date = std::nullopt);

/// Returns `layer` without its coordinate along the dimension `name`.
Layer remove_dimension(Compiler& compiler, Layer layer, const std::string& name);

/// Returns those of `layers` whose coordinate along the dimension `name` is `requested`, which is a
/// number, a text or a list of those. Unless it is a list, the result loses that dimension. Throws
/// a UsageError if there is no such dimension or coordinate.
std::vector<Layer> select_coordinates(const Call& call, std::span<const Layer> layers,
                                      const std::string& name, const ScriptValue& requested);

/// Returns the layers of the keyword arguments of `call` as one stack, each with its keyword as its
/// coordinate along `variable_dimension`. Throws a UsageError if there are positional ones too.
ScriptValue stack_named_values(const Call& call);

/// Applies `reduce` to each group of `partition_for_reduction(call.leading)`. The result is a stack
/// if there are several groups.
ScriptValue reduce_layer_groups(const Call& call, const std::function<Value(Values)>& reduce);

}  // namespace tessar::expr
