//! The kernels of the tests. Seeded integers are 0, so those that need cells compute them.

/// Sources and receivers astride every pair of cells, a sub-domain, and snapshots.
pub const WAVE: &str = "kernel wave(nx: i64, ny: i64, nz: i64, nt: i64, np: i64,
    in m: f64[nx, ny, nz], in src: f64[nt, np], inout u: f64[ring 3, -2..nx+2, -1..ny+1, -1..nz+1],
    out rec: f64[nt, np], out snap: f64[(nt+2)//3, nx, ny, nz]) {
  temp cell: i32[np, 2]
  forall p in 0..np { cell[p, 0] = p*7 % (nx-1); cell[p, 1] = p*5 % (ny-1) }
  for t in 0..nt {
    forall x in 0..nx, y in 0..ny, z in 0..nz {
      let around = u[t, x-2, y, z] + u[t, x+2, y, z] + u[t, x, y-1, z] + u[t, x, y+1, z] + u[t, x, y, z+1]
      u[t+1, x, y, z] = around*m[x, y, z]/5 - u[t-1, x, y, z]/2
      if t % 3 == 0 { snap[t//3, x, y, z] = u[t, x, y, z] }
    }
    forall x in nx-9..nx, y in 0..ny, z in 0..nz { u[t+1, x, y, z] *= 0.5 }
    forall p in 0..np, i in 0..2, j in 0..2 {
      u[t+1, cell[p, 0] + i, cell[p, 1] + j, 2] += src[t, p]/m[cell[p, 0] + i, cell[p, 1] + j, 2]
    }
    for p in 0..np {
      rec[t, p] = 1
      for i in 0..2, j in 0..2 { rec[t, p] += (1 + i + 2*j)*u[t, cell[p, 0] + i, cell[p, 1] + j, 1] }
    }
  }
}";

/// Red-black relaxation until it settles, with walls, and every kind of reduction.
pub const SOLVER: &str = "kernel solver(nx: i64, ny: i64, in f: f64[nx, ny], inout u: f64[nx, ny],
    out trips: i32, out change: f64, inout product: f64, inout rows: f64[nx], out top: f64[ny], out high: i32) {
  temp old: f64[nx, ny]
  trips = 0; change = 1
  while change > 0.01 {
    forall x in 0..nx, y in 0..ny { old[x, y] = u[x, y] }
    for colour in 0..2 {
      forall x in 1..nx-1, y in 1..ny-1 {
        if (x + y) % 2 == colour { u[x, y] = (u[x-1, y] + u[x+1, y] + u[x, y-1] + u[x, y+1] + f[x, y])/4 }
      }
    }
    forall y in 0..ny { u[0, y] = u[1, y]/2 }
    change = 0
    forall x in 0..nx, y in 0..ny { change max= abs(u[x, y] - old[x, y]) }
    trips += 1
  }
  high = 3
  forall x in 0..nx, y in 0..ny { product *= f[x, y]; rows[x] -= u[x, y]; high += u[x, y] > 2 }
  forall x in 1..nx { product *= rows[x] - rows[x-1] }
  forall y in 0..ny { top[y] = u[nx-1, y] }
}";

/// Both axes are periodic, corners are read, and sources lie beside the ends.
pub const TORUS: &str =
    "kernel torus(nx: i64, ny: i64, nt: i64, shift: i64, in c: f64[nx, ny], inout u: f64[ring 2, nx, ny]) {
  temp cell: i64[3]
  forall p in 0..3 { cell[p] = p*(nx-1)//2 + shift }
  for t in 0..nt {
    forall x in 0..nx, y in 0..ny {
      u[t+1, x, y] = u[t, (x-1+nx) % nx, (y+1) % ny]*c[(x+1) % nx, y] - u[t, (x+2) % nx, y]/3 + u[t, x, (y-1) % ny]
    }
    for p in 0..3 { u[t+1, cell[p], ny-1] += c[cell[p], ny-1] }
  }
}";

/// Periodic by copies into the halo, and pinned to one cell.
pub const COPIES: &str = "kernel copies(nx: i64, ny: i64, nt: i64, inout u: f64[ring 2, -2..nx+2, -1..ny+1]) {
  assume nx >= 2 and ny >= 1
  for t in 0..nt {
    forall g in 0..2, y in 0..ny { u[t, g-2, y] = u[t, nx-2+g, y]; u[t, nx+g, y] = u[t, g, y] }
    forall x in -2..nx+2 { u[t, x, -1] = u[t, x, ny-1]; u[t, x, ny] = u[t, x, 0] }
    forall x in 0..nx, y in 0..ny { u[t+1, x, y] = u[t, x-2, y+1] + u[t, x+2, y-1]/2 }
    let level = u[t+1, 0, 0]
    forall x in 0..nx, y in 0..ny { u[t+1, x, y] -= level }
  }
}";

/// Widened temps under a mask and a region, fields of fewer axes, and a sum along one.
pub const COLUMNS: &str =
    "kernel columns(ni: i64, nj: i64, nk: i64, in a: f64[-1..nk, -1..nj+1, ni+2], in w: f64[nk+1],
    in ps: f64[nj, -1..ni], inout b: f64[nk, nj, ni], inout sum: f64[nj, ni]) {
  temp s: f64[auto, auto, auto]
  forall k in 0..nk, j in 0..nj, i in 0..ni {
    s[k, j, i] = a[k, j, i+1]
    if a[k, j, i] > 1 { s[k, j, i] *= 2 }
    if j == -1 { s[k, j, i] = 0 }
    b[k, j, i] += s[k-1, j-1, i+1] - s[k, j+1, i]*w[k+1]*ps[j, i-1]
    sum[j, i] += b[k, j, i]
  }
}";

/// Fails where and when it is told to, in a loop that only a reduction ends.
pub const FAULTY: &str = "kernel faulty(n: i64, m: i64, cell: i64, step: i64, far: i64, inout u: f64[ring 2, -1..n+1, m], out total: f64) {
  temp at: i64[1]
  at[0] = far; total = 0
  while total < 1 {
    for t in 0..6 {
      forall x in 0..n, y in 0..m { u[t+1, x, y] = (u[t, x-1, y] + u[t, x+1, y])/2 + 1//(abs(x - cell) + abs(t - step)) }
    }
    u[0, at[0], 0] += 1
    forall x in 0..n, y in 0..m { total += u[0, x, y] }
  }
}";
