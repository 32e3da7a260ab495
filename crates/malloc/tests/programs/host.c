/* A C program that loads a C++ plugin. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    void *plugin = dlopen(arguments[1], RTLD_NOW);
    if (!plugin) return puts(dlerror()), 1;
    printf("%d\n", ((int (*)(void))dlsym(plugin, "work"))());
}
