// Channels from one process to several, and from several to one.
#pragma once

#include "hls_stream.h"

namespace anytile {
namespace hls {

// Each of the `Count` ports is a FIFO, and the single end takes them in turn. Or else the single end is the
// FIFO, and a word goes through whichever port is ready first.
template <bool IsRoundRobin, class Word, unsigned Count>
void connect(::hls::stream<Word>& single, ::hls::stream<Word> (&ports)[Count], long depth, Site site) {
  static_assert(sizeof single == sizeof(Fifo), "the ports are taken for an array of Fifo");
  if (IsRoundRobin) {
    single.forward(ports, Count);
    for (Fifo& port : ports) port.set_depth(depth, site);
  } else {
    single.share();
    single.set_depth(depth, site);
    for (Fifo& port : ports) port.forward(&single, 1);
  }
}

template <class In, class Out>
struct Junction {
  In in;
  Out out;

  template <class Visit>
  void anytile_each(Name name, Visit visit) {
    name.member = ".in";
    each_fifo(in, name, visit, 0);
    name.member = ".out";
    each_fifo(out, name, visit, 0);
  }
};

template <bool IsRoundRobin, class Word, unsigned Count, unsigned Depth>
struct Split : Junction<::hls::stream<Word>, ::hls::stream<Word>[Count]> {
  Split(const char* = nullptr, Site site = Site::here()) {
    connect<IsRoundRobin>(this->in, this->out, Depth, site);
  }
};

template <bool IsRoundRobin, class Word, unsigned Count, unsigned Depth>
struct Merge : Junction<::hls::stream<Word>[Count], ::hls::stream<Word>> {
  Merge(const char* = nullptr, Site site = Site::here()) {
    connect<IsRoundRobin>(this->out, this->in, Depth, site);
  }
};

}  // namespace hls
}  // namespace anytile

namespace hls {
namespace split {

template <class Word, unsigned Count, unsigned Depth = 2, unsigned PortDepth = 0>
using round_robin = anytile::hls::Split<true, Word, Count, Depth + PortDepth>;
template <class Word, unsigned Count, unsigned Depth = 2, unsigned PortDepth = 0>
using load_balance = anytile::hls::Split<false, Word, Count, Depth + Count * PortDepth>;

}  // namespace split

namespace merge {

template <class Word, unsigned Count, unsigned Depth = 2, unsigned PortDepth = 0>
using round_robin = anytile::hls::Merge<true, Word, Count, Depth + PortDepth>;
template <class Word, unsigned Count, unsigned Depth = 2, unsigned PortDepth = 0>
using load_balance = anytile::hls::Merge<false, Word, Count, Depth + Count * PortDepth>;

}  // namespace merge
}  // namespace hls
