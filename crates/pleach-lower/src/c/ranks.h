#include <mpi.h>

#ifndef PLEACH_RANKS_TYPES
#define PLEACH_RANKS_TYPES
/* One axis of the process grid: its ranks, a rank's place among those, and the indices that they share out. */
typedef struct { int64_t parts, part, length; } pleach_cut;
/* One axis of an array, in global indices: a rank holds first..end, and owns own_first..own_end of those. */
typedef struct { int64_t first, end, own_first, own_end; } pleach_range;
#endif

/* A rank's block. The process grid is row-major, and its axes split $cuts. */
typedef struct {
$members} $name_blocks;
