// Top-k on the SFPU: a bitonic network down each column of two tiles, whose 64 places are their rows.
//
// It makes the exchanges that Metalium's routines make, so equal values end in the same order.
#include <algorithm>
#include <utility>

#include "compute.hpp"

namespace anytile::tensix {
namespace {

constexpr uint32_t places = 2 * tile_side;

// A tag makes the earlier of two equal values the one that is kept, whatever their sign.
constexpr uint32_t tag_for(uint32_t value, uint32_t rank, uint32_t mask, bool largest) {
  return largest == !(value & sign_bit) ? rank ^ mask : rank;
}

constexpr uint32_t without_minus_zero(uint32_t word) { return word == sign_bit ? 0 : word; }

ComputeUnit* sorter(Site site) {
  ComputeUnit* self = unit_on(math_thread, site);
  if (self && !self->sfpu_ready) fault(site, "calls top-k without its init; call topk_tile_init first");
  return self;
}

class SortingNetwork {
 public:
  SortingNetwork(ComputeUnit& unit, Site site, Sorting how) : unit_(unit), how_(how) {
    for (uint32_t tile = 0; tile < (how.has_indices ? 4 : 2); ++tile)
      tiles_[tile] = &unit.update_dst(site, how.dst + tile);
  }

  uint32_t& value(uint32_t place, uint32_t column) {
    return tiles_[place / tile_side]->at(place % tile_side, column);
  }

  // Where the chip ascends by inverting a descending comparison, it also exchanges equals.
  void order(uint32_t first, uint32_t second, bool ascending, bool inverted) {
    for (uint32_t column = 0; column < tile_side; ++column) {
      const auto a = key(first, column), b = key(second, column);
      if (!(ascending ? b < a || (inverted && a == b) : a < b)) continue;
      std::swap(value(first, column), value(second, column));
      if (how_.has_indices) std::swap(index(first, column), index(second, column));
    }
    unit_.spend(8);
  }

  // Sorts a bitonic run of `length`, by the steps whose distances have a bit in `distances`.
  void sort_run(uint32_t start, uint32_t length, bool ascending, uint32_t distances = ~0u) {
    for (uint32_t distance = length / 2; distance > 0; distance /= 2) {
      for (uint32_t step = 0; step < length && distances & distance; ++step) {
        if (!(step & distance))
          order(start + step, start + step + distance, ascending, length > 2 && distance < 16);
      }
    }
  }

  // Runs alternate in direction. Those shorter than 16 always start by descending.
  void sort_runs(uint32_t length, uint32_t pitch, uint32_t count, uint32_t distances = ~0u) {
    for (uint32_t run = 0; run < count; ++run)
      sort_run(run * pitch, length, (length >= 16 && how_.ascending) != (run % 2 == 1), distances);
  }

 private:
  uint32_t& index(uint32_t place, uint32_t column) { return value(places + place, column); }

  std::pair<int32_t, int32_t> key(uint32_t place, uint32_t column) {
    const int32_t tie = how_.ties == Sorting::as_they_fall ? 0 : rank(index(place, column));
    return {rank(value(place, column)), how_.ties == Sorting::lower_index_is_greater ? ~tie : tie};
  }

  ComputeUnit& unit_;
  Sorting how_;
  Tile* tiles_[4] = {};
};

void check_k(Site site, uint32_t round, uint32_t k) {
  if (k < 4 || !std::has_single_bit(k) || round > 20)
    fault(site, "calls top-k with k = %u in round %u; k must be a power of two, and at least 4", k, round);
}

}  // namespace

void sort_phases(Site site, Sorting how, int first_phase, int last_phase, int first_step, int last_step) {
  ComputeUnit* self = sorter(site);
  if (!self) return;
  SortingNetwork network(*self, site, how);
  // A phase by itself takes only the long steps that it is asked for.
  uint32_t distances = first_phase == last_phase ? 15 : ~0u;
  for (int step : {5, 6}) distances |= (first_step >= step && step > last_step) << (step - 1);
  for (int phase = std::max(first_phase, 0); phase <= last_phase; ++phase) {
    const uint32_t length = 2 << std::min(phase, 5);
    network.sort_runs(length, length, places / length, distances);
  }
}

void merge_sorted(Site site, Sorting how, uint32_t round, uint32_t k, uint32_t tag_bits) {
  ComputeUnit* self = sorter(site);
  if (!self) return;
  check_k(site, round, k);
  SortingNetwork network(*self, site, how);
  const uint32_t length = std::min(k, tile_side), distance = std::min(length << round, tile_side);
  const uint32_t mask = (1u << tag_bits) - 1;
  for (uint32_t start = 0; start < places; start += 2 * distance) {
    for (uint32_t step = 0; step < length; ++step) {
      const uint32_t first = start + step, second = first + distance;
      for (uint32_t column = 0; tag_bits && column < tile_side; ++column) {
        for (const auto& [place, position] : {std::pair{first, step}, {second, step ^ (2 * k - 1)}}) {
          uint32_t& word = network.value(place, column);
          word = (word & ~mask) | tag_for(word, position, mask, !how.ascending);
        }
      }
      network.order(first, second, how.ascending, false);
    }
  }
}

void rebuild_sorted(Site site, Sorting how, uint32_t round, uint32_t k, uint32_t log_k, bool skips_second) {
  ComputeUnit* self = sorter(site);
  if (!self || log_k < 2) return;
  check_k(site, round, k);
  const uint32_t length = 1 << std::min(log_k, 6u);
  const uint32_t pitch = std::max(length, std::min(k << std::min(round + 1, 5u), tile_side));
  // The chip takes 16 places at a time, and all 64 of longer runs.
  const uint32_t taken =
      length > 16 ? places : std::max(std::max(places >> (round + 1), 2 * k) >> skips_second, 16u);
  SortingNetwork(*self, site, how).sort_runs(length, pitch, std::min(taken / length, places / pitch));
}

void change_keys(Site site, KeyChange change) {
  ComputeUnit* self = unit_on(math_thread, site);
  if (!self) return;
  const uint32_t mask = (1u << change.tag_bits) - 1;
  const bool with_indices = change.kind == KeyChange::fuse || change.kind == KeyChange::separate;
  for (uint32_t tile = 0; tile < change.tiles; ++tile) {
    Tile& values = self->update_dst(site, change.dst + tile);
    Tile& indices = with_indices ? self->update_dst(site, change.dst + tile + 2) : values;
    for (uint32_t word = 0; word < tile_elements; ++word) {
      const uint32_t row = word / tile_side, column = word % tile_side;
      uint32_t &value = values.at(row, column), &index = indices.at(row, column);
      switch (change.kind) {
        case KeyChange::fuse:
          value |= tag_for(value, index & mask, mask, change.largest);
          break;
        case KeyChange::separate:  // the index goes where the packer takes a UInt16 from
          index = tag_for(value, value & mask, mask, change.largest) << 16;
          value &= ~mask;
          break;
        case KeyChange::stamp:
          value = without_minus_zero(value & ~mask);
          value |= tag_for(value, change.first_rank + tile * tile_side + row, mask, change.largest);
          break;
          // clang-format off
        case KeyChange::strip: value &= ~mask; break;
        case KeyChange::drop_minus_zero: value = without_minus_zero(value); break;
        case KeyChange::raise_low_half: value <<= 16; break;
        case KeyChange::swap_halves: value = std::rotl(value, 16); break;
          // clang-format on
      }
    }
    self->calculate(8 * cost::sfpu_instruction);
  }
}

}  // namespace anytile::tensix
