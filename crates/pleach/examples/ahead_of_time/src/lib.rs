//! A safe function around the kernel that `build.rs` has compiled.
//!
//! ```
//! assert_eq!(ahead_of_time::smoothed(&[0.0, 4.0, 8.0, 0.0]), Ok(vec![4.0, 5.0]));
//! assert!(ahead_of_time::smoothed(&[1.0]).unwrap_err().contains("negative length"));
//! ```

use std::ffi::{CStr, c_char, c_int};

unsafe extern "C" {
    fn smooth(n: i64, a: *const f64, b: *mut f64) -> c_int;
    safe fn smooth_error(code: c_int) -> *const c_char;
}

/// The weighted mean around each value but the two at the ends.
pub fn smoothed(values: &[f64]) -> Result<Vec<f64>, String> {
    let mut means = vec![0.0; values.len().saturating_sub(2)];
    // SAFETY: the arrays have the declared lengths for this `n`, and the kernel refuses a negative one.
    match unsafe { smooth(values.len() as i64 - 2, values.as_ptr(), means.as_mut_ptr()) } {
        0 => Ok(means),
        // SAFETY: each code has a static string.
        code => Err(unsafe { CStr::from_ptr(smooth_error(code)) }.to_string_lossy().into_owned()),
    }
}
