// `mistake` chooses one. With 0 it has none, though its shift register starts with nothing in it.
#include <hls_stream.h>

static int sign(int x) {  // no return
  if (x > 0) return 1;
}

static void load(const int* in, hls::stream<int>& words, hls::stream<int>& copies, int mistake) {
  for (int n = 0; n < 8; ++n) {
    words.write(in[n + (mistake == 1)]);  // past the input
    copies.write(n);
  }
}

static void store(hls::stream<int>& words, hls::stream<int>& copies, int* out, int mistake) {
  int window[2], total;
  if (mistake != 2) total = 0;
  for (int n = 0; n < 8; ++n) {
    window[1] = window[0];
    window[0] = words.read();
    total += window[0];  // unwritten
    if (n == 0 || mistake != 3) copies.read();
    out[n] = n ? total + window[1 + (mistake == 4)] : total;  // past the window
  }
  if (mistake == 5) out[0] = sign(-out[1]);
  if (mistake == 6) {
    delete new int;  // the heap
  }
}

[[gnu::noinline]] static int pick(const int row[2], int n) {
  return row[n];  // outside a local
}

static void clear(int* out, int mistake) {
  int table[1][2] = {{0, 0}}, one = 1;
  out[mistake == 7 ? 7 : 8] = 0;  // the race
  if (mistake >= 8) out[8] = pick(table[0], mistake == 8 ? 2 : -one);
}

void top(const int* in, int* out, int mistake) {
#pragma HLS dataflow
  hls::stream<int> words, copies;
  load(in, words, copies, mistake);
  store(words, copies, out, mistake);
  clear(out, mistake);
}
