// Reads FVCOM output through GDAL's multidimensional interface.
#include "io/gdal/ocean_model_reader.hpp"

#include <algorithm>
#include <cmath>

#include "core/calendar.hpp"
#include "core/error.hpp"
#include "io/cf/cell_encoding.hpp"
#include "io/gdal/cf_container.hpp"

namespace tessar::geo {
namespace {

/// Returns the length of dimension `axis`, or 1 if the array has fewer dimensions.
std::size_t get_length(const GDALMDArray& array, std::size_t axis) {
  return axis < array.GetDimensionCount() ? array.GetDimensions()[axis]->GetSize() : 1;
}

/// Reads `count` rows from index `first` of an array with two dimensions.
std::vector<double> read_array_rows(const GDALMDArray& array, std::size_t first,
                                    std::size_t count) {
  const GdalErrorScope errors;
  const MdArray rows = array.GetView(fmt::format("[{}:{}]", first, first + count));
  errors.check_status(rows != nullptr, "the file is damaged or truncated");
  return read_numbers(*rows);
}

/// Reads the mesh, times and water levels (variable `zeta`) of an FVCOM NetCDF file.
class FvcomReader final : public OceanModelReader {
 public:
  explicit FvcomReader(CfContainer container)
      : container_(std::move(container)),
        dataset_(container_.open_dataset()),
        root_(dataset_->GetRootGroup()),
        levels_(require_array("zeta")),
        wet_(find_array("wet_nodes")),
        encoding_(read_attributes(*levels_), get_array_format(*levels_), cf::Convention::netcdf) {
    read_mesh();
    read_times();
    const auto has_expected_shape = [&](const MdArray& array) {
      return array->GetDimensionCount() == 2 && get_length(*array, 0) == times.size() &&
             get_length(*array, 1) == nodes.size();
    };
    if (!has_expected_shape(levels_) || (wet_ && !has_expected_shape(wet_))) {
      throw IoError("variable zeta must have one value for each time and node");
    }
  }

  std::vector<float> read_levels(std::size_t first, std::size_t count) override {
    container_.disable_library_messages();
    const std::vector<double> stored = read_array_rows(*levels_, first, count);
    const std::vector<double> wet =
        wet_ ? read_array_rows(*wet_, first, count) : std::vector<double>{};
    std::vector<float> levels(stored.size());
    for (std::size_t i = 0; i < levels.size(); ++i) {
      // Some runs write huge values that they do not declare as missing.
      const double level =
          std::abs(stored[i]) < 1e30 ? encoding_.decode_value(stored[i]) : std::nan("");
      levels[i] = !wet.empty() && wet[i] == 0 ? -HUGE_VALF : static_cast<float>(level);
    }
    return levels;
  }

 private:
  [[nodiscard]] MdArray find_array(const std::string& name) const {
    const GdalErrorScope ignored;
    return root_ ? root_->OpenMDArray(name) : nullptr;
  }

  /// Returns the variable `name`. Throws an IoError if the file does not have it.
  [[nodiscard]] MdArray require_array(const std::string& name) const {
    if (MdArray array = find_array(name)) return array;
    throw IoError("not FVCOM output: it has no variable {}; for a stack of grids use tide_level",
                  name);
  }

  /// Fills `nodes` from the variables `lon` and `lat`, and `triangles` from `nv`.
  void read_mesh() {
    const std::vector<double> x = read_numbers(*require_array("lon"));
    const std::vector<double> y = read_numbers(*require_array("lat"));
    for (std::size_t i = 0; i < std::min(x.size(), y.size()); ++i) nodes.push_back({x[i], y[i]});
    const auto is_on_earth = [](Point node) {
      return std::abs(node.x) <= 720 && std::abs(node.y) <= 90;
    };
    if (!std::ranges::all_of(nodes, is_on_earth) || std::ranges::count(y, 0.0) == std::ssize(y)) {
      throw IoError("variables lon and lat do not hold valid longitudes and latitudes");
    }
    const MdArray table = require_array("nv");
    const std::vector<double> corners = read_numbers(*table);
    const bool by_corner = get_length(*table, 0) == 3;
    const auto is_node = [&](double number) {
      return number >= 1 && number <= static_cast<double>(nodes.size());
    };
    if ((!by_corner && get_length(*table, 1) != 3) || !std::ranges::all_of(corners, is_node)) {
      throw IoError("variable nv must hold three node indices per triangle, counted from 1");
    }
    triangles.resize(corners.size() / 3);
    for (std::size_t i = 0; i < corners.size(); ++i) {
      triangles[by_corner ? i % triangles.size() : i / 3].at(
          by_corner ? i / triangles.size() : i % 3) = static_cast<int>(corners[i]) - 1;
    }
  }

  /// Returns the axis of the numeric `time`, or nothing if it has no epoch, as in "days since 0.0".
  static std::optional<TimeAxis> parse_time_axis(const GDALMDArray& time) {
    const Attributes attributes = read_attributes(time);
    return TimeAxis::parse_units(get_attribute_text(attributes, "units"),
                                 get_attribute_text(attributes, "calendar"));
  }

  /// Returns the dates in `time`, plus those in `milliseconds` unless it is null. An idealized run
  /// counts days since "0.0", which is taken as the epoch of FVCOM's modified Julian days.
  static std::vector<std::optional<Date>> read_numeric_times(const GDALMDArray& time,
                                                             const MdArray& milliseconds) {
    const bool is_idealized = time.GetUnit().starts_with("days since 0.0");
    const auto axis =
        is_idealized ? TimeAxis::parse_units("days since 1858-11-17", "") : parse_time_axis(time);
    if (!axis) {
      throw IoError("time has the units '{}'; expected units such as 'days since 1858-11-17'",
                    time.GetUnit());
    }
    const std::vector<double> extra =
        milliseconds ? read_numbers(*milliseconds) : std::vector<double>{};
    std::vector<std::optional<Date>> dates;
    for (const double value : read_numbers(time)) {
      dates.push_back(
          axis->to_date(value + (dates.size() < extra.size() ? extra[dates.size()] / 86400e3 : 0)));
    }
    return dates;
  }

  /// Returns the dates in the strings `texts`, which may be in the run's local time zone. They are
  /// shifted by the multiple of 15 minutes that separates them from `approximate`, which is in UTC.
  static std::vector<std::optional<Date>> read_text_times(
      const GDALMDArray& texts, const std::vector<std::optional<Date>>& approximate) {
    using QuarterHours = std::chrono::duration<std::int64_t, std::ratio<900>>;
    std::vector<std::optional<Date>> dates;
    for (const std::string& text : read_texts(texts)) {
      std::optional<Date> date =
          parse_iso_date(text).transform([](auto range) { return range.first; });
      const auto utc = dates.size() < approximate.size() ? approximate[dates.size()] : std::nullopt;
      if (date && utc) date->time += std::chrono::round<QuarterHours>(utc->time - date->time);
      dates.push_back(date);
    }
    return dates;
  }

  /// Fills `times` from the file's variable `Itime`, `Times` or `time`, in that order of
  /// preference, because `time` is usually Float32, which is inaccurate by minutes.
  void read_times() {
    const MdArray milliseconds = find_array("Itime2");
    const MdArray numbers = find_array(milliseconds ? "Itime" : "time");
    const MdArray texts = find_array("Times");
    const bool has_texts =
        texts && texts->GetDataType().GetClass() == GEDTC_STRING && texts->GetDimensionCount() == 1;
    const bool has_epoch = numbers && parse_time_axis(*numbers);
    std::vector<std::optional<Date>> dates;
    if (has_epoch || !has_texts) {
      dates = read_numeric_times(*require_array(milliseconds ? "Itime" : "time"), milliseconds);
    }
    if (has_texts && !(has_epoch && milliseconds)) dates = read_text_times(*texts, dates);
    for (const std::optional<Date>& date : dates) {
      if (!date) throw IoError("time step {} is not a valid date", times.size() + 1);
      times.push_back(static_cast<double>(date->time.time_since_epoch().count()));
    }
  }

  CfContainer container_;
  Dataset dataset_;
  std::shared_ptr<GDALGroup> root_;
  MdArray levels_;
  MdArray wet_;
  cf::CellEncoding encoding_;
};

}  // namespace

std::unique_ptr<OceanModelReader> OceanModelReader::open_file(const std::string& path) {
  return add_error_context(path, [&]() -> std::unique_ptr<OceanModelReader> {
    const GdalErrorScope errors;
    std::optional<CfContainer> container = CfContainer::identify_format(path);
    return container ? std::make_unique<FvcomReader>(std::move(*container)) : nullptr;
  });
}

}  // namespace tessar::geo
