/* Scans in which GPU threads work together. They combine values past the end of a row along with
 * the rest, since those only reach results that are not stored; so the operator must have no
 * effects. */
#ifndef IR_FOLDS_SCAN_TEAMS_H
#define IR_FOLDS_SCAN_TEAMS_H

#include "ir/builder.h"

/* Up to a warp takes each row. */
void scan_short_rows(Builder *b, const Op *draft);

/* A group takes each tile of a row, in vectors of `width` elements. It is one pass
 * on CUDA and two on OpenCL. */
void scan_tiles(Builder *b, const Op *draft, int target, int width);

#endif
