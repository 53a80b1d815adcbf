// The libFuzzer entry point for the parser that $TESSAR_FUZZ names. A parser may reject its input
// with an Error, and must not crash, hang or throw anything else.
#include <cstdlib>
#include <functional>
#include <map>
#include <vector>

#include "core/error.hpp"
#include "core/payload.hpp"
#include "io/arrays/array_file.hpp"
#include "io/files/paths.hpp"
#include "io/stac/collection.hpp"
#include "io/tables/dates.hpp"
#include "io/tables/gauge_table.hpp"
#include "raster/blocks/manifest.hpp"
#include "raster/catalogue/region.hpp"
#include "raster/commands/compiled_expression.hpp"
#include "raster/commands/point_table.hpp"
#include "raster/view/request_handler.hpp"
#include "sar/readers/cphd_file.hpp"
#include "sar/readers/echo_files.hpp"
#include "sar/readers/file_order.hpp"

namespace tessar {
namespace {

std::string write_temporary_file(const char* name, std::string_view bytes) {
  static const io::TemporaryDirectory directory;
  io::write_bytes(directory.get_path() / name, {bytes});
  return directory.get_path() / name;
}

/// Returns options that bind the layer `a` and the stack `s`.
calc::CalcOptions make_small_inputs() {
  static const std::vector<float> cells(6 * 8 * 3, 2);
  const Grid grid{{6, 8}, Transform{{5e5, 10, 0, 5e6, 0, -10}}};
  const calc::ArrayInputs arrays(grid, {{"a", {CellType::u8}}, {"s", {CellType::f32}, false, 3}});
  const auto* first = reinterpret_cast<const std::byte*>(cells.data());
  arrays.set_arrays(
      std::array{calc::LayerStrides{{first, 8, 1}}, calc::LayerStrides{{first, 32, 4}, 192}},
      grid.get_full_extent());
  calc::CalcOptions options;
  arrays.bind_inputs(options);
  return options;
}

/// Compiles `text` as a raster-calc expression, and evaluates it on small arrays.
void run_expression(const std::string& text, Progress& progress) {
  calc::CalcOptions options = make_small_inputs();
  options.expressions = {text};
  options.forbid_file_names = true;
  calc::CompiledExpression formula(options, calc::CompiledExpression::NodataMode::mask, progress);
  const calc::CompiledExpression::ResultInfo& result = formula.get_result();
  const auto cells = result.grid.shape.count_cells() * result.dates.size();
  std::vector<std::byte> values(cells * result.format.get_cell_bytes());
  std::vector<std::byte> mask(cells);
  // Large windows are skipped because they are slow.
  if (!result.radius || result.radius->count_cells() < 100) {
    formula.evaluate_into(values.data(), mask.data(), progress);
  }
}

/// Passes text of the form "ENDPOINT JSON" to the web map's request handler.
void run_request(const std::string& text, Progress& progress) {
  static const view::ViewOptions options{.calc = make_small_inputs()};
  static view::RequestHandler handler(options, progress);
  const std::size_t space = std::min(text.find(' '), text.size());
  if (text.starts_with("run")) return;  // The job would outlive this call.
  try {
    handler.handle_request(text.substr(0, space), runtime::Json::parse(text.substr(space)),
                           progress);
  } catch (const runtime::Json::exception&) {
    throw Error("the server refuses these");
  }
}

/// Reads `text` as a CSV table of points, and discards the points.
void run_point_reader(const std::string& text, Progress& progress) {
  const std::string path = write_temporary_file("points.csv", text);
  const calc::IndexOptions options;
  const auto reader = calc::open_point_table(path, options, progress);
  if (reader) reader([](catalogue::PointBatch&) {});
}

/// Returns the JSON `manifest` with a recomputed checksum, so that the parser reads beyond that.
std::string update_checksum(const std::string& manifest) {
  auto tree = nlohmann::json::parse(manifest, nullptr, false);
  if (!tree.is_object() || tree.erase("checksum") == 0) return manifest;
  tree["checksum"] = blocks::format_hex(compute_hash(tree.dump()));
  return tree.dump();
}

/// Writes `bytes` to the temporary file `name`, and reads that file as a matrix.
void run_matrix_reader(const char* name, const std::string& bytes) {
  io::read_array(write_temporary_file(name, bytes), io::ArrayKind::matrix, MemoryLimit(1 << 26));
}

/// Writes `bytes` to the temporary file `name`, and reads `variable` in it as an echo.
void run_echo_reader(const char* name, const std::string& bytes, const std::string& variable,
                     Progress& progress) {
  const sar::EchoOptions options{.files = {write_temporary_file(name, bytes)},
                                 .variable = variable};
  sar::read_echo_files(options, MemoryLimit(1 << 26), progress);
}

/// Uses `text` as the variable to select in a file of three axes, and as two file names to sort.
void run_name_parsers(const std::string& text, Progress& progress) {
  sar::sort_numbered_files({text.substr(0, text.size() / 2), text.substr(text.size() / 2)});
  const std::string header = "{'descr': '<c8', 'fortran_order': True, 'shape': (2, 3, 4), }";
  run_echo_reader("cube.npy",
                  std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) + '\0' +
                      header + std::string(192, ' '),
                  text, progress);
}

/// Reads `bytes` as a CPHD file, including its last pulse.
void run_cphd_reader(const std::string& bytes, Progress& progress) {
  sar::CphdFile file(write_temporary_file("a.cphd", bytes), "", false, MemoryLimit(1 << 26),
                     progress);
  const Shape shape = file.get_geometry().get_echo_shape();
  std::vector<Sample> samples(shape.columns);
  file.read_pulses(shape.rows - 1, samples);
}

/// Reads `text` as the STAC document at a URL, and at each URL that it links to. Nothing is
/// requested. Aborts if an asset is not at a URL.
void run_stac_reader(const std::string& text, Progress& progress) {
  int document_count = 0;
  const auto load_document = [&](const std::string& location) {
    if (!io::is_http_url(location)) std::abort();
    if (++document_count > 10) throw IoError("no such document");
    return text;
  };
  const stac::Collection collection =
      stac::read_collection("http://stac.invalid/a/b.json", {"", "red"}, load_document, progress);
  for (const auto& [name, assets] : collection.assets) {
    for (const stac::Asset& asset : assets) {
      if (!asset.path.starts_with("/vsicurl/http")) std::abort();
    }
  }
}

/// Passes `text` to the parser that $TESSAR_FUZZ names.
void run_parser(const std::string& text) {
  using Text = const std::string&;
  static const std::map<std::string, std::function<void(Text, Progress&)>> parsers{
      {"expression", run_expression},
      {"request", run_request},
      {"points", run_point_reader},
      {"npy", [](Text bytes, Progress&) { run_matrix_reader("a.npy", "\x93NUMPY" + bytes); }},
      {"csv", [](Text bytes, Progress&) { run_matrix_reader("a.csv", bytes); }},
      {"touchstone",
       [](Text bytes, Progress& progress) { run_echo_reader("a.s2p", bytes, "S21", progress); }},
      {"sweep",
       [](Text bytes, Progress& progress) { run_echo_reader("a.csv", bytes, "", progress); }},
      {"names", run_name_parsers},
      {"cphd", run_cphd_reader},
      {"stac", run_stac_reader},
      {"gauge",
       [](Text bytes, Progress&) { io::read_gauge(write_temporary_file("gauge.csv", bytes), {}); }},
      {"dates",
       [](Text bytes, Progress&) { io::read_date_list(write_temporary_file("dates.csv", bytes)); }},
      {"manifest",
       [](Text bytes, Progress&) { blocks::Manifest::parse_json(update_checksum(bytes)); }},
      {"polygon", [](Text bytes, Progress&) { catalogue::parse_polygons(bytes); }}};
  static const char* const name = std::getenv("TESSAR_FUZZ");  // NOLINT(concurrency-mt-unsafe)
  static Progress silent;
  try {
    parsers.at(name != nullptr ? name : "expression")(text, silent);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): rejecting the input is valid
  }
}

}  // namespace
}  // namespace tessar

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  tessar::run_parser({bytes, size});
  return 0;
}
