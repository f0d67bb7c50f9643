#include "opencl_host.hpp"

#include <algorithm>
#include <chrono>
#include <new>
#include <thread>

#include "anytile/sim.hpp"

namespace anytile::fpga {
namespace {

void check_status(cl::Status status, const std::string& doing) {
  if (status != cl::success) throw std::runtime_error(doing + " gave OpenCL error " + std::to_string(status));
}

// Only for buffers do these codes mean what they say: XRT answers "out of host memory" to any failure.
void check_buffer_status(cl::Status status, const std::string& doing) {
  if (status == cl::allocation_failure || status == cl::out_of_host_memory ||
      status == cl::invalid_buffer_size) {
    throw std::bad_alloc();
  }
  check_status(status, doing);
}

// Calls one of the functions that return an object and leave their status in their last argument.
template <class Create, class... Arguments>
auto create(const std::string& doing, cl::Status (*release)(cl::Handle), Create function,
            Arguments... arguments) {
  cl::Status status = cl::success;
  std::unique_ptr<void, decltype(release)> made(function(arguments..., &status), release);
  check_status(status, doing);
  return made;
}

// Calls one of the functions that give a text's size first, and then the text.
template <class Query, class... Arguments>
std::string query_text(Query query, Arguments... arguments) {
  std::size_t size = 0;
  check_status(query(arguments..., 0, nullptr, &size), "asking for a text");
  std::string text(size, '\0');
  check_status(query(arguments..., size, text.data(), nullptr), "asking for a text");
  return text.c_str();
}

// The same, for a list of objects. `none` is the status that stands for an empty one.
template <class Query, class... Arguments>
std::vector<cl::Handle> query_list(cl::Status none, Query query, Arguments... arguments) {
  cl::Uint count = 0;
  const cl::Status status = query(arguments..., 0, nullptr, &count);
  if (status == none) return {};
  check_status(status, "looking for devices");
  std::vector<cl::Handle> found(count);
  if (count > 0) check_status(query(arguments..., count, found.data(), nullptr), "looking for devices");
  return found;
}

}  // namespace

OpenClHost::OpenClHost(const std::string& library, const std::string& platform, std::size_t index)
    : api_(library),
      device_(find_device(platform, index)),
      context_(make_context()),
      program_(nullptr, api_.ReleaseProgram),
      transfers_(nullptr, api_.ReleaseCommandQueue) {}

cl::Handle OpenClHost::find_device(const std::string& platform, std::size_t index) const {
  std::string others;
  for (cl::Handle candidate : query_list(cl::platform_not_found, api_.GetPlatformIDs)) {
    const std::string name = query_text(api_.GetPlatformInfo, candidate, cl::platform_name);
    if (name.find(platform) == std::string::npos) {
      others += (others.empty() ? ", only " : " and ") + name;
      continue;
    }
    const auto devices = query_list(cl::device_not_found, api_.GetDeviceIDs, candidate, cl::accelerator);
    if (index < devices.size()) return devices[index];
    throw std::runtime_error(name + " has no accelerator at index " + std::to_string(index) + ": it has " +
                             std::to_string(devices.size()));
  }
  throw std::runtime_error("there is no OpenCL platform named " + platform + others);
}

OpenClHost::Owned OpenClHost::make_context() const {
  return create("opening the device", api_.ReleaseContext, api_.CreateContext, nullptr, 1u, &device_, nullptr,
                nullptr);
}

OpenClHost::Owned OpenClHost::make_queue() const {
  return create("making a queue", api_.ReleaseCommandQueue, api_.CreateCommandQueue, context_.get(), device_,
                cl::Flags{0});
}

void OpenClHost::build(cl::Handle program, const std::string& options) const {
  const cl::Status status = api_.BuildProgram(program, 1, &device_, options.c_str(), nullptr, nullptr);
  if (status == cl::success) return;
  const std::string log = query_text(api_.GetProgramBuildInfo, program, device_, cl::program_build_log);
  if (!log.empty()) throw std::runtime_error(log);
  check_status(status, "building the program");
}

std::string OpenClHost::compile(const std::string& source, const std::string& options) {
  const char* text = source.c_str();
  const Owned program = create("reading the source", api_.ReleaseProgram, api_.CreateProgramWithSource,
                               context_.get(), 1u, &text, nullptr);
  build(program.get(), options);
  std::size_t size = 0;
  check_status(api_.GetProgramInfo(program.get(), cl::program_binary_sizes, sizeof size, &size, nullptr),
               "sizing the binary");
  std::string binary(size, '\0');
  char* bytes = binary.data();
  check_status(api_.GetProgramInfo(program.get(), cl::program_binaries, sizeof bytes, &bytes, nullptr),
               "fetching the binary");
  return binary;
}

void OpenClHost::load(const std::string& binary, const std::vector<std::string>& kernels) {
  transfers_.reset();
  tasks_.clear();
  program_.reset();
  const char* bytes = binary.data();
  const std::size_t size = binary.size();
  program_ = create("reading the binary", api_.ReleaseProgram, api_.CreateProgramWithBinary, context_.get(),
                    1u, &device_, &size, &bytes, nullptr);
  build(program_.get(), "");
  for (const std::string& name : kernels) {
    Owned kernel = create("looking for the kernel " + name, api_.ReleaseKernel, api_.CreateKernel,
                          program_.get(), name.c_str());
    tasks_.push_back({name, std::move(kernel), make_queue()});
  }
  transfers_ = make_queue();
}

OpenClHost::Buffer OpenClHost::allocate(std::size_t bytes) {
  cl::Status status = cl::success;
  Owned memory(api_.CreateBuffer(context_.get(), cl::read_write, bytes, nullptr, &status),
               api_.ReleaseMemObject);
  check_buffer_status(status, "making a buffer");
  return {std::move(memory)};
}

void OpenClHost::set_arguments(const std::vector<std::vector<Argument>>& arguments) {
  for (std::size_t task = 0; task < tasks_.size(); ++task) {
    cl::Uint position = 0;
    for (const Argument& argument : arguments.at(task)) {
      const auto* value = std::get_if<std::string>(&argument);
      const cl::Handle buffer = value ? nullptr : std::get<const Buffer*>(argument)->memory.get();
      const cl::Status status =
          api_.SetKernelArg(tasks_[task].kernel.get(), position, value ? value->size() : sizeof buffer,
                            value ? static_cast<const void*>(value->data()) : &buffer);
      const std::string doing = "setting argument " + std::to_string(position++) + " of " + tasks_[task].name;
      (value ? check_status : check_buffer_status)(status, doing);
    }
  }
}

void OpenClHost::write(const Buffer& buffer, const void* data, std::size_t bytes) {
  finish_transfer(api_.EnqueueWriteBuffer(transfers_.get(), buffer.memory.get(), true, 0, bytes, data, 0,
                                          nullptr, nullptr));
}

void OpenClHost::read(const Buffer& buffer, void* data, std::size_t bytes) {
  finish_transfer(api_.EnqueueReadBuffer(transfers_.get(), buffer.memory.get(), true, 0, bytes, data, 0,
                                         nullptr, nullptr));
}

void OpenClHost::copy(const Buffer& source, std::size_t start, const Buffer& to, std::size_t at,
                      std::size_t bytes) {
  finish_transfer(api_.EnqueueCopyBuffer(transfers_.get(), source.memory.get(), to.memory.get(), start, at,
                                         bytes, 0, nullptr, nullptr));
}

// Even a blocking write may return before its data has landed, and the other queues would not wait for it.
void OpenClHost::finish_transfer(cl::Status status) {
  check_buffer_status(status, "copying a buffer");
  check_status(api_.Finish(transfers_.get()), "copying a buffer");
  sim::progress();
}

std::vector<std::string> OpenClHost::run(double seconds) {
  std::vector<Owned> events;
  for (const Task& task : tasks_) {
    cl::Handle event = nullptr;
    check_status(api_.EnqueueTask(task.queue.get(), task.kernel.get(), 0, nullptr, &event),
                 "starting " + task.name);
    events.emplace_back(event, api_.ReleaseEvent);
    check_status(api_.Flush(task.queue.get()), "starting " + task.name);
  }

  // OpenCL has no wait with a time-out, so this looks again after a pause that grows with the wait.
  using Seconds = std::chrono::duration<double>;
  const auto began = std::chrono::steady_clock::now();
  for (auto running = unfinished(events); !running.empty(); running = unfinished(events)) {
    const Seconds waited = std::chrono::steady_clock::now() - began;
    if (waited.count() > seconds) return running;
    sim::progress();
    std::this_thread::sleep_for(std::clamp(waited / 16, Seconds(20e-6), Seconds(0.02)));
  }
  return {};
}

std::vector<std::string> OpenClHost::unfinished(const std::vector<Owned>& events) const {
  std::vector<std::string> names;
  for (std::size_t task = 0; task < tasks_.size(); ++task) {
    cl::Status state = cl::complete;
    check_status(api_.GetEventInfo(events[task].get(), cl::event_status, sizeof state, &state, nullptr),
                 "waiting for " + tasks_[task].name);
    if (state < cl::complete) check_status(state, "running " + tasks_[task].name);
    if (state != cl::complete) names.push_back(tasks_[task].name);
  }
  return names;
}

}  // namespace anytile::fpga
