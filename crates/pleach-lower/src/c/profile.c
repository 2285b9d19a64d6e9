/* Profiling. Each thread has a meter of its own, so that measuring needs no lock and no global. */

/* Three events of perf_event_open, each as its type and its number: cycles, instructions and last-level cache misses. */
#ifndef PLEACH_EVENTS
#define PLEACH_EVENTS 0, 0, 0, 1, 0, 3
#endif

#ifdef __linux__
#include <sys/syscall.h>
long syscall(long, ...);

static void pleach_close_counters(pleach_meter *meter) {
  while (meter->open) syscall(SYS_close, meter->files[--meter->open]);
}

/* Counters follow a thread of the system, and OpenMP may give its number to another in the next team. */
static void pleach_open_counters(pleach_meter *meter) {
  static const uint64_t events[] = {PLEACH_EVENTS};
  const long self = syscall(SYS_gettid);
  if (meter->owner == self) return;
  pleach_close_counters(meter);
  for (meter->owner = self; meter->open < 3; meter->open++) {
    enum { GROUP = 8, PINNED = 4, NO_KERNEL = 32, NO_HYPERVISOR = 64, CLOSE_ON_EXEC = 8 };
    const int k = meter->open;
    const struct { uint32_t type, size; uint64_t event, period, sample, format, flags, rest[2]; } wish = {
        (uint32_t)events[2 * k], 64, events[2 * k + 1], 0, 0, GROUP, NO_KERNEL | NO_HYPERVISOR | (k ? 0 : PINNED), {0}};
    meter->files[k] = syscall(SYS_perf_event_open, &wish, 0L, -1L, k ? meter->files[0] : -1L, (long)CLOSE_ON_EXEC);
    if (meter->files[k] < 0) return;
  }
}

static int pleach_read_counters(const pleach_meter *meter, int64_t counts[4]) {
  return meter->open == 3 && syscall(SYS_read, meter->files[0], counts, 32L) == 32;
}
#else
#define pleach_close_counters(meter) (void)0
#define pleach_open_counters(meter) (void)0
#define pleach_read_counters(meter, counts) 0
#endif

typedef struct { long seconds, nanoseconds; } pleach_time;
int timespec_get(pleach_time *, int);
int dprintf(int, const char *, ...);

static int64_t pleach_nanoseconds(void) {
  pleach_time now = {0, 0};
  timespec_get(&now, 1);
  return (int64_t)now.seconds * 1000000000 + now.nanoseconds;
}

static void pleach_start(pleach_meter *meter) {
  if (!meter->refused) {
    pleach_open_counters(meter);
    meter->refused = !pleach_read_counters(meter, meter->start);
  }
  meter->start[0] = pleach_nanoseconds();
}

static void pleach_stop(pleach_meter *meter, int section) {
  int64_t *const sums = meter->sums[section], end = pleach_nanoseconds(), now[4] = {0};
  meter->refused = meter->refused || !pleach_read_counters(meter, now);
  now[0] = end;
  for (int k = 0; k < 4; k++) sums[k] += now[k] - meter->start[k];
  sums[4]++;
}

/* Appends to the report's text, of which `length` bytes are written. */
#define pleach_say(...) (length += (unsigned)__builtin_snprintf(out->text + length, sizeof out->text - length, __VA_ARGS__))

static void pleach_write_report(struct $report *out, int counted, int refused) {
  unsigned length = 0;
  int bounded = 0, unknown = 0;
  pleach_say("%10s %6s %8s %10s %10s %10s %10s", "ms", "share", "runs", "GFLOP/s", "GB/s", "mem GB/s", "Mpoints/s");
  if (counted) pleach_say(" %10s %10s %10s", "cycles", "instr", "misses");
  pleach_say("  section\n");
  for (int k = 0; k < out->count; k++) {
    const struct pleach_section *const it = out->sections + k;
    const double work[] = {it->flops * 1e-9, it->bytes * 1e-9, it->traffic * 1e-9, it->points * 1e-6};
    if (!it->runs) continue;
    pleach_say("%10.3f %5.1f%% %8lld", it->seconds * 1e3, 100 * it->seconds / out->seconds, (long long)it->runs);
    for (int column = 0; column < 4; column++) {
      const double rate = work[column] / it->seconds;
      char cell[32] = "-";
      if (work[column] >= 0 && it->seconds > 0)
        __builtin_snprintf(cell, sizeof cell, "%s%.4g", !it->bound || column == 2 || (rate == 0 && it->bound > 0) ? "" : it->bound > 0 ? "<=" : ">=", rate);
      bounded |= cell[1] == '=';
      unknown |= work[column] < 0;
      pleach_say(" %10s", cell);
    }
    if (counted) pleach_say(" %10.4g %10.4g %10.4g", (double)it->cycles, (double)it->instructions, (double)it->misses);
    pleach_say("  %s\n", it->name);
  }
  pleach_say("%10.3f in the whole call, with its waits at barriers\n", out->seconds * 1e3);
  pleach_say("GB/s counts every access; mem GB/s is an estimate of the memory traffic.\n");
  if (bounded) pleach_say("<= and >= mark bounds: data decide how much of that work runs.\n");
  if (unknown) pleach_say("- marks work that has no closed form: data decide the trips of a loop.\n");
  if (refused) pleach_say("No hardware counters: this system does not give them to this process.\n");
}

/* Sums the meters into the report, and frees them. A section takes as long as its slowest thread. */
static void pleach_finish(struct $report *out, pleach_meter *meters, int threads) {
  static const struct { const char *name; int bound; } sections[] = {$labels{0, 0}};
  int opened = 0, refused = 0;
  for (int thread = 0; thread < threads; thread++) {
    opened |= meters[thread].open, refused |= meters[thread].refused;
    pleach_close_counters(meters + thread);
  }
  const int counted = opened && !refused;
  for (; sections[out->count].name; out->count++) {
    struct pleach_section *const it = out->sections + out->count;
    it->name = sections[out->count].name, it->bound = sections[out->count].bound;
    it->runs = meters->sums[out->count][4];
    for (int thread = 0; thread < threads; thread++) {
      const int64_t *const sums = meters[thread].sums[out->count];
      if ((double)sums[0] * 1e-9 > it->seconds) it->seconds = (double)sums[0] * 1e-9;
      it->cycles += sums[1], it->instructions += sums[2], it->misses += sums[3];
    }
    if (!counted) it->cycles = it->instructions = it->misses = -1;
  }
  __builtin_free(meters);
  pleach_write_report(out, counted, refused);
}

static void pleach_print(struct $report *out) {
  if (out) dprintf(2, "%s", out->text);
  __builtin_free(out);
}
