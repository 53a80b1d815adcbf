#include "support/cells.hpp"

#include <algorithm>
#include <cmath>

#include "raster/engine/arrays.hpp"
#include "raster/expr/storage.hpp"

namespace tessar {
namespace {

ScalarValue decode_cell(const std::vector<std::byte>& bytes, CellType type, std::size_t index) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, bytes.data() + index * get_type_size(type), get_type_size(type));
  return decode_cell(type, bits);
}

/// Decodes an output band's bytes into cells. Its NoData value, or a 0 in `mask`, gives NoData.
ComputedBand decode_result(const expr::Storage& storage, const std::vector<std::byte>& cells,
                           const std::vector<std::byte>* mask) {
  ComputedBand result{storage.format};
  const std::size_t parts = storage.format.complex ? 2 : 1;
  for (std::size_t i = 0; i < cells.size() / get_type_size(storage.format.type); ++i) {
    const ScalarValue value = decode_cell(cells, storage.format.type, i);
    // A NaN counts as NoData only if the output declares NoData, so that a stray one fails the
    // test.
    const bool is_nodata = (storage.nodata && (value == storage.nodata || std::isnan(value))) ||
                           (mask != nullptr && (*mask)[i / parts] == std::byte{});
    (i % parts == 0 ? result.cells : result.imaginary).push_back(is_nodata ? Cell{} : value);
  }
  return result;
}

}  // namespace

void ExpressionHarness::add_layer(const std::string& name, CellFormat format, const Cells& cells,
                                  Cell nodata, std::optional<Date> date) {
  std::vector<std::byte>& bytes = stored_.emplace_back(cells.size() * get_type_size(format.type));
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::uint64_t bits =
        encode_cell(format.type, cells[i].value_or(nodata.value_or(expr::not_a_number)));
    std::memcpy(bytes.data() + i * get_type_size(format.type), &bits, get_type_size(format.type));
  }
  const auto source = std::make_shared<raster::ArraySource>(shape_);
  source->add_band({.format = format, .nodata = nodata}, bytes.data());
  if (bindings_.empty() || bindings_.back().name != name) bindings_.push_back({name});
  bindings_.back().files.push_back({source, name, {date}});
}

std::vector<ComputedBand> ExpressionHarness::evaluate_expressions(
    std::unique_ptr<Device> device, const std::vector<std::string>& expressions) {
  runtime::StageExecutor executor({{runtime::DeviceRequest::Kind::cpu}, std::move(device)});
  return evaluate_expressions(executor, expressions);
}

std::vector<ComputedBand> ExpressionHarness::evaluate_expressions(
    runtime::StageExecutor& executor, const std::vector<std::string>& expressions) {
  for (const raster::Binding& binding : bindings_) {
    for (const raster::BoundFile& file : binding.files) file.source->blocks = blocks;
  }
  Progress silent;
  raster::Calculation calculation({{shape_, Transform{}}, {0, 0, shape_}}, bindings_,
                                  {executor, memory, progress != nullptr ? *progress : silent});
  raster::PassRequest request;
  std::vector<expr::Storage> storages;
  for (const std::string& text : expressions) {
    const auto values = expr::get_values(
        calculation.get_compiler().compile_script(expr::parse_script(text)).layers);
    const expr::Storage& storage =
        storages.emplace_back(expr::plan_storage(calculation.get_graph(), values, {}));
    request.outputs.push_back(storage.bands[0]);
    request.checked_values.push_back(storage.values[0]);
    if (!storage.masks.empty()) request.outputs.push_back({storage.masks[0]});
  }
  std::vector<std::vector<std::byte>> planes;
  std::optional<raster::ArraySink> sink;
  Shape shape;
  calculation.run_request(request, [&](const raster::Pass& pass) {
    plan = pass.plan;
    tiling = pass.tiling;
    shape = pass.tiling.area.shape;
    sink.emplace(shape);
    planes.clear();
    for (const auto& [format, geometry] : plan.get_outputs()) {
      sink->add_band(format,
                     planes.emplace_back(shape.count_cells() * format.get_cell_bytes()).data());
    }
    return std::vector<raster::Target>{{&*sink, planes.size()}};
  });
  exception_counts = calculation.get_exception_counts();

  std::vector<ComputedBand> results;
  auto plane = planes.begin();
  for (const expr::Storage& storage : storages) {
    const auto& cells = *plane++;
    const auto* mask = storage.masks.empty() ? nullptr : &*plane++;
    results.push_back(decode_result(storage, cells, mask));
  }
  return results;
}

}  // namespace tessar
