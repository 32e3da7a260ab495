/* Prints what a host can see of its own state, which must be the same under the library. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static int entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder)) count++;
    return closedir(folder), count;
}

int main(void) {
    printf("at the start: errno %d, dlerror %d\n", errno, dlerror() != NULL);
    printf("has new: %d\n", dlsym(RTLD_DEFAULT, "_Znwm") != NULL);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INEXACT);
    int changes = 0;
    for (int round = 0; round < 2000; round++) {
        errno = EDOM;
        free(realloc(calloc(1, 20000), 40000));
        free(malloc(50000));
        changes += errno != EDOM;
    }
    printf("errno changed %d times, flags %d\n", changes, fetestexcept(FE_ALL_EXCEPT));
    volatile size_t hopeless = -4096;
    int has_failed = malloc(hopeless) == NULL;
    printf("failed: %d, errno %d\n", has_failed, errno);
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("blocks SIGINT: %d\n", sigismember(&mask, SIGINT));
    printf("threads %d, descriptors %d\n", entries("/proc/self/task"), entries("/proc/self/fd"));
    printf("room in a large block: %zu\n", malloc_usable_size(malloc(40 << 20)));
}
