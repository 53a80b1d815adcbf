// The factor that one axis of the Fourier model contributes to a point's atom.
#pragma once

#include <vector>

#include "sar/points/point_model.hpp"

namespace tessar::sar {

/// Maps a tone along one axis to the measured lines of an echo: directly, through a measurement
/// matrix, or through the inverse DFT of range compression.
class FourierAxis {
 public:
  /// Returns the axis of coordinate `coordinate` whose measured `lines` are the tone's samples, or
  /// rows of `matrix` times the tone unless `matrix` is empty.
  static FourierAxis make_sampled(int coordinate, std::vector<int> lines,
                                  const ComplexMatrix& matrix);

  /// Returns the range axis whose `lines` are among `cell_count` range cells, of a band that starts
  /// at the DFT bin `band_start`.
  static FourierAxis make_compressed(std::vector<int> lines, Index cell_count, Index band_start);

  /// Returns whether the tone has magnitude 1 in each line.
  [[nodiscard]] bool is_direct() const { return mixing_.empty() && !is_compressed_; }
  [[nodiscard]] Index count_tone_samples() const { return tone_size_; }
  /// Returns the index of the tone's sample at which the factors have the phase 0.
  [[nodiscard]] double get_centre() const { return centre_; }
  /// Returns the constant by which the factors are divided, for a mean power of 1.
  [[nodiscard]] double get_scale() const { return scale_; }

  /// Returns a row for each of `points`, with a column for each line. If `includes_derivatives`,
  /// each is followed by its derivative with respect to the point's coordinate.
  [[nodiscard]] ComplexMatrix compute_factors(PointSpan points, bool includes_derivatives) const;

  /// Returns the adjoint of the measurement matrix, with a row for each tone sample. It is empty if
  /// there is no matrix.
  [[nodiscard]] ComplexMatrix make_adjoint_matrix() const;

  /// Returns the length of the zero-padded transform that searches this axis for peaks.
  [[nodiscard]] Index get_search_size() const;

  /// Returns the source of each input of that transform, or -1 for a zero. The sources are the
  /// lines, the rows of the adjoint matrix, or the DFT bins of all range cells.
  [[nodiscard]] std::vector<int> list_search_sources() const;

  /// Returns the factor that turns the power of each output of that transform, which is shifted and
  /// divided by its length, into the squared correlation with a factor of norm 1.
  [[nodiscard]] std::vector<float> compute_search_weights() const;

 private:
  FourierAxis() = default;

  int coordinate_ = 0;
  std::vector<int> lines_;
  Index first_index_ = 0;  ///< The index of the first tone sample that contributes to a line.
  Index tone_size_ = 0;    ///< The number of tone samples from there on.
  double centre_ = 0;
  double scale_ = 1;
  bool is_compressed_ = false;
  ComplexMatrix mixing_;  ///< A row for each tone sample, and a column for each line.
};

}  // namespace tessar::sar
