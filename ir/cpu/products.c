/* A product on the CPU. A group computes the operands that follow the columns once, for a panel of
 * them, and packs them side by side in its scratch memory. It then goes down the panel with a patch
 * of outputs in registers, each taking its turns in the source's order. */
#include "ir/cpu/grid.h"
#include "ir/plan/options.h"
#include "ir/streams.h"
#include "ir/transform/recompute.h"
#include "ir/transform/spans.h"
#include "ir/transform/specialise.h"
#include "ir/transform/speculate.h"

enum {
    MAX_TURN_OPS = 96,
    MAX_BODY_OPS = 400,
    MAX_LOOPS = 6,
    MOST_HELD_ROWS = 2, /* of the panel, in a loop unrolled by hand */
    MOST_ROWS = 6,
    PANEL_BYTES = 2 << 20,
    BLOCK_BYTES = 4 << 20, /* of the values that follow the rows, which every panel reads again */
    SHORTEST_BLOCK = 96,
};

/* The arguments of the drafts that follow their position. */
enum { PANEL = AXES, PATCH_X, PATCH_Y, PATCH_WIDTH, PATCH_HEIGHT, ARGUMENT_COUNT };

/* A sweep's share of the panel: a row for each operand in each turn of the loops around it. */
typedef struct {
    const Sweep *sweep;
    const Op *loops[MAX_LOOPS]; /* outermost first */
    Value *most[MAX_LOOPS];     /* the turns of each, at most */
    int depth;
    Value *first_row;
    Values packed;
} Section;

struct Product {
    Nest nest;
    int axes[AXES]; /* of the map: the columns', the rows', then the others */
    Value *extents[AXES];
    LIST(Section) sections;
    Value *rows, *holds; /* of the panel, as an i64; the host's test */
    int word_size;
    Values column_totals; /* results that all rows share, which end the panel */
    Op *packer, *consumer;
};

static bool add_section(Builder *b, Product *p, const Sweep *sweep)
{
    Section s = {sweep, .first_row = ir_narrow(b, p->rows)};
    Bounder bounder = {.b = b};
    for (const Op *loop = sweep->innermost; loop != p->nest.map; loop = loop->parent->owner)
        s.depth++;
    if (s.depth > MAX_LOOPS || sweep->ops[3] > MAX_TURN_OPS)
        return false;
    LIST_EACH (operand, sweep->operands) {
        if (operand->side == COLUMNS && operand->value->region == sweep->innermost->regions[0])
            LIST_PUSH(b->arena, s.packed, operand->value);
        p->word_size = type_size(operand->value->type) == 8 ? 8 : p->word_size;
    }
    Value *rows = ir_i64(b, s.packed.count);
    const Op *loop = sweep->innermost;
    for (int i = s.depth - 1; i >= 0; i--, loop = loop->parent->owner) {
        Value *count = loop->operands[0];
        CountLimits limits = find_count_limits(&bounder, count);
        if (is_integer_constant(limits.holds, 0) ||
            !(is_uniform(count) || map_get(&p->nest.recomputable, count)))
            return false;
        Value *most = ir_i64(b, PANEL_BYTES);
        LIST_EACH (limit, limits)
            most = ir_min(b, most, range_of_form(&bounder, limit).high);
        most = ir_with(b, OP_MAX, most, 0);
        also(b, &p->holds, limits.holds);
        s.loops[i] = loop;
        s.most[i] = ir_narrow(b, most);
        rows = ir_with(b, OP_MIN, ir_mul(b, rows, most), PANEL_BYTES);
    }
    p->rows = ir_add(b, p->rows, rows);
    LIST_PUSH(b->arena, p->sections, s);
    return true;
}

static void find_column_totals(Builder *b, Product *p, const Op *loop)
{
    for (int i = 0; i < loop->result_count && loop->parent == p->nest.map->regions[0]; i++)
        if (sides_of(&p->nest, loop->results[i]) == 1 << COLUMNS &&
            type_size(loop->results[i]->type) <= p->word_size)
            LIST_PUSH(b->arena, p->column_totals, loop->results[i]);
}

static Value *total_row(Builder *b, const Product *p, int total)
{
    return ir_with(b, OP_SUB, ir_narrow(b, p->rows), 1 + total);
}

static Value *panel_row(Rewriter *r, const Section *s, int operand)
{
    Builder *b = r->b;
    Value *turn = ir_i32(b, 0);
    for (int i = 0; i < s->depth; i++)
        turn = ir_add(b, ir_mul(b, turn, s->most[i]), rewritten(r, loop_index(s->loops[i])));
    return ir_with(b, OP_ADD, ir_add(b, s->first_row, ir_with(b, OP_MUL, turn, s->packed.count)),
                   operand);
}

/* Opens a draft like the map, but with the columns along x and the rows along y. */
static Value **begin_draft(Rewriter *r, const Product *p)
{
    Builder *b = r->b;
    Value *position[AXES];
    ir_begin(b, OP_MAP, (Values){(Value **)p->extents, AXES, 0}, &p->nest.map->as);
    ir_add_position(b, p->extents, position);
    for (int i = 0; i < AXES; i++)
        replace(r, p->nest.map->regions[0]->arguments.items[p->axes[i]], position[i]);
    for (int i = PANEL; i < ARGUMENT_COUNT; i++)
        ir_add_argument(b, i == PANEL ? IR_ARRAY : IR_I32, 0);
    return b->region->arguments.items;
}

static Op *draft_packer(Builder *b, const Product *p)
{
    const Region *body = p->nest.map->regions[0];
    Rewriter whole = {.b = b};
    Value *panel = begin_draft(&whole, p)[PANEL];
    LIST_EACH (s, p->sections) {
        Rewriter r = {.b = b, .outer = &whole};
        for (int i = 0; i < s->depth; i++) {
            Value *count = recompute(&r, body, s->loops[i]->operands[0]);
            replace(&r, loop_index(s->loops[i]), loop_index(ir_begin_for(b, count, NO_VALUES)));
        }
        for (int i = 0; i < s->packed.count; i++) {
            Value *value = recompute(&r, body, s->packed.items[i]);
            ir_set(b, panel, panel_row(&r, s, i), value);
        }
        for (int i = 0; i < s->depth; i++)
            ir_end(b, NO_VALUES);
    }
    for (Op *op = body->first; p->column_totals.count && op != p->nest.last->next; op = op->next)
        rewrite_op(&whole, op);
    for (int i = 0; i < p->column_totals.count; i++)
        ir_set(b, panel, total_row(b, p, i), rewritten(&whole, p->column_totals.items[i]));
    return ir_end_draft(b, NO_VALUES);
}

typedef struct {
    const Product *product;
    Value **arguments;
    const Sweep *inside; /* whose turns are being emitted, if every element takes them in range */
} Consumer;

/* How many turns of the loop are in range for an edge rule that follows only them; or NULL. */
static Value *turns_in_range(Builder *b, const Op *loop, const Op *op)
{
    Affine form = op_has(op, EDGE_RULE) ? affine_of(op->operands[0]) : (Affine){0};
    int64_t scale = scale_of(&form, loop_index(loop));
    if (form.count != 1 || scale < 1 || form.constant < 0 || !is_uniform(op->operands[1]))
        return NULL;
    Value *room = ir_with(b, OP_SUB, ir_extend(b, op->operands[1]), form.constant);
    return ir_narrow(b, ir_divide_up(b, ir_with(b, OP_MAX, room, 0), ir_i64(b, scale)));
}

static Values copy_turns(Rewriter *r, const Op *loop, Value *first, Value *end, Values carried)
{
    Builder *b = r->b;
    Value *count = ir_assume(b, ir_sub(b, end, first), 0, MAX_LIMITED_TURNS);
    if (is_integer_constant(count, 0))
        return carried;
    /* A load whose edge rule is gone must not leave a loop that has no turns. */
    ir_begin_if(b, ir_with(b, OP_NE, count, 0));
    const Op *copy = ir_begin_for(b, count, carried);
    replace_all(r, loop->regions[0]->arguments.items, copy->regions[0]->arguments.items,
                1 + carried.count);
    replace(r, loop_index(loop), ir_add(b, first, loop_index(copy)));
    Value **results = ir_end(b, inline_region(r, loop->regions[0], NULL));
    ir_next_region(b, (Values){results, carried.count, 0});
    carried.items = ir_end(b, carried);
    return carried;
}

/* The turns that the whole patch takes, with every subscript in range, get a loop with no tests. */
static bool split_turns(Rewriter *r, const Sweep *sweep)
{
    Consumer *c = r->context;
    Builder *b = r->b;
    const Op *loop = sweep->outermost;
    Value *count = loop->operands[0], *in_range = count;
    if (sweep->turns.count > 1 || !is_uniform(count))
        return false;
    REGION_WALK (op, loop->regions[0]) {
        Value *turns = turns_in_range(b, loop, op);
        in_range = turns ? ir_min(b, in_range, turns) : in_range;
    }
    if (in_range == count && !sweep->limits.count)
        return false;
    TurnSpan span = {ir_i32(b, 0), ir_i32(b, 0), count, count};
    if (sweep->limits.count)
        span = span_of_turns(r, &c->product->nest, sweep, count, c->arguments + PATCH_X,
                             c->arguments + PATCH_WIDTH);
    Value *untested = ir_max(b, span.first_for_all, ir_min(b, span.end_for_all, in_range));
    Values carried = rewritten_all(r, loop->operands + 1, loop->result_count);
    carried = copy_turns(r, loop, span.first, span.first_for_all, carried);
    c->inside = sweep;
    carried = copy_turns(r, loop, span.first_for_all, untested, carried);
    c->inside = NULL;
    carried = copy_turns(r, loop, untested, span.end, carried);
    replace_all(r, loop->results, carried.items, carried.count);
    return true;
}

static Value *known_inside(Rewriter *r, const Sweep *sweep, const Op *op)
{
    LIST_EACH (limit, sweep->limits)
        if (limit->literal.value->op == op)
            return ir_bool(r->b, limit->literal.truth);
    if (!turns_in_range(r->b, sweep->outermost, op))
        return NULL;
    return op->code == OP_IN_RANGE ? ir_bool(r->b, true) : rewritten(r, op->operands[0]);
}

static void read_panel(Rewriter *r, const Value *value, Value *row)
{
    const Consumer *c = r->context;
    Values operands = VALUES(c->arguments[PANEL], row);
    replace(r, value, ir_emit(r->b, OP_GET, operands, NULL, 1, value->type, 0)->results[0]);
}

static void consume_sweep(Rewriter *r, const Sweep *sweep, Op *loop)
{
    const Product *p = ((const Consumer *)r->context)->product;
    if (!split_turns(r, sweep))
        copy_op(r, loop);
    for (int i = 0; i < p->column_totals.count; i++)
        if (p->column_totals.items[i]->op == loop)
            read_panel(r, p->column_totals.items[i], total_row(r->b, p, i));
}

static bool consume_op(Rewriter *r, Op *op)
{
    const Consumer *c = r->context;
    Value *known = c->inside ? known_inside(r, c->inside, op) : NULL;
    bool is_packed = false;
    LIST_EACH (s, c->product->sections) {
        const Region *turn = s->sweep->innermost->regions[0];
        for (int i = 0; i < s->packed.count && op == turn->first; i++)
            read_panel(r, s->packed.items[i], panel_row(r, s, i));
        if (op == s->sweep->outermost) {
            consume_sweep(r, s->sweep, op);
            return true;
        }
        is_packed |= op->result_count == 1 && contains_value(s->packed, op->results[0]);
    }
    if (known && !is_packed)
        replace(r, op->results[0], known);
    return known || is_packed;
}

static Op *draft_consumer(Builder *b, const Product *p)
{
    Consumer consumer = {.product = p};
    Rewriter r = {.b = b, .hook = consume_op, .context = &consumer};
    consumer.arguments = begin_draft(&r, p);
    inline_region(&r, p->nest.map->regions[0], NULL);
    Op *draft = ir_end_draft(b, NO_VALUES);
    prune_draft(draft);
    return draft;
}

static void order_axes(Product *p)
{
    for (int side = 0; side < 2; side++)
        p->axes[side] = position_axis(p->nest.sides[side].indices[0]);
    for (int axis = 0, next = 2; axis < AXES; axis++)
        if (axis != p->axes[COLUMNS] && axis != p->axes[ROWS])
            p->axes[next++] = axis;
    for (int i = 0; i < AXES; i++)
        p->extents[i] = p->nest.map->operands[p->axes[i]];
}

Product *find_product(Builder *b, const Op *map, Nest *nest)
{
    Specialised even = speculate(b, map);
    *nest = find_nest(b->arena, even.draft, 0);
    if (nest->kind != NEST_PRODUCT || region_size(even.draft->regions[0]) > MAX_BODY_OPS ||
        !schedule_option(b, "cpu_product", 1))
        return NULL;
    int edges = TRUST_FLAT_ROWS | (nest->sweeps.items[0].limits.count ? KEEP_TURN_EDGES : 0);
    Specialised special =
        specialise(b, even.draft, (Assumptions){.allows_x_repeat = true, .edges = edges});
    Product *p = NEW(b->arena, Product);
    *p = (Product){find_nest(b->arena, special.draft, 0), .rows = ir_i64(b, 0),
                   .holds = ir_and(b, even.holds, special.holds), .word_size = 4};
    if (p->nest.kind != NEST_PRODUCT)
        return NULL;
    LIST_EACH (sweep, p->nest.sweeps)
        if (!add_section(b, p, sweep))
            return NULL;
    LIST_EACH (sweep, p->nest.sweeps)
        find_column_totals(b, p, sweep->outermost);
    p->rows = ir_with(b, OP_ADD, p->rows, p->column_totals.count);
    order_axes(p);
    p->packer = draft_packer(b, p);
    p->consumer = draft_consumer(b, p);
    b->location = map->location;
    return p;
}

const Op *product_map(const Product *p)
{
    return p->nest.map;
}

typedef struct {
    int rows, vectors;
} Patch;

/* The fewest operations and loads for each total, among the patches whose totals leave registers
 * for a turn's rows of the panel, and its values from one row. */
static Patch choose_patch(const Product *p, const LaneJob *job)
{
    const Sweep *sweep = p->nest.sweeps.items;
    int carried[4] = {0};
    for (int i = 0; i < sweep->outermost->result_count; i++)
        carried[sides_of(&p->nest, sweep->outermost->results[i])] +=
            !contains_value(p->column_totals, sweep->outermost->results[i]);
    int spare = 1 + (sweep->ops[3] > carried[3]);
    REGION_WALK (op, sweep->innermost->regions[0])
        spare = op->code == OP_SELECT && !sweep->limits.count ? 3 : spare;
    int panel_rows = 0;
    LIST_EACH (operand, sweep->operands)
        panel_rows += operand->side == COLUMNS;
    panel_rows = panel_rows < 1 ? 1 : panel_rows > MOST_HELD_ROWS ? MOST_HELD_ROWS : panel_rows;
    spare += panel_rows - 1;
    Patch best = {1, 1};
    double least = 0;
    for (int vectors = 1; vectors <= 4; vectors *= 2) {
        for (int rows = 1; rows <= MOST_ROWS; rows++) {
            int live = carried[3] * rows * vectors + (carried[1] + panel_rows) * vectors +
                       carried[2] * rows;
            double cost = (carried[1] + 0.5) / rows + (sweep->ops[2] + 0.5) / vectors;
            if (live + spare <= job->set->registers && (least == 0 || cost < least)) {
                best = (Patch){rows, vectors};
                least = cost;
            }
        }
    }
    return best;
}

static int row_bytes(const Product *p, int lanes, int vectors)
{
    return p->word_size * lanes * vectors;
}

Value *product_suits(Builder *b, const Product *p, const LaneJob *job)
{
    Patch patch = choose_patch(p, job);
    Value *suits =
        ir_with(b, OP_LE, p->rows, PANEL_BYTES / row_bytes(p, job->lanes, patch.vectors));
    also(b, &suits, p->holds);
    also(b, &suits, ir_lt(b, ir_i32(b, job->lanes * patch.vectors / 4), p->extents[COLUMNS]));
    return ir_and(b, suits, ir_le(b, ir_i32(b, patch.rows), p->extents[ROWS]));
}

/* Each has its columns of the panel, and those past the last are masked off. */
static Instance *start_patch(Widener *w, const Product *p, Value *scratch,
                             Value *const position[AXES], Patch patch)
{
    Builder *b = w->b;
    Instance *instances =
        patch_instances(w, position, patch.rows, patch.vectors, ARGUMENT_COUNT - AXES);
    for (int i = 0; i < patch.rows * patch.vectors; i++) {
        Lanes *arguments = instances[i].arguments;
        instances[i].mask = lanes_below(w, ir_sub(b, p->extents[COLUMNS], arguments[0].value));
        Value *offset = ir_i32(b, row_bytes(p, w->lanes, i % patch.vectors));
        arguments[PANEL] = (Lanes){advance_pointer(b, scratch, offset, ir_i32(b, 1)),
                                   row_bytes(p, w->lanes, patch.vectors), NULL};
        arguments[PATCH_X].value = position[COLUMNS];
        arguments[PATCH_Y].value = position[ROWS];
        arguments[PATCH_WIDTH].value = ir_i32(b, (int64_t)patch.vectors * w->lanes);
        arguments[PATCH_HEIGHT].value = ir_i32(b, patch.rows);
    }
    return instances;
}

/* Rows enough to repay packing, yet few enough to stay in the cache and to keep each thread busy.
 */
static Value *choose_block(Builder *b, const Product *p, Value *panels, int rows)
{
    Value *height = p->extents[ROWS];
    Value *turns = ir_with(b, OP_MAX, ir_narrow(b, p->rows), 1);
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
    Patch patch = choose_patch(p, job);
    int count = patch.rows * patch.vectors;
    Value *const *extents = p->extents;
    Value *counts[AXES] = {NULL, NULL, extents[2], extents[3]}, *position[AXES];
    counts[0] = ir_divide_up(b, extents[0], ir_i32(b, (int64_t)patch.vectors * job->lanes));
    Value *block = choose_block(b, p, counts[0], patch.rows);
    counts[1] = ir_divide_up(b, extents[1], block);

    Widener *w = begin_cells(b, job, "product", counts, position);
    Value *array =
        ir_array(b, (Array){.type = IR_I32, .space = SPACE_SHARED, .count = PANEL_BYTES / 4});
    Value *scratch = ir_op(b, OP_ARRAY_ADDRESS, IR_POINTER, VALUES(ir_name(array, "panel")), NULL);
    position[0] = ir_with(b, OP_MUL, position[0], (int64_t)patch.vectors * w->lanes);
    position[0] = ir_assume(b, position[0], 0, extents[0]->facts.high - 1);
    Value *top = position[1] = ir_mul(b, position[1], block);
    widen_region(w, p->packer->regions[0],
                 start_patch(w, p, scratch, position, (Patch){1, patch.vectors}), patch.vectors);

    Value *height = ir_assume(b, ir_min(b, block, ir_sub(b, extents[1], top)), 1, 1 << 30);
    Op *loop = ir_begin_for(b, ir_divide_up(b, height, ir_i32(b, patch.rows)), NO_VALUES);
    position[1] = ir_add(b, top, ir_with(b, OP_MUL, loop_index(loop), patch.rows));
    Instance *instances = start_patch(w, p, scratch, position, patch);
    /* Rows past the last repeat it, masked off. */
    for (int i = patch.vectors; i < count; i++) {
        Lanes *y = &instances[i].arguments[1];
        instances[i].mask = ir_and(b, instances[i].mask, ir_lt(b, y->value, extents[1]));
        y->value = ir_min(b, y->value, ir_with(b, OP_SUB, extents[1], 1));
    }
    w->patch_width = patch.vectors;
    widen_region(w, p->consumer->regions[0], instances, count);
    ir_end(b, NO_VALUES);
    return end_lane_launch(w);
}
