/* Runs of the user's C compiler, which also compiles C++ and links. Each returns a scratch file, or
 * NULL. Messages are added to the file `log`; if that is NULL they are shown, and so is failure. */
#ifndef DRIVER_C_COMPILER_H
#define DRIVER_C_COMPILER_H

#include "driver/toolchain.h"

/* `source` is the file that the user wrote, whose folder is searched first. */
const char *compile_object(Toolchain *toolchain, const char *code, const char *source,
                           const char *log);

/* `inputs` are files and options. */
const char *link_objects(const Toolchain *toolchain, Strings inputs, const char *log);

#endif
