/* `start` has a time and three counts; `sums` has those for each section, and then its runs. */
typedef struct {
  long owner, files[3];
  int open, refused;
  int64_t start[4], sums[$room][5];
  char padding[128];
} pleach_meter;

__attribute__((unused)) static void pleach_start(pleach_meter *meter);
__attribute__((unused)) static void pleach_stop(pleach_meter *meter, int section);
static int64_t pleach_nanoseconds(void);
static void pleach_finish(struct $report *out, pleach_meter *meters, int threads);
static void pleach_print(struct $report *out);

__attribute__((unused)) static void pleach_figures(struct pleach_section *it, double flops, double bytes, double traffic, double points) {
  it->flops = flops, it->bytes = bytes, it->traffic = traffic, it->points = points;
}

$kernel

static int pleach_measure($parametersstruct $report *pleach_out) {
  const int pleach_count = pleach_most_threads();
  pleach_meter *const pleach_meters = pleach_out ? __builtin_calloc((unsigned)pleach_count, sizeof(pleach_meter)) : 0;
  if (!pleach_meters) return $failure;
  __builtin_memset(pleach_out, 0, sizeof *pleach_out);
  const unsigned pleach_fp = pleach_get_fp();
  const int64_t pleach_begin = pleach_nanoseconds();
  const int status = pleach_probed($argumentspleach_out->sections, pleach_meters);
  pleach_out->seconds = (double)(pleach_nanoseconds() - pleach_begin + 1) * 1e-9;
  pleach_finish(pleach_out, pleach_meters, pleach_count);
  pleach_set_fp(pleach_fp);
  return status;
}

$profile {
  return pleach_measure($argumentspleach_out);
}

$head {
  struct $report *const pleach_out = __builtin_calloc(1, sizeof *pleach_out);
  const int status = pleach_measure($argumentspleach_out);
  pleach_print(pleach_out);
  return status;
}
