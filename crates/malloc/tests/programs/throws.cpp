// A `new` that fails, and then a large block, which must still be seen.
#include <cstdio>
#include <new>

int main() {
    volatile size_t hopeless = size_t{1} << 60;
    try {
        std::printf("%p\n", operator new(hopeless));
    } catch (const std::bad_alloc &) {
        std::puts("caught");
    }
    void *volatile large = operator new(32 << 20);
    return operator new(hopeless, std::nothrow) || !large;
}
