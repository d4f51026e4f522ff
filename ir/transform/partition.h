/* Splits a map's domain into an interior box, where edge rules change nothing, and a border. */
#ifndef IR_SCHEDULE_PARTITION_H
#define IR_SCHEDULE_PARTITION_H

#include "ir/rewrite.h"

typedef struct {
    Op *draft;                  /* the map without those edge rules; valid only in the box */
    Value *lo[AXES], *hi[AXES]; /* host i32s, with 0 <= lo <= hi <= extent */
    int edge_count;             /* edge rules removed */
} Interior;

/* `map` is a specialised draft. A subscript that follows x stays short of its row's last partial
 * run of `x_multiple` elements, so that wide loads around it stay in the row. */
Interior partition(Builder *b, const Op *map, int x_multiple);

/* The i64 number of positions in `extents` but outside the box. */
Value *border_count(Builder *b, Value *const extents[AXES], const Interior *box);

/* The position numbered `index` among those. */
void border_position(Builder *b, Value *const extents[AXES], const Interior *box, Value *index,
                     Value *position[AXES]);

#endif
