// Sorts the layers of a stack by date, separately for each combination of its other coordinates.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "raster/expr/layer_groups.hpp"

namespace tessar::expr {

/// The divisions of the year, each of which is a possible dimension of a climatology.
inline constexpr std::array period_dimensions{"month", "season", "dayofyear"};

/// Returns the date of `layer`. Throws a UsageError that names the cause if it has none.
Date require_date(const Layer& layer);

/// The layers of a stack that have the same coordinates, sorted by date.
struct Timeline {
  LayerGroup group;
  std::vector<DatedLayer> layers;  ///< Layers of one date are mosaicked.
};

/// The timelines of a stack, limited to a period.
struct Timelines {
  /// Keeps those of `layers` that are from the date `start_text` to `end_text`, which may be None.
  /// Throws a UsageError if there is none, or if a layer has no date.
  Timelines(Compiler& compiler, std::span<const Layer> layers, const ScriptValue& start_text = {},
            const ScriptValue& end_text = {});

  std::vector<Timeline> all;
  std::optional<DateRange> start;
  std::optional<DateRange> end;
  Date first;  ///< The earliest date of a layer.
  Date last;

 private:
  /// Sets `first` and `last`.
  void update_span();
};

}  // namespace tessar::expr
