/* A launch as a function for the CPU or an OpenCL kernel: it unpacks the argument block of
 * sk_abi.h, finds its group and thread, and runs the launch's region. */
#include "backends/c/printer.h"
#include "sk_abi.h"

static const char *field_name(Printer *p, const LaunchArgument *argument)
{
    return arena_format(p->arena, "at_%d", argument->offset);
}

void print_block_type(Printer *p, const char *block, const LaunchInterface *interface)
{
    int end = 0;
    line(p, "struct %s {", block);
    for (int i = 0; i < interface->arguments.count; i++) {
        const LaunchArgument *argument = &interface->arguments.items[i];
        IrType type = argument->value->type;
        type = type == IR_STREAM ? IR_I64 : type == IR_BOOL ? IR_I32 : type;
        line(p, "    %s %s;", type_name(p, type, 0), field_name(p, argument));
        end = argument->offset + type_size(type);
    }
    int boxes = interface->boxes.count,
        padding = interface->block_size - boxes * SK_BOXES_BYTES - end;
    if (padding)
        line(p, "    char padding[%d];", padding);
    if (boxes)
        line(p, "    char boxes[%d][SK_BOXES_BYTES];", boxes);
    line(p, "};\n");
}

static void unpack_arguments(Printer *p, const LaunchInterface *interface, const char *block)
{
    for (int i = 0; i < interface->arguments.count; i++) {
        const LaunchArgument *argument = &interface->arguments.items[i];
        const char *field = arena_format(p->arena, "%s%s", block, field_name(p, argument));
        if (argument->value->type != IR_STREAM)
            define(p, argument->value, field);
        else if (p->dialect->where == IN_OPENCL)
            define(p, argument->value, arena_format(p->arena, "buffer%d + %s", i, field));
        else
            line(p, "uintptr_t %s = %s;", name_value(p, argument->value), field);
    }
}

const char *simd_attribute(int simd)
{
    return simd == SK_SIMD_AVX512 ? "SK_AVX512 " : simd == SK_SIMD_AVX2 ? "SK_AVX2 " : "";
}

const char *cpu_kernel_heading(Arena *arena, const char *name, int simd)
{
    return arena_format(
        arena,
        "%svoid %s(const void *sk_block, int32_t sk_first, int32_t sk_end, void *sk_scratch)",
        simd_attribute(simd), name);
}

void print_cpu_body(Printer *p, const char *block, const Op *launch,
                    const LaunchInterface *interface)
{
    const Region *body = launch->regions[0];
    count_uses(p, body);
    line(p, "{");
    p->indent++;
    if (!block)
        print_block_type(p, block = "sk_arguments", interface);
    line(p, "const struct %s *sk_in = sk_block;", block);
    unpack_arguments(p, interface, "sk_in->");
    const char *group = fresh_name(p, "group");
    spell_as(p, body->arguments.items[0], group);
    spell_as(p, body->arguments.items[1], "0u");
    line(p, "for (uint32_t %s = sk_first; %s < (uint32_t)sk_end; %s++) {", group, group, group);
    p->indent++;
    print_region(p, body);
    p->indent -= 2;
    if (p->debug_line.file)
        text_put(p->out, "#line 1 \"<generated>\"\n");
    p->debug_line = (Location){0};
    line(p, "    }\n}");
}

static void print_opencl_heading(Printer *p, const Launch *launch, const LaunchInterface *interface,
                                 const char *block, bool is_indirect)
{
    if (interface->is_cooperative)
        line(p, "__attribute__((reqd_work_group_size(%d, 1, 1)))", launch->threads);
    line(p, "__kernel void %s(", launch->name);
    for (int i = 0; i < interface->stream_count; i++)
        line(p, "    __global char *buffer%d,", i);
    line(p, is_indirect ? "    __global const struct %s *in)\n{" : "    struct %s in)\n{", block);
}

static void print_opencl_position(Printer *p, const Op *launch, bool is_cooperative)
{
    static const char *const NAMES[] = {"group", "thread"};
    static const char *const LOCAL[] = {"get_group_id(0)", "get_local_id(0)"};
    for (int i = 0; i < 2; i++) {
        const Value *value = launch->regions[0]->arguments.items[i];
        if (!is_used(p, value))
            continue;
        spell_as(p, value, NAMES[i]);
        if (is_cooperative)
            line(p, "uint %s = %s;", NAMES[i], LOCAL[i]);
        else
            line(p, "uint %s = get_global_id(0) %c %d;", NAMES[i], "/%"[i],
                 launch -> as.launch->threads);
    }
}

static void write_opencl_kernel(Printer *p, const Op *launch, const LaunchInterface *interface)
{
    const Region *body = launch->regions[0];
    const char *block = arena_format(p->arena, "%s_block", launch->as.launch->name);
    bool is_indirect = SK_OPENCL_BLOCK_IS_INDIRECT(interface->block_size, interface->stream_count);
    count_uses(p, body);
    if (interface->uses_double)
        line(p, "#ifdef cl_khr_fp64");
    print_block_type(p, block, interface);
    print_opencl_heading(p, launch->as.launch, interface, block, is_indirect);
    p->indent++;
    REGION_WALK (op, body)
        if (op->code == OP_ARRAY && op->as.array.space == SPACE_SHARED)
            line(p, "__local %s %s[%d] __attribute__((aligned(16)));",
                 type_name(p, op->as.array.type, 0), name_value(p, op->results[0]),
                 op->as.array.count);
    unpack_arguments(p, interface, is_indirect ? "in->" : "in.");
    print_opencl_position(p, launch, interface->is_cooperative);
    print_region(p, body);
    p->indent--;
    line(p, interface->uses_double ? "}\n#endif\n" : "}\n");
}

static void print_opencl_kernel(Text *out, const Module *module, const Op *launch,
                                const LaunchInterface *interface)
{
    Arena *arena = arena_create();
    Definitions in_prelude = {.names = {.arena = arena}};
    Printer p = printer_start(arena, out, module, &OPENCL_DIALECT, &in_prelude);
    write_opencl_kernel(&p, launch, interface);
    text_free(&in_prelude.text);
    arena_destroy(arena);
}

static void remember(const Module *module, const void *key, Text *text)
{
    map_set(module->arena, &module->kernel_texts[0], key,
            arena_string(module->arena, text_string(text), text->length));
    text_free(text);
}

static void remember_callee(const Module *module, const Subroutine *callee, Definitions *helpers)
{
    if (map_get(&module->kernel_texts[0], callee))
        return;
    Text text = {0};
    Arena *arena = arena_create();
    Printer p = printer_start(arena, &text, module, &OPENCL_DIALECT, helpers);
    text_put(&text, callee->uses_double ? "#ifdef cl_khr_fp64\n" : "");
    print_callee(&p, callee);
    text_put(&text, callee->uses_double ? "#endif\n\n" : "\n");
    remember(module, callee, &text);
    arena_destroy(arena);
}

/* They are found by printing every kernel and callee, which are kept for later. */
static const char *opencl_helpers(const Module *module)
{
    if (map_get(&module->kernel_texts[0], module))
        return map_get(&module->kernel_texts[0], module);
    Arena *arena = arena_create();
    Definitions helpers = {.names = {.arena = arena}};
    for (int i = 0; i < module->functions.count; i++) {
        REGION_WALK (op, module->functions.items[i]->body) {
            if (op->code != OP_LAUNCH || !(op->as.launch->targets & TARGET_OPENCL))
                continue;
            Text kernel = {0};
            Arena *scratch = arena_create();
            LaunchInterface interface = launch_interface(scratch, op);
            Printer p = printer_start(scratch, &kernel, module, &OPENCL_DIALECT, &helpers);
            write_opencl_kernel(&p, op, &interface);
            remember(module, op, &kernel);
            LIST_EACH (callee, interface.callees)
                remember_callee(module, *callee, &helpers);
            arena_destroy(scratch);
        }
    }
    remember(module, module, &helpers.text);
    arena_destroy(arena);
    return map_get(&module->kernel_texts[0], module);
}

static void print_opencl_prelude(Text *out, const Module *module, int needed)
{
    (void)needed;
    text_put(out,
             "#pragma OPENCL FP_CONTRACT OFF\n"
             "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif\n"
             "#ifdef cl_khr_int64_base_atomics\n"
             "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n#endif\n"
             "#ifdef __clang__\n#pragma clang diagnostic ignored \"-Weverything\"\n#endif\n\n");
    text_put(out, opencl_helpers(module));
}

static void print_opencl_table(Text *out, const Op *table)
{
    Arena *arena = arena_create();
    Definitions definition = {.names = {.arena = arena}};
    Printer p = printer_start(arena, out, NULL, &OPENCL_DIALECT, &definition);
    print_table_definition(&p, table);
    text_format(out, table->as.array.type == IR_F64 ? "#ifdef cl_khr_fp64\n%s#endif\n" : "%s",
                text_string(&definition.text));
    text_free(&definition.text);
    arena_destroy(arena);
}

static void print_opencl_callee(Text *out, const Module *module, const Subroutine *callee)
{
    opencl_helpers(module);
    text_put(out, map_get(&module->kernel_texts[0], callee));
}

const DevicePrinter OPENCL_PRINTER = {TARGET_OPENCL, print_opencl_prelude, print_opencl_table,
                                      print_opencl_callee, print_opencl_kernel};
