;; Does little but allocate: it builds and walks short-lived trees beside one that lasts.
(define (tree depth)
  (if (zero? depth) '() (cons (tree (- depth 1)) (tree (- depth 1)))))

(define (size tree)
  (if (null? tree) 0 (+ 1 (size (car tree)) (size (cdr tree)))))

(define lasting (tree 16))

(let repeat ((round 0) (pairs 0))
  (if (< round 1000)
      (repeat (+ round 1) (+ pairs (size (tree 14))))
      (format #t "~a pairs\n" (+ pairs (size lasting)))))
