// Attention, with a running maximum and total, so that only a few scores exist at a time.
//
// Each query has a lane. Scores and sums are then panels, which both products make with the matmul's inner
// loop, and the softmax never crosses lanes. A task has several panels of queries, which share each chunk of
// keys and values once that is widened.
#pragma once

#include "lone_query.hpp"
#include "masks.hpp"

namespace anytile::cpu {

template <class Element, class MaskElement, class Result, bool is_causal>
class Attention {
 public:
  Attention(const Launch& launch, Size place, Size first_row, Size rows)
      : launch_(launch), space_(launch, 1), place_(place), first_row_(first_row), rows_(rows) {}

  void run() {
    const Size panels = divide_up(rows_, block_size), each = width_ + value_width_ + 2;
    const Size widened = chunk * (width_ + value_width_) / block_size;
    const Scratch<Pair> scratch(launch_, panels * each + chunk + widened);
    if (!scratch.data()) return;
    scores_ = scratch.data() + panels * each;
    keys_ = reinterpret_cast<float*>(scores_ + chunk);
    values_ = keys_ + chunk * width_;
    __builtin_memset(scores_, 0, (chunk + widened) * sizeof(Pair));
    const auto panel = [&](Size number) {
      Pair* const start = scratch.data() + number * each;
      const Size row = first_row_ + number * block_size;
      return Panel{row,
                   smaller(block_size, first_row_ + rows_ - row),
                   start,
                   start + width_,
                   start[each - 2],
                   start[each - 1]};
    };

    for (Size number = 0; number < panels; ++number) begin(panel(number));
    const Int64 keys = keys_seen(first_row_ + rows_ - 1);
    for (Int64 first = 0; first < keys && !launch_.pool->stopped(); first += chunk) {
      widen(key_array, width_axis, first, smaller(chunk, keys - first), keys_, width_);
      widen(value_array, value_width_axis, first, smaller(chunk, keys - first), values_, value_width_);
      for (Size number = 0; number < panels; ++number) attend(panel(number), first);
    }
    for (Size number = 0; number < panels; ++number) finish(panel(number));
  }

  // For its one row.
  void run_alone() const {
    using Query = LoneQuery<Element>;
    const auto rows = [&](int array, int axis) {
      return Rows<Element>{space_.at<const Element>(array, place_), space_.stride(array, key_axis),
                           space_.size(axis)};
    };
    const Rows keys = rows(key_array, width_axis), values = rows(value_array, value_width_axis);
    const Scratch<Pair> scratch(launch_, Query::scratch_pairs(keys.width, values.width));
    if (!scratch.data()) return;
    Query query(row_of<const Element>(query_array, first_row_), launch_.scalar<float>(0), keys, values,
                scratch.data());
    for (Int64 first = 0, end = keys_seen(first_row_); first < end; first += Query::chunk) {
      if (first && launch_.pool->stopped()) return;
      const Size count = unmasked(first_row_, first, smaller(Query::chunk, end - first));
      if constexpr (has_mask) {
        const MaskElement* const mask = row_of<const MaskElement>(mask_array, first_row_);
        const Int64 step = space_.stride(mask_array, key_axis);
        if (count)
          query.attend(first, count,
                       [=](Int64 key, float score) { return masked(score, mask + key * step); });
      } else {
        query.attend(first, count, [](Size, float score) { return score; });
      }
    }
    query.finish(row_of<Result>(result_array, first_row_), space_.stride(result_array, value_width_axis));
  }

  // Whether its rows would leave most lanes of a panel idle, and can run alone.
  static bool suits_lone_rows(const Space<5>& space) {
    return space.size(head_axis) * space.size(query_axis) <= block_size / 2 &&
           space.stride(query_array, width_axis) == 1 && space.stride(key_array, width_axis) == 1 &&
           space.stride(value_array, value_width_axis) == 1;
  }

 private:
  static constexpr bool has_mask = !__is_same(MaskElement, void);
  enum { query_array, key_array, value_array, mask_array, result_array = 3 + has_mask };
  enum { head_axis, query_axis, key_axis, width_axis, value_width_axis };
  static constexpr Size chunk = 96, short_rows = strip_rows / 3;

  // A row is a query of one of the heads that share these keys. Those of one position are neighbours.
  struct Panel {
    Size first_row, rows;
    Pair *queries, *sums;
    Pair &peak, &total;
  };

  template <class T>
  T* row_of(int array, Size row) const {
    const Int64 head = row % heads_, query = row / heads_;
    return space_.at<T>(array, place_) + head * space_.stride(array, head_axis) +
           query * space_.stride(array, query_axis);
  }

  Int64 keys_seen(Size row) const {
    const Int64 keys = space_.size(key_axis);
    return is_causal ? Int64(row / heads_) + 1 + keys - Int64(space_.size(query_axis)) : keys;
  }

  bool shares_mask([[maybe_unused]] Size row, [[maybe_unused]] Size other) const {
    if constexpr (has_mask)
      return row_of<const MaskElement>(mask_array, row) == row_of<const MaskElement>(mask_array, other);
    return true;
  }

  // How many of these keys are left without the last ones that a row's mask hides, as it does most of a
  // cache.
  Size unmasked([[maybe_unused]] Size row, [[maybe_unused]] Int64 first, Size count) const {
    if constexpr (has_mask) {
      const Int64 step = space_.stride(mask_array, key_axis);
      const MaskElement* const mask = row_of<const MaskElement>(mask_array, row) + first * step;
      while (count && is_hidden(mask + Int64(count - 1) * step)) --count;
    }
    return count;
  }

  void widen(int array, int axis, Int64 first, Size count, float* to, Size pitch) const {
    const Element* from = space_.at<const Element>(array, place_);
    const Int64 stride = space_.stride(array, key_axis), step = space_.stride(array, axis);
    for (Size key = 0; key < count; ++key) {
      copy(from + (first + Int64(key)) * stride, step, to + key * pitch, 1, space_.size(axis));
    }
  }

  void begin(const Panel& panel) const {
    for (Size lane = 0; lane < panel.rows; ++lane) {
      copy(row_of<const Element>(query_array, panel.first_row + lane), space_.stride(query_array, width_axis),
           keys_ + lane * width_, 1, space_.size(width_axis));
    }
    transpose_into_panel(keys_, width_, panel.rows, width_, panel.queries);
    const float scale = launch_.scalar<float>(0);
    for (Size k = 0; k < width_; ++k)
      panel.queries[k] = {panel.queries[k][0] * scale, panel.queries[k][1] * scale};
    __builtin_memset(panel.sums, 0, value_width_ * sizeof(Pair));
    // It is finite, so that a row whose keys are all masked subtracts no infinities.
    panel.peak = {splat(-__FLT_MAX__), splat(-__FLT_MAX__)};
    panel.total = {};
  }

  // Calls `multiply<rows>(first)` on strips that cover `count` rows, and a few more at most.
  static void in_strips(Size count, const auto& multiply) {
    Size first = 0;
    for (; first + 2 * short_rows < count; first += strip_rows)
      multiply.template operator()<strip_rows>(first);
    if (first < count) multiply.template operator()<2 * short_rows>(first);
  }

  void attend(const Panel& panel, Int64 first) const {
    const Int64 seen = keys_seen(panel.first_row + panel.rows - 1) - first;
    if (seen <= 0) return;
    const Size most = smaller(chunk, seen), width = space_.size(width_axis);
    Size count = 0;
    for (Size lane = panel.rows; lane-- && count < most;) {
      const Size row = panel.first_row + lane;
      if (lane + 1 == panel.rows || !shares_mask(row, row + 1))
        count += unmasked(row, first + count, most - count);
    }
    if (!count) return;
    Pair* const scores = scores_;
    in_strips(count, [&]<Size rows>(Size key) __attribute__((noinline)) {
      multiply_strip<rows>(keys_ + key * width_, width_, 1, panel.queries, width,
                           [&](Size row, Pair dots) ANYTILE_BODY { scores[key + row] = dots; });
    });
    hide(panel, first, count);

    Pair fade;
    for (int half = 0; half < 2; ++half) {
      Floats peak = panel.peak[half], other = peak, total{};
      for (Size key = 0; key < count; key += 2) {
        peak = at_least(peak, scores[key][half]);
        other = at_least(other, scores[smaller(key + 1, count - 1)][half]);
      }
      peak = at_least(peak, other);
#pragma GCC unroll 2
      for (Size key = 0; key < count; ++key)
        total += scores[key][half] = exp_nonpositive(scores[key][half] - peak);
      fade[half] = exp_nonpositive(panel.peak[half] - peak);
      panel.total[half] = multiply_add(panel.total[half], fade[half], total);
      panel.peak[half] = peak;
    }

    in_strips(space_.size(value_width_axis), [&]<Size rows>(Size column) __attribute__((noinline)) {
      Pair* const sums = panel.sums + column;
      multiply_strip<rows>(values_ + column, 1, value_width_, scores, count,
                           [&](Size row, Pair more) ANYTILE_BODY {
                             sums[row] = {multiply_add(sums[row][0], fade[0], more[0]),
                                          multiply_add(sums[row][1], fade[1], more[1])};
                           });
    });
  }

  void hide(const Panel& panel, Int64 first, Size count) const {
    float* const scores = reinterpret_cast<float*>(scores_);
    if constexpr (has_mask) {
      const Int64 step = space_.stride(mask_array, key_axis);
      // The lanes that share a row of the mask take it together.
      for (Size lane = 0, end; lane < panel.rows; lane = end) {
        const Size row = panel.first_row + lane;
        for (end = lane + 1; end < panel.rows && shares_mask(row, panel.first_row + end);) ++end;
        const MaskElement* const mask = row_of<const MaskElement>(mask_array, row) + first * step;
        if (is_neutral(mask, step, count)) continue;
        for (Size half = lane / lanes; half * lanes < end; ++half) {
          const Ints numbers = lane_numbers() + int(half * lanes);
          const Mask is_own = (numbers >= int(lane)) & (numbers < int(end));
          for (Int64 key = 0; key < Int64(count); ++key) {
            Floats& score = scores_[key][half];
            score = is_own ? masked(score, mask + key * step) : score;
          }
        }
      }
    }
    if (keys_seen(panel.first_row) >= first + Int64(count)) return;
    for (Size lane = 0; lane < panel.rows; ++lane) {
      const Int64 seen = keys_seen(panel.first_row + lane) - first;
      for (Size key = seen > 0 ? seen : 0; key < count; ++key) scores[key * block_size + lane] = -infinity;
    }
  }

  void finish(const Panel& panel) const {
    const Int64 step = space_.stride(result_array, value_width_axis);
    const Size count = space_.size(value_width_axis);
    for_each_block(0, count, [&](Block block) {
      Pair rows[block_size];
      transpose_into_panel(reinterpret_cast<const float*>(panel.sums + block.offset), block_size, block.count,
                           block_size, rows);
      for (Size lane = 0; lane < panel.rows; ++lane) {
        const float total = panel.total[lane / lanes][lane % lanes], weight = total == 0 ? 0 : 1 / total;
        store(block, row_of<Result>(result_array, panel.first_row + lane), step,
              {rows[lane][0] * weight, rows[lane][1] * weight});
      }
    });
  }

  const Launch& launch_;
  const Space<5> space_;
  const Size place_, first_row_, rows_, heads_ = space_.size(head_axis);
  // With room for a last strip that runs over.
  const Size width_ = round_up(space_.size(width_axis), block_size);
  const Size value_width_ = round_up(space_.size(value_width_axis) + 2 * short_rows, block_size);
  Pair* scores_ = nullptr;
  float *keys_ = nullptr, *values_ = nullptr;
};

template <class Element, class MaskElement, class Result, bool is_causal>
void attention(const Launch& launch) {
  const Space<5> space(launch, 1);
  const Size places = space.places(), rows = space.size(0) * space.size(1);
  using Task = Attention<Element, MaskElement, Result, is_causal>;
  if (Task::suits_lone_rows(space)) {
    return launch.pool->for_each(places * rows,
                                 [&](Size task) { Task(launch, task / rows, task % rows, 1).run_alone(); });
  }
  const Size share = divide_up(rows, divide_up(4 * launch.pool->threads(), places));
  const Size height = smaller(256, round_up(share, block_size)), down = divide_up(rows, height);
  launch.pool->for_each(places * down, [&](Size task) {
    const Size first = (down - 1 - task % down) * height;  // causal rows that come later take longer
    Task(launch, task / down, first, smaller(height, rows - first)).run();
  });
}

}  // namespace anytile::cpu
