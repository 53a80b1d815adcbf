// Generates seeded random expressions with their expected cells, from a scalar evaluation that
// shares no code with the compiler or the ops.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "support/cells.hpp"

namespace tessar {

/// An expression's text with its expected cells.
struct ReferenceExpression {
  std::string text;
  Cells cells;
};

/// Generates random expressions with their expected cells. `depth` limits an expression's nesting.
class RandomExpressions {
 public:
  /// Adds a random input layer of each cell type to `sheet`, for the expressions to read.
  RandomExpressions(ExpressionHarness& sheet, Shape shape, unsigned seed);

  /// Returns an expression of any type, all of whose integer intermediates fit 62 bits.
  ReferenceExpression generate_any(int depth);

 private:
  ReferenceExpression generate_boolean(int depth);
  ReferenceExpression generate_integer(int depth);
  template <class T>
  ReferenceExpression generate_float(int depth);
  /// Returns the expression where(condition, a, b), with a random condition.
  ReferenceExpression generate_where(const ReferenceExpression& a, const ReferenceExpression& b,
                                     int depth);

  /// Returns a random integer from 0 to `count` - 1.
  int draw_below(std::size_t count) { return static_cast<int>(rng_() % count); }
  [[nodiscard]] ReferenceExpression make_constant(const std::string& text, Cell value) const {
    return {text, Cells(cell_count_, value)};
  }

  std::mt19937_64 rng_;
  std::size_t cell_count_;
  std::vector<ReferenceExpression> integers_;
  std::vector<ReferenceExpression> floats_;
  std::vector<ReferenceExpression> doubles_;
  bool too_large_ = false;
};

}  // namespace tessar
