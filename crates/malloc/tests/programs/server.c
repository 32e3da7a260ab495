/* Prints a free loopback port, and forks for each connection while another thread allocates. */
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *churn(void *unused) {
    for (;;) free(malloc(100000));
}

static void stop(int signal) { _exit(40); }

void answer(int connection) {
    char letter;
    if (read(connection, &letter, 1) != 1 || !malloc(32 << 20)) _exit(1);
    dprintf(connection, "got %c", letter);
}

int main(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 8)) return 1;
    getsockname(listener, (void *)&address, &size);
    signal(SIGTERM, stop);
    pthread_t thread;
    pthread_create(&thread, NULL, churn, NULL);
    dprintf(1, "%d\n", ntohs(address.sin_port));
    for (;;) {
        int connection = accept(listener, NULL, NULL), status;
        if (fork() == 0) answer(connection), _exit(0);
        wait(&status);
        dprintf(1, "a child ended with %d\n", status);
        close(connection);
    }
}
