/* Appends ops to a function, simplifying as it goes: it folds constants, tracks integer ranges,
 * shares equal computations, and places a pure op outside every loop and stream operation that it
 * does not depend on. So work that is uniform over a kernel lands on the host by itself. It never
 * changes a bit of any result.
 *
 * C leaves the order of arguments open: allow one op-emitting call in each argument list.
 * Constants emit nothing. */
#ifndef IR_BUILDER_H
#define IR_BUILDER_H

#include "ir/ir.h"

typedef struct {
    Function *function;
    Arena *arena;
    Region *region;         /* where ops go */
    Location location;      /* given to each new op */
    int op_count;           /* emitted so far, for limits on expansion */
    bool schedules_plainly; /* the stream operation being expanded gets no fast variants */
    bool has_staged_slices; /* it has such launches already, which do the copy before it too */
    int other_targets;      /* that the code being emitted never runs on */
    struct SharedValues *shared;
} Builder;

/* Gives `function` a new, empty body. Its old one stays readable until builder_finish. */
Builder *builder_start(Function *function);
void builder_finish(Builder *b);

#define VALUES(...) ((Values){(Value *[]){__VA_ARGS__}, COUNT_OF(((Value *[]){__VA_ARGS__})), 0})
#define NO_VALUES ((Values){0})

Value *ir_bool(Builder *b, bool truth);
Value *ir_i32(Builder *b, int64_t integer); /* wraps */
Value *ir_i64(Builder *b, int64_t integer);
Value *ir_integer(Builder *b, IrType type, int64_t integer);
Value *ir_float(Builder *b, IrType type, double number); /* rounds to the type */
Value *ir_zero(Builder *b, IrType type);
Value *ir_from_bits(Builder *b, IrType type, uint64_t bits);

/* Pure scalar ops, whose result type follows from the operands. */
Value *ir_unary(Builder *b, Opcode code, Value *x);
Value *ir_binary(Builder *b, Opcode code, Value *x, Value *y);
Value *ir_ternary(Builder *b, Opcode code, Value *x, Value *y, Value *z);
Value *ir_convert(Builder *b, Opcode code, IrType type, Value *x);
Value *ir_assume(Builder *b, Value *x, int64_t low, int64_t high);

/* `x` with an integer constant of its own type. */
Value *ir_with(Builder *b, Opcode code, Value *x, int64_t y);

#define ir_add(b, x, y) ir_binary(b, OP_ADD, x, y)
#define ir_sub(b, x, y) ir_binary(b, OP_SUB, x, y)
#define ir_mul(b, x, y) ir_binary(b, OP_MUL, x, y)
#define ir_and(b, x, y) ir_binary(b, OP_AND, x, y)
#define ir_or(b, x, y) ir_binary(b, OP_OR, x, y)
#define ir_eq(b, x, y) ir_binary(b, OP_EQ, x, y)
#define ir_lt(b, x, y) ir_binary(b, OP_LT, x, y)
#define ir_le(b, x, y) ir_binary(b, OP_LE, x, y)
#define ir_min(b, x, y) ir_binary(b, OP_MIN, x, y)
#define ir_max(b, x, y) ir_binary(b, OP_MAX, x, y)
#define ir_not(b, x) ir_unary(b, OP_NOT, x)
#define ir_select(b, condition, x, y) ir_ternary(b, OP_SELECT, condition, x, y)
#define ir_extend(b, x) ir_convert(b, OP_EXTEND, IR_I64, x)
#define ir_narrow(b, x) ir_convert(b, OP_NARROW, IR_I32, x)

/* `x` and `y` are integers of one type, x at least 0 and y above it. */
Value *ir_divide_up(Builder *b, Value *x, Value *y);

/* x / y for i32s, x at least 0 and y above it, as a multiplication. Worth it where y is uniform. */
Value *ir_divide_by_uniform(Builder *b, Value *x, Value *y);

/* A bool to an i32, for where it is kept or passed on, and back. Other types stay as they are. */
Value *ir_as_number(Builder *b, Value *x);
Value *ir_from_number(Builder *b, Value *number, IrType type);

/* Between f32 and the i32 stored for `fixed` (`largest` 255) or `shortfixed` (65535). */
#define FIXED_FIRST_FACTOR 0x3p-24 /* so small that PTX needs no conversion before it */
#define FIXED_SECOND_FACTOR 0x1.56ac02p14
Value *ir_from_fixed(Builder *b, Value *stored, int largest);
Value *ir_to_fixed(Builder *b, Value *x, int largest);

/* Any op without regions and with one result, simplified if it is pure or stable. `as` may be NULL.
 * The result has the lanes of its widest operand. */
Value *ir_op(Builder *b, Opcode code, IrType type, Values operands, const Attributes *as);

/* Any op without regions, with `result_count` results of `type` and `lanes`; never simplified. */
Op *ir_emit(Builder *b, Opcode code, Values operands, const Attributes *as, int result_count,
            IrType type, int lanes);

/* Any op without regions or results. */
void ir_effect(Builder *b, Opcode code, Values operands, const Attributes *as);

/* Gives `value` a name for printers, unless it has one or is a constant. */
Value *ir_name(Value *value, const char *name);

/* One scalar in a stream. NULL stands for a guard that holds, and a subscript or offset of 0. */
typedef struct {
    Value *stream, *guard, *at[AXES], *offset;
    Access access;
} Place;

Place place_of(const Op *access);
Values place_operands(Builder *b, Place place, Attributes *as); /* for wide accesses */
Value *ir_load(Builder *b, Place place);
Value *ir_read(Builder *b, Place place);
void ir_store(Builder *b, Place place, Value *value);
Value *ir_atomic(Builder *b, Opcode update, Place place, Value *value);
#define ir_atomic_add(b, place, value) ir_atomic(b, OP_ADD, place, value)

Value *ir_query(Builder *b, Value *stream, StreamFact fact, int axis);
Value *ir_extent(Builder *b, Value *stream, int axis);
Value *ir_device(Builder *b, DeviceFact fact);
Value *ir_temporary(Builder *b, Value *rank, Value *const extents[AXES], int element_size);

/* A variable is a private array of one element, which the promote pass turns into SSA values. */
Value *ir_array(Builder *b, Array array);
Value *ir_get(Builder *b, Value *array, Value *index);
void ir_set(Builder *b, Value *array, Value *index, Value *value);
void ir_array_atomic(Builder *b, Opcode update, Value *array, Value *index, Value *value);
Value *ir_variable(Builder *b, Value *initial);
Value *ir_get_variable(Builder *b, Value *variable);
void ir_set_variable(Builder *b, Value *variable, Value *value);

/* Ops with regions are begun, filled and ended:
 *
 *     Op *loop = ir_begin_for(b, count, VALUES(zero));
 *     Value *sum = ir_add(b, loop_carried(loop, 0), ir_get(b, array, loop_index(loop)));
 *     Value *total = ir_end(b, VALUES(sum))[0];
 */
Op *ir_begin_if(Builder *b, Value *condition);
Op *ir_begin_for(Builder *b, Value *count, Values initial);
Op *ir_begin_while(Builder *b, Values initial);
Op *ir_begin_launch(Builder *b, Launch launch, Value *groups, Value *work, Values overwritten);

/* Any op with regions. Its first region is open, with no arguments yet. */
Op *ir_begin(Builder *b, Opcode code, Values operands, const Attributes *as);
Value *ir_add_argument(Builder *b, IrType type, int lanes);

/* Adds a position's four arguments to the open region. */
void ir_add_position(Builder *b, Value *const extents[AXES], Value *position[AXES]);

/* Ends the open region and opens the op's next: the `else` of an if. */
void ir_next_region(Builder *b, Values yields);

/* Ends the op and returns its results. An if that yields nothing needs no `else`. */
Value **ir_end(Builder *b, Values yields);

/* Ends the op without adding it to the function: a draft to analyse and copy from. */
Op *ir_end_draft(Builder *b, Values yields);

Value *loop_index(const Op *loop);
Value *loop_carried(const Op *loop, int index);
Value *launch_group(const Op *launch);
Value *launch_thread(const Op *launch);

#endif
