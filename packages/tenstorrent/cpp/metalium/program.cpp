// A program's parts, kept until they are sent to be a `metal.Program`.
#include <deque>
#include <tt-metalium/host_api.hpp>

#include "connection.hpp"

namespace tt::tt_metal {

struct Program::Parts {
  struct Placed {
    CoreRangeSet cores;
    std::source_location origin;

    std::string line() const { return fmt::format("{}:{}", origin.file_name(), origin.line()); }
  };
  struct Kernel : Placed {
    std::optional<std::string> path, source;
    AnyKernelConfig config;
    std::map<CoreCoord, RuntimeArgsData> args = {};
    RuntimeArgsData common_args = {};
    bool has_stray_args = false;
  };
  struct CircularBuffer : Placed {
    CircularBufferConfig config;
  };
  struct Semaphore : Placed {
    uint32_t id, initial;
  };

  std::deque<Kernel> kernels;
  std::deque<CircularBuffer> circular_buffers;
  std::vector<Semaphore> semaphores;
};

namespace {

using anytile::metalium::Json;
using Parts = Program::Parts;

CoreRangeSet set_of(const auto& cores) {
  return std::visit([](const auto& each) { return CoreRangeSet(each); }, cores);
}

std::filesystem::path find_kernel(const std::filesystem::path& path) {
  if (exists(path)) return absolute(path);
  for (const char* variable : {"TT_METAL_KERNEL_PATH", "TT_METAL_RUNTIME_ROOT", "TT_METAL_HOME"}) {
    if (const char* folder = std::getenv(variable); folder && exists(folder / path))
      return absolute(folder / path);
  }
  TT_THROW(
      "there is no kernel file {}; run the host from the folder that this path starts at, or name that in "
      "TT_METAL_KERNEL_PATH",
      path);
}

Parts::Kernel& kernel_of(const Program& program, KernelHandle handle) {
  TT_FATAL(handle < program.parts().kernels.size(), "the program has no kernel {}", handle);
  return program.parts().kernels[handle];
}

void set_args(RuntimeArgsData& held, std::span<const uint32_t> args) {
  TT_FATAL(held.empty() || held.size() == args.size(),
           "the number of run-time arguments cannot change, from {} to {}", held.size(), args.size());
  held.assign(args.begin(), args.end());
}

Json placed(const Parts::Placed& part, const Json& rest) {
  const auto as_pair = [](const CoreCoord& core) { return Json::list({core.x, core.y}); };
  return Json::list(
      {Json::each(corerange_to_cores(part.cores, std::nullopt, true), as_pair), part.line(), rest});
}

Json options_of(const DataMovementConfig& config) {
  return Json::object(
      {{"noc", static_cast<int>(config.noc)}, {"processor", static_cast<int>(config.processor)}});
}

Json options_of(const ComputeConfig& config) {
  std::vector<uint32_t> direct;
  for (uint32_t index = 0; index < config.unpack_to_dest_mode.size(); ++index) {
    if (config.unpack_to_dest_mode[index] == UnpackToDestMode::UnpackToDestFp32) direct.push_back(index);
  }
  return Json::object({{"fp32_dst", config.fp32_dest_acc_en},
                       {"unpack_to_dst", Json::each(direct)},
                       {"dst_full_sync", config.dst_full_sync_en},
                       {"fidelity", fmt::format("{}", config.math_fidelity)},
                       {"approx", config.math_approx_mode},
                       {"precise_bfp8", config.bfp8_pack_precise}});
}

Json describe(const Parts::Kernel& kernel) {
  const auto pair = [](const auto& entry) { return Json::list({entry.first, entry.second}); };
  const auto of_core = [](const auto& entry) {
    return Json::list({entry.first.x, entry.first.y, Json::each(entry.second)});
  };
  const auto fields = [&](const auto& config) {
    return Json::object({{"path", kernel.path},
                         {"source", kernel.source},
                         {"options", options_of(config)},
                         {"args", Json::each(kernel.args, of_core)},
                         {"common_args", Json::each(kernel.common_args)},
                         {"compile_args", Json::each(config.compile_args)},
                         {"named_args", Json::each(config.named_compile_args, pair)},
                         {"defines", Json::each(config.defines, pair)},
                         {"include_dirs", Json::each(config.compiler_include_paths, [](const auto& path) {
                            return absolute(path).string();
                          })}});
  };
  return placed(kernel, std::visit(fields, kernel.config));
}

Json describe(const Parts::CircularBuffer& cb) {
  const auto of_index = [](const auto& entry) {
    const auto& [format, page_size, tile] = entry.second;
    TT_FATAL(page_size, "circular buffer {} has no page size; call set_page_size", entry.first);
    return Json::list({entry.first, static_cast<int>(format), page_size, Json::each(tile.get_tile_shape())});
  };
  return placed(cb, Json::object({{"size", cb.config.total_size()},
                                  {"indices", Json::each(cb.config.indices(), of_index)},
                                  {"address", cb.config.globally_allocated_address()},
                                  {"offset", cb.config.address_offset()}}));
}

Json describe(const Parts::Semaphore& semaphore) { return placed(semaphore, semaphore.initial); }

}  // namespace

CircularBufferConfig::CircularBufferConfig(uint32_t bytes, const std::map<uint8_t, DataFormat>& formats)
    : bytes_(bytes) {
  for (const auto& [index, format] : formats) indices_[index].format = format;
}

CircularBufferConfig::Index& CircularBufferConfig::at(uint8_t index) {
  TT_FATAL(indices_.contains(index),
           "index {} is not among those that the CircularBufferConfig was made with", index);
  return indices_[index];
}

CircularBufferConfig& CircularBufferConfig::set_page_size(uint8_t index, uint32_t bytes) {
  TT_FATAL(bytes && bytes_ % bytes == 0,
           "a circular buffer's size must be whole pages, got {} bytes in pages of {}", bytes_, bytes);
  at(index).page_size = bytes;
  return *this;
}

CircularBufferConfig& CircularBufferConfig::set_globally_allocated_address(const Buffer& buffer) {
  TT_FATAL(buffer.is_l1(), "a circular buffer can lie only on a buffer in L1");
  address_ = buffer.address();
  return *this;
}

Program::Program() : parts_(std::make_unique<Parts>()) {}
Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

Parts& Program::parts() const {
  TT_FATAL(parts_, "the program has been moved, as into a workload; reach it through get_programs()");
  return *parts_;
}

KernelHandle CreateKernel(Program& program, const std::string& path, const AnyCores& cores,
                          const AnyKernelConfig& config, std::source_location origin) {
  program.parts().kernels.push_back({{set_of(cores), origin}, find_kernel(path), {}, config});
  return program.parts().kernels.size() - 1;
}

KernelHandle CreateKernelFromString(Program& program, const std::string& source, const AnyCores& cores,
                                    const AnyKernelConfig& config, std::source_location origin) {
  program.parts().kernels.push_back({{set_of(cores), origin}, {}, source, config});
  return program.parts().kernels.size() - 1;
}

CBHandle CreateCircularBuffer(Program& program, const AnyCores& cores, const CircularBufferConfig& config,
                              std::source_location origin) {
  program.parts().circular_buffers.push_back({{set_of(cores), origin}, config});
  return program.parts().circular_buffers.size() - 1;
}

// The lowest id that is free on all its cores, as `metal.Program` will find.
uint32_t CreateSemaphore(Program& program, const std::variant<CoreRange, CoreRangeSet>& given,
                         uint32_t initial, std::source_location origin) {
  const CoreRangeSet cores = set_of(given);
  std::set<uint32_t> taken;
  for (const Parts::Semaphore& other : program.parts().semaphores) {
    if (cores.intersects(other.cores)) taken.insert(other.id);
  }
  uint32_t id = 0;
  while (taken.contains(id)) ++id;
  program.parts().semaphores.push_back({{cores, origin}, id, initial});
  return id;
}

CircularBufferConfig& GetCircularBufferConfig(Program& program, CBHandle handle) {
  TT_FATAL(handle < program.parts().circular_buffers.size(),
           "the program has no circular buffer with the handle {}", handle);
  return program.parts().circular_buffers[handle].config;
}

void SetRuntimeArgs(const Program& program, KernelHandle kernel, const AnyCores& cores,
                    std::span<const uint32_t> args) {
  Parts::Kernel& found = kernel_of(program, kernel);
  for (const CoreCoord& core : corerange_to_cores(set_of(cores))) {
    if (found.cores.contains(core)) {
      set_args(found.args[core], args);
    } else if (!std::exchange(found.has_stray_args, true)) {
      fmt::println(stderr,
                   "warning: SetRuntimeArgs names core {}, but the kernel from {} is on {}; a debug build of "
                   "Metalium stops at that",
                   core, found.line(), found.cores);
    }
  }
}

void SetRuntimeArgs(const Program& program, KernelHandle kernel, const std::vector<CoreCoord>& cores,
                    const std::vector<std::vector<uint32_t>>& args) {
  TT_FATAL(cores.size() == args.size(), "there are {} cores and {} lists of arguments", cores.size(),
           args.size());
  for (std::size_t each = 0; each < cores.size(); ++each)
    SetRuntimeArgs(program, kernel, cores[each], args[each]);
}

void SetCommonRuntimeArgs(const Program& program, KernelHandle kernel, std::span<const uint32_t> args) {
  RuntimeArgsData& held = GetCommonRuntimeArgs(program, kernel);
  TT_FATAL(held.empty(), "common run-time arguments are set once; change them through GetCommonRuntimeArgs");
  held.assign(args.begin(), args.end());
}

RuntimeArgsData& GetRuntimeArgs(const Program& program, KernelHandle kernel, const CoreCoord& core) {
  Parts::Kernel& found = kernel_of(program, kernel);
  TT_FATAL(found.cores.contains(core), "GetRuntimeArgs names core {}, but the kernel from {} is on {}", core,
           found.line(), found.cores);
  return found.args[core];
}
RuntimeArgsData& GetCommonRuntimeArgs(const Program& program, KernelHandle kernel) {
  return kernel_of(program, kernel).common_args;
}

void EnqueueProgram(CommandQueue&, Program& program, bool) {
  detail::require_open_device();
  const auto all = [](const auto& parts) {
    return Json::each(parts, [](const auto& part) { return describe(part); });
  };
  const Parts& parts = program.parts();
  const Json description =
      Json::list({all(parts.circular_buffers), all(parts.semaphores), all(parts.kernels)});
  std::fflush(nullptr);  // what the kernels print comes after what the host has
  anytile::metalium::call("run", description);
}

}  // namespace tt::tt_metal
