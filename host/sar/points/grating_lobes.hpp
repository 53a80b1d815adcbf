// Finds the true position of a point that was detected at one of its grating lobes.
//
// A notched band or a periodic mask gives a point lobes that are nearly as high as its peak. A
// point that is fitted at such a lobe leaves a residual whose highest peak is at yet another lobe.
// Its true position stands out only by the gain after the amplitudes are refitted.
#pragma once

#include <span>
#include <vector>

#include "sar/points/point_cluster.hpp"

namespace tessar::sar {

/// Returns the offsets from a point of its highest lobes. `points` must not be empty, and are those
/// of the model's residual, which is the same on return.
std::vector<PointCoordinates> find_grating_lobes(PointModel& model, PointSpan points);

/// Returns a peak at each of `offsets` from each of `points`. Its gain is that of orthogonal least
/// squares: the amplitudes in the point's cluster adapt to the new point.
std::vector<ResidualPeak> list_grating_lobe_peaks(const PointModel& model, PointSpan points,
                                                  std::span<const PointCluster> clusters,
                                                  std::span<const PointCoordinates> offsets);

/// Returns `points` without those that may together imitate another point: each one that strongly
/// overlaps two others of its cluster, and its neighbours.
std::vector<FittedPoint> remove_lobe_chains(const PointModel& model, PointSpan points,
                                            std::span<const PointCluster> clusters);

}  // namespace tessar::sar
