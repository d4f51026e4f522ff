/* Modules, entries and control flow. Regions become branches; a value that a loop carries or an if
 * yields is a register assigned on each path. */
#include "backends/ptx/writer.h"
#include "sk_abi.h"

#include <inttypes.h>
#include <string.h>

static void write_region(Writer *w, const Region *region);

static void write_source_line(Writer *w, Location location)
{
    int line = location_line(location);
    if (!line ||
        (location.file == w->last_location.file && line == location_line(w->last_location)))
        return;
    w->last_location = location;
    size_t length;
    const char *text = location_line_text(location, &length);
    size_t indent = strspn(text, " \t");
    text_format(&w->code, "    // %d: ", line);
    text_put_comment(&w->code, text + indent, length - indent < 160 ? length - indent : 160);
    text_put(&w->code, "\n");
    if (w->module->options->line_info && location.file == w->module->file)
        text_format(&w->code, "    .loc 1 %d %d\n", line, location_column(location));
}

static void move(Writer *w, const Value *to, const char *from)
{
    instruction(w, "mov.%s %s, %s", bits_suffix(to->type), operand(w, to), from);
}

/* Assigns all at once: a source that is also a target is saved first. */
static void assign(Writer *w, Value *const *to, Value *const *from, int count)
{
    const char **sources = NEW_ARRAY(w->arena, const char *, count);
    for (int i = 0; i < count; i++) {
        sources[i] = operand(w, from[i]);
        if (!from[i]->op && from[i]->region == to[i]->region && !to[i]->op) {
            const char *saved = temporary(w, from[i]->type);
            instruction(w, "mov.%s %s, %s", bits_suffix(from[i]->type), saved, sources[i]);
            sources[i] = saved;
        }
    }
    for (int i = 0; i < count; i++)
        move(w, to[i], sources[i]);
}

static void write_if(Writer *w, const Op *op)
{
    bool has_else = op->regions[1]->first || op->result_count;
    const char *end = new_label(w, "end_if"), *otherwise = has_else ? new_label(w, "else") : end;
    instruction(w, "@!%s bra %s", operand(w, op->operands[0]), otherwise);
    for (int i = 0; i <= has_else; i++) {
        if (i) {
            instruction(w, "bra %s", end);
            place_label(w, otherwise);
        }
        write_region(w, op->regions[i]);
        assign(w, op->results, op->regions[i]->yields.items, op->result_count);
    }
    place_label(w, end);
}

static void write_loop(Writer *w, const Op *op)
{
    const Region *body = op->regions[0];
    int first = op->code == OP_FOR;
    Value *const *carried = body->arguments.items + first;
    const char *top = new_label(w, "loop"), *end = new_label(w, "end_loop");
    const char *head = operand(w, body->arguments.items[0]),
               *goes_on = first ? temporary(w, IR_BOOL) : head;
    const char *count = first ? operand(w, op->operands[0]) : NULL;
    assign(w, carried, op->operands + first, op->result_count);
    if (first) {
        instruction(w, "mov.b32 %s, 0", head);
        instruction(w, "setp.ne.u32 %s, %s, %s", goes_on, head, count);
    }
    instruction(w, "@!%s bra %s", goes_on, end);
    place_label(w, top);
    if (first && op->as.unroll == 1)
        instruction(w, ".pragma \"nounroll\"");
    write_region(w, body);
    assign(w, carried, body->yields.items, op->result_count);
    if (first) {
        instruction(w, "add.u32 %s, %s, 1", head, head);
        instruction(w, "setp.ne.u32 %s, %s, %s", goes_on, head, count);
    }
    instruction(w, "@%s bra %s", goes_on, top);
    place_label(w, end);
    for (int i = 0; i < op->result_count; i++)
        map_set(w->arena, &w->registers, op->results[i], (void *)operand(w, carried[i]));
}

static void write_shuffle(Writer *w, const Op *op)
{
    IrType type = op->results[0]->type;
    const char *to = operand(w, op->results[0]), *from = in_register(w, op->operands[0]),
               *lane = operand(w, op->operands[1]);
    if (type_size(type) == 4) {
        instruction(w, "shfl.sync.idx.b32 %s, %s, %s, 31, -1", to, from, lane);
        return;
    }
    const char *low = temporary(w, IR_I32), *high = temporary(w, IR_I32);
    if (type == IR_BOOL)
        instruction(w, "selp.b32 %s, 1, 0, %s", low, from);
    else
        instruction(w, "mov.b64 {%s, %s}, %s", low, high, from);
    instruction(w, "shfl.sync.idx.b32 %s, %s, %s, 31, -1", low, low, lane);
    if (type == IR_BOOL) {
        instruction(w, "setp.ne.b32 %s, %s, 0", to, low);
        return;
    }
    instruction(w, "shfl.sync.idx.b32 %s, %s, %s, 31, -1", high, high, lane);
    instruction(w, "mov.b64 %s, {%s, %s}", to, low, high);
}

static void write_op(Writer *w, const Op *op)
{
    switch (op->code) {
    case OP_IF: write_if(w, op); break;
    case OP_FOR:
    case OP_WHILE: write_loop(w, op); break;
    case OP_LOAD:
    case OP_READ:
    case OP_STORE:
    case OP_ATOMIC: write_access(w, op); break;
    case OP_ARRAY: write_array(w, op); break;
    case OP_GET:
    case OP_SET:
    case OP_ARRAY_ATOMIC: write_array_access(w, op); break;
    case OP_CALL: write_call(w, op); break;
    case OP_ARGUMENT:
    case OP_RESULT: write_argument_or_result(w, op); break;
    case OP_BARRIER: instruction(w, "bar.sync 0"); break;
    case OP_WARP_BARRIER: instruction(w, "bar.warp.sync -1"); break;
    case OP_FENCE: instruction(w, "fence.acq_rel.gpu"); break;
    case OP_SHUFFLE: write_shuffle(w, op); break;
    case OP_MATRIX_PRODUCT: write_matrix_product(w, op); break;
    case OP_GET_BLOCKS: write_get_blocks(w, op); break;
    case OP_COPY_LATER: write_copy_later(w, op); break;
    case OP_END_BATCH: instruction(w, "cp.async.commit_group"); break;
    case OP_AWAIT_BATCHES: instruction(w, "cp.async.wait_group %d", op->as.number); break;
    case OP_SHARED_ADDRESS:
    case OP_SIGNAL:
    case OP_COPY_BOX:
    case OP_SUMS:
    case OP_GROUP_PRODUCT:
    case OP_BEGIN_PRODUCTS:
    case OP_END_PRODUCTS:
    case OP_AWAIT_PRODUCTS:
    case OP_READ_SUMS: write_group_op(w, op); break;
    case OP_BALLOT: {
        const char *vote = operand(w, op->operands[0]);
        instruction(w, "vote.sync.ballot.b32 %s, %s, -1", operand(w, op->results[0]), vote);
        break;
    }
    case OP_SIZE_GROUP:
    case OP_DEBUG_VARIABLE:
    case OP_DEBUG_SET: break;
    default: write_arithmetic(w, op); break;
    }
}

static void write_region(Writer *w, const Region *region)
{
    REGION_EACH (op, region) {
        write_source_line(w, op->location);
        write_op(w, op);
    }
}

static void write_parameter(Writer *w, Text *out, const LaunchArgument *argument, const char *block)
{
    const Value *value = argument->value;
    const char *name = operand(w, value),
               *suffix = value->type == IR_BOOL ? "b32" : bits_suffix(value->type);
    const char *loaded = value->type == IR_BOOL ? temporary(w, IR_I32) : name;
    if (w->interface->boxes.count) {
        instruction(w, "ld.param.%s %s, [in_block+%d]", suffix, loaded, argument->offset);
    } else if (block) {
        instruction(w, "ld.global.nc.%s %s, [%s+%d]", suffix, loaded, block, argument->offset);
    } else {
        text_format(out, "%s\n    .param .%s in_%s", argument->offset ? "," : "", suffix, name + 1);
        instruction(w, "ld.param.%s %s, [in_%s]", suffix, loaded, name + 1);
    }
    if (value->type == IR_BOOL)
        instruction(w, "setp.ne.b32 %s, %s, 0", name, loaded);
    else if (value->type == IR_STREAM)
        instruction(w, "cvta.to.global.u64 %s, %s", name, name);
}

static void write_parameters(Writer *w, Text *out, const LaunchInterface *interface)
{
    const char *block = NULL;
    int size = 0;
    if (interface->boxes.count) {
        text_format(out, "\n    .param .align 64 .b8 in_block[%d]", interface->block_size);
    } else if (SK_CUDA_BLOCK_IS_INDIRECT(interface->block_size)) {
        block = temporary(w, IR_I64);
        text_put(out, "\n    .param .b64 in_block");
        instruction(w, "ld.param.b64 %s, [in_block]", block);
        instruction(w, "cvta.to.global.u64 %s, %s", block, block);
    }
    LIST_EACH (argument, interface->arguments) {
        write_parameter(w, out, argument, block);
        size = argument->offset + (type_size(argument->value->type) == 8 ? 8 : 4);
    }
    /* The driver wants the parameters to be exactly as large as the block. */
    if (!block && !interface->boxes.count && size < interface->block_size)
        text_format(out, "%s\n    .param .b%d padding", size ? "," : "",
                    8 * (interface->block_size - size));
}

static void finish_body(Writer *w, Text *out, const Region *body)
{
    static const char *const TEMPORARIES[] = {"pred %p", "b32 %r", "b64 %rd", "f32 %f", "f64 %fd"};
    write_region(w, body);
    text_put(out, "{\n");
    for (int type = 0; type < COUNT_OF(TEMPORARIES); type++)
        if (w->temporary_counts[type])
            text_format(out, "    .reg .%s<%d>;\n", TEMPORARIES[type], w->temporary_counts[type]);
    text_format(out, "%s\n%s    ret;\n}\n", text_string(&w->declarations), text_string(&w->code));
    text_free(&w->declarations);
    text_free(&w->code);
    arena_destroy(w->arena);
}

static void print_callee(Text *out, const Module *module, const Subroutine *callee)
{
    Writer w = {.arena = arena_create(), .module = module, .callee = callee};
    write_callee_heading(&w, out);
    finish_body(&w, out, callee->function->body);
}

static void print_kernel(Text *out, const Module *module, const Op *op,
                         const LaunchInterface *interface)
{
    const Launch *launch = op->as.launch;
    Writer w = {.arena = arena_create(), .module = module, .interface = interface};
    if (interface->sizing) {
        w.sized_array = arena_format(w.arena, "%s_shared", launch->name);
        text_format(out, "\n.extern .shared .align 1024 .b8 %s[];\n", w.sized_array);
    }
    text_format(out, "\n.visible .entry %s(", launch->name);
    write_parameters(&w, out, interface);
    text_format(out, ")\n.maxntid %d, 1, 1\n", launch->threads);
    if (launch->resident_groups)
        text_format(out, ".minnctapersm %d\n", launch->resident_groups);
    instruction(&w, "mov.u32 %s, %%ctaid.x", operand(&w, op->regions[0]->arguments.items[0]));
    instruction(&w, "mov.u32 %s, %%tid.x", operand(&w, op->regions[0]->arguments.items[1]));
    finish_body(&w, out, op->regions[0]);
}

static void print_table(Text *out, const Op *table)
{
    const Array *array = &table->as.array;
    Arena *arena = arena_create();
    text_format(out, "\n.global .align 16 .b%d %s[%d] = {", 8 * type_size(array->type),
                table_name(arena, table), array->count);
    for (int i = 0; i < array->count; i++) {
        uint64_t bits = type_size(array->type) == 8 ? array->bits[i] : (uint32_t)array->bits[i];
        text_format(out, "%s%s0x%" PRIX64, i ? "," : "", i % 8 ? " " : "\n    ", bits);
    }
    text_put(out, "\n};\n");
    arena_destroy(arena);
}

/* A driver refuses PTX newer than itself, so each target gets the first version that has it. */
static const struct {
    int arch;
    const char *version;
} TARGETS[] = {{70, "6.0"}, {75, "6.3"}, {80, "7.0"}, {86, "7.1"}, {89, "7.8"}, {90, "7.8"}};

static int choose_target(const Module *module, int needed)
{
    int arch = module->options->arch ? module->options->arch : 75, chosen = 0;
    arch = arch > needed ? arch : needed;
    while (chosen + 1 < COUNT_OF(TARGETS) && TARGETS[chosen + 1].arch <= arch)
        chosen++;
    return chosen;
}

int ptx_architecture(const Module *module)
{
    return TARGETS[choose_target(module, 0)].arch;
}

static void print_prelude(Text *out, const Module *module, int needed)
{
    int chosen = choose_target(module, needed);
    bool is_90a = needed == ARCHITECTURE_90A;
    /* sm_75 came before some of its matrix instructions. */
    const char *version = needed && TARGETS[chosen].arch == 75 ? "6.5" : TARGETS[chosen].version;
    text_format(out, ".version %s\n.target sm_%d%s\n.address_size 64\n", is_90a ? "8.4" : version,
                TARGETS[chosen].arch, is_90a ? "a" : "");
    if (module->options->line_info) {
        text_put(out, ".file 1 \"");
        for (const char *c = module->file->path; *c; c++)
            text_append(out, *c >= ' ' && *c <= '~' && *c != '"' && *c != '\\' ? c : "_", 1);
        text_put(out, "\"\n");
    }
}

const DevicePrinter PTX_PRINTER = {TARGET_CUDA, print_prelude, print_table, print_callee,
                                   print_kernel};
