// The syntax tree of the calculator's language, which has Python's expressions and assignments.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/cell_type.hpp"

namespace tessar::expr {

/// The variant of the language. In `numpy`, for gdal_calc.py's flags, `^` is xor and NumPy's
/// function names take precedence.
enum class Dialect : std::uint8_t { native, numpy };

inline constexpr std::size_t max_script_bytes = 1 << 20;
inline constexpr int max_nesting_depth = 500;

/// A node of a script's syntax tree. `kind` determines the meaning of `text` and `children`.
struct AstNode {  // NOLINT(misc-no-recursion)
  enum class Kind : std::uint8_t {
    integer,
    real,
    imaginary,
    string,
    name,
    list,         ///< Tuples too. A dictionary is a list of pairs.
    unary,        ///< `text` is the operator.
    chain,        ///< Operators of one precedence, applied from the left.
    comparisons,  ///< a < b < c.
    call,         ///< `text` is the function; a.f(b) is f(a, b).
    index,
    slice,  ///< The value, start, stop and step. An omitted one is the name None.
  };

  Kind kind = Kind::name;
  std::size_t offset = 0;  ///< The byte offset that an error points to.
  std::string text;
  ScalarValue number = 0;
  std::vector<AstNode> children;

  /// The operator before this child of a chain, an argument's keyword, or an assignment's target.
  std::string label;
  std::size_t label_offset = 0;
  bool bracketed = false;
};

/// A parsed script with its source text.
struct Script {
  std::string text;
  std::vector<AstNode> statements;

  /// Returns the names that the script reads before it assigns them.
  [[nodiscard]] std::set<std::string> find_free_names() const;

  /// Throws an ExpressionError that points at the byte `offset` of `text`.
  [[noreturn]] void throw_error_at(std::size_t offset, std::string_view message) const;
};

/// Parses `text`. Throws a UsageError if it is empty, too long or has a syntax error.
Script parse_script(std::string text, Dialect dialect = Dialect::native);

/// Returns whether `text` is a valid name for an input or a result.
bool is_name(std::string_view text);

}  // namespace tessar::expr
