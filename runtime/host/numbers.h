/* Host code's scalars and vectors, read and written by their sk_type. */
#ifndef RUNTIME_HOST_NUMBERS_H
#define RUNTIME_HOST_NUMBERS_H

#include "sk_host.h"

/* A long double holds every value of every scalar type. */
typedef struct {
    long double component[4];
    int count; /* 0 for a struct */
} Numbers;

int component_count(sk_type type);

/* Half and fixed components are the numbers that they stand for. */
Numbers load_numbers(sk_type type, const void *bytes);
void store_numbers(sk_type type, void *bytes, const Numbers *numbers);

#endif
