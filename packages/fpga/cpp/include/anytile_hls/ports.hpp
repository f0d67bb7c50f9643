// Calls a user's top function on arrays. anytile/fpga/_simulator/hls/design.py gives each in the form that
// `Port` asks.
#pragma once

#include <cstddef>
#include <tuple>
#include <utility>

#include "anytile_hls/stream.hpp"

namespace anytile {
namespace hls {

struct Port {
  char passing;  // 'v' by value, 'p' by pointer or reference, 's' as a stream
  char kind;  // NumPy's 'b', 'i', 'u' or 'f'; 'I' for an ap_int, 'F' for an ap_fixed, or 'V' for plain bytes
  int bytes;
};

// How the host holds one element: an ap_fixed as a double, a narrow ap_int as 64 bits, and the rest as they
// are.
template <class Element, class = void>
struct Carried {
  using Host = Element;
  static constexpr char kind = std::is_same<Element, bool>::value       ? 'b'
                               : std::is_floating_point<Element>::value ? 'f'
                               : !std::is_integral<Element>::value      ? 'V'
                               : std::is_signed<Element>::value         ? 'i'
                                                                        : 'u';
  static void load(Element& element, const Host& host, bool) { element = host; }
  static void store(Host& host, const Element& element) { host = element; }
};

template <class Element, class = void>
struct IsFixed : std::false_type {};
template <class Element>
struct IsFixed<Element, decltype(void(Element::qmode))> : std::true_type {};

template <class Element>
struct Carried<Element, std::enable_if_t<(IsFixed<Element>::value || Element::width <= 64) &&
                                         sizeof(std::declval<Element>().to_int64())>> {
  using Host = std::conditional_t<IsFixed<Element>::value, double, long long>;
  static constexpr char kind = IsFixed<Element>::value ? 'F' : 'I';
  static void load(Element& element, Host host, bool) { element = host; }
  static void store(double& host, const Element& element) { host = element.to_double(); }
  static void store(long long& host, const Element& element) { host = element.to_int64(); }
};

// An array is one AXI packet.
template <class Element>
struct Carried<Element, decltype(std::declval<Element>().keep_all())> {
  using Data = Carried<decltype(Element::data)>;
  using Host = typename Data::Host;
  static constexpr char kind = Data::kind;
  static void load(Element& element, const Host& host, bool is_last) {
    Data::load(element.data, host, is_last);
    element.keep = element.strb = -1;
    element.user = element.id = element.dest = 0;
    element.last = is_last;
  }
  static void store(Host& host, const Element& element) { Data::store(host, element.data); }
};

// Holds one argument for the length of the call.
template <class Parameter, class = void>
class Argument {
  using Bare = std::remove_pointer_t<std::remove_reference_t<Parameter>>;
  using Element = std::remove_cv_t<std::remove_all_extents_t<Bare>>;
  using Host = typename Carried<Element>::Host;

 public:
  static constexpr Port port() {
    return {std::is_same<Bare, Parameter>::value ? 'v' : 'p', Carried<Element>::kind, sizeof(Host)};
  }

  explicit Argument(Array array) : array_(array), count_(array.bytes / sizeof(Host)) {
    if (std::is_same<Host, Element>::value) return;
    converted_ = static_cast<Element*>(guarded(array.name, count_ * sizeof(Element)));
    for (std::size_t at = 0; at < count_; ++at)
      Carried<Element>::load(*new (converted_ + at) Element, host()[at], at + 1 == count_);
  }

  Parameter get() { return get(std::is_pointer<Parameter>()); }

  void finish() {
    if (!converted_ || !array_.is_result) return;
    for (std::size_t at = 0; at < count_; ++at) Carried<Element>::store(host()[at], converted_[at]);
  }

 private:
  Host* host() { return static_cast<Host*>(array_.data); }
  Bare* get(std::true_type) { return static_cast<Bare*>(converted_ ? converted_ : array_.data); }
  Bare& get(std::false_type) { return *get(std::true_type()); }

  Array array_;
  std::size_t count_;
  Element* converted_ = nullptr;
};

template <class Stream>
class Argument<Stream&, std::enable_if_t<std::is_base_of<Fifo, Stream>::value>> {
  using Element = typename Stream::value_type;
  using Host = typename Carried<Element>::Host;

 public:
  static constexpr Port port() { return {'s', Carried<Element>::kind, sizeof(Host)}; }

  explicit Argument(Array array) : array_(array), count_((array.bytes + sizeof(Host) - 1) / sizeof(Host)) {
    stream_.set_name(array.name);
    for (std::size_t at = 0; at < count_ && !array.is_result; ++at) {
      Element word;
      Carried<Element>::load(word, static_cast<Host*>(array.data)[at], at + 1 == count_);
      stream_.write(word);
    }
  }

  Stream& get() { return stream_; }

  void finish() {
    for (std::size_t at = 0; at < count_ && array_.is_result; ++at) {
      Carried<Element>::store(static_cast<Host*>(array_.data)[at], stream_.read(Site{}));
    }
  }

 private:
  Array array_;
  std::size_t count_;
  Stream stream_;
};

template <class Result, class... Parameters>
const Port* describe(Result (*)(Parameters...)) {
  static const Port ports[] = {Argument<Parameters>::port()..., Port{}};
  return ports;
}

template <class Result, class... Parameters, std::size_t... Index>
void call(Result (*top)(Parameters...), const Array* arrays, std::index_sequence<Index...>) {
  std::tuple<Argument<Parameters>...> arguments(arrays[Index]...);
  top(std::get<Index>(arguments).get()...);
  (void)std::initializer_list<int>{(std::get<Index>(arguments).finish(), 0)...};
}

template <class Result, class... Parameters>
void call(Result (*top)(Parameters...), const Array* arrays) {
  call(top, arrays, std::index_sequence_for<Parameters...>());
}

}  // namespace hls
}  // namespace anytile
