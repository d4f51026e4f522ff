/* Runs scalar code for many elements at once, one in each SIMD lane. Several instances, each a
 * vector of elements, go through the code together: they share its loops and branches, and whatever
 * they compute alike is computed once. */
#ifndef IR_CPU_WIDEN_H
#define IR_CPU_WIDEN_H

#include "ir/analysis/variance.h"
#include "ir/rewrite.h"

/* What values vary with. Control that varies at all runs under masks. */
enum { BY_LANE = 1, BY_COLUMN = 2, BY_ROW = 4, BY_ANYTHING = 7 };

/* No lane is below the scalar `least`, or more than `spread` above it. */
typedef struct {
    Value *least;
    int spread; /* below twice the number of lanes */
} Cluster;

/* What a scalar stands for across the lanes. */
typedef struct {
    Value *value; /* a SIMD value, or the scalar of lane 0 */
    int step;     /* of a scalar i32: what each lane adds to the one before. Of an array, which is a
                   * pointer: the bytes from each element's lanes to the next's */
    const Cluster *cluster; /* of a SIMD i32 whose lanes are close together, or NULL */
} Lanes;

typedef struct {
    Lanes *arguments; /* of the region; lane 0's must be valid even if no lane is to run */
    Value *mask;      /* the lanes that run, or NULL for all */
    Lanes *yields;    /* set by widen_region */
    /* The rest is the widener's. */
    Map lanes;
    bool may_be_idle; /* under divergent control, with perhaps no lane running */
} Instance;

typedef struct {
    int simd; /* an sk_simd */
    int bytes, registers;
} InstructionSet;

enum { INSTRUCTION_SET_COUNT = 3, MAX_LANES = 16, CACHE_LINE = 64 };
extern const InstructionSet INSTRUCTION_SETS[INSTRUCTION_SET_COUNT];

typedef struct Widener {
    Builder *b;
    int lanes;
    Op *launch;
    Value *lane_index;
    Value *condition;          /* on the host: all that the code so far assumes */
    Value *streams_past_cache; /* a bool, or NULL: whether whole vectors are stored that way */
    bool is_dense;             /* the caller has tested that no input repeats along x */
    bool reaches_far; /* lanes may be 2 GiB apart, so accesses that are not neighbours take turns */
    bool needs_small_streams; /* set once the code assumes that they are not */
    bool is_at_border;        /* so masks are seldom full */
    int prefetch_bytes;       /* how far ahead of contiguous loads, or 0 */
    /* If not 0, instances come in rows of so many, and the masks of the first row and column
     * cover the others', so what is carried for a row or a column is carried once. */
    int patch_width;
    Map loads, prefetches, addresses; /* for sharing */
    Names constants;                  /* the same */
    /* Of the region being widened. */
    Variance variance;
    Instance *instances;
    int instance_count;
    LIST(const Op *) stores; /* to one element, held back to be written together */
} Widener;

Value *has_instructions(Builder *b, const InstructionSet *set); /* a host bool */

/* Whether a region does so little that memory sets its pace, and AVX-512 would only add code. */
bool is_light(const Region *region);

/* Why a region cannot be widened, in the user's terms, or NULL if it can. */
const char *obstacle_to_widening(const Region *region);

/* The bytes that a lane needs: 8 if a 64-bit value depends on an argument, else 4. */
int lane_bytes(Arena *arena, const Region *region);

/* Brackets a CPU launch with SIMD values. It runs only if its streams are as the code assumed;
 * ending it returns a bool that says so. */
Widener *begin_lane_launch(Builder *b, const char *name, const InstructionSet *set, int lanes,
                           Value *groups, Value *work, Values overwritten);
Value *end_lane_launch(Widener *w);

/* Emits a region of a specialised draft (see specialise.h). */
void widen_region(Widener *w, const Region *region, Instance *instances, int count);

/* Emits the body of `callee` for the form being built, and gives its results. */
Values widen_callee(Builder *b, const Subroutine *callee, Values arguments);

Value *repeats_along_x(Builder *b, const Op *access); /* a host bool */
Value *as_vector(Widener *w, Lanes lanes);
Value *extract_lane(Widener *w, Value *vector, Value *lane);
Value *lanes_below(Widener *w, Value *count); /* a mask */

/* Among the widener's files. */
#define EACH_INSTANCE(instance, w)                                                                 \
    for (Instance *instance = (w)->instances; instance < (w)->instances + (w)->instance_count;     \
         instance++)

void widen_ops(Widener *w, const Region *region);
void widen_control(Widener *w, const Op *op);
Lanes lanes_of(const Instance *instance, Value *value);
/* Widens now the arithmetic of `region` that leads to `value`. False if more than that is missing.
 */
bool widen_ahead(Widener *w, Instance *instance, const Region *region, const Value *value);
void bind_lanes(Widener *w, Instance *instance, const Value *value, Lanes lanes);
Value *lane_operand(Widener *w, Lanes lanes); /* for a pure op, which takes scalars too */
Value *both_masks(Widener *w, Value *x, Value *y);
Value *any_lane(Widener *w, Value *mask);
void widen_load(Widener *w, Instance *instance, const Op *op);
void widen_call(Widener *w, Instance *instance, const Op *op);
void widen_stores(Widener *w, Instance *instance);
void widen_array_op(Widener *w, Instance *instance, const Op *op);

/* NULL unless the op divides lanes of i32s by a scalar that is no constant. */
Value *divide_by_scalar(Builder *b, Opcode code, Value *const *operands);

bool lanes_agree(Lanes lanes);
Value *advance_pointer(Builder *b, Value *pointer, Value *index, Value *bytes);
Value *scale_index(Builder *b, Value *x, int factor);
Attributes memory_attributes(MemoryType type, int offset);

/* LOAD_LANES or GATHER. `is_stable` if no store can change what it reads. */
Value *emit_lane_load(Widener *w, Opcode code, Values operands, MemoryType type, int offset,
                      bool is_stable);

/* The same for any op that loads. */
Value *share_lane_load(Widener *w, Opcode code, Values operands, const Attributes *as, IrType type,
                       bool is_stable);

/* Fetches ahead of `pointer` + `offset`, unless that or a later line is on its way. */
void prefetch_line(Widener *w, Value *pointer, int offset);

/* Lane l is word sources[l] of the vectors laid end to end. */
Value *pick_words(Widener *w, Value *const *vectors, int count, const int *sources);

/* The even or odd lanes of each four of `x` and then of `y`: one instruction, as none moves far. */
Value *halve_fours(Widener *w, Value *x, int x_parity, Value *y, int y_parity);

void store_vector(Widener *w, Value *pointer, Value *mask, Value *value, Attributes as);

/* Lane l is scalar 4 * l + `field` from `pointer`. All four of a live lane's must be readable. */
Value *load_every_fourth(Widener *w, Value *pointer, Value *mask, MemoryType type, int field);

#endif
