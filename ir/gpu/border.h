/* Numbers the positions that lie outside a box. */
#ifndef IR_GPU_BORDER_H
#define IR_GPU_BORDER_H

#include "ir/transform/partition.h"

/* The i64 number of positions in `extents` but outside the box. */
Value *border_count(Builder *b, Value *const extents[AXES], const Interior *box);

/* The position numbered `index` among those. */
void border_position(Builder *b, Value *const extents[AXES], const Interior *box, Value *index,
                     Value *position[AXES]);

#endif
