/* What skc rewrites the stream syntax of host code into. Programs do not include this. The macros
 * are expanded among a program's own macros, so they name nothing that does not start with sk_,
 * SK_ or two underscores. Those that differ between C and C++ are in the two files included last.
 */
#ifndef SK_HOST_H
#define SK_HOST_H

#include "sk_abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Streams, and the compound literals that this file makes, are often unused in part. */
#define SK_HOST_UNUSED __attribute__((__unused__))

#define SK_HOST_TYPE(T) SK_HOST_TYPE_AT((T *)0, #T)

/* A scalar or vector of any type. */
typedef struct sk_host_value {
    sk_type type;
    const void *bytes;
} sk_host_value;

/* Declarations. Lists of extents are a count and then the extents. */

#define SK_HOST_SCOPED __attribute__((__cleanup__(sk_host_release), __unused__))

sk_stream *sk_host_stream(sk_type type, const int64_t *extents);
sk_stream *sk_host_iterator(sk_type type, const int64_t *extents, sk_host_value lo,
                            sk_host_value hi);
void sk_host_release(sk_stream *const *stream);

/* A static local stream is made when it is first reached. Of racing threads', the first is kept. */
#define SK_HOST_ONCE(name)                                                                         \
    if (!__atomic_load_n(&name, __ATOMIC_ACQUIRE))                                                 \
    sk_host_keep_first
void sk_host_keep_first(sk_stream **variable, sk_stream *made);

/* Returns a handle for `stream` that lasts until `slot` is released or holds another. */
sk_stream *sk_host_hold(sk_stream **slot, const sk_stream *stream);

/* Views, which last until the end of the enclosing block. */

sk_stream *sk_host_domain(sk_view_space *space, const sk_stream *stream, sk_host_value lo,
                          sk_host_value hi);
sk_stream *sk_host_transpose(sk_view_space *space, const sk_stream *stream, const int64_t *axes);
sk_stream *sk_host_reshape(sk_view_space *space, const sk_stream *stream, const int64_t *extents);

/* Constructors that do not have one argument for each component. */

#define SK_HOST_REPEAT2(...) __VA_ARGS__, __VA_ARGS__
#define SK_HOST_REPEAT3(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
#define SK_HOST_REPEAT4(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

/* Returns `vector`. `parts` ends with SK_NO_TYPE. */
void *sk_host_construct(void *vector, sk_type type, const char *name, const sk_host_value *parts);

/* Arguments of kernels. */

#define SK_HOST_NOT_A_STREAM "this argument of a kernel must be a stream"
#define SK_HOST_NOT_A_TABLE                                                                        \
    "a gather takes a stream or a whole array; a pointer does not give the size"

/* C cannot tell these types apart, so the parameter says which an array holds. */
enum sk_host_ushort { SK_HOST_AS_USHORT, SK_HOST_AS_HALF, SK_HOST_AS_BFLOAT16 };

/* A stream with a copy of `array`, which `slot` holds. */
sk_stream *sk_host_table(sk_stream **slot, uint8_t ushort_as, sk_type type, const int64_t *extents,
                         const void *array);

/* Where a reduced value goes: a variable, or else a stream. */
typedef struct sk_host_place {
    sk_type type;
    void *variable;
    sk_stream *stream;
} sk_host_place;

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

#ifdef __cplusplus
}
#include "sk_host_cpp.h"
#else
#include "sk_host_c.h"
#endif

#endif
