// The grammar of the random expressions, and their reference evaluation.
#include "expr/random_expressions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

// NOLINTBEGIN(misc-no-recursion, bugprone-unchecked-optional-access)
namespace tessar {
namespace {

using Integer = long long;

/// Returns `value` as a cell, with NaN as NoData.
Cell to_cell(ScalarValue value) { return std::isnan(value) ? Cell{} : value; }

/// Returns the expression that the format string `pattern` makes of `a` and `b`. Its expected cells
/// are `op` of each pair of cells, or NoData where either operand is.
ReferenceExpression apply_binary(std::string_view pattern, const ReferenceExpression& a,
                                 const ReferenceExpression& b,
                                 const std::function<Cell(ScalarValue, ScalarValue)>& op) {
  ReferenceExpression expression{fmt::format(fmt::runtime(pattern), a.text, b.text)};
  for (std::size_t i = 0; i < a.cells.size(); ++i) {
    expression.cells.push_back(a.cells[i] && b.cells[i] ? op(*a.cells[i], *b.cells[i]) : Cell{});
  }
  return expression;
}

/// Returns the expression that `pattern` makes of `a`, with `op` applied to each valid cell.
ReferenceExpression apply_unary(std::string_view pattern, const ReferenceExpression& a,
                                const std::function<Cell(ScalarValue)>& op) {
  return apply_binary(pattern, a, a, [&](ScalarValue x, ScalarValue /*same*/) { return op(x); });
}

/// Returns the expression coalesce(a, b), which is `a` where that is valid and `b` elsewhere.
ReferenceExpression apply_coalesce(const ReferenceExpression& a, const ReferenceExpression& b) {
  ReferenceExpression expression{fmt::format("coalesce({}, {})", a.text, b.text), a.cells};
  for (std::size_t i = 0; i < a.cells.size(); ++i) {
    expression.cells[i] = a.cells[i] ? a.cells[i] : b.cells[i];
  }
  return expression;
}

/// Returns the comparison of `a` and `b` by operator `index` of <, <=, >, >=, == and !=.
ReferenceExpression apply_comparison(int index, const ReferenceExpression& a,
                                     const ReferenceExpression& b) {
  constexpr std::array patterns{"({} < {})",  "({} <= {})", "({} > {})",
                                "({} >= {})", "({} == {})", "({} != {})"};
  return apply_binary(patterns.at(index), a, b, [index](ScalarValue x, ScalarValue y) {
    return std::array{x<y, x <= y, x> y, x >= y, x == y, x != y}.at(index) ? 1 : 0;
  });
}

Integer compute_floor_quotient(Integer a, Integer b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

RandomExpressions::RandomExpressions(ExpressionHarness& sheet, Shape shape, unsigned seed)
    : rng_(seed), cell_count_(shape.count_cells()) {
  const auto add = [&](const char* name, CellType type, Cell nodata,
                       const std::vector<ScalarValue>& special,
                       std::vector<ReferenceExpression>& terms) {
    ReferenceExpression& expression = terms.emplace_back(ReferenceExpression{name});
    while (expression.cells.size() < cell_count_) {
      const ScalarValue small =
          is_floating_point(type) ? (draw_below(4001) - 2000) / 97.0
                                  : draw_below(40) + std::max<ScalarValue>(get_type_min(type), -20);
      const ScalarValue value = decode_cell(
          type,
          encode_cell(type, draw_below(3) == 0 ? special[draw_below(special.size())] : small));
      expression.cells.push_back(value == nodata ? Cell{} : to_cell(value));
    }
    sheet.add_layer(name, {type}, expression.cells, nodata);
  };
  constexpr ScalarValue inf = expr::infinity;
  add("u8", CellType::u8, {}, {0, 1, 128, 255}, integers_);
  add("i8", CellType::i8, -128, {-128, -127, 127, -1}, integers_);
  add("u16", CellType::u16, 0, {0, 65535, 1000, 3000}, integers_);
  add("i16", CellType::i16, -9999, {-9999, -32768, 32767, 0}, integers_);
  add("i32", CellType::i32, {}, {-2147483648.0, 2147483647, -1, 16777217}, integers_);
  add("u32", CellType::u32, 4294967295.0, {4294967295.0, 4294967294.0, 2147483648.0}, integers_);
  add("i64", CellType::i64, 7, {0x1p53L + 1, -0x1p53L - 1, 7}, integers_);
  add("u64", CellType::u64, {}, {0x1p54L + 1, 0, 5}, integers_);
  add("f", CellType::f32, {}, {expr::not_a_number, 0, -0.0, 0.5, 2.5, 1e30, 1e-40, inf}, floats_);
  add("g", CellType::f32, -9999, {-9999, expr::not_a_number, 1, -1.5, 3e38, -inf}, floats_);
  add("d", CellType::f64, -1e300, {-1e300, 0, 0.1, 1e200, 1e-310, 3.5, inf}, doubles_);
  for (const bool rows : {true, false}) {
    ReferenceExpression& position =
        integers_.emplace_back(ReferenceExpression{rows ? "row()" : "col()"});
    for (Index i = 0; i < shape.count_cells(); ++i) {
      position.cells.emplace_back(rows ? i / shape.columns : i % shape.columns);
    }
  }
}

ReferenceExpression RandomExpressions::generate_any(int depth) {
  for (;;) {
    too_large_ = false;
    const int kind = draw_below(7);
    ReferenceExpression expression = kind == 0  ? generate_boolean(depth)
                                     : kind < 4 ? generate_integer(depth)
                                     : kind < 6 ? generate_float<float>(depth)
                                                : generate_float<double>(depth);
    if (!too_large_) return expression;
  }
}

ReferenceExpression RandomExpressions::generate_where(const ReferenceExpression& a,
                                                      const ReferenceExpression& b, int depth) {
  const ReferenceExpression flag = generate_boolean(depth);
  ReferenceExpression expression{fmt::format("where({}, {}, {})", flag.text, a.text, b.text)};
  for (std::size_t i = 0; i < cell_count_; ++i) {
    expression.cells.push_back(!flag.cells[i]        ? Cell{}
                               : *flag.cells[i] != 0 ? a.cells[i]
                                                     : b.cells[i]);
  }
  return expression;
}

ReferenceExpression RandomExpressions::generate_boolean(int depth) {
  const int choice = draw_below(depth > 0 ? 10 : 5);
  if (choice <= 1) {
    return apply_comparison(draw_below(6), generate_integer(depth - 1),
                            generate_integer(depth - 1));
  }
  if (choice == 2) {
    return apply_comparison(draw_below(6), generate_float<float>(depth - 1),
                            generate_float<float>(depth - 1));
  }
  if (choice == 3) {
    return apply_comparison(draw_below(6), generate_integer(depth - 1), make_constant("2.5", 2.5));
  }
  if (choice == 4) {
    return apply_comparison(draw_below(6), make_constant("-0.5", -0.5),
                            generate_integer(depth - 1));
  }
  if (choice == 5) {
    return apply_binary("({} & {})", generate_boolean(depth - 1), generate_boolean(depth - 1),
                        std::multiplies{});
  }
  if (choice == 6) {
    return apply_binary("({} or {})", generate_integer(depth - 1), generate_boolean(depth - 1),
                        [](ScalarValue a, ScalarValue b) { return a != 0 || b != 0 ? 1 : 0; });
  }
  if (choice == 7) {
    return apply_unary("(not {})", generate_float<double>(depth - 1),
                       [](ScalarValue a) { return a == 0 ? 1 : 0; });
  }
  if (choice == 8) {
    return apply_unary("(~{})", generate_boolean(depth - 1), [](ScalarValue a) { return 1 - a; });
  }
  ReferenceExpression expression =
      draw_below(2) == 0 ? generate_float<float>(depth - 1) : generate_integer(depth - 1);
  expression.text = fmt::format("defined({})", expression.text);
  for (Cell& cell : expression.cells) cell = cell ? 1 : 0;
  return expression;
}

ReferenceExpression RandomExpressions::generate_integer(int depth) {
  if (depth <= 0 || draw_below(8) == 0) {
    const int literal = std::array{0, 1, 2, 3, -1, -7, 255, 100000}.at(draw_below(8));
    return draw_below(4) == 0 ? make_constant(fmt::format("({})", literal), literal)
                              : integers_[draw_below(integers_.size())];
  }
  const ReferenceExpression a =
      draw_below(8) == 0 ? generate_boolean(depth - 1) : generate_integer(depth - 1);
  const ReferenceExpression b = generate_integer(depth - 1);
  const auto apply_to_integers = [&](const char* pattern,
                                     const std::function<Cell(Integer, Integer)>& op) {
    return apply_binary(pattern, a, b, [&](ScalarValue x, ScalarValue y) {
      return op(static_cast<Integer>(x), static_cast<Integer>(y));
    });
  };
  const std::vector<std::function<ReferenceExpression()>> choices{
      [&] { return apply_binary("({} + {})", a, b, std::plus{}); },
      [&] { return apply_binary("({} - {})", a, b, std::minus{}); },
      [&] { return apply_binary("({} * {})", a, b, std::multiplies{}); },
      [&] {
        return apply_to_integers("({} // {})", [](Integer x, Integer y) {
          return y == 0 ? Cell{} : compute_floor_quotient(x, y);
        });
      },
      [&] {
        return apply_to_integers("({} % {})", [](Integer x, Integer y) {
          return y == 0 ? Cell{} : x - compute_floor_quotient(x, y) * y;
        });
      },
      [&] { return apply_to_integers("({} & {})", std::bit_and{}); },
      [&] { return apply_to_integers("({} | {})", std::bit_or{}); },
      [&] { return apply_to_integers("({} xor {})", std::bit_xor{}); },
      [&] {
        return apply_to_integers("({} >> {})", [](Integer x, Integer y) {
          return y < 0 ? Cell{} : x >> std::min(y, 63LL);
        });
      },
      [&] {
        return apply_binary("({} << ({} & 7))", a, b, [](ScalarValue x, ScalarValue y) {
          return std::ldexp(x, static_cast<int>(static_cast<Integer>(y) & 7));
        });
      },
      [&] {
        return apply_binary("({} ** ({} & 3))", a, b, [](ScalarValue x, ScalarValue y) {
          return std::array<ScalarValue, 4>{1, x, x * x, x * x * x}.at(static_cast<Integer>(y) & 3);
        });
      },
      [&] { return apply_unary("({} ** 2)", a, [](ScalarValue x) { return x * x; }); },
      [&] {
        return apply_binary("minimum({}, {})", a, b,
                            [](ScalarValue x, ScalarValue y) { return std::min(x, y); });
      },
      [&] {
        return apply_binary("maximum({}, {})", a, b,
                            [](ScalarValue x, ScalarValue y) { return std::max(x, y); });
      },
      [&] { return apply_unary("(-{})", a, std::negate{}); },
      [&] { return apply_unary("abs({})", a, [](ScalarValue x) { return std::abs(x); }); },
      [&] {
        return apply_unary("sign({})", a, [](ScalarValue x) { return x > 0 ? 1 : x < 0 ? -1 : 0; });
      },
      [&] {
        return apply_unary("uint8({})", a,
                           [](ScalarValue x) { return std::clamp<ScalarValue>(x, 0, 255); });
      },
      [&] {
        return apply_unary("int16({})", generate_float<float>(depth - 1), [](ScalarValue x) {
          return std::clamp<ScalarValue>(std::trunc(x), -32768, 32767);
        });
      },
      [&] {
        return apply_unary("int32({})", generate_float<double>(depth - 1), [](ScalarValue x) {
          return std::clamp(std::trunc(x), -0x1p31L, 0x1p31L - 1);
        });
      },
      [&] { return generate_where(a, b, depth - 1); },
      [&] { return generate_where(a, make_constant("nodata", {}), depth - 1); },
      [&] { return apply_coalesce(a, b); }};
  ReferenceExpression expression = choices[draw_below(choices.size())]();
  for (Cell& cell : expression.cells) {
    if (!cell || std::abs(*cell) < 0x1p62) continue;
    too_large_ = true;
    cell = 0;
  }
  return expression;
}

template <class T>
ReferenceExpression RandomExpressions::generate_float(int depth) {
  constexpr bool single = sizeof(T) == 4;
  const auto rounded = [](ScalarValue x) { return static_cast<T>(x); };
  if (depth <= 0 || draw_below(8) == 0) {
    if (draw_below(3) == 0) {
      return apply_unary(single ? "float32({})" : "float64({})", generate_integer(depth - 1),
                         rounded);
    }
    return single ? floats_[draw_below(floats_.size())] : doubles_[0];
  }
  const ReferenceExpression a = generate_float<T>(depth - 1);
  // A literal takes the other operand's type, and so does an integer of up to 16 bits.
  const int partner = draw_below(6);
  const ReferenceExpression b = partner == 0   ? make_constant("0.1", static_cast<T>(0.1))
                                : partner == 1 ? integers_[draw_below(4)]
                                : partner == 2 ? generate_float<float>(depth - 1)
                                               : generate_float<T>(depth - 1);
  const auto binary = [&](const char* pattern, const std::function<T(T, T)>& op) {
    return apply_binary(pattern, a, b, [&](ScalarValue x, ScalarValue y) {
      return to_cell(op(rounded(x), rounded(y)));
    });
  };
  const auto unary_with_partner = [&](const char* pattern, const std::function<T(T)>& op) {
    return binary(pattern, [&](T x, T /*b*/) { return op(x); });
  };
  const auto unary = [&](const char* pattern, const std::function<T(T)>& op) {
    return apply_unary(pattern, a, [&](ScalarValue x) { return to_cell(op(rounded(x))); });
  };
  const std::vector<std::function<ReferenceExpression()>> choices{
      [&] { return binary("({} + {})", std::plus<T>{}); },
      [&] { return binary("({} - {})", std::minus<T>{}); },
      [&] { return binary("({} * {})", std::multiplies<T>{}); },
      [&] {
        return binary("({} / {})", [](T x, T y) {
          return y == 0 ? std::numeric_limits<T>::quiet_NaN() : x / y;
        });
      },
      [&] { return binary("minimum({}, {})", [](T x, T y) { return std::min(x, y); }); },
      [&] { return binary("maximum({}, {})", [](T x, T y) { return std::max(x, y); }); },
      [&] { return unary_with_partner("where(defined({1}), -{0}, nodata)", std::negate<T>{}); },
      [&] { return unary("({} ** 2)", [](T x) { return x * x; }); },
      [&] { return unary("sqrt({})", [](T x) { return std::sqrt(x); }); },
      [&] { return unary("abs({})", [](T x) { return std::abs(x); }); },
      [&] { return unary("floor({})", [](T x) { return std::floor(x); }); },
      [&] { return unary("ceil({})", [](T x) { return std::ceil(x); }); },
      [&] { return unary("round({})", [](T x) { return std::nearbyint(x); }); },
      [&] { return generate_where(a, b, depth - 1); },
      [&] { return apply_coalesce(a, b); }};
  return choices[draw_below(choices.size())]();
}

}  // namespace tessar
// NOLINTEND(misc-no-recursion, bugprone-unchecked-optional-access)
