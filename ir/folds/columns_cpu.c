/* Each stage goes down a strip, whose columns take SIMD lanes. All that a later stage needs waits
 * in buffers, loads included: the rows of a strip often compete for a few sets of the cache. */
#include "ir/cpu/cpu.h"
#include "ir/folds/element.h"
#include "ir/folds/reduction.h"
#include "ir/folds/row_stages.h"
#include "ir/rewrite.h"

enum { LINE = 16, WIDEST_STRIP = 1024, BATCH = 4 };

typedef struct {
    Builder *b;
    const Stages *stages;
    const Stage *stage;
    Value *corner[AXES], *used, *pitch, *height;
    int longest, capacity;
    Map for_columns, for_elements; /* values to their buffers */
} Buffered;

static Value *new_buffer(Builder *b, const Value *value, int count)
{
    return shared_array(b, value->type == IR_BOOL ? IR_I32 : value->type, count);
}

static void restore(Rewriter *r, const Map *buffers, Value *const *values, int count, Value *index)
{
    for (int i = 0; i < count; i++) {
        Value *kept = ir_get(r->b, map_get(buffers, values[i]), index);
        replace(r, values[i], ir_from_number(r->b, kept, values[i]->type));
    }
}

static void save(Rewriter *r, const Map *buffers, Value *const *values, int count, Value *index)
{
    for (int i = 0; i < count; i++)
        ir_set(r->b, map_get(buffers, values[i]), index,
               ir_as_number(r->b, rewritten(r, values[i])));
}

static void recall_once(const Buffered *s, Rewriter *r, const Stage *stage, Value *lane)
{
    LIST_EACH (op, stage->once) {
        if ((*op)->result_count && map_get(&s->for_columns, (*op)->results[0]))
            restore(r, &s->for_columns, (*op)->results, (*op)->result_count, lane);
        else if ((*op)->code != OP_STORE)
            copy_op(r, *op);
    }
}

/* Has what the column had once in the earlier stages. */
static Rewriter enter_column(const Buffered *s, Value *lane)
{
    Rewriter r = {.b = s->b};
    Value *const *position = s->stages->map->regions[0]->arguments.items;
    replace_all(&r, position + 1, s->corner + 1, AXES - 1);
    replace(&r, position[0], as_subscript(s->b, ir_add(s->b, s->corner[0], lane), 1));
    for (const Stage *earlier = s->stages->stages.items; earlier < s->stage; earlier++) {
        recall_once(s, &r, earlier, lane);
        restore(&r, &s->for_columns, earlier->results.items, earlier->results.count, lane);
    }
    return r;
}

/* Runs the stage for one element of the strip, and gives its terms. */
static Values run_element(void *context, Value *const position[AXES])
{
    const Buffered *s = context;
    const Stage *stage = s->stage;
    Builder *b = s->b;
    Rewriter r = enter_column(s, position[0]);
    recall_once(s, &r, stage, position[0]);
    replace(&r, s->stages->map->regions[0]->arguments.items[s->stages->along], position[1]);
    Value *index = ir_add(b, ir_mul(b, position[1], s->pitch), position[0]);
    for (const Stage *earlier = s->stages->stages.items; earlier < stage; earlier++)
        restore(&r, &s->for_elements, earlier->lasting.items, earlier->lasting.count, index);
    LIST_EACH (op, stage->each)
        copy_op(&r, *op);
    save(&r, &s->for_elements, stage->lasting.items, stage->lasting.count, index);
    return rewritten_all(&r, stage->terms.items, stage->terms.count);
}

static Value *begin_lanes(const Buffered *s)
{
    Op *loop = ir_begin_for(s->b, s->used, NO_VALUES);
    mark_long_and_independent(loop);
    return loop_index(loop);
}

/* Subscripts are computed again instead, so that the accesses stay dense. */
static bool is_worth_keeping(const Buffered *s, const Op *op)
{
    bool is = op->region_count || (op->result_count && is_float(op->results[0]->type));
    for (int i = 0; i < op->operand_count; i++)
        is |= map_get(&s->for_columns, op->operands[i]) != NULL;
    return is;
}

static void run_once(Buffered *s)
{
    Builder *b = s->b;
    LIST_EACH (op, s->stage->once)
        for (int i = 0; i < (*op)->result_count && is_worth_keeping(s, *op); i++)
            map_set(b->arena, &s->for_columns, (*op)->results[i],
                    new_buffer(b, (*op)->results[i], WIDEST_STRIP));
    Value *lane = begin_lanes(s);
    Rewriter r = enter_column(s, lane);
    LIST_EACH (op, s->stage->once) {
        copy_op(&r, *op);
        if (is_worth_keeping(s, *op))
            save(&r, &s->for_columns, (*op)->results, (*op)->result_count, lane);
    }
    ir_end(b, NO_VALUES);
}

static void run_stage(Buffered *s)
{
    Builder *b = s->b;
    const Stage *stage = s->stage;
    Value *zero = ir_i32(b, 0);
    run_once(s);
    LIST_EACH (value, stage->lasting)
        map_set(b->arena, &s->for_elements, *value, new_buffer(b, *value, s->capacity));
    if (!stage->results.count) {
        Value *row = as_subscript(b, loop_index(ir_begin_for(b, s->height, NO_VALUES)), 1);
        run_element(s, (Value *[AXES]){begin_lanes(s), row});
        ir_end(b, NO_VALUES);
        ir_end(b, NO_VALUES);
        return;
    }
    Fold f = stage->fold;
    f.take = run_element;
    f.context = s;
    LIST_EACH (op, stage->each)
        f.has_effects |= (*op)->code == OP_STORE;
    int batch = batch_of(f.size, BATCH * f.size, stage->each.count + region_size(f.combine), BATCH);
    Values totals = build_column_trees(&f, (Value *[]){zero, zero, zero, zero}, s->used,
                                       WIDEST_STRIP, s->height, s->longest, batch);
    for (int i = 0; i < totals.count; i++)
        map_set(b->arena, &s->for_columns, stage->results.items[i], totals.items[i]);
}

void buffer_columns(Builder *b, const Stages *stages, int longest, int capacity)
{
    Buffered s = {b, stages, .height = stages->map->operands[stages->along], .longest = longest,
                  .capacity = capacity};
    Value *extents[AXES], *columns = ir_narrow(b, count_rows(b, stages, extents));
    Value *share = ir_divide_up(b, columns, ir_device(b, DEVICE_UNITS));
    share = ir_with(b, OP_ADD, ir_min(b, share, extents[0]), LINE - 1);
    s.pitch = ir_min(b, share, ir_binary(b, OP_DIV, ir_i32(b, capacity), s.height));
    s.pitch = ir_with(b, OP_AND, clamp_between(b, s.pitch, LINE, WIDEST_STRIP), -LINE);
    extents[0] = ir_divide_up(b, extents[0], s.pitch);
    Value *item = begin_items(b, row_job(b, stages, "buffered_strip", TARGET_CPU),
                              product_of(b, extents, AXES));
    split_index(b, ir_narrow(b, item), extents, AXES, s.corner);
    s.corner[0] = ir_mul(b, s.corner[0], s.pitch);
    s.used = ir_min(b, ir_sub(b, stages->map->operands[0], s.corner[0]), s.pitch);
    LIST_EACH (stage, stages->stages) {
        s.stage = stage;
        run_stage(&s);
    }
    end_items(b);
}
