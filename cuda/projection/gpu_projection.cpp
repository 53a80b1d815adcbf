#include "cuda/projection/gpu_projection.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <numbers>
#include <span>
#include <vector>

#include "cuda/projection/entries.hpp"
#include "cuda/runtime/device_array.hpp"

namespace tessar::cuda {
namespace {

using projection::CompressionStep;
using ProfileArray = DeviceArray<projection::Complex>;

/// The number of pixels times pulses after which the host waits, to check for cancellation. An H100
/// takes about 0.1 s for it, and the adjoint about as long for a sixteenth.
constexpr double max_queued_projections = 1e11;

/// The tables of one level of a plan, on the GPU.
struct DeviceLevel {
  DeviceArray<projection::Antennas> pulses;
  DeviceArray<projection::MergeWeights> weights;
  DeviceArray<projection::Node> nodes;
  ProfileArray profiles;
};

class GpuProjectionSteps final : public ProjectionSteps {
 public:
  GpuProjectionSteps(Runtime& runtime, const ProjectionPlan& plan, const ProjectionRegion& region,
                     Progress& progress)
      : runtime_(runtime),
        plan_(plan),
        window_(region.window),
        progress_(progress),
        surface_(runtime, region.surface) {
    for (const ProjectionLevel& level : plan.levels) {
      levels_.push_back(
          {{runtime, level.pulses}, {runtime, level.weights}, {runtime, level.nodes}});
    }
  }

  void begin_image(PlaneView image) override {
    host_image_ = image.device ? PlaneView{} : image;
    image = image.device ? order_with_stream(image) : reserve_plane(image_, window_.shape);
    target_ = make_window_view<projection::Complex>(image, window_.row, window_.column);
    for_each_run(image, window_.shape, [&](Index row, std::size_t bytes) {
      stream_.fill_bytes(image.cells + row * image.row_stride, 0, bytes);
    });
  }

  void finish_image() override {
    if (host_image_.cells != nullptr) download_plane(host_image_, image_, window_.shape);
  }

  void load_image(ConstPlaneView image) override {
    source_ = make_window_view<const projection::Complex>(
        make_resident(image, image_, window_.shape), window_.row, window_.column);
  }

  void compress_pulses(const ProfileSet& root, ConstPlaneView echo, float scale) override {
    projection::CompressionArguments job = make_compression_job(root, scale);
    job.source = make_window_view<const projection::Complex>(
        make_resident(echo, echo_, get_echo_shape(root)), root.pulses.first, 0);
    run_compression(job, CompressionStep::spread, FftDirection::inverse, CompressionStep::extract);
  }

  void expand_pulses(const ProfileSet& root, PlaneView echo, float scale,
                     bool accumulates) override {
    const Shape shape = get_echo_shape(root);
    if (!echo.device && accumulates) make_resident({echo.cells, echo.row_stride}, echo_, shape);
    projection::CompressionArguments job = make_compression_job(root, scale);
    job.target = make_window_view<projection::Complex>(
        echo.device ? order_with_stream(echo) : reserve_plane(echo_, shape), root.pulses.first, 0);
    job.accumulates = accumulates;
    run_compression(job, CompressionStep::insert, FftDirection::forward, CompressionStep::gather);
    if (!echo.device) download_plane(echo, echo_, shape);
  }

  void merge_pulses(const ProfileSet& parents, const ProfileSet& children) override {
    projection::MergeArguments job = make_merge_job(parents, children);
    job.accumulates = parents.pulses.size() < std::ssize(plan_.levels[parents.level].pulses);
    if (job.accumulates && parents.pulses.first == 0) clear_profiles(children);
    stream_.launch(get_merge_kernel(false),
                   {children.nodes.size() * job.count_child_parts(), projection::merge_threads,
                    sizeof(projection::MergeBody::Shared)},
                   job);
    record_merge(parents, children);
  }

  void split_pulses(const ProfileSet& parents, const ProfileSet& children) override {
    projection::MergeArguments job = make_merge_job(parents, children);
    const auto& nodes = plan_.levels[children.level].nodes;
    job.first_parent = nodes[children.nodes.first].parent;
    const int parent_count = nodes[children.nodes.end - 1].parent + 1 - job.first_parent;
    stream_.launch(get_merge_kernel(true),
                   {parent_count * parents.pulses.size() * job.count_parent_parts(),
                    projection::merge_threads, sizeof(projection::SplitBody::Shared)},
                   job);
    record_merge(parents, children);
  }

  void clear_profiles(const ProfileSet& set) override {
    stream_.fill_bytes(reserve_profiles(set), 0, set.count_bins() * sizeof(Sample));
  }

  void read_profiles(const ProfileSet& set, int node, IndexRange pulses,
                     std::span<Sample> bins) override {
    runtime_.download_bytes(bins.data(), reserve_profiles(set) + set.get_offset(node, pulses.first),
                            bins.size_bytes());
  }

  void write_profiles(const ProfileSet& set, int node, IndexRange pulses,
                      std::span<const Sample> bins) override {
    runtime_.upload_bytes(reserve_profiles(set) + set.get_offset(node, pulses.first), bins.data(),
                          bins.size_bytes());
  }

  void add_to_image(const ProfileSet& leaves, IndexRange tiles) override {
    launch_tiles(leaves, tiles, false);
  }

  void sample_image(const ProfileSet& leaves, IndexRange tiles) override {
    clear_profiles(leaves);
    launch_tiles(leaves, tiles, true);
  }

 private:
  [[nodiscard]] Shape get_echo_shape(const ProfileSet& root) const {
    return {root.pulses.size(), std::ssize(plan_.sample_columns)};
  }

  /// Returns the memory of `array` for `count` cells. It keeps its contents unless it must grow.
  projection::Complex* reserve_cells(ProfileArray& array, std::size_t count) {
    if (count > array.size()) {
      array = {};
      array = ProfileArray(runtime_, count);
    }
    return array.data();
  }

  PlaneView reserve_plane(ProfileArray& array, Shape shape) {
    return {reinterpret_cast<std::byte*>(reserve_cells(array, shape.count_cells())),
            shape.columns * Index{sizeof(Sample)}};
  }

  projection::Complex* reserve_profiles(const ProfileSet& set) {
    return reserve_cells(levels_[set.level].profiles, set.count_bins());
  }

  /// Calls `visit(first row, bytes)` for each run of rows of `plane` that is contiguous.
  template <class Plane, class Visit>
  static void for_each_run(const Plane& plane, Shape shape, const Visit& visit) {
    const Index row_bytes = shape.columns * Index{sizeof(Sample)};
    const Index run_rows = plane.row_stride == row_bytes ? shape.rows : 1;
    for (Index row = 0; row < shape.rows; row += run_rows) visit(row, run_rows * row_bytes);
  }

  /// Orders all work of these steps with the stream of `plane`, which is on the GPU, and returns
  /// it.
  template <class Plane>
  Plane order_with_stream(Plane plane) {
    const std::uintptr_t caller = plane.device.value_or(DeviceLocation{}).stream;
    caller_scopes_.try_emplace(caller, stream_, caller);
    return plane;
  }

  /// Returns `plane` if it is on the GPU, and otherwise a copy of it in `array`.
  ConstPlaneView make_resident(ConstPlaneView plane, ProfileArray& array, Shape shape) {
    if (plane.device) return order_with_stream(plane);
    const PlaneView copy = reserve_plane(array, shape);
    for_each_run(plane, shape, [&](Index row, std::size_t bytes) {
      runtime_.upload_bytes(copy.cells + row * copy.row_stride,
                            plane.cells + row * plane.row_stride, bytes);
    });
    return {copy.cells, copy.row_stride};
  }

  void download_plane(PlaneView host, const ProfileArray& array, Shape shape) {
    for_each_run(host, shape, [&](Index row, std::size_t bytes) {
      runtime_.download_bytes(host.cells + row * host.row_stride,
                              array.data() + row * shape.columns, bytes);
    });
  }

  projection::CompressionArguments make_compression_job(const ProfileSet& root, float scale) {
    return {
        .model = plan_.model,
        .spectra = spectra_.data(),
        .coordinates = sample_coordinates_.data(),
        .columns = sample_columns_.data(),
        .sample_count = static_cast<int>(plan_.sample_columns.size()),
        .spectrum_length = plan_.spectrum_length,
        .root = root,
        .profiles = reserve_profiles(root),
        .cells = reserve_cells(spectrum_cells_, Index{root.pulses.size()} * plan_.spectrum_length),
        .scale = scale};
  }

  void run_compression(const projection::CompressionArguments& job, CompressionStep before,
                       FftDirection direction, CompressionStep after) {
    const int pulse_count = job.root.pulses.size();
    const auto launch_step = [&](CompressionStep step) {
      stream_.launch(
          get_compression_kernel(step),
          {pulse_count * job.count_blocks_per_pulse(step), projection::compression_threads}, job);
    };
    launch_step(before);
    runtime_.execute_fft_batch(
        job.cells, {job.spectrum_length, 1, pulse_count, job.spectrum_length}, direction);
    launch_step(after);
  }

  projection::MergeArguments make_merge_job(const ProfileSet& parents, const ProfileSet& children) {
    return {.model = plan_.model,
            .pulses = levels_[parents.level].pulses.data(),
            .weights = levels_[children.level].weights.data(),
            .parent_nodes = levels_[parents.level].nodes.data(),
            .child_nodes = levels_[children.level].nodes.data(),
            .parents = parents,
            .children = children,
            .parent_profiles = reserve_profiles(parents),
            .child_profiles = reserve_profiles(children)};
  }

  /// Returns how many tables fit in shared memory, or 0 if the pixels need float64 ranges.
  [[nodiscard]] int count_tables(std::size_t table_bytes) const {
    // The GPU's sine truncates its argument's product with 1 / 2 pi, which raises the rounding
    // error of the phase by this factor.
    constexpr double sine_error_factor = 1.6;
    if (sine_error_factor * plan_.gpu_cell_radius > plan_.model.max_cell_radius) return 0;
    const auto count_for = [&](int resident_blocks) {
      const std::size_t bytes = runtime_.get_properties().get_shared_budget(resident_blocks);
      const std::size_t count = (bytes - sizeof(projection::TileConstants)) / table_bytes;
      return static_cast<int>(std::min<std::size_t>(count, projection::tile_warps));
    };
    return count_for(2) >= projection::tile_warps / 2 ? count_for(2) : count_for(1);
  }

  void launch_tiles(const ProfileSet& leaves, IndexRange tiles, bool is_adjoint) {
    const projection::Model& model = plan_.model;
    const std::size_t table_bytes =
        projection::count_table_bytes(model.table_degree, plan_.max_table_bins);
    const float min_series_range =
        projection::compute_min_series_range(model, static_cast<float>(plan_.gpu_cell_radius));
    projection::TileArguments job{
        .model = model,
        .pulses = levels_.back().pulses.data(),
        .nodes = levels_.back().nodes.data(),
        .surface = make_surface_view(window_, surface_.data()),
        .leaves = leaves,
        .profiles = reserve_profiles(leaves),
        .target = target_,
        .source = source_,
        .table_bins = plan_.max_table_bins,
        .table_count = count_tables(table_bytes),
        .max_series_curvature = 0.5F / std::max(min_series_range, 1e-6F),
        .bins_per_meter = static_cast<float>(model.bins_per_meter),
        .radians_per_meter = static_cast<float>(2 * std::numbers::pi * model.cycles_per_meter)};
    const bool has_tables = job.table_count > 0;
    const auto kernel =
        has_tables ? get_tile_kernel(model, is_adjoint) : get_pixel_kernel(is_adjoint);
    const std::size_t shared_bytes =
        has_tables ? sizeof(projection::TileConstants) + job.table_count * table_bytes : 0;
    const double tile_work = (is_adjoint || !has_tables ? 16.0 : 1.0) * leaves.pulses.size() *
                             projection::gpu_tile_side * projection::gpu_tile_side;
    const auto max_blocks = static_cast<int>(max_queued_projections / tile_work) + 1;
    for (int first = tiles.first; first < tiles.end; first += max_blocks) {
      const int count = std::min(max_blocks, tiles.end - first);
      job.tiles = tiles_.data() + first;
      stream_.launch(kernel, {count, projection::tile_threads, shared_bytes}, job);
      record_work(count * tile_work);
    }
  }

  void record_merge(const ProfileSet& parents, const ProfileSet& children) {
    record_work(4.0 * children.nodes.size() * parents.pulses.size() * children.bin_count);
  }

  /// Adds queued work, in pixels times pulses, and checks for cancellation.
  void record_work(double projections) {
    queued_projections_ += projections;
    if (queued_projections_ >= max_queued_projections) {
      stream_.wait_until_idle();
      queued_projections_ = 0;
    }
    progress_.report_progress(0);
  }

  Runtime& runtime_;
  Stream& stream_ = runtime_.get_stream();
  const ProjectionPlan& plan_;
  Window window_;
  Progress& progress_;
  std::map<std::uintptr_t, CallerStreamScope> caller_scopes_;
  double queued_projections_ = 0;

  DeviceArray<projection::SurfacePixel> surface_;
  DeviceArray<projection::PulseSpectrum> spectra_{runtime_, plan_.spectra};
  DeviceArray<double> sample_coordinates_{runtime_, plan_.sample_coordinates};
  DeviceArray<int> sample_columns_{runtime_, plan_.sample_columns};
  DeviceArray<projection::Tile> tiles_{runtime_, plan_.tiles};
  std::vector<DeviceLevel> levels_;

  ProfileArray spectrum_cells_;
  ProfileArray echo_;   ///< A block of a host echo.
  ProfileArray image_;  ///< The region of a host image.
  PlaneView host_image_;
  projection::WindowView<projection::Complex> target_;
  projection::WindowView<const projection::Complex> source_;
};

}  // namespace

ProjectionTuning GpuProjectionKernels::get_tuning() const {
  return {.tile_side = projection::gpu_tile_side,
          .patch_shape = {4, 4},
          .table_entry_cost = 2.5,
          .pulse_block_size = 2048,
          .batch_bytes = 1 << 30,
          .memory_bytes = static_cast<double>(runtime_.get_properties().memory_bytes) / 2};
}

std::unique_ptr<ProjectionSteps> GpuProjectionKernels::make_steps(const ProjectionPlan& plan,
                                                                  const ProjectionRegion& region,
                                                                  Progress& progress) {
  return std::make_unique<GpuProjectionSteps>(runtime_, plan, region, progress);
}

}  // namespace tessar::cuda
