/* Allocates and frees a small block as many times as its argument says. */
#include <stdlib.h>

int main(int count, char **arguments) {
    for (long left = atol(arguments[1]); left > 0; left--) {
        void *volatile block = malloc(64);
        free(block);
    }
}
