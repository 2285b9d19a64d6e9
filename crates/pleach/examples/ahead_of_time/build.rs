//! Turns the kernel into C, and that into a static library.

use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/smooth.pleach");
    let kernel = pleach::parse(&std::fs::read_to_string("src/smooth.pleach")?)?;
    let file = PathBuf::from(std::env::var("OUT_DIR")?).join("smooth.c");
    std::fs::write(&file, pleach::compile(&kernel, &pleach::Options::default())?.c.source)?;
    // For threads, add `.flag("-fopenmp")` and link OpenMP's library.
    cc::Build::new().file(file).opt_level(3).flag("-Wno-psabi").try_compile("smooth")?;
    Ok(())
}
