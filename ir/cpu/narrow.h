/* Runs a map on bytes or shorts with as many elements in a vector as those allow. Each value takes
 * one, two or four vectors, its parts, as its range demands. Block k of every part belongs to the
 * same few elements, so that changing a value's width never moves it between blocks. */
#ifndef IR_CPU_NARROW_H
#define IR_CPU_NARROW_H

#include "ir/cpu/byte_moves.h"
#include "ir/cpu/windows.h"
#include "ir/transform/partition.h"

enum { MAX_RUNNING_SUMS = 8 };

/* Temporaries of 256 bytes that a draft looks things up in. */
typedef struct {
    Values streams;
    const Region *entries; /* takes an index, and yields each one's entry */
} ByteTables;

/* Stores that together fill `size` bytes for each element, from `start` bytes after the first's. */
typedef struct {
    const Op *stores[MAX_STORED];
    Stored fields[MAX_STORED];
    int count, start, size;
} StoredRun;

typedef LIST(StoredRun) StoredRuns;

typedef struct {
    Interior interior; /* its draft is in the forms that narrow lanes do best */
    const Op *border;  /* the map, for the rest */
    Variance variance;
    Value *holds;      /* the host's test */
    int narrowest;     /* the bits of the smallest scalar that moves along x */
    int channels;      /* above 1, all get the first one's work, as one flat row of scalars */
    int rows, vectors; /* of a patch; a flat row has a vector for each channel in each of those */
    int x_multiple;    /* where a patch may start */
    Map row_rules;     /* each stream to an edge rule that is applied to its y, if any */
    const Op *window;  /* the loop that is to be a running sum, or NULL */
    ByteTables tables;
    StoredRuns stored;
} NarrowPlan;

/* `map` is specialised. NULL if narrow lanes cannot run it, or would gain nothing. */
NarrowPlan *plan_narrow(Builder *b, const Op *map, bool has_stage);

/* Emits the launch that must come before the plan's own, if any. */
void fill_byte_tables(Builder *b, const Op *map, const ByteTables *tables);

/* The scalars in a vector of the narrowest, given its lanes of 32 bits. */
static inline int narrow_lanes(const NarrowPlan *plan, int lanes)
{
    return lanes * 32 / plan->narrowest;
}

/* The elements along x of a patch. */
static inline int narrow_width(const NarrowPlan *plan, int lanes)
{
    return plan->vectors * narrow_lanes(plan, lanes);
}

/* Where a patch keeps its running sums from row to row: 32 bits for each, for each element. */
typedef struct {
    Value *pointer, *is_first_row;
} Totals;

void run_narrow_patch(Widener *w, const NarrowPlan *plan, Value *const position[AXES],
                      Totals totals);

/* Among the files of narrow lanes. */

/* One row of a patch. */
typedef struct {
    Widener *w;
    const NarrowPlan *plan;
    Rewriter scalars; /* what all elements share, and the subscripts of the first */
    Map parts;
    Totals totals;
} Strip;

static inline bool moves(const Variance *variance, const Value *value)
{
    return varies(variance, value) & VARIES_X;
}

/* Whether the range is within that of integers of so many bits. */
static inline bool fits_bits(Facts facts, int bits, bool is_signed)
{
    int64_t least = is_signed ? -((int64_t)1 << (bits - 1)) : 0;
    return facts.low >= least && facts.high < least + ((int64_t)1 << bits);
}

/* The low `bits` of each element of `value`, or a scalar that holds them in every place. The parts
 * of a strip's later vectors are numbered on from those of the first. */
Value *part_of(Strip *s, Value *value, int bits, int part);
void set_part(Strip *s, const Value *value, int bits, int part, Value *vector);
int part_count(const Strip *s, int bits); /* for one vector of the narrowest scalars */
int carried_bits(const Strip *s, const Value *carried);
Value *as_words(Strip *s, Value *part); /* as i32s */
Value *repeated(Strip *s, Value *scalar, int bits);

/* The step, phase and halvings with which a subscript follows x; false if it is no such run. */
bool follows_x(const Variance *variance, Value *subscript, Run *run);

/* The index, from 0 to 255, if `op` looks up a byte in a table; else NULL. */
Value *lookup_index(const Variance *variance, const Op *op);

int loaded_bits(const Strip *s, const Op *op, int wanted);
Value *load_part(Strip *s, const Op *op, int bits, int part);

/* The elements of an access for the numbered vector. In a flat row they are scalars. */
Run run_of(Strip *s, const Op *access, int vector);

/* Returns whether all the plan's stores are in such runs. */
bool find_stored_runs(Arena *arena, NarrowPlan *plan);
void store_parts(Strip *s, int vector);

/* Each gives a new draft with the same results. */
Op *use_stored_levels(Builder *b, const Op *map);
Op *use_whole_numbers(Builder *b, const Op *map);
Op *use_narrow_forms(Builder *b, const Op *map);
Op *use_byte_tables(Builder *b, Op *map, ByteTables *tables);
Op *regroup_sums(Builder *b, const Op *map);

/* Narrows, in place, the ranges of what a draft's loops carry, and of all that follows from it. */
void bound_loops(Arena *arena, Op *draft);

/* The fields of the elements that the map stores, if all get the same work; else 1. */
int count_like_channels(Arena *arena, const Op *map, const Variance *variance);
Op *keep_first_channel(Builder *b, const Op *map);

#endif
