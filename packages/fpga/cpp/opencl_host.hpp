// An OpenCL host for FPGAs: Intel's emulator, a board with an .aocx, or a card with an .xclbin.
//
// Failures are std::runtime_error, and std::bad_alloc when the device's memory runs out.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "opencl_api.hpp"

namespace anytile::fpga {

class OpenClHost {
 public:
  struct Buffer {
    void* host;
    std::size_t bytes;
    bool is_input, is_output;
    std::string contents;  // names what an input holds, so that it is copied only once
  };
  // A position among the buffers, or the bytes of a value.
  using Argument = std::variant<std::size_t, std::string>;

  // Opens accelerator `index` of the first platform whose name contains `platform`.
  OpenClHost(const std::string& library, const std::string& platform, std::size_t index);

  // The binary of a program. Only an emulator can compile one.
  std::string compile(const std::string& source, const std::string& options);

  // Takes the place of the program before, as a chip holds one at a time.
  void load(const std::string& binary, const std::vector<std::string>& kernels);

  // Runs all the loaded kernels at once, each with its arguments. Returns the names of those that have not
  // ended after `seconds`. They cannot be stopped, so if there are any, the process must end.
  std::vector<std::string> run(const std::vector<Buffer>& buffers,
                               const std::vector<std::vector<Argument>>& arguments, double seconds);

  // Frees the device's copies of all other inputs.
  void keep_only(const std::set<std::string>& contents);

  std::size_t bytes_copied = 0;

 private:
  using Owned = std::unique_ptr<void, cl::Status (*)(cl::Handle)>;

  // Kernels that channels join must run side by side, which takes a queue each.
  struct Task {
    std::string name;
    Owned kernel, queue;
  };

  cl::Handle find_device(const std::string& platform, std::size_t index) const;
  Owned make_context() const;
  void build(cl::Handle program, const std::string& options) const;
  std::vector<std::string> unfinished(const std::vector<Owned>& events) const;

  cl::Api api_;
  cl::Handle device_;
  Owned context_, program_;
  std::vector<Task> tasks_;
  std::map<std::string, Owned> inputs_;
};

}  // namespace anytile::fpga
