//! Links the Linux binary at a fixed address. Otherwise every start, and so every command's supervisor, would first
//! patch tens of thousands of pointers, most of them for features that it never uses. Libraries, heap and stacks are
//! still placed at random.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name: &str, value: &str| std::env::var(name).is_ok_and(|it| it == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
