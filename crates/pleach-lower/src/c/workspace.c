{query}
{head} {{
  int64_t pleach_needed = 0;
  int status = {size}({sizes}&pleach_needed);
  if (status) return status;
  if (pleach_needed > (pleach_room ? pleach_bytes : 0)) return {too_small};
  const unsigned pleach_fp = pleach_get_fp();
  status = pleach_body({arguments}pleach_room, pleach_needed);
  pleach_set_fp(pleach_fp);
  return status;
}}
