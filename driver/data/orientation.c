/* Turns a picture as its camera or scanner said. */
#include "driver/data/image.h"

#include "driver/threads.h"

#include <string.h>

typedef struct {
    const Image *upright;
    const unsigned char *origin; /* the stored pixel that belongs at the top left */
    ptrdiff_t across, down;      /* the bytes from there to its neighbours */
    size_t first_row;
} Turn;

/* An integer of EXIF's TIFF structure, or 0 past its end. */
static size_t exif_number(const unsigned char *exif, size_t size, size_t offset, int width)
{
    if (offset + (size_t)width > size)
        return 0;
    return load_number((NumberFormat){NUMBER_UNSIGNED, width, .is_swapped = *exif == 'M'},
                       exif + offset)
        .natural;
}

int exif_orientation(const unsigned char *exif, size_t size)
{
    enum { ENTRY_SIZE = 12, TYPE_AT = 2, VALUE_AT = 8, ORIENTATION_TAG = 0x112, TYPE_LONG = 4 };
    size_t directory = exif_number(exif, size, 4, 4);
    for (size_t i = 0; i < exif_number(exif, size, directory, 2); i++) {
        size_t entry = directory + 2 + i * ENTRY_SIZE;
        int width = exif_number(exif, size, entry + TYPE_AT, 2) == TYPE_LONG ? 4 : 2;
        if (exif_number(exif, size, entry, 2) == ORIENTATION_TAG)
            return (uint16_t)exif_number(exif, size, entry + VALUE_AT, width);
    }
    return UPRIGHT;
}

/* In narrow bands, so that the stored rows of a quarter turn stay in the cache. */
static inline __attribute__((always_inline)) void copy_rows(const Turn *turn, size_t first,
                                                            size_t end, size_t size)
{
    enum { BAND = 64 };
    size_t width = turn->upright->width;
    ptrdiff_t across = turn->across;
    for (size_t left = 0; left < width; left += BAND) {
        size_t count = width - left < BAND ? width - left : BAND;
        for (size_t y = first; y < end; y++) {
            const unsigned char *from =
                turn->origin + (ptrdiff_t)y * turn->down + (ptrdiff_t)left * across;
            unsigned char *to = image_row(turn->upright, turn->first_row + y) + left * size;
            for (size_t x = 0; x < count; x++)
                memcpy(to + x * size, from + (ptrdiff_t)x * across, size);
        }
    }
}

static void turn_rows(void *data, size_t first, size_t end)
{
    enum { ROWS_AT_ONCE = 256 };
    const Turn *turn = data;
    size_t size = pixel_size(&turn->upright->pixels);
    for (size_t top = first; top < end; top += ROWS_AT_ONCE) {
        size_t bottom = end - top < ROWS_AT_ONCE ? end : top + ROWS_AT_ONCE;
        if (size == 3)
            copy_rows(turn, top, bottom, 3);
        else if (size == 1)
            copy_rows(turn, top, bottom, 1);
        else
            copy_rows(turn, top, bottom, size);
    }
}

bool turn_upright(DataFile *file, int orientation)
{
    if (orientation < 2 || orientation > 8)
        return true;
    const Image stored = file->image;
    bool swaps = orientation >= 5;
    bool mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
    bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    if (!allocate_image(file, swaps ? stored.height : stored.width,
                        swaps ? stored.width : stored.height, stored.pages, stored.pixels))
        return false;
    ptrdiff_t pixel = (ptrdiff_t)pixel_size(&stored.pixels);
    ptrdiff_t row = (ptrdiff_t)image_row_size(&stored);
    ptrdiff_t along_x = mirrors_x ? -pixel : pixel, along_y = mirrors_y ? -row : row;
    for (size_t page = 0; page < stored.pages; page++) {
        size_t top = page * stored.height + (mirrors_y ? stored.height - 1 : 0);
        Turn turn = {&file->image, image_row(&stored, top) + (mirrors_x ? row - pixel : 0),
                     swaps ? along_y : along_x, swaps ? along_x : along_y,
                     page * file->image.height};
        run_in_parts(turn_rows, &turn, file->image.height, stored.pages > 1 ? 1 : file->threads);
    }
    return true;
}
