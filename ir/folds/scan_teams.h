/* Scans in which GPU threads work together. They combine values past the end of a row along with
 * the rest, since those only reach results that are not stored; so the operator must have no
 * effects. */
#ifndef IR_FOLDS_SCAN_TEAMS_H
#define IR_FOLDS_SCAN_TEAMS_H

#include "ir/builder.h"

/* Up to a warp takes each row, which has at most 2^bits elements. */
void scan_short_rows(Builder *b, const Op *draft, int bits);

/* A group takes each tile of a row, in vectors of `width` elements; a row has at least one. One
 * pass needs what a live pyramid does (see prefixes.h). */
void scan_tiles(Builder *b, const Op *draft, int target, int width, bool is_one_pass);

#endif
