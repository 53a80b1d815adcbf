// Lets C++ code build formulas on values with ordinary operators.
#pragma once

#include "raster/expr/arithmetic.hpp"
#include "raster/expr/conditionals.hpp"

// NOLINTBEGIN(misc-no-recursion): an op is built from simpler ops
namespace tessar::expr {

/// A value with its graph. `x(Op::sqrt)`, `x(Op::maximum, y)` and `x("==", y)` apply ops. Every
/// other operand may be an Expression, a Value or a number.
struct Expression {
  Graph* graph;
  Value value;

  /// Converts an operand (an Expression, a Value or a number) to an Expression in this graph.
  [[nodiscard]] Expression wrap(const Expression& other) const { return {graph, other.value}; }
  [[nodiscard]] Expression wrap(const Value& other) const { return {graph, other}; }
  [[nodiscard]] Expression wrap(double n) const {
    const bool is_integer = n == std::floor(n) && std::abs(n) < 1e9;
    return wrap(is_integer ? make_integer_literal(*graph, n) : make_float_literal(*graph, n));
  }

  Expression operator()(Op op) const { return wrap(apply_op(*graph, op, {value})); }
  Expression operator()(Op op, const auto& b) const {
    return wrap(apply_op(*graph, op, {value, wrap(b).value}));
  }
  Expression operator()(std::string_view symbol, const auto& b) const {
    return wrap(apply_binary(*graph, symbol, value, wrap(b).value));
  }
  [[nodiscard]] Expression to_square() const { return (*this)("**", 2); }

  /// Returns `a` where this value is true, and `b` where it is false.
  [[nodiscard]] Expression select_from(const auto& a, const auto& b) const {
    return wrap(select_where(*graph, value, wrap(a).value, wrap(b).value));
  }

  /// Returns `b` where this value is NoData, and this value elsewhere.
  [[nodiscard]] Expression fill_nodata(const auto& b) const {
    return wrap(select_first_valid(*graph, std::array{value, wrap(b).value}));
  }

  Expression operator+(const auto& b) const { return (*this)(Op::add, b); }
  Expression operator-(const auto& b) const { return (*this)(Op::subtract, b); }
  Expression operator*(const auto& b) const { return (*this)(Op::multiply, b); }
  Expression operator/(const auto& b) const { return (*this)(Op::divide, b); }
  Expression operator<(const auto& b) const { return (*this)("<", b); }
  Expression operator>(const auto& b) const { return (*this)(">", b); }
  Expression operator<=(const auto& b) const { return (*this)("<=", b); }
  Expression operator>=(const auto& b) const { return (*this)(">=", b); }
};

}  // namespace tessar::expr
// NOLINTEND(misc-no-recursion)
