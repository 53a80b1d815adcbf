// Moves echoes between devices, pads them, and detects their gaps on a GPU.
#include "sar/model/device_echo.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

namespace tessar::sar {

DeviceEcho::DeviceEcho(DeviceSamples new_samples, SamplingMask mask, bool is_range_compressed)
    : samples(std::move(new_samples)),
      measured(std::move(mask)),
      range_compressed(is_range_compressed) {}

DeviceEcho::DeviceEcho(Echo&& echo)  // NOLINT(*-rvalue-reference-param-not-moved): its members are
    : samples(std::move(echo.samples)),
      measured(std::move(echo.measured)),
      range_compressed(echo.range_compressed),
      azimuth_matrix(std::move(echo.azimuth_matrix)),
      range_matrix(std::move(echo.range_matrix)) {}

DeviceEcho::DeviceEcho(const Echo& echo)
    : samples(DeviceSamples::borrow(echo.samples)),
      measured(SamplingMask::borrow(echo.measured)),
      range_compressed(echo.range_compressed),
      azimuth_matrix(DeviceSamples::borrow(echo.azimuth_matrix)),
      range_matrix(DeviceSamples::borrow(echo.range_matrix)) {}

DeviceEcho DeviceEcho::share_with(SarAccelerator* gpu) const {
  DeviceEcho shared(samples.share_with(gpu), measured, range_compressed);
  shared.azimuth_matrix = azimuth_matrix.share_with(nullptr);
  shared.range_matrix = range_matrix.share_with(nullptr);
  shared.known_energy = known_energy;
  return shared;
}

Echo DeviceEcho::copy_to_host() const {
  return {samples.share_with(nullptr).to_host(), measured.to_cells(), range_compressed,
          azimuth_matrix.get_host().clone(), range_matrix.get_host().clone()};
}

DeviceEcho pad_echo(const DeviceEcho& echo, int factor) {
  if (factor == 1) return echo.share_with(echo.get_gpu());
  const Shape fine = compute_oversampled_shape(echo, factor);
  // Along an axis with a measurement matrix, the padding becomes zero columns of that matrix.
  const auto pad_columns = [](const DeviceSamples& matrix, Index cells) {
    return matrix.empty() ? DeviceSamples{} : pad_samples(matrix, {matrix.get_row_count(), cells});
  };
  const Shape stored{echo.azimuth_matrix.empty() ? fine.rows : echo.samples.get_row_count(),
                     echo.range_matrix.empty() ? fine.columns : echo.samples.get_column_count()};
  DeviceEcho padded(pad_samples(echo.samples, stored), echo.measured.copy_window({.shape = stored}),
                    echo.range_compressed);
  padded.azimuth_matrix = pad_columns(echo.azimuth_matrix, fine.rows);
  padded.range_matrix = pad_columns(echo.range_matrix, fine.columns);
  padded.known_energy = echo.known_energy;
  return padded;
}

DeviceEcho copy_echo_window(const DeviceEcho& echo, const SampleWindow& window) {
  SarAccelerator* const gpu = echo.get_gpu();
  const Shape stored = echo.samples.get_shape();
  if (window.shape == stored) return echo.share_with(gpu);
  // A window that starts before the echo reads the padding after it, cyclically.
  const Shape cycle{std::max(stored.rows, window.shape.rows),
                    std::max(stored.columns, window.shape.columns)};
  const DeviceSamples source =
      cycle == stored ? echo.samples.share_with(gpu) : pad_samples(echo.samples, cycle);
  radar::GatherCells copy = plan_copy(source);
  copy.rows.shift = (window.first_row + cycle.rows) % cycle.rows;
  copy.columns.shift = (window.first_column + cycle.columns) % cycle.columns;
  DeviceEcho part(run_copy(gpu, window.shape, copy), echo.measured.copy_window(window),
                  echo.range_compressed);
  part.azimuth_matrix = echo.azimuth_matrix.share_with(nullptr);
  part.range_matrix = echo.range_matrix.share_with(nullptr);
  return part;
}

DeviceEcho find_gaps_on_gpu(SarAccelerator& gpu, const StridedSamples& source, bool conjugate,
                            bool range_compressed) {
  const Shape shape = source.shape;
  DeviceSamples samples(&gpu, shape);
  DeviceMatrix<std::uint8_t> known(&gpu, shape);
  std::vector<std::uint8_t> host_flags(shape.rows + shape.columns);
  const auto flags = gpu.allocate_bytes(host_flags.size());
  auto* const row_flags = reinterpret_cast<std::uint8_t*>(flags.get());
  std::uint8_t* const column_flags = row_flags + shape.rows;
  gpu.fill_zero(row_flags, host_flags.size());
  map_cells(
      &gpu, shape,
      radar::ScanSamples{samples.get_mutable_view(), known.get_mutable_view(), row_flags,
                         column_flags, reinterpret_cast<const radar::Complex*>(source.cells),
                         source.row_stride, source.column_stride, conjugate, range_compressed});
  const auto [count, energy] =
      reduce_cells(&gpu, shape,
                   radar::CountSamples{
                       samples.get_view(), known.get_view(), {column_flags, 0, false, row_flags}});
  // The host's scan throws the error that locates an infinite sample.
  if (!std::isfinite(energy)) find_gaps(samples.share_with(nullptr).to_host(), range_compressed);

  gpu.download_bytes(host_flags.data(), row_flags, host_flags.size());
  Mask rows({1, shape.rows});
  Mask columns({1, shape.columns});
  std::ranges::copy(std::span(host_flags).first(shape.rows), rows.data());
  std::ranges::copy(std::span(host_flags).last(shape.columns), columns.data());
  SamplingMask measured(std::move(rows), std::move(columns));
  if (count < measured.count_samples()) {
    Mask cells = std::move(known).to_host();
    clear_unflagged_lines(cells, measured.get_rows(), measured.get_columns());
    measured = SamplingMask(std::move(cells));
  }
  DeviceEcho echo(std::move(samples), std::move(measured), range_compressed);
  echo.known_energy = energy;
  return echo;
}

}  // namespace tessar::sar
