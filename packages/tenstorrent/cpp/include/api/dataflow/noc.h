// The object interface to the NoC: `Noc`, the endpoints that it moves data between, and `Semaphore`.
#pragma once

#include "api/dataflow/circular_buffer.h"
#include "api/dataflow/dataflow_api.h"

enum class NocOptions : uint32_t {
  DEFAULT = 0,
  TXN_ID = 1,
  POSTED = 2,
  CUSTOM_VC = 4,
  MCAST_INCL_SRC = 8,
  INLINE_L1 = 16,
  INLINE_REG = 32,
};

constexpr NocOptions operator|(NocOptions a, NocOptions b) { return NocOptions(uint32_t(a) | uint32_t(b)); }
constexpr bool has_flag(NocOptions options, NocOptions flag) { return uint32_t(options) & uint32_t(flag); }

struct NocOptVals {
  uint32_t vc = NOC_UNICAST_WRITE_VC;
  uint32_t trid = 0;
};

struct UnicastEndpoint {
  uint64_t get_noc_unicast_addr(uint32_t x, uint32_t y, uint32_t address, uint8_t) const {
    return get_noc_addr(x, y, address);
  }
};
struct PrecomposedUnicastEndpoint {};
struct MulticastEndpoint {};

enum class AllocatorBankType { L1, DRAM };
template <AllocatorBankType>
struct AllocatorBank {};

namespace anytile::tensix {

enum class Side { source, destination };

// An endpoint's traits give its arguments and its NoC address, whose low word is its address in L1.
struct LocalTraits {
  struct Args {
    uint32_t offset_bytes = 0;
  };
  struct MulticastArgs {
    uint32_t noc_x_start, noc_y_start, noc_x_end, noc_y_end, offset_bytes = 0;
  };
};

template <typename Endpoint>
struct Traits;

template <>
struct Traits<CircularBuffer> : LocalTraits {
  static uint64_t address(const CircularBuffer& cb, Args args, Side side, SourceLine at) {
    return get_noc_addr((side == Side::source ? cb.get_read_ptr(at) : cb.get_write_ptr(at)) +
                        args.offset_bytes);
  }
};

template <>
struct Traits<DataflowBuffer> : Traits<CircularBuffer> {};

template <CircularBuffer::AddrSelector end>
struct Traits<CircularBufferView<end>> : LocalTraits {
  static uint64_t address(CircularBufferView<end> view, Args args, Side, SourceLine at) {
    const Side side = end == CircularBuffer::AddrSelector::READ_PTR ? Side::source : Side::destination;
    return Traits<CircularBuffer>::address(view.cb, args, side, at);
  }
};

template <typename T, typename Address>
struct Traits<CoreLocalMem<T, Address>> : LocalTraits {
  static uint64_t address(CoreLocalMem<T, Address> memory, Args args, Side, SourceLine) {
    return get_noc_addr(memory.get_address() + args.offset_bytes);
  }
};

template <typename Endpoint>
  requires requires(Endpoint endpoint) { endpoint.local_mem(); }
struct Traits<Endpoint> : LocalTraits {
  static uint64_t address(const Endpoint& endpoint, Args args, Side, SourceLine) {
    return get_noc_addr(endpoint.local_mem().get_address() + args.offset_bytes);
  }
};

template <>
struct Traits<tensor_accessor::Page> : LocalTraits {
  static uint64_t address(tensor_accessor::Page page, Args args, Side, SourceLine) {
    return page.noc_addr() + args.offset_bytes;
  }
};

template <Paged Pages>
struct Traits<Pages> {
  struct Args {
    uint32_t page_id = 0, offset_bytes = 0;
  };
  static uint64_t address(const Pages& pages, Args args, Side, SourceLine) {
    return pages.get_noc_addr(args.page_id, args.offset_bytes);
  }
};

template <>
struct Traits<UnicastEndpoint> {
  struct Args {
    uint32_t noc_x = 0, noc_y = 0, addr = 0;
  };
  static uint64_t address(UnicastEndpoint, Args args, Side, SourceLine) {
    return noc_address(args.noc_x, args.noc_y, args.addr);
  }
};

template <>
struct Traits<PrecomposedUnicastEndpoint> {
  struct Args {
    uint64_t noc_addr = 0;
  };
  static uint64_t address(PrecomposedUnicastEndpoint, Args args, Side, SourceLine) { return args.noc_addr; }
};

template <>
struct Traits<MulticastEndpoint> {
  struct MulticastArgs {
    uint32_t noc_x_start, noc_y_start, noc_x_end, noc_y_end, addr;
  };
};

template <AllocatorBankType type>
struct Traits<AllocatorBank<type>> {
  struct Args {
    uint32_t bank_id = 0, addr = 0;
  };
  static uint64_t address(AllocatorBank<type>, Args args, Side, SourceLine at) {
    return bank_address(at, type == AllocatorBankType::DRAM, args.bank_id, args.addr);
  }
};

}  // namespace anytile::tensix

template <typename Endpoint>
struct noc_traits_t {
  using src_args_type = typename tensix::Traits<Endpoint>::Args;
  using dst_args_type = src_args_type;
  using dst_args_mcast_type = tensix::LocalTraits::MulticastArgs;
};
template <>
struct noc_traits_t<MulticastEndpoint> {
  using dst_args_mcast_type = tensix::Traits<MulticastEndpoint>::MulticastArgs;
};
using DataflowBufferArgs = tensix::LocalTraits::Args;

class Noc {
  template <typename Endpoint>
  using Args = typename tensix::Traits<Endpoint>::Args;
  static constexpr tensix::Side source = tensix::Side::source, destination = tensix::Side::destination;

 public:
  Noc() = default;
  explicit Noc(uint8_t noc) : noc_(noc) {}

  uint8_t get_noc_id() const { return noc_; }
  bool is_local_bank(uint32_t x, uint32_t y) const { return x == my_x[0] && y == my_y[0]; }
  bool is_local_addr(uint64_t address) const { return address == get_noc_addr(uint32_t(address)); }

  template <NocOptions options = NocOptions::DEFAULT, uint32_t max_page_size = ~0u, bool traced = true,
            typename From, typename To>
  void async_read(const From& from, const To& to, uint32_t bytes, const Args<From>& from_args,
                  const Args<To>& to_args, const NocOptVals& values = {}, SourceLine at = {}) const {
    const uint32_t local = find(to, to_args, destination, at);
    tensix::read(at, find(from, from_args, source, at), local, tensix::checked_size<max_page_size>(at, bytes),
                 route(options, values, 0));
  }

  template <NocOptions options = NocOptions::DEFAULT, uint32_t max_page_size = ~0u, bool traced = true,
            typename From, typename To>
  void async_write(const From& from, const To& to, uint32_t bytes, const Args<From>& from_args,
                   const Args<To>& to_args, const NocOptVals& values = {}, SourceLine at = {}) const {
    const uint32_t local = find(from, from_args, source, at);
    tensix::write(at, local, find(to, to_args, destination, at),
                  tensix::checked_size<max_page_size>(at, bytes), route(options, values, 0));
  }

  // A transfer of one packet takes its size from the state.
  template <NocOptions options = NocOptions::DEFAULT, uint32_t max_page_size = ~0u, typename From>
  void set_async_read_state(const From& from, uint32_t bytes, const Args<From>& args, const NocOptVals& = {},
                            SourceLine at = {}) const {
    noc_async_read_one_packet_set_state(find(from, args, source, at), bytes, 0, noc_);
  }
  template <NocOptions options = NocOptions::DEFAULT, uint32_t max_page_size = ~0u, typename From,
            typename To>
  void async_read_with_state(const From& from, const To& to, uint32_t bytes, const Args<From>& from_args,
                             const Args<To>& to_args, const NocOptVals& values = {},
                             SourceLine at = {}) const {
    const tensix::Command& command = tensix::read_commands[noc_ & 1];
    tensix::read(at, command.at(find(from, from_args, source, at)), find(to, to_args, destination, at),
                 max_page_size <= NOC_MAX_BURST_SIZE ? command.bytes : bytes, route(options, values, 0));
  }
  template <NocOptions options = NocOptions::DEFAULT, uint32_t max_page_size = ~0u, typename To>
  void set_async_write_state(const To& to, uint32_t bytes, const Args<To>& args, const NocOptVals& = {},
                             SourceLine at = {}) const {
    noc_async_write_one_packet_set_state(find(to, args, destination, at), bytes, noc_);
  }
  template <NocOptions options = NocOptions::DEFAULT, uint32_t max_page_size = ~0u, typename From,
            typename To>
  void async_write_with_state(const From& from, const To& to, uint32_t bytes, const Args<From>& from_args,
                              const Args<To>& to_args, const NocOptVals& values = {},
                              SourceLine at = {}) const {
    const tensix::Command& command = tensix::write_commands[noc_ & 1];
    tensix::write(at, find(from, from_args, source, at), command.at(find(to, to_args, destination, at)),
                  max_page_size <= NOC_MAX_BURST_SIZE ? command.bytes : bytes, route(options, values, 0));
  }

  template <NocOptions options = NocOptions::DEFAULT, uint32_t max_page_size = ~0u, bool traced = true,
            typename From, typename To>
  void async_write_multicast(const From& from, const To& to, uint32_t bytes, uint32_t count,
                             const Args<From>& from_args,
                             const typename tensix::Traits<To>::MulticastArgs& args, bool linked = false,
                             SourceLine at = {}) const {
    uint32_t address;
    if constexpr (requires { args.addr; }) {
      address = args.addr;
    } else {
      address = find(to, {args.offset_bytes}, destination, at);
    }
    const uint64_t rectangle =
        get_noc_multicast_addr(args.noc_x_start, args.noc_y_start, args.noc_x_end, args.noc_y_end, address);
    tensix::multicast(at, find(from, from_args, source, at), rectangle, bytes, count,
                      has_flag(options, NocOptions::MCAST_INCL_SRC), {.noc = noc_, .linked = linked});
  }

  template <NocOptions options = NocOptions::DEFAULT, typename To>
  void inline_dw_write(const To& to, uint32_t value, const Args<To>& args, uint8_t byte_mask = 0xf,
                       const NocOptVals& = {}, SourceLine at = {}) const {
    tensix::write_word(at, find(to, args, destination, at), value, byte_mask, route(options, {}, 0));
  }

  template <typename To>
    requires(!tensix::Paged<To>)
  void async_write_zeros(const To& to, uint32_t bytes, const Args<To>& args = {}, SourceLine at = {}) const {
    tensix::write_zeros(at, find(to, args, destination, at), bytes);
  }
  // `zeros` is memory of the kernel's that has a packet of them.
  template <tensix::Paged To, typename From>
  void async_write_zeros(const To& to, uint32_t bytes, Args<To> args, const From& zeros,
                         SourceLine at = {}) const {
    for (uint32_t part; bytes > 0; bytes -= part, args.offset_bytes += part)
      async_write(zeros, to, part = bytes < NOC_MAX_BURST_SIZE ? bytes : NOC_MAX_BURST_SIZE, {}, args, {},
                  at);
  }
  void write_zeros_dram_barrier(SourceLine at = {}) const { noc_async_write_barrier(noc_, at); }
  void write_zeros_l1_barrier(SourceLine at = {}) const { noc_async_read_barrier(noc_, at); }

  template <NocOptions options = NocOptions::DEFAULT>
  void async_read_barrier(const NocOptVals& values = {}, SourceLine at = {}) const {
    tensix::barrier(at, tensix::Barrier::reads, route(options, values, tensix::any_transaction));
  }
  template <NocOptions options = NocOptions::DEFAULT>
  void async_write_barrier(const NocOptVals& values = {}, SourceLine at = {}) const {
    tensix::barrier(at, tensix::Barrier::writes, route(options, values, tensix::any_transaction));
  }
  template <NocOptions options = NocOptions::DEFAULT>
  void async_writes_flushed(const NocOptVals& values = {}, SourceLine at = {}) const {
    tensix::barrier(at, tensix::Barrier::writes_flushed, route(options, values, tensix::any_transaction));
  }
  bool is_read_trid_flushed(uint32_t transaction, SourceLine at = {}) const {
    return ncrisc_noc_read_with_transaction_id_flushed(noc_, transaction, at);
  }
  void async_atomic_barrier(SourceLine at = {}) const { noc_async_atomic_barrier(noc_, at); }
  void async_full_barrier(SourceLine at = {}) const { noc_async_full_barrier(noc_, at); }

 private:
  template <typename Endpoint>
  static uint64_t find(const Endpoint& endpoint, const Args<Endpoint>& args, tensix::Side side,
                       SourceLine at) {
    return tensix::Traits<Endpoint>::address(endpoint, args, side, at);
  }

  tensix::Route route(NocOptions options, const NocOptVals& values, uint32_t otherwise) const {
    return {noc_, has_flag(options, NocOptions::TXN_ID) ? values.trid : otherwise,
            has_flag(options, NocOptions::POSTED)};
  }

  uint8_t noc_ = noc_index;
};

template <ProgrammableCoreType core = ProgrammableCoreType::TENSIX>
class Semaphore {
 public:
  explicit Semaphore(uint32_t id, SourceLine at = {}) : address_(get_semaphore(id, at)) {}
  explicit Semaphore(SemaphoreBindingToken token, SourceLine at = {}) : Semaphore(token.id, at) {}

  uint32_t value() const { return *word(); }
  void set(uint32_t to, SourceLine at = {}) const { noc_semaphore_set(word(), to, at); }
  void wait(uint32_t until, SourceLine at = {}) const { noc_semaphore_wait(word(), until, at); }
  void wait_min(uint32_t until, SourceLine at = {}) const { noc_semaphore_wait_min(word(), until, at); }
  void up(uint32_t amount, SourceLine at = {}) const { set(value() + amount, at); }
  void down(uint32_t amount, SourceLine at = {}) const {
    wait_min(amount, at);
    set(value() - amount, at);
  }

  void up(const Noc& noc, uint32_t x, uint32_t y, uint32_t amount, uint8_t = 0, SourceLine at = {}) const {
    tensix::increment(at, get_noc_addr(x, y, address_), amount, false, {noc.get_noc_id()});
  }
  void inc_multicast(const Noc& noc, uint32_t x_start, uint32_t y_start, uint32_t x_end, uint32_t y_end,
                     uint32_t amount, uint32_t count, SourceLine at = {}) const {
    tensix::increment_all(at, get_noc_multicast_addr(x_start, y_start, x_end, y_end, address_), amount, count,
                          false, {noc.get_noc_id()});
  }
  void relay_unicast(const Noc& noc, const Semaphore& to, uint32_t x, uint32_t y, SourceLine at = {}) const {
    noc_semaphore_set_remote(address_, get_noc_addr(x, y, to.address_), noc.get_noc_id(), at);
  }
  template <NocOptions options = NocOptions::DEFAULT>
  void relay_multicast(const Noc& noc, const Semaphore& to, uint32_t x_start, uint32_t y_start,
                       uint32_t x_end, uint32_t y_end, uint32_t count, bool linked = false,
                       SourceLine at = {}) const {
    tensix::multicast(at, address_, get_noc_multicast_addr(x_start, y_start, x_end, y_end, to.address_),
                      sizeof(uint32_t), count, has_flag(options, NocOptions::MCAST_INCL_SRC),
                      {.noc = noc.get_noc_id(), .linked = linked});
  }
  template <NocOptions options = NocOptions::DEFAULT>
  void set_multicast(const Noc& noc, uint32_t x_start, uint32_t y_start, uint32_t x_end, uint32_t y_end,
                     uint32_t count, bool linked = false, SourceLine at = {}) const {
    relay_multicast<options>(noc, *this, x_start, y_start, x_end, y_end, count, linked, at);
  }

 private:
  volatile uint32_t* word() const { return reinterpret_cast<volatile uint32_t*>(uintptr_t{address_}); }

  uint32_t address_;
};

namespace experimental {
using ::AllocatorBank;
using ::AllocatorBankType;
using ::MulticastEndpoint;
using ::Noc;
using ::Semaphore;
using ::UnicastEndpoint;
}  // namespace experimental
