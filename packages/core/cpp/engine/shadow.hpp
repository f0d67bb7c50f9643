// What lies behind a `Shadow`.
//
// Bytes that have had the same accesses share one `History`, and a shadow holds only its number: one for each
// line of 64 bytes, or one for each byte of a line whose bytes differ. An access turns each history that it
// meets into another, and remembers that it did, so a loop over an array checks and allocates once.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "anytile/checks.hpp"

namespace anytile::sim {

struct Access {
  const Strand* by = nullptr;
  std::uint32_t tick = 0;
  Site site;
};

struct History {
  static constexpr Taint never_written = ~Taint{0};

  Access write;
  std::vector<Access> reads;  // since the write; none of them is known to follow another
  Taint taint = never_written;
};

class Histories {
 public:
  using Number = std::uint32_t;  // 0 is that of a byte which nothing has touched

  struct Step {
    enum Kind : std::uint32_t { read, write, retaint };

    Number from;
    Kind kind;
    Taint taint;
    std::uint32_t tick;
    const Strand* by;
    const char* file;
    int line;

    bool operator==(const Step&) const = default;
  };

  const History& operator[](Number number) const { return all_[number]; }

  // The history after `step`. `make` gives it, unless that step was taken lately.
  Number after(const Step& step, auto make);
  // Drops the histories that no byte has, if there may be many. The others get new numbers.
  void tidy();

  std::map<std::tuple<const char*, const char*, const char*, int>, Taint> taints;
  std::vector<const char*> explanations{""};

 private:
  std::vector<History> all_{1};
  std::vector<std::pair<Step, Number>> recent_;
  std::size_t tidy_at_ = 0;
};

struct ShadowState : Shadow {
  static constexpr std::size_t line_bytes = 64, lines_a_page = 1024;
  static constexpr Histories::Number split = 1u << 31;  // the rest of the word is a position in `split_lines`

  ShadowState(const char* name, std::size_t bytes);

  // Calls `change(history, offset)` for each run of bytes that share one, and gives them what it returns.
  void update(std::size_t offset, std::size_t bytes, auto change);
  // The history at `offset`, and how many of the next `bytes` share it.
  std::pair<Histories::Number, std::size_t> run_at(std::size_t offset, std::size_t bytes) const;
  void retaint(std::size_t offset, std::size_t bytes, Taint taint);
  Histories::Number access(Histories::Number before, Histories::Step::Kind kind, Strand& by, Site site,
                           Taint taint, std::size_t offset);
  static bool is_latest(const Access& access, const Strand& by) {
    return access.by == &by && access.tick == by.tick_;
  }
  void check_order(const Access& earlier, bool was_write, const Strand& by, bool is_write, Site site,
                   std::size_t offset);

  const char* label;
  std::vector<std::vector<Histories::Number>> pages;  // empty until touched
  std::deque<std::array<Histories::Number, line_bytes>> split_lines;
  std::vector<Histories::Number> spare_lines;
};

}  // namespace anytile::sim
