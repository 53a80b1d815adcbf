#include "cpu/sar/fft.hpp"

#include <fftw3.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "core/parallel.hpp"
#include "kernels/math/index_maps.hpp"

namespace tessar::cpu {
namespace {

fftwf_complex* get_fftw_data(ComplexMatrix& matrix) {
  return reinterpret_cast<fftwf_complex*>(matrix.data());
}

/// Returns the shared plan for the length of `input`. FFTW's planner is not thread-safe, though
/// running a plan is. Plans are estimated, because measuring one takes longer than most jobs and
/// makes results vary from run to run.
fftwf_plan get_cached_plan(ComplexMatrix& input, ComplexMatrix& output, Direction direction) {
  static std::mutex mutex;
  static auto& plans = *new std::map<std::pair<Index, Direction>, fftwf_plan>;
  const std::scoped_lock lock(mutex);
  fftwf_plan& plan = plans[{input.get_column_count(), direction}];
  if (plan == nullptr) {
    plan = fftwf_plan_dft_1d(
        static_cast<int>(input.get_column_count()), get_fftw_data(input), get_fftw_data(output),
        direction == Direction::forward ? FFTW_FORWARD : FFTW_BACKWARD, FFTW_ESTIMATE);
  }
  return plan;
}

void copy_scaled(std::span<const Sample> from, float scale, Sample* to) {
  std::ranges::transform(from, to, [scale](Sample value) { return value * scale; });
}

/// Calls `visit(row, spectrum)` with the unscaled DFT of each row, on all threads.
template <class Visit>
void for_each_spectrum(const ComplexMatrix& matrix, Direction direction, const Visit& visit) {
  for_each_range(matrix.get_row_count(), matrix.get_column_count(), [&](Index first, Index end) {
    Fft fft(matrix.get_column_count(), direction);
    for (Index row = first; row < end; ++row) visit(row, fft(matrix.get_row(row)));
  });
}

/// Computes the shifted inverse DFT of each column. `from` may be `to`. Columns are gathered in
/// bands, since FFTW's estimated plans for strided data are many times slower.
void transform_columns(const ComplexMatrix& from, ComplexMatrix& to) {
  constexpr Index band = 16;
  constexpr Index prefetch_distance = 8;
  const Index rows = from.get_row_count();
  const Index columns = from.get_column_count();
  const float scale = 1.0F / static_cast<float>(rows);
  for_each_range(ceil_div(columns, band), band * rows, [&](Index first, Index end) {
    Fft fft(rows, Direction::inverse);
    // The padding puts the rows of `gathered` in different cache sets.
    ComplexMatrix gathered({band, ceil_div(rows, 16) * 16 + 8});
    for (Index left = first * band; left < end * band; left += band) {
      const Index width = std::min(band, columns - left);
      for (Index row = 0; row < rows; ++row) {
        const Index prefetch_row = std::min(row + prefetch_distance, rows - 1);
        __builtin_prefetch(&from(prefetch_row, left));
        __builtin_prefetch(&from(prefetch_row, left + width - 1));
        for (Index i = 0; i < width; ++i) gathered(i, row) = from(row, left + i);
      }
      for (Index i = 0; i < width; ++i) {
        copy_scaled(fft(gathered.get_row(i).first(rows)), scale, &gathered(i, 0));
      }
      for (Index row = 0; row < rows; ++row) {
        Sample* target = &to(shift_fft_index(row, rows), left);
        for (Index i = 0; i < width; ++i) target[i] = gathered(i, row);
      }
    }
  });
}

}  // namespace

Fft::Fft(Index length, Direction direction)
    : input_({1, length}),
      output_({1, length}),
      plan_(get_cached_plan(input_, output_, direction)) {}

std::span<const Sample> Fft::operator()(std::span<const Sample> values) {
  std::ranges::copy(values, input_.data());
  fftwf_execute_dft(plan_, get_fftw_data(input_), get_fftw_data(output_));
  return output_.get_cells();
}

void transform_rows(ComplexMatrix& matrix, Direction direction) {
  const float scale =
      direction == Direction::inverse ? 1.0F / static_cast<float>(matrix.get_column_count()) : 1.0F;
  for_each_spectrum(matrix, direction, [&](Index row, std::span<const Sample> spectrum) {
    copy_scaled(spectrum, scale, matrix.get_row(row).data());
  });
}

ComplexMatrix compute_fourier_image(const ComplexMatrix& samples, Axes along) {
  ComplexMatrix image(samples.get_shape());
  if (along == Axes::both) {
    const float scale = 1.0F / static_cast<float>(samples.get_column_count());
    const Index shift = samples.get_column_count() / 2;
    for_each_spectrum(samples, Direction::inverse, [&](Index row, std::span<const Sample> scene) {
      copy_scaled(scene.last(shift), scale, image.get_row(row).data());
      copy_scaled(scene.first(scene.size() - shift), scale, image.get_row(row).data() + shift);
    });
  }
  transform_columns(along == Axes::both ? image : samples, image);
  return image;
}

ComplexMatrix compute_fourier_samples(const ComplexMatrix& image, Axes along) {
  ComplexMatrix samples = transpose_matrix(apply_fftshift(image, along, true));
  transform_rows(samples, Direction::forward);
  samples = transpose_matrix(samples);
  if (along == Axes::both) transform_rows(samples, Direction::forward);
  return samples;
}

}  // namespace tessar::cpu
