//! What `gc-tracer run` leaves to the program, and what it says.

use crate::Ended;
use crate::common::{PREFIX, Scratch, installed_library, succeed};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Stdio;

#[test]
fn the_program_keeps_its_arguments_input_output_and_exit_code() {
    let scratch = Scratch::new();
    fs::write(scratch.path("input"), "from the input\n").unwrap();
    let script = r#"printf '[%s]' "$@"; cat; echo its own >&2; exit 9"#;
    let mut command = scratch.run("sh");
    command.args(["-c", script, "sh", "--out", "", "a b", "--"]);
    let ended = Ended::of(command.stdin(File::open(scratch.path("input")).unwrap()));
    assert_eq!(ended.output, "[--out][][a b][--]from the input\n");
    ended.assert(9, "its own\ngc-tracer: sh ended with exit status: 9\n");
}

#[test]
fn the_program_inherits_the_same_signals_and_descriptors() {
    let scratch = Scratch::new();
    let command = PREFIX.join("bin/gc-tracer");
    for changes in [&[][..], &["--ignore-signal=PIPE,CHLD,INT,HUP", "--block-signal=USR1"]] {
        for probe in [&["grep", "^Sig[BIC]", "/proc/self/status"][..], &["ls", "/proc/self/fd"]] {
            let alone = succeed(scratch.command("env").args(changes).args(probe));
            let mut under = scratch.command("env");
            assert_eq!(succeed(under.args(changes).arg(&command).arg("run").args(probe)), alone);
        }
    }
}

#[test]
fn the_program_has_the_terminal_and_gets_ctrl_c_once() {
    let scratch = Scratch::new();
    let script = "n=0; trap 'n=$((n + 1))' INT; test -t 0 && echo ready; \
        for _ in $(seq 1200); do [ $n = 0 ] && sleep 0.05; done; sleep 0.3; exit $((20 + n))";
    fs::write(scratch.path("script"), script).unwrap();
    let line =
        format!("exec env --default-signal {}/bin/gc-tracer run sh script", PREFIX.display());
    let mut terminal = scratch.command("script");
    terminal.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(terminal.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    terminal.stdin.as_ref().unwrap().write_all(b"\x03").unwrap();
    let rest: String = lines.collect();
    assert!(rest.contains("sh ended with exit status: 21"), "{rest}");
    assert_eq!(terminal.wait().unwrap().code(), Some(21));
}

#[test]
fn killing_the_command_kills_the_program() {
    let scratch = Scratch::new();
    let mut command = scratch.run("sh");
    command.args(["-c", "echo; sleep 20 >&-; echo survived"]).stderr(Stdio::null());
    let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, mut rest) = (run.stdout.take().unwrap(), String::new());
    output.read_exact(&mut [0]).unwrap();
    run.kill().unwrap();
    run.wait().unwrap();
    output.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "");
}

#[test]
fn the_summary_also_comes_after_a_kill_and_is_of_this_run_alone() {
    let scratch = Scratch::new();
    Ended::of(&mut scratch.run(scratch.build("shop.cpp", &[]))).assert(0, "open_session");
    let ended = Ended::of(scratch.run(scratch.build("ends.c", &[])).arg("kill"));
    ended.assert(128 + 9, "was killed. This is");
    assert!(ended.errors.contains("main (") && !ended.errors.contains("shop"), "{ended:#?}");
    assert_eq!(scratch.heaps().len(), 2);
}

#[test]
fn each_run_gets_a_new_folder_whatever_the_current_one_is_called() {
    let scratch = Scratch::new();
    let (program, current) = (scratch.build("ends.c", &[]), scratch.path("100% of %p"));
    fs::create_dir(&current).unwrap();
    for folder in ["gc-tracer-ends", "gc-tracer-ends-2"] {
        let mut command = scratch.gc_tracer();
        command.current_dir(&current).arg("run").arg(&program).arg("exec");
        Ended::of(&mut command).assert(3, &format!("gc-tracer profile --peak {folder}\n"));
        assert_eq!(current.join(folder).read_dir().unwrap().count(), 2);
    }
}

#[test]
fn it_says_when_it_cannot_see() {
    let scratch = Scratch::new();
    let run = |flags| Ended::of(&mut scratch.run(scratch.build("unseen.c", flags)));
    run(&["-static"]).assert(5, "it is statically linked");
    run(&["-static-pie"]).assert(5, "it is statically linked");
    run(&["-DOWN_MALLOC"]).assert(5, "its allocator is linked in");
    let as_a_child = Ended::of(scratch.run("sh").args(["-c", "./unseen; exit 6"]));
    as_a_child.assert(6, "unseen allocates: its allocator is linked in");
    run(&[]).assert(5, "mmap");

    // Only root can give a file away. For anyone else, `su` is another user's.
    let program = scratch.path("unseen");
    let is_root = chown(&program, Some(65534), None).is_ok();
    fs::set_permissions(&program, PermissionsExt::from_mode(0o4755)).unwrap();
    let ended = Ended::of(scratch.run(if is_root { "./unseen" } else { "su" }).arg("--version"));
    ended.assert(if is_root { 5 } else { 0 }, "it is setuid");
    assert!(ended.errors.contains("no process left a live file"), "{ended:#?}");
}

#[test]
fn a_program_that_cannot_start_gets_a_shell_s_code_and_leaves_no_folder() {
    let scratch = Scratch::new();
    let run = |arguments: &[&str]| Ended::of(scratch.gc_tracer().arg("run").args(arguments));
    run(&["./missing"]).assert(127, "cannot run ./missing: No such file");
    run(&["/dev/null"]).assert(126, "cannot run /dev/null: Permission denied");
    run(&["--out", "/dev/null/heaps", "true"]).assert(125, "cannot create /dev/null/heaps");
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn it_finds_the_libraries_beside_itself_or_names_the_command_that_installs_them() {
    let scratch = Scratch::new();
    let (program, folder) = (scratch.build("ends.c", &[]), scratch.path("my tools"));
    fs::create_dir(&folder).unwrap();
    let run = || {
        Ended::of(scratch.command(folder.join("gc-tracer")).arg("run").arg(&program).arg("exit"))
    };
    // Another test's fork could hold a copy open for writing if this process made it.
    succeed(scratch.command("cp").arg(PREFIX.join("bin/gc-tracer")).arg(&folder));
    run().assert(125, "run ./install");
    succeed(scratch.command("cp").args(["malloc", "bdwgc"].map(installed_library)).arg(&folder));
    run().assert(3, "32.0 MiB");
}
