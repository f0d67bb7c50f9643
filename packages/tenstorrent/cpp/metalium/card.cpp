// A Wormhole as Tenstorrent's driver sees one: the library that TT_METAL_SIMULATOR names, for a real ttnn.
//
// It keeps the memory that the driver writes, in a file that the simulator maps too. When the host has told
// cores to go and asks whether they are done, the server reads their launch messages and runs the program.
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "connection.hpp"

namespace anytile::metalium {
namespace {

constexpr uint32_t pci_id = 0x401e'1e52;
constexpr uint64_t bar0 = 1ull << 32, bar2 = 2ull << 32, window_registers = 0x1fc00000;
constexpr uint64_t l1_pitch = 2 << 20, bank_pitch = 1 << 30;

// The driver reaches the NoC through windows of three sizes, each of which a register aims.
constexpr struct {
  uint32_t count, bits;
} window_kinds[] = {{156, 20}, {10, 21}, {20, 24}};

class Card {
 public:
  Card() {
    const int file = memfd_create("anytile-card", MFD_CLOEXEC);
    const std::vector<uint32_t> facts =
        ask("open_card", Json::list({fmt::format("/proc/{}/fd/{}", getpid(), file), l1_pitch, bank_pitch}));
    go_signal_ = facts[0];
    firmware_end_ = facts[1];
    const uint64_t size = facts[2] * l1_pitch + facts[3] * bank_pitch;
    void* mapped = ftruncate(file, size) == 0
                       ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0)
                       : MAP_FAILED;
    if (mapped == MAP_FAILED)
      end_process(
          fmt::format("cannot map the simulated card's {} GiB: {}", size >> 30, std::strerror(errno)));
    auto* memory = static_cast<std::byte*>(mapped);
    for (uint32_t at = 4, worker = 0; at < facts.size(); at += 3, ++worker) {
      const uint64_t index = facts[at + 2];
      tiles_[{facts[at], facts[at + 1]}] =
          worker < facts[2] ? Tile{memory + index * l1_pitch, l1_pitch, int(index)}
                            : Tile{memory + facts[2] * l1_pitch + index * bank_pitch, 2 * bank_pitch, -1};
    }
  }

  void write(uint32_t x, uint32_t y, uint64_t address, const void* data, uint32_t bytes) {
    const Tile* tile = find(x, y, address, bytes);
    if (!tile) return;  // a register, or a part of the chip that takes no part
    std::memcpy(tile->memory + address, data, bytes);
    if (tile->worker < 0 || address >= firmware_end_) return;
    written_[tile->worker][address] = bytes;
    if (!is_go_signal(*tile, address, bytes) || std::exchange(tile->memory[go_signal_], done) != go) return;
    if (started_.empty()) ask("begin_launch", Json::list({}));
    started_.push_back(tile->worker);
  }

  void read(uint32_t x, uint32_t y, uint64_t address, void* data, uint32_t bytes) {
    const Tile* tile = find(x, y, address, bytes);
    if (!tile) return void(std::memset(data, 0, bytes));
    if (is_go_signal(*tile, address, bytes) && !started_.empty()) launch();
    std::memcpy(data, tile->memory + address, bytes);
  }

  // Calls `visit` with each tile and address that an address in the first BAR leads to.
  void through_window(uint64_t address, auto visit) const {
    uint64_t offset = address - bar0;
    for (uint32_t first = 0; const auto [count, bits] : window_kinds) {
      if (offset >> bits < count) {
        const uint64_t aim = windows[first + (offset >> bits)], fields = aim >> (36 - bits);
        const uint64_t target = (aim << bits & ((1ull << 36) - 1)) | (offset & ((1 << bits) - 1));
        const uint32_t right = fields & 63, bottom = fields >> 6 & 63;
        const bool is_multicast = fields >> 25 & 1;
        for (uint32_t y = is_multicast ? fields >> 18 & 63 : bottom; y <= bottom; ++y) {
          for (uint32_t x = is_multicast ? fields >> 12 & 63 : right; x <= right; ++x) {
            const Tile* tile = find(x, y, 0, 0);
            if (!is_multicast || (tile && tile->worker >= 0)) visit(x, y, target);
          }
        }
        return;
      }
      offset -= uint64_t{count} << bits;
      first += count;
    }
  }

  uint64_t windows[186] = {};
  std::mutex turn;

 private:
  static constexpr std::byte go{0x80}, done{0};

  struct Tile {
    std::byte* memory;
    uint64_t size;
    int worker;
  };

  // The driver has no way to hear of an error.
  static std::vector<uint32_t> ask(const char* method, const Json& arguments) try {
    return call(method, arguments);
  } catch (const std::exception& error) {
    end_process(error.what());
  }

  const Tile* find(uint32_t x, uint32_t y, uint64_t address, uint32_t bytes) const {
    const auto found = tiles_.find({x, y});
    return found != tiles_.end() && address + bytes <= found->second.size ? &found->second : nullptr;
  }

  bool is_go_signal(const Tile& tile, uint64_t address, uint32_t bytes) const {
    return tile.worker >= 0 && go_signal_ - address < bytes;
  }

  // Only the length of a write says how many arguments a kernel has.
  void launch() {
    const auto with_writes = [this](int worker) {
      return Json::list({worker, Json::each(written_[worker], [](const auto& each) {
                           return Json::list({each.first, each.second});
                         })});
    };
    std::fflush(nullptr);
    ask("launch", Json::list({Json::each(started_, with_writes)}));
    for (int worker : std::exchange(started_, {})) written_.erase(worker);
  }

  std::map<std::pair<uint32_t, uint32_t>, Tile> tiles_;
  std::map<int, std::map<uint32_t, uint32_t>> written_;
  std::vector<int> started_;
  uint32_t go_signal_, firmware_end_;
};

Card& card() {
  static Card* only = new Card;
  return *only;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void libttsim_init() { card(); }
void libttsim_exit() {}
void libttsim_clock(uint32_t) {}
void libttsim_set_pci_dma_mem_callbacks(void*, void*) {}

uint32_t libttsim_pci_config_rd32(uint32_t function, uint32_t offset) {
  if (function != 0) return ~0u;
  return offset == 0 ? pci_id : offset == 0x14 ? bar0 >> 32 : offset == 0x1c ? bar2 >> 32 : 0;
}

void libttsim_tile_rd_bytes(uint32_t x, uint32_t y, uint64_t address, void* data, uint32_t bytes) {
  const std::lock_guard lock(card().turn);
  card().read(x, y, address, data, bytes);
}

void libttsim_tile_wr_bytes(uint32_t x, uint32_t y, uint64_t address, const void* data, uint32_t bytes) {
  const std::lock_guard lock(card().turn);
  card().write(x, y, address, data, bytes);
}

void libttsim_pci_mem_rd_bytes(uint64_t address, void* data, uint32_t bytes) {
  const std::lock_guard lock(card().turn);
  std::memset(data, 0, bytes);
  card().through_window(address,
                        [&](uint32_t x, uint32_t y, uint64_t at) { card().read(x, y, at, data, bytes); });
}

void libttsim_pci_mem_wr_bytes(uint64_t address, const void* data, uint32_t bytes) {
  const std::lock_guard lock(card().turn);
  if (const uint64_t offset = address - bar0 - window_registers; offset < sizeof card().windows) {
    std::memcpy(reinterpret_cast<std::byte*>(card().windows) + offset, data,
                std::min<uint64_t>(bytes, sizeof card().windows - offset));
    return;
  }
  card().through_window(address,
                        [&](uint32_t x, uint32_t y, uint64_t at) { card().write(x, y, at, data, bytes); });
}
}
#pragma GCC visibility pop

}  // namespace anytile::metalium
