//! The system's libisl, through its C interface.

#![expect(unsafe_code, reason = "calls a C library")]

use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::time::{Duration, Instant};

type Object = *mut c_void;

/// The object that a call leaves, and the truth value that it gives if it is a test.
type Outcome = (Object, Option<c_int>);

unsafe extern "C" {
    fn free(memory: *mut c_char);
}

/// A function of isl on one or two `isl_map`s.
#[derive(Clone, Copy)]
pub enum Call {
    /// Takes a map, and gives an object of the named type.
    Unary(&'static str, &'static str),
    /// Takes two maps, and gives a map.
    Binary(&'static str),
    /// `isl_map_is_empty` of the intersection.
    IsEmpty,
    /// `isl_map_sample` of the intersection.
    Sample,
    /// `isl_map_is_subset`.
    IsSubset,
}

pub struct Isl {
    library: Library,
    context: Object,
}

// Safety, throughout: each function has the signature that isl's headers give it, and each object is freed once.
impl Isl {
    pub fn open() -> Result<Self, libloading::Error> {
        let library = unsafe { Library::new("libisl.so.23") }?;
        let context = unsafe { library.get::<extern "C" fn() -> Object>(b"isl_ctx_alloc") }?();
        Ok(Self { library, context })
    }

    pub fn version(&self) -> String {
        let version = self.function::<extern "C" fn() -> *const c_char>("version")();
        unsafe { CStr::from_ptr(version) }.to_string_lossy().trim().into()
    }

    /// Makes `call` once on each of `count` copies of the operands. Gives the time of one, and the answer as text.
    ///
    /// Each copy is parsed afresh, as isl keeps what it learns in its operands, and copies those that are shared.
    pub fn time(&self, call: Call, operands: &[&str], count: u32) -> (Duration, String) {
        let read = self.function::<extern "C" fn(Object, *const c_char) -> Object>("map_read_from_str");
        let read = |text: &&str| read(self.context, CString::new(*text).expect("a text has no NUL").as_ptr());
        let copies: Vec<Vec<_>> = (0..count).map(|_| operands.iter().map(read).collect()).collect();
        let unary = |name: &str| self.function::<extern "C" fn(Object) -> Object>(name);
        let binary = |name: &str| self.function::<extern "C" fn(Object, Object) -> Object>(name);
        let (intersect, sample) = (binary("map_intersect"), unary("map_sample"));
        let is_empty = self.function::<extern "C" fn(Object) -> c_int>("map_is_empty");
        let is_subset = self.function::<extern "C" fn(Object, Object) -> c_int>("map_is_subset");
        let timed = |kind, run: &dyn Fn(&[Object]) -> Outcome| {
            let start = Instant::now();
            let results: Vec<_> = copies.iter().map(|copy| run(copy)).collect();
            let time = start.elapsed() / count;
            let answer = results[0].1.map_or_else(|| self.text(kind, results[0].0), |truth| (truth == 1).to_string());
            results.iter().for_each(|result| _ = unary(&format!("{kind}_free"))(result.0));
            (time, answer)
        };
        match call {
            Call::Unary(name, kind) => {
                let function = unary(name);
                timed(kind, &|maps| (function(maps[0]), None))
            }
            Call::Binary(name) => {
                let function = binary(name);
                timed("map", &|maps| (function(maps[0], maps[1]), None))
            }
            Call::Sample => timed("basic_map", &|maps| (sample(intersect(maps[0], maps[1])), None)),
            Call::IsEmpty => timed("map", &|maps| {
                let both = intersect(maps[0], maps[1]);
                (both, Some(is_empty(both)))
            }),
            Call::IsSubset => {
                let result = timed("map", &|maps| (maps[0], Some(is_subset(maps[0], maps[1]))));
                copies.iter().for_each(|maps| _ = unary("map_free")(maps[1]));
                result
            }
        }
    }

    fn text(&self, kind: &str, object: Object) -> String {
        assert!(!object.is_null(), "isl failed");
        let characters = self.function::<extern "C" fn(Object) -> *mut c_char>(&format!("{kind}_to_str"))(object);
        let text = unsafe { CStr::from_ptr(characters) }.to_string_lossy().into();
        unsafe { free(characters) };
        text
    }

    fn function<F: Copy>(&self, name: &str) -> F {
        *unsafe { self.library.get(format!("isl_{name}").as_bytes()) }.expect("libisl has the function")
    }
}
