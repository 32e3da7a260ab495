/* Fails if a guest's sample adds more than 1 KiB to the stack. It needs an optimised library. */
#include <gc_tracer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

static char stack[1 << 16];
static gct_sampler *sampler;
static uint32_t site, samples;

/* Every hundredth stack is too deep to keep whole. */
static bool frame_at(void *context, size_t depth, gct_frame *frame) {
  (void)context;
  *frame = (gct_frame){"function", "app.lua", site};
  return depth < (site % 100 == 0 ? 2000 : 30);
}

/* This is enough to grow the table and its live file, to sweep, and to fold. */
static void allocate(void) {
  for (site = 0; site < 9000; site++) {
    gct_token *token;
    samples += gct_sampler_allocated(sampler, 100, frame_at, NULL, &token) == GCT_OK;
    if (site % 4 != 0) gct_token_release(token);
  }
}

static size_t bytes_used(void) {
  ucontext_t inner, outer;
  memset(stack, 0x5a, sizeof stack);
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  inner.uc_link = &outer;
  makecontext(&inner, allocate, 0);
  swapcontext(&outer, &inner);
  size_t untouched = 0;
  while (stack[untouched] == 0x5a) untouched++;
  return sizeof stack - untouched;
}

int main(void) {
  gct_tracer *tracer;
  gct_profiler *profiler;
  if (gct_tracer_new(NULL, &tracer) || gct_profiler_new(tracer, &profiler) ||
      gct_profiler_keep_live_file(profiler, "heaps") || gct_profiler_start(profiler, 1) ||
      gct_sampler_new(profiler, &sampler))
    abort();
  size_t bytes = bytes_used();
  printf("%u samples took %zu bytes of stack, with their caller's\n", samples, bytes);
  return samples != 9000 || bytes > 1024;
}
