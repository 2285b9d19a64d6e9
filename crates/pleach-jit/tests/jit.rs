//! Builds and calls small C libraries, with a cache of the test's own.
#![expect(unsafe_code, reason = "the tests call C")]

use pleach_jit::{Compiler, Error, Jit};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

const SOURCE: &str = "int pleach_call(void **a, int threads) { *(long *)a[0] += 1; return threads; }\n";

/// A compiler that runs the shell `script` and then `cc`, and a cache beside it.
fn wrapped(folder: &Path, script: &str) -> Jit {
    let wrapper = folder.join("my cc");
    fs::write(&wrapper, format!("{script}\nexec cc \"$@\"\n")).unwrap();
    Jit { compiler: Compiler::new(&format!("sh '{}'", wrapper.display())).unwrap(), cache: Some(folder.into()) }
}

fn increment(jit: &Jit, source: &str) -> Result<(), Error> {
    let mut value = 41_i64;
    // SAFETY: every source here takes one pointer to an integer.
    let result = unsafe { jit.load(source)?.call(&mut [(&raw mut value).cast()], 3) };
    assert_eq!((value, result), (42, 3));
    Ok(())
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder.join("libraries")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_compiler_runs_only_for_new_or_damaged_entries() {
    let folder = tempfile::tempdir().unwrap();
    let jit = wrapped(folder.path(), "echo >> \"$0.log\"");
    let builds = |source: &str| {
        increment(&jit, source).unwrap();
        fs::read(folder.path().join("my cc.log")).unwrap().len()
    };
    assert_eq!([builds(SOURCE), builds(SOURCE)], [1, 1]);
    let entry = &entries(folder.path())[0];
    let bytes = fs::read(entry).unwrap();
    fs::remove_file(entry).unwrap();
    fs::write(entry, &bytes[..bytes.len() / 2]).unwrap();
    assert_eq!([builds(SOURCE), builds(SOURCE), builds(&format!("{SOURCE}\n"))], [2, 2, 3]);
}

#[test]
fn concurrent_builds_leave_one_entry() {
    let folder = tempfile::tempdir().unwrap();
    let jit = wrapped(folder.path(), "");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| increment(&jit, SOURCE).unwrap());
        }
    });
    assert_eq!(entries(folder.path()).len(), 1);
}

fn backdate(path: &Path, days: u64) {
    fs::File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60)).unwrap();
}

#[test]
fn what_was_used_longest_ago_makes_room() {
    let folder = tempfile::tempdir().unwrap();
    let jit = wrapped(folder.path(), "");
    increment(&jit, SOURCE).unwrap();
    let used = entries(folder.path()).remove(0);
    backdate(&used, 9);
    let [old, recent] = [("old.so", 5), ("recent.so", 3)].map(|(name, days)| {
        let path = used.with_file_name(name);
        fs::File::create(&path).unwrap().set_len(100 << 20).unwrap();
        backdate(&path, days);
        path
    });
    increment(&jit, SOURCE).unwrap();
    increment(&jit, &format!("{SOURCE}\n")).unwrap();
    assert_eq!([used, old, recent].map(|entry| entry.exists()), [true, false, true]);
}

#[test]
fn a_killed_build_leaves_nothing_that_lasts() {
    if let Some(folder) = std::env::var_os("PLEACH_TEST_VICTIM") {
        let script = "cc \"$@\"; kill -KILL $PPID; exit";
        return increment(&wrapped(folder.as_ref(), script), SOURCE).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let mut victim = Command::new(std::env::current_exe().unwrap());
    let status = victim.arg("a_killed_build").env("PLEACH_TEST_VICTIM", folder.path()).output().unwrap().status;
    assert_eq!(status.signal(), Some(9));
    let (scratch, jit) = (entries(folder.path()).remove(0), wrapped(folder.path(), ""));
    increment(&jit, SOURCE).unwrap();
    assert!(scratch.is_dir(), "another run might be building there");
    backdate(&scratch, 2);
    increment(&jit, &format!("{SOURCE}\n")).unwrap();
    assert!(!scratch.exists());
}

#[test]
fn the_users_level_of_optimization_wins() {
    let jit = |command| Jit { compiler: Compiler::new(command).unwrap(), cache: None };
    let unoptimized = format!("#ifdef __OPTIMIZE__\n#error optimized\n#endif\n{SOURCE}");
    assert!(increment(&jit("cc -O0"), &unoptimized).is_ok() && increment(&jit("cc"), &unoptimized).is_err());
}

#[test]
fn a_folder_that_others_can_write_is_not_used() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("libraries")).unwrap();
    fs::set_permissions(folder.path().join("libraries"), fs::Permissions::from_mode(0o777)).unwrap();
    increment(&wrapped(folder.path(), ""), SOURCE).unwrap();
    assert!(entries(folder.path()).is_empty());
}

#[test]
fn failures_say_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    let message = |jit: &Jit, source| increment(jit, source).unwrap_err().to_string();
    let absent = Jit { compiler: Compiler::new("no-such-compiler -g").unwrap(), cache: None };
    assert!(message(&absent, SOURCE).contains("install GCC or Clang"));
    let serial = wrapped(folder.path(), "case \"$*\" in *-fopenmp*) exit 1;; esac");
    assert!(message(&serial, SOURCE).contains("libomp"));
    let plain = wrapped(folder.path(), "");
    assert!(message(&plain, "#error broken\n").contains("broken"));
    assert!(message(&plain, "int absent(void); int pleach_call(void) { return absent(); }").contains("absent"));
    assert!(matches!(Compiler::new("cc 'open"), Err(Error::Command(_))));
}

#[test]
fn the_host_is_plausible() {
    let host = pleach_jit::host();
    assert!([16, 32, 64].contains(&host.vector_bytes) && host.l1_bytes <= host.l2_bytes && host.cores > 0);
}
