/* base/thread.c: named threads. */
#include "base/thread.h"

#include <unistd.h>

#include "base/log.h"

void thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context)
{
    int code = pthread_create(thread, NULL, run, context);
    if (code != 0) {
        log_line(LEVEL_ERROR, "could not start a thread: %s. Raise the limits on tasks and memory.", strerror(code));
        _exit(1);
    }
    pthread_setname_np(*thread, name);
}
