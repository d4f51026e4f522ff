/* The ops of lane_opcodes.def, which move SIMD values between lanes and memory. */
#include "backends/c/printer.h"

static const char *lane_list(Printer *p, int lanes, const char *indices)
{
    const char *text = "";
    for (int i = 0; i < lanes; i++)
        text = arena_format(p->arena, "%s%s%d", text, i ? ", " : "", indices ? indices[i] : i);
    return text;
}

const char *permutation(Printer *p, const Op *op)
{
    const Value *result = op->results[0];
    const char *first = lane_spelling(p, op->operands[0], result->lanes);
    const char *second = lane_spelling(p, op->operands[1], result->lanes);
    return arena_format(p->arena, "SK_PERMUTE(%s, %s, %s, %s)",
                        signed_type_name(p, result->type, result->lanes), first, second,
                        lane_list(p, result->lanes, op->as.bytes));
}

static const char *gather_of_all(Printer *p, const char *element, int lanes)
{
    const char *text = "";
    for (int i = 0; i < lanes; i++)
        text = arena_format(p->arena, "%s%s*(%s *)(p + (int32_t)at[%d])", text,
                            i ? ",\n                " : "", element, i);
    return arena_format(p->arena, "if (is_full)\n    return ($A){%s};\n", text);
}

/* Helpers for bytes and shorts take the type as a name and are made on the spot. */
static const char *narrow_helper(Printer *p, const Op *op, Instance instance)
{
    static const char *const NAMES[] = {"u8", "i8", "u16", "i16"};
    static const char *const PARAMETERS[] = {"uintptr_t p, $M mask", "uintptr_t p, $M mask, $A a",
                                             "uintptr_t p, $M mask, $I at, bool is_full",
                                             "uintptr_t p, $M mask, $I at, $A a"};
    bool stores = !op->result_count, is_indexed = op->code == OP_GATHER || op->code == OP_SCATTER;
    MemoryType type = op->as.access.type;
    const char *element = p->dialect->memory_types[type];
    const char *whole = is_indexed && !stores ? gather_of_all(p, element, instance.lanes) : "";
    const char *place = is_indexed ? arena_format(p->arena, "*(%s *)(p + (int32_t)at[i])", element)
                                   : arena_format(p->arena, "((%s *)p)[i]", element);
    Helper helper = {.result = stores ? "void" : "$A",
                     .parameters = PARAMETERS[stores + 2 * is_indexed]};
    helper.name = arena_format(p->arena, "%s_%s", OPCODES[op->code].text, NAMES[type]);
    helper.body = arena_format(
        p->arena, "%s%sfor (int i = 0; i < $N; i++)\n    if (mask[i])\n        %s = %s;%s", whole,
        stores ? "" : "$A a = {0};\n", stores ? place : "a[i]", stores ? "a[i]" : place,
        stores ? "" : "\nreturn a;");
    return define_helper(p, &helper, instance);
}

static const char *memory_helper(Printer *p, const Op *op, Instance instance, bool is_masked)
{
    if (memory_size(op->as.access.type) < 4)
        return narrow_helper(p, op, instance);
    switch (op->code) {
    case OP_LOAD_LANES: return fill(p, is_masked ? "@load_some" : "@load", instance);
    case OP_STORE_LANES: return fill(p, is_masked ? "@store_some" : "@store", instance);
    case OP_STREAM_LANES: return fill(p, "@stream", instance);
    case OP_GATHER: return fill(p, is_masked ? "@gather_some" : "@gather", instance);
    default: return fill(p, "@scatter", instance);
    }
}

static void print_lane_access(Printer *p, const Op *op)
{
    const Value *value = op->result_count ? op->results[0] : op->operands[op->operand_count - 1];
    Instance instance = {.from = value->type, .to = value->type, .lanes = value->lanes};
    bool has_mask = op->code != OP_STREAM_LANES;
    bool is_masked = has_mask && (!is_integer_constant(op->operands[1], 1) ||
                                  op->code == OP_SCATTER || memory_size(op->as.access.type) < 4);
    const char *call = memory_helper(p, op, instance, is_masked);
    call = arena_format(p->arena, "%s(%s", call,
                        offset_address(p, op->operands[0], op->as.access.offset));
    for (int i = 1 + (has_mask && !is_masked); i < op->operand_count; i++)
        call = arena_format(p->arena, "%s, %s", call,
                            lane_spelling(p, op->operands[i], instance.lanes));
    if (op->code == OP_GATHER && memory_size(op->as.access.type) < 4)
        call = arena_format(p->arena, "%s, %d", call, is_integer_constant(op->operands[1], 1));
    if (op->result_count)
        define(p, value, arena_format(p->arena, "%s)", call));
    else
        line(p, "%s);", call);
}

static const char *lane_expression(Printer *p, const Op *op)
{
    const Value *result = op->results[0];
    if (op->code == OP_LANE_INDEX)
        return arena_format(p->arena, "{%s}", lane_list(p, result->lanes, NULL));
    const Value *operand = op->operands[0];
    const char *text = spelling(p, operand);
    switch (op->code) {
    case OP_SPLAT: return lane_spelling(p, operand, result->lanes);
    case OP_ARRAY_ADDRESS: return arena_format(p->arena, "(uintptr_t)%s", text);
    case OP_ANY:
        if (!operand->lanes)
            return text;
        return fill(p, "@any($0)", (Instance){IR_BOOL, IR_BOOL, operand->lanes, {text}, {0}});
    case OP_EXTRACT:
        if (!operand->lanes)
            return text;
        return arena_format(p->arena, *text == '(' ? "(%s)[%s]" : "%s[%s]", grouped(p, text),
                            spelling(p, op->operands[1]));
    default: internal_error("%s reached a kernel's C code", OPCODES[op->code].text);
    }
}

void print_lane_op(Printer *p, const Op *op)
{
    switch (op->code) {
    case OP_LOAD_LANES:
    case OP_STORE_LANES:
    case OP_STREAM_LANES:
    case OP_GATHER:
    case OP_SCATTER: print_lane_access(p, op); break;
    case OP_LOAD_BLOCKS:
    case OP_STORE_BLOCKS: print_blocks_access(p, op); break;
    case OP_GATHER_PAIRS: print_gather_of_pairs(p, op); break;
    case OP_PREFETCH:
        line(p, "__builtin_prefetch((const void *)(%s));",
             offset_address(p, op->operands[0], op->as.access.offset));
        break;
    default:
        if (op->result_count != 1)
            internal_error("%s reached a kernel's C code", OPCODES[op->code].text);
        define(p, op->results[0], lane_expression(p, op));
    }
}
