// A matrix and its transpose, each times a vector.
#include <stdint.h>

void mvt(int64_t n, double x1[restrict n], double x2[restrict n], double y1[restrict n], double y2[restrict n],
         double A[restrict n][n]) {
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < n; j++) {
      x1[i] = x1[i] + A[i][j] * y1[j];
    }
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < n; j++) {
      x2[i] = x2[i] + A[j][i] * y2[j];
    }
}
