/* A stencil chain as a group runs it: it marches down a strip, and at each step every stage adds a
 * row to a ring, as far behind the one before as it reads ahead. In a volume it marches along z,
 * and a "row" is a tile of a plane.
 *
 * A ring is indexed by *cell*, which may lie outside the domain. There a cell holds the element
 * that wrapping gives, if any stage wraps, and is otherwise never read. Each stage runs at its
 * element's true position with its own edge rules, and a load takes the cell that is as far from
 * the stage's own as its subscript is from that position. So the bits are those of separate
 * launches. */
#ifndef IR_FUSION_MARCH_H
#define IR_FUSION_MARCH_H

#include "ir/fusion/stencils.h"
#include "ir/transform/partition.h"

/* One scalar of the elements of a source, or of a stage's output. */
typedef struct RingField {
    int number;
    Access access;
    int lag;                 /* rows behind the sources, within one turn */
    int halo[2];             /* cells lost on each side of the strip, within one turn */
    int depth, reach[2];     /* its readers need so many rows, and cells on each side */
    int unshared;            /* the latest rows, in which none reads to the side */
    bool has_corners;        /* some read to the side on both axes at once */
    struct RingField *feeds; /* the source that it is in the next turn, or NULL */
} RingField;

typedef struct {
    Value *stream;
    int index; /* of a source or sink: which of the chain's */
    RingField *field;
} BoundField;

typedef LIST(BoundField) BoundFields;

typedef struct {
    const Op *map; /* a specialised draft */
    Interior interior;
    BoundFields reads, writes;
    int lag, halo[2];
} MarchStage;

typedef struct {
    const char *name;
    Value *holds; /* constant false if it is no march, and then the rest is void */
    Value *extents[AXES];
    Value *lo[AXES], *hi[AXES]; /* where every stage is in its interior */
    LIST(MarchStage) stages;
    LIST(RingField *) fields;
    BoundFields sources, sinks;
    int along, cells, x_multiple;
    int lag, halo[2], ops; /* of one turn */
    bool wraps;
    bool loads_more; /* than its sources */
} March;

/* One launch. */
typedef struct {
    Values from, to; /* the streams of the sources and sinks */
    Value *turns;
    int fewest_turns, most_turns;
} Leg;

/* `r` knows the chain's streams. Rows start and end on multiples of `x_multiple` elements. */
March draft_march(Rewriter *r, const StencilChain *chain, int x_multiple);

/* The position, on an axis up to `along`, of the element in `cell`. */
Value *position_in_cell(Builder *b, const March *march, Value *cell, int axis);

Place place_in(Values streams, const BoundField *binding, Value *const position[AXES]);

/* From a stage's cell to one that it reads, along one axis. */
typedef struct {
    Value *value;
    int low, high;
} Distance;

typedef struct {
    Value *(*read)(void *context, const RingField *field, const Distance distances[3]);
    void *context;
    int room[2]; /* so many cells before and after one in the domain, along x, are in it too */
} RingReader;

/* Runs a stage for one element, and gives a value for each of its `writes`. */
Values run_march_stage(Builder *b, const MarchStage *stage, bool is_interior,
                       Value *const position[AXES], RingReader reader);

#endif
