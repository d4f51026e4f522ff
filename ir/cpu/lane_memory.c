/* Accesses across lanes, cheapest first: one scalar for all; neighbouring elements, as whole
 * vectors that are then sorted into fields; neighbours with repeats, as at a clamped edge; anything
 * else, gathered. A lane that is masked off touches no memory. Bytes and shorts in an element of
 * whole words move as those words; other close elements are shuffled if every lane runs. */
#include "ir/cpu/byte_moves.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_WORDS = 4, FEW_PLANES = 8 };

/* Lane l is at pointer + l * step * element_size + offsets[l]. */
typedef struct {
    Value *pointer, *mask;
    Value *offsets; /* or NULL */
    int step, element_size;
    /* For neighbours with repeats: the element of each lane, and how many the row has, both
     * counting from `pointer`. */
    Value *neighbours, *available;
    bool spans_two; /* vectors, rather than one */
} Address;

typedef struct SharedLoad {
    const Op *op;
    struct SharedLoad *next;
} SharedLoad;

bool lanes_agree(Lanes lanes)
{
    return !lanes.value->lanes && !lanes.step;
}

Value *advance_pointer(Builder *b, Value *pointer, Value *index, Value *bytes)
{
    return ir_ternary(b, OP_ADVANCE, pointer, index, bytes);
}

Value *scale_index(Builder *b, Value *x, int factor)
{
    return factor == 1 ? x : ir_with(b, OP_MUL, x, factor);
}

static void add_offsets(Widener *w, Address *address, Value *offsets)
{
    address->offsets = address->offsets ? ir_add(w->b, address->offsets, offsets) : offsets;
}

/* Offsets are i32s, so the axes up to `last` must span less than 2 GiB. */
static void assume_small_span(Widener *w, Value *stream, int last)
{
    Builder *b = w->b;
    Value *span = ir_i64(b, 0);
    for (int axis = 0; axis <= last; axis++) {
        Value *extent = ir_extend(b, ir_extent(b, stream, axis));
        Value *stride = ir_unary(b, OP_ABS, ir_query(b, stream, STREAM_STRIDE, axis));
        span = ir_add(b, span, ir_mul(b, ir_with(b, OP_SUB, extent, 1), stride));
    }
    w->condition = ir_and(b, w->condition, ir_with(b, OP_LT, span, INT32_MAX));
}

static void locate_in_row(Widener *w, Address *address, Value *stream, Lanes x, int *offset)
{
    Builder *b = w->b;
    Value *extent = ir_extent(b, stream, 0);
    int size = address->element_size;
    if (lanes_agree(x) && is_integer_constant(x.value, 0))
        return;
    if (x.cluster) {
        Value *least = ir_with(b, OP_MAX, x.cluster->least, 0);
        address->pointer = advance_pointer(b, address->pointer, least, ir_i32(b, size));
        Value *neighbours = ir_sub(b, x.value, least);
        address->neighbours = address->offsets ? NULL : neighbours;
        address->spans_two = x.cluster->spread >= w->lanes;
        address->available = ir_sub(b, extent, least);
        add_offsets(w, address, scale_index(b, neighbours, size));
    } else if (x.value->lanes || llabs((int64_t)x.step * size) > INT32_MAX / MAX_LANES) {
        assume_small_span(w, stream, 0);
        add_offsets(w, address, scale_index(b, lane_operand(w, x), size));
    } else {
        int64_t constant;
        Value *rest = split_constant(x.value, &constant);
        bool is_near = constant * size > INT16_MIN && constant * size < INT16_MAX;
        *offset += is_near ? (int)constant * size : 0;
        if (rest || !is_near)
            address->pointer =
                advance_pointer(b, address->pointer, is_near ? rest : x.value, ir_i32(b, size));
        address->step = x.step;
    }
}

/* Adds to `offset` the constant part of the address, but for Access.offset. */
static Address locate(Widener *w, const Instance *instance, const Op *op, Lanes x, int *offset)
{
    Builder *b = w->b;
    Value *stream = op->operands[ACCESS_STREAM];
    Address address = {.pointer = ir_op(b, OP_ADDRESS, IR_POINTER, VALUES(stream), NULL),
                       .element_size = op->as.access.element_size};
    address.mask = both_masks(w, instance->mask,
                              lane_operand(w, lanes_of(instance, op->operands[ACCESS_GUARD])));
    for (int axis = AXES - 1; axis > 0; axis--) {
        Lanes at = lanes_of(instance, op->operands[ACCESS_X + axis]);
        Value *stride = ir_query(b, stream, STREAM_STRIDE, axis);
        if (lanes_agree(at)) {
            address.pointer = advance_pointer(b, address.pointer, ir_extend(b, at.value), stride);
            continue;
        }
        assume_small_span(w, stream, axis);
        int64_t further; /* Neighbouring rows then share their offsets. */
        Value *nearer = split_constant(op->operands[ACCESS_X + axis], &further);
        if (further > 0 && nearer->facts.low >= 0) {
            address.pointer = advance_pointer(b, address.pointer, ir_i64(b, further), stride);
            at = lanes_of(instance, nearer);
        }
        if (at.step > 0) { /* The offsets are then the same for every vector. */
            address.pointer = advance_pointer(b, address.pointer, ir_extend(b, at.value), stride);
            at.value = ir_i32(b, 0);
        }
        Value *index = lane_operand(w, at);
        add_offsets(w, &address, ir_mul(b, index, ir_narrow(b, stride)));
    }
    locate_in_row(w, &address, stream, x, offset);
    if (instance->may_be_idle)
        address.neighbours = NULL;
    Lanes within = lanes_of(instance, op->operands[ACCESS_OFFSET]);
    if (lanes_agree(within)) {
        address.pointer = advance_pointer(b, address.pointer, within.value, ir_i32(b, 1));
    } else {
        add_offsets(w, &address, lane_operand(w, within));
        address.neighbours = NULL;
    }
    return address;
}

static Value *all_offsets(Widener *w, const Address *address)
{
    Value *steps =
        lane_operand(w, (Lanes){ir_i32(w->b, 0), address->step * address->element_size, NULL});
    return !address->offsets ? steps
           : address->step   ? ir_add(w->b, address->offsets, steps)
                             : address->offsets;
}

Attributes memory_attributes(MemoryType type, int offset)
{
    Attributes as = {0};
    as.access.type = type;
    as.access.offset = offset;
    return as;
}

static bool is_same_load(const Op *op, Opcode code, Values operands, const Attributes *as)
{
    bool is_same = op->code == code && op->parent->is_open &&
                   memcmp(op->as.bytes, as->bytes, sizeof as->bytes) == 0;
    for (int i = 0; i < operands.count && is_same; i++)
        is_same = op->operands[i] == operands.items[i];
    return is_same;
}

Value *share_lane_load(Widener *w, Opcode code, Values operands, const Attributes *as, IrType type,
                       bool is_stable)
{
    Builder *b = w->b;
    const Value *key = operands.items[code == OP_GATHER ? 2 : code == OP_GATHER_PAIRS];
    SharedLoad *known = map_get(&w->loads, key);
    for (const SharedLoad *load = known; load && is_stable; load = load->next)
        if (is_same_load(load->op, code, operands, as))
            return load->op->results[0];
    Op *op = ir_emit(b, code, operands, as, 1, type, w->lanes);
    if (is_stable)
        map_set(b->arena, &w->loads, key,
                arena_copy(b->arena, &(SharedLoad){op, known}, sizeof(SharedLoad)));
    return op->results[0];
}

Value *emit_lane_load(Widener *w, Opcode code, Values operands, MemoryType type, int offset,
                      bool is_stable)
{
    Attributes as = memory_attributes(type, offset);
    return share_lane_load(w, code, operands, &as, memory_value_type(type), is_stable);
}

static Value *permute(Widener *w, Value *first, Value *second, const Attributes *indices)
{
    return ir_op(w->b, OP_PERMUTE, first->type, VALUES(first, second), indices);
}

Value *pick_words(Widener *w, Value *const *vectors, int count, const int *sources)
{
    Value *picked = vectors[0];
    for (int k = 1; k < count; k++) {
        Attributes as = {0};
        for (int l = 0; l < w->lanes; l++) {
            int vector = sources[l] / w->lanes, lane = sources[l] % w->lanes;
            as.bytes[l] = (char)(vector == k ? w->lanes + lane : k == 1 ? lane : l);
        }
        picked = permute(w, picked, vectors[k], &as);
    }
    return picked;
}

/* Every `count`th word of the vectors, starting with `first`. */
static Value *deinterleave(Widener *w, Value *const *vectors, int count, int first)
{
    if (count == 4) {
        Value *halves[2];
        for (int i = 0; i < 2; i++)
            halves[i] = deinterleave(w, &vectors[i + i], 2, first % 2);
        return deinterleave(w, halves, 2, first / 2);
    }
    int sources[MAX_LANES];
    for (int l = 0; l < w->lanes; l++)
        sources[l] = first + l * count;
    return pick_words(w, vectors, count, sources);
}

/* The vector numbered `part` of those that hold the fields' words in turn. */
static Value *interleave(Widener *w, Value *const *fields, int count, int part)
{
    if (count == 4) {
        Value *halves[2];
        for (int i = 0; i < 2; i++)
            halves[i] = interleave(w, (Value *[]){fields[i], fields[i + 2]}, 2, part / 2);
        return interleave(w, halves, 2, part % 2);
    }
    int sources[MAX_LANES];
    for (int l = 0; l < w->lanes; l++) {
        int word = part * w->lanes + l;
        sources[l] = word % count * w->lanes + word / count;
    }
    return pick_words(w, fields, count, sources);
}

static Value *part_mask(Widener *w, Value *mask, int count, int part)
{
    Attributes as = {0};
    for (int l = 0; l < w->lanes; l++)
        as.bytes[l] = (char)((part * w->lanes + l) / count);
    return mask->lanes && count > 1 ? permute(w, mask, mask, &as) : mask;
}

Value *halve_fours(Widener *w, Value *x, int x_parity, Value *y, int y_parity)
{
    Attributes as = {0};
    for (int l = 0; l < w->lanes; l++)
        as.bytes[l] = (char)((l & 2 ? w->lanes + y_parity : x_parity) + l / 4 * 4 + l % 2 * 2);
    return permute(w, x, y, &as);
}

/* Of words, when all lanes run. The second vector starts a word early, to end at the last lane's.
 */
static Value *load_every_second(Widener *w, Value *pointer, MemoryType type, int offset,
                                bool is_stable)
{
    Values operands = VALUES(pointer, ir_bool(w->b, true));
    Value *low = emit_lane_load(w, OP_LOAD_LANES, operands, type, offset, is_stable);
    Value *high =
        emit_lane_load(w, OP_LOAD_LANES, operands, type, offset + 4 * (w->lanes - 1), is_stable);
    Value *mixed = halve_fours(w, low, 0, high, 1);
    Attributes as = {0};
    for (int from = 0; from < w->lanes; from++)
        as.bytes[from / 4 * 2 + from % 2 + (from & 2 ? w->lanes / 2 : 0)] = (char)from;
    return w->lanes > 4 ? permute(w, mixed, mixed, &as) : mixed;
}

Value *load_every_fourth(Widener *w, Value *pointer, Value *mask, MemoryType type, int field)
{
    Value *parts[4];
    for (int i = 0; i < 4; i++)
        parts[i] = emit_lane_load(w, OP_LOAD_LANES, VALUES(pointer, part_mask(w, mask, 4, i)), type,
                                  i * w->lanes * memory_size(type), false);
    if (w->lanes < 4)
        return deinterleave(w, parts, 4, field);
    Value *low = halve_fours(w, parts[0], field % 2, parts[1], field % 2);
    Value *high = halve_fours(w, parts[2], field % 2, parts[3], field % 2);
    Value *mixed = halve_fours(w, low, field / 2, high, field / 2);
    Attributes as = {0};
    int fours = w->lanes / 4;
    for (int l = 0; l < w->lanes; l++)
        as.bytes[l] = (char)(l % fours * 4 + l / fours);
    return permute(w, mixed, mixed, &as);
}

static bool is_part_of_word(const Op *op)
{
    const Access *access = &op->as.access;
    return memory_size(access->type) < 4 && access->element_size % 4 == 0 &&
           access->offset % memory_size(access->type) == 0 &&
           is_integer_constant(op->operands[ACCESS_OFFSET], 0);
}

/* How many words of `type` an element is, if its lanes can move as whole vectors; else 0. */
static int contiguous_words(const Address *address, const Op *op, MemoryType type)
{
    int size = memory_size(type), count = address->element_size / size;
    bool fits = address->element_size % size == 0 &&
                (is_part_of_word(op) || op->as.access.offset % size == 0) &&
                count <= (size < 4 ? 1 : MAX_WORDS);
    bool is_whole = count == 1 || is_integer_constant(op->operands[ACCESS_OFFSET], 0);
    return fits && is_whole && address->step == 1 && !address->offsets ? count : 0;
}

static Value *bitcast(Builder *b, IrType type, Value *x)
{
    return x->type == type ? x : ir_convert(b, OP_BITCAST, type, x);
}

void prefetch_line(Widener *w, Value *pointer, int offset)
{
    Attributes as = memory_attributes(MEMORY_U8, offset + w->prefetch_bytes);
    const Op *last = map_get(&w->prefetches, pointer);
    if (!w->prefetch_bytes ||
        (last && last->parent->is_open && last->as.access.offset >= as.access.offset))
        return;
    Op *op = ir_emit(w->b, OP_PREFETCH, VALUES(pointer), &as, 0, IR_BOOL, 0);
    map_set(w->b->arena, &w->prefetches, pointer, op);
}

static Value *pick_neighbours(Widener *w, const Address *address, MemoryType type)
{
    Builder *b = w->b;
    Value *picked = NULL;
    for (int first = 0; first <= address->spans_two * w->lanes; first += w->lanes) {
        Value *mask = lanes_below(w, ir_with(b, OP_SUB, address->available, first));
        Value *row =
            emit_lane_load(w, OP_LOAD_LANES, VALUES(address->pointer, mask), type, 4 * first, true);
        Value *lane = ir_with(b, OP_SUB, address->neighbours, first);
        Value *own = ir_op(b, OP_PICK, row->type, VALUES(row, lane), NULL);
        picked = picked ? ir_select(b, ir_with(b, OP_LT, lane, 0), picked, own) : own;
    }
    return picked;
}

static Value *load_words(Widener *w, const Address *address, const Op *op, MemoryType type,
                         int row_offset, int field_offset)
{
    bool is_stable = op->code == OP_LOAD;
    int size = memory_size(type), count = contiguous_words(address, op, type);
    if (count) {
        Value *parts[MAX_WORDS];
        for (int i = 0; i < count; i++) {
            Value *mask = part_mask(w, address->mask, count, i);
            if (is_integer_constant(mask, 1) &&
                (row_offset + i * w->lanes * size) % CACHE_LINE == 0)
                prefetch_line(w, address->pointer, row_offset + i * w->lanes * size);
            parts[i] = emit_lane_load(w, OP_LOAD_LANES, VALUES(address->pointer, mask), type,
                                      row_offset + i * w->lanes * size, is_stable);
        }
        return deinterleave(w, parts, count, field_offset / size);
    }
    if (address->neighbours && size == 4 && address->element_size == 4 && is_stable &&
        op->operands[ACCESS_GUARD] == ir_bool(w->b, true))
        return pick_neighbours(w, address, type);
    Value *offsets = all_offsets(w, address);
    return emit_lane_load(w, OP_GATHER, VALUES(address->pointer, address->mask, offsets), type,
                          row_offset + field_offset, is_stable);
}

static Value *part_of_word(Widener *w, Value *word, MemoryType type, int byte)
{
    Builder *b = w->b;
    int bits = 8 * memory_size(type), above = 32 - bits - 8 * byte;
    if (bits == 32)
        return bitcast(b, memory_value_type(type), word);
    if (type == MEMORY_U8 && byte && above && w->lanes >= 4) {
        uint8_t indices[MAX_VECTOR];
        for (int i = 0; i < MAX_VECTOR; i++)
            indices[i] = (uint8_t)(i % 4 ? NO_BYTE : i % BLOCK + byte);
        return shuffle_bytes(w, word, indices);
    }
    if (type == MEMORY_I8 || type == MEMORY_I16)
        return ir_with(b, OP_SHR, ir_with(b, OP_SHL, word, above), 32 - bits);
    Value *shifted = byte ? ir_with(b, OP_USHR, word, 8L * byte) : word;
    return above ? ir_with(b, OP_AND, shifted, (1 << bits) - 1) : shifted;
}

static Value *load_scalar(Widener *w, const Instance *instance, const Op *op, Value *pointer,
                          int offset)
{
    Builder *b = w->b;
    Lanes guard = lanes_of(instance, op->operands[ACCESS_GUARD]);
    Place place = {.stream = pointer, .guard = guard.value, .access = op->as.access};
    place.access.offset += offset;
    place.access.role = ROLE_MEMORY;
    /* What all instances load alike must stay alike, and is in range as one of them runs. */
    if (guard.value->lanes || (instance->may_be_idle && varies(&w->variance, op->results[0])))
        place.guard = any_lane(w, both_masks(w, instance->mask, guard.value));
    Value *value = op->code == OP_LOAD ? ir_load(b, place) : ir_read(b, place);
    return guard.value->lanes ? ir_select(b, guard.value, value, ir_zero(b, value->type)) : value;
}

/* Whether the lanes' elements may move as bytes to be shuffled, when all of the lanes run. At a
 * border few vectors are full, and that is not worth its code. */
static bool is_shuffled(const Widener *w, const Address *address, const Op *op)
{
    int size = memory_size(op->as.access.type);
    bool has_words = contiguous_words(address, op, size < 4 ? MEMORY_I32 : op->as.access.type);
    return !has_words && size <= 4 && w->lanes >= 4 && !address->offsets &&
           is_close_run(address->step, address->element_size) &&
           is_integer_constant(op->operands[ACCESS_OFFSET], 0) &&
           (is_integer_constant(address->mask, 1) || !w->is_at_border);
}

static Run run_at(const Address *address, int offset)
{
    return (Run){address->pointer, offset, address->element_size, 4, .step = address->step};
}

/* Opens a branch for when every lane runs, unless that is known. */
static bool begin_if_full(Widener *w, Value *mask)
{
    if (!is_integer_constant(mask, 1))
        ir_begin_if(w->b, ir_not(w->b, any_lane(w, ir_not(w->b, mask))));
    return !is_integer_constant(mask, 1);
}

static Value *row_bytes(Builder *b, const Op *op)
{
    return scale_index(b, ir_extent(b, op->operands[ACCESS_STREAM], 0), op->as.access.element_size);
}

/* The start of each lane's row, for loads that keep within it by themselves. */
static Address locate_rows(Widener *w, const Instance *instance, const Op *op)
{
    assume_small_span(w, op->operands[ACCESS_STREAM], 0);
    return locate(w, instance, op, (Lanes){.value = ir_i32(w->b, 0)}, &(int){0});
}

/* Three bytes are read as a word, which at the row's end starts a byte sooner. */
static Value *gather_triples(Widener *w, const Instance *instance, const Op *op, Lanes x)
{
    Builder *b = w->b;
    Address rows = locate_rows(w, instance, op);
    Value *last = ir_with(b, OP_SUB, row_bytes(b, op), 4);
    w->condition = ir_and(b, w->condition, ir_le(b, ir_i32(b, 0), last));
    Value *own = scale_index(b, lane_operand(w, x), 3), *start = ir_min(b, own, last);
    add_offsets(w, &rows, start);
    Value *word = emit_lane_load(w, OP_GATHER, VALUES(rows.pointer, rows.mask, rows.offsets),
                                 MEMORY_I32, 0, true);
    return ir_binary(b, OP_USHR, word, ir_with(b, OP_SHL, ir_sub(b, own, start), 3));
}

static bool is_in_range_for_all(const Address *address, const Op *op)
{
    bool has_rules = is_integer_constant(op->operands[ACCESS_GUARD], 1);
    for (int i = ACCESS_Y; i <= ACCESS_W; i++)
        has_rules &=
            is_integer_constant(op->operands[i], 0) || defined_by(op->operands[i], OP_CLAMP_INDEX);
    return has_rules || is_integer_constant(address->mask, 1);
}

/* A whole element of up to four bytes in each lane, or NULL if it is better read by fields. */
static Value *gather_element(Widener *w, Instance *instance, const Op *op, const Address *address,
                             Lanes x)
{
    int size = address->element_size;
    if (!address->offsets || op->code != OP_LOAD || w->lanes < 4 || !op->as.access.is_dense ||
        !is_integer_constant(op->operands[ACCESS_OFFSET], 0))
        return NULL;
    bool is_close = address->neighbours && (size == 4 || !address->spans_two);
    bool is_spread = x.value->lanes && !is_close && is_in_range_for_all(address, op);
    Value *first = is_spread ? left_of_pair(w, instance, op) : NULL;
    if (first) {
        Address rows = locate_rows(w, instance, op);
        return load_of_pair(w, rows.pointer, rows.offsets, first, x.value, row_bytes(w->b, op),
                            size);
    }
    return size == 3 ? gather_triples(w, instance, op, x) : NULL;
}

static Value *load_fields(Widener *w, const Address *address, const Op *op, int offset)
{
    const Access *access = &op->as.access;
    if (!is_part_of_word(op))
        return load_words(w, address, op, access->type, offset, access->offset);
    Value *word = load_words(w, address, op, MEMORY_I32, offset, access->offset & -4);
    return part_of_word(w, word, access->type, access->offset % 4);
}

/* Where each lane picks one of a few planes, the processor sees no run of lines to fetch ahead. */
static void prefetch_planes(Widener *w, const Instance *instance, const Op *op, Lanes x)
{
    Builder *b = w->b;
    Facts planes = op->operands[ACCESS_Z]->facts;
    if (x.step != 1 || planes.high - planes.low >= FEW_PLANES ||
        lanes_agree(lanes_of(instance, op->operands[ACCESS_Z])))
        return;
    Op lowest = *op;
    lowest.operands = arena_copy(b->arena, op->operands, sizeof(Value *[ACCESS_VALUE]));
    lowest.operands[ACCESS_Z] = ir_i32(b, 0);
    int offset = 0;
    Address address = locate(w, instance, &lowest, x, &offset);
    if (address.offsets || !is_integer_constant(address.mask, 1) || offset % CACHE_LINE)
        return;
    Value *stride = ir_query(b, op->operands[ACCESS_STREAM], STREAM_STRIDE, 2);
    for (int64_t z = planes.low; z <= planes.high; z++)
        prefetch_line(w, advance_pointer(b, address.pointer, ir_i64(b, z), stride), offset);
}

/* Whether another instance loads the element `apart` from this one's, in the same rows. */
static bool is_loaded_too(const Widener *w, const Instance *own, const Op *op, int64_t apart)
{
    int64_t wanted, constant;
    const Value *base = split_constant(lanes_of(own, op->operands[ACCESS_X]).value, &wanted);
    EACH_INSTANCE(other, w)
    {
        Lanes x = lanes_of(other, op->operands[ACCESS_X]);
        bool is_it = is_integer_constant(other->mask, 1) && lanes_agree(x) &&
                     split_constant(x.value, &constant) == base && constant == wanted + apart;
        for (int i = ACCESS_Y; i <= ACCESS_W; i++) {
            Lanes mine = lanes_of(own, op->operands[i]), theirs = lanes_of(other, op->operands[i]);
            is_it &= mine.value == theirs.value && mine.step == theirs.step;
        }
        if (is_it)
            return true;
    }
    return false;
}

/* In a transpose, the rows of a patch read neighbouring bytes or shorts, and share a gather of
 * words. Gives this one's byte in the word, or -1. */
static int place_in_shared_word(const Widener *w, const Instance *instance, const Op *op, Lanes x)
{
    int size = op->as.access.element_size, before = 0;
    if (size > 2 || op->code != OP_LOAD || !lanes_agree(x) || !w->is_dense ||
        !is_integer_constant(op->operands[ACCESS_GUARD], 1) ||
        !is_integer_constant(op->operands[ACCESS_OFFSET], 0))
        return -1;
    while (is_loaded_too(w, instance, op, -before - 1))
        before++;
    int own = before % (4 / size);
    for (int i = own; i < 4 / size; i++)
        if (!is_loaded_too(w, instance, op, i - own))
            return -1;
    return own * size;
}

static Value *load_at(Widener *w, Instance *instance, const Op *op, Lanes x)
{
    const Access *access = &op->as.access;
    int offset = 0;
    Address address = locate(w, instance, op, x, &offset);
    if (!address.offsets && !address.step)
        return load_scalar(w, instance, op, address.pointer, offset);
    prefetch_planes(w, instance, op, x);
    int byte = place_in_shared_word(w, instance, op, x);
    if (byte >= 0) {
        Value *word = load_words(w, &address, op, MEMORY_I32, offset - byte, 0);
        return part_of_word(w, word, access->type, byte + access->offset);
    }
    Value *element = gather_element(w, instance, op, &address, x);
    if (element)
        return part_of_word(w, element, access->type, access->offset);
    if (!is_shuffled(w, &address, op))
        return load_fields(w, &address, op, offset);
    bool may_be_partial = begin_if_full(w, address.mask);
    Run run = run_at(&address, offset);
    if (address.step > 0 && offset >= 0 && offset % CACHE_LINE == 0)
        prefetch_line(w, address.pointer, offset);
    bool is_stable = op->code == OP_LOAD;
    Value *value = address.step == 2 && address.element_size == 4 && memory_size(access->type) == 4
                       ? load_every_second(w, address.pointer, access->type, offset, is_stable)
                       : load_field(w, &run, access->offset, access->type, 32, 0, is_stable);
    value = bitcast(w->b, op->results[0]->type, value);
    if (!may_be_partial)
        return value;
    ir_next_region(w->b, VALUES(value));
    return ir_end(w->b, VALUES(load_fields(w, &address, op, offset)))[0];
}

Value *repeats_along_x(Builder *b, const Op *access)
{
    if (access->as.access.is_dense)
        return ir_bool(b, false);
    return ir_with(b, OP_EQ, ir_query(b, access->operands[ACCESS_STREAM], STREAM_STRIDE, 0), 0);
}

static Value *load(Widener *w, Instance *instance, const Op *op)
{
    Builder *b = w->b;
    Lanes x = lanes_of(instance, op->operands[ACCESS_X]);
    if (op->as.access.is_dense || w->is_dense)
        return load_at(w, instance, op, x);
    Lanes first = {.value = ir_i32(b, 0)};
    bool is_vector = varies(&w->variance, op->results[0]) & BY_LANE;
    Value *value = NULL;
    ir_begin_if(b, repeats_along_x(b, op));
    for (int side = 0; side < 2; side++) {
        if (side)
            ir_next_region(b, VALUES(value));
        value = load_at(w, instance, op, side ? x : first);
        value = is_vector ? as_vector(w, (Lanes){.value = value}) : value;
    }
    return ir_end(b, VALUES(value))[0];
}

/* There is no SIMD atomic, and a gather's offsets have 32 bits. */
static Value *access_lane_by_lane(Widener *w, Instance *instance, const Op *op)
{
    Builder *b = w->b;
    Value *operands[ACCESS_VALUE + 1] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = lane_operand(w, lanes_of(instance, op->operands[i]));
    operands[ACCESS_GUARD] = both_masks(w, instance->mask, operands[ACCESS_GUARD]);
    IrType type = op->results[0]->type;
    Value *zeros = as_vector(w, (Lanes){.value = ir_zero(b, type)});
    Op *loop = ir_begin_for(b, ir_i32(b, w->lanes), VALUES(zeros));
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = extract_lane(w, operands[i], loop_index(loop));
    Value *old = ir_op(b, op->code, type, (Values){operands, op->operand_count, 0}, &op->as);
    Value *is_its_turn = ir_eq(b, w->lane_index, loop_index(loop));
    return ir_end(b, VALUES(ir_select(b, is_its_turn, old, loop_carried(loop, 0))))[0];
}

/* Whether lanes may be far apart in a large stream: in different rows, or anywhere in its only one.
 */
static bool is_scattered(const Instance *instance, const Op *op)
{
    bool has_one_row = true;
    for (int i = ACCESS_Y; i <= ACCESS_W; i++) {
        if (!lanes_agree(lanes_of(instance, op->operands[i])))
            return true;
        has_one_row &= is_integer_constant(op->operands[i], 0);
    }
    Lanes x = lanes_of(instance, op->operands[ACCESS_X]);
    return has_one_row && x.value->lanes && !x.cluster;
}

void widen_load(Widener *w, Instance *instance, const Op *op)
{
    bool may_be_far = op->code != OP_ATOMIC && is_scattered(instance, op);
    w->needs_small_streams |= may_be_far;
    bool takes_turns = op->code == OP_ATOMIC || (may_be_far && w->reaches_far);
    Value *value = (takes_turns ? access_lane_by_lane : load)(w, instance, op);
    bind_lanes(w, instance, op->results[0], (Lanes){.value = value});
}

/* The words of the element, if the held stores write each of its bytes just once. */
static bool assemble_words(Widener *w, const Instance *instance, MemoryType type, int count,
                           Value **words)
{
    Builder *b = w->b;
    int size = memory_size(type);
    uint64_t written = 0;
    LIST_EACH (store, w->stores) {
        const Access *access = &(*store)->as.access;
        int bytes = memory_size(access->type), at = access->offset / size;
        uint64_t bits = (((uint64_t)1 << bytes) - 1) << access->offset;
        if ((bytes != size && (size != 4 || !is_part_of_word(*store))) || (written & bits) ||
            access->offset % bytes)
            return false;
        written |= bits;
        Value *value = as_vector(w, lanes_of(instance, (*store)->operands[ACCESS_VALUE]));
        if (bytes < size) {
            value = ir_with(b, OP_AND, value, (1 << 8 * bytes) - 1);
            value = access->offset % 4 ? ir_with(b, OP_SHL, value, access->offset % 4 * 8L) : value;
        }
        words[at] = words[at] ? ir_or(b, words[at], value) : value;
    }
    return written == ((uint64_t)1 << count * size) - 1;
}

void store_vector(Widener *w, Value *pointer, Value *mask, Value *value, Attributes as)
{
    bool may_stream =
        w->streams_past_cache && is_integer_constant(mask, 1) && memory_size(as.access.type) >= 4;
    if (may_stream) {
        ir_begin_if(w->b, w->streams_past_cache);
        ir_effect(w->b, OP_STREAM_LANES, VALUES(pointer, value), &as);
        ir_next_region(w->b, NO_VALUES);
    }
    ir_effect(w->b, OP_STORE_LANES, VALUES(pointer, mask, value), &as);
    if (may_stream)
        ir_end(w->b, NO_VALUES);
}

static void store_words(Widener *w, const Instance *instance, Address address, int offset)
{
    const Op *first = w->stores.items[0];
    MemoryType type = is_part_of_word(first) ? MEMORY_I32 : first->as.access.type;
    int count = contiguous_words(&address, first, type);
    Value *words[MAX_WORDS] = {0};
    if (count && assemble_words(w, instance, type, count, words)) {
        for (int i = 0; i < count; i++)
            words[i] = bitcast(w->b, memory_value_type(type), words[i]);
        for (int i = 0; i < count; i++) {
            Value *mask = part_mask(w, address.mask, count, i);
            int at = offset + i * w->lanes * memory_size(type);
            if (first->as.access.role == ROLE_SCATTER && is_integer_constant(mask, 1) &&
                !w->streams_past_cache && at % CACHE_LINE == 0)
                prefetch_line(w, address.pointer, at);
            store_vector(w, address.pointer, mask, interleave(w, words, count, i),
                         memory_attributes(type, at));
        }
        return;
    }
    Value *offsets = all_offsets(w, &address);
    LIST_EACH (store, w->stores) {
        Attributes as =
            memory_attributes((*store)->as.access.type, offset + (*store)->as.access.offset);
        Value *value = as_vector(w, lanes_of(instance, (*store)->operands[ACCESS_VALUE]));
        ir_effect(w->b, OP_SCATTER, VALUES(address.pointer, address.mask, offsets, value), &as);
    }
}

void widen_stores(Widener *w, Instance *instance)
{
    const Op *first = w->stores.items[0];
    int offset = 0;
    Address address =
        locate(w, instance, first, lanes_of(instance, first->operands[ACCESS_X]), &offset);
    Stored fields[MAX_STORED];
    int count = w->stores.count <= MAX_STORED ? w->stores.count : 0;
    for (int i = 0; i < count; i++) {
        const Access *access = &w->stores.items[i]->as.access;
        fields[i] = (Stored){access->offset, memory_size(access->type), 32, {0}};
    }
    if (address.step != 1 || !is_shuffled(w, &address, first) ||
        !fill_element(fields, count, address.element_size)) {
        store_words(w, instance, address, offset);
        return;
    }
    bool may_be_partial = begin_if_full(w, address.mask);
    for (int i = 0; i < count; i++) {
        Lanes value = lanes_of(instance, w->stores.items[i]->operands[ACCESS_VALUE]);
        fields[i].parts[0] = bitcast(w->b, IR_I32, as_vector(w, value));
    }
    Run run = run_at(&address, offset);
    store_fields(w, &run, fields, count);
    if (!may_be_partial)
        return;
    ir_next_region(w->b, NO_VALUES);
    store_words(w, instance, address, offset);
    ir_end(w->b, NO_VALUES);
}
