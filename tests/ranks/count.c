/* Counts, through MPI's profiling interface, the messages that carry data. Each rank writes its own when it ends. */
#include <mpi.h>
#include <stdio.h>

static long messages, bytes;

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
  int size;
  PMPI_Type_size(type, &size);
  messages += count > 0, bytes += (long)count * size;
  return PMPI_Isend(data, count, type, to, tag, comm, request);
}

int MPI_Finalize(void) {
  int rank;
  char name[32];
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  snprintf(name, sizeof name, "sent%d", rank);
  FILE *file = fopen(name, "w");
  if (file) fprintf(file, "[%ld.0,%ld.0]", messages, bytes), fclose(file);
  return PMPI_Finalize();
}
