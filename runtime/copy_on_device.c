/* Strided copies in a device's memory. Drivers offer only positive pitches on two or three axes,
 * so the library has a kernel of its own: each thread moves units of 1, 4 or 16 bytes, and finds
 * them by dividing its index by each extent in turn. */
#include "runtime/copy_on_device.h"

#include "runtime/launch.h"
#include "runtime/transfer.h"

enum { THREADS = 256, GROUPS_PER_UNIT = 32 };

_Static_assert(sizeof(CopyBlock) == 152, "the kernels below spell out this layout");

#define PTX_AXIS(extent, target_stride, source_stride)                                             \
    "    ld.param.u64 %extent, [block+" #extent "];\n"                                             \
    "    div.u64 %next, %rest, %extent;\n"                                                         \
    "    mul.lo.u64 %at, %next, %extent;\n"                                                        \
    "    sub.u64 %at, %rest, %at;\n"                                                               \
    "    mov.u64 %rest, %next;\n"                                                                  \
    "    ld.param.u64 %stride, [block+" #target_stride "];\n"                                      \
    "    mad.lo.u64 %target, %at, %stride, %target;\n"                                             \
    "    ld.param.u64 %stride, [block+" #source_stride "];\n"                                      \
    "    mad.lo.u64 %source, %at, %stride, %source;\n"                                             \
    "    setp.eq.u64 %p, %rest, 0;\n"                                                              \
    "    @%p bra MOVE;\n"

static const char *const PTX[] = {
    ".version 6.3\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry sk_copy(.param .align 8 .b8 block[152])\n"
    "{\n"
    "    .reg .pred %p;\n"
    "    .reg .b32 %a, %b, %c, %d;\n"
    "    .reg .b64 %index, %step, %count, %unit, %rest, %next, %at, %extent, %stride;\n"
    "    .reg .b64 %target, %source;\n"
    "    mov.u32 %a, %ctaid.x;\n"
    "    mov.u32 %b, %ntid.x;\n"
    "    mov.u32 %c, %tid.x;\n"
    "    mov.u32 %d, %nctaid.x;\n"
    "    mad.lo.u32 %a, %a, %b, %c;\n"
    "    cvt.u64.u32 %index, %a;\n"
    "    mul.wide.u32 %step, %b, %d;\n"
    "    ld.param.u64 %count, [block+16];\n"
    "    ld.param.u64 %unit, [block+24];\n"
    "NEXT:\n"
    "    setp.ge.u64 %p, %index, %count;\n"
    "    @%p ret;\n"
    "    ld.param.u64 %target, [block];\n"
    "    ld.param.u64 %source, [block+8];\n"
    "    mov.u64 %rest, %index;\n",
    PTX_AXIS(32, 72, 112),
    PTX_AXIS(40, 80, 120),
    PTX_AXIS(48, 88, 128),
    PTX_AXIS(56, 96, 136),
    PTX_AXIS(64, 104, 144),
    "MOVE:\n"
    "    setp.eq.u64 %p, %unit, 16;\n"
    "    @%p ld.global.v4.u32 {%a, %b, %c, %d}, [%source];\n"
    "    @%p st.global.v4.u32 [%target], {%a, %b, %c, %d};\n"
    "    setp.eq.u64 %p, %unit, 4;\n"
    "    @%p ld.global.u32 %a, [%source];\n"
    "    @%p st.global.u32 [%target], %a;\n"
    "    setp.eq.u64 %p, %unit, 1;\n"
    "    @%p ld.global.u8 %a, [%source];\n"
    "    @%p st.global.u8 [%target], %a;\n"
    "    add.u64 %index, %index, %step;\n"
    "    bra NEXT;\n"
    "}\n",
    NULL,
};

static const char *const OPENCL[] = {
    "typedef struct {\n"
    "    long target, source, count, unit, extent[5], target_stride[5], source_stride[5];\n"
    "} Block;\n"
    "__kernel void sk_copy(__global char *targets, __global const char *sources, Block block)\n"
    "{\n"
    "    for (long index = get_global_id(0); index < block.count; index += get_global_size(0)) {\n"
    "        __global char *target = targets + block.target;\n"
    "        __global const char *source = sources + block.source;\n"
    "        ulong rest = index;\n"
    "#pragma unroll\n"
    "        for (int axis = 0; axis < 5; axis++) {\n"
    "            ulong next = rest ? rest / (ulong)block.extent[axis] : 0;\n"
    "            long at = rest - next * block.extent[axis];\n"
    "            target += at * block.target_stride[axis];\n"
    "            source += at * block.source_stride[axis];\n"
    "            rest = next;\n"
    "        }\n"
    "        if (block.unit == 16)\n"
    "            *(__global uint4 *)target = *(__global const uint4 *)source;\n"
    "        else if (block.unit == 4)\n"
    "            *(__global uint *)target = *(__global const uint *)source;\n"
    "        else\n"
    "            *target = *source;\n"
    "    }\n"
    "}\n",
    NULL,
};

static void *cache;
static const uint8_t ACCESS[] = {SK_WRITES | SK_OVERWRITES, SK_READS};
static const sk_kernel KERNEL = {
    .name = "sk_copy",
    .ptx = PTX,
    .opencl = OPENCL,
    .access = ACCESS,
    .stream_count = 2,
    .block_size = sizeof(CopyBlock),
    .threads = THREADS,
    .cache = &cache,
};

static int64_t widest_unit(const sk_view *target, const sk_view *source, const CopyPlan *plan)
{
    int64_t bits = plan->run | target->alignment | source->alignment;
    for (int axis = 0; axis < AXES; axis++)
        bits |= plan->target_stride[axis] | plan->source_stride[axis];
    if (bits % 16 == 0)
        return 16;
    return bits % 4 == 0 ? 4 : 1;
}

sk_status copy_on_device(sk_context *context, const sk_view *target, const sk_view *source,
                         const CopyPlan *plan)
{
    if (plan->extent[0] == 1)
        return context->backend->copy(context, position_of(target), position_of(source),
                                      (size_t)plan->run);
    int64_t unit = widest_unit(target, source, plan);
    CopyBlock block = {.count = (int64_t)view_bytes(target) / unit,
                       .unit = unit,
                       .extent = {plan->run / unit},
                       .target_stride = {unit},
                       .source_stride = {unit}};
    for (int axis = 0; axis < AXES; axis++) {
        block.extent[axis + 1] = plan->extent[axis];
        block.target_stride[axis + 1] = plan->target_stride[axis];
        block.source_stride[axis + 1] = plan->source_stride[axis];
    }
    int64_t groups = (block.count + THREADS - 1) / THREADS;
    int64_t most = (int64_t)context->facts.units * GROUPS_PER_UNIT;
    Launch launch = {.kernel = &KERNEL,
                     .groups = (int32_t)(groups < most ? groups : most),
                     .streams = (const sk_view *const[]){target, source},
                     .block = &block};
    bool has_run;
    return launch_kernel(context, &launch, &has_run);
}
