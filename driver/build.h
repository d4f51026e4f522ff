/* The commands that make programs. */
#ifndef DRIVER_BUILD_H
#define DRIVER_BUILD_H

#include "driver/compile.h"

bool build_command(const Command *command);

/* Builds the command's sources, of which `first` has been started. Returns a scratch file, or NULL.
 */
const char *link_product(const Command *command, Compilation *first);
bool copy_product(Outputs *outputs, const char *product, const char *path);

#endif
