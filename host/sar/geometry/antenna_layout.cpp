// Computes the antenna positions of each layout, the reference ranges and the frequencies.
#include "sar/geometry/antenna_layout.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "sar/geometry/vectors.hpp"
#include "sar/model/echo.hpp"
#include "sar/readers/number_tables.hpp"

namespace tessar::sar {
namespace {

/// Returns coordinate number `index` of `count` in `range`. A single one is the middle of the
/// range.
double get_scan_coordinate(const ScanRange& range, Index index, Index count) {
  return std::lerp(range.first, range.last,
                   count > 1 ? static_cast<double>(index) / static_cast<double>(count - 1) : 0.5);
}

/// Throws a UsageError if an antenna option lacks another that it requires.
void check_antenna_options(const AntennaOptions& antennas) {
  if (!antennas.pairs.empty() && antennas.positions.empty()) {
    throw UsageError("{} needs {}", option_reference("pairs"), option_reference("positions"));
  }
  if (antennas.elevation_deg && antennas.has_layout() && !antennas.turntable_range_m) {
    throw UsageError("{} applies only to {}", option_reference("elevation"),
                     option_reference("turntable"));
  }
}

/// Finds the antennas and the reference range of each pulse.
class LayoutBuilder {
 public:
  /// `shape` gives the pulse count of a layout that has none of its own.
  LayoutBuilder(const EchoOptions& options, const EchoRecord& record, Shape shape,
                const MemoryLimit& memory)
      : options_(options), record_(record), shape_(shape), tables_{options.arrays, memory} {
    check_antenna_options(antennas_);
    geometry_.permittivity = antennas_.permittivity.value_or(1);
  }

  Collection build_collection() && {
    if (!antennas_.positions.empty()) {
      geometry_.transmitters = tables_.read_positions(antennas_.positions);
    } else if (antennas_.scanner) {
      add_scanner(*antennas_.scanner);
    } else if (antennas_.rail) {
      add_rail(*antennas_.rail);
    } else if (antennas_.arc) {
      add_arc(*antennas_.arc);
    } else {
      add_rotating_antenna();
    }
    if (!antennas_.receiver_positions.empty()) {
      geometry_.receivers = tables_.read_positions(antennas_.receiver_positions);
    }
    if (antennas_.pairs.empty()) {
      repeat_fixed_antenna();
    } else {
      select_antenna_pairs();
    }
    add_reference_ranges();
    return std::move(collection_);
  }

 private:
  void add_rail(const ScanRange& rail) {
    const Index count = rail.count.value_or(shape_.rows);
    for (Index i = 0; i < count; ++i) {
      geometry_.transmitters.push_back({get_scan_coordinate(rail, i, count), 0, 0});
    }
  }

  void add_arc(const ArcLayout& arc) {
    const Index count = arc.degrees.count.value_or(shape_.rows);
    for (Index i = 0; i < count; ++i) {
      add_antenna(arc.radius_m, get_scan_coordinate(arc.degrees, i, count), 0);
    }
  }

  void add_scanner(const ScannerLayout& scanner) {
    const Shape stored = record_.scan_shape.value_or(Shape{});
    const Shape counts{scanner.y.count.value_or(stored.rows),
                       scanner.x.count.value_or(stored.columns)};
    if (counts.count_cells() == 0) {
      throw UsageError(
          "the echo's {} pulses of {} samples do not show the scan's shape; store it as [y, x, "
          "frequency], or give the steps as {}",
          shape_.rows, shape_.columns, option_reference("scanner", "X0:X1:DX,Y0:Y1:DY"));
    }
    if (counts.count_cells() > max_dimension) {
      throw UsageError("a scan of {} positions exceeds the limit of {} pulses", counts.to_string(),
                       max_dimension);
    }
    if (counts != stored && counts.count_cells() == stored.count_cells()) {
      throw UsageError("{} has {} positions in y and x, but the echo has {}",
                       option_reference("scanner"), counts.to_string(), stored.to_string());
    }
    collection_.scan_shape = counts;
    for (Index i = 0; i < counts.count_cells(); ++i) {
      geometry_.transmitters.push_back(
          {get_scan_coordinate(scanner.x, i % counts.columns, counts.columns),
           get_scan_coordinate(scanner.y, i / counts.columns, counts.rows), 0});
    }
  }

  /// Adds an antenna at spherical coordinates. An infinite `range` is replaced by a large one.
  void add_antenna(double range, double azimuth_deg, double elevation_deg) {
    if (std::isinf(range)) {
      // The projector cancels a range exactly only against an equal reference range. Otherwise
      // float64 must resolve the difference, at a range where the wavefront is still nearly plane.
      is_far_field_ = true;
      range = antennas_.permittivity || antennas_.delay_s ? 1e9 : 1e12;
    }
    const auto [x, y, z] = make_unit_vector(azimuth_deg, elevation_deg);
    geometry_.transmitters.push_back({range * x, range * y, range * z});
  }

  /// Adds the antennas that the files list, or those of a turntable.
  void add_rotating_antenna() {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const AntennaPositions& stored = record_.antenna;
    const auto angle_step = options_.radar.angle_step;
    const bool uses_files = !antennas_.turntable_range_m && !angle_step;
    refers_to_origin_ = true;
    if (uses_files && !stored.positions.empty()) {
      geometry_.transmitters = stored.positions;
    } else if (uses_files && !stored.azimuths_deg.empty()) {
      const std::size_t count = stored.azimuths_deg.size();
      for (std::size_t i = 0; i < count; ++i) {
        add_antenna(stored.ranges_m.size() == count ? stored.ranges_m[i] : infinity,
                    stored.azimuths_deg[i],
                    stored.elevations_deg.size() == count ? stored.elevations_deg[i]
                                                          : antennas_.elevation_deg.value_or(0));
      }
    } else if (angle_step) {
      // At the middle pulse, the antenna looks along +x.
      for (Index i = 0; i < shape_.rows; ++i) {
        add_antenna(antennas_.turntable_range_m.value_or(infinity),
                    180 + *angle_step * static_cast<double>(2 * i - shape_.rows + 1) / 2,
                    antennas_.elevation_deg.value_or(0));
      }
    } else if (antennas_.turntable_range_m) {
      throw UsageError("{} needs {}, the rotation between the {} pulses",
                       option_reference("turntable"), option_reference("angle-step"), shape_.rows);
    } else {
      throw UsageError(
          "the echo's {} pulses of {} samples have no antenna positions; give {}, {}, {}, {} or {}",
          shape_.rows, shape_.columns, option_reference("positions"), option_reference("rail"),
          option_reference("arc"), option_reference("scanner"), option_reference("turntable"));
    }
  }

  /// Repeats a single transmitter or receiver for each position of the other.
  void repeat_fixed_antenna() {
    std::vector<Position>& transmitters = geometry_.transmitters;
    std::vector<Position>& receivers = geometry_.receivers;
    if (receivers.empty()) return;
    if (transmitters.size() == 1) transmitters.resize(receivers.size(), Position(transmitters[0]));
    if (receivers.size() == 1) receivers.resize(transmitters.size(), Position(receivers[0]));
    if (receivers.size() != transmitters.size()) {
      throw UsageError("{} has {} positions, but the transmitter has {}",
                       option_reference("receiver-positions", antennas_.receiver_positions),
                       receivers.size(), transmitters.size());
    }
  }

  /// Replaces the lists of antennas by the transmitter and the receiver of each pair.
  void select_antenna_pairs() {
    const std::vector<Position> transmitters = std::exchange(geometry_.transmitters, {});
    const std::vector<Position> receivers =
        geometry_.receivers.empty() ? transmitters : std::exchange(geometry_.receivers, {});
    const std::vector<double> values = tables_.read_indices(antennas_.pairs, 2);
    std::vector<double> first_column;
    std::vector<double> second_column;
    for (std::size_t i = 0; i < values.size(); ++i) {
      (i % 2 == 0 ? first_column : second_column).push_back(values[i]);
    }
    const bool has_zero = std::ranges::contains(values, 0);
    if (!options_.index_base && !has_zero &&
        std::ranges::max(first_column) < static_cast<double>(transmitters.size()) &&
        std::ranges::max(second_column) < static_cast<double>(receivers.size())) {
      throw_ambiguous_index_base(antennas_.pairs);
    }
    const auto select_antennas = [&](const std::vector<Position>& all,
                                     std::span<const double> column) {
      std::vector<Position> selected;
      for (const Index index :
           convert_indices(column, std::ssize(all), options_.index_base.value_or(has_zero ? 0 : 1),
                           antennas_.pairs, "positions")) {
        selected.push_back(all[index]);
      }
      return selected;
    };
    geometry_.transmitters = select_antennas(transmitters, first_column);
    geometry_.receivers = select_antennas(receivers, second_column);
  }

  void add_reference_ranges() {
    const std::size_t count = geometry_.transmitters.size();
    const std::string& source = antennas_.reference_range;
    std::vector<double>& ranges = geometry_.reference_ranges;
    if (source == "origin" ||
        (refers_to_origin_ && source.empty() && !antennas_.reference_range_m)) {
      const auto& receivers =
          geometry_.receivers.empty() ? geometry_.transmitters : geometry_.receivers;
      for (std::size_t i = 0; i < count; ++i) {
        ranges.push_back(std::sqrt(geometry_.permittivity) / 2 *
                         (compute_vector_length(geometry_.transmitters[i]) +
                          compute_vector_length(receivers[i])));
      }
    } else if (is_far_field_) {
      throw UsageError("{} needs a finite {}", option_reference("reference-range"),
                       option_reference("turntable"));
    } else {
      ranges = source.empty() ? std::vector{antennas_.reference_range_m.value_or(0)}
                              : tables_.read_distances(source);
    }
    if (ranges.size() == 1) ranges.assign(count, double{ranges.front()});
    if (ranges.size() != count) {
      throw UsageError("{} has {} ranges, but there are {} antenna positions",
                       option_reference("reference-range", source), ranges.size(), count);
    }
    for (double& range : ranges) range -= antennas_.delay_s.value_or(0) * speed_of_light / 2;
  }

  const EchoOptions& options_;
  const AntennaOptions& antennas_ = options_.antennas;
  const EchoRecord& record_;
  Shape shape_;
  NumberTableReader tables_;
  Collection collection_;
  PulseGeometry& geometry_ = collection_.geometry;
  bool refers_to_origin_ = false;  ///< The default reference range is the distance to the origin.
  bool is_far_field_ = false;
};

/// Replaces `frequencies` by even steps if they differ from those only by the rounding of float32.
void remove_frequency_rounding(std::vector<double>& frequencies) {
  constexpr double tolerance = 2e-7;
  const ScanRange band{frequencies.front(), frequencies.back()};
  std::vector<double> even(frequencies.size());
  for (Index i = 0; i < std::ssize(even); ++i) {
    even[i] = get_scan_coordinate(band, i, std::ssize(even));
    if (std::abs(even[i] - frequencies[i]) > tolerance * frequencies[i]) return;
  }
  frequencies = std::move(even);
}

/// Returns the frequencies of an echo of `shape`: `listed`, unless `radar` overrides them.
std::vector<double> resolve_frequencies(std::vector<double> listed, const RadarSettings& radar,
                                        Shape shape) {
  const bool is_listed = std::ssize(listed) == shape.columns && !radar.frequency_step;
  if (!is_listed && ((!radar.start_frequency && listed.empty()) ||
                     (!radar.frequency_step && shape.columns > 1))) {
    throw UsageError(
        "the echo's {} pulses of {} samples need their frequencies; give {} and {}, or {}",
        shape.rows, shape.columns, option_reference("start-frequency"),
        option_reference("frequency-step"), option_reference("frequencies"));
  }
  if (is_listed) remove_frequency_rounding(listed);
  const double first_listed = listed.empty() ? 0 : listed.front();
  std::vector<double> frequencies(shape.columns, radar.start_frequency.value_or(first_listed));
  for (Index i = 0; i < shape.columns; ++i) {
    frequencies[i] += is_listed ? listed[i] - first_listed
                                : static_cast<double>(i) * radar.frequency_step.value_or(0);
  }
  if (std::ranges::min(frequencies) < 0) {
    throw UsageError("the {} frequencies extend below zero, to {:g} Hz", shape.columns,
                     std::ranges::min(frequencies));
  }
  return frequencies;
}

/// Returns a phrase for the source of the pulse count, such as "--pairs pairs.csv".
std::string format_layout_source(const AntennaOptions& antennas) {
  if (!antennas.pairs.empty()) return option_reference("pairs", antennas.pairs);
  if (!antennas.positions.empty()) return option_reference("positions", antennas.positions);
  if (antennas.scanner) return option_reference("scanner");
  if (antennas.arc) return option_reference("arc");
  return antennas.rail ? option_reference("rail") : "the files' metadata";
}

}  // namespace

Collection make_measured_collection(const EchoOptions& options, const EchoRecord& record,
                                    Shape shape, const MemoryLimit& memory) {
  Collection collection = LayoutBuilder(options, record, shape, memory).build_collection();
  PulseGeometry& geometry = collection.geometry;
  if (std::ssize(geometry.transmitters) != shape.rows) {
    throw UsageError("{} gives {} positions, but the echo has {} pulses of {} samples{}",
                     format_layout_source(options.antennas), geometry.transmitters.size(),
                     shape.rows, shape.columns,
                     std::ssize(geometry.transmitters) == shape.columns
                         ? "; its frequencies seem to lie along the other axis"
                         : "");
  }
  geometry.frequencies =
      resolve_frequencies(record.frequencies_hz, options.get_radar_settings(), shape);
  return collection;
}

Collection make_planned_collection(const EchoOptions& options, std::optional<Shape> default_shape,
                                   const MemoryLimit& memory) {
  const AntennaOptions& antennas = options.antennas;
  const bool has_pulse_count =
      !antennas.positions.empty() || (antennas.rail && antennas.rail->count) ||
      (antennas.arc && antennas.arc->degrees.count) ||
      (antennas.scanner && antennas.scanner->x.count && antennas.scanner->y.count);
  const bool has_frequency_count = !options.frequencies.empty() || !options.radar.frequency_step;
  if (!options.size && !default_shape && !(has_pulse_count && has_frequency_count)) {
    throw UsageError("give {} for the numbers of pulses and frequencies", option_reference("size"));
  }
  Shape shape = options.size.value_or(default_shape.value_or(Shape{1, 1}));
  EchoRecord record;
  if (!has_pulse_count) record.scan_shape = Shape{shape.rows, shape.rows};
  if (!options.frequencies.empty()) {
    record.frequencies_hz =
        NumberTableReader{options.arrays, memory}.read_frequencies(options.frequencies);
    shape.columns = std::ssize(record.frequencies_hz);
  }
  Collection collection = LayoutBuilder(options, record, shape, memory).build_collection();
  if (has_pulse_count) shape.rows = std::ssize(collection.geometry.transmitters);
  if (options.size.value_or(shape) != shape) {
    throw UsageError("{} is {}, but the geometry has {} pulses and {} frequencies",
                     option_reference("size"), options.size.value_or(shape).to_string(), shape.rows,
                     shape.columns);
  }
  collection.geometry.frequencies =
      resolve_frequencies(record.frequencies_hz, options.radar, shape);
  return collection;
}

PulseGeometry select_pulse_range(const PulseGeometry& geometry, Index first, Index count) {
  std::vector<int> indices(count);
  std::ranges::iota(indices, static_cast<int>(first));
  return select_pulses(geometry, indices);
}

PulseGeometry select_pulses(const PulseGeometry& geometry, std::span<const int> indices) {
  const auto select_values = [&]<class T>(const std::vector<T>& values) {
    std::vector<T> selected(values.empty() ? 0 : indices.size());
    for (std::size_t i = 0; i < selected.size(); ++i) selected[i] = values[indices[i]];
    return selected;
  };
  return {select_values(geometry.transmitters),
          select_values(geometry.receivers),
          select_values(geometry.reference_ranges),
          geometry.permittivity,
          geometry.frequencies,
          select_values(geometry.sweeps)};
}

}  // namespace tessar::sar
