// What the test programs share.
#include <gc_tracer.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(call) EXPECT((call) == GCT_OK)
#define REFUSED(call, code, advice) EXPECT((call) == (code) && strstr(gct_last_error(), advice))
#define MS UINT64_C(1000000)

static void fail(int line, const char *condition) {
  fprintf(stderr, "line %d: %s\nlast error: %s\n", line, condition, gct_last_error());
  exit(1);
}
