#include "raster/catalogue/query_command.hpp"

#include <fmt/ranges.h>

#include "core/parallel.hpp"
#include "core/serialization.hpp"
#include "core/shared_library.hpp"
#include "raster/catalogue/region.hpp"
#include "raster/catalogue/vector_tools.hpp"

namespace tessar {

TESSAR_SERIALIZABLE(Point, x, y)

namespace io {
TESSAR_SERIALIZABLE(Column, name, type)
}

namespace catalogue {
TESSAR_SERIALIZABLE(TimeRange, first, last)
TESSAR_SERIALIZABLE(Query, region, time_range, centre, nearest_count, max_records)
TESSAR_SERIALIZABLE(SearchResult::Origin, name, columns)
TESSAR_SERIALIZABLE(SearchResult::Record, origin, point, metres, text_offset, field_bytes,
                    footprint_bytes)
TESSAR_SERIALIZABLE(SearchResult::Counts, first_cells, inner_cells, border_cells, scanned, tested,
                    kept, undated)
TESSAR_SERIALIZABLE(SearchResult, origins, records, text, counts)

namespace {

using Paths = std::vector<std::string>;

constexpr const char* query_kind = "query";

/// Loads the calculator's module, which links GDAL, and returns its vector functions.
const VectorTools& load_gdal() {
  return *TESSAR_FUNCTION(SharedLibrary::load_module("calc"), tessar_vector_tools_1)();
}

/// Prepares a rank to run one task per catalogue, and lists the catalogues that its host has.
runtime::OpenedStage open_query_stage(const Payload& config, const runtime::WorkerContext& worker) {
  const auto paths = deserialize_as<Paths>(config.at(0));
  const auto run = [paths, query = deserialize_as<Query>(config.at(1)), memory = worker.memory,
                    &progress = worker.progress](Index task, const Payload& /*input*/) {
    return Payload{serialize_values(search_catalogue(paths.at(task), query, memory, progress))};
  };
  runtime::OpenedStage stage{
      {{worker.devices.open_devices({}, worker.progress)[0], get_thread_count(), run}}};
  for (Index task = 0; task < std::ssize(paths); ++task) {
    if (io::exists(paths[task])) stage.local_tasks.indices.push_back(task);
  }
  return stage;
}

/// Returns one result for each of `paths`, computed on local threads or on the job's ranks.
std::vector<SearchResult> search_catalogues(const Paths& paths, const Query& query,
                                            runtime::Job& job) {
  runtime::StageExecutor& executor = job.open_executor(0);
  job.register_inputs([] { return Paths{}; });
  std::vector<SearchResult> results(paths.size());
  if (!executor.is_distributed()) {
    const MemoryLimit memory_each(
        job.get_options().memory.get_free_bytes() /
        static_cast<double>(std::min<std::size_t>(paths.size(), get_thread_count())));
    for_each_index(std::ssize(paths), 1 << 16, [&](Index i) {
      results[i] = search_catalogue(paths[i], query, memory_each, job);
    });
    return results;
  }
  runtime::Stage stage{
      query_kind, {serialize_values(paths), serialize_values(query)}, open_query_stage};
  stage.tasks.assign(paths.size(), {.requires_local_input = true});
  stage.make_input = [&](Index task) -> Payload {
    throw IoError("{}: no rank has such a file", paths[task]);
  };
  stage.merge = [&](Index task, const Payload& result) {
    deserialize_into(result.at(0), results[task]);
  };
  // A journalled result is never reused, because another host's file may have changed.
  stage.is_result_valid = [](const Payload& /*result*/) { return false; };
  executor.run_stage(stage, job);
  return results;
}

/// Returns the `explain` text for the catalogue `path`: the geohash cells and rows it searched.
std::string format_search_counts(const std::string& path, const SearchResult::Counts& counts) {
  const Index cells = counts.inner_cells + counts.border_cells;
  return fmt::format(
      "{}\ncells   {}: {} inside, {} on the border: {}{}\nscanned {}\ntested  {}\nkept    {}\n",
      replace_control_characters(path), cells, counts.inner_cells, counts.border_cells,
      fmt::join(counts.first_cells, " "), cells > std::ssize(counts.first_cells) ? " ..." : "",
      format_count(counts.scanned, "row"), format_count(counts.tested, "row"),
      format_count(counts.kept, "row"));
}

/// Returns the catalogue paths that the patterns in `options.catalogues` match, without duplicates.
Paths list_catalogues(const QueryOptions& options) {
  Paths paths;
  for (const std::string& pattern : options.catalogues) {
    std::vector<geo::InputName> names{{pattern}};
    if (pattern.find_first_of("*?[,~") != std::string::npos) {
      names = load_gdal().match_files(pattern).names;
    }
    for (const geo::InputName& name : names) {
      if (!std::ranges::contains(paths, name.to_string())) paths.push_back(name.to_string());
    }
  }
  return paths;
}

/// Converts the options to search criteria, including the polygon in `options.within`.
Query build_query(const QueryOptions& options, Progress& progress) {
  Query query{"", options.times, options.nearest.value_or(Point{}),
              options.nearest ? options.count.value_or(1) : 0};
  if (options.explain && options.output.empty()) query.max_records = 0;
  if (options.within.empty()) return query;
  add_error_context(option_reference("within", fmt::format("{:.40}", options.within)), [&] {
    const auto parsed = parse_polygons(options.within);
    const Region region(
        parsed ? *parsed : load_gdal().read_polygons(options.within, false, progress), true);
    if (region.is_wrapped()) {
      progress.report_note(
          "an edge of over 180 degrees goes the short way, across the antimeridian; for the long "
          "way, add a vertex on the edge");
    }
    query.region = region.to_wkb();
  });
  return query;
}

}  // namespace

QueryResult run_query(const QueryOptions& options, const runtime::JobContext& context) {
  if (options.count && !options.nearest) {
    throw UsageError("{} needs {}", option_reference("count"), option_reference("nearest"));
  }
  const Paths paths = list_catalogues(options);
  Paths inputs = paths;
  if (io::exists(io::extract_file_path(options.within))) inputs.push_back(options.within);
  runtime::Job job(options.common, context, {options.output}, inputs);
  if (options.output.empty() && !options.format.empty()) {
    throw UsageError("{} needs {}", option_reference("format"), option_reference("output"));
  }
  const bool csv = geo::is_csv(options.output, options.format);
  geo::OutputFormat format;
  if (!csv || !options.creation_options.empty()) {
    format =
        load_gdal().choose_format(options.output, options.format, options.creation_options, job);
  }
  const Query query = build_query(options, job);
  std::vector<SearchResult> results = search_catalogues(paths, query, job);
  job.record_time(runtime::Phase::compute);

  std::string text;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const SearchResult::Counts& counts = results[i].counts;
    if (options.explain) text += format_search_counts(paths[i], counts);
    if (counts.undated > 0) {
      job.report_warning(fmt::format("{}: skipped {} without a date", paths[i],
                                     format_count(counts.undated, "row")));
    }
    job.get_report()["catalogues"].push_back({{"file", paths[i]},
                                              {"inner_cells", counts.inner_cells},
                                              {"border_cells", counts.border_cells},
                                              {"scanned", counts.scanned},
                                              {"tested", counts.tested},
                                              {"kept", counts.kept}});
  }
  if (options.nearest &&
      std::ranges::all_of(results, [](const SearchResult& part) { return part.origins.empty(); })) {
    throw UsageError("{} finds points, but the catalogues have only rasters; give {} a small box",
                     option_reference("nearest"), option_reference("within"));
  }
  const MatchTable table(std::move(results), query.nearest_count);
  job.get_outputs().write_file(options.output, [&](const auto& path) {
    if (csv) return io::write_bytes(path, {table.to_csv()});
    load_gdal().write(table, path, format, job);
  });
  if (options.output.empty() && !options.explain) text = table.to_csv();
  job.record_time(runtime::Phase::write);
  return {std::move(text), job.finish_job()};
}

runtime::StageFactories make_query_services() { return {{query_kind, open_query_stage}}; }

}  // namespace catalogue
}  // namespace tessar
