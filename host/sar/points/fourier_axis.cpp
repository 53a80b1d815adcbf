// Generates tones by recurrence, and applies an axis's measurement to them.
#include "sar/points/fourier_axis.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "cpu/sar/joint_lanes.hpp"
#include "cpu/sar/panel_product.hpp"
#include "kernels/math/index_maps.hpp"
#include "sar/points/point_samples.hpp"

namespace tessar::sar {
namespace {

/// Writes exp(-2 pi j `frequency` (i + `offset`)) to `tone`[i], and unless `derivative` is empty,
/// its derivative with respect to `frequency`.
void generate_tone(double frequency, double offset, std::span<Sample> tone,
                   std::span<Sample> derivative) {
  constexpr double radians_per_cycle = -2 * std::numbers::pi;
  const std::complex<double> step = std::polar(1.0, radians_per_cycle * frequency);
  const std::complex<double> first = std::polar(1.0, radians_per_cycle * frequency * offset);
  radar::ComplexSum value{first.real(), first.imag()};
  for (Sample& sample : tone) {
    sample = {static_cast<float>(value.re), static_cast<float>(value.im)};
    value = radar::multiply_sums(value, {step.real(), step.imag()});
  }
  for (int i = 0; i < std::ssize(derivative); ++i) {
    const auto slope = static_cast<float>(radians_per_cycle * (i + offset));
    derivative[i] = {-slope * tone[i].imag(), slope * tone[i].real()};
  }
}

/// Returns the listed `columns` of `matrix`, whose column 0 has the index `first_column`.
ComplexMatrix select_tone_columns(ComplexMatrix matrix, std::span<const int> columns,
                                  Index first_column) {
  if (std::ssize(columns) == matrix.get_column_count()) return matrix;
  ComplexMatrix selected({matrix.get_row_count(), std::ssize(columns)});
  for_each_row(selected.get_shape(), [&](Index row) {
    const std::span<const Sample> source = matrix.get_row(row);
    std::ranges::transform(columns, selected.get_row(row).begin(),
                           [&](int column) { return source[column - first_column]; });
  });
  return selected;
}

}  // namespace

FourierAxis FourierAxis::make_sampled(int coordinate, std::vector<int> lines,
                                      const ComplexMatrix& matrix) {
  FourierAxis axis;
  axis.coordinate_ = coordinate;
  const auto line_count = static_cast<double>(lines.size());
  if (matrix.empty()) {
    axis.first_index_ = lines.front();
    axis.tone_size_ = lines.back() - lines.front() + 1;
    axis.centre_ = std::accumulate(lines.begin(), lines.end(), 0.0) / line_count;
  } else {
    axis.tone_size_ = matrix.get_column_count();
    DeviceSamples mixing = transpose_matrix(
        gather_lines(DeviceSamples::borrow(matrix), lines, list_all_lines(axis.tone_size_)));
    const std::vector<double> energies = compute_row_energies(mixing);
    const double energy = std::accumulate(energies.begin(), energies.end(), 0.0);
    for (int i = 0; energy > 0 && i < axis.tone_size_; ++i) {
      axis.centre_ += i * energies[i] / energy;
    }
    axis.scale_ = energy > 0 ? std::sqrt(energy / line_count) : 1;
    scale_matrix(mixing, 1 / axis.scale_);
    axis.mixing_ = std::move(mixing).to_host();
  }
  axis.lines_ = std::move(lines);
  return axis;
}

FourierAxis FourierAxis::make_compressed(std::vector<int> lines, Index cell_count,
                                         Index band_start) {
  FourierAxis axis;
  axis.coordinate_ = 1;
  axis.lines_ = std::move(lines);
  axis.first_index_ = band_start > 0 ? band_start - cell_count : 0;
  axis.tone_size_ = cell_count;
  axis.centre_ = static_cast<double>(2 * axis.first_index_ + cell_count - 1) / 2;
  axis.is_compressed_ = true;
  return axis;
}

ComplexMatrix FourierAxis::compute_factors(PointSpan points, bool includes_derivatives) const {
  const Index stride = includes_derivatives ? 2 : 1;
  ComplexMatrix tones({stride * std::ssize(points), tone_size_});
  for_each_index(std::ssize(points), tone_size_, [&](Index i) {
    generate_tone(points[i].position[coordinate_], static_cast<double>(first_index_) - centre_,
                  tones.get_row(stride * i),
                  includes_derivatives ? tones.get_row(2 * i + 1) : std::span<Sample>{});
  });
  if (!mixing_.empty()) {
    ComplexMatrix mixed({tones.get_row_count(), mixing_.get_column_count()});
    cpu::multiply_panels(tones, mixing_, cpu::RightOperand::plain, mixed);
    return mixed;
  }
  if (!is_compressed_) return select_tone_columns(std::move(tones), lines_, first_index_);
  for (Index row = 0; row < tones.get_row_count(); ++row) {
    std::ranges::rotate(tones.get_row(row), tones.get_row(row).begin() - first_index_);
  }
  cpu::transform_rows(tones, cpu::Direction::inverse);
  return select_tone_columns(std::move(tones), lines_, 0);
}

ComplexMatrix FourierAxis::make_adjoint_matrix() const {
  ComplexMatrix adjoint = mixing_.clone();
  for (Sample& cell : adjoint.get_cells()) cell = std::conj(cell);
  return adjoint;
}

Index FourierAxis::get_search_size() const {
  return tone_size_ == 1 ? 1 : cpu::find_fast_length(2 * tone_size_, 2);
}

std::vector<int> FourierAxis::list_search_sources() const {
  if (is_direct()) return invert_line_indices(lines_, first_index_, get_search_size());
  std::vector<int> sources = list_all_lines(tone_size_);
  std::ranges::rotate(sources, sources.begin() + (first_index_ + tone_size_) % tone_size_);
  sources.resize(get_search_size(), -1);
  return sources;
}

std::vector<float> FourierAxis::compute_search_weights() const {
  const Index size = get_search_size();
  const auto squared_size = static_cast<float>(size * size);
  // The adjoint of range compression is the DFT divided by its length, and a factor has norm 1.
  const auto line_energy =
      static_cast<float>(is_compressed_ ? tone_size_ * tone_size_ : std::ssize(lines_));
  std::vector<float> weights(size, squared_size / line_energy);
  if (mixing_.empty()) return weights;
  DeviceSamples spectra = pad_samples(transpose_matrix(DeviceSamples::borrow(mixing_)),
                                      {mixing_.get_column_count(), size});
  transform_rows(spectra, cpu::Direction::forward);
  const std::vector<double> energies = compute_row_energies(transpose_matrix(spectra));
  for (Index i = 0; i < size; ++i) {
    // A position near the matrix's null space cannot be detected.
    const auto energy = static_cast<float>(energies[i]);
    weights[shift_fft_index(i, size)] = energy > 1e-4F * line_energy ? squared_size / energy : 0;
  }
  return weights;
}

}  // namespace tessar::sar
