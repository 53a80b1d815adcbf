// The values of the expression language: a layer, a stack of layers, a list, a string or a shape.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/text.hpp"
#include "raster/expr/value.hpp"

namespace tessar::expr {

/// One band of an input.
struct InputLayer {
  std::string label;  ///< Names the layer in messages.
  std::optional<Date> date;
  int file = 0;                 ///< The index of its file among all input files.
  int number = 1;               ///< The band number in that file, from 1.
  bool is_colour_band = false;  ///< It is one of several bands that are not a time series.
  Band band;
  int plane = 0;
  std::optional<int> mask_plane;
  CellType mask_type = CellType::u8;
};

/// One two-dimensional array of cells in a script, with the input band that it derives from.
struct Layer {
  Value value;
  const InputLayer* origin = nullptr;  ///< Supplies the date and the band number.
  bool is_unmodified = false;
};

/// The value of an expression. `kind` selects the member that is used.
struct ScriptValue {  // NOLINT(misc-no-recursion)
  enum class Kind : std::uint8_t { none, layer, stack, list, text, shape };

  Kind kind = Kind::none;
  std::vector<Layer> layers;
  std::vector<ScriptValue> items;
  std::string text;
  Neighbourhood window;

  static ScriptValue make_layer(const Value& value) { return {Kind::layer, {{value}}}; }
  static ScriptValue make_layer(const Layer& layer) { return {Kind::layer, {layer}}; }

  [[nodiscard]] bool is_layer() const { return kind == Kind::layer; }
  [[nodiscard]] bool is_none() const { return kind == Kind::none; }

  /// Returns its layers, or those of all its items. Throws a UsageError if there are none.
  [[nodiscard]] std::vector<Layer> collect_layers() const;
};

using ScriptValues = std::span<const ScriptValue>;

std::vector<Value> get_values(std::span<const Layer> layers);

/// Returns the layers of all `arguments`. Throws a UsageError if they mix different bands of
/// several multi-band files.
std::vector<Value> collect_reduction_layers(ScriptValues arguments);

/// The labels of each group of layers that an operation on several stacks has matched together.
using LayerPairs = std::set<std::vector<std::string>>;

/// Applies `op` layer by layer. Stacks pair by their coordinates, and then by date if all their
/// layers have dates, or else by position. A single layer, or a stack that lacks a dimension, is
/// broadcast. New pairs are added to `pairs`.
ScriptValue map_layers(ScriptValues arguments, const std::function<Value(Values)>& op,
                       LayerPairs& pairs);

}  // namespace tessar::expr
