/* What the parts of lowering share. Vectors and structs dissolve into scalars, most calls are
 * inlined, and jumps become flags. The same code lowers a kernel's body and a pipeline's. */
#ifndef IR_LOWER_LOWERING_H
#define IR_LOWER_LOWERING_H

#include "ir/builder.h"
#include "parser/builtins.h"
#include "parser/check.h"

/* A value: as many scalars as its type has, in memory order. They are never changed in place. */
typedef Value **Scalars;

/* A stream with the rank and extents to use for it: the stated ones, once they are checked. */
typedef struct {
    Value *handle, *rank, *extent[AXES];
} Stream;

typedef struct {
    Value *value;
    Scalar scalar;
} Subscript;

typedef struct Binding Binding;

/* An element of a gather or scatter. Reading and writing treat its edges differently. */
typedef struct {
    const Binding *binding;
    Subscript at[AXES];
    bool is_checked; /* under --check */
    Location location;
} Element;

typedef enum {
    REFERENCE_VALUES,
    REFERENCE_VARIABLE,
    REFERENCE_TABLE,
    REFERENCE_STREAM
} ReferenceKind;

/* An object or a part of one. A variable or table has one IR array for each slot of its type; all
 * the array subscripts on the way to a slot make one index. */
typedef struct {
    ReferenceKind kind;
    const DataType *type;
    Value **values; /* the scalars, or a variable's arrays */
    const Array *tables;
    Value *index;
    Value *guard; /* if there is one and it fails, reading gives zeros */

    const Element *element; /* of a stream; if NULL, `place` is given */
    const Place *place;
    Value *debug;           /* a variable's copy for the debugger */
    const DataType *layout; /* of this part in the stream's element or that copy */
    int offset;
    Value *varying_offset;

    int selected; /* how many of a vector's components are picked, or 0 for all in order */
    Value *components[WIDTH_LIMIT];
} Reference;

/* How a kernel and its helpers use one scatter. */
typedef struct {
    Location read, added;
} ScatterUse;

/* The subscripts that callers have given to a gather or scatter, beyond its remaining brackets. */
typedef struct {
    Value *at[AXES], *guard;
} Row;

/* What a name stands for in one call. */
struct Binding {
    const char *name;
    Reference variable; /* also the local array that a helper's gather parameter was given */
    bool is_hoisted;    /* the variable was made before its declaration was reached */

    Stream stream;         /* `handle` is NULL if there is none */
    const Symbol *origin;  /* of a call's argument: only those of one origin can overlap */
    Value *holder;         /* a variable with the handle, for a stream that can be replaced */
    Value *was_replaced;   /* a flag, for a pipeline's vout */
    int number;            /* of a vout: in its map, or else among the entry's parameters */
    Value *position[AXES]; /* of an input or output */

    const DataType *element;
    int brackets;
    Edge edge;
    bool may_be_empty, is_writable, is_read;
    ScatterUse *scatter;
    Row row_to_read, row_to_write;
};

/* One inlined call. */
typedef struct {
    const Routine *routine;
    Binding *bindings; /* by Symbol.index */
    Value *broke, *continued, *returned;
    Reference result;
    struct Tree *tree; /* of the innermost `reduce for` that needs one */
} Frame;

/* The kernel whose body is being lowered. */
typedef struct {
    Stream domain;
    Value *position[AXES];
    const Op *turn; /* the transposition of all its outputs, if the map follows their memory */
    Value *discarded;
} Kernel;

typedef struct {
    Names *names;
    Diagnostics *diagnostics;
    const Options *options;
    Module *module;
    Types *types;
    Checker *math[2]; /* float and double, once needed */
    Map tables, debug_types, layouts;
    Map inlined_sizes, helpers, callee_tables; /* see callees.c */
    int callee_table_bytes;
    Map levels;                          /* a recursive pipeline to its Entry, and back */
    LIST(const Routine *) wanted_levels; /* that have been called, but have no body yet */
    int64_t work, work_limit;            /* bounds what inlining can cost */
    bool has_failed;

    /* For one function. */
    Builder *b;
    Arena *scratch;
    Names call_places; /* Locations, as bytes */
    Frame *frame;
    const Routine *library_pipeline; /* the outermost that is being lowered */
    Kernel *kernel;                  /* NULL in host code and reductions */
    const char *where;               /* begins a message about the call being made */
    const char *unordered_loop; /* the kind of the innermost whose turns have no order, or NULL */
    Value *level_depth;         /* NULL outside a level */
    Location outermost_call;    /* of the helper being lowered, in the user's code */
    bool on_device, in_math, keeps_calls;
    int depth, array_bytes, open_pipelines;
} Lowering;

/* lower.c */
void lowering_error(Lowering *l, Location at, const char *format, ...) PRINTF_LIKE(3);
void refuse_size(Lowering *l, Location at);
bool within_limits(Lowering *l, Location at);
void set_location(Lowering *l, Location at);
Scalars new_scalars(Lowering *l, int count);
Values as_values(Scalars scalars, const DataType *type);
Frame *new_frame(Lowering *l, const Routine *routine);
Binding *binding_of(const Lowering *l, const Symbol *symbol);
Frame *start_function(Lowering *l, const Routine *routine, Function *function);
void finish_function(Lowering *l);
Exprs stated_extents(const Routine *routine, const Symbol *parameter); /* empty unless all are */
void hold_vouts(Lowering *l, const Routine *pipeline); /* lets its body replace them */

/* numbers.c */
IrType value_type(Scalar scalar);
MemoryType stored_type(Scalar scalar);
Value *from_stored(Builder *b, Value *stored, Scalar scalar);
Value *to_stored(Builder *b, Value *value, Scalar scalar);
Value *convert_scalar(Builder *b, Value *x, Scalar from, Scalar to);
Scalars convert_value(Lowering *l, Scalars value, const DataType *from, const DataType *to);
Value *apply_operator(Lowering *l, Operator op, Scalar scalar, Value *x, Value *y);
Scalars zero_value(Lowering *l, const DataType *type);

typedef struct {
    Scalar scalar;
    int offset;
} Leaf;
Leaf *leaves_of(Lowering *l, const DataType *type); /* one for each scalar */

/* references.c */
Reference refer_to_values(Scalars value, const DataType *type);
Reference refer_to_place(Lowering *l, Place place, const DataType *type);
Reference refer_to_member(Reference whole, int field);
Reference refer_to_element(Lowering *l, Reference whole, Value *index); /* which is in range */
Reference refer_to_components(Lowering *l, Reference whole, const int *components, int count);
const DataType *referred_type(const Lowering *l, const Reference *reference);
Scalars load_value(Lowering *l, Reference from);
void store_value(Lowering *l, Reference to, Scalars value);
Place *places_to_update(Lowering *l, Reference vector); /* in a scatter; one for each component */

/* atomics.c */
bool is_atomic(const Lowering *l, const Expr *assignment);
Scalars lower_atomic(Lowering *l, const Expr *assignment);

/* variables.c */
Reference new_variable(Lowering *l, const DataType *type, const char *name);
void bind_variable(Lowering *l, Binding *binding, const Symbol *symbol, Scalars value);
void hoist_declaration(Lowering *l, const Stmt *declaration);
void lower_declaration(Lowering *l, const Stmt *declaration);
Reference refer_to_constant(Lowering *l, const Symbol *constant);
Value *read_table(Lowering *l, const Array *table, Value *index);

/* subscripts.c */
Reference lower_index(Lowering *l, const Expr *index);
Reference lower_gather(Lowering *l, const Expr *gather);
void bind_row(Lowering *l, Binding *row, const Expr *gather); /* `row` starts as its copy */
Scalars lower_sample(Lowering *l, const Expr *call);
Place place_to_read(Lowering *l, const Element *element);
Place place_to_write(Lowering *l, const Element *element);
Value *saturate_to_int(Builder *b, Subscript subscript);

/* expressions.c. An expression without a value gives NULL. */
Scalars lower_expression(Lowering *l, const Expr *expr);
Value *lower_scalar(Lowering *l, const Expr *expr);
Reference lower_reference(Lowering *l, const Expr *expr);

/* statements.c */
Scalars lower_body(Lowering *l, Frame *frame);
void lower_statement(Lowering *l, const Stmt *stmt);
void lower_turn(Lowering *l, const Stmt *loop); /* its body, which may be lowered again */

/* turns.c. Stands for the head of a `reduce for`, and declares its counter. */
typedef struct {
    Value *start, *step;
    Value *count; /* an unsigned i32; or an i64, if it may not fit that */
} Turns;
Turns count_turns(Lowering *l, const Stmt *loop);

/* reduce_loops.c */
void lower_tree_loop(Lowering *l, const Stmt *loop);
bool lower_flagged_update(Lowering *l, const Expr *expr); /* false, doing nothing, if it is none */

/* calls.c */
Scalars lower_helper_call(Lowering *l, const Expr *call);

/* The call of a `reduce` function, with these for its accumulator and input. */
Scalars call_reduction(Lowering *l, const Expr *call, Scalars left, Scalars right);

/* Calls sk_NAME_float or sk_NAME_double. An `out` second argument comes back in `arguments`. */
Value *call_math(Lowering *l, const char *name, Value **arguments);
const Routine *find_math_routine(Lowering *l, const char *name, bool is_double);

/* callees.c. Like lower_body, for a helper whose arguments are bound, but it may emit a call. */
Scalars lower_call(Lowering *l, Frame *frame, Location at);

/* inlined_size.c */
typedef struct {
    int64_t ops;
    bool needs_kernel; /* it asks for a position, reports or discards */
    bool reports;      /* with printf or assert */
} InlinedSize;
InlinedSize inlined_size(Lowering *l, const Routine *routine);

/* builtins.c */
Scalars lower_builtin(Lowering *l, const Expr *call);
Value *dot_product(Builder *b, Scalars x, Scalars y, int width);
Value *interpolate(Builder *b, Value *from, Value *to, Value *t);

/* matrices.c */
Scalars lower_matrix_function(Lowering *l, const Expr *call);

/* shapes.c */
Stream stream_of(Lowering *l, Value *handle);
Stream bound_stream(Lowering *l, const Binding *binding);
Stream lower_shape(Lowering *l, Exprs extents, bool is_checked); /* with no handle */
Value *is_empty_shape(Builder *b, const Stream *stream);
Value *are_equal_shapes(Builder *b, const Stream *first, const Stream *second);
/* extents[axis - shift], or `otherwise` if there is no such axis. */
Value *extent_from_below(Builder *b, Value *const extents[AXES], int axis, Value *shift,
                         Value *otherwise);
/* Adds the extents of a shape of constant rank to `shown`, and gives the format that prints them.
 */
const char *show_extents(Lowering *l, const Stream *shape, Values *shown);
void check_arguments(Lowering *l, Frame *frame);
void check_gathers_not_empty(Lowering *l, const Frame *frame, const Stream *domain);

/* Refuses the call unless `condition` holds. Write %%S and %%d for `arguments`. */
void require_that(Lowering *l, Value *condition, Values arguments, const char *format, ...)
    PRINTF_LIKE(4);

/* kernels.c, reductions.c and pipelines.c. The frame has the arguments: streams, constants, and
 * for a `reduce` result the variable to set. */
void launch_kernel(Lowering *l, Frame *frame);
void launch_reduction(Lowering *l, Frame *frame, bool is_scan);
void run_pipeline(Lowering *l, Frame *frame);
void bind_on_device(Lowering *l, Binding *binding,
                    const Symbol *parameter); /* constant or gather */
Reference refer_to_stream(Lowering *l, Value *handle, Value *const at[AXES], const DataType *type,
                          Role role);
Role input_role(const Symbol *parameter);

/* A function's own parameters. A leaf with no scalar type stands for a whole stream. */
#define WHOLE_STREAM ((Leaf){SCALAR_BOOL, 0})
Value *scalar_argument(Lowering *l, int parameter, Leaf leaf);
Stream stream_argument(Lowering *l, int parameter);
void set_result(Lowering *l, int parameter, Value *value, Leaf leaf);

/* Makes the messages that follow name the line, and gives their earlier beginning. */
const char *speak_of(Lowering *l, Location at);
Value *new_iterator(Lowering *l, const Stream *shape, const DataType *type,
                    const Expr *range); /* NULL for zeros */
void declare_stream(Lowering *l, const Declarator *declarator);
void release_stream(Lowering *l, const Binding *binding);
void lower_launch(Lowering *l, const Expr *call);
void lower_stream_operation(Lowering *l, const Expr *call);

/* recursion.c */
void invoke_pipeline(Lowering *l, Frame *frame); /* like run_pipeline, for a recursive one */
void lower_wanted_levels(Lowering *l);           /* between functions */
void lower_level(Lowering *l, const Routine *routine, Function *body);

/* gradients.c */
void lower_gradient(Lowering *l, Frame *frame); /* like lower_body */
Value *new_temporary(Lowering *l, const Stream *shape, const DataType *type);
const struct ElementLayout *element_layout(Lowering *l, const DataType *type);
/* The result of a math function, with its derivatives by the arguments. */
Value *with_math_slopes(Lowering *l, const char *name, Value *const *arguments, int count,
                        Value *result);

/* views.c */
Stream lower_stream(Lowering *l, const Expr *expr); /* one that is named, chosen or viewed */
int source_axis(const Op *transpose, int axis);
Place untransposed(Place place);
Value *shape_to_show(Lowering *l, Value *stream);

#endif
