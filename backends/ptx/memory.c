/* Streams and arrays. */
#include "backends/ptx/writer.h"

enum { MAX_OFFSET = 1 << 20 };

static const char *const MEMORY_SUFFIXES[] = {"u8", "s8", "u16", "s16", "b32", "b64", "f32", "f64"};

/* One register, or several in braces. */
static const char *register_list(Writer *w, Value *const *values, int count)
{
    const char *list = in_register(w, values[0]);
    for (int i = 1; i < count; i++)
        list = arena_format(w->arena, "%s, %s", list, in_register(w, values[i]));
    return count > 1 ? arena_format(w->arena, "{%s}", list) : list;
}

static const char *vector_suffix(int count)
{
    return count == 4 ? ".v4" : count == 2 ? ".v2" : "";
}

static const char *address_text(Writer *w, const char *base, int64_t offset)
{
    return offset ? arena_format(w->arena, "[%s+%lld]", base, (long long)offset)
                  : arena_format(w->arena, "[%s]", base);
}

void write_access(Writer *w, const Op *op)
{
    const Access *access = &op->as.access;
    const Value *guard = op->operands[ACCESS_GUARD];
    bool is_guarded = !is_integer_constant(guard, 1);
    for (int i = 0; i < op->result_count && is_guarded; i++)
        instruction(w, "mov.b%d %s, 0", 8 * type_size(op->results[i]->type),
                    operand(w, op->results[i]));
    if (op->code == OP_ATOMIC) {
        write_atomic(w, op);
        return;
    }
    const char *predicate = is_guarded ? arena_format(w->arena, "@%s ", operand(w, guard)) : "";
    const char *address = address_text(w, operand(w, op->operands[ACCESS_STREAM]), access->offset);
    /* An input may be the very memory that is written, so only gathers use the read-only path. */
    const char *space = access->is_volatile                                  ? "volatile.global"
                        : op->code == OP_LOAD && access->role == ROLE_MEMORY ? "global.nc"
                                                                             : "global";
    int count = op->code == OP_STORE ? op->operand_count - ACCESS_VALUE : op->result_count;
    const char *list =
        register_list(w, op->code == OP_STORE ? op->operands + ACCESS_VALUE : op->results, count);
    instruction(w, "%s%s.%s%s.%s %s, %s", predicate, op->code == OP_STORE ? "st" : "ld", space,
                vector_suffix(count), MEMORY_SUFFIXES[access->type],
                op->code == OP_STORE ? address : list, op->code == OP_STORE ? list : address);
}

static void write_zeroing(Writer *w, const char *base, int bytes)
{
    const char *at = temporary(w, IR_I64), *end = temporary(w, IR_I64),
               *more = temporary(w, IR_BOOL), *next = new_label(w, "zero");
    instruction(w, "mov.b64 %s, %s", at, base);
    instruction(w, "add.s64 %s, %s, %d", end, base, bytes);
    place_label(w, next);
    instruction(w, "st.local.b32 [%s], 0", at);
    instruction(w, "add.s64 %s, %s, 4", at, at);
    instruction(w, "setp.lt.u64 %s, %s, %s", more, at, end);
    instruction(w, "@%s bra %s", more, next);
}

void write_array(Writer *w, const Op *op)
{
    const Array *array = &op->as.array;
    const char *base = operand(w, op->results[0]);
    if (array->space == SPACE_TABLE) {
        instruction(w, "mov.u64 %s, %s", base, table_name(w->arena, op));
        return;
    }
    if (array->space == SPACE_SHARED && w->sized_array) {
        instruction(w, "mov.u64 %s, %s", base, w->sized_array);
        return;
    }
    const char *space = array->space == SPACE_SHARED ? "shared" : "local";
    int bytes = (array->count * type_size(array->type) + 3) / 4 * 4, number = w->label_count++;
    text_format(&w->declarations, "    .%s .align 16 .b8 sk_%s_%d[%d];\n", space, space, number,
                bytes);
    instruction(w, "mov.u64 %s, sk_%s_%d", base, space, number);
    if (array->is_zeroed && array->space == SPACE_PRIVATE)
        write_zeroing(w, base, bytes);
}

const char *element_address(Writer *w, const Value *array, Value *index)
{
    int size = type_size(array->op->as.array.type);
    int64_t constant;
    const Value *rest = split_constant(index, &constant);
    /* `rest` has no register if the host did the sum. */
    if (rest && (!map_get(&w->registers, rest) || constant < -MAX_OFFSET || constant > MAX_OFFSET ||
                 rest->facts.low + constant < INT32_MIN)) {
        rest = index;
        constant = 0;
    }
    const char *base = operand(w, array);
    if (!rest)
        return address_text(w, base, constant * size);
    const char *address = temporary(w, IR_I64);
    instruction(w, "mad.wide.s32 %s, %s, %d, %s", address, operand(w, rest), size, base);
    return address_text(w, address, constant * size);
}

/* A predicate cannot be stored, so a bool goes through a byte. */
static void write_bool_access(Writer *w, const Op *op, const char *space, const char *address)
{
    const char *byte = temporary(w, IR_I32);
    if (op->code == OP_GET) {
        instruction(w, "ld.%s.u8 %s, %s", space, byte, address);
        instruction(w, "setp.ne.b32 %s, %s, 0", operand(w, op->results[0]), byte);
    } else {
        instruction(w, "selp.b32 %s, 1, 0, %s", byte, operand(w, op->operands[2]));
        instruction(w, "st.%s.u8 %s, %s", space, address, byte);
    }
}

void write_array_access(Writer *w, const Op *op)
{
    static const char *const SPACES[] = {"local", "shared", "global.nc"};
    const Array *array = &op->operands[0]->op->as.array;
    const char *space = SPACES[array->space], *suffix = bits_suffix(array->type),
               *address = element_address(w, op->operands[0], op->operands[1]);
    if (array->type == IR_BOOL) {
        write_bool_access(w, op, space, address);
    } else if (op->code == OP_GET) {
        instruction(w, "ld.%s%s.%s %s, %s", space, vector_suffix(op->result_count), suffix,
                    register_list(w, op->results, op->result_count), address);
    } else if (op->code == OP_SET) {
        int count = op->operand_count - 2;
        instruction(w, "st.%s%s.%s %s, %s", space, vector_suffix(count), suffix, address,
                    register_list(w, op->operands + 2, count));
    } else {
        const char *old = operand(w, op->results[0]);
        const char *update = update_suffix(w, op->as.update, array->type);
        instruction(w, "atom.shared.%s %s, %s, %s", update, old, address,
                    operand(w, op->operands[2]));
    }
}
