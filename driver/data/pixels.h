/* Converts many pixels at once, in their type and their channels. */
#ifndef DRIVER_DATA_PIXELS_H
#define DRIVER_DATA_PIXELS_H

#include "driver/data/numbers.h"

/* Dense, aligned and in this machine's byte order. */
typedef struct {
    Scalar scalar;
    int channels; /* grey, grey and alpha, RGB or RGBA */
    int white;    /* of a fixed type: the sample that stands for 1, if not the largest */
    unsigned char *bytes;
} Pixels;

typedef enum {
    LOSS_CLAMPED = 1, /* a value lay beyond the target's range, or was NaN */
    LOSS_FRACTION = 2,
} Loss;

size_t pixel_size(const Pixels *pixels);

/* Whether converting would only copy. */
bool pixels_are_alike(const Pixels *from, const Pixels *to);

/* Values convert as in a kernel, except that a fixed type gives its raw samples to an integer one.
 * Missing alpha is opaque, grey widens to colour and colour narrows to luma. Returns the losses. */
int convert_pixels(const Pixels *from, const Pixels *to, size_t count, int threads);

#endif
