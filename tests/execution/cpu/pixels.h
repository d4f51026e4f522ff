/* Runs kernels of one signature on guarded images, at widths around every vector and patch. */
#include "guarded.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Parameters: a gather, an input, a table of 256 bytes, an int, a byte, a float and the output. */
#define CHECK(name, gathered, input, output)                                                       \
    for (size_t i = 0; i < COUNT_OF(PIXEL_CASES) || (report(#name), 0); i++) {                     \
        Streams s = make_streams(&PIXEL_CASES[i], gathered, input, output);                        \
        name(s.g, s.v, s.table, PIXEL_CASES[i].k, PIXEL_CASES[i].k, PIXEL_CASES[i].t, s.dst);      \
        finish();                                                                                  \
    }

typedef enum { RANDOM, EVERY_PAIR, IN_PLACE, IN_VIEWS } Filling;

typedef struct {
    int height, width, gather_height, gather_width;
    Filling filling;
    int k;
    float t;
} PixelCase;

static const PixelCase PIXEL_CASES[] = {
    {256, 256, 256, 256, EVERY_PAIR, 100, 0.4f},
    {1, 1, 1, 1, RANDOM, 1, 0},
    {3, 7, 3, 2, RANDOM, 0, 1},
    {2, 32, 2, 32, RANDOM, 255, 0.2f},
    {9, 37, 9, 37, RANDOM, 256, 1.5f},
    {17, 71, 17, 71, RANDOM, -1, -0.5f},
    {11, 67, 22, 134, RANDOM, 3, 0.6f},
    {12, 131, 6, 66, RANDOM, 128, 0.999f},
    {5, 97, 5, 291, RANDOM, 70000, 0.003f},
    {13, 75, 13, 75, IN_PLACE, 2, 0.25f},
    {19, 133, 19, 133, IN_VIEWS, -2147483647 - 1, 0.5f},
    {1, 33001, 1, 33001, RANDOM, 17, 0.7f},
};

typedef struct {
    sk_stream *g, *v, *table, *dst;
} Streams;

static sk_stream *without_last_columns(Guarded *whole, int height, int width)
{
    sk_stream *view;
    sk_stream_domain(&view, whole->stream, sk_make_int4(0, 0, 0, 0),
                     sk_make_int4(width, height, 0, 0));
    sk_stream_release(whole->stream);
    return whole->stream = view;
}

static Streams make_streams(const PixelCase *c, sk_type gathered, sk_type input, sk_type output)
{
    static unsigned char entries[256];
    static sk_stream *table;
    int margin = c->filling == IN_VIEWS ? 3 : 0;
    starts_at_guard = !starts_at_guard;
    Guarded *g = guarded(gathered, c->gather_height, c->gather_width + margin);
    Guarded *v = guarded(input, c->height, c->width + margin);
    Guarded *dst = guarded(output, c->height, c->width + margin);
    for (size_t i = 0, size = sk_type_size(gathered); c->filling == EVERY_PAIR && i < g->size; i++)
        ((unsigned char *)g->data)[i] = (unsigned char)(i / size + i % size * (i / size / 256));
    for (size_t i = 0, size = sk_type_size(input); c->filling == EVERY_PAIR && i < v->size; i++)
        ((unsigned char *)v->data)[i] = (unsigned char)(i / size / 256 + i % size * (i / size));
    if (!table) {
        for (int i = 0; i < 256; i++)
            entries[i] = (unsigned char)(i * 167 + 13);
        sk_stream_wrap_host(&table, NULL, SK_UCHAR, 1, &(int64_t){256}, NULL, entries);
    }
    if (margin)
        return (Streams){without_last_columns(g, c->gather_height, c->gather_width),
                         without_last_columns(v, c->height, c->width), table,
                         without_last_columns(dst, c->height, c->width)};
    bool is_in_place = c->filling == IN_PLACE && input == output;
    return (Streams){g->stream, v->stream, table, is_in_place ? v->stream : dst->stream};
}
