/* Runs of the user's C compiler, which also compiles C++ and links. Each returns a scratch file, or
 * NULL. Messages are added to the file `log`; if that is NULL they are shown, and so is failure. */
#ifndef DRIVER_C_COMPILER_H
#define DRIVER_C_COMPILER_H

#include "driver/toolchain.h"

#include <sys/types.h>

/* `source` is the file that the user wrote, whose folder is searched first. */
const char *compile_object(Toolchain *toolchain, const char *code, const char *source,
                           const char *log);

/* One that goes on in the background until it is finished. */
typedef struct {
    const char *program;
    pid_t child;
    int error;
} Run;

/* For generated code that includes nothing of the user's. */
Run start_compiling_kernels(Toolchain *toolchain, const char *code, const char **object);
bool finish_run(Run run, bool is_quiet);

/* `inputs` are files and options. */
const char *link_objects(const Toolchain *toolchain, Strings inputs, const char *log);

#endif
