/* Run-time support for generated code. A line `//@ name needs...` opens a part, which is printed only where it is used.
   A part is printed once for each type that it is used with: $T is the C type, $S that of a lane, $N the number of lanes,
   $B the bytes, $M the integer vector of the same shape, $F a library function, $f its suffix, and $_ a suffix that makes
   a name unique. $`text` lists the text for each lane, with the lane's number for @, and $<a|b> is a for lanes of 32 bits, else b. */

//@ threads
#ifdef _OPENMP
int omp_get_thread_num(void);
int omp_get_num_threads(void);
int omp_get_max_threads(void);
#define pleach_thread() omp_get_thread_num()
#define pleach_threads() omp_get_num_threads()
#define pleach_most_threads() omp_get_max_threads()
/* A barrier makes a system call even in a team of one. */
#define pleach_barrier(threads) do { if ((threads) > 1) { _Pragma("omp barrier") } } while (0)
#else
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#pragma GCC diagnostic ignored "-Wunused-variable" /* what only a pragma reads */
#define pleach_thread() 0
#define pleach_threads() 1
#define pleach_most_threads() 1
#define pleach_barrier(threads) (void)0
#endif

//@ share
/* Where the even share of thread `part` begins. */
static inline int64_t pleach_share(int64_t total, int64_t part, int64_t threads) {
  if (threads == 1) return total * part;
  const int64_t extra = total % threads;
  return total / threads * part + (part < extra ? part : extra);
}

//@ pipeline threads
/* One thread's view of a pipeline. Tasks are numbered from 1, and a free thread takes the next. `progress` has the last
   that was taken, then a ring of slots, each with a task and the last stage of it that is done. A task follows the one
   before it in its row, and one in the row above. */
typedef struct { int64_t first, last, task; } pleach_tasks;
typedef struct { int64_t *progress, task, follows[2]; pleach_tasks row, above; int is_ours; } pleach_pipeline;
int sched_yield(void);

static inline void pleach_row(pleach_pipeline *line, int64_t first, int64_t last) {
  if (first > last) return;
  line->above = line->row;
  line->row = (pleach_tasks){first, last, line->task + 1};
}

static inline int64_t *pleach_slot(const pleach_pipeline *line, int64_t task) {
  return line->progress + 16 * (1 + task % (2 * pleach_threads()));
}

static inline void pleach_post(const pleach_pipeline *line, int64_t stage) {
  __atomic_store_n(pleach_slot(line, line->task) + 1, stage, __ATOMIC_RELEASE);
}

static void pleach_follow(const pleach_pipeline *line, int64_t task, int64_t stage) {
  const int64_t *slot = pleach_slot(line, task > 0 ? task : 0);
  for (int spins = 0; task > 0; spins += spins < 1000) {
    const int64_t holder = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
    if (holder > task || (holder == task && __atomic_load_n(slot + 1, __ATOMIC_ACQUIRE) >= stage)) break;
    if (spins == 1000) sched_yield(); /* its thread may need this core */
  }
}

static int pleach_claim(pleach_pipeline *line, int64_t place) {
  const pleach_tasks row = line->row, above = line->above;
  line->task++;
  /* The last task of a row is often short, and a thread of its own would idle behind the one before it. */
  if (place < row.last || row.last - row.first < 2 * pleach_threads()) {
    int64_t taken = __atomic_load_n(line->progress, __ATOMIC_RELAXED);
    line->is_ours = taken < line->task &&
                    __atomic_compare_exchange_n(line->progress, &taken, line->task, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  }
  if (!line->is_ours) return 0;
  /* The last task of a row follows the last one above, so that none is left out where rows get shorter. */
  const int64_t over = place == row.last || place > above.last ? above.last : place < above.first ? above.first : place;
  line->follows[0] = place > row.first ? line->task - 1 : 0;
  line->follows[1] = above.task ? above.task + (over - above.first) : 0;
  pleach_follow(line, line->task - 2 * pleach_threads(), INT64_MAX);
  pleach_post(line, INT64_MIN);
  __atomic_store_n(pleach_slot(line, line->task), line->task, __ATOMIC_RELEASE);
  return 1;
}

static void pleach_await(const pleach_pipeline *line, int64_t stage) {
  pleach_follow(line, line->follows[0], stage);
  pleach_follow(line, line->follows[1], stage);
}

//@ report
/* The threads of a team share one result code. */
#define pleach_failed(status) __atomic_load_n(status, __ATOMIC_RELAXED)
static inline void pleach_report(int *status, int code) {
  if (code) __atomic_store_n(status, code, __ATOMIC_RELAXED);
}

//@ fp
/* The floating-point state of a thread, and its bits that flush subnormals to zero. */
#if defined(__SSE2__)
#define PLEACH_FLUSH 0x8040u
#define pleach_get_fp() __builtin_ia32_stmxcsr()
#define pleach_set_fp(state) __builtin_ia32_ldmxcsr(state)
#elif defined(__aarch64__)
#define PLEACH_FLUSH 0x1000000u
#define pleach_get_fp() __extension__({ uint64_t pleach_state; __asm__ volatile("mrs %0, fpcr" : "=r"(pleach_state)); (unsigned)pleach_state; })
#define pleach_set_fp(state) __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)(state)))
#else
#define PLEACH_FLUSH 0u
#define pleach_get_fp() 0u
#define pleach_set_fp(state) (void)(state)
#endif

//@ scalar
/* Keeps the compiler from vectorizing the loop that this stands in. */
#define PLEACH_SCALAR __asm__ volatile("")

//@ hidden
/* Keeps the compiler from seeing how a variable changes. */
#define PLEACH_HIDDEN(variable) __asm__("" : "+r"(variable))

//@ pinned
/* A pointer that the compiler keeps, where it would add its parts up again at each use. */
#define PLEACH_PINNED(pointer) \
  __extension__({ __typeof__(pointer) pleach_pointer = (pointer); __asm__("" : "+r"(pleach_pointer)); pleach_pointer; })

//@ add
/* Integer arithmetic wraps. */
#define pleach_add(a, b) ((int64_t)((uint64_t)(a) + (uint64_t)(b)))
#define pleach_sub(a, b) ((int64_t)((uint64_t)(a) - (uint64_t)(b)))
#define pleach_mul(a, b) ((int64_t)((uint64_t)(a) * (uint64_t)(b)))

//@ abs add
static inline int64_t pleach_abs(int64_t a) { return a < 0 ? pleach_sub(0, a) : a; }

//@ floor_div add
static inline int64_t pleach_floor_div(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return pleach_mul(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

//@ mod
static inline int64_t pleach_mod(int64_t a, int64_t b) {
  if (!__builtin_constant_p(b) && b > 0) {
    const int64_t near = a < 0 ? a + b : a >= b ? a - b : a;
    if (__builtin_expect((uint64_t)near < (uint64_t)b, 1)) return near;
  }
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

//@ min
static inline int64_t pleach_min(int64_t a, int64_t b) { return a < b ? a : b; }

//@ max
static inline int64_t pleach_max(int64_t a, int64_t b) { return a > b ? a : b; }

//@ to_i64
static inline int64_t pleach_to_i64(double x) {
  return x != x ? 0 : x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

//@ to_i32
static inline int64_t pleach_to_i32(double x) {
  return x != x ? 0 : x >= 0x1p31 ? INT32_MAX : x <= -0x1p31 ? INT32_MIN : (int64_t)x;
}

//@ to_short
static inline int64_t pleach_to$_(double x) {
  const int64_t end = 1 << (8*sizeof($T) - 1);
  return x != x ? 0 : x >= end ? end - 1 : x <= -end ? -end : (int64_t)x;
}

//@ min_float
/* In two steps, the choice that data decide becomes an instruction and not a branch. */
static inline $T pleach_min$_($T a, $T b) {
  const $T least = a < b ? a : b;
  return __builtin_expect(a != a, 0) ? a : least;
}

//@ max_float
static inline $T pleach_max$_($T a, $T b) {
  const $T greatest = a > b ? a : b;
  return __builtin_expect(a != a, 0) ? a : greatest;
}

//@ overlap
/* Each row is an address, a count of bytes and a result code. Gives the first code of a row that overlaps another. */
static int pleach_overlap(int count, const int64_t rows[][3]) {
  for (int i = 0; i < count; i++) {
    for (int j = 0; j < count && rows[i][2] && rows[i][1]; j++) {
      const uint64_t ahead = (uint64_t)rows[j][0] - (uint64_t)rows[i][0];
      if (j != i && rows[j][1] && (ahead < (uint64_t)rows[i][1] || -ahead < (uint64_t)rows[j][1])) return (int)rows[i][2];
    }
  }
  return 0;
}

//@ allocate
/* Memory that starts on a cache line, or null. `block` gets what is to be freed. Large blocks all start alike in their
   pages, so each is moved by its `number`, or their elements would crowd the same sets of the cache. */
static void *pleach_allocate(void **block, uint64_t bytes, int zeroed, int number) {
  const uint64_t lead = bytes < 65536 ? 0 : 576 * (1 + number % 7), all = bytes + lead + 64;
  if (bytes > PTRDIFF_MAX - lead - 64) return 0;
  char *start = *block = zeroed ? __builtin_calloc(all, 1) : __builtin_malloc(all);
  return start ? start + lead + (-(uintptr_t)start & 63) : 0;
}

//@ carve allocate
/* The next cache lines of a workspace that is known to have enough, or else memory from the heap. */
static void *pleach_carve(void **room, void **block, uint64_t bytes, int zeroed, int number) {
  if (!*room) return pleach_allocate(block, bytes, zeroed, number);
  char *start = (char *)*room + (-(uintptr_t)*room & 63);
  *room = start + bytes;
  return zeroed ? __builtin_memset(start, 0, bytes) : start;
}

//@ table
/* A hash table with open addressing. An entry is a flag, the integers of its key, and eight bytes for the value. */
typedef struct { int64_t *entries; uint64_t capacity, used; } pleach_table;

static int64_t *pleach_probe(const pleach_table *table, int rank, const int64_t *key) {
  uint64_t hash = 0;
  for (int k = 0; k < rank; k++) hash = (hash ^ hash >> 29 ^ (uint64_t)key[k]) * 0x9e3779b97f4a7c15u;
  for (hash ^= hash >> 32;; hash++) {
    int64_t *entry = table->entries + (hash & (table->capacity - 1)) * (rank + 2);
    if (!entry[0] || !__builtin_memcmp(entry + 1, key, rank * sizeof *key)) return entry;
  }
}

/* The value for a key, which is added if it is new; null if there is no memory. */
__attribute__((unused)) static void *pleach_look_up(pleach_table *table, int rank, const int64_t *key) {
  int64_t *entry = table->capacity ? pleach_probe(table, rank, key) : 0;
  if (entry && entry[0]) return entry + 1 + rank;
  if (2 * table->used >= table->capacity) {
    pleach_table larger = {0, table->capacity ? 2 * table->capacity : 64, table->used};
    if (!(larger.entries = __builtin_calloc(larger.capacity, (rank + 2) * sizeof *key))) return 0;
    for (uint64_t i = 0; i < table->capacity; i++) {
      const int64_t *old = table->entries + i * (rank + 2);
      if (old[0]) __builtin_memcpy(pleach_probe(&larger, rank, old + 1), old, (rank + 2) * sizeof *old);
    }
    __builtin_free(table->entries);
    *table = larger;
    entry = pleach_probe(table, rank, key);
  }
  table->used++;
  entry[0] = 1;
  __builtin_memcpy(entry + 1, key, rank * sizeof *key);
  return entry + 1 + rank;
}

//@ vector
typedef $S $T __attribute__((vector_size($B)));

//@ load vector
/* Without may_alias, GCC takes two vectors in memory to be the same or disjoint. */
static inline $T pleach_load$_(const $S *from) {
  typedef $T unaligned __attribute__((aligned(sizeof($S)), may_alias));
  return *(const unaligned *)from;
}

//@ store vector
static inline void pleach_store$_($S *to, $T value) {
  typedef $T unaligned __attribute__((aligned(sizeof($S)), may_alias));
  *(unaligned *)to = value;
}

//@ drain
/* Waits for the stores that bypass the caches, which no other fence orders. */
#ifdef __SSE2__
#define pleach_drain() __asm__ volatile("sfence" ::: "memory")
#else
#define pleach_drain() (void)0
#endif

//@ bypass store drain
/* A store that goes straight to memory, if that is `wanted` and it is aligned. */
static inline void pleach_bypass$_($S *to, $T value, _Bool wanted) {
#if $B >= 16 && (defined(__AVX512F__) || defined(__AVX__) && $B <= 32)
  if ((uintptr_t)to % $B < wanted) __asm__("vmovntps %1, %0" : "=m"(*($T *)to) : "v"(value));
  else
#elif $B == 16 && defined(__SSE2__)
  if ((uintptr_t)to % $B < wanted) __asm__("movntps %1, %0" : "=m"(*($T *)to) : "x"(value));
  else
#endif
    (void)wanted, pleach_store$_(to, value);
}

//@ reversed vector
static inline $T pleach_reversed$_($T a) {
  enum { last = $N - 1 };
  return ($T){$`a[last - @]`};
}

//@ load_reversed load reversed
static inline $T pleach_load_reversed$_(const $S *from) { return pleach_reversed$_(pleach_load$_(from - ($N - 1))); }

//@ store_reversed store reversed
static inline void pleach_store_reversed$_($S *to, $T value) { pleach_store$_(to - ($N - 1), pleach_reversed$_(value)); }

//@ load_strided vector
static inline $T pleach_load_strided$_(const $S *from, int64_t stride) { return ($T){$`from[@*stride]`}; }

//@ store_strided vector
static inline void pleach_store_strided$_($S *to, int64_t stride, $T value) { $`to[@*stride] = value[@]`; }

//@ unsigned_lanes vector
/* Arithmetic in this type wraps. */
typedef uint$<32|64>_t pleach_unsigned$_ __attribute__((vector_size($B)));

//@ ramp unsigned_lanes
static inline $T pleach_ramp$_($S first) { return ($T)((u$S)first + (pleach_unsigned$_){$`@`}); }

//@ add_lanes unsigned_lanes
static inline $T pleach_add$_($T a, $T b) { return ($T)((pleach_unsigned$_)a + (pleach_unsigned$_)b); }

//@ sub_lanes unsigned_lanes
static inline $T pleach_sub$_($T a, $T b) { return ($T)((pleach_unsigned$_)a - (pleach_unsigned$_)b); }

//@ mul_lanes unsigned_lanes
static inline $T pleach_mul$_($T a, $T b) { return ($T)((pleach_unsigned$_)a * (pleach_unsigned$_)b); }

//@ abs_integers sub_lanes
static inline $T pleach_abs$_($T a) {
  const $T negative = ($T)(a < 0);
  return pleach_sub$_(a ^ negative, negative);
}

//@ min_integers vector
/* Compilers find the instruction for this, and not for a choice by a mask. */
static inline $T pleach_min$_($T a, $T b) {
  for (int lane = 0; lane < $N; lane++) a[lane] = a[lane] < b[lane] ? a[lane] : b[lane];
  return a;
}

//@ max_integers vector
static inline $T pleach_max$_($T a, $T b) {
  for (int lane = 0; lane < $N; lane++) a[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
  return a;
}

//@ splat vector
static inline $T pleach_splat$_($S value) { return value - ($T){0}; }

//@ window vector
/* True in each lane whose number plus `shift` is also the number of a lane. */
static inline $T pleach_window$_(int64_t shift) {
  static const $S marks[3 * $N] = {$`0`, $`-1`, $`0`};
  $T mask;
  __builtin_memcpy(&mask, marks + $N + shift, sizeof mask);
  return mask;
}

//@ select vector
static inline $T pleach_select$_($M mask, $T a, $T b) { return ($T)((mask & ($M)a) | (~mask & ($M)b)); }

//@ min_lanes select
static inline $T pleach_min$_($T a, $T b) { return pleach_select$_(($M)((a < b) | (a != a)), a, b); }

//@ max_lanes select
static inline $T pleach_max$_($T a, $T b) { return pleach_select$_(($M)((a > b) | (a != a)), a, b); }

//@ abs_lanes vector
static inline $T pleach_abs$_($T a) { return ($T)(($M)a & ~($M)-($T){0}); }

//@ sqrt vector
static inline $T pleach_sqrt$_($T a) {
#if $B >= 16 && (defined(__AVX512F__) || (defined(__AVX__) && $B <= 32))
  if (sizeof($S) == 4) __asm__("vsqrtps %1, %0" : "=v"(a) : "v"(a));
  else __asm__("vsqrtpd %1, %0" : "=v"(a) : "v"(a));
#else
  for (int lane = 0; lane < $N; lane++) a[lane] = __builtin_sqrt$f(a[lane]);
#endif
  return a;
}

//@ pow_each vector
static inline $T pleach_pow$_($T a, $T b) {
  for (int lane = 0; lane < $N; lane++) a[lane] = __builtin_pow$f(a[lane], b[lane]);
  return a;
}

//@ each vector
static inline $T pleach_$F$_($T a) {
  for (int lane = 0; lane < $N; lane++) a[lane] = __builtin_$F$f(a[lane]);
  return a;
}
