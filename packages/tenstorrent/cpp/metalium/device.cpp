// Devices and their buffers. The server allocates, and holds the bytes.
#include <atomic>
#include <list>
#include <tt-metalium/distributed.hpp>

#include "connection.hpp"

namespace tt::tt_metal {
namespace {

using anytile::metalium::call;
using anytile::metalium::Json;

constexpr const char* one_chip = "the simulator has one chip, and no fabric or mesh of several";

std::atomic<int> open_devices = 0;

Json json_of(const std::vector<CoreCoord>& cores) {
  return Json::each(cores, [](const CoreCoord& core) { return Json::list({core.x, core.y}); });
}

Json json_of(const BufferShardingArgs& args) {
  if (const auto& spec = args.distribution)
    return Json::list({json_of(spec->cores()), Json::each(spec->tensor_shape_in_pages()),
                       Json::each(spec->shard_shape_in_pages())});
  if (!args.shards || args.layout == TensorMemoryLayout::INTERLEAVED) return {};
  const ShardSpecBuffer& spec = *args.shards;
  const Json cores = json_of(
      corerange_to_cores(spec.grid(), std::nullopt, spec.orientation() == ShardOrientation::ROW_MAJOR));
  const auto pages = spec.tensor2d_shape_in_pages, shard = spec.shape_in_pages();
  // A shard of this kind is a run of pages, whatever its width is said to be.
  if (args.layout == TensorMemoryLayout::HEIGHT_SHARDED)
    return Json::list({cores, Json::list({pages[0] * pages[1]}), Json::list({shard[0] * shard[1]})});
  return Json::list({cores, Json::each(pages), Json::each(shard)});
}

Json name_of(const Buffer& buffer) {
  return Json::list({buffer.is_dram() ? "dram" : "l1", buffer.address()});
}

}  // namespace

IDevice::IDevice(ChipId id) {
  TT_FATAL(id == 0, "cannot open device {}: {}", id, one_chip);
  const std::vector<uint32_t> facts = call("open", Json::list({}));
  arch_ = static_cast<ARCH>(facts[0]);
  grid_ = {facts[1], facts[2]};
  allocator_->dram_ = {facts[3], facts[4], facts[5], facts[6]};
  allocator_->l1_ = {facts[7], facts[8], facts[9], facts[10]};
  for (std::size_t at = 11; at < facts.size(); at += 2) workers_.emplace_back(facts[at], facts[at + 1]);
  ++open_devices;
}

bool IDevice::close() {
  open_devices -= is_open_;
  return std::exchange(is_open_, false);
}

void detail::require_open_device() {
  TT_FATAL(open_devices > 0, "the device has been closed; close it after its last program and transfer");
}

CoreCoord IDevice::worker_core_from_logical_core(const CoreCoord& core) const {
  TT_FATAL(core.x < grid_.x && core.y < grid_.y, "core {} is outside the {} x {} compute grid", core, grid_.x,
           grid_.y);
  return workers_[core.y * grid_.x + core.x];
}

// Its buffers may outlive its closing.
IDevice* CreateDevice(ChipId id, uint8_t) {
  static std::list<IDevice> devices;
  return &devices.emplace_back(id);
}

ShardSpecBuffer::Size ShardSpecBuffer::shape_in_pages() const {
  TT_FATAL(page_shape[0] && page_shape[1], "a page has at least one row and column");
  return {shape()[0] / page_shape[0], shape()[1] / page_shape[1]};
}

Buffer::Buffer(IDevice* device, DeviceAddr size, DeviceAddr page_size, BufferType type,
               const BufferShardingArgs& sharding, std::optional<bool> bottom_up,
               std::optional<DeviceAddr> address)
    : device_(device), size_(size), page_size_(page_size), type_(type) {
  TT_FATAL(device && device->is_initialized(), "a buffer needs a device that is open");
  TT_FATAL(type == BufferType::DRAM || type == BufferType::L1,
           "the simulator has buffers in BufferType::DRAM and L1 only");
  TT_FATAL(page_size && size % page_size == 0,
           "a buffer's size must be whole pages, got {} bytes in pages of {}", size, page_size);
  const std::vector<uint32_t> answer =
      call("allocate", Json::list({is_dram() ? "dram" : "l1", size / page_size, page_size, json_of(sharding),
                                   bottom_up, address}));
  address_ = answer[0];
  bank_bytes_ = answer[1];
  accessor_args_.assign(answer.begin() + 2, answer.end());
  // Metalium describes shards to a TensorAccessor only if they came as a BufferDistributionSpec.
  if (!sharding.distribution) accessor_args_ = {answer[2] & ~1u, answer[3]};
}

uint32_t Buffer::address() const {
  TT_FATAL(is_allocated_, "the buffer has been deallocated");
  return address_;
}

void Buffer::write(const void* data, std::size_t bytes) {
  TT_FATAL(bytes <= size_, "cannot write {} bytes to a buffer of {}", bytes, size_);
  detail::require_open_device();
  call("write", name_of(*this), {static_cast<const std::byte*>(data), bytes});
}

void Buffer::read(void* data) const {
  detail::require_open_device();
  call("read", name_of(*this), {}, {static_cast<std::byte*>(data), size_});
}

void Buffer::deallocate() noexcept {
  try {
    if (is_allocated_) call("free", name_of(*this));
  } catch (const std::runtime_error&) {  // in a forked process, where the buffer is still the parent's
  }
  is_allocated_ = false;
}

std::shared_ptr<Buffer> CreateBuffer(const BufferConfig& config) {
  return std::make_shared<Buffer>(config.device, config.size, config.page_size, config.buffer_type);
}

std::shared_ptr<Buffer> CreateBuffer(const ShardedBufferConfig& config) {
  return std::make_shared<Buffer>(config.device, config.size, config.page_size, config.buffer_type,
                                  BufferShardingArgs(config.shard_parameters, config.buffer_layout));
}

void distributed::require_one_chip(const MeshShape& shape) {
  TT_FATAL(shape.mesh_size() == 1, "cannot have a mesh of {} chips: {}", shape.mesh_size(), one_chip);
}

void distributed::require_one_chip(const MeshCoordinate& chip) {
  TT_FATAL(std::ranges::max(chip) == 0, "a MeshCoordinate must be zero: {}", one_chip);
}

}  // namespace tt::tt_metal
