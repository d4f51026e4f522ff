/* The ops of host code, as calls of sk_abi.h. A stream is an sk_view held by value, and the
 * function returns once a call has failed. */
#include "backends/c/printer.h"

#include <string.h>

static const char *view(Printer *p, const Value *stream)
{
    return arena_format(p->arena, "&%s", spelling(p, stream));
}

/* `count` operands as an array of `type`, or of views if that is NULL. */
static const char *array_of(Printer *p, const char *type, Value *const *values, int count)
{
    if (!count)
        return "NULL";
    const char *text = arena_format(p->arena, "(const %s[]){", type ? type : "sk_view *const");
    for (int i = 0; i < count; i++)
        text = arena_format(p->arena, "%s%s%s", text,
                            type ? signed_spelling(p, values[i]) : view(p, values[i]),
                            i + 1 < count ? ", " : "}");
    return text;
}

static const char *rank_and_extents(Printer *p, Value *const *values)
{
    const char *rank = signed_spelling(p, values[0]);
    return arena_format(p->arena, "%s, %s", rank, array_of(p, "int32_t", values + 1, AXES));
}

static const char *quoted(Printer *p, const char *string)
{
    Text text = {0};
    text_put_c_string(&text, string, strlen(string));
    const char *literal = arena_string(p->arena, text_string(&text), text.length);
    text_free(&text);
    return literal;
}

static const char *argument_place(Printer *p, const Op *op)
{
    const char *address = arena_format(p->arena, "arguments[%d]", op->as.argument.parameter);
    if (op->as.argument.offset)
        address = arena_format(p->arena, "(char *)%s + %d", address, op->as.argument.offset);
    return memory_at(p, op->as.argument.type, address);
}

static const char *query(Printer *p, const Op *op)
{
    static const char *const FIELDS[] = {[STREAM_EXTENT] = "extent",
                                         [STREAM_STRIDE] = "stride",
                                         [STREAM_RANK] = "rank",
                                         [STREAM_ALIGNMENT] = "alignment",
                                         [STREAM_ITERATOR_LO] = "lo",
                                         [STREAM_ITERATOR_STEP] = "step",
                                         [STREAM_ITERATOR_ORIGIN] = "origin"};
    const char *stream = spelling(p, op->operands[0]);
    StreamFact fact = op->as.query.fact;
    if (fact == STREAM_IS_ITERATOR)
        return arena_format(p->arena, "%s.storage == NULL", stream);
    const char *field =
        arena_format(p->arena, "(%s)%s.%s", type_of(p, op->results[0]), stream, FIELDS[fact]);
    if (fact == STREAM_RANK || fact == STREAM_ALIGNMENT)
        return field;
    return arena_format(p->arena, "%s[%d]", field, op->as.query.axis);
}

const char *host_expression(Printer *p, const Op *op)
{
    static const char *const FACTS[] = {
        "is_cpu", "is_cuda", "has_group_units", "units", "max_threads", "shared_bytes", "simd"};
    const Value *result = op->results[0];
    switch (op->code) {
    case OP_ARGUMENT:
        if (result->type == IR_STREAM)
            return arena_format(p->arena, "*(const sk_view *)arguments[%d]",
                                op->as.argument.parameter);
        if (memory_size(op->as.argument.type) < 4)
            return arena_format(p->arena, "(%s)%s", type_of(p, result), argument_place(p, op));
        return argument_place(p, op);
    case OP_QUERY: return query(p, op);
    case OP_DEVICE:
        return arena_format(p->arena, "%scall->device.%s",
                            result->type == IR_BOOL ? "" : "(uint32_t)", FACTS[op->as.device]);
    case OP_OVERLAPS:
        return arena_format(p->arena, "sk_views_overlap(&%s, &%s)", spelling(p, op->operands[0]),
                            spelling(p, op->operands[1]));
    default: return NULL;
    }
}

/* `arguments` is empty or starts with a comma. */
static void print_call(Printer *p, const Op *op, const char *function, const char *arguments)
{
    const char *call = arena_format(p->arena, "sk_call_%s(call%s)", function, arguments);
    if (op->result_count && is_used(p, op->results[0]))
        define(p, op->results[0], call);
    else
        line(p, "%s;", call);
    /* After a failure every call does nothing, so only what could loop or mislead must stop. */
    if ((op->code != OP_LAUNCH && op->code != OP_RELEASE) || is_in_loop(op))
        line(p, "if (call->status) return;");
}

#define CALL(function, format, ...)                                                                \
    print_call(p, op, function, arena_format(p->arena, ", " format, __VA_ARGS__))

static void print_launch(Printer *p, const Op *op)
{
    LaunchInterface interface = launch_interface(p->arena, op);
    const char *kernel = define_kernel(p->host, op, &interface);
    Value **streams = NEW_ARRAY(p->arena, Value *, interface.stream_count);
    Text fields = {0};
    for (int i = 0; i < interface.arguments.count; i++) {
        Value *value = interface.arguments.items[i].value;
        if (i < interface.stream_count)
            streams[i] = value;
        else
            text_format(&fields, "%s.at_%d = %s", fields.length ? ", " : "",
                        interface.arguments.items[i].offset, spelling(p, value));
    }
    const char *block = fresh_name(p, "block");
    line(p, "struct %s_block %s = {%s};", kernel, block,
         fields.length ? text_string(&fields) : "0");
    text_free(&fields);
    LIST_EACH (box, interface.boxes)
        line(p, "sk_call_describe_boxes(call, %s, %d, %d, %s.boxes[%d]);",
             view(p, (*box)->operands[0]), (*box)->as.box.bytes, (*box)->as.box.lines, block,
             (int)(box - interface.boxes.items));
    const char *arguments =
        arena_format(p->arena, "&%s, %s, %s, %s, &%s", kernel, signed_spelling(p, op->operands[0]),
                     signed_spelling(p, op->operands[1]),
                     array_of(p, NULL, streams, interface.stream_count), block);
    const Op *sizing = interface.sizing;
    if (sizing)
        CALL("launch_sized", "%s, %s, %s", arguments, signed_spelling(p, sizing->operands[0]),
             signed_spelling(p, sizing->operands[1]));
    else
        CALL("launch", "%s", arguments);
}

static void print_require(Printer *p, const Op *op)
{
    const char *arguments = quoted(p, op->as.text);
    for (int i = 1; i < op->operand_count; i++) {
        const Value *value = op->operands[i];
        const char *prefix = value->type == IR_STREAM ? "&"
                             : value->type == IR_I64  ? "(long long)"
                                                      : "(int)";
        arguments =
            arena_format(p->arena, "%s, %s%s", arguments, prefix, grouped(p, spelling(p, value)));
    }
    line(p, "if (!%s) {", grouped(p, spelling(p, op->operands[0])));
    line(p, "    sk_call_refuse(call, %s);", arguments);
    line(p, "    return;");
    line(p, "}");
}

static void print_read(Printer *p, const Op *op)
{
    const Access *access = &op->as.access;
    const char *bytes = fresh_name(p, "fetched");
    line(p, "%s %s[%d] = {0};", p->dialect->memory_types[access->type], bytes, op->result_count);
    if (!is_integer_constant(op->operands[ACCESS_GUARD], 1))
        line(p, "if (%s)", spelling(p, op->operands[ACCESS_GUARD]));
    line(p, "sk_call_fetch(call, %s, %d + %s, sizeof %s, %s);",
         view(p, op->operands[ACCESS_STREAM]), access->offset,
         signed_spelling(p, op->operands[ACCESS_OFFSET]), bytes, bytes);
    line(p, "if (call->status) return;");
    for (int i = 0; i < op->result_count; i++)
        define(p, op->results[i], arena_format(p->arena, "%s[%d]", bytes, i));
}

const char *host_function_name(Arena *arena, const Function *function)
{
    int index = 0;
    while (function->module->functions.items[index] != function)
        index++;
    return arena_format(arena, "sk_function_%d", index);
}

static void print_invoke(Printer *p, const Op *op)
{
    Text places = {0};
    for (int i = 0; i < op->operand_count; i++) {
        const Value *operand = op->operands[i];
        if (operand->type == IR_STREAM)
            text_format(&places, "(void *)%s, ", view(p, operand));
        else
            text_format(&places, "&(%s){%s}, ", type_of(p, operand), spelling(p, operand));
    }
    for (int i = 0; i < op->result_count; i++) {
        const char *name = name_value(p, op->results[i]);
        line(p, "%s %s;", type_of(p, op->results[i]), name);
        text_format(&places, "&%s, ", name);
    }
    line(p, "%s(call, (void *const[]){%sNULL});", host_function_name(p->arena, op->as.level->body),
         text_string(&places));
    line(p, "if (call->status) return;");
    text_free(&places);
}

void print_host_op(Printer *p, const Op *op)
{
    Value *const *operands = op->operands;
    switch (op->code) {
    case OP_LAUNCH: print_launch(p, op); break;
    case OP_REQUIRE: print_require(p, op); break;
    case OP_LOAD:
    case OP_READ: print_read(p, op); break;
    case OP_INVOKE: print_invoke(p, op); break;
    case OP_RESULT:
        if (operands[0]->type == IR_STREAM && p->function->entry->is_level)
            line(p, "*(sk_view *)arguments[%d] = %s;", op->as.argument.parameter,
                 spelling(p, operands[0]));
        else if (operands[0]->type == IR_STREAM)
            CALL("adopt", "%d, %s", op->as.argument.parameter, view(p, operands[0]));
        else
            line(p, "%s = %s;", argument_place(p, op), spelling(p, operands[0]));
        break;
    case OP_STATE_SHAPE:
        for (int i = 0; i <= AXES; i++)
            line(p, "((int32_t *)arguments[%d])[%d] = %s;", p->function->entry->parameters.count, i,
                 signed_spelling(p, operands[i]));
        break;
    case OP_TEMPORARY:
        CALL("temporary", "%s, %d", rank_and_extents(p, operands), op->as.stream.element_size);
        break;
    case OP_ITERATOR:
        CALL("iterator", "%s, %d, %s, %s", rank_and_extents(p, operands),
             op->as.stream.element_size, array_of(p, "float", operands + 1 + AXES, AXES),
             array_of(p, "float", operands + 1 + AXES + AXES, AXES));
        break;
    case OP_DOMAIN:
        CALL("domain", "%s, %s, %s", view(p, operands[0]),
             array_of(p, "int32_t", operands + 1, AXES),
             array_of(p, "int32_t", operands + 1 + AXES, AXES));
        break;
    case OP_TRANSPOSE:
        CALL("transpose", "%s, %s", view(p, operands[0]), rank_and_extents(p, operands + 1));
        break;
    case OP_RESHAPE:
        CALL("reshape", "%s, %s, %s", view(p, operands[0]), rank_and_extents(p, operands + 1),
             quoted(p, op->as.text ? op->as.text : ""));
        break;
    case OP_SNAPSHOT:
        CALL("snapshot", "%s, %d, %s", view(p, operands[0]), op->operand_count - 1,
             array_of(p, NULL, operands + 1, op->operand_count - 1));
        break;
    case OP_UPLOAD:
        CALL("upload", "%s, %d, %d", spelling(p, operands[0]), operands[0]->op->as.array.count,
             type_size(operands[0]->op->as.array.type));
        break;
    case OP_RELEASE: CALL("release", "%s", view(p, operands[0])); break;
    case OP_COPY: CALL("copy", "%s, %s", view(p, operands[0]), view(p, operands[1])); break;
    case OP_OPEN_LOG: print_call(p, op, "open_log", ""); break;
    case OP_CLOSE_LOG:
        CALL("close_log", "%s, %s", view(p, operands[0]), quoted(p, op->as.text));
        break;
    default: internal_error("%s reached the printer of host code", OPCODES[op->code].text);
    }
}
