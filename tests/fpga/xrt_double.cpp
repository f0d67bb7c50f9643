// An OpenCL library that fails as XRT does, with "out of host memory" whatever the cause. It loads only a
// binary that ends in "good", has room for buffers of up to 1 MiB, and computes nothing.
#include <cstring>
#include <string_view>

namespace {

using Handle = void*;
constexpr int out_of_host_memory = -6;
int object;

Handle answer(bool accepted, int* status) {
  *status = accepted ? 0 : out_of_host_memory;
  return accepted ? &object : nullptr;
}

int list_one(Handle* found, unsigned* count) {
  if (found) *found = &object;
  if (count) *count = 1;
  return 0;
}

}  // namespace

extern "C" {
int clGetPlatformIDs(unsigned, Handle* found, unsigned* count) { return list_one(found, count); }
int clGetDeviceIDs(Handle, long, unsigned, Handle* found, unsigned* count) { return list_one(found, count); }

int clGetPlatformInfo(Handle, unsigned, std::size_t, char* text, std::size_t* size) {
  constexpr char name[] = "Xilinx";
  if (text) std::memcpy(text, name, sizeof name);
  if (size) *size = sizeof name;
  return 0;
}

Handle clCreateProgramWithBinary(Handle, unsigned, Handle, std::size_t* size, char** bytes, int*,
                                 int* status) {
  return answer(std::string_view(*bytes, *size).ends_with("good"), status);
}

Handle clCreateBuffer(Handle, long, std::size_t bytes, void*, int* status) {
  return answer(bytes <= 1 << 20, status);
}

Handle clCreateContext(Handle, unsigned, Handle, Handle, Handle, int* status) { return answer(true, status); }
Handle clCreateCommandQueue(Handle, Handle, long, int* status) { return answer(true, status); }
Handle clCreateKernel(Handle, const char*, int* status) { return answer(true, status); }

#define SUCCEEDS(name) \
  int cl##name() { return 0; }
// clang-format off
SUCCEEDS(BuildProgram) SUCCEEDS(CreateProgramWithSource) SUCCEEDS(GetProgramInfo) SUCCEEDS(GetProgramBuildInfo)
SUCCEEDS(SetKernelArg) SUCCEEDS(EnqueueTask) SUCCEEDS(EnqueueReadBuffer) SUCCEEDS(EnqueueWriteBuffer)
SUCCEEDS(EnqueueCopyBuffer)
SUCCEEDS(GetEventInfo) SUCCEEDS(Flush) SUCCEEDS(Finish) SUCCEEDS(ReleaseEvent) SUCCEEDS(ReleaseMemObject)
SUCCEEDS(ReleaseKernel) SUCCEEDS(ReleaseProgram) SUCCEEDS(ReleaseCommandQueue) SUCCEEDS(ReleaseContext)
// clang-format on
}
