// The kernels of the NPU's replays. Each has the vector widths, loops and hints of the one that was measured.
#include <aie_kernel_utils.h>

#include <aie_api/aie.hpp>

#ifdef SCALE
extern "C" void scale_scalars(const int16* in, int16* out, int32 factor, int32 count) {
  event0();
  for (int i = 0; i < count; ++i) out[i] = in[i] * factor;
  event1();
}

extern "C" void scale_vectors(const int16* in, int16* out, int32 factor, int32 count) {
  event0();
  for (int i = 0; i < count; i += 32) {
    aie::store_v(out + i, aie::mul(aie::load_v<32>(in + i), int16(factor)).to_vector<int16>());
  }
  event1();
}

extern "C" void scale_pipelined(const int16* in, int16* out, int32 factor, int32 count) {
  event0();
  AIE_PREPARE_FOR_PIPELINING
  for (int i = 0; i < count; i += 32) {
    aie::store_v(out + i, aie::mul(aie::load_v<32>(in + i), int16(factor)).to_vector<int16>());
  }
  event1();
}
#endif

#ifdef STREAMING
extern "C" void add_pipelined(const bfloat16* a, const bfloat16* b, bfloat16* sum, int32 count) {
  AIE_PREPARE_FOR_PIPELINING
  for (int i = 0; i < count; i += 32) {
    aie::store_v(sum + i, aie::add(aie::load_v<32>(a + i), aie::load_v<32>(b + i)));
  }
}

// AIR writes this loop itself, and gives it no hint.
extern "C" void add_plainly(const bfloat16* a, const bfloat16* b, bfloat16* sum, int32 count) {
  for (int i = 0; i < count; i += 16) {
    aie::store_v(sum + i, aie::add(aie::load_v<16>(a + i), aie::load_v<16>(b + i)));
  }
}

extern "C" void dot(const bfloat16* row, const bfloat16* x, bfloat16* y, int32 place, int32 count) {
  auto sums = aie::zeros<accfloat, 64>();
  AIE_LOOP_MIN_ITERATION_COUNT(2)
  for (int i = 0; i < count; i += 64) sums = aie::mac(sums, aie::load_v<64>(row + i), aie::load_v<64>(x + i));
  y[place] = aie::reduce_add(sums.to_vector<float>());
}
#endif

#ifdef TILE_M
constexpr int side = __AIE_ARCH__ == 20 && sizeof(FACTOR) == 2 ? 4 : 2;  // of the sums kept in registers

// The matrices are in blocks of R x 8, 8 x T and R x T. One that is turned is column-major, blocks and all.
template <bool turns_b, bool turns_c, class Sum>
void add_product(const FACTOR* a, const FACTOR* b, Sum* c) {
  constexpr int rows = TILE_M / R, inner = TILE_K / 8, columns = TILE_N / T;
  AIE_PREPARE_FOR_PIPELINING
  for (int row = 0; row < rows; row += side) {
    for (int column = 0; column < columns; column += side) {
      aie::mmul<R, 8, T, FACTOR, FACTOR> sums[side * side];
      Sum* const corner = c + (turns_c ? column * rows + row : row * columns + column) * R * T;
      constexpr int down = (turns_c ? 1 : columns) * R * T, across = (turns_c ? rows : 1) * R * T;
      AIE_LOOP_UNROLL_FULL
      for (int n = 0; n < side * side; ++n) {
        auto block = aie::load_v<R * T>(corner + n / side * down + n % side * across);
        if constexpr (turns_c) block = aie::transpose(block, T, R);
        sums[n] = block;
      }
      for (int k = 0; k < inner; ++k) {
        aie::vector<FACTOR, 8 * T> right[side];
        AIE_LOOP_UNROLL_FULL
        for (int j = 0; j < side; ++j) {
          right[j] =
              aie::load_v<8 * T>(b + (turns_b ? (column + j) * inner + k : k * columns + column + j) * 8 * T);
          if constexpr (turns_b) right[j] = aie::transpose(right[j], T, 8);
        }
        AIE_LOOP_UNROLL_FULL
        for (int i = 0; i < side; ++i) {
          const auto left = aie::load_v<R * 8>(a + ((row + i) * inner + k) * R * 8);
          AIE_LOOP_UNROLL_FULL
          for (int j = 0; j < side; ++j) sums[i * side + j].mac(left, right[j]);
        }
      }
      AIE_LOOP_UNROLL_FULL
      for (int n = 0; n < side * side; ++n) {
        auto block = sums[n].template to_vector<Sum>();
        if constexpr (turns_c) block = aie::transpose(block, R, T);
        aie::store_v(corner + n / side * down + n % side * across, block);
      }
    }
  }
}

extern "C" void clear(SUM* c) {
  constexpr int lanes = 64 / sizeof(SUM);
  for (int i = 0; i < TILE_M * TILE_N; i += lanes) aie::store_v(c + i, aie::zeros<SUM, lanes>());
}

extern "C" void multiply(const FACTOR* a, const FACTOR* b, SUM* c) { add_product<TURNS_B, TURNS_C>(a, b, c); }

extern "C" void multiply_afresh(const FACTOR* a, const FACTOR* b, SUM* c) {
  clear(c);
  event0();
  multiply(a, b, c);
  event1();
}

extern "C" void narrow(const float* sums, bfloat16* c) {
  for (int i = 0; i < TILE_M * TILE_N; i += 16) {
    aie::store_v(c + i, aie::accum<accfloat, 16>(aie::load_v<16>(sums + i)).to_vector<bfloat16>());
  }
}
#endif

#ifdef ATTENTION
// Causal, on blocks of 64 queries and 64 keys. `round` and `pipeline` give the block of queries.
constexpr int width = 64, pipelines = 8;
using Row = aie::vector<bfloat16, width>;

struct Running {
  bfloat16 greatest[width], next_greatest[width], total[width], correction[width];
};

extern "C" void score(const bfloat16* q, const bfloat16* k, bfloat16* s, int32 round, int32 pipeline,
                      int32 keys) {
  aie::set_rounding(aie::rounding_mode::conv_even);
  clear(s);
  if (keys <= round * pipelines + pipeline) add_product<true, false>(q, k, s);
}

static void weigh_row(const bfloat16* s, bfloat16* p, Running& running, int row, int count) {
  const Row scale = aie::broadcast<bfloat16, width>(0.125f * 1.442695f);
  float greatest = running.greatest[row];
  for (int i = 0; i < count; i += width) {
    const float here = aie::reduce_max(aie::mul(aie::load_v<width>(s + i), scale).to_vector<bfloat16>());
    if (here > greatest) greatest = here;
  }
  running.next_greatest[row] = greatest;
  auto total = aie::zeros<accfloat, width>();
  for (int i = 0; i < count; i += width) {
    const auto centred =
        aie::sub(aie::mul(aie::load_v<width>(s + i), scale), aie::broadcast<bfloat16, width>(greatest));
    const Row weights = aie::exp2<bfloat16>(centred.to_vector<float>());
    total = aie::add(total, weights);
    aie::store_v(p + i, weights);
  }
  running.correction[row] = aie::reduce_add(total.to_vector<float>());
}

extern "C" void weigh(bfloat16* s, bfloat16* p, bfloat16* state, bfloat16* handed, int32 round,
                      int32 pipeline, int32 keys) {
  aie::set_rounding(aie::rounding_mode::conv_even);
  Running& running = *reinterpret_cast<Running*>(state);
  const int queries = round * pipelines + pipeline;
  constexpr float hidden = -1e30f;
  if (keys == 0) {
    aie::store_v(running.greatest, aie::broadcast<bfloat16, width>(hidden));
    aie::store_v(running.total, aie::zeros<bfloat16, width>());
  }
  if (keys > queries) {
    clear(p);
  } else {
    for (int row = 0; keys == queries && row < width; ++row) {
      for (int column = row + 1; column < width; ++column) s[row * width + column] = hidden;
    }
    for (int row = 0; row < width; ++row) weigh_row(s + row * width, p + row * width, running, row, width);
    const Row greatest = aie::load_v<width>(running.next_greatest);
    const aie::accum<accfloat, width> fall(aie::sub(aie::load_v<width>(running.greatest), greatest));
    const Row correction = aie::exp2<bfloat16>(fall.to_vector<float>());
    const auto total = aie::add(aie::mul(correction, aie::load_v<width>(running.total)),
                                aie::load_v<width>(running.correction));
    aie::store_v(running.total, total.to_vector<bfloat16>());
    aie::store_v(running.correction, correction);
    aie::store_v(running.greatest, greatest);
  }
  AIE_PREPARE_FOR_PIPELINING
  for (int i = 0; i < 4 * width; i += width) aie::store_v(handed + i, aie::load_v<width>(state + i));
}

// The result is in blocks of 8 x 8, so a row has eight lanes in each.
static void scale_rows(bfloat16* o, const bfloat16* factors) {
  for (int row = 0; row < width; ++row) {
    const auto factor = aie::broadcast<bfloat16, 8>(factors[row]);
    bfloat16* const first = o + row / 8 * 8 * width + row % 8 * 8;
    for (int i = 0; i < 8 * width; i += 64) {
      aie::store_v(first + i, aie::mul(aie::load_v<8>(first + i), factor).to_vector<bfloat16>());
    }
  }
}

extern "C" void gather(const bfloat16* p, const bfloat16* v, bfloat16* handed, bfloat16* o, int32 round,
                       int32 pipeline, int32 keys) {
  aie::set_rounding(aie::rounding_mode::conv_even);
  Running& running = *reinterpret_cast<Running*>(handed);
  const int queries = round * pipelines + pipeline;
  if (keys > queries) return;
  keys == 0 ? clear(o) : scale_rows(o, running.correction);
  add_product<false, false>(p, v, o);
  if (keys < queries) return;
  aie::store_v(running.total, aie::inv(aie::load_v<width>(running.total)));
  scale_rows(o, running.total);
}
#endif
