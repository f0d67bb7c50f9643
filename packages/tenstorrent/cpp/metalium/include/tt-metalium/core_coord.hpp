// Cores, rectangles and sets of them, and the ways to share work out among them.
#pragma once

#include <tt-metalium/base_types.hpp>

struct tt_xy_pair {
  std::size_t x = 0, y = 0;

  constexpr tt_xy_pair() = default;
  constexpr tt_xy_pair(std::size_t column, std::size_t row) : x(column), y(row) {}

  std::string str() const { return fmt::format("(x={},y={})", x, y); }
  auto operator<=>(const tt_xy_pair&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const tt_xy_pair& core) { return out << core.str(); }
};

template <>
struct std::hash<tt_xy_pair> {
  std::size_t operator()(const tt_xy_pair& core) const { return core.x << 16 ^ core.y; }
};

namespace tt::tt_metal {

using CoreCoord = tt_xy_pair;

// It includes both corners.
class CoreRange {
 public:
  CoreCoord start_coord, end_coord;

  CoreRange(const CoreCoord& core) : CoreRange(core, core) {}
  CoreRange(const CoreCoord& start, const CoreCoord& end);

  CoreCoord grid_size() const { return {end_coord.x - start_coord.x + 1, end_coord.y - start_coord.y + 1}; }
  std::size_t size() const { return grid_size().x * grid_size().y; }
  std::optional<CoreRange> intersection(const CoreRange&) const;
  bool intersects(const CoreRange& other) const { return intersection(other).has_value(); }
  bool contains(const CoreRange& other) const { return intersection(other) == other; }
  bool contains(const CoreCoord& core) const { return intersects(core); }
  std::string str() const { return fmt::format("[{} - {}]", start_coord, end_coord); }
  auto operator<=>(const CoreRange&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const CoreRange& range) { return out << range.str(); }

  // Row by row.
  struct CoreIterator {
    CoreCoord at;
    std::size_t left, right;

    CoreCoord& operator*() { return at; }
    CoreIterator& operator++() {
      at = at.x < right ? CoreCoord{at.x + 1, at.y} : CoreCoord{left, at.y + 1};
      return *this;
    }
    bool operator==(const CoreIterator&) const = default;
  };
  CoreIterator begin() const { return {start_coord, start_coord.x, end_coord.x}; }
  CoreIterator end() const { return {{start_coord.x, end_coord.y + 1}, start_coord.x, end_coord.x}; }
};

class CoreRangeSet {
 public:
  CoreRangeSet() = default;
  CoreRangeSet(const CoreRange& range) : ranges_{range} {}
  CoreRangeSet(std::span<const CoreRange> ranges);
  CoreRangeSet(std::span<const CoreCoord> cores);
  CoreRangeSet(const std::set<CoreRange>& ranges) : CoreRangeSet(std::vector(ranges.begin(), ranges.end())) {}
  CoreRangeSet(std::vector<CoreRange>&& ranges) : CoreRangeSet(std::span<const CoreRange>(ranges)) {}

  const std::vector<CoreRange>& ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  std::size_t size() const { return ranges_.size(); }
  uint32_t num_cores() const;
  bool contains(const CoreCoord&) const;
  bool contains(const CoreRangeSet& other) const { return other.subtract(*this).empty(); }
  bool intersects(const CoreRangeSet& other) const { return !intersection(other).empty(); }
  CoreRangeSet intersection(const CoreRangeSet& other) const { return subtract(subtract(other)); }
  CoreRange bounding_box() const;
  CoreRangeSet merge(const CoreRangeSet&) const;
  CoreRangeSet subtract(const CoreRangeSet&) const;
  std::string str() const;
  bool operator==(const CoreRangeSet&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const CoreRangeSet& set) { return out << set.str(); }

 private:
  std::vector<CoreRange> ranges_;
};

std::vector<CoreCoord> corerange_to_cores(const CoreRangeSet&, std::optional<uint32_t> most = std::nullopt,
                                          bool row_wise = false);
std::vector<CoreCoord> grid_to_cores(uint32_t count, uint32_t columns, uint32_t rows, bool row_wise = false);
std::vector<CoreCoord> grid_to_cores(CoreCoord start, CoreCoord end, bool row_wise = false);
CoreRangeSet num_cores_to_corerangeset(uint32_t count, CoreCoord grid, bool row_wise = false);
CoreRangeSet num_cores_to_corerangeset(CoreCoord start, uint32_t count, CoreCoord grid,
                                       bool row_wise = false);

// The number of cores, all of them, those with more work and those with less, and the units of each of those.
std::tuple<uint32_t, CoreRangeSet, CoreRangeSet, CoreRangeSet, uint32_t, uint32_t> split_work_to_cores(
    CoreCoord grid, uint32_t units, bool row_wise = false);

}  // namespace tt::tt_metal

using tt::tt_metal::CoreCoord;
using tt::tt_metal::CoreRange;
using tt::tt_metal::CoreRangeSet;
