// The interface between the search for point scatterers and a signal model.
#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <span>
#include <vector>

#include "sar/points/point_fit.hpp"

namespace tessar::sar {

using PointSpan = std::span<const FittedPoint>;

/// The inner products of a point's atom, and of its derivative along each coordinate, with the
/// residual.
using PointCorrelations = std::array<std::complex<double>, 4>;

struct ResidualPeak {
  PointCoordinates position{};
  double gain = 0;  ///< The approximate energy that a point there would remove from the residual.
};

/// The phase delay of a point at the centre of the samples, in cycles, and its gradient.
struct CentrePhase {
  double cycles = 0;
  PointCoordinates gradient{};
};

/// The vectors of each point in a Gram matrix: its atom, or its atom and then its derivatives. A
/// model may estimate their inner products, to about 3%, or to 1% for `precise_derivatives`.
enum class GramKind : std::uint8_t { atoms, derivatives, precise_derivatives };

struct PointModelProperties {
  int dimension_count = 2;
  PointCoordinates extents{};    ///< The size of the searched region along each coordinate.
  double search_cell_count = 1;  ///< The number of resolution cells in that region.
  Index sample_count = 0;
  double amplitude_scale = 1;  ///< Converts the model's amplitudes to the echo's units.
};

/// Measured samples, normalized to a mean power of 1, and their residual. A point's atom has the
/// phase 0 at the centre of the samples, so that its amplitude and its position are uncorrelated.
class PointModel {
 public:
  virtual ~PointModel() = default;

  [[nodiscard]] virtual PointModelProperties get_properties() const = 0;
  [[nodiscard]] virtual CentrePhase compute_centre_phase(
      const PointCoordinates& position) const = 0;

  /// Returns the sums over the samples of vector i times the conjugate of vector j.
  [[nodiscard]] virtual ComplexMatrix compute_gram(PointSpan points, GramKind kind) const = 0;

  /// Sets the residual to the samples minus the echo of `points`, and returns its energy.
  virtual double update_residual(PointSpan points) = 0;
  [[nodiscard]] virtual std::vector<PointCorrelations> correlate_residual(
      PointSpan points) const = 0;

  /// Returns local maxima of the residual's image, in any order: the highest in each square of
  /// `tile_side` pixels, which are about half a resolution cell wide.
  virtual std::vector<ResidualPeak> find_residual_peaks(Index tile_side) = 0;
};

}  // namespace tessar::sar
