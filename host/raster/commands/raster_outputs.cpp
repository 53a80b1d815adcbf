#include "raster/commands/raster_outputs.hpp"

#include <algorithm>
#include <ranges>
#include <thread>

#include "io/files/write_back.hpp"
#include "raster/blocks/block_directory.hpp"
#include "raster/blocks/writer.hpp"
#include "raster/commands/explanation.hpp"
#include "raster/commands/preview.hpp"
#include "raster/commands/result_labels.hpp"
#include "raster/engine/global_statistics.hpp"

namespace tessar::calc {
namespace {

/// Appends the bands of `storage`, and then its masks, to the outputs of `request`.
void add_stored_planes(raster::PassRequest& request, const expr::Storage& storage) {
  request.outputs.append_range(storage.bands);
  for (const InstructionId mask : storage.masks) request.outputs.push_back({mask});
}

/// Returns the block size and halo for a raster of `shape`, with the defaults for unset `options`.
blocks::Partition choose_partition(const BlockLayoutOptions& options, Shape shape,
                                   const std::vector<raster::Binding>& inputs) {
  const Index side = options.size.value_or(1024);
  Shape size{options.shape == BlockShape::columns ? shape.rows : side,
             options.shape == BlockShape::rows ? shape.columns : side};
  for (const raster::Binding& input : inputs) {
    const auto cut =
        input.files.empty() ? std::nullopt : blocks::get_partition(*input.files[0].source);
    if (!cut || options.shape || options.size) continue;
    size = cut->size;
    break;
  }
  return {{std::min(size.rows, shape.rows), std::min(size.columns, shape.columns)},
          options.halo.value_or(0)};
}

/// Identifies one band of an output, and owns the sink that accumulates its statistics.
struct BandStatistics {
  const RasterOutput* result;
  int band;
  CellType type;
  std::unique_ptr<raster::GlobalStatistics> sink;
};

/// Runs the passes that write a job's raster outputs. One pass serves the files, the statistics and
/// the preview. Each block directory has a separate pass, with one shard per block.
class OutputWriter : CalcJob {
 public:
  OutputWriter(const CalcJob& calc, const expr::ScriptValue& values) : CalcJob(calc) {
    for (const auto& [output, format] : std::views::zip(options.outputs, formats)) {
      results_.push_back(options.mode == CalcMode::calculate
                             ? make_computed_result(output, format, values)
                             : make_copied_result(output, format, values));
    }
    if (results_.empty()) results_.push_back(plan_raster_output({}, {}, values, *this));
    check_unit_names(results_, options);
  }

  /// Writes all outputs, and returns the statistics or the explanation to print. `script_text` is
  /// the preview's default title.
  std::string write_all(const std::string& script_text) {
    const raster::PassRequest request = build_request();
    if (options.explain) return format_explanation(*this, results_, calculation.plan_pass(request));
    for (const RasterOutput& result : results_) check_output(result);
    if (!request.outputs.empty()) {
      calculation.run_request(request, [&](const auto& pass) { return open_targets(pass); });
    }
    for (const RasterOutput& result : results_) {
      if (result.is_block_directory()) write_blocks(result);
    }
    record_pass_times();
    std::string text;
    for (const BandStatistics& statistics : statistics_) text += report_statistics(statistics);
    for (const auto& [result, writer] : writers_) {
      add_error_context(result->path, [&] { writer->finish_file(job); });
    }
    write_back_threads_.clear();
    if (!thumbnails_.empty()) write_preview_file(script_text);
    return text;
  }

 private:
  /// Plans the output of `values`, or of the script variable that `output` names.
  RasterOutput make_computed_result(const OutputOptions& output, const geo::OutputFormat& format,
                                    expr::ScriptValue values) {
    if (!output.name.empty()) {
      values.layers = add_error_context(
          option_reference("output", output.name + '=' + output.path),
          [&] { return calculation.get_compiler().get_named_value(output.name).collect_layers(); });
    }
    return plan_raster_output(output, format, values, *this);
  }

  /// Plans an unchanged copy of the only input, for `split` and `merge`.
  RasterOutput make_copied_result(const OutputOptions& output, const geo::OutputFormat& format,
                                  const expr::ScriptValue& values) {
    const auto& files = inputs.bindings[0].files;
    if (files.size() > 1) {
      throw UsageError("{} names {} files, and one is expected", options.inputs[0].paths[0],
                       files.size());
    }
    // Missing blocks are an error only without other ranks, which may have them on their hosts.
    if (options.mode == CalcMode::merge) {
      blocks::check_files(*files[0].source, job.get_context().ranks == nullptr);
    }
    return plan_verbatim_output(output, format, values, *files[0].source, calculation);
  }

  /// Throws whatever writing `result` would throw regardless of its cells.
  void check_output(const RasterOutput& result) {
    if (result.path.empty()) return;
    const std::vector<std::string> names = add_error_context(result.path, [&] {
      if (result.is_block_directory()) blocks::check_lossless(result.format, result.layout);
      return geo::probe_output([&] { return job.get_outputs().stage_file(result.path); },
                               result.format, result.layout);
    });
    if (result.is_block_directory()) return void(make_manifest(result).make_tiling());
    for (const std::string& name : names) {
      job.get_outputs().add_companions(result.path,
                                       {std::filesystem::path(result.path).replace_filename(name)});
    }
  }

  [[nodiscard]] blocks::Manifest make_manifest(const RasterOutput& result) const {
    return {result.layout,
            choose_partition(options.block_layout, result.layout.grid.shape, inputs.bindings)};
  }

  [[nodiscard]] std::size_t count_thumbnails() const {
    if (options.common.preview.empty()) return 0;
    const RasterOutput& result = results_[0];
    const auto bands = std::span(result.layout.bands).first(result.storage.values.size());
    return find_composite(bands) ? bands.size() : 1;
  }

  /// Returns the main pass's request, in the order of `open_targets`: files, statistics, preview.
  raster::PassRequest build_request() {
    expr::Compiler& compiler = calculation.get_compiler();
    expr::Graph& graph = calculation.get_graph();
    raster::PassRequest request;
    for (const RasterOutput& result : results_) {
      request.checked_values.append_range(result.storage.values);
      if ((result.path.empty() || result.is_block_directory()) && !options.explain) continue;
      request.writes_files = request.writes_files || !result.format.is_cf();
      request.requires_tiles = request.requires_tiles || result.format.options.contains("TILED");
      if (const auto block = result.format.get_requested_block_shape(result.layout.grid.shape)) {
        request.output_block = block;
      }
      add_stored_planes(request, result.storage);
    }
    for (const RasterOutput& result : results_) {
      for (int band = 0; options.stats && band < std::ssize(result.storage.values); ++band) {
        const expr::Value value = convert_to_real(result.storage.values[band], "abs", compiler);
        const CellType type = graph.get_type(value.real) == CellType::f64
                                  ? CellType::f64
                                  : expr::select_float_type(graph, {&value, 1});
        request.outputs.push_back({expr::to_nan_masked(graph, value, type)});
        statistics_.push_back({&result, band, type});
      }
    }
    for (std::size_t band = 0; band < count_thumbnails(); ++band) {
      const expr::Value value = convert_to_real(results_[0].storage.values[band], "db", compiler);
      request.outputs.push_back({expr::to_nan_masked(graph, value, CellType::f32)});
    }
    return request;
  }

  /// Adds the description of the inputs, outputs and `pass` to the JSON report, if one is needed.
  void report_plan(const raster::Pass& pass) {
    if (job.needs_report()) job.get_report().update(describe_plan(calculation, results_, pass));
  }

  /// Creates the sinks of the main pass: the staged files, the statistics and the thumbnails.
  std::vector<raster::Target> open_targets(const raster::Pass& pass) {
    report_plan(pass);
    std::vector<raster::Target> targets;
    writers_.clear();
    write_back_threads_.clear();
    for (const RasterOutput& result : results_) {
      if (result.path.empty() || result.is_block_directory()) continue;
      const auto path = job.get_outputs().stage_file(result.path);
      const auto& writer = writers_[&result] = add_error_context(result.path, [&] {
        return geo::create_raster(path, result.format, result.layout, pass.tiling.output_block);
      });
      if (!io::is_virtual_path(result.path) && io::exists(result.path)) {
        write_back_threads_.push_back(io::start_write_back(path));
      }
      targets.push_back({writer.get(), result.layout.bands.size() + result.layout.mask_count});
    }
    for (BandStatistics& band : statistics_) {
      band.sink = std::make_unique<raster::GlobalStatistics>(raster::GlobalStatistics::Config{
          .columns = pass.tiling.area.shape.columns, .type = band.type});
      targets.push_back({band.sink.get(), 1});
    }
    thumbnails_.resize(count_thumbnails());
    for (std::unique_ptr<raster::Thumbnail>& thumbnail : thumbnails_) {
      thumbnail = std::make_unique<raster::Thumbnail>(pass.tiling.area.shape, max_preview_side);
      targets.push_back({thumbnail.get(), 1});
    }
    return targets;
  }

  /// Runs a pass that writes `result` as a block directory, and adds its layout to the report.
  void write_blocks(const RasterOutput& result) {
    const blocks::Manifest manifest = make_manifest(result);
    const blocks::Partition& cut = manifest.partition;
    const auto path = job.get_outputs().stage_file(result.path);
    blocks::BlockWriter writer = add_error_context(result.path, [&] {
      return blocks::BlockWriter(path, job.get_journal_directory(), manifest, result.format);
    });
    raster::PassRequest request{.checked_values = result.storage.values,
                                .writes_files = true,
                                .fixed_tiling = writer.make_tiling()};
    add_stored_planes(request, result.storage);
    const auto open_writer = [&](const raster::Pass& pass) {
      report_plan(pass);
      return std::vector<raster::Target>{{&writer, request.outputs.size()}};
    };
    calculation.run_request(request, open_writer, "writing blocks");
    add_error_context(result.path, [&] { writer.commit_blocks(); });
    job.get_report()["blocks"].push_back({{"folder", result.path},
                                          {"count", writer.make_tiling().get_shard_count()},
                                          {"columns", cut.size.columns},
                                          {"rows", cut.size.rows},
                                          {"halo", cut.halo}});
  }

  /// Stores one band's statistics in the report and the output file, and returns them as a line.
  std::string report_statistics(const BandStatistics& statistics) {
    const auto& [result, band, type, sink] = statistics;
    const cpu::Moments& moments = sink->get_moments();
    const auto cells = static_cast<double>(result->layout.grid.shape.count_cells());
    const std::string line = fmt::format(
        "{}{}: valid {:.0f} of {:.0f} ({:.2f}%)", replace_control_characters(result->get_title()),
        result->layout.bands.size() > 1 ? fmt::format(" band {}", band + 1) : "", moments.count,
        cells, 100 * moments.count / cells);
    runtime::Json& json = job.get_report()["statistics"].emplace_back();
    json = {{"file", result->get_title()},
            {"band", band + 1},
            {"valid", static_cast<Index>(moments.count)}};
    if (moments.count == 0) return line + '\n';

    const double mean = moments.get_mean();
    const double deviation = std::sqrt(moments.squared_deviations / moments.count);
    json.update({{"min", moments.min}, {"max", moments.max}, {"mean", mean}, {"std", deviation}});
    // GDAL's statistics refer to the stored values, so scaled and complex bands get none.
    const Band& stored = result->layout.bands[band];
    if (writers_.contains(result) && stored.scale == 1 && stored.offset == 0 &&
        !stored.format.complex) {
      writers_[result]->set_statistics(band, {moments.min, moments.max, mean, deviation});
    }
    return fmt::format("{}, min {}, max {}, mean {:.9g}, std {:.9g}\n", line,
                       format_cell_value(type, moments.min), format_cell_value(type, moments.max),
                       mean, deviation);
  }

  /// Writes the PNG preview, titled with the output's name or `script_text`.
  void write_preview_file(const std::string& script_text) {
    constexpr std::size_t max_length = 80;
    const RasterOutput& result = results_[0];
    std::string title = !result.name.empty() ? result.name : script_text;
    const bool ascii = std::ranges::all_of(title, [](char c) { return c >= ' ' && c <= '~'; });
    if (!ascii || title.size() > max_length || options.mode != CalcMode::calculate) title.clear();
    job.get_outputs().write_file(options.common.preview, [&](const auto& path) {
      const auto [low, high] =
          write_preview(path, result.layout, title, thumbnails_, options.common.colours);
      job.get_report()["preview_range"] = {low, high};
    });
  }

  std::vector<RasterOutput> results_;
  std::map<const RasterOutput*, std::unique_ptr<geo::RasterWriter>> writers_;
  /// One for each file that replaces another, and must therefore be on the disk when it is renamed.
  std::vector<std::jthread> write_back_threads_;
  std::vector<BandStatistics> statistics_;
  std::vector<std::unique_ptr<raster::Thumbnail>> thumbnails_;
};

}  // namespace

std::string write_rasters(const expr::ScriptValue& values, const std::string& script_text,
                          const CalcJob& calc) {
  return OutputWriter(calc, values).write_all(script_text);
}

}  // namespace tessar::calc
