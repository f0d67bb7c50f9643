// What a simulated design calls: its streams, and the statements that take the place of its pragmas.
//
// This comes before every source file. Vitis compiles C++14, so this folder's headers do too, and this one
// includes next to nothing, so that it takes no name from the user.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <new>
#include <type_traits>

#pragma GCC visibility push(default)
namespace anytile {
namespace hls {

struct Process;
struct Queue;

// A line of the user's source. As a default argument, `Site site = Site::here()` is the caller's.
struct Site {
  const char* file;
  int line;

  static constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

[[noreturn]] void fault(Site site, const char* format, ...) __attribute__((format(printf, 2, 3)));
void warn(Site site, const char* message);
// A fault in the design. Only synthesis reads a pragma, so one in the testbench may say anything.
void refuse_pragma(const char* message, Site site = Site::here());

// Clocks that the running process has worked since it last touched a stream.
extern unsigned long worked;

// A variable, or one element or member of it.
struct Name {
  const char* variable;
  const char* member;
  int rank;
  int index[4];

  Name operator[](std::size_t position) const {
    Name element = *this;
    if (rank < 4) element.index[element.rank++] = static_cast<int>(position);
    return element;
  }
};

// A stream, whatever it carries. One that the design declares is as deep as declared. One of the testbench's
// is a port: it holds any number of words, as the testbench fills it before the design starts.
class Fifo {
 public:
  enum Kind : char { words, blocks, wires };

  // A depth of 0 is the default.
  Fifo(const char* label, std::size_t word_bytes, long depth, Kind kind, Site site);
  ~Fifo();
  Fifo(const Fifo&) = delete;
  Fifo& operator=(const Fifo&) = delete;

  // A test that says "not now" lets the other processes run, so a loop around it gets somewhere.
  bool empty(Site site = Site::here()) const;
  bool full(Site site = Site::here()) const;
  std::size_t size() const;
  std::size_t capacity() const;
  void set_name(const char* label);

  // The rest is for the simulator.

  const void* front(Site site);  // waits for a word
  void pop();
  void* back(Site site);  // waits for room
  void push();

  void set_variable(Name name) { name_ = name; }
  void set_depth(long depth, Site site);
  void set_port() { origin_ = Origin::testbench; }
  // Notes a process that was handed the stream, so that a deadlock can name an end that never used it.
  void add_holder(Process& process);
  // Makes this a front for `count` other streams, which it uses in turn.
  void forward(Fifo* targets, unsigned count) { targets_ = targets, target_count_ = count; }
  // Lets several processes use one end.
  void share() { is_shared_ = true; }

 private:
  enum class Origin : char { design, testbench, global };

  Queue& queue() const;
  Queue& open();
  void forget_earlier_launch();

  char label_[64];
  Name name_ = {};
  Site site_;
  std::size_t word_bytes_;
  long depth_ = 2;
  Kind kind_;
  Origin origin_;
  bool is_shared_ = false;
  Fifo* targets_ = nullptr;
  unsigned target_count_ = 0, turn_ = 0;
  // These belong to the launch with this number. A static stream outlives it.
  unsigned long launch_;
  Process* owner_;
  Process* holders_[2] = {};
  Queue* queue_ = nullptr;
};

// How a process uses a variable of its region.
struct Use {
  enum : int { reads = 1, writes = 2, is_parameter = 4, is_one_value = 8 };

  const char* name;
  void* object;
  std::size_t bytes;  // 0 if it holds streams, which order their own accesses
  int how;
  bool holds_streams;
  const void* pointee;                              // of a pointer that is a parameter of the top function
  void (*hand_to)(void* object, Process* process);  // with no process, it makes ports of the streams
};

// DATAFLOW: each statement of the block is a process, and they all run at once. An array or a scalar is a
// ping-pong buffer, so a process that reads one starts when the process that writes it has ended.
class Region {
 public:
  explicit Region(bool is_concurrent);
  ~Region();

  template <class Body>
  void start(const char* name, std::initializer_list<Use> uses, Site site, Body body) {
    const auto run = [](void* copy) {
      (*static_cast<Body*>(copy))();
      delete static_cast<Body*>(copy);
    };
    start(name, uses, site, run, new Body(body));
  }

  // For a declaration, which is no process: waits until its operands are ready.
  void await(std::initializer_list<Use> uses, Site site = Site::here());
  void join(Site site = Site::here());

 private:
  struct State;

  void start(const char* name, std::initializer_list<Use> uses, Site site, void (*run)(void*), void* body);

  State* state_;
};

// Ends a region once its `return` has a value.
struct Joining {
  Region& region;
  Site site = Site::here();

  ~Joining() noexcept(false) { region.join(site); }
};

// Lives while the top function runs, which tells the design from its testbench.
class Top {
 public:
  explicit Top(std::initializer_list<Use> parameters);
  ~Top();
};

// hls::task: a process that calls `run` again and again, for as long as the simulation lasts.
void start_task(std::initializer_list<Use> uses, void (*run)(void*), void* body);
// Names the task that starts next.
void name_task(const char* name);

// The running process's own pointer for `key`, which starts as null.
void*& own_pointer(const void* key);

// An argument of a launch. A library exports `int anytile_main(int count, const Array* arguments)`.
struct Array {
  const char* name;
  void* data;
  std::size_t bytes;
  bool is_result;
};

// Memory for the length of the launch. A write outside it is a fault.
void* guarded(const char* name, std::size_t bytes);

// Ends the launch, as the testbench's exit() must not end the process.
[[noreturn]] void finish(int status);

// Counts a copy that may be from or to a card's DDR.
void copying(const void* to, const void* from, std::size_t bytes);

// Comes before each `new` and `malloc` that synthesis would see.
void allocates(Site site = Site::here());

// Under check="all", this follows the declaration of a variable that has no initialiser. It gives it a value
// that the launch chooses, so that a result which depends on that shows, and notes a read of it.
class Unwritten {
 public:
  template <class Object>
  Unwritten(const char* name, Object& object)
      : Unwritten(name, (const void*)__builtin_addressof(object),
                  fill(object, filler(name), 0) ? sizeof(Object) : 0) {}
  Unwritten(const char*, ...) {}  // for an array whose length is no constant, which no template takes
  Unwritten(const Unwritten&) = delete;
  ~Unwritten();

 private:
  Unwritten(const char* name, const void* start, std::size_t bytes);
  static double filler(const char* name);

  template <class Number>
  static std::enable_if_t<std::is_arithmetic<Number>::value, bool> fill(Number& number, double value, int) {
    return number = std::is_integral<Number>::value ? Number(long(value)) : Number(value), true;
  }
  template <class Number>  // Xilinx's ap_int and ap_fixed
  static auto fill(Number& number, double value, int) -> decltype(number.to_int64(), number = value, true) {
    return number = value, true;
  }
  template <class Element, std::size_t Count>
  static bool fill(Element (&array)[Count], double value, int) {
    for (Element& element : array) {
      if (!fill(element, value, 0)) return false;
    }
    return true;
  }
  template <class Object>
  static bool fill(Object&, double, long) {
    return false;
  }

  const void* start_ = nullptr;
};

// Under check="all", this moves a local array of numbers to the middle of `room`, so that a pointer which
// leaves it meets no other variable. An array of anything else stays, as it may point into itself.
class Fence {
 public:
  static constexpr std::size_t margin_bytes = 256, alignment = 64, extra_bytes = 2 * margin_bytes + alignment;

  template <class Element>
  Fence(const char* name, Element* first, std::size_t bytes, char* room) : array_((void*)first) {
    if (is_number(first, 0)) move(name, bytes, room);
  }
  Fence(const Fence&) = delete;
  ~Fence();

  void* array() const { return array_; }

 private:
  void move(const char* name, std::size_t bytes, char* room);

  template <class Element>  // Xilinx's ap_int and ap_fixed
  static auto is_number(Element* element, int) -> decltype(element->to_int64(), true) {
    return std::is_trivially_destructible<Element>::value;
  }
  template <class Element>
  static bool is_number(Element*, long) {
    return std::is_arithmetic<Element>::value;
  }

  void* array_;
};

#pragma GCC visibility pop

// PIPELINE: an iteration starts this many clocks after the one before.
constexpr void initiate(long interval) {
  if (!__builtin_is_constant_evaluated()) worked += interval > 0 ? interval : 1;
}

// Calls `visit(fifo, name)` for each stream in an object. A class of streams has `anytile_each` for it.
template <class Object, class Visit>
auto each_fifo(Object& object, Name name, Visit visit, int) -> decltype(object.anytile_each(name, visit)) {
  object.anytile_each(name, visit);
}

template <class Object, class Visit>
void each_fifo(Object&, Name, Visit, long) {}

template <class Object>
using HoldsStreams = std::integral_constant<
    bool, std::is_class<std::remove_all_extents_t<Object>>::value &&
              !std::is_copy_constructible<std::remove_cv_t<std::remove_all_extents_t<Object>>>::value>;

template <class Object, std::size_t Count, class Visit>
std::enable_if_t<HoldsStreams<Object>::value> each_fifo(Object (&array)[Count], Name name, Visit visit, int) {
  for (std::size_t index = 0; index < Count; ++index) each_fifo(array[index], name[index], visit, 0);
}

template <class Object>
void name_streams(Object& object, const char* variable) {
  each_fifo(object, Name{variable, "", 0, {}}, [](Fifo& fifo, Name name) { fifo.set_variable(name); }, 0);
}

// STREAM. With no depth, it leaves the type's.
template <class Object>
void declare_stream(Object& object, long depth, bool has_depth, Site site = Site::here()) {
  const auto deepen = [=](Fifo& fifo, Name) {
    if (has_depth) fifo.set_depth(depth, site);
  };
  each_fifo(object, Name{}, deepen, 0);
  if (std::is_array<Object>::value && !HoldsStreams<Object>::value) {
    warn(site,
         "an array with a STREAM pragma is simulated as a ping-pong buffer, so its depth is not checked");
  }
}

template <class Object>
constexpr auto size_of(int) -> decltype(sizeof(Object)) {
  return HoldsStreams<Object>::value ? 0 : sizeof(Object);
}

template <class Object>
constexpr std::size_t size_of(long) {
  return 1;  // an array of unknown length
}

template <class Pointee>
const void* pointee_of(Pointee* const& pointer, int) {
  return (const void*)pointer;
}

template <class Object>
const void* pointee_of(const Object&, long) {
  return nullptr;
}

template <class Reference>
Use use(const char* name, Reference&& variable, int how) {
  using Object = std::remove_reference_t<Reference>;
  const auto hand_to = [](void* object, Process* process) {
    const auto hand = [=](Fifo& fifo, Name) { process ? fifo.add_holder(*process) : fifo.set_port(); };
    each_fifo(*static_cast<Object*>(object), Name{}, hand, 0);
  };
  const bool is_variable = std::is_lvalue_reference<Reference>::value;
  if (std::is_const<Object>::value) how &= ~Use::writes;
  if (!std::is_array<Object>::value && !std::is_pointer<Object>::value) how |= Use::is_one_value;
  return {name,   (void*)__builtin_addressof(variable), is_variable ? size_of<Object>(0) : 0,
          how,    HoldsStreams<Object>::value,          nullptr,
          hand_to};
}

// A parameter of the top function.
template <class Object>
Use parameter(const char* name, Object& variable) {
  Use found = use(name, variable, 0);
  found.pointee = pointee_of(variable, 0);
  return found;
}

// A variable of a region that a process initialises.
template <class Declared>
struct Late {
  using Type = Declared;

  ~Late() {
    if (is_made) destroy(value());
  }
  Type& value() { return *reinterpret_cast<Type*>(storage); }
  void* claim() { return is_made = true, storage; }

  template <class Object>
  static void destroy(Object& object) {
    object.~Object();
  }
  template <class Object, std::size_t Count>
  static void destroy(Object (&array)[Count]) {
    for (Object& object : array) destroy(object);
  }

  alignas(Type) char storage[sizeof(Type)];
  bool is_made = false;
};

// Stands in a `use` for a variable that only the functions which a region calls can name.
template <int Number>
char stand_in;

// hls_thread_local: each process that reaches the declaration has an object of its own, made once.
template <class Make>
auto& own(Make make) {
  static char key;
  if (!own_pointer(&key)) {
    void* made = make();
    own_pointer(&key) = made;
  }
  return *static_cast<decltype(make())>(own_pointer(&key));
}

}  // namespace hls
}  // namespace anytile

#define hls_thread_local thread_local
