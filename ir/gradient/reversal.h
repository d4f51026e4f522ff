/* What the parts of reverse mode share. A region is reversed by running it forward again, and then
 * visiting its ops from the last: so nothing is taped, and values are recomputed where needed. A
 * Rewriter says what stands for each value of the primal in the run at hand. */
#ifndef IR_GRADIENT_REVERSAL_H
#define IR_GRADIENT_REVERSAL_H

#include "ir/gradient/primal.h"
#include "ir/subroutine.h"

/* The derivative of the results by one value: a number, a stream, or for an array another array. */
typedef struct {
    Value *value;    /* NULL for zero */
    bool is_masked;  /* a 0 may mean that a path was not taken, and must then beat a NaN */
    bool is_private; /* of a stream: nothing else has it, so it may be changed in place */
} Adjoint;

typedef LIST(Function *) Functions;
typedef LIST(const Op *) OpList;

/* For one `gradient`, with the helpers and recursive pipelines that it calls. */
typedef struct {
    Arena *arena;
    Map levels;   /* an Entry to its PrimalLevel */
    Map reverses; /* a Subroutine or a PrimalLevel to its own */
    Functions gradients;
    bool has_failed;
} Derivation;

typedef struct {
    Derivation *derivation;
    Builder *b;
    Arena *arena;
    Formals formals;
    const UsualShape *shapes;   /* that the formals are assumed to have, or NULL */
    Value **arguments, **seeds; /* by the numbers of ARGUMENT and of RESULT */
    const bool *is_active;      /* by the primal's ids */
    Adjoint *adjoints;          /* likewise */
    Map replays;                /* a branch or loop to its Replay */
    Map zeroed;                 /* the new temporaries that must start as zeros */
    struct MapReversal *map;    /* NULL in host code */
} Reversal;

/* gradient.c. `primal` has had make_versions. */
void derive_function(Derivation *derivation, const Function *primal, Formals formals,
                     const UsualShape *shapes, Function *gradient);

/* reversal.c */
void refuse_gradient(Reversal *v, Location at, const char *format, ...) PRINTF_LIKE(3);
bool is_active(const Reversal *v, Value *value);
Adjoint *adjoint_of(const Reversal *v, const Value *value);
Value *adjoint_or_zero(Reversal *v, const Rewriter *r, Value *value);
void contribute(Reversal *v, const Rewriter *r, Value *to, Adjoint adjoint);

/* `seeds` are the adjoints of what it yields, or NULL. The caller has replaced its arguments. */
void reverse_region(Reversal *v, Rewriter *r, const Region *region, const Adjoint *seeds);
void replay_region(Reversal *v, Rewriter *r, const Region *region);
void unwind_region(Reversal *v, Rewriter *r, const Region *region);
Rewriter rewriter_inside(const Rewriter *outer);

/* The active numbers, and in host code the roots of streams, that `op` takes from outside. */
Values active_inputs(const Reversal *v, const Op *op);

/* arithmetic.c */
void reverse_arithmetic(Reversal *v, const Rewriter *r, const Op *op);
Adjoint only_if(Builder *b, Value *condition, Value *adjoint);

/* control.c */
typedef struct {
    Values arrays, copies; /* outer arrays, and what a second run of the op must use instead */
    Values changing;       /* those of `arrays` that it both reads and writes */
    Value *count;          /* of a loop's turns */
} Replay;

void replay_control(Reversal *v, Rewriter *r, Op *op);
Rewriter rewriter_for_replay(const Reversal *v, const Rewriter *outer, const Op *op);
bool writes_active(const Reversal *v, const Op *op, bool only_arrays);
void reverse_branch(Reversal *v, const Rewriter *r, const Op *op);
void copy_elements(Builder *b, Value *to, Value *to_first, Value *from, Value *from_first,
                   int count);

/* loops.c */
void reverse_loop(Reversal *v, const Rewriter *r, const Op *loop);
void lower_descending_loops(Function *function);

/* Replaces the loop's arguments in `r`. Given an index, a `while`'s counters follow from it, so
 * that subscripts are affine even in a loop that breaks. */
void enter_turn(Rewriter *r, const Op *loop, Value *index, Value *const *state);

/* sums.c. Whether each active carried value is only added to, or only replaced by a choice. */
bool only_accumulates(const Reversal *v, const Op *loop);

/* The SELECT between the carried value and a new one, or NULL. */
const Op *choice_in_loop(const Op *loop, int carried);

/* checkpoints.c */
typedef struct {
    const Op *loop;
    Value *count;
    Values arrays, stores; /* one store for each carried value, then for each array */
    int digit_bits;        /* 0 if only the first state is kept */
} Checkpoints;

Checkpoints start_checkpoints(const Reversal *v, const Rewriter *r, const Op *loop);

/* The carried values at the start of `turn`. Turns are asked for from the last to the first. */
Value **restore_turn(const Checkpoints *c, const Rewriter *r, Value *turn);

/* adjoint_streams.c */
const ElementLayout *stream_layout(const Reversal *v, Value *stream);
Value *new_adjoint(Reversal *v, Value *like, const ElementLayout *layout, bool is_zeroed);
Place real_place(Value *adjoint, Value *const at[AXES], const ElementLayout *layout,
                 const Real *real, Role role);
const Real *real_at(const ElementLayout *layout, int offset); /* or NULL */
const Op *begin_map_over(Builder *b, const char *name, Value *const extents[AXES],
                         Value *position[AXES]);
void begin_reduction(Builder *b, const char *name, Value *const source[AXES],
                     Value *const target[AXES], Value *position[AXES]);
void extents_of(Builder *b, Value *stream, Value *extents[AXES]);
void fill_with_zeros(Builder *b, Value *adjoint, const ElementLayout *layout);
void contribute_stream(Reversal *v, const Rewriter *r, Value *to, Value *adjoint);

/* For an access at the position, which may be transposed, repeated or 0: the operation's axis for
 * each of the stream's. False if the subscripts are anything else. */
bool find_frame(const Op *access, int frame[AXES]);
Value *turned_to_frame(Builder *b, Value *stream, const int frame[AXES]);

/* Ends a REDUCE or SCAN, whose first region is open, as one that adds up `terms` into `target`. */
void end_sum(Builder *b, Values terms, Value *target, const ElementLayout *layout);

/* The adjoint of a stream that an op writes, or NULL. What is overwritten has none before that. */
Value *take_adjoint(Reversal *v, const Rewriter *r, Value *written, bool is_overwritten);

/* Hands the adjoints of the host's reads of a stream to the stream. */
void reverse_host_read(Reversal *v, const Rewriter *r, const Op *read);

/* maps.c */
void reverse_map(Reversal *v, const Rewriter *r, const Op *map);
void reverse_access(Reversal *v, const Rewriter *r, const Op *access);

/* folds.c */
void reverse_fold(Reversal *v, const Rewriter *r, const Op *fold);

/* calls.c */
void reverse_call(Reversal *v, const Rewriter *r, const Op *call);
void finish_callees(Arena *arena, const Region *body);

/* levels.c */
void prepare_levels(Derivation *derivation, PrimalLevels levels);
void reverse_invoke(Reversal *v, const Rewriter *r, const Op *invoke);

/* dead_streams.c. Reports a read of an output's old value, if one is left, and returns false. */
bool remove_dead_streams(Functions gradients);

/* lifetimes.c */
void count_references(Function *function);

#endif
