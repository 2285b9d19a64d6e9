// The cheapest warping of one series onto another.
#include <math.h>
#include <stdint.h>

void alignment(int64_t n, int64_t m, float a[restrict n], float b[restrict m], float cost[restrict n][m]) {
  for (int64_t i = 1; i < n; i++)
    for (int64_t j = 1; j < m; j++) {
      cost[i][j] = fabsf(a[i] - b[j]) + fminf(fminf(cost[i - 1][j], cost[i - 1][j - 1]), cost[i][j - 1]);
    }
}
