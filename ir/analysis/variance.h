/* Which axes of the position, and what else, each value of a stream operation varies with. */
#ifndef IR_SCHEDULE_VARIANCE_H
#define IR_SCHEDULE_VARIANCE_H

#include "ir/ir.h"

enum {
    VARIES_X = 1,
    VARIES_Y = 2,
    VARIES_Z = 4,
    VARIES_W = 8,
    VARIES_POSITION = 15,
    VARIES_TURN = 16,  /* with the index of a counted loop */
    VARIES_STATE = 32, /* with something that changes: a carried value, an array, a scatter */
};

typedef struct {
    unsigned char *masks; /* one for each of `ids` */
    IdRange ids;
} Variance;

/* Of the operation's first region. Values outside it vary with nothing. */
Variance find_variance(Arena *arena, const Op *operation);
int varies(const Variance *variance, const Value *value);

#endif
