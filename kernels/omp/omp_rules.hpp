// The scalar rules of orthogonal matching pursuit (OMP): when to stop, and the layouts of the Gram
// matrix and the solution. Atoms have unit length throughout.
//
// Pati, Rezaiifar and Krishnaprasad, "Orthogonal matching pursuit", Asilomar 1993.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/math/index_maps.hpp"
#include "kernels/portable.hpp"

namespace tessar {

enum class StopReason : std::uint8_t {
  empty,       ///< The signal is all zero.
  atom_limit,  ///< The requested number of atoms, or the number of samples, was reached.
  exact_fit,   ///< Only rounding error is left.
  threshold,   ///< The best remaining atom, or the residual, is below the threshold.
  dependent,   ///< The best remaining atom is a combination of those chosen.
};

/// The number of atoms selected for one signal, and the reason for stopping.
struct OmpOutcome {
  std::int32_t atoms = 0;
  StopReason stop = StopReason::empty;
};

/// OMP's stopping criteria. `atoms` is the maximum atom count of a solution. `threshold` and
/// `rounding_level` are magnitudes of a correlation with a unit atom.
struct OmpLimits {
  int atoms = 0;
  float threshold = 0;
  float rounding_level = 0;  ///< The rounding error that the signals already contain.

  /// The relative advantage of lower atom indices. Exact ties are common: a range cell that only
  /// one burst selected correlates equally with every atom. Rounding would break them differently
  /// for each device and each scale of the data, so this value is just above the rounding error.
  float tie_lead = 3e-5F;

  /// Returns a weight near 1 for the squared correlation of `atom`, so that lower indices win ties.
  /// `inverse_size` is 1 / the dictionary's atom count.
  [[nodiscard]] TESSAR_INLINE float compute_tie_weight(int atom, float inverse_size) const {
    return atom == 0 ? 1 + tie_lead : 1 - tie_lead * inverse_size * static_cast<float>(atom);
  }
};

/// A correlation below this fraction of a problem's largest initial one is float32 rounding error.
inline constexpr float exact_fit_ratio = 4e-6F;

/// An atom within this squared distance of the span of the selected atoms is linearly dependent.
/// The distance is 1 minus a float32 sum, so smaller values are rounding error.
inline constexpr float min_squared_distance = 2e-5F;

/// Returns the power of two that scales `largest` to about 1. Each problem is solved at that scale,
/// which costs no accuracy and keeps squares within float32 for data in any unit.
TESSAR_INLINE float compute_normalizing_scale(float largest) {
  constexpr int max_exponent = 120;
  int exponent = 0;
  frexpf(largest, &exponent);
  return ldexpf(1.0F, -std::clamp(exponent, -max_exponent, +max_exponent));
}

/// Decides when OMP stops selecting atoms for one signal, and for which `StopReason`.
class StoppingRule {
 public:
  StoppingRule() = default;

  /// `first_power` is the problem's largest squared correlation, after multiplying by `scale`.
  TESSAR_INLINE StoppingRule(const OmpLimits& limits, float scale, float first_power)
      : exact_(fmaxf(compute_square(limits.rounding_level * scale),
                     compute_square(exact_fit_ratio) * first_power)),
        floor_(fmaxf(exact_, compute_square(limits.threshold * scale))),
        empty_(first_power == 0) {}

  /// Returns whether an atom with the squared correlation `power` may be selected. NaN gives false.
  [[nodiscard]] TESSAR_INLINE bool is_above_floor(float power) const { return power > floor_; }

  /// Returns the reason for stopping at a `power` that is not above the floor.
  [[nodiscard]] TESSAR_INLINE StopReason get_stop_reason(float power) const {
    if (power > exact_) return StopReason::threshold;
    return empty_ ? StopReason::empty : StopReason::exact_fit;
  }

  /// Returns whether an atom at this squared distance from the span of those chosen may be added.
  [[nodiscard]] TESSAR_INLINE static bool is_independent(float squared_length) {
    return squared_length > min_squared_distance;
  }

 private:
  TESSAR_INLINE static float compute_square(float value) { return value * value; }

  float exact_ = 0;
  float floor_ = 0;
  bool empty_ = true;
};

/// A dictionary's tables, in host or device memory.
///
/// A Fourier dictionary restricted to a mask has a circulant Gram matrix. Its first column is
/// stored twice in a row for each mask, so that every column is a contiguous part of that table. A
/// dense dictionary has one mask and stores all columns.
struct DictionaryView {
  int size = 0;
  bool circulant = false;
  const int* mask_of_signal = nullptr;   ///< Null if all signals share one mask.
  const int* samples = nullptr;          ///< The number of kept samples in each mask.
  const float* inverse_norms = nullptr;  ///< Per mask if circulant, else per atom.

  /// Returns the index of the sampling mask of `signal`.
  [[nodiscard]] TESSAR_INLINE int get_mask(int signal) const {
    return mask_of_signal != nullptr ? mask_of_signal[signal] : 0;
  }

  /// Returns `requested`, reduced to the rank of the dictionary under `mask`.
  [[nodiscard]] TESSAR_INLINE int get_atom_limit(int mask, int requested) const {
    const int rank = samples[mask] < size ? samples[mask] : size;
    return requested < rank ? requested : rank;
  }

  /// Returns the offset in the Gram table of the inner products of all atoms with `atom`.
  [[nodiscard]] TESSAR_INLINE std::int64_t get_gram_offset(int mask, int atom) const {
    return circulant ? (2 * std::int64_t{mask} + 1) * size - atom : std::int64_t{atom} * size;
  }

  /// Returns the factor from an unscaled inverse DFT, or a product with dense atoms, to
  /// correlations with unit atoms.
  [[nodiscard]] TESSAR_INLINE float get_correlation_gain(int mask) const {
    return circulant ? inverse_norms[mask] : 1.0F;
  }

  /// Returns the factor from a unit atom's coefficient to that of the atom at its original length.
  [[nodiscard]] TESSAR_INLINE float get_amplitude_gain(int mask, int atom) const {
    return inverse_norms[circulant ? mask : atom];
  }
};

/// The layout of a solution matrix: one column per signal, so that the rows of one pass's result
/// are the next pass's signals. `shift_atoms` and `shift_signals` apply `fftshift` to their axes.
struct SolutionLayout {
  int atoms = 0;
  int signals = 0;
  bool shift_atoms = false;
  bool shift_signals = false;

  [[nodiscard]] TESSAR_INLINE int get_row(int atom) const {
    return shift_atoms ? shift_fft_index(atom, atoms) : atom;
  }

  /// Returns the index in the solution matrix of the amplitude of `atom` in `signal`.
  [[nodiscard]] TESSAR_INLINE std::int64_t get_offset(int atom, int signal) const {
    return std::int64_t{get_row(atom)} * signals +
           (shift_signals ? shift_fft_index(signal, signals) : signal);
  }
};

}  // namespace tessar
