// What the example programs share: their size argument, test data, the check of a result against
// plain C, and grey pictures in the PGM format.
#ifndef EXAMPLES_SUPPORT_H
#define EXAMPLES_SUPPORT_H

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((format(printf, 1, 2))) _Noreturn static inline void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

// Zeroed memory, which the examples keep until they exit.
static inline void *allocate(size_t count, size_t size)
{
    static void **latest;
    void **block = calloc(count * size / sizeof *block + 3, sizeof *block);
    if (!block)
        fail("out of memory");
    block[0] = latest;
    latest = block;
    return block + 2;
}

static inline int parse_number(const char *text, const char *what, int least, int most)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < least || number > most)
        fail("%s must be a whole number from %d to %d, not '%s'", what, least, most, text);
    return (int)number;
}

static inline int size_argument(int argc, char **argv, int usual, int most)
{
    return argc > 1 ? parse_number(argv[1], "the size", 1, most) : usual;
}

// In [-1, 1), and the same on every run.
static inline float random_float(void)
{
    static unsigned long long state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (float)(state >> 40) * 0x1p-23f - 1;
}

static inline float *random_floats(size_t count)
{
    float *values = allocate(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = random_float();
    return values;
}

// A square picture of a 4 x 4 chessboard, with noise of the given strength.
static inline float *chessboard(int side, float noise)
{
    float *pixels = random_floats((size_t)side * side);
    for (int y = 0; y < side; y++)
        for (int x = 0; x < side; x++)
            pixels[y * side + x] =
                noise * pixels[y * side + x] + ((4 * x / side + 4 * y / side) % 2 ? 0.75f : 0.25f);
    return pixels;
}

// Correlates a square picture with (2 radius + 1)^2 weights in plain C, repeating its edges.
static inline float *filter_on_host(const float *pixels, int side, const float *weights, int radius)
{
    float *result = allocate((size_t)side * side, sizeof *result);
    for (int at = 0; at < side * side; at++) {
        const float *weight = weights;
        double sum = 0;
        for (int y = at / side - radius; y <= at / side + radius; y++)
            for (int x = at % side - radius; x <= at % side + radius; x++) {
                int row = y < 0 ? 0 : y < side ? y : side - 1;
                int column = x < 0 ? 0 : x < side ? x : side - 1;
                sum += (double)*weight++ * pixels[row * side + column];
            }
        result[at] = (float)sum;
    }
    return result;
}

// Zero just outside the n x n grid.
static inline double hills(int y, int x, int n)
{
    double s = (x + 1.0) / (n + 1), t = (y + 1.0) / (n + 1);
    return 8 * s * (1 - s) * t * (1 - t) * (1 + sin(11 * s) * cos(8 * t));
}

// A source for the five-point Poisson equation, made from a known solution.
static inline float *poisson_problem(int n, float **solution)
{
    float *source = allocate((size_t)n * n, sizeof *source);
    *solution = allocate((size_t)n * n, sizeof **solution);
    for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++) {
            (*solution)[y * n + x] = (float)hills(y, x, n);
            source[y * n + x] =
                (float)(4 * hills(y, x, n) - hills(y, x - 1, n) - hills(y, x + 1, n) -
                        hills(y - 1, x, n) - hills(y + 1, x, n));
        }
    return source;
}

// Exits with an error unless every value is within `tolerance` of the expected one.
static inline void check(const char *what, const float *actual, const float *expected, size_t count,
                         double tolerance)
{
    for (size_t i = 0; i < count; i++)
        if (!(fabs((double)actual[i] - expected[i]) <= tolerance))
            fail("%s: value %zu is %g, not %g", what, i, actual[i], expected[i]);
    printf("%s: checked %zu values to within %g\n", what, count, tolerance);
}

// 0 is black and 1 is white.
static inline void write_picture(const char *path, const float *pixels, int height, int width)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        fail("cannot write %s: %s", path, strerror(errno));
    fprintf(file, "P5\n%d %d\n255\n", width, height);
    for (size_t i = 0; i < (size_t)height * width; i++)
        fputc((int)lrintf(255 * fminf(fmaxf(pixels[i], 0), 1)), file);
    if (ferror(file) || fclose(file) != 0)
        fail("cannot write %s: %s", path, strerror(errno));
    printf("wrote %s\n", path);
}

// The next number of a PGM header, past spaces and comments, or -1.
static inline int read_header_number(FILE *file)
{
    int next, number = -1;
    while ((next = fgetc(file)) == '#' || (next > 0 && next <= ' '))
        if (next == '#')
            while (next != '\n' && next != EOF)
                next = fgetc(file);
    for (; next >= '0' && next <= '9' && number < 1000000; next = fgetc(file))
        number = (number < 0 ? 0 : 10 * number) + next - '0';
    return number;
}

static inline float *read_picture(const char *path, int *height, int *width)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        fail("cannot read %s: %s", path, strerror(errno));
    char magic[2];
    if (fread(magic, 1, 2, file) != 2 || memcmp(magic, "P5", 2) != 0)
        fail("%s is not a binary PGM picture", path);
    *width = read_header_number(file);
    *height = read_header_number(file);
    int white = read_header_number(file);
    if (*width < 1 || *width > 16384 || *height < 1 || *height > 16384 || white < 1 || white > 255)
        fail("%s must have 8-bit pixels and sides from 1 to 16384", path);
    float *pixels = allocate((size_t)*height * *width, sizeof *pixels);
    for (size_t i = 0; i < (size_t)*height * *width; i++) {
        int level = fgetc(file);
        if (level == EOF)
            fail("%s is truncated", path);
        pixels[i] = (float)level / (float)white;
    }
    fclose(file);
    return pixels;
}

#endif
