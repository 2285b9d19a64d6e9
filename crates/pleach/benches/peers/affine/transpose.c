// A matrix plus the transpose of another.
#include <stdint.h>

void transpose(int64_t n, int64_t m, double A[restrict n][m], double B[restrict m][n], double C[restrict n][m]) {
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < m; j++) {
      C[i][j] = A[i][j] + B[j][i];
    }
}
