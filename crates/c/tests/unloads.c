// Unloads the library that the argument names, while a thread that used it still lives.
#include <gc_tracer.h>

#include <dlfcn.h>
#include <pthread.h>

#define CALL(name) (__extension__(__typeof__(&name)) dlsym(library, #name))

static void *use_and_unload(void *path) {
  void *library = dlopen(path, RTLD_NOW);
  gct_tracer *tracer;
  gct_recorders *recorders;
  gct_recorder *recorder;
  if (CALL(gct_tracer_new)(NULL, &tracer) || CALL(gct_recorders_new)(tracer, &recorders) ||
      CALL(gct_mutator_new)(recorders, &recorder))
    return path;
  CALL(gct_recorder_free)(recorder);
  CALL(gct_recorders_free)(recorders);
  CALL(gct_tracer_free)(tracer);
  return dlclose(library) ? path : NULL;
}

int main(int count, char **arguments) {
  pthread_t thread;
  void *failure;
  return count != 2 || pthread_create(&thread, NULL, use_and_unload, arguments[1]) ||
         pthread_join(thread, &failure) || failure;
}
