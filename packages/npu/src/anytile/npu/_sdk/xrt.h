// XRT's C++ API, as far as hosts of NPU designs use it, with anytile's simulator as device 0. It is C++11.
//
// The card has its own copy of each buffer, so a missing sync shows. A run is over when it has started.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

using xrtBufferFlags = std::uint64_t;
using xrtMemoryGroup = std::uint32_t;
#define XCL_BO_FLAGS_NONE 0U
#define XCL_BO_FLAGS_CACHEABLE (1U << 24)
#define XCL_BO_FLAGS_HOST_ONLY (1U << 29)
#define XRT_BO_FLAGS_NONE XCL_BO_FLAGS_NONE
#define XRT_BO_FLAGS_CACHEABLE XCL_BO_FLAGS_CACHEABLE
#define XRT_BO_FLAGS_HOST_ONLY XCL_BO_FLAGS_HOST_ONLY

enum xclBOSyncDirection { XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE };
enum ert_cmd_state {
  ERT_CMD_STATE_NEW = 1,
  ERT_CMD_STATE_QUEUED,
  ERT_CMD_STATE_RUNNING,
  ERT_CMD_STATE_COMPLETED,
  ERT_CMD_STATE_ERROR,
  ERT_CMD_STATE_ABORT,
  ERT_CMD_STATE_SUBMITTED,
  ERT_CMD_STATE_TIMEOUT,
};

extern "C" void anytile_xrt_exchange(std::size_t count, const char* const* fields, const std::size_t* sizes,
                                     char* (*room)(void* reply, std::size_t bytes), void* reply);
// Ends the host with status 1, now or when it exits.
extern "C" void anytile_xrt_fail(bool now);

namespace xrt {
namespace detail {

using Fields = std::vector<std::string>;

inline void expect(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error("xrt (simulated): " + complaint);
}

// See server.py.
inline Fields request(const Fields& fields) {
  std::vector<const char*> starts;
  std::vector<std::size_t> sizes;
  for (const std::string& field : fields) {
    starts.push_back(field.data());
    sizes.push_back(field.size());
  }
  const auto room = [](void* reply, std::size_t bytes) {
    static_cast<Fields*>(reply)->emplace_back(bytes, '\0');
    return &static_cast<Fields*>(reply)->back()[0];
  };
  Fields reply;
  anytile_xrt_exchange(fields.size(), starts.data(), sizes.data(), room, &reply);
  expect(reply[0].empty(), reply[0]);
  return reply;
}

inline std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  expect(file.is_open(), "cannot read " + path);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Context {
  explicit Context(const std::string& file) : name(std::to_string(reinterpret_cast<std::uintptr_t>(this))) {
    request({"open", name, file});
  }
  ~Context() { request({"close", name}); }

  const std::string name;
};

struct Memory {
  Memory(std::size_t bytes, xrtBufferFlags flags) : card(bytes, '\0'), flags(flags) {
    expect(bytes > 0 && posix_memalign(&host, 4096, bytes) == 0, "cannot make a buffer of that size");
    std::memset(host, 0, bytes);
  }
  ~Memory() { std::free(host); }

  void* host = nullptr;
  std::string card;
  const xrtBufferFlags flags;
};

}  // namespace detail

class uuid {
 public:
  uuid() = default;
  explicit uuid(std::size_t hash) : hash_(hash) {}
  std::string to_string() const { return std::to_string(hash_); }
  bool operator==(const uuid& other) const { return hash_ == other.hash_; }
  bool operator<(const uuid& other) const { return hash_ < other.hash_; }

 private:
  std::size_t hash_ = 0;
};

class xclbin {
 public:
  class kernel {
   public:
    kernel() = default;
    explicit kernel(std::string name) : name_(std::move(name)) {}
    std::string get_name() const { return name_; }

   private:
    std::string name_;
  };

  xclbin() = default;
  explicit xclbin(const std::string& path) : contents_(detail::read_file(path)) { check(path); }
  explicit xclbin(const std::vector<char>& data) : contents_(data.begin(), data.end()) { check("this"); }

  // Each has a heading that ends with its name, and then one line.
  std::vector<kernel> get_kernels() const {
    std::vector<kernel> found;
    std::istringstream lines(contents_);
    for (std::string heading, body; std::getline(lines, heading) && std::getline(lines, body);) {
      found.emplace_back(heading.substr(heading.find(": ") + 2));
    }
    return found;
  }
  uuid get_uuid() const { return uuid(std::hash<std::string>()(contents_)); }

 private:
  friend class hw_context;
  void check(const std::string& what) const {
    detail::expect(contents_.rfind("anytile xclbin", 0) == 0,
                   what + " is no xclbin of the simulator's; build it again under `anytile sdk npu`");
  }

  std::string contents_;
};

class elf {
 public:
  explicit elf(const std::string& path) : contents_(detail::read_file(path)) {}

 private:
  friend class hw_context;
  friend class kernel;
  std::string contents_;
};

class module {
 public:
  explicit module(const elf& file) : file_(file) {}

 private:
  friend class kernel;
  elf file_;
};

class device {
 public:
  device() = default;
  explicit device(unsigned index) : registered_(std::make_shared<std::map<uuid, xclbin>>()) {
    detail::expect(index == 0, "there is no device " + std::to_string(index) + "; the simulator is device 0");
  }

  operator void*() const { return registered_.get(); }  // XRT's C handle

  uuid register_xclbin(const xclbin& file) {
    detail::expect(registered_ != nullptr, "the device is not open");
    (*registered_)[file.get_uuid()] = file;
    return file.get_uuid();
  }

 private:
  friend class hw_context;
  std::shared_ptr<std::map<uuid, xclbin>> registered_;
};

class hw_context {
 public:
  hw_context() = default;
  hw_context(const device& card, const uuid& id) {
    detail::expect(card.registered_ && card.registered_->count(id),
                   "the xclbin is not registered; call device.register_xclbin first");
    const xclbin& file = card.registered_->at(id);
    for (const xclbin::kernel& each : file.get_kernels()) kernels_.push_back(each.get_name());
    context_ = std::make_shared<detail::Context>(file.contents_);
  }
  hw_context(const device&, const elf& whole)
      : context_(std::make_shared<detail::Context>(whole.contents_)) {}

 private:
  friend class kernel;
  friend class run;
  std::shared_ptr<detail::Context> context_;
  std::vector<std::string> kernels_;  // none for a full ELF
};

class bo {
 public:
  enum class flags : std::uint32_t {
    normal = 0,
    cacheable = XCL_BO_FLAGS_CACHEABLE,
    host_only = XCL_BO_FLAGS_HOST_ONLY,
  };

  bo() = default;
  template <class Owner>  // a device or a context
  bo(const Owner&, std::size_t bytes, xrtBufferFlags kind, xrtMemoryGroup) : bo(bytes, kind) {}
  template <class Owner>
  bo(const Owner&, std::size_t bytes, flags kind, xrtMemoryGroup)
      : bo(bytes, static_cast<xrtBufferFlags>(kind)) {}
  bo(const bo& parent, std::size_t bytes, std::size_t offset)
      : memory_(parent.memory_), offset_(parent.checked(bytes, offset)), bytes_(bytes) {}

  explicit operator bool() const { return memory_ != nullptr; }
  std::size_t size() const { return bytes_; }
  void* map() { return host(0, 0); }
  template <class Pointer>
  Pointer map() {
    return reinterpret_cast<Pointer>(map());
  }

  void write(const void* from) { write(from, bytes_, 0); }
  void write(const void* from, std::size_t bytes, std::size_t offset) {
    std::memcpy(host(bytes, offset), from, bytes);
  }
  void read(void* into) { read(into, bytes_, 0); }
  void read(void* into, std::size_t bytes, std::size_t offset) {
    std::memcpy(into, host(bytes, offset), bytes);
  }

  void sync(xclBOSyncDirection direction) { sync(direction, bytes_, 0); }
  void sync(xclBOSyncDirection direction, std::size_t bytes, std::size_t offset) {
    char* here = host(bytes, offset);
    char* there = &memory_->card[offset_ + offset];
    direction == XCL_BO_SYNC_BO_TO_DEVICE ? std::memcpy(there, here, bytes) : std::memcpy(here, there, bytes);
  }

 protected:
  bo(std::size_t bytes, xrtBufferFlags kind)
      : memory_(std::make_shared<detail::Memory>(bytes, kind)), bytes_(bytes) {}

 private:
  friend class run;
  std::size_t checked(std::size_t bytes, std::size_t offset) const {
    detail::expect(memory_ && offset <= bytes_ && bytes <= bytes_ - offset, "that is outside the buffer");
    return offset_ + offset;
  }
  char* host(std::size_t bytes, std::size_t offset) const {
    const std::size_t start = checked(bytes, offset);
    return static_cast<char*>(memory_->host) + start;
  }

  std::shared_ptr<detail::Memory> memory_;
  std::size_t offset_ = 0, bytes_ = 0;
};

class run;

class kernel {
 public:
  kernel() = default;
  kernel(const hw_context& context, const std::string& name) : context_(context), name_(name) {
    const std::vector<std::string>& known = context.kernels_;
    detail::expect(known.empty() || std::count(known.begin(), known.end(), name),
                   "the xclbin has no kernel " + name);
  }

  std::string get_name() const { return name_; }
  int group_id(int) const { return 0; }
  template <class... Arguments>
  run operator()(Arguments&&... arguments);

 protected:
  kernel(const hw_context& context, const module& code, const std::string& name) : kernel(context, name) {
    instructions_ = code.file_.contents_;
  }

 private:
  friend class run;
  hw_context context_;
  std::string name_, instructions_;
};

class run {
 public:
  run() = default;
  explicit run(const kernel& function) : state_(std::make_shared<State>()) { state_->function = function; }

  void set_arg(int index, const bo& buffer) { argument(index) = Argument{buffer, 0}; }
  template <class Number, class = typename std::enable_if<std::is_integral<Number>::value>::type>
  void set_arg(int index, Number value) {
    argument(index) = Argument{bo(), static_cast<long long>(value)};
  }
  template <class... Arguments>
  void operator()(Arguments&&... arguments) {
    int index = 0;
    (void)std::initializer_list<int>{(set_arg(index++, arguments), 0)...};
    start();
  }

  // An xclbin's kernel takes an opcode, the instructions and their count before the sequence's arguments.
  void start() {
    const kernel& function = shared().function;
    detail::expect(function.context_.context_ != nullptr, "the kernel has no context");
    const std::size_t first = function.context_.kernels_.empty() ? 0 : 3;
    detail::Fields fields{"run", function.context_.context_->name, function.name_, function.instructions_,
                          "",    state_->scratchpad.memory_->card};
    constexpr std::size_t code = 3, given = 4;
    if (first) detail::expect(argument(0).number == 3, "the opcode of a design's instructions is 3");
    if (first && fields[code].empty()) {
      const bo& words = argument(1).buffer;
      detail::expect(bool(words), "argument 1 must be the buffer of instructions");
      detail::expect(words.memory_->flags & XCL_BO_FLAGS_CACHEABLE,
                     "the firmware reads instructions only from a buffer with XCL_BO_FLAGS_CACHEABLE");
      fields[code] = words.memory_->card.substr(words.offset_, 4 * argument(2).number);
      detail::expect(!fields[code].empty(), "argument 2 must be the count of instructions");
    }

    std::vector<detail::Memory*> memories;
    for (std::size_t index = first; index < state_->arguments.size(); ++index) {
      const Argument& each = state_->arguments[index];
      if (!each.buffer) {
        fields[given] += std::to_string(each.number) + " ";
        continue;
      }
      detail::Memory* memory = each.buffer.memory_.get();
      const std::size_t position = std::find(memories.begin(), memories.end(), memory) - memories.begin();
      if (position == memories.size()) {
        memories.push_back(memory);
        fields.push_back(memory->card);
      }
      fields[given] += std::to_string(position) + "+" + std::to_string(each.buffer.offset_) + " ";
    }
    detail::Fields reply = detail::request(fields);
    state_->progress = reply[1] == "hung" ? ERT_CMD_STATE_TIMEOUT : ERT_CMD_STATE_COMPLETED;
    if (state_->progress == ERT_CMD_STATE_TIMEOUT) return anytile_xrt_fail(false);
    for (std::size_t index = 0; index < memories.size(); ++index)
      memories[index]->card.swap(reply[index + 2]);
  }

  bo get_ctrl_scratchpad_bo() const { return shared().scratchpad; }
  ert_cmd_state state() const { return shared().progress; }
  // Only a host that sets a time limit is prepared for a hang.
  ert_cmd_state wait(const std::chrono::milliseconds& limit = std::chrono::milliseconds(0)) const {
    detail::expect(state() != ERT_CMD_STATE_NEW, "the run was not started");
    if (state() == ERT_CMD_STATE_TIMEOUT && limit.count() == 0) anytile_xrt_fail(true);
    return state();
  }
  ert_cmd_state wait(unsigned limit) const { return wait(std::chrono::milliseconds(limit)); }
  void wait2() const { wait(); }
  std::cv_status wait2(const std::chrono::milliseconds& limit) const {
    return wait(limit) == ERT_CMD_STATE_TIMEOUT ? std::cv_status::timeout : std::cv_status::no_timeout;
  }

 private:
  struct Argument {
    bo buffer;
    long long number;
  };
  struct State {
    kernel function;
    std::vector<Argument> arguments;
    bo scratchpad{device(), 128, XCL_BO_FLAGS_HOST_ONLY, 0};
    ert_cmd_state progress = ERT_CMD_STATE_NEW;
  };

  State& shared() const {
    detail::expect(state_ != nullptr, "the run has no kernel");
    return *state_;
  }
  Argument& argument(std::size_t index) {
    detail::expect(index < 64, "a kernel has no argument " + std::to_string(index));
    if (shared().arguments.size() <= index) state_->arguments.resize(index + 1);
    return state_->arguments[index];
  }

  std::shared_ptr<State> state_;
};

template <class... Arguments>
run kernel::operator()(Arguments&&... arguments) {
  run started(*this);
  started(arguments...);
  return started;
}

class runlist {
 public:
  explicit runlist(const hw_context&) {}

  void add(const run& each) { runs_.push_back(each); }
  void execute() {
    for (run& each : runs_) each.start();
  }
  void wait() const { wait(std::chrono::milliseconds(0)); }
  std::cv_status wait(const std::chrono::milliseconds& limit) const {
    for (const run& each : runs_) {
      if (each.state() == ERT_CMD_STATE_TIMEOUT) return each.wait2(limit);
    }
    return std::cv_status::no_timeout;
  }
  void reset() { runs_.clear(); }

 private:
  std::vector<run> runs_;
};

namespace ext {

class bo : public xrt::bo {
 public:
  template <class Owner>
  bo(const Owner&, std::size_t bytes) : xrt::bo(bytes, XCL_BO_FLAGS_HOST_ONLY) {}
};

class kernel : public xrt::kernel {
 public:
  kernel(const hw_context& context, const std::string& name) : xrt::kernel(context, name) {}
  kernel(const hw_context& context, const module& code, const std::string& name)
      : xrt::kernel(context, code, name) {}
};

}  // namespace ext
}  // namespace xrt
