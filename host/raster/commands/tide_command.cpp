#include "raster/commands/tide_command.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <ranges>

#include "core/serialization.hpp"
#include "io/gdal/inputs.hpp"
#include "io/gdal/table_writer.hpp"
#include "raster/commands/domains.hpp"
#include "raster/commands/tide_records.hpp"
#include "raster/tide/levels.hpp"

namespace tessar::calc {
namespace {

using tide::TideLevels;

/// Formats `seconds` since 1970 as an ISO 8601 date and time in UTC.
std::string format_time(double seconds) {
  const std::string text = Date{Time(std::chrono::seconds(std::llround(seconds)))}.format_iso();
  return text + (text.contains('T') ? "Z" : "T00:00:00Z");
}

/// Rounds `value` to four decimals, which is 0.1 mm for a level. Returns NaN if it is not finite.
double round_to_four_decimals(double value) {
  return std::isfinite(value) ? std::round(value * 1e4) / 1e4 : std::nan("");
}

/// The tide-riding levels of all stations and model nodes.
struct ComputedLevels {
  std::vector<TideLevels> stations;
  std::vector<std::vector<TideLevels>> nodes;  ///< By model, then node.
};

/// Computes the levels of each station and, if `with_nodes` is set, of each model node. A task is
/// one station or a range of nodes, weighted by its number of readings.
ComputedLevels compute_all_levels(const TideRecords& records,
                                  const tide::TideParameters& parameters, bool with_nodes,
                                  runtime::StageExecutor& executor, Progress& progress) {
  /// `count` nodes of `model` from index `first`, or the station `first` if `model` is null.
  struct Task {
    const TideModel* model;
    Index first;
    Index count;
  };
  std::vector<Task> tasks;
  ComputedLevels results{std::vector<TideLevels>(records.stations.size())};
  runtime::FunctionStage batch{tide::tide_levels_task, serialize_values(parameters)};
  for (Index station = 0; station < std::ssize(records.stations); ++station) {
    const std::size_t readings = records.stations[station].readings.times.size();
    if (readings == 0) continue;
    tasks.push_back({nullptr, station, 1});
    batch.task_sizes.push_back(static_cast<double>(readings));
  }
  for (const TideModel& model : records.models) {
    if (!with_nodes) break;
    const auto nodes = static_cast<Index>(results.nodes.emplace_back(model.mesh.size()).size());
    const Index step = std::clamp<Index>((1 << 20) / std::ssize(model.times), 16, 256);
    for (Index first = 0; first < nodes; first += step) {
      tasks.push_back({&model, first, std::min(step, nodes - first)});
      batch.task_sizes.push_back(static_cast<double>(tasks.back().count * std::ssize(model.times)));
    }
  }
  batch.task_bytes = tasks.empty() ? 0 : 24 * std::ranges::max(batch.task_sizes);
  batch.make_input = [&](Index task) {
    const auto [model, first, count] = tasks[task];
    if (model != nullptr) {
      return Payload{to_payload_part(model->times),
                     to_payload_part(model->read_series(first, count))};
    }
    const io::GaugeReadings& readings = records.stations[first].readings;
    return Payload{to_payload_part(readings.times), to_payload_part(readings.levels)};
  };
  batch.merge = [&](Index task, const Payload& result) {
    const auto [model, first, count] = tasks[task];
    auto& target =
        model != nullptr ? results.nodes[model - records.models.data()] : results.stations;
    std::ranges::move(deserialize_as<std::vector<TideLevels>>(result.at(0)),
                      target.begin() + first);
  };
  progress.begin_stage("tide levels");
  runtime::run_function_stage(executor, std::move(batch), progress);
  return results;
}

/// Returns the `note` column for one row of the level table: the station's remark, and warnings of
/// a record too short for `assurance` percent, of gaps, and of a dry `level`.
std::string format_remarks(const Station& station, const TideLevels& result, double assurance,
                           double level) {
  std::vector<std::string> remarks;
  if (!station.remark.empty()) remarks.push_back(station.remark);
  const auto too_short = check_record_length(result.tide_count, assurance);
  if (too_short && !station.readings.times.empty()) remarks.push_back(*too_short);
  if (result.interrupted_count > 0) {
    remarks.push_back(fmt::format("left out about {} with a gap",
                                  format_count(result.interrupted_count, "tide")));
  }
  if (level == tide::dry) remarks.emplace_back("too many tides leave it dry, or wet too briefly");
  return fmt::format("{}", fmt::join(remarks, "; "));
}

/// Returns the table of tide-riding levels, with one row per station, duration and assurance rate.
/// Reports each station's longest note as a warning.
io::Table build_level_table(const TideRecords& records, const ComputedLevels& results,
                            const tide::TideParameters& parameters, Progress& progress) {
  io::Table table{{"name", "hours", "assurance", "level", "highest", "tides", "left_out", "note"}};
  const auto& [durations, assurances, separation] = parameters;
  for (const auto& [station, result] : std::views::zip(records.stations, results.stations)) {
    std::string longest;
    for (std::size_t index = 0; index < durations.size() * assurances.size(); ++index) {
      const std::size_t duration = index / assurances.size();
      const double assurance = assurances[index % assurances.size()];
      const double level = result.levels.empty() ? std::nan("") : result.levels[index];
      const std::string remarks = format_remarks(station, result, assurance, level);
      if (remarks.size() > longest.size()) longest = remarks;
      table.rows.push_back(
          {station.name, durations[duration] / 3600, assurance, round_to_four_decimals(level),
           round_to_four_decimals(result.highest.empty() ? std::nan("") : result.highest[duration]),
           static_cast<std::int64_t>(result.tide_count),
           static_cast<std::int64_t>(result.interrupted_count), remarks});
    }
    if (!longest.empty()) progress.report_warning(fmt::format("{}: {}", station.name, longest));
  }
  return table;
}

/// Returns a spline through the water levels in `readings`, which must outlive it.
tide::LevelCurve make_curve(const io::GaugeReadings& readings) {
  return {readings.times, readings.levels, tide::compute_max_step(readings.times)};
}

/// Returns each station's water level every 10 minutes, for 48 hours from `start`.
io::Table build_curve_table(const TideRecords& records, std::optional<double> start,
                            Progress& progress) {
  constexpr int step = 600;
  constexpr int length = 48 * 3600;
  io::Table table{{"name", "time", "level"}};
  for (const auto& [name, readings, remark] : records.stations) {
    if (readings.times.empty()) continue;
    const tide::LevelCurve curve = make_curve(readings);
    const double first = start.value_or(readings.times.front());
    if (first < readings.times.front() || first + length > readings.times.back()) {
      progress.report_note(
          fmt::format("{}: its record runs from {} to {}, and so its curve is under 48 hours", name,
                      format_time(readings.times.front()), format_time(readings.times.back())));
    }
    for (int offset = 0; offset <= length; offset += step) {
      const double time = first + offset;
      if (time >= readings.times.front() && time <= readings.times.back()) {
        table.rows.push_back(
            {name, format_time(time), round_to_four_decimals(curve.interpolate_level(time))});
      }
    }
  }
  return table;
}

/// Returns the time intervals in which each station's water is at or above `level`.
io::Table build_window_table(const TideRecords& records, double level) {
  io::Table table{{"name", "start", "end", "hours", "note"}};
  for (const auto& [name, readings, remark] : records.stations) {
    for (const auto& [start, end, is_truncated] : make_curve(readings).find_exceedances(level)) {
      table.rows.push_back({name, format_time(start), format_time(end),
                            round_to_four_decimals((end - start) / 3600),
                            is_truncated ? "cut short by a gap or the record's end" : ""});
    }
  }
  return table;
}

}  // namespace

std::optional<std::string> check_record_length(std::size_t tide_count, double assurance) {
  const std::size_t min_count = tide::compute_min_tide_count(assurance);
  if (tide_count >= min_count) return std::nullopt;
  return fmt::format("the record is too short for a rate of {:g}%: it has {}, and that takes {}",
                     assurance, format_count(tide_count, "whole tide"), min_count);
}

TideResult run_tide(const TideOptions& options, const runtime::JobContext& context) {
  if (!options.windows.empty() && !options.level) {
    throw UsageError("{} needs {}", option_reference("windows"), option_reference("level"));
  }
  options.parameters.validate_ranges();
  std::vector<std::string> files;
  for (const std::string& pattern : options.files) {
    for (const geo::InputName& name : geo::match_files(pattern).names) {
      files.push_back(name.to_string());
    }
  }
  std::vector<std::string> inputs = files;
  inputs.push_back(options.ports);
  runtime::Job job(options.common, context,
                   {options.levels, options.curves, options.windows, options.map}, inputs);
  std::map<std::string, geo::OutputFormat> formats;
  for (const std::string& path : {options.levels, options.curves, options.windows}) {
    formats[path] = geo::choose_table_format(path, "", {}, job);
  }
  const geo::OutputFormat map_format = geo::choose_format(options.map, "", {}, true, job);
  if (map_format.is_vector) {
    throw UsageError("{}: the map is a raster; use .tif", option_reference("map", options.map));
  }
  runtime::StageExecutor& executor = job.open_executor(0);
  job.register_inputs([&] { return std::vector(inputs); });
  const auto spill_budget = std::make_shared<raster::SpillBudget>(raster::SpillBudget{
      options.common.memory.get_total_bytes() / 4, job.get_scratch_directory()});
  const TideRecords records = read_tide_records(files, options, spill_budget, job);
  const bool needs_map = !options.map.empty() || !options.common.preview.empty();
  if (records.stations.empty() && (!needs_map || !options.levels.empty() ||
                                   !options.curves.empty() || !options.windows.empty())) {
    throw UsageError("a model's levels need locations; give {}, or only {}",
                     option_reference("ports", "FILE"), option_reference("map", "FILE.tif"));
  }
  job.record_time(runtime::Phase::read);
  const ComputedLevels results =
      compute_all_levels(records, options.parameters, needs_map, executor, job);
  job.record_time(runtime::Phase::compute);

  const auto write_table = [&](const std::string& target, const auto& build_table) {
    job.get_outputs().write_file(
        target, [&](const auto& path) { geo::write_table(path, formats[target], build_table()); });
  };
  const io::Table levels = build_level_table(records, results, options.parameters, job);
  write_table(options.levels, [&] { return io::Table(levels); });
  write_table(options.curves, [&] { return build_curve_table(records, options.start, job); });
  write_table(options.windows,
              [&] { return build_window_table(records, options.level.value_or(0)); });
  if (needs_map) write_tide_map(records.models, results.nodes, options, map_format, job);
  std::string text = options.levels.empty() && !levels.rows.empty() ? levels.to_csv() : "";
  if (options.level && options.windows.empty()) {
    text += (text.empty() ? "" : "\n") + build_window_table(records, *options.level).to_csv();
  }
  return {std::move(text), job.finish_job()};
}

runtime::StageFactories make_tide_services() { return get_domains().stage_factories; }

}  // namespace tessar::calc
