/* Neighbouring operations that can take a few rows at a time, each making only the rows that the
 * later ones are about to read. Their temporaries then stay in the cache, at a size that does not
 * grow with the image. */
#ifndef IR_FUSION_BANDS_H
#define IR_FUSION_BANDS_H

#include "ir/rewrite.h"

typedef struct {
    Op *op;        /* a map or scan */
    bool is_inner; /* only later members read what it writes */
    bool walks;    /* its rows are the turns of its one loop, rather than its positions along y */
    Values loaded, written;
} BandMember;

typedef struct {
    LIST(BandMember) members; /* none if there is no chain */
} BandChain;

typedef bool Obstacle(void *context, Op *op);

/* The longest that begins with `first` and holds no op that is an obstacle. `uses` is from
 * find_uses. */
BandChain find_band_chain(Arena *arena, const Map *uses, Op *first, Obstacle *is_obstacle,
                          void *context);

/* The loop of a map that can be stopped after any turn and taken up again; or NULL. */
const Op *find_walk(const Op *map);

#endif
