/* What skc rewrites the stream syntax of host code into. Programs do not include this. The macros
 * are expanded among a program's own macros, so they name nothing that does not start with sk_,
 * SK_ or two underscores. */
#ifndef SK_HOST_H
#define SK_HOST_H

#include "sk_abi.h"

/* Streams, and the compound literals that this file makes, are often unused in part. */
#define SK_HOST_UNUSED __attribute__((__unused__))

#define SK_HOST_VECTOR_CASES(name, NAME, code, T)                                                  \
    sk_##name##2 * : SK_##NAME##2, sk_##name##3 * : SK_##NAME##3, sk_##name##4 * : SK_##NAME##4,

/* The sk_type of what `pointer` points at. `half` is not a type of its own in C, so it is missing.
 */
/* clang-format off */
#define SK_HOST_TYPE_AT(pointer, name)                                                             \
    _Generic((pointer),                                                                            \
        SK_EACH_SCALAR(SK_HOST_VECTOR_CASES)                                                       \
        _Bool *: SK_BOOL, char *: SK_CHAR, signed char *: SK_CHAR, unsigned char *: SK_UCHAR,      \
        short *: SK_SHORT, unsigned short *: SK_USHORT, int *: SK_INT, unsigned *: SK_UINT,        \
        long *: SK_LONG, unsigned long *: SK_ULONG, long long *: SK_LONG,                          \
        unsigned long long *: SK_ULONG, float *: SK_FLOAT, double *: SK_DOUBLE,                    \
        sk_fixed *: SK_FIXED, sk_shortfixed *: SK_SHORTFIXED,                                      \
        default: sk_struct_type(name, sizeof *(pointer)))
/* clang-format on */
#define SK_HOST_TYPE(T) SK_HOST_TYPE_AT((T *)0, #T)

/* The comma drops qualifiers, and lets a bit-field through. */
#define SK_HOST_PLAIN_TYPE(...) __typeof__((void)0, (__VA_ARGS__))

/* A scalar or vector of any type. */
typedef struct sk_host_value {
    sk_type type;
    const void *bytes;
} sk_host_value;

#define SK_HOST_VALUE(...)                                                                         \
    ((sk_host_value){SK_HOST_TYPE_AT((SK_HOST_PLAIN_TYPE(__VA_ARGS__) *)0, 0),                     \
                     (SK_HOST_PLAIN_TYPE(__VA_ARGS__)[]){__VA_ARGS__}})

/* Declarations. Lists of extents are a count and then the extents. */

#define SK_HOST_EXTENTS(...) ((const int64_t[]){__VA_ARGS__})
#define SK_HOST_SCOPED __attribute__((__cleanup__(sk_host_release), __unused__))
#define SK_HOST_AT_START(name) __attribute__((__constructor__)) static void name(void)

sk_stream *sk_host_stream(sk_type type, const int64_t *extents);
sk_stream *sk_host_iterator(sk_type type, const int64_t *extents, sk_host_value lo,
                            sk_host_value hi);
void sk_host_release(sk_stream *const *stream);

/* Views, which last until the end of the enclosing block. */

#define SK_HOST_SPACE (&(sk_view_space){{0}})

sk_stream *sk_host_domain(sk_view_space *space, const sk_stream *stream, sk_host_value lo,
                          sk_host_value hi);
sk_stream *sk_host_reshape(sk_view_space *space, const sk_stream *stream, const int64_t *extents);

/* Constructors that do not have one argument for each component. */

#define SK_HOST_CONSTRUCT(T, ...)                                                                  \
    (*(T *)sk_host_construct(&(T){0}, SK_HOST_TYPE(T), #T,                                         \
                             (const sk_host_value[]){__VA_ARGS__, {SK_NO_TYPE, 0}}))
#define SK_HOST_REPEAT2(...) __VA_ARGS__, __VA_ARGS__
#define SK_HOST_REPEAT3(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
#define SK_HOST_REPEAT4(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

/* Returns `vector`. `parts` ends with SK_NO_TYPE. */
void *sk_host_construct(void *vector, sk_type type, const char *name, const sk_host_value *parts);

/* Arguments of kernels. */

/* The address of a copy. The conditional refuses a value of any other type. */
#define SK_HOST_STRUCT(T, ...) ((T[]){1 ? (__VA_ARGS__) : *(T *)0})

/* A half constant takes a half's bits, or any other number. */
#define SK_HOST_HALF(...)                                                                          \
    _Generic((__VA_ARGS__), sk_half : sk_host_same_half, default : sk_half_from_float)(__VA_ARGS__)

SK_INLINE sk_half sk_host_same_half(sk_half bits)
{
    return bits;
}

/* Where a reduced value goes: a variable, or else a stream. */
typedef struct sk_host_place {
    sk_type type;
    void *variable;
    sk_stream *stream;
} sk_host_place;

#define SK_HOST_VARIABLE(x) _Generic((x), sk_stream * : (char){0}, default : (x))
#define SK_HOST_IS_POINTER(x)                                                                      \
    (__builtin_classify_type(x) == 5 &&                                                            \
     __builtin_types_compatible_p(__typeof__(x), SK_HOST_PLAIN_TYPE(x)))
#define SK_HOST_PLACE(...) SK_HOST_PLACE_OF((__VA_ARGS__))
#define SK_HOST_PLACE_OF(x)                                                                        \
    (__extension__({                                                                               \
         _Static_assert(!SK_HOST_IS_POINTER(SK_HOST_VARIABLE(x)),                                  \
                        "a reduction takes the variable itself, not its address");                 \
     }),                                                                                           \
     (sk_host_place){SK_HOST_TYPE_AT((SK_HOST_PLAIN_TYPE(x) *)0, 0), (void *)&SK_HOST_VARIABLE(x), \
                     _Generic((x), sk_stream *                                                     \
                              : (x), default                                                       \
                              : (sk_stream *)0)})

/* sk_invoke with an sk_host_place for each result. `to_stream` is the entry that serves when the
 * place is a stream, or NULL. */
sk_status sk_host_invoke(const sk_entry *entry, const sk_entry *to_stream, void **arguments);

/* Brook's operations. */

typedef enum sk_host_operator {
    SK_HOST_REDUCTION, /* the entry that is passed beside it */
    SK_HOST_KEEP,
    SK_HOST_INCREMENT,
    SK_HOST_ASSIGN,
    SK_HOST_ADD,
    SK_HOST_MULTIPLY
} sk_host_operator;

sk_status sk_host_gather(sk_stream *target, const sk_stream *index, sk_stream *source,
                         sk_host_operator operation, const sk_entry *reduction);
sk_status sk_host_scatter(sk_stream *target, const sk_stream *index, const sk_stream *source,
                          sk_host_operator operation, const sk_entry *reduction);

/* The layout of a struct is looked up among the parameters of `entries`, which ends with NULL. */
sk_status sk_host_print(const sk_entry *const *entries, const sk_stream *stream);

#define SK_HOST_PRINT(...) SK_HOST_PRINT_FIRST(__VA_ARGS__, 0)
#define SK_HOST_PRINT_FIRST(stream, ...) sk_host_print(sk_host_entries, stream)
#define SK_HOST_SORT(...) SK_HOST_SORT_FIRST_TWO(__VA_ARGS__, 0, 0)
#define SK_HOST_SORT_FIRST_TWO(keys, values, ...) sk_stream_sort(keys, values)

/* C's, with 32-byte alignment. */
void *sk_host_malloc(size_t size);
void *sk_host_calloc(size_t count, size_t size);
void *sk_host_realloc(void *memory, size_t size);
void sk_host_free(void *memory);

#endif
