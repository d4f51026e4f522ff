/* Chooses schedules. A schedule is a value (see ir/gpu/gpu.h) that other folders apply. */
#ifndef IR_PLAN_PLAN_H
#define IR_PLAN_PLAN_H

#include "ir/analysis/nest.h"
#include "ir/fusion/bands.h"
#include "ir/fusion/rows.h"
#include "ir/fusion/slices.h"
#include "ir/plan/variants.h"

/* Emits every launch of a draft map, and the host's tests that choose among them. */
void plan_map(Builder *b, const Op *map);

/* The same, but where the shapes call for it a `fast for` is split along its sum first. */
void plan_map_or_split(Builder *b, const Op *map);

/* Emits a launch that does a map and the copy before it, and gives the bool "it ran"; or NULL. */
Value *plan_map_with_copy(Builder *b, const Op *map, Value *target, Value *source);

/* Emits the launches that do a whole chain at once, and gives the bool "one of them ran". */
Value *plan_rows(Rewriter *r, const RowChain *chain);

/* Emits a span: its one launch, and where that does not run, its members by `r`'s hook. */
void plan_span(Rewriter *r, const Span *span);

/* Whether its slices are declared so short that its maps need no fast variants of their own. */
bool is_nearly_always_sliced(const Span *span);

/* Emits the CPU's launches of a whole chain. */
void plan_bands(Rewriter *r, const BandChain *chain);

/* The next map, if only it reads what the map `first` writes; or NULL. `uses` is from find_uses. */
Op *find_second_pass(Arena *arena, const Map *uses, const Op *first);

/* If their drafts are a pass along rows and one down columns, emits a GPU's launch of both, and
 * gives the bool "it ran". Otherwise NULL. */
Value *plan_two_passes(Builder *b, const Op *first, const Op *second);

/* For --explain: an entry's launches, temporaries and the bytes that they move. */
void explain_traffic(Function *function);

/* Why the temporaries that a map writes are better stored than recomputed by their readers, in the
 * user's terms; or NULL. */
const char *why_store(Arena *arena, const Op *producer, Values outputs, Op *const *consumers,
                      int count, bool is_on_gpu);

/* Among the planner's files. `map` is a draft in normal form. */

/* Adds variants that tile the map's loops. Returns whether that is all that it needs. Gives the
 * nest, with the sweeps that were tiled. */
bool plan_gpu_tiles(Variants *variants, const Op *map, Nest *nest);

/* Adds variants that run a product on CUDA's matrix units. */
void plan_gpu_matrices(Variants *variants, const Nest *nest, int rank);

/* The same on the units that four warps share, for a speculated draft. */
void plan_gpu_group_products(Variants *variants, const Op *map, int rank);

/* Adds a variant that keeps a wide window in shared memory. One that slides and has a constant
 * width gets it only as an unaligned stencil. */
void plan_gpu_windows(Variants *variants, const Op *map, bool is_unaligned_stencil);

/* Returns whether the interior still has loops. */
bool plan_gpu_patches(Variants *variants, const Op *map);
void plan_small_products(Variants *variants, const Op *map, int side);

/* Says why each loop of the nest's map that is not tiled is not. `device` begins the sentence. */
void explain_untiled(Function *function, const Nest *nest, const char *device);

/* The largest power of two up to `wanted` whose copies of something stay within `budget`. */
int affordable(int wanted, int size, int budget);

enum {
    MAX_UNSHARED_OPS = 1600, /* in a patch whose elements share no work */
    MAX_TILED_OPS = 20000,   /* in all the copies of the body that one thread of a tile runs */
    MAX_OPS_IN_LARGE_TILES = MAX_TILED_OPS / 128,
};

#endif
