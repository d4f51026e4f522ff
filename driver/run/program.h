/* The code that `skc run` calls: one entry, or for a template, an instance for each kind of file.
 */
#ifndef DRIVER_RUN_PROGRAM_H
#define DRIVER_RUN_PROGRAM_H

#include "driver/compile.h"
#include "driver/run/call.h"
#include "parser/catalogue.h"

typedef struct {
    const char *name; /* as --instance takes it */
    Request request;
    const sk_entry *entry; /* NULL if it could not be built */
} Instance;

typedef struct {
    Compilation *compilation; /* of the whole file */
    const ListedRoutine *routine;
    Request request;       /* its parameters have no types if the files are to choose them */
    const sk_entry *entry; /* NULL until loaded, and for those too */
    LIST(Instance *) instances;
} Program;

/* Each reports its own failure. */

/* Finds the routine and matches the command's words to it. False for a wrong command line. */
bool program_start(Program *program, Compilation *compilation);

/* Builds what does not depend on the files. */
bool program_load(Program *program);

/* Gives a call whose sources are decoded its entry, and that entry's request. For any thread. */
bool program_choose(Program *program, Call *call);

#endif
