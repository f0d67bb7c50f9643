// Programs. One is only a description here: the simulator checks it when it is enqueued, and names the line
// that added the part at fault.
#pragma once

#include <tt-metalium/bfloat16.hpp>
#include <tt-metalium/circular_buffer_config.hpp>
#include <tt-metalium/kernel_types.hpp>

namespace tt::tt_metal {

class Program {
 public:
  struct Parts;

  Program();
  Program(Program&&) noexcept;
  Program& operator=(Program&&) noexcept;
  ~Program();

  void set_runtime_id(uint64_t) {}
  Parts& parts() const;

 private:
  std::unique_ptr<Parts> parts_;
};

using AnyCores = std::variant<CoreCoord, CoreRange, CoreRangeSet>;
using AnyKernelConfig = std::variant<DataMovementConfig, ComputeConfig>;
using RuntimeArgsData = std::vector<uint32_t>;

inline Program CreateProgram() { return {}; }

// A relative path is looked for here, and then in TT_METAL_KERNEL_PATH, TT_METAL_RUNTIME_ROOT and
// TT_METAL_HOME.
KernelHandle CreateKernel(Program&, const std::string& path, const AnyCores&, const AnyKernelConfig&,
                          std::source_location = std::source_location::current());
KernelHandle CreateKernelFromString(Program&, const std::string& source, const AnyCores&,
                                    const AnyKernelConfig&,
                                    std::source_location = std::source_location::current());
CBHandle CreateCircularBuffer(Program&, const AnyCores&, const CircularBufferConfig&,
                              std::source_location = std::source_location::current());
uint32_t CreateSemaphore(Program&, const std::variant<CoreRange, CoreRangeSet>&, uint32_t initial,
                         std::source_location = std::source_location::current());

CircularBufferConfig& GetCircularBufferConfig(Program&, CBHandle);
inline void UpdateCircularBufferTotalSize(Program& program, CBHandle cb, uint32_t bytes) {
  GetCircularBufferConfig(program, cb).set_total_size(bytes);
}
inline void UpdateCircularBufferPageSize(Program& program, CBHandle cb, uint8_t index, uint32_t bytes) {
  GetCircularBufferConfig(program, cb).set_page_size(index, bytes);
}
inline void UpdateDynamicCircularBufferAddress(Program& program, CBHandle cb, const Buffer& on) {
  GetCircularBufferConfig(program, cb).set_globally_allocated_address(on);
}

void SetRuntimeArgs(const Program&, KernelHandle, const AnyCores&, std::span<const uint32_t>);
inline void SetRuntimeArgs(const Program& program, KernelHandle kernel, const AnyCores& cores,
                           std::initializer_list<uint32_t> args) {
  SetRuntimeArgs(program, kernel, cores, std::span(args));
}
void SetRuntimeArgs(const Program&, KernelHandle, const std::vector<CoreCoord>&,
                    const std::vector<std::vector<uint32_t>>&);
void SetCommonRuntimeArgs(const Program&, KernelHandle, std::span<const uint32_t>);
inline void SetCommonRuntimeArgs(const Program& program, KernelHandle kernel,
                                 std::initializer_list<uint32_t> args) {
  SetCommonRuntimeArgs(program, kernel, std::span(args));
}
RuntimeArgsData& GetRuntimeArgs(const Program&, KernelHandle, const CoreCoord&);
RuntimeArgsData& GetCommonRuntimeArgs(const Program&, KernelHandle);

// A hang or a fault is explained on standard error, and ends the process.
void EnqueueProgram(CommandQueue&, Program&, bool blocking);

namespace detail {
inline void LaunchProgram(IDevice* device, Program& program, bool = true) {
  EnqueueProgram(device->command_queue(), program, true);
}
}  // namespace detail

}  // namespace tt::tt_metal
