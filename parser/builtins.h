/* The built-in functions. `form` says how the checker types a call, `code` what lowering emits. */
#ifndef PARSER_BUILTINS_H
#define PARSER_BUILTINS_H

typedef enum {
    FORM_NUMBER,  /* the arguments' common type */
    FORM_REAL,    /* the same, but integers become float */
    FORM_SINGLE,  /* float */
    FORM_INTEGER, /* the common type, which must be an integer one */
    FORM_COUNT,   /* of integers, giving ints */
    FORM_TEST,    /* of reals, giving bools */
    FORM_MEASURE, /* of reals, giving one real */
    FORM_SPECIAL, /* its own rule */
} BuiltinForm;

typedef enum {
    BUILTIN_LIBRARY, /* the helper sk_NAME_float or sk_NAME_double */
    BUILTIN_LDEXP,
    BUILTIN_FREXP,
    BUILTIN_MODF,
    BUILTIN_ABS,
    BUILTIN_SIGN,
    BUILTIN_MIN,
    BUILTIN_MAX,
    BUILTIN_CLAMP,
    BUILTIN_SATURATE,
    BUILTIN_FLOOR,
    BUILTIN_CEIL,
    BUILTIN_TRUNC,
    BUILTIN_ROUND,
    BUILTIN_RINT,
    BUILTIN_FRAC,
    BUILTIN_COPYSIGN,
    BUILTIN_FMA,
    BUILTIN_SQRT,
    BUILTIN_DEGREES,
    BUILTIN_RADIANS,
    BUILTIN_LERP,
    BUILTIN_STEP,
    BUILTIN_SMOOTHSTEP,
    BUILTIN_ISNAN,
    BUILTIN_ISINF,
    BUILTIN_ISFINITE,
    BUILTIN_POPCOUNT,
    BUILTIN_CLZ,
    BUILTIN_MULHI,
    BUILTIN_AS,
    BUILTIN_FAST,
    BUILTIN_DOT,
    BUILTIN_CROSS,
    BUILTIN_LENGTH,
    BUILTIN_DISTANCE,
    BUILTIN_NORMALIZE,
    BUILTIN_REFLECT,
    BUILTIN_REFRACT,
    BUILTIN_MUL,
    BUILTIN_TRANSPOSE,
    BUILTIN_DETERMINANT,
    BUILTIN_INVERSE,
    BUILTIN_ANY,
    BUILTIN_ALL,
    BUILTIN_INSTANCE,
    BUILTIN_INDEXOF,
    BUILTIN_EXTENT,
    BUILTIN_STREAM_SIZE,
    BUILTIN_SAMPLE,
    BUILTIN_PUSH,
    BUILTIN_PRINTF,
    BUILTIN_ASSERT,
    BUILTIN_STREAM_COPY,
    BUILTIN_STREAM_SWAP,
    BUILTIN_STREAM_SORT,
    BUILTIN_STREAM_SCAN,
} BuiltinCode;

enum { ANY_COUNT = -1 };

typedef struct Builtin {
    const char *name;
    BuiltinCode code;
    BuiltinForm form;
    int argument_count;
} Builtin;

/* NULL if there is none. */
const Builtin *find_builtin(const char *name);

/* NULL past the last. */
const Builtin *builtin_at(int index);

#endif
