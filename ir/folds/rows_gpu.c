/* The host sizes a team to the row, from one thread to a whole group. Each warp of a team has a
 * stretch of the row, as a LaneRun. Counts along x are in vectors. */
#include "ir/folds/row_registers.h"
#include "ir/folds/running.h"

typedef struct {
    Builder *b;
    Held held;
    Value *length, *lane_bits, *warp_bits, *stretch_length;
    Group group;
    Value *rank, *stretch; /* this lane's number in its stretch; this warp's in its team */
    Value *live;           /* the vectors from the stretch's start to the row's end */
} Team;

/* Returns whether the team has a row. */
static Value *locate_team(Team *t, const Stages *stages, Value *rows)
{
    Builder *b = t->b;
    Value *at[AXES], *thread = ir_extend(b, t->group.thread);
    thread = scale_add(b, ir_extend(b, t->group.index), GROUP_THREADS, thread);
    Value *team = ir_binary(b, OP_USHR, thread, ir_add(b, t->lane_bits, t->warp_bits));
    Value *has_row = ir_lt(b, team, rows);
    team = ir_narrow(b, ir_min(b, team, ir_with(b, OP_SUB, rows, 1)));
    split_index(b, team, stages->map->operands + 1, AXES - 1, at + 1);
    t->rank = low_bits(b, t->group.thread, t->lane_bits);
    t->stretch = low_bits(b, t->group.warp, t->warp_bits);
    Value *leads = ir_and(b, has_row, ir_with(b, OP_EQ, ir_or(b, t->rank, t->stretch), 0));
    hold_row(&t->held, stages, at, leads);
    return has_row;
}

/* Gives the team the `length` vectors from `first` on. */
static void take_elements(Team *t, const Stages *stages, Value *has_row, Value *first)
{
    Builder *b = t->b;
    Value *start = ir_mul(b, t->stretch, t->stretch_length);
    t->live = ir_select(b, has_row, ir_sub(b, t->length, start), ir_i32(b, 0));
    start = ir_add(b, ir_add(b, first, start), t->rank);
    Value *lanes = power_of_two(b, t->lane_bits);
    hold_elements(&t->held, stages, start, lanes, ir_sub(b, t->live, t->rank));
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
                     ? combine_lanes(f, combine_tree(f, terms, t->held.exists, t->held.rounds),
                                     lane, t->lane_bits, t->live)
                     : combine_across_lanes(f, terms, t->held.rounds, lane, t->lane_bits, t->live);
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
    LaneRun run = {t->held.rounds, t->held.width, t->group.lane, t->lane_bits, .terms = terms};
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

/* The end of a row that is a little longer than the team holds. Doubling the team instead would
 * leave nearly half of it idle. It is the right subtree of the row. */
static Team take_tail(Team *t, const Stages *stages, Value *has_row, int rounds)
{
    Builder *b = t->b;
    Team tail = *t;
    Value *first = ir_binary(b, OP_SHL, t->stretch_length, t->warp_bits);
    tail.held.rounds = rounds;
    tail.stretch_length = ir_binary(b, OP_SHL, ir_i32(b, rounds), t->lane_bits);
    tail.length = ir_sub(b, t->length, first);
    t->length = ir_min(b, t->length, first);
    take_elements(&tail, stages, has_row, first);
    return tail;
}

static Values append_tail(const Team *tail, const Fold *f, Values total, Values *terms)
{
    ir_begin_if(f->b, is_above(f->b, tail->length, 0));
    ir_next_region(f->b, combine(f, total, reduce_row(tail, f, terms)));
    return results_of(f, ir_end(f->b, total));
}

static void run_stage(Team *t, Team *tail, const Stages *stages, const Stage *stage)
{
    bool is_first = stage == stages->stages.items;
    begin_held_stage(&t->held, stage);
    if (is_first)
        start_stage_loads(&t->held, stage);
    if (is_first && tail)
        start_stage_loads(&tail->held, stage);
    if (is_first)
        start_later_loads(&t->held, stages);
    Values *last_terms = tail ? run_held_elements(&tail->held, stage) : NULL;
    Values *terms = run_held_elements(&t->held, stage), results = stage->results;
    if (stage->is_scan) {
        scan_row(t, &stage->fold, terms);
        for (int i = 0; i < t->held.rounds * t->held.width; i++)
            replace_all(&t->held.elements[i], results.items, terms[i].items, results.count);
    } else if (results.count) {
        Values total = reduce_row(t, &stage->fold, terms);
        if (tail)
            total = append_tail(tail, &stage->fold, total, last_terms);
        replace_all(t->held.row, results.items, total.items, results.count);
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
    begin_held_stage(&t->held, stage);
    int stride = t->held.rounds * GROUP_THREADS;
    Value *length = t->length, *steps = divide_up_by(b, length, stride);
    Tree tree = stage->results.count ? new_tree(f, STREAMED_STEP_BITS) : (Tree){0};
    Value *step = loop_index(ir_begin_for(b, steps, NO_VALUES));
    t->length = scale_add(b, step, -stride, length);
    take_elements(t, stages, has_row, ir_with(b, OP_MUL, step, stride));
    start_stage_loads(&t->held, &whole);
    Values *terms = run_held_elements(&t->held, &whole);
    if (stage->results.count) {
        add_to_tree(f, tree, step, next_term(b, step, steps), reduce_row(t, f, terms));
        group_barrier(b); /* before the next step posts its totals */
    }
    ir_end(b, NO_VALUES);
    t->length = length;
    if (stage->results.count)
        replace_all(t->held.row, stage->results.items, tree_total(f, tree).items, f->count);
}

void hold_rows(Builder *b, const Stages *stages, Holding holding)
{
    const Op *map = stages->map;
    Team t = {b, .held = {b, holding.width, .rounds = holding.each / holding.width}};
    t.length = ir_with(b, OP_DIV, map->operands[0], t.held.width);
    int tail_rounds = holding.tail / holding.width;
    Value *bits = ceil_log2(b, divide_up_by(b, t.length, t.held.rounds + tail_rounds));
    bits = clamp_between(b, bits, holding.least_team_bits, GROUP_BITS);
    t.lane_bits = ir_with(b, OP_MIN, bits, WARP_BITS);
    t.warp_bits = ir_sub(b, bits, t.lane_bits);
    t.stretch_length = ir_binary(b, OP_SHL, ir_i32(b, t.held.rounds), t.lane_bits);
    Value *rows = product_of(b, map->operands + 1, AXES - 1);
    Job job = row_job(b, stages, holding.name, TARGET_GPU);
    job.resident_groups = holding.resident_groups;
    t.group =
        begin_groups(b, job, divide_up_by(b, ir_binary(b, OP_SHL, rows, bits), GROUP_THREADS));
    Value *has_row = locate_team(&t, stages, rows);
    Team tail = tail_rounds ? take_tail(&t, stages, has_row, tail_rounds) : t;
    if (!holding.streams)
        take_elements(&t, stages, has_row, ir_i32(b, 0));
    LIST_EACH (stage, stages->stages) {
        if (holding.streams)
            stream_stage(&t, stages, stage, has_row);
        else
            run_stage(&t, tail_rounds ? &tail : NULL, stages, stage);
    }
    ir_end(b, NO_VALUES);
}
