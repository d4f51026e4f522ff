/* The order that fixes a scan's rounding. The terms before position i make one subtree of the
 * pairwise tree (see tree.h) for each set bit of i. Those are combined from the left, and then term
 * i joins them. So the terms of any aligned run of 2^n need only the prefix of its first. */
#ifndef IR_FOLDS_RUNNING_H
#define IR_FOLDS_RUNNING_H

#include "ir/folds/tree.h"

/* The combination of the subtrees before some position. */
typedef struct {
    Value *exists; /* false at a row's start */
    Values tuple;
} Prefix;

Prefix no_prefix(const Fold *f);

/* With `subtree` on its right, if `is_passed`. */
Prefix extend_prefix(const Fold *f, Prefix prefix, Value *is_passed, Values subtree);

/* Of term `number`, the next that a tree will get, from that of its term 0. */
Prefix prefix_in_tree(const Fold *f, Tree tree, Value *number, Prefix first);

/* The same for terms that lie in shared arrays from `start`, for a number below 2^bits. */
Prefix prefix_in_array(const Fold *f, Values terms, Value *start, Value *number, int bits,
                       Prefix first);

/* Replaces a run of terms by their results, and gives its subtree. `count` is a power of two. Terms
 * that do not exist come last; if `exists` is NULL they are combined too, and spoil the subtree. */
Values scan_run(const Fold *f, Values *terms, Value *const *exists, int count, Prefix first);

/* Gives every lane of a team of 2^bits the tree of their terms. `siblings[level]` is the subtree
 * beside its own on that level, which comes before it if that bit of its lane is set. */
Values climb_lanes(const Fold *f, Values term, Value *lane, Value *bits,
                   Values siblings[WARP_BITS]);

/* A run that a team of lanes holds in rounds: in each, neighbouring lanes hold neighbouring
 * vectors, so loads and stores coalesce without passing through shared memory. */
typedef struct {
    int rounds, width;
    Value *lane, *lane_bits;
    Values *terms; /* rounds * width */
    /* If set, it is told of each round as soon as that is scanned, with its vector's prefix. */
    void (*finish)(void *context, int round, Prefix prefix);
    void *context;
} LaneRun;

/* Its subtree, for the team's first lane. */
Values total_of_lane_run(const Fold *f, const LaneRun *run);

/* Like scan_run with no `exists`. Every lane gets the subtree. */
Values scan_lane_run(const Fold *f, LaneRun *run, Prefix first);

/* One thread's walk along a row. */
typedef struct {
    Values (*take)(void *context, Value *x, Value *exists); /* `x` is in range even so */
    void (*give)(void *context, Value *x, Values result);
    void *context;
    int batch;     /* terms at each step, a power of two */
    bool finishes; /* otherwise only the total is wanted */
    /* If set, it does a whole step in place of those two, and gives its subtree. `left` terms exist
     * from `x` on; NULL stands for a whole batch. The total of a step that is cut short is void. */
    Values (*scan_batch)(void *context, Value *x, Value *left, Prefix first);
} Walker;

/* Takes the fold's elements from the row at y, z and w of `row`, and perhaps finishes them. */
Walker row_walker(const Fold *f, Value *const row[AXES], bool finishes, int batch);

/* Of `length` terms from `start`, at least 1 and at most 2^bits. Gives their tree. */
Values scan_by_walking(const Fold *f, const Walker *walker, Value *start, Value *length, int bits,
                       Prefix first);

#endif
