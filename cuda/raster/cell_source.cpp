// Writes each group of stages as unrolled CUDA statements.
#include "cuda/raster/cell_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "cell_headers.hpp"
#include "cuda/raster/series_source.hpp"
#include "cuda/raster/table_source.hpp"

namespace tessar::cuda {
namespace {

/// The parts of a kernel's translation unit.
struct KernelParts {
  std::string ops_headers;  ///< Text in the namespace of the cell ops.
  std::string definitions;  ///< Text in the global namespace.
  std::string call;         ///< The expression that each thread evaluates.
  int block_threads = cell::block_threads;
  int min_resident_blocks = 1;
  bool is_cooperative = false;
};

std::string format_translation_unit(const KernelParts& parts) {
  return fmt::format(
      R"({}{}
{}
namespace tessar::ops {{
{}
{}
}}
using namespace tessar;
using namespace tessar::cell;
{}
extern "C" __global__ void __launch_bounds__({}{}) cells(const __grid_constant__ Launch launch) {{
  {};
}}
)",
      parts.is_cooperative ? cooperative_marker : "", launch_header, exchanges_header, ops_header,
      parts.ops_headers, parts.definitions, parts.block_threads,
      parts.min_resident_blocks > 1 ? fmt::format(", {}", parts.min_resident_blocks) : "",
      parts.call);
}

/// Returns the CUDA expression for a part (0 is real, 1 imaginary) of a cell of an input.
using FormatLoad = std::function<std::string(const ShiftedPlane& input, int part)>;

/// Returns the statements that compute instruction i of `stage` as `vi`, and count its exceptions.
std::string format_statements(const PlanStage& stage, const FormatLoad& format_load) {
  const Program& program = stage.program;
  std::string text;
  for (std::size_t id = 0; id < program.instructions.size(); ++id) {
    const Instruction& node = program.instructions[id];
    const std::string value =
        node.op == Op::input || node.op == Op::imaginary
            ? format_load(stage.inputs[node.bits], node.op == Op::imaginary ? 1 : 0)
            : format_instruction(node, fmt::format("{:#x}ULL", node.bits),
                                 [&](int i) { return fmt::format("v{}", node.operands.at(i)); });
    text += fmt::format("    const {} v{} = {};\n", get_cuda_type_name(node.type), id, value);
  }
  for (std::size_t exception = 0; exception < program.exception_flags.size(); ++exception) {
    for (const InstructionId id : program.exception_flags.at(exception)) {
      text += fmt::format("    count_exception(launch, {}, column, v{});\n", exception, id);
    }
  }
  return text;
}

/// Returns the statements `format_store(output, part, id)` for each part of each output of
/// `program`, where `id` is the instruction that computes it.
std::string format_stores(
    const Program& program,
    const std::function<std::string(std::size_t, int, InstructionId)>& format_store) {
  std::string text;
  for (std::size_t output = 0; output < program.outputs.size(); ++output) {
    const auto [real, imaginary] = program.outputs[output];
    text += fmt::format("    {};\n", format_store(output, 0, real));
    if (imaginary != no_instruction) {
      text += fmt::format("    {};\n", format_store(output, 1, imaginary));
    }
  }
  return text;
}

/// Generates the kernel of one group of stages. Call one of its public functions, once.
class KernelWriter {
 public:
  KernelWriter(const Plan& plan, const FusedPlan& fused) : plan_(plan), fused_(fused) {}

  /// Returns the kernel of a filter `stage`, whose stores compute `epilogue` unless that is null.
  KernelSource write_filter(const PlanStage& stage, FilterSource filter,
                            const PlanStage* epilogue) {
    add_outputs(epilogue != nullptr ? *epilogue : stage);
    const FormatLoad format_scalar_load = [&](const ShiftedPlane& input, int part) -> std::string {
      if (input.plane == stage.outputs[0]) return "result";
      return fmt::format("{}<{}>({}{}, row + {}, column + {}, {})",
                         input.offset == Offset{} ? "load_part" : "load_checked_part",
                         get_type_name(input.plane), input.offset == Offset{} ? "" : "launch, ",
                         format_view(input.plane), input.offset.row, input.offset.column, part);
    };
    const FormatLoad format_load = add_inlining(format_scalar_load);
    const auto format_target = [&](int plane, int part) {
      return fmt::format("get_cell_address<{}>({}, row, column)[{}]", get_type_name(plane),
                         format_view(plane), part);
    };
    std::string stores = "    ";
    if (epilogue == nullptr) {
      stores += format_target(stage.outputs[0], 0) + " = result;\n";
    } else {
      stores = format_statements(*epilogue, format_load);
      stores +=
          format_stores(epilogue->program, [&](std::size_t output, int part, InstructionId id) {
            return fmt::format("{} = v{}", format_target(epilogue->outputs[output], part), id);
          });
    }
    source_.text = format_translation_unit(
        {std::move(filter.headers),
         fmt::format(R"(struct Cells {{
  using Input = {};
  using Output = {};
  static __device__ __forceinline__ Input load_inside(const Launch& launch, long long row, long long column) {{
    return {};
  }}
  static __device__ __forceinline__ Input load_cell(const Launch& launch, long long row, long long column) {{
    return contains_cell(launch.readable, row, column) ? load_inside(launch, row, column)
                                                       : get_outside_value<Input>();
  }}
  static __device__ __forceinline__ void store_cell(const Launch& launch, long long row, long long column,
                                                    Output result) {{
{}  }}
}};)",
                     get_type_name(stage.inputs[0].plane), get_type_name(stage.outputs[0]),
                     format_load(stage.inputs[0], 0), stores),
         fmt::format("ops::{}(launch)", filter.function), filter.block_threads,
         filter.min_resident_blocks, filter.is_cooperative});
    source_.stage = &stage;
    source_.filter = std::move(filter);
    return std::move(source_);
  }

  /// Returns the kernel of a program. Each thread loads packs of consecutive cells, all before
  /// their first use so that they are in flight together. Inputs at nearby offsets share their
  /// packs.
  KernelSource write_program(const PlanStage& stage, const std::optional<CellReducer>& reducer) {
    if (!reducer) add_outputs(stage);
    const int count = source_.cells_per_thread = choose_cells_per_thread(stage);
    std::string statements = format_statements(
        stage, add_inlining(std::bind_front(&KernelWriter::format_pack_access, this)));
    statements += format_stores(stage.program, [&](std::size_t output, int part, InstructionId id) {
      return reducer ? fmt::format("if (column < launch.columns) reducer.add_cell(v{})", id)
                     : fmt::format("out{}.cells[k][{}] = v{}", output, part, id);
    });
    std::string declarations;
    std::string aligned_stores;
    std::string scattered_stores;
    for (std::size_t i = 0; i < source_.output_count; ++i) {
      const std::string arguments = format_pack_arguments(source_.planes[i]);
      const std::string view = format_view(source_.planes[i]);
      declarations += fmt::format("  Pack<{}> out{};\n", arguments, i);
      aligned_stores +=
          fmt::format("    get_aligned_pack<{}>({}, row, first, 0) = out{};\n", arguments, view, i);
      scattered_stores +=
          fmt::format("    scatter_pack(launch, {}, row, first, out{});\n", view, i);
    }
    const std::string definitions = fmt::format(
        R"({0}
struct Program {{
static constexpr int cell_count = {1};
static __device__ __forceinline__ void compute_cells(const Launch& launch, int row, int first{2}) {{
{3}{4}#pragma unroll
  for (int k = 0; k < {1}; ++k) {{
    const int column = first + k;
{5}  }}
  if (launch.has_aligned_outputs != 0 && first + {1} <= launch.columns) {{
{6}  }} else {{
{7}  }}
}}
}};)",
        reducer ? reducer->headers : "", count, reducer ? ", auto& reducer" : "",
        format_pack_loads(), declarations, statements, aligned_stores, scattered_stores);
    source_.text =
        format_translation_unit({.definitions = definitions,
                                 .call = reducer ? reducer->function + "(launch)"
                                                 : "compute_tile<Program>(launch, blockIdx.x)",
                                 .is_cooperative = reducer.has_value()});
    source_.stage = &stage;
    source_.ignores_rows = !uses_position(stage.program) && !has_offsets(stage);
    return std::move(source_);
  }

  /// Returns the kernel that interprets a table of the instructions of `stage`.
  KernelSource write_interpreter(const PlanStage& stage) {
    add_outputs(stage);
    return write_table_kernel(
        stage, generate_table_source(stage, [&](int plane) { return get_view_index(plane); }));
  }

  /// Returns the kernel of `stage`, which runs the series operation `operation`.
  KernelSource write_series(const PlanStage& stage, const SeriesOperation& operation) {
    add_outputs(stage);
    source_.planes.append_range(std::views::transform(stage.inputs, &ShiftedPlane::plane));
    source_.ignores_rows = true;
    return write_table_kernel(stage, generate_series_source(operation, stage.inputs.size()));
  }

 private:
  /// Identifies a pack of an input by its plane, and its offset from the thread's first cell.
  using PackKey = std::pair<int, Offset>;

  /// Returns the kernel of `stage` that loops over its tiles, and reads the table of `generated`.
  KernelSource write_table_kernel(const PlanStage& stage, TableSource generated) {
    source_.text = format_translation_unit({.definitions = std::move(generated.definitions),
                                            .call = "compute_tiles<Program>(launch)"});
    source_.stage = &stage;
    source_.table = std::move(generated.table);
    source_.scratch_bytes_per_thread = generated.scratch_bytes_per_thread;
    return std::move(source_);
  }

  static bool has_offsets(const PlanStage& stage) {
    return std::ranges::any_of(stage.inputs,
                               [](const ShiftedPlane& input) { return input.offset != Offset{}; });
  }

  [[nodiscard]] const char* get_type_name(int plane) const {
    return get_cuda_type_name(plan_.planes[plane].format.type);
  }

  /// Returns the index of the view of `plane`, which is added on first use.
  std::size_t get_view_index(int plane) {
    const auto [entry, is_new] = view_indices_.try_emplace(plane, source_.planes.size());
    if (is_new) source_.planes.push_back(plane);
    return entry->second;
  }

  std::string format_view(int plane) {
    return fmt::format("get_view(launch, {})", get_view_index(plane));
  }

  void add_outputs(const PlanStage& stage) {
    for (const int plane : stage.outputs) get_view_index(plane);
    source_.output_count = stage.outputs.size();
  }

  /// Returns a function that computes the cells of inlined planes, and calls `format_load` for the
  /// planes in memory.
  [[nodiscard]] FormatLoad add_inlining(const FormatLoad& format_load) const {
    return [this, format_load](const ShiftedPlane& input, int part) {
      const PlanStage* inlined = fused_.inlined_programs[input.plane];
      if (inlined == nullptr) return format_load(input, part);
      const std::string value = fmt::format(
          "[&] {{\n{}    return v{}; }}()",
          format_statements(*inlined,
                            [&](const ShiftedPlane& operand, int operand_part) {
                              return format_load({operand.plane, input.offset}, operand_part);
                            }),
          inlined->program.outputs[0].real);
      return input.offset == Offset{}
                 ? value
                 : fmt::format(
                       "contains_cell(launch.raster, row + {}, column + {}) ? {} : "
                       "get_outside_value<{}>()",
                       input.offset.row, input.offset.column, value, get_type_name(input.plane));
    };
  }

  /// Returns how many cells a thread computes. Four reach an H100's copy bandwidth. A program with
  /// many inputs has enough loads in flight with one, and needs the registers.
  [[nodiscard]] int choose_cells_per_thread(const PlanStage& stage) const {
    constexpr std::size_t max_short_instructions = 200;
    constexpr std::size_t max_input_count = 16;
    if (stage.program.instructions.size() > max_short_instructions ||
        stage.inputs.size() > max_input_count) {
      return 1;
    }
    std::set<int> planes(source_.planes.begin(), source_.planes.end());
    for (const ShiftedPlane& input : stage.inputs) {
      const PlanStage* inlined = fused_.inlined_programs[input.plane];
      if (inlined == nullptr) planes.insert(input.plane);
      if (inlined != nullptr) {
        planes.insert_range(std::views::transform(inlined->inputs, &ShiftedPlane::plane));
      }
    }
    int bytes = 0;
    for (const int plane : planes) bytes += plan_.planes[plane].format.get_cell_bytes();
    return bytes <= 4 && !has_offsets(stage) ? 8 : bytes <= 32 ? 4 : bytes <= 64 ? 2 : 1;
  }

  /// Returns the template arguments of a `cell::Pack` of `plane`.
  [[nodiscard]] std::string format_pack_arguments(int plane) const {
    return fmt::format("{}, {}, {}", get_type_name(plane),
                       plan_.planes[plane].format.complex ? 2 : 1, source_.cells_per_thread);
  }

  /// Returns the expression for a part of the thread's cell `k` of `input`, and adds its packs.
  std::string format_pack_access(const ShiftedPlane& input, int part) {
    const int count = source_.cells_per_thread;
    const int shift = (input.offset.column % count + count) % count;
    const auto add_pack = [&](int column) {
      return packs_.try_emplace({input.plane, {input.offset.row, column}}, packs_.size())
          .first->second;
    };
    const std::size_t first = add_pack(input.offset.column - shift);
    if (shift == 0) return fmt::format("in{}.cells[k][{}]", first, part);
    return fmt::format("select_part(in{}, in{}, k + {}, {})", first,
                       add_pack(input.offset.column - shift + count), shift, part);
  }

  /// Returns the statements that load `packs_`: with wide loads if the inputs are aligned and the
  /// thread is away from the raster's edges, and otherwise cell by cell.
  std::string format_pack_loads() {
    std::string declarations;
    std::string aligned_loads;
    std::string gathers;
    Offset min_offset;
    Offset max_offset;
    for (const auto& [key, index] : packs_) {
      const auto& [plane, offset] = key;
      const std::string arguments = format_pack_arguments(plane);
      const std::string view = format_view(plane);
      declarations += fmt::format("  Pack<{}> in{};\n", arguments, index);
      aligned_loads += fmt::format("    in{} = get_aligned_pack<{}>({}, row + {}, first, {});\n",
                                   index, arguments, view, offset.row, offset.column);
      gathers += fmt::format("    in{} = gather_pack<{}>(launch, {}, row + {}, first + {});\n",
                             index, arguments, view, offset.row, offset.column);
      min_offset = {std::min(min_offset.row, offset.row),
                    std::min(min_offset.column, offset.column)};
      max_offset = {std::max(max_offset.row, offset.row),
                    std::max(max_offset.column, offset.column)};
    }
    return fmt::format(
        "{}  if (launch.has_aligned_inputs != 0 &&\n"
        "      contains_cells(launch.raster, row + {}, first + {}, row + {}, first + {})) {{\n"
        "{}  }} else {{\n{}  }}\n",
        declarations, min_offset.row, min_offset.column, max_offset.row + 1,
        max_offset.column + source_.cells_per_thread, aligned_loads, gathers);
  }

  const Plan& plan_;
  const FusedPlan& fused_;
  KernelSource source_;
  std::map<int, std::size_t> view_indices_;  ///< By plane.
  std::map<PackKey, std::size_t> packs_;     ///< The number in each pack's variable name.
};

}  // namespace

const char* get_cuda_type_name(CellType type) {
  constexpr std::array names{"unsigned char", "signed char", "unsigned short",     "short",
                             "unsigned",      "int",         "unsigned long long", "long long",
                             "float",         "double"};
  return names.at(static_cast<std::size_t>(type));
}

std::string format_instruction(const Instruction& node, std::string_view bits,
                               const std::function<std::string(int)>& format_operand) {
  if (node.op == Op::constant) {
    return fmt::format("from_bits<{}>({})", get_cuda_type_name(node.type), bits);
  }
  if (node.op == Op::parameter) return fmt::format("load_read_only(launch.parameters + {})", bits);
  if (node.op == Op::row) return "launch.first_row + row";
  if (node.op == Op::column) return "launch.first_column + column";
  std::vector<std::string> operands;
  for (int i = 0; i < 3 && node.operands.at(i) != no_instruction; ++i) {
    operands.push_back(format_operand(i));
  }
  return fmt::format("ops::{}<{}>({})",
                     node.op == Op::cast ? "cast" : get_op_descriptor(node.op).name,
                     get_cuda_type_name(node.op == Op::cast ? node.type : node.operand_type),
                     fmt::join(operands, ", "));
}

bool can_reduce(const Plan& plan) {
  return plan.stages.size() == 1 && plan.stages[0].is_program() &&
         plan.stages[0].program.instructions.size() <= max_unrolled_instructions;
}

std::vector<KernelSource> generate_kernels(const Plan& plan, const DeviceProperties& gpu,
                                           const std::optional<CellReducer>& reducer) {
  std::vector<std::optional<FilterSource>> filters;
  filters.reserve(plan.stages.size());
  for (const PlanStage& stage : plan.stages) {
    filters.push_back(stage.filter.transform(
        [&](const Filter& filter) { return generate_filter_source(filter, gpu); }));
  }
  const FusedPlan fused = fuse_stages(plan, filters);
  std::vector<KernelSource> kernels;
  kernels.reserve(fused.groups.size());
  for (const auto& [filter, program] : fused.groups) {
    KernelWriter writer(plan, fused);
    const PlanStage* cells = program ? &plan.stages[*program] : nullptr;
    if (filter) {
      // NOLINTNEXTLINE(*-optional-access): every filter stage has a source
      FilterSource& source = *filters[*filter];
      kernels.push_back(writer.write_filter(plan.stages[*filter], std::move(source), cells));
    } else if (cells != nullptr && cells->series) {
      kernels.push_back(writer.write_series(*cells, *cells->series));
    } else if (cells != nullptr) {
      kernels.push_back(cells->program.instructions.size() > max_unrolled_instructions
                            ? writer.write_interpreter(*cells)
                            : writer.write_program(*cells, reducer));
    }
  }
  return kernels;
}

}  // namespace tessar::cuda
