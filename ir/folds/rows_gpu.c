/* The host sizes a team to the row, from one thread to a whole group. Each warp of a team has a
 * stretch of the row, as a LaneRun. A thread's elements are copies of the code, so what they keep
 * between stages is in registers. Counts along x are in vectors. */
#include "ir/folds/row_stages.h"
#include "ir/folds/running.h"
#include "ir/rewrite.h"

enum { CHUNK = 8 }; /* elements that are skipped together where the row has ended */

typedef struct {
    Builder *b;
    int width, rounds;
    Value *length, *lane_bits, *warp_bits, *stretch_length;
    Group group;
    Value *rank, *stretch; /* this lane's number in its stretch; this warp's in its team */
    Value *live;           /* the vectors from the stretch's start to the row's end */
    Value **exists;        /* for each round */
    Rewriter row, *elements;
    Map is_done; /* ops that went ahead of their stage */
} Team;

/* The context is the guard. A row's own loads need none, as a team with no row repeats the last. */
static bool guard_access(Rewriter *r, Op *op)
{
    if (!is_access(op) || (op->code == OP_LOAD && !r->outer))
        return false;
    Place place = rewritten_place(r, op);
    place.guard = ir_and(r->b, place.guard, r->context);
    if (op->code == OP_STORE)
        ir_store(r->b, place, rewritten(r, op->operands[ACCESS_VALUE]));
    else
        replace(r, op->results[0], ir_load(r->b, place));
    return true;
}

/* Returns whether the team has a row. */
static Value *locate_team(Team *t, const Op *map, Value *rows)
{
    Builder *b = t->b;
    Value *at[AXES], *thread = ir_extend(b, t->group.thread);
    thread = scale_add(b, ir_extend(b, t->group.index), GROUP_THREADS, thread);
    Value *team = ir_binary(b, OP_USHR, thread, ir_add(b, t->lane_bits, t->warp_bits));
    Value *has_row = ir_lt(b, team, rows);
    team = ir_narrow(b, ir_min(b, team, ir_with(b, OP_SUB, rows, 1)));
    split_index(b, team, map->operands + 1, AXES - 1, at + 1);
    t->rank = low_bits(b, t->group.thread, t->lane_bits);
    t->stretch = low_bits(b, t->group.warp, t->warp_bits);
    Value *leads = ir_and(b, has_row, ir_with(b, OP_EQ, ir_or(b, t->rank, t->stretch), 0));
    t->row = (Rewriter){.b = b, .hook = guard_access, .context = leads};
    replace_all(&t->row, map->regions[0]->arguments.items + 1, at + 1, AXES - 1);
    return has_row;
}

/* Gives the team the `length` vectors from `first` on. */
static void take_elements(Team *t, const Op *map, Value *has_row, Value *first)
{
    Builder *b = t->b;
    Value *start = ir_mul(b, t->stretch, t->stretch_length);
    t->live = ir_select(b, has_row, ir_sub(b, t->length, start), ir_i32(b, 0));
    start = ir_add(b, ir_add(b, first, start), t->rank);
    t->elements = NEW_ARRAY(b->arena, Rewriter, t->rounds * t->width);
    t->exists = new_values(b, t->rounds).items;
    t->is_done = (Map){0};
    for (int round = 0; round < t->rounds; round++) {
        Value *offset = ir_with(b, OP_MUL, power_of_two(b, t->lane_bits), round);
        Value *vector = ir_add(b, start, offset);
        t->exists[round] = ir_lt(b, offset, ir_sub(b, t->live, t->rank));
        for (int i = 0; i < t->width; i++) {
            Rewriter *r = &t->elements[round * t->width + i];
            *r = (Rewriter){b, guard_access, t->exists[round], .outer = &t->row};
            replace(r, map->regions[0]->arguments.items[0],
                    scale_add(b, vector, t->width, ir_i32(b, i)));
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

/* Puts the whole row's loads in flight, but for those that follow from a branch. */
static void start_stage_loads(Team *t, const Stage *stage)
{
    Arena *arena = t->b->arena;
    Map must_wait = {0}, is_needed = {0};
    LIST_EACH (op, stage->each)
        if ((*op)->region_count || uses_any(*op, &must_wait))
            map_set(arena, &must_wait, *op, *op);
    for (int i = stage->each.count - 1; i >= 0; i--) {
        Op *op = stage->each.items[i];
        if (map_get(&must_wait, op) || (op->code != OP_LOAD && !map_get(&is_needed, op)))
            continue;
        map_set(arena, &t->is_done, op, op);
        for (int k = 0; k < op->operand_count; k++)
            if (op->operands[k]->op)
                map_set(arena, &is_needed, op->operands[k]->op, op);
    }
    for (int i = 0; i < t->rounds * t->width; i++)
        LIST_EACH (op, stage->each)
            if (map_get(&t->is_done, *op))
                rewrite_op(&t->elements[i], *op);
}

static bool is_ahead(const Team *t, const Value *value)
{
    return map_get(&t->is_done, value->op);
}

/* Runs some rounds, and adds to `made` all that outlives them: for each round, its elements'
 * lasting values, and then their terms or, for a reduction, their tree. */
static void run_rounds(Team *t, const Stage *stage, int first, int end, Values *made)
{
    Builder *b = t->b;
    for (int i = first * t->width; i < end * t->width; i++)
        LIST_EACH (op, stage->each)
            if ((*op)->code != OP_STORE && !map_get(&t->is_done, *op))
                rewrite_op(&t->elements[i], *op);
    Values *terms = NEW_ARRAY(b->arena, Values, t->width);
    for (int round = first; round < end; round++) {
        for (int i = 0; i < t->width; i++) {
            Rewriter *r = &t->elements[round * t->width + i];
            LIST_EACH (op, stage->each)
                if ((*op)->code == OP_STORE)
                    rewrite_op(r, *op);
            LIST_EACH (value, stage->lasting)
                if (!is_ahead(t, *value))
                    LIST_PUSH(b->arena, *made, rewritten(r, *value));
            terms[i] = rewritten_all(r, stage->terms.items, stage->terms.count);
        }
        if (!stage->is_scan && stage->terms.count)
            combine_tree(&stage->fold, terms, NULL, t->width);
        for (int i = 0; i < (stage->is_scan ? t->width : 1); i++)
            LIST_EACH (term, terms[i])
                LIST_PUSH(b->arena, *made, *term);
    }
}

/* Gives a scan's terms, or a reduction's for each vector. */
static Values *run_elements(Team *t, const Stage *stage)
{
    Builder *b = t->b;
    Values *terms = NEW_ARRAY(b->arena, Values, t->rounds * t->width), *next = terms;
    int step = CHUNK > t->width ? CHUNK / t->width : 1;
    for (int first = 0; first < t->rounds; first += step) {
        int end = first + step < t->rounds ? first + step : t->rounds;
        bool is_idle = true;
        LIST_EACH (op, stage->each)
            is_idle &= map_get(&t->is_done, *op) != NULL;
        Values made = {0}, zeros = {0};
        if (!is_idle)
            ir_begin_if(b, t->exists[first]);
        run_rounds(t, stage, first, end, &made);
        Value **results = made.items;
        if (!is_idle) {
            LIST_EACH (value, made)
                LIST_PUSH(b->arena, zeros, ir_zero(b, (*value)->type));
            ir_next_region(b, made);
            results = ir_end(b, zeros);
        }
        for (int round = first; round < end; round++) {
            for (int i = 0; i < t->width; i++)
                LIST_EACH (value, stage->lasting)
                    if (!is_ahead(t, *value))
                        replace(&t->elements[round * t->width + i], *value, *results++);
            for (int i = 0; i < (stage->is_scan ? t->width : 1); i++, results += stage->terms.count)
                *next++ = (Values){results, stage->terms.count, 0};
        }
    }
    return terms;
}

/* Takes each stretch's total from its first lane, for all the group to read. */
static Values post_totals(const Team *t, const Fold *f, Values total)
{
    Values shared = tuple_array(f, SPACE_SHARED, GROUP_WARPS);
    ir_begin_if(t->b, ir_with(t->b, OP_EQ, t->group.lane, 0));
    set_tuple(f, shared, t->group.warp, total);
    ir_end(t->b, NO_VALUES);
    group_barrier(t->b);
    return shared;
}

/* Gives the row's total to the whole team. */
static Values reduce_row(const Team *t, const Fold *f, Values *terms)
{
    Builder *b = t->b;
    Value *lane = t->group.lane;
    Values own = f->any_order
                     ? combine_lanes(f, combine_tree(f, terms, t->exists, t->rounds), lane,
                                     t->lane_bits, t->live)
                     : combine_across_lanes(f, terms, t->rounds, lane, t->lane_bits, t->live);
    ir_begin_if(b, is_above(b, t->warp_bits, 0));
    Values shared = post_totals(t, f, own), totals[GROUP_WARPS];
    Value *first = ir_sub(b, t->group.warp, t->stretch), *exists[GROUP_WARPS];
    for (int i = 0; i < GROUP_WARPS; i++) {
        exists[i] = ir_lt(b, ir_with(b, OP_MUL, t->stretch_length, i), t->length);
        Value *warp = ir_with(b, OP_AND, ir_with(b, OP_ADD, first, i), GROUP_WARPS - 1);
        totals[i] = get_tuple(f, shared, warp);
    }
    ir_next_region(b, combine_tree(f, totals, exists, GROUP_WARPS));
    Value *leader = ir_sub(b, lane, low_bits(b, lane, t->lane_bits));
    return results_of(f, ir_end(b, shuffle_all(b, own, leader)));
}

static void scan_row(const Team *t, const Fold *f, Values *terms)
{
    Builder *b = t->b;
    LaneRun run = {t->rounds, t->width, t->group.lane, t->lane_bits, .terms = terms};
    ir_begin_if(b, is_above(b, t->warp_bits, 0));
    Values shared = post_totals(t, f, total_of_lane_run(f, &run));
    Value *first = ir_sub(b, t->group.warp, t->stretch);
    Prefix prefix =
        prefix_in_array(f, shared, first, t->stretch, GROUP_BITS - WARP_BITS, no_prefix(f));
    ir_next_region(b, prefix.tuple);
    prefix.tuple = results_of(f, ir_end(b, zero_tuple(f)));
    prefix.exists = is_above(b, t->stretch, 0);
    scan_lane_run(f, &run, prefix);
}

static void run_stage(Team *t, const Stage *stage, bool is_first)
{
    LIST_EACH (op, stage->once)
        rewrite_op(&t->row, *op);
    if (is_first)
        start_stage_loads(t, stage);
    Values *terms = run_elements(t, stage), results = stage->results;
    if (stage->is_scan) {
        scan_row(t, &stage->fold, terms);
        for (int i = 0; i < t->rounds * t->width; i++)
            replace_all(&t->elements[i], results.items, terms[i].items, results.count);
    } else if (results.count) {
        replace_all(&t->row, results.items, reduce_row(t, &stage->fold, terms).items,
                    results.count);
    }
}

/* Goes along the row in steps of what the team holds, doing the earlier stages' work again. */
static void stream_stage(Team *t, const Stages *stages, const Stage *stage, Value *has_row)
{
    Builder *b = t->b;
    const Fold *f = &stage->fold;
    Stage whole = *stage;
    whole.each = (StageOps){0};
    whole.lasting = NO_VALUES;
    for (const Stage *earlier = stages->stages.items; earlier <= stage; earlier++)
        LIST_EACH (op, earlier->each)
            LIST_PUSH(b->arena, whole.each, *op);
    LIST_EACH (op, stage->once)
        rewrite_op(&t->row, *op);
    int stride = t->rounds * GROUP_THREADS;
    Value *length = t->length, *steps = divide_up_by(b, length, stride);
    Tree tree = stage->results.count ? new_tree(f, STREAMED_STEP_BITS) : (Tree){0};
    Value *step = loop_index(ir_begin_for(b, steps, NO_VALUES));
    t->length = scale_add(b, step, -stride, length);
    take_elements(t, stages->map, has_row, ir_with(b, OP_MUL, step, stride));
    start_stage_loads(t, &whole);
    Values *terms = run_elements(t, &whole);
    if (stage->results.count) {
        add_to_tree(f, tree, step, next_term(b, step, steps), reduce_row(t, f, terms));
        group_barrier(b); /* before the next step posts its totals */
    }
    ir_end(b, NO_VALUES);
    t->length = length;
    if (stage->results.count)
        replace_all(&t->row, stage->results.items, tree_total(f, tree).items, f->count);
}

bool can_stream_rows(const Stages *stages)
{
    LIST_EACH (stage, stages->stages)
        if (stage->is_scan)
            return false;
    return !writes_before_last_stage(stages);
}

void hold_rows(Builder *b, const Stages *stages, Holding holding)
{
    const Op *map = stages->map;
    Team t = {b, holding.width, .rounds = holding.each / holding.width};
    t.length = ir_with(b, OP_DIV, map->operands[0], t.width);
    Value *bits = ceil_log2(b, divide_up_by(b, t.length, t.rounds));
    bits = clamp_between(b, bits, holding.least_team_bits, GROUP_BITS);
    t.lane_bits = ir_with(b, OP_MIN, bits, WARP_BITS);
    t.warp_bits = ir_sub(b, bits, t.lane_bits);
    t.stretch_length = ir_binary(b, OP_SHL, ir_i32(b, t.rounds), t.lane_bits);
    Value *rows = product_of(b, map->operands + 1, AXES - 1);
    Job job = row_job(b, stages, holding.name, TARGET_GPU);
    job.resident_groups = holding.resident_groups;
    t.group =
        begin_groups(b, job, divide_up_by(b, ir_binary(b, OP_SHL, rows, bits), GROUP_THREADS));
    Value *has_row = locate_team(&t, map, rows);
    if (!holding.streams)
        take_elements(&t, map, has_row, ir_i32(b, 0));
    LIST_EACH (stage, stages->stages) {
        if (holding.streams)
            stream_stage(&t, stages, stage, has_row);
        else
            run_stage(&t, stage, stage == stages->stages.items);
    }
    ir_end(b, NO_VALUES);
}
