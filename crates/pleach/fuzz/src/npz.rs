//! The command line's reader of `.npz` files. An input that is no archive becomes an entry of one, with a right checksum.
#![no_main]
#![expect(dead_code, reason = "only the reader is used")]

#[path = "../../src/bin/pleach/npz.rs"]
mod npz;
#[path = "../../src/bin/pleach/report.rs"]
mod report;

use std::io::Write;
use std::sync::LazyLock;
use zip::write::SimpleFileOptions;

static KERNELS: LazyLock<[pleach::Kernel; 4]> = LazyLock::new(|| {
    ["a: f32, in c: i64[2]", "c: f64, in a: f32[2, 2]", "nx: i32, in a: f64[2]", "in a: bool[2]"]
        .map(|arguments| pleach::parse(&format!("kernel k({arguments}) {{}}")).unwrap())
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    if bytes.starts_with(b"PK") {
        file.write_all(bytes).unwrap();
    } else {
        let mut zip = zip::ZipWriter::new(file.as_file_mut());
        zip.start_file("a.npy", SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored))
            .unwrap();
        zip.write_all(bytes).unwrap();
        zip.finish().unwrap();
    }
    let Ok(mut archive) = npz::Archive::open(file.path()) else { return };
    for kernel in &*KERNELS {
        kernel.scalars.iter().for_each(|scalar| drop(archive.number(scalar)));
        kernel.arrays.iter().for_each(|array| drop(archive.tensor(array)));
    }
});
