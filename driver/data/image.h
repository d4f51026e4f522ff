/* Pictures, between their codecs and streams. */
#ifndef DRIVER_DATA_IMAGE_H
#define DRIVER_DATA_IMAGE_H

#include "driver/data/data.h"

typedef struct {
    size_t width, height;
    int channels;    /* grey, grey and alpha, RGB or RGBA */
    int sample_size; /* 1 or 2 bytes, in this machine's order */
    unsigned char *samples;
} Image;

size_t image_row_size(const Image *image);

/* Memory is touched only as rows are decoded, so a header that lies costs none. */
bool allocate_samples(DataFile *file, Image *image);

bool image_to_elements(DataFile *file, const Image *image, Elements *elements);

/* JPEG has neither alpha nor 16-bit samples. */
bool elements_to_image(DataFile *file, const Elements *elements, bool is_for_jpeg, Image *image);

bool read_png(DataFile *file, Image *image);
bool write_png(DataFile *file, const Image *image);
bool read_jpeg(DataFile *file, Image *image);
bool write_jpeg(DataFile *file, const Image *image);

#endif
