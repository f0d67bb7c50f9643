// A stream of arrays. A lock holds one of them, from its declaration to the end of its scope.
#pragma once

#include "hls_stream.h"

namespace hls {

template <class Block, int Depth = 2>
class stream_of_blocks;

template <class Block>
class stream_of_blocks<Block, 2> : public anytile::hls::Fifo {
  using Site = anytile::hls::Site;

 public:
  stream_of_blocks(int depth = 2, const char* name = nullptr, Site site = Site::here())
      : Fifo(name, sizeof(Block), depth, blocks, site) {}

  template <class Visit>
  void anytile_each(anytile::hls::Name name, Visit visit) {
    visit(*this, name);
  }
};

template <class Block, int Depth>
class stream_of_blocks : public stream_of_blocks<Block> {
 public:
  stream_of_blocks(anytile::hls::Site site = anytile::hls::Site::here())
      : stream_of_blocks<Block>(Depth, nullptr, site) {}
};

template <class Block>
class read_lock {
 public:
  read_lock(stream_of_blocks<Block>& from, anytile::hls::Site site = anytile::hls::Site::here())
      : from_(from), block_(*static_cast<Block*>(const_cast<void*>(from.front(site)))) {}
  read_lock(const read_lock&) = delete;
  ~read_lock() { from_.pop(); }

  operator Block&() { return block_; }

 private:
  stream_of_blocks<Block>& from_;
  Block& block_;
};

template <class Block>
class write_lock {
 public:
  write_lock(stream_of_blocks<Block>& to, anytile::hls::Site site = anytile::hls::Site::here())
      : to_(to), block_(*static_cast<Block*>(to.back(site))) {}
  write_lock(const write_lock&) = delete;
  ~write_lock() { to_.push(); }

  operator Block&() { return block_; }
  Block& operator=(const Block& value) { return block_ = value; }

 private:
  stream_of_blocks<Block>& to_;
  Block& block_;
};

}  // namespace hls
