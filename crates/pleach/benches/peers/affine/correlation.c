// The correlations between the columns of a table.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

void correlation(int64_t m, int64_t n, double data[restrict n][m], double corr[restrict m][m]) {
  double(*restrict mean) = malloc(sizeof(double[m]));
  double(*restrict spread) = malloc(sizeof(double[m]));
  double count = (double)(n);
  for (int64_t j = 0; j < m; j++) {
    mean[j] = 0;
    for (int64_t i = 0; i < n; i++) {
      mean[j] += data[i][j];
    }
    mean[j] /= count;
  }
  for (int64_t j = 0; j < m; j++) {
    spread[j] = 0;
    for (int64_t i = 0; i < n; i++) {
      spread[j] += (data[i][j] - mean[j]) * (data[i][j] - mean[j]);
    }
    spread[j] = sqrt(spread[j] / count);
    spread[j] = spread[j] <= 0.1 ? 1.0 : spread[j];
  }
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < m; j++) {
      data[i][j] -= mean[j];
      data[i][j] /= sqrt(count) * spread[j];
    }
  for (int64_t i = 0; i < m; i++) {
    corr[i][i] = 1;
    for (int64_t j = i + 1; j < m; j++) {
      corr[i][j] = 0;
      for (int64_t k = 0; k < n; k++) {
        corr[i][j] += data[k][i] * data[k][j];
      }
      corr[j][i] = corr[i][j];
    }
  }
  free(mean);
  free(spread);
}
