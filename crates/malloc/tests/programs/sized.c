/* C23's sized frees. With LIBRARY, it is an allocator that has them, as newer ones do. */
#include "forms.h"

void __libc_free(void *block);
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

#ifdef LIBRARY
void free_sized(void *block, size_t size) { __libc_free(block); }
void free_aligned_sized(void *block, size_t alignment, size_t size) { __libc_free(block); }
#else
int main(int count, char **arguments) {
    int form = atoi(arguments[1]);
    FORM(malloc(size), free_sized(block, size))
    FORM(aligned_alloc(8, size), free_aligned_sized(block, 8, size))
}
#endif
