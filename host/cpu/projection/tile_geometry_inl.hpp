// The positions of the pixels of one CPU tile, and their paths for one pulse.
//
// A tile has up to 4 x 4 cells of 8 x 8 pixels. A vector holds a compact "patch" of a cell's
// pixels. Per-pixel arrays are indexed by "slot": by cell, then by patch, then by lane.

constexpr int cell_side = 8;
constexpr int tile_side = 4 * cell_side;
constexpr int max_cell_count = 16;
constexpr int cell_slots = cell_side * cell_side;
constexpr int cell_patches = cell_slots / lanes;
constexpr int max_slot_count = max_cell_count * cell_slots;

/// Whether a vector can hold the table entries that a patch needs, and a cell's patch centres.
constexpr bool can_permute = lanes >= 8;
/// The table entries that the fastest permutation reaches. With AVX2, Zen 3 permutes within each
/// 128-bit half four times as fast as across the halves.
constexpr int narrow_window = HWY_TARGET == HWY_AVX2 ? 4 : lanes;

using SurfaceView = projection::WindowView<const projection::SurfacePixel>;

template <class T>
using PerCell = std::array<T, max_cell_count>;

/// The offsets of `Count` points from the centres of their cells.
template <int Count>
struct OffsetArrays {
  alignas(64) std::array<float, Count> x;
  alignas(64) std::array<float, Count> y;
  alignas(64) std::array<float, Count> z;
  alignas(64) std::array<float, Count> squared_length;

  TESSAR_INLINE void set_offset(int index, const projection::PixelOffset& offset) {
    x[index] = offset.x;
    y[index] = offset.y;
    z[index] = offset.z;
    squared_length[index] = offset.squared_length;
  }
  [[nodiscard]] TESSAR_INLINE PixelOffset load_offsets(int index) const {
    return {load_real(&x[index]), load_real(&y[index]), load_real(&z[index]),
            load_real(&squared_length[index])};
  }
};

/// The paths of a tile's pixels for one pulse.
struct TilePaths {
  alignas(64) std::array<float, max_slot_count> pixels;  ///< Relative to the cell's centre.
  alignas(64) std::array<float, max_cell_count * lanes> patches;  ///< One vector for each cell.
  PerCell<int> cell_bins;       ///< The bin of each cell's centre.
  PerCell<float> cell_offsets;  ///< Its offset within that bin.
  PerCell<float> cell_cycles;   ///< Its carrier phase.
};

/// The choices for one tile and one pulse that do not depend on the pixel.
struct TilePulse {
  IndexRange table_bins;
  std::array<bool, 2> uses_series{};  ///< For each antenna.
  int window = 0;  ///< The table entries that each patch needs, or 0 if that is more than `lanes`.
};

/// Calls `visit(part)` for each CPU tile that `tile` contains.
template <class Visit>
void for_each_tile_part(const Model& model, const projection::Tile& tile, const Visit& visit) {
  for (int row = 0; row < tile.row_count; row += tile_side) {
    for (int column = 0; column < tile.column_count; column += tile_side) {
      visit(projection::Tile{
          tile.bounds, tile.origin + model.row_step * row + model.column_step * column,
          tile.row + row, tile.column + column, std::min(tile_side, tile.row_count - row),
          std::min(tile_side, tile.column_count - column), tile.node});
    }
  }
}

class TileGeometry {
 public:
  TileGeometry(const Model& model, SurfaceView surface) : model_(model), surface_(surface) {}

  /// Locates the pixels of `tile`. Patches are shaped to span few bins for `pulses`.
  void load_tile(const projection::Tile& tile, std::span<const Antennas> pulses) {
    const int patch_columns = select_patch_columns(pulses, tile.bounds.center);
    // All tiles of a regular grid that have one shape have the same offsets.
    const bool has_offsets = surface_.cells == nullptr && tile.row_count == tile_.row_count &&
                             tile.column_count == tile_.column_count &&
                             patch_columns == patch_columns_;
    tile_ = tile;
    patch_columns_ = patch_columns;
    cell_columns_ = static_cast<int>(ceil_div(tile.column_count, cell_side));
    cell_count_ = cell_columns_ * static_cast<int>(ceil_div(tile.row_count, cell_side));
    for (int cell = 0; cell < max_cell_count; ++cell) {
      const auto [row, column] = get_cell_corner(std::min(cell, cell_count_ - 1));
      const Point center = projection::locate_cell(model_, surface_, tile, row, column, cell_side);
      center_x_[cell] = center.x;
      center_y_[cell] = center.y;
      center_z_[cell] = center.z;
    }
    if (!has_offsets) load_offsets();
    tile_.bounds = {get_cell_center(0) + relative_bounds_.center, relative_bounds_.extent};
  }

  [[nodiscard]] const projection::Tile& get_tile() const { return tile_; }
  [[nodiscard]] int get_cell_count() const { return cell_count_; }

  /// Returns whether float32 offsets from the cells' centres meet the accuracy.
  [[nodiscard]] bool is_precise() const { return cell_radius_ <= model_.max_cell_radius; }

  /// Calls `visit(slot, row, column)` for each included pixel, with its indices in the image.
  template <class Visit>
  void for_each_pixel(const Visit& visit) const {
    for (int cell = 0; cell < cell_count_; ++cell) {
      const auto [top, left] = get_cell_corner(cell);
      for (int slot = 0; slot < cell_slots; ++slot) {
        const auto [row, column] = slot_pixels_[slot];
        if (!projection::contains_pixel(surface_, tile_, top + row, left + column)) continue;
        visit(cell * cell_slots + slot, tile_.row + top + row, tile_.column + left + column);
      }
    }
  }

  [[nodiscard]] Point locate_image_pixel(int row, int column) const {
    return projection::locate_pixel(model_, surface_, tile_, row - tile_.row,
                                    column - tile_.column);
  }

  /// Returns the choices for one pulse, whose profile has `bin_count` bins around `node_center`.
  [[nodiscard]] TilePulse plan_pulse(const Antennas& antennas, Point node_center,
                                     int bin_count) const {
    TilePulse pulse{
        projection::find_table_bins(model_, antennas, node_center, tile_.bounds, bin_count)};
    Point gradient;
    double gradient_error = 0;
    const double radius = projection::compute_length(tile_.bounds.extent);
    for (int index = 0; index < model_.antenna_count; ++index) {
      const double range = projection::compute_range(antennas[index], tile_.bounds.center);
      const double inverse_range = 1 / range;
      gradient = gradient + (tile_.bounds.center - antennas[index]) * inverse_range;
      gradient_error += 2 * radius * inverse_range;
      pulse.uses_series[index] = range - radius >= min_series_range_;
    }
    const double half_span = projection::project_extent(gradient, patch_extent_) +
                             gradient_error * projection::compute_length(patch_extent_);
    const double window = 2 * half_span * model_.bins_per_meter + 1.05;
    if (window < lanes && can_permute) {
      pulse.window = window < narrow_window ? narrow_window : lanes;
    }
    return pulse;
  }

  /// Writes the paths for one pulse. Their bins are counted from the first of its table.
  void compute_paths(const Antennas& antennas, Point node_center, int bin_count,
                     const TilePulse& pulse, TilePaths& paths) const {
    PerCell<double> cell_paths{};
    for (int index = 0; index < model_.antenna_count; ++index) {
      const Point antenna = antennas[index];
      Directions directions;
      for (int cell = 0; cell < max_cell_count; ++cell) {
        const Point center = get_cell_center(cell);
        cell_paths[cell] += projection::compute_range_change(antenna, node_center, center);
        const auto [x, y, z, half] = projection::compute_cell_direction(antenna, center);
        directions[0][cell] = x;
        directions[1][cell] = y;
        directions[2][cell] = z;
        directions[3][cell] = half;
      }
      add_antenna_ranges(directions, pulse.uses_series[index], index > 0, paths);
    }
    const int origin_bin = bin_count / 2 - pulse.table_bins.first;
    TESSAR_INDEPENDENT
    for (int cell = 0; cell < max_cell_count; ++cell) {
      const auto [position, cycles] = projection::locate_path(model_, cell_paths[cell], origin_bin);
      paths.cell_bins[cell] = position.bin;
      paths.cell_offsets[cell] = position.offset;
      paths.cell_cycles[cell] = cycles;
    }
  }

 private:
  /// The members of each cell's `CellDirection`.
  using Directions = std::array<PerCell<float>, 4>;

  [[nodiscard]] std::pair<int, int> get_cell_corner(int cell) const {
    return {cell / cell_columns_ * cell_side, cell % cell_columns_ * cell_side};
  }
  [[nodiscard]] TESSAR_INLINE Point get_cell_center(int cell) const {
    return {center_x_[cell], center_y_[cell], center_z_[cell]};
  }

  /// Returns the width of the patch at `point` that spans the fewest bins for the first, the middle
  /// and the last of `pulses`.
  [[nodiscard]] int select_patch_columns(std::span<const Antennas> pulses, Point point) const {
    double row_path = 0;
    double column_path = 0;
    for (const std::size_t pulse : {std::size_t{0}, pulses.size() / 2, pulses.size() - 1}) {
      const auto measure_step = [&](Point step) {
        return std::abs(
            projection::compute_path_change(model_, pulses[pulse], point, point + step));
      };
      row_path = std::max(row_path, measure_step(model_.row_step));
      column_path = std::max(column_path, measure_step(model_.column_step));
    }
    // Doubling the width halves the height.
    int columns = std::max(1, lanes / cell_side);
    while (columns < std::min(lanes, cell_side) &&
           2 * columns * columns * column_path < lanes * row_path) {
      columns *= 2;
    }
    return columns;
  }

  /// Computes all members that do not change when the tile is translated.
  void load_offsets() {
    const int patch_rows = lanes / patch_columns_;
    const int patches_per_row = cell_side / patch_columns_;
    for (int slot = 0; slot < cell_slots; ++slot) {
      slot_pixels_[slot] = {
          slot / lanes / patches_per_row * patch_rows + slot % lanes / patch_columns_,
          slot / lanes % patches_per_row * patch_columns_ + slot % lanes % patch_columns_};
    }
    projection::Bounds tile_bounds;
    patch_extent_ = {};
    for (int cell = 0; cell < cell_count_; ++cell) {
      for (int index = 0; index < cell_patches; ++index) {
        const projection::Bounds bounds = load_patch(cell, index);
        const projection::Box box = bounds.to_box();
        tile_bounds.include_bounds(bounds);
        patch_extent_ = projection::compute_max(patch_extent_, box.extent);
        if constexpr (can_permute) {
          patches_.set_offset(cell * lanes + index, projection::compute_pixel_offset(
                                                        model_, box.center, get_cell_center(cell)));
        }
      }
    }
    relative_bounds_ = tile_bounds.to_box();
    relative_bounds_.center = relative_bounds_.center - get_cell_center(0);
    cell_radius_ = std::sqrt(
        std::ranges::max(std::span(pixels_.squared_length).first(cell_count_ * cell_slots)));
    min_series_range_ = projection::compute_min_series_range(model_, cell_radius_);
  }

  /// Writes the offsets of the pixels of one patch, and returns their bounds.
  projection::Bounds load_patch(int cell, int patch) {
    const auto [top, left] = get_cell_corner(cell);
    // A regular grid's offsets come from its steps alone, so that they are the same for any tile.
    projection::Tile tile = tile_;
    tile.origin = {};
    const Point center = projection::locate_cell(model_, surface_, tile, top, left, cell_side);
    const Point translation = get_cell_center(cell) - center;
    projection::Bounds bounds;
    for (int slot = patch * lanes; slot < (patch + 1) * lanes; ++slot) {
      const auto [row, column] = slot_pixels_[slot];
      const Point pixel =
          projection::locate_pixel(model_, surface_, tile, top + row, left + column);
      pixels_.set_offset(cell * cell_slots + slot,
                         projection::compute_pixel_offset(model_, pixel, center));
      bounds.include_point(pixel + translation);
    }
    return bounds;
  }

  void add_antenna_ranges(const Directions& directions, bool uses_series, bool accumulates,
                          TilePaths& paths) const {
    if (!uses_series) return add_ranges<compute_exact_range<false>>(directions, accumulates, paths);
    if (model_.is_flat) {
      return add_ranges<compute_series_range<true>>(directions, accumulates, paths);
    }
    add_ranges<compute_series_range<false>>(directions, accumulates, paths);
  }

  /// Writes the ranges from one antenna to `paths`, or adds them if `accumulates`.
  template <auto ComputeRange>
  HWY_NOINLINE void add_ranges(const Directions& directions, bool accumulates,
                               TilePaths& paths) const {
    const int cell_count = cell_count_;
    for (int cell = 0; cell < cell_count; ++cell) {
      const CellDirection direction{splat(directions[0][cell]), splat(directions[1][cell]),
                                    splat(directions[2][cell]), splat(directions[3][cell])};
      TESSAR_UNROLL
      for (int patch = 0; patch < cell_patches; ++patch) {
        const int slot = cell * cell_slots + patch * lanes;
        const Real range = ComputeRange(pixels_.load_offsets(slot), direction);
        float* path = &paths.pixels[slot];
        store_real(accumulates ? range + load_real(path) : range, path);
      }
      if constexpr (can_permute) {
        const Real range = ComputeRange(patches_.load_offsets(cell * lanes), direction);
        float* path = &paths.patches[cell * lanes];
        store_real(accumulates ? range + load_real(path) : range, path);
      }
    }
  }

  OffsetArrays<max_slot_count> pixels_{};
  OffsetArrays<max_cell_count * lanes> patches_{};  ///< Of the centres of the patches' bounds.
  const Model& model_;
  SurfaceView surface_;
  projection::Tile tile_;
  int patch_columns_ = 0;
  int cell_columns_ = 0;
  int cell_count_ = 0;
  std::array<std::pair<int, int>, cell_slots> slot_pixels_{};  ///< The row and column in a cell.
  PerCell<double> center_x_{};
  PerCell<double> center_y_{};
  PerCell<double> center_z_{};

  projection::Box relative_bounds_;  ///< Relative to the first cell's centre.
  Point patch_extent_;
  float cell_radius_ = 0;
  float min_series_range_ = 0;
};
