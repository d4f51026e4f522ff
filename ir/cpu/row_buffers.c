/* A stage's latest rows are kept in a ring in scratch memory. Each turn computes one more row of
 * the stage and, once the ring is full, one row of the output. */
#include "ir/cpu/grid.h"

/* The stage's rows are a little wider than the output's. The extra also keeps them apart in the
 * cache's sets. */
enum { SLACK = 112 };

typedef struct {
    Widener *w;
    const Stage *stage;
    const Block *block;
    Value *ring;
    int pitch; /* bytes from one field's row to the next's */
} Buffers;

static Value *slot_of(const Buffers *buffers, Value *row)
{
    Builder *b = buffers->w->b;
    Value *slot = ir_with(b, OP_UREM, row, buffers->stage->height);
    int64_t bytes = (int64_t)buffers->pitch * buffers->stage->producer->yields.count;
    return advance_pointer(b, buffers->ring, slot, ir_i32(b, bytes));
}

static MemoryType field_type(const Buffers *buffers, int field)
{
    return memory_type_of(buffers->stage->producer->yields.items[field]->type);
}

/* The last patch steps back to end with the row, and so computes some values twice. */
static void produce_row(const Buffers *buffers, Value *row)
{
    Widener *w = buffers->w;
    Builder *b = w->b;
    const Block *block = buffers->block;
    int width = block->vectors * w->lanes, halo = buffers->stage->width - 1;
    Value *slot = slot_of(buffers, row);
    Value *at[AXES] = {NULL, ir_add(b, block->corner[1], row), block->corner[2], block->corner[3]};
    Value *last = ir_with(b, OP_ADD, ir_with(b, OP_MUL, block->count, width), halo - width);
    Op *loop =
        ir_begin_for(b, ir_with(b, OP_ADD, block->count, (halo + width - 1) / width), NO_VALUES);
    Value *x = ir_with(b, OP_MUL, loop_index(loop), width);
    x = ir_assume(b, halo ? ir_min(b, x, last) : x, 0, 1 << 30);
    at[0] = ir_assume(b, ir_add(b, block->corner[0], x), 0, INT32_MAX / 2 + SLACK);
    Instance *instances = patch_instances(w, at, 1, block->vectors, 0);
    widen_region(w, buffers->stage->producer, instances, block->vectors);
    for (int field = 0; field < buffers->stage->producer->yields.count; field++) {
        MemoryType type = field_type(buffers, field);
        Value *pointer = advance_pointer(b, slot, x, ir_i32(b, memory_size(type)));
        for (int i = 0; i < block->vectors; i++) {
            Attributes as =
                memory_attributes(type, field * buffers->pitch + i * w->lanes * memory_size(type));
            Value *value = as_vector(w, instances[i].yields[field]);
            ir_effect(b, OP_STORE_LANES, VALUES(pointer, ir_bool(b, true), value), &as);
        }
    }
    ir_end(b, NO_VALUES);
}

static void consume_row(const Buffers *buffers, Value *row)
{
    Widener *w = buffers->w;
    Builder *b = w->b;
    const Block *block = buffers->block;
    const Stage *stage = buffers->stage;
    Value *at[AXES] = {NULL, ir_add(b, block->corner[1], row), block->corner[2], block->corner[3]};
    Op *loop = ir_begin_for(b, block->count, NO_VALUES);
    Value *x = ir_with(b, OP_MUL, loop_index(loop), (int64_t)block->vectors * w->lanes);
    x = ir_assume(b, x, 0, 1 << 30);
    at[0] = ir_assume(b, ir_add(b, block->corner[0], x), 0, 1 << 30);
    Instance *instances = patch_instances(w, at, 1, block->vectors, stage->taps.count);
    for (int k = 0; k < stage->taps.count; k++) {
        Tap tap = stage->taps.items[k];
        MemoryType type = field_type(buffers, tap.field);
        Value *slot = slot_of(buffers, ir_with(b, OP_ADD, row, tap.y));
        Value *pointer = advance_pointer(b, slot, x, ir_i32(b, memory_size(type)));
        for (int i = 0; i < block->vectors; i++) {
            int offset = tap.field * buffers->pitch + (tap.x + i * w->lanes) * memory_size(type);
            instances[i].arguments[AXES + k].value = emit_lane_load(
                w, OP_LOAD_LANES, VALUES(pointer, ir_bool(b, true)), type, offset, false);
        }
    }
    widen_region(w, stage->consumer, instances, block->vectors);
    ir_end(b, NO_VALUES);
}

void run_buffered(Widener *w, const Stage *stage, const Block *block, int widest)
{
    Builder *b = w->b;
    Buffers buffers = {.w = w, .stage = stage, .block = block};
    for (int field = 0; field < stage->producer->yields.count; field++) {
        int pitch = (widest + SLACK) * memory_size(field_type(&buffers, field));
        buffers.pitch = pitch > buffers.pitch ? pitch : buffers.pitch;
    }
    int words = buffers.pitch / 4 * stage->producer->yields.count * stage->height;
    Value *array = ir_array(b, (Array){.type = IR_I32, .space = SPACE_SHARED, .count = words});
    buffers.ring = ir_op(b, OP_ARRAY_ADDRESS, IR_POINTER, VALUES(ir_name(array, "ring")), NULL);

    Op *loop = ir_begin_for(b, ir_with(b, OP_ADD, block->height, stage->height - 1), NO_VALUES);
    produce_row(&buffers, loop_index(loop));
    Value *complete = ir_with(b, OP_SUB, loop_index(loop), stage->height - 1);
    ir_begin_if(b, ir_le(b, ir_i32(b, 0), complete));
    consume_row(&buffers, complete);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}
