/* The entry that `skc run` calls. */
#ifndef DRIVER_RUN_PROGRAM_H
#define DRIVER_RUN_PROGRAM_H

#include "driver/run/call.h"

typedef struct {
    Request request;
    const sk_entry *entry;
} Program;

static inline bool program_choose(Program *program, Call *call)
{
    call->entry = program->entry;
    return true;
}

#endif
