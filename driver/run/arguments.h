/* The entry that `skc run` was asked for, and what its name=value words mean. */
#ifndef DRIVER_RUN_ARGUMENTS_H
#define DRIVER_RUN_ARGUMENTS_H

#include "driver/command_line.h"
#include "driver/data/data.h"
#include "ir/ir.h"
#include "sk.h"

typedef struct {
    const Parameter *parameter;
    const char *text;            /* as given, or NULL */
    const char *source, *target; /* files, or NULL */
    Shape shape;                 /* from --shape name=..., or rank 0 */
    unsigned char *value;        /* of a constant or a result */
    bool is_iterator, has_bounds;
    sk_float4 lo, hi;
} Argument;

typedef struct {
    Entry *entry;
    LIST(Argument) arguments; /* one for each parameter */
    Shape shape;              /* from --shape without a name, or rank 0 */
} Request;

/* False after a message, for a wrong command line. Opens no file. An entry with no body, whose
 * parameters have no types, has its constants left unread. */
bool parse_request(const Command *command, const Module *module, Entry *entry, Request *request);

bool is_stream(const Parameter *parameter);
bool is_written_stream(const Parameter *parameter);

#endif
