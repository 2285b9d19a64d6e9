/* pleach emit heat.pleach --mpi -o heat.c && mpicc -O3 -fopenmp main.c heat.c -lm && mpirun -n 4 ./a.out */
#include "heat.h"
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  const int64_t nx = 13, ny = 10, nt = 3;
  int size, rank, level;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  heat_blocks block;
  double total[3];
  int code = heat_block(nx, ny, nt, size, rank, NULL, &block);
  if (!code) {
    /* A rank allocates what it holds, and fills what it owns. */
    const pleach_range xs = block.u[1], ys = block.u[2];
    const int64_t row = ys.end - ys.first;
    double *u = calloc((size_t)(2 * (xs.end - xs.first) * row), sizeof *u);
    if (!u) MPI_Abort(MPI_COMM_WORLD, 1);
    for (int64_t x = xs.own_first; x < xs.own_end; x++)
      for (int64_t y = ys.own_first; y < ys.own_end; y++) u[(x - xs.first) * row + y - ys.first] = y == 4 || y == 5 ? x : 0;
    code = heat(nx, ny, nt, u, total, MPI_COMM_WORLD, NULL);
    free(u);
  }
  if (rank == 0 && code) fprintf(stderr, "%s\n", heat_error(code));
  if (rank == 0 && !code) printf("%g %g %g\n", total[0], total[1], total[2]);
  MPI_Finalize();
  return code != 0;
}
