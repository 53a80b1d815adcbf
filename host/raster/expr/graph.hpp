// The instruction graph of an expression, with constant folding and shared subexpressions.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "compute/filter.hpp"
#include "compute/program.hpp"
#include "compute/series_operation.hpp"
#include "raster/expr/range.hpp"

namespace tessar::expr {

/// The ids of the boolean constants in every graph.
inline constexpr InstructionId false_id = 0;
inline constexpr InstructionId true_id = 1;

/// The maximum number of instructions in a graph, which suffices to sort 30,000 layers.
inline constexpr int max_instruction_count = 4'000'000;

/// The part of a graph that a set of results depends on.
struct Subgraph {
  Program program;
  std::vector<int> planes;      ///< The graph's plane number for each program input.
  std::vector<int> parameters;  ///< The parameters that have no value yet.
};

/// A loop over the time series of each cell, whose steps are the instructions `steps`.
struct SeriesLoop {
  SeriesOperation operation;
  std::vector<InstructionId> steps;
  std::vector<int> planes;  ///< The plane of each result.
  Shape looks;              ///< The multilook factors of `steps`, or zeros if they are uniform.
};

/// A result of the loop with the index `series`, if that is set. Otherwise it is a plane computed
/// from the instruction `cells`: a filter's result, or else a shift by `offset`.
struct DerivedPlane {
  InstructionId cells = no_instruction;
  Shape looks;  ///< The multilook factors of `cells`.
  Offset offset;
  std::optional<Filter> filter;
  std::optional<std::size_t> series;

  /// Returns whether it is the output of a stage, rather than a shifted view of another plane.
  [[nodiscard]] bool has_own_stage() const { return filter || series; }

  /// Returns the multilook factors of this plane: those of `cells` times those of the filter.
  [[nodiscard]] Shape get_result_looks() const {
    if (!filter) return looks;
    return {looks.rows * filter->looks.rows, looks.columns * filter->looks.columns};
  }

  bool operator==(const DerivedPlane&) const = default;
};

/// The maximum number of window operations that may be chained in an expression.
inline constexpr int max_window_depth = 500;

/// A directed acyclic graph of instructions, each with its value range and multilook factors.
class Graph {
 public:
  /// Creates a graph. With `only_double`, every floating-point op uses float64.
  explicit Graph(bool only_double = false);

  [[nodiscard]] bool is_double_only() const { return only_double_; }
  [[nodiscard]] CellType get_type(InstructionId id) const { return instructions_[id].type; }
  [[nodiscard]] bool is_float(InstructionId id) const { return is_floating_point(get_type(id)); }
  [[nodiscard]] ValueRange get_range(InstructionId id) const { return attributes_[id].range; }

  /// Returns whether the instruction has the same value in every cell.
  [[nodiscard]] bool is_uniform(InstructionId id) const { return get_looks(id) == Shape{}; }

  /// Returns the grid cells per cell of the instruction, or zeros if it is uniform.
  [[nodiscard]] Shape get_looks(InstructionId id) const { return attributes_[id].looks; }

  /// Returns the length of the longest chain of window and series operations before `id`.
  [[nodiscard]] int get_window_depth(InstructionId id) const {
    return attributes_[id].window_depth;
  }

  /// Returns whether folding an operation on finite constants has given an infinity.
  [[nodiscard]] bool has_folded_overflow() const { return has_folded_overflow_; }

  /// Returns the multilook factors that `ids` share. Throws a UsageError if they differ.
  [[nodiscard]] Shape get_common_looks(std::span<const InstructionId> ids) const;

  /// Returns the value of `id` if it is a compile-time constant.
  [[nodiscard]] std::optional<ScalarValue> get_constant(InstructionId id) const;

  InstructionId make_constant(CellType type, ScalarValue value);
  /// Returns a constant with the type of the instruction `model`.
  InstructionId make_constant_like(InstructionId model, ScalarValue value) {
    return make_constant(get_type(model), value);
  }

  /// Adds a node that reads `plane`. `part` is `Op::input`, or `Op::imaginary` for that part.
  InstructionId add_input(int plane, CellFormat format, Op part = Op::input);

  /// Adds a node for each cell's index along `axis`, which is `Op::row` or `Op::column`, on the
  /// grid with the multilook factors `looks`.
  InstructionId add_position(Op axis, const ValueRange& range, Shape looks);

  /// Reads `cells` at `offset`. Outside the raster the result is NaN, or 0 for integers. `looks`
  /// gives the grid of `cells`, which a uniform instruction does not record.
  InstructionId add_shifted(InstructionId cells, Offset offset, Shape looks);

  /// Adds a node for the result of `filter` on `cells`, whose values are known to lie in `range`.
  InstructionId add_filter(InstructionId cells, Filter filter, const ValueRange& range,
                           Shape looks);

  /// Adds a loop that applies `operation` to `steps`, which have its type. Returns a node for each
  /// result, whose values are known to lie in `range`.
  std::vector<InstructionId> add_series(SeriesOperation operation, std::vector<InstructionId> steps,
                                        const ValueRange& range);
  [[nodiscard]] const SeriesLoop& get_series(std::size_t index) const { return series_[index]; }

  /// Returns how `plane` is computed, or nothing if a source provides it (`plane` >= 0).
  [[nodiscard]] std::optional<DerivedPlane> find_derived_plane(int plane) const;

  /// Returns the plane that `cells` reads unchanged, if a filter can use it directly as its input.
  [[nodiscard]] std::optional<int> find_source_plane(InstructionId cells) const;

  /// Adds a node for the float64 scalar with index `number`, whose value is set at run time.
  InstructionId add_parameter(int number, const ValueRange& range);
  void set_parameter(int number, double value) { parameter_values_[number] = value; }

  /// Returns an alias of `id` whose valid cells are known to lie in `range`. Nothing is checked.
  InstructionId assert_range(InstructionId id, const ValueRange& range);

  /// Converts `id` to the type `to`. Integers wrap around.
  InstructionId add_cast(InstructionId id, CellType to);

  /// Adds a node for `op`, or folds it. `operands` must already have the types that `op` takes.
  InstructionId apply_op(Op op, std::span<const InstructionId> operands);
  InstructionId apply_op(Op op, std::initializer_list<InstructionId> operands) {
    return apply_op(op, std::span(operands));
  }

  /// Applies `op` to `a` and the constant `b`, which gets the type of `a`.
  InstructionId apply_scalar(Op op, InstructionId a, ScalarValue b) {
    return apply_op(op, {a, make_constant_like(a, b)});
  }

  InstructionId add_and(InstructionId a, InstructionId b) { return apply_op(Op::bit_and, {a, b}); }
  InstructionId add_or(InstructionId a, InstructionId b) { return apply_op(Op::bit_or, {a, b}); }
  InstructionId add_not(InstructionId a) { return apply_op(Op::bit_xor, {a, true_id}); }
  /// Adds a boolean node for `a != 0`.
  InstructionId add_nonzero(InstructionId a) { return apply_scalar(Op::not_equal, a, 0); }
  /// Adds a node for `flag ? a : b`.
  InstructionId add_select(InstructionId flag, InstructionId a, InstructionId b) {
    return apply_op(Op::select, {flag, a, b});
  }

  /// Returns the program for `roots`, whose outputs and exception flags are ids in this graph. An
  /// instruction that is stored in a plane is read from it, except for those in the sorted
  /// `being_stored`. The time that it takes does not depend on the rest of the graph.
  [[nodiscard]] Subgraph extract_subgraph(Program roots,
                                          std::span<const InstructionId> being_stored) const;

 private:
  /// What is inferred about an instruction: its value range, multilook factors and window depth.
  struct NodeAttributes {
    ValueRange range;
    Shape looks;
    int window_depth = 0;
    bool is_stored = false;  ///< A window or series operation reads it from a plane.
  };

  struct Hash {
    std::size_t operator()(const Instruction& node) const;
  };

  /// Returns the number of the plane that stores the instruction `cells`.
  static int get_stored_plane(InstructionId cells) { return -2 * max_instruction_count - cells; }

  /// Adds `node` unless an equal instruction exists, and returns its id.
  InstructionId insert_node(const Instruction& node, const NodeAttributes& attributes);
  /// Inserts `node` with the multilook factors and window depth that follow from its operands.
  InstructionId insert_node(const Instruction& node, const ValueRange& range);
  /// Registers the shifted or filtered plane `derived`, and returns a node that reads it.
  InstructionId add_derived_plane(const DerivedPlane& derived, CellType type,
                                  const ValueRange& range);
  /// Returns the window depth of an operation on `cells`. Throws a UsageError if it is too large.
  [[nodiscard]] int get_next_window_depth(std::span<const InstructionId> cells) const;
  /// Sets the instructions of `roots` to those that it depends on, and renumbers all ids.
  void copy_dependencies(Program& roots, std::span<const InstructionId> being_stored) const;
  /// Returns an existing instruction to which `node` simplifies (x * 1 to x), or `no_instruction`.
  [[nodiscard]] InstructionId find_equivalent(const Instruction& node) const;
  /// Implements `find_equivalent` for a boolean AND, OR or XOR.
  [[nodiscard]] InstructionId find_boolean_equivalent(const Instruction& node) const;

  bool only_double_;
  bool has_folded_overflow_ = false;
  std::vector<Instruction> instructions_;
  std::vector<NodeAttributes> attributes_;
  std::unordered_map<Instruction, InstructionId, Hash> ids_;
  std::unordered_map<int, CellFormat> planes_;
  std::vector<DerivedPlane> derived_;
  std::vector<SeriesLoop> series_;
  std::multimap<InstructionId, int> planes_from_;
  std::unordered_map<int, double> parameter_values_;
};

}  // namespace tessar::expr
