// Benchmarks expressions on arrays in memory against NumPy and its accelerators.
#include <fmt/format.h>

#include <fstream>
#include <random>

#include "bench/raster_tools.hpp"
#include "compute/raster_kernels.hpp"
#include "core/parallel.hpp"
#include "cpu/cpu_backend.hpp"
#include "io/files/paths.hpp"
#include "raster/engine/arrays.hpp"
#include "raster/engine/calculation.hpp"
#include "raster/expr/storage.hpp"

namespace tessar::bench {
namespace {

/// Describes one random input array of a case.
struct ArraySpec {
  std::string name;
  CellFormat format;
  int layers = 1;
  double nodata_fraction = 0;  ///< The fraction of NoData cells: NaN, or 0 in an integer array.
};

/// A Python library to compare with.
struct Peer {
  std::string name;
  std::string expression;  ///< The equivalent in the peer's syntax.
};

/// An expression on arrays in memory, with the peers that can evaluate it.
struct MemoryCase {
  std::string name;
  std::string expression;
  std::vector<ArraySpec> arrays;
  std::vector<Peer> peers;
  Shape shape{4096, 4096};
  Index border = 0;  ///< The width of the edge that is not compared, since peers pad windows.
};

/// Returns random cells for `array`: floating-point values from 0.05 to 2, or integers to 10,000.
AlignedBuffer make_random_cells(const ArraySpec& array, Shape shape, unsigned seed) {
  const Index count = shape.columns * (array.format.complex ? 2 : 1);
  AlignedBuffer cells(array.layers * shape.count_cells() * array.format.get_cell_bytes());
  visit_cell_type(array.format.type, [&]<class T>(T) {
    for_each_row({array.layers * shape.rows, count}, [&](Index row) {
      std::minstd_rand rng(std::hash<std::string>{}(fmt::format("{} {}", seed, row)));
      const auto unit = [&] { return static_cast<double>(rng()) / std::minstd_rand::modulus; };
      for (T& cell : std::span(cells.get_pointer<T>() + row * count, count)) {
        const auto value = static_cast<T>((0.05 + 1.95 * unit()) *
                                          (is_floating_point(array.format.type) ? 1 : 5000));
        cell = unit() < array.nodata_fraction ? std::numeric_limits<T>::quiet_NaN() : value;
      }
    });
  });
  return cells;
}

/// Generates the arrays of one MemoryCase, and times Tessar and each peer on them.
class MemoryBenchmark {
 public:
  MemoryBenchmark(const BenchContext& bench, const MemoryCase& spec)
      : bench_(bench), spec_(spec), directory_(bench.directory) {
    for (const ArraySpec& array : spec.arrays) {
      const AlignedBuffer& cells =
          arrays_.emplace_back(make_random_cells(array, spec.shape, arrays_.size()));
      const auto source = std::make_shared<raster::ArraySource>(spec.shape);
      const Band band{.format = array.format,
                      .nodata = array.nodata_fraction > 0 && !is_floating_point(array.format.type)
                                    ? std::optional<ScalarValue>(0)
                                    : std::nullopt};
      for (int layer = 0; layer < array.layers; ++layer) {
        source->add_band(band, cells.get_pointer<std::byte>() +
                                   layer * spec.shape.count_cells() * band.format.get_cell_bytes());
      }
      bindings_.push_back({array.name, {{source, array.name}}});
    }
  }

  std::vector<Result> measure_all() {
    std::vector<Result> results{measure_tessar(false, reference_)};
    if (AlignedBuffer cells; bench_.gpu != nullptr) {
      results.push_back(measure_tessar(true, cells));
      compare_cells(results.back(), cells);
      results.insert(results.end() - 1, measure_gpu_kernel());
    }
    for (const Peer& peer : spec_.peers) {
      const bool on_gpu = peer.name.starts_with("cupy");
      if (bench_.should_run_peer(peer.name) && (!on_gpu || bench_.gpu != nullptr)) {
        results.push_back(measure_peer(peer, on_gpu));
      }
    }
    return results;
  }

 private:
  [[nodiscard]] std::size_t get_result_bytes() const {
    return spec_.shape.count_cells() * format_.get_cell_bytes();
  }

  /// Times Tessar from parsing to the last output cell, and stores the output in `cells`.
  Result measure_tessar(bool on_gpu, AlignedBuffer& cells) {
    using Kind = runtime::DeviceRequest::Kind;
    runtime::StageExecutor executor({{on_gpu ? Kind::cuda : Kind::cpu}, cpu::make_device()});
    Progress silent_progress;
    Result result{.tool = on_gpu ? "Tessar, cuda, from the host" : "Tessar, cpu", .on_gpu = on_gpu};
    result.compute_seconds = measure_best_time(
        [&] {
          const Stopwatch stopwatch;
          raster::Calculation calculation({{spec_.shape}, {0, 0, spec_.shape}}, bindings_,
                                          {executor, {}, silent_progress});
          const auto values =
              expr::get_values(calculation.get_compiler()
                                   .compile_script(expr::parse_script(spec_.expression))
                                   .layers);
          const expr::Storage storage = expr::plan_storage(calculation.get_graph(), values, {});
          format_ = storage.format;
          if (cells.get_pointer<void>() == nullptr) cells = AlignedBuffer(get_result_bytes());
          raster::ArraySink sink(spec_.shape);
          sink.add_band(format_, cells.get_pointer<void>());
          calculation.run_request({storage.bands, storage.values}, [&](const raster::Pass& pass) {
            pass_ = pass;
            return std::vector<raster::Target>{{&sink, 1}};
          });
          return stopwatch.get_seconds();
        },
        3);
    // Transfers to and from a GPU overlap, so the larger one sets the limit.
    const double all =
        pass_.plan.get_bytes_per_cell() * static_cast<double>(spec_.shape.count_cells());
    const double bytes =
        on_gpu ? std::max<double>(all - get_result_bytes(), get_result_bytes()) : all;
    result.limit_fraction = bytes / result.compute_seconds /
                            (on_gpu ? bench_.gpu_bandwidths.from_host : bench_.cpu_bandwidths.copy);
    return result;
  }

  /// Times one launch of the expression's GPU kernel, on cells that are already in GPU memory.
  Result measure_gpu_kernel() {
    const auto kernel = bench_.gpu->get_raster_kernels().compile_plan(pass_.plan);
    const auto worker = kernel->make_worker(spec_.shape);
    const Window full_extent{0, 0, spec_.shape};
    std::vector<ConstPlaneView> inputs;
    std::vector<AlignedBuffer> planes;
    for (const auto& [source, band] : pass_.inputs) {
      const Plane& plane = pass_.plan.planes[planes.size()];
      const Window region = plane.geometry.get_region(full_extent);
      auto* buffer = planes.emplace_back(region.shape.count_cells() * plane.format.get_cell_bytes())
                         .get_pointer<std::byte>();
      source->read_into_region(full_extent, std::array{BandCells{band, buffer}}, region);
      plane.clear_overhang(full_extent, buffer);
      inputs.push_back({buffer, region.shape.columns * plane.format.get_cell_bytes()});
    }
    const AlignedBuffer cells(get_result_bytes());
    const PlaneView output{cells.get_pointer<std::byte>(),
                           spec_.shape.columns * format_.get_cell_bytes()};
    Progress progress;
    worker->evaluate_window(full_extent, inputs, {&output, 1}, progress);
    Result result{.tool = "Tessar, cuda", .on_gpu = true};
    result.compute_seconds = measure_best_time([&] { return worker->measure_kernel_seconds(); });
    result.limit_fraction = pass_.plan.get_bytes_per_cell() *
                            static_cast<double>(full_extent.shape.count_cells()) /
                            result.compute_seconds / bench_.gpu_bandwidths.copy;
    compare_cells(result, cells);
    return result;
  }

  /// Stores in `result` the relative difference between `cells` and Tessar's CPU result.
  void compare_cells(Result& result, const AlignedBuffer& cells) const {
    Difference difference;
    visit_cell_type(format_.type, [&]<class T>(T) {
      const Index width = spec_.shape.columns * (format_.complex ? 2 : 1);
      for (Index row = spec_.border; row < spec_.shape.rows - spec_.border; ++row) {
        for (Index i = row * width + spec_.border; i < (row + 1) * width - spec_.border; ++i) {
          difference.add_pair(reference_.get_pointer<T>()[i], cells.get_pointer<T>()[i]);
        }
      }
    });
    result.difference = difference.get_relative();
    result.tolerance = format_.type == CellType::f32 ? 2e-6 : 1e-12;
  }

  /// Times `peer` in Python on the same arrays, and compares its output with Tessar's CPU result.
  Result measure_peer(const Peer& peer, bool on_gpu) {
    const std::string output = directory_.get_path() / "result";
    Arguments arguments{peer.name, peer.expression,
                        fmt::format("{}:{}", output, format_.get_name()),
                        std::to_string(spec_.shape.rows)};
    for (std::size_t i = 0; i < arrays_.size(); ++i) {
      const ArraySpec& array = spec_.arrays[i];
      const std::string path = directory_.get_path() / array.name;
      const std::size_t bytes =
          array.layers * spec_.shape.count_cells() * array.format.get_cell_bytes();
      if (!io::exists(path)) io::write_bytes(path, {{arrays_[i].get_pointer<char>(), bytes}});
      arguments.push_back(fmt::format("{}:{}:{}", path, array.format.get_name(), array.layers));
    }
    Result result = run_peer(bench_, "array_expressions.py", arguments);
    result.on_gpu = on_gpu;
    result.command_seconds = result.peak_bytes = 0;
    if (!result.skip_reason.empty()) return result;
    const AlignedBuffer cells(get_result_bytes());
    std::ifstream(output, std::ios::binary)
        .read(cells.get_pointer<char>(), static_cast<std::streamsize>(get_result_bytes()));
    compare_cells(result, cells);
    return result;
  }

  const BenchContext& bench_;
  const MemoryCase& spec_;
  io::TemporaryDirectory directory_;
  std::vector<AlignedBuffer> arrays_;
  std::vector<raster::Binding> bindings_;
  raster::Pass pass_;
  CellFormat format_;
  AlignedBuffer reference_;
};

/// Returns the cases of focal functions.
std::vector<MemoryCase> make_window_specs() {
  const std::vector<ArraySpec> without_nodata{{"a", {CellType::f32}}};
  const std::vector<ArraySpec> with_nodata{{"a", {CellType::f32}, 1, 0.05}};
  std::vector<MemoryCase> all;
  const auto add = [&](const std::string& function, const std::string& shape, int radius,
                       const std::vector<ArraySpec>& arrays, std::vector<Peer> peers) {
    all.push_back({fmt::format("focal-memory-{}-{}{}{}", function, shape, radius,
                               arrays[0].nodata_fraction > 0 ? "-gaps" : ""),
                   fmt::format("focal_{}(a, {}({}))", function, shape, radius),
                   arrays,
                   std::move(peers),
                   {4096, 4096},
                   radius});
  };
  for (const auto& [function, radius, opencv, cupyx] :
       std::initializer_list<std::tuple<const char*, int, const char*, const char*>>{
           {"mean", 1, "blur(a, (3, 3), out)", "uniform_filter(a, 3)"},
           {"mean", 7, "blur(a, (15, 15), out)", "uniform_filter(a, 15)"},
           {"max", 1, "dilate(a, None, out)", "maximum_filter(a, 3)"},
           {"max", 7, "dilate(a, getStructuringElement(MORPH_RECT, (15, 15)), out)",
            "maximum_filter(a, 15)"},
           {"median", 2, "medianBlur(a, 5, out)", "median_filter(a, 5)"}}) {
    add(function, "square", radius, without_nodata,
        {{"cv2", opencv}, {"cupyx.scipy.ndimage", cupyx}});
    add(function, "square", radius, with_nodata, {});
  }
  for (const int radius : {3, 50}) {
    for (const char* function : {"sum", "mean", "std", "min", "max"}) {
      add(function, "square", radius, without_nodata, {});
    }
  }
  for (const int radius : {5, 10, 20, 40}) {
    add("mean", "circle", radius, without_nodata, {});
    add("median", "square", radius, without_nodata, {});
  }
  return all;
}

/// Returns all in-memory cases: cell expressions, stack reductions and focal functions.
std::vector<MemoryCase> make_all_specs() {
  constexpr CellFormat single{CellType::f32};
  const std::vector<ArraySpec> floats{{"a", single}, {"b", single}, {"c", single}};
  const std::vector<ArraySpec> doubles{{"a", {CellType::f64}}, {"b", {CellType::f64}}};
  const std::vector<ArraySpec> complexes{{"a", {CellType::f64, true}},
                                         {"b", {CellType::f64, true}}};
  const std::vector<ArraySpec> integers{{"a", {CellType::i32}}, {"b", {CellType::i32}}};
  const std::vector<ArraySpec> stack{{"s", single, 24, 0.3}};
  // numexpr promotes floating-point literals to float64, so float32 cases use integer literals.
  const auto make_numexpr_spec = [](const char* name, const char* text,
                                    const std::vector<ArraySpec>& arrays,
                                    const char* peer_expression = nullptr) {
    return MemoryCase{fmt::format("calc-memory-{}", name),
                      text,
                      arrays,
                      {{"numexpr", peer_expression != nullptr ? peer_expression : text}}};
  };
  std::vector<MemoryCase> all{
      make_numexpr_spec("linear", "2 * a + 3 * b", floats),
      make_numexpr_spec("evi", "5 * (a - b) / (2 * (a + 6 * b + 7 * c + 1))", floats),
      make_numexpr_spec("polynomial", "0.25 * a ** 3 + 0.75 * a ** 2 - 1.5 * a - 2", doubles),
      make_numexpr_spec("trigonometry", "sin(a) * cos(b) + atan2(a, c)", floats,
                        "sin(a) * cos(b) + arctan2(a, c)"),
      make_numexpr_spec("haversine",
                        "2 * asin(sqrt(sin(a / 4) ** 2 + cos(a / 2) * sin(b / 4) ** 2))", doubles,
                        "2 * arcsin(sqrt(sin(a / 4) ** 2 + cos(a / 2) * sin(b / 4) ** 2))"),
      make_numexpr_spec("decibels", "10 * log10(a) - exp(-b)", floats),
      make_numexpr_spec("where", "where((a > b) & (c < 1), a - b, sqrt(c))", floats),
      make_numexpr_spec("bits", "((a >> 3) & 3 == 1) | (b % 7 == 0)", integers,
                        "(((a >> 3) & 3) == 1) | (b % 7 == 0)"),
      make_numexpr_spec("interferogram", "a * conj(b)", complexes),
      make_numexpr_spec("magnitude", "abs(a / b)", complexes, "real(abs(a / b))"),
      {"calc-memory-ndvi",
       "(a - b) / (a + b)",
       {{"a", {CellType::u16}, 1, 0.1}, {"b", {CellType::u16}, 1, 0.1}},
       {{"numpy",
         "where((a > 0) & (b > 0), (a.astype(float32) - b) / (a.astype(float32) + b), nan)"},
        {"cupy",
         "where((a > 0) & (b > 0), (a.astype(float32) - b) / (a.astype(float32) + b), nan)"}},
       {10980, 10980}},
      {"calc-stack-median",
       "median(s)",
       stack,
       {{"numpy", "nanmedian(s, axis=0)"}, {"bottleneck", "nanmedian(s, axis=0)"}},
       {2048, 4096}},
      {"calc-stack-mean",
       "mean(s)",
       stack,
       {{"numpy", "nanmean(s, axis=0)"},
        {"bottleneck", "nanmean(s, axis=0)"},
        {"cupy", "nanmean(s, axis=0)"}},
       {2048, 4096}}};
  std::ranges::copy(make_window_specs(), std::back_inserter(all));
  return all;
}

}  // namespace

std::vector<Case> make_calc_memory_cases() {
  std::vector<Case> cases;
  for (const MemoryCase& spec : make_all_specs()) {
    const ArraySpec& first = spec.arrays[0];
    cases.push_back(
        {spec.name,
         fmt::format("{}, on {}{} {}", spec.expression,
                     first.layers > 1 ? fmt::format("{} x ", first.layers) : "",
                     spec.shape.to_string(), first.format.get_name()),
         [spec](const BenchContext& bench) { return MemoryBenchmark(bench, spec).measure_all(); }});
  }
  return cases;
}

}  // namespace tessar::bench
