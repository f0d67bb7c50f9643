// DPRINT. Each kernel's output is gathered into lines, which are labelled so that cores can be told apart.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <cstring>

#include "arithmetic.hpp"
#include "chip.hpp"

namespace anytile::tensix {
namespace {

constexpr int max_width = 200;

// A part of the format specification of C++ and Python.
struct Style {
  char fill = ' ', alignment = 0, type = 0;
  bool prefix = false, plus = false;
  int width = 0, precision = -1;
};

const char* parse_number(const char* text, const char* end, int& number) {
  const char* rest = std::from_chars(text, end, number).ptr;
  number = std::min(number, max_width);
  return rest;
}

Style parse_style(const char* text, const char* end) {
  Style style;
  const auto aligns = [end](const char* at) { return at < end && std::strchr("<>^", *at); };
  const auto take = [&](char wanted) { return text < end && *text == wanted && ++text; };
  if (aligns(text + 1)) style.fill = *text++;
  if (aligns(text)) style.alignment = *text++;
  style.plus = take('+');
  style.prefix = take('#');
  if (take('0') && !style.alignment) style.fill = '0', style.alignment = '=';
  text = parse_number(text, end, style.width);
  if (take('.')) text = parse_number(text, end, style.precision);
  if (text < end) style.type = *text;
  return style;
}

void append(Processor& self, const Printable& value, const Style& style) {
  char digits[640], *end = digits;
  std::string sign = style.plus ? "+" : "", body;
  if (value.kind == Printable::text) {
    body = static_cast<const char*>(value.pointer);
  } else if (value.kind == Printable::character) {
    body = static_cast<char>(value.integer);
  } else if (value.kind == Printable::real) {
    const auto format = style.type == 'f'   ? std::chars_format::fixed
                        : style.type == 'e' ? std::chars_format::scientific
                                            : std::chars_format::general;
    end = style.precision < 0 && format == std::chars_format::general
              ? std::to_chars(digits, std::end(digits), static_cast<float>(value.number)).ptr
              : std::to_chars(digits, std::end(digits), value.number, format,
                              style.precision < 0 ? 6 : style.precision)
                    .ptr;
  } else {
    const char type = static_cast<char>(std::tolower(style.type));
    const int base = type == 'x' ? 16 : type == 'o' ? 8 : type == 'b' ? 2 : 10;
    const bool negative = value.kind == Printable::signed_integer;
    const auto bits = static_cast<unsigned long long>(value.integer);
    if (negative) sign = "-";
    if (style.prefix && base != 10) sign += {'0', style.type};
    end = std::to_chars(digits, std::end(digits), negative ? -bits : bits, base).ptr;
    if (style.type == 'X') std::transform(digits, end, digits, [](char c) { return std::toupper(c); });
  }
  if (end != digits && *digits == '-') sign = "-";
  body.append(digits + (end != digits && *digits == '-'), end);

  const std::size_t room = std::max<int>(0, style.width - static_cast<int>(sign.size() + body.size()));
  const std::size_t after = style.alignment == '<' ? room : style.alignment == '^' ? (room + 1) / 2 : 0;
  const std::string before(room - after, style.fill);
  for (char c :
       (style.alignment == '=' ? sign + before : before + sign) + body + std::string(after, style.fill)) {
    self.line += c;
    if (c == '\n') self.flush_line();
  }
}

void append_character(Processor& self, char c) { append(self, {Printable::character, c}, {}); }

void append_slice(Processor& self, Site site, const Slice& slice, const Style& style) {
  const TileLayout layout = find_circular_buffer(self, site, slice.tile.cb).tile;
  const DataFormat format = layout.format;
  const Ring cb = ring(site, slice.tile.cb);
  const uint32_t address = (slice.from_back ? cb.back : cb.front) + slice.tile.index * layout.bytes();
  self.core.check(site, "prints", address, layout.bytes());
  self.check_arrived(site, "prints", address, layout.bytes());
  Tile tile;
  unpack_tile(self.core.host(address), layout, ~0u, tile);

  const auto [h0, h1, hs, w0, w1, ws] = slice.range;
  for (uint32_t row = h0; row < std::min<uint32_t>(h1, tile_side); row += std::max<uint32_t>(hs, 1)) {
    for (uint32_t column = w0; column < std::min<uint32_t>(w1, tile_side);
         column += std::max<uint32_t>(ws, 1)) {
      const uint32_t word = slice.untilized ? tile.at(row, column) : tile.words[row * tile_side + column];
      const bool negative = format == DataFormat::Int32 && word & sign_bit;
      if (column != w0) append_character(self, ' ');
      append(self,
             is_float(format) ? Printable{.kind = Printable::real, .number = as_float(word)}
             : negative       ? Printable{Printable::signed_integer, static_cast<int32_t>(word)}
                              : Printable{Printable::unsigned_integer, word},
             style);
    }
    append_character(self, slice.ends_rows ? '\n' : ' ');
  }
}

void append_any(Processor& self, Site site, const Printable& value, const Style& style) {
  if (value.kind != Printable::slice) return append(self, value, style);
  append_slice(self, site, *static_cast<const Slice*>(value.pointer), style);
}

}  // namespace

void Processor::flush_line() {
  if (line.empty()) return;
  std::printf("(%d, %d) %s: %s%s", core.place.col, core.place.row, actor->name(), line.c_str(),
              line.back() == '\n' ? "" : "\n");
  line.clear();
}

void print(Site site, const Printable& value) {
  Processor& self = enter(site);
  const int setting = static_cast<int>(std::min<long long>(value.integer, max_width));
  if (value.kind == Printable::width) {
    self.width = setting;
  } else if (value.kind == Printable::precision) {
    self.precision = setting;
  } else if (value.kind == Printable::notation) {
    (setting == 'f' || setting == 'g' ? self.real_notation : self.integer_notation) =
        static_cast<char>(setting);
  } else {
    const bool real = value.kind == Printable::real || value.kind == Printable::slice;
    append_any(self, site, value,
               {.type = real ? self.real_notation : self.integer_notation,
                .width = std::exchange(self.width, 0),
                .precision = self.precision});
  }
}

void print_formatted(Site site, const char* format, const Printable* values, uint32_t count) {
  Processor& self = enter(site);
  for (int next = 0; *format; ++format) {
    const bool escaped = (*format == '{' || *format == '}') && format[1] == *format;
    const char* end = *format == '{' && !escaped ? std::strchr(format, '}') : nullptr;
    if (!end) {
      append_character(self, *format);
      format += escaped;
      continue;
    }
    int index = next++;
    const char* rest = parse_number(format + 1, end, index);
    if (static_cast<uint32_t>(index) >= count) {
      fault(site, "prints value %d of a format that was given %u; pass one for each {}", index, count);
    }
    append_any(self, site, values[index], *rest == ':' ? parse_style(rest + 1, end) : Style{});
    format = end;
  }
}

}  // namespace anytile::tensix
