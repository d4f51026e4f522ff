/* The macros of sk_host.h that depend on the language, for host code in C. */
#ifndef SK_HOST_C_H
#define SK_HOST_C_H

#define SK_HOST_VECTOR_CASES(name, NAME, code, T)                                                  \
    sk_##name##2 * : SK_##NAME##2, sk_##name##3 * : SK_##NAME##3, sk_##name##4 * : SK_##NAME##4,

/* The sk_type of what `pointer` points at. `half` and `bfloat16` are not types of their own in C.
 */
/* clang-format off */
#define SK_HOST_TYPE_AT(pointer, name)                                                             \
    _Generic((pointer),                                                                            \
        SK_EACH_VECTOR_STEM(SK_HOST_VECTOR_CASES)                                                  \
        _Bool *: SK_BOOL, char *: SK_CHAR, signed char *: SK_CHAR, unsigned char *: SK_UCHAR,      \
        short *: SK_SHORT, unsigned short *: SK_USHORT, int *: SK_INT, unsigned *: SK_UINT,        \
        long *: SK_LONG, unsigned long *: SK_ULONG, long long *: SK_LONG,                          \
        unsigned long long *: SK_ULONG, float *: SK_FLOAT, double *: SK_DOUBLE,                    \
        sk_fixed *: SK_FIXED, sk_shortfixed *: SK_SHORTFIXED,                                      \
        default: sk_struct_type(name, sizeof *(pointer)))
/* clang-format on */

/* The comma drops qualifiers, and lets a bit-field through. */
#define SK_HOST_PLAIN_TYPE(...) __typeof__((void)0, (__VA_ARGS__))

#define SK_HOST_VALUE(...)                                                                         \
    ((sk_host_value){SK_HOST_TYPE_AT((SK_HOST_PLAIN_TYPE(__VA_ARGS__) *)0, 0),                     \
                     (SK_HOST_PLAIN_TYPE(__VA_ARGS__)[]){__VA_ARGS__}})

#define SK_HOST_EXTENTS(...) ((const int64_t[]){__VA_ARGS__})
#define SK_HOST_AT_START(name) __attribute__((__constructor__)) static void name(void)
#define SK_HOST_SPACE (&(sk_view_space){{0}})

#define SK_HOST_CONSTRUCT(T, ...)                                                                  \
    (*(T *)sk_host_construct(&(T){0}, SK_HOST_TYPE(T), #T,                                         \
                             (const sk_host_value[]){__VA_ARGS__, {SK_NO_TYPE, 0}}))

/* The address of a copy. The conditional refuses a value of any other type. */
#define SK_HOST_STRUCT(T, ...) ((T[]){1 ? (__VA_ARGS__) : *(T *)0})

/* A half or bfloat16 constant takes its bits, or any other number. */
#define SK_HOST_HALF(...)                                                                          \
    _Generic((__VA_ARGS__), sk_half : sk_host_same_half, default : sk_half_from_float)(__VA_ARGS__)
#define SK_HOST_BFLOAT16(...)                                                                      \
    _Generic((__VA_ARGS__), sk_half                                                                \
             : sk_host_same_half, default                                                          \
             : sk_bfloat16_from_float)(__VA_ARGS__)

SK_INLINE sk_half sk_host_same_half(sk_half bits)
{
    return bits;
}

#define SK_HOST_REQUIRE(condition, message) (__extension__({ _Static_assert(condition, message); }))

#define SK_HOST_VARIABLE(x) _Generic((x), sk_stream * : (char){0}, default : (x))
#define SK_HOST_IS_POINTER(x)                                                                      \
    (__builtin_classify_type(x) == 5 &&                                                            \
     __builtin_types_compatible_p(__typeof__(x), SK_HOST_PLAIN_TYPE(x)))
#define SK_HOST_PLACE(...) SK_HOST_PLACE_OF((__VA_ARGS__))
#define SK_HOST_PLACE_OF(x)                                                                        \
    (SK_HOST_REQUIRE(!SK_HOST_IS_POINTER(SK_HOST_VARIABLE(x)),                                     \
                     "a reduction takes the variable itself, not its address"),                    \
     (sk_host_place){SK_HOST_TYPE_AT((SK_HOST_PLAIN_TYPE(x) *)0, 0), (void *)&SK_HOST_VARIABLE(x), \
                     _Generic((x), sk_stream *                                                     \
                              : (x), default                                                       \
                              : (sk_stream *)0)})

/* A stream argument that is not plainly a stream's name or view. */
/* clang-format off */
#define SK_HOST_IS_STREAM(x)                                                                       \
    _Generic(x, sk_stream *: 1, const sk_stream *: 1, void *: 1, const void *: 1, default: 0)
/* clang-format on */
#define SK_HOST_STREAM(...)                                                                        \
    (SK_HOST_REQUIRE(SK_HOST_IS_STREAM((__VA_ARGS__)), SK_HOST_NOT_A_STREAM), (__VA_ARGS__))

/* The same for a gather of `rank` brackets, which also takes an array. The branch for arrays must
 * compile for a stream too, so there a dummy stands in. */
#define SK_HOST_GATHER(slot, rank, ushort_as, ...)                                                 \
    __builtin_choose_expr(                                                                         \
        SK_HOST_IS_STREAM((__VA_ARGS__)), (__VA_ARGS__),                                           \
        SK_HOST_TABLE(slot, rank, ushort_as,                                                       \
                      __builtin_choose_expr(SK_HOST_IS_STREAM((__VA_ARGS__)),                      \
                                            *(char(*)[1][1][1][1])0, (__VA_ARGS__))))
#define SK_HOST_TABLE(slot, rank, ushort_as, x)                                                    \
    sk_host_table(&slot, ushort_as,                                                                \
                  SK_HOST_TYPE_AT((SK_HOST_PLAIN_TYPE(SK_HOST_ELEMENT##rank(x)) *)0, 0),           \
                  SK_HOST_EXTENTS(rank, SK_HOST_SHAPE##rank(x)), x)
#define SK_HOST_ELEMENT1(x) x[0]
#define SK_HOST_ELEMENT2(x) x[0][0]
#define SK_HOST_ELEMENT3(x) x[0][0][0]
#define SK_HOST_ELEMENT4(x) x[0][0][0][0]
#define SK_HOST_SHAPE1(x)                                                                          \
    (SK_HOST_REQUIRE(!SK_HOST_IS_POINTER(x), SK_HOST_NOT_A_TABLE),                                 \
     (int64_t)sizeof(x) / (int64_t)sizeof(x[0]))
#define SK_HOST_SHAPE2(x) SK_HOST_SHAPE1(x), SK_HOST_SHAPE1(x[0])
#define SK_HOST_SHAPE3(x) SK_HOST_SHAPE1(x), SK_HOST_SHAPE2(x[0])
#define SK_HOST_SHAPE4(x) SK_HOST_SHAPE1(x), SK_HOST_SHAPE3(x[0])

#endif
