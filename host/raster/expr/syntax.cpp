// A precedence-climbing parser for the calculator's language.
#include "raster/expr/syntax.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/error.hpp"
#include "raster/expr/tokens.hpp"

// NOLINTBEGIN(misc-no-recursion): no deeper than `max_nesting_depth`
namespace tessar::expr {
namespace {

using Kind = AstNode::Kind;

/// Python's operator precedences, lowest first.
enum class Precedence : std::uint8_t {
  none,
  logical_or,
  logical_and,
  negation,
  comparison,
  bit_or,
  bit_xor,
  bit_and,
  shift,
  sum,
  product,
  unary,
  power
};

/// Returns the precedence of `token` as a binary operator, or `none` if it is not one.
Precedence get_precedence(const Token& token) {
  using enum Precedence;
  static const std::map<std::string, Precedence> levels{
      {"or", logical_or}, {"and", logical_and}, {"<", comparison},  {"<=", comparison},
      {">", comparison},  {">=", comparison},   {"==", comparison}, {"!=", comparison},
      {"|", bit_or},      {"^", bit_xor},       {"xor", bit_xor},   {"&", bit_and},
      {"<<", shift},      {">>", shift},        {"+", sum},         {"-", sum},
      {"*", product},     {"/", product},       {"//", product},    {"%", product},
      {"**", power}};
  const auto found = levels.find(token.node.text);
  return found == levels.end() || token.node.kind == Kind::string ? none : found->second;
}

/// Returns a syntax node at the byte `offset` whose only child is `first`.
AstNode make_parent_node(Kind kind, std::size_t offset, std::string text, AstNode first) {
  AstNode node{kind, offset, std::move(text)};
  node.children.push_back(std::move(first));
  return node;
}

/// Parses the tokens of a script into one syntax tree per statement.
class Parser {
 public:
  Parser(const Script& script, Dialect dialect)
      : script_(script), dialect_(dialect), tokens_(tokenize_script(script)) {}

  std::vector<AstNode> parse_statements() {
    std::vector<AstNode> all;
    while (get_token().kind != Token::Kind::end) {
      if (consume_token(";")) continue;
      if (!all.empty() && all.back().label.empty()) {
        throw_error("the expression before this is not used; name it, or join the lines");
      }
      all.push_back(parse_labelled());
      if (is_at("=")) throw_error("write == to compare");
      if (is_at(",")) {
        throw_error(
            "unexpected comma; use a decimal point in numbers, and stack(a, b) for several bands");
      }
      if (is_at(")") || is_at("]")) throw_error("unmatched closing bracket");
      if (get_token().kind != Token::Kind::end && !is_at(";")) throw_error("expected an operator");
    }
    if (all.empty()) throw UsageError("the expression is empty");
    return all;
  }

 private:
  /// Returns the token `ahead` positions after the current one, without consuming it.
  [[nodiscard]] const Token& get_token(std::size_t ahead = 0) const {
    return tokens_[std::min(token_index_ + ahead, tokens_.size() - 1)];
  }

  [[noreturn]] void throw_error(std::string_view message) const {
    script_.throw_error_at(get_token().node.offset, message);
  }

  /// Returns whether the token `ahead` positions after the current one is `symbol`.
  [[nodiscard]] bool is_at(std::string_view symbol, std::size_t ahead = 0) const {
    return get_token(ahead).kind == Token::Kind::symbol && get_token(ahead).node.text == symbol;
  }

  /// Returns whether the current token is an identifier.
  [[nodiscard]] bool is_at_name() const {
    return get_token().kind == Token::Kind::operand && get_token().node.kind == Kind::name;
  }

  /// Skips the current token if it is `symbol`, and returns whether it was.
  bool consume_token(std::string_view symbol) { return is_at(symbol) && ++token_index_ > 0; }
  /// Returns the current token's node and advances to the next token.
  const AstNode& consume_token() { return tokens_[token_index_++].node; }

  /// Consumes the current token if it is `symbol`, and otherwise throws a syntax error.
  void expect_symbol(std::string_view symbol) {
    if (is_at("=")) throw_error("write == to compare");
    if (!consume_token(symbol)) throw_error(fmt::format("expected '{}'", symbol));
  }

  /// Enters one nesting level. Throws a syntax error beyond `max_nesting_depth`.
  void increment_depth() {
    if (++depth_ > max_nesting_depth) {
      throw_error(fmt::format("nested more than {} deep; assign subexpressions to names",
                              max_nesting_depth));
    }
  }

  /// Parses `name = expression`, or an expression alone.
  AstNode parse_labelled() {
    if (!is_at_name() || !is_at("=", 1)) return parse_expression();
    const AstNode& name = consume_token();
    consume_token();
    AstNode value = parse_expression();
    value.label = name.text;
    value.label_offset = name.offset;
    return value;
  }

  /// Parses a full expression. `a if condition else b` becomes a call of where().
  AstNode parse_expression() {
    AstNode chosen = parse_operation(Precedence::logical_or);
    if (!is_at("if")) return chosen;
    increment_depth();
    const std::size_t offset = consume_token().offset;
    AstNode choice =
        make_parent_node(Kind::call, offset, "where", parse_operation(Precedence::logical_or));
    choice.children.push_back(std::move(chosen));
    expect_symbol("else");
    choice.children.push_back(parse_expression());
    --depth_;
    return choice;
  }

  /// Parses an expression whose operators have at least `min_precedence`.
  AstNode parse_operation(Precedence min_precedence) {
    const int depth = depth_;
    increment_depth();
    AstNode left = parse_prefix(min_precedence);
    while (get_precedence(get_token()) >= min_precedence) {
      const Precedence level = get_precedence(get_token());
      left = make_parent_node(level == Precedence::comparison ? Kind::comparisons : Kind::chain,
                              get_token().node.offset, "", std::move(left));
      while (get_precedence(get_token()) == level) {
        left.children.push_back(parse_right_operand(level));
      }
      if (level == Precedence::comparison) check_brackets(left);
    }
    depth_ = depth;
    return left;
  }

  /// Parses a binary operator of precedence `level` and its right operand. Returns the operand,
  /// with the operator as its `label`.
  AstNode parse_right_operand(Precedence level) {
    const AstNode& symbol = consume_token();
    if (symbol.text == "^" && dialect_ == Dialect::native) {
      script_.throw_error_at(symbol.offset,
                             "write ** for a power, or xor for the exclusive or of bits");
    }
    AstNode right = parse_operation(level == Precedence::power
                                        ? Precedence::unary
                                        : static_cast<Precedence>(static_cast<int>(level) + 1));
    right.label = symbol.text == "^" ? "xor" : symbol.text;
    right.label_offset = symbol.offset;
    return right;
  }

  /// Rejects `a > 5 & a < 9`, which would parse as `a > (5 & a) < 9`.
  void check_brackets(const AstNode& comparisons) const {
    for (std::size_t i = 1; i + 1 < comparisons.children.size(); ++i) {
      const AstNode& child = comparisons.children[i];
      if (child.kind != Kind::chain || child.bracketed) continue;
      if (const std::string& symbol = child.children[1].label;
          symbol == "&" || symbol == "|" || symbol == "xor") {
        script_.throw_error_at(child.offset,
                               "this binds tighter than a comparison; put each one in brackets");
      }
    }
  }

  /// Parses an operand with any unary operators before it.
  AstNode parse_prefix(Precedence min_precedence) {
    const bool negation = min_precedence <= Precedence::negation && is_at("not");
    if (!negation && !is_at("-") && !is_at("+") && !is_at("~")) return parse_postfix();
    const AstNode& symbol = consume_token();
    return make_parent_node(Kind::unary, symbol.offset, symbol.text,
                            parse_operation(negation ? Precedence::negation : Precedence::unary));
  }

  /// Parses an atom with any subscripts and method calls after it.
  AstNode parse_postfix() {
    AstNode value = parse_atom();
    while (is_at("[") || is_at(".")) {
      increment_depth();
      const AstNode& symbol = consume_token();
      if (symbol.text == "[") {
        value = parse_subscript(make_parent_node(Kind::index, symbol.offset, "", std::move(value)));
        continue;
      }
      if (!is_at_name()) throw_error("expected a function's name");
      const AstNode& name = consume_token();
      value = make_parent_node(Kind::call, name.offset, name.text, std::move(value));
      if (consume_token("(")) parse_items(value, ")");
    }
    return value;
  }

  /// Parses the rest of `[i]` or `[i:j:k]` into `index`, whose first child is the indexed value.
  AstNode parse_subscript(AstNode index) {
    const auto child = [&] {
      return is_at(":") || is_at("]") ? AstNode{.text = "None"} : parse_expression();
    };
    index.children.push_back(child());
    if (consume_token(":")) {
      index.kind = Kind::slice;
      index.children.push_back(child());
      index.children.push_back(consume_token(":") ? child() : AstNode{.text = "None"});
    }
    // Skip trailing full slices, as in NumPy's A[0, :, :].
    while (consume_token(",")) expect_symbol(":");
    expect_symbol("]");
    return index;
  }

  /// Parses items up to `close` into `parent`. Returns whether there is a trailing comma.
  bool parse_items(AstNode& parent, std::string_view close) {
    bool comma = false;
    for (bool first = true; !is_at(close) && (first || comma); first = false) {
      AstNode item = parent.kind == Kind::call ? parse_labelled() : parse_expression();
      if (close == "}" && consume_token(":")) {
        const std::size_t offset = item.offset;
        item = make_parent_node(Kind::list, offset, "", std::move(item));
        item.children.push_back(parse_expression());
      }
      parent.children.push_back(std::move(item));
      comma = consume_token(",");
    }
    expect_symbol(close);
    return comma;
  }

  /// Parses a literal, a name, a call, or an expression or a list in brackets.
  AstNode parse_atom() {
    if (get_token().kind == Token::Kind::operand) {
      AstNode operand = consume_token();
      if (operand.kind != Kind::name || !consume_token("(")) return operand;
      operand.kind = Kind::call;
      parse_items(operand, ")");
      return operand;
    }
    if (is_at("if")) throw_error("write where(condition, a, b)");
    const char* close = is_at("(") ? ")" : is_at("[") ? "]" : is_at("{") ? "}" : nullptr;
    if (close == nullptr) throw_error("expected a name, a number or a bracket");
    AstNode list{Kind::list, consume_token().offset};
    if (parse_items(list, close) || *close != ')' || list.children.size() != 1) return list;
    list.children[0].bracketed = true;
    return std::move(list.children[0]);
  }

  const Script& script_;
  Dialect dialect_;
  std::vector<Token> tokens_;
  std::size_t token_index_ = 0;
  int depth_ = 0;
};

/// Adds to `names` each name that `node` reads and that is not in `assigned`.
void collect_free_names(const AstNode& node, const std::set<std::string>& assigned,
                        std::set<std::string>& names) {
  if (node.kind == Kind::name && !assigned.contains(node.text)) names.insert(node.text);
  for (const AstNode& child : node.children) collect_free_names(child, assigned, names);
}

bool is_utf8_lead_byte(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

}  // namespace

std::set<std::string> Script::find_free_names() const {
  std::set<std::string> assigned;
  std::set<std::string> names;
  for (const AstNode& statement : statements) {
    collect_free_names(statement, assigned, names);
    assigned.insert(statement.label);
  }
  return names;
}

void Script::throw_error_at(std::size_t offset, std::string_view message) const {
  constexpr std::size_t context_bytes = 40;
  const std::string_view before = std::string_view(text).substr(0, offset);
  const std::size_t line_start = before.find_last_of("\r\n") + 1;
  const std::size_t line_end = std::min(text.find_first_of("\r\n", offset), text.size());
  std::size_t start = std::max(line_start, offset - std::min(offset, context_bytes));
  std::size_t end = std::min(line_end, offset + context_bytes);
  while (start < offset && !is_utf8_lead_byte(text[start])) ++start;
  while (end < line_end && !is_utf8_lead_byte(text[end])) ++end;

  std::string line = start > line_start ? "..." : "";
  if (line_start > 0 || line_end + 1 < text.size()) {
    line = fmt::format("line {}: {}", 1 + std::ranges::count(before, '\n'), line);
  }
  const auto column = line.size() + std::ranges::count_if(before.substr(start), is_utf8_lead_byte);
  throw ExpressionError(
      message, line + text.substr(start, end - start) + (end < line_end ? "..." : ""), column);
}

Script parse_script(std::string text, Dialect dialect) {
  if (text.size() > max_script_bytes) throw UsageError("a script may be 1 MiB long at most");
  Script script{std::move(text)};
  script.statements = Parser(script, dialect).parse_statements();
  return script;
}

}  // namespace tessar::expr
// NOLINTEND(misc-no-recursion)
