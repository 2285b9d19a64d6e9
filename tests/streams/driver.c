
/* Runs the kernel above as the task in the first argument says, and exits with 0 if all is as it must be. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { N = 9 * 600 };

/* Whether a call ends with an error that has these words, or without them gives the right results. */
static int is_right(int64_t fate, const char *words) {
  int64_t leaves = 0, sum = 0, found = 0, counted = 0;
  int32_t tally[8] = {0}, depth[N];
  float *wide = calloc(40000, sizeof *wide);
  double best = 0;
  const int code = busy(N, fate, &leaves, tally, wide, &best, depth, &sum, &found);
  const float spread = wide[0] + wide[1] + wide[2];
  free(wide);
  if (code || words) return words && strstr(busy_error(code), words);
  for (int k = 0; k < 8; k++) counted += tally[k];
  return leaves == 54 * N / 9 && counted == N && spread == N && best == N - 1 && sum == N * (N - 1) / 2 && found == 1 &&
         depth[N - 1] == 12;
}

static volatile int cells[2];
static void *volatile lost;

int main(int count, char **arguments) {
  const char *task = arguments[count - 1];
  int right = 1;
  if (!strcmp(task, "work")) {
    for (int run = 0; run < 10; run++) right &= is_right(0, 0);
  } else if (!strcmp(task, "fail")) {
    for (int run = 0; run < 5; run++) right &= is_right(1, "`tally` is out of bounds");
  } else if (!strcmp(task, "nested")) {
#pragma omp parallel reduction(& : right)
    right &= is_right(0, 0);
  } else if (!strcmp(task, "flood") || !strcmp(task, "starve")) {
    const struct rlimit limit = {200 << 20, 200 << 20};
    if (!strcmp(task, "starve") && setrlimit(RLIMIT_AS, &limit)) return 1;
    right = is_right(2, "not enough memory for `weights`") && is_right(0, 0);
  } else if (!strcmp(task, "leak")) {
    for (int k = 0; k < 100; k++) lost = malloc(100);
  } else {
    /* Two threads write a cell each or, to race, the same. */
    const int apart = strcmp(task, "race") != 0;
#pragma omp parallel for num_threads(2) schedule(static, 1)
    for (int k = 0; k < 2; k++) {
      for (int again = 0; again < 100000; again++) cells[k * apart] = 1;
    }
    right = cells[0] + cells[1] == 1 + apart;
  }
  return !right;
}
