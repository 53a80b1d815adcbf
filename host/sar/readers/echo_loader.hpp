// Loads an echo from its files, index files, measurement matrices and mask.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/memory_limit.hpp"
#include "core/progress.hpp"
#include "sar/model/echo.hpp"
#include "sar/readers/echo_formats.hpp"

namespace tessar::sar {

/// An echo on its full grid, with the metadata of its files.
struct StoredEcho {
  Echo echo;                       ///< Its gaps have not been detected: `measured` is empty.
  RowAxis rows = RowAxis::bursts;  ///< The orientation in the first file.
  std::string variable;
  RadarSettings radar;
  Mask mask;                   ///< Empty unless the options name one.
  Index full_burst_count = 0;  ///< Before the option `bursts` selects some.
};

/// Whether samples keep the frequencies and angles of their files, or move to a uniform grid.
enum class SampleSpacing : std::uint8_t { as_measured, uniform };

/// Moves the samples out of `record`, and applies the options that arrange and select them. Throws
/// a UsageError if the options do not fit the samples, and an Error if `spacing` is `uniform` and
/// the frequencies or the angles fit no uniform grid.
StoredEcho arrange_echo(EchoRecord& record, SampleSpacing spacing, const EchoOptions& options,
                        const MemoryLimit& memory, Progress& progress);

/// Returns `azimuths_deg` with multiples of 360 added, so that no step exceeds 180 degrees.
std::vector<double> unwrap_azimuths(const std::vector<double>& azimuths_deg);

/// Reads and joins `options.files` on a uniform grid. Throws a UsageError if the options do not fit
/// the files.
StoredEcho read_echo(const EchoOptions& options, const MemoryLimit& memory, Progress& progress);

/// Moves the echo out of `stored`, detects its gaps and applies the mask. Throws if it is empty.
Echo extract_echo(StoredEcho& stored);

/// Subsamples `echo` if `keep` is set, and then adds noise if `snr_db` is set.
void apply_degradation(Echo& echo, const std::optional<Subsampling>& keep,
                       std::optional<double> snr_db, std::uint64_t seed);

/// Returns the paths of all files that `read_echo` opens.
std::vector<std::string> list_input_files(const EchoOptions& options);

}  // namespace tessar::sar
