// Maps an echo's bursts and frequencies to the full grid.
#include "sar/readers/echo_loader.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>
#include <utility>

#include "core/error.hpp"
#include "core/matrix_ops.hpp"
#include "io/arrays/array_file.hpp"
#include "io/files/paths.hpp"
#include "sar/readers/background.hpp"
#include "sar/readers/echo_files.hpp"
#include "sar/readers/number_tables.hpp"

namespace tessar::sar {
namespace {

/// Converts `amount` to a number of lines. A percentage refers to the lines flagged in `in_use`.
Index count_to_keep(const KeepAmount& amount, const Mask& in_use) {
  if (!amount.percent) return static_cast<Index>(amount.value);
  const auto measured = static_cast<double>(count_nonzero(in_use));
  return std::max<Index>(1, static_cast<Index>(measured * amount.value / 100 + 1e-6));
}

/// Fits a uniform grid. Decreasing `values` get a negative step, so that they keep their order.
std::optional<EvenGrid> fit_ordered_grid(std::span<const double> values) {
  auto grid = fit_even_grid(values);
  if (grid && std::ranges::is_sorted(values, std::greater{})) {
    grid->first += grid->step * static_cast<double>(grid->size - 1);
    grid->step = -grid->step;
    for (Index& position : grid->indices) position = grid->size - 1 - position;
  }
  return grid;
}

/// Applies the options that arrange the samples of one echo.
class EchoLoader {
 public:
  EchoLoader(EchoRecord& record, SampleSpacing spacing, const EchoOptions& options,
             const MemoryLimit& memory, Progress& progress)
      : record_(record),
        spacing_(spacing),
        options_(options),
        memory_(memory),
        progress_(progress),
        stored_{
            {.samples = std::move(record.samples), .range_compressed = options.range_compressed},
            record.rows,
            record.variable,
            options.get_radar_settings()} {}

  /// Moves the samples to the full grid, and reads the mask.
  StoredEcho load_echo() && {
    map_frequencies();
    map_bursts();
    check_full_size();
    stored_.full_burst_count = echo_.samples.get_row_count();
    select_bursts();
    if (options_.conjugate) {
      for (ComplexMatrix* matrix : {&echo_.samples, &echo_.azimuth_matrix, &echo_.range_matrix}) {
        for (Sample& cell : matrix->get_cells()) cell = std::conj(cell);
      }
    }
    if (!options_.mask.empty()) read_mask();
    if (options_.subtracts_mean()) {
      subtract_mean_pulse(echo_.samples, stored_.mask, options_.range_compressed);
    }
    return std::move(stored_);
  }

 private:
  /// Reads a measurement matrix with a row per stored sample, transposing it if only that fits.
  [[nodiscard]] ComplexMatrix read_matrix(const std::string& path, Index samples,
                                          std::string_view sample_name) const {
    io::Array array = io::read_array(path, io::ArrayKind::matrix, memory_, options_.arrays);
    ComplexMatrix matrix = std::move(array).to_complex_matrix();
    if (matrix.get_row_count() != samples && matrix.get_column_count() == samples) {
      matrix = transpose_matrix(matrix);
    }
    if (matrix.get_row_count() != samples) {
      throw UsageError("{} is {}, but needs a row for each of the echo's {} {}; check {}", path,
                       matrix.get_shape().to_string(), samples, sample_name,
                       option_reference("frequency-axis"));
    }
    const double energy = compute_energy(matrix);
    if (!std::isfinite(energy) || energy == 0) {
      throw Error("{} is all zero, or has a NaN or an infinity", path);
    }
    return matrix;
  }

  /// Reads the positions of `count` stored samples on a full axis of length `size`.
  [[nodiscard]] EvenGrid read_indices(const std::string& path, Index count, Index size,
                                      std::string_view sample_name) const {
    const std::vector<double> values =
        NumberTableReader{options_.arrays, memory_}.read_indices(path, 1);
    if (std::ssize(values) != count) {
      throw UsageError("{} has {} indices, but the echo has {} {}; check {}", path, values.size(),
                       count, sample_name, option_reference("frequency-axis"));
    }
    EvenGrid grid{
        .size = size,
        .indices = convert_indices(values, size, options_.index_base.value_or(0), path, "size")};
    std::vector<bool> is_used(size);
    for (Index i = 0; i < count; ++i) {
      if (is_used[grid.indices[i]]) throw Error("{}: index {} occurs twice", path, values[i]);
      is_used[grid.indices[i]] = true;
    }
    if (!options_.index_base && !is_used.front()) throw_ambiguous_index_base(path);
    return grid;
  }

  /// Returns `grid` with a note to the user, or nothing if the samples already fill it in order.
  std::optional<EvenGrid> report_uneven_grid(EvenGrid grid, std::string_view sample_name) {
    if (grid.is_identity()) return std::nullopt;
    progress_.report_note(
        fmt::format("the {} are not in even steps; placed the {} of them on a grid of {}",
                    sample_name, grid.indices.size(), grid.size));
    return grid;
  }

  /// Fits a grid to the files' frequencies, and derives the radar settings that are not given.
  std::optional<EvenGrid> fit_frequency_grid() {
    RadarSettings& radar = stored_.radar;
    auto grid = fit_ordered_grid(record_.frequencies_hz);
    if (!grid && radar.frequency_step) return std::nullopt;
    if (!grid) {
      throw Error(
          "{}: the frequencies are not even steps, nor such steps with gaps; back-project them "
          "with "
          "an antenna layout such as {}, or give {} to treat them as even",
          options_.frequencies.empty() ? options_.files.front() : options_.frequencies,
          option_reference("turntable"), option_reference("frequency-step"));
    }
    radar.start_frequency = radar.start_frequency.value_or(grid->first);
    radar.frequency_step = radar.frequency_step.value_or(grid->step);
    return report_uneven_grid(std::move(*grid), "frequencies");
  }

  /// Fits a grid to the antenna's azimuths, and derives the angle step if it is not given.
  std::optional<EvenGrid> fit_azimuth_grid() {
    RadarSettings& radar = stored_.radar;
    auto grid = fit_ordered_grid(unwrap_azimuths(record_.antenna.azimuths_deg));
    if (!grid && radar.angle_step) return std::nullopt;
    if (!grid) {
      throw Error(
          "{}: the azimuth angles are not even steps, nor such steps with gaps; back-project them "
          "with {}, or give {} to treat them as even",
          options_.files.front(), option_reference("grid"), option_reference("angle-step"));
    }
    if (!radar.angle_step && !radar.prf && radar.start_frequency && radar.frequency_step) {
      // At a nonzero elevation, the line of sight rotates by less than the azimuth does.
      const std::vector<double>& elevations = record_.antenna.elevations_deg;
      const double elevation = std::reduce(elevations.begin(), elevations.end()) /
                               std::max(1.0, static_cast<double>(elevations.size()));
      radar.angle_step = grid->step * std::cos(elevation * std::numbers::pi / 180);
    }
    return report_uneven_grid(std::move(*grid), "bursts");
  }

  /// Loads the measurement matrix `options_.range_matrix` if it is set. Otherwise, if frequencies
  /// or their indices are given, moves each echo column to its index on the full frequency axis.
  void map_frequencies() {
    const Shape shape = echo_.samples.get_shape();
    std::optional<EvenGrid> grid;
    if (!options_.range_matrix.empty()) {
      echo_.range_matrix = read_matrix(options_.range_matrix, shape.columns, "samples in a burst");
    } else if (!options_.frequency_index.empty()) {
      const Index size = options_.size.value_or(Shape{}).columns;
      grid = read_indices(options_.frequency_index, shape.columns, size, "frequencies");
    } else if (spacing_ == SampleSpacing::uniform && record_.frequencies_hz.size() > 1) {
      grid = fit_frequency_grid();
    }
    if (!grid) return;
    check_echo_size({shape.rows, grid->size}, memory_);
    ComplexMatrix full({shape.rows, grid->size});
    for_each_row(shape, [&](Index row) {
      for (Index i = 0; i < shape.columns; ++i) full(row, grid->indices[i]) = echo_.samples(row, i);
    });
    echo_.samples = std::move(full);
  }

  /// Loads the azimuth matrix, or moves each row to its index on the full burst axis.
  void map_bursts() {
    const Shape shape = echo_.samples.get_shape();
    std::optional<EvenGrid> grid;
    if (!options_.azimuth_matrix.empty()) {
      echo_.azimuth_matrix = read_matrix(options_.azimuth_matrix, shape.rows, "bursts");
    } else if (!options_.burst_index.empty()) {
      const Index size = options_.size.value_or(Shape{}).rows;
      grid = read_indices(options_.burst_index, shape.rows, size, "bursts");
    } else if (spacing_ == SampleSpacing::uniform && shape.rows > 1 &&
               std::ssize(record_.antenna.azimuths_deg) == shape.rows) {
      grid = fit_azimuth_grid();
    }
    if (!grid) return;
    check_echo_size({grid->size, shape.columns}, memory_);
    ComplexMatrix full({grid->size, shape.columns});
    for_each_row(shape, [&](Index row) {
      std::ranges::copy(echo_.samples.get_row(row), full.get_row(grid->indices[row]).begin());
    });
    echo_.samples = std::move(full);
  }

  /// Throws if the full echo is too large, or differs from the `size` option.
  void check_full_size() const {
    const Shape full = compute_oversampled_shape(echo_, 1);
    check_echo_size(full, memory_);
    if (options_.size && *options_.size != full) {
      throw UsageError(
          "{} is {} but the echo is {}, bursts first; an axis with omitted samples needs {} or {}",
          option_reference("size"), options_.size->to_string(), full.to_string(),
          option_reference("burst-index"), option_reference("frequency-index"));
    }
  }

  /// Keeps only the range of bursts that the `bursts` option selects.
  void select_bursts() {
    if (!options_.bursts) return;
    const Index first = options_.bursts->first;
    const Index end = options_.bursts->end.value_or(echo_.samples.get_row_count());
    if (first >= end || end > echo_.samples.get_row_count()) {
      throw UsageError("{} is empty or outside the echo's 0:{}",
                       option_reference("bursts", fmt::format("{}:{}", first, end)),
                       echo_.samples.get_row_count());
    }
    echo_.samples = copy_rows(echo_.samples, first, end - first);
  }

  /// Reads the file `options_.mask` into `stored_.mask`; nonzero values mark measured samples.
  void read_mask() {
    const bool is_transposed = stored_.rows == RowAxis::frequencies;
    // The echo is in memory too, and a transposed mask needs a copy.
    const MemoryLimit remaining_memory = memory_.subtract_bytes(
        (is_transposed ? 2.0 : 1.0) * static_cast<double>(echo_.samples.get_cells().size_bytes()));
    const auto kind = record_.scan_shape ? io::ArrayKind::any_array : io::ArrayKind::real_matrix;
    const Matrix<double> values =
        io::read_array(options_.mask, kind, remaining_memory, options_.arrays)
            .to_real_matrix(is_transposed);
    // A planar scan at one frequency is stored as [y, x], but has one row for each pulse here.
    const bool is_scan = record_.scan_shape == values.get_shape() &&
                         values.get_cells().size() == echo_.samples.get_cells().size();
    if (!is_scan && values.get_shape() != echo_.samples.get_shape()) {
      const auto format_shape = [&](Shape shape) {
        return (is_transposed ? shape.swap_axes() : shape).to_string();
      };
      throw UsageError("{} is {} and the echo is {}; the mask must have the echo's shape",
                       options_.mask, format_shape(values.get_shape()),
                       format_shape(echo_.samples.get_shape()));
    }
    stored_.mask = Mask(echo_.samples.get_shape());
    std::ranges::transform(values.get_cells(), stored_.mask.data(),
                           [](double value) { return std::abs(value) > 0; });
  }

  const EchoRecord& record_;
  SampleSpacing spacing_;
  const EchoOptions& options_;
  const MemoryLimit& memory_;
  Progress& progress_;
  StoredEcho stored_;
  Echo& echo_ = stored_.echo;
};

}  // namespace

StoredEcho arrange_echo(EchoRecord& record, SampleSpacing spacing, const EchoOptions& options,
                        const MemoryLimit& memory, Progress& progress) {
  return EchoLoader(record, spacing, options, memory, progress).load_echo();
}

std::vector<double> unwrap_azimuths(const std::vector<double>& azimuths_deg) {
  std::vector<double> azimuths;
  for (const double azimuth : azimuths_deg) {
    const double previous = azimuths.empty() ? azimuth : azimuths.back();
    azimuths.push_back(previous + std::remainder(azimuth - previous, 360));
  }
  return azimuths;
}

StoredEcho read_echo(const EchoOptions& options, const MemoryLimit& memory, Progress& progress) {
  EchoRecord record = read_echo_files(options, memory, progress);
  return arrange_echo(record, SampleSpacing::uniform, options, memory, progress);
}

Echo extract_echo(StoredEcho& stored) {
  Echo echo = find_gaps(std::move(stored.echo.samples), stored.echo.range_compressed);
  echo.azimuth_matrix = std::move(stored.echo.azimuth_matrix);
  echo.range_matrix = std::move(stored.echo.range_matrix);
  if (!stored.mask.empty()) apply_mask(echo, std::exchange(stored.mask, {}));
  if (count_nonzero(echo.measured) == 0) throw Error("every sample is zero or missing");
  return echo;
}

void apply_degradation(Echo& echo, const std::optional<Subsampling>& keep,
                       std::optional<double> snr_db, std::uint64_t seed) {
  if (keep) {
    const KeepAmount frequencies = echo.range_compressed ? KeepAmount{} : keep->frequencies;
    subsample_echo(echo,
                   {count_to_keep(keep->bursts, find_measured_rows(echo.measured)),
                    count_to_keep(frequencies, find_measured_columns(echo.measured))},
                   seed);
  }
  if (snr_db) add_noise(echo, *snr_db, seed);
}

std::vector<std::string> list_input_files(const EchoOptions& options) {
  std::vector<std::string> files = options.files;
  const AntennaOptions& antennas = options.antennas;
  for (const std::string& source :
       {options.burst_index, options.frequency_index, options.azimuth_matrix, options.range_matrix,
        options.mask, options.frequencies, options.subtracts_mean() ? "" : options.background,
        antennas.positions, antennas.receiver_positions, antennas.pairs,
        antennas.reference_range == "origin" ? "" : antennas.reference_range}) {
    if (!source.empty()) files.push_back(io::extract_file_path(source));
  }
  return files;
}

}  // namespace tessar::sar
