// Wraps what Yosys's write_cxxrtl makes: a kernel as a Model, and an operator as a kernel's black box.
// This is C++14, as it is compiled with every kernel.
#pragma once

#include <cxxrtl/cxxrtl.h>

#include <anytile_rtl/model.hpp>

#ifdef ANYTILE_WAVEFORM
#include <cxxrtl/cxxrtl_vcd.h>

#include <cstdio>
#endif

namespace anytile_rtl {

template <std::size_t Bits>
std::uint32_t* chunks(cxxrtl::value<Bits>& signal) {
  return signal.data;
}

template <std::size_t Bits>
std::uint32_t* chunks(cxxrtl::wire<Bits>& signal) {
  return signal.curr.data;
}

// An operator's ports have up to 64 bits.
template <class Signal>
std::uint64_t get(Signal& signal) {
  const std::uint32_t* data = chunks(signal);
  return Signal::bits > 32 ? data[0] | std::uint64_t{data[1]} << 32 : data[0];
}

template <class Signal>
void set(Signal& signal, std::uint64_t value) {
  chunks(signal)[0] = static_cast<std::uint32_t>(value);
  if (Signal::bits > 32) chunks(signal)[1] = static_cast<std::uint32_t>(value >> 32);
}

// An operator's second operand, or somewhere harmless if it has only one.
template <class Module>
auto operand_b(Module& module, cxxrtl::value<1>&, int) -> decltype((module.p_b)) {
  return module.p_b;
}

template <class Module>
cxxrtl::value<1>& operand_b(Module&, cxxrtl::value<1>& unused, long) {
  return unused;
}

// Module::step, without its virtual calls.
template <class Module>
void drive_clock(Module& module, std::uint32_t level) {
  *chunks(module.p_clk) = level;
  cxxrtl::observer nobody;
  for (bool converged = false, changed = true; changed && !converged;) {
    converged = module.Module::eval();
    changed = module.commit(nobody);
  }
}

class Operator {
 public:
  virtual ~Operator() = default;

  // Runs one clock period, and returns the result after its rising edge.
  virtual std::uint64_t clock(std::uint32_t enable, std::uint64_t a, std::uint64_t b) = 0;
};

template <class Module>
class CompiledOperator final : public Operator {
 public:
  std::uint64_t clock(std::uint32_t enable, std::uint64_t a, std::uint64_t b) override {
    *chunks(module_.p_enable) = enable;
    set(module_.p_a, a);
    set(operand_b(module_, unused_, 0), b);
    drive_clock(module_, 0);
    drive_clock(module_, 1);
    return result(module_.p_y);
  }

 private:
  template <std::size_t Bits>
  std::uint64_t result(cxxrtl::wire<Bits>& y) {
    return get(y);
  }

  // A result that is logic on registers, not a register itself, needs one more pass after the edge.
  template <std::size_t Bits>
  std::uint64_t result(cxxrtl::value<Bits>& y) {
    drive_clock(module_, 1);
    return get(y);
  }

  Module module_;
  cxxrtl::value<1> unused_;
};

template <class Base>
class BlackBox final : public Base {
 public:
  explicit BlackBox(Operator* inside) : inside_(inside) {}

  bool eval(cxxrtl::performer*) override {
    if (this->posedge_p_clk()) {
      set(this->p_y.next,
          inside_->clock(*chunks(this->p_enable), get(this->p_a), get(operand_b(*this, unused_, 0))));
    }
    return true;
  }

 private:
  std::unique_ptr<Operator> inside_;
  cxxrtl::value<1> unused_;
};

#ifdef ANYTILE_WAVEFORM
class Waveform {
 public:
  Waveform(cxxrtl::module& top, int file) : file_(file) {
    cxxrtl::debug_scopes scopes;
    top.debug_info(&items_, &scopes, "kernel ");
    writer_.timescale(1, "ns");
    writer_.add_without_memories(items_);
  }

  ~Waveform() { flush(); }

  void sample() {
    writer_.sample(nanoseconds_);
    nanoseconds_ += 5;
    if (writer_.buffer.size() > 1 << 16) flush();
  }

 private:
  void flush() {
    dprintf(file_, "%s", writer_.buffer.c_str());
    writer_.buffer.clear();
  }

  int file_;
  cxxrtl::debug_items items_;
  cxxrtl::vcd_writer writer_;
  std::uint64_t nanoseconds_ = 0;
};
#else
struct Waveform {
  Waveform(cxxrtl::module&, int) {}
  void sample() {}
};
#endif

struct NamedSignal {
  const char* name;
  std::uint32_t* chunks;
};

template <class Module>
class CompiledKernel : public Model {
 public:
  explicit CompiledKernel(int waveform) : waveform_(top, waveform) {}

  void settle() override {
    drive_clock(top, 0);
    waveform_.sample();
  }

  void tick() override {
    drive_clock(top, 1);
#ifdef ANYTILE_WAVEFORM
    drive_clock(top, 1);  // so that logic is seen to change with the registers that feed it
#endif
    waveform_.sample();
  }

 protected:
  Module top;

 private:
  Waveform waveform_;
};

}  // namespace anytile_rtl

#define ANYTILE_EXPORT extern "C" __attribute__((visibility("default")))

#define ANYTILE_OPERATOR(Module, factory)                            \
  ANYTILE_EXPORT anytile_rtl::Operator* factory() {                  \
    return new anytile_rtl::CompiledOperator<cxxrtl_design::Module>; \
  }

#define ANYTILE_BLACK_BOX(Module, factory)                                                  \
  ANYTILE_EXPORT anytile_rtl::Operator* factory();                                          \
  std::unique_ptr<cxxrtl_design::bb_##Module> cxxrtl_design::bb_##Module::create(           \
      std::string, cxxrtl::metadata_map, cxxrtl::metadata_map) {                            \
    return std::unique_ptr<bb_##Module>(new anytile_rtl::BlackBox<bb_##Module>(factory())); \
  }

// The variable arguments are the NamedSignals that `find` knows.
#define ANYTILE_KERNEL(Module, factory, ...)                           \
  namespace anytile_rtl {                                              \
  struct Kernel final : CompiledKernel<cxxrtl_design::Module> {        \
    using CompiledKernel::CompiledKernel;                              \
    std::uint32_t* find(const char* name) override {                   \
      const NamedSignal signals[] = {__VA_ARGS__};                     \
      for (const NamedSignal& signal : signals)                        \
        if (std::strcmp(signal.name, name) == 0) return signal.chunks; \
      return nullptr;                                                  \
    }                                                                  \
  };                                                                   \
  }                                                                    \
  ANYTILE_EXPORT anytile_rtl::Model* factory(int waveform) { return new anytile_rtl::Kernel(waveform); }
