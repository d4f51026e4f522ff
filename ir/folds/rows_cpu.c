/* Each stage is a loop along the row, whose turns take SIMD lanes. What a later stage needs of an
 * element waits in a buffer, unless it can simply be loaded again. */
#include "ir/cpu/cpu.h"
#include "ir/folds/element.h"
#include "ir/folds/reduction.h"
#include "ir/folds/row_stages.h"
#include "ir/folds/running.h"
#include "ir/gpu/tiling.h"
#include "ir/rewrite.h"

enum { SCAN_BATCH = 16 };

typedef struct {
    Value *value;
    Value *buffer; /* or NULL, to load it again */
} Kept;

typedef struct {
    Rewriter own; /* of what the row has once */
    const Stage *stage;
    Value *x;
    LIST(Kept) kept;
    int earlier; /* how many of those the stages before this one made */
    int longest;
    bool may_reload;
    Values scanned; /* the buffers of this stage's scan */
} Row;

static bool is_direct_load(const Row *row, const Value *value)
{
    const Op *load = defined_by(value, OP_LOAD);
    for (int i = 0; load && i < load->operand_count; i++) {
        const Value *operand = load->operands[i];
        if (operand->region == value->region && operand != row->x &&
            !replacement_of(&row->own, operand))
            return false;
    }
    return load != NULL;
}

static Value *keep(Row *row, Value *value)
{
    Builder *b = row->own.b;
    Kept kept = {.value = value};
    if (!row->may_reload || !is_direct_load(row, value))
        kept.buffer = shared_array(b, value->type == IR_BOOL ? IR_I32 : value->type, row->longest);
    LIST_PUSH(b->arena, row->kept, kept);
    return kept.buffer;
}

/* Runs the stage for one element, and gives its terms. */
static Values run_element(void *context, Value *const position[AXES])
{
    const Row *row = context;
    Value *x = position[0];
    const Stage *stage = row->stage;
    Builder *b = row->own.b;
    Rewriter r = {.b = b, .outer = &row->own};
    replace(&r, row->x, x);
    for (int i = 0; i < row->earlier; i++) {
        Kept kept = row->kept.items[i];
        if (!kept.buffer) {
            copy_op(&r, kept.value->op);
            continue;
        }
        replace(&r, kept.value, ir_from_number(b, ir_get(b, kept.buffer, x), kept.value->type));
    }
    LIST_EACH (op, stage->each)
        copy_op(&r, *op);
    for (int i = 0; i < stage->lasting.count; i++) {
        Kept kept = row->kept.items[row->earlier + i];
        if (kept.buffer)
            ir_set(b, kept.buffer, x, ir_as_number(b, rewritten(&r, kept.value)));
    }
    return rewritten_all(&r, stage->terms.items, stage->terms.count);
}

static void run_elements(Row *row, Value *length)
{
    Builder *b = row->own.b;
    Op *loop = ir_begin_for(b, length, NO_VALUES);
    mark_long_and_independent(loop);
    Value *x = as_subscript(b, loop_index(loop), 1);
    Values terms = run_element(row, (Value *[AXES]){x});
    if (terms.count)
        set_tuple(&row->stage->fold, row->scanned, x, terms);
    ir_end(b, NO_VALUES);
}

static Values take_term(void *context, Value *x, Value *exists)
{
    (void)exists;
    const Row *row = context;
    return get_tuple(&row->stage->fold, row->scanned, x);
}

static void give_result(void *context, Value *x, Values result)
{
    const Row *row = context;
    set_tuple(&row->stage->fold, row->scanned, x, result);
}

static void run_stage(Row *row, const Stage *stage, Value *length)
{
    Builder *b = row->own.b;
    Fold f = stage->fold;
    row->stage = stage;
    row->earlier = row->kept.count;
    row->scanned = NO_VALUES;
    LIST_EACH (op, stage->once)
        copy_op(&row->own, *op);
    LIST_EACH (value, stage->lasting)
        keep(row, *value);
    if (stage->results.count && !stage->is_scan) {
        f.take = run_element;
        f.context = row;
        Values total = reduce_in_lanes(&f, length, row->longest);
        replace_all(&row->own, stage->results.items, total.items, total.count);
        return;
    }
    LIST_EACH (result, stage->results)
        LIST_PUSH(b->arena, row->scanned, keep(row, *result));
    if (stage->each.count || stage->is_scan)
        run_elements(row, length);
    if (stage->is_scan) {
        int batch = batch_of(f.size, 8 * SCAN_BATCH, 3 * region_size(f.combine), SCAN_BATCH);
        Walker walker = {take_term, give_result, row, batch, .finishes = true};
        scan_by_walking(&f, &walker, ir_i32(b, 0), length, log2_of(row->longest), no_prefix(&f));
    }
}

void buffer_rows(Builder *b, const Stages *stages, int longest)
{
    const Op *map = stages->map;
    Value *const *position = map->regions[0]->arguments.items, *at[AXES];
    Value *item = begin_items(b, row_job(b, stages, "buffered", TARGET_CPU),
                              product_of(b, map->operands + 1, AXES - 1));
    split_index(b, ir_narrow(b, item), map->operands + 1, AXES - 1, at + 1);
    Row row = {.own = {.b = b}, .x = position[0], .longest = longest};
    row.may_reload = !writes_before_last_stage(stages);
    replace_all(&row.own, position + 1, at + 1, AXES - 1);
    LIST_EACH (stage, stages->stages)
        run_stage(&row, stage, map->operands[0]);
    end_items(b);
}
