/* A program's argument chooses one of its ways to allocate `size` bytes and to free `block`.
 * That form then allocates 500 MB in small blocks and two large ones, and frees all but the last. */
#include <stdio.h>
#include <stdlib.h>

#define FORM(allocate, release)                                       \
    if (form-- == 0) {                                                \
        for (int round = 0; round < 500002; round++) {                \
            size_t size = round < 500000 ? 1000 : 32 << 20;           \
            void *volatile block = allocate;                          \
            if (!block) abort();                                      \
            if (round <= 500000) release;                             \
        }                                                             \
        printf("%s and %s", #allocate, #release);                     \
    }
