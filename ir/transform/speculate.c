/* No operation traps, so running one early is safe once its subscripts are in range. */
#include "ir/transform/speculate.h"
#include "ir/analysis/nest.h"
#include "ir/streams.h"
#include "ir/transform/normalise.h"
#include "ir/transform/recompute.h"

enum { MAX_HOISTED_OPS = 200 };

typedef struct {
    Tests tests;
    const Op *map;
    Variance variance;
    Map recomputable;
    Map hoisted;  /* loads that have been taken ahead of their branch */
    int is_early; /* while copying code that may not have run */
    bool has_changed, skips_by_data;
} Speculator;

static Value *within(Builder *b, Value *index, Value *extent)
{
    const Op *op = index->op;
    return op && op_has(op, EDGE_RULE) && op->operands[1] == extent
               ? index
               : ir_binary(b, OP_CLAMP_INDEX, index, extent);
}

static void load_safely(Rewriter *r, const Op *op)
{
    Speculator *s = r->context;
    Builder *b = r->b;
    Place place = rewritten_place(r, op);
    Literals guards = {0};
    add_conjuncts(b->arena, &guards, place.guard, true);
    for (int axis = 0; axis < AXES; axis++) {
        Value *extent = ir_extent(b, place.stream, axis);
        bool is_guarded = false;
        LIST_EACH (guard, guards) {
            const Op *test = guard->truth ? defined_by(guard->value, OP_IN_RANGE) : NULL;
            is_guarded |=
                test && test->operands[0] == place.at[axis] && test->operands[1] == extent;
        }
        assume(&s->tests, ir_lt(b, ir_i32(b, 0), extent));
        bool is_own = op->as.access.role != ROLE_MEMORY && is_own_element(s->map, op);
        if (!is_guarded && !is_own && !is_integer_constant(place.at[axis], 0))
            place.at[axis] = within(b, place.at[axis], extent);
    }
    replace(r, op->results[0], ir_load(b, place));
}

static bool run_early(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    if (op->code == OP_LOAD) {
        load_safely(r, op);
    } else if (op->code == OP_ASSUME) {
        replace(r, op->results[0], rewritten(r, op->operands[0]));
    } else if (op->code == OP_GET) {
        Value *table = rewritten(r, op->operands[0]), *index = rewritten(r, op->operands[1]);
        index = within(b, index, ir_i32(b, table->op->as.array.count));
        replace(r, op->results[0], ir_get(b, table, index));
    }
    return op->code == OP_LOAD || op->code == OP_ASSUME || op->code == OP_GET;
}

static bool is_harmless(const Op *op)
{
    return op_has(op, PURE) || is_table_use(op) ||
           (op->code == OP_LOAD && is_constant(op->operands[ACCESS_OFFSET]));
}

/* Adds the test that no loop in it would run wild. */
static bool can_run_early(Speculator *s, const Region *region, Value **condition)
{
    Builder *b = s->tests.b;
    REGION_WALK (op, region) {
        if (op->code == OP_FOR && is_uniform(op->operands[0]))
            also(b, condition, ir_le(b, ir_i32(b, 0), op->operands[0]));
        else if (op->code == OP_FOR && !(varies(&s->variance, op->operands[0]) & VARIES_TURN))
            also(b, condition, find_count_limits(&s->tests.bounder, op->operands[0]).holds);
        else if (op->code != OP_IF && !is_harmless(op))
            return false;
    }
    return !is_integer_constant(*condition, 0);
}

static Values inline_early(Rewriter *r, const Region *region)
{
    Speculator *s = r->context;
    s->is_early++;
    Values yields = inline_region(r, region, NULL);
    s->is_early--;
    return yields;
}

/* Copies a loop with `count` turns, the old index being `first` less. A turn takes effect only
 * where `guard` holds and, if there is an `end`, from `first` up to it. */
static void copy_guarded(Rewriter *r, const Op *loop, Value *count, Value *guard, Value *first,
                         Value *end)
{
    Builder *b = r->b;
    const Region *body = loop->regions[0];
    const Op *inner = end ? NULL : perfectly_nested(loop);
    Op *copy = ir_begin_for(b, count, rewritten_all(r, loop->operands + 1, loop->result_count));
    copy->as = loop->as;
    Values arguments = copy->regions[0]->arguments, next = {0};
    replace_all(r, body->arguments.items, arguments.items, arguments.count);
    if (end) {
        replace(r, loop_index(loop), ir_sub(b, loop_index(copy), first));
        also(b, &guard, ir_le(b, first, loop_index(copy)));
        also(b, &guard, ir_lt(b, loop_index(copy), end));
    }
    for (Op *op = body->first; op != inner; op = op->next)
        rewrite_op(r, op);
    if (inner)
        copy_guarded(r, inner, rewritten(r, inner->operands[0]), guard, NULL, NULL);
    for (int i = 0; i < loop->result_count; i++) {
        Value *yield = rewritten(r, body->yields.items[i]);
        LIST_PUSH(b->arena, next,
                  inner ? yield : ir_select(b, guard, yield, loop_carried(copy, i)));
    }
    replace_all(r, loop->results, ir_end(b, next), loop->result_count);
}

/* The loop that is all that one side of a branch does to values which the other leaves alone. */
static const Op *guarded_loop(const Op *branch, int side)
{
    const Op *loop = branch->regions[side]->last;
    if (!loop || loop->code != OP_FOR || branch->regions[!side]->first ||
        loop->result_count != branch->result_count)
        return NULL;
    for (int i = 0; i < loop->result_count; i++)
        if (branch->regions[side]->yields.items[i] != loop->results[i] ||
            branch->regions[!side]->yields.items[i] != loop->operands[1 + i])
            return NULL;
    return loop;
}

/* Between two loops a guard moves into the inner one, which leaves them perfectly nested. */
static bool sink_guard(Rewriter *r, const Op *branch)
{
    Speculator *s = r->context;
    for (int side = 0; side < 2 && is_in_loop(branch); side++) {
        const Op *loop = guarded_loop(branch, side);
        if (!loop)
            continue;
        Value *guard = rewritten(r, branch->operands[0]);
        guard = side ? ir_not(r->b, guard) : guard;
        s->is_early++;
        for (Op *op = branch->regions[side]->first; op != loop; op = op->next)
            rewrite_op(r, op);
        copy_guarded(r, loop, rewritten(r, loop->operands[0]), guard, NULL, NULL);
        s->is_early--;
        replace_all(r, branch->results, rewritten_all(r, loop->results, loop->result_count).items,
                    loop->result_count);
        return true;
    }
    return false;
}

static bool run_both_sides(Rewriter *r, const Op *branch)
{
    Speculator *s = r->context;
    Value *condition = ir_bool(r->b, true);
    for (int i = 0; i < branch->result_count; i++)
        if (branch->results[i]->type > IR_F64)
            return false;
    if (!can_run_early(s, branch->regions[0], &condition) ||
        !can_run_early(s, branch->regions[1], &condition) || !assume(&s->tests, condition))
        return false;
    const Op *source = map_get(&s->recomputable, branch->operands[0]);
    s->skips_by_data |= !is_uniform(branch->operands[0]) && (!source || source->code == OP_LOAD);
    if (sink_guard(r, branch))
        return true;
    Values taken = inline_early(r, branch->regions[0]), other = inline_early(r, branch->regions[1]);
    for (int i = 0; i < branch->result_count; i++)
        replace(r, branch->results[i],
                ir_select(r->b, rewritten(r, branch->operands[0]), taken.items[i], other.items[i]));
    return true;
}

static bool needs_no_control(const Op *branch, const Value *value, int *budget)
{
    if (!is_defined_in(value, branch->regions[0]) && !is_defined_in(value, branch->regions[1]))
        return true;
    bool does = value->op && is_harmless(value->op) && --*budget > 0;
    for (int i = 0; does && i < value->op->operand_count; i++)
        does = needs_no_control(branch, value->op->operands[i], budget);
    return does;
}

/* The rest of the branch stays one, as it may be long and seldom taken. */
static void hoist_loads(Rewriter *r, const Op *branch)
{
    Speculator *s = r->context;
    for (int side = 0; side < 2; side++) {
        Rewriter early = {.b = r->b, .hook = run_early, .context = s, .outer = r};
        REGION_WALK (op, branch->regions[side]) {
            int budget = MAX_HOISTED_OPS;
            if (op->code != OP_LOAD || map_get(&s->hoisted, op) ||
                !needs_no_control(branch, op->results[0], &budget))
                continue;
            replace(r, op->results[0], recompute(&early, branch->regions[side], op->results[0]));
            map_set(r->b->arena, &s->hoisted, op, op);
            s->has_changed = true;
        }
    }
}

static bool leave_branches(Rewriter *r, Op *op)
{
    Speculator *s = r->context;
    if (map_get(&s->hoisted, op) || (s->is_early && run_early(r, op)))
        return true;
    if (op->code != OP_IF)
        return false;
    if (has_loops(op->regions[0]) || has_loops(op->regions[1])) {
        bool has_run = run_both_sides(r, op);
        s->has_changed |= has_run;
        return has_run;
    }
    if (is_in_loop(op))
        hoist_loads(r, op);
    return false;
}

/* The part of the loads' subscripts that moves the loop's start with the position. */
static Affine find_start(const Speculator *s, const Op *loop)
{
    Affine start = {0};
    bool is_first = true;
    REGION_WALK (op, loop->regions[0]) {
        Affine form = op_has(op, EDGE_RULE) ? affine_of(op->operands[0]) : (Affine){0}, own = {0};
        int64_t scale = scale_of(&form, loop_index(loop));
        if (!term_of(&form, loop_index(loop)))
            continue;
        if (is_first && (scale == 1 || scale == -1)) {
            form = without_variable(&form, loop_index(loop));
            is_first = !add_affine(&start, &form, scale);
            continue;
        }
        LIST_EACH (term, start)
            if (!term->variable || term_of(&form, term->variable))
                own.items[own.count++] = *term;
        own.constant = start.constant;
        start = own;
    }
    int mask = 0;
    LIST_EACH (term, start)
        mask |= term->variable ? varies(&s->variance, term->variable) : 0;
    return mask && !(mask & ~varies(&s->variance, loop->operands[0])) ? start : (Affine){0};
}

/* A window that is clipped to the image has an uneven count too, but both its ends move. */
static bool has_fixed_end(const CountLimits *limits, const Affine *start)
{
    bool ends_alike = true;
    LIST_EACH (limit, *limits) {
        Affine end = *limit;
        ends_alike &= add_affine(&end, start, 1) && !has_variables(&end);
    }
    return ends_alike || !has_variables(start);
}

static Value *emit_anew(Rewriter *r, Affine form)
{
    LIST_EACH (term, form)
        term->variable = term->variable ? rewritten(r, term->variable) : NULL;
    return emit_affine(r->b, &form);
}

static bool square_loop(Rewriter *r, const Op *loop)
{
    Speculator *s = r->context;
    Builder *b = r->b;
    Bounder *bounder = &s->tests.bounder;
    int mask = varies(&s->variance, loop->operands[0]);
    if (!(mask & VARIES_POSITION) || (mask & ~VARIES_POSITION) || has_loops(loop->regions[0]))
        return false;
    CountLimits limits = find_count_limits(bounder, loop->operands[0]);
    Affine start = find_start(s, loop), end = affine_of(loop->operands[0]);
    if (is_integer_constant(limits.holds, 0) || !has_fixed_end(&limits, &start) ||
        !add_affine(&end, &start, 1))
        return false;
    Range starts = range_of_form(bounder, &start), ends = range_of_form(bounder, &end);
    Value *least = ir_with(b, OP_MIN, starts.low, 0), *all = ir_sub(b, ends.high, least);
    Value *condition = ir_and(b, limits.holds, never_wraps(bounder, &start));
    also(b, &condition, never_wraps(bounder, &end));
    also(b, &condition, lies_within(b, (Range){all, all, true}, 0, MAX_LIMITED_TURNS));
    if (!can_run_early(s, loop->regions[0], &condition) || !assume(&s->tests, condition))
        return false;
    Value *first = ir_sub(b, emit_anew(r, start), ir_narrow(b, least));
    Value *last = ir_sub(b, emit_anew(r, end), ir_narrow(b, least));
    s->is_early++;
    copy_guarded(r, loop, ir_assume(b, ir_narrow(b, all), 0, MAX_LIMITED_TURNS), ir_bool(b, true),
                 first, last);
    s->is_early--;
    return s->has_changed = true;
}

static bool square_loops(Rewriter *r, Op *op)
{
    const Speculator *s = r->context;
    return (s->is_early && run_early(r, op)) || (op->code == OP_FOR && square_loop(r, op));
}

Specialised speculate(Builder *b, const Op *map)
{
    static RewriteHook *const STEPS[] = {leave_branches, square_loops};
    Speculator s = {.tests = start_tests(b), .map = map};
    for (int i = 0; i < COUNT_OF(STEPS); i++) {
        s.variance = find_variance(b->arena, s.map);
        s.recomputable = find_recomputable(b->arena, s.map);
        s.has_changed = false;
        Op *next = redraft(b, s.map, STEPS[i], &s);
        if (!s.has_changed)
            continue;
        Specialised normal = normalise(b, redraft(b, next, NULL, NULL), 0);
        assume(&s.tests, normal.holds);
        s.map = normal.draft;
    }
    return (Specialised){(Op *)s.map, s.tests.holds, s.skips_by_data};
}
