// Checks the input options, and concatenates echo files and their metadata.
#include "sar/readers/echo_files.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "core/matrix_ops.hpp"
#include "io/arrays/array_file.hpp"
#include "io/files/paths.hpp"
#include "sar/readers/background.hpp"
#include "sar/readers/file_order.hpp"
#include "sar/readers/number_tables.hpp"

namespace tessar::sar {
namespace {

/// Throws a UsageError if `options` conflict, or if one lacks another that it requires.
void check_echo_options(const EchoOptions& options) {
  const bool indexed = !options.burst_index.empty() || !options.frequency_index.empty();
  if (indexed && !options.size) {
    throw UsageError("an index file needs {}, the size of the full echo",
                     option_reference("size", "BURSTSxFREQUENCIES"));
  }
  if (options.index_base && !indexed && options.antennas.pairs.empty()) {
    throw UsageError("{} needs {}, {} or {}", option_reference("index-base"),
                     option_reference("burst-index"), option_reference("frequency-index"),
                     option_reference("pairs"));
  }
  if (!options.azimuth_matrix.empty() &&
      (options.bursts || !options.burst_index.empty() || options.subtracts_mean())) {
    throw UsageError("{} mixes all bursts, so {}, {} and {} do not apply",
                     option_reference("azimuth-matrix"), option_reference("bursts"),
                     option_reference("burst-index"), option_reference("background", "mean"));
  }
  if (!options.range_matrix.empty() && !options.frequency_index.empty()) {
    throw UsageError("{} mixes all frequencies, so {} does not apply",
                     option_reference("range-matrix"), option_reference("frequency-index"));
  }
  if (options.range_compressed &&
      !(options.range_matrix.empty() && options.frequency_index.empty())) {
    throw UsageError("{} data have no frequencies for {} or {}",
                     option_reference("range-compressed"), option_reference("range-matrix"),
                     option_reference("frequency-index"));
  }
  if (options.fmcw_slope.has_value() != options.sample_rate.has_value()) {
    throw UsageError("beat signals need both {} and {}", option_reference("fmcw-slope"),
                     option_reference("sample-rate"));
  }
}

/// Throws an Error if the records of the files `first_path` and `path` both list frequencies, and
/// those differ.
void check_same_frequencies(const EchoRecord& first, const std::string& first_path,
                            const EchoRecord& record, const std::string& path) {
  const auto is_close = [](double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(a); };
  if (!first.frequencies_hz.empty() && !record.frequencies_hz.empty() &&
      !std::ranges::equal(record.frequencies_hz, first.frequencies_hz, is_close)) {
    throw Error("{} and {} have different frequencies, and cannot be joined", first_path, path);
  }
}

/// Concatenates the bursts and the antenna positions of the files `paths`.
EchoRecord join_echo_files(const std::vector<std::string>& paths, bool has_band,
                           const EchoOptions& options, const MemoryLimit& memory,
                           Progress& progress) {
  const auto read_part = [&](const std::string& path, Index earlier_burst_count) {
    return read_echo_file({path, options.variable, paths.size() > 1, has_band}, options, memory,
                          earlier_burst_count);
  };
  EchoRecord joined = read_part(paths.front(), 0);
  if (paths.size() == 1) return joined;
  joined.scan_shape.reset();
  Shape shape = joined.samples.get_shape();
  std::vector<ComplexMatrix> parts;
  parts.push_back(std::move(joined.samples));
  for (const std::string& path : std::span(paths).subspan(1)) {
    progress.report_progress(0);
    EchoRecord record = read_part(path, shape.rows);
    check_same_frequencies(joined, paths.front(), record, path);
    if (record.samples.get_column_count() != shape.columns) {
      throw Error("{} has {} frequencies and {} has {}, so they cannot be joined; check {}",
                  paths.front(), shape.columns, path, record.samples.get_column_count(),
                  option_reference("frequency-axis"));
    }
    if (joined.frequencies_hz.empty()) joined.frequencies_hz = record.frequencies_hz;
    joined.antenna.azimuths_deg.append_range(record.antenna.azimuths_deg);
    joined.antenna.elevations_deg.append_range(record.antenna.elevations_deg);
    joined.antenna.ranges_m.append_range(record.antenna.ranges_m);
    joined.antenna.positions.append_range(record.antenna.positions);
    shape.rows += record.samples.get_row_count();
    parts.push_back(std::move(record.samples));
  }
  joined.samples = ComplexMatrix(shape);
  Sample* next = joined.samples.data();
  for (const ComplexMatrix& part : parts) next = std::ranges::copy(part.get_cells(), next).out;
  return joined;
}

/// Subtracts the echo in `options.background`, which is read with the options of the echo itself.
void subtract_background_file(EchoRecord& record, const EchoOptions& options,
                              const MemoryLimit& memory) {
  const std::string& source = options.background;
  std::string variable = io::extract_variable_name(source);
  if (variable.empty() && !options.arrays.contains(source)) variable = options.variable;
  const Shape shape = record.samples.get_shape();
  EchoRecord background = read_echo_file(
      {io::extract_file_path(source), variable, shape.columns > 1, shape.columns > 1}, options,
      memory.subtract_bytes(static_cast<double>(record.samples.get_cells().size_bytes())), 0);
  check_same_frequencies(record, options.files.front(), background, source);
  const Shape background_shape = background.samples.get_shape();
  if (background_shape != shape && background_shape != Shape{1, shape.columns}) {
    throw UsageError("{} is {} and the echo is {}, bursts first; it needs that shape, or one sweep",
                     option_reference("background", source), background_shape.to_string(),
                     shape.to_string());
  }
  subtract_background(record.samples, std::move(background.samples), options.range_compressed);
}

}  // namespace

EchoRecord read_echo_files(const EchoOptions& options, const MemoryLimit& memory,
                           Progress& progress) {
  check_echo_options(options);
  const std::vector<std::string> paths = sort_numbered_files(options.files);
  if (paths != options.files) {
    progress.report_note(fmt::format("joined the {} files in numeric order, from {} to {}",
                                     paths.size(), paths.front(), paths.back()));
  }
  const std::vector<double> frequencies =
      options.frequencies.empty()
          ? std::vector<double>{}
          : NumberTableReader{options.arrays, memory}.read_frequencies(options.frequencies);
  const bool has_band = options.get_radar_settings().frequency_step || frequencies.size() > 1;
  EchoRecord record = join_echo_files(paths, has_band, options, memory, progress);
  if (!options.background.empty() && !options.subtracts_mean()) {
    subtract_background_file(record, options, memory);
  }
  if (!frequencies.empty()) {
    record.frequencies_hz = frequencies;
    if (record.frequencies_hz.size() == 1 && record.samples.get_row_count() == 1) {
      record.samples = transpose_matrix(record.samples);
    }
    if (std::ssize(record.frequencies_hz) != record.samples.get_column_count()) {
      throw UsageError("{} has {} frequencies, but the echo has {} pulses of {} samples; check {}",
                       options.frequencies, record.frequencies_hz.size(),
                       record.samples.get_row_count(), record.samples.get_column_count(),
                       option_reference("frequency-axis"));
    }
  }
  return record;
}

}  // namespace tessar::sar
