/* Takes its memory from mmap. With OWN_MALLOC, it has an allocator linked in. */
#include <string.h>
#include <sys/mman.h>

static void *map(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

#ifdef OWN_MALLOC
void *malloc(size_t size) {
    size_t *start = map(16 + size);
    return *start = size, start + 2;
}
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *block, size_t size) {
    size_t old = block ? ((size_t *)block)[-2] : 0;
    return memcpy(malloc(size), block, old < size ? old : size);
}
void free(void *block) {}
#endif

int main(void) {
    memset(map(48 << 20), 1, 48 << 20);
    return 5;
}
