#include "ir/folds/row_registers.h"

enum { CHUNK = 8 }; /* elements that are skipped together where the row has ended */

/* The context is the guard. A row's own loads need none, as a team with no row repeats the last. */
static bool guard_unless_own_load(Rewriter *r, Op *op)
{
    return (op->code != OP_LOAD || r->outer) && guard_access(r, op);
}

void hold_row(Held *h, const Stages *stages, Value *const at[AXES], Value *leads)
{
    h->row = NEW_ARRAY(h->b->arena, Rewriter, 1);
    *h->row = (Rewriter){.b = h->b, .hook = guard_unless_own_load, .context = leads};
    for (int axis = 0; axis < AXES; axis++)
        if (axis != stages->along)
            replace(h->row, stages->map->regions[0]->arguments.items[axis], at[axis]);
}

void hold_elements(Held *h, const Stages *stages, Value *first, Value *step, Value *live)
{
    Builder *b = h->b;
    h->elements = NEW_ARRAY(b->arena, Rewriter, h->rounds * h->width);
    h->exists = new_values(b, h->rounds).items;
    h->is_done = (Map){0};
    for (int round = 0; round < h->rounds; round++) {
        Value *offset = ir_with(b, OP_MUL, step, round);
        Value *vector = ir_add(b, first, offset);
        h->exists[round] = ir_lt(b, offset, live);
        for (int i = 0; i < h->width; i++) {
            Rewriter *r = &h->elements[round * h->width + i];
            *r = (Rewriter){b, guard_unless_own_load, h->exists[round], .outer = h->row};
            replace(r, stages->map->regions[0]->arguments.items[stages->along],
                    scale_add(b, vector, h->width, ir_i32(b, i)));
        }
    }
}

static bool uses_any(const Op *op, const Map *ops)
{
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i]->op && map_get(ops, op->operands[i]->op))
            return true;
    return false;
}

void start_stage_loads(Held *h, const Stage *stage)
{
    Arena *arena = h->b->arena;
    Map must_wait = {0}, is_needed = {0};
    LIST_EACH (op, stage->each)
        if ((*op)->region_count || uses_any(*op, &must_wait))
            map_set(arena, &must_wait, *op, *op);
    for (int i = stage->each.count - 1; i >= 0; i--) {
        Op *op = stage->each.items[i];
        if (map_get(&must_wait, op) || (op->code != OP_LOAD && !map_get(&is_needed, op)))
            continue;
        map_set(arena, &h->is_done, op, op);
        for (int k = 0; k < op->operand_count; k++)
            if (op->operands[k]->op)
                map_set(arena, &is_needed, op->operands[k]->op, op);
    }
    for (int i = 0; i < h->rounds * h->width; i++)
        LIST_EACH (op, stage->each)
            if (map_get(&h->is_done, *op))
                rewrite_op(&h->elements[i], *op);
}

static bool loads_own_element(const Op *op, const Region *body)
{
    int positions = 0;
    for (int i = 0; op->code == OP_LOAD && i < op->operand_count; i++) {
        const Value *operand = op->operands[i];
        if (operand->region == body && operand->op)
            return false;
        positions += operand->region == body;
    }
    return positions > 1;
}

void start_later_loads(Held *h, const Stages *stages)
{
    int spare_words = stages->kept_words;
    for (int stage = 1; stage < stages->stages.count; stage++) {
        int unused = stages->kept_words - stages->stages.items[stage - 1].kept_words;
        spare_words = unused < spare_words ? unused : spare_words;
        LIST_EACH (op, stages->stages.items[stage].each) {
            if (!loads_own_element(*op, stages->map->regions[0]) ||
                words_of((*op)->results[0]) > spare_words)
                continue;
            spare_words -= words_of((*op)->results[0]);
            map_set(h->b->arena, &h->is_done, *op, *op);
            for (int i = 0; i < h->rounds * h->width; i++)
                rewrite_op(&h->elements[i], *op);
        }
    }
}

static bool is_ahead(const Held *h, const Value *value)
{
    return map_get(&h->is_done, value->op);
}

/* Runs some rounds, and adds to `made` all that outlives them: for each round, its elements'
 * lasting values, and then their terms or, for a reduction, their tree. */
static void run_rounds(Held *h, const Stage *stage, int first, int end, Values *made)
{
    Builder *b = h->b;
    for (int i = first * h->width; i < end * h->width; i++)
        LIST_EACH (op, stage->each)
            if ((*op)->code != OP_STORE && !map_get(&h->is_done, *op))
                rewrite_op(&h->elements[i], *op);
    Values *terms = NEW_ARRAY(b->arena, Values, h->width);
    for (int round = first; round < end; round++) {
        for (int i = 0; i < h->width; i++) {
            Rewriter *r = &h->elements[round * h->width + i];
            LIST_EACH (op, stage->each)
                if ((*op)->code == OP_STORE)
                    rewrite_op(r, *op);
            LIST_EACH (value, stage->lasting)
                if (!is_ahead(h, *value))
                    LIST_PUSH(b->arena, *made, rewritten(r, *value));
            terms[i] = rewritten_all(r, stage->terms.items, stage->terms.count);
        }
        if (!stage->is_scan && stage->terms.count)
            combine_tree(&stage->fold, terms, NULL, h->width);
        for (int i = 0; i < (stage->is_scan ? h->width : 1); i++)
            LIST_EACH (term, terms[i])
                LIST_PUSH(b->arena, *made, *term);
    }
}

Values *run_held_elements(Held *h, const Stage *stage)
{
    Builder *b = h->b;
    Values *terms = NEW_ARRAY(b->arena, Values, h->rounds * h->width), *next = terms;
    int step = CHUNK > h->width ? CHUNK / h->width : 1;
    for (int first = 0; first < h->rounds; first += step) {
        int end = first + step < h->rounds ? first + step : h->rounds;
        bool is_idle = true;
        LIST_EACH (op, stage->each)
            is_idle &= map_get(&h->is_done, *op) != NULL;
        Values made = {0}, zeros = {0};
        if (!is_idle)
            ir_begin_if(b, h->exists[first]);
        run_rounds(h, stage, first, end, &made);
        Value **results = made.items;
        if (!is_idle) {
            LIST_EACH (value, made)
                LIST_PUSH(b->arena, zeros, ir_zero(b, (*value)->type));
            ir_next_region(b, made);
            results = ir_end(b, zeros);
        }
        for (int round = first; round < end; round++) {
            for (int i = 0; i < h->width; i++)
                LIST_EACH (value, stage->lasting)
                    if (!is_ahead(h, *value))
                        replace(&h->elements[round * h->width + i], *value, *results++);
            for (int i = 0; i < (stage->is_scan ? h->width : 1); i++, results += stage->terms.count)
                *next++ = (Values){results, stage->terms.count, 0};
        }
    }
    return terms;
}

void begin_held_stage(Held *h, const Stage *stage)
{
    LIST_EACH (op, stage->once)
        rewrite_op(h->row, *op);
}
