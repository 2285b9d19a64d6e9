
/* A kernel may have the name of any variable below. */
static __typeof__($name) *const pleach_run = $name;
static __typeof__($name_block) *const pleach_tell = $name_block;

static int pleach_request(void **arguments) {
  int64_t *words = $request;
  const int grid[3] = {(int)words[1], (int)words[2], (int)words[3]};
  int size, rank;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return words[0] ? pleach_run($argumentsMPI_COMM_WORLD, grid) : pleach_tell($scalarssize, rank, grid, (void *)(words + 4));
}
