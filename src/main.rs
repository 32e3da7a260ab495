//! The `gc-tracer` command. It lives in the library, beside the estimators that it replays.

fn main() -> std::process::ExitCode {
    gc_tracer::report::main()
}
