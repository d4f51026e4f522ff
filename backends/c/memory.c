/* Accesses to streams and arrays. On the CPU an address is an integer, read through types that may
 * alias anything and need no alignment. In OpenCL several values side by side are one vector. */
#include "backends/c/printer.h"

#include <stdlib.h>

enum { CACHE_LINE = 64 };

static bool is_opencl(const Printer *p)
{
    return p->dialect->where == IN_OPENCL;
}

const char *offset_address(Printer *p, const Value *pointer, int offset)
{
    const char *text = spelling(p, pointer);
    if (!offset)
        return text;
    return arena_format(p->arena, "%s %c %d",
                        defined_by(pointer, OP_ADVANCE) ? text : grouped(p, text),
                        offset < 0 ? '-' : '+', abs(offset));
}

const char *memory_at(Printer *p, MemoryType type, const char *address)
{
    return arena_format(p->arena, "*(%s%s *)%s", p->dialect->global, p->dialect->memory_types[type],
                        grouped(p, address));
}

static const char *guard_of(Printer *p, const Op *op)
{
    const Value *guard = op->operands[ACCESS_GUARD];
    return is_integer_constant(guard, 1) ? NULL : spelling(p, guard);
}

/* `count` values from the one numbered `first`, as something to read or assign. */
static const char *accessed(Printer *p, const Op *op, int first, int count)
{
    const Access *access = &op->as.access;
    const char *address = offset_address(p, op->operands[ACCESS_STREAM],
                                         access->offset + first * memory_size(access->type));
    return arena_format(p->arena, "*(%s%s%s%.0d *)%s", access->is_volatile ? "volatile " : "",
                        p->dialect->global, p->dialect->memory_types[access->type],
                        count > 1 ? count : 0, grouped(p, address));
}

static const char *guarded(Printer *p, const char *guard, const char *expression)
{
    return guard ? arena_format(p->arena, "%s ? %s : 0", grouped(p, guard), expression)
                 : expression;
}

static void define_components(Printer *p, const Op *op, const char *element, const char *vector)
{
    const char *name = fresh_name(p, "wide");
    line(p, "%s%d %s = %s;", element, op->result_count, name, vector);
    for (int i = 0; i < op->result_count; i++)
        if (is_used(p, op->results[i]))
            define(p, op->results[i], arena_format(p->arena, "%s.s%x", name, i));
}

static const char *vector_literal(Printer *p, const char *element, Value *const *values, int count,
                                  bool narrows)
{
    const char *text = arena_format(p->arena, "(%s%d)(", element, count);
    const char *cast = narrows ? arena_format(p->arena, "(%s)", element) : "";
    for (int i = 0; i < count; i++) {
        const char *value = spelling(p, values[i]);
        text = arena_format(p->arena, "%s%s%s%s", text, cast, narrows ? grouped(p, value) : value,
                            i + 1 < count ? ", " : ")");
    }
    return text;
}

static void print_load(Printer *p, const Op *op)
{
    const char *guard = guard_of(p, op);
    int count = op->result_count;
    if (count == 1 || !is_opencl(p)) {
        for (int i = 0; i < count; i++)
            define(p, op->results[i], guarded(p, guard, accessed(p, op, i, 1)));
        return;
    }
    const char *element = p->dialect->memory_types[op->as.access.type];
    const char *vector = accessed(p, op, 0, count);
    if (guard)
        vector = arena_format(p->arena, "%s ? %s : (%s%d)(0)", grouped(p, guard), vector, element,
                              count);
    define_components(p, op, element, vector);
}

static void print_assignment(Printer *p, const char *guard, const char *target, const char *value)
{
    if (guard)
        line(p, "if (%s)", guard);
    line(p, "%s%s = %s;", guard ? "    " : "", target, value);
}

static void print_store(Printer *p, const Op *op)
{
    const char *guard = guard_of(p, op);
    Value *const *values = op->operands + ACCESS_VALUE;
    int count = op->operand_count - ACCESS_VALUE;
    MemoryType type = op->as.access.type;
    if (count > 1 && is_opencl(p)) {
        const char *vector =
            vector_literal(p, p->dialect->memory_types[type], values, count, memory_size(type) < 4);
        print_assignment(p, guard, accessed(p, op, 0, count), vector);
        return;
    }
    for (int i = 0; i < count; i++)
        print_assignment(p, guard, accessed(p, op, i, 1), spelling(p, values[i]));
}

static void print_atomic(Printer *p, const Op *op, const char *address, const char *guard)
{
    const Value *old = op->results[0];
    const char *call = atomic_call(p, op, address);
    if (is_used(p, old)) {
        define(p, old, guarded(p, guard, call));
        return;
    }
    if (guard)
        line(p, "if (%s)", guard);
    line(p, "%s(void)%s;", guard ? "    " : "", call);
}

void print_access(Printer *p, const Op *op)
{
    if (op->code == OP_STORE)
        print_store(p, op);
    else if (op->code == OP_ATOMIC)
        print_atomic(p, op, offset_address(p, op->operands[ACCESS_STREAM], op->as.access.offset),
                     guard_of(p, op));
    else
        print_load(p, op);
}

/* OpenCL's tables and shared arrays are declared elsewhere: in the program, and first in a kernel.
 */
static void declare_array(Printer *p, const Op *op)
{
    const Array *array = &op->as.array;
    const char *type = type_name(p, array->type, 0);
    if (array->space == SPACE_TABLE) {
        const char *name = table_name(p->arena, op);
        if (!is_opencl(p) && is_new_definition(p->definitions, name))
            print_table_definition(p, op);
        spell_as(p, op->results[0], name);
    } else if (array->space == SPACE_PRIVATE) {
        line(p, "%s %s[%d]%s;", type, name_value(p, op->results[0]),
             array->count ? array->count : 1, array->is_zeroed ? " = {0}" : "");
    } else if (!is_opencl(p)) {
        line(p, "%s *%s = (%s *)((char *)sk_scratch + %d);", type, name_value(p, op->results[0]),
             type, p->scratch_bytes);
        p->scratch_bytes += (array->count * type_size(array->type) + CACHE_LINE - 1) & -CACHE_LINE;
    }
}

static const char *array_element(Printer *p, const Op *op, int offset)
{
    const char *array = spelling(p, op->operands[0]);
    const char *index = spelling(p, op->operands[1]);
    return offset ? arena_format(p->arena, "%s[%s + %d]", array, grouped(p, index), offset)
                  : arena_format(p->arena, "%s[%s]", array, index);
}

void print_array_op(Printer *p, const Op *op)
{
    if (op->code == OP_ARRAY) {
        declare_array(p, op);
        return;
    }
    if (op->code == OP_ARRAY_ATOMIC) {
        print_atomic(p, op, arena_format(p->arena, "(__local char *)&%s", array_element(p, op, 0)),
                     NULL);
        return;
    }
    const Array *array = &op->operands[0]->op->as.array;
    int count = op->code == OP_GET ? op->result_count : op->operand_count - 2;
    if (count > 1 && is_opencl(p) && array->space == SPACE_SHARED && array->type != IR_BOOL) {
        const char *element = type_name(p, array->type, 0);
        const char *vector =
            arena_format(p->arena, "*(__local %s%d *)&%s", element, count, array_element(p, op, 0));
        if (op->code == OP_GET)
            define_components(p, op, element, vector);
        else
            line(p, "%s = %s;", vector, vector_literal(p, element, op->operands + 2, count, false));
        return;
    }
    for (int i = 0; i < count; i++) {
        if (op->code == OP_GET)
            define(p, op->results[i], array_element(p, op, i));
        else
            line(p, "%s = %s;", array_element(p, op, i), spelling(p, op->operands[2 + i]));
    }
}
