#include "script.hpp"

#include <cinttypes>
#include <limits>
#include <utility>

#include "scalars.hpp"
#include "tracking.hpp"

namespace anytile::npu {
namespace {

using std::int64_t, std::uint64_t;

constexpr int64_t largest_lock_value = 63;
// A core that has not had to wait for this long lets the others run.
constexpr sim::Cycles longest_turn = 1 << 22;

int64_t wrap(uint64_t value, int spare_bits) {
  return static_cast<int64_t>(value << spare_bits) >> spare_bits;
}
uint64_t as_unsigned(int64_t value, int spare_bits) {
  return static_cast<uint64_t>(value) << spare_bits >> spare_bits;
}

template <typename T>
int64_t relates(T a, T b, int mask) {
  return -static_cast<int64_t>((mask & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8)) != 0);
}

double first_if(bool first, double a, double b) { return std::isnan(a) || (first && !std::isnan(b)) ? a : b; }

int64_t truncate(double value) {
  constexpr double limit = 0x1p63;
  return value >= -limit && value < limit ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min();
}

}  // namespace

std::byte* Script::address(const Instruction& instruction, int64_t number, int64_t offset, int64_t bytes) {
  const Object& object = fabric_.objects[number];
  if (offset < 0 || offset > object.size - bytes) [[unlikely]] {
    sim::fault(site(instruction), "%s outside %s: at byte %" PRId64 " of its %" PRId64,
               instruction.opcode == Opcode::store ? "wrote" : "reached", object.name.c_str(), offset,
               object.size);
  }
  if (!object.held) [[unlikely]] {
    object_to(site(instruction), "uses %s after releasing it, when a DMA or another core may have it",
              object.name.c_str());
  }
  return object.data + offset;
}

inline std::byte* Script::access(const Instruction& i, bool is_store) {
  const int64_t number = registers[i.a].integer, offset = registers[i.b].integer;
  const int64_t bytes = storage_bytes(Storage{i.c});
  std::byte* const place = address(i, number, offset, bytes);
  if (!allowance.lasts()) [[likely]]
    return place;
  allowance.spend(1);
  if (is_sequence_) strand->acquire(fabric_.start_up);
  if (sim::Shadow* shadow = fabric_.objects[number].shadow; shadow && is_store) {
    shadow->write(*strand, offset, bytes, site(i), std::exchange(loaded_, 0));
    if (is_starting_up_) strand->release_into(fabric_.start_up);
  } else if (const sim::Taint taint = shadow ? shadow->read(*strand, offset, bytes, site(i)) : 0) {
    loaded_ = taint;
  }
  return place;
}

void Script::run() {
  sim::Cycles& clock = actor->now;
  Word* const r = registers.data();
  sim::Cycles cycles = 0;  // not yet on the actor's clock
  for (const Instruction* next = code.data();;) {
    const Instruction& i = *next++;
    ++cycles;
    // Which fields are registers depends on the opcode, so nothing is read until it is asked for.
    const auto a = [&] { return r[i.a].integer; };
    const auto b = [&] { return r[i.b].integer; };
    const auto ua = [&] { return as_unsigned(a(), i.c); };
    const auto ub = [&] { return as_unsigned(b(), i.c); };
    const auto x = [&] { return r[i.a].real; };
    const auto y = [&] { return r[i.b].real; };
    const auto integer = [&](uint64_t value) { r[i.to].integer = wrap(value, i.c); };
    const auto real = [&](double value) { r[i.to].real = round_to(Storage{i.c}, value); };
    const auto jump = [&] {
      next = code.data() + i.c;
      if (clock + cycles - last_wait_ < longest_turn) return;
      clock += std::exchange(cycles, 0);
      sim::poll(site(i));
      last_wait_ = clock;
    };

    // A script may poll a buffer that another writes.
    const auto await_turn = [&] {
      if (!sim::is_timed || fabric_.objects[a()].is_exclusive) return;
      clock += std::exchange(cycles, 0);
      sim::take_turn();
    };

    // clang-format off
    switch (i.opcode) {
      using enum Opcode;
      case halt: clock += cycles; has_ended_ = true; return;
      case move: r[i.to] = r[i.a]; break;
      case select: r[i.to] = r[r[i.c].integer ? i.a : i.b]; break;
      case jump_unless: if (!a()) jump(); break;
      case go_to: jump(); break;
      case loop:
        if (!__builtin_add_overflow(r[i.to].integer, a(), &r[i.to].integer) && r[i.to].integer < b()) jump();
        break;
      case scale_add: r[i.to].integer = uint64_t(a()) * i.c + b(); break;

      case add: integer(uint64_t(a()) + b()); break;
      case subtract: integer(uint64_t(a()) - b()); break;
      case multiply: integer(uint64_t(a()) * b()); break;
      case bit_and: integer(a() & b()); break;
      case bit_or: integer(a() | b()); break;
      case bit_xor: integer(a() ^ b()); break;
      case shift_left: integer(ua() << (b() & 63)); break;
      case shift_right: integer(a() >> (b() & 63)); break;
      case shift_right_unsigned: integer(ua() >> (b() & 63)); break;
      case divide: case divide_unsigned: case divide_floor: case divide_ceiling: case divide_ceiling_unsigned:
      case remainder: case remainder_unsigned: integer(quotient(i)); break;
      case minimum: integer(std::min(a(), b())); break;
      case maximum: integer(std::max(a(), b())); break;
      case minimum_unsigned: integer(std::min(ua(), ub())); break;
      case maximum_unsigned: integer(std::max(ua(), ub())); break;
      case absolute: integer(a() < 0 ? -uint64_t(a()) : a()); break;
      case sign_extend: integer(a()); break;
      case zero_extend: r[i.to].integer = ua(); break;

      case compare: r[i.to].integer = relates(a(), b(), i.c); break;
      case compare_unsigned: r[i.to].integer = relates<uint64_t>(a(), b(), i.c); break;
      case compare_float: r[i.to].integer = relates(x(), y(), i.c); break;

      case add_float: real(x() + y()); break;
      case subtract_float: real(x() - y()); break;
      case multiply_float: real(x() * y()); break;
      case divide_float: real(x() / y()); break;
      case negate_float: real(-x()); break;
      case minimum_float: real(first_if(x() < y() || (x() == y() && std::signbit(x())), x(), y())); break;
      case maximum_float: real(first_if(x() > y() || (x() == y() && std::signbit(y())), x(), y())); break;
      case minimum_number: real(std::fmin(x(), y())); break;
      case maximum_number: real(std::fmax(x(), y())); break;
      case absolute_float: real(std::fabs(x())); break;
      case square_root: real(std::sqrt(x())); break;
      case round_float: real(x()); break;
      case integer_to_float: real(static_cast<double>(a())); break;
      case unsigned_to_float: real(static_cast<double>(uint64_t(a()))); break;
      case float_to_integer: integer(truncate(x())); break;
      case float_bits: r[i.to].integer = 0; npu::store(Storage{i.c}, &r[i.to], r[i.a]); break;
      case bits_float: r[i.to] = npu::load(Storage{i.c}, &r[i.a]); break;

      case load: await_turn(); r[i.to] = npu::load(Storage{i.c}, access(i, false)); break;
      case store: await_turn(); npu::store(Storage{i.c}, access(i, true), r[i.to]); break;
      case object: r[i.to].integer = windows_[i.a].object(i.b); break;
      case copy: copy_memory(i); break;
      default:
        clock += std::exchange(cycles, 0);
        interact(i);
    }
    // clang-format on
  }
}

int64_t Script::quotient(const Instruction& i) {
  const int64_t a = registers[i.a].integer, b = registers[i.b].integer;
  if (b == 0) sim::fault(site(i), "divided an integer by zero");
  const uint64_t ua = as_unsigned(a, i.c), ub = as_unsigned(b, i.c);
  const int64_t whole = b == -1 ? -static_cast<uint64_t>(a) : a / b, rest = b == -1 ? 0 : a % b;
  switch (i.opcode) {
    case Opcode::divide:
      return whole;
    case Opcode::divide_floor:
      return whole - (rest != 0 && (a < 0) != (b < 0));
    case Opcode::divide_ceiling:
      return whole + (rest != 0 && (a < 0) == (b < 0));
    case Opcode::remainder:
      return rest;
    case Opcode::divide_unsigned:
      return ua / ub;
    case Opcode::divide_ceiling_unsigned:
      return ua / ub + (ua % ub != 0);
    default:
      return ua % ub;
  }
}

void Script::copy_memory(const Instruction& i) {
  const auto listed = [&](int index) { return registers[lists[i.b + index]].integer; };
  std::memmove(address(i, listed(2), listed(3), i.c), address(i, listed(0), listed(1), i.c), i.c);
  sim::Shadow *from = fabric_.objects[listed(0)].shadow, *to = fabric_.objects[listed(2)].shadow;
  if (from && to && allowance.lasts()) to->copy(*strand, listed(3), *from, *strand, listed(1), i.c, site(i));
  sim::current->now += i.c / sizeof(std::int32_t);
}

int64_t Script::lock_value(const Instruction& i) const {
  const int64_t value = registers[i.b].integer;
  if (value > largest_lock_value || value < (i.opcode == Opcode::give_lock ? -largest_lock_value : 0)) {
    sim::fault(site(i), "uses %s with the value %" PRId64 ", and a lock holds 0 to 63",
               fabric_.locks[i.a].name.c_str(), value);
  }
  return value;
}

}  // namespace anytile::npu
