/* Which axes of the position, and what else, each value of a region varies with. */
#ifndef IR_ANALYSIS_VARIANCE_H
#define IR_ANALYSIS_VARIANCE_H

#include "ir/ir.h"

enum {
    VARIES_X = 1,
    VARIES_Y = 2,
    VARIES_Z = 4,
    VARIES_W = 8,
    VARIES_POSITION = 15,
    VARIES_TURN = 16,  /* with the turn of some loop; loop_bit says which */
    VARIES_STATE = 32, /* with something that changes: a carried value, an array, a scatter */
};

typedef struct {
    int *masks; /* one for each of `ids` */
    bool *is_used;
    IdRange ids;
} Variance;

/* Of the operation's first region. Values outside it vary with nothing. */
Variance find_variance(Arena *arena, const Op *operation);

/* The same with bits that mean whatever the caller likes. */
typedef struct {
    const int *arguments; /* the bits of each of the region's */
    int turn;             /* of loops' turns, or 0 */
    int state;            /* of carried values, and of what is read from memory that changes */
    int masked;           /* of whatever control yields, if that control varies at all */
} Sources;

Variance find_variance_from(Arena *arena, const Region *region, Sources sources);

int varies(const Variance *variance, const Value *value);
bool has_users(const Variance *variance, const Value *value);

/* Differs between loops that hold one another, unless they lie very deep. */
int loop_bit(const Op *loop);

/* What decides whether a region of an if or loop runs. */
Value *control_of(const Op *op);

/* Whether `value` is a constant or the host's. */
bool is_uniform(const Value *value);

/* Whether `value` is `source`, or a few pure ops away from it. */
bool follows_from(const Value *value, const Value *source);

/* The axis of which `value` is a stream operation's position, or -1. */
int position_axis(const Value *value);

/* The counted loop of which `value` is the index, or NULL. */
Op *loop_counted_by(const Value *value);

#endif
