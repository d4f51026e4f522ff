/* With -g -O0, each variable of the source has a C variable of the same name that is kept up to
 * date for the debugger to read. Nothing computes with it. */
#include "backends/c/printer.h"

#include <string.h>

static const char *scalar_name(const DataType *type)
{
    bool is_wide = type->size / type->count == 8;
    switch (type->scalar) {
    case SCALAR_UCHAR:
    case SCALAR_USHORT:
    case SCALAR_UINT:
    case SCALAR_ULONG: return is_wide ? "unsigned long" : "unsigned";
    case SCALAR_DOUBLE: return "double";
    case SCALAR_FLOAT:
    case SCALAR_HALF:
    case SCALAR_BFLOAT16:
    case SCALAR_FIXED:
    case SCALAR_SHORTFIXED: return "float";
    default: return is_wide ? "long" : "int";
    }
}

static const char *declaration(Printer *p, const DataType *type, const char *name)
{
    if (type->kind == DATA_ARRAY)
        return declaration(p, type->element, arena_format(p->arena, "%s[%d]", name, type->count));
    if (type->kind == DATA_NUMBER && type->count == 1)
        return arena_format(p->arena, "%s %s", scalar_name(type), name);
    if (type->kind == DATA_NUMBER)
        return arena_format(p->arena, "struct { %s %.*s; } %s", scalar_name(type),
                            3 * type->count - 2, "x, y, z, w", name);
    const char *text = "struct {";
    for (int i = 0; i < type->fields.count; i++)
        text = arena_format(p->arena, "%s %s;", text,
                            declaration(p, type->fields.items[i].type, type->fields.items[i].name));
    return arena_format(p->arena, "%s } %s", text, name);
}

static bool is_taken(const Printer *p, const char *name)
{
    static const char *const RESERVED[] = {"int8_t",  "uint8_t",  "int32_t",   "uint32_t",
                                           "int64_t", "uint64_t", "uintptr_t", "asm",
                                           "typeof",  "defined"};
    for (int i = 0; i < COUNT_OF(RESERVED); i++)
        if (!strcmp(name, RESERVED[i]))
            return true;
    for (int i = 0; i < p->debug_names.count; i++)
        if (!strcmp(name, p->debug_names.items[i]))
            return true;
    return !strncmp(name, "sk_", 3) || !strncmp(name, "__", 2);
}

/* Helpers are inlined, so a name may come again while it is in scope: it is then numbered. */
static void declare_variable(Printer *p, const Op *op)
{
    const char *stem = op->as.variable.name, *name = stem;
    bool is_reserved = !strncmp(name, "sk_", 3) || !strncmp(name, "__", 2);
    for (int number = 2; is_taken(p, name); number++)
        name = arena_format(p->arena, "%s%s_%d", is_reserved ? "my_" : "", stem, number);
    LIST_PUSH(p->arena, p->debug_names, name);
    spell_as(p, op->results[0], name);
    line(p, "volatile %s = {0};", declaration(p, op->as.variable.type, name));
}

void print_debug_op(Printer *p, const Op *op)
{
    if (!p->is_debugged)
        return;
    if (op->code == OP_DEBUG_VARIABLE) {
        declare_variable(p, op);
        return;
    }
    const Value *value = op->operands[2];
    MemoryType type = value->type == IR_BOOL ? MEMORY_I32 : memory_type_of(value->type);
    line(p, "*(volatile %s *)((uintptr_t)&%s + %s) = %s;", p->dialect->memory_types[type],
         spelling(p, op->operands[0]), grouped(p, spelling(p, op->operands[1])),
         spelling(p, value));
}

/* A variable may be called `unix` or `linux`, which C compilers define. */
static bool may_be_macro(const Op *op)
{
    if (op->code != OP_DEBUG_VARIABLE)
        return false;
    const char *name = op->as.variable.name;
    return !strcmp(name, "unix") || !strcmp(name, "linux") || (name[0] >= 'A' && name[0] <= 'Z');
}

void hide_debug_macros(Printer *p, const Region *region)
{
    REGION_WALK (op, region)
        if (may_be_macro(op))
            text_format(p->out, "#pragma push_macro(\"%s\")\n#undef %s\n", op->as.variable.name,
                        op->as.variable.name);
}

void restore_debug_macros(Printer *p, const Region *region)
{
    REGION_WALK (op, region)
        if (may_be_macro(op))
            text_format(p->out, "#pragma pop_macro(\"%s\")\n", op->as.variable.name);
}
