//! Scratch from the caller's workspace: the same results, with no allocation and no byte outside it touched.

mod common;

use common::{Closeness, compare, jit, seeded};
use pleach::kernel::Argument;
use pleach::lower::c::{self, Externals};
use pleach::{Arguments, Executable, Kernel, Options, Type, compile, interpret, parse};

/// Before the kernel's source. Allocating fails.
const NO_HEAP: &str = "#define __builtin_malloc(bytes) ((void)(bytes), (void *)0)
#define __builtin_calloc(bytes, count) ((void)(bytes), (void *)0)
#pragma GCC diagnostic error \"-Wunused-variable\"
#pragma GCC diagnostic error \"-Wunused-parameter\"
";

/// After it. The workspace is misaligned, full of rubbish and fenced. A code from 1000 up tells what went wrong.
const CALLER: &str = r#"
#include <omp.h>
#include <stdlib.h>
#include <string.h>

static int says(int code, const char *words) { return strstr(k_error(code), words) != 0; }

int pleach_call(void **a, int threads) {
  omp_set_num_threads(threads);
  int64_t bytes = -1;
  if (k_workspace_size(SCALARS &bytes) || bytes <= 0) return 1000;
  char *block = memset(malloc(bytes + 4096), 0x7f, bytes + 4096), *room = block + 1 + (-(uintptr_t)block & 63);
  if (!says(k_with_workspace(ARGUMENTS room, bytes - 1), "too small")) return 1001;
  if (!says(k_with_workspace(ARGUMENTS 0, bytes), "too small")) return 1002;
  if (!says(k_with_workspace(ARGUMENTS a[LAST], bytes), "overlaps")) return 1003;
  if (!says(k(PLAIN), "not enough memory")) return 1004;
  const int status = k_with_workspace(ARGUMENTS room, bytes);
  for (char *byte = block; byte < block + bytes + 4096; byte++) {
    if ((byte < room || byte >= room + bytes) && *byte != 0x7f) return 1005;
  }
  free(block);
  return status;
}"#;

/// Runs the kernel `k`, whose scalars are `i64`s and whose last argument is an array, in a workspace.
fn run(kernel: &Kernel, options: Options, externals: &Externals, arguments: &mut Arguments) {
    assert!(kernel.scalars.iter().all(|scalar| scalar.ty == Type::I64));
    let file = c::print(&compile(kernel, &Options { workspace: true, ..options }).unwrap().function, externals);
    let list = |with_arrays: bool| -> String {
        let text = |(position, argument): (usize, &Argument)| match argument {
            Argument::Scalar(_) => Some(format!("*(int64_t *)a[{position}], ")),
            Argument::Array(_) => with_arrays.then(|| format!("a[{position}], ")),
        };
        kernel.arguments.iter().enumerate().filter_map(text).collect()
    };
    let caller = CALLER.replace("SCALARS", &list(false)).replace("ARGUMENTS", &list(true));
    let caller = caller.replace("PLAIN", list(true).trim_end_matches(", "));
    let caller = caller.replace("LAST", &(kernel.arguments.len() - 1).to_string());
    let source = [&file.header, NO_HEAP, &file.source, &caller].concat();
    // SAFETY: this is the kernel's own C, called with its own arguments.
    #[expect(unsafe_code, reason = "the caller answers for C of its own")]
    let executable = unsafe { Executable::from_c(kernel, &source, file.failures, &jit()) }.unwrap();
    executable.call(arguments, 3).unwrap();
}

fn check(text: &str, schedule: Option<&str>, closeness: Closeness) {
    let kernel = parse(text).unwrap();
    let mut actual = seeded(&kernel, Arguments::new().with("n", 21).with("m", 150));
    let mut expected = actual.clone();
    interpret(&kernel, &mut expected).unwrap();
    let options = Options { stress: true, schedule: schedule.map(Into::into), ..Options::default() };
    run(&kernel, options, &Externals::default(), &mut actual);
    assert_eq!(compare(&kernel, &expected, &actual, closeness), Ok(()));
}

#[test]
fn a_temp_that_shows_its_zeros_has_them() {
    let text = "kernel k(n: i64, m: i64, in a: f64[n, m], out b: f64[n, m]) {
      temp w: f64[n, m]
      forall i in 0..n, j in 0..m { if a[i, j] > 1 { w[i, j] = a[i, j] }; b[i, j] = w[n-1-i, j] }
    }";
    check(text, None, Closeness::Bits);
}

#[test]
fn threads_have_their_own_scratch_in_it() {
    let text = "kernel k(n: i64, m: i64, in a: f64[n, m], out b: f64[n, m]) {
      temp w: f64[m]
      for i in 0..n { for j in 0..m { w[j] = a[i, j]*a[i, j] }; for j in 0..m { b[i, j] = w[m-1-j] + w[0] } }
    }";
    check(text, Some("pleach schedule 1\nprivatize w at b: i\nparallelize b: i\n"), Closeness::Ulps(4.0));
}

#[test]
fn packs_and_pipelines_take_it() {
    let product = "kernel k(n: i64, m: i64, in a: f64[n, m], in b: f64[m, n], inout c: f64[n, n]) {
      for i in 0..n, j in 0..n, l in 0..m { c[i, j] += a[i, l]*b[l, j] }
    }";
    let heat = "kernel k(n: i64, m: i64, inout u: f64[ring 2, -1..n+1, -1..m+1]) {
      for t in 0..n { forall x in 0..n, y in 0..m { u[t+1, x, y] = (u[t, x-1, y] + u[t, x+1, y] + u[t, x, y+1])/3 } }
    }";
    [product, heat].into_iter().for_each(|text| check(text, None, Closeness::Ulps(64.0)));
}

#[test]
fn an_opaque_statement_gets_its_threads_scratch() {
    let text = "kernel k(n: i64, m: i64, out b: f64[n]) {
      assume m >= 1
      temp w: f64[m]
      for i in 0..n { opaque fill writes w[0..m] cost 100; b[i] = w[m-1] }
    }";
    let (kernel, mut externals) = (parse(text).unwrap(), Externals::default());
    externals.bodies.insert("fill".into(), "for (int64_t j = 0; j < m; j++) w[j] = (double)(i + j);".into());
    let mut arguments = seeded(&kernel, Arguments::new().with("n", 4).with("m", 100));
    let schedule = Some("pleach schedule 1\nprivatize w at b: i\nparallelize b: i\n".into());
    run(&kernel, Options { stress: true, schedule, ..Options::default() }, &externals, &mut arguments);
    assert_eq!(arguments.tensor("b").unwrap().elements(), Some(&[99.0, 100.0, 101.0, 102.0][..]));
}

#[test]
fn memory_that_data_decide_is_refused() {
    let text = "kernel k(n: i64, inout s: i64) { stream work: i64; push work, n; consume v in work { s += v } }";
    let refusal = compile(&parse(text).unwrap(), &Options { workspace: true, ..Options::default() }).unwrap_err();
    assert!(refusal.to_string().contains("data decide how much memory `work` needs"), "{refusal}");
}
