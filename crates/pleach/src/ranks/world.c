/* What a process needs of MPI around its kernel. The operation comes in place of the number of threads. */
#include <mpi.h>
#include <stdint.h>
#include <time.h>

enum { JOIN, LEAVE, MERGE, ABORT };

/* These waits may last as long as another rank compiles or writes, so they sleep. */
static int rest(MPI_Request *request) {
  for (int done, round = 0;; round += round < 1000) {
    const int code = MPI_Test(request, &done, MPI_STATUS_IGNORE);
    if (code != MPI_SUCCESS || done) return code;
    if (round == 1000) nanosleep(&(struct timespec){0, 50000}, 0);
  }
}

int pleach_call(void **arguments, int operation) {
  int *numbers = arguments[0];
  MPI_Request request;
  if (operation == LEAVE) return MPI_Finalize();
  if (operation == ABORT) return MPI_Abort(MPI_COMM_WORLD, 101);
  if (operation == MERGE)
    return MPI_Iallreduce(MPI_IN_PLACE, arguments[1], numbers[0], MPI_BYTE, MPI_BOR, MPI_COMM_WORLD, &request) || rest(&request);
  /* Only the caller's thread calls MPI, and never inside a team. */
  return MPI_Init_thread(0, 0, MPI_THREAD_FUNNELED, numbers) || MPI_Comm_rank(MPI_COMM_WORLD, numbers) ||
         MPI_Comm_size(MPI_COMM_WORLD, numbers + 1);
}
