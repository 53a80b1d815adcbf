// Selects the samples that cross-validation holds out, so that they resemble the echo's real gaps.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "sar/model/gap_pattern.hpp"
#include "sar/model/measurement.hpp"
#include "sar/validation/scattered_gaps.hpp"

namespace tessar::sar {

using radar::GapKind, radar::PerGapKind;

/// Returns the index of `kind` in a PerGapKind array.
inline std::size_t to_index(GapKind kind) { return static_cast<std::size_t>(kind); }
/// Returns whether `kind`, the index of a GapKind, is one of the `hard_` enumerators.
inline bool is_hard(std::size_t kind) { return kind % 2 == 1; }

/// The lines and the single samples that one fold holds out.
struct HeldOutSamples {
  /// The kind of gap that each held-out row or column represents, and `none` for the others.
  std::vector<GapKind> row_kinds;
  std::vector<GapKind> column_kinds;
  Mask scattered;  ///< Empty if no single samples are held out.

  bool operator==(const HeldOutSamples& other) const;
};

/// Whether regularly missing lines give a scatterer ghosts, as in the Fourier model. If they do
/// not, they are validated as random gaps are.
enum class RegularGaps : std::uint8_t { ambiguous, unambiguous };

/// Classifies each missing sample of a two-dimensional mask.
class GapMap {
 public:
  explicit GapMap(const SamplingMask& measured, RegularGaps regular_gaps = RegularGaps::ambiguous);

  [[nodiscard]] const SamplingMask& get_mask() const { return measured_; }

  /// Returns the number of missing samples of each kind. A complete echo counts one scattered gap.
  [[nodiscard]] const PerGapKind<double>& get_missing_counts() const { return missing_counts_; }

  /// Return the kind of gap of each missing row or column, and `none` for the others.
  [[nodiscard]] std::span<const GapKind> get_row_kinds() const { return rows_.get_kinds(); }
  [[nodiscard]] std::span<const GapKind> get_column_kinds() const { return columns_.get_kinds(); }

  /// Returns the kind of the samples that are missing from measured rows and columns.
  [[nodiscard]] GapKind get_scattered_kind() const {
    return scattered_.has_holes() ? GapKind::hard_scattered : GapKind::scattered;
  }

  [[nodiscard]] bool has_gaps(GapKind kind) const { return missing_counts_.at(to_index(kind)) > 0; }
  [[nodiscard]] bool has_hard_gaps() const {
    return has_gaps(GapKind::hard_bursts) || has_gaps(GapKind::hard_frequencies) ||
           has_gaps(GapKind::hard_scattered);
  }

  /// Returns the mean depth of each kind's missing samples over that of the held-out samples that
  /// represent them, but at least 1. A depth is the distance from the nearest training sample.
  [[nodiscard]] const PerGapKind<double>& get_depth_ratios() const { return depth_ratios_; }

  /// Returns what fold `index` holds out, which depends only on the mask and `index`.
  [[nodiscard]] HeldOutSamples select_held_out(int index) const;

 private:
  /// The bursts or the frequencies that are missing entirely.
  class AxisGaps {
   public:
    /// `in_use` flags the measured lines. Long or regular gaps get the kind `hard`, others `easy`.
    AxisGaps(const Mask& in_use, GapKind easy, GapKind hard, RegularGaps regular_gaps);

    /// Returns each line's kind of gap, which is `none` for a measured line.
    [[nodiscard]] const std::vector<GapKind>& get_kinds() const { return kinds_; }

    /// Returns the fraction of the lines that lie in hard gaps.
    [[nodiscard]] double compute_hard_fraction() const;

    /// Returns the mean depth of the hard gaps over that of the first fold's strips.
    [[nodiscard]] double compute_depth_ratio(double max_fraction) const;

    /// Returns, for each line, the kind of gap that it represents if it is held out, else `none`.
    /// See `select_strips` for the parameters.
    [[nodiscard]] std::vector<GapKind> select_held_out_lines(int variant, double max_fraction,
                                                             std::mt19937_64& rng) const;

   private:
    /// Returns runs of lines beside hard gaps, with at most `max_fraction` of the measured lines.
    /// Consecutive values of `variant` cycle through the gaps and then through their sides.
    [[nodiscard]] std::vector<Gap> select_strips(int variant, double max_fraction) const;

    std::vector<std::uint8_t> measured_;
    bool is_aliased_ = false;
    GapKind easy_;
    GapKind hard_;
    std::vector<Gap> easy_gaps_;
    std::vector<Gap> hard_gaps_;
    std::vector<GapKind> kinds_;
  };

  /// Returns the largest fraction of an axis's measured lines that is held out beside hard gaps.
  [[nodiscard]] double get_max_strip_fraction() const;

  SamplingMask measured_;
  AxisGaps rows_;
  AxisGaps columns_;
  ScatteredGaps scattered_;
  PerGapKind<double> missing_counts_{};
  PerGapKind<double> depth_ratios_{};
};

/// A signal that was selected for cross-validation.
struct SignalDraw {
  Index row;
  double weight;  ///< The number of signals that it represents.
};

/// Selects about `count` signals by systematic sampling, half uniformly and half in proportion to
/// `energies`, so that a few strong signals among many weak ones are included. Rows may repeat.
std::vector<SignalDraw> draw_signals(std::span<const double> energies, Index count);

/// Returns a mask of held-out samples for each draw, or one for all if `measurement` is dense.
/// About an eighth are held out at random, in runs with the lengths of the real gaps. With
/// `imitate_pattern`, regular or long gaps are instead shifted by the longest gap's length, so that
/// the held-out samples are at least as hard to predict as the missing ones.
Mask select_signal_samples(const Measurement& measurement, std::span<const SignalDraw> draws,
                           const GapPattern& pattern, bool imitate_pattern);

}  // namespace tessar::sar
