// The entry points of OpenCL 1.2 that the host calls, found at run time so that no SDK is needed to build.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace anytile::fpga::cl {

using Handle = void*;
using Status = std::int32_t;
using Uint = std::uint32_t;
using Flags = std::uint64_t;

constexpr Status success = 0, device_not_found = -1, allocation_failure = -4, out_of_host_memory = -6,
                 invalid_buffer_size = -61, platform_not_found = -1001;
constexpr Status complete = 0;
constexpr Flags accelerator = 1 << 3, read_write = 1;
constexpr Uint platform_name = 0x0902, program_binary_sizes = 0x1165, program_binaries = 0x1166,
               program_build_log = 0x1183, event_status = 0x11d3;

class Library {
 public:
  // Never closed: runtimes leave threads behind.
  explicit Library(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) throw std::runtime_error(dlerror());
  }

 protected:
  template <class Signature>
  Signature* find(const char* name) const {
    void* address = dlsym(handle_, name);
    if (!address) throw std::runtime_error(std::string("the OpenCL library has no ") + name);
    return reinterpret_cast<Signature*>(address);
  }

 private:
  void* handle_;
};

#define ANYTILE_CL(name, ...) std::add_pointer_t<__VA_ARGS__> name = find<__VA_ARGS__>("cl" #name)

struct Api : Library {
  using Library::Library;
  using Size = std::size_t;

  ANYTILE_CL(GetPlatformIDs, Status(Uint, Handle*, Uint*));
  ANYTILE_CL(GetPlatformInfo, Status(Handle, Uint, Size, void*, Size*));
  ANYTILE_CL(GetDeviceIDs, Status(Handle, Flags, Uint, Handle*, Uint*));
  ANYTILE_CL(CreateContext, Handle(const void*, Uint, const Handle*, void*, void*, Status*));
  ANYTILE_CL(CreateCommandQueue, Handle(Handle, Handle, Flags, Status*));
  ANYTILE_CL(CreateProgramWithSource, Handle(Handle, Uint, const char**, const Size*, Status*));
  ANYTILE_CL(CreateProgramWithBinary,
             Handle(Handle, Uint, const Handle*, const Size*, const char**, Status*, Status*));
  ANYTILE_CL(BuildProgram, Status(Handle, Uint, const Handle*, const char*, void*, void*));
  ANYTILE_CL(GetProgramInfo, Status(Handle, Uint, Size, void*, Size*));
  ANYTILE_CL(GetProgramBuildInfo, Status(Handle, Handle, Uint, Size, void*, Size*));
  ANYTILE_CL(CreateKernel, Handle(Handle, const char*, Status*));
  ANYTILE_CL(SetKernelArg, Status(Handle, Uint, Size, const void*));
  ANYTILE_CL(CreateBuffer, Handle(Handle, Flags, Size, void*, Status*));
  ANYTILE_CL(EnqueueWriteBuffer, Status(Handle, Handle, Uint, Size, Size, const void*, Uint, void*, void*));
  ANYTILE_CL(EnqueueReadBuffer, Status(Handle, Handle, Uint, Size, Size, void*, Uint, void*, void*));
  ANYTILE_CL(EnqueueCopyBuffer, Status(Handle, Handle, Handle, Size, Size, Size, Uint, void*, void*));
  ANYTILE_CL(EnqueueTask, Status(Handle, Handle, Uint, void*, Handle*));
  ANYTILE_CL(GetEventInfo, Status(Handle, Uint, Size, void*, Size*));
  ANYTILE_CL(Flush, Status(Handle));
  ANYTILE_CL(Finish, Status(Handle));
  ANYTILE_CL(ReleaseContext, Status(Handle));
  ANYTILE_CL(ReleaseCommandQueue, Status(Handle));
  ANYTILE_CL(ReleaseProgram, Status(Handle));
  ANYTILE_CL(ReleaseKernel, Status(Handle));
  ANYTILE_CL(ReleaseMemObject, Status(Handle));
  ANYTILE_CL(ReleaseEvent, Status(Handle));
};

#undef ANYTILE_CL

}  // namespace anytile::fpga::cl
