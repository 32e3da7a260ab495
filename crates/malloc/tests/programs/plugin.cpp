// With OWN_NEW, it has a `new` of its own, which carves up one large block.
#include <cstdio>
#include <cstdlib>
#include <new>

#ifndef LAST_SIZE
#define LAST_SIZE (size_t{1} << 60)
#endif

static int calls;

#ifdef OWN_NEW
void *operator new(size_t size) {
    static char *pool = static_cast<char *>(std::malloc(32 << 20));
    return calls++, pool + size;
}
void operator delete(void *) noexcept {}
#endif

extern "C" int work() {
    // Were a pool's pieces counted, these would come to 5 GB, and the first would end its sample.
    for (size_t round = 0; round < 5000; round++) operator delete(operator new(round ? 1 << 20 : 0));
    try {
        return operator new(LAST_SIZE) ? calls : -1;
    } catch (const std::bad_alloc &) {
        return calls;
    }
}

int main() { std::printf("%d\n", work()); }
