/* An image often comes as an array of <height, width, 3>, and points as one of <count, 3>. Rows so
 * short would leave most lanes and threads idle, so such streams are viewed as streams of vectors.
 */
#ifndef IR_TRANSFORM_CHANNELS_H
#define IR_TRANSFORM_CHANNELS_H

#include "ir/transform/assumptions.h"

typedef struct {
    Values streams; /* that would be viewed so; none if the map is no such thing */
    int fewest, most;
    bool is_along_x; /* the map has an element for each channel, and would get one for each pixel */
} Channels;

Channels find_channels(Arena *arena, const Op *map);

/* The host's test that the streams have `count` channels. */
Value *has_channels(Builder *b, const Op *map, const Channels *channels, int count);

/* Only where that has been tested, as it makes the views. */
Op *fold_channels(Builder *b, const Op *map, const Channels *channels, int count);

#endif
