// The table of echo formats, and their readers.
#include "sar/readers/echo_formats.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "core/error.hpp"
#include "cpu/sar/fft.hpp"
#include "io/arrays/array_file.hpp"
#include "sar/model/echo.hpp"
#include "sar/readers/raw_samples.hpp"
#include "sar/readers/sample_array.hpp"

namespace tessar::sar {
namespace {

/// A file to read. It is opened as an array file only if a format asks for that.
struct EchoSource : EchoFile {
  const EchoOptions& options;
  const MemoryLimit& memory;
  Index earlier_burst_count;
  std::optional<io::ArrayFile> array_file;

  io::ArrayFile& open_array_file() {
    return array_file ? *array_file : array_file.emplace(path, memory, options.arrays);
  }

  /// Returns the variables that contain the echo's samples. Throws if they are ambiguous.
  SampleArray find_samples() {
    return select_sample_array(
        open_array_file(), variable,
        {options.fmcw_slope.has_value(), options.antennas.scanner.has_value()});
  }
};

/// One row of the table of echo formats: a test for the format, and its reader.
struct EchoFormat {
  bool (*matches_source)(EchoSource& source);
  EchoRecord (*read_record)(EchoSource& source);
};

/// Replaces each row of real beat samples by its analytic signal. The beat frequencies of targets
/// have the sign of `slope`.
void convert_to_analytic_signal(ComplexMatrix& samples, double slope) {
  const Index count = samples.get_column_count();
  Echo echo = find_gaps(std::move(samples), false);
  cpu::transform_rows(echo.samples, cpu::Direction::forward);
  for_each_row(echo.samples.get_shape(), [&](Index row) {
    for (Index bin = 1; bin < count; ++bin) {
      if (2 * bin != count) {
        echo.samples(row, bin) *= (2 * bin < count) == (slope > 0) ? 2.0F : 0.0F;
      }
    }
  });
  cpu::transform_rows(echo.samples, cpu::Direction::inverse);
  samples = std::move(echo.samples);
  std::ranges::transform(samples.get_cells(), echo.measured.get_cells(), samples.data(),
                         [](Sample sample, std::uint8_t is_measured) {
                           return is_measured != 0 ? sample
                                                   : std::numeric_limits<float>::quiet_NaN();
                         });
}

/// Converts FMCW beat signals to stepped-frequency samples, whose phase has the opposite sign.
void convert_beat_signals(ComplexMatrix& samples, bool is_real, const EchoOptions& options) {
  if (!options.fmcw_slope) return;
  if (is_real) convert_to_analytic_signal(samples, *options.fmcw_slope);
  for (Sample& sample : samples.get_cells()) sample = std::conj(sample);
}

EchoRecord read_raw_file(EchoSource& source) {
  const RawLayout layout = source.options.raw.value_or(RawLayout{});
  if (layout.is_real && !source.options.fmcw_slope) {
    throw UsageError("real samples need {}", option_reference("fmcw-slope"));
  }
  EchoRecord record{add_error_context(
      source.path, [&] { return read_raw_samples(source.path, layout, source.memory); })};
  convert_beat_signals(record.samples, layout.is_real, source.options);
  return record;
}

/// How an array's axes map to pulses and frequencies.
struct SampleLayout {
  Shape shape;                 ///< Pulses by frequencies.
  RowAxis rows;                ///< The orientation of the image.
  bool is_transposed = false;  ///< The array is frequencies by pulses.
  std::optional<Shape> scan_shape;
};

/// Returns the layout of `variable`, which is in the array file of `source`.
SampleLayout find_sample_layout(EchoSource& source, const io::Variable& variable) {
  const EchoOptions& options = source.options;
  const io::ArrayFormat format = source.open_array_file().get_format();
  const RowAxis rows = options.rows.value_or(get_default_row_axis(format == io::ArrayFormat::mat));
  const Shape shape = variable.get_shape();
  if (options.antennas.scanner && variable.get_rank() > 2) {
    const Index y_count = *std::ranges::find_if(variable.dimensions, [](Index n) { return n > 1; });
    return {shape, RowAxis::bursts, false, Shape{y_count, shape.rows / y_count}};
  }
  if (variable.get_rank() <= 1) {
    // Unless the options give its axis another meaning, a vector is one sweep.
    const bool is_oriented = options.rows || options.range_compressed || options.focused ||
                             options.size || !options.azimuth_matrix.empty();
    const bool is_column = shape.rows > 1;
    if (source.is_part) return {{1, shape.count_cells()}, rows, is_column};
    if (!is_oriented) {
      return {
          {1, shape.count_cells()}, is_column ? RowAxis::frequencies : RowAxis::bursts, is_column};
    }
  } else if (options.antennas.scanner && !source.has_band && !source.is_part) {
    return {{shape.count_cells(), 1}, RowAxis::bursts, false, shape};
  }
  return {rows == RowAxis::bursts ? shape : shape.swap_axes(), rows, rows == RowAxis::frequencies};
}

/// Reads the samples, and any frequencies beside them, from a file that io::ArrayFile supports.
EchoRecord read_plain_matrix(EchoSource& source) {
  io::ArrayFile& file = source.open_array_file();
  const SampleArray array = source.find_samples();
  const io::Variable variable = array.describe_samples();
  const SampleLayout layout = find_sample_layout(source, variable);
  const io::FileMetadata metadata = file.read_metadata();
  add_error_context(source.path, [&] {
    if (metadata.empty_line) {
      throw IoError(
          "line {} is empty, and may be a missing row of samples; delete it, or fill it with NaN",
          *metadata.empty_line);
    }
    check_echo_size(layout.shape, source.memory);
    check_echo_size({source.earlier_burst_count + layout.shape.rows, layout.shape.columns},
                    source.memory);
  });
  EchoRecord record{read_sample_array(file, array).to_complex_matrix(layout.is_transposed),
                    layout.rows, variable.name};
  if (record.samples.get_shape() != layout.shape) {
    ComplexMatrix reshaped(layout.shape);
    std::ranges::copy(record.samples.get_cells(), reshaped.data());
    record.samples = std::move(reshaped);
  }
  record.scan_shape = layout.scan_shape;
  if (std::ssize(metadata.frequencies_hz) == layout.shape.columns) {
    record.frequencies_hz = metadata.frequencies_hz;
  }
  convert_beat_signals(record.samples, variable.kind == io::Variable::Kind::real, source.options);
  return record;
}

/// Returns whether the source is an echo in the AFRL Gotcha layout, judging by the variable's name.
bool is_gotcha(EchoSource& source) {
  const std::string name = source.find_samples().describe_samples().name;
  return !source.options.focused && (name == "fp" || name.ends_with(".fp"));
}

/// Reads the AFRL Gotcha layout, in which vectors of metadata accompany the samples `fp`.
EchoRecord read_gotcha(EchoSource& source) {
  EchoRecord record = read_plain_matrix(source);
  io::ArrayFile& file = source.open_array_file();
  const auto read_vector = [&](const char* field, Index length) -> std::vector<double> {
    const io::Variable* variable =
        file.find_variable(record.variable.substr(0, record.variable.size() - 2) + field);
    if (variable == nullptr || variable->kind != io::Variable::Kind::real ||
        variable->get_rank() > 1 || variable->count_cells() != static_cast<double>(length)) {
      return {};
    }
    return {std::from_range, file.read_variable(*variable).real.get_cells()};
  };
  const auto [burst_count, frequency_count] = record.samples.get_shape();
  record.frequencies_hz = read_vector("freq", frequency_count);
  record.antenna = {read_vector("th", burst_count), read_vector("phi", burst_count),
                    read_vector("r0", burst_count)};
  const std::vector<double> x = read_vector("x", burst_count);
  const std::vector<double> y = read_vector("y", burst_count);
  const std::vector<double> z = read_vector("z", burst_count);
  for (std::size_t i = 0; i < std::min({x.size(), y.size(), z.size()}); ++i) {
    record.antenna.positions.push_back({x[i], y[i], z[i]});
  }
  return record;
}

/// The echo formats. The first that matches a file is used, and the last matches every file.
constexpr std::array echo_formats{
    EchoFormat{[](EchoSource& source) { return source.options.raw.has_value(); }, read_raw_file},
    EchoFormat{is_gotcha, read_gotcha},
    EchoFormat{[](EchoSource&) { return true; }, read_plain_matrix}};

}  // namespace

EchoRecord read_echo_file(const EchoFile& file, const EchoOptions& options,
                          const MemoryLimit& memory, Index earlier_burst_count) {
  EchoSource source{file, options, memory, earlier_burst_count};
  const auto matches_source = [&](const EchoFormat& format) {
    return format.matches_source(source);
  };
  return std::ranges::find_if(echo_formats, matches_source)->read_record(source);
}

void check_echo_size(Shape shape, const MemoryLimit& memory) {
  if (std::max(shape.rows, shape.columns) > max_dimension) {
    throw Error("an echo of {} exceeds the limit of {} per dimension", shape.to_string(),
                max_dimension);
  }
  memory.require_bytes(2.0 * sizeof(Sample) * static_cast<double>(shape.count_cells()),
                       "an echo of " + shape.to_string());
}

}  // namespace tessar::sar
