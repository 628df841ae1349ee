/* base/thread.h: starting the threads that the service cannot do without. */
#pragma once
#include <pthread.h>

size_t thread_cores(void); /* That this process may run on. */

/* `name`, of at most 15 bytes, shows in top and in profiles. Ends the process if the system has no thread to give. */
void thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context);
