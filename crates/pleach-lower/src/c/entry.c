
#ifdef _OPENMP
int omp_get_max_threads(void);
void omp_set_num_threads(int);
#endif

int pleach_call(void **arguments, int threads) {{
  (void)arguments, (void)threads;
#ifdef _OPENMP
  const int before = omp_get_max_threads();
  if (threads > 0) omp_set_num_threads(threads);
#endif
  const int status = {callee}({arguments});
#ifdef _OPENMP
  omp_set_num_threads(before);
#endif
  return status;
}}
