/* The run time between ranks.

   What a rank sends in one direction is a stream that ends with a message tagged PLEACH_LAST, whether the rank has
   finished or failed. Receives take any tag, and messages do not overtake each other, so a rank that waits for a halo
   gets that last message instead and leaves too. Reductions start with a vote, in which a rank that leaves takes part. */

int sched_yield(void);

/* None of this is hot, and compiling it for speed would take longer than the kernel. */
#define PLEACH_RARE __attribute__((cold, noinline, unused)) static

enum { PLEACH_CUTS = $count, PLEACH_DIRECTIONS = 27, PLEACH_HALO = 0, PLEACH_LAST = 1, PLEACH_ALL = -1, PLEACH_CHUNK = 1 << 20 };
enum { PLEACH_NO_GRID = $failure, PLEACH_NO_ROOM, PLEACH_UNLIKE, PLEACH_LOST };
enum { PLEACH_OR, PLEACH_ADD, PLEACH_MUL, PLEACH_MIN, PLEACH_MAX };
/* The status of a rank that stops for another's sake, and the cut of an axis that is a ring. */
enum { PLEACH_TOLD = -1, PLEACH_RING = -2 };

/* A box of an array is these integers, and then those of each side. */
enum { PLEACH_ADDRESS, PLEACH_SIZE, PLEACH_IS_FLOAT, PLEACH_NEEDS, PLEACH_AXES, PLEACH_PATCH };
enum { PLEACH_FIRST, PLEACH_END, PLEACH_LO, PLEACH_HI, PLEACH_CUT, PLEACH_BELOW, PLEACH_ABOVE, PLEACH_SIDE };

typedef struct {
  /* For halos and votes, and for the messages of reductions. */
  MPI_Comm comm, sums;
  pleach_cut cuts[PLEACH_CUTS];
  /* The receives and then the sends that are under way, the bytes that each has in `room`, and its box. */
  MPI_Request requests[2 * PLEACH_DIRECTIONS];
  int64_t bytes[2 * PLEACH_DIRECTIONS], boxes[2 * PLEACH_DIRECTIONS];
  /* Whether the present exchange has a long message. */
  int has_turns;
  char *room;
  int64_t room_bytes;
  /* The last messages that have come, and the outcome of a vote that stops all ranks. */
  int ends, verdict;
} pleach_ranks;

/* MPI's own waits spin, which starves the other ranks where they outnumber the cores. */
PLEACH_RARE int pleach_wait(int count, MPI_Request *requests, MPI_Status *statuses) {
  for (int done, round = 0;; round += round < 100) {
    if (MPI_Testall(count, requests, &done, statuses) != MPI_SUCCESS) return PLEACH_LOST;
    if (done) return 0;
    if (round == 100) sched_yield();
  }
}

PLEACH_RARE int pleach_await_one(MPI_Request *request) {
  MPI_Status status;
  return pleach_wait(1, request, &status);
}

static int pleach_step(int direction, int64_t cut) { return direction / (cut == 0 ? 1 : cut == 1 ? 3 : 9) % 3 - 1; }

/* The rank in a direction, around the ends of the grid. None for the centre, and off the grid's axes. */
PLEACH_RARE int pleach_neighbour(const pleach_ranks *ranks, int direction) {
  int64_t rank = 0;
  for (int cut = 0; cut < 3; cut++) {
    if (direction == PLEACH_DIRECTIONS / 2 || (cut >= PLEACH_CUTS && pleach_step(direction, cut))) return MPI_PROC_NULL;
    if (cut >= PLEACH_CUTS) continue;
    const pleach_cut own = ranks->cuts[cut];
    rank = rank * own.parts + (own.part + own.parts + pleach_step(direction, cut)) % own.parts;
  }
  return (int)rank;
}

/* How many indices of a side are meant, and from which position on: the ghosts toward a direction, or else the rank's
   own cells that are such ghosts of a neighbour. */
PLEACH_RARE int64_t pleach_span(const int64_t *side, int direction, int is_ghosts, int64_t *position) {
  int64_t lo = side[PLEACH_LO], hi = side[PLEACH_HI];
  const int64_t first = side[PLEACH_FIRST], end = side[PLEACH_END];
  const int step = side[PLEACH_CUT] < 0 ? 0 : pleach_step(direction, side[PLEACH_CUT]);
  if (side[PLEACH_CUT] == PLEACH_RING) {
    const int64_t slot = (lo % end + end) % end, wraps = slot + (hi - lo) > end;
    hi = wraps ? end : slot + (hi - lo), lo = wraps ? 0 : slot;
  }
  if (step < 0) hi = is_ghosts ? lo : hi, lo = hi - side[PLEACH_BELOW];
  if (step > 0) lo = is_ghosts ? hi : lo, hi = lo + side[PLEACH_ABOVE];
  lo = lo < first ? first : lo, hi = hi > end ? end : hi;
  *position = lo - first;
  return hi > lo ? hi - lo : 0;
}

/* Copies a box to the bytes at `packed`, or from them, and gives their number. Without `packed` it only counts.
   If the box is one run of bytes, `start` is told where. */
PLEACH_RARE int64_t pleach_copy(const int64_t *patch, int direction, int is_ghosts, int to_array, char *packed, char **start) {
  const int64_t axes = patch[PLEACH_AXES];
  int64_t counts[axes + 1], strides[axes + 1], indices[axes + 1], outer = axes, total = patch[PLEACH_SIZE], run = total;
  char *first = (char *)(uintptr_t)patch[PLEACH_ADDRESS];
  for (int64_t axis = axes - 1, stride = run, position; axis >= 0; axis--) {
    const int64_t *side = patch + PLEACH_PATCH + axis * PLEACH_SIDE;
    counts[axis] = pleach_span(side, direction, is_ghosts, &position);
    if (!counts[axis]) return 0;
    if (run == stride && outer == axis + 1) run *= counts[axis], outer = axis;
    strides[axis] = stride, indices[axis] = 0, total *= counts[axis], first += position * stride;
    stride *= side[PLEACH_END] - side[PLEACH_FIRST];
  }
  if (start) *start = run == total ? first : 0;
  for (int64_t done = 0; packed && done < total; done += run) {
    __builtin_memcpy(to_array ? first : packed + done, to_array ? packed + done : first, (uint64_t)run);
    for (int64_t axis = outer - 1; axis >= 0; axis--) {
      if (++indices[axis] < counts[axis]) {
        first += strides[axis];
        break;
      }
      indices[axis] = 0, first -= (counts[axis] - 1) * strides[axis];
    }
  }
  return total;
}

/* The same for the boxes of an exchange that need a direction, one after the other: for all, or just for one. */
PLEACH_RARE int64_t pleach_message(const int64_t *words, int slot, int64_t only, char *packed, char **start) {
  const int direction = slot % PLEACH_DIRECTIONS, is_ghosts = slot < PLEACH_DIRECTIONS;
  const int64_t *patch = words + 1;
  int64_t bytes = 0;
  for (int64_t box = 0; box < words[0]; box++, patch += PLEACH_PATCH + patch[PLEACH_AXES] * PLEACH_SIDE)
    if (patch[PLEACH_NEEDS] >> direction & 1 && (only == PLEACH_ALL || only == box))
      bytes += pleach_copy(patch, direction, is_ghosts, is_ghosts, packed ? packed + bytes : 0, start);
  return bytes;
}

/* Starts the messages of one turn. With PLEACH_ALL that is all there are. Otherwise a long message goes a box in each
   turn, straight from array to array where it can, and the short ones go whole in the first. */
PLEACH_RARE int pleach_turn(pleach_ranks *ranks, const int64_t *words, int64_t turn) {
  int64_t total = 0;
  char *starts[2 * PLEACH_DIRECTIONS] = {0};
  for (int slot = 0; slot < 2 * PLEACH_DIRECTIONS; slot++) {
    int64_t bytes = pleach_message(words, slot, PLEACH_ALL, 0, 0);
    ranks->boxes[slot] = bytes < PLEACH_CHUNK ? PLEACH_ALL : turn;
    if (ranks->boxes[slot] != PLEACH_ALL) bytes = pleach_message(words, slot, turn, 0, starts + slot), ranks->has_turns = 1;
    else if (turn > 0) bytes = 0;
    if (bytes > INT32_MAX) return PLEACH_NO_ROOM;
    ranks->bytes[slot] = bytes, total += starts[slot] ? 0 : bytes;
  }
  if (total > ranks->room_bytes) {
    __builtin_free(ranks->room);
    ranks->room = __builtin_malloc((uint64_t)total), ranks->room_bytes = ranks->room ? total : 0;
    if (!ranks->room) return PLEACH_NO_ROOM;
  }
  char *packed = ranks->room;
  for (int slot = 0; slot < 2 * PLEACH_DIRECTIONS; slot++) {
    const int bytes = (int)ranks->bytes[slot], is_ghosts = slot < PLEACH_DIRECTIONS;
    const int other = pleach_neighbour(ranks, is_ghosts ? slot : 2 * PLEACH_DIRECTIONS - 1 - slot);
    char *data = starts[slot] ? starts[slot] : packed;
    if (!bytes) continue;
    if (starts[slot]) ranks->bytes[slot] = 0;
    else packed += is_ghosts ? bytes : pleach_message(words, slot, ranks->boxes[slot], packed, 0);
    if (is_ghosts) MPI_Irecv(data, bytes, MPI_BYTE, other, MPI_ANY_TAG, ranks->comm, ranks->requests + slot);
    else MPI_Isend(data, bytes, MPI_BYTE, other, PLEACH_HALO, ranks->comm, ranks->requests + slot);
  }
  return 0;
}

PLEACH_RARE int pleach_mpi_start(pleach_ranks *ranks, const int64_t *words) { return pleach_turn(ranks, words, PLEACH_ALL); }

/* Ends the messages that are under way. */
PLEACH_RARE int pleach_settle(pleach_ranks *ranks) {
  MPI_Status statuses[2 * PLEACH_DIRECTIONS];
  int was_open[PLEACH_DIRECTIONS];
  for (int slot = 0; slot < PLEACH_DIRECTIONS; slot++) was_open[slot] = ranks->requests[slot] != MPI_REQUEST_NULL;
  const int status = pleach_wait(2 * PLEACH_DIRECTIONS, ranks->requests, statuses);
  for (int slot = 0; slot < PLEACH_DIRECTIONS && !status; slot++)
    ranks->ends += was_open[slot] && statuses[slot].MPI_TAG == PLEACH_LAST;
  return status ? status : ranks->ends ? PLEACH_TOLD : 0;
}

PLEACH_RARE int pleach_mpi_finish(pleach_ranks *ranks, const int64_t *words) {
  const int status = pleach_settle(ranks);
  char *packed = ranks->room;
  for (int slot = 0; slot < PLEACH_DIRECTIONS && !status; slot++)
    if (ranks->bytes[slot]) packed += pleach_message(words, slot, ranks->boxes[slot], packed, 0);
  return status;
}

PLEACH_RARE int pleach_mpi_exchange(pleach_ranks *ranks, const int64_t *words) {
  int status = ranks->has_turns = 0;
  for (int64_t turn = 0; !status && turn < (ranks->has_turns ? words[0] : 1); turn++)
    if (!(status = pleach_turn(ranks, words, turn))) status = pleach_mpi_finish(ranks, words);
  return status;
}

/* Starts a vote on the highest status, and on whether all ranks have one mark. */
PLEACH_RARE void pleach_vote(pleach_ranks *ranks, int64_t ballot[3], int status, int64_t mark, MPI_Request *request) {
  ballot[0] = status, ballot[1] = mark, ballot[2] = ~mark;
  MPI_Iallreduce(MPI_IN_PLACE, ballot, 3, MPI_INT64_T, MPI_MAX, ranks->comm, request);
}

PLEACH_RARE int pleach_count(pleach_ranks *ranks, const int64_t ballot[3], MPI_Request *request) {
  const int status = pleach_await_one(request);
  return ranks->verdict = status ? status : ballot[0] > 0 ? (int)ballot[0] : ballot[1] != ~ballot[2] ? PLEACH_UNLIKE : 0;
}

PLEACH_RARE int pleach_agree(pleach_ranks *ranks, int status, int64_t mark) {
  int64_t ballot[3];
  MPI_Request request;
  pleach_vote(ranks, ballot, status, mark, &request);
  return pleach_count(ranks, ballot, &request);
}

/* Sets each of `b` to `a op b`, or without `a` to the identity. Integers wrap around, and a NaN stays. */
#define PLEACH_FOLD(name, T, U)                                                                                     \
  PLEACH_RARE void name(int64_t op, const T *a, T *b, int64_t count) {                                              \
    for (int64_t i = 0; i < count; i++)                                                                             \
      b[i] = !a ? (T)(op == PLEACH_MUL ? 1 : -0.0) : op == PLEACH_ADD ? (T)((U)a[i] + (U)b[i])                      \
           : op == PLEACH_MUL ? (T)((U)a[i] * (U)b[i])                                                              \
           : a[i] != a[i] || (op == PLEACH_MIN ? a[i] < b[i] : a[i] > b[i]) ? a[i] : b[i];                          \
  }
PLEACH_FOLD(pleach_fold_bytes, int8_t, uint64_t)
PLEACH_FOLD(pleach_fold_shorts, int16_t, uint64_t)
PLEACH_FOLD(pleach_fold_ints, int32_t, uint64_t)
PLEACH_FOLD(pleach_fold_longs, int64_t, uint64_t)
PLEACH_FOLD(pleach_fold_floats, float, float)
PLEACH_FOLD(pleach_fold_doubles, double, double)

PLEACH_RARE void pleach_fold_any(int64_t op, const int64_t *patch, const void *a, void *b, int64_t bytes) {
  const int64_t size = patch[PLEACH_SIZE], count = bytes / size;
  if (op == PLEACH_OR) for (int64_t i = 0; i < bytes; i++) ((char *)b)[i] |= ((const char *)a)[i];
  else if (patch[PLEACH_IS_FLOAT] && size == 4) pleach_fold_floats(op, a, b, count);
  else if (patch[PLEACH_IS_FLOAT]) pleach_fold_doubles(op, a, b, count);
  else if (size == 1) pleach_fold_bytes(op, a, b, count);
  else if (size == 2) pleach_fold_shorts(op, a, b, count);
  else if (size == 4) pleach_fold_ints(op, a, b, count);
  else pleach_fold_longs(op, a, b, count);
}

/* The number of ranks along some cuts, this rank's place among them, and the rank at another place. */
PLEACH_RARE int pleach_peer(const pleach_ranks *ranks, int64_t cuts, int64_t place, int64_t *size, int64_t *own) {
  int64_t rank = 0;
  *size = 1, *own = 0;
  for (int64_t cut = PLEACH_CUTS - 1, stride = 1; cut >= 0; stride *= ranks->cuts[cut--].parts) {
    const pleach_cut it = ranks->cuts[cut];
    rank += stride * (cuts >> cut & 1 ? place / *size % it.parts : it.part);
    if (cuts >> cut & 1) *own += *size * it.part, *size *= it.parts;
  }
  return (int)rank;
}

PLEACH_RARE int pleach_mpi_reset(pleach_ranks *ranks, const int64_t *words) {
  char *start = 0;
  const int64_t *patch = words + 2, bytes = pleach_copy(patch, 0, 0, 0, 0, &start);
  int64_t size, own;
  pleach_peer(ranks, words[1], 0, &size, &own);
  if (!own || !bytes) return 0;
  char *packed = start ? 0 : __builtin_malloc((uint64_t)bytes);
  if (!start && !packed) return PLEACH_NO_ROOM;
  pleach_fold_any(words[0], patch, 0, start ? start : packed, bytes);
  pleach_copy(patch, 0, 0, 1, packed, 0);
  __builtin_free(packed);
  return 0;
}

/* Reduces up a binomial tree and hands the result back down, so that all ranks get the same bits in every run.
   A box that is one run of bytes stays where it is. */
PLEACH_RARE int pleach_mpi_combine(pleach_ranks *ranks, const int64_t *words) {
  char *start = 0;
  const int64_t *patch = words + 2, bytes = pleach_copy(patch, 0, 0, 0, 0, &start), cuts = words[1];
  int64_t size, own, bit = 1;
  pleach_peer(ranks, cuts, 0, &size, &own);
  if (size == 1) return 0;
  const int64_t chunk = bytes < PLEACH_CHUNK ? bytes : PLEACH_CHUNK;
  char *theirs = __builtin_malloc((uint64_t)(chunk + (start ? 0 : bytes) + 1));
  if (!theirs) return PLEACH_NO_ROOM;
  char *packed = start ? 0 : theirs + chunk, *ours = start ? start : packed;
  int status = pleach_agree(ranks, 0, 1);
  pleach_copy(patch, 0, 0, 0, packed, 0);
  for (int64_t done = 0; done < bytes && !status; done += PLEACH_CHUNK) {
    const int count = (int)(bytes - done < PLEACH_CHUNK ? bytes - done : PLEACH_CHUNK);
#define PLEACH_PASS(call, where, place)                                                                             \
  call(where, count, MPI_BYTE, pleach_peer(ranks, cuts, place, &size, &own), PLEACH_HALO, ranks->sums, &request),   \
      status |= pleach_await_one(&request)
    MPI_Request request;
    for (bit = 1; bit < size && !(own & bit); bit *= 2) {
      if (own + bit >= size) continue;
      PLEACH_PASS(MPI_Irecv, theirs, own + bit);
      pleach_fold_any(words[0], patch, theirs, ours + done, count);
    }
    if (own) PLEACH_PASS(MPI_Isend, ours + done, own - bit), PLEACH_PASS(MPI_Irecv, ours + done, own - bit);
    while (bit /= 2)
      if (own + bit < size) PLEACH_PASS(MPI_Isend, ours + done, own + bit);
  }
  pleach_copy(patch, 0, 0, 1, packed, 0);
  __builtin_free(theirs);
  return status;
}

/* `mark` stands for the code and the arguments that all ranks must have in common. */
PLEACH_RARE int pleach_join(pleach_ranks *ranks, MPI_Comm comm, const pleach_cut *cuts, int status, uint64_t mark) {
  MPI_Request requests[2];
  MPI_Status statuses[2];
  *ranks = (pleach_ranks){.comm = MPI_COMM_NULL, .sums = MPI_COMM_NULL};
  for (int slot = 0; slot < 2 * PLEACH_DIRECTIONS; slot++) ranks->requests[slot] = MPI_REQUEST_NULL;
  for (int cut = 0; cut < PLEACH_CUTS && !status; cut++)
    ranks->cuts[cut] = cuts[cut], mark = mark * 1000003 + (uint64_t)cuts[cut].parts;
  MPI_Comm_idup(comm, &ranks->comm, requests);
  MPI_Comm_idup(comm, &ranks->sums, requests + 1);
  if (pleach_wait(2, requests, statuses)) return PLEACH_LOST;
  status = pleach_agree(ranks, status, (int64_t)mark);
  if (status) MPI_Comm_free(&ranks->comm), MPI_Comm_free(&ranks->sums);
  return status;
}

/* Ends this rank's streams, takes what is left of its neighbours', and gives the status that all ranks return. */
PLEACH_RARE int pleach_leave(pleach_ranks *ranks, int status) {
  MPI_Request lasts[PLEACH_DIRECTIONS], vote;
  MPI_Status statuses[PLEACH_DIRECTIONS];
  int64_t ballot[3];
  int neighbours = 0, has_voted = ranks->verdict;
  pleach_settle(ranks);
  for (int direction = 0; direction < PLEACH_DIRECTIONS; direction++) {
    const int other = pleach_neighbour(ranks, direction);
    if (other != MPI_PROC_NULL) MPI_Isend(ballot, 0, MPI_BYTE, other, PLEACH_LAST, ranks->comm, lasts + neighbours++);
  }
  if (!has_voted) pleach_vote(ranks, ballot, status, status == PLEACH_TOLD ? 2 : 0, &vote);
  while (ranks->ends < neighbours) {
    int has_come, bytes;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, ranks->comm, &has_come, statuses);
    if (!has_come) {
      sched_yield();
      continue;
    }
    MPI_Get_count(statuses, MPI_BYTE, &bytes);
    char *unwanted = __builtin_malloc((uint64_t)bytes + 1);
    if (!unwanted) MPI_Abort(ranks->comm, PLEACH_NO_ROOM);
    ranks->ends += statuses->MPI_TAG == PLEACH_LAST;
    MPI_Recv(unwanted, bytes, MPI_BYTE, statuses->MPI_SOURCE, statuses->MPI_TAG, ranks->comm, statuses + 1);
    __builtin_free(unwanted);
  }
  pleach_wait(neighbours, lasts, statuses);
  if (!has_voted) pleach_count(ranks, ballot, &vote);
  MPI_Comm_free(&ranks->comm), MPI_Comm_free(&ranks->sums);
  __builtin_free(ranks->room);
  return ranks->verdict;
}

/* Steps to the next process grid of `size` ranks that has the counts which are not 0 in `wish`. Start from zeros. */
PLEACH_RARE int pleach_next_grid(pleach_cut *cuts, int size, int rank, const int *wish) {
  for (int cut = 0; cut < PLEACH_CUTS - 1; cut++) cuts[cut].parts += !cuts[cut].parts;
  for (int is_first = !cuts[PLEACH_CUTS - 1].parts;; is_first = 0) {
    int cut = 0, suits = 1;
    while (!is_first && cut < PLEACH_CUTS - 1) {
      do cuts[cut].parts++;
      while (cuts[cut].parts <= size && size % cuts[cut].parts);
      if (cuts[cut].parts <= size) break;
      cuts[cut++].parts = 1;
    }
    if (size < 1 || rank < 0 || rank >= size || (!is_first && cut == PLEACH_CUTS - 1)) return 0;
    int64_t left = size;
    for (cut = 0; cut < PLEACH_CUTS && suits; cut++) {
      if (cut == PLEACH_CUTS - 1) cuts[cut].parts = left;
      suits = left % cuts[cut].parts == 0 && (!wish || !wish[cut] || wish[cut] == cuts[cut].parts);
      if (suits) left /= cuts[cut].parts, cuts[cut].part = rank / left % cuts[cut].parts;
    }
    if (suits) return 1;
  }
}

/* The part of a block that lies on faces with neighbours. Faces across later axes count more, as they are more scattered. */
PLEACH_RARE double pleach_surface(const pleach_cut *cuts) {
  double sum = 0;
  for (int cut = 0; cut < PLEACH_CUTS; cut++)
    sum += (double)(cuts[cut].parts - 1) * (1 + cut / 4.0) / (double)(cuts[cut].length + 1);
  return sum;
}
