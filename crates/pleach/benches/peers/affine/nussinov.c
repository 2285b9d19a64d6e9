// The most base pairs that each stretch of a sequence can fold into.
#include <stdint.h>

static int max(int a, int b) { return a > b ? a : b; }

void nussinov(int64_t n, int seq[restrict n], int table[restrict n][n]) {
  for (int64_t i = n - 1; i >= 0; i--)
    for (int64_t j = i + 1; j < n; j++) {
      table[i][j] = max(table[i][j], table[i][j - 1]);
      table[i][j] = max(table[i][j], table[i + 1][j]);
      if (i < j - 1) {
        table[i][j] = max(table[i][j], table[i + 1][j - 1] + (seq[i] + seq[j] == 3));
      } else {
        table[i][j] = max(table[i][j], table[i + 1][j - 1]);
      }
      for (int64_t k = i + 1; k < j; k++) {
        table[i][j] = max(table[i][j], table[i][k] + table[k + 1][j]);
      }
    }
}
