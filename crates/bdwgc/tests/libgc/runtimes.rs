//! Debian's runtimes on libgc.

use crate::host::{Host, Log};

/// The program must print `expected` and exit with 3, both with the adapter and without it. libgc's
/// own log gives its count of collections, and what it found in use after each.
fn check(host: Host, expected: &str) {
    let plain = host.run_plain("");
    assert_eq!(
        (plain.status.code(), &*String::from_utf8_lossy(&plain.stdout)),
        (Some(3), expected)
    );
    for outputs in ["", "GC_TRACER_METRICS=gc.prom GC_TRACER_SLOW_PAUSES=slow GC_TRACER_LIVE=live"]
    {
        let settings =
            format!("GC_PRINT_STATS=1 GC_LOG_FILE=own.log GC_TRACER_LOG=gc.log {outputs}");
        assert_eq!(host.run(&settings), plain);
        let (own, Log(lines)) = (host.read("own.log"), Log::new(&host.read("gc.log")));
        let in_use: Vec<_> = own.lines().filter(|line| line.starts_with("In-use heap: ")).collect();
        assert!(lines.len() > 5);
        assert_eq!(lines.len(), in_use.len());
        for (ours, own) in lines.iter().zip(in_use) {
            let figures = own.split(['(', ' ']).filter_map(|word| word.parse::<f64>().ok());
            let own = figures.sum::<f64>() * 1024.0;
            assert!((ours.number("gc.live") - own).abs() <= own / 20.0 + 2048.0, "{own}: {ours:?}");
        }
        if !outputs.is_empty() {
            assert_eq!(host.metric("gc_collections_total"), lines.len() as f64);
            assert_eq!(host.metric("gc_anomalies_total"), 0.0);
        }
        for log in ["own.log", "gc.log"] {
            std::fs::remove_file(host.path(log)).unwrap();
        }
    }
}

#[test]
fn guile() {
    let program = "(use-modules (ice-9 threads))
      (define (churn)
        (let ((kept (make-vector 64 '())))
          (do ((round 0 (+ round 1))) ((= round 100) (apply + (map length (vector->list kept))))
            (vector-set! kept (modulo round 64) (map number->string (iota 1000))))))
      (display (map join-thread (map (lambda (_) (call-with-new-thread churn)) (iota 4))))
      (exit 3)";
    let host = Host::new("guile-3.0 --no-auto-compile program.scm").file("program.scm", program);
    check(host, "(64000 64000 64000 64000)");
}

/// It enables floating-point traps, and has its own signals for suspending threads.
#[test]
fn ecl() {
    let program = "(defvar table (make-hash-table))
      (dotimes (n 100000) (setf (gethash (mod n 3000) table) (make-array (mod n 90))))
      (princ (hash-table-count table))
      (princ (handler-case (/ 1.0 (float (random 1))) (arithmetic-error () :trapped)))
      (ext:quit 3)";
    check(
        Host::new("ecl --norc --shell program.lisp").file("program.lisp", program),
        "3000TRAPPED",
    );
}

#[test]
fn neko() {
    let program = r#"var kept = $amake(3000), n = 0;
      while (n < 200000) { kept[n % 3000] = $array($string(n), $amake(n % 40)); n += 1; }
      $print(kept[0][0]);
      $loader.loadprim("std@sys_exit", 1)(3);"#;
    check(
        Host::new("neko program.n").file("program.neko", program).prepare("nekoc program.neko"),
        "198000",
    );
}
