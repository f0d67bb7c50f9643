// Top functions with every kind of port.
#include <ap_axi_sdata.h>
#include <ap_fixed.h>
#include <hls_stream.h>

#include "scale.h"

using Sample = ap_fixed<8, 4, AP_RND_CONV, AP_SAT>;
constexpr int counters = 2;

static void load(const float* in, hls::stream<Sample>& samples, int count) {
  for (int n = 0; n < count; ++n) {
#pragma HLS PIPELINE II = 2
    samples.write(in[n]);
  }
}

static void store(hls::stream<Sample>& samples, Sample gain, Sample* out, int count) {
  for (int n = 0; n < count; ++n) out[n] = samples.read() * gain + OFFSET;
}

static void checksum(hls::stream<ap_axiu<12>>& packet, ap_uint<512>* wide, hls::stream<ap_int<40>>& sums) {
  ap_uint<600> total = wide[0] * ap_uint<80>(3);
  for (bool last = false; !last;) {
    const auto word = packet.read();
    sums.write(ap_int<40>(total >> 480) - word.data);
    last = word.last;
  }
}

extern "C" void scale(float* in, Sample* out, Sample gain, int count, hls::stream<ap_axiu<12>>& packet,
                      ap_uint<512>* wide, hls::stream<ap_int<40>>& sums, unsigned calls[counters]) {
#pragma HLS DATAFLOW
  hls::stream<Sample> samples;
  load(in, samples, count);
  store(samples, gain, out, count);
  checksum(packet, wide, sums);
  static unsigned launches;
  calls[1] = calls[0] + ++launches;
}
