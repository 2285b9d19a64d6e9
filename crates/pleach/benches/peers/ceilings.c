/* Measures the ceilings of a roofline on all threads: f32 flops, and bytes read from the last cache and from memory, each
   per second. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __AVX512F__
typedef float vector __attribute__((vector_size(64)));
#else
typedef float vector __attribute__((vector_size(32)));
#endif
enum { CHAINS = 12, STREAMS = 8, TRIES = 7 };
static volatile float sink;

static double multiply_adds(long trips) {
  vector chains[CHAINS], factor = sink - (vector){0};
  for (int chain = 0; chain < CHAINS; chain++) chains[chain] = factor + (float)chain;
  for (long trip = 0; trip < trips; trip++) {
    for (int chain = 0; chain < CHAINS; chain++) chains[chain] = chains[chain] * factor + factor;
  }
  for (int chain = 1; chain < CHAINS; chain++) chains[0] += chains[chain];
  sink = chains[0][0] * 0;
  return 2.0 * trips * CHAINS * (sizeof(vector) / sizeof(float));
}

/* Reads `bytes` of this thread's own again and again, as several streams that start in different sets of the cache. */
static double reads(long bytes) {
  static _Thread_local vector *memory;
  const long most = 1L << 29, length = bytes / STREAMS / sizeof(vector) - 18, passes = 2 * most / bytes;
  if (!memory) memory = memset(aligned_alloc(1 << 21, most), 0, most);
  vector sums[STREAMS] = {0};
  for (long pass = 0; pass < passes; pass++) {
    for (long at = 0; at < length; at++) {
      for (int stream = 0; stream < STREAMS; stream++) sums[stream] += memory[stream * length + at];
    }
  }
  for (int stream = 1; stream < STREAMS; stream++) sums[0] += sums[stream];
  sink = sums[0][0];
  return (double)passes * length * STREAMS * sizeof(vector);
}

static double best_rate(double (*work)(long), long size) {
  double best = 0;
  for (int try = 0; try < TRIES; try++) {
    double done = 0, start = omp_get_wtime();
#pragma omp parallel reduction(+ : done)
    done += work(size);
    const double rate = done / (omp_get_wtime() - start);
    if (rate > best) best = rate;
  }
  return best;
}

int main(void) {
  printf("%g %g %g\n", best_rate(multiply_adds, 20000000), best_rate(reads, 1L << 22), best_rate(reads, 1L << 29));
}
