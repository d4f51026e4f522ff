/* The radix sorts that tools/generate_sort.c compiles for the library. Each makes one pass for each
 * byte of a key, between the streams and their spares. */
#ifndef RUNTIME_SORT_KERNELS_H
#define RUNTIME_SORT_KERNELS_H

#include "sk_abi.h"

/* Four views, then two int32_ts. */
enum {
    SORT_KEYS,
    SORT_VALUES,
    SORT_SPARE_KEYS,
    SORT_SPARE_VALUES,
    SORT_KEY_TYPE,
    SORT_VALUE_SIZE,
    SORT_ARGUMENT_COUNT
};

typedef struct {
    int key_size;
    bool takes_values; /* which may also be empty, with a size of 0 */
    sk_function *run;
} SortKernel;

/* The first that fits is the fastest, and one always does. */
extern const SortKernel SORT_KERNELS[];

#endif
