/* The driver's own threads. */
#ifndef DRIVER_THREADS_H
#define DRIVER_THREADS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* The thread takes no signal from outside, so that the main one can clean up after Ctrl-C. */
bool start_thread(pthread_t *thread, void *(*function)(void *), void *data);

typedef void PartFunction(void *data, size_t first, size_t end);

/* Divides 0 to `count` among up to `threads` threads, this one included, and waits for them. */
void run_in_parts(PartFunction *function, void *data, size_t count, int threads);

#endif
