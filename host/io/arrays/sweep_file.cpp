// Presents a sweep's traces as the variables of an array file.
#include "io/arrays/sweep_file.hpp"

#include <algorithm>
#include <utility>

#include "io/arrays/complex_fields.hpp"

namespace tessar::io {
namespace {

class SweepReader final : public ArrayReader {
 public:
  explicit SweepReader(Sweep sweep) : sweep_(std::move(sweep)) {}

  std::vector<Variable> list_variables() override {
    const std::vector<Index> dimensions{std::ssize(sweep_.frequencies_hz)};
    std::vector<Variable> variables;
    variables.reserve(sweep_.traces.size() + 1);
    for (const Trace& trace : sweep_.traces) {
      variables.push_back({trace.name, dimensions, Variable::Kind::complex});
    }
    variables.push_back({"frequency", dimensions, Variable::Kind::real});
    return variables;
  }

  Array read_variable(const Variable& variable, const MemoryLimit& /*memory*/) override {
    Array array(variable, false);
    if (variable.kind == Variable::Kind::real) {
      std::ranges::copy(sweep_.frequencies_hz, array.real.data());
    } else {
      std::ranges::copy(std::ranges::find(sweep_.traces, variable.name, &Trace::name)->values,
                        array.complex.data());
    }
    return array;
  }

  FileMetadata read_metadata() override { return {.frequencies_hz = sweep_.frequencies_hz}; }

 private:
  Sweep sweep_;
};

}  // namespace

std::optional<double> find_frequency_unit(std::string_view text) {
  for (const std::string& token : split_tokens(text)) {
    if (token == "hz") return 1;
    if (token == "khz") return 1e3;
    if (token == "mhz") return 1e6;
    if (token == "ghz") return 1e9;
    if (token == "thz") return 1e12;
  }
  return std::nullopt;
}

std::unique_ptr<ArrayReader> open_sweep(Sweep sweep) {
  return std::make_unique<SweepReader>(std::move(sweep));
}

}  // namespace tessar::io
