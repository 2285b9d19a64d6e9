// For each of n points, a sum over its distances to m others.
#include <stdint.h>

void kernel_sum(int64_t n, int64_t m, int64_t d, float x[restrict n][d], float y[restrict m][d], float f[restrict n]) {
  float square;
  for (int64_t i = 0; i < n; i++) {
    f[i] = 0;
    for (int64_t j = 0; j < m; j++) {
      square = 0;
      for (int64_t k = 0; k < d; k++) {
        square += (x[i][k] - y[j][k]) * (x[i][k] - y[j][k]);
      }
      f[i] += 1 / (1 + square);
    }
  }
}
