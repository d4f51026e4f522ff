/* A least-significant-digit radix sort. Each pass counts the digits in spans of the keys, turns
 * the counts into offsets, and moves every span's keys in order. */
#ifndef IR_FOLDS_SORT_H
#define IR_FOLDS_SORT_H

#include "ir/folds/grid.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

/* How a key's bits give its order. The values have the type that holds the bits. */
typedef struct {
    int size;
    Value *sign;     /* the sign bit, or 0 if there is none */
    Value *is_float; /* a bool */
    Value *infinity; /* of a float: larger magnitudes are NaNs */
} KeyFormat;

typedef struct {
    Value *keys, *values; /* `values` may be NULL */
} Records;

typedef struct {
    Builder *b;
    KeyFormat key;
    Value *value_size; /* i32 bytes, which may be 0 */
    Value *length;
    /* Of the current pass. */
    Value *shift;
    Records from, to;
} Sort;

KeyFormat key_format(Builder *b, Scalar key);

/* One pass for each byte of a key, back and forth: an odd number leaves the result in `spare`. Only
 * the key's size has to be known when compiling. */
void sort_passes(Builder *b, KeyFormat key, Value *value_size, Records records, Records spare);

void sort_pass_on_gpu(const Sort *s);
void sort_pass_on_cpu(const Sort *s);

typedef struct {
    Value *index;
    Value *exists; /* NULL for always; if not, a load gives 0 and a store does nothing */
} Subscript;

Job sort_job(const Sort *s, const char *suffix, int targets);
Values filled_by_pass(const Sort *s);
Value *digit_of_key(const Sort *s, Value *key);
Value *load_key(const Sort *s, Subscript at);
void store_key(const Sort *s, Subscript at, Value *key);

/* Part of each value, which is moved as an i32. */
typedef struct {
    MemoryType type;
    Value *offset;
} Word;

/* Emits loops that call `move` for words that cover a value. */
void for_each_word(const Sort *s, void (*move)(const Sort *, Word, void *), void *context);
Value *load_word(const Sort *s, Subscript at, Word word);
void store_word(const Sort *s, Subscript at, Word word, Value *bits);

#endif
