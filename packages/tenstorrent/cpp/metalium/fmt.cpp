#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

namespace fmt::detail {
namespace {

struct Style {
  char fill = ' ', align = 0, type = 0;
  bool plus = false, prefixed = false, zeros = false;
  int width = 0, precision = -1;
};

bool take(std::string_view& text, char wanted) {
  return text.starts_with(wanted) && (text.remove_prefix(1), true);
}

int take_number(std::string_view& text, int otherwise) {
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), otherwise).ptr - text.data());
  return otherwise;
}

Style parse_style(std::string_view text) {
  Style style;
  const std::size_t mark = text.substr(0, 2).find_last_of("<>^");
  if (mark != text.npos) {
    if (mark == 1) style.fill = text[0];
    style.align = text[mark];
    text.remove_prefix(mark + 1);
  }
  style.plus = take(text, '+');
  style.prefixed = take(text, '#');
  style.zeros = take(text, '0');
  style.width = take_number(text, 0);
  if (take(text, '.')) style.precision = take_number(text, 0);
  if (text.size() > 1 || text.find_first_not_of("bdxXofeEgGs") != text.npos)
    throw format_error("anytile's fmt has no format specifier '" + std::string(text) + "'");
  if (!text.empty()) style.type = text[0];
  return style;
}

std::string digits(std::integral auto value, const Style& style) {
  const int base = style.type == 'b' ? 2 : style.type == 'o' ? 8 : (style.type | ' ') == 'x' ? 16 : 10;
  char text[72];
  std::string written(text, std::to_chars(text, std::end(text), value, base).ptr);
  if (style.prefixed && base != 10)
    written.insert(written[0] == '-', base == 2 ? "0b" : base == 8 ? "0" : "0x");
  return written;
}

std::string digits(std::floating_point auto value, const Style& style) {
  using enum std::chars_format;
  std::string text(400 + std::max(style.precision, 0), 0);
  char *first = text.data(), *last = first + text.size();
  if (!style.type && style.precision < 0) {
    const bool plain = value == 0 || (std::fabs(value) >= decltype(value)(1e-4) && std::fabs(value) < 1e16);
    return {first, std::to_chars(first, last, value, plain ? fixed : scientific).ptr};
  }
  const auto notation = style.type == 'f' ? fixed : (style.type | ' ') == 'e' ? scientific : general;
  return {first, std::to_chars(first, last, value, notation, style.precision < 0 ? 6 : style.precision).ptr};
}

std::string digits(const Writer& write, const Style& style) {
  std::ostringstream out;
  write(out);
  return out.str().substr(0, style.precision);
}

std::string field(const Argument& argument, const Style& style) {
  std::string text = std::visit([&](const auto& value) { return digits(value, style); }, argument);
  const bool is_number = !std::holds_alternative<Writer>(argument);
  if (is_number && style.plus && text[0] != '-') text.insert(0, 1, '+');
  const std::size_t missing = std::max<int>(style.width - text.size(), 0);
  if (is_number && style.zeros && !style.align) {
    const std::size_t sign = text[0] == '-' || text[0] == '+';
    text.insert(sign + (text.compare(sign, 2, "0x") == 0 || text.compare(sign, 2, "0b") == 0 ? 2 : 0),
                missing, '0');
  } else {
    const char align = style.align ? style.align : is_number ? '>' : '<';
    const std::size_t before = align == '>' ? missing : align == '^' ? missing / 2 : 0;
    text.insert(0, before, style.fill).append(missing - before, style.fill);
  }
  if (is_number && std::isupper(style.type)) std::ranges::transform(text, text.begin(), ::toupper);
  return text;
}

}  // namespace

std::string format(std::string_view pattern, std::initializer_list<Argument> arguments) {
  std::string out;
  for (std::size_t next = 0; !pattern.empty();) {
    const char first = pattern[0];
    pattern.remove_prefix(1);
    if ((first != '{' && first != '}') || take(pattern, first)) {
      out += first;
      continue;
    }
    const std::size_t end = pattern.find('}');
    if (first == '}' || end == pattern.npos) throw format_error("a brace is unmatched in a format string");
    std::string_view inside = pattern.substr(0, end);
    pattern.remove_prefix(end + 1);
    const std::size_t index = take_number(inside, next++);
    if (index >= arguments.size()) throw format_error("a format string has more fields than arguments");
    take(inside, ':');
    out += field(arguments.begin()[index], parse_style(inside));
  }
  return out;
}

}  // namespace fmt::detail
