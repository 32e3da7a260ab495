// Programs on libgc whose heaps have a known shape: `programs NAME SEED`.
#include <gc.h>
#include <stdlib.h>
#include <string.h>

struct node {
    struct node *next;
    char payload[48];
};

static struct node *volatile lost, *volatile job;
static struct node **volatile table;

static long between(long low, long high) { return low + random() % (high - low); }

static struct node *node(struct node *next) {
    struct node *made = GC_MALLOC(sizeof *made);
    if (!made) exit(1);
    made->next = next;
    return made;
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    const char *name = arguments[1];
    srandom(atoi(arguments[2]) * 131 + strlen(name));
    GC_INIT();
    int dies = !strcmp(name, "leakDies"), leaks = dies || !strcmp(name, "leak");
    int has_jobs = !strcmp(name, "jobs"), collects = !strcmp(name, "callsGc");
    long size = between(40000, 200000), steps = between(4000000, 7000000);
    long leak_every = between(8, 40), job_length = between(500000, 1000000);
    if (dies) GC_set_max_heap_size(between(32, 48) << 20), steps = 1L << 40, leak_every /= 4;

    table = GC_MALLOC(size * sizeof *table);
    for (long step = 0; step < steps; step++) {
        // Garbage lies among live objects of its own size, so few blocks are ever wholly free.
        struct node *made = node(NULL);
        if (step < size || step % 16 == 0) table[step < size ? step : random() % size] = made;
        if (leaks && step % leak_every == 0) lost = node(lost);
        if (has_jobs && step % 3 == 0) job = node(job);
        if (has_jobs && step % job_length == 0) job = NULL;
    }
    if (collects) GC_gcollect(), GC_gcollect(), GC_gcollect();
}
