// The mesh spelling of the API. A mesh here has one chip.
#pragma once

#include <tt-metalium/host_api.hpp>

namespace tt::tt_metal::distributed {

class MeshShape : public Shape {
 public:
  explicit MeshShape(uint32_t chips) : Shape{chips} {}
  MeshShape(uint32_t rows, uint32_t columns) : Shape{rows, columns} {}

  std::size_t dims() const { return size(); }
  std::size_t mesh_size() const { return std::accumulate(begin(), end(), std::size_t{1}, std::multiplies()); }
};

class MeshCoordinate : public Shape {
 public:
  explicit MeshCoordinate(uint32_t chip) : Shape{chip} {}
  MeshCoordinate(uint32_t row, uint32_t column) : Shape{row, column} {}

  static MeshCoordinate zero_coordinate(std::size_t axes) {
    return axes == 1 ? MeshCoordinate(0) : MeshCoordinate(0, 0);
  }
};

// Each throws if it is given anything but the one chip.
void require_one_chip(const MeshShape&);
void require_one_chip(const MeshCoordinate&);

class MeshCoordinateRange {
 public:
  explicit MeshCoordinateRange(const MeshShape& shape) { require_one_chip(shape); }
  explicit MeshCoordinateRange(const MeshCoordinate& chip) { require_one_chip(chip); }
  MeshCoordinateRange(const MeshCoordinate&, const MeshCoordinate& last) { require_one_chip(last); }

  const MeshCoordinate* begin() const { return &only_; }
  const MeshCoordinate* end() const { return &only_ + 1; }
  auto operator<=>(const MeshCoordinateRange&) const { return std::strong_ordering::equal; }

 private:
  MeshCoordinate only_{0, 0};
};

struct MeshDeviceConfig {
  explicit MeshDeviceConfig(const std::optional<MeshShape>& shape) {
    if (shape) require_one_chip(*shape);
  }
};

class MeshCommandQueue : public CommandQueue {
 public:
  void finish() {}
};

class MeshDevice : public IDevice {
 public:
  using IDevice::IDevice;

  static std::shared_ptr<MeshDevice> create_unit_mesh(int id, std::size_t /*l1_small_size*/ = 0,
                                                      std::size_t /*trace_region_size*/ = 0,
                                                      std::size_t /*queues*/ = 1) {
    return std::make_shared<MeshDevice>(id);
  }
  static std::shared_ptr<MeshDevice> create(const MeshDeviceConfig&) { return create_unit_mesh(0); }

  MeshCommandQueue& mesh_command_queue(std::optional<uint8_t> = {}) { return mesh_queue_; }
  const MeshShape& shape() const { return shape_; }
  std::size_t num_devices() const { return 1; }
  std::size_t num_rows() const { return 1; }
  std::size_t num_cols() const { return 1; }
  std::vector<IDevice*> get_devices() { return {this}; }
  IDevice* get_device(const MeshCoordinate& chip) { return require_one_chip(chip), this; }

 private:
  MeshShape shape_{1, 1};
  MeshCommandQueue mesh_queue_;
};

struct DeviceLocalBufferConfig {
  DeviceAddr page_size = 0;
  BufferType buffer_type = BufferType::DRAM;
  BufferShardingArgs sharding_args = {};
  std::optional<bool> bottom_up = {};
};

struct ReplicatedBufferConfig {
  DeviceAddr size = 0;
};

class MeshBuffer {
 public:
  MeshBuffer(const ReplicatedBufferConfig& whole, const DeviceLocalBufferConfig& local, MeshDevice* device,
             std::optional<DeviceAddr> address)
      : local_(local),
        buffer_(device, whole.size, local.page_size, local.buffer_type, local.sharding_args, local.bottom_up,
                address) {}

  static std::shared_ptr<MeshBuffer> create(const ReplicatedBufferConfig& whole,
                                            const DeviceLocalBufferConfig& local, MeshDevice* device,
                                            std::optional<DeviceAddr> address = {}) {
    return std::make_shared<MeshBuffer>(whole, local, device, address);
  }

  MeshDevice* device() const { return static_cast<MeshDevice*>(buffer_.device()); }
  DeviceAddr address() const { return buffer_.address(); }
  DeviceAddr size() const { return buffer_.size(); }
  DeviceAddr device_local_size() const { return size(); }
  uint32_t page_size() const { return buffer_.page_size(); }
  uint32_t num_pages() const { return buffer_.num_pages(); }
  const DeviceLocalBufferConfig& device_local_config() const { return local_; }
  bool is_allocated() const { return buffer_.is_allocated(); }
  void deallocate() { buffer_.deallocate(); }

  Buffer* get_backing_buffer() const { return &buffer_; }
  Buffer* get_reference_buffer() const { return &buffer_; }
  Buffer* get_device_buffer(const MeshCoordinate& chip) const { return require_one_chip(chip), &buffer_; }

 private:
  DeviceLocalBufferConfig local_;
  mutable Buffer buffer_;
};

class MeshWorkload {
 public:
  void add_program(const MeshCoordinateRange& chips, Program&& program) {
    TT_FATAL(programs_.empty(), "the workload already has a program for this chip; use another workload");
    programs_.emplace(chips, std::move(program));
  }
  std::map<MeshCoordinateRange, Program>& get_programs() { return programs_; }

 private:
  std::map<MeshCoordinateRange, Program> programs_;
};

inline void EnqueueMeshWorkload(MeshCommandQueue& queue, MeshWorkload& workload, bool blocking) {
  for (auto& [chips, program] : workload.get_programs()) EnqueueProgram(queue, program, blocking);
}
inline void Finish(MeshCommandQueue&) {}

template <typename T>
void EnqueueWriteMeshBuffer(MeshCommandQueue&, const std::shared_ptr<MeshBuffer>& to,
                            const std::vector<T>& data, bool = false) {
  TT_FATAL(data.size() * sizeof(T) >= to->size(), "the vector has {} bytes, and must fill the buffer's {}",
           data.size() * sizeof(T), to->size());
  to->get_backing_buffer()->write(data.data(), to->size());
}
template <typename T>
void EnqueueReadMeshBuffer(MeshCommandQueue&, std::vector<T>& into, const std::shared_ptr<MeshBuffer>& from,
                           bool = true) {
  from->get_backing_buffer()->read(into);
}
template <typename T>
void WriteShard(MeshCommandQueue& queue, const std::shared_ptr<MeshBuffer>& to, const std::vector<T>& data,
                const MeshCoordinate& chip, bool = false) {
  require_one_chip(chip);
  EnqueueWriteMeshBuffer(queue, to, data);
}
template <typename T>
void ReadShard(MeshCommandQueue&, std::vector<T>& into, const std::shared_ptr<MeshBuffer>& from,
               const MeshCoordinate& chip, bool = true) {
  from->get_device_buffer(chip)->read(into);
}

}  // namespace tt::tt_metal::distributed
