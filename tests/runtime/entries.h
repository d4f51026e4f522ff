/* Entries written by hand against sk_abi.h, so that the runtime is tested apart from the compiler
 * and fake drivers can run them. */
#ifndef TESTS_RUNTIME_ENTRIES_H
#define TESTS_RUNTIME_ENTRIES_H

#include "sk_abi.h"

/* The arguments of the kernel test_add. Strides are in bytes. */
typedef struct {
    int64_t source, target, source_stride[2], target_stride[2];
    int32_t width, count;
    float amount, unused;
} AddBlock;

enum { ADD_THREADS = 64 };

static inline void add_elements(const AddBlock *block, const char *source, char *target,
                                int64_t first, int64_t end)
{
    for (int64_t i = first; i < end && i < block->count; i++) {
        int64_t x = i % block->width, y = i / block->width;
        const char *from = source + x * block->source_stride[0] + y * block->source_stride[1];
        char *to = target + x * block->target_stride[0] + y * block->target_stride[1];
        *(float *)to = *(const float *)from + block->amount;
    }
}

extern const sk_entry ADD_ENTRY;

/* dst = src + amount, in up to two dimensions. */
sk_status add(const sk_stream *src, float amount, sk_stream *dst);

/* a = src + 1 and b = src + 2. */
sk_status add_twice(const sk_stream *src, sk_stream *a, sk_stream *b);

/* `kept` becomes the first half of a 1-D stream, and `last` its last element. It is refused, after
 * both have been worked out, if that element is negative. */
sk_status halve(const sk_stream *src, sk_stream *kept, float *last);

/* dst = src + turns, through a temporary and a launch for each turn. */
sk_status count_up(const sk_stream *src, int64_t turns, sk_stream *dst);
extern uintptr_t latest_temporary; /* its address */

/* dst, which has two elements, becomes first + 1 and second + 1, by way of an upload. */
sk_status set_pair(float first, float second, sk_stream *dst);

/* Gives the first half src + amount + 5 and the rest 4, by launches, a fill and a copy. */
sk_status relay(const sk_stream *src, float amount, sk_stream *dst);

#endif
