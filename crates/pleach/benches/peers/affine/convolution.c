// One layer of a convolutional network.
#include <stdint.h>

void convolution(int64_t no, int64_t nc, int64_t n, float image[restrict nc][n + 2][n + 2],
                 float weight[restrict no][nc][3][3], float result[restrict no][n][n]) {
  for (int64_t o = 0; o < no; o++)
    for (int64_t y = 0; y < n; y++)
      for (int64_t x = 0; x < n; x++) {
        result[o][y][x] = 0;
        for (int64_t c = 0; c < nc; c++)
          for (int64_t dy = 0; dy < 3; dy++)
            for (int64_t dx = 0; dx < 3; dx++) {
              result[o][y][x] += weight[o][c][dy][dx] * image[c][y + dy][x + dx];
            }
      }
}
