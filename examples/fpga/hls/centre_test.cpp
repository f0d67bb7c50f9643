#include <cstdio>

extern "C" void centre(const float* in, float* out, int rows);

int main() {
  constexpr int rows = 3, width = 64;
  float in[rows * width], out[rows * width];
  for (int n = 0; n < rows * width; ++n) in[n] = n;
  centre(in, out, rows);
  int errors = 0;
  for (int n = 0; n < rows * width; ++n) errors += out[n] != n % width - (width - 1) / 2.0f;
  std::printf("%d errors\n", errors);
  return errors != 0;
}
