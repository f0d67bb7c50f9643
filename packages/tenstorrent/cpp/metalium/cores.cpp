#include <tt-metalium/core_coord.hpp>

namespace tt::tt_metal {

CoreRange::CoreRange(const CoreCoord& start, const CoreCoord& end) : start_coord(start), end_coord(end) {
  TT_FATAL(start.x <= end.x && start.y <= end.y,
           "a CoreRange runs from its low corner to its high one, got {}", str());
}

std::optional<CoreRange> CoreRange::intersection(const CoreRange& other) const {
  const CoreCoord low{std::max(start_coord.x, other.start_coord.x),
                      std::max(start_coord.y, other.start_coord.y)};
  const CoreCoord high{std::min(end_coord.x, other.end_coord.x), std::min(end_coord.y, other.end_coord.y)};
  if (low.x > high.x || low.y > high.y) return std::nullopt;
  return CoreRange(low, high);
}

CoreRangeSet::CoreRangeSet(std::span<const CoreRange> ranges) {
  for (const CoreRange& range : ranges) {
    for (const CoreRange& earlier : ranges_)
      TT_FATAL(!range.intersects(earlier), "the ranges of a CoreRangeSet must not overlap, but {} and {} do",
               earlier, range);
    ranges_.push_back(range);
  }
}

// Runs along each row, joined with equal runs in the rows below.
CoreRangeSet::CoreRangeSet(std::span<const CoreCoord> cores) {
  std::set<std::pair<std::size_t, std::size_t>> left;
  for (const CoreCoord& core : cores) left.emplace(core.y, core.x);
  while (!left.empty()) {
    const auto [y, first] = *left.begin();
    std::size_t end = first;
    while (left.erase({y, end})) ++end;
    const auto above = std::ranges::find_if(ranges_, [&, y = y, first = first](const CoreRange& range) {
      return range.start_coord.x == first && range.end_coord == CoreCoord{end - 1, y - 1};
    });
    if (above == ranges_.end()) {
      ranges_.emplace_back(CoreCoord{first, y}, CoreCoord{end - 1, y});
    } else {
      above->end_coord.y = y;
    }
  }
}

uint32_t CoreRangeSet::num_cores() const { return corerange_to_cores(*this).size(); }

bool CoreRangeSet::contains(const CoreCoord& core) const {
  return std::ranges::any_of(ranges_, [&](const CoreRange& range) { return range.contains(core); });
}

CoreRange CoreRangeSet::bounding_box() const {
  TT_FATAL(!empty(), "an empty CoreRangeSet has no bounding box");
  auto [low, high] = ranges_[0];
  for (const auto& [start, end] : ranges_) {
    low = {std::min(low.x, start.x), std::min(low.y, start.y)};
    high = {std::max(high.x, end.x), std::max(high.y, end.y)};
  }
  return {low, high};
}

CoreRangeSet CoreRangeSet::merge(const CoreRangeSet& other) const {
  std::vector cores = corerange_to_cores(*this);
  for (const CoreCoord& core : corerange_to_cores(other)) cores.push_back(core);
  return std::span<const CoreCoord>(cores);
}

CoreRangeSet CoreRangeSet::subtract(const CoreRangeSet& other) const {
  std::vector cores = corerange_to_cores(*this);
  std::erase_if(cores, [&](const CoreCoord& core) { return other.contains(core); });
  return std::span<const CoreCoord>(cores);
}

std::string CoreRangeSet::str() const {
  std::string text;
  for (const CoreRange& range : ranges_) text += (text.empty() ? "" : ", ") + range.str();
  return fmt::format("{{{}}}", text);
}

std::vector<CoreCoord> corerange_to_cores(const CoreRangeSet& set, std::optional<uint32_t> most,
                                          bool row_wise) {
  std::vector<CoreCoord> cores;
  for (const CoreRange& range : set.ranges()) {
    const std::size_t first = cores.size();
    for (const CoreCoord& core : range) cores.push_back(core);
    if (!row_wise) std::sort(cores.begin() + first, cores.end());
  }
  if (most && *most < cores.size()) cores.resize(*most);
  return cores;
}

std::vector<CoreCoord> grid_to_cores(uint32_t count, uint32_t columns, uint32_t rows, bool row_wise) {
  return corerange_to_cores(num_cores_to_corerangeset(count, {columns, rows}, row_wise), count, row_wise);
}

std::vector<CoreCoord> grid_to_cores(CoreCoord start, CoreCoord end, bool row_wise) {
  return corerange_to_cores(CoreRange(start, end), std::nullopt, row_wise);
}

CoreRangeSet num_cores_to_corerangeset(uint32_t count, CoreCoord grid, bool row_wise) {
  return num_cores_to_corerangeset({0, 0}, count, grid, row_wise);
}

// The rest of the first line, then whole lines, then the start of the last.
CoreRangeSet num_cores_to_corerangeset(CoreCoord start, uint32_t count, CoreCoord grid, bool row_wise) {
  const std::size_t line = row_wise ? grid.x : grid.y;
  const auto core = [&](std::size_t n) {
    return row_wise ? CoreCoord{n % line, n / line} : CoreCoord{n / line, n % line};
  };
  std::size_t next = row_wise ? start.y * line + start.x : start.x * line + start.y;
  const std::size_t end = next + count;
  TT_FATAL(end <= grid.x * grid.y, "a grid of {} x {} does not have {} cores from {} on", grid.x, grid.y,
           count, start);
  std::vector<CoreRange> ranges;
  for (std::size_t stop : {std::min(round_up(next, line), end), round_down(end, line), end}) {
    if (stop > next) ranges.emplace_back(core(std::exchange(next, stop)), core(stop - 1));
  }
  return ranges;
}

std::tuple<uint32_t, CoreRangeSet, CoreRangeSet, CoreRangeSet, uint32_t, uint32_t> split_work_to_cores(
    CoreCoord grid, uint32_t units, bool row_wise) {
  if (units == 0) return {};
  const uint32_t cores = std::min<std::size_t>(units, grid.x * grid.y), share = units / cores,
                 busier = units % cores;
  const CoreRangeSet all = num_cores_to_corerangeset(cores, grid, row_wise);
  if (busier == 0) return {cores, all, all, {}, share, 0};
  const CoreCoord next = corerange_to_cores(all, std::nullopt, row_wise)[busier];
  return {cores,
          all,
          num_cores_to_corerangeset(busier, grid, row_wise),
          num_cores_to_corerangeset(next, cores - busier, grid, row_wise),
          share + 1,
          share};
}

}  // namespace tt::tt_metal
