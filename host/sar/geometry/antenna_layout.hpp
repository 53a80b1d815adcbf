// Builds a collection's geometry from the options and from the metadata of its files.
#pragma once

#include <optional>
#include <span>

#include "sar/projection/pulse_geometry.hpp"
#include "sar/readers/echo_formats.hpp"

namespace tessar::sar {

/// The geometry of an echo, with the y and x counts of its pulses if they are a planar scan.
struct Collection {
  PulseGeometry geometry;
  std::optional<Shape> scan_shape;
};

/// Returns the geometry of a measured echo of `shape`, pulses by frequencies. `record` has its
/// files' metadata. Throws a UsageError that names the counts if the geometry is missing or does
/// not fit `shape`.
Collection make_measured_collection(const EchoOptions& options, const EchoRecord& record,
                                    Shape shape, const MemoryLimit& memory);

/// Returns the geometry of an echo that is to be computed. Lists of positions and frequencies give
/// the counts, which must agree with `options.size`. Other counts are those of `options.size`, or
/// of `default_shape`; a scanner without steps has that many positions along each axis.
Collection make_planned_collection(const EchoOptions& options, std::optional<Shape> default_shape,
                                   const MemoryLimit& memory);

/// Returns the geometry of `count` pulses from `first` on.
PulseGeometry select_pulse_range(const PulseGeometry& geometry, Index first, Index count);

/// Returns the geometry of the pulses at `indices`.
PulseGeometry select_pulses(const PulseGeometry& geometry, std::span<const int> indices);

}  // namespace tessar::sar
