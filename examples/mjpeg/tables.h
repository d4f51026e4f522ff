// The example tables of the JPEG standard (ITU-T T.81, annex K), the forms of them that the encoder
// uses, and the header that declares them to a decoder. Follows encoder.sk.
#ifndef MJPEG_TABLES_H
#define MJPEG_TABLES_H

#include <string.h>

// clang-format off
static const unsigned char BASE_STEPS[2][64] = {
    {16, 11, 10, 16,  24,  40,  51,  61,   12, 12, 14, 19,  26,  58,  60,  55,
     14, 13, 16, 24,  40,  57,  69,  56,   14, 17, 22, 29,  51,  87,  80,  62,
     18, 22, 37, 56,  68, 109, 103,  77,   24, 35, 55, 64,  81, 104, 113,  92,
     49, 64, 78, 87, 103, 121, 120, 101,   72, 92, 95, 98, 112, 100, 103,  99},
    {17, 18, 24, 47,  99,  99,  99,  99,   18, 21, 26, 66,  99,  99,  99,  99,
     24, 26, 56, 99,  99,  99,  99,  99,   47, 66, 99, 99,  99,  99,  99,  99,
     99, 99, 99, 99,  99,  99,  99,  99,   99, 99, 99, 99,  99,  99,  99,  99,
     99, 99, 99, 99,  99,  99,  99,  99,   99, 99, 99, 99,  99,  99,  99,  99}};

// How many codes there are of 1 to 15 bits, and their symbols. In an AC table every other symbol
// has 16 bits, in ascending order.
static const struct {
    unsigned char counts[15], symbols[43];
} SHORT_CODES[4] = {
    {{0, 1, 5, 1, 1, 1, 1, 1, 1}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}},
    {{0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1},
     {0x01, 0x02, 0x03, 0x00, 0x04, 0x11, 0x05, 0x12, 0x21, 0x31, 0x41, 0x06, 0x13, 0x51, 0x61,
      0x07, 0x22, 0x71, 0x14, 0x32, 0x81, 0x91, 0xA1, 0x08, 0x23, 0x42, 0xB1, 0xC1, 0x15, 0x52,
      0xD1, 0xF0, 0x24, 0x33, 0x62, 0x72, 0x82}},
    {{0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}},
    {{0, 2, 1, 2, 4, 4, 3, 4, 7, 5, 4, 4, 0, 1, 2},
     {0x00, 0x01, 0x02, 0x03, 0x11, 0x04, 0x05, 0x21, 0x31, 0x06, 0x12, 0x41, 0x51, 0x07, 0x61,
      0x71, 0x13, 0x22, 0x32, 0x81, 0x08, 0x14, 0x42, 0x91, 0xA1, 0xB1, 0xC1, 0x09, 0x23, 0x33,
      0x52, 0xF0, 0x15, 0x62, 0x72, 0xD1, 0x0A, 0x16, 0x24, 0x34, 0xE1, 0x25, 0xF1}}};
// clang-format on

typedef struct {
    float inverse_steps[2][64];
    unsigned codes[4][256];
    unsigned char header[1024];
    size_t header_size;
} JpegTables;

static void add_marker(JpegTables *tables, int marker)
{
    tables->header[tables->header_size++] = 0xFF;
    tables->header[tables->header_size++] = (unsigned char)marker;
}

static void add_segment(JpegTables *tables, int marker, const unsigned char *body, size_t size)
{
    add_marker(tables, marker);
    tables->header[tables->header_size++] = (unsigned char)((size + 2) >> 8);
    tables->header[tables->header_size++] = (unsigned char)(size + 2);
    memcpy(tables->header + tables->header_size, body, size);
    tables->header_size += size;
}

// Quality, from 1 to 100, means what it does in libjpeg.
static void add_quantisation_table(JpegTables *tables, int number, int quality)
{
    int percent = quality < 50 ? 5000 / quality : 200 - 2 * quality;
    unsigned char body[65] = {(unsigned char)number};
    for (int i = 0; i < 64; i++) {
        int step = (BASE_STEPS[number][i] * percent + 50) / 100;
        step = step < 1 ? 1 : step > 255 ? 255 : step;
        body[1 + ZIGZAG[i]] = (unsigned char)step;
        tables->inverse_steps[number][i] = 1.f / (float)step;
    }
    add_segment(tables, 0xDB, body, sizeof body);
}

static void add_huffman_table(JpegTables *tables, int number)
{
    unsigned char body[17 + 256] = {(unsigned char)(number % 2 << 4 | number / 2)};
    unsigned *codes = tables->codes[number], next = 0;
    size_t count = 0;
    for (unsigned length = 1; length < 16; length++, next *= 2)
        for (; body[length] < SHORT_CODES[number].counts[length - 1]; body[length]++, count++) {
            body[17 + count] = SHORT_CODES[number].symbols[count];
            codes[body[17 + count]] = next++ << 8 | length;
        }
    for (int symbol = 0; symbol < 256 && number % 2 == 1; symbol++)
        if (symbol % 16 >= 1 && symbol % 16 <= 10 && !codes[symbol]) {
            body[16]++;
            body[17 + count++] = (unsigned char)symbol;
            codes[symbol] = next++ << 8 | 16;
        }
    add_segment(tables, 0xC4, body, 17 + count);
}

static void make_tables(JpegTables *tables, int width, int height, int quality)
{
    static const unsigned char JFIF[] = {'J', 'F', 'I', 'F', 0, 1, 1, 0, 0, 1, 0, 1, 0, 0};
    static const unsigned char SCAN[] = {3, 1, 0x00, 2, 0x11, 3, 0x11, 0, 63, 0};
    unsigned char frame[] = {8, 0, 0, 0, 0, 3, 1, 0x22, 0, 2, 0x11, 1, 3, 0x11, 1};
    for (int i = 0; i < 4; i++)
        frame[1 + i] = (unsigned char)((i < 2 ? height : width) >> (i % 2 ? 0 : 8));

    memset(tables, 0, sizeof *tables);
    add_marker(tables, 0xD8);
    add_segment(tables, 0xE0, JFIF, sizeof JFIF);
    for (int number = 0; number < 2; number++)
        add_quantisation_table(tables, number, quality);
    add_segment(tables, 0xC0, frame, sizeof frame);
    for (int number = 0; number < 4; number++)
        add_huffman_table(tables, number);
    add_segment(tables, 0xDA, SCAN, sizeof SCAN);
}

#endif
