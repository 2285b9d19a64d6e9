#ifndef PLEACH_SECTION
#define PLEACH_SECTION
/* One outermost section, over a whole call. A negative number is unknown. */
struct pleach_section {
  const char *name;
  int64_t runs;
  double seconds;
  double flops, bytes, traffic, points; /* closed forms at the call's sizes, which hold if the section ran */
  int bound;                            /* 0 if flops, bytes and points are exact, 1 for upper bounds, -1 for lower */
  int64_t cycles, instructions, misses; /* summed over the threads */
};
#endif

struct $report {
  char text[$text]; /* the table, for people */
  double seconds;
  int count;
  struct pleach_section sections[$room];
};
