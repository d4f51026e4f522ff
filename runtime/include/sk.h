/* libsk: streams, and the devices that run kernels on them. Valid C11 and C++.
 *
 * Calls are asynchronous, take effect in program order and may come from several threads. A refused
 * call changes no stream. Lists of extents and strides go slowest first, as in C; anything held in
 * a vector goes x first, and x is the fastest axis.
 *
 * Define SK_SHORT_NAMES before including this to get float3, streamRead and so on as well. */
#ifndef SK_H
#define SK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SK_VERSION "1.0.0"

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library in use. */
const char *sk_version(void);

/* Errors */

typedef enum sk_status {
    SK_OK = 0,
    SK_ERROR_ARGUMENT = 1,   /* a wrong type, shape, range or setting */
    SK_ERROR_MEMORY = 2,     /* host or device memory is exhausted */
    SK_ERROR_NO_DEVICE = 3,  /* the back end or device is missing, or cannot run this kernel */
    SK_ERROR_DEVICE = 4,     /* the driver reported a failure */
    SK_ERROR_ASSERT = 5,     /* an assert or a --check test failed, or printf output was lost */
    SK_ERROR_VERSION = 6,    /* generated code and library do not belong together */
    SK_ERROR_INTERRUPTED = 7 /* by this thread's interrupt check */
} sk_status;

/* Runs on the failing thread, just before the failing call returns, with no lock held. */
typedef void sk_error_handler(sk_status status, const char *message, void *data);

/* By default a failure prints its message and exits with status 1. With a handler, for the whole
 * process, the library does neither. NULL restores the default. */
void sk_set_error_handler(sk_error_handler *handler, void *data);

/* A handler that does nothing, for programs that check each status. */
void sk_return_errors(sk_status status, const char *message, void *data);

/* The message of this thread's latest failure, or "". */
const char *sk_last_error(void);

/* Asked about ten times a second during a long call, on the calling thread and with no lock held.
 * True fails the call, whose outputs may then be partly written. Calls of other threads may run
 * while it is asked. It is set for this thread, and NULL removes it. */
typedef bool sk_interrupt_check(void *data);
void sk_thread_set_interrupt_check(sk_interrupt_check *check, void *data);

/* Element types. Vectors are unpadded and aligned like their component. */

typedef uint16_t sk_half;     /* the bits of an IEEE binary16 */
typedef uint16_t sk_bfloat16; /* the upper half of the bits of a float */
typedef union sk_fixed {
    unsigned char x; /* 0..255 stands for 0..1 */
} sk_fixed;
typedef union sk_shortfixed {
    unsigned short x; /* 0..65535 stands for 0..1 */
} sk_shortfixed;

/* X(name, NAME, code, component type) for each scalar. */
#define SK_EACH_SCALAR(X)                                                                          \
    X(bool, BOOL, 1, bool)                                                                         \
    X(char, CHAR, 2, signed char)                                                                  \
    X(uchar, UCHAR, 3, unsigned char)                                                              \
    X(short, SHORT, 4, short)                                                                      \
    X(ushort, USHORT, 5, unsigned short)                                                           \
    X(int, INT, 6, int)                                                                            \
    X(uint, UINT, 7, unsigned int)                                                                 \
    X(long, LONG, 8, int64_t)                                                                      \
    X(ulong, ULONG, 9, uint64_t)                                                                   \
    X(float, FLOAT, 10, float)                                                                     \
    X(double, DOUBLE, 11, double)                                                                  \
    X(half, HALF, 12, sk_half)                                                                     \
    X(fixed, FIXED, 13, unsigned char)                                                             \
    X(shortfixed, SHORTFIXED, 14, unsigned short)

/* The same with bfloat16, whose vectors are sk_bfloat16_2 to sk_bfloat16_4. It has no short names.
 */
#define SK_EACH_VECTOR_STEM(X) SK_EACH_SCALAR(X) X(bfloat16_, BFLOAT16_, 15, sk_bfloat16)

/* For float: the structs sk_float2, sk_float3 and sk_float4 with members x, y, z and w; their
 * constructors sk_make_float2 to sk_make_float4; the sk_types SK_FLOAT and SK_FLOAT2 to SK_FLOAT4.
 */
#define SK_DECLARE_VECTORS(name, NAME, code, T)                                                    \
    typedef struct sk_##name##2                                                                    \
    {                                                                                              \
        T x, y;                                                                                    \
    }                                                                                              \
    sk_##name##2;                                                                                  \
    typedef struct sk_##name##3                                                                    \
    {                                                                                              \
        T x, y, z;                                                                                 \
    }                                                                                              \
    sk_##name##3;                                                                                  \
    typedef struct sk_##name##4                                                                    \
    {                                                                                              \
        T x, y, z, w;                                                                              \
    }                                                                                              \
    sk_##name##4;                                                                                  \
    SK_INLINE sk_##name##2 sk_make_##name##2(T x, T y)                                             \
    {                                                                                              \
        sk_##name##2 vector = {x, y};                                                              \
        return vector;                                                                             \
    }                                                                                              \
    SK_INLINE sk_##name##3 sk_make_##name##3(T x, T y, T z)                                        \
    {                                                                                              \
        sk_##name##3 vector = {x, y, z};                                                           \
        return vector;                                                                             \
    }                                                                                              \
    SK_INLINE sk_##name##4 sk_make_##name##4(T x, T y, T z, T w)                                   \
    {                                                                                              \
        sk_##name##4 vector = {x, y, z, w};                                                        \
        return vector;                                                                             \
    }
#define SK_DECLARE_TYPES(name, NAME, code, T)                                                      \
    SK_##NAME = (code), SK_##NAME##2 = (code) + 32, SK_##NAME##3 = (code) + 64,                    \
    SK_##NAME##4 = (code) + 96,

#ifdef __GNUC__
#define SK_INLINE static inline __attribute__((unused))
#else
#define SK_INLINE static inline
#endif

SK_EACH_VECTOR_STEM(SK_DECLARE_VECTORS)

/* One of SK_FLOAT, SK_UCHAR4 and so on, or SK_STRUCT(T). */
typedef uint64_t sk_type;
enum { SK_NO_TYPE = 0, SK_EACH_VECTOR_STEM(SK_DECLARE_TYPES) SK_BFLOAT16 = SK_BFLOAT16_ };

/* The vector of `count` (1 to 4) of `scalar`. */
#define SK_VECTOR(scalar, count) ((sk_type)(scalar) + 32 * (sk_type)((count)-1))

/* `name` is a typedef name or "struct tag". It may be NULL: then any struct of that size fits. */
sk_type sk_struct_type(const char *name, size_t size);
#define SK_STRUCT(T) sk_struct_type(#T, sizeof(T))

size_t sk_type_size(sk_type type); /* 0 if it is not a type */

sk_half sk_half_from_float(float number); /* rounds to nearest */
float sk_half_to_float(sk_half half);
sk_bfloat16 sk_bfloat16_from_float(float number); /* rounds to nearest */
float sk_bfloat16_to_float(sk_bfloat16 bits);

/* Devices and contexts */

typedef enum sk_backend {
    SK_BACKEND_CUDA = 1,
    SK_BACKEND_OPENCL = 2,
    SK_BACKEND_CPU = 3
} sk_backend;

const char *sk_backend_name(sk_backend backend); /* "cuda", "opencl" or "cpu" */

typedef struct sk_device_info {
    sk_backend backend;
    int index; /* within the back end; -1 if the back end has no device */
    bool is_usable;
    bool is_default; /* what SK_BACKEND and SK_DEVICE choose */
    bool is_gpu;
    int units;       /* multiprocessors, compute units or CPU threads */
    uint64_t memory; /* bytes */
    char name[128];
    char note[256]; /* why it is not usable, or what it lacks; else "" */
} sk_device_info;

/* Describes up to `capacity` devices, and returns how many there are. A back end with no device has
 * one entry that says why. */
int sk_list_devices(sk_device_info *devices, int capacity);

/* A device in use. There is one for each device, and it lasts as long as the process. Wherever a
 * context is an argument, NULL means the default. A call runs where its streams are. */
typedef struct sk_context sk_context;

sk_status sk_context_get(sk_context **context, sk_backend backend, int index);
sk_status sk_context_get_default(sk_context **context);

/* NULL goes back to the device that SK_BACKEND and SK_DEVICE choose. */
void sk_context_set_default(sk_context *context);

sk_status sk_context_describe(sk_context *context, sk_device_info *device);

/* Queues later work on `cuda_stream`, a CUstream or cudaStream_t, behind the context's earlier
 * work. NULL is CUDA's default stream, where a context starts. Leave a stream before destroying it.
 * While the stream is being captured, calls go into its graph. */
sk_status sk_context_set_cuda_stream(sk_context *context, void *cuda_stream);

/* Until it is cleared, this thread's calls use `cuda_stream` in place of their context's. */
void sk_thread_set_cuda_stream(void *cuda_stream);
void sk_thread_clear_cuda_stream(void);

/* Returns pooled memory that no stream uses to the device. */
sk_status sk_context_trim(sk_context *context);

/* Waits until the context has finished all its work. */
sk_status sk_wait(sk_context *context);

/* Streams */

/* A handle to a stream, a view or an iterator: rank 1 to 4, each extent from 0 to 2^31 - 1. A
 * function that makes one sets it to NULL on failure. */
typedef struct sk_stream sk_stream;

/* Filled with zeros. */
sk_status sk_stream_create(sk_stream **stream, sk_context *context, sk_type type, int rank,
                           const int64_t *extents);

/* A stream in the caller's memory, which must outlive it and be aligned like the type's components.
 * `strides` are in bytes, or NULL for dense row-major order.
 *
 * Host memory is up to date whenever a call returns. The CPU works in it directly; other devices
 * copy it in and out at each call. */
sk_status sk_stream_wrap_host(sk_stream **stream, sk_context *context, sk_type type, int rank,
                              const int64_t *extents, const int64_t *strides, void *memory);

/* `memory` is a device pointer of the primary context on CUDA, and a host pointer on the CPU. */
sk_status sk_stream_wrap_device(sk_stream **stream, sk_context *context, sk_type type, int rank,
                                const int64_t *extents, const int64_t *strides, void *memory);

/* An input of SK_FLOAT to SK_FLOAT4 that takes no memory and serves any context. Each component is
 * fma(i, (hi - lo) / n, lo) for position i of n on its axis, or on the only axis. */
sk_status sk_stream_iterator(sk_stream **stream, sk_type type, int rank, const int64_t *extents,
                             sk_float4 lo, sk_float4 hi);

/* Views, which keep their stream's memory alive: the half-open box from `lo` to `hi`, whose
 * components beyond the rank are ignored; and the same elements in another shape. */
sk_status sk_stream_domain(sk_stream **view, const sk_stream *stream, sk_int4 lo, sk_int4 hi);
sk_status sk_stream_reshape(sk_stream **view, const sk_stream *stream, int rank,
                            const int64_t *extents);

/* More views. `axes` lists the old axes in their new order, slowest first and counting the slowest
 * as 0; with a `count` of 0, the last two are exchanged. A slice is what lies at one position of
 * the slowest axis. */
sk_status sk_stream_transpose(sk_stream **view, const sk_stream *stream, int count,
                              const int *axes);
sk_status sk_stream_slice(sk_stream **view, const sk_stream *stream, int64_t position);

/* The same views, built in the caller's `space` for use inside an expression:
 *
 *     lens_blur(sk_domain(&(sk_view_space){0}, image, lo, hi), out);
 *
 * They need no release, and last while both `space` and the stream do. NULL on failure. */
typedef struct sk_view_space {
    uint64_t reserved[32];
} sk_view_space;
sk_stream *sk_domain(sk_view_space *space, const sk_stream *stream, sk_int4 lo, sk_int4 hi);
sk_stream *sk_reshape(sk_view_space *space, const sk_stream *stream, int rank,
                      const int64_t *extents);
sk_stream *sk_transpose(sk_view_space *space, const sk_stream *stream, int count, const int *axes);
sk_stream *sk_slice(sk_view_space *space, const sk_stream *stream, int64_t position);

/* A handle ends when it has been released once more than retained. Both accept NULL. */
sk_stream *sk_stream_retain(sk_stream *stream);
void sk_stream_release(sk_stream *stream);

/* Copy dense row-major data into and out of a stream. It may be unaligned, and is free to reuse on
 * return. */
sk_status sk_stream_read(sk_stream *stream, const void *data);
sk_status sk_stream_write(const sk_stream *stream, void *data);

/* Between streams of one type and shape, which may overlap or be in different contexts. */
sk_status sk_stream_copy(sk_stream *target, const sk_stream *source);

/* Makes each handle stand for what the other did. Neither may be in an sk_view_space. */
sk_status sk_stream_swap(sk_stream *a, sk_stream *b);

/* Stable and ascending, NaN last, for 1-D streams with scalar keys. `values` may be NULL. */
sk_status sk_stream_sort(sk_stream *keys, sk_stream *values);

/* A call with a vout argument gives that handle a new shape and memory, and ends its views. */
int sk_stream_rank(const sk_stream *stream);
int64_t sk_stream_extent(const sk_stream *stream, int axis); /* slowest first; 1 if no such axis */
int64_t sk_stream_stride(const sk_stream *stream, int axis); /* in bytes */
int64_t sk_stream_count(const sk_stream *stream);            /* of elements */
sk_float4 sk_stream_size(const sk_stream *stream);           /* extents; unused components 0 */
sk_type sk_stream_type(const sk_stream *stream);
sk_context *sk_stream_context(const sk_stream *stream); /* NULL for an iterator */

/* The first element's address on CUDA or the CPU, to share with other code. */
sk_status sk_stream_address(sk_stream *stream, void **address);

#ifdef __cplusplus
}
#endif

#endif

#if defined(SK_SHORT_NAMES) && !defined(SK_HAS_SHORT_NAMES)
#define SK_HAS_SHORT_NAMES

#define SK_DECLARE_SHORT_NAMES(name, NAME, code, T)                                                \
    typedef sk_##name##2 name##2;                                                                  \
    typedef sk_##name##3 name##3;                                                                  \
    typedef sk_##name##4 name##4;
SK_EACH_SCALAR(SK_DECLARE_SHORT_NAMES)

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef sk_half half;
typedef sk_fixed fixed;
typedef sk_shortfixed shortfixed;

#define streamRead sk_stream_read
#define streamWrite sk_stream_write
#define streamCopy sk_stream_copy
#define streamSwap sk_stream_swap
#define streamSize sk_stream_size
#define streamSort(...) SK_SORT_FIRST_TWO(__VA_ARGS__, NULL, NULL)
#define SK_SORT_FIRST_TWO(keys, values, ...) sk_stream_sort(keys, values)

#endif
