/* How types, constants and values are spelled. A value gets a variable, named after its hint and
 * numbered so that it can be no keyword or macro, unless it is pure, nameless and used once close
 * by: then its expression stands where it is used. */
#include "backends/c/printer.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_FOLDED = 56, DEEPEST_INDENT = 24 };

const Dialect C_DIALECT = {
    .where = IN_C,
    .types = {"bool", "uint32_t", "uint64_t", "float", "double", "sk_view", "uintptr_t"},
    .signed_types = {"int32_t", "int64_t"},
    .memory_types = {"uint8_t", "int8_t", "sk_any_u16", "sk_any_i16", "sk_any_u32", "sk_any_u64",
                     "sk_any_f32", "sk_any_f64"},
    .suffix_64 = "ll",
    .infinity = "__builtin_inff()",
    .nan = "__builtin_nanf(\"\")",
    .table = "static const",
    .global = "",
    .barrier = "/* A group is one thread, so it needs no barrier. */",
    .fence = "__atomic_thread_fence(__ATOMIC_SEQ_CST);",
};

const Dialect OPENCL_DIALECT = {
    .where = IN_OPENCL,
    .types = {"bool", "uint", "ulong", "float", "double", "__global char *", "__global char *"},
    .signed_types = {"int", "long"},
    .memory_types = {"uchar", "char", "ushort", "short", "uint", "ulong", "float", "double"},
    .suffix_64 = "l",
    .infinity = "INFINITY",
    .nan = "NAN",
    .table = "__constant",
    .global = "__global ",
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    .fence = "mem_fence(CLK_GLOBAL_MEM_FENCE);",
};

typedef struct {
    const char *text;
    int uses;
    bool needs_variable;
} Variable;

Printer printer_start(Arena *arena, Text *out, const Module *module, const Dialect *dialect,
                      Definitions *definitions)
{
    return (Printer){.arena = arena,
                     .out = out,
                     .module = module,
                     .dialect = dialect,
                     .definitions = definitions,
                     .hints = {.arena = arena}};
}

bool is_new_definition(Definitions *definitions, const char *name)
{
    const char *key = intern(&definitions->names, name, strlen(name));
    if (map_get(&definitions->seen, key))
        return false;
    map_set(definitions->names.arena, &definitions->seen, key, definitions);
    return true;
}

static Variable *variable_of(Printer *p, const Value *value)
{
    Variable *variable = map_get(&p->variables, value);
    if (!variable) {
        variable = NEW(p->arena, Variable);
        map_set(p->arena, &p->variables, value, variable);
    }
    return variable;
}

static void count_use(Printer *p, const Value *value, const Region *region, bool may_fold)
{
    if (is_constant(value))
        return;
    Variable *variable = variable_of(p, value);
    variable->uses++;
    variable->needs_variable |= !may_fold || value->region != region || variable->uses > 1;
}

/* A loop reads its count on every turn, and assigns what it yields one variable at a time. The
 * result of an ASSUME is spelled as its operand is. */
void count_uses(Printer *p, const Region *region)
{
    REGION_WALK (op, region) {
        for (int i = 0; i < op->operand_count; i++)
            count_use(p, op->operands[i], op->parent,
                      op->code != OP_ASSUME && (op->code != OP_FOR || i > 0));
        for (int i = 0; i < op->region_count; i++)
            LIST_EACH (yield, op->regions[i]->yields)
                count_use(p, *yield, op->regions[i], !is_loop(op));
    }
}

bool is_used(const Printer *p, const Value *value)
{
    const Variable *variable = map_get(&p->variables, value);
    return variable && variable->uses > 0;
}

void line(Printer *p, const char *format, ...)
{
    if (p->debug_line.file) {
        const char *path = p->debug_line.file->path;
        text_format(p->out, "#line %d ", location_line(p->debug_line));
        text_put_c_string(p->out, path, strlen(path));
        text_put(p->out, "\n");
    }
    for (int i = 0; i < p->indent && i < DEEPEST_INDENT; i++)
        text_put(p->out, "    ");
    va_list arguments;
    va_start(arguments, format);
    text_vformat(p->out, format, arguments);
    va_end(arguments);
    text_put(p->out, "\n");
}

static const char *vector_type(Printer *p, const char *element, char kind, int bytes, int lanes)
{
    const char **known = &p->vector_types[kind == 'f' ? 0 : kind == 'u' ? 1 : 2][bytes == 8];
    if (*known)
        return *known;
    const char *name = *known = arena_format(p->arena, "sk_%c%dx%d", kind, 8 * bytes, lanes);
    if (is_new_definition(p->lane_definitions, name))
        text_format(&p->lane_definitions->text,
                    "typedef %s %s __attribute__((vector_size(%d)));\n\n", element, name,
                    bytes * lanes);
    return name;
}

/* A lane of bools is an int32_t, 0 or -1. */
const char *type_name(Printer *p, IrType type, int lanes)
{
    if (!lanes)
        return p->dialect->types[type];
    if (type == IR_BOOL)
        return signed_type_name(p, IR_I32, lanes);
    return vector_type(p, p->dialect->types[type], is_float(type) ? 'f' : 'u', type_size(type),
                       lanes);
}

const char *signed_type_name(Printer *p, IrType type, int lanes)
{
    bool is_wide = type == IR_I64 || type == IR_F64;
    const char *scalar = p->dialect->signed_types[is_wide];
    return lanes ? vector_type(p, scalar, 'i', is_wide ? 8 : 4, lanes) : scalar;
}

const char *type_of(Printer *p, const Value *value)
{
    return type_name(p, value->type, value->lanes);
}

const char *fresh_name(Printer *p, const char *hint)
{
    hint = p->is_anonymous ? NULL : hint;
    while (hint && *hint && !isalpha((unsigned char)*hint))
        hint++;
    char *stem = arena_format(p->arena, "%.40s", hint && *hint ? hint : "t");
    for (char *c = stem; *c; c++)
        *c = (char)(isalnum((unsigned char)*c) ? tolower((unsigned char)*c) : '_');
    const char *key = intern(&p->hints, stem, strlen(stem));
    int *count = map_get(&p->hint_counts, key);
    if (!count) {
        count = NEW(p->arena, int);
        map_set(p->arena, &p->hint_counts, key, count);
    }
    /* The debugger's variables have the source's own names, which these must not hide. */
    bool is_hidden = p->is_debugged || !strncmp(stem, "sk_", 3);
    return arena_format(p->arena, "%s%s_%d", is_hidden ? "sk_v_" : "", stem, ++*count);
}

void spell_as(Printer *p, const Value *value, const char *text)
{
    variable_of(p, value)->text = text;
}

const char *name_value(Printer *p, const Value *value)
{
    const char *name = fresh_name(p, value->name);
    spell_as(p, value, name);
    return name;
}

/* The fewest digits that read back exactly. */
static const char *float_literal(Printer *p, IrType type, double number)
{
    const char *cast = type == IR_F64 ? "(double)" : "";
    if (!isfinite(number))
        return arena_format(p->arena, "%s%s%s", signbit(number) ? "-" : "", cast,
                            isnan(number) ? p->dialect->nan : p->dialect->infinity);
    if (number != 0 && fabs(number) < 1e6 && number == (int)number)
        return arena_format(p->arena, "%d.0%s", (int)number, type == IR_F32 ? "f" : "");
    const char *digits = "";
    for (int count = type == IR_F32 ? 6 : 15; count <= 17; count++) {
        digits = arena_format(p->arena, "%.*g", count, number);
        if ((type == IR_F32 ? strtof(digits, NULL) : strtod(digits, NULL)) == number)
            break;
    }
    return arena_format(p->arena, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0",
                        type == IR_F32 ? "f" : "");
}

static const char *integer_literal(Printer *p, IrType type, int64_t integer)
{
    const char *suffix = type == IR_I64 ? p->dialect->suffix_64 : "";
    if (type == IR_BOOL)
        return integer ? "true" : "false";
    if (integer > -0x10000 && integer < 0x10000)
        return arena_format(p->arena, "%" PRId64 "u%s", integer, suffix);
    return arena_format(p->arena, "0x%" PRIx64 "u%s",
                        type == IR_I64 ? (uint64_t)integer : (uint32_t)integer, suffix);
}

static const char *literal(Printer *p, const Value *value)
{
    if (is_float(value->type) && isnan(value->number)) {
        IrType type = value->type == IR_F32 ? IR_I32 : IR_I64;
        const char *bits = integer_literal(p, type, (int64_t)constant_bits(value));
        return fill(p, p->dialect->where == IN_C ? "@@bitcast($0)" : "as_$T($0)",
                    (Instance){type, value->type, 0, {bits}, {0}});
    }
    if (is_float(value->type))
        return float_literal(p, value->type, value->number);
    if (value->type == IR_STREAM || value->type == IR_POINTER)
        return value->type == IR_STREAM && p->host ? "(sk_view){0}" : "0";
    return integer_literal(p, value->type, value->facts.low);
}

const char *spelling(Printer *p, const Value *value)
{
    Variable *variable = variable_of(p, value);
    const Op *table = defined_by(value, OP_ARRAY);
    if (!variable->text && is_constant(value))
        variable->text = literal(p, value);
    if (!variable->text && table && table->as.array.space == SPACE_TABLE)
        print_array_op(p, table);
    if (!variable->text)
        internal_error("value %d is printed before it is defined", value->id);
    return variable->text;
}

const char *signed_spelling(Printer *p, const Value *value)
{
    if (!is_integer(value->type))
        return grouped(p, spelling(p, value));
    if (is_constant(value) && value->facts.low > INT32_MIN)
        return arena_format(p->arena, "%" PRId64 "%s", value->facts.low,
                            value->type == IR_I64 ? p->dialect->suffix_64 : "");
    const char *type = signed_type_name(p, value->type, value->lanes);
    return arena_format(p->arena, "(%s)%s", type, grouped(p, spelling(p, value)));
}

const char *lane_spelling(Printer *p, const Value *value, int lanes)
{
    const char *text = spelling(p, value);
    if (value->lanes || !lanes)
        return text;
    return fill(p, "@all($0)", (Instance){value->type, value->type, lanes, {text}, {0}});
}

const char *grouped(Printer *p, const char *expression)
{
    int depth = 0;
    bool is_term = *expression != '-';
    for (const char *c = expression; *c && is_term; c++) {
        depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
        is_term = *c != ' ' || depth > 0;
    }
    return is_term ? expression : arena_format(p->arena, "(%s)", expression);
}

void define(Printer *p, const Value *value, const char *expression)
{
    const char *type = type_of(p, value);
    const char *space = type[strlen(type) - 1] == '*' ? "" : " ";
    line(p, "%s%s%s = %s;", type, space, name_value(p, value), expression);
}

bool try_to_fold(Printer *p, const Op *op, const char *expression)
{
    const Value *value = op->results[0];
    if (variable_of(p, value)->needs_variable || (value->name && !p->is_anonymous) ||
        value->type == IR_STREAM || strlen(expression) > LONGEST_FOLDED)
        return false;
    spell_as(p, value, expression);
    return true;
}

static const char *table_element(Printer *p, IrType type, uint64_t bits)
{
    union {
        uint32_t bits;
        float number;
    } narrow = {(uint32_t)bits};
    union {
        uint64_t bits;
        double number;
    } wide = {bits};
    if (!is_float(type))
        return integer_literal(p, type, type == IR_I64 ? (int64_t)bits : (int32_t)bits);
    double number = type == IR_F32 ? narrow.number : wide.number;
    /* OpenCL drivers define INFINITY and NAN as calls, which cannot initialise a table. */
    if (p->dialect->where == IN_OPENCL && !isfinite(number))
        return isnan(number) ? "0.0f / 0.0f" : number > 0 ? "1.0f / 0.0f" : "-1.0f / 0.0f";
    return float_literal(p, type, number);
}

void print_table_definition(Printer *p, const Op *table)
{
    Text *out = &p->definitions->text;
    const Array *array = &table->as.array;
    int per_line = type_size(array->type) == 8 ? 3 : 6;
    text_format(out, "%s %s %s[%d] __attribute__((aligned(16))) = {", p->dialect->table,
                type_name(p, array->type, 0), table_name(p->arena, table), array->count);
    for (int i = 0; i < array->count; i++)
        text_format(out, "%s%s,", i % per_line ? " " : "\n    ",
                    table_element(p, array->type, array->bits[i]));
    text_put(out, "\n};\n\n");
}
