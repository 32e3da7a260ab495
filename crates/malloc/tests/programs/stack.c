/* Prints the most bytes of its stack that an allocation and its free have used. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

static char stack[1 << 16];

static void allocate(void) {
    for (int round = 0; round < 20000; round++) {
        free(realloc(malloc(20000), 30000));
        free(calloc(1, 2000));
    }
}

int main(void) {
    ucontext_t inner, outer;
    memset(stack, 0x5a, sizeof stack);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, allocate, 0);
    swapcontext(&outer, &inner);
    size_t untouched = 0;
    while (stack[untouched] == 0x5a) untouched++;
    printf("%zu", sizeof stack - untouched);
}
