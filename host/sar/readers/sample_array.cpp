// Recognizes the forms in which files store complex samples.
#include "sar/readers/sample_array.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/error.hpp"

namespace tessar::sar {
namespace {

using io::Variable;

/// Returns the offset of the first comma outside brackets, or the size of `name`.
std::size_t find_part_separator(std::string_view name) {
  int depth = 0;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (name[i] == '(' || name[i] == '[') ++depth;
    if (name[i] == ')' || name[i] == ']') --depth;
    if (name[i] == ',' && depth == 0) return i;
  }
  return name.size();
}

/// Returns the meaning of two variables by their names without any group or struct.
std::optional<io::ComplexFields> find_variable_fields(const Variable& first,
                                                      const Variable& second) {
  const auto get_leaf_name = [](std::string_view name) {
    return name.substr(name.find_last_of("./") + 1);
  };
  return io::find_complex_fields(get_leaf_name(first.name), get_leaf_name(second.name));
}

/// Returns the meaning of the file's two columns or bands, if their labels give it.
std::optional<io::ComplexFields> find_label_fields(const io::ArrayFile& file) {
  const std::vector<std::string> labels = file.read_metadata().labels;
  return labels.size() == 2 ? io::find_complex_fields(labels[0], labels[1]) : std::nullopt;
}

/// Returns `variable` alone, as interleaved parts if it is real and its last axis has length 2.
SampleArray make_single_array(const io::ArrayFile& file, const Variable& variable,
                              SampleRequirements requirements) {
  const auto fields = find_label_fields(file);
  // Two columns of text are more often a frequency and a level, so they need headings.
  const bool is_interleaved = variable.kind == Variable::Kind::real &&
                              variable.dimensions.size() >= 2 && variable.dimensions.back() == 2 &&
                              (variable.dimensions.size() > 2 || !requirements.allows_real) &&
                              file.get_format() != io::ArrayFormat::raster &&
                              (file.get_format() != io::ArrayFormat::csv || fields);
  return {variable, std::nullopt, is_interleaved, fields.value_or(io::ComplexFields{})};
}

/// Returns whether `samples` have a kind and a rank that `requirements` accept.
bool is_acceptable(const SampleArray& samples, SampleRequirements requirements) {
  const Variable joined = samples.describe_samples();
  return (joined.kind == Variable::Kind::complex ||
          (joined.kind == Variable::Kind::real && requirements.allows_real)) &&
         joined.count_cells() > 0 && joined.get_rank() <= (requirements.allows_cube ? 3 : 2);
}

/// Returns the end of an error message that says how to make an echo of `variables`.
std::string format_selection_hint(const io::ArrayFile& file,
                                  const std::vector<Variable>& variables) {
  if (file.get_format() == io::ArrayFormat::csv) {
    return "; the columns of a sweep need headings such as Frequency (Hz), Real, Imag or "
           "Frequency (Hz), dB, Deg";
  }
  const auto cube = std::ranges::find_if(variables, [](const Variable& variable) {
    return variable.kind != Variable::Kind::other && variable.dimensions.size() == 3;
  });
  if (cube != variables.end()) {
    return "; select a slice with " + option_reference("variable", cube->name + "[:,:,0]");
  }
  if (!std::ranges::contains(variables, Variable::Kind::real, &Variable::kind)) return "";
  return fmt::format("; join two real variables with {}, or give {} for real beat signals",
                     option_reference("variable", "I,Q"), option_reference("fmcw-slope"));
}

SampleArray select_named_array(const io::ArrayFile& file, std::string_view name,
                               SampleRequirements requirements) {
  const auto select_part = [&](std::string_view part) {
    part.remove_prefix(std::min(part.size(), part.find_first_not_of(' ')));
    return file.select_variable(part, io::ArrayKind::any_array, option_reference("variable"));
  };
  const std::size_t comma =
      file.find_variable(name) != nullptr ? name.size() : find_part_separator(name);
  const Variable first = select_part(name.substr(0, comma));
  if (comma == name.size()) return make_single_array(file, first, requirements);
  const Variable second = select_part(name.substr(comma + 1));
  if (first.kind != Variable::Kind::real || second.kind != Variable::Kind::real ||
      first.dimensions != second.dimensions) {
    throw UsageError("{}: {} and {} are not two real arrays of one shape", file.get_path(),
                     first.format_summary(), second.format_summary());
  }
  return {first, second, false, find_variable_fields(first, second).value_or(io::ComplexFields{})};
}

/// Returns each way to form an echo from the `variables` of `file`, those that are real last.
std::vector<SampleArray> list_sample_candidates(const io::ArrayFile& file,
                                                const std::vector<Variable>& variables,
                                                SampleRequirements requirements) {
  constexpr std::size_t max_paired_count = 100;
  std::vector<SampleArray> candidates;
  const auto add_single_arrays = [&](Variable::Kind kind) {
    for (const Variable& variable : variables) {
      if (variable.kind == kind) {
        candidates.push_back(make_single_array(file, variable, requirements));
      }
    }
  };
  add_single_arrays(Variable::Kind::complex);
  if (!candidates.empty()) return candidates;
  if (file.get_format() == io::ArrayFormat::raster && variables.size() == 2) {
    return {
        {variables[0], variables[1], false, find_label_fields(file).value_or(io::ComplexFields{})}};
  }
  for (std::size_t i = 0; i < variables.size() && variables.size() <= max_paired_count; ++i) {
    for (std::size_t j = i + 1; j < variables.size(); ++j) {
      const auto fields = find_variable_fields(variables[i], variables[j]);
      if (fields && variables[i].dimensions == variables[j].dimensions) {
        candidates.push_back({variables[i], variables[j], false, *fields});
      }
    }
  }
  if (candidates.empty()) add_single_arrays(Variable::Kind::real);
  // Among other variables, a real matrix of two columns is more likely to be a table.
  std::erase_if(candidates, [&](const SampleArray& samples) {
    return samples.is_interleaved && samples.variable.get_rank() <= 2 &&
           file.get_variable_count() > 1;
  });
  return candidates;
}

}  // namespace

Variable SampleArray::describe_samples() const {
  Variable joined{variable.name, variable.dimensions, variable.kind};
  if (second_part) joined.name += "," + second_part->name;
  if (is_interleaved) joined.dimensions.pop_back();
  if (second_part || is_interleaved) joined.kind = Variable::Kind::complex;
  return joined;
}

SampleArray select_sample_array(const io::ArrayFile& file, std::string_view name,
                                SampleRequirements requirements) {
  if (!name.empty()) {
    SampleArray samples = select_named_array(file, name, requirements);
    if (is_acceptable(samples, requirements)) return samples;
    throw UsageError("{}: {} is not a complex matrix{}", file.get_path(),
                     samples.variable.format_summary(),
                     format_selection_hint(file, {samples.variable}));
  }
  // Vectors and scalars are axes and settings, unless the file has no larger array.
  std::vector<Variable> variables = file.get_variables();
  std::erase_if(variables,
                [](const Variable& variable) { return variable.kind == Variable::Kind::other; });
  Index max_rank = 0;
  for (const Variable& variable : variables) max_rank = std::max(max_rank, variable.get_rank());
  std::erase_if(variables, [&](const Variable& variable) {
    return variable.get_rank() < std::min<Index>(max_rank, 2);
  });
  std::vector<SampleArray> candidates = list_sample_candidates(file, variables, requirements);
  std::erase_if(candidates,
                [&](const SampleArray& samples) { return !is_acceptable(samples, requirements); });
  if (candidates.size() == 1) return candidates.front();
  if (candidates.empty()) {
    throw IoError("{} has no complex matrix; it holds {}{}", file.get_path(),
                  io::format_variables(file.get_variables()),
                  format_selection_hint(file, variables));
  }
  std::vector<Variable> choices;
  std::ranges::transform(candidates, std::back_inserter(choices), &SampleArray::describe_samples);
  throw UsageError("{} has more than one complex matrix: {}; pick one with {}", file.get_path(),
                   io::format_variables(choices), option_reference("variable"));
}

io::Array read_sample_array(io::ArrayFile& file, const SampleArray& samples) {
  io::Array first = file.read_variable(samples.variable);
  if (!samples.second_part && !samples.is_interleaved) return first;
  const Matrix<double> values = std::move(first).to_real_matrix();
  const Matrix<double> second_values =
      samples.second_part ? file.read_variable(*samples.second_part).to_real_matrix()
                          : Matrix<double>{};
  const Index stride = samples.is_interleaved ? 2 : 1;
  const double* second = samples.is_interleaved ? values.data() + 1 : second_values.data();
  io::Array joined(samples.describe_samples(), false);
  const std::span cells = joined.complex.get_cells();
  for (Index i = 0; i < std::ssize(cells); ++i) {
    cells[i] = {static_cast<float>(values.data()[i * stride]),
                static_cast<float>(second[i * stride])};
  }
  add_error_context(file.get_path(), [&] { io::convert_fields(cells, samples.fields); });
  return joined;
}

}  // namespace tessar::sar
