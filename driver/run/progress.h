/* How far a run over many files has come, on a terminal. */
#ifndef DRIVER_RUN_PROGRESS_H
#define DRIVER_RUN_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t total, done;
    double started, shown; /* in seconds */
    bool is_visible;
} Progress;

Progress progress_start(size_t total);
void progress_advance(Progress *progress);

#endif
