#include "ir/gpu/volumes.h"
#include "ir/analysis/variance.h"
#include "ir/folds/grid.h"
#include "ir/fusion/fusion.h"
#include "ir/gpu/gpu.h"
#include "ir/plan/options.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"
#include "ir/transform/jam.h"
#include "ir/transform/sliding.h"

enum { RESIDENT_THREADS = 512, MAX_SPECULATED_OPS = 12 };

/* One scalar of a stage's output, in shared memory. */
typedef struct {
    Value *array;
    Facts facts; /* of all that is stored there, if it is an integer */
    Map loaded;  /* by index, in this visit */
} SharedField;

typedef struct {
    Builder *b;
    const Volumes *volumes;
    PlaneTiles tiles;
    int consumer;
    Value *thread, *corner[2];
    SharedField **fields; /* by stage and store */
    Map sums;             /* a draft's sum to the SlidingSum of the cell before */
} Tile;

typedef struct {
    Tile *tile;
    int stage;          /* in hand */
    Value *at[2];       /* from the tile's corner */
    StoredValues *made; /* by stage */
} Cell;

int runs_in(const StageBox *box)
{
    return box->size[0] * box->size[1] / box->length;
}

void first_cell_of(const StageBox *box, int thread, int cell[2])
{
    int lines = box->size[!box->axis];
    cell[!box->axis] = thread % lines;
    cell[box->axis] = thread / lines * box->length;
}

int cells_in_room(const StageBox *boxes, int count, int room)
{
    int cells = 0;
    for (const StageBox *box = boxes; box < boxes + count; box++)
        if (box->room == room && box->pitch * box->size[1] > cells)
            cells = box->pitch * box->size[1];
    return cells;
}

static Value *extent_of(const Volumes *volumes, int axis)
{
    return volumes->stages.items[0].map->operands[axis];
}

/* Spare threads repeat the last run: a branch would keep loads in the loop over planes. */
static Cell *cells_of(Tile *t, int stage)
{
    Builder *b = t->b;
    const StageBox *box = &t->tiles.boxes[stage];
    int lines = box->size[!box->axis];
    Value *run = ir_with(b, OP_MIN, t->thread, runs_in(box) - 1), *first[2];
    first[!box->axis] = ir_with(b, OP_UREM, run, lines);
    first[box->axis] = ir_with(b, OP_MUL, ir_with(b, OP_UDIV, run, lines), box->length);
    Cell *cells = NEW_ARRAY(b->arena, Cell, box->length);
    for (int i = 0; i < box->length; i++) {
        cells[i] = (Cell){t, .made = NEW_ARRAY(b->arena, StoredValues, t->consumer)};
        for (int axis = 0; axis < 2; axis++) {
            int offset = box->low[axis] + (axis == box->axis ? i : 0);
            cells[i].at[axis] = ir_with(b, OP_ADD, first[axis], offset);
        }
    }
    return cells;
}

static Value *position_of(const Cell *cell, int axis)
{
    const Tile *t = cell->tile;
    const Op *padding = t->volumes->stages.items[cell->stage].padding[axis];
    int64_t constant;
    Value *rest = split_constant(cell->at[axis], &constant);
    Value *place = rest ? ir_add(t->b, t->corner[axis], rest) : t->corner[axis];
    place = ir_with(t->b, OP_ADD, place, constant);
    return padding ? ir_binary(t->b, padding->code, place, extent_of(t->volumes, axis)) : place;
}

/* Constants are added last, so that a run's accesses share one address. */
static Value *index_in(Builder *b, const StageBox *box, Value *const at[2])
{
    int64_t x, y;
    Value *column = split_constant(at[0], &x), *row = split_constant(at[1], &y);
    Value *index =
        scale_add(b, row ? row : ir_i32(b, 0), box->pitch, column ? column : ir_i32(b, 0));
    return ir_with(b, OP_ADD, index, (y - box->low[1]) * box->pitch + x - box->low[0]);
}

/* A window's centre has no rule, but with its neighbours' it shares their loads. */
static const Op *rule_of_window(const Cell *cell, const VolumeRead *centre, int axis)
{
    const Volumes *volumes = cell->tile->volumes;
    if (centre->strays[axis].low || centre->strays[axis].high)
        return NULL;
    LIST_EACH (read, volumes->stages.items[cell->stage].reads)
        if (read->source == centre->source && !is_plain_shift(volumes, read, axis))
            return read->strays[axis].rule;
    return NULL;
}

/* The cell that is as far from the reader's as the subscript is from its position. */
static Value *cell_read(Rewriter *r, const VolumeRead *read, int axis)
{
    Builder *b = r->b;
    const Cell *cell = r->context;
    const Tile *t = cell->tile;
    const StageBox *box = &t->tiles.boxes[read->source];
    const Op *rule = rule_of_window(cell, read, axis);
    if (!rule && is_plain_shift(t->volumes, read, axis)) {
        Affine form = affine_of(read->strays[axis].shifted);
        int64_t constant;
        Value *at = split_constant(cell->at[axis], &constant);
        constant += form.constant;
        form.constant = 0;
        LIST_EACH (term, form) {
            if (term->variable && position_axis(term->variable) == axis)
                term->variable = at ? at : ir_i32(b, 0);
            else if (term->variable)
                term->variable = rewritten(r, term->variable);
        }
        return ir_with(b, OP_ADD, emit_affine(b, &form), constant);
    }
    Value *origin = t->corner[axis];
    Value *subscript = rewritten(r, read->load->operands[ACCESS_X + axis]);
    if (t->volumes->stages.items[cell->stage].padding[axis])
        origin = ir_sub(b, position_of(cell, axis), cell->at[axis]);
    if (rule)
        subscript = ir_binary(b, rule->code, subscript, rule->operands[1]);
    Value *at = ir_sub(b, subscript, origin);
    at = ir_with(b, OP_UMIN, ir_with(b, OP_SUB, at, box->low[axis]), box->size[axis] - 1);
    return ir_with(b, OP_ADD, at, box->low[axis]);
}

static Value *read_volume(Rewriter *r, const VolumeRead *read)
{
    Builder *b = r->b;
    const Cell *cell = r->context;
    const Tile *t = cell->tile;
    const StageBox *box = &t->tiles.boxes[read->source];
    int store = store_read_by(&t->volumes->stages.items[read->source], read->load);
    if (box->host != read->source)
        return cell->made[read->source].items[store].value;
    SharedField *field = &t->fields[read->source][store];
    Value *at[2] = {cell_read(r, read, 0)};
    at[1] = cell_read(r, read, 1);
    Value *index = index_in(b, box, at), *value = map_get(&field->loaded, index);
    if (!value || !region_contains(value->region, b->region))
        value = ir_get(b, field->array, index);
    map_set(b->arena, &field->loaded, index, value);
    return is_integer(value->type) ? ir_assume(b, value, field->facts.low, field->facts.high)
                                   : value;
}

static Value *load_in_bounds(Rewriter *r, const Op *load)
{
    Builder *b = r->b;
    const Volumes *volumes = ((Cell *)r->context)->tile->volumes;
    Place place = rewritten_place(r, load);
    bool may_stray = !volumes->is_interior || volumes->has_extra_turns;
    for (int axis = 0; axis < AXES && may_stray; axis++) {
        const Op *rule = load->operands[ACCESS_X + axis]->op;
        if (!is_uniform(place.at[axis]) && !(rule && op_has(rule, EDGE_RULE)))
            place.at[axis] =
                ir_binary(b, OP_CLAMP_INDEX, place.at[axis], ir_extent(b, place.stream, axis));
    }
    return ir_load(b, place);
}

static Value *load_for_cell(Rewriter *r, const Op *load)
{
    const Cell *cell = r->context;
    LIST_EACH (read, cell->tile->volumes->stages.items[cell->stage].reads) {
        if (read->load != load)
            continue;
        Value *value = read_volume(r, read);
        return ir_select(r->b, rewritten(r, load->operands[ACCESS_GUARD]), value,
                         ir_zero(r->b, value->type));
    }
    return load_in_bounds(r, load);
}

static void store_result(Rewriter *r, const Op *store)
{
    Builder *b = r->b;
    const Cell *cell = r->context;
    const Tile *t = cell->tile;
    Place place = rewritten_place(r, store);
    for (int axis = 0; axis < 2 && !t->volumes->is_interior; axis++) {
        Value *unwrapped = ir_add(b, t->corner[axis], cell->at[axis]);
        place.guard = ir_and(b, place.guard, ir_lt(b, unwrapped, extent_of(t->volumes, axis)));
    }
    ir_store(b, place, rewritten(r, store->operands[ACCESS_VALUE]));
}

/* Neighbouring windows share most of their terms. */
static void slide_operands(Rewriter *r, const Op *op)
{
    Builder *b = r->b;
    Tile *t = ((Cell *)r->context)->tile;
    for (int i = 0; i < op->operand_count && !is_summing(op); i++) {
        Value *sum = op->operands[i];
        if (!sum->op || !is_summing(sum->op) || sum->region != op->parent)
            continue;
        if (!map_get(&t->sums, sum))
            map_set(b->arena, &t->sums, sum, NEW(b->arena, SlidingSum));
        replace(r, sum, slide_sum(b, map_get(&t->sums, sum), rewritten(r, sum)));
    }
}

static bool is_short_branch(const Op *op)
{
    for (int side = 0; side < 2 && op->code == OP_IF; side++)
        REGION_WALK (inner, op->regions[side])
            if (is_loop(inner))
                return false;
    return op->code == OP_IF &&
           region_size(op->regions[0]) + region_size(op->regions[1]) <= MAX_SPECULATED_OPS;
}

/* Away from the interior no load can fail, and outside branches neighbours share them. */
static void take_both_sides(Rewriter *r, const Op *branch)
{
    Values taken = inline_region(r, branch->regions[0], NULL);
    Values other = inline_region(r, branch->regions[1], NULL);
    for (int i = 0; i < branch->result_count; i++)
        replace(r, branch->results[i],
                ir_select(r->b, rewritten(r, branch->operands[0]), taken.items[i], other.items[i]));
}

/* What the draft knows of its position does not hold outside the domain. */
static bool run_in_cell(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    Cell *cell = r->context;
    slide_operands(r, op);
    if (op->code == OP_ASSUME) {
        replace(r, op->results[0], rewritten(r, op->operands[0]));
    } else if (op->code == OP_GET) {
        Value *table = rewritten(r, op->operands[0]);
        Value *index =
            ir_with(b, OP_UMIN, rewritten(r, op->operands[1]), table->op->as.array.count - 1);
        replace(r, op->results[0], ir_get(b, table, index));
    } else if (!cell->tile->volumes->is_interior && is_short_branch(op)) {
        take_both_sides(r, op);
    } else if (op->code == OP_LOAD) {
        replace(r, op->results[0], load_for_cell(r, op));
    } else if (op->code == OP_STORE && cell->stage == cell->tile->consumer) {
        store_result(r, op);
    } else if (op->code == OP_STORE) {
        note_store(r, op, &cell->made[cell->stage]);
    } else {
        return false;
    }
    return true;
}

static Jam jam_stage(Tile *t, int stage, Cell *cells, Value *plane)
{
    Builder *b = t->b;
    int count = t->tiles.boxes[t->tiles.boxes[stage].host].length;
    Value *(*positions)[AXES] = arena_allocate(b->arena, sizeof *positions * (size_t)count);
    for (int i = 0; i < count; i++) {
        cells[i].stage = stage;
        positions[i][0] = position_of(&cells[i], 0);
        positions[i][1] = position_of(&cells[i], 1);
        positions[i][2] = plane;
        positions[i][3] = ir_i32(b, 0);
    }
    Jam jam = jam_create(b, t->volumes->stages.items[stage].map->regions[0], positions, count);
    for (int i = 0; i < count; i++) {
        jam.copies[i].hook = run_in_cell;
        jam.copies[i].context = &cells[i];
    }
    return jam;
}

static void run_hosted_stages(Tile *t, int host, Cell *cells, Value *plane)
{
    for (int stage = 0; stage < t->consumer; stage++) {
        if (t->tiles.boxes[stage].host != host)
            continue;
        for (int i = 0; i < t->tiles.boxes[host].length; i++)
            cells[i].made[stage] = (StoredValues){0};
        Jam jam = jam_stage(t, stage, cells, plane);
        jam_region(&jam, t->volumes->stages.items[stage].map->regions[0]);
    }
    for (int i = 0; i < t->tiles.boxes[host].length; i++)
        cells[i].stage = host;
}

static void fill_box(Tile *t, int stage, Value *plane)
{
    Builder *b = t->b;
    const StageBox *box = &t->tiles.boxes[stage];
    Cell *cells = cells_of(t, stage);
    run_hosted_stages(t, stage, cells, plane);
    ir_begin_if(b, ir_with(b, OP_LT, t->thread, runs_in(box)));
    for (int k = 0; k < cells->made[stage].count; k++) {
        SharedField *field = &t->fields[stage][k];
        *field = (SharedField){field->array, .facts = {.low = INT64_MAX, .high = INT64_MIN}};
        for (int i = 0; i < box->length; i++) {
            Value *value = cells[i].made[stage].items[k].value;
            if (is_integer(value->type) && value->facts.low < field->facts.low)
                field->facts.low = value->facts.low;
            if (is_integer(value->type) && value->facts.high > field->facts.high)
                field->facts.high = value->facts.high;
            ir_set(b, field->array, index_in(b, box, cells[i].at), value);
        }
    }
    ir_end(b, NO_VALUES);
    group_barrier(b);
}

/* Whether the consumer's threads may still be reading the room that is filled first. */
static bool reads_first_room(const Tile *t)
{
    int first = 0;
    while (t->tiles.boxes[first].host != first)
        first++;
    for (int stage = first; stage <= t->consumer; stage++)
        LIST_EACH (read, t->volumes->stages.items[stage].reads)
            if (t->tiles.boxes[read->source].room == first &&
                t->tiles.boxes[stage].host == t->consumer)
                return true;
    return false;
}

/* A value of the consumer's that follows from turns alone, ahead of its place. */
static Value *computed_early(Rewriter *r, Value *value)
{
    if (value->op && !is_uniform(value)) {
        for (int i = 0; i < value->op->operand_count; i++)
            computed_early(r, value->op->operands[i]);
        rewrite_op(r, value->op);
    }
    return rewritten(r, value);
}

static const Visit *visit_in(const Tile *t, const Region *region)
{
    LIST_EACH (visit, t->volumes->visits)
        if (visit->region == region)
            return visit;
    return NULL;
}

static void make_plane(Jam *jam, const Visit *visit)
{
    Cell *cells = jam->copies[0].context;
    Tile *t = cells->tile;
    if (!visit)
        return;
    Value *plane = ir_binary(t->b, OP_CLAMP_INDEX, computed_early(jam->copies, visit->plane),
                             extent_of(t->volumes, 2));
    if (reads_first_room(t))
        group_barrier(t->b);
    for (int stage = 0; stage < t->consumer; stage++)
        if (t->tiles.boxes[stage].host == stage)
            fill_box(t, stage, plane);
    run_hosted_stages(t, t->consumer, cells, plane);
}

/* A cell that has had all its turns keeps its values through the others'. */
static bool loop_over_planes(Jam *jam, Op *loop)
{
    Builder *b = jam->b;
    const Visit *visit = visit_in(((Cell *)jam->copies[0].context)->tile, loop->regions[0]);
    if (!visit)
        return false;
    Op *turns =
        ir_begin_for(b, visit->turns, jam_gather(jam, loop->operands + 1, loop->result_count));
    turns->as.unroll = 1;
    replace(jam->copies, loop_index(loop), loop_index(turns));
    make_plane(jam, visit);
    Values next = jam_turn(jam, loop, loop_index(turns), turns->regions[0]->arguments.items + 1);
    for (int i = 0; i < next.count && !is_uniform(loop->operands[0]); i++) {
        Value *count = rewritten(&jam->copies[i / loop->result_count], loop->operands[0]);
        next.items[i] =
            ir_select(b, ir_lt(b, loop_index(turns), count), next.items[i], loop_carried(turns, i));
    }
    jam_spread(jam, loop->results, loop->result_count, ir_end(b, next));
    return true;
}

static void run_tile(Tile *t, const Volumes *volumes)
{
    const Region *body = volumes->stages.items[t->consumer].map->regions[0];
    t->volumes = volumes;
    Jam jam = jam_stage(t, t->consumer, cells_of(t, t->consumer), ir_i32(t->b, 0));
    jam.hook = loop_over_planes;
    make_plane(&jam, visit_in(t, body));
    jam_region(&jam, body);
}

static Value *lies_inside(const Tile *t, const Volumes *interior)
{
    Builder *b = t->b;
    Value *is_inside = interior->holds;
    for (int axis = 0; axis < 2 && !is_integer_constant(is_inside, 0); axis++) {
        Value *first = ir_i32(b, 0), *last = extent_of(t->volumes, axis);
        for (int i = 0; i <= t->consumer; i++) {
            const VolumeStage *stage = &interior->stages.items[i];
            const StageBox *box = &t->tiles.boxes[t->tiles.boxes[i].host];
            first = ir_max(b, first, ir_with(b, OP_SUB, stage->lo[axis], box->low[axis]));
            last = ir_min(b, last,
                          ir_with(b, OP_SUB, stage->hi[axis], box->low[axis] + box->size[axis]));
        }
        also(b, &is_inside, ir_le(b, first, t->corner[axis]));
        also(b, &is_inside, ir_le(b, t->corner[axis], last));
    }
    return is_inside;
}

static void declare_fields(Tile *t)
{
    Builder *b = t->b;
    t->fields = NEW_ARRAY(b->arena, SharedField *, t->consumer);
    for (int i = 0; i < t->consumer; i++) {
        const VolumeStage *stage = &t->volumes->stages.items[i];
        int room = t->tiles.boxes[i].room, cells = cells_in_room(t->tiles.boxes, t->consumer, i);
        t->fields[i] = NEW_ARRAY(b->arena, SharedField, stage->stores.count);
        for (int k = 0; k < stage->stores.count && room >= 0; k++) {
            IrType type = memory_value_type(stage->stores.items[k]->as.access.type);
            t->fields[i][k].array =
                room == i ? shared_array(b, type, cells) : t->fields[room][k].array;
        }
    }
}

void count_plane_tiles(Builder *b, const Volumes *volumes, PlaneTiles tiles, Value *counts[2])
{
    for (int axis = 0; axis < 2; axis++)
        counts[axis] = divide_up_by(b, extent_of(volumes, axis),
                                    tiles.boxes[volumes->stages.count - 1].size[axis]);
}

Value *launch_plane_tiles(Builder *b, const Volumes *volumes, PlaneTiles tiles)
{
    Tile t = {b, volumes, tiles, .consumer = volumes->stages.count - 1};
    const Op *consumer = volumes->stages.items[t.consumer].map;
    Volumes interior = interior_of_volumes(b, volumes);
    Value *counts[2], *number[2];
    count_plane_tiles(b, volumes, tiles, counts);
    Launch as = {variant_name(b, consumer, "planes"), TARGET_GPU, tiles.threads,
                 schedule_option(b, "resident", RESIDENT_THREADS / tiles.threads),
                 .is_optional = true};
    Value *groups = ir_mul(b, counts[0], counts[1]), *work = estimate_work(b, consumer);
    Op *launch = ir_begin_launch(b, as, groups, work, overwritten_streams(b->arena, consumer));
    t.thread = launch_thread(launch);
    split_index(b, launch_group(launch), counts, 2, number);
    /* The last row of tiles is slow, so it goes first. */
    Value *row = ir_select(b, ir_with(b, OP_EQ, number[1], 0), counts[1], number[1]);
    number[1] = ir_with(b, OP_SUB, row, 1);
    for (int axis = 0; axis < 2; axis++) {
        Value *corner = ir_with(b, OP_MUL, number[axis], tiles.boxes[t.consumer].size[axis]);
        t.corner[axis] = ir_assume(b, corner, 0, extent_of(volumes, axis)->facts.high - 1);
    }
    declare_fields(&t);
    Value *is_inside = lies_inside(&t, &interior);
    if (is_integer_constant(is_inside, 0)) {
        run_tile(&t, volumes);
    } else {
        ir_begin_if(b, is_inside);
        run_tile(&t, &interior);
        ir_next_region(b, NO_VALUES);
        run_tile(&t, volumes);
        ir_end(b, NO_VALUES);
    }
    return ir_end(b, NO_VALUES)[0];
}
