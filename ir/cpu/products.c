/* A product is a counted loop in which some values follow x and the turn but not y, and others y
 * and the turn but not x. A group computes the first kind once, for a panel of columns, and packs
 * them side by side in its scratch memory. It then goes down the panel with a patch of outputs in
 * registers, each adding up its turns in the source's order. */
#include "ir/analysis/variance.h"
#include "ir/cpu/grid.h"
#include "ir/cpu/stages.h"
#include "ir/streams.h"
#include "ir/transform/specialise.h"

enum {
    MAX_PACKED = 4,
    MAX_LOOP_OPS = 64,
    MAX_BODY_OPS = 400,
    PANEL_BYTES = 2 << 20,
    BLOCK_BYTES = 4 << 20, /* of the values that follow y, which every panel reads again */
    SHORTEST_BLOCK = 96,
};

struct Product {
    const Op *map, *loop;
    Variance variance;
    Values packed;
    Op *packer;   /* fills the panels; like the next, its arguments are a position and the panels */
    Op *consumer; /* the map, reading them */
};

static bool follows_only(const Product *p, const Value *value, int axis, int other)
{
    int mask = varies(&p->variance, value);
    return (mask & axis) && (mask & VARIES_TURN) && !(mask & (other | VARIES_STATE));
}

static bool is_packable(const Product *p, const Value *value)
{
    return follows_only(p, value, VARIES_X, VARIES_Y) && value->region == p->loop->regions[0] &&
           value->type != IR_BOOL;
}

/* Whether `value` can be computed ahead of everything else that the map does. */
static bool needs_no_control(const Product *p, const Value *value, int *budget)
{
    if (!value->op || !is_defined_in(value, p->map->regions[0]))
        return true;
    if (value->op->region_count || --*budget < 0)
        return false;
    for (int i = 0; i < value->op->operand_count; i++)
        if (!needs_no_control(p, value->op->operands[i], budget))
            return false;
    return true;
}

static bool find_packed(Arena *arena, Product *p)
{
    const Region *body = p->loop->regions[0];
    bool reads_rows = false;
    int budget = 16 * MAX_BODY_OPS;
    p->packed.count = 0;
    REGION_EACH (op, body) {
        if (op->code != OP_LOAD && !op_has(op, PURE))
            return false;
        const Value *result = op->results[0];
        reads_rows |= op->code == OP_LOAD && follows_only(p, result, VARIES_Y, VARIES_X);
        for (int i = 0; i < op->operand_count && !follows_only(p, result, VARIES_X, VARIES_Y);
             i++) {
            Value *operand = op->operands[i];
            if (is_packable(p, operand) && !contains_value(p->packed, operand) &&
                needs_no_control(p, operand, &budget))
                LIST_PUSH(arena, p->packed, operand);
        }
    }
    return reads_rows && p->packed.count > 0 && p->packed.count <= MAX_PACKED;
}

/* Opens a draft like the map, with the panels as further arguments. */
static Value **begin_with_panels(Rewriter *r, const Product *p)
{
    Builder *b = r->b;
    Value *position[AXES];
    ir_begin(b, OP_MAP, (Values){p->map->operands, AXES, 0}, &p->map->as);
    ir_add_position(b, p->map->operands, position);
    replace_all(r, p->map->regions[0]->arguments.items, position, AXES);
    for (int i = 0; i < p->packed.count; i++)
        ir_add_argument(b, IR_ARRAY, 0);
    return b->region->arguments.items + AXES;
}

static Op *draft_packer(Builder *b, const Product *p)
{
    Rewriter r = {.b = b};
    Value **panels = begin_with_panels(&r, p);
    Value *turn = loop_index(ir_begin_for(b, p->loop->operands[0], NO_VALUES));
    replace(&r, loop_index(p->loop), turn);
    for (int i = 0; i < p->packed.count; i++)
        ir_set(b, panels[i], turn, copy_needed(&r, p->map->regions[0], p->packed.items[i]));
    ir_end(b, NO_VALUES);
    return ir_end_draft(b, NO_VALUES);
}

typedef struct {
    const Product *product;
    Value **panels;
} Consumer;

static bool read_from_panel(Rewriter *r, Op *op)
{
    const Consumer *consumer = r->context;
    const Product *p = consumer->product;
    for (int i = 0; i < p->packed.count; i++) {
        Value *value = p->packed.items[i];
        if (value->op != op)
            continue;
        Values operands = VALUES(consumer->panels[i], rewritten(r, loop_index(p->loop)));
        replace(r, value, ir_emit(r->b, OP_GET, operands, NULL, 1, value->type, 0)->results[0]);
        return true;
    }
    return false;
}

static Op *draft_consumer(Builder *b, const Product *p)
{
    Consumer consumer = {.product = p};
    Rewriter r = {.b = b, .hook = read_from_panel, .context = &consumer};
    consumer.panels = begin_with_panels(&r, p);
    inline_region(&r, p->map->regions[0], NULL);
    return ir_end_draft(b, NO_VALUES);
}

Product *find_product(Builder *b, const Op *map)
{
    const Region *body = map->regions[0];
    if (region_size(body) > MAX_BODY_OPS || !schedule_option(b, "cpu_product", 1))
        return NULL;
    REGION_WALK (op, body)
        if (op->code == OP_ARRAY && op->as.array.space != SPACE_TABLE)
            return NULL;
    Product *p = NEW(b->arena, Product);
    *p = (Product){.map = map, .variance = find_variance(b->arena, map)};
    REGION_EACH (op, body) {
        p->loop = op;
        if (op->code != OP_FOR || !op->result_count || is_defined_in(op->operands[0], body) ||
            region_size(op->regions[0]) > MAX_LOOP_OPS || !find_packed(b->arena, p))
            continue;
        p->packer = draft_packer(b, p);
        p->consumer = draft_consumer(b, p);
        b->location = map->location;
        return p;
    }
    return NULL;
}

/* As many totals as leave registers for a row of the panel and one value from each row. */
static void choose_patch(const Product *p, const LaneJob *job, int *rows, int *vectors)
{
    int totals = (job->set->registers == 16 ? 12 : 24) / p->loop->result_count;
    *vectors = totals < 4 ? 1 : totals == 24 ? 4 : 2;
    *rows = totals < 2 ? 1 : totals / *vectors;
}

static int turn_bytes(const Product *p, int lanes, int vectors)
{
    int bytes = type_size(p->packed.items[0]->type);
    for (int i = 1; i < p->packed.count; i++)
        bytes += type_size(p->packed.items[i]->type);
    return bytes * lanes * vectors;
}

Value *product_suits(Builder *b, const Product *p, const LaneJob *job)
{
    int rows, vectors;
    choose_patch(p, job, &rows, &vectors);
    Value *suits =
        ir_with(b, OP_ULE, p->loop->operands[0], PANEL_BYTES / turn_bytes(p, job->lanes, vectors));
    suits = ir_and(b, suits, ir_lt(b, ir_i32(b, job->lanes * vectors / 4), job->map->operands[0]));
    return ir_and(b, suits, ir_le(b, ir_i32(b, rows), job->map->operands[1]));
}

/* Gives each instance its columns of the panels, and masks off those past the last. */
static void attach_panels(Widener *w, const Product *p, Value *scratch, Instance *instances,
                          int count, int vectors)
{
    Builder *b = w->b;
    int stride = turn_bytes(p, w->lanes, vectors);
    for (int i = 0; i < count; i++) {
        Lanes *arguments = instances[i].arguments;
        instances[i].mask = lanes_below(w, ir_sub(b, p->map->operands[0], arguments[0].value));
        for (int k = 0, offset = 0; k < p->packed.count; k++) {
            int bytes = type_size(p->packed.items[k]->type) * w->lanes;
            Value *pointer = ir_ternary(b, OP_ADVANCE, scratch,
                                        ir_i32(b, offset + i % vectors * bytes), ir_i32(b, 1));
            arguments[AXES + k] = (Lanes){pointer, stride, NULL};
            offset += vectors * bytes;
        }
    }
}

/* Rows enough to repay packing, yet few enough to stay in the cache and to keep each thread busy.
 */
static Value *choose_block(Builder *b, const Product *p, Value *panels, int rows)
{
    Value *height = p->map->operands[1];
    Value *turns = ir_with(b, OP_MAX, p->loop->operands[0], 1);
    Value *cached = ir_binary(b, OP_UDIV, ir_i32(b, BLOCK_BYTES / 4), turns);
    Value *wanted = ir_with(b, OP_MUL, ir_device(b, DEVICE_UNITS), 4);
    Value *shared = ir_divide_up(b, height, ir_with(b, OP_MAX, ir_divide_up(b, wanted, panels), 1));
    Value *most = ir_with(b, OP_MAX, ir_min(b, cached, shared), SHORTEST_BLOCK);
    Value *even = ir_divide_up(b, height, ir_divide_up(b, height, most));
    return ir_assume(b, ir_with(b, OP_MUL, ir_divide_up(b, even, ir_i32(b, rows)), rows), 1,
                     INT32_MAX);
}

Value *tile_product(Builder *b, const Product *p, const LaneJob *job)
{
    int rows, vectors;
    choose_patch(p, job, &rows, &vectors);
    Value *const *extents = p->map->operands;
    Value *counts[AXES] = {NULL, NULL, extents[2], extents[3]}, *position[AXES];
    counts[0] = ir_divide_up(b, extents[0], ir_i32(b, (int64_t)vectors * job->lanes));
    Value *block = choose_block(b, p, counts[0], rows);
    counts[1] = ir_divide_up(b, extents[1], block);

    Widener *w = begin_cells(b, job, "product", counts, position);
    Value *array =
        ir_array(b, (Array){.type = IR_I32, .space = SPACE_SHARED, .count = PANEL_BYTES / 4});
    Value *scratch = ir_op(b, OP_ARRAY_ADDRESS, IR_POINTER, VALUES(ir_name(array, "panel")), NULL);
    position[0] = ir_with(b, OP_MUL, position[0], (int64_t)vectors * w->lanes);
    position[0] = ir_assume(b, position[0], 0, extents[0]->facts.high - 1);
    Value *top = position[1] = ir_mul(b, position[1], block);
    Instance *packers = patch_instances(w, position, 1, vectors, p->packed.count);
    attach_panels(w, p, scratch, packers, vectors, vectors);
    widen_region(w, p->packer->regions[0], packers, vectors);

    Value *height = ir_assume(b, ir_min(b, block, ir_sub(b, extents[1], top)), 1, 1 << 30);
    Op *loop = ir_begin_for(b, ir_divide_up(b, height, ir_i32(b, rows)), NO_VALUES);
    position[1] = ir_add(b, top, ir_with(b, OP_MUL, loop_index(loop), rows));
    Instance *instances = patch_instances(w, position, rows, vectors, p->packed.count);
    attach_panels(w, p, scratch, instances, rows * vectors, vectors);
    /* Rows past the last repeat it, masked off. */
    for (int i = vectors; i < rows * vectors; i++) {
        Lanes *y = &instances[i].arguments[1];
        instances[i].mask = ir_and(b, instances[i].mask, ir_lt(b, y->value, extents[1]));
        y->value = ir_min(b, y->value, ir_with(b, OP_SUB, extents[1], 1));
    }
    widen_region(w, p->consumer->regions[0], instances, rows * vectors);
    ir_end(b, NO_VALUES);
    return end_lane_launch(w);
}
