/* A library whose constructor, which runs before ours, loads the program's plugin. */
#include <dlfcn.h>

__attribute__((constructor)) static void load(int count, char **arguments) {
    dlopen(arguments[1], RTLD_NOW);
}
