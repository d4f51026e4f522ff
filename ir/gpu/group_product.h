/* A product on the units of ir/group_units.h. */
#ifndef IR_GPU_GROUP_PRODUCT_H
#define IR_GPU_GROUP_PRODUCT_H

#include "ir/gpu/feeds.h"

int group_tile_span(const Feeds *feeds, int side);
int group_stage_turns(const Feeds *feeds);
Value *group_tile_count(Builder *b, const Feeds *feeds); /* i64 */

/* The feeds have been packed. `finish` is their nest, or one specialised for their `store_run`;
 * `map` is the one that both were specialised from. Gives the launch's bool. */
Value *launch_group_product(Builder *b, const Feeds *feeds, const Nest *finish, const Op *map);

#endif
