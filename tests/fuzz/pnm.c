/* libFuzzer target: reads the input as PNM frames, and as EXIF. Whatever is accepted must come back
 * the same after being converted, written and read again. */
#include "driver/data/image.h"

#include <stdlib.h>
#include <string.h>

static void check_round_trip(DataFile *frame, const DataType *type, DataFormat format)
{
    Elements elements = {.type = type}, again = {.type = type};
    char *bytes = NULL;
    size_t size = 0;
    DataFile written = {frame->arena, frame->buffers, .format = format};
    DataFile reread = {frame->arena, .buffers = frame->buffers};
    written.output = open_memstream(&bytes, &size);
    if (!take_elements(frame, &elements) ||
        !prepare_elements(&written, &elements, &(ImageSettings){0}) ||
        !encode_file(&written, &elements) || fclose(written.output) != 0)
        abort();
    FILE *input = fmemopen(bytes, size, "rb");
    if (!read_pnm(&reread, input) || !take_elements(&reread, &again) ||
        memcmp(again.bytes, elements.bytes, shape_count(&elements.shape) * (size_t)type->size) != 0)
        abort();
    fclose(input);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const unsigned char *bytes, size_t size)
{
    static const DataType GREY = {.size = 1, .scalar = SCALAR_FIXED, .count = 1};
    static const DataType DEEP = {.size = 8, .scalar = SCALAR_SHORTFIXED, .count = 4};
    static const DataType REAL = {.size = 12, .scalar = SCALAR_FLOAT, .count = 3};
    FILE *input = size ? fmemopen((void *)bytes, size, "rb") : NULL;
    for (bool is_read = input; is_read && has_pnm_frame(input);) {
        Buffers buffers = {0};
        DataFile frame = {arena_create(), &buffers, .size = size};
        is_read = read_pnm_frame(&frame, input);
        if (is_read && turn_upright(&frame, 1 + (int)(size % 8))) {
            check_round_trip(&frame, &GREY, FORMAT_PGM);
            check_round_trip(&frame, &DEEP, FORMAT_PAM);
            check_round_trip(&frame, &REAL, FORMAT_PFM);
        } else if (!frame.fault) {
            abort();
        }
        buffers_free(&buffers);
        arena_destroy(frame.arena);
    }
    if (input)
        fclose(input);
    exif_orientation(bytes, size);
    return 0;
}
