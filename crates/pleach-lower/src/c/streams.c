/* Run-time support for streams and for memory that threads share, in parts like those of runtime.c.

   Workers steal work from one another's queues. A worker's own stack needs no synchronization: when others are hungry, it
   sets the older elements aside as an offer, from which anyone may take (after Acar, Charguéraud and Rainey, "Scheduling
   parallel programs by work stealing with private deques", 2013). It does so only between two elements, so whoever takes
   an element sees all that the run which pushed it has stored. */

//@ observe
static inline $T pleach_observe$_(const $T *place) {
  $T value;
  __atomic_load(place, &value, __ATOMIC_RELAXED);
  return value;
}

//@ publish
static inline void pleach_publish$_($T *place, $T value) { __atomic_store(place, &value, __ATOMIC_RELAXED); }

//@ update_integer observe
/* Applies `+`, `-` or `*`, or keeps the least for `<` and the greatest for `>`, atomically. */
static inline void pleach_update_integer$_($T *place, char op, int64_t value) {
  if (op == '+' || op == '-') {
    __atomic_fetch_add(place, ($T)(op == '+' ? (uint64_t)value : -(uint64_t)value), __ATOMIC_RELAXED);
    return;
  }
  for ($T old = pleach_observe$_(place);;) {
    const $T next = op == '*' ? ($T)((uint64_t)old * (uint64_t)value) : (op == '<' ? value < old : value > old) ? ($T)value : old;
    if (next == old || __atomic_compare_exchange_n(place, &old, next, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
  }
}

//@ update_float observe
/* Applies `+`, `-`, `*` or `/`, or keeps the least for `<` and the greatest for `>`, atomically. A NaN stays. Rounding to
   double first changes no result of two floats. */
static inline void pleach_update_float$_($T *place, char op, double value) {
  for ($T old = pleach_observe$_(place);;) {
    if ((op == '<' || op == '>') && (old != old || (op == '<' ? old < value : old > value))) return;
    $T next = op == '+' ? old + value : op == '-' ? old - value : op == '*' ? old * value : op == '/' ? old / value : value;
    if (__atomic_compare_exchange(place, &old, &next, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
  }
}

//@ stream threads allocate
/* No element is a `long long`, so the compiler knows that storing one leaves the counts alone. */
typedef struct { char *items; long long count, capacity; } pleach_stack;

/* What one thread holds of a stream. Only that thread touches the first cache line. */
typedef struct {
  _Alignas(64) pleach_stack own;
  int busy;
  _Alignas(64) pleach_stack offer;
  int state; /* who may touch the offer */
} pleach_queue;

typedef struct {
  void *block;
  int size, threads;
  /* The rest, but for the queues, describes the workers of the latest `consume`. */
  int workers, phase, scattered, signals;
  long long chunk, seen;
  double deadline;
  _Alignas(64) int pending; /* the busy workers and the offers */
  pleach_queue queues[];
} pleach_stream;

/* An empty stream of elements of this size, or null. */
static pleach_stream *pleach_open(int size) {
  const int threads = pleach_most_threads();
  void *block;
  pleach_stream *stream = pleach_allocate(&block, sizeof *stream + threads * sizeof(pleach_queue), 1, 0);
  if (stream) stream->block = block, stream->size = size, stream->threads = threads;
  return stream;
}

static void pleach_close(pleach_stream *stream) {
  if (!stream) return;
  for (int k = 0; k < stream->threads; k++) {
    __builtin_free(stream->queues[k].own.items);
    __builtin_free(stream->queues[k].offer.items);
  }
  __builtin_free(stream->block);
}

//@ reserve
/* Makes room for more elements, unless there is no memory. */
__attribute__((noinline)) static int pleach_reserve(pleach_stack *stack, long long more, int size) {
  if (stack->capacity - stack->count >= more) return 1;
  const long long capacity = 2 * stack->count + more + 256;
  char *items = capacity <= PTRDIFF_MAX / 32 ? __builtin_realloc(stack->items, capacity * size) : 0;
  if (items) stack->items = items, stack->capacity = capacity;
  return items != 0;
}

//@ push reserve
static inline int pleach_push$_(pleach_stream *stream, int64_t member, $T value) {
  pleach_stack *own = &stream->queues[member].own;
  if (__builtin_expect(own->count == own->capacity, 0) && !pleach_reserve(own, 1, sizeof value)) return 0;
  (($T *)own->items)[own->count++] = value;
  return 1;
}

//@ take
static inline $T pleach_take$_(pleach_stream *stream, int64_t member) {
  pleach_stack *own = &stream->queues[member].own;
  return (($T *)own->items)[--own->count];
}

//@ collect
static void pleach_swap(pleach_stack *a, pleach_stack *b) {
  const pleach_stack first = *a;
  *a = *b, *b = first;
}

/* For a thread that works alone: gives it an element from any queue, if there is one. */
static inline int pleach_collect(pleach_stream *stream) {
  pleach_stack *own = &stream->queues[0].own;
  for (int k = 0; !own->count && k < stream->threads; k++) {
    pleach_queue *queue = &stream->queues[k];
    if (queue->own.count || queue->offer.count) pleach_swap(own, queue->own.count ? &queue->own : &queue->offer);
  }
  return own->count != 0;
}

//@ workers collect reserve report
#ifdef _OPENMP
double omp_get_wtime(void);
#define pleach_now() omp_get_wtime()
#else
#define pleach_now() 0.0
#endif
#ifdef __SSE2__
#define pleach_pause() __builtin_ia32_pause()
#else
#define pleach_pause() __asm__ volatile("")
#endif
int usleep(unsigned);

/* The phases of a `consume`: one thread works to the end, or until others would pay, or wants them at once; it has stopped
   for them; they work. */
enum { PLEACH_ALONE, PLEACH_PATIENT, PLEACH_EAGER, PLEACH_WANTED, PLEACH_TOGETHER };
/* The signals, each of which takes workers off their fast path. */
enum { PLEACH_WATCH = 1, PLEACH_HUNGRY = 2, PLEACH_OVER = 4 };
/* The states of an offer, which belongs to its queue's thread, to whoever comes first, or to the one who came. */
enum { PLEACH_EMPTY, PLEACH_OPEN, PLEACH_HELD };
/* The seconds of work that repay waking threads; the rounds for which an idle worker looks for offers before it asks for
   one, and before it sleeps between looks; and the microseconds of its longest sleep. */
#define PLEACH_PATIENCE 50e-6
enum { PLEACH_ASK = 64, PLEACH_SPINS = 1000, PLEACH_NAP = 1000 };

static void pleach_begin(pleach_stream *stream, int64_t workers, int64_t chunk, int eager) {
  stream->workers = workers < 1 ? 1 : workers < stream->threads ? workers : stream->threads;
  stream->chunk = chunk < 1 ? 1 : chunk;
  stream->phase = stream->workers == 1 ? PLEACH_ALONE : eager ? PLEACH_EAGER : PLEACH_PATIENT;
  stream->signals = stream->phase == PLEACH_ALONE ? 0 : PLEACH_WATCH;
  stream->seen = 0;
  int stacks = 0;
  for (int k = 0; k < stream->threads; k++) stacks += !!stream->queues[k].own.count + !!stream->queues[k].offer.count;
  stream->scattered = stacks > 1;
}

/* Whether the thread that works alone has had elements to spare for long enough. It reads the clock ever more seldom. */
static int pleach_is_long(pleach_stream *stream) {
  if (stream->queues[0].own.count < 2 && !stream->scattered) return 0;
  const long long seen = stream->seen++;
  if (!seen) stream->deadline = pleach_now() + PLEACH_PATIENCE;
  return seen && (!(seen & (seen - 1)) || seen % 256 == 0) && pleach_now() > stream->deadline;
}

/* Moves the newest elements of one stack to another, unless there is no memory. */
static int pleach_move(pleach_stack *from, pleach_stack *to, long long count, int size) {
  if (count == from->count && !to->count) {
    pleach_swap(from, to);
  } else if (count) {
    if (!pleach_reserve(to, count, size)) return 0;
    from->count -= count;
    __builtin_memcpy(to->items + to->count * size, from->items + from->count * size, count * size);
    to->count += count;
  }
  return 1;
}

/* Whether a team is to go on. All elements are then on offer, so none waits for a thread that OpenMP does not start. */
static int pleach_recruit(pleach_stream *stream) {
  if (stream->phase != PLEACH_WANTED) return 0;
  stream->signals = stream->pending = 0;
  for (int k = 0; k < stream->threads; k++) {
    pleach_queue *queue = &stream->queues[k];
    if (!pleach_move(&queue->own, &queue->offer, queue->own.count, stream->size)) stream->workers = 1;
    queue->busy = 0;
    queue->state = queue->offer.count ? PLEACH_OPEN : PLEACH_EMPTY;
    stream->pending += queue->state == PLEACH_OPEN;
  }
  stream->phase = stream->workers == 1 ? PLEACH_ALONE : PLEACH_TOGETHER;
  return 1;
}

/* Moves one worker's share of an offer, or `most` if that is less, to an empty stack. Without memory it moves all. */
static void pleach_deal(const pleach_stream *stream, pleach_stack *offer, pleach_stack *own, long long most) {
  const long long share = (offer->count - 1) / stream->workers + 1;
  if (!pleach_move(offer, own, share < most ? share : most, stream->size)) pleach_swap(offer, own);
}

/* Offers all but this worker's share of its elements. */
static void pleach_offer(pleach_stream *stream, pleach_queue *queue) {
  if (__atomic_load_n(&queue->state, __ATOMIC_ACQUIRE) != PLEACH_EMPTY) return;
  pleach_swap(&queue->own, &queue->offer);
  pleach_deal(stream, &queue->offer, &queue->own, INT64_MAX);
  if (!queue->offer.count) return;
  __atomic_fetch_and(&stream->signals, ~PLEACH_HUNGRY, __ATOMIC_RELAXED);
  __atomic_fetch_add(&stream->pending, 1, __ATOMIC_RELAXED);
  __atomic_store_n(&queue->state, PLEACH_OPEN, __ATOMIC_RELEASE);
}

/* Makes an idle worker busy with elements of an offer, if that is open. */
static int pleach_steal(pleach_stream *stream, pleach_queue *thief, pleach_queue *victim) {
  int open = PLEACH_OPEN;
  if (__atomic_load_n(&victim->state, __ATOMIC_RELAXED) != open) return 0;
  if (!__atomic_compare_exchange_n(&victim->state, &open, PLEACH_HELD, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) return 0;
  pleach_deal(stream, &victim->offer, &thief->own, thief == victim ? INT64_MAX : stream->chunk);
  /* A busy worker takes the place of an offer that is gone. */
  const int remains = victim->offer.count != 0;
  if (remains) __atomic_fetch_add(&stream->pending, 1, __ATOMIC_RELAXED);
  __atomic_store_n(&victim->state, remains ? PLEACH_OPEN : PLEACH_EMPTY, __ATOMIC_RELEASE);
  return thief->busy = 1;
}

/* Waits until this worker has stolen an element, or none will come. Each sleep is a fraction of the wait so far. */
static int pleach_hunt(pleach_stream *stream, int64_t member) {
  pleach_queue *queue = &stream->queues[member];
  if (queue->busy && __atomic_sub_fetch(&stream->pending, 1, __ATOMIC_RELAXED) == 0) return 0;
  queue->busy = 0;
  for (int round = 0, nap = 16;; round += round < PLEACH_SPINS) {
    const int signals = __atomic_load_n(&stream->signals, __ATOMIC_RELAXED);
    if (signals & PLEACH_OVER) return 0;
    for (int k = 0; k < stream->threads; k++) {
      if (pleach_steal(stream, queue, &stream->queues[(member + k) % stream->threads])) return 1;
    }
    if (round >= PLEACH_ASK && !signals) __atomic_fetch_or(&stream->signals, PLEACH_HUNGRY, __ATOMIC_RELAXED);
    if (round < PLEACH_SPINS) pleach_pause();
    else usleep(nap = nap + nap / 8 < PLEACH_NAP ? nap + nap / 8 : PLEACH_NAP);
  }
}

__attribute__((noinline)) static int pleach_attend(pleach_stream *stream, int64_t member, int signals) {
  pleach_queue *queue = &stream->queues[member];
  if (stream->phase != PLEACH_TOGETHER) {
    if (!pleach_collect(stream)) return 0;
    if (stream->phase == PLEACH_EAGER || (stream->phase == PLEACH_PATIENT && pleach_is_long(stream))) {
      stream->phase = PLEACH_WANTED;
    }
    return stream->phase != PLEACH_WANTED;
  }
  if (signals & PLEACH_OVER) return 0;
  if (queue->own.count > 1) pleach_offer(stream, queue);
  return queue->own.count || pleach_hunt(stream, member);
}

/* Whether this worker is to go on, in which case it has an element. */
static inline int pleach_ready(pleach_stream *stream, int64_t member) {
  const int signals = __atomic_load_n(&stream->signals, __ATOMIC_RELAXED);
  return __builtin_expect(!signals && stream->queues[member].own.count, 1) || pleach_attend(stream, member, signals);
}

/* A worker that ends, for whatever reason, ends the others. */
static void pleach_dismiss(pleach_stream *stream) { __atomic_fetch_or(&stream->signals, PLEACH_OVER, __ATOMIC_RELAXED); }
