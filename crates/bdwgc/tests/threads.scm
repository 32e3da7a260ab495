;; Allocates on four threads, and prints libgc's own counts as `programs.c` does.
(use-modules (ice-9 threads))

(define rounds (string->number (cadr (command-line))))

(define (churn)
  (let ((kept (make-vector 64 '())))
    (do ((round 0 (+ round 1))) ((= round rounds))
      (vector-set! kept (modulo round 64) (map number->string (iota 1000))))))

(for-each join-thread (map (lambda (_) (call-with-new-thread churn)) (iota 4)))

(gc)
(gc-disable)
(let* ((statistics (gc-stats))
       (figure (lambda (name) (assq-ref statistics name))))
  (format #t "counts ~a ~a ~a\n" (getpid) (figure 'gc-times)
          (- (figure 'heap-total-allocated) (figure 'heap-allocated-since-gc))))
