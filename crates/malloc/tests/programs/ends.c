/* Holds a large block, and then ends in the way that its argument names. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    const char *way = arguments[1];
    char *again[] = {arguments[0], "exit", NULL}, elsewhere[] = "XXXXXX";
    if (!malloc(32 << 20)) abort();
    if (!strcmp(way, "exit")) exit(3);
    if (!strcmp(way, "_exit")) _exit(3);
    if (!strcmp(way, "_Exit")) _Exit(3);
    if (!strcmp(way, "quick_exit")) quick_exit(3);
    if (!strcmp(way, "exec") && chdir(mkdtemp(elsewhere)) == 0) execv(again[0], again);
    if (!strcmp(way, "failed exec")) execv("/", again);
    if (!strcmp(way, "vfork") && vfork() == 0) _exit(0);
    if (!strcmp(way, "fork") && fork() == 0) _exit(!malloc(32 << 20));
    wait(NULL);
    raise(SIGKILL);
}
