// One frequency sweep of a network analyser, from a Touchstone or a CSV file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrays/array.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::io {

/// One measured quantity, such as S21, with a value for each frequency.
struct Trace {
  std::string name;
  std::vector<Sample> values;
};

/// The frequencies and the traces of one file.
struct Sweep {
  std::vector<double> frequencies_hz;
  std::vector<Trace> traces;
};

/// Parses a Touchstone file of version 1 or 2. `port_count` comes from the file's extension, and is
/// 0 if that has none. Throws an IoError if `text` is malformed or does not hold S parameters.
Sweep parse_touchstone(std::string_view text, Index port_count);

/// Parses a table whose headings name a frequency and the parts of complex traces. Returns nothing
/// for a table without such headings, and throws an IoError if one with them is malformed.
std::optional<Sweep> parse_sweep_table(const TextTable& table);

/// Returns the hertz in the unit that a word of `text` names, such as 1e9 for "Freq (GHz)".
std::optional<double> find_frequency_unit(std::string_view text);

/// Returns a reader with a complex vector for each trace, and the real vector "frequency" in Hz.
std::unique_ptr<ArrayReader> open_sweep(Sweep sweep);

}  // namespace tessar::io
