/* A reversed map first adds to adjoint streams atomically, wherever the primal loaded. Then each of
 * those additions whose subscripts are affine is turned inside out: instead of an element adding to
 * its taps, each target element gathers from the elements that tapped it. */
#ifndef IR_GRADIENT_TAPS_H
#define IR_GRADIENT_TAPS_H

#include "ir/analysis/bounds.h"
#include "ir/analysis/variance.h"
#include "ir/gradient/reversal.h"

/* What the additions go to. Its value is the sum of `parts`. */
typedef struct {
    Value *stream; /* zeros, until atomics add to it */
    const ElementLayout *layout;
    Values parts;
    bool holds_scalars; /* it is one element, with the adjoints of the host's numbers */
    Values scalars;     /* those, if the host has read them already */
} Target;

typedef LIST(Target *) Targets;

typedef struct {
    Value *value; /* the subscript before its edge rule, unless it is the host's */
    Affine form;  /* of that */
    Opcode rule;  /* CLAMP_INDEX, WRAP_INDEX, MIRROR_INDEX, or NO_RULE */
} Coordinate;

#define NO_RULE OP_ASSUME

typedef enum {
    TAP_ATOMIC,
    TAP_OWN,      /* an input, which probably has the map's shape */
    TAP_REPEATED, /* an input, which probably does not */
    TAP_EITHER,   /* an input that may well not, beside one that repeats */
    TAP_GATHER,
    TAP_SUM, /* so many elements meet that they are better reduced */
} TapKind;

/* Additions to the reals of one element. */
typedef struct {
    TapKind kind;
    Target *target;
    OpList sites;
    OpList path; /* the ops from the map's own region down to the first site */
    Coordinate at[AXES];
    Values variables; /* the positions and loop indices in `at` */
    int frame[AXES];  /* of an input: the map's axis for each of its own */
} Tap;

typedef LIST(Tap *) Taps;

/* Bits for the map's axes past all that its gathers follow. Their extents are usually 1. */
typedef struct {
    int all;
    int unsure; /* the call's checks do not see to that */
} SpareAxes;

typedef struct {
    Reversal *v;
    const Op *draft;
    Variance variance; /* of the draft */
    Taps taps;
    SpareAxes spare;
    Bounder bounder;
    Map bounds; /* a loop's index to a count that no element exceeds */
    Map spills; /* a value that is stored rather than computed again, to its stream */
    Map fits;   /* an outermost loop with such values, to the host's test that there is room */
} Transposition;

/* transpose.c. Emits what stands for `draft`, and fills in the targets' parts. */
void transpose_map(Reversal *v, const Op *draft, Targets targets, SpareAxes spare);

/* taps.c */
void find_taps(Transposition *t, Targets targets);
Taps taps_of_kind(const Transposition *t, const Target *target, TapKind kind);
bool is_affine_subscript(Value *subscript); /* a sum of positions and turns, with no edge rule */
Value *position_in(const Transposition *t, int axis);
Value *bound_of(const Transposition *t, const Value *variable);
Values indices_around(Arena *arena, const Region *region); /* of its loops, the outermost first */

/* The same subscript without its detours through floats and longs, if that makes it affine.
 * Adds what must hold for that to `*holds`. */
Value *integer_subscript(Builder *b, Value *subscript, Value **holds);

/* spills.c */
void choose_spills(Transposition *t);
Values outer_operands(Arena *arena, const Op *op); /* also those used within its regions */

/* NULL unless the region is in a loop whose taps must be atomic if this test fails. */
Value *room_for_spills(const Transposition *t, const Region *region);
void store_spill(const Transposition *t, const Rewriter *r, Value *value);
Value *load_spill(const Transposition *t, const Rewriter *r, Value *value, Value *guard);

/* slices.c. The part of the draft that a tap needs, at some position and turns. */
typedef struct {
    const Transposition *t;
    Rewriter r; /* in which the caller replaces the position and the loops' indices */
    const Region *start;
    Value *is_inside; /* whether the position is in the domain; NULL if it surely is */
} Slice;

Slice begin_slice(const Transposition *t);
void narrow_slice(Slice *slice, Value *condition);
Value *value_in_slice(Slice *slice, Value *value);

/* Where each site is a load that follows `axes`, times a weight that does not, makes the loads 0
 * unless `is_inside`. That is an ordinary window, which a branch around the tap would not be.
 * Otherwise returns false. */
bool pad_with_zeros(Slice *slice, const Tap *tap, int axes, Value *is_inside);

/* Adds each site's value to its variable in `sums`, and closes what was opened since the start. */
void finish_slice(Slice *slice, const Tap *tap, Value *const *sums);

/* The values of an input's tap, for each real, at the draft's own position. */
Values share_at(const Transposition *t, const Tap *tap, Value *const position[AXES]);

Values new_sums(Builder *b, const ElementLayout *layout); /* a variable for each real */
Values values_of_sums(Builder *b, Values sums);
Values sums_for_sites(Builder *b, const Tap *tap, Values sums);

/* solve.c. Adds what every element and turn gives whose subscripts, before their edge rules, are
 * `at`. `spare` has the position on the spare axes. */
void gather_tap(const Transposition *t, const Tap *tap, Value *const at[AXES],
                Value *const spare[AXES], Values sums);

/* stencils.c. The taps have one target. Those of a small stencil are gathered in one go, with what
 * their edge rules fold back. */
bool is_small_stencil(const Transposition *t, Taps taps);
void gather_stencil(const Transposition *t, Taps taps, Value *const position[AXES], Values sums);

/* gathers.c. The taps have one target. */
Value *gather_taps(Transposition *t, Taps taps);

/* long_sums.c. Emits the map that gathers those taps, in parts if its sums are long and few. */
void emit_gather(const Transposition *t, Taps taps, Op *draft);

enum { TURN_AXIS = 2 }; /* along which totals usually have the turns of their loops */

/* strips.c. For taps in the same loops, whose sites are the reals of `layout`. */
bool gains_from_strips(const Transposition *t, Taps taps);
Value *has_room_for_strips(const Transposition *t, Taps taps);
void sum_in_strips(const Transposition *t, Taps taps, Value *totals, const ElementLayout *layout);

/* totals.c */
void sum_taps(Transposition *t, Taps taps);
Values read_scalars(Builder *b, const Target *target);

/* The host waits for its numbers' adjoints. Where the map itself is slow, with atomics, they come
 * first if they can, so that the call returns while it runs. */
void sum_scalars_ahead(Transposition *t);

/* An input's adjoint, where it repeats. `full` has each element's share, or is NULL to compute it.
 */
void sum_repeats(Transposition *t, const Tap *tap, Value *full, Value *target);

#endif
