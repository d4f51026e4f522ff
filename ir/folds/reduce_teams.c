/* Reduces along rows on a GPU. The host sizes a team to the row: from one thread, through part of
 * a warp, to a whole group. Each warp of a team takes a stretch of the team's piece, so the warps
 * meet only at the end. All counts along x are in vectors.
 *
 * Neighbouring lanes take neighbouring vectors. If the operator allows any order they meet after
 * the last step. If not, they meet at every step, and steps and stretches are subtrees. */
#include "ir/folds/reduction.h"
#include "ir/folds/tree.h"
#include "ir/gpu/tiling.h"
#include "ir/plan/options.h"

enum {
    GPU_THREAD_BITS = 20, /* more threads than this only add partial results */
    LIGHT_ELEMENT = 16,   /* ops */
};

typedef struct {
    const Reduction *reduction;
    int width, vectors; /* elements in a vector; vectors that a lane takes in a step */
    int step_bits;      /* there are at most 2^step_bits steps */
    Value *row_length, *whole_vectors; /* with and without a last vector that is cut short */
    Value *lane_bits,
        *warp_bits; /* a team has 2^warp_bits stretches, each with 2^lane_bits lanes */
    Value *steps, *stretch_length, *pieces;
} Teams;

/* One thread's view. */
typedef struct {
    Group group;
    Value *rank, *stretch; /* among the lanes of its stretch; among the team's stretches */
    Value *target[AXES], *part, *piece;
    Value *start[AXES];           /* of the stretch in the source, or else of the row */
    Value *piece_length, *length; /* to the row's end; of the stretch. 0 if there is no work */
    Value *whole_length;          /* of the stretch, without a vector that is cut short */
} Member;

static Teams plan_teams(const Reduction *r, int width, int batch)
{
    Builder *b = r->fold.b;
    Teams t = {.reduction = r, .width = width, .vectors = batch / width};
    t.whole_vectors = ir_with(b, OP_MAX, ir_with(b, OP_DIV, r->block[0], width), 1);
    t.row_length = width > 1 ? divide_up_by(b, r->block[0], width) : t.whole_vectors;
    Value *batches = divide_up_by(b, t.row_length, t.vectors);

    /* A small source is spread over more threads, which each take fewer steps. */
    int most_steps = schedule_option(b, "fold_steps", batch > 4 ? 32 / batch : 32);
    Value *share = ir_with(b, OP_DIV, source_size(r), (int64_t)batch << GPU_THREAD_BITS);
    t.step_bits = log2_of(most_steps > 2 ? most_steps : 2);
    Value *step_limit = ir_narrow(b, clamp_between(b, share, 2, 1 << t.step_bits));
    if (!r->fold.is_exact)
        step_limit = power_of_two(b, ceil_log2(b, step_limit));
    t.lane_bits = ir_with(b, OP_MIN, ceil_log2(b, batches), WARP_BITS);
    Value *all_steps = ir_divide_up(b, batches, power_of_two(b, t.lane_bits));
    Value *stretches = ir_divide_up(b, all_steps, step_limit);
    t.warp_bits = ir_with(b, OP_MIN, ceil_log2(b, stretches), GROUP_BITS - WARP_BITS);

    Value *team_steps = ir_divide_up(b, all_steps, power_of_two(b, t.warp_bits));
    t.pieces = ir_divide_up(b, team_steps, step_limit);
    t.steps = ir_divide_up(b, team_steps, t.pieces);
    if (!r->fold.is_exact)
        t.steps = power_of_two(b, ceil_log2(b, t.steps));
    t.stretch_length = ir_binary(b, OP_SHL, ir_with(b, OP_MUL, t.steps, t.vectors), t.lane_bits);
    return t;
}

static Member locate_member(const Teams *t, Group group, Value *team_count)
{
    const Reduction *r = t->reduction;
    Builder *b = r->fold.b;
    Member m = {.group = group, .rank = low_bits(b, group.lane, t->lane_bits)};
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
    Value *cut = ir_sub(b, t->row_length, t->whole_vectors);
    m.whole_length = t->width > 1 ? ir_min(b, ir_sub(b, rest, cut), m.length) : m.length;
    inner[0] =
        ir_select(b, is_above(b, m.whole_length, 0), ir_add(b, first, skipped), ir_i32(b, 0));
    source_position(r, m.target, inner, t->width, m.start);
    return m;
}

/* A vector past the end is read from `start` instead. */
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

/* The elements after the last whole vector, for the lane that comes to them. Their block is a whole
 * row. */
static Values take_row_end(const Teams *t, const Member *m)
{
    const Reduction *r = t->reduction;
    const Fold *f = &r->fold;
    Builder *b = f->b;
    Value *odd = ir_with(b, OP_AND, r->block[0], t->width - 1);
    Value *is_mine = ir_eq(b, low_bits(b, m->whole_length, t->lane_bits), m->rank);
    is_mine = ir_and(b, is_mine, ir_binary(b, OP_ULT, m->whole_length, m->length));
    Tree tree = new_tree(f, log2_of(t->width));
    Value *i = loop_index(ir_begin_for(b, ir_select(b, is_mine, odd, ir_i32(b, 0)), NO_VALUES));
    Value *x = as_subscript(b, ir_add(b, ir_sub(b, r->block[0], odd), i), 1);
    Values tuple = fold_element(f, (Value *[]){x, m->start[1], m->start[2], m->start[3]});
    add_to_tree(f, tree, i, next_term(b, i, odd), tuple);
    ir_end(b, NO_VALUES);
    return tree_total(f, tree);
}

/* Gives the stretch's total to its first lane. */
static Values reduce_stretch(const Teams *t, const Member *m)
{
    const Fold *f = &t->reduction->fold;
    Builder *b = f->b;
    Values row_end = t->width > 1 ? take_row_end(t, m) : NO_VALUES;
    Value *lanes = power_of_two(b, t->lane_bits), *stride = ir_with(b, OP_MUL, lanes, t->vectors);
    Total total = f->any_order ? new_total(f) : (Total){0};
    Tree tree = f->any_order ? (Tree){0} : new_tree(f, t->step_bits);
    Value *step = loop_index(ir_begin_for(b, t->steps, NO_VALUES));
    Value *done = ir_mul(b, step, stride), *first = ir_add(b, m->rank, done);
    Value *live = ir_sub(b, m->length, done), *room = ir_sub(b, live, m->rank);
    Values *tuples = NEW_ARRAY(b->arena, Values, t->vectors);
    Value **exists = new_values(b, t->vectors).items;
    for (int i = 0; i < t->vectors; i++) {
        Value *offset = scale_add(b, lanes, i, first);
        exists[i] = ir_lt(b, ir_with(b, OP_MUL, lanes, i), room);
        Value *is_whole = t->width > 1 ? ir_lt(b, offset, m->whole_length) : exists[i];
        tuples[i] = take_vector(t, m, offset, is_whole);
        if (t->width > 1)
            tuples[i] = select_tuple(f, is_whole, tuples[i], row_end);
    }
    if (f->any_order) {
        Values tuple = combine_tree(f, tuples, exists, t->vectors);
        add_to_total(f, total, ir_with(b, OP_EQ, step, 0), exists[0], tuple);
        ir_end(b, NO_VALUES);
        return combine_lanes(f, total_value(f, total), m->group.lane, t->lane_bits, m->length);
    }
    Values tuple = combine_across_lanes(f, tuples, t->vectors, m->group.lane, t->lane_bits, live);
    ir_begin_if(b, ir_and(b, exists[0], ir_with(b, OP_EQ, m->rank, 0)));
    Value *next = ir_with(b, OP_ADD, step, 1);
    add_to_tree(f, tree, step, ir_select(b, ir_lt(b, stride, live), next, ir_i32(b, 0)), tuple);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    return tree_total(f, tree);
}

/* `own` is the total of the first stretch, and `shared` has those of the others. */
static Values combine_stretches(const Teams *t, const Member *m, Values own, Values shared)
{
    const Fold *f = &t->reduction->fold;
    Builder *b = f->b;
    Value *count = ir_divide_by_uniform(
        b, as_subscript(b, ir_with(b, OP_SUB, m->piece_length, 1), 1), t->stretch_length);
    count = ir_min(b, ir_with(b, OP_ADD, count, 1), power_of_two(b, t->warp_bits));
    Tree tree = new_tree(f, GROUP_BITS - WARP_BITS);
    Value *i = loop_index(ir_begin_for(b, count, NO_VALUES));
    Values other = get_tuple(f, shared, ir_add(b, m->group.warp, i));
    Values tuple = select_tuple(f, is_above(b, i, 0), other, own);
    add_to_tree(f, tree, i, next_term(b, i, count), tuple);
    ir_end(b, NO_VALUES);
    return tree_total(f, tree);
}

Parts share_rows(const Reduction *r, const char *suffix, int width, int batch)
{
    const Fold *f = &r->fold;
    Builder *b = f->b;
    Teams t = plan_teams(r, width, batch);
    Parts parts = new_row_parts(r, t.pieces);
    Value *part_count = product_of(b, parts.extents, AXES);
    Value *team_count = ir_mul(b, part_count, product_of(b, r->target, AXES));
    Value *threads = ir_binary(b, OP_SHL, team_count, ir_add(b, t.lane_bits, t.warp_bits));
    Job job = reduction_job(r, suffix, TARGET_GPU, parts);
    /* Left to itself, NVIDIA's assembler spills a tree's registers to fit one more group. */
    bool is_light = f->size <= 8 && region_size(f->element) <= LIGHT_ELEMENT;
    if (!f->any_order)
        job.resident_groups = !is_light ? 1 : width > 1 ? 4 : 2;
    Group group = begin_groups(b, job, divide_up_by(b, threads, GROUP_THREADS));

    Values shared = tuple_array(f, SPACE_SHARED, GROUP_WARPS);
    Member m = locate_member(&t, group, team_count);
    Values tuple = reduce_stretch(&t, &m);
    Value *has_stretches = is_above(b, t.warp_bits, 0);
    ir_begin_if(b, has_stretches);
    ir_begin_if(b, ir_with(b, OP_EQ, group.lane, 0));
    set_tuple(f, shared, group.warp, tuple);
    ir_end(b, NO_VALUES);
    group_barrier(b);
    ir_end(b, NO_VALUES);

    Value *leads = ir_with(b, OP_EQ, ir_or(b, m.rank, m.stretch), 0);
    ir_begin_if(b, ir_and(b, leads, is_above(b, m.length, 0)));
    ir_begin_if(b, has_stretches);
    ir_next_region(b, combine_stretches(&t, &m, tuple, shared));
    deliver_part(r, parts, m.target, m.part, results_of(f, ir_end(b, tuple)));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    return parts;
}
