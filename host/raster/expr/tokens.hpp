// Splits a script into names, numbers, strings and symbols.
#pragma once

#include <vector>

#include "raster/expr/syntax.hpp"

namespace tessar::expr {

/// One lexical token: an operator or punctuation symbol, an operand (name or literal), or the end.
struct Token {
  /// Keywords are symbols. A line break outside brackets becomes the symbol ";".
  enum class Kind : std::uint8_t { symbol, operand, end };

  Kind kind = Kind::end;
  AstNode node;  ///< The operand, or the symbol in `text`.
};

std::vector<Token> tokenize_script(const Script& script);

}  // namespace tessar::expr
