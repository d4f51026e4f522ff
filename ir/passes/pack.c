/* Merges accesses that lie in one aligned window of up to 16 bytes. A window is named by its
 * stream or array, the subscripts that its members share, and its constant offset. A wide load
 * takes the place of the first member, and a wide store that of the last. */
#include "ir/passes/passes.h"
#include "ir/rewrite.h"

#include <string.h>

enum { WIDEST = 16, WORD = 4 };

typedef struct {
    const Value *shared[ACCESS_VALUE];
    const Region *region;
    int64_t start; /* bytes from the place that `shared` names */
    int size, epoch;
    Opcode code;
    Role role;
} WindowKey;

typedef struct {
    const Op *op;
    int offset, size; /* bytes within the window */
    IrType type;
} Member;

typedef struct {
    WindowKey key;
    LIST(Member) members;
    int first, size; /* the part that is accessed: the smallest aligned one with all members */
    Value **words;   /* once loaded */
} Window;

typedef struct {
    Arena *arena;
    Names keys;
    Map by_key, by_op;
} Packer;

static bool is_array_access(const Op *op)
{
    return op->code == OP_GET || op->code == OP_SET;
}

static int64_t round_down(int64_t x, int step)
{
    return x & -(int64_t)step;
}

static int guaranteed_alignment(const Value *rest, int element_size, int most)
{
    int64_t step = rest ? (int64_t)element_size << rest->facts.zero_bits : most;
    return (step & -step) < most ? (int)(step & -step) : most;
}

/* Fills in all but the key's region and epoch, or returns false if `op` must stay as it is. */
static bool locate(const Op *op, WindowKey *key, Member *member)
{
    int64_t constant, bytes;
    if (is_array_access(op)) {
        const Array *array = &op->operands[0]->op->as.array;
        if (array->space != SPACE_SHARED || array->type == IR_BOOL ||
            op->operand_count + op->result_count != 3)
            return false;
        *member = (Member){op, 0, type_size(array->type), array->type};
        key->shared[0] = op->operands[0];
        key->shared[1] = split_constant(op->operands[1], &constant);
        key->size = guaranteed_alignment(key->shared[1], member->size, WIDEST);
        bytes = constant * member->size;
    } else {
        const Access *access = &op->as.access;
        bool is_plain = op->code == OP_LOAD || (op->code == OP_STORE && !access->is_volatile);
        if (!is_plain || !access->row_alignment ||
            op->operand_count + op->result_count != ACCESS_VALUE + 1 ||
            !is_constant(op->operands[ACCESS_OFFSET]))
            return false;
        *member = (Member){op, 0, memory_size(access->type), memory_value_type(access->type)};
        for (int i = 0; i < ACCESS_VALUE; i++)
            key->shared[i] = op->operands[i];
        constant = 0;
        if (access->is_dense)
            key->shared[ACCESS_X] = split_constant(op->operands[ACCESS_X], &constant);
        key->size = guaranteed_alignment(key->shared[ACCESS_X], access->element_size,
                                         access->row_alignment);
        key->size = access->is_dense
                        ? key->size
                        : guaranteed_alignment(&(Value){0}, access->element_size, key->size);
        key->role = access->role;
        bytes = constant * access->element_size + access->offset;
    }
    key->code = op->code;
    key->start = round_down(bytes, key->size);
    member->offset = (int)(bytes - key->start);
    return key->size > member->size;
}

static void join_window(Packer *p, const Op *op, int epoch)
{
    WindowKey key;
    Member member;
    memset(&key, 0, sizeof key);
    if (!locate(op, &key, &member))
        return;
    key.region = op->parent;
    key.epoch = epoch;
    char text[2 * sizeof key];
    for (size_t i = 0; i < sizeof key; i++) {
        unsigned char byte = ((const unsigned char *)&key)[i];
        text[2 * i] = (char)('a' + (byte >> 4));
        text[2 * i + 1] = (char)('a' + (byte & 15));
    }
    const char *name = intern(&p->keys, text, sizeof text);
    Window *window = map_get(&p->by_key, name);
    if (!window) {
        window = NEW(p->arena, Window);
        window->key = key;
        map_set(p->arena, &p->by_key, name, window);
    }
    LIST_PUSH(p->arena, window->members, member);
    map_set(p->arena, &p->by_op, op, window);
}

/* Accesses that can change move only within an epoch: a run with nothing else that touches memory.
 */
static void find_windows(Packer *p, const Region *region)
{
    int epoch = 1;
    Opcode last = OP_LOAD;
    REGION_EACH (op, region) {
        for (int i = 0; i < op->region_count; i++)
            find_windows(p, op->regions[i]);
        if (op->code == OP_LOAD) {
            join_window(p, op, 0);
        } else if (!op_has(op, PURE | STABLE)) {
            bool can_join = is_array_access(op) || op->code == OP_STORE;
            epoch += op->code != last || !can_join;
            last = op->code;
            if (can_join)
                join_window(p, op, epoch);
        }
    }
}

static bool is_store(const Window *window)
{
    return window->key.code == OP_STORE || window->key.code == OP_SET;
}

static bool is_worth_merging(Window *window)
{
    int low = WIDEST, high = 0, bytes = 0;
    unsigned covered = 0;
    LIST_EACH (member, window->members) {
        low = member->offset < low ? member->offset : low;
        high = member->offset + member->size > high ? member->offset + member->size : high;
        covered |= ((1U << member->size) - 1) << member->offset;
        bytes += member->size;
        if ((member->size == 8) != (window->members.items[0].size == 8))
            return false;
    }
    for (window->size = 1; round_down(low, window->size) + window->size < high;)
        window->size *= 2;
    window->first = (int)round_down(low, window->size);
    bool fills = bytes == window->size && __builtin_popcount(covered) == bytes;
    return window->members.count > 1 && (fills || !is_store(window));
}

/* The memory type in which the window's parts travel. */
static MemoryType word_type(const Window *window)
{
    const Member *first = window->members.items;
    return first->size >= WORD    ? memory_type_of(first->type)
           : window->size >= WORD ? MEMORY_I32
                                  : MEMORY_U16;
}

static Values window_operands(Rewriter *r, const Window *window, Attributes *as)
{
    const Member *first = window->members.items;
    int shift = window->first - first->offset;
    if (is_array_access(first->op)) {
        Values operands = rewritten_all(r, first->op->operands, 2);
        operands.items[1] = ir_with(r->b, OP_ADD, operands.items[1], shift / first->size);
        *as = (Attributes){0};
        return operands;
    }
    Place place = rewritten_place(r, first->op);
    place.access.type = word_type(window);
    place.access.offset += shift;
    return place_operands(r->b, place, as);
}

static void load_member(Rewriter *r, Window *window, const Member *member)
{
    Builder *b = r->b;
    MemoryType type = word_type(window);
    int word_size = memory_size(type), at = member->offset - window->first;
    if (!window->words) {
        Attributes as;
        Values operands = window_operands(r, window, &as);
        window->words = ir_emit(b, window->key.code, operands, &as, window->size / word_size,
                                memory_value_type(type), 0)
                            ->results;
    }
    Value *value = ir_convert(b, OP_BITCAST, member->type, window->words[at / word_size]);
    if (member->size < WORD) {
        int bits = 8 * member->size, shift = 8 * (at % word_size);
        MemoryType own = member->op->as.access.type;
        if (own == MEMORY_I8 || own == MEMORY_I16)
            value = ir_with(b, OP_SHR, ir_with(b, OP_SHL, value, 32 - bits - shift), 32 - bits);
        else
            value = ir_with(b, OP_AND, ir_with(b, OP_USHR, value, shift), (1 << bits) - 1);
    }
    replace(r, member->op->results[0], value);
}

static void store_window(Rewriter *r, const Window *window)
{
    Builder *b = r->b;
    MemoryType type = word_type(window);
    int word_size = memory_size(type);
    Value *words[WIDEST / WORD] = {0};
    LIST_EACH (member, window->members) {
        int at = member->offset - window->first;
        Value *value = rewritten(r, member->op->operands[member->op->operand_count - 1]),
              **word = &words[at / word_size];
        if (member->size < WORD) {
            value = ir_with(b, OP_SHL, ir_with(b, OP_AND, value, (1 << 8 * member->size) - 1),
                            (int64_t)8 * (at % word_size));
            value = *word ? ir_or(b, *word, value) : value;
        }
        *word = value;
    }
    Attributes as;
    Values operands = window_operands(r, window, &as);
    for (int i = 0; i < window->size / word_size; i++)
        LIST_PUSH(b->arena, operands, ir_convert(b, OP_BITCAST, memory_value_type(type), words[i]));
    ir_effect(b, window->key.code, operands, &as);
}

static bool pack_access(Rewriter *r, Op *op)
{
    Window *window = map_get(&((Packer *)r->context)->by_op, op);
    if (!window || !is_worth_merging(window))
        return false;
    const Member *member = window->members.items;
    while (member->op != op)
        member++;
    if (!is_store(window))
        load_member(r, window, member);
    else if (member == &window->members.items[window->members.count - 1])
        store_window(r, window);
    return true;
}

void pack(Function *function)
{
    Arena *arena = arena_create();
    Packer packer = {.arena = arena, .keys = {.arena = arena}};
    REGION_WALK (op, function->body)
        if (op->code == OP_LAUNCH && !(op->as.launch->targets & TARGET_CPU))
            find_windows(&packer, op->regions[0]);
    if (packer.by_op.count)
        rewrite_function(function, pack_access, &packer);
    arena_destroy(arena);
}
