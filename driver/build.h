/* The commands that make programs. */
#ifndef DRIVER_BUILD_H
#define DRIVER_BUILD_H

#include "driver/compile.h"

bool build_command(const Command *command);

/* Builds the command's sources, of which `first` has been started, and becomes that program.
 * Returns only on failure. */
bool run_program(const Command *command, Compilation *first);

#endif
