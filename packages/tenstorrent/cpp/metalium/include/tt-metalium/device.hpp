// The simulated chip. A call that is queued on a card has ended here by the time that it returns.
#pragma once

#include <tt-metalium/core_coord.hpp>

namespace tt::tt_metal {

enum class HalMemType : uint8_t { L1, DRAM };

class IDevice;

class Allocator {
 public:
  uint32_t get_alignment(BufferType type) const { return of(type).alignment; }
  uint32_t get_num_banks(BufferType type) const { return of(type).banks; }
  DeviceAddr get_bank_size(BufferType type) const { return of(type).end - of(type).base; }
  DeviceAddr get_base_allocator_addr(HalMemType type) const {
    return (type == HalMemType::DRAM ? dram_ : l1_).base;
  }

 private:
  friend IDevice;
  struct Memory {
    uint32_t alignment, banks, base, end;
  };
  const Memory& of(BufferType type) const { return type == BufferType::DRAM ? dram_ : l1_; }

  Memory dram_, l1_;
};

class CommandQueue {};

class IDevice {
 public:
  explicit IDevice(ChipId);
  IDevice(const IDevice&) = delete;
  virtual ~IDevice() { close(); }

  ChipId id() const { return 0; }
  ARCH arch() const { return arch_; }
  CoreCoord compute_with_storage_grid_size() const { return grid_; }
  CoreCoord logical_grid_size() const { return grid_; }
  CoreCoord dram_grid_size() const { return {allocator_->dram_.banks, 1}; }
  int num_dram_channels() const { return allocator_->dram_.banks; }
  uint32_t l1_size_per_core() const { return allocator_->l1_.end; }
  uint32_t dram_size_per_channel() const { return allocator_->dram_.end; }
  CoreCoord worker_core_from_logical_core(const CoreCoord&) const;
  const std::unique_ptr<Allocator>& allocator() const { return allocator_; }
  CommandQueue& command_queue(std::size_t = 0) { return queue_; }
  void enable_program_cache() {}

  bool is_initialized() const { return is_open_; }
  bool close();

 private:
  ARCH arch_;
  CoreCoord grid_;
  std::vector<CoreCoord> workers_;  // on the NoC, row by row
  std::unique_ptr<Allocator> allocator_ = std::make_unique<Allocator>();
  CommandQueue queue_;
  bool is_open_ = true;
};

using Device = IDevice;

namespace detail {
void require_open_device();
}

inline std::size_t GetNumAvailableDevices() { return 1; }
inline std::size_t GetNumPCIeDevices() { return 1; }
IDevice* CreateDevice(ChipId, uint8_t queues = 1);
inline bool CloseDevice(IDevice* device) { return device->close(); }
inline void Finish(CommandQueue&) {}

}  // namespace tt::tt_metal
