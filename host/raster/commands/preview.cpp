#include "raster/commands/preview.hpp"

#include <algorithm>
#include <cmath>

#include "io/plot/composite.hpp"

namespace tessar::calc {
namespace {

constexpr double default_tail_fraction = 0.02;

/// Returns the preview's row or column axis: in map units, or in cell indices if the grid has no
/// transform or is rotated. `stride` is the number of cells per pixel.
AxisScale make_axis(const Grid& grid, bool rows, Index stride) {
  const auto cells_per_pixel = static_cast<double>(stride);
  if (!grid.transform || grid.transform->is_rotated()) {
    return {rows ? "row" : "column", "", (cells_per_pixel - 1) / 2, cells_per_pixel};
  }
  const std::string unit = grid.crs ? grid.crs->get_unit_name() : "map units";
  const auto& terms = grid.transform->coefficients;
  const double step = cells_per_pixel * terms[rows ? 5 : 1];
  const std::array names =
      unit == "degrees" ? std::array{"longitude", "latitude"} : std::array{"x", "y"};
  return {names[rows ? 1 : 0], unit, terms[rows ? 3 : 0] + step / 2, step};
}

/// Returns the label of the colour bar of `band`, which has `index` and is shown in `unit`.
std::string format_channel_label(const Band& band, std::size_t index, const std::string& unit) {
  const std::string name = band.name.empty() ? fmt::format("band {}", index + 1) : band.name;
  return unit.empty() ? name : fmt::format("{} ({})", name, unit);
}

/// Returns the plot of `band` with north up and without a title. It refers to `thumbnail`.
io::Plot make_plot(const Grid& grid, const Band& band, const raster::Thumbnail& thumbnail,
                   std::optional<io::Interval> colours) {
  const Matrix<float>& cells = thumbnail.get_cells();
  io::Plot plot{"", cells.get_shape(), make_axis(grid, true, thumbnail.get_stride().rows),
                make_axis(grid, false, thumbnail.get_stride().columns),
                band.format.complex ? "dB" : band.unit};
  const bool south_up = !plot.rows.unit.empty() && plot.rows.step > 0;
  if (south_up) {
    plot.rows = {plot.rows.name, plot.rows.unit,
                 plot.rows.at(static_cast<double>(cells.get_row_count() - 1)), -plot.rows.step};
  }
  if (band.classes) plot.palette = band.classes->colours;
  const double tail_fraction = plot.palette.empty() ? default_tail_fraction : 0;
  plot.colour_range = colours ? *colours : compute_stretch(cells.get_cells(), tail_fraction);
  if (!colours && !plot.palette.empty()) {
    constexpr double half_class_width = 0.499;
    plot.colour_range = {std::round(plot.colour_range.low) - half_class_width,
                         std::round(plot.colour_range.high) + half_class_width};
  }
  plot.get_value = [&cells, south_up, averages_cells = is_floating_point(band.format.type)](
                       Index row, Index column, Shape part) {
    double sum = 0;
    double count = 0;
    for (Index i = 0; i < (averages_cells ? part.count_cells() : 1); ++i) {
      const Index r = row + i / part.columns;
      const float value =
          cells(south_up ? cells.get_row_count() - 1 - r : r, column + i % part.columns);
      if (std::isnan(value)) continue;
      sum += value;
      ++count;
    }
    return sum / count;
  };
  return plot;
}

}  // namespace

io::Interval compute_stretch(std::span<const float> cells, double tail_fraction) {
  std::vector<float> values;
  std::ranges::copy_if(cells, std::back_inserter(values),
                       [](float value) { return std::isfinite(value); });
  if (values.empty()) return {};
  const auto trim_range = [&](double fraction) {
    const auto skipped = static_cast<Index>(fraction * static_cast<double>(values.size()));
    std::ranges::nth_element(values, values.begin() + skipped);
    const double low = values[skipped];
    std::ranges::nth_element(values, values.end() - 1 - skipped);
    return io::Interval{low, values[values.size() - 1 - skipped]};
  };
  io::Interval interval = trim_range(tail_fraction);
  if (interval.low == interval.high) interval = trim_range(0);
  if (interval.low < interval.high) return interval;
  const double padding = std::max(0.499, 1e-3 * std::abs(interval.low));
  return {interval.low - padding, interval.high + padding};
}

std::optional<Composite> find_composite(std::span<const Band> bands) {
  const auto has_palette = [](const Band& band) {
    return band.classes && !band.classes->colours.empty();
  };
  if (bands.size() != 3 || std::ranges::any_of(bands, has_palette)) return std::nullopt;
  Composite declared{.is_true_colour = true};
  constexpr std::array<std::string_view, 3> colours{"Red", "Green", "Blue"};
  for (std::size_t i = 0; i < colours.size(); ++i) {
    const auto band = std::ranges::find(bands, colours.at(i), &Band::colour);
    if (band == bands.end()) return Composite{};
    declared.bands.at(i) = band - bands.begin();
  }
  return declared;
}

io::Interval write_preview(const std::filesystem::path& path, const geo::RasterLayout& layout,
                           const std::string& title,
                           std::span<const std::unique_ptr<raster::Thumbnail>> thumbnails,
                           std::optional<io::Interval> colours) {
  const std::vector<Band>& bands = layout.bands;
  const auto composite = find_composite(std::span(bands).first(thumbnails.size()));
  if (!composite) {
    io::Plot plot = make_plot(layout.grid, bands[0], *thumbnails[0], colours);
    plot.title = bands.size() > 1 ? fmt::format("{} (band 1 of {})", title, bands.size()) : title;
    io::write_plot(path, plot);
    return plot.colour_range;
  }
  if (!colours && composite->is_true_colour) {
    std::vector<float> cells;
    for (const auto& thumbnail : thumbnails) cells.append_range(thumbnail->get_cells().get_cells());
    colours = compute_stretch(cells, default_tail_fraction);
  }
  io::ColourChannels channels;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    const std::size_t band = composite->bands.at(i);
    io::Plot& plot = channels.at(i);
    plot = make_plot(layout.grid, bands[band], *thumbnails[band], colours);
    plot.title = title;
    plot.colour_label = format_channel_label(bands[band], band, plot.colour_label);
  }
  io::write_composite(path, channels);
  return channels.front().colour_range;
}

}  // namespace tessar::calc
