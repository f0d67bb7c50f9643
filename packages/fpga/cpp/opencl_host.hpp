// An OpenCL host for FPGAs: Intel's emulator, a board with an .aocx, or a card with an .xclbin.
//
// Failures are std::runtime_error, and std::bad_alloc when the device's memory runs out.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "opencl_api.hpp"

namespace anytile::fpga {

class OpenClHost {
 public:
  using Owned = std::unique_ptr<void, cl::Status (*)(cl::Handle)>;
  struct Buffer {
    Owned memory;
  };
  // A buffer, or the bytes of a value.
  using Argument = std::variant<const Buffer*, std::string>;

  // Opens accelerator `index` of the first platform whose name contains `platform`.
  OpenClHost(const std::string& library, const std::string& platform, std::size_t index);

  // The binary of a program. Only an emulator can compile one.
  std::string compile(const std::string& source, const std::string& options);

  // Takes the place of the program before, as a chip holds one at a time.
  void load(const std::string& binary, const std::vector<std::string>& kernels);

  Buffer allocate(std::size_t bytes);

  // Each loaded kernel's. Do this before a buffer's first transfer: XRT learns its DDR bank from its
  // argument.
  void set_arguments(const std::vector<std::vector<Argument>>& arguments);

  // These return when the bytes have landed.
  void write(const Buffer& buffer, const void* data, std::size_t bytes);
  void read(const Buffer& buffer, void* data, std::size_t bytes);
  void copy(const Buffer& source, std::size_t start, const Buffer& to, std::size_t at, std::size_t bytes);

  // Runs all the loaded kernels at once. Returns the names of those that have not ended after `seconds`. They
  // cannot be stopped, so if there are any, the process must end.
  std::vector<std::string> run(double seconds);

 private:
  // Kernels that channels join must run side by side, which takes a queue each.
  struct Task {
    std::string name;
    Owned kernel, queue;
  };

  cl::Handle find_device(const std::string& platform, std::size_t index) const;
  Owned make_context() const;
  Owned make_queue() const;
  void finish_transfer(cl::Status status);
  void build(cl::Handle program, const std::string& options) const;
  std::vector<std::string> unfinished(const std::vector<Owned>& events) const;

  cl::Api api_;
  cl::Handle device_;
  Owned context_, program_;
  Owned transfers_;  // a queue of their own, which a kernel that hangs does not hold up
  std::vector<Task> tasks_;
};

}  // namespace anytile::fpga
