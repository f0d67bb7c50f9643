// Image operations on one line of pixels, under mlir-aie's names and in its fixed point. They are scalar
// code, and slow on a card. -DBIT_WIDTH (8, 16 or 32) gives the pixel of those that take any.
#include "common.h"

#if !defined(BIT_WIDTH) || BIT_WIDTH == 8
using Pixel = uint8_t;
constexpr int32_t darkest = 0, brightest = UINT8_MAX;
#elif BIT_WIDTH == 16
using Pixel = int16_t;
constexpr int32_t darkest = INT16_MIN, brightest = INT16_MAX;
#else
using Pixel = int32_t;
constexpr int32_t darkest = INT32_MIN, brightest = INT32_MAX;
#endif

namespace {

template <class T>
T clamped(T value, T low, T high) {
  return value < low ? low : value > high ? high : value;
}

// 42.5 lean / range
int hue_offset(int lean, int range) {
  if (__AIE_ARCH__ == 20) return (lean * ((85 << 9) / range) + (1 << 9)) >> 10;
  return (85 * lean / range + 1) >> 1;
}

}  // namespace

extern "C" {

// 0.299 R + 0.587 G + 0.114 B
void rgba2grayLine(const uint8_t* rgba, uint8_t* gray, int32_t width) {
  for (int x = 0; x < width; ++x, rgba += 4) {
    gray[x] = static_cast<uint8_t>((9798 * rgba[0] + 19235 * rgba[1] + 3736 * rgba[2] + (1 << 14)) >> 15);
  }
}

void gray2rgbaLine(const uint8_t* gray, uint8_t* rgba, int32_t width) {
  for (int x = 0; x < width; ++x, rgba += 4) {
    rgba[0] = rgba[1] = rgba[2] = gray[x];
    rgba[3] = 255;
  }
}

// A full turn is 255, so red is 0, green 85 and blue 170. mlir-aie's kernel rounds differently on each chip.
void rgba2hueLine(const uint8_t* rgba, uint8_t* hue, int32_t width) {
  for (int x = 0; x < width; ++x, rgba += 4) {
    const int r = rgba[0], g = rgba[1], b = rgba[2];
    const int most = r > g ? (r > b ? r : b) : (g > b ? g : b);
    const int range = most - (r < g ? (r < b ? r : b) : (g < b ? g : b));
    const bool red = most == r && (__AIE_ARCH__ != 20 || most != g);
    const int centre = red ? 0 : most == g ? 85 : 170;
    const int lean = red ? g - b : most == g ? b - r : r - g;
    hue[x] = range == 0 ? 0 : static_cast<uint8_t>(centre + hue_offset(lean, range));
  }
}

// The kinds are OpenCV's, in its order.
void thresholdLine(const Pixel* in, Pixel* out, int32_t width, Pixel threshold, Pixel maximum, uint8_t kind) {
  enum { binary, binary_inverted, truncate, to_zero, to_zero_inverted };
  for (int x = 0; x < width; ++x) {
    const bool above = in[x] > threshold;
    switch (kind) {
      case binary:
      case binary_inverted:
        out[x] = above == (kind == binary) ? maximum : 0;
        break;
      case to_zero:
      case to_zero_inverted:
        out[x] = above == (kind == to_zero) ? in[x] : 0;
        break;
      default:
        out[x] = above ? threshold : in[x];
    }
  }
}

// A 3 x 3 filter, which repeats the pixels at either end. Of its weights' 12 bits of fraction, 4 are used.
void filter2dLine(const uint8_t* above, const uint8_t* line, const uint8_t* below, uint8_t* out,
                  int32_t width, const int16_t* weights) {
  const uint8_t* lines[] = {above, line, below};
  for (int x = 0; x < width; ++x) {
    int sum = 0;
    for (int i = 0; i < 9; ++i)
      sum += (weights[i] >> 8) * lines[i / 3][clamped<int>(x + i % 3 - 1, 0, width - 1)];
    out[x] = static_cast<uint8_t>(clamped(sum >> 4, 0, 255));
  }
}

// alpha a + beta b + gamma, where the weights have 14 bits of fraction.
void addWeightedLine(const Pixel* a, const Pixel* b, Pixel* out, int32_t width, int16_t alpha, int16_t beta,
                     Pixel gamma) {
  for (int x = 0; x < width; ++x) {
    const int64_t sum = ((int64_t{alpha} * a[x] + int64_t{beta} * b[x]) >> 14) + gamma;
    out[x] = static_cast<Pixel>(clamped<int64_t>(sum, darkest, brightest));
  }
}

void bitwiseORLine(const Pixel* a, const Pixel* b, Pixel* out, int32_t width) {
  for (int x = 0; x < width; ++x) out[x] = a[x] | b[x];
}

void bitwiseANDLine(const Pixel* a, const Pixel* b, Pixel* out, int32_t width) {
  for (int x = 0; x < width; ++x) out[x] = a[x] & b[x];
}

}  // extern "C"
