/* Calls `edge` on arrays of more than 2^31 and 2^32 elements, and `cube` with arguments that it must refuse. */
#include "cube.h"
#include "edge.h"
#include <assert.h>
#include <string.h>
#include <sys/mman.h>

enum { COLUMNS = 50000, ROWS = 8 };

typedef struct { float *u[2]; int8_t *b; } last_rows;

/* Zeros that take memory only where they are touched. */
static void *zeros(size_t bytes) {
  void *start = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  assert(start != MAP_FAILED);
  return start;
}

static last_rows run_edge(int32_t n) {
  const size_t size = (size_t)n * COLUMNS, last = size - ROWS * COLUMNS;
  const int32_t at[] = {n - 3, n - 2};
  float *u = zeros(2 * size * sizeof *u);
  int8_t *b = zeros(size);
  assert(edge(n, COLUMNS, at, u, b) == 0);
  return (last_rows){{u + last, u + size + last}, b + last};
}

static int says(int code, const char *words) { return strstr(cube_error(code), words) != 0; }

int main(void) {
  const last_rows small = run_edge(ROWS), huge = run_edge(43000);
  assert(small.b[(ROWS - 1) * COLUMNS - 1] == 8 && small.u[0][3 * COLUMNS + 9] > 0);
  assert(!memcmp(small.b, huge.b, ROWS * COLUMNS));
  for (int slot = 0; slot < 2; slot++) assert(!memcmp(small.u[slot], huge.u[slot], ROWS * COLUMNS * sizeof(float)));

  /* `at` lies between two places for `a`, which touch it but do not overlap it. */
  struct { double before[4]; int64_t at[2]; double after[4]; } s = {{5}, {0}, {5}};
  assert(says(cube(1, 2, s.at, s.before + 1), "overlaps"));
  assert(says(cube(1, 2, s.at, (double *)(void *)(s.at + 1)), "overlaps"));
  assert(says(cube(1, -1, s.at, s.after), "negative"));
  assert(says(cube(1, INT64_MAX, s.at, s.after), "too large") && says(cube(INT64_MIN, 1, s.at, s.after), "too large"));
  /* These products wrap to 0, in elements or in bytes. */
  for (int bits = 31; bits <= 32; bits++) assert(says(cube(1, (int64_t)1 << bits, s.at, s.after), "memory"));
  for (int bits = 18; bits <= 32; bits++) assert(says(cube((int64_t)1 << bits, 2, s.at, s.after), "memory"));
  assert(s.before[1] == 0 && s.after[0] == 5 && s.at[1] == 0);
  assert(cube(1, 2, s.at, s.before) == 0 && cube(1, 2, s.at, s.after) == 0 && s.after[0] == 1);
}
