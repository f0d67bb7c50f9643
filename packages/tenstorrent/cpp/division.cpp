// RISC-V has no trap for division: x / 0 is all ones and x % 0 is x, and the lowest integer over -1 is
// itself. ttnn relies on that, as it gives idle cores arguments that are all zero. x86 traps, so a handler
// finishes the instruction as RISC-V would have.
#include <dlfcn.h>
#include <signal.h>
#include <ucontext.h>

#include <cstring>

#include "chip.hpp"

namespace anytile::tensix {

#if defined(__x86_64__)
namespace {

struct sigaction reports_crashes;

struct Division {
  int bytes;  // of its divisor
  bool by_zero;
  const uint8_t* next;
};

Division decode_division(const greg_t* registers) {
  static constexpr int numbered[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                     REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  const auto* code = reinterpret_cast<const uint8_t*>(registers[REG_RIP]);
  bool narrow_operand = false, narrow_address = false;
  int rex = 0;
  for (; (*code & 0xfe) != 0xf6; ++code) {
    narrow_operand |= *code == 0x66;
    narrow_address |= *code == 0x67;
    rex = *code >> 4 == 4 ? *code : 0;
  }
  const int bytes = *code++ == 0xf6 ? 1 : rex & 8 ? 8 : narrow_operand ? 2 : 4;
  const int mode = *code >> 6;
  int base = *code++ & 7;
  const auto value_of = [&](int number, bool extended) -> uint64_t {
    return registers[numbered[number + 8 * extended]];
  };

  uint64_t divisor = 0;
  if (mode == 3) {
    divisor = value_of(base, rex & 1);
  } else {
    uint64_t address = 0;
    const bool indexed = base == 4;
    if (indexed) {
      const int index = *code >> 3 & 7;
      if (index != 4 || rex & 2) address = value_of(index, rex & 2) << (*code >> 6);
      base = *code++ & 7;
    }
    const bool has_base = mode != 0 || base != 5;
    if (mode == 1) address += static_cast<int8_t>(*code++);
    if (mode == 2 || !has_base) {
      std::int32_t displacement;
      std::memcpy(&displacement, code, sizeof displacement);
      address += displacement;
      code += sizeof displacement;
    }
    address += has_base ? value_of(base, rex & 1) : indexed ? 0 : reinterpret_cast<uintptr_t>(code);
    std::memcpy(&divisor, reinterpret_cast<void*>(narrow_address ? uint32_t(address) : address), bytes);
  }
  // Operands narrower than an int are promoted first, so their quotient cannot overflow.
  return {bytes, bytes < 4 || divisor << (64 - 8 * bytes) == 0, code};
}

void finish_division(int signal, siginfo_t* information, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  Dl_info code;
  if (!sim::current || information->si_code != FPE_INTDIV ||
      !dladdr(reinterpret_cast<void*>(registers[REG_RIP]), &code) ||
      reinterpret_cast<uintptr_t>(code.dli_fbase) != running().library_base) {
    return reports_crashes.sa_sigaction(signal, information, context);
  }
  const auto [bytes, by_zero, next] = decode_division(registers);
  registers[REG_RIP] = reinterpret_cast<greg_t>(next);
  if (!by_zero) {
    registers[REG_RDX] = 0;
    return;
  }
  const uint64_t ones = ~uint64_t{0} >> (64 - 8 * bytes), dividend = registers[REG_RAX] & ones;
  if (bytes == 1) {
    registers[REG_RAX] = (registers[REG_RAX] & ~0xffff) | dividend << 8 | ones;
  } else {
    const uint64_t kept = bytes == 2 ? ~ones : 0;
    registers[REG_RAX] = (registers[REG_RAX] & kept) | ones;
    registers[REG_RDX] = (registers[REG_RDX] & kept) | dividend;
  }
  warn_near(
      "divides an integer by zero, which gives all ones on the chip, and the dividend as the remainder");
}

}  // namespace

void divide_as_riscv_does() {
  struct sigaction action;
  sigaction(SIGFPE, nullptr, &action);
  if (!(action.sa_flags & SA_SIGINFO) || action.sa_sigaction == finish_division) return;
  reports_crashes = action;
  action.sa_sigaction = finish_division;
  sigaction(SIGFPE, &action, nullptr);
}
#else
// AArch64 has no trap either, though its x / 0 is 0.
void divide_as_riscv_does() {}
#endif

}  // namespace anytile::tensix
