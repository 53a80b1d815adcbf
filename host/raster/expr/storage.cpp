// The rules for the stored type and the NoData value.
#include "raster/expr/storage.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "raster/expr/expression.hpp"

namespace tessar::expr {
namespace {

using enum CellType;

constexpr ScalarValue max_float16 = 65504;

/// Returns the type to which the script explicitly cast all `bands`, if there is one.
std::optional<CellType> get_cast_type(const Graph& graph, Values bands) {
  const auto fixed = merge_metadata(graph, bands).cast_type;
  return fixed && is_floating_point(*fixed) == has_float(graph, bands) ? fixed : std::nullopt;
}

/// Returns the narrowest type that holds every result and the user's NoData value.
CellType select_storage_type(const Graph& graph, Values bands, std::optional<ScalarValue> nodata) {
  const auto holds_nodata = [&](CellType type) {
    return !nodata || try_convert_value(type, *nodata);
  };
  if (const auto fixed = get_cast_type(graph, bands); fixed && holds_nodata(*fixed)) return *fixed;
  if (!has_float(graph, bands)) {
    // Few programs read Int8, so it is chosen only if the source band is Int8.
    const Band* source = merge_metadata(graph, bands).band;
    const CellType narrow = source != nullptr && source->format.type == i8 ? i8 : u8;
    for (const CellType type : {narrow, u16, i16, u32, i32, i64, u64}) {
      if (get_value_range(graph, bands).is_representable(type) && holds_nodata(type)) return type;
    }
    if (holds_nodata(i64)) return i64;
  }
  if (std::ranges::count(bands, PromotionRank::statistic, &Value::rank) > 0) return f64;
  std::vector<Value> values(bands.begin(), bands.end());
  values.emplace_back();
  return holds_nodata(f32) ? select_float_type(graph, values) : f64;
}

/// Returns a value of the integer `type` that no valid cell has, for use as NoData.
std::optional<ScalarValue> find_unused_value(const Graph& graph, Values bands, CellType type) {
  const ScalarValue low = get_type_min(type);
  const ScalarValue high = get_type_max(type);
  // Most readers hold NoData as a float64, which cannot distinguish the limits of a 64-bit integer
  // from their neighbours.
  const ValueRange range = get_value_range(graph, bands);
  const auto is_unused = [&](ScalarValue end) {
    const auto rounded = [](ScalarValue value) { return static_cast<double>(value); };
    return rounded(end) < rounded(range.low) || rounded(end) > rounded(range.high);
  };
  if (const auto free = merge_metadata(graph, bands).unused_value;
      free && try_convert_value(type, *free)) {
    return free;
  }
  if (type == u64 && range.high < 0x1p53) return 0x1p53L;
  for (const ScalarValue end : {low < 0 ? low : high, low < 0 ? high : low}) {
    if (is_unused(end) && end <= 0x1p53) return end;
  }
  return std::nullopt;
}

/// Converts `value` to the output `format`. Integer formats round and saturate, and `is_float16`
/// clamps to the range of float16.
Value convert_for_storage(Graph& graph, const Value& value, CellFormat format, bool is_float16) {
  Value cells = is_floating_point(format.type)
                    ? cast_value(graph, value, format)
                    : convert_saturating(graph, value, format.type, Op::round_away);
  if (format.complex && !cells.is_complex()) {
    cells.imaginary = graph.make_constant_like(cells.real, 0);
  }
  for (InstructionId* part : {&cells.real, &cells.imaginary}) {
    if (!is_float16 || *part == no_instruction) continue;
    const InstructionId size = graph.apply_op(Op::abs, {*part});
    add_exception(graph, cells, CellException::saturation,
                  graph.apply_op(Op::less, {graph.make_constant(f32, max_float16), size}));
    *part = graph.apply_scalar(Op::minimum, graph.apply_scalar(Op::maximum, *part, -max_float16),
                               max_float16);
  }
  return cells;
}

/// Counts and invalidates the valid cells that equal the user's NoData value.
void mask_nodata_collisions(Graph& graph, Value& value, ScalarValue nodata) {
  if (std::isnan(nodata) || value.metadata.unused_value == nodata) return;
  InstructionId collides = graph.apply_scalar(Op::equal, value.real, nodata);
  if (value.is_complex()) {
    collides = graph.add_and(collides, graph.apply_scalar(Op::equal, value.imaginary, 0));
  }
  add_exception(graph, value, CellException::nodata_clash, collides);
  value.valid = graph.add_and(value.valid, graph.add_not(collides));
}

/// Returns `value` as cells of `type`, with `marker` in its invalid cells.
ProgramOutput encode_nodata(Graph& graph, const Value& value, CellType type, ScalarValue marker) {
  const bool nan = std::isnan(marker);
  const InstructionId valid =
      nan && !value.is_complex() ? value.valid : compute_validity(graph, value);
  const auto part = [&](InstructionId cells, ScalarValue fill_value) {
    const bool is_representable =
        is_floating_point(type) ||
        ValueRange::make_range(fill_value).is_representable(graph.get_type(cells));
    const CellType working = is_representable          ? graph.get_type(cells)
                             : get_type_size(type) < 4 ? i32
                             : type == u64             ? u64
                                                       : i64;
    return graph.add_cast(graph.add_select(valid, graph.add_cast(cells, working),
                                           graph.make_constant(working, fill_value)),
                          type);
  };
  return {part(value.real, marker),
          value.is_complex() ? part(value.imaginary, nan ? marker : 0) : no_instruction};
}

/// Converts physical values to stored ones, or the reverse with `to_physical`, in float64.
Value apply_scale(Graph& graph, const Value& value, const StorageRequest& request,
                  bool to_physical) {
  if (request.scale == 1 && request.offset == 0) return value;
  const Value scale = make_float_literal(graph, request.scale);
  const Value offset = make_float_literal(graph, request.offset);
  const Expression wide{&graph, to_float64(graph, value)};
  return (to_physical ? wide * scale + offset : (wide - offset) / scale).value;
}

/// Sets `storage.nodata` to an unused value. Widens the type to find one unless `fixed` is set.
void choose_nodata(const Graph& graph, Storage& storage, bool fixed) {
  CellType& type = storage.format.type;
  if (is_floating_point(type)) {
    storage.nodata = not_a_number;
    return;
  }
  storage.nodata = find_unused_value(graph, storage.values, type);
  if (storage.nodata || fixed || get_type_size(type) == 8) return;
  type = type == u8 ? u16 : type == i8 ? i16 : type == u16 ? u32 : type == i16 ? i32 : i64;
  storage.nodata = find_unused_value(graph, storage.values, type);
}

/// Sets `storage.nodata` if the user gave a value or the result needs one.
void set_nodata_value(const Graph& graph, Values bands, const StorageRequest& request,
                      bool has_nodata, Storage& storage) {
  if (request.nodata) {
    storage.nodata = try_convert_value(storage.format.type, *request.nodata);
    if (!storage.nodata || (request.is_float16 && std::abs(*request.nodata) > max_float16)) {
      throw UsageError("{} cannot hold the NoData value {}",
                       request.is_float16 ? "Float16" : storage.format.get_name(),
                       static_cast<double>(*request.nodata));
    }
  } else if (has_nodata && !request.no_nodata) {
    choose_nodata(graph, storage,
                  request.format || (get_cast_type(graph, bands) && !request.no_mask));
  }

  if (has_nodata && !storage.nodata && !is_floating_point(storage.format.type) && request.no_mask) {
    throw UsageError("no value of {} is free for NoData, and this format has no masks; give {}",
                     storage.format.get_name(), option_reference("nodata"));
  }
}

}  // namespace

Storage plan_storage(Graph& graph, Values bands, const StorageRequest& request) {
  std::vector<Value> scaled;
  for (const Value& band : bands) scaled.push_back(apply_scale(graph, band, request, false));
  const bool packed = request.scale != 1 || request.offset != 0;
  Storage storage{request.format.value_or(CellFormat{
      packed && !has_float(graph, bands) ? select_float_type(graph, bands)
                                         : select_storage_type(graph, bands, request.nodata),
      has_complex(bands)})};
  if (has_complex(bands) && !storage.format.complex) {
    throw UsageError("{} cannot hold complex cells; take abs(...) or real(...)",
                     storage.format.get_name());
  }
  for (const Value& band : scaled) {
    storage.values.push_back(convert_for_storage(graph, band, storage.format, request.is_float16));
  }

  const bool has_nodata = std::ranges::any_of(
      storage.values, [&](const Value& v) { return compute_validity(graph, v) != true_id; });
  set_nodata_value(graph, bands, request, has_nodata, storage);

  const CellType type = storage.format.type;
  for (Value& value : storage.values) {
    storage.bands.push_back(encode_nodata(
        graph, value, type, storage.nodata.value_or(is_floating_point(type) ? not_a_number : 0)));
    if (has_nodata && !storage.nodata && !is_floating_point(type)) {
      storage.masks.push_back(
          graph.add_select(value.valid, graph.make_constant(u8, 255), false_id));
    }
    if (request.nodata && storage.nodata) mask_nodata_collisions(graph, value, *storage.nodata);
    value = apply_scale(graph, value, request, true);
  }
  if (!storage.masks.empty() &&
      std::ranges::count(storage.masks, storage.masks[0]) == std::ssize(bands)) {
    storage.masks = {storage.masks[0]};
  }
  return storage;
}

}  // namespace tessar::expr
