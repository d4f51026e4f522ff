/* The kernels of kernels.sk as plain loops, for `cc -O3 -march=native`. Each takes the output's
 * height and width, then the kernel's arguments. Threads share the rows. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

typedef const uint8_t *restrict In;
typedef uint8_t *restrict Out;

#define EACH_ROW _Pragma("omp parallel for") for (long y = 0; y < h; y++)
#define EACH(count) EACH_ROW for (long i = y * w * (count); i < (y + 1) * w * (count); i++)

static inline int min(int a, int b)
{
    return a < b ? a : b;
}

static inline int max(int a, int b)
{
    return a > b ? a : b;
}

static inline int clamp(int v, int low, int high)
{
    return min(max(v, low), high);
}

void brighten(int h, int w, In v, uint8_t amount, Out dst)
{
    EACH(1) dst[i] = (uint8_t)min(v[i] + amount, 255);
}

void contrast(int h, int w, In v, Out dst)
{
    EACH(1) dst[i] = (uint8_t)clamp((v[i] - 128) * 3 / 2 + 128, 0, 255);
}

void threshold(int h, int w, In v, int level, Out dst)
{
    EACH(1) dst[i] = v[i] > level ? 255 : 0;
}

void difference(int h, int w, In a, In b, Out dst)
{
    EACH(3) dst[i] = (uint8_t)(max(a[i], b[i]) - min(a[i], b[i]));
}

void average(int h, int w, In a, In b, Out dst)
{
    EACH(1) dst[i] = (uint8_t)((a[i] + b[i] + 1) / 2);
}

void composite(int h, int w, In over, In under, Out dst)
{
    EACH(1) for (int c = 0; c < 3; c++)
    {
        int alpha = over[4 * i + 3];
        dst[3 * i + c] =
            (uint8_t)((over[4 * i + c] * alpha + under[3 * i + c] * (255 - alpha) + 127) / 255);
    }
}

void fade(int h, int w, In a, In b, float t, Out dst)
{
    EACH(3) dst[i] = (uint8_t)clamp((int)((float)a[i] + (float)(b[i] - a[i]) * t + 0.5F), 0, 255);
}

void negative(int h, int w, In v, Out dst)
{
    EACH(3) dst[i] = (uint8_t)(255 - v[i]);
}

void grey(int h, int w, In rgb, Out dst)
{
    EACH(1)
    dst[i] = (uint8_t)((77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2] + 128) >> 8);
}

void to_bgra(int h, int w, In rgb, Out dst)
{
    EACH(1) for (int c = 0; c < 4; c++) dst[4 * i + c] = c < 3 ? rgb[3 * i + 2 - c] : 255;
}

void to_floats(int h, int w, In rgb, float *restrict dst)
{
    EACH(3) dst[i] = (float)rgb[i] * (1.0F / 255);
}

void curve(int h, int w, In v, In table, Out dst)
{
    EACH(3) dst[i] = table[v[i]];
}

void mirror(int h, int w, In src, Out dst)
{
    EACH_ROW for (long x = 0; x < w; x++) for (int c = 0; c < 3; c++) dst[3 * (y * w + x) + c] =
        src[3 * (y * w + w - 1 - x) + c];
}

void halve(int h, int w, In src, Out dst)
{
    EACH_ROW
    {
        In top = src + 4 * y * w, bottom = top + 2L * w;
        for (long x = 0; x < w; x++)
            dst[y * w + x] =
                (uint8_t)((top[2 * x] + top[2 * x + 1] + bottom[2 * x] + bottom[2 * x + 1] + 2) >>
                          2);
    }
}

void from_nv12(int h, int w, In luma, In chroma, Out dst)
{
    EACH_ROW for (long x = 0; x < w; x++)
    {
        In pair = chroma + 2 * (y / 2 * ((w + 1) / 2) + x / 2);
        long i = y * w + x;
        int u = pair[0] - 128, v = pair[1] - 128, light = 298 * (luma[i] - 16) + 128;
        dst[3 * i] = (uint8_t)clamp((light + 409 * v) >> 8, 0, 255);
        dst[3 * i + 1] = (uint8_t)clamp((light - 100 * u - 208 * v) >> 8, 0, 255);
        dst[3 * i + 2] = (uint8_t)clamp((light + 516 * u) >> 8, 0, 255);
    }
}

/* The first and last columns are peeled, so that the rest need no clamps. */
#define STENCIL(formula)                                                                           \
    EACH_ROW                                                                                       \
    {                                                                                              \
        In a = g + (long)max((int)y - 1, 0) * w, b = g + y * w;                                    \
        In c = g + (long)min((int)y + 1, h - 1) * w;                                               \
        dst[y * w] = formula(a, b, c, 0, 0, 1);                                                    \
        for (long x = 1; x < w - 1; x++)                                                           \
            dst[y * w + x] = formula(a, b, c, x - 1, x, x + 1);                                    \
        dst[y * w + w - 1] = formula(a, b, c, w - 2, w - 1, w - 1);                                \
    }

static inline uint8_t sobel(In a, In b, In c, long left, long x, long right)
{
    int across = a[right] + 2 * b[right] + c[right] - a[left] - 2 * b[left] - c[left];
    int down = c[left] + 2 * c[x] + c[right] - a[left] - 2 * a[x] - a[right];
    return (uint8_t)min(abs(across) + abs(down), 255);
}

void edges(int h, int w, In g, Out dst)
{
    STENCIL(sobel)
}

static inline uint8_t greatest(In a, In b, In c, long left, long x, long right)
{
    int most = max(max(a[left], a[x]), a[right]);
    most = max(most, max(max(b[left], b[x]), b[right]));
    return (uint8_t)max(most, max(max(c[left], c[x]), c[right]));
}

void dilate(int h, int w, In g, Out dst)
{
    STENCIL(greatest)
}

void mix_sound(int h, int w, const int16_t *restrict a, const int16_t *restrict b,
               int16_t *restrict dst)
{
    EACH(2) dst[i] = (int16_t)clamp(a[i] + b[i], INT16_MIN, INT16_MAX);
}

void gamma_curve(int h, int w, In v, float power, Out dst)
{
    uint8_t table[256];
    for (int i = 0; i < 256; i++)
        table[i] = (uint8_t)lrintf(255 * powf((float)i / 255, power));
    curve(h, w, v, table, dst);
}
