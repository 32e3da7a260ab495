;; Guile programs whose heaps have a known shape: `guile programs.scm NAME SEED`.
(define name (cadr (command-line)))
(define state (seed->random-state (string-append name (caddr (command-line)))))
(define (between low high) (+ low (random (- high low) state)))

(define size (between 5000 30000))
(define leak-every (between 10 40))
(define cache (make-hash-table))
(define lost '())

(do ((step (between 400000 700000) (- step 1))) ((zero? step))
  (let ((entry (cons (number->string step) (make-vector 24 step))))
    (hashv-set! cache (random size state) entry)
    (when (and (string=? name "leak") (zero? (modulo step leak-every)))
      (set! lost (cons entry lost)))))
