// Gives the layers of a result their names, units, variable and coordinates.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "raster/commands/output_layout.hpp"

namespace tessar::calc {

/// Returns, for each of `layers`, its name in a named stack, its date, and those of its coordinates
/// that differ among `layers`, joined by `separator`. A layer that has none of them gets "".
std::vector<std::string> format_layer_labels(std::span<const expr::Layer> layers,
                                             std::string_view separator);

/// Returns the name of the band that stores each of `layers`, or "". `result_name` may be empty.
std::vector<std::string> make_band_names(std::span<const expr::Layer> layers,
                                         const std::string& result_name);

/// Returns the unit that `options.units` give to `layer` of the result `result_name`, or else the
/// unit of its cells, or "".
std::string get_layer_unit(const expr::Layer& layer, const std::string& result_name,
                           const CalcOptions& options);

/// Throws a UsageError if one of `options.units` has a name that none of `results` has.
void check_unit_names(std::span<const RasterOutput> results, const CalcOptions& options);

/// Sets the name, the unit, the labels and the metadata of each band of `result`, which stores
/// `layers`.
void label_output_bands(RasterOutput& result, std::span<const expr::Layer> layers,
                        const CalcJob& calc);

}  // namespace tessar::calc
