// The per-cell intermediate representation of the back ends: a straight-line list of typed
// instructions that reads and writes planes.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "core/cell_type.hpp"
#include "kernels/cell/table.hpp"

namespace tessar {

/// The per-cell operation of an instruction: a row of the op table, or one of the ops below.
enum class Op : std::uint8_t {
#define TESSAR_ROW(name, ...) name,
  TESSAR_CELL_OPS(TESSAR_ROW, TESSAR_ROW)
#undef TESSAR_ROW
  // The remaining ops are not in the op table.
  cast,
  constant,   ///< `Instruction::bits` is the value.
  input,      ///< Reads plane `bits`, or its real part if it is complex.
  imaginary,  ///< Reads the imaginary part of plane `bits`.
  row,        ///< The cell's row in the full grid, from 0.
  column,
  parameter,  ///< Float64 number `bits`, from an earlier pass. Only a GPU reads it at run time.
  alias,      ///< Graph only: the operand, with a narrower range.
};

/// The cell types for which an op is instantiated. `bits` means integers and booleans.
enum class OpTypes : std::uint8_t { floats, integers, numbers, bits, all };

constexpr bool supports_type(OpTypes types, CellType type) {
  const bool integer = type == CellType::i32 || type == CellType::i64 || type == CellType::u64;
  if (type == CellType::u8) return types >= OpTypes::bits;
  if (integer) return types != OpTypes::floats;
  return is_floating_point(type) && types != OpTypes::integers && types != OpTypes::bits;
}

/// The rule that derives the range of an op's result from the ranges of its operands.
enum class OpBounds : std::uint8_t {
  corners,    ///< The extrema are at the operands' limits, or at -1, 0 or 1.
  growing,    ///< Like `corners`, and the op can overflow.
  power,      ///< Like `growing`, unless the base can be negative.
  sinusoid,   ///< From -1 to 1.
  angle,      ///< From -pi to pi.
  remainder,  ///< No larger than the second operand.
  bits,
  equality,
  unbounded,
};

constexpr bool can_overflow(OpBounds bounds) {
  return bounds == OpBounds::growing || bounds == OpBounds::power;
}

/// The rule for where an op's result is NoData.
enum class OpNodataRule : std::uint8_t {
  propagate,  ///< Only where an operand is NoData.
  rounding,   ///< Like `propagate`; an integer operand is returned unchanged.
  pole,       ///< Also where the result is minus infinity.
  divisor,    ///< Also where the second operand is zero.
  power,      ///< Also for 0 to a negative power, and where pow() ignores a NaN.
};

/// A row of the op table in `kernels/cell/table.hpp`.
struct OpDescriptor {
  std::string_view name;
  OpTypes types;
  OpBounds bounds;
  OpNodataRule nodata_rule;
  std::string_view usage;
  std::string_view help;
  bool uses_math_library;
};

inline constexpr std::array op_table{
#define TESSAR_ROW(name, types, bounds, nodata_rule, usage, help)                         \
  OpDescriptor{#name, OpTypes::types, OpBounds::bounds, OpNodataRule::nodata_rule, usage, \
               help,  false},
#define TESSAR_LIBRARY_ROW(name, types, bounds, nodata_rule, usage, help, ...)                  \
  OpDescriptor{#name, OpTypes::types, OpBounds::bounds, OpNodataRule::nodata_rule, usage, help, \
               true},
    TESSAR_CELL_OPS(TESSAR_ROW, TESSAR_LIBRARY_ROW)
#undef TESSAR_ROW
#undef TESSAR_LIBRARY_ROW
};

/// Returns whether `op` has a row in `op_table`, unlike a cast, a constant or an input.
constexpr bool is_table_op(Op op) { return op < Op::cast; }
constexpr const OpDescriptor& get_op_descriptor(Op op) {
  return op_table.at(static_cast<std::size_t>(op));
}

/// An instruction's index in its program or graph.
using InstructionId = int;
inline constexpr InstructionId no_instruction = -1;

/// One op with the ids of its operands, which computes one value per cell.
struct Instruction {
  Op op = Op::constant;
  CellType type = CellType::u8;          ///< The type of the result.
  CellType operand_type = CellType::u8;  ///< The last operand's type, which instantiates the op.
  std::array<InstructionId, 3> operands{no_instruction, no_instruction, no_instruction};
  std::uint64_t bits = 0;

  bool operator==(const Instruction&) const = default;
};

/// Returns an instruction without operands, such as a constant or an input.
constexpr Instruction make_leaf(Op op, CellType type, std::uint64_t bits) {
  return {.op = op, .type = type, .operand_type = type, .bits = bits};
}

/// Returns an instruction that applies `op` to `operand` of type `from`, with a result of type
/// `to`.
constexpr Instruction make_unary(Op op, CellType to, CellType from, InstructionId operand) {
  return {op, to, from, {operand, no_instruction, no_instruction}};
}

/// The exceptional conditions of a cell. A pass counts the cells that raise each.
enum class CellException : std::uint8_t {
  integer_overflow,
  float32_overflow,
  saturation,
  nodata_clash
};

/// An array with one `T` per CellException.
template <class T>
struct PerException : std::array<T, 4> {
  T& get(CellException exception) { return this->at(static_cast<std::size_t>(exception)); }
  [[nodiscard]] const T& get(CellException exception) const {
    return this->at(static_cast<std::size_t>(exception));
  }
};

using ExceptionCounts = PerException<unsigned long long>;

/// The instructions of one output plane. `imaginary` is set only if the plane is complex.
struct ProgramOutput {
  InstructionId real = no_instruction;
  InstructionId imaginary = no_instruction;
};

/// The instructions that compute each cell of the output planes from the input planes.
struct Program {
  std::vector<Instruction> instructions;  ///< Operands come before their uses.
  std::vector<CellFormat> inputs;
  std::vector<ProgramOutput> outputs;
  PerException<std::vector<InstructionId>>
      exception_flags;  ///< The booleans whose true cells are counted.

  [[nodiscard]] CellFormat get_output_format(const ProgramOutput& output) const {
    return {instructions[output.real].type, output.imaginary != no_instruction};
  }

  /// Returns the bytes per cell of all inputs and outputs.
  [[nodiscard]] double get_bytes_per_cell() const;

  /// Calls `visit` with the id of each output and each exception flag.
  void for_each_root(const std::function<void(InstructionId&)>& visit);
};

/// Removes aliases and dead instructions, and orders the rest so that few values are live at once.
Program schedule_instructions(Program program);

}  // namespace tessar
