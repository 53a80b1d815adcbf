// The option table of the command `sweep`.
#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "options/sar/echo_options.hpp"
#include "options/sar/radar_parsers.hpp"
#include "options/sar/sar_options.hpp"

namespace tessar::options {
namespace {

constexpr double max_sequence_steps = 1000;

/// Parses one number, or FIRST:LAST:STEP as the numbers from FIRST to LAST, inclusive.
std::vector<double> parse_sequence(std::string_view text, std::string_view unit,
                                   std::string_view expected) {
  const auto parse_term = [&](std::string_view part) {
    return parse_quantity(part, {{unit, 1}}, expected);
  };
  const auto first_and_rest = split_pair(text, ":");
  if (!first_and_rest) return {parse_term(text)};
  const auto last_and_step = split_pair(first_and_rest->second, ":");
  if (!last_and_step) throw_expected(expected);
  const double first = parse_term(first_and_rest->first);
  const double step = parse_term(last_and_step->second);
  const double step_count = (parse_term(last_and_step->first) - first) / step;
  if (step == 0 || step_count < 0 || step_count > max_sequence_steps) throw_expected(expected);
  std::vector<double> numbers(static_cast<std::size_t>(step_count + 1e-9) + 1);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = std::round(1e9 * (first + static_cast<double>(i) * step)) / 1e9;
  }
  return numbers;
}

/// Parses one percentage or a FIRST:LAST:STEP sequence. Each value must be in (0, 100].
std::vector<double> parse_percentages(std::string_view text) {
  constexpr std::string_view expected = "percentages such as 30%,50%,70% or 20:90:10";
  std::vector<double> percentages = parse_sequence(text, "%", expected);
  for (const double value : percentages) {
    // A bare 0.5 is more likely to mean one half than half a percent.
    if (value <= 0 || value > 100 || (value < 1 && !text.ends_with('%'))) throw_expected(expected);
  }
  return percentages;
}

/// Parses percentages for both axes, or BURSTS%xFREQUENCIES% with percentages for each.
std::vector<sar::KeptPercentages> parse_kept_percentages(std::string_view text) {
  std::vector<sar::KeptPercentages> kept;
  const auto axes = split_pair(text, "xX");
  if (!axes) {
    for (const double percentage : parse_percentages(text)) kept.push_back({percentage});
    return kept;
  }
  // Without the percent signs, the image command reads such a pair as two counts.
  if (!axes->first.ends_with('%') || !axes->second.ends_with('%')) {
    throw_expected("a percentage for each axis, such as 50%x100% or 20:90:10%x100%");
  }
  const std::vector<double> frequencies = parse_percentages(axes->second);
  const std::vector<double> bursts = parse_percentages(axes->first);
  if (static_cast<double>(bursts.size() * frequencies.size()) > max_sequence_steps) {
    throw_expected(fmt::format("at most {} pairs of percentages", max_sequence_steps));
  }
  for (const auto [first, second] : std::views::cartesian_product(bursts, frequencies)) {
    kept.push_back({first, second});
  }
  return kept;
}

/// Parses K, AZIMUTHxRANGE or a sequence of counts. "auto" gives an empty optional.
std::vector<std::optional<sar::AtomCounts>> parse_atom_list(std::string_view text) {
  if (to_lower_case(text) == "auto") return {std::nullopt};
  if (!text.contains(':')) return {parse_atom_counts(text)};
  std::vector<std::optional<sar::AtomCounts>> counts;
  for (const double count : parse_sequence(text, "", "counts such as 20,40x60,auto or 10:50:10")) {
    counts.emplace_back(parse_atom_counts(fmt::to_string(count)));
  }
  return counts;
}

/// Parses one SNR in dB or a sequence of them. "none" gives an empty optional, for no noise.
std::vector<std::optional<double>> parse_noise_levels(std::string_view text) {
  if (to_lower_case(text) == "none" || to_lower_case(text) == "inf") return {std::nullopt};
  return {std::from_range, parse_sequence(text, "db", "levels in dB such as none,20,10 or 0:30:5")};
}

/// Returns a setter for a comma-separated list. `parse_item` returns the values that one item
/// expands to, and duplicates are dropped.
template <class Value, class Parser>
Setter assign_unique_values_to(std::vector<Value>& target, Parser parse_item) {
  return [&target, parse_item](std::string_view text) {
    target.clear();
    for (const std::string& item : parse_list(text)) {
      for (const Value& value : parse_item(item)) {
        if (!std::ranges::contains(target, value)) target.push_back(value);
      }
    }
  };
}

}  // namespace

void add_sweep_options(OptionTable& table, sar::SweepOptions& options) {
  using enum ValueType;
  table.command = "sar-cs-image sweep";
  table.summary = "Subsamples an echo in seeded trials, and measures each method's error and time.";
  table.examples = R"(Examples:
  sar-cs-image sweep echo.mat -o sweep.csv --preview sweep.png
  sar-cs-image sweep echo.npy --keep 50% --snr 0:30:5 --method omp,joint --trials 20 -o noise.csv
  sar-cs-image sweep noisy.npy --keep 30:90:20%x100% --atoms 10,30 --reference clean.npy -o atoms.csv)";
  add_echo_options(table, options.echo);
  table.section = "Sweep (comma-separated lists; numbers also as FIRST:LAST:STEP)";
  table.add_option("keep", list, "P%,...",
                   assign_unique_values_to(options.kept_percentages, parse_kept_percentages),
                   "Percentages to keep on both axes, or on each as 50%x100%", "30%,50%,70%,90%");
  table.add_option("snr", list, "DB|none,...",
                   assign_unique_values_to(options.snrs_db, parse_noise_levels),
                   "Levels of added noise", "none");
  const auto parse_item = [](std::string_view item) { return std::array{parse_method(item)}; };
  table.add_option("method", list, "NAME,...", assign_unique_values_to(options.methods, parse_item),
                   "Any of " + format_method_choices(), "fft,omp,joint");
  table.add_option("atoms", list, "K|AZIMUTHxRANGE,...",
                   assign_unique_values_to(options.atoms, parse_atom_list),
                   "Atoms per line for omp; auto is by cross-validation", "auto");
  table.add_option("reference", matrix, "IMAGE", assign_to(options.reference),
                   "The clean image to compare with", "that of the whole echo");
  table.add_integer("trials", options.trial_count, {1, 10'000}, "Runs for each combination", "5");
  table.add_number("seed", "N", options.echo.seed, parse_seed, "Random seed of the first trial",
                   "0");
  table.section = "Output";
  table.add_path("output,o", "TABLE.csv", options.output, "One row per run");
  table.add_path("images", "FILE.png", options.images,
                 "Plot each combination's first image, methods side by side");
  table.add_job_options(options.common, image_range_unit, default_image_range);
}

}  // namespace tessar::options
