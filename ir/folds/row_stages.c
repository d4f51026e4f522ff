#include "ir/folds/row_stages.h"
#include "ir/streams.h"

typedef struct {
    Builder *b;
    Stages stages;
    Map home, last_use; /* each value that varies along the row, to the numbers of stages */
} Cutter;

static int *new_int(Builder *b, int number)
{
    return arena_copy(b->arena, &number, sizeof number);
}

int words_of(const Value *value)
{
    return type_size(value->type) == 8 ? 2 : 1;
}

/* Returns whether any of the values varies along the row. */
static bool note_uses(Cutter *c, Value *const *values, int count)
{
    bool any_varies = false;
    int now = c->stages.stages.count - 1;
    for (int i = 0; i < count; i++) {
        const int *home = map_get(&c->home, values[i]);
        int *last = map_get(&c->last_use, values[i]);
        any_varies |= home != NULL;
        if (!home || !last || *last == now)
            continue;
        Stage *stage = &c->stages.stages.items[*home];
        if (*last == *home && values[i]->op->code != OP_ACROSS)
            LIST_PUSH(c->b->arena, stage->lasting, values[i]);
        for (; *last < now; ++*last)
            c->stages.stages.items[*last].kept_words += words_of(values[i]);
    }
    return any_varies;
}

static bool note_op(Cutter *c, const Op *op)
{
    bool does_vary = note_uses(c, op->operands, op->operand_count);
    for (int i = 0; i < op->region_count; i++) {
        does_vary |= note_uses(c, op->regions[i]->yields.items, op->regions[i]->yields.count);
        REGION_EACH (inner, op->regions[i])
            does_vary |= note_op(c, inner);
    }
    return does_vary;
}

static void note_results(Cutter *c, const Op *op)
{
    int now = c->stages.stages.count - 1;
    for (int i = 0; i < op->result_count; i++) {
        map_set(c->b->arena, &c->home, op->results[i], new_int(c->b, now));
        map_set(c->b->arena, &c->last_use, op->results[i], new_int(c->b, now));
    }
}

Stages cut_into_stages(Builder *b, const Op *map, int along, Op *const *folds)
{
    const Region *body = map->regions[0];
    Cutter c = {b, .stages = {.map = map, .along = along}};
    map_set(b->arena, &c.home, body->arguments.items[along], new_int(b, 0));
    LIST_PUSH(b->arena, c.stages.stages, (Stage){0});
    int loaded_words = 0;
    REGION_EACH (op, body) {
        int now = c.stages.stages.count - 1;
        Stage *stage = &c.stages.stages.items[now];
        bool does_vary = note_op(&c, op);
        if (op->code != OP_ACROSS) {
            StageOps *ops = does_vary ? &stage->each : &stage->once;
            LIST_PUSH(b->arena, *ops, op);
            if (does_vary)
                note_results(&c, op);
            c.stages.element_ops += does_vary ? op_cost(op) : 0;
            for (int i = 0; i < op->region_count && does_vary; i++)
                c.stages.element_ops += region_size(op->regions[i]);
            if (does_vary && now == 0 && op->code == OP_LOAD)
                loaded_words += words_of(op->results[0]);
            continue;
        }
        LIST_PUSH(b->arena, stage->terms, op->operands[0]);
        LIST_PUSH(b->arena, stage->results, op->results[0]);
        stage->is_scan = folds[op->as.number]->code == OP_SCAN;
        if (stage->is_scan)
            note_results(&c, op);
        if (!op->next || op->next->code != OP_ACROSS || op->next->as.number != op->as.number) {
            stage->fold = fold_of(b, folds[op->as.number]);
            LIST_PUSH(b->arena, c.stages.stages, (Stage){0});
        }
    }
    c.stages.kept_words = loaded_words;
    LIST_EACH (stage, c.stages.stages)
        if (stage->kept_words > c.stages.kept_words)
            c.stages.kept_words = stage->kept_words;
    return c.stages;
}

Value *count_rows(Builder *b, const Stages *stages, Value *extents[AXES])
{
    for (int axis = 0; axis < AXES; axis++)
        extents[axis] = axis == stages->along ? ir_i32(b, 1) : stages->map->operands[axis];
    return product_of(b, extents, AXES);
}

Job row_job(Builder *b, const Stages *stages, const char *suffix, int targets)
{
    const Op *map = stages->map;
    Value *work = ir_with(b, OP_MUL, element_count(b, map->operands), region_size(map->regions[0]));
    return (Job){map->as.operation.name, suffix, targets, work,
                 .filled = overwritten_streams(b->arena, map)};
}

bool has_scans(const Stages *stages)
{
    LIST_EACH (stage, stages->stages)
        if (stage->is_scan)
            return true;
    return false;
}

bool writes_before_last_stage(const Stages *stages)
{
    for (int i = 0; i + 1 < stages->stages.count; i++)
        LIST_EACH (op, stages->stages.items[i].each)
            if ((*op)->code == OP_STORE)
                return true;
    return false;
}
