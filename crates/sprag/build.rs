//! Lays an optimised binary out so that it starts sooner, in less memory. It works the same without this.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=startup.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("OPT_LEVEL") == "0" || variable("HOST") != variable("TARGET") {
        return;
    }
    // Unpacked, the relocations are megabytes that every start must read.
    let packing = "-Wl,-z,pack-relative-relocs".to_owned();
    // The kernel maps code 64 KiB at a time, so functions that are scattered bring in most of the binary.
    let ordering = format!("-T{}/startup.ld", variable("CARGO_MANIFEST_DIR"));
    for argument in [packing, ordering].into_iter().filter(|argument| works(argument) == Some(true)) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

/// Whether a program that is linked with this argument runs. Not every linker takes it, nor every C library.
fn works(argument: &str) -> Option<bool> {
    let program = PathBuf::from(env::var_os("OUT_DIR")?).join("probe");
    let source = program.with_extension("rs");
    fs::write(&source, "fn main() {}").ok()?;
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.args(flags.split_terminator('\x1f')).args(env::var("RUSTC_LINKER").map(|it| format!("-Clinker={it}")));
    rustc.arg(format!("-Clink-arg={argument}")).arg("-o").args([&program, &source]);
    Some(rustc.output().ok()?.status.success() && Command::new(program).output().ok()?.status.success())
}
