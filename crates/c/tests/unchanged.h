// Checks that a call leaves its thread as it was. `promises.rs` puts `before` and `after` around
// every call in `interface.c`.
#define _GNU_SOURCE

#include <gc_tracer.h>

#include <errno.h>
#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  sigset_t mask;
  stack_t stack;
  void (*handlers[NSIG])(int);
} signal_state;

static __thread signal_state signals_before;

static void read_signals(signal_state *state) {
  memset(state, 0, sizeof *state);
  pthread_sigmask(SIG_BLOCK, NULL, &state->mask);
  sigaltstack(NULL, &state->stack);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0) state->handlers[number] = action.sa_handler;
  }
}

// With these traps, nearly any arithmetic in the host's environment ends the program.
static void before(void) {
  read_signals(&signals_before);
  feclearexcept(FE_ALL_EXCEPT);
  fesetround(FE_UPWARD);
#if defined(TRAPS) && defined(__GLIBC__)
  feenableexcept(FE_ALL_EXCEPT);
#endif
  errno = EDOM;
}

static gct_result after(const char *name, gct_result result) {
  const char *changed = errno != EDOM ? "errno" : fetestexcept(FE_ALL_EXCEPT) ? "the flags" : NULL;
  volatile double one = 1, tiny = 1e-30;
  fenv_t ours;
  feholdexcept(&ours);
  if (one + tiny == one) changed = "the rounding";
  fesetenv(FE_DFL_ENV);
  signal_state now;
  read_signals(&now);
  if (memcmp(&now, &signals_before, sizeof now)) changed = "the signals";
  if (changed) {
    fprintf(stderr, "%s changed %s\n", name, changed);
    exit(1);
  }
  return result;
}
