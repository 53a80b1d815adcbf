#include "raster/commands/tide_records.hpp"

#include <cmath>
#include <map>

#include "core/error.hpp"
#include "core/payload.hpp"
#include "io/gdal/ocean_model_reader.hpp"

namespace tessar::calc {
namespace {

/// The model files that share one mesh. Only the first stays open, since there may be thousands.
struct MeshFiles {
  std::unique_ptr<geo::OceanModelReader> first;
  std::vector<std::string> paths;
  std::map<double, Index> rows;  ///< Maps each time to its row.
};

/// Reads the water levels of `group` and adds `offset` to them. If a restarted simulation repeats a
/// time, the later file's values are used.
TideModel read_model(MeshFiles& group, double offset,
                     const std::shared_ptr<raster::SpillBudget>& budget, Progress& progress) {
  if (group.rows.empty()) throw IoError("{}: the file has no time steps", group.paths[0]);
  TideModel model{group.paths[0],
                  {std::move(group.first->nodes), std::move(group.first->triangles)}};
  for (auto& [time, row] : group.rows) {
    row = std::ssize(model.times);
    model.times.push_back(time);
  }
  const auto nodes = static_cast<Index>(model.mesh.size());
  model.levels = std::make_unique<raster::ScratchRaster>(Shape{std::ssize(model.times), nodes},
                                                         CellFormat{CellType::f32}, budget);
  const std::size_t times_per_read = std::clamp<Index>((1 << 20) / nodes, 1, 256);
  std::vector<char> is_nonzero(nodes);
  for (const std::string& path : group.paths) {
    const auto file = geo::OceanModelReader::open_file(path);
    for (std::size_t first = 0; first < file->times.size(); first += times_per_read) {
      const std::size_t count = std::min(times_per_read, file->times.size() - first);
      std::vector<float> levels =
          add_error_context(path, [&] { return file->read_levels(first, count); });
      for (std::size_t i = 0; i < levels.size(); ++i) {
        if (levels[i] != 0) is_nonzero[i % nodes] = 1;
        levels[i] += static_cast<float>(offset);
      }
      for (std::size_t i = 0; i < count; ++i) {
        model.levels->write_cells({group.rows.at(file->times[first + i]), 0, {1, nodes}},
                                  &levels[i * nodes]);
      }
      progress.report_progress(static_cast<double>(count) /
                               static_cast<double>(model.times.size()));
    }
  }
  // A node that is exactly 0 at all times was excluded from the simulation, and counts as dry.
  const std::vector<float> dry(model.times.size(), -HUGE_VALF);
  for (Index node = 0; node < nodes; ++node) {
    if (is_nonzero[node] == 0) {
      model.levels->write_cells({0, node, {std::ssize(dry), 1}}, dry.data());
    }
  }
  return model;
}

/// Returns a station with the water levels at `port`, interpolated in the finest mesh that contains
/// it, or else taken from a nearby node. It has no readings if no mesh is near.
Station interpolate_port(const io::Port& port, const std::vector<TideModel>& models) {
  const TideModel* model = nullptr;
  tide::NodeWeights blend;
  for (const TideModel& candidate : models) {
    const std::optional<tide::NodeWeights> weights = candidate.mesh.locate_point(port.position);
    if (!weights ||
        (model != nullptr && std::pair{blend.distance_metres, blend.cell_area} <=
                                 std::pair{weights->distance_metres, weights->cell_area})) {
      continue;
    }
    model = &candidate;
    blend = *weights;
  }
  if (model == nullptr) return {port.name, {}, "it lies outside the mesh"};
  Station station{port.name, {model->times}};
  if (blend.distance_metres > 0) {
    station.remark = fmt::format("it takes the nearest node, {:.0f} m away", blend.distance_metres);
  }
  const auto read_node = [&](int corner) { return model->read_series(blend.nodes.at(corner), 1); };
  const std::array series{read_node(0), read_node(1), read_node(2)};
  for (std::size_t i = 0; i < model->times.size(); ++i) {
    station.readings.levels.push_back(
        blend.interpolate_level({series[0][i], series[1][i], series[2][i]}));
  }
  return station;
}

}  // namespace

std::vector<double> TideModel::read_series(Index first, Index count) const {
  const std::string bytes = levels->read_cells({0, first, {std::ssize(times), count}});
  const auto cells = to_value_span<float>(bytes);
  std::vector<double> transposed(cells.size());
  for (std::size_t time = 0; time < times.size(); ++time) {
    for (Index node = 0; node < count; ++node) {
      transposed[node * times.size() + time] = cells[time * count + node];
    }
  }
  return transposed;
}

TideRecords read_tide_records(const std::vector<std::string>& files, const TideOptions& options,
                              const std::shared_ptr<raster::SpillBudget>& budget,
                              Progress& progress) {
  TideRecords records;
  std::vector<MeshFiles> groups;
  std::map<std::uint64_t, std::size_t> by_mesh_hash;
  for (const std::string& path : files) {
    std::unique_ptr<geo::OceanModelReader> file = geo::OceanModelReader::open_file(path);
    if (!file) {
      Station& gauge = records.stations.emplace_back(
          Station{std::filesystem::path(path).stem(), io::read_gauge(path, options.gauge)});
      for (double& level : gauge.readings.levels) level += options.datum_offset;
      add_error_context(
          path, [&] { tide::check_sampling_interval(gauge.readings.times, options.parameters); });
      continue;
    }
    const auto [position, inserted] =
        by_mesh_hash.emplace(compute_hash(to_byte_view<Point>(file->nodes)), groups.size());
    MeshFiles& group = inserted ? groups.emplace_back() : groups[position->second];
    group.paths.push_back(path);
    for (const double time : file->times) group.rows[time];
    if (inserted) group.first = std::move(file);
  }
  for (MeshFiles& group : groups) {
    progress.begin_stage("reading " + group.paths[0]);
    const TideModel& model =
        records.models.emplace_back(read_model(group, options.datum_offset, budget, progress));
    add_error_context(model.name,
                      [&] { tide::check_sampling_interval(model.times, options.parameters); });
  }
  if (records.models.empty() &&
      (!options.ports.empty() || !options.map.empty() || !options.common.preview.empty())) {
    throw UsageError("{}, {} and {} need a model's output, but the inputs are tables",
                     option_reference("ports"), option_reference("map"),
                     option_reference("preview"));
  }
  if (options.ports.empty()) return records;
  for (const io::Port& port : io::read_ports(options.ports)) {
    records.stations.push_back(interpolate_port(port, records.models));
  }
  return records;
}

}  // namespace tessar::calc
