/* Variants: copies of a stream operation that are simpler because the host has tested something. */
#ifndef IR_SCHEDULE_SPECIALISE_H
#define IR_SCHEDULE_SPECIALISE_H

#include "ir/rewrite.h"

/* Every specialised operation has a domain that is not empty and extents of at most 2^30 (less, if
 * that makes float positions exact). Its streams have dense rows, elements aligned to their size
 * and strides that fit an i32; they are iterators exactly where declared so. No input is resized,
 * and a subscript that is just a position, a loop's index or a constant is in range. An input may
 * repeat along y, z and w, where its subscript is then the position and its stride 0. */
typedef struct {
    int rank; /* the domain's extents are 1 from this axis on; 0 means no limit */
    /* Rows that are walked by a position or a loop start on a boundary of this many elements, or 16
     * bytes if that is less. The pack pass then merges accesses at x, x + 1, ... wherever x is
     * known to be such a multiple. */
    int x_multiple;
    bool allows_x_repeat; /* inputs may repeat along x too, and so are not dense */
    /* Where position matters only as each stream's own element, and all are contiguous and of one
     * shape, the domain becomes one row. For a reduction, only if it has one result. */
    bool collapses;
} Assumptions;

typedef struct {
    Op *draft;    /* its operands are the extents to cover */
    Value *holds; /* the host's test */
} Specialised;

/* `operation` is a draft. */
Specialised specialise(Builder *b, const Op *operation, Assumptions assumptions);

/* Whether position matters only as the subscript of each stream's own element. */
bool is_pointwise(const Op *operation);

/* Whether a subscript moves in step with a position or a loop, at a constant distance. */
bool walks_row(Value *subscript);

/* Alternatives tried in order until one runs. Set `b`, and zero `done`. */
typedef struct {
    Builder *b;
    Value *done; /* a bool; NULL stands for false */
} Variants;

void begin_variant(Variants *variants, Value *condition);
void end_variant(Variants *variants, Value *ran); /* a launch's result */

/* The value of `key` in --schedule, else `otherwise`. */
int schedule_option(const Builder *b, const char *key, int otherwise);

/* The product of four extents, as an i64. */
Value *element_count(Builder *b, Value *const extents[AXES]);

/* The launch's name: the operation's, then the variant's. */
const char *variant_name(const Builder *b, const Op *operation, const char *variant);

#endif
