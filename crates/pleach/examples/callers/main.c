/* Calls a kernel from C, with one workspace for all calls.

     pleach emit mirror.pleach -o mirror.c --workspace
     cc -O3 -fopenmp -I. main.c mirror.c -lm && ./a.out */
#include "mirror.h"
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  double a[] = {1, 2, 3, 4, 5, 6};
  int64_t bytes = 0;
  int status = mirror_workspace_size(2, 3, 1.0, &bytes);
  void *workspace = malloc((size_t)bytes);
  if (!status) status = mirror_with_workspace(2, 3, 1.0, a, workspace, bytes);
  printf("%s: %g %g\n", mirror_error(status), a[0], a[5]);
  printf("%s\n", mirror_error(mirror_with_workspace(200, 3, 1.0, a, workspace, bytes)));
  free(workspace);
  return status;
}
