// Buffers in DRAM or L1, interleaved or sharded.
#pragma once

#include <tt-metalium/device.hpp>

namespace tt::tt_metal {

class Shape : public std::vector<uint32_t> {
 public:
  using vector::vector;
  std::size_t rank() const { return size(); }
};

struct ShardSpec {
  ShardSpec(const CoreRangeSet& cores, const std::array<uint32_t, 2>& size,
            ShardOrientation order = ShardOrientation::ROW_MAJOR)
      : grid(cores), shape(size), orientation(order) {}

  uint32_t num_cores() const { return grid.num_cores(); }
  uint32_t numel() const { return shape[0] * shape[1]; }

  CoreRangeSet grid;
  std::array<uint32_t, 2> shape;  // in elements
  ShardOrientation orientation;
};

struct ShardSpecBuffer {
  using Size = std::array<uint32_t, 2>;

  ShardSpecBuffer(const ShardSpec& spec, const Size& page, const Size& pages)
      : tensor_shard_spec(spec), page_shape(page), tensor2d_shape_in_pages(pages) {}
  ShardSpecBuffer(const CoreRangeSet& cores, const Size& shard, ShardOrientation order, const Size& page,
                  const Size& pages)
      : ShardSpecBuffer({cores, shard, order}, page, pages) {}

  CoreRangeSet grid() const { return tensor_shard_spec.grid; }
  Size shape() const { return tensor_shard_spec.shape; }
  ShardOrientation orientation() const { return tensor_shard_spec.orientation; }
  Size shape_in_pages() const;

  ShardSpec tensor_shard_spec;
  Size page_shape, tensor2d_shape_in_pages;
};

// Shards of any rank, dealt to the cores in turn.
class BufferDistributionSpec {
 public:
  BufferDistributionSpec(const Shape& pages, const Shape& shard, std::vector<CoreCoord> cores)
      : pages_(pages), shard_(shard), cores_(std::move(cores)) {}
  BufferDistributionSpec(const Shape& pages, const Shape& shard, const CoreRangeSet& cores,
                         ShardOrientation order)
      : BufferDistributionSpec(
            pages, shard, corerange_to_cores(cores, std::nullopt, order == ShardOrientation::ROW_MAJOR)) {}

  const Shape& tensor_shape_in_pages() const { return pages_; }
  const Shape& shard_shape_in_pages() const { return shard_; }
  const std::vector<CoreCoord>& cores() const { return cores_; }

 private:
  Shape pages_, shard_;
  std::vector<CoreCoord> cores_;
};

struct BufferShardingArgs {
  BufferShardingArgs(std::nullopt_t = std::nullopt) {}
  BufferShardingArgs(const BufferDistributionSpec& spec)
      : distribution(spec), layout(TensorMemoryLayout::ND_SHARDED) {}
  BufferShardingArgs(const ShardSpecBuffer& spec, TensorMemoryLayout kind) : shards(spec), layout(kind) {}

  std::optional<BufferDistributionSpec> distribution;
  std::optional<ShardSpecBuffer> shards;
  TensorMemoryLayout layout = TensorMemoryLayout::INTERLEAVED;
};

class Buffer {
 public:
  Buffer(IDevice*, DeviceAddr size, DeviceAddr page_size, BufferType, const BufferShardingArgs& = {},
         std::optional<bool> bottom_up = {}, std::optional<DeviceAddr> address = {});
  Buffer(const Buffer&) = delete;
  ~Buffer() { deallocate(); }

  IDevice* device() const { return device_; }
  uint32_t address() const;
  DeviceAddr size() const { return size_; }
  DeviceAddr page_size() const { return page_size_; }
  DeviceAddr aligned_page_size() const { return accessor_args_[1]; }
  DeviceAddr aligned_size_per_bank() const { return bank_bytes_; }
  uint32_t num_pages() const { return size_ / page_size_; }
  BufferType buffer_type() const { return type_; }
  bool is_dram() const { return type_ == BufferType::DRAM; }
  bool is_l1() const { return !is_dram(); }
  bool is_allocated() const { return is_allocated_; }

  // The rest is anytile's.
  void write(const void* data, std::size_t bytes);
  void read(void* data) const;
  void deallocate() noexcept;
  template <typename T>
  void read(std::vector<T>& into) const {
    into.resize(div_up(size_, sizeof(T)));
    read(into.data());
  }
  const std::vector<uint32_t>& accessor_args() const { return accessor_args_; }

 private:
  IDevice* device_;
  DeviceAddr size_, page_size_;
  BufferType type_;
  uint32_t address_, bank_bytes_;
  std::vector<uint32_t> accessor_args_;
  bool is_allocated_ = true;
};

struct BufferConfig {
  IDevice* device;
  DeviceAddr size, page_size;
  BufferType buffer_type;
};
using InterleavedBufferConfig = BufferConfig;

struct ShardedBufferConfig {
  IDevice* device;
  DeviceAddr size, page_size;
  BufferType buffer_type = BufferType::L1;
  TensorMemoryLayout buffer_layout = TensorMemoryLayout::HEIGHT_SHARDED;
  ShardSpecBuffer shard_parameters;
};

std::shared_ptr<Buffer> CreateBuffer(const BufferConfig&);
std::shared_ptr<Buffer> CreateBuffer(const ShardedBufferConfig&);
inline void DeallocateBuffer(Buffer& buffer) { buffer.deallocate(); }

// A buffer however it is held: by reference, by pointer, or as a MeshBuffer.
struct AnyBuffer {
  Buffer& buffer;

  AnyBuffer(const Buffer& given) : buffer(const_cast<Buffer&>(given)) {}
  AnyBuffer(const auto& mesh)
    requires requires { mesh.get_backing_buffer(); }
      : AnyBuffer(*mesh.get_backing_buffer()) {}
  AnyBuffer(const auto& pointer)
    requires requires { *pointer; }
      : AnyBuffer(*pointer) {}
};

template <typename T>
void EnqueueWriteBuffer(CommandQueue&, AnyBuffer to, const std::vector<T>& data, bool) {
  to.buffer.write(data.data(), data.size() * sizeof(T));
}
inline void EnqueueWriteBuffer(CommandQueue&, AnyBuffer to, const void* data, bool) {
  to.buffer.write(data, to.buffer.size());
}
template <typename T>
void EnqueueReadBuffer(CommandQueue&, AnyBuffer from, std::vector<T>& into, bool) {
  from.buffer.read(into);
}
inline void EnqueueReadBuffer(CommandQueue&, AnyBuffer from, void* into, bool) { from.buffer.read(into); }

namespace detail {

template <typename T>
void WriteToBuffer(AnyBuffer to, const std::vector<T>& data) {
  to.buffer.write(data.data(), data.size() * sizeof(T));
}
template <typename T>
void ReadFromBuffer(AnyBuffer from, std::vector<T>& into) {
  from.buffer.read(into);
}

}  // namespace detail

class TensorAccessorArgs {
 public:
  explicit TensorAccessorArgs(AnyBuffer of) : words_(of.buffer.accessor_args()) {}

  void append_to(std::vector<uint32_t>& compile_args) const {
    compile_args.insert(compile_args.end(), words_.begin(), words_.end());
  }
  void append_to(std::vector<uint32_t>& compile_args, std::vector<uint32_t>&) const {
    append_to(compile_args);
  }
  std::vector<uint32_t> get_compile_time_args() const { return words_; }
  std::vector<uint32_t> get_common_runtime_args() const { return {}; }

 private:
  std::vector<uint32_t> words_;
};

}  // namespace tt::tt_metal
