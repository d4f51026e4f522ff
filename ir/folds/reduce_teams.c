/* Reduces along rows on a GPU. The host sizes a team to the row: from one thread, through part of
 * a warp, to a whole group. Each warp of a team takes a stretch of the team's piece, so the warps
 * meet only at the end. All counts along x are in vectors.
 *
 * If the operator commutes, neighbouring lanes take neighbouring vectors and meet after the last
 * step. If not, each lane takes a whole batch in a row and the lanes meet at every step. */
#include "ir/folds/reduction.h"
#include "ir/plan/options.h"

enum { GPU_THREAD_BITS = 20 }; /* more threads than this only add partial results */

typedef struct {
    const Reduction *reduction;
    int width, vectors; /* elements in a vector; vectors that a lane takes in a step */
    Value *row_length;
    Value *lane_bits,
        *warp_bits; /* a team has 2^warp_bits stretches, each with 2^lane_bits lanes */
    Value *steps, *stretch_length, *pieces;
} Teams;

/* One thread's view. */
typedef struct {
    Group group;
    Value *rank, *stretch; /* among the lanes of its stretch; among the team's stretches */
    Value *target[AXES], *part, *piece;
    Value *start[AXES];           /* of the stretch, in the source */
    Value *piece_length, *length; /* to the row's end; of the stretch. 0 if there is no work */
} Member;

static Teams plan_teams(const Reduction *r, int width, int batch)
{
    Builder *b = r->fold.b;
    Teams t = {.reduction = r, .width = width, .vectors = batch / width};
    t.row_length = ir_with(b, OP_MAX, ir_with(b, OP_DIV, r->block[0], width), 1);
    Value *batches = divide_up_by(b, t.row_length, t.vectors);

    /* A small source is spread over more threads, which each take fewer steps. */
    int most_steps = schedule_option(b, "fold_steps", batch > 4 ? 32 / batch : 32);
    Value *share = ir_with(b, OP_DIV, source_size(r), (int64_t)batch << GPU_THREAD_BITS);
    Value *step_limit = ir_narrow(b, clamp_between(b, share, 2, most_steps > 2 ? most_steps : 2));
    t.lane_bits = ir_with(b, OP_MIN, ceil_log2(b, batches), WARP_BITS);
    Value *all_steps = ir_divide_up(b, batches, power_of_two(b, t.lane_bits));
    Value *stretches = ir_divide_up(b, all_steps, step_limit);
    t.warp_bits = ir_with(b, OP_MIN, ceil_log2(b, stretches), GROUP_BITS - WARP_BITS);

    Value *team_steps = ir_divide_up(b, all_steps, power_of_two(b, t.warp_bits));
    t.pieces = ir_divide_up(b, team_steps, step_limit);
    t.steps = ir_divide_up(b, team_steps, t.pieces);
    t.stretch_length = ir_binary(b, OP_SHL, ir_with(b, OP_MUL, t.steps, t.vectors), t.lane_bits);
    return t;
}

static Member locate_member(const Teams *t, Group group, Value *team_count)
{
    const Reduction *r = t->reduction;
    Builder *b = r->fold.b;
    Member m = {.group = group, .rank = low_bits(b, group.thread, t->lane_bits)};
    m.stretch = low_bits(b, group.warp, t->warp_bits);
    Value *thread = ir_extend(b, group.thread);
    thread = scale_add(b, ir_extend(b, group.index), GROUP_THREADS, thread);
    Value *team = ir_binary(b, OP_USHR, thread, ir_add(b, t->lane_bits, t->warp_bits));
    Value *has_work = ir_lt(b, team, team_count);

    Value *inner[AXES];
    m.part =
        locate_piece(r, ir_select(b, has_work, team, ir_i64(b, 0)), t->pieces, m.target, inner);
    m.piece = inner[0];
    Value *first = ir_mul(b, m.piece, ir_binary(b, OP_SHL, t->stretch_length, t->warp_bits));
    m.piece_length = ir_select(b, has_work, ir_sub(b, t->row_length, first), ir_i32(b, 0));
    Value *skipped = ir_mul(b, m.stretch, t->stretch_length);
    Value *rest = ir_with(b, OP_MAX, ir_sub(b, m.piece_length, skipped), 0);
    m.length = ir_min(b, rest, t->stretch_length);
    inner[0] = ir_add(b, first, ir_select(b, is_above(b, rest, 0), skipped, ir_i32(b, 0)));
    source_position(r, m.target, inner, t->width, m.start);
    return m;
}

/* A vector past the end is read from the stretch's start instead. */
static Values take_vector(const Teams *t, const Member *m, Value *offset, Value *exists)
{
    const Fold *f = &t->reduction->fold;
    Builder *b = f->b;
    Value *vector = ir_add(b, m->start[0], ir_select(b, exists, offset, ir_i32(b, 0)));
    Value *x = ir_with(b, OP_MUL, as_subscript(b, vector, t->width), t->width);
    Values *tuples = NEW_ARRAY(b->arena, Values, t->width);
    bool is_guarded = f->has_effects || (!f->is_cheap && t->width > 1);
    if (is_guarded)
        ir_begin_if(b, exists);
    for (int i = 0; i < t->width; i++) {
        Value *position[] = {ir_with(b, OP_ADD, x, i), m->start[1], m->start[2], m->start[3]};
        tuples[i] = source_element(t->reduction, ir_bool(b, true), position);
    }
    Values tuple = combine_tree(f, tuples, NULL, t->width);
    if (!is_guarded)
        return tuple;
    ir_next_region(b, tuple);
    return results_of(f, ir_end(b, zero_tuple(f)));
}

/* Gives the stretch's total to its first lane. */
static Values reduce_stretch(const Teams *t, const Member *m)
{
    const Fold *f = &t->reduction->fold;
    Builder *b = f->b;
    Value *lanes = power_of_two(b, t->lane_bits);
    Total total = new_total(f);
    Value *step = loop_index(ir_begin_for(b, t->steps, NO_VALUES));
    Value *done = ir_mul(b, step, ir_with(b, OP_MUL, lanes, t->vectors));
    Value *first = scale_add(b, m->rank, f->commutes ? 1 : t->vectors, done);
    Values *tuples = NEW_ARRAY(b->arena, Values, t->vectors);
    Value **exists = new_values(b, t->vectors).items;
    for (int i = 0; i < t->vectors; i++) {
        Value *offset = scale_add(b, f->commutes ? lanes : ir_i32(b, 1), i, first);
        exists[i] = ir_lt(b, offset, m->length);
        tuples[i] = take_vector(t, m, offset, exists[i]);
    }
    Values tuple = combine_tree(f, tuples, exists, t->vectors);
    Value *adds = exists[0];
    if (!f->commutes) {
        Value *left = ir_with(b, OP_MAX, ir_sub(b, m->length, done), 0);
        Value *live = divide_up_by(b, left, t->vectors);
        tuple = combine_lanes(f, tuple, m->group.lane, t->lane_bits, live);
        adds = ir_and(b, adds, ir_with(b, OP_EQ, m->rank, 0));
    }
    add_to_total(f, total, ir_with(b, OP_EQ, step, 0), adds, tuple);
    ir_end(b, NO_VALUES);
    tuple = total_value(f, total);
    return f->commutes ? combine_lanes(f, tuple, m->group.lane, t->lane_bits, m->length) : tuple;
}

static void add_other_stretches(const Teams *t, const Member *m, Total total, Values shared)
{
    const Fold *f = &t->reduction->fold;
    Builder *b = f->b;
    Value *others = ir_with(b, OP_SUB, power_of_two(b, t->warp_bits), 1);
    Value *other = ir_with(b, OP_ADD, loop_index(ir_begin_for(b, others, NO_VALUES)), 1);
    Value *exists = ir_lt(b, ir_mul(b, other, t->stretch_length), m->piece_length);
    Values tuple = get_tuple(f, shared, ir_add(b, m->group.warp, other));
    add_to_total(f, total, ir_bool(b, false), exists, tuple);
    ir_end(b, NO_VALUES);
}

/* The elements after the last whole vector, when a block is a whole row. */
static void add_row_end(const Teams *t, const Member *m, Total total)
{
    const Reduction *r = t->reduction;
    Builder *b = r->fold.b;
    Value *yes = ir_bool(b, true);
    Value *odd = ir_with(b, OP_AND, r->block[0], t->width - 1);
    Value *is_last = ir_eq(b, ir_with(b, OP_ADD, m->piece, 1), t->pieces);
    Op *loop = ir_begin_for(b, ir_select(b, is_last, odd, ir_i32(b, 0)), NO_VALUES);
    Value *x = as_subscript(b, ir_add(b, ir_sub(b, r->block[0], odd), loop_index(loop)), 1);
    Values tuple = source_element(r, yes, (Value *[]){x, m->start[1], m->start[2], m->start[3]});
    add_to_total(&r->fold, total, ir_bool(b, false), yes, tuple);
    ir_end(b, NO_VALUES);
}

Parts share_rows(const Reduction *r, const char *suffix, int width, int batch)
{
    const Fold *f = &r->fold;
    Builder *b = f->b;
    Teams t = plan_teams(r, width, batch);
    Value *rows = product_of(b, r->block + 1, AXES - 1);
    Value *part_count = ir_mul(b, rows, ir_extend(b, t.pieces));
    Parts parts = new_parts(r, part_count);
    Value *team_count = ir_mul(b, part_count, product_of(b, r->target, AXES));
    Value *threads = ir_binary(b, OP_SHL, team_count, ir_add(b, t.lane_bits, t.warp_bits));
    Job job = reduction_job(r, suffix, TARGET_GPU, parts);
    Group group = begin_groups(b, job, divide_up_by(b, threads, GROUP_THREADS));

    Values shared = tuple_array(f, SPACE_SHARED, GROUP_WARPS);
    Member m = locate_member(&t, group, team_count);
    Values tuple = reduce_stretch(&t, &m);
    ir_begin_if(b, ir_with(b, OP_EQ, group.lane, 0));
    set_tuple(f, shared, group.warp, tuple);
    ir_end(b, NO_VALUES);
    group_barrier(b);

    Value *leads = ir_with(b, OP_EQ, ir_or(b, m.rank, m.stretch), 0);
    ir_begin_if(b, ir_and(b, leads, is_above(b, m.length, 0)));
    Total total = new_total(f);
    set_total(f, total, tuple);
    add_other_stretches(&t, &m, total, shared);
    if (width > 1)
        add_row_end(&t, &m, total);
    deliver_part(r, parts, m.target, m.part, total_value(f, total));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    return parts;
}
