/* Chains of maps that read one another's results near their own position, so that a group can run
 * them all on a strip and keep only the latest rows of each. The search goes by what subscripts
 * follow away from the edges; ir/fusion/march.h proves the rest, or has the host test it. */
#ifndef IR_FUSION_STENCILS_H
#define IR_FUSION_STENCILS_H

#include "ir/rewrite.h"

enum {
    MARCH_CELLS = 4,  /* that a GPU thread has along each axis but the one that it marches on */
    FEWER_CELLS = 2,  /* in a straight chain whose rings would not fit otherwise */
    MARCH_RADIUS = 5, /* of one stencil, at most */
};

typedef struct {
    LIST(Op *) steps; /* maps, and in a loop copies; none if there is no chain */
    Values written;
    Values sources, sinks; /* a loop's turn leaves in sinks[i] what the next finds in sources[i] */
    int along;             /* the axis to march on: y, or z if the chain reads other planes */
    int cells;
    /* Of a straight chain. */
    LIST(Op *) bystanders; /* amid its steps, but free to run before them all */
    int launches;          /* that substitution would leave, by estimate */
    bool may_fuse_further; /* with what comes before or after */
    /* Of a loop. A source's spare is like it, but holds nothing when a turn begins. */
    Values spares;
    bool swaps;       /* so it takes two turns for the streams to have their own names again */
    bool leaves_more; /* than its sources, for later code to read */
    int most_turns;
} StencilChain;

/* The longest that begins with `first`, and whose streams but the last step's die with it. `uses`
 * is from find_uses. */
StencilChain find_stencil_chain(Arena *arena, const Map *uses, Op *first);

/* The body of a pipeline's counted loop, if that is all one chain and every turn is the same. */
StencilChain find_stencil_loop(Arena *arena, const Map *uses, const Op *loop);

/* Whether it is (position + shift) % n, perhaps with n added to keep that from being negative. */
bool is_periodic(const Value *subscript, int axis, int64_t *shift);

#endif
