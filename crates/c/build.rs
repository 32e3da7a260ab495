//! Keeps the shared library loaded for good.
//!
//! After `dlclose`, a monitor's threads would run on in code that is gone. So would the destructor
//! of any thread that had used the library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
