/* One printer for OpenCL C, the CPU's kernels and host code. Integers are held in unsigned
 * variables, so that they wrap, and are cast where an operation reads them as signed. A pure op is
 * printed from a template (forms.c), which may call small helper functions (helpers.c); only the
 * helpers that a file uses are printed. */
#ifndef BACKENDS_C_PRINTER_H
#define BACKENDS_C_PRINTER_H

#include "backends/backends.h"

/* Which code a template serves. */
enum {
    IN_C = 1,
    IN_OPENCL = 2,
    IN_X86 = 4, /* this and the next: on SIMD values */
    IN_NEON = 8,
    IN_SCALAR = IN_C | IN_OPENCL,
    IN_LANES = IN_X86 | IN_NEON,
    IN_ALL = IN_SCALAR | IN_LANES,
};

/* Which operand types a template serves. */
enum {
    OF_BOOL = 1 << IR_BOOL,
    OF_I32 = 1 << IR_I32,
    OF_I64 = 1 << IR_I64,
    OF_F32 = 1 << IR_F32,
    OF_F64 = 1 << IR_F64,
    OF_INTEGER = OF_I32 | OF_I64,
    OF_FLOAT = OF_F32 | OF_F64,
    OF_32 = OF_I32 | OF_F32,
    OF_64 = OF_I64 | OF_F64,
    OF_ANY = 0xFF,
    TO_I32 = 0x100, /* of a helper: it serves no other result type */
};

typedef struct {
    int where;
    const char *types[IR_ARRAY];
    const char *signed_types[2]; /* of 32 and 64 bits */
    const char *memory_types[8]; /* by MemoryType, as read through a pointer */
    const char *suffix_64;       /* of a signed literal */
    const char *infinity, *nan;  /* of type float */
    const char *table;           /* what starts its definition */
    const char *global;          /* the address space of streams */
    const char *barrier, *fence;
} Dialect;

extern const Dialect C_DIALECT, OPENCL_DIALECT;

/* Definitions that are printed once, ahead of the code that uses them. */
typedef struct {
    Names names;
    Map seen;
    Text text;
} Definitions;

/* True the first time that it is asked about `name`. */
bool is_new_definition(Definitions *definitions, const char *name);

/* Prints one function. */
typedef struct {
    Arena *arena;
    Text *out;
    const Module *module;
    const Dialect *dialect;
    Definitions *definitions;
    Definitions *lane_definitions; /* these are compiled only for one architecture */
    int architecture;              /* IN_X86, IN_NEON or 0 */
    struct HostFile *host;         /* NULL in a kernel */
    const Function *function;      /* the same */
    Map variables;                 /* Value -> Variable */
    /* Remembered for speed. All of a function's SIMD values have the same lanes. */
    const char *vector_types[3][2];
    Map helpers;
    Names hints;
    Map hint_counts;
    int indent, label_count;
    int scratch_bytes;
    Location commented; /* the last source line shown */
    bool is_anonymous;  /* the source's names and lines are left out */
    bool is_debugged;
    Location debug_line; /* what the debugger is told of the lines being printed */
    LIST(const char *) debug_names;
} Printer;

/* values.c */
Printer printer_start(Arena *arena, Text *out, const Module *module, const Dialect *dialect,
                      Definitions *definitions);
void count_uses(Printer *p, const Region *region);
bool is_used(const Printer *p, const Value *value);
void line(Printer *p, const char *format, ...) PRINTF_LIKE(2);
const char *type_name(Printer *p, IrType type, int lanes);
const char *signed_type_name(Printer *p, IrType type, int lanes);
const char *type_of(Printer *p, const Value *value);
const char *fresh_name(Printer *p, const char *hint);
const char *name_value(Printer *p, const Value *value);
void spell_as(Printer *p, const Value *value, const char *text);
const char *spelling(Printer *p, const Value *value);
const char *signed_spelling(Printer *p, const Value *value);
const char *lane_spelling(Printer *p, const Value *value, int lanes); /* a scalar is repeated */
const char *grouped(Printer *p, const char *expression); /* in parentheses, unless it is one term */
void define(Printer *p, const Value *value, const char *expression);
bool try_to_fold(Printer *p, const Op *op, const char *expression);
void print_table_definition(Printer *p, const Op *table);

/* What a template is filled with. In its text:
 *   $0 $1 $2  an operand            $s0 $s1  the same, read as signed
 *   $A $T     the operands' type and the result's; $E is one lane of $A, and $X one in memory
 *   $S $U     signed and unsigned integers as wide as $A; $R is signed and as wide as $T
 *   $C        $A, but signed if it is an integer
 *   $B $W     the bits of $A and of $T; $N is the number of lanes
 *   $M $I     a bool and an i32, with the same lanes
 *   $f        "f" for float; $p is "ps" or "pd"; $v is a NEON arrangement such as "4s"
 *   @name     a helper for $A; @@name is one from $A to $T, and @?name one for $M
 *   $$        a dollar sign */
typedef struct {
    IrType from, to;
    int lanes;
    const char *operands[3], *signed_operands[3];
} Instance;

typedef struct {
    const char *name;
    int where, types;
    int bytes; /* the SIMD sizes that it serves, or'd together, or 0 for any */
    const char *result, *parameters, *body;
} Helper;

/* forms.c, helpers.c, lane_helpers.c */
const char *pure_expression(Printer *p, const Op *op);
const char *scalar_expression(Printer *p, Opcode code, Instance instance);
const char *fill(Printer *p, const char *template, Instance instance);
const char *define_helper(Printer *p, const Helper *helper, Instance instance);
int where_of(const Printer *p, int lanes);
extern const Helper LANE_HELPERS[];

/* statements.c */
void print_region(Printer *p, const Region *region);

/* memory.c */
void print_access(Printer *p, const Op *op);
void print_array_op(Printer *p, const Op *op);
const char *memory_at(Printer *p, MemoryType type, const char *address);
const char *offset_address(Printer *p, const Value *pointer, int offset);

/* atomics.c: for an ATOMIC or ARRAY_ATOMIC */
const char *atomic_call(Printer *p, const Op *op, const char *address);

/* calls.c */
void print_callee(Printer *p, const Subroutine *callee);
void print_callee_call(Printer *p, const Op *op);

/* lanes.c */
void print_lane_op(Printer *p, const Op *op);
const char *permutation(Printer *p, const Op *op);

/* lane_bytes.c */
const char *packed_expression(Printer *p, const Op *op); /* NULL if the op is not of its kind */
void print_blocks_access(Printer *p, const Op *op);
void print_gather_of_pairs(Printer *p, const Op *op);

/* debug.c */
void print_debug_op(Printer *p, const Op *op);
void hide_debug_macros(Printer *p, const Region *region);
void restore_debug_macros(Printer *p, const Region *region);

/* kernels.c. The launch's argument block is `struct <block>`; with NULL, a body declares its own.
 */
void print_block_type(Printer *p, const char *block, const LaunchInterface *interface);
const char *cpu_kernel_heading(Arena *arena, const char *name, int simd);
void print_cpu_body(Printer *p, const char *block, const Op *launch,
                    const LaunchInterface *interface);
const char *simd_attribute(int simd); /* with a space after it, or empty */

/* host.c, file.c */
extern const char *const ARCHITECTURE_MACROS[2];       /* x86, then NEON */
const char *host_expression(Printer *p, const Op *op); /* NULL unless it is a pure host op */
const char *host_function_name(Arena *arena, const Function *function);
void print_host_op(Printer *p, const Op *op);

/* Prints all that a launch needs ahead of the host function. Returns the name of its sk_kernel,
 * which with "_block" is also the tag of its argument block. */
const char *define_kernel(struct HostFile *file, const Op *launch,
                          const LaunchInterface *interface);

#endif
