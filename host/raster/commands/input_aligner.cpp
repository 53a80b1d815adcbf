// Aligns a job's inputs to one grid, and chooses the area to compute.
#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "compute/resampling_kernels.hpp"
#include "core/error.hpp"
#include "core/regrid/alignment.hpp"
#include "core/regrid/longitude.hpp"
#include "core/regrid/periodic_windows.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/raster/interpolation.hpp"
#include "io/gdal/features.hpp"
#include "io/gdal/resample.hpp"
#include "raster/commands/inputs.hpp"
#include "raster/commands/overpasses.hpp"
#include "raster/engine/mosaic.hpp"

namespace tessar::calc {
namespace {

/// Returns the function that interpolates on the requested device. Unless that is a GPU by name,
/// it is the CPU, which takes less time than the copies to a GPU.
regrid::Interpolator make_interpolator(const runtime::DeviceRequest& request) {
  const auto devices = std::make_shared<runtime::DeviceSelector>(request, cpu::make_device());
  ResamplingKernels* gpu = devices->get_default_device().get_gpu_resampling_kernels();
  if (gpu == nullptr) return cpu::interpolate_planes;
  return [devices, gpu](const resampling::Job& job) { gpu->interpolate_planes(job); };
}

/// Returns whether `a` and `b` have geotransforms, and the same cells in the same CRS.
bool have_same_transform(const Grid& a, const Grid& b) {
  return a.transform && b.transform && a.shape == b.shape &&
         a.transform->coefficients == b.transform->coefficients &&
         (a.crs == b.crs || (a.crs && b.crs && a.crs->is_equivalent_to(*b.crs)));
}

/// Shifts, warps, mosaics or rasterizes a job's inputs onto one grid. The constructor chooses that
/// grid and the area to compute.
class InputAligner {
 public:
  InputAligner(std::vector<ResolvedInput*> inputs, const InputFile& reference,
               const CalcOptions& options, Progress& progress)
      : inputs_(std::move(inputs)),
        options_(options),
        progress_(progress),
        reference_(reference.name.to_string()),
        grid_(reference.source->grid) {
    for_each_raster([&](const ResolvedInput& input, const InputFile& file) {
      if (reference_input_ == nullptr && file.source == reference.source) reference_input_ = &input;
      if (!grid_.crs && regrid::compare_grids(file.source->grid, grid_).window) {
        grid_.crs = file.source->grid.crs;
      }
    });
    has_target_grid_ = options.target_grid.is_set() ||
                       (reference_input_->is_warp_result && grid_.is_unrectified());
    if (has_target_grid_) {
      grid_ = add_error_context(reference_,
                                [&] { return geo::make_target_grid(grid_, options.target_grid); });
      reference_ = "the output";
    }
    longitudes_ = {regrid::MapTransform(grid_).count_wrap_columns()};
    const std::vector<const InputFile*> mismatched = locate_files();
    options.target_grid.bounds ? require_input_in_bounds() : combine_extents(reference);
    for (const InputFile* file : mismatched) require_same_grid(*file);
    choose_area();
  }

  /// Binds each input's name to its sources on the common grid.
  AlignedInputs build_bindings() {
    AlignedInputs aligned{{grid_, area_, clip_}, {}, true};
    for (const ResolvedInput* input : inputs_) {
      if (input->implicit_options && input->options->name == options_.like) continue;
      std::string method = input->options->resample;
      if (method.empty()) method = options_.resample.empty() ? "nearest" : options_.resample;
      const bool has_scenes = !input->files.empty() && input->files[0].mosaic_index;
      aligned.bindings.push_back(
          {input->options->name,
           has_scenes ? build_mosaics(*input, method) : build_layers(*input, method),
           input->is_stack});
    }
    aligned.covered_parts = std::move(covered_parts_);
    if (has_target_grid_) report_target_grid();
    apply_times(options_.times, aligned.bindings);
    for (const auto& [method, count] : warp_counts_) {
      progress_.report_note(fmt::format("warping {} onto the grid of {}, by {}",
                                        format_count(count, "file"), reference_, method));
    }
    return aligned;
  }

 private:
  /// Calls `visitor(input, file)` for each file that is not a vector file.
  template <class Visit>
  void for_each_raster(const Visit& visitor) {
    for (const ResolvedInput* input : inputs_) {
      for (const InputFile& file : input->files) {
        if (file.source) visitor(*input, file);
      }
    }
  }

  /// Fills `windows_`. Returns the files that are shifted from the grid although no option allows
  /// that, and throws an Error for one that would need such a warp.
  std::vector<const InputFile*> locate_files() {
    std::vector<const InputFile*> mismatched;
    for_each_raster([&](const ResolvedInput& input, const InputFile& file) {
      if (windows_.contains(file.source.get())) return;
      const auto [window, difference] = compare_with_grid(file);
      windows_[file.source.get()] = window;
      const bool may_warp = !options_.like.empty() || options_.target_grid.is_set() ||
                            input.options->always_warp || input.is_mosaicked || file.mosaic_index;
      const bool may_shift = window && (combines_extents_ || options_.projwin);
      if (difference.empty() || may_warp || may_shift) return;
      window ? mismatched.push_back(&file) : require_same_grid(file);
    });
    return mismatched;
  }

  /// Returns the window of `file` on the grid, and no difference if it is used cell by cell.
  regrid::GridAlignment compare_with_grid(const InputFile& file) {
    const Grid& file_grid = file.source->grid;
    const auto [window, difference] = regrid::compare_grids(file_grid, grid_);
    // Global grids that start at different longitudes have the same cells.
    if (window && longitudes_.is_global(*window) &&
        longitudes_.is_global(grid_.get_full_extent()) && window->row == 0 &&
        window->shape.rows == grid_.shape.rows && options_.extent != ExtentMode::ignore) {
      return {window};
    }
    if (!difference.empty() && options_.extent == ExtentMode::ignore &&
        file_grid.shape == grid_.shape && !has_target_grid_) {
      progress_.report_warning(fmt::format("{} is used cell by cell because of {}, although {}",
                                           file.name.to_string(),
                                           option_reference("extent", "ignore"), difference));
      return {grid_.get_full_extent()};
    }
    return {window, difference};
  }

  /// Throws an Error unless `file` has the grid, which may have been extended since `locate_files`.
  void require_same_grid(const InputFile& file) {
    const auto [window, difference] = compare_with_grid(file);
    if (difference.empty()) return;
    throw Error("{} is not on the grid of {}: {}; {}", file.name.to_string(), reference_,
                difference,
                window ? option_reference("extent", "intersect") + " or union aligns them"
                       : option_reference("like", "NAME") + " warps the others onto NAME's grid");
  }

  /// Throws a UsageError unless an input has cells within the option `bounds`.
  void require_input_in_bounds() {
    bool has_input = false;
    for_each_raster([&](const ResolvedInput& /*input*/, const InputFile& file) {
      has_input =
          has_input || !compute_read_window(file).intersect_with(grid_.get_full_extent()).empty();
    });
    if (has_input) return;
    throw UsageError("{} lies outside the inputs; give it in the CRS of the output{}",
                     option_reference("bounds"), grid_.crs ? ", " + grid_.crs->get_name() : "");
  }

  void report_target_grid() {
    const auto terms = grid_.transform.value_or(Transform{}).coefficients;
    progress_.report_note(fmt::format("the output grid has {} x {} cells of {:.6g} x {:.6g} {}",
                                      grid_.shape.columns, grid_.shape.rows, terms[1], -terms[5],
                                      grid_.crs ? grid_.crs->get_unit_name() : "map units"));
  }

  /// Returns the bounding box of `file` in cells of the common grid.
  Window compute_extent(const InputFile& file) {
    if (const std::optional<Window> window = windows_[file.source.get()]) return *window;
    const Grid& file_grid = file.source->grid;
    if (!last_extent_ || !have_same_transform(file_grid, last_extent_->first)) {
      last_extent_.emplace(file_grid, add_error_context(file.name.to_string(), [&] {
                             return geo::compute_footprint(file_grid, grid_);
                           }));
    }
    return last_extent_->second;
  }

  /// Returns a window outside which `file` has no cell on the common grid.
  Window compute_read_window(const InputFile& file) {
    Window extent = compute_extent(file);
    if (!windows_[file.source.get()]) {
      // The extent is sampled, and a warped edge may bulge between the samples, so it is padded.
      extent = extent.expand_by(2 + std::max(extent.shape.rows, extent.shape.columns) / 64);
    }
    if (!period_columns_) period_columns_ = std::llround(geo::compute_period_columns(grid_));
    // A file that leaves a periodic grid at one side may enter it again at the other.
    if (*period_columns_ > 0 && (extent.column + *period_columns_ < grid_.shape.columns ||
                                 extent.get_end_column() > *period_columns_)) {
      extent = {extent.row, 0, {extent.shape.rows, grid_.shape.columns}};
    }
    return extent;
  }

  /// Returns the part of the grid that `file` covers. `aligned` is its source on that grid.
  raster::MosaicPart make_covered_part(const InputFile& file, std::shared_ptr<Source> aligned) {
    const Window footprint = compute_read_window(file);
    // Within its own extent, a shifted file needs no mask.
    if (windows_[file.source.get()] == footprint && footprint != grid_.get_full_extent()) {
      aligned = regrid::make_shifted_source(file.source, grid_, footprint, true);
    }
    return {std::move(aligned), footprint.intersect_with(grid_.get_full_extent())};
  }

  /// Returns the files of `input` on the common grid.
  std::vector<raster::BoundFile> build_layers(const ResolvedInput& input,
                                              const std::string& method) {
    std::vector<raster::BoundFile> layers;
    for (const InputFile& file : input.files) {
      std::shared_ptr<Source>& source = aligned_sources_[{file.source.get(), method}];
      if (!file.source) source = rasterize_vectors(file);
      if (!source) source = align_source(file, method);
      // The footprint of a swath would need its coordinate arrays, which are read only on demand.
      if (file.source && input.files.size() > 1 && source != file.source && grid_.transform &&
          !file.source->grid.geolocation) {
        covered_parts_[source.get()] = make_covered_part(file, source);
      }
      layers.push_back({source, file.name.to_string(),
                        get_band_dates(file, *source, input.is_stack), file.band});
    }
    return layers;
  }

  /// Returns the layers of an input of scenes, each a mosaic of the scenes of one overpass.
  std::vector<raster::BoundFile> build_mosaics(const ResolvedInput& input,
                                               const std::string& method) {
    std::vector<raster::BoundFile> layers;
    for (auto first = input.files.begin(), next = first; first != input.files.end(); first = next) {
      std::vector<raster::MosaicPart> parts;
      for (; next != input.files.end() && next->mosaic_index == first->mosaic_index; ++next) {
        if (!next->source) {
          throw IoError("{}: the file is no longer a raster", next->name.to_string());
        }
        parts.push_back({align_source(*next, method), compute_read_window(*next)});
      }
      const std::string label =
          first->name.to_string() +
          (parts.size() > 1 ? fmt::format(" and {} more", parts.size() - 1) : "");
      const Window footprint =
          std::ranges::fold_left(parts | std::views::transform(&raster::MosaicPart::footprint),
                                 parts[0].footprint, &Window::extend_to_cover);
      const auto source =
          add_error_context(label, [&] { return raster::make_mosaic(std::move(parts)); });
      covered_parts_[source.get()] = {source, footprint.intersect_with(grid_.get_full_extent())};
      raster::BoundFile mosaic{source, label, get_band_dates(*first, *source, input.is_stack),
                               first->band};
      if (first->listed_time || options_.time_range == catalogue::TimeRange{}) {
        layers.push_back(std::move(mosaic));
        continue;
      }
      for (int band = 0; band < std::ssize(mosaic.dates); ++band) {
        const std::optional<Date> date = mosaic.dates[band];
        if (!date) continue;
        const std::int64_t time =
            Date::from_civil(date->to_civil(), Calendar::gregorian).time.time_since_epoch().count();
        if (options_.time_range.has_overlap(time, time)) {
          layers.emplace_back(mosaic).band = band + 1;
        }
      }
    }
    if (layers.empty()) {
      throw Error("{}: no layer lies in that time", input.catalogues[0].to_string());
    }
    return layers;
  }

  /// Applies the `extent` option. Without it, extends the grid of a scene or an operand of mosaic()
  /// to all of those, and a target grid to all files of the input that `reference` belongs to.
  void combine_extents(const InputFile& reference) {
    const bool unites_scenes = reference.mosaic_index || reference_input_->is_mosaicked;
    if (!combines_extents_ && !unites_scenes && !has_target_grid_) return;
    Window combined = grid_.get_full_extent();
    Grid previous;
    for_each_raster([&](const ResolvedInput& input, const InputFile& file) {
      const bool is_combined = combines_extents_ || &input == reference_input_ ||
                               (unites_scenes && (file.mosaic_index || input.is_mosaicked));
      if (!is_combined || have_same_transform(file.source->grid, previous)) return;
      previous = file.source->grid;
      const Window extent =
          has_target_grid_ && !windows_[file.source.get()]
              ? add_error_context(
                    file.name.to_string(),
                    [&] { return geo::compute_covering_window(file.source->grid, grid_); })
              : compute_extent(file);
      combined = options_.extent == ExtentMode::intersect
                     ? longitudes_.compute_intersection(combined, extent)
                     : longitudes_.compute_union(combined, extent);
      if (combined.empty()) {
        throw Error("{} does not overlap {} and the inputs before it", file.name.to_string(),
                    reference_);
      }
    });
    set_grid_extent(combined);
  }

  /// Makes `window`, which may extend beyond the current grid, the full extent of `grid_`.
  void set_grid_extent(const Window& window) {
    constexpr Index max_side = std::numeric_limits<int>::max();
    if (window.empty() || window.shape.rows > max_side || window.shape.columns > max_side) {
      throw UsageError("the area has {} x {} cells; each dimension must be from 1 to {}",
                       window.shape.columns, window.shape.rows, max_side);
    }
    grid_ = grid_.crop_to(window);
    last_extent_.reset();
    for (auto& [source, entry] : windows_) {
      if (entry) entry = entry->make_relative_to(window);
    }
  }

  /// Sets `area_` and `clip_` from the options `projwin`, `window` and `clip`.
  void choose_area() {
    const Window full = grid_.get_full_extent();
    if (options_.projwin) {
      const Window box = regrid::compute_box_window(grid_, *options_.projwin);
      const auto intersects_box = [&](const auto& fit) {
        return !fit.second || !longitudes_.compute_intersection(*fit.second, box).empty();
      };
      if (std::ranges::none_of(windows_, intersects_box)) {
        throw UsageError("{} lies outside the inputs; give it in the inputs' CRS",
                         option_reference("projwin"));
      }
      Window combined = full.extend_to_cover(box);
      if (longitudes_.is_global(full) && combined.shape.columns > full.shape.columns) {
        combined = longitudes_.expand_to_global(
            {combined.row, box.column, {combined.shape.rows, box.shape.columns}});
      }
      set_grid_extent(combined);
      area_ = box.make_relative_to(combined);
    } else {
      area_ = full.intersect_with(options_.window.value_or(full));
    }
    if (area_.empty()) {
      throw UsageError("{} lies outside the grid of {} x {} cells", option_reference("window"),
                       grid_.shape.columns, grid_.shape.rows);
    }
    if (options_.window && area_ != *options_.window) {
      progress_.report_note(fmt::format("{} ends at the grid's edge, after {} x {} cells",
                                        option_reference("window"), area_.shape.columns,
                                        area_.shape.rows));
    }
    if (!options_.clip.empty()) apply_clip();
  }

  /// Sets `clip_`, and narrows `area_` to its polygons. If they lie across a global grid's seam, it
  /// first moves the seam to the far side of the Earth.
  void apply_clip() {
    geo::RasterizedLayer polygons = rasterize_clip();
    const Window full = grid_.get_full_extent();
    const std::optional<Window> cover =
        area_ == full && longitudes_.is_global(full)
            ? longitudes_.find_cover_across_seam(geo::list_feature_windows(polygons))
            : std::nullopt;
    if (cover) {
      // The area's western edge gets a longitude from -180 to 180.
      const regrid::MapTransform transform(grid_);
      const double west = transform.to_map_coordinates({static_cast<double>(cover->column), 0}).x;
      const Index shift =
          west >= transform.get_periodicity().period / 2 ? longitudes_.wrap_count : 0;
      set_grid_extent(longitudes_.expand_to_global(
          {0, cover->column - shift, {full.shape.rows, cover->shape.columns}}));
      area_ = grid_.get_full_extent();
      polygons = rasterize_clip();
    }
    clip_ = polygons.source;
    area_ = polygons.extent;
  }

  /// Returns the polygons of the `clip` option in `area_`. Throws if there is none.
  geo::RasterizedLayer rasterize_clip() {
    const geo::FileMatches matches = geo::match_files(options_.clip);
    geo::RasterizedLayer polygons =
        geo::rasterize_layer(matches.names[0], "", grid_, area_, progress_);
    if (matches.names.size() > 1 || polygons.source->bands[0].role != Band::Role::boolean ||
        !polygons.has_only_polygons) {
      throw UsageError("{}: expected one file or layer of polygons",
                       option_reference("clip", options_.clip));
    }
    if (polygons.extent.empty()) {
      throw Error("{}: no polygon touches the grid of {}", options_.clip, reference_);
    }
    return polygons;
  }

  /// Returns the file's source on the common grid: unchanged, shifted, or warped by `method`.
  std::shared_ptr<Source> align_source(const InputFile& file, const std::string& method) {
    const std::optional<Window>& window = windows_[file.source.get()];
    const Window full = grid_.get_full_extent();
    if (window == full) return file.source;
    if (window) {
      const Window covered = longitudes_.is_global(*window)
                                 ? longitudes_.compute_intersection(full, *window)
                                 : window->intersect_with(full);
      return regrid::make_shifted_source(file.source, grid_, *window, covered == full);
    }
    // The files of a stack usually have equal coordinate arrays, which are then indexed only once.
    if (Grid& file_grid = file.source->grid; file_grid.geolocation) {
      if (last_geolocated_grid_.geolocation &&
          regrid::compare_grids(file_grid, last_geolocated_grid_).difference.empty()) {
        file_grid.geolocation = last_geolocated_grid_.geolocation;
      }
      last_geolocated_grid_ = file_grid;
    }
    const std::string adapted = geo::adapt_resampling(*file.source, method);
    ++warp_counts_[adapted == method ? method : adapted + ", because the cells are classes"];
    if (!interpolator_) interpolator_ = make_interpolator(options_.common.device);
    return add_error_context(file.name.to_string(), [&] {
      return geo::resample_source(file.source, grid_, adapted, interpolator_);
    });
  }

  /// Returns the vector `file` rasterized on the common grid. Warns if it misses the area.
  std::shared_ptr<Source> rasterize_vectors(const InputFile& file) {
    const geo::RasterizedLayer vectors = geo::rasterize_layer(file.name, file.overrides.crs, grid_,
                                                              grid_.get_full_extent(), progress_);
    if (vectors.extent.intersect_with(area_).empty()) {
      progress_.report_warning(fmt::format("{}: no feature touches the area", file.name.file));
    }
    if (const auto& classes = vectors.source->bands[0].classes) {
      progress_.report_note(
          fmt::format("{}: its names are numbered in sorted order, from 1 for '{}'",
                      file.name.to_string(), classes->names[1]));
    }
    return vectors.source;
  }

  std::vector<ResolvedInput*> inputs_;
  const CalcOptions& options_;
  Progress& progress_;
  bool combines_extents_ =
      options_.extent == ExtentMode::intersect || options_.extent == ExtentMode::unite;
  std::string reference_;  ///< Names the grid in messages.
  const ResolvedInput* reference_input_ = nullptr;
  bool has_target_grid_ = false;
  Grid grid_;
  regrid::PeriodicWindows longitudes_;
  std::optional<Index> period_columns_;  ///< Also for a projection, unlike `longitudes_`.
  /// The last result of `compute_extent`, since the files of a stack usually share one grid.
  std::optional<std::pair<Grid, Window>> last_extent_;
  Grid last_geolocated_grid_;
  Window area_;
  std::shared_ptr<Source> clip_;
  /// Each source's window on `grid_`, or nothing if it must be warped.
  std::map<Source*, std::optional<Window>> windows_;
  /// The result of `align_source` for each source and method.
  std::map<std::pair<Source*, std::string>, std::shared_ptr<Source>> aligned_sources_;
  std::map<const Source*, raster::MosaicPart> covered_parts_;
  regrid::Interpolator interpolator_;  ///< Created for the first warp.
  std::map<std::string, std::size_t> warp_counts_;
};

}  // namespace

AlignedInputs align_inputs(std::vector<ResolvedInput*> inputs, const InputFile& reference,
                           const CalcOptions& options, Progress& progress) {
  InputFile grid_file = reference;  // Grouping reorders the files.
  for (ResolvedInput* input : inputs) {
    const bool has_reference =
        std::ranges::contains(input->files, grid_file.source, &InputFile::source);
    if (!try_group_listed_scenes(*input)) continue;
    if (has_reference) grid_file.mosaic_index = 0;
    progress.report_note(fmt::format(
        "{}: {}, in {}", input->options->name, format_count(input->files.size(), "scene"),
        format_count(input->files.back().mosaic_index.value_or(0) + 1, "layer")));
  }
  return InputAligner(std::move(inputs), grid_file, options, progress).build_bindings();
}

}  // namespace tessar::calc
