//! Sets the crate's configuration here, so that the models need no `RUSTFLAGS`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(feature, values(any()))");
    for cfg in ["gc_tracer_loom", "gc_tracer_models", r#"feature="loom""#] {
        println!("cargo::rustc-cfg={cfg}");
    }
}
