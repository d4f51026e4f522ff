/* What the schedules of a map with vouts share. */
#ifndef IR_FOLDS_PUSHES_H
#define IR_FOLDS_PUSHES_H

#include "ir/folds/fold.h"
#include "ir/rewrite.h"

enum { MOST_HELD_BYTES = 128, MOST_HELD_PUSHES = 8 };

/* The pushes of one element. */
typedef struct Pushes Pushes;
struct Pushes {
    const Op *map;
    void (*accept)(Builder *b, const Pushes *pushes, int vout, Values fields);
    Values made;   /* for each vout, a variable that counts them */
    Values next;   /* for each vout, a variable: the subscript of the next push */
    Values limits; /* for each vout: where the tile's room ends */
    Values streams;
    Values *held; /* for each vout, variables for the fields of each push in turn */
};

const Vout *vout_of(const Op *map, int vout);
int vout_size(const Op *map, int vout);

/* The most pushes of an element to one vout, or INT32_MAX if there is no bound. */
int most_pushes(const Op *map);

/* The registers that one element's pushes take, if they have a small bound. */
int held_bytes(const Op *map);

/* The same map, with no bound above the number of its pushes, where those are in no loop. */
const Op *with_tight_bounds(Builder *b, const Op *map);

void run_pushing(Builder *b, Pushes *pushes, Value *const position[AXES]);

/* For `held`, and the `accept` that fills it. */
Values *variables_for_fields(Builder *b, const Op *map);
void hold_push(Builder *b, const Pushes *pushes, int vout, Values fields);

void store_pushed(Builder *b, const Vout *vout, Value *stream, Value *index, Values fields);
Value *increment(Builder *b, Value *variable); /* gives the value before */
Job filter_job(Builder *b, const Op *map, const char *suffix, int targets, Values filled);

/* Waits for the tuple in `row`, and releases the row. */
Values fetch_lengths(const Fold *f, Value *row);

/* Adds CUDA's case, in filter_gpu.c. */
void try_looking_back(Cases *cases, const Op *map);

#endif
