// The product of four matrices.
#include <stdint.h>
#include <stdlib.h>

void mm3(int64_t ni, int64_t nj, int64_t nk, int64_t nl, int64_t nm, double A[restrict ni][nk],
         double B[restrict nk][nj], double C[restrict nj][nm], double D[restrict nm][nl], double G[restrict ni][nl]) {
  double (*restrict AB)[nj] = malloc(sizeof(double[ni][nj]));
  double (*restrict CD)[nl] = malloc(sizeof(double[nj][nl]));
  for (int64_t i = 0; i < ni; i++)
    for (int64_t j = 0; j < nj; j++) {
      AB[i][j] = 0;
      for (int64_t k = 0; k < nk; k++) {
        AB[i][j] += A[i][k] * B[k][j];
      }
    }
  for (int64_t i = 0; i < nj; i++)
    for (int64_t j = 0; j < nl; j++) {
      CD[i][j] = 0;
      for (int64_t k = 0; k < nm; k++) {
        CD[i][j] += C[i][k] * D[k][j];
      }
    }
  for (int64_t i = 0; i < ni; i++)
    for (int64_t j = 0; j < nl; j++) {
      G[i][j] = 0;
      for (int64_t k = 0; k < nj; k++) {
        G[i][j] += AB[i][k] * CD[k][j];
      }
    }
  free(AB);
  free(CD);
}
