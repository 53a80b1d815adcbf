// Factors measurement matrices, and applies their orthonormal bases.
#include "sar/joint/sample_basis.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "cpu/sar/linear_algebra.hpp"
#include "sar/fft/fft_method.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::sar {
namespace {

ComplexMatrix conjugate_cells(ComplexMatrix matrix) {
  for (Sample& cell : matrix.get_cells()) cell = std::conj(cell);
  return matrix;
}

/// One axis of an orthonormalized echo.
struct AxisBasis {
  DeviceSamples matrix;
  Mask measured;
};

/// Returns a unitary matrix in which the rows that span the `measured` rows of `matrix` lie at
/// random indices, so that cross-validation treats the others as random gaps.
AxisBasis make_axis_basis(const DeviceSamples& matrix, const Mask& measured) {
  if (matrix.empty()) return {{}, measured.clone()};
  cpu::RowBasis basis = cpu::compute_row_basis(gather_flagged_rows(matrix, measured).get_host());
  std::vector<int> order(matrix.get_column_count());
  std::ranges::iota(order, 0);
  std::mt19937_64 rng(order.size());
  std::ranges::shuffle(order, rng);
  Mask flags({1, std::ssize(order)});
  std::ranges::transform(order, flags.data(), [&](int row) { return row < basis.rank ? 1 : 0; });
  return {gather_rows(std::move(basis.vectors), DeviceMatrix<int>::from_values(nullptr, order)),
          std::move(flags)};
}

/// Returns whether the Gram matrix of the Fourier atoms, after the `measured` rows of the unitary
/// `matrix`, is as close to a multiple of the identity as it is for random rows.
bool is_incoherent_matrix(const DeviceSamples& matrix, const Mask& measured) {
  if (matrix.empty()) return true;
  ComplexMatrix spectra = gather_flagged_rows(matrix, measured).to_host();
  const auto rank = static_cast<double>(spectra.get_row_count());
  const auto size = static_cast<double>(spectra.get_column_count());
  cpu::transform_rows(spectra, cpu::Direction::forward);
  const ComplexMatrix atoms = transpose_matrix(spectra);
  ComplexMatrix gram = cpu::correlate_rows(atoms, atoms);
  for (Index i = 0; i < gram.get_row_count(); ++i) gram(i, i) -= static_cast<float>(rank);
  // Of size^2 random entries, the largest exceeds this bound with a probability of about 10^-3.
  const double random_bound = std::sqrt((1 - rank / size) / rank * 2 * std::log(1e3 * size * size));
  return find_peak_magnitude(gram) / rank <= std::clamp(random_bound, 0.2, 0.9);
}

}  // namespace

SampleBasis::SampleBasis(SarAccelerator* gpu, const DeviceSamples& azimuth_matrix,
                         const DeviceSamples& range_matrix) {
  const auto upload = [&](ComplexMatrix matrix) {
    return DeviceSamples(std::move(matrix)).move_to(gpu);
  };
  if (!azimuth_matrix.empty()) {
    azimuth_ = upload(azimuth_matrix.get_host().clone());
    azimuth_adjoint_ = upload(conjugate_cells(transpose_matrix(azimuth_matrix.get_host())));
  }
  if (!range_matrix.empty()) {
    range_ = upload(transpose_matrix(range_matrix.get_host()));
    range_adjoint_ = upload(conjugate_cells(range_matrix.get_host().clone()));
  }
}

DeviceSamples SampleBasis::compute_coefficients(DeviceSamples samples) const {
  if (!azimuth_.empty()) samples = compute_matrix_product(azimuth_, samples);
  if (!range_.empty()) samples = compute_matrix_product(samples, range_);
  return samples;
}

DeviceSamples SampleBasis::compute_samples(DeviceSamples coefficients) const {
  if (!range_.empty()) coefficients = compute_matrix_product(coefficients, range_adjoint_);
  if (!azimuth_.empty()) coefficients = compute_matrix_product(azimuth_adjoint_, coefficients);
  return coefficients;
}

bool can_orthonormalize(const DeviceEcho& echo) {
  return echo.measured.is_separable() && (!echo.range_compressed || echo.range_matrix.empty());
}

DeviceEcho orthonormalize_echo(const DeviceEcho& echo) {
  AxisBasis azimuth = make_axis_basis(echo.azimuth_matrix, echo.measured.get_rows());
  AxisBasis range = make_axis_basis(echo.range_matrix, echo.measured.get_columns());
  // The minimum-norm samples have the measured coefficients, and zeros for the others.
  const DeviceSamples image = form_zero_filled_image(echo).image;
  check_overflow(image);
  DeviceEcho result(
      SampleBasis(nullptr, azimuth.matrix, range.matrix)
          .compute_coefficients(compute_fourier_samples(image, echo.get_transformed_axes())),
      {std::move(azimuth.measured), std::move(range.measured)}, echo.range_compressed);
  const DeviceMask measured = result.measured.share_with(nullptr);
  map_cells(nullptr, result.samples.get_shape(),
            radar::MaskCells{result.samples.get_mutable_view(), measured.get_view()});
  result.azimuth_matrix = std::move(azimuth.matrix);
  result.range_matrix = std::move(range.matrix);
  return result;
}

bool has_incoherent_matrices(const DeviceEcho& echo) {
  return is_incoherent_matrix(echo.azimuth_matrix, echo.measured.get_rows()) &&
         is_incoherent_matrix(echo.range_matrix, echo.measured.get_columns());
}

DeviceSamples gather_flagged_rows(const DeviceSamples& matrix, const Mask& flags) {
  if (matrix.empty()) return {};
  return gather_rows(
      matrix, DeviceMatrix<int>::from_values(matrix.get_gpu(), list_flagged_indices<int>(flags)));
}

}  // namespace tessar::sar
