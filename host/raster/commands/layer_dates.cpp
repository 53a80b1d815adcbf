// Assigns a date to each layer of an input.
#include <map>
#include <sstream>

#include "core/error.hpp"
#include "core/layer_labels.hpp"
#include "io/files/paths.hpp"
#include "io/tables/dates.hpp"
#include "raster/commands/inputs.hpp"

namespace tessar::calc {
namespace {

using Dates = std::vector<std::optional<Date>>;

/// Returns the dates that a `times` argument gives: a file of dates, a comma-separated list,
/// START/STEP or "none". The last two forms yield `count` entries.
Dates parse_times(const std::string& argument, std::size_t count) {
  if (to_lower_case(argument) == "none") return Dates(count);
  Dates dates;
  const std::size_t slash = argument.rfind('/');
  const auto start = slash != std::string::npos && !io::exists(argument)
                         ? parse_iso_date(argument.substr(0, slash))
                         : std::nullopt;
  if (start && std::isalpha(static_cast<unsigned char>(argument.back())) != 0) {
    const CalendarDuration step = parse_calendar_duration(argument.substr(slash + 1));
    while (dates.size() < count) dates.emplace_back(step.add_to(start->first, std::ssize(dates)));
    return dates;
  }
  std::vector<std::string> texts;
  std::istringstream list(argument);
  for (std::string text; std::getline(list >> std::ws, text, ',');) texts.push_back(text);
  for (const Time time :
       io::exists(argument) ? io::read_date_list(argument) : io::parse_dates(texts)) {
    dates.emplace_back(Date{time});
  }
  return dates;
}

/// One layer of a binding.
struct BoundLayer {
  Band* band = nullptr;
  std::optional<Date>* date = nullptr;
  std::size_t time_step = 0;  ///< The number of earlier layers that have the same coordinates.
};

std::vector<BoundLayer> list_bound_layers(raster::Binding& binding) {
  std::vector<BoundLayer> layers;
  std::map<std::string, std::size_t> step_counts;
  for (raster::BoundFile& file : binding.files) {
    for (int index = 0; index < std::ssize(file.dates); ++index) {
      Band& band = file.source->bands[index];
      if (file.band ? file.band != index + 1 : band.role > Band::Role::boolean) continue;
      std::vector coordinates(std::from_range, get_coordinates(band));
      std::erase_if(coordinates,
                    [](const auto& coordinate) { return coordinate.dimension->is_time; });
      layers.push_back({&band, &file.dates[index], step_counts[format_coordinates(coordinates)]++});
    }
  }
  return layers;
}

/// Gives `layer` the `date`, which replaces its time axis and, without `keeps_dimensions`, all
/// others.
void set_layer_date(const BoundLayer& layer, std::optional<Date> date, bool keeps_dimensions) {
  *layer.date = date;
  std::vector coordinates(std::from_range, get_coordinates(*layer.band));
  const auto is_replaced = [&](const LayerCoordinate& coordinate) {
    return coordinate.dimension->is_time || !keeps_dimensions;
  };
  if (std::erase_if(coordinates, is_replaced) > 0) {
    set_coordinates(*layer.band, std::move(coordinates));
  }
}

/// Assigns the dates in `argument`, one per time step, layer or file. Returns false if none fits.
bool try_apply_dates(const std::string& argument, raster::Binding& binding) {
  const std::vector<BoundLayer> layers = list_bound_layers(binding);
  if (layers.empty()) return false;
  const std::size_t step_count = std::ranges::max(layers, {}, &BoundLayer::time_step).time_step + 1;
  const bool one_date_per_file =
      binding.files.size() > 1 && std::ranges::none_of(binding.files, [](const auto& file) {
        return file.source->bands_are_times;
      });
  // A stack without a second time step has its time along another dimension.
  const Dates dates = parse_times(argument, one_date_per_file ? binding.files.size()
                                            : step_count > 1  ? step_count
                                                              : layers.size());
  if (dates.size() == step_count || dates.size() == layers.size()) {
    const bool is_per_step = dates.size() == step_count;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      set_layer_date(layers[i], dates[is_per_step ? layers[i].time_step : i],
                     is_per_step || !dates[0]);
    }
    for (raster::BoundFile& file : binding.files) file.bands_are_times = dates[0].has_value();
    return true;
  }
  for (std::size_t i = 0; dates.size() == binding.files.size() && i < dates.size(); ++i) {
    std::ranges::fill(binding.files[i].dates, dates[i]);
  }
  return dates.size() == binding.files.size();
}

}  // namespace

Dates get_band_dates(const InputFile& file, const Source& source, bool is_stack) {
  // One date for the file cannot replace a time axis of several steps, nor one that is invalid.
  if (const LayerCoordinate* time = find_time_coordinate(source.bands[0])) {
    const bool has_steps = std::ranges::any_of(source.bands, [&](const Band& band) {
      const LayerCoordinate* other = find_time_coordinate(band);
      return other != nullptr && other->format_value() != time->format_value();
    });
    if (has_steps || (!file.listed_time && !time->dimension->date_error.empty())) {
      return Dates(source.bands.size());
    }
  }
  const std::optional<Date> metadata_date =
      is_stack && file.source ? file.source->date : std::nullopt;
  const std::optional<Date> file_date =
      metadata_date || !file.filename_time ? metadata_date : Date{*file.filename_time};
  Dates dates;
  dates.reserve(source.bands.size());
  for (const Band& band : source.bands) {
    const bool is_time_series = band.date && source.bands_are_times && source.bands.size() > 1;
    dates.push_back(file.listed_time && !is_time_series ? Date{*file.listed_time}
                    : band.date                         ? band.date
                                                        : file_date);
  }
  return dates;
}

void apply_times(std::span<const TimesOptions> times, std::vector<raster::Binding>& bindings) {
  for (const TimesOptions& option : times) {
    add_error_context(option_reference("times", option.dates), [&] {
      bool used = false;
      for (raster::Binding& binding : bindings) {
        const std::size_t layers = list_bound_layers(binding).size();
        if (option.input.empty() ? layers < 2 : option.input != binding.name) continue;
        if (!try_apply_dates(option.dates, binding)) {
          throw UsageError("it lists {}, but {} has {}",
                           format_count(parse_times(option.dates, 0).size(), "date"), binding.name,
                           format_count(layers, "layer"));
        }
        used = true;
      }
      if (!used) throw UsageError("the expression uses no such stack");
    });
  }
}

}  // namespace tessar::calc
