// Applies a projector to corrected copies of an echo's pulses.
#include "sar/focus/pulse_imager.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/matrix_ops.hpp"
#include "sar/geometry/antenna_layout.hpp"
#include "sar/model/line_ops.hpp"

namespace tessar::sar {
namespace {

/// Returns what remains of `memory` after an image of `pixels` and an echo of `shape`.
MemoryLimit reserve_imager_memory(const MemoryLimit& memory, const PixelSet& pixels, Shape shape) {
  const Shape image = pixels.get_image_shape();
  const double bytes =
      sizeof(Sample) * (static_cast<double>(image.rows) * static_cast<double>(image.columns) +
                        static_cast<double>(shape.count_cells()));
  memory.require_bytes(bytes, "focusing an image of " + image.to_string());
  return memory.subtract_bytes(bytes);
}

}  // namespace

PulseImager::PulseImager(const ComplexMatrix& samples, io::IndexRange pulses,
                         const PixelSet& pixels, const ProjectionProblem& problem,
                         Progress& progress)
    : samples_(samples),
      pulses_(pulses),
      progress_(progress),
      projector_(
          select_pulse_range(problem.geometry, pulses.first, pulses.count), pixels,
          {min_accuracy_db, problem.options.algorithm}, problem.executor,
          reserve_imager_memory(problem.memory, pixels, {pulses.count, samples.get_column_count()}),
          progress_),
      buffer_({pulses.count, samples.get_column_count()}),
      image_(pixels.get_image_shape()) {
  const double energy = compute_energy(samples.get_cells().subspan(
      pulses.first * samples.get_column_count(), buffer_.get_cells().size()));
  if (energy > 0) scale_ = 1 / std::sqrt(energy);
}

ComplexMatrix& PulseImager::form_corrected_image(const PulseCorrection& correct_pulse) {
  for_each_row(buffer_.get_shape(), [&](Index row) {
    std::ranges::copy(samples_.get_row(pulses_.first + row), buffer_.get_row(row).begin());
    if (correct_pulse) correct_pulse(row, buffer_.get_row(row));
  });
  projector_.backproject(make_input_view(buffer_), make_output_view(image_), scale_, progress_);
  return image_;
}

std::vector<std::complex<double>> PulseImager::correlate_pulses() {
  projector_.project(make_input_view(image_), make_output_view(buffer_),
                     1 / static_cast<double>(image_.get_shape().count_cells()), progress_);
  std::vector<std::complex<double>> products(pulses_.count);
  for_each_row(buffer_.get_shape(), [&](Index row) {
    products[row] =
        compute_inner_product(samples_.get_row(pulses_.first + row), buffer_.get_row(row));
  });
  return products;
}

Position locate_image_pixel(const PixelSet& pixels, Pixel pixel) {
  Position position = pixels.origin;
  if (pixels.locate_pixels) {
    pixels.locate_pixels({pixel.row, pixel.column, {1, 1}}, {&position, 1});
    return position;
  }
  const Index layer = pixel.row / pixels.shape.rows;
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    position.at(axis) +=
        static_cast<double>(layer) * pixels.layer_step.at(axis) +
        static_cast<double>(pixel.row % pixels.shape.rows) * pixels.row_step.at(axis) +
        static_cast<double>(pixel.column) * pixels.column_step.at(axis);
  }
  return position;
}

double measure_peak_intensity(const ComplexMatrix& image) {
  const double contrast = measure_image(image).contrast;
  return compute_energy(image) / static_cast<double>(image.get_shape().count_cells()) *
         (1 + contrast * contrast);
}

}  // namespace tessar::sar
