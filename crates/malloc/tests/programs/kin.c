/* malloc and its kin. */
#define _GNU_SOURCE
#include "forms.h"
#include <malloc.h>

static void *posix_aligned(size_t size) {
    void *block;
    return posix_memalign(&block, 64, size) == 0 ? block : NULL;
}

static void *after_failed_growth(void *block) {
    volatile size_t hopeless = (size_t)3 << 62;
    if (realloc(block, hopeless) || reallocarray(block, hopeless, 4) || malloc(hopeless)) abort();
    return block;
}

int main(int count, char **arguments) {
    int form = atoi(arguments[1]);
    FORM(malloc(size), free(block))
    FORM(calloc(size / 8, 8), free(block))
    FORM(realloc(malloc(1), size), free(block))
    FORM(realloc(NULL, size), free(realloc(block, 1)))
    FORM(reallocarray(NULL, size / 8, 8), free(reallocarray(block, 1, 1)))
    FORM(malloc(size), free(realloc(block, 0)))
    FORM(round % 1000 == 1 ? after_failed_growth(malloc(size)) : malloc(size), free(block))
    FORM(posix_aligned(size), free(block))
    FORM(aligned_alloc(8, size), free(block))
    FORM(memalign(64, size), free(block))
    FORM(valloc(size), free(block))
    /* jemalloc has no pvalloc, so this one is last. */
    FORM(pvalloc(size), free(block))
}
