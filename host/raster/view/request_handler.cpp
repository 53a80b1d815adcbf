#include "raster/view/request_handler.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "core/regrid/longitude.hpp"
#include "raster/catalogue/match_table.hpp"
#include "raster/catalogue/region.hpp"

namespace tessar::view {
namespace {

using runtime::Json;

constexpr std::size_t max_cached_renderers = 4;

/// Parses the JSON array [x, y] as map coordinates. Throws a UsageError if far outside the map.
Point parse_map_point(const Json& pair) {
  const Point point{pair.at(0), pair.at(1)};
  if (!(std::abs(point.x) + std::abs(point.y) < 16)) {
    throw UsageError("the point is outside the map");
  }
  return point;
}

/// Parses a polygon in map coordinates. Each edge is subdivided, so that it still follows the
/// straight line on the screen after reprojection.
geo::Ring parse_ring(const Json& vertices) {
  constexpr std::size_t max_vertices = 1000;
  constexpr int segments_per_edge = 16;
  if (vertices.size() < 3 || vertices.size() > max_vertices) {
    throw UsageError("a polygon has from 3 to {} vertices", max_vertices);
  }
  geo::Ring ring;
  for (std::size_t i = 0; i < vertices.size(); ++i) {
    const Point from = parse_map_point(vertices.at(i));
    const Point to = parse_map_point(vertices.at((i + 1) % vertices.size()));
    for (int segment = 0; segment < segments_per_edge; ++segment) {
      ring.push_back({std::lerp(from.x, to.x, 1.0 * segment / segments_per_edge),
                      std::lerp(from.y, to.y, 1.0 * segment / segments_per_edge)});
    }
  }
  return ring;
}

/// Throws a UsageError if a vertex of `ring` is not finite, as after a failed reprojection.
void require_finite(const geo::Ring& ring) {
  if (std::ranges::any_of(ring, [](Point p) { return !std::isfinite(p.x + p.y); })) {
    throw UsageError("the polygon extends beyond the valid area of the raster's CRS");
  }
}

/// Writes the polygon as a vector file in the grid's coordinates, and returns its path.
std::string write_polygon(const Json& vertices, const MapProjection& projection,
                          const std::filesystem::path& directory) {
  geo::Ring ring = parse_ring(vertices);
  projection.to_cells(ring);
  require_finite(ring);
  const Grid& grid = projection.get_grid();
  std::vector<std::string> coordinates;
  const regrid::MapTransform transform(grid);
  Point point = transform.to_map_coordinates(ring[0]);
  for (const Point cell : ring) {
    const Point next = transform.to_map_coordinates(cell);
    point = {transform.get_periodicity().wrap_near(next.x, point.x), next.y};
    coordinates.push_back(fmt::format("{} {}", point.x, point.y));
  }
  io::write_bytes(directory / "polygon.csv",
                  {fmt::format("id,WKT\n1,\"POLYGON (({},{}))\"\n", fmt::join(coordinates, ","),
                               coordinates[0])});
  if (grid.crs && grid.is_georeferenced()) {
    io::write_bytes(directory / "polygon.prj", {grid.crs->get_wkt()});
  }
  return directory / "polygon.csv";
}

}  // namespace

RequestHandler::RequestHandler(const ViewOptions& options, Progress& progress)
    : options_(options.calc) {
  options_.forbid_file_names = true;
  options_.common.memory =
      MemoryLimit(options_.common.memory.get_total_bytes() / max_cached_renderers);
  // A catalogue that has only points is searched, but is not an input of expressions.
  std::erase_if(options_.inputs, [&](const calc::InputOptions& input) {
    bool only_points = !input.paths.empty();
    for (const std::string& path : input.paths) {
      const auto name = calc::parse_catalogue_name(path);
      if (name && !std::ranges::contains(catalogues_, name->file)) {
        catalogues_.push_back(name->file);
      }
      only_points = only_points && name && name->part.empty() &&
                    catalogue::find_scenes(name->file, {}).empty();
    }
    return only_points;
  });
  if (!options_.inputs.empty()) inputs_ = calc::resolve_inputs(options_, progress);
  std::vector<calc::ResolvedInput*> input_pointers;
  Json names = Json::array();
  for (calc::ResolvedInput& input : inputs_) {
    input_pointers.push_back(&input);
    names.push_back(input.options->name);
  }
  constexpr double max_cache_bytes = 512 << 20;
  const geo::ReadContext read_context(
      std::min(max_cache_bytes, options_.common.memory.get_total_bytes() / 2),
      std::filesystem::temp_directory_path());
  calc::open_files(input_pointers, options_, read_context, progress);
  std::string initial = inputs_.empty() ? "" : inputs_[0].options->name;
  if (!options_.expressions.empty()) initial = options_.expressions[0];
  initial_state_ = {{"names", names},
                    {"expression", initial},
                    {"catalogues", !catalogues_.empty()},
                    {"ports", read_ports(options)},
                    {"base_map", options.base_map}};
  if (!initial.empty()) get_renderer(initial_state_);
}

std::shared_ptr<TileRenderer> RequestHandler::get_renderer(const Json& request) {
  const std::string expression = request.at("expression");
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(renderers_, expression, &TileRenderer::get_expression);
  if (found != renderers_.end()) {
    renderers_.splice(renderers_.begin(), renderers_, found);
  } else {
    renderers_.push_front(std::make_shared<TileRenderer>(expression, inputs_, options_));
    renderers_.resize(std::min(renderers_.size(), max_cached_renderers));
  }
  return renderers_.front();
}

std::string RequestHandler::render_tile(const Json& request, Progress& progress) {
  const Index zoom = request.at("z");
  const Index x = request.at("x");
  const Index y = request.at("y");
  if (zoom < 0 || zoom > 36 || std::max(x, y) > Index{4} << zoom ||
      std::min(x, y) < -(Index{4} << zoom)) {
    throw UsageError("there is no such tile");
  }
  return get_renderer(request)->render_tile(request.at("layer"), static_cast<int>(zoom), x, y,
                                            progress);
}

std::optional<RequestHandler::Reply> RequestHandler::handle_request(std::string_view endpoint,
                                                                    const Json& request,
                                                                    Progress& progress) {
  if (endpoint == "tile") return Reply{render_tile(request, progress), false};
  Json json;
  if (endpoint == "start") json = initial_state_;
  if (endpoint == "describe") {
    json = get_renderer(request)->describe_layer(request.at("layer"), progress);
  }
  if (endpoint == "cell") {
    json = get_renderer(request)->query_cell(parse_map_point(request.at("place")), progress);
  }
  if (endpoint == "statistics") json = compute_statistics(request, progress);
  if (endpoint == "matches") json = search_catalogues(request, progress);
  if (endpoint == "run") json = {{"job", start_job(request)}};
  if (endpoint == "cancel") downloads_.cancel_job(request.at("job"));
  if (endpoint == "status" || endpoint == "cancel") json = downloads_.get_status(request.at("job"));
  if (json.is_null()) return std::nullopt;
  return Reply{runtime::format_json(json)};
}

Json RequestHandler::compute_statistics(const Json& request, Progress& progress) {
  const auto renderer = get_renderer(request);
  const io::TemporaryDirectory directory;
  const io::Table table = renderer->compute_statistics(
      request.at("layer"),
      write_polygon(request.at("polygon"), renderer->get_projection(), directory.get_path()),
      progress);
  Json json;
  for (std::size_t i = 1; i < table.columns.size(); ++i) {
    const io::Table::Cell& cell = table.rows.at(0)[i];
    const auto* integer = std::get_if<std::int64_t>(&cell);
    json[table.columns[i]] = integer != nullptr ? Json(*integer) : Json(std::get<double>(cell));
  }
  return json;
}

Json RequestHandler::search_catalogues(const Json& request, Progress& progress) {
  geo::Ring ring = parse_ring(request.at("polygon"));
  if (request.at("expression").get<std::string>().empty()) {
    std::ranges::transform(ring, ring.begin(), invert_mercator);
  } else {
    get_renderer(request)->get_projection().to_degrees(ring);
  }
  require_finite(ring);
  constexpr Index max_rows = 1000;
  catalogue::Query query{catalogue::Region(ring).to_wkb(), options_.time_range};
  query.max_records = max_rows;
  std::vector<catalogue::SearchResult> results;
  Index count = 0;
  for (const std::string& path : catalogues_) {
    results.push_back(catalogue::search_catalogue(path, query, options_.common.memory, progress));
    count += results.back().counts.kept;
  }
  const catalogue::MatchTable table(std::move(results), 0);
  Json json{{"count", count},
            {"columns", Json::array()},
            {"rows", Json::array()},
            {"places", Json::array()}};
  for (const io::Column& column : table.get_columns()) json["columns"].push_back(column.name);
  std::vector<std::string> fields;
  for (std::size_t row = 0; row < std::min<std::size_t>(table.size(), max_rows); ++row) {
    table.get_fields(row, fields);
    json["rows"].push_back(fields);
    if (const auto point = table.get_point(row)) json["places"].push_back({point->x, point->y});
  }
  return json;
}

int RequestHandler::start_job(const Json& request) {
  const auto renderer = get_renderer(request);
  auto directory = std::make_unique<io::TemporaryDirectory>();
  calc::CalcOptions options = options_;
  options.expressions = {renderer->get_expression()};
  if (request.contains("polygon")) {
    options.clip =
        write_polygon(request["polygon"], renderer->get_projection(), directory->get_path());
  }
  return downloads_.start_job(std::move(options), std::move(directory));
}

}  // namespace tessar::view
