/* What callers see of a compiled file: entries, their parameters and the layout of their types. */
#ifndef IR_SIGNATURE_H
#define IR_SIGNATURE_H

#include "support/source.h"

typedef enum {
    SCALAR_BOOL,
    SCALAR_CHAR,
    SCALAR_UCHAR,
    SCALAR_SHORT,
    SCALAR_USHORT,
    SCALAR_INT,
    SCALAR_UINT,
    SCALAR_LONG,
    SCALAR_ULONG,
    SCALAR_FLOAT,
    SCALAR_DOUBLE,
    SCALAR_HALF,
    SCALAR_FIXED,
    SCALAR_SHORTFIXED,
    SCALAR_BFLOAT16,
} Scalar;

typedef enum { DATA_NUMBER, DATA_ARRAY, DATA_STRUCT } DataKind;

typedef struct DataType DataType;

typedef struct {
    const char *name;
    const DataType *type;
    int offset;
    int first_scalar, first_slot; /* counted as in DataType, within the struct */
} Field;

/* A type as the host C compiler lays it out. There is one object for each type. */
struct DataType {
    DataKind kind;
    int size, alignment;
    Scalar scalar;           /* number */
    int count;               /* number: components, 1 to 4; array: elements */
    const DataType *element; /* array */
    const char *name;        /* number: "float3"; struct: its first typedef name, or NULL */
    const char *tag;         /* struct, or NULL */
    LIST(Field) fields;
    int scalar_count; /* all its scalars */
    int slot_count;   /* the same, taking each array as one element */
    int depth;        /* of the arrays and structs within each other */
    bool has_array;
    bool is_matrix; /* a struct whose fields are its rows; it has a `scalar` too */
};

typedef enum {
    PARAMETER_CONSTANT,
    PARAMETER_INPUT,
    PARAMETER_ITERATOR,
    PARAMETER_GATHER,
    PARAMETER_OUTPUT, /* also the target stream of a reduction or scan */
    PARAMETER_SCATTER,
    PARAMETER_VOUT,
    PARAMETER_RESULT, /* a reduced variable, returned through a pointer */
} ParameterKind;

typedef struct {
    const char *name;
    const char *declaration; /* as written, on one line */
    ParameterKind kind;
    const DataType *type;
    int brackets;           /* of a gather or scatter */
    struct Function *shape; /* of an output that states its extents: ends in OP_STATE_SHAPE */
    /* Found by the isolate pass. */
    bool allows_in_place; /* may be the very view that an output is, without a snapshot */
    bool needs_memory;    /* an iterator passed here must be written out first */
} Parameter;

typedef enum {
    ENTRY_KERNEL,
    ENTRY_PIPELINE,
    ENTRY_REDUCTION,           /* f */
    ENTRY_REDUCTION_TO_STREAM, /* f_to_stream */
    ENTRY_SCAN,                /* f_scan */
    ENTRY_OTHER_FILE,          /* a prototype with no body here; `body` is NULL */
} EntryKind;

typedef struct {
    const char *name; /* as in the source, so one reduction's entries share it */
    const char *comment;
    Location location;
    EntryKind kind;
    bool is_exported;
    bool is_level; /* only INVOKE calls it; see ir/recursion.h */
    LIST(Parameter) parameters;
    struct Function *body;
} Entry;

#endif
