/* The middle of a .sk.c file: helpers, then for each launch its code for every device and the
 * sk_kernel that points at it, then the host functions. It includes nothing, every name at file
 * scope starts with sk_, and the user's options and warnings are back in force after it. */
#include "backends/c/parts.h"
#include "sk_abi.h"

#include <string.h>

/* Warnings about the code's style, or about paths that cannot run, are of no use to someone who did
 * not write it. */
static const char OPENING[] =
    "#pragma GCC diagnostic push\n"
    "#ifdef __clang__\n"
    "#pragma clang diagnostic ignored \"-Weverything\"\n"
    "#pragma STDC FP_CONTRACT OFF\n"
    "#define SK_PERMUTE(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)\n"
    "#define SK_HOST __attribute__((optnone, noinline))\n"
    "#else\n"
    "#define SK_PERMUTE(type, a, b, ...) __builtin_shuffle(a, b, (type){__VA_ARGS__})\n"
    "#define SK_HOST __attribute__((optimize(\"O0\", \"fp-contract=off\")))\n";

/* The code has been through skc's passes, so most of GCC's would only take time. The "expensive"
 * ones include clearing the upper halves of AVX registers. SK_QUICK_BUILD lets -O0 take effect. */
static const char KERNEL_OPTIONS[] =
    "#ifndef SK_QUICK_BUILD\n"
    "#pragma GCC optimize(\"O1\", \"expensive-optimizations\", \"ira-region=one\")\n"
    "#pragma GCC optimize(\"no-thread-jumps\", \"no-tree-dominator-opts\", \"no-tree-pta\")\n"
    "#pragma GCC optimize(\"no-tree-fre\", \"no-tree-dse\", \"no-dse\", \"no-tree-slsr\")\n"
    "#endif\n";

/* GCC ignores the standard pragma against fusing, and its vectoriser has dropped conversions. */
static const char EXACT_OPTIONS[] =
    "#pragma GCC optimize(\"fp-contract=off\", \"no-tree-vectorize\")\n";

static const char *const IGNORED_WARNINGS[] = {
    "pragmas",
    "unused-variable",
    "unused-parameter",
    "unused-but-set-variable",
    "maybe-uninitialized",
    "uninitialized",
    "type-limits",
    "tautological-compare",
    "bool-compare",
    "parentheses",
    "logical-not-parentheses",
    "int-in-bool-context",
    "sign-compare",
    "array-bounds",
    "stringop-overflow",
    "aggressive-loop-optimizations",
    "overflow",
    "div-by-zero",
    "missing-braces",
    "overlength-strings",
    "conversion",
    "sign-conversion",
    "float-equal",
    "shadow",
};

static const char COMMON[] =
    "#endif\n\n"
    "#define SK_HELPER static inline __attribute__((always_inline))\n"
    "#define SK_AVX2 __attribute__((target(\"avx2,fma,f16c\")))\n"
    "#define SK_AVX512 "
    "__attribute__((target(\"avx2,fma,f16c,avx512f,avx512vl,avx512bw,avx512dq\")))\n"
    "#define SK_ANYWHERE __attribute__((aligned(1), may_alias))\n"
    "typedef uint16_t sk_any_u16 SK_ANYWHERE;\n"
    "typedef int16_t sk_any_i16 SK_ANYWHERE;\n"
    "typedef uint32_t sk_any_u32 SK_ANYWHERE;\n"
    "typedef uint64_t sk_any_u64 SK_ANYWHERE;\n"
    "typedef float sk_any_f32 SK_ANYWHERE;\n"
    "typedef double sk_any_f64 SK_ANYWHERE;\n\n";

static const char CLOSING[] = "#ifdef __clang__\n"
                              "#pragma STDC FP_CONTRACT DEFAULT\n"
                              "#else\n"
                              "#pragma GCC pop_options\n"
                              "#endif\n"
                              "#pragma GCC diagnostic pop\n\n";

const char *const ARCHITECTURE_MACROS[2] = {"__x86_64__", "__aarch64__"};

typedef struct HostFile {
    Arena *arena;
    const Module *module;
    Definitions common, lanes[2];
    SeparateKernels separate;
    Text code; /* kernels, each ahead of the host function that launches it */
    int kernel_count, needs;
} HostFile;

static void define_string(HostFile *file, const char *name, Text *text)
{
    Text *out = &file->code;
    if (file->module->c_parts) {
        separate_device_text(&file->separate, file->module, &file->common.text, name, text);
        text_free(text);
        return;
    }
    text_format(out, "static const char %s[] =", name);
    const char *rest = text_string(text);
    do {
        size_t length = strcspn(rest, "\n");
        length += rest[length] != '\0';
        text_put(out, "\n    ");
        text_put_c_string(out, rest, length);
        rest += length;
    } while (*rest);
    text_put(out, ";\n\n");
    text_free(text);
}

/* Returns the name of the launch's list of pieces, or "NULL" if it is not for this device. */
static const char *define_program(HostFile *file, const DevicePrinter *printer, const char *kernel,
                                  const Op *launch, const LaunchInterface *interface)
{
    if (!(launch->as.launch->targets & printer->target))
        return "NULL";
    const char *device = printer->target == TARGET_CUDA ? "ptx" : "opencl";
    Text text = {0};
    const char *pieces = arena_format(file->arena, "sk_prelude_%s", device);
    int needed = printer->target == TARGET_CUDA ? launch->as.launch->architecture : 0;
    if (needed)
        pieces = arena_format(file->arena, "%s_sm%d", pieces, needed);
    if (is_new_definition(&file->common, pieces)) {
        printer->print_prelude(&text, file->module, needed);
        define_string(file, pieces, &text);
    }
    for (int i = 0; i < interface->tables.count; i++) {
        const Op *table = interface->tables.items[i];
        const char *name =
            arena_format(file->arena, "%s_%s", table_name(file->arena, table), device);
        if (is_new_definition(&file->common, name)) {
            text = (Text){0};
            printer->print_table(&text, table);
            define_string(file, name, &text);
        }
        pieces = arena_format(file->arena, "%s, %s", pieces, name);
    }
    LIST_EACH (callee, interface->callees) {
        const char *name = arena_format(file->arena, "%s_%s", (*callee)->name, device);
        if (is_new_definition(&file->common, name)) {
            text = (Text){0};
            printer->print_callee(&text, file->module, *callee);
            define_string(file, name, &text);
        }
        pieces = arena_format(file->arena, "%s, %s", pieces, name);
    }
    const char *name = arena_format(file->arena, "%s_%s", kernel, device);
    text = (Text){0};
    print_device_kernel(&text, file->module, printer, launch, interface);
    define_string(file, name, &text);
    text_format(&file->code, "static const char *const %s_pieces[] = {%s, %s, NULL};\n\n", name,
                pieces, name);
    return arena_format(file->arena, "%s_pieces", name);
}

static const char *define_cpu_function(Printer *p, HostFile *file, const char *kernel,
                                       const Op *launch, const LaunchInterface *interface)
{
    const CParts *parts = file->module->c_parts;
    int simd = launch->as.launch->simd;
    if (!(launch->as.launch->targets & TARGET_CPU) || (parts && !(parts->simd_sets >> simd & 1)))
        return "NULL";
    const char *name = arena_format(file->arena, "%s_cpu", kernel);
    p->is_debugged = file->module->options->debug && file->module->options->plain;
    if (simd != SK_SIMD_NONE) {
        p->architecture = simd == SK_SIMD_NEON ? IN_NEON : IN_X86;
        p->lane_definitions = &file->lanes[simd == SK_SIMD_NEON];
        line(p, "#ifdef %s", ARCHITECTURE_MACROS[simd == SK_SIMD_NEON]);
    }
    if (parts) {
        name = separate_cpu_kernel(&file->separate, p, launch, interface);
    } else {
        hide_debug_macros(p, launch->regions[0]);
        line(p, "static %s", cpu_kernel_heading(p->arena, name, simd));
        print_cpu_body(p, arena_format(p->arena, "%s_block", kernel), launch, interface);
        restore_debug_macros(p, launch->regions[0]);
    }
    if (simd != SK_SIMD_NONE)
        line(p, "#else\n#define %s NULL\n#endif", name);
    text_put(p->out, "\n");
    return name;
}

static void define_access(Text *out, const char *kernel, const LaunchInterface *interface)
{
    static const char *const FLAGS[] = {"0", "SK_READS", "SK_WRITES", "SK_READS | SK_WRITES"};
    text_format(out, "static const uint8_t %s_access[] = {", kernel);
    for (int i = 0; i < interface->stream_count; i++) {
        const LaunchArgument *stream = &interface->arguments.items[i];
        text_format(out, "%s%s%s", i ? ", " : "", FLAGS[stream->is_read + 2 * stream->is_written],
                    stream->is_overwritten ? " | SK_OVERWRITES" : "");
    }
    text_put(out, interface->stream_count ? "};\n" : "0};\n");
}

const char *define_kernel(HostFile *file, const Op *launch, const LaunchInterface *interface)
{
    const Launch *about = launch->as.launch;
    const char *kernel = arena_format(file->arena, "sk_launch%d", file->kernel_count++);
    Arena *arena = arena_create();
    Printer p = printer_start(arena, &file->code, file->module, &C_DIALECT, &file->common);
    line(&p, "/* %s */", about->name);
    print_block_type(&p, arena_format(arena, "%s_block", kernel), interface);
    const char *ptx = define_program(file, &PTX_PRINTER, kernel, launch, interface);
    const char *opencl = define_program(file, &OPENCL_PRINTER, kernel, launch, interface);
    const char *cpu = define_cpu_function(&p, file, kernel, launch, interface);
    define_access(p.out, kernel, interface);
    line(&p, "static void *%s_cache;", kernel);
    line(&p, "static const sk_kernel %s = {", kernel);
    line(&p, "    .name = \"%s\", .ptx = %s, .opencl = %s, .cpu = %s,", about->name, ptx, opencl,
         cpu);
    line(&p, "    .access = %s_access, .stream_count = %d, .block_size = %d, .threads = %d,",
         kernel, interface->stream_count, interface->block_size, about->threads);
    line(&p, "    .shared_bytes = %d, .is_cooperative = %d, .is_optional = %d, .uses_double = %d,",
         p.scratch_bytes > interface->shared_bytes ? p.scratch_bytes : interface->shared_bytes,
         interface->is_cooperative, about->is_optional, interface->uses_double);
    line(&p, "    .uses_long_atomics = %d, .cache = &%s_cache};\n", interface->uses_long_atomics,
         kernel);
    if (about->targets & TARGET_OPENCL && !about->is_optional)
        file->needs |= (interface->uses_double ? SK_NEEDS_DOUBLE : 0) |
                       (interface->uses_long_atomics ? SK_NEEDS_LONG_ATOMICS : 0);
    arena_destroy(arena);
    return kernel;
}

static void print_host_function(HostFile *file, int index)
{
    const Function *function = file->module->functions.items[index];
    Arena *arena = arena_create();
    Text text = {0};
    Printer p = printer_start(arena, &text, file->module, &C_DIALECT, &file->common);
    p.host = file;
    p.function = function;
    count_uses(&p, function->body);
    line(&p, "/* %s%s */", function->entry->body == function ? "" : "The extents of an output of ",
         function->entry->name);
    line(&p, "%sSK_HOST void sk_function_%d(sk_call *call, void *const *arguments)\n{",
         file->module->c_parts ? "" : "static ", index);
    p.indent++;
    print_region(&p, function->body);
    text_format(&file->code, "%s}\n\n", text_string(&text));
    if (file->module->c_parts) {
        separate_host_function(&file->separate, file->module, &file->common.text, index,
                               &file->code);
        file->code = (Text){0};
    }
    text_free(&text);
    arena_destroy(arena);
}

static void move_text(Text *out, Text *text)
{
    text_append(out, text_string(text), text->length);
    text_free(text);
}

int print_c_functions(Text *out, const Module *module)
{
    Arena *arena = arena_create();
    Definitions none = {.names = {.arena = arena}};
    HostFile file = {.arena = arena, .module = module, .common = none, .lanes = {none, none}};
    file.separate.bodies.arena = arena;
    for (int i = 0; i < module->levels.count && !module->c_parts; i++)
        text_format(&file.code, "static SK_HOST sk_function %s;\n\n",
                    host_function_name(arena, module->levels.items[i]->body));
    for (int i = 0; i < module->functions.count; i++)
        print_host_function(&file, i);

    size_t start = out->length;
    text_put(out, OPENING);
    for (int i = 0; i < COUNT_OF(IGNORED_WARNINGS); i++)
        text_format(out, "#pragma GCC diagnostic ignored \"-W%s\"\n", IGNORED_WARNINGS[i]);
    bool is_debugged = module->options->debug && module->options->plain;
    text_format(out, "#pragma GCC push_options\n%s%s",
                is_debugged ? "#pragma GCC optimize(\"O0\")\n" : KERNEL_OPTIONS, EXACT_OPTIONS);
    text_put(out, COMMON);
    move_text(out, &file.common.text);
    for (int i = 0; i < COUNT_OF(file.lanes); i++) {
        if (!file.lanes[i].text.length)
            continue;
        text_format(out, "#ifdef %s\n", ARCHITECTURE_MACROS[i]);
        move_text(out, &file.lanes[i].text);
        text_put(out, "#endif\n\n");
    }
    if (module->c_parts)
        deal_code(&file.separate, module, text_string(out) + start, &file.code);
    move_text(out, &file.code);
    text_put(out, CLOSING);
    arena_destroy(arena);
    return file.needs;
}
