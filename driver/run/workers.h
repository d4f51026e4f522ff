/* Calls an entry for each item of a series. */
#ifndef DRIVER_RUN_WORKERS_H
#define DRIVER_RUN_WORKERS_H

#include "driver/run/program.h"
#include "driver/run/series.h"

/* False after a message. An item that fails changes no file. */
bool run_series(const Command *command, Program *program, const Series *series);

#endif
