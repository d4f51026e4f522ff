/* Index arithmetic and launches shared by the schedules in this folder. */
#ifndef IR_FOLDS_GRID_H
#define IR_FOLDS_GRID_H

#include "ir/builder.h"

enum {
    WARP_BITS = 5,
    GROUP_BITS = 8,
    GROUP_THREADS = 1 << GROUP_BITS,
    GROUP_WARPS = GROUP_THREADS / WARP_SIZE,
};

Values new_values(Builder *b, int count);
Values one_value(Builder *b, Value *value);

/* x * factor + y */
Value *scale_add(Builder *b, Value *x, int64_t factor, Value *y);
Value *clamp_between(Builder *b, Value *x, int64_t low, int64_t high);
Value *divide_up_by(Builder *b, Value *x, int64_t divisor);
Value *is_above(Builder *b, Value *x, int64_t limit);

/* Of a positive i32, rounded up. */
Value *ceil_log2(Builder *b, Value *x);
Value *power_of_two(Builder *b, Value *bits);
Value *low_bits(Builder *b, Value *x, Value *bits);

/* Promises that the i32 `x` is a subscript, even if multiplied by `scale`. */
Value *as_subscript(Builder *b, Value *x, int scale);

/* Of i32s, as an i64. */
Value *product_of(Builder *b, Value *const *extents, int count);

/* The digits of `index`, fastest first, in the mixed radix of the uniform `extents`. */
void split_index(Builder *b, Value *index, Value *const *extents, int count, Value **digits);

/* The inverse, for an index that fits an i32. */
Value *join_index(Builder *b, Value *const *digits, Value *const *extents, int count);

/* A position that moves through a box in row-major order. */
typedef struct {
    Value *const *extents;
    Value *variables[AXES];
} Cursor;

Cursor new_cursor(Builder *b, Value *index, Value *const extents[AXES]);

/* Gives the position, then takes a step if `moves`. */
void read_cursor(Builder *b, const Cursor *cursor, Value *moves, Value *position[AXES]);

/* The i64 `count` as an i32. Refuses the call if it does not fit. */
Value *checked_count(Builder *b, Value *count, const char *name, const char *what);

/* A 1-D temporary, and the scalar at `offset` in one of its elements. */
Value *new_row(Builder *b, Value *length, int element_size);
Place row_place(Value *row, Value *index, int element_size, MemoryType type, int offset);
void release(Builder *b, Value *stream);
void release_all(Builder *b, Values streams);

/* A chain of host tests, in which the first that holds decides. Set `b` and zero the rest:
 *
 *     if (begin_case(&cases, condition))
 *         end_case(&cases, results);
 *     results = end_cases(&cases, results_otherwise);
 */
typedef struct {
    Builder *b;
    int count;
} Cases;

/* False, having emitted nothing, if the condition can never hold. */
bool begin_case(Cases *cases, Value *condition);
void end_case(Cases *cases, Values results);
Values end_cases(Cases *cases, Values results);

/* One group of a GPU launch, as a thread sees it. */
typedef struct {
    Value *index, *thread, *warp, *lane;
} Group;

typedef struct {
    const char *name, *suffix; /* of the kernel */
    int targets;
    Value *work;   /* i64 */
    Values filled; /* streams whose old contents do not matter afterwards */
    int resident_groups;
    bool is_optional; /* as for a Launch */
} Job;

/* Opens a launch of GROUP_THREADS threads to a group. ir_end closes it. */
Group begin_groups(Builder *b, Job job, Value *count);

/* Opens a launch, for the CPU or for GPUs, that runs what follows once for each of `count`
 * independent items. Both `count` and the item that it gives are i64s. */
Value *begin_items(Builder *b, Job job, Value *count);
Value *end_items(Builder *b); /* gives the launch's result */

/* On the CPU, a group takes a batch of items. */
typedef struct {
    Value *items, *size; /* i64 */
    Value *groups;
} Batches;

Batches plan_batches(Builder *b, Job job, Value *count);

/* Opens a loop over the items of the open launch's group. */
Value *begin_batch(Builder *b, Batches batches, const Op *launch);

Value *shared_array(Builder *b, IrType type, int count);
void add_to_shared(Builder *b, Value *array, Value *index, Value *value); /* atomically */
void group_barrier(Builder *b);
void warp_barrier(Builder *b);
Value *ballot(Builder *b, Value *condition);

/* Each of `values` as lane `lane` of this warp has it. */
Values shuffle_all(Builder *b, Values values, Value *lane);

#endif
