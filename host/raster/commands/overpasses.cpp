// Compares the times and footprints of consecutive scenes.
#include "raster/commands/overpasses.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <ranges>
#include <set>
#include <string>
#include <string_view>

#include "core/regrid/longitude.hpp"

namespace tessar::calc {
namespace {

/// Returns whether `scene` was taken soon enough after `previous` to continue the overpass that
/// `first` began. An overpass ends before half an orbit, where it could overlap the next.
bool continues_overpass(const catalogue::Scene& first, const catalogue::Scene& previous,
                        const catalogue::Scene& scene) {
  using namespace std::chrono_literals;
  return first.first_time && previous.first_time && scene.first_time &&
         first.first_time == first.last_time && scene.first_time == scene.last_time &&
         *scene.first_time - *previous.first_time <= 10min &&
         *scene.first_time - *first.first_time <= 45min;
}

/// Returns a text that is equal for grids with the same footprint.
std::string describe_footprint(const Grid& grid) {
  if (!grid.is_georeferenced()) return "";
  const regrid::MapTransform transform(grid, {});
  std::string text = fmt::format("{} {}", grid.crs ? grid.crs->get_name() : "", grid.rpc);
  for (const Point corner : regrid::Bounds::from_window(grid.get_full_extent()).to_ring()) {
    const Point point = transform.to_map_coordinates(corner);
    text += fmt::format(" {:.8g} {:.8g}", point.x, point.y);
  }
  for (const ControlPoint& point : grid.control_points | std::views::take(1)) {
    text += fmt::format(" {:.8g} {:.8g}", point.ground.x, point.ground.y);
  }
  return text;
}

}  // namespace

std::vector<int> group_overpasses(std::span<const catalogue::Scene> scenes) {
  const auto have_equal_times = [](const catalogue::Scene& a, const catalogue::Scene& b) {
    return a.first_time == b.first_time && a.last_time == b.last_time;
  };
  std::vector<int> layers;
  std::set<std::string_view> footprints;
  std::size_t first = 0;
  int layer = 0;
  for (const auto simultaneous : scenes | std::views::chunk_by(have_equal_times)) {
    const std::size_t index = layers.size();
    const auto is_repeated = [&](const catalogue::Scene& scene) {
      return footprints.contains(scene.footprint);
    };
    if (index > 0 && (!continues_overpass(scenes[first], scenes[index - 1], scenes[index]) ||
                      std::ranges::any_of(simultaneous, is_repeated))) {
      footprints.clear();
      first = index;
      ++layer;
    }
    for (const catalogue::Scene& scene : simultaneous) {
      footprints.insert(scene.footprint);
      layers.push_back(layer);
    }
  }
  return layers;
}

bool try_group_listed_scenes(ResolvedInput& input) {
  const auto is_listed_scene = [](const InputFile& file) {
    return file.listed_time && file.source && !file.mosaic_index &&
           (!file.source->bands_are_times || file.source->bands.size() == 1);
  };
  if (input.files.size() < 2 || !std::ranges::all_of(input.files, is_listed_scene)) return false;
  std::vector<InputFile> files = input.files;
  std::ranges::stable_sort(files, {}, &InputFile::listed_time);
  std::vector<catalogue::Scene> scenes;
  std::set<std::pair<std::optional<Time>, std::string>> seen;
  for (const InputFile& file : files) {
    scenes.push_back(
        {file.name, file.listed_time, file.listed_time, describe_footprint(file.source->grid)});
    // Files with one footprint and time are bands, which stay separate layers.
    if (!seen.emplace(file.listed_time, scenes.back().footprint).second) return false;
  }
  const std::vector<int> layers = group_overpasses(scenes);
  if (layers.back() + 1 == std::ssize(layers)) return false;
  for (auto [file, layer] : std::views::zip(files, layers)) file.mosaic_index = layer;
  input.files = std::move(files);
  return true;
}

}  // namespace tessar::calc
