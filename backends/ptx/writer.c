#include "backends/ptx/writer.h"

#include <inttypes.h>

void instruction(Writer *w, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_put(&w->code, "    ");
    text_vformat(&w->code, format, arguments);
    text_put(&w->code, ";\n");
    va_end(arguments);
}

const char *bits_suffix(IrType type)
{
    static const char *const SUFFIXES[] = {"pred", "b32", "b64", "f32", "f64", "b64", "b64", "b64"};
    return SUFFIXES[type];
}

const char *signed_suffix(IrType type)
{
    return type == IR_I32 ? "s32" : type == IR_I64 ? "s64" : bits_suffix(type);
}

const char *unsigned_suffix(IrType type)
{
    return type == IR_I32 ? "u32" : type == IR_I64 ? "u64" : bits_suffix(type);
}

const char *temporary(Writer *w, IrType type)
{
    static const char *const PREFIXES[] = {"p", "r", "rd", "f", "fd"};
    type = type > IR_F64 ? IR_I64 : type;
    return arena_format(w->arena, "%%%s%d", PREFIXES[type], w->temporary_counts[type]++);
}

static const char *immediate(Writer *w, const Value *value)
{
    if (value->type == IR_F32)
        return arena_format(w->arena, "0f%08" PRIX64, constant_bits(value));
    if (value->type == IR_F64)
        return arena_format(w->arena, "0d%016" PRIX64, constant_bits(value));
    if (value->facts.low == INT64_MIN)
        return "0x8000000000000000";
    return arena_format(w->arena, "%" PRId64, value->facts.low);
}

const char *in_register(Writer *w, const Value *value)
{
    if (!is_constant(value))
        return operand(w, value);
    const char *name = temporary(w, value->type);
    instruction(w, "mov.%s %s, %s", bits_suffix(value->type), name, immediate(w, value));
    return name;
}

static bool is_plain_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if (*c != '_' && !(*c >= '0' && *c <= '9') && !((*c | ' ') >= 'a' && (*c | ' ') <= 'z'))
            return false;
    return *name != '\0';
}

const char *operand(Writer *w, const Value *value)
{
    if (is_constant(value))
        return value->type == IR_BOOL ? in_register(w, value) : immediate(w, value);
    const char *name = map_get(&w->registers, value);
    if (name)
        return name;
    /* The $ keeps a user's name apart from temporaries and PTX's special registers. */
    if (value->name && is_plain_name(value->name)) {
        name = arena_format(w->arena, "%%%.40s$%d", value->name, w->named_count++);
        text_format(&w->declarations, "    .reg .%s %s;\n", bits_suffix(value->type), name);
    } else {
        name = temporary(w, value->type);
    }
    map_set(w->arena, &w->registers, value, (void *)name);
    return name;
}

const char *new_label(Writer *w, const char *purpose)
{
    return arena_format(w->arena, "$%s_%d", purpose, w->label_count++);
}

void place_label(Writer *w, const char *label)
{
    text_format(&w->code, "%s:\n", label);
}
