/* Shuffles are quick only within a block, so each block is loaded from, or stored to, its own
 * place.
 */
#include "ir/cpu/byte_moves.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BLOCKS = MAX_VECTOR / BLOCK, NOWHERE = INT_MIN };

bool is_close_run(int64_t step, int element_size)
{
    return step && llabs(step) * element_size <= BLOCK;
}

static int block_count(const Widener *w)
{
    return w->lanes / 4;
}

Value *packed(Widener *w, Opcode code, int bits, Value *x, Value *y)
{
    Attributes as = {0};
    as.number = bits;
    if (!x->lanes && !(y && y->lanes))
        x = as_vector(w, (Lanes){.value = x});
    return ir_op(w->b, code, IR_I32, (Values){(Value *[]){x, y}, y ? 2 : 1, 0}, &as);
}

Value *constant_bytes(Widener *w, const uint8_t *bytes)
{
    Attributes as = {0};
    w->constants.arena = w->b->function->module->arena;
    as.data = intern(&w->constants, (const char *)bytes, 4 * (size_t)w->lanes);
    return ir_op(w->b, OP_BYTES, IR_I32, VALUES(w->lane_index), &as);
}

Value *shuffle_bytes(Widener *w, Value *vector, const uint8_t *indices)
{
    for (int i = 0; i < 4 * w->lanes; i++)
        if (indices[i] != i % BLOCK)
            return packed(w, OP_SHUFFLE_BYTES, 8, vector, constant_bytes(w, indices));
    return vector;
}

static Value *merge(Widener *w, Value *so_far, Value *more)
{
    return so_far ? ir_or(w->b, so_far, more) : more;
}

static bool is_one_vector(const Widener *w, const Attributes *as)
{
    for (int k = 0; k < block_count(w); k++)
        if (as->blocks.at[k] != as->blocks.at[0] + k * BLOCK)
            return false;
    return as->blocks.size == BLOCK;
}

static Value *load_blocks(Widener *w, Value *pointer, const Attributes *as, bool is_stable)
{
    if (!is_one_vector(w, as))
        return share_lane_load(w, OP_LOAD_BLOCKS, VALUES(pointer), as, IR_I32, is_stable);
    return emit_lane_load(w, OP_LOAD_LANES, VALUES(pointer, ir_bool(w->b, true)), MEMORY_I32,
                          as->blocks.at[0], is_stable);
}

static int element_at(const Run *run, int i)
{
    return run->offset + ((i + run->phase) >> run->halvings) * run->step * run->element_size;
}

static int least(int x, int y)
{
    return x < y ? x : y;
}

/* Byte i of the result is the one at `from[i]`. Each block reads on from its origin, and steps back
 * where that would take it past `end`. */
static Value *pick_bytes(Widener *w, Value *pointer, int *from, const int *origins, int size,
                         int end, bool is_stable)
{
    Value *picked = NULL;
    for (int distance = 0;; distance += size) {
        Attributes as = {0};
        uint8_t indices[MAX_VECTOR] = {0};
        bool takes_any = false, wants_more = false;
        as.blocks.size = size;
        for (int i = 0; i < 4 * w->lanes; i++) {
            int at = as.blocks.at[i / BLOCK] = least(origins[i / BLOCK] + distance, end - size);
            bool is_here = from[i] >= at && from[i] < at + size;
            indices[i] = (uint8_t)(is_here ? from[i] - at : NO_BYTE);
            from[i] = is_here ? NOWHERE : from[i];
            takes_any |= is_here;
            wants_more |= from[i] != NOWHERE;
        }
        if (takes_any)
            picked = merge(w, picked,
                           shuffle_bytes(w, load_blocks(w, pointer, &as, is_stable), indices));
        if (!wants_more)
            return picked;
    }
}

Value *load_field(Widener *w, const Run *run, int field_offset, MemoryType type, int bits, int part,
                  bool is_stable)
{
    int bytes = bits / 8, count = BLOCK / bytes, size = memory_size(type);
    int last = element_at(run, block_count(w) * run->per_block - 1);
    int start = least(element_at(run, 0), last);
    int end = element_at(run, 0) + last - start + run->element_size;
    int piece = BLOCK, from[MAX_VECTOR], origins[MAX_BLOCKS];
    while (piece > end - start)
        piece /= 2;
    /* A signed field goes to the top of its lane, to be shifted down. */
    int padding = type == MEMORY_I8 || type == MEMORY_I16 ? bytes - size : 0;
    for (int i = 0; i < 4 * w->lanes; i++) {
        int first = i / BLOCK * run->per_block + part * count, byte = i % bytes - padding;
        int element = element_at(run, first + i % BLOCK / bytes);
        from[i] = byte >= 0 && byte < size ? element + field_offset + byte : NOWHERE;
        origins[i / BLOCK] = end - start <= BLOCK ? start
                                                  : least(element_at(run, first),
                                                          element_at(run, first + count - 1));
    }
    Value *field = pick_bytes(w, run->pointer, from, origins, piece, end, is_stable);
    if (!padding)
        return field;
    return bits == 32 ? ir_with(w->b, OP_SHR, field, 8L * padding)
                      : packed(w, OP_PACKED_SHR, bits, field, ir_i32(w->b, 8L * padding));
}

bool fill_element(const Stored *fields, int count, int element_size)
{
    uint32_t written = 0;
    for (const Stored *field = fields; field < fields + count; field++) {
        if (element_size > BLOCK || field->size > 4 || field->offset + field->size > element_size)
            return false;
        uint32_t bytes = ((1U << field->size) - 1) << field->offset;
        if (written & bytes)
            return false;
        written |= bytes;
    }
    return count && written == (1U << element_size) - 1;
}

/* The vector numbered `chunk` of those that hold the fields in turn. */
static Value *zip_fields(Widener *w, const Stored *fields, int spacing, int count, int chunk)
{
    if (count == 1)
        return fields->parts[chunk];
    Value *even = zip_fields(w, fields, 2 * spacing, count / 2, chunk / 2);
    Value *odd = zip_fields(w, fields + spacing, 2 * spacing, count / 2, chunk / 2);
    return packed(w, chunk % 2 ? OP_ZIP_HIGH : OP_ZIP_LOW, fields->bits, even, odd);
}

static bool can_zip(const Stored *fields, int count)
{
    for (int i = 0; i < count; i++)
        if (fields[i].bits != 8 * fields[i].size || fields[i].offset != i * fields->size ||
            fields[i].size != fields->size)
            return false;
    return !(count & (count - 1));
}

static Value *shuffle_fields(Widener *w, const Run *run, const Stored *fields, int count, int chunk)
{
    Value *merged = NULL;
    for (const Stored *field = fields; field < fields + count; field++) {
        int bytes = field->bits / 8, per_part = BLOCK / bytes;
        for (int part = 0; part < run->per_block / per_part; part++) {
            uint8_t indices[MAX_VECTOR] = {0};
            bool takes_any = false;
            for (int i = 0; i < 4 * w->lanes; i++) {
                int at = chunk * BLOCK + i % BLOCK, element = at / run->element_size;
                int byte = at % run->element_size - field->offset;
                bool is_here = element / per_part == part && byte >= 0 && byte < field->size;
                indices[i] = (uint8_t)(is_here ? element % per_part * bytes + byte : NO_BYTE);
                takes_any |= is_here;
            }
            if (takes_any)
                merged = merge(w, merged, shuffle_bytes(w, field->parts[part], indices));
        }
    }
    return merged;
}

/* The vector numbered `index` in memory, where each block's `count` chunks come in turn. */
static Value *join_blocks(Widener *w, Value *const *chunks, int count, int index)
{
    Value *sources[MAX_BLOCKS];
    int words[MAX_LANES], first = index * block_count(w);
    for (int k = 0; k < block_count(w); k++)
        sources[k] = chunks[(first + k) % count];
    for (int l = 0; l < w->lanes; l++)
        words[l] = l / 4 % count * w->lanes + (first + l / 4) / count * 4 + l % 4;
    return pick_words(w, sources, least(count, block_count(w)), words);
}

void store_fields(Widener *w, const Run *run, const Stored *fields, int count)
{
    int span = run->per_block * run->element_size, chunk_count = (span + BLOCK - 1) / BLOCK;
    Value *chunks[BLOCK];
    for (int i = 0; i < chunk_count; i++) {
        Value *bytes = can_zip(fields, count) ? zip_fields(w, fields, 1, count, i)
                                              : shuffle_fields(w, run, fields, count, i);
        chunks[i] = as_vector(w, (Lanes){.value = bytes});
    }
    for (int i = 0; i < chunk_count; i++) {
        if (span % BLOCK == 0) {
            store_vector(w, run->pointer, ir_bool(w->b, true),
                         join_blocks(w, chunks, chunk_count, i),
                         memory_attributes(MEMORY_I32, run->offset + 4 * i * w->lanes));
            continue;
        }
        Attributes as = {0};
        as.blocks.size = least(BLOCK, span - i * BLOCK);
        for (int k = 0; k < block_count(w); k++)
            as.blocks.at[k] = run->offset + k * span + i * BLOCK;
        ir_effect(w->b, OP_STORE_BLOCKS, VALUES(run->pointer, chunks[i]), &as);
    }
}
