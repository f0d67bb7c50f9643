// The order in which a DMA visits memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace anytile::npu {

// Runs of contiguous bytes under nested loops. Dimensions are added, and kept, innermost first.
class Pattern {
 public:
  static constexpr int max_dimensions = 4;

  Pattern() = default;
  Pattern(std::int64_t offset_bytes, std::int64_t element_bytes)
      : offset_(offset_bytes), run_(element_bytes), length_(element_bytes), reach_(element_bytes) {}

  void repeat(std::int64_t size, std::int64_t stride_bytes) {
    if (size == 1) return;
    length_ *= size;
    reach_ += (size - 1) * stride_bytes;
    if (count_ == 0 && stride_bytes == run_) {
      run_ *= size;
    } else {
      loops_.at(count_++) = {size, stride_bytes};
    }
  }

  // A descriptor's length, and not its sizes, says where it ends.
  void truncate(std::int64_t bytes) {
    if (bytes >= length_) return;
    length_ = bytes;
    std::int64_t runs_before = (bytes - 1) / run_, furthest_inside = run_;
    reach_ = (bytes - 1) % run_ + 1;
    // The furthest byte is in the last run, or in an earlier round of one of the loops.
    for (const Loop& loop : loops_) {
      const std::int64_t index = runs_before % loop.size;
      const std::int64_t last_start = index * loop.stride;
      reach_ = std::max(last_start + reach_, index > 0 ? last_start - loop.stride + furthest_inside : 0);
      furthest_inside += (loop.size - 1) * loop.stride;
      runs_before /= loop.size;
    }
  }

  std::int64_t offset() const { return offset_; }
  std::int64_t length() const { return length_; }
  std::int64_t reach() const { return reach_; }  // from the offset to the end of the last run
  bool is_contiguous() const { return count_ == 0; }
  bool moves_whole_words() const {
    const auto aligned = [](const Loop& loop) { return loop.stride % 4 == 0; };
    return offset_ % 4 == 0 && run_ % 4 == 0 && std::ranges::all_of(loops_, aligned);
  }

 private:
  friend class Cursor;
  struct Loop {
    std::int64_t size = 1, stride = 0;
  };

  std::int64_t offset_ = 0, run_ = 0, length_ = 0, reach_ = 0;
  std::array<Loop, max_dimensions> loops_;
  int count_ = 0;
};

// A place part of the way through a pattern: a stream has no object boundaries, so it can stop anywhere.
class Cursor {
 public:
  Cursor() = default;
  Cursor(std::byte* base, const Pattern& pattern)
      : pattern_(pattern), run_start_(base + pattern.offset_), remaining_(pattern.length_) {}

  std::int64_t remaining() const { return remaining_; }
  std::int64_t length() const { return pattern_.length_; }
  std::int64_t run() const { return pattern_.run_; }
  bool is_contiguous() const { return pattern_.is_contiguous(); }

  std::byte* position() const { return run_start_ + within_run_; }
  // Where the pattern begins.
  std::byte* origin() const {
    std::byte* start = run_start_;
    for (int level = 0; level < pattern_.count_; ++level)
      start -= indices_[level] * pattern_.loops_[level].stride;
    return start;
  }
  void rebase(const std::byte* from, std::byte* to) { run_start_ = to + (run_start_ - from); }

  // Steps over `bytes` of a contiguous pattern, and returns where they start.
  std::byte* take(std::int64_t bytes) {
    std::byte* start = position();
    within_run_ += bytes;
    remaining_ -= bytes;
    return start;
  }

  // Steps over `bytes`, and calls `visit(start, bytes)` for each run of them.
  void skip(std::int64_t bytes, auto visit) {
    for (remaining_ -= bytes; bytes > 0;) {
      const std::int64_t step = std::min(pattern_.run_ - within_run_, bytes);
      visit(position(), step);
      bytes -= step;
      if ((within_run_ += step) == pattern_.run_) next_run();
    }
  }

  void gather(std::byte* to, std::int64_t bytes) {
    is_contiguous() ? void(std::memcpy(to, take(bytes), bytes)) : walk<true>(to, bytes);
  }
  void scatter(std::byte* from, std::int64_t bytes) {
    is_contiguous() ? void(std::memcpy(take(bytes), from, bytes)) : walk<false>(from, bytes);
  }

 private:
  template <bool gathers>
  void walk(std::byte* stream, std::int64_t bytes) {
    remaining_ -= bytes;
    // Blocked layouts have short runs, which a copy of a known size moves in one instruction.
    switch (within_run_ == 0 && bytes % pattern_.run_ == 0 ? pattern_.run_ : 0) {
      case 4:
        return walk_runs<gathers, 4>(stream, bytes);
      case 8:
        return walk_runs<gathers, 8>(stream, bytes);
      case 16:
        return walk_runs<gathers, 16>(stream, bytes);
      default:
        return walk_runs<gathers, 0>(stream, bytes);
    }
  }

  template <bool gathers, std::int64_t fixed_run>
  void walk_runs(std::byte* stream, std::int64_t bytes) {
    for (const std::byte* end = stream + bytes; stream != end;) {
      const std::int64_t step = fixed_run ? fixed_run : std::min(pattern_.run_ - within_run_, end - stream);
      std::byte* memory = run_start_ + (fixed_run ? 0 : within_run_);
      std::memcpy(gathers ? stream : memory, gathers ? memory : stream, step);
      stream += step;
      if (fixed_run || (within_run_ += step) == pattern_.run_) next_run();
    }
  }

  void next_run() {
    within_run_ = 0;
    for (int level = 0; level < pattern_.count_; ++level) {
      const Pattern::Loop& loop = pattern_.loops_[level];
      if (++indices_[level] < loop.size) {
        run_start_ += loop.stride;
        return;
      }
      run_start_ -= (loop.size - 1) * loop.stride;
      indices_[level] = 0;
    }
  }

  Pattern pattern_;
  std::byte* run_start_ = nullptr;
  std::int64_t within_run_ = 0, remaining_ = 0;
  std::array<std::int64_t, Pattern::max_dimensions> indices_{};
};

}  // namespace anytile::npu
