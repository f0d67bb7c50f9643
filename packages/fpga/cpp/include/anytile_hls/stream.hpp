// Vitis HLS's stream, as the FIFO that it becomes: it has its declared depth, and a write to a full one
// waits.
#pragma once

#include "anytile_hls/runtime.hpp"

namespace hls {

template <class Word, int Depth = 0>
class stream;

template <class Word>
class stream<Word, 0> : public anytile::hls::Fifo {
 protected:
  using Site = anytile::hls::Site;

  stream(const char* name, long depth, Kind kind, Site site) : Fifo(name, sizeof(Word), depth, kind, site) {}

 public:
  using value_type = Word;

  stream(const char* name = nullptr, Site site = Site::here()) : stream(name, 0, words, site) {}
  template <class Text, class = decltype(static_cast<Text*>(nullptr)->c_str())>
  stream(const Text& name, Site site = Site::here()) : stream(name.c_str(), site) {}

  Word read(Site site = Site::here()) {
    Word value;
    read(value, site);
    return value;
  }
  void read(Word& value, Site site = Site::here()) {
    __builtin_memcpy((void*)__builtin_addressof(value), front(site), sizeof(Word));
    pop();
  }
  void write(const Word& value, Site site = Site::here()) {
    __builtin_memcpy(back(site), (const void*)__builtin_addressof(value), sizeof(Word));
    push();
  }

  bool read_nb(Word& value, Site site = Site::here()) {
    if (empty(site)) return false;
    read(value, site);
    return true;
  }
  bool write_nb(const Word& value, Site site = Site::here()) {
    if (full(site)) return false;
    write(value, site);
    return true;
  }

  // An operator can have no default argument, so its operand's conversion notes the line.
  struct Located {
    Located(stream& target, Site site = Site::here()) : target(target), site(site) {}
    stream& target;
    Site site;
  };
  friend void operator>>(Located from, Word& value) { from.target.read(value, from.site); }
  friend void operator<<(Located to, const Word& value) { to.target.write(value, to.site); }

  template <class Visit>
  void anytile_each(anytile::hls::Name name, Visit visit) {
    visit(*this, name);
  }
};

template <class Word, int Depth>
class stream : public stream<Word> {
  using Site = anytile::hls::Site;

 public:
  stream(const char* name = nullptr, Site site = Site::here())
      : stream<Word>(name, Depth, this->words, site) {}
};

}  // namespace hls

// Xilinx's own hls_stream.h, where a project has a copy beside its sources, must give way to this one.
#define X_HLS_STREAM_SIM_H
