#include "entries.h"

static const char *const ADD_PTX[] = {
    ".version 6.3\n.target sm_50\n.address_size 64\n",
    ".visible .entry test_add(.param .align 8 .b8 block[64])\n"
    "{\n"
    "    .reg .pred %p;\n"
    "    .reg .b32 %i, %n;\n"
    "    .reg .b64 %x, %y, %stride, %source, %target;\n"
    "    .reg .f32 %value, %amount;\n"
    "    mov.u32 %i, %ctaid.x;\n"
    "    mov.u32 %n, %tid.x;\n"
    "    mad.lo.u32 %i, %i, 64, %n;\n"
    "    ld.param.u32 %n, [block+52];\n"
    "    setp.ge.u32 %p, %i, %n;\n"
    "    @%p ret;\n"
    "    ld.param.u32 %stride, [block+48];\n"
    "    cvt.u64.u32 %x, %i;\n"
    "    div.u64 %y, %x, %stride;\n"
    "    rem.u64 %x, %x, %stride;\n"
    "    ld.param.u64 %source, [block];\n"
    "    ld.param.u64 %target, [block+8];\n"
    "    ld.param.u64 %stride, [block+16];\n"
    "    mad.lo.u64 %source, %x, %stride, %source;\n"
    "    ld.param.u64 %stride, [block+24];\n"
    "    mad.lo.u64 %source, %y, %stride, %source;\n"
    "    ld.param.u64 %stride, [block+32];\n"
    "    mad.lo.u64 %target, %x, %stride, %target;\n"
    "    ld.param.u64 %stride, [block+40];\n"
    "    mad.lo.u64 %target, %y, %stride, %target;\n"
    "    ld.param.f32 %amount, [block+56];\n"
    "    ld.global.f32 %value, [%source];\n"
    "    add.rn.f32 %value, %value, %amount;\n"
    "    st.global.f32 [%target], %value;\n"
    "}\n",
    NULL,
};

static const char *const ADD_OPENCL[] = {
    "typedef struct { long source, target, from[2], to[2]; int width, count; float amount, unused; "
    "} Block;\n",
    "__kernel void test_add(__global char *source, __global char *target, Block b)\n"
    "{\n"
    "    long i = get_global_id(0), x = i % b.width, y = i / b.width;\n"
    "    if (i < b.count)\n"
    "        *(__global float *)(target + b.target + x * b.to[0] + y * b.to[1]) =\n"
    "            *(__global float *)(source + b.source + x * b.from[0] + y * b.from[1]) + "
    "b.amount;\n"
    "}\n",
    NULL,
};

static void add_on_cpu(const void *arguments, int32_t first, int32_t end, void *scratch)
{
    (void)scratch;
    const AddBlock *block = arguments;
    add_elements(block, (const char *)block->source, (char *)block->target,
                 (int64_t)first * ADD_THREADS, (int64_t)end * ADD_THREADS);
}

static void *add_cache;
static const sk_kernel ADD_KERNEL = {
    .name = "test_add",
    .ptx = ADD_PTX,
    .opencl = ADD_OPENCL,
    .cpu = add_on_cpu,
    .access = (const uint8_t[]){SK_READS, SK_WRITES | SK_OVERWRITES},
    .stream_count = 2,
    .block_size = sizeof(AddBlock),
    .threads = ADD_THREADS,
    .cache = &add_cache,
};

uintptr_t latest_temporary;

static int64_t launch_add(sk_call *call, const sk_view *src, float amount, const sk_view *dst)
{
    if (src->extent[0] != dst->extent[0] || src->extent[1] != dst->extent[1])
        sk_call_refuse(call, "add: 100%% of %S must fit %S (%d, %lld)", src, dst, -1, 1LL << 40);
    AddBlock block = {.source_stride = {src->stride[0], src->stride[1]},
                      .target_stride = {dst->stride[0], dst->stride[1]},
                      .width = dst->extent[0],
                      .count = dst->extent[0] * dst->extent[1],
                      .amount = amount};
    sk_call_launch(call, &ADD_KERNEL, (block.count + ADD_THREADS - 1) / ADD_THREADS,
                   8 * (int64_t)block.count, (const sk_view *[]){src, dst}, &block);
    return block.source;
}

static void add_body(sk_call *call, void *const *arguments)
{
    launch_add(call, arguments[0], *(const float *)arguments[1], arguments[2]);
}

static void add_twice_body(sk_call *call, void *const *arguments)
{
    launch_add(call, arguments[0], 1, arguments[1]);
    launch_add(call, arguments[0], 2, arguments[2]);
}

static void halve_body(sk_call *call, void *const *arguments)
{
    const sk_view *src = arguments[0];
    int32_t half[4] = {src->extent[0] / 2, 1, 1, 1};
    sk_view copy = sk_call_temporary(call, 1, src->extent, sizeof(float));
    launch_add(call, src, 0, &copy);
    sk_view same = sk_call_snapshot(call, &copy, 0, NULL);
    sk_call_release(call, &same);
    sk_view kept = sk_call_domain(call, &copy, (const int32_t[4]){0}, half);
    sk_call_adopt(call, 1, &kept);
    sk_call_fetch(call, &copy, 4 * (int64_t)(src->extent[0] - 1), sizeof(float), arguments[2]);
    sk_call_release(call, &copy);
    if (*(float *)arguments[2] < 0)
        sk_call_refuse(call, "halve: the last element is negative");
}

static void count_up_body(sk_call *call, void *const *arguments)
{
    const sk_view *src = arguments[0];
    sk_view count = sk_call_temporary(call, 1, src->extent, sizeof(float));
    launch_add(call, src, 0, &count);
    for (int64_t turn = 0; turn < *(const int64_t *)arguments[1] && call->status == SK_OK; turn++)
        launch_add(call, &count, 1, &count);
    latest_temporary = (uintptr_t)launch_add(call, &count, 0, arguments[2]);
}

static void relay_body(sk_call *call, void *const *arguments)
{
    const sk_view *src = arguments[0], *dst = arguments[2];
    int32_t half[4] = {src->extent[0] / 2, 1, 1, 1};
    sk_view first = sk_call_temporary(call, 1, src->extent, sizeof(float));
    sk_view second = sk_call_temporary(call, 1, src->extent, sizeof(float));
    sk_view from = sk_call_domain(call, &first, (const int32_t[4]){0}, half);
    sk_view to = sk_call_domain(call, &second, (const int32_t[4]){0}, half);
    launch_add(call, src, 1, &first);
    launch_add(call, &from, *(const float *)arguments[1], &to);
    sk_call_copy(call, &first, &second);
    launch_add(call, &first, 1, &second);
    launch_add(call, &second, 1, &first);
    launch_add(call, &first, 1, &second);
    launch_add(call, &second, 1, dst);
}

static void set_pair_body(sk_call *call, void *const *arguments)
{
    float pair[] = {*(const float *)arguments[0], *(const float *)arguments[1]};
    sk_view table = sk_call_upload(call, pair, 2, sizeof(float));
    launch_add(call, &table, 1, arguments[2]);
}

static const sk_data_type FLOAT = {
    .kind = SK_DATA_NUMBER, .size = 4, .alignment = 4, .scalar = SK_FLOAT, .count = 1};

#define PARAMETER(text, KIND, ...)                                                                 \
    {                                                                                              \
        .name = text, .kind = SK_PARAMETER_##KIND, .type = &FLOAT, __VA_ARGS__                     \
    }
#define ENTRY(text, function, ...)                                                                 \
    {                                                                                              \
        .abi_version = SK_ABI_VERSION, .name = text, .parameter_count = 3, .body = function,       \
        .parameters = (const sk_parameter[]){__VA_ARGS__},                                         \
    }

const sk_entry ADD_ENTRY =
    ENTRY("add", add_body, PARAMETER("src", INPUT, .allows_in_place = true, .needs_memory = true),
          PARAMETER("amount", CONSTANT, ), PARAMETER("dst", OUTPUT, ));
static const sk_entry ADD_TWICE_ENTRY =
    ENTRY("add_twice", add_twice_body, PARAMETER("src", INPUT, .needs_memory = true),
          PARAMETER("a", OUTPUT, ), PARAMETER("b", OUTPUT, ));
static const sk_entry HALVE_ENTRY =
    ENTRY("halve", halve_body, PARAMETER("src", INPUT, .needs_memory = true),
          PARAMETER("kept", VOUT, ), PARAMETER("last", RESULT, ));
static const sk_entry COUNT_UP_ENTRY =
    ENTRY("count_up", count_up_body, PARAMETER("src", INPUT, .needs_memory = true),
          PARAMETER("turns", CONSTANT, ), PARAMETER("dst", OUTPUT, ));
static const sk_entry RELAY_ENTRY =
    ENTRY("relay", relay_body, PARAMETER("src", INPUT, .needs_memory = true),
          PARAMETER("amount", CONSTANT, ), PARAMETER("dst", OUTPUT, ));
static const sk_entry SET_PAIR_ENTRY =
    ENTRY("set_pair", set_pair_body, PARAMETER("first", CONSTANT, ),
          PARAMETER("second", CONSTANT, ), PARAMETER("dst", OUTPUT, ));

sk_status add(const sk_stream *src, float amount, sk_stream *dst)
{
    return sk_invoke(&ADD_ENTRY, (void *[]){(void *)src, &amount, dst});
}

sk_status add_twice(const sk_stream *src, sk_stream *a, sk_stream *b)
{
    return sk_invoke(&ADD_TWICE_ENTRY, (void *[]){(void *)src, a, b});
}

sk_status halve(const sk_stream *src, sk_stream *kept, float *last)
{
    return sk_invoke(&HALVE_ENTRY, (void *[]){(void *)src, kept, last});
}

sk_status count_up(const sk_stream *src, int64_t turns, sk_stream *dst)
{
    return sk_invoke(&COUNT_UP_ENTRY, (void *[]){(void *)src, &turns, dst});
}

sk_status relay(const sk_stream *src, float amount, sk_stream *dst)
{
    return sk_invoke(&RELAY_ENTRY, (void *[]){(void *)src, &amount, dst});
}

sk_status set_pair(float first, float second, sk_stream *dst)
{
    return sk_invoke(&SET_PAIR_ENTRY, (void *[]){&first, &second, dst});
}
