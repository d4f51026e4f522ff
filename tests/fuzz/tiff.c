/* libFuzzer target: reads the input as a TIFF, for the code that places and unpacks libtiff's
 * strips and tiles. */
#include "driver/data/image.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const unsigned char *bytes, size_t size)
{
    static const DataType REAL = {.size = 16, .scalar = SCALAR_FLOAT, .count = 4};
    enum { MOST_PIXELS = 1 << 16 };
    Buffers buffers = {0};
    DataFile file = {arena_create(), &buffers, .format = FORMAT_TIFF, .bytes = bytes, .size = size};
    const Image *image = &file.image;
    bool is_read = read_tiff(&file);
    if (is_read == (file.fault != NULL))
        abort();
    if (is_read && image->width * image->height * image->pages < MOST_PIXELS &&
        !take_elements(&file, &(Elements){.type = &REAL}))
        abort();
    buffers_free(&buffers);
    arena_destroy(file.arena);
    return 0;
}
