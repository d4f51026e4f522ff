/* Pictures, between their codecs and streams. Everything here works on the file's `image`. */
#ifndef DRIVER_DATA_IMAGE_H
#define DRIVER_DATA_IMAGE_H

#include "driver/data/data.h"

size_t image_row_size(const Image *image);

/* Rows are counted on through the pages. */
unsigned char *image_row(const Image *image, size_t y);

/* Memory is touched only as rows are decoded, so a header that lies costs none. */
bool allocate_image(DataFile *file, size_t width, size_t height, size_t pages, Pixels kind);

bool image_to_elements(DataFile *file, Elements *elements);
bool elements_to_image(DataFile *file, const Elements *elements, const ImageSettings *settings);

/* orientation.c: orientations are numbered 1 to 8, as in TIFF and EXIF. */
enum { UPRIGHT = 1 };
int exif_orientation(const unsigned char *exif, size_t size);
bool turn_upright(DataFile *file, int orientation);

bool read_png(DataFile *file);
bool write_png(DataFile *file);
bool read_jpeg(DataFile *file);
bool write_jpeg(DataFile *file);
bool read_tiff(DataFile *file);
bool write_tiff(DataFile *file);

/* pnm.c. Reading a frame takes no byte beyond it, so it never waits for the next. */
bool is_pnm_magic(const char magic[3]);
bool read_pnm(DataFile *file, FILE *input);
bool read_pnm_frame(DataFile *file, FILE *input);
bool has_pnm_frame(FILE *input); /* waits until anything but white space comes, or the end */
void write_pnm(DataFile *file);

#endif
