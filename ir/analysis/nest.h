/* Loops whose loads several elements could share. A load that does not vary along an axis is reused
 * along it, so products, convolutions, all-pairs loops and walks along rows differ only in which
 * axes each operand follows. */
#ifndef IR_ANALYSIS_NEST_H
#define IR_ANALYSIS_NEST_H

#include "ir/analysis/accesses.h"
#include "ir/analysis/conditions.h"

/* Indices that are counted through as one, the first fastest. */
typedef struct {
    Value *indices[AXES], *extents[AXES];
    int count;
    int mask; /* of what varies with any of them */
} Axis;

enum { COLUMNS, ROWS, NEITHER_SIDE };

/* A value that follows the turn and at most one side of a tile. */
typedef struct {
    Value *value;
    int side;
    bool follows_turn;  /* in memory, neighbouring turns are adjacent rather than positions */
    bool is_contiguous; /* and nothing keeps those neighbours from being loaded together */
} Operand;

/* Loops with nothing between them but arithmetic and loads, which so count as one. */
typedef struct {
    const Op *outermost, *innermost;
    Axis turns;
    LIST(Operand) operands;
    Map unneeded;      /* the operands, and values that only they need */
    int ops[4];        /* of a turn besides those, by the sides that they follow, as bits */
    int words[4];      /* that it carries, likewise */
    TurnLimits limits; /* where they differ between elements, as in a triangle */
} Sweep;

typedef enum {
    NEST_NONE,
    NEST_COLUMN_WALK, /* every element walks down its own column */
    NEST_ALL_PAIRS,   /* every element reads the same values */
    NEST_ROW_WALK,    /* every element walks its own row */
    NEST_SEARCH,      /* a product whose rows are the turns of `outer` */
    NEST_PRODUCT,     /* some operands follow the columns, and others the rows */
} NestKind;

/* Why a loop that reads memory shares nothing. */
typedef struct {
    const Op *within; /* the op of the body that is or holds the loop */
    const Op *cause;
    const char *reason;
} Refusal;

typedef struct {
    NestKind kind;
    const Op *map;
    Axis sides[2];
    LIST(Sweep) sweeps;
    const Op *outer; /* of a search */
    const Op *last;  /* the last op of the body that is or holds a sweep */
    Variance variance;
    Map recomputable;
    LIST(Refusal) refusals; /* the first for each op is the one to report */
} Nest;

/* If the nest has one side only, that is `axis`. */
Nest find_nest(Arena *arena, const Op *map, int axis);

/* A walk's operands are its loads. In this copy they are the last values that need no earlier turn,
 * wherever that takes at least `least_ops` out of a turn. */
Nest with_computed_operands(Arena *arena, const Nest *walk, int least_ops);

const Sweep *sweep_of(const Nest *nest, const Op *loop); /* NULL unless it is a sweep's outermost */

/* Bit COLUMNS and bit ROWS, for the sides that `value` varies with. */
int sides_of(const Nest *nest, const Value *value);

/* The axes of the position that the loads in the map's loops vary with. */
int axes_of_loop_loads(const Variance *variance, const Op *map);

/* Maps each value that follows from just positions and turns to a load that it depends on, or to
 * its own op if there is none. */
Map find_recomputable(Arena *arena, const Op *map);

/* The loop that a counted loop passes all its carried values through, if it does nothing else. */
const Op *perfectly_nested(const Op *loop);

/* Whether the loads in the outermost loop around `loop` are those of a product, whatever form its
 * loops and branches have yet. */
bool lies_in_product(const Variance *variance, const Op *loop);

/* The same, if unrolling `loop` would only multiply the operands. */
bool is_part_of_product(const Variance *variance, const Op *loop);

bool has_loops(const Region *region);

/* Whether the counted loop `inner` starts from what `outer` carries, and gives what that yields. */
bool takes_over_carried(const Op *inner, const Op *outer);

#endif
