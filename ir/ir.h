/* Structured SSA over scalars. One function holds an entry's host code with its device code nested
 * inside, so a kernel's arguments are just the host values it uses. Passes never edit a function:
 * they rebuild it through the simplifying builder (builder.h, rewrite.h). */
#ifndef IR_IR_H
#define IR_IR_H

#include "ir/signature.h"
#include "support/diagnostics.h"
#include "support/map.h"
#include "support/options.h"
#include "support/text.h"

enum { AXES = 4, WARP_SIZE = 32 };

typedef enum {
    IR_BOOL,
    IR_I32,
    IR_I64,
    IR_F32,
    IR_F64,
    IR_STREAM,
    IR_POINTER,
    IR_ARRAY,
} IrType;

/* Integers narrower than 32 bits exist only in memory. */
typedef enum {
    MEMORY_U8,
    MEMORY_I8,
    MEMORY_U16,
    MEMORY_I16,
    MEMORY_I32,
    MEMORY_I64,
    MEMORY_F32,
    MEMORY_F64,
} MemoryType;

typedef enum {
#define OP(name, text, operands, flags) OP_##name,
#include "ir/opcodes.def"
#undef OP
    OPCODE_COUNT
} Opcode;

enum {
    PURE = 1,   /* depends on its operands alone, so it may run anywhere */
    STABLE = 2, /* the same, within one stream operation and under its enclosing ifs */
    EFFECT = 4, /* kept even when unused */
    COMMUTES = 8,
    COMPARES = 16,
    ARITHMETIC = 32,  /* pure, from numbers or bools to one of them */
    EDGE_RULE = 64,   /* on a subscript and an extent; trivial if the subscript is in range */
    STRETCHES = 128,  /* from a position in the output to one in an input of another extent */
    COOPERATES = 256, /* threads meet at it */
    HOST = 512,       /* never in device code */
    VIEW = 1024,      /* gives another name to elements of its first operand */
};

typedef struct {
    const char *text;
    int operand_count, flags;
} OpcodeInfo;

extern const OpcodeInfo OPCODES[OPCODE_COUNT];

typedef struct Subroutine Subroutine;
typedef struct MatrixUnit MatrixUnit;
typedef struct GroupUnit GroupUnit;
typedef struct Op Op;
typedef struct Region Region;

/* What is known of an integer, read as signed. */
typedef struct {
    int64_t low, high;
    int zero_bits; /* it is a multiple of 2^zero_bits */
} Facts;

/* The result of `op`, else an argument of `region`, else a constant. Equal constants, and equal
 * pure computations in scope of each other, are the same object. */
typedef struct Value {
    IrType type;
    int lanes; /* 0 for a scalar */
    int id;    /* unique in its function, and below Function.value_count */
    int index; /* among the results or arguments; of an f32 constant, its exact bits */
    Op *op;
    Region *region; /* where it is defined; NULL for a constant */
    union {
        Facts facts;   /* of an integer or bool; a constant has low == high */
        double number; /* of a float constant */
    };
    const char *name;         /* a hint for printers, or NULL; an identifier, but not unique */
    struct Value *first_user; /* the builder's, to share computations */
} Value;

typedef LIST(Value *) Values;

struct Region {
    Op *owner; /* NULL for a function's body */
    Op *first, *last;
    Values arguments, yields;
    int depth;
    bool is_open; /* still being built */
};

typedef enum {
    ACCESS_STREAM,
    ACCESS_GUARD,
    ACCESS_X,
    ACCESS_Y,
    ACCESS_Z,
    ACCESS_W,
    ACCESS_OFFSET, /* i32 bytes within the element, added to Access.offset */
    ACCESS_VALUE,
} AccessOperand;

/* The kind of parameter that an access came through. */
typedef enum {
    ROLE_MEMORY,      /* a gather, or the compiler's own stream: never an iterator */
    ROLE_INPUT,       /* an input that cannot be an iterator */
    ROLE_FLOAT_INPUT, /* an input of float to float4, which may be one */
    ROLE_ITERATOR,    /* an input declared `iter`, which probably is one */
    ROLE_OUTPUT,      /* the element at the position: its old value, or its new one */
    ROLE_SCATTER,
} Role;

typedef struct {
    MemoryType type;
    Role role;
    int element_size, offset; /* bytes */
    /* What the host has tested before choosing this code. */
    int row_alignment;  /* of every row's start in bytes; 0 keeps the access from merging */
    bool is_dense;      /* the x stride is element_size */
    bool small_strides; /* every stride fits an i32 */
    bool is_volatile;   /* READ and STORE: other groups see it, as one indivisible access */
    union {
        uint8_t update;   /* ATOMIC: an Opcode */
        uint8_t brackets; /* a gather's LOAD, in a function that is to be differentiated */
    };
} Access;

typedef enum { SPACE_PRIVATE, SPACE_SHARED, SPACE_TABLE } Space;

typedef struct {
    IrType type; /* IR_STREAM only in host code, with one element */
    Space space; /* on the CPU, shared memory is the running thread's scratch */
    int count;
    bool is_zeroed;       /* private: each time the op runs. Otherwise it starts undefined. */
    const uint64_t *bits; /* table: the elements, then their hash; equal tables share the pointer */
} Array;

typedef enum {
    STREAM_EXTENT,    /* i32; 1 on unused axes */
    STREAM_STRIDE,    /* i64 bytes; 0 on an axis of extent 1 */
    STREAM_RANK,      /* i32 */
    STREAM_ALIGNMENT, /* i32: a power of two, up to 256, that divides the first element's address */
    STREAM_IS_ITERATOR,
    STREAM_ITERATOR_LO,     /* f32; this and the next are by component rather than axis */
    STREAM_ITERATOR_STEP,   /* f32 */
    STREAM_ITERATOR_ORIGIN, /* i32: of a view within the whole iterator */
} StreamFact;

/* The fields of sk_device_facts. The first three are bools, the rest i32. */
typedef enum {
    DEVICE_IS_CPU,
    DEVICE_IS_CUDA,
    DEVICE_HAS_GROUP_UNITS,
    DEVICE_UNITS,
    DEVICE_MAX_THREADS,
    DEVICE_SHARED_BYTES,
    DEVICE_SIMD,
} DeviceFact;

enum {
    TARGET_CUDA = 1,
    TARGET_OPENCL = 2,
    TARGET_CPU = 4,
    TARGET_GPU = TARGET_CUDA | TARGET_OPENCL
};

enum { ARCHITECTURE_90A = 91 }; /* sm_90, with instructions that later GPUs lack */

typedef struct {
    const char *name; /* an identifier; the name_launches pass makes it unique in the module */
    int targets;
    int threads;         /* in a group; 1 on the CPU */
    int resident_groups; /* how many should fit one GPU unit at once, or 0 */
    int simd;            /* CPU: the sk_simd that the code needs */
    int architecture;    /* CUDA: the NN of the oldest sm_NN with its matrix unit, or 0 */
    bool is_optional;
} Launch;

typedef struct {
    int bound;           /* pushes for each element, or 0 if none is stated */
    LIST(Access) fields; /* where each pushed value goes */
} Vout;

typedef struct {
    const char *name; /* of the kernel, or kernels joined by "_" once fused */
    int vout_count;
    bool is_minor; /* it has too little to do, or runs too seldom, for fast variants */
    const Vout *vouts;
} StreamOperation;

/* Unused bytes are zero, so attributes compare with memcmp. What they point to is in the module's
 * arena. */
typedef union {
    char bytes[24];
    Access access;             /* LOAD, READ, STORE, ATOMIC */
    Array array;               /* ARRAY */
    Facts facts;               /* ASSUME */
    const Launch *launch;      /* LAUNCH */
    StreamOperation operation; /* MAP, REDUCE, SCAN */
    struct {
        Scalar key;
        int value_size;
    } sort;
    struct {
        int parameter, offset;
        MemoryType type;
    } argument; /* ARGUMENT, RESULT */
    struct {
        StreamFact fact;
        int axis;
    } query;
    struct {
        const char *name;
        const DataType *type;
    } variable; /* with 32-bit or wider scalars */
    struct {
        int element_size;
        bool is_stored; /* the user wants it kept in memory, so nothing fuses across it */
        /* Only in a function that is to be differentiated. */
        bool is_unknown; /* it stands for an output, whose old value a gradient is not given */
        const struct ElementLayout *layout;
    } stream; /* TEMPORARY, ITERATOR */
    struct {
        Subroutine *callee;
        int result;
    } call;       /* APPLY, CALL */
    Entry *level; /* INVOKE */
    struct {
        int at[4]; /* where each block of the vector lies, in bytes from the pointer */
        int size;  /* of each in memory; a load of less than a block has one place for all */
    } blocks;      /* LOAD_BLOCKS, STORE_BLOCKS */
    struct {
        const MatrixUnit *unit;
        int height, width;
    } matrix; /* MATRIX_PRODUCT */
    struct {
        const GroupUnit *unit;
        int width;
        bool transposes_rows, transposes_columns;
    } group; /* SUMS */
    struct {
        int bytes, lines;
    } box; /* COPY_BOX */
    DeviceFact device;
    bool is_band;     /* DOMAIN: whole rows, of a stream that is used band after band */
    Opcode update;    /* ARRAY_ATOMIC */
    const char *text; /* REQUIRE, PRINT, ASSERT; RESHAPE: where it is, to begin a message */
    const void *data; /* CLOSE_LOG, BYTES */
    struct {
        int unroll;    /* FOR: turns for the device's compiler to unroll; 0 leaves it the choice */
        bool descends; /* FOR, only while a gradient is derived: its index counts down to 0 */
        bool is_fast;  /* FOR, WHILE: its updates may take any order and grouping */
        bool is_independent, is_long; /* FOR: see ir/cpu/cpu.h */
    };
    int number;
} Attributes;

struct Op {
    Opcode code;
    bool is_live; /* for remove_dead_code */
    int operand_count, result_count, region_count;
    Value **operands, **results;
    Region **regions;
    Op *next;
    Region *parent;
    Location location;
    Attributes as;
};

typedef struct Module Module;

typedef struct Function {
    Module *module;
    Entry *entry;
    Subroutine *callee; /* that this is the body of, or NULL */
    Arena *arena;       /* of ops and values; replaced at each rebuild */
    Region *body;
    int value_count, rebuilds;
    bool keeps_slopes;    /* it is to be differentiated: see ir/gradient/gradient.h */
    int written_calls;    /* the places in the source from which it launches or calls a pipeline */
    int pipeline_nesting; /* the longest chain of pipelines that it calls */
} Function;

typedef struct {
    const Entry *entry;
    Location location;
    const char *text;
} Explanation;

struct Module {
    Arena *arena;
    const Options *options;
    Diagnostics *diagnostics;
    const SourceFile *file;
    LIST(Entry *) entries, levels;
    LIST(Function *) functions; /* bodies and shape functions */
    LIST(Function *) callees;   /* which the pipeline of passes leaves alone */
    LIST(Explanation) explanations;
    int fallback_depth;     /* while planning code that ordinary calls never reach, or explain */
    Map *kernel_texts;      /* see print_device_kernel */
    struct CParts *c_parts; /* NULL for one portable C file; see backends/backends.h */
    struct Budget *budget;  /* see ir/passes/budget.h */
};

Module *module_create(Arena *arena, const Options *options, Diagnostics *diagnostics,
                      const SourceFile *file);
void module_destroy(Module *module);
Function *function_create(Module *module, Entry *entry);

/* Records a sentence for --explain, in the user's terms. */
void explain(Function *function, Location location, const char *format, ...) PRINTF_LIKE(3);

#define REGION_EACH(op, region) for (Op *op = (region)->first; op; op = op->next)

/* Every op in `region` at any depth, each before the ops inside it. */
#define REGION_WALK(op, region) for (Op *op = (region)->first; op; op = walk_next(op, region))
Op *walk_next(const Op *op, const Region *root);

bool is_stream_operation(const Op *op); /* MAP, REDUCE, SCAN */
bool is_access(const Op *op);           /* LOAD, READ, STORE, ATOMIC */
bool is_loop(const Op *op);
bool is_in_loop(const Op *op);            /* within its stream operation, if it has one */
bool is_call(const Op *op);               /* APPLY, CALL */
bool is_table_use(const Op *op);          /* a constant table, or a read of one */
const Op *enclosing_launch(const Op *op); /* NULL in host code */
Value *without_promises(Value *value);    /* what is under any ASSUMEs */
bool region_contains(const Region *outer, const Region *inner); /* or is it */
bool is_defined_in(const Value *value, const Region *region);   /* at any depth */
const Op *ancestor_in(const Region *region, const Op *op);      /* is or holds `op`; or NULL */
int region_size(const Region *region); /* ops at any depth; a call is several */
int op_cost(const Op *op); /* the ops that it takes to run, without its regions: 1 but for a call */

/* Covers the ids of the values defined in the regions, so that a table for one launch need not be
 * as long as the function. */
typedef struct {
    int first, count;
} IdRange;

IdRange ids_defined_in(Region *const *regions, int count);

/* The x of `value` = x + constant, or `value` itself with a constant of 0. NULL for a constant. */
Value *split_constant(Value *value, int64_t *constant);

uint64_t constant_bits(const Value *constant);

int type_size(IrType type);
int memory_size(MemoryType type);
IrType memory_value_type(MemoryType type);
MemoryType memory_type_of(IrType type); /* a bool is a byte */

static inline bool op_has(const Op *op, int flags)
{
    return (OPCODES[op->code].flags & flags) != 0;
}

static inline bool is_float(IrType type)
{
    return type == IR_F32 || type == IR_F64;
}

static inline bool is_integer(IrType type)
{
    return type == IR_I32 || type == IR_I64;
}

static inline bool is_constant(const Value *value)
{
    return !value->region;
}

/* False is 0 and true is 1. */
static inline bool is_integer_constant(const Value *value, int64_t integer)
{
    return is_constant(value) && !is_float(value->type) && value->facts.low == integer;
}

/* NULL if by something else. */
static inline Op *defined_by(const Value *value, Opcode code)
{
    return value->op && value->op->code == code ? value->op : NULL;
}

void print_module(Text *out, const Module *module);

/* Ends the compiler with an internal error, naming `pass`, if the function is malformed. */
void verify_function(const Function *function, const char *pass);

#endif
