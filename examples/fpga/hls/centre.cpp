// Subtracts each row's mean from it. With the default DEPTH, it passes Vitis's C simulation and hangs a card.
#include <hls_stream.h>

#ifndef DEPTH
#define DEPTH 16
#endif

constexpr int width = 64;

static void split(const float* in, hls::stream<float>& summed, hls::stream<float>& waiting, int rows) {
  for (int n = 0; n < rows * width; ++n) {
    summed.write(in[n]);
    waiting.write(in[n]);
  }
}

static void average(hls::stream<float>& summed, hls::stream<float>& means, int rows) {
  for (int row = 0; row < rows; ++row) {
    float total = 0;
    for (int column = 0; column < width; ++column) {
#pragma HLS PIPELINE II = 4
      total += summed.read();
    }
    means.write(total / width);
  }
}

static void subtract(hls::stream<float>& waiting, hls::stream<float>& means, float* out, int rows) {
  for (int row = 0; row < rows; ++row) {
    const float mean = means.read();
    for (int column = 0; column < width; ++column) {
#pragma HLS PIPELINE II = 1
      *out++ = waiting.read() - mean;
    }
  }
}

extern "C" void centre(const float* in, float* out, int rows) {
#pragma HLS DATAFLOW
  hls::stream<float> summed, waiting, means;
#pragma HLS STREAM variable = waiting depth = DEPTH
  split(in, summed, waiting, rows);
  average(summed, means, rows);
  subtract(waiting, means, out, rows);
}
