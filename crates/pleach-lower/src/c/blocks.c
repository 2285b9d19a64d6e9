$block_head {
  int pleach_status = PLEACH_NO_GRID;
  pleach_cut pleach_cuts[PLEACH_CUTS] = {{0, 0, 0}};
  while (pleach_next_grid(pleach_cuts, pleach_size, pleach_rank, pleach_grid)) {
    union { int64_t words[sizeof *pleach_blocks / sizeof(int64_t)]; $name_blocks blocks; } pleach_trial;
    const int pleach_code = pleach_query($scalars$places0, pleach_trial.words);
    if (!pleach_code && (pleach_status || pleach_surface(pleach_trial.blocks.$grid) < pleach_surface(pleach_blocks->$grid)))
      *pleach_blocks = pleach_trial.blocks;
    pleach_status = pleach_status ? pleach_code : 0;
  }
  return pleach_status;
}

$head {
  int pleach_size, pleach_rank;
  $name_blocks pleach_blocks;
  pleach_ranks pleach_state;
  MPI_Comm_size(pleach_comm, &pleach_size);
  MPI_Comm_rank(pleach_comm, &pleach_rank);
  int pleach_status = $name_block($scalarspleach_size, pleach_rank, pleach_grid, &pleach_blocks);
  pleach_status = pleach_join(&pleach_state, pleach_comm, pleach_blocks.$grid, pleach_status, $mark);
  if (pleach_status) return pleach_status;
  const pleach_cut *pleach_cuts = pleach_state.cuts;
  const unsigned pleach_fp = pleach_get_fp();
  pleach_status = pleach_kernel($arguments$places(int64_t)(uintptr_t)&pleach_state);
  pleach_set_fp(pleach_fp);
  return pleach_leave(&pleach_state, pleach_status);
}
