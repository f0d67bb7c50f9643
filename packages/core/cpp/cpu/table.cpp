#include "table.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <numeric>
#include <vector>

#include "thread_pool.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace anytile::cpu {
namespace {

using std::uint16_t;

ANYTILE_INLINE void prefetch_ahead(const uint16_t* in, const uint16_t* out) {
  __builtin_prefetch(in + 1024);
  __builtin_prefetch(out + 1024);
}

void look_up_plainly(const uint16_t* values, const uint16_t* in, uint16_t* out, Size count) {
  for (; count >= 32; count -= 32, in += 32, out += 32) {
    prefetch_ahead(in, out);
    volatile uint16_t* const singly = out;  // assembling a vector to store would be slower
#pragma GCC unroll 16
    for (int i = 0; i < 32; i += 2) {
      std::uint32_t two;
      std::memcpy(&two, in + i, sizeof two);
      singly[i] = values[two & 0xffff];
      singly[i + 1] = values[two >> 16];
    }
  }
  for (Size i = 0; i < count; ++i) out[i] = values[in[i]];
}

#if defined(__x86_64__)
[[gnu::target("avx2")]] void look_up_avx2(const uint16_t* values, const uint16_t* in, uint16_t* out,
                                          Size count) {
  const int* base = reinterpret_cast<const int*>(values);
  Size i = 0;
  for (; i + 16 <= count; i += 16) {
    prefetch_ahead(in + i, out + i);
    const __m256i x = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in + i));
    const __m256i even = _mm256_i32gather_epi32(base, _mm256_and_si256(x, _mm256_set1_epi32(0xffff)), 2);
    const __m256i odd = _mm256_i32gather_epi32(base, _mm256_srli_epi32(x, 16), 2);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + i),
                        _mm256_blend_epi16(even, _mm256_slli_epi32(odd, 16), 0xaa));
  }
  look_up_plainly(values, in + i, out + i, count - i);
}

[[gnu::target("avx512bw")]] void look_up_avx512(const uint16_t* values, const uint16_t* in, uint16_t* out,
                                                Size count) {
  Size i = 0;
  for (; i + 32 <= count; i += 32) {
    prefetch_ahead(in + i, out + i);
    const auto x = __v16su(_mm512_loadu_si512(in + i));
    const auto even = __v16su(_mm512_mask_i32gather_epi32(__m512i{}, 0xffff, __m512i(x & 0xffff), values, 2));
    const auto odd = __v16su(_mm512_mask_i32gather_epi32(__m512i{}, 0xffff, __m512i(x >> 16), values, 2));
    _mm512_storeu_si512(out + i, __m512i((even & 0xffff) | odd << 16));
  }
  look_up_plainly(values, in + i, out + i, count - i);
}
#endif

}  // namespace

std::unique_ptr<Table> Table::if_faster(Entry kernel, const Launch& launch) {
  const auto compute = [&](const void* in, void* out, Size count) {
    const ThreadPool alone(1);
    void* const arrays[] = {const_cast<void*>(in), out};
    const Scalar columns{.integer = Int64(count)};
    const Size programs = divide_up(count, program_width);
    kernel({arrays, &columns, &programs, count, launch.cache_bytes, &alone, launch.allocator});
  };
  auto table = std::make_unique<Table>();
  std::iota(table->values_, table->values_ + (1 << 16), 0);
  compute(table->values_, table->values_, 1 << 16);

  std::vector<LookUp> rivals = {nullptr, look_up_plainly};  // null stands for the kernel
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) rivals.push_back(look_up_avx2);
  if (__builtin_cpu_supports("avx512bw")) rivals.push_back(look_up_avx512);
#endif
  const uint16_t* sample = launch.array<uint16_t>(0);
  std::vector<uint16_t> discarded(fewest_elements);
  auto record = std::chrono::steady_clock::duration::max();
  for (int round = 0; round < 12; ++round) {
    for (const LookUp rival : rivals) {
      const auto start = std::chrono::steady_clock::now();
      if (rival) {
        rival(table->values_, sample, discarded.data(), discarded.size());
      } else {
        compute(sample, discarded.data(), discarded.size());
      }
      if (const auto time = std::chrono::steady_clock::now() - start; time < record) {
        record = time;
        table->look_up_ = rival;
      }
    }
  }
  return table->look_up_ ? std::move(table) : nullptr;
}

void Table::run(const Launch& launch) const {
  constexpr Size grain = task_elements(8);
  const Size size = launch.elements;
  launch.pool->for_each(divide_up(size, grain), [&](Size task) {
    const Size start = task * grain;
    look_up_(values_, launch.array<uint16_t>(0) + start, launch.array<uint16_t>(1) + start,
             smaller(grain, size - start));
  });
}

}  // namespace anytile::cpu
