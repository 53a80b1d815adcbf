// The tokenizer, which also accepts the typographic characters of pasted text.
#include "raster/expr/tokens.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

namespace tessar::expr {
namespace {

using Kind = AstNode::Kind;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_char(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

bool is_keyword(std::string_view word) {
  constexpr std::array keywords{"and", "or", "not", "if", "else"};
  return std::ranges::contains(keywords, word);
}

/// Splits the text of a script into tokens.
class Tokenizer {
 public:
  explicit Tokenizer(const Script& script) : script_(script), rest_(script.text) {}

  /// Returns all tokens of the script, followed by an `end` token.
  std::vector<Token> scan_all() {
    while (!rest_.empty()) {
      start_ = script_.text.size() - rest_.size();
      if (skip_space()) continue;
      if (is_digit(rest_[0]) || (rest_.size() > 1 && rest_[0] == '.' && is_digit(rest_[1]))) {
        scan_number();
      } else if (is_name_char(rest_[0])) {
        scan_word();
      } else if (!try_scan_string()) {
        scan_symbol();
      }
    }
    tokens_.push_back({Token::Kind::end, {.offset = script_.text.find_last_not_of(" \t\r\n") + 1}});
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void throw_error(std::string_view message) const {
    script_.throw_error_at(start_, message);
  }

  /// Removes up to `count` bytes from the front of the unread text, and returns them.
  std::string_view consume_text(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// Skips `text` if the unread text starts with it, and returns whether it did.
  bool consume_text(std::string_view text) {
    return rest_.starts_with(text) && !consume_text(text.size()).empty();
  }

  /// Appends a token of the class `token` whose syntax node has `kind`, `text` and `number`.
  void add_token(Token::Kind token, Kind kind, std::string_view text, ScalarValue number = 0) {
    tokens_.push_back({token, {kind, start_, std::string(text), number}});
  }

  void add_symbol(std::string_view text) { add_token(Token::Kind::symbol, Kind::name, text); }

  /// Skips one space, comment or line break, and returns whether there was one. A line break that
  /// ends a statement adds the symbol ";".
  bool skip_space() {
    if (rest_[0] == '#') return !consume_text(rest_.find_first_of("\r\n")).empty();
    if (consume_text("\n") || consume_text("\r")) {
      // A statement continues on the next line inside brackets and after an operator.
      const auto ends = [](const Token& last) {
        return last.kind == Token::Kind::operand || last.node.text.find_first_of(")]}") == 0;
      };
      if (bracket_depth_ == 0 && !tokens_.empty() && ends(tokens_.back())) add_symbol(";");
      return true;
    }
    constexpr std::array spaces{" ", "\t", "\\\r\n", "\\\n", "\u00A0", "\uFEFF", "\x1A"};
    return std::ranges::any_of(spaces, [&](std::string_view space) { return consume_text(space); });
  }

  /// Scans an identifier or a keyword. It drops the prefixes `numpy.` and `np.`.
  void scan_word() {
    const std::string_view text =
        consume_text(std::ranges::find_if_not(rest_, is_name_char) - rest_.begin());
    if ((text == "numpy" || text == "np") && consume_text(".")) return;
    add_token(is_keyword(text) ? Token::Kind::symbol : Token::Kind::operand, Kind::name, text);
  }

  /// Scans an integer, floating-point or imaginary literal in Python's syntax.
  void scan_number() {
    const char prefix =
        rest_.size() > 2 && rest_[0] == '0' ? static_cast<char>(rest_[1] | 0x20) : ' ';
    const int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    std::size_t length = 1;
    const auto continues = [&](char c) {
      const bool after_e = base == 10 && (rest_[length - 1] | 0x20) == 'e';
      return is_name_char(c) || c == '.' || (after_e && (c == '+' || c == '-'));
    };
    while (length < rest_.size() && continues(rest_[length])) ++length;
    const std::string_view text = consume_text(length);
    std::string digits(text.substr(base == 10 ? 0 : 2));
    std::erase(digits, '_');
    const bool imaginary = base == 10 && (digits.back() | 0x20) == 'j';
    const char* end = digits.data() + digits.size() - (imaginary ? 1 : 0);
    const auto is_complete = [&](auto result) {
      return result.ec == std::errc{} && result.ptr == end;
    };

    if (std::uint64_t integer = 0;
        !imaginary && is_complete(std::from_chars(digits.data(), end, integer, base))) {
      return add_token(Token::Kind::operand, Kind::integer, text, integer);
    }
    double real = 0;
    if (base != 10 || !is_complete(std::from_chars(digits.data(), end, real))) {
      throw_error("invalid or out-of-range number; write * for a product");
    }
    add_token(Token::Kind::operand, imaginary ? Kind::imaginary : Kind::real, text, real);
  }

  /// Scans a string if one starts here. It accepts the curly quotes that word processors insert.
  bool try_scan_string() {
    using Quotes = std::pair<std::string_view, std::string_view>;
    for (const auto& [open, close] : {Quotes{"'", "'"}, Quotes{"\"", "\""},
                                      Quotes{"\u2018", "\u2019"}, Quotes{"\u201C", "\u201D"}}) {
      if (!consume_text(open)) continue;
      const std::size_t length = rest_.find(close);
      if (length == std::string_view::npos) throw_error("this quote is not closed");
      add_token(Token::Kind::operand, Kind::string, consume_text(length));
      return consume_text(close);
    }
    return false;
  }

  /// Scans an operator or a punctuation mark. Throws a syntax error for any other character.
  void scan_symbol() {
    if (consume_text("...")) return add_token(Token::Kind::operand, Kind::name, "...");
    if (consume_text("\u2212") || consume_text("\u2013")) return add_symbol("-");
    if (consume_text("\u00D7")) return add_symbol("*");
    if (consume_text("&&")) throw_error("write 'and', or & for bits");
    if (consume_text("||")) throw_error("write 'or', or | for bits");
    if (consume_text("<>")) throw_error("write != for 'not equal'");
    for (const std::string_view pair : {"**", "//", "<<", ">>", "<=", ">=", "==", "!="}) {
      if (consume_text(pair)) return add_symbol(pair);
    }
    const char c = rest_[0];
    if (c == '!') throw_error("write 'not'");
    if (c == '?') throw_error("write where(condition, a, b)");
    if (!std::string_view("+-*/%&|^~<>=()[]{},:;.").contains(c)) {
      throw_error("unexpected character");
    }
    if (std::string_view("([{").contains(c)) ++bracket_depth_;
    if (std::string_view(")]}").contains(c)) --bracket_depth_;
    add_symbol(consume_text(1));
  }

  const Script& script_;
  std::string_view rest_;
  std::size_t start_ = 0;
  int bracket_depth_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize_script(const Script& script) { return Tokenizer(script).scan_all(); }

bool is_name(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_name_char) &&
         !is_keyword(text);
}

}  // namespace tessar::expr
