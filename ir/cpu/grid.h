/* What the CPU's schedules of a map share. */
#ifndef IR_CPU_GRID_H
#define IR_CPU_GRID_H

#include "ir/analysis/nest.h"
#include "ir/cpu/narrow.h"
#include "ir/cpu/stages.h"
#include "ir/transform/partition.h"

typedef struct Columns Columns;

/* A specialised map, and the instructions to run it with. */
typedef struct {
    const Op *map;
    const InstructionSet *set;
    int lanes;
    Value *work;
    Values overwritten;
    Interior interior;
    Survey survey;          /* of the interior */
    const Stage *stage;     /* of the interior, or NULL */
    const Columns *columns; /* the same */
    bool is_last_resort;    /* for the few calls that other variants leave, so it gets no patches */
    bool reaches_far;       /* see Widener */
} LaneJob;

/* Opens a launch with a group for each cell of a box, and gives the group's cell. */
Widener *begin_cells(Builder *b, const LaneJob *job, const char *variant, Value *const counts[AXES],
                     Value *cell[AXES]);

/* `rows` by `vectors` instances from `position`, row by row. Each has `extra` arguments more for
 * the caller to set. */
Instance *patch_instances(Widener *w, Value *const position[AXES], int rows, int vectors,
                          int extra);

/* A host bool: whether no input of the map repeats along x. */
Value *has_dense_rows(Builder *b, const Op *map);

/* A host bool, or NULL if never: whether to write past the cache. A group that may ends so. */
Value *should_stream(Builder *b, const LaneJob *job);
void end_streaming(Builder *b, Value *streams_past_cache);

/* A host bool: whether no stream that the map reads overlaps one that it writes. */
Value *outputs_are_apart(Builder *b, const Op *map);

/* Part of the interior: `height` rows of `count` patches, each `vectors` wide, from `corner`. */
typedef struct {
    Value *corner[AXES], *count, *height;
    int vectors;
} Block;

/* Runs a block of up to `widest` elements a row, keeping the stage's latest rows in buffers. */
void run_buffered(Widener *w, const Stage *stage, const Block *block, int widest);

/* NULL unless the map has loops that walk down columns. */
Columns *find_columns(Builder *b, const Op *map);
bool has_long_walks(const Columns *columns); /* so that memory matters more than the lanes' width */

/* Runs one row of such a block, with each turn of those loops going along all of it. */
void run_columns(Widener *w, const Columns *columns, const Block *block, int widest);

/* Each returns a bool: whether it ran. The first may set what Widener calls `needs_small_streams`.
 */
Value *walk_rows(Builder *b, const LaneJob *job, bool *needs_small_streams);
Value *walk_narrow_rows(Builder *b, const LaneJob *job, const NarrowPlan *plan);

Value *narrow_suits(Builder *b, const LaneJob *job, const NarrowPlan *plan); /* a host bool */

typedef struct Product Product;

/* NULL if the map, in normal form, is none. Either way gives its nest. */
Product *find_product(Builder *b, const Op *map, Nest *nest);
const Op *product_map(const Product *product); /* specialised */
Value *product_suits(Builder *b, const Product *product, const LaneJob *job);
Value *tile_product(Builder *b, const Product *product, const LaneJob *job);

#endif
