/* Maps that make volumes, each plane from the same plane of the earlier ones, and a last map that
 * loops over the planes near its own x and y. A group can then make one plane's tile at a time, so
 * that no volume is stored. */
#ifndef IR_FUSION_VOLUMES_H
#define IR_FUSION_VOLUMES_H

#include "ir/rewrite.h"

typedef struct {
    LIST(Op *) maps; /* the consumer is last; none if there is no chain */
    Values volumes;  /* which die with it */
} VolumeChain;

/* The chain that begins with `first`. `uses` is from find_uses. Whatever else lies between its
 * maps, but for releases, may run ahead of them. */
VolumeChain find_volume_chain(Arena *arena, const Map *uses, Op *first);

/* Whether it is one of the maps, or inside one. */
bool is_in_volume_chain(const Op *op, const VolumeChain *chain);

/* An x or y subscript lies within these of the position, before any wrapping. */
typedef struct {
    int low, high;
    Value *shifted; /* the subscript without `rule`, if it has no other; else NULL */
    const Op *rule; /* a stated edge rule on the volume's own extent, or NULL */
    bool is_known;
} Stray;

/* A load from a volume. */
typedef struct {
    const Op *load;
    int source; /* the stage that it reads */
    Stray strays[2];
} VolumeRead;

/* The consumer needs `plane` throughout `region`: its body, or that of a loop. */
typedef struct {
    const Region *region;
    Value *plane;
    Value *turns; /* of the loop: the most that any element takes */
} Visit;

typedef struct {
    const Op *map; /* a specialised draft */
    LIST(VolumeRead) reads;
    LIST(const Op *) stores;
    /* Along x and y, or NULL. Past the edges it has the elements that this rule gives, so readers
     * with that rule need not apply it. */
    const Op *padding[2];
    Value *lo[2], *hi[2]; /* the only positions at which it may run, in an interior */
} VolumeStage;

typedef struct {
    Value *holds;             /* constant false if the rest is void */
    LIST(VolumeStage) stages; /* the consumer is last */
    LIST(Visit) visits;
    bool is_interior;
    bool has_extra_turns; /* some elements go through more than their own count */
} Volumes;

/* `r` knows the chain's streams. */
Volumes draft_volumes(Rewriter *r, const VolumeChain *chain);

/* The same stages without the edge rules that do nothing away from the edges. */
Volumes interior_of_volumes(Builder *b, const Volumes *whole);

/* Whether a read may take the cell at a plain distance from its own. */
bool is_plain_shift(const Volumes *volumes, const VolumeRead *read, int axis);

/* The index among the stage's stores of the one that `load` reads back, or -1. */
int store_read_by(const VolumeStage *stage, const Op *load);

#endif
