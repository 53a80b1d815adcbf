// Formats the results of a sweep.
#include "sar/commands/sweep_outputs.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

namespace tessar::sar {
namespace {

/// Returns the percentage that, on both axes, would keep as many samples as `kept`.
double compute_mean_percentage(const KeptPercentages& kept) {
  return kept.bursts == kept.frequencies ? kept.bursts : std::sqrt(kept.bursts * kept.frequencies);
}

std::string format_kept_label(const KeptPercentages& kept) {
  return kept.bursts == kept.frequencies
             ? fmt::format(", {:g}% kept", kept.bursts)
             : fmt::format(", {:g}% x {:g}% kept", kept.bursts, kept.frequencies);
}

std::string format_noise_label(const SweepCase& parameters) {
  return parameters.snr_db ? fmt::format(", SNR {:g} dB", *parameters.snr_db) : "";
}

std::string format_atoms_label(const SweepCase& parameters) {
  if (!parameters.atoms) return "";
  const auto [azimuth, range] = *parameters.atoms;
  return azimuth == range ? fmt::format(" {}", azimuth) : fmt::format(" {}x{}", azimuth, range);
}

/// Returns the median and the range of `metric` over the trials of case `index`.
io::Curve::DataPoint compute_trial_median(const SweepOutputs& outputs, std::size_t index,
                                          double SweepRun::* metric) {
  const std::size_t count = outputs.options.trial_count;
  std::vector<double> values(count);
  std::ranges::transform(std::span(outputs.runs).subspan(index * count, count), values.begin(),
                         metric);
  std::ranges::sort(values);
  return {0, (values[count / 2] + values[(count - 1) / 2]) / 2, {values.front(), values.back()}};
}

/// The setting along a chart's horizontal axis.
enum class ChartAxis : std::uint8_t { both_axes, bursts, frequencies, noise, atoms };

/// Selects the kept percentage, or the SNR or the atoms if only those vary.
ChartAxis select_chart_axis(const SweepOptions& options) {
  const auto& kept = options.kept_percentages;
  const auto is_numeric_list = [](const auto& values) {
    return values.size() > 1 &&
           std::ranges::all_of(values, [](const auto& value) { return value.has_value(); });
  };
  if (kept.size() == 1 && is_numeric_list(options.snrs_db)) return ChartAxis::noise;
  if (kept.size() == 1 && is_numeric_list(options.atoms)) return ChartAxis::atoms;
  if (options.echo.range_compressed) return ChartAxis::bursts;
  if (std::ranges::all_of(kept, [](const auto& k) { return k.bursts == k.frequencies; })) {
    return ChartAxis::both_axes;
  }
  const bool has_fixed_bursts =
      std::ranges::count(kept, kept.front().bursts, &KeptPercentages::bursts) == std::ssize(kept);
  return has_fixed_bursts ? ChartAxis::frequencies : ChartAxis::bursts;
}

/// Returns the horizontal coordinates of a case. A method without atoms spans all their counts.
std::vector<double> locate_case(const SweepOptions& options, const SweepCase& parameters,
                                ChartAxis axis) {
  if (axis == ChartAxis::noise) return {parameters.snr_db.value_or(0)};
  if (axis == ChartAxis::frequencies) return {parameters.kept.frequencies};
  if (axis != ChartAxis::atoms) return {parameters.kept.bursts};
  std::vector<double> counts;
  for (const auto& atoms : parameters.atoms ? std::vector{parameters.atoms} : options.atoms) {
    counts.push_back(atoms.value_or(AtomCounts{}).azimuth);
  }
  return counts;
}

/// Returns the settings of a case that do not lie along `axis`, which tell its curve from others.
std::string format_curve_name(const SweepOptions& options, const SweepCase& parameters,
                              ChartAxis axis) {
  std::string name = parameters.method;
  if (axis != ChartAxis::atoms) name += format_atoms_label(parameters);
  const auto& kept = options.kept_percentages;
  const double frequencies = parameters.kept.frequencies;
  if (axis == ChartAxis::bursts && !options.echo.range_compressed &&
      std::ranges::count(kept, frequencies, &KeptPercentages::frequencies) < std::ssize(kept)) {
    name += fmt::format(", {:g}% freq.", frequencies);
  }
  return axis == ChartAxis::noise ? name : name + format_noise_label(parameters);
}

/// Returns a chart of the median `metric`. `label` names the vertical axis.
io::Chart make_sweep_chart(const SweepOutputs& outputs, double SweepRun::* metric,
                           std::string title, std::string label) {
  constexpr std::array axis_labels{"kept on each axis (%)", "bursts kept (%)",
                                   "frequencies kept (%)", "SNR (dB)", "atoms along azimuth"};
  const ChartAxis axis = select_chart_axis(outputs.options);
  io::Chart chart{std::move(title), axis_labels.at(std::to_underlying(axis)), std::move(label),
                  metric == &SweepRun::seconds};
  for (std::size_t i = 0; i < outputs.cases.size(); ++i) {
    const SweepCase& parameters = outputs.cases[i];
    const std::string name = format_curve_name(outputs.options, parameters, axis);
    auto curve = std::ranges::find(chart.curves, name, &io::Curve::name);
    if (curve == chart.curves.end()) {
      const int colour = resolve_method({parameters.method}).chart_colour;
      const auto dash_style = std::ranges::count(chart.curves, colour, &io::Curve::colour);
      curve = chart.curves.insert(curve, {name, colour, static_cast<int>(dash_style)});
    }
    for (const double x : locate_case(outputs.options, parameters, axis)) {
      curve->points.emplace_back(compute_trial_median(outputs, i, metric)).x = x;
    }
  }
  for (io::Curve& curve : chart.curves) {
    // The complete echo's error is only rounding, which would compress the vertical scale.
    constexpr double rounding_db = -200;
    const auto is_exact = [](const io::Curve::DataPoint& point) { return point.y < rounding_db; };
    if (!std::ranges::all_of(curve.points, is_exact)) std::erase_if(curve.points, is_exact);
    std::ranges::sort(curve.points, {}, &io::Curve::DataPoint::x);
  }
  return chart;
}

}  // namespace

std::string SweepOutputs::format_table() const {
  std::string text =
      "method,kept_percent,snr_db,trial,seed,bursts,frequencies,chosen,error_db,"
      "withheld_error_db,seconds,device,burst_percent,frequency_percent,azimuth_atoms,"
      "range_atoms\n";
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const auto& [shape, chosen, error_db, held_out_error, seconds, device] = runs[i];
    const auto& [kept, snr_db, method, atoms] = cases[i / options.trial_count];
    const std::size_t trial = i % options.trial_count;
    text += fmt::format("{},{:.10g},{},{},{},{},{},{},{:.3f},{},{:.4g},{},{},{},{}\n", method,
                        compute_mean_percentage(kept), snr_db ? fmt::to_string(*snr_db) : "", trial,
                        options.echo.seed + trial, shape.rows, shape.columns, chosen, error_db,
                        held_out_error ? fmt::format("{:.3f}", to_decibels(*held_out_error)) : "",
                        seconds, device, kept.bursts, kept.frequencies,
                        atoms ? fmt::format("{},{}", atoms->azimuth, atoms->range) : ",");
  }
  return text;
}

void SweepOutputs::write_charts(const std::filesystem::path& path) const {
  const std::array charts{
      make_sweep_chart(*this, &SweepRun::error_db, convert_to_utf8(format_echo_title(options.echo)),
                       options.reference.empty() ? "error against the whole echo's image (dB)"
                                                 : "error against the reference (dB)"),
      make_sweep_chart(*this, &SweepRun::seconds,
                       fmt::format("median and range of {} trials", options.trial_count),
                       "seconds")};
  io::write_charts(path, charts);
}

void SweepOutputs::write_panels(const std::filesystem::path& path, double peak) const {
  std::vector<io::Plot> plots(cases.size());
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const std::string title =
        fmt::format("{}{}{}{}: error {:.1f} dB", cases[i].method, format_atoms_label(cases[i]),
                    format_kept_label(cases[i].kept), format_noise_label(cases[i]),
                    runs[i * options.trial_count].error_db);
    plots[i] = make_image_plot(panels[i], peak, title, options.common);
  }
  const std::size_t row_count = options.kept_percentages.size() * options.snrs_db.size();
  io::write_plots(path, plots, static_cast<int>(cases.size() / row_count));
}

void SweepOutputs::add_to_report(Json& report) const {
  report["seed"] = options.echo.seed;
  report["trials"] = options.trial_count;
  if (!options.reference.empty()) report["reference"] = options.reference;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto& [kept, snr_db, method, atoms] = cases[i];
    report["medians"].push_back(
        {{"method", method},
         {"kept_percent", compute_mean_percentage(kept)},
         {"burst_percent", kept.bursts},
         {"frequency_percent", kept.frequencies},
         {"snr_db", snr_db ? Json(*snr_db) : Json()},
         {"azimuth_atoms", atoms ? Json(atoms->azimuth) : Json()},
         {"range_atoms", atoms ? Json(atoms->range) : Json()},
         {"error_db", compute_trial_median(*this, i, &SweepRun::error_db).y},
         {"seconds", compute_trial_median(*this, i, &SweepRun::seconds).y}});
  }
}

}  // namespace tessar::sar
