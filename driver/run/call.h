/* One call of an entry, from files to files. Several may be under way, each on its own thread. */
#ifndef DRIVER_RUN_CALL_H
#define DRIVER_RUN_CALL_H

#include "driver/outputs.h"
#include "driver/run/arguments.h"
#include "sk_abi.h"

typedef struct {
    const char *path; /* NULL if there is no file on this side */
    DataFile file;
    Elements elements; /* `bytes` is NULL until they are ready */
} Side;

/* What one parameter is read from and written to. */
typedef struct {
    Side source, target;
} Operand;

typedef struct {
    const Request *request;
    const sk_entry *entry;
    const char *subject; /* which of many files or frames this is, or NULL */
    Arena *arena;
    Buffers *buffers;
    int threads;      /* that it may use to convert */
    bool is_repeated; /* if not, the targets take over the sources' memory */
    Operand *operands;
    void **values; /* as sk_invoke takes them */
    Outputs outputs;
} Call;

/* The caller then sets the operands' paths, and `entry` before the call is made. */
Call call_start(const Request *request, Buffers *buffers, int threads);
void call_end(Call *call);

/* Each reports its own failure. */

/* call_files.c */
DataFile call_data_file(const Call *call);
bool decode_operand(Call *call, int index);
bool convert_operand(Call *call, int index);

/* Encodes the targets that are files, under scratch names; and readies the rest for printing. */
bool stage_targets(Call *call, int depth);

/* `images` takes the target in a binary format, and `label`, unless NULL, begins each text. */
bool print_targets(Call *call, FILE *images, const char *label);

/* call.c. Takes the sources' elements and gives the targets'. */
bool call_invoke(Call *call);

/* Repeats the call and prints its median time. It may add to its own outputs, so save them first.
 */
bool call_time(const Call *call);

#endif
