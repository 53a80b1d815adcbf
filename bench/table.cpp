#include "bench/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace tessar::bench {
namespace {

constexpr const char* row_format = "  {:<32}{:>11}{:>8}{:>11}{:>8}{:>9}{:>7}  {}\n";

/// Returns Tessar's result on the device that `peer` ran on; null if `peer` is not a peer's result.
const Result* find_baseline(const Result& peer, std::span<const Result> results) {
  const auto found = std::ranges::find_if(
      results, [&](const Result& r) { return !r.is_peer && r.on_gpu == peer.on_gpu; });
  return peer.is_peer && found != results.end() ? &*found : nullptr;
}

std::string format_seconds(double seconds) {
  if (seconds == 0) return "";
  if (seconds < 1e-3) return fmt::format("{:.3g} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.3g} ms", seconds * 1e3) : fmt::format("{:.3g} s", seconds);
}

}  // namespace

std::string format_table_heading() {
  return fmt::format(row_format, "", "compute", "ratio", "command", "ratio", "memory", "limit",
                     "difference");
}

std::string format_table_rows(const Case& benchmark, std::span<const Result> results) {
  std::string text = fmt::format("{}: {}\n", benchmark.name, benchmark.summary);
  for (const Result& result : results) {
    if (!result.skip_reason.empty()) {
      text += fmt::format("  {:<32}skipped: {}\n", result.tool, result.skip_reason);
      continue;
    }
    const Result* baseline = find_baseline(result, results);
    const auto ratio = [&](double Result::* seconds) {
      return baseline != nullptr && baseline->*seconds > 0
                 ? fmt::format("{:.3g}x", result.*seconds / baseline->*seconds)
                 : "";
    };
    text += fmt::format(
        row_format, result.tool, format_seconds(result.compute_seconds),
        ratio(&Result::compute_seconds), format_seconds(result.command_seconds),
        ratio(&Result::command_seconds),
        result.peak_bytes > 0 ? fmt::format("{:.0f} MB", result.peak_bytes / 1e6) : "",
        result.limit_fraction ? fmt::format("{:.0f}%", 100 * *result.limit_fraction) : "",
        result.difference
            ? fmt::format("{:.1e} in {}{}", *result.difference, result.difference_unit,
                          result.is_within_tolerance() ? "" : " DISAGREES")
            : "");
  }
  return text;
}

Json make_case_json(const Case& benchmark, std::span<const Result> results) {
  Json rows = Json::array();
  for (const Result& result : results) {
    Json& row = rows.emplace_back(Json{{"tool", result.tool}, {"peer", result.is_peer}});
    if (!result.skip_reason.empty()) {
      row["skipped"] = result.skip_reason;
      continue;
    }
    row.update({{"compute_seconds", result.compute_seconds},
                {"command_seconds", result.command_seconds},
                {"peak_bytes", result.peak_bytes}});
    if (const Result* baseline = find_baseline(result, results)) {
      if (baseline->compute_seconds > 0) {
        row["compute_ratio"] = result.compute_seconds / baseline->compute_seconds;
      }
      if (baseline->command_seconds > 0) {
        row["command_ratio"] = result.command_seconds / baseline->command_seconds;
      }
    }
    if (result.limit_fraction) row["limit_share"] = *result.limit_fraction;
    if (result.difference) {
      row.update({{"difference", *result.difference},
                  {"difference_in", result.difference_unit},
                  {"tolerance", result.tolerance},
                  {"agrees", result.is_within_tolerance()}});
    }
  }
  return {{"name", benchmark.name}, {"summary", benchmark.summary}, {"results", rows}};
}

std::string format_mean_ratios(const Json& cases) {
  std::map<std::string, std::vector<double>> ratios;
  for (const Json& benchmark : cases) {
    for (const Json& row : benchmark["results"]) {
      const double ratio = row.value("compute_ratio", row.value("command_ratio", 0.0));
      if (ratio > 0) ratios[row["tool"]].push_back(ratio);
    }
  }
  std::string text;
  for (const auto& [tool, all] : ratios) {
    double logarithms = 0;
    for (const double ratio : all) logarithms += std::log(ratio);
    if (all.size() < 2) continue;
    text += fmt::format(
        "{}{}: {:.3g}x in the geometric mean of {} cases, and {:.3g}x at the least\n",
        text.empty() ? "\n" : "", tool, std::exp(logarithms / static_cast<double>(all.size())),
        all.size(), std::ranges::min(all));
  }
  return text;
}

}  // namespace tessar::bench
