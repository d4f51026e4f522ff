/* Calls, as the ABI has them: each argument is a parameter, and the results share one. A predicate
 * cannot be passed, so a bool goes as a word. */
#include "backends/ptx/writer.h"

static const char *passed_suffix(IrType type)
{
    return type == IR_BOOL ? "b32" : bits_suffix(type);
}

/* With the number of results for `index`, their size. */
static int result_offset(const Subroutine *callee, int index)
{
    int offset = 0;
    for (int i = 0; i < callee->results.count; i++) {
        int size = type_size(callee->results.items[i]) == 8 ? 8 : 4;
        offset = (offset + size - 1) / size * size;
        if (i == index)
            break;
        offset += size;
    }
    return offset;
}

static const char *results_declaration(Writer *w, const Subroutine *callee, const char *name)
{
    if (callee->results.count == 1)
        return arena_format(w->arena, ".param .%s %s", passed_suffix(callee->results.items[0]),
                            name);
    return arena_format(w->arena, ".param .align 8 .b8 %s[%d]", name,
                        (result_offset(callee, callee->results.count) + 7) / 8 * 8);
}

static void send(Writer *w, const Value *value, const char *parameter, int offset)
{
    const char *from = operand(w, value);
    if (value->type == IR_BOOL) {
        const char *word = temporary(w, IR_I32);
        instruction(w, "selp.b32 %s, 1, 0, %s", word, from);
        from = word;
    }
    instruction(w, "st.param.%s [%s+%d], %s", passed_suffix(value->type), parameter, offset, from);
}

static void receive(Writer *w, const Value *value, const char *parameter, int offset)
{
    const char *to = value->type == IR_BOOL ? temporary(w, IR_I32) : operand(w, value);
    instruction(w, "ld.param.%s %s, [%s+%d]", passed_suffix(value->type), to, parameter, offset);
    if (value->type == IR_BOOL)
        instruction(w, "setp.ne.b32 %s, %s, 0", operand(w, value), to);
}

void write_call(Writer *w, const Op *op)
{
    const Subroutine *callee = op->as.call.callee;
    const char *list = "";
    text_format(&w->code, "    { %s;\n", results_declaration(w, callee, "given"));
    for (int i = 0; i < op->operand_count; i++) {
        const char *name = arena_format(w->arena, "sent%d", i);
        instruction(w, ".param .%s %s", passed_suffix(op->operands[i]->type), name);
        send(w, op->operands[i], name, 0);
        list = arena_format(w->arena, "%s%s%s", list, i ? ", " : "", name);
    }
    instruction(w, "call (given), %s, (%s)", callee->name, list);
    for (int i = 0; i < op->result_count; i++)
        receive(w, op->results[i], "given", result_offset(callee, i));
    text_put(&w->code, "    }\n");
}

void write_callee_heading(Writer *w, Text *out)
{
    const Subroutine *callee = w->callee;
    text_format(out, "\n.func (%s) %s(", results_declaration(w, callee, "results"), callee->name);
    for (int i = 0; i < callee->parameters.count; i++)
        text_format(out, "%s\n    .param .%s in%d", i ? "," : "",
                    passed_suffix(callee->parameters.items[i]), i);
    text_put(out, ")\n");
}

void write_argument_or_result(Writer *w, const Op *op)
{
    int index = op->as.argument.parameter;
    if (op->code == OP_ARGUMENT)
        receive(w, op->results[0], arena_format(w->arena, "in%d", index), 0);
    else
        send(w, op->operands[0], "results", result_offset(w->callee, index));
}
