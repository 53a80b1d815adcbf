// Rasterizes the tide-riding levels at the models' nodes in longitude and latitude.
#include <cmath>
#include <ranges>

#include "raster/commands/preview.hpp"
#include "raster/commands/tide_records.hpp"

namespace tessar::calc {
namespace {

/// Returns a WGS 84 grid that covers all meshes. `cell_size` is in degrees, and defaults to 1/1000
/// of the longer side.
Grid make_enclosing_grid(const std::vector<TideModel>& models, std::optional<double> cell_size) {
  auto [low, high] = models[0].mesh.compute_bounds();
  for (const TideModel& model : models) {
    const auto [model_low, model_high] = model.mesh.compute_bounds();
    low = {std::min(low.x, model_low.x), std::min(low.y, model_low.y)};
    high = {std::max(high.x, model_high.x), std::max(high.y, model_high.y)};
  }
  constexpr double default_side = 1000;
  const double size =
      cell_size.value_or(std::max({high.x - low.x, high.y - low.y, 1e-6}) / default_side);
  const auto count_cells = [&](double length) {
    return static_cast<Index>(std::clamp(std::ceil(length / size - 1e-6), 1.0, 2e9));
  };
  return {{count_cells(high.y - low.y), count_cells(high.x - low.x)},
          Transform{{low.x, size, 0, high.y, 0, -size}},
          geo::parse_crs("EPSG:4326")};
}

/// One band of the tide map. `level` selects the band's value from a node's results.
struct MapBand {
  std::string name;
  std::function<double(const tide::TideLevels&)> level;
};

/// Returns one band for each duration and assurance rate. Rates for which the record is too short
/// are replaced by one band for the highest high water.
std::vector<MapBand> choose_map_bands(const tide::TideParameters& parameters,
                                      std::size_t tide_count, Progress& progress) {
  std::vector<MapBand> layers;
  const double strictest_rate =
      std::ranges::max(parameters.assurances, {}, tide::compute_min_tide_count);
  if (const auto remark = check_record_length(tide_count, strictest_rate)) {
    progress.report_warning(
        *remark + "; where it has no rate, the map shows the level of the highest high water");
  }
  for (std::size_t i = 0; i < parameters.durations.size(); ++i) {
    const std::string hours = fmt::format("{:g} h", parameters.durations[i] / 3600);
    bool has_fallback_band = false;
    for (std::size_t k = 0; k < parameters.assurances.size(); ++k) {
      const std::size_t index = i * parameters.assurances.size() + k;
      if (tide_count >= tide::compute_min_tide_count(parameters.assurances[k])) {
        layers.push_back({fmt::format("{} at {:g}%", hours, parameters.assurances[k]),
                          [index](const auto& node) { return node.levels[index]; }});
      } else if (!std::exchange(has_fallback_band, true)) {
        layers.push_back({hours + " at the highest high water",
                          [i](const auto& node) { return node.highest[i]; }});
      }
    }
  }
  return layers;
}

}  // namespace

void write_tide_map(const std::vector<TideModel>& models,
                    const std::vector<std::vector<tide::TideLevels>>& node_results,
                    const TideOptions& options, const geo::OutputFormat& format,
                    runtime::Job& job) {
  std::size_t tide_count = 0;
  std::size_t gap_node_count = 0;
  for (const auto& nodes : node_results) {
    tide_count =
        std::max(tide_count, std::ranges::max(nodes, {}, &tide::TideLevels::tide_count).tide_count);
    gap_node_count += std::ranges::count_if(
        nodes, [](const tide::TideLevels& node) { return node.interrupted_count > 0; });
  }
  if (gap_node_count > 0) {
    job.report_warning(fmt::format("tides with a gap in them are left out at {}",
                                   format_count(gap_node_count, "node")));
  }
  const std::vector<MapBand> layers = choose_map_bands(options.parameters, tide_count, job);
  geo::RasterLayout layout{make_enclosing_grid(models, options.cell_size)};
  const Grid& grid = layout.grid;
  options.common.memory.require_bytes(
      4.0 * static_cast<double>(grid.shape.count_cells()) * static_cast<double>(layers.size()),
      "a map of " + grid.shape.to_string() + " cells");

  // Coarse meshes are drawn first, so that a finer nested mesh overwrites them.
  auto order = std::views::iota(0UZ, models.size()) | std::ranges::to<std::vector>();
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) {
    const auto [low, high] = models[i].mesh.compute_bounds();
    return (high.x - low.x) * (high.y - low.y) / static_cast<double>(models[i].mesh.size());
  });
  std::vector<Matrix<float>> cells;
  std::vector<std::byte*> bands;
  for (const MapBand& layer : layers) {
    std::ranges::fill(cells.emplace_back(grid.shape).get_cells(), std::nanf(""));
    for (const std::size_t i : order) {
      const auto values = node_results[i] | std::views::transform(layer.level);
      models[i].mesh.rasterize_values(std::ranges::to<std::vector<float>>(values), grid,
                                      cells.back().get_cells());
    }
    bands.push_back(reinterpret_cast<std::byte*>(cells.back().data()));
    layout.bands.push_back(
        {.format = {CellType::f32}, .nodata = std::nan(""), .name = layer.name, .unit = "m"});
  }
  const auto write_full_extent = [&](Sink& sink) {
    PartialResult shard{.window = grid.get_full_extent(), .bands = bands};
    sink.map_window(shard.window, bands, shard);
    sink.finish_shard(shard);
    sink.merge_result(shard);
  };
  job.get_outputs().write_file(options.map, [&](const auto& path) {
    geo::check_layout(layout, format);
    const auto writer = geo::create_raster(path, format, layout, {256, 256});
    write_full_extent(*writer);
    writer->finish_file(job);
  });
  job.get_outputs().write_file(options.common.preview, [&](const auto& path) {
    const auto thumbnail = std::make_unique<raster::Thumbnail>(grid.shape, max_preview_side);
    write_full_extent(*thumbnail);
    write_preview(path, layout, "Tide-riding level, " + layers[0].name, {&thumbnail, 1},
                  options.common.colours);
  });
}

}  // namespace tessar::calc
