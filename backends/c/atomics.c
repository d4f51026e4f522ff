/* Atomic updates: a built-in function where C or OpenCL has one, and otherwise a helper that loops
 * on an exchange. An update that would change nothing writes nothing, so extremes seldom contend.
 */
#include "backends/c/printer.h"

static const char *const MEMORY_NAMES[] = {"u8_", "i8_", "u16_", "i16_", "", "", "", ""};

/* `old` is a template. Gives it updated by `a`. */
static const char *updated(Printer *p, Opcode update, IrType type, const char *old)
{
    old = fill(p, old, (Instance){.from = type});
    Instance instance = {type, type, 0, {old, "a"}, {old, "a"}};
    for (int i = 0; i < 2 && is_integer(type); i++)
        instance.signed_operands[i] = fill(p, i ? "($S)$1" : "($S)$0", instance);
    return scalar_expression(p, update, instance);
}

/* For a type that may be unaligned, Clang would call libatomic. */
static const char *c_exchange_loop(Printer *p, Opcode update, MemoryType type)
{
    const char *element = p->dialect->memory_types[type];
    return arena_format(p->arena,
                        "typedef %s Cell __attribute__((aligned(%d)));\n"
                        "Cell *place = (void *)address, old, next;\n"
                        "__atomic_load(place, &old, __ATOMIC_RELAXED);\n"
                        "do\n    next = %s;\n"
                        "while (__builtin_memcmp(&next, &old, sizeof old) &&\n"
                        "       !__atomic_compare_exchange(place, &old, &next, true, "
                        "__ATOMIC_RELAXED, __ATOMIC_RELAXED));\nreturn old;",
                        element, memory_size(type),
                        updated(p, update, memory_value_type(type), "old"));
}

/* It starts from a guess, since a plain read would race. */
static const char *opencl_exchange_loop(Printer *p, Opcode update, MemoryType type,
                                        const char *space)
{
    bool is_narrow = memory_size(type) < 4;
    const char *start = "volatile %s $U *word = (volatile %s $U *)address;\n", *old = "as_$A(seen)";
    if (is_narrow) {
        start = "uint byte = (size_t)address & 3, shift = 8 * byte;\n"
                "volatile %s uint *word = (volatile %s uint *)(address - byte);\n";
        old = arena_format(p->arena, "(uint)(%s)(seen >> shift)", p->dialect->memory_types[type]);
    }
    const char *next = updated(p, update, memory_value_type(type), old);
    next = is_narrow ? arena_format(p->arena, "seen ^ ((seen ^ %s << shift) & %#xu << shift)",
                                    grouped(p, next), (1 << 8 * memory_size(type)) - 1)
                     : arena_format(p->arena, "as_$U(%s)", next);
    return arena_format(p->arena,
                        "%s$U seen = 0, expected, next = %s;\n"
                        "do {\n    expected = seen;\n    seen = %s(word, expected, next);\n"
                        "    next = %s;\n} while (seen != expected && next != seen);\nreturn %s;",
                        arena_format(p->arena, start, space, space), next,
                        memory_size(type) == 8 ? "atom_cmpxchg" : "atomic_cmpxchg", next, old);
}

/* A template that updates the address $0 by $1. `space` is OpenCL's. */
static const char *atomic_form(Printer *p, Opcode update, MemoryType type, const char *space)
{
    const char *name = OPCODES[update].text;
    bool is_signed = update == OP_MIN || update == OP_MAX;
    bool is_unsigned = update == OP_UMIN || update == OP_UMAX;
    bool is_opencl = p->dialect->where == IN_OPENCL;
    IrType value_type = memory_value_type(type);
    if (!is_opencl && is_integer(value_type) && !is_signed && !is_unsigned)
        return arena_format(p->arena, "__atomic_fetch_%s((%sint%d_t *)$0, $1, __ATOMIC_RELAXED)",
                            name, type == MEMORY_I8 || type == MEMORY_I16 ? "" : "u",
                            8 * memory_size(type));
    if (is_opencl && type == MEMORY_I32)
        return arena_format(p->arena, "atomic_%s((volatile %s %s *)$0, %s$1)", name + is_unsigned,
                            space, is_signed ? "int" : "uint", is_signed ? "(int)" : "");
    if (is_opencl && type == MEMORY_I64 && update == OP_ADD)
        return "atom_add((volatile __global ulong *)$0, $1)";
    Helper helper = {.result = "$A"};
    helper.name = arena_format(p->arena, "%s_%satomic_%s", space + 2, MEMORY_NAMES[type], name);
    helper.parameters = is_opencl ? arena_format(p->arena, "%s char *address, $A a", space)
                                  : "uintptr_t address, $A a";
    helper.body =
        is_opencl ? opencl_exchange_loop(p, update, type, space) : c_exchange_loop(p, update, type);
    return arena_format(
        p->arena, "%s($0, $1)",
        define_helper(p, &helper, (Instance){.from = value_type, .to = value_type}));
}

const char *atomic_call(Printer *p, const Op *op, const char *address)
{
    const Value *value = op->operands[op->operand_count - 1];
    Instance instance = {value->type, value->type, 0, {address, spelling(p, value)}, {0}};
    const char *form = op->code == OP_ATOMIC
                           ? atomic_form(p, op->as.access.update, op->as.access.type, "__global")
                           : atomic_form(p, op->as.update, memory_type_of(value->type), "__local");
    return fill(p, form, instance);
}
