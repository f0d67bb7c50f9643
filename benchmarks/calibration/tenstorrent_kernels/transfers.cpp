// Issues a number of transfers of one size, and times them up to their barrier.
#include "api/dataflow/dataflow_api.h"

enum Pattern { kPeer, kDramPages, kBank, kMulticast, kLinkedMulticast };
enum Common { kPattern, kReads, kCount, kBytes, kAddress, kCores, kFirstX, kFirstY, kPeerCount, kPeerList };
enum Own { kFirstPage, kOwnBank };

constexpr uint32_t PAGES_OF_A_CORE = 16;

inline uint32_t common(uint32_t index) { return get_common_arg_val<uint32_t>(index); }

// Each core counts itself in at the first, and reads that count until it is whole.
inline void start_together(uint32_t scratch) {
  const uint64_t arrivals = get_noc_addr(common(kFirstX), common(kFirstY), get_semaphore(0));
  noc_semaphore_inc(arrivals, 1);
  noc_async_atomic_barrier();
  do {
    noc_async_read(arrivals, scratch, sizeof(uint32_t));
    noc_async_read_barrier();
  } while (*reinterpret_cast<volatile uint32_t*>(scratch) < common(kCores));
}

template <typename Remote>
inline void move(uint32_t local, Remote remote) {
  const uint32_t count = common(kCount), bytes = common(kBytes);
  if (common(kReads)) {
    DeviceZoneScopedN("timed");
    for (uint32_t number = 0; number < count; ++number) noc_async_read(remote(number), local, bytes);
    noc_async_read_barrier();
  } else {
    DeviceZoneScopedN("timed");
    for (uint32_t number = 0; number < count; ++number) noc_async_write(local, remote(number), bytes);
    noc_async_write_barrier();
  }
}

inline void move_pages(uint32_t local) {
  const InterleavedAddrGen<true> pages{common(kAddress), common(kBytes)};
  const uint32_t first = get_arg_val<uint32_t>(kFirstPage);
  move(local, [&](uint32_t number) { return pages.get_noc_addr(first + number % PAGES_OF_A_CORE); });
}

// Its two peers are the corners.
inline void multicast(uint32_t local, bool is_linked) {
  const uint64_t to = get_noc_multicast_addr(common(kPeerList), common(kPeerList + 1), common(kPeerList + 2),
                                             common(kPeerList + 3), common(kAddress));
  const uint32_t bytes = common(kBytes), receivers = common(kPeerCount);
  const uint32_t count = common(kCount);
  DeviceZoneScopedN("timed");
  for (uint32_t number = 1; number < count; ++number)
    noc_async_write_multicast(local, to, bytes, receivers, is_linked);
  noc_async_write_multicast(local, to, bytes, receivers);
  noc_async_write_barrier();
}

void kernel_main() {
  const uint32_t local = get_write_ptr(0), pattern = common(kPattern);
  if (common(kCores) > 1) start_together(get_write_ptr(1));
  if (pattern == kPeer) {
    const uint64_t peer = get_noc_addr(common(kPeerList), common(kPeerList + 1), common(kAddress));
    move(local, [&](uint32_t) { return peer; });
  } else if (pattern == kBank) {
    const uint64_t bank = get_noc_addr_from_bank_id<true>(get_arg_val<uint32_t>(kOwnBank), common(kAddress));
    move(local, [&](uint32_t) { return bank; });
  } else if (pattern == kDramPages) {
    move_pages(local);
  } else {
    multicast(local, pattern == kLinkedMulticast);
  }
}
