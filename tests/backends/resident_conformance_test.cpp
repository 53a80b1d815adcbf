// Tests expressions on arrays in GPU memory: their results against the CPU's and, in the emulator,
// the traffic of a repeated call.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "cuda/gpu_device.hpp"
#include "cuda/runtime/nvrtc.hpp"
#include "emulator/emulated_runtime.hpp"
#include "emulator/generated_kernels.hpp"
#include "io/gdal/inputs.hpp"
#include "options/raster/raster_options.hpp"
#include "raster/commands/compiled_expression.hpp"
#include "support/each_backend.hpp"

namespace tessar::resident_test {
namespace {

using emulator::Traffic;

/// How the cells of the input arrays are arranged in memory.
enum class Layout : std::uint8_t {
  contiguous,
  padded,
  misaligned,
  transposed,
  reversed,
  broadcast
};

/// An expression, and the arrays and options that it is evaluated with.
struct Call {
  std::string expression;
  Layout layout = Layout::contiguous;
  Shape shape{21, 44};
  std::map<std::string, std::string> options;
  std::string crs = "EPSG:32633";
};

/// The inputs of the expressions. `p` is a radar power, `k` has classes, and `s` and `t` are
/// stacks.
const std::vector<calc::ArrayInput>& get_inputs() {
  using enum CellType;
  static const std::vector<calc::ArrayInput> inputs{
      {"a", {f32}}, {"p", {f32}},       {"d", {f64}},           {"k", {u8}},
      {"n", {i16}}, {"z", {f32, true}}, {"s", {f32}, false, 6}, {"t", {u8}, false, 70}};
  return inputs;
}

/// Returns seeded random memory for `cell_count` cells of `input`. A tenth of the floats are NaN.
std::vector<std::byte> make_random_cells(const calc::ArrayInput& input, Index cell_count,
                                         int seed) {
  std::mt19937 rng(seed + input.name[0]);
  const CellType type = input.format.type;
  std::vector<std::byte> bytes(cell_count * input.format.get_cell_bytes());
  for (std::size_t offset = 0; offset < bytes.size(); offset += get_type_size(type)) {
    double value = std::uniform_real_distribution(input.name == "p" ? 0.1 : -40.0, 100.0)(rng);
    if (!is_floating_point(type)) value = type == CellType::u8 ? rng() % 3 : std::floor(value);
    if (is_floating_point(type) && rng() % 10 == 0) value = std::nan("");
    const std::uint64_t bits = encode_cell(type, value);
    std::memcpy(&bytes[offset], &bits, get_type_size(type));
  }
  return bytes;
}

/// Returns the cells from one layer to the next, which suffice for every layout.
Index count_layer_cells(Shape shape) { return (shape.rows + 1) * (shape.columns + 8); }

/// Returns the strides of an array of `call` in `memory`.
calc::LayerStrides arrange_array(const std::byte* memory, const Call& call, Index cell_bytes) {
  const auto [rows, columns] = call.shape;
  const auto make = [&](Index first, Index row_step, Index column_step) {
    return calc::LayerStrides{
        {memory + first * cell_bytes, row_step * cell_bytes, column_step * cell_bytes},
        count_layer_cells(call.shape) * cell_bytes};
  };
  switch (call.layout) {
    case Layout::contiguous:
      return make(0, columns, 1);
    case Layout::padded:
      return make(0, (columns / 8 + 1) * 8, 1);
    case Layout::misaligned:
      return make(1, columns + 3, 1);
    case Layout::transposed:
      return make(0, 1, rows);
    case Layout::reversed:
      return make(rows * columns - 1, -columns, -1);
    default:
      return make(0, 0, 1);
  }
}

/// A call that is compiled for one device, with host memory for its result.
class CompiledCall {
 public:
  CompiledCall(const Call& call, const char* device, runtime::GpuDriver driver = {})
      : arrays({call.shape, Transform{{5e5, 10, 0, 5e6, 0, -10}}, geo::parse_crs(call.crs)},
               get_inputs()),
        expression(make_options(call, device), calc::CompiledExpression::NodataMode::nan, progress,
                   std::move(driver)) {}

  /// Returns the result's cells as doubles. A complex cell has two.
  [[nodiscard]] std::vector<double> decode_cells() const {
    const CellType type = expression.get_result().format.type;
    std::vector<double> values;
    for (std::size_t offset = 0; offset < cells.size(); offset += get_type_size(type)) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, &cells[offset], get_type_size(type));
      values.push_back(static_cast<double>(decode_cell(type, bits)));
    }
    return values;
  }

  Progress progress;
  calc::ArrayInputs arrays;
  calc::CompiledExpression expression;
  std::vector<std::byte> mask = std::vector<std::byte>(
      expression.get_result().grid.shape.count_cells() * expression.get_result().dates.size());
  std::vector<std::byte> cells =
      std::vector<std::byte>(mask.size() * expression.get_result().format.get_cell_bytes());

 private:
  [[nodiscard]] calc::CalcOptions make_options(const Call& call, const char* device) const {
    calc::CalcOptions result;
    result.expressions = {call.expression};
    options::OptionTable table(options::add_calc_options, result);
    table.set_value("device", device);
    for (const auto& [name, value] : call.options) table.set_value(name, value);
    table.finish_parsing();
    arrays.bind_inputs(result);
    return result;
  }
};

void expect_equal_cells(const std::vector<double>& actual, const std::vector<double>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    ASSERT_NEAR(actual[i], expected[i], 1e-4 + 1e-5 * std::abs(expected[i])) << "cell " << i;
  }
}

/// Runs on an emulated GPU and on a real one. Only the emulator counts traffic.
class GpuArrays : public EachBackend {
 protected:
  /// Evaluates `call` twice with different cells, and compares the second result with the CPU's.
  /// Returns the traffic of the second call, after checking the limits that hold for every
  /// function.
  Traffic check_call(const Call& call) {
    SCOPED_TRACE(fmt::format("{} in layout {}", call.expression, std::to_underlying(call.layout)));
    CompiledCall on_cpu(call, "cpu");
    CompiledCall on_gpu(call, "cuda:0", make_driver());
    if (!on_gpu.expression.compile_for_gpu_arrays()) {
      ADD_FAILURE() << "the expression needs the host";
      return {};
    }
    GpuMemory& memory = *get_device().get_gpu_memory();
    const auto cells = memory.allocate_bytes(on_gpu.cells.size());
    const auto mask = memory.allocate_bytes(on_gpu.mask.size());
    const auto names = expr::parse_script(call.expression).find_free_names();
    Traffic traffic;
    for (const int seed : {1, 2}) {
      std::vector<std::vector<std::byte>> host_memory;
      std::vector<std::shared_ptr<std::byte>> device_memory;
      std::vector<calc::LayerStrides> host_arrays;
      std::vector<calc::LayerStrides> device_arrays;
      for (const calc::ArrayInput& input : get_inputs()) {
        const bool is_used = std::ranges::contains(names, input.name);
        const Index cell_count =
            is_used ? std::max<Index>(1, input.layers) * count_layer_cells(call.shape) : 1;
        const auto& host = host_memory.emplace_back(make_random_cells(input, cell_count, seed));
        std::byte* device = device_memory.emplace_back(memory.allocate_bytes(host.size())).get();
        queue_upload(device, host);
        host_arrays.push_back(arrange_array(host.data(), call, input.format.get_cell_bytes()));
        device_arrays.push_back(arrange_array(device, call, input.format.get_cell_bytes()));
      }
      on_gpu.arrays.set_arrays(device_arrays, {0, 0, call.shape}, DeviceLocation{});
      traffic = emulator::count_traffic(
          [&] { on_gpu.expression.evaluate_on_gpu(cells.get(), mask.get(), 0, on_gpu.progress); });
      memory.copy_bytes(on_gpu.cells.data(), cells.get(), on_gpu.cells.size());
      on_cpu.arrays.set_arrays(host_arrays, {0, 0, call.shape});
      if (seed == 2) {
        on_cpu.expression.evaluate_into(on_cpu.cells.data(), on_cpu.mask.data(), on_cpu.progress);
      }
    }
    expect_equal_cells(on_gpu.decode_cells(), on_cpu.decode_cells());
    // The arrays of these tests are small, so the limit is far below the 64 KiB that any call may
    // use.
    EXPECT_LE(traffic.bytes_to_device + traffic.bytes_to_host, 512U);
    EXPECT_EQ(traffic.bytes_within_device, 0U);
    EXPECT_EQ(traffic.allocations + traffic.pinnings + traffic.compilations, 0U);
    EXPECT_LE(traffic.waits, 1U);
    return traffic;
  }

  /// Calls `check_call` on a small and a larger array, and expects `launch_count` for both, or else
  /// equal counts.
  void check_launches(const std::string& expression, std::optional<std::size_t> launch_count = {}) {
    const Traffic small = check_call({expression, Layout::transposed, {9, 12}});
    const Traffic large = check_call({expression, Layout::contiguous, {37, 68}});
    if (!is_emulated()) return;
    EXPECT_EQ(small.launches, large.launches) << expression;
    EXPECT_EQ(large.launches, launch_count.value_or(small.launches)) << expression;
  }

  /// Returns the message of the Error that `expression` throws on GPU arrays.
  std::string find_error_message(const std::string& expression) {
    try {
      check_call({expression});
    } catch (const Error& error) {
      get_device().get_gpu_memory()->wait_until_idle();
      return error.what();
    }
    return "no error";
  }

  [[nodiscard]] static bool is_emulated() { return GetParam() != "gpu"; }

  [[nodiscard]] runtime::GpuDriver make_driver() const {
    if (!is_emulated()) return {};
    return {[gpu = emulated_gpu](int /*ordinal*/) {
      return cuda::make_device(emulator::make_runtime(gpu, emulator::Order::descending));
    }};
  }

  cuda::DeviceProperties emulated_gpu = emulator::get_large_gpu();

 private:
  /// Copies `host` to `device`. The emulator defers that, so a call that ignores its stream fails.
  void queue_upload(std::byte* device, const std::vector<std::byte>& host) {
    if (!is_emulated()) {
      return get_device().get_gpu_memory()->copy_bytes(device, host.data(), host.size());
    }
    emulator::queue_on_default_stream([=] { std::ranges::copy(host, device); });
  }
};

INSTANTIATE_TEST_SUITE_P(, GpuArrays, testing::Values("emulated_large", "gpu"),
                         [](const auto& test) { return test.param; });

TEST_P(GpuArrays, AreUsedInPlaceWithAnyStrides) {
  using enum Layout;
  for (const char* expression :
       {"a * 2 + d - k", "z * conj(z) + n + row() - col()", "slope(n) + shift(a, -2, 7)",
        "sqrt(focal_max(p * 2, square(2))) - a"}) {
    for (const Layout layout : {contiguous, padded, misaligned, transposed, reversed, broadcast}) {
      for (const Shape shape : {Shape{21, 44}, Shape{3, 301}}) {
        check_call({expression, layout, shape});
      }
    }
    check_call({expression, padded, {21, 44}, {{"window", "5,3,30,11"}}});
  }
}

TEST_P(GpuArrays, CellOpsAndStacksTakeOneLaunch) {
  for (const char* expression : {"a * 2 + d - k", "where(k > 1, sin(a) * p, exp(-p)) + db(z)",
                                 "[mean(s), median(s), percentile(s, 90), std(s)]", "sum(t)"}) {
    check_launches(expression, 1);
  }
  const Traffic traffic = check_call(
      {"temporal_mean(s, '2 days')", Layout::reversed, {21, 44}, {{"times", "s=2024-01-01/1day"}}});
  EXPECT_EQ(traffic.launches, is_emulated() ? 1U : 0U);
  EXPECT_EQ(check_call({"k > 1"}).waits, 0U);
}

TEST_P(GpuArrays, CellOpsAreFusedIntoWindows) {
  for (const char* expression :
       {"sqrt(focal_max(p * 2, square(2))) - a", "db(focal_mean(abs(z) ** 2))", "hillshade(n)"}) {
    check_launches(expression, 1);
  }
}

TEST_P(GpuArrays, WindowsTakeOneLaunch) {
  for (const char* expression :
       {"focal_min(a)", "focal_count(a)", "focal_std(a, circle(3))", "focal_median(a)",
        "focal_percentile(a, 30, square(5))", "focal_mode(k, square(2))",
        "focal_variety(k, square(3))", "gaussian(a, 2)", "convolve(a, 'sobel_x')",
        "[slope(a), aspect(a), curvature(a), tri(a), tpi(a), shift(a, 3, -2)]"}) {
    check_launches(expression, 1);
  }
}

TEST_P(GpuArrays, CompositeAndLargeWindowsTakeAFixedNumberOfLaunches) {
  check_launches("focal_sum(a, square(50))", 4);
  check_launches("coherence(z, z + 1)", 4);
  check_launches("roughness(a)", 2);
  for (const char* expression : {"focal_moran(a)", "lee(p)", "refined_lee(p)", "frost(p)",
                                 "gamma_map(p)", "multilook(p, 2, 3)"}) {
    check_launches(expression);
  }
}

TEST_P(GpuArrays, WindowsAreSplitIfTheirIntermediatesDoNotFit) {
  const Call call{"shift(focal_max(a), 1, -1)", Layout::contiguous, {300, 260}};
  const std::size_t launch_count = check_call(call).launches;
  emulated_gpu.memory_bytes = 8 * 200'000;
  EXPECT_EQ(check_call(call).launches, 2 * launch_count);
}

TEST_P(GpuArrays, StatisticsStayOnTheDevice) {
  const char* all_statistics =
      "[global_count(a), global_sum(a), global_min(a), global_max(a), global_std(a), "
      "global_otsu(a), "
      "global_percentile(a, 0), global_percentile(a, 37), global_percentile(a, 100)]";
  for (const char* expression :
       {"a - global_mean(a)", all_statistics,
        "[global_percentile(d, 50), global_otsu(n), global_mean(a - global_min(a))]",
        "v = focal_median(a); v > global_otsu(v)",
        "global_percentile(where(a > 999, a, nodata), 50)"}) {
    check_call({expression, Layout::reversed, {21, 148}});
  }
#ifdef TESSAR_HAS_NVRTC
  // The last lines of a source name its device function, and one kernel of each is compiled.
  std::set<std::string> calls;
  for (const std::string& source : emulator::list_built_sources()) {
    const std::size_t call = source.rfind("statistics::");
    if (call == std::string::npos || !calls.insert(source.substr(call)).second) continue;
    EXPECT_TRUE(cuda::compile_cubin(source, 90).starts_with("\177ELF"));
  }
#endif
}

TEST_P(GpuArrays, ZonesAndPatchesStayOnTheDevice) {
  check_call(
      {"[zonal_mean(a, k), zonal_sum(a, n), zonal_product(d / 50, n), zonal_min(a, n), "
       "zonal_max(a, k), "
       "zonal_median(d, k), zonal_percentile(a, n, 30), zonal_variance(a, k, 1), zonal_std(a, n), "
       "zonal_count(a, floor(d / 30)), zonal_variety(n, k), zonal_majority(n, k), "
       "zonal_minority(k, n), "
       "zonal_percentage(n, k), zonal_mean(a, a * 0)]",
       Layout::transposed,
       {31, 44}});
  for (const Shape shape : {Shape{41, 77}, Shape{70, 3}}) {
    check_call({"[patch_size(k), patch_size(k, 4), patch_size(a > 0), patch_size(a > 0, 4)]",
                Layout::contiguous, shape});
  }
}

TEST_P(GpuArrays, DistancesStayOnTheDevice) {
  for (const Shape shape : {Shape{21, 300}, Shape{270, 5}}) {
    for (const char* crs : {"EPSG:32633", "EPSG:3857"}) {
      check_call(
          {"[distance(a > 99), distance(a > 99, 2900), distance(a > 97, 50), "
           "buffer(a > 98, '4 cells'), distance(a > 999)]",
           Layout::transposed,
           shape,
           {},
           crs});
    }
  }
#ifdef TESSAR_HAS_NVRTC
  const std::vector<std::string> sources = emulator::list_built_sources();
  const auto filter = std::ranges::find_if(
      sources, [](const std::string& source) { return source.contains("compute_distances"); });
  if (is_emulated()) {
    ASSERT_NE(filter, sources.end());
    EXPECT_TRUE(cuda::compile_cubin(*filter, 90).starts_with("\177ELF"));
  }
#endif
}

TEST_P(GpuArrays, WideGaussiansStoreTheirIntermediatesOnTheDevice) {
  check_call({"gaussian(a, 200)", Layout::reversed, {21, 44}});
}

TEST_P(GpuArrays, ErrorsAreReportedAfterTheLastKernel) {
  EXPECT_TRUE(find_error_message("lee(-p)").contains("suggests dB"));
  EXPECT_TRUE(find_error_message("global_otsu(where(k > 1, inf, a))").contains("finite cells"));
  EXPECT_TRUE(find_error_message("exp(a)").contains("overflows float32"));
}

TEST_P(GpuArrays, HydrologyNeedsTheHost) {
  EXPECT_FALSE(
      CompiledCall({"fill(a) + 1"}, "cuda:0", make_driver()).expression.compile_for_gpu_arrays());
}

}  // namespace
}  // namespace tessar::resident_test
