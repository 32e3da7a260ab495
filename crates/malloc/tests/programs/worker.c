/* A worker changes its user, can then make no file, and leaks. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

void *volatile leaked;

int main(void) {
    int status = 1;
    if (fork() == 0) {
        /* Only root can become another user, so the limit stands in for the lost rights. */
        if (setuid(getuid()) || setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0})) return 1;
        leaked = malloc(32 << 20);
        return 0;
    }
    wait(&status);
    return status != 0;
}
