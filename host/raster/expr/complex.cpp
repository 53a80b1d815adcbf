// The formulas of the complex ops.
#include "raster/expr/complex.hpp"

#include <array>

#include "core/error.hpp"
#include "raster/expr/expression.hpp"

// NOLINTBEGIN(misc-no-recursion): an op is built from simpler ops
namespace tessar::expr {
namespace {

/// The real part `x` and the imaginary part `y` of a value. `y` is 0 for a real value.
struct ComplexParts {
  Expression x;
  Expression y;

  ComplexParts(Graph& graph, const Value& value)
      : x{&graph, value.replace_cells(value.real)},
        y{&graph, value.is_complex() ? value.replace_cells(value.imaginary)
                                     : make_integer_literal(graph, 0)} {}
};

/// Returns the complex value x + iy.
Value join_parts(const Expression& x, const Expression& y) {
  return make_complex(*x.graph, x.value, y.value);
}

/// Returns a / b. The divisor is scaled first, so that its square neither overflows nor underflows.
Value compute_quotient(const ComplexParts& a, const ComplexParts& b) {
  const Expression size = b.x(Op::abs)(Op::maximum, b.y(Op::abs));
  const Expression x = b.x / size;
  const Expression y = b.y / size;
  const Expression norm = b.x * x + b.y * y;
  return join_parts((a.x * x + a.y * y) / norm, (a.y * x - a.x * y) / norm);
}

/// Returns the principal square root. Its larger part is computed from a sum without cancellation,
/// and the smaller part from the larger.
Value compute_complex_root(const ComplexParts& z) {
  const Expression large = (z.x(Op::abs) / 2 + z.x(Op::hypot, z.y) / 2)(Op::sqrt);
  const Expression small = large.select_from(z.y(Op::abs) / (large * 2), 0);
  const Expression right = z.x >= 0;
  const Expression y = right.select_from(small, large);
  return join_parts(right.select_from(large, small), (z.y < 0).select_from(y(Op::negate), y));
}

}  // namespace

Value get_real_part(Graph& graph, const Value& value) {
  if (!value.is_complex()) return value;
  Value part = value.replace_cells(value.real);
  part.valid = compute_validity(graph, value.replace_cells(value.imaginary));
  return part;
}

Value get_imaginary_part(Graph& graph, const Value& value) {
  Value part = value.replace_cells(value.is_complex() ? value.imaginary
                                                      : graph.make_constant(CellType::i32, 0));
  part.valid = compute_validity(graph, value.replace_cells(value.real));
  return part;
}

Value make_complex(Graph& graph, const Value& real, const Value& imaginary) {
  const std::array parts{real, imaginary};
  reject_complex(parts);
  const CellType type = select_float_type(graph, parts);
  Value value = combine_operands(graph, parts, graph.add_cast(real.real, type));
  value.imaginary = graph.add_cast(imaginary.real, type);
  return value;
}

Value apply_complex_op(Graph& graph, Op op, Values operands) {
  const Value& first = operands.front();
  const Value& second = operands.back();
  const ComplexParts a(graph, first);
  const ComplexParts b(graph, second);
  switch (op) {
    case Op::negate:
      return join_parts(a.x(op), a.y(op));
    case Op::add:
    case Op::subtract:
      return join_parts(a.x(op, b.x), a.y(op, b.y));
    case Op::multiply:
      if (!first.is_complex()) return join_parts(a.x * b.x, a.x * b.y);
      if (!second.is_complex()) return join_parts(a.x * b.x, a.y * b.x);
      return join_parts(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
    case Op::divide:
      return second.is_complex() ? compute_quotient(a, b) : join_parts(a.x / b.x, a.y / b.x);
    case Op::abs:
      return a.x(Op::hypot, a.y).value;
    case Op::equal:
      return a.x("==", b.x)("and", a.y("==", b.y)).value;
    case Op::not_equal:
      return a.x("!=", b.x)("or", a.y("!=", b.y)).value;
    case Op::sqrt:
      return compute_complex_root(a);
    case Op::exp:
      return join_parts(a.x(op) * a.y(Op::cos), a.x(op) * a.y(Op::sin));
    case Op::log:
      return join_parts(a.x(Op::hypot, a.y)(op), a.y(Op::atan2, a.x));
    case Op::pow: {
      const Expression base = a.x.wrap(first);
      // A real base needs the complex logarithm too, because it may be negative.
      const Value logarithm = apply_complex_op(graph, Op::log, {&first, 1});
      const Expression result = (base.wrap(second) * logarithm)(Op::exp);
      return base("==", 0)("and", b.x > 0).select_from(0, result).value;
    }
    default:
      reject_complex(operands);
      return first;
  }
}

void reject_complex(Values values) {
  if (has_complex(values)) {
    throw UsageError(
        "this operation is not defined for complex cells; use abs(...), real(...) or db(...)");
  }
}

}  // namespace tessar::expr
// NOLINTEND(misc-no-recursion)
