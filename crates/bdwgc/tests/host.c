// A program without libgc, which runs `programs.c` as a plugin.
#include <assert.h>
#include <dlfcn.h>

int main(int count, char **arguments) {
  assert(!dlerror());
  void *plugin = dlopen("./plugin.so", RTLD_NOW | RTLD_LOCAL);
  assert(plugin);
  return ((int (*)(int, char **))dlsym(plugin, "main"))(count, arguments);
}
