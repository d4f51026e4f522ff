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

enum { ANY_SIZE = -1 }; /* even 0, with empty streams of values */

typedef struct {
    int key_size, key_type; /* SK_NO_TYPE: any of that size */
    int value_size;
    sk_function *run;
} SortKernel;

/* The first that fits is the fastest, and one always does. */
extern const SortKernel SORT_KERNELS[];

#endif
