#pragma once

#include <atomic>
#include <cstdlib>
#include <memory>
#include <utility>

#include "launch.hpp"

namespace anytile::cpu {

// Each thread keeps its piece between launches, since fresh pages are slow to touch.
class ThreadAllocator final : public Allocator {
  struct Free {
    void operator()(void* data) const { std::free(data); }
  };
  struct Piece {
    std::unique_ptr<void, Free> data;
    Size bytes;
  };

 public:
  // While one lives, the calling thread's piece is left alone, and launches get another.
  class SetAside {
   public:
    SetAside() : kept_(std::exchange(piece_, {})) {}
    ~SetAside() { piece_ = std::move(kept_); }

   private:
    Piece kept_;
  };

  void* acquire(Size bytes) override {
    Piece& piece = piece_;
    if (bytes > piece.bytes) {
      piece.data.reset();
      piece.data.reset(std::aligned_alloc(64, round_up(bytes, 64)));
      piece.bytes = piece.data ? bytes : 0;
      if (!piece.data) refused = bytes;
    }
    return piece.data.get();
  }

  void release() override {
    if (piece_.bytes > most_kept) piece_ = {};
  }

  std::atomic<Size> refused = 0;

 private:
  static constexpr Size most_kept = 16 << 20;
  static inline thread_local Piece piece_{};
};

}  // namespace anytile::cpu
