/* A libgc program that makes much garbage, and never forgets a request. */
#include <gc.h>
#include <stdio.h>

struct request {
    struct request *earlier;
    char body[1000];
} *requests;

void remember_request(void) {
    struct request *request = GC_MALLOC(sizeof *request);
    request->earlier = requests;
    requests = request;
}

void *volatile reply;

void render_reply(void) { reply = GC_MALLOC_ATOMIC(2000); }

int main(void) {
    GC_INIT();
    for (int round = 0; round < 60000; round++) {
        remember_request();
        for (int part = 0; part < 10; part++) render_reply();
    }
    puts("served");
    return 7;
}
