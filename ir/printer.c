/* The IR as text, for --emit=ir, --print-after and tests. Values are numbered in order of
 * appearance, so the text does not depend on what was built and thrown away. */
#include "ir/matrix_units.h"
#include "ir/subroutine.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Text *out;
    const Function *function;
    int *numbers; /* by value id */
    int next_number;
} Printer;

static const char *const TYPE_NAMES[] = {"bool", "i32",    "i64",     "f32",
                                         "f64",  "stream", "pointer", "array"};
static const char *const MEMORY_NAMES[] = {"u8", "i8", "u16", "i16", "i32", "i64", "f32", "f64"};

static void print_value(Printer *p, const Value *value)
{
    if (!is_constant(value)) {
        if (!p->numbers[value->id])
            p->numbers[value->id] = ++p->next_number;
        text_format(p->out, "%%%s%s%d", value->name ? value->name : "", value->name ? "." : "",
                    p->numbers[value->id]);
    } else if (is_float(value->type)) {
        size_t start = p->out->length;
        text_format(p->out, "%.*g", value->type == IR_F32 ? 9 : 17, value->number);
        if (!strpbrk(p->out->bytes + start, ".en"))
            text_put(p->out, ".0");
    } else if (value->type == IR_BOOL) {
        text_put(p->out, value->facts.low ? "true" : "false");
    } else {
        text_format(p->out, "%" PRId64, value->facts.low);
    }
}

static void print_values(Printer *p, const char *before, Value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        text_put(p->out, i ? ", " : before);
        print_value(p, values[i]);
    }
}

static void print_access(Printer *p, const Op *op)
{
    static const char *const ROLES[] = {"", " input", " input", " iterator", " output", " scatter"};
    const Access *access = &op->as.access;
    int axes = AXES;
    while (axes > 0 && is_integer_constant(op->operands[ACCESS_X + axes - 1], 0))
        axes--;
    if (op->code == OP_ATOMIC)
        text_format(p->out, "_%s", OPCODES[access->update].text);
    text_format(p->out, ".%s", MEMORY_NAMES[access->type]);
    print_values(p, " ", op->operands, 1);
    print_values(p, "[", op->operands + ACCESS_X, axes);
    text_put(p->out, axes ? "]" : "");
    print_values(p, " + ", op->operands + ACCESS_OFFSET,
                 !is_integer_constant(op->operands[ACCESS_OFFSET], 0));
    if (access->offset)
        text_format(p->out, " + %d", access->offset);
    print_values(p, " <- ", op->operands + ACCESS_VALUE, op->operand_count - ACCESS_VALUE);
    print_values(p, " if ", op->operands + ACCESS_GUARD,
                 !is_integer_constant(op->operands[ACCESS_GUARD], 1));
    text_put(p->out, ROLES[access->role]);
    if (access->row_alignment)
        text_format(p->out, " align(%d)", access->row_alignment);
    text_put(p->out, access->is_volatile ? " volatile" : "");
}

static void print_attributes(Printer *p, const Op *op)
{
    static const char *const SPACES[] = {"private", "shared", "table"};
    static const char *const STREAM_FACTS[] = {"extent",      "stride", "rank", "alignment",
                                               "is_iterator", "lo",     "step", "origin"};
    static const char *const DEVICE_FACTS[] = {
        "is_cpu", "is_cuda", "has_group_units", "units", "max_threads", "shared_bytes", "simd"};
    static const char *const TARGETS[] = {"",    "cuda",     "opencl",     "gpu",
                                          "cpu", "cuda+cpu", "opencl+cpu", "all"};
    const Attributes *as = &op->as;
    switch (op->code) {
    case OP_ARRAY:
        text_format(p->out, " %s %s[%d]", SPACES[as->array.space], TYPE_NAMES[as->array.type],
                    as->array.count);
        break;
    case OP_ASSUME:
        text_format(p->out, " in %" PRId64 "..%" PRId64, as->facts.low, as->facts.high);
        break;
    case OP_LAUNCH:
        text_format(p->out, " @%s %s threads(%d)", as->launch->name, TARGETS[as->launch->targets],
                    as->launch->threads);
        break;
    case OP_MAP:
    case OP_REDUCE:
    case OP_SCAN: text_format(p->out, " @%s", as->operation.name); break;
    case OP_ARGUMENT:
    case OP_RESULT:
        if (p->function->callee) {
            text_format(p->out, " #%d", as->argument.parameter);
            break;
        }
        text_format(p->out, " %s",
                    p->function->entry->parameters.items[as->argument.parameter].name);
        if (as->argument.offset)
            text_format(p->out, " + %d", as->argument.offset);
        break;
    case OP_QUERY:
        text_format(p->out, " %s.%c", STREAM_FACTS[as->query.fact], "xyzw"[as->query.axis]);
        break;
    case OP_ARRAY_ATOMIC: text_format(p->out, " %s", OPCODES[as->update].text); break;
    case OP_APPLY: text_format(p->out, " @%s #%d", as->call.callee->name, as->call.result); break;
    case OP_CALL: text_format(p->out, " @%s", as->call.callee->name); break;
    case OP_FOR:
    case OP_WHILE: text_put(p->out, as->is_fast ? " fast" : ""); break;
    case OP_MATRIX_PRODUCT:
        text_format(p->out, " %s x %s, %d x %d", MATRIX_FORMATS[as->matrix.unit->rows].name,
                    MATRIX_FORMATS[as->matrix.unit->columns].name, as->matrix.height,
                    as->matrix.width);
        break;
    case OP_COPY_LATER:
    case OP_AWAIT_BATCHES: text_format(p->out, " %d", as->number); break;
    case OP_GET_BLOCKS: text_put(p->out, as->number ? " transposed" : ""); break;
    case OP_INVOKE: text_format(p->out, " @%s", as->level->name); break;
    case OP_TEMPORARY: text_put(p->out, as->stream.is_stored ? " stored" : ""); break;
    case OP_DEVICE: text_format(p->out, " %s", DEVICE_FACTS[as->device]); break;
    case OP_DEBUG_VARIABLE: text_format(p->out, " %s", as->variable.name); break;
    case OP_REQUIRE:
    case OP_PRINT:
    case OP_ASSERT:
        text_put(p->out, " ");
        text_put_c_string(p->out, as->text, strlen(as->text));
        break;
    default: break;
    }
}

static void print_region(Printer *p, const Region *region);

static void print_op(Printer *p, const Op *op)
{
    text_format(p->out, "%*s", 2 * op->parent->depth + 2, "");
    print_values(p, "", op->results, op->result_count);
    text_format(p->out, "%s%s", op->result_count ? " = " : "", OPCODES[op->code].text);
    if (is_access(op))
        print_access(p, op);
    else
        print_values(p, " ", op->operands, op->operand_count);
    print_attributes(p, op);
    if (op->result_count && !op->region_count && (!is_access(op) || op->results[0]->lanes)) {
        text_format(p->out, " : %s", TYPE_NAMES[op->results[0]->type]);
        if (op->results[0]->lanes)
            text_format(p->out, " x %d", op->results[0]->lanes);
    }
    for (int i = 0; i < op->region_count; i++) {
        const Region *region = op->regions[i];
        if (op->code == OP_IF && i == 1 && !region->first && !region->yields.count)
            break;
        text_put(p->out, op->code == OP_IF && i == 1 ? " else" : "");
        print_region(p, region);
    }
    text_put(p->out, "\n");
}

static void print_region(Printer *p, const Region *region)
{
    print_values(p, " (", region->arguments.items, region->arguments.count);
    text_put(p->out, region->arguments.count ? ") {\n" : " {\n");
    REGION_EACH (op, region)
        print_op(p, op);
    if (region->yields.count) {
        text_format(p->out, "%*syield", 2 * region->depth + 2, "");
        print_values(p, " ", region->yields.items, region->yields.count);
        text_put(p->out, "\n");
    }
    text_format(p->out, "%*s}", 2 * region->depth, "");
}

static void print_callees(Text *out, Arena *arena, const Region *region, Map *printed)
{
    Subroutines callees = callees_in(arena, region);
    LIST_EACH (callee, callees) {
        const Function *function = (*callee)->function;
        if (map_get(printed, *callee))
            continue;
        map_set(arena, printed, *callee, *callee);
        text_format(out, "callee %s", (*callee)->name);
        print_region(&(Printer){out, function, NEW_ARRAY(arena, int, function->value_count), 0},
                     function->body);
        text_put(out, "\n\n");
    }
}

void print_module(Text *out, const Module *module)
{
    Arena *arena = arena_create();
    Map printed = {0};
    LIST_EACH (each, module->functions) {
        const Function *function = *each;
        print_callees(out, arena, function->body, &printed);
        const Entry *entry = function->entry;
        Printer p = {out, function, NEW_ARRAY(arena, int, function->value_count), 0};
        const char *kind = entry->is_level ? "level" : "entry";
        text_format(out, "%s %s%s", entry->body == function ? kind : "shape", entry->name,
                    entry->kind == ENTRY_REDUCTION_TO_STREAM ? "_to_stream"
                    : entry->kind == ENTRY_SCAN              ? "_scan"
                                                             : "");
        print_region(&p, function->body);
        text_put(out, "\n\n");
    }
    arena_destroy(arena);
}
