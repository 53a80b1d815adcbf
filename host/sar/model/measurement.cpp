// Applies the measurement operator and its pseudoinverse.
#include "sar/model/measurement.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "core/matrix_ops.hpp"
#include "cpu/sar/dictionaries.hpp"
#include "cpu/sar/fft.hpp"
#include "cpu/sar/linear_algebra.hpp"

namespace tessar::sar {
namespace {

/// Returns one atom per row: the samples of a unit scene cell after the DFT and
/// `measurement_matrix`. Returns null if that matrix is empty.
std::shared_ptr<const ComplexMatrix> compute_dense_atoms(const ComplexMatrix& measurement_matrix) {
  if (measurement_matrix.empty()) return nullptr;
  ComplexMatrix spectra = measurement_matrix.clone();
  cpu::transform_rows(spectra, cpu::Direction::forward);
  ComplexMatrix atoms = transpose_matrix(spectra);
  // A cell in the matrix's null space leaves only rounding errors, which must not be normalized
  // into an atom.
  constexpr double min_energy_ratio = 1e-12;
  const double mean_energy = compute_energy(atoms) / static_cast<double>(atoms.get_row_count());
  for_each_row(atoms.get_shape(), [&](Index atom) {
    if (compute_energy(atoms.get_row(atom)) < min_energy_ratio * mean_energy) {
      std::ranges::fill(atoms.get_row(atom), 0);
    }
  });
  return std::make_shared<const ComplexMatrix>(std::move(atoms));
}

/// Returns the mask that all nonempty rows of `masks` share. Throws an Error if they differ.
Mask find_common_mask(const Mask& masks) {
  Mask common = find_measured_columns(masks);
  const Mask used = find_measured_rows(masks);
  for (Index row = 0; row < masks.get_row_count(); ++row) {
    if (used(0, row) != 0 && !std::ranges::equal(masks.get_row(row), common.get_row(0))) {
      throw Error("with a measurement matrix, gaps must be whole rows or columns of the echo");
    }
  }
  return common;
}

/// Returns the Fourier dictionary with one mask per signal, and computes its Gram table on `gpu`.
/// `view` is `masks` on that GPU.
Dictionary make_gpu_dictionary(SarAccelerator& gpu, const Mask& masks, radar::MaskView view) {
  const Shape shape = masks.get_shape();
  Dictionary dictionary{.size = static_cast<int>(shape.columns)};
  for (int signal = 0; signal < shape.rows; ++signal) {
    const auto count = static_cast<int>(std::ranges::count(masks.get_row(signal), 1));
    dictionary.mask_of_signal.push_back(signal);
    dictionary.samples.push_back(count);
    dictionary.inverse_norms.push_back(count > 0 ? static_cast<float>(1 / std::sqrt(count)) : 0);
  }
  const auto tables = std::make_shared<GpuDictionary>(gpu, dictionary);
  DeviceSamples columns(&gpu, shape);
  map_cells(&gpu, shape,
            radar::WeighMasks{columns.get_mutable_view(), view, tables->samples.get_view().data});
  gpu.transform_lines(columns, TransformedLines::rows, true);
  tables->gram = DeviceSamples(&gpu, {shape.rows, 2 * shape.columns});
  map_cells(&gpu, shape,
            radar::RepeatGramColumns{tables->gram.get_mutable_view(), columns.get_view()});
  dictionary.gpu_tables = tables;
  return dictionary;
}

}  // namespace

Measurement::Measurement(Mask masks, const ComplexMatrix& measurement_matrix)
    : Measurement(std::move(masks), compute_dense_atoms(measurement_matrix)) {}

Measurement::Measurement(Mask masks, std::shared_ptr<const ComplexMatrix> atoms)
    : masks_(atoms ? find_common_mask(masks) : std::move(masks)), atoms_(std::move(atoms)) {}

Measurement Measurement::copy_with_masks(Mask masks) const { return {std::move(masks), atoms_}; }

double Measurement::compute_missing_fraction() const {
  const auto kept = static_cast<double>(count_nonzero(masks_));
  const auto signals = count_nonzero(find_measured_rows(masks_));
  const Index cells = is_dense() ? atoms_->get_row_count() : masks_.get_column_count();
  return signals == 0 ? 1 : std::max(0.0, 1 - kept / static_cast<double>(signals * cells));
}

radar::MaskView Measurement::get_mask_view(SarAccelerator* gpu) const {
  if (!device_masks_) device_masks_.emplace(gpu, masks_);
  return device_masks_->get_view();
}

ComplexMatrix Measurement::make_masked_atoms() const {
  DeviceSamples atoms = atoms_->clone();
  drop_gaps(atoms);
  return std::move(atoms).to_host();
}

Dictionary Measurement::make_dictionary(SarAccelerator* gpu) const {
  if (is_dense()) {
    Dictionary dictionary = cpu::make_dense_dictionary(make_masked_atoms());
    dictionary.samples = {static_cast<int>(count_nonzero(masks_))};
    return dictionary;
  }
  if (gpu != nullptr && masks_.get_row_count() > 1) {
    return make_gpu_dictionary(*gpu, masks_, get_mask_view(gpu));
  }
  // The host transforms a single mask, so that OMP with fixed atom counts need not load cuFFT.
  Dictionary dictionary = cpu::make_fourier_dictionary(masks_);
  if (gpu != nullptr) dictionary.gpu_tables = std::make_shared<GpuDictionary>(*gpu, dictionary);
  return dictionary;
}

void Measurement::drop_gaps(DeviceSamples& signals) const {
  map_cells(signals.get_gpu(), signals.get_shape(),
            radar::MaskCells{signals.get_mutable_view(), get_mask_view(signals.get_gpu())});
}

DeviceSamples Measurement::compute_samples(DeviceSamples scenes) const {
  if (is_dense()) {
    scenes = cpu::multiply_matrices(scenes.get_host(), *atoms_);
  } else {
    transform_rows(scenes, cpu::Direction::forward);
  }
  drop_gaps(scenes);
  return scenes;
}

DeviceSamples Measurement::apply_pseudoinverse(DeviceSamples signals) const {
  if (!is_dense()) {
    transform_rows(signals, cpu::Direction::inverse);
    return signals;
  }
  if (pseudo_inverse_.empty()) pseudo_inverse_ = cpu::compute_pseudoinverse(make_masked_atoms());
  return cpu::multiply_matrices(signals.get_host(), pseudo_inverse_);
}

DeviceSamples Measurement::project_onto_samples(const DeviceSamples& signals,
                                                DeviceSamples estimates) const {
  DeviceSamples misfit = compute_samples(clone_matrix(estimates));
  subtract_matrix(misfit, signals);
  subtract_matrix(estimates, apply_pseudoinverse(std::move(misfit)));
  return estimates;
}

std::vector<EchoAxis> make_echo_axes(const DeviceEcho& echo) {
  const SamplingMask& mask = echo.measured;
  std::vector<EchoAxis> axes;
  if (!echo.range_compressed) {
    Mask frequencies = mask.is_separable() ? mask.get_columns().clone() : mask.to_cells();
    axes.push_back(
        {"range", "frequencies", {std::move(frequencies), echo.range_matrix.get_host()}});
  }
  const bool has_common_bursts =
      !echo.range_compressed ||
      mask.count_samples() == mask.count_lines().rows * mask.get_shape().columns;
  Mask bursts = has_common_bursts ? mask.get_rows().clone() : transpose_matrix(mask.to_cells());
  axes.push_back({"azimuth", "bursts", {std::move(bursts), echo.azimuth_matrix.get_host()}, true});
  return axes;
}

void warn_of_ambiguity(const DeviceEcho& echo, Progress& progress) {
  for (const EchoAxis& axis : make_echo_axes(echo)) {
    if (axis.measurement.is_dense()) continue;
    const GapPattern pattern = classify_gaps(axis.measurement.get_masks());
    if (pattern.kind == GapPattern::Kind::regular) {
      progress.report_warning(fmt::format(
          "the mask is ambiguous: {} are missing in a regular pattern, so scatterers have ghosts "
          "in {} ({:.0f}% alike); random gaps avoid that",
          axis.sample_name, axis.name, 100 * pattern.coherence));
    } else if (pattern.kind == GapPattern::Kind::long_gap &&
               16 * pattern.longest_gap >= axis.measurement.get_masks().get_column_count()) {
      progress.report_warning(fmt::format(
          "the mask is ambiguous: {} {} in a row are missing, so neighbours in {} are hard to "
          "tell apart; random gaps avoid that",
          pattern.longest_gap, axis.sample_name, axis.name));
    }
  }
}

double compute_relative_residual(const DeviceEcho& echo, const DeviceSamples& image) {
  const DeviceEcho on_grid = pad_echo(
      echo, static_cast<int>(image.get_row_count() / compute_oversampled_shape(echo, 1).rows));
  const std::vector<EchoAxis> axes = make_echo_axes(on_grid);
  DeviceSamples samples =
      transpose_matrix(apply_fftshift(image, echo.get_transformed_axes(), true));
  samples = transpose_matrix(axes.back().measurement.compute_samples(std::move(samples)));
  if (!echo.range_compressed) {
    samples = axes.front().measurement.compute_samples(std::move(samples));
  }
  subtract_matrix(samples, on_grid.samples);
  return compute_energy(samples) / echo.get_energy();
}

}  // namespace tessar::sar
