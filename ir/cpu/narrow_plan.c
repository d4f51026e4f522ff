/* Which maps narrow lanes can run: those with no control but loops that all elements share, and no
 * accesses but runs of close elements and look-ups of bytes. */
#include "ir/analysis/accesses.h"
#include "ir/cpu/narrow.h"
#include "ir/plan/options.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

/* In vector ops. Past these, the C compiler takes too long. */
enum { FEWEST_TABULATED = 2048 };
enum { SMALL_STRIP = 40 }; /* up to this, a patch is two vectors wide */
enum { LARGEST_STRIP = 1500, LARGEST_PATCH = 1600, LOOKUP_COST = 64, MAX_ROWS = 8 };

typedef struct {
    Builder *b;
    NarrowPlan *plan;
    const Op *map;
    int integer_ops, float_ops, lookups;
    bool has_loop;
    Values stored;
} Check;

static bool any_moves(const Check *c, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (moves(&c->plan->variance, values[i]))
            return true;
    return false;
}

static void note_scalar(Check *c, int size)
{
    c->plan->narrowest = 8 * size < c->plan->narrowest ? 8 * size : c->plan->narrowest;
}

static bool is_plain_access(const Check *c, const Op *op)
{
    return is_integer_constant(op->operands[ACCESS_GUARD], 1) &&
           is_integer_constant(op->operands[ACCESS_OFFSET], 0) &&
           !any_moves(c, op->operands + ACCESS_Y, AXES - 1) && memory_size(op->as.access.type) <= 4;
}

static bool check_lookup(Check *c, const Op *op)
{
    Builder *b = c->b;
    const Value *index = lookup_index(&c->plan->variance, op);
    if (index && op->code == OP_LOAD) {
        Value *entries = ir_extent(b, op->operands[ACCESS_STREAM], 0);
        also(b, &c->plan->holds, ir_lt(b, ir_i32(b, index->facts.high), entries));
    }
    note_scalar(c, 1);
    c->lookups++;
    return index != NULL;
}

static bool check_load(Check *c, const Op *op)
{
    Run run = {.element_size = op->as.access.element_size};
    if (!is_plain_access(c, op))
        return false;
    if (op->code == OP_READ && (op->as.access.role != ROLE_OUTPUT ||
                                contains_value(c->stored, op->operands[ACCESS_STREAM])))
        return false;
    if (!follows_x(&c->plan->variance, op->operands[ACCESS_X], &run))
        return check_lookup(c, op);
    Op *rule = op->operands[ACCESS_Y]->op;
    if (rule && op_has(rule, EDGE_RULE) &&
        rule->operands[1] == ir_extent(c->b, op->operands[ACCESS_STREAM], 1))
        map_set(c->b->arena, &c->plan->row_rules, op->operands[ACCESS_STREAM], rule);
    if (1 << run.halvings > c->plan->x_multiple)
        c->plan->x_multiple = 1 << run.halvings;
    note_scalar(c, memory_size(op->as.access.type));
    return true;
}

static bool check_store(Check *c, const Op *op)
{
    note_scalar(c, memory_size(op->as.access.type));
    LIST_PUSH(c->b->arena, c->stored, op->operands[ACCESS_STREAM]);
    return op->parent == c->map->regions[0] && is_plain_access(c, op);
}

/* An edge rule is left only on a look-up's index, where the host's test makes it needless. */
static bool uses_edge_rule(const Check *c, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i]->op && op_has(values[i]->op, EDGE_RULE | STRETCHES) &&
            moves(&c->plan->variance, values[i]))
            return true;
    return false;
}

static bool check_op(Check *c, const Op *op)
{
    bool is_looked_up = op->code == OP_LOAD && lookup_index(&c->plan->variance, op) &&
                        lookup_index(&c->plan->variance, op) != op->operands[ACCESS_X];
    if (!is_looked_up && uses_edge_rule(c, op->operands, op->operand_count))
        return false;
    if (op->code == OP_STORE)
        return check_store(c, op);
    if (!any_moves(c, op->results, op->result_count))
        return !op_has(op, EFFECT) && !any_moves(c, op->operands, op->operand_count);
    bool is_float = op->results[0]->type == IR_F32;
    *(is_float ? &c->float_ops : &c->integer_ops) += op_cost(op);
    switch (op->code) {
    case OP_LOAD:
    case OP_READ: return check_load(c, op);
    case OP_GET: return check_lookup(c, op);
    case OP_FOR:
        c->has_loop = true;
        return !any_moves(c, op->operands, 1) &&
               !uses_edge_rule(c, op->regions[0]->yields.items, op->result_count);
    default: return op_has(op, PURE);
    }
}

/* Small scalars, several channels or a running sum. */
static bool may_gain(Arena *arena, const Op *map)
{
    REGION_WALK (op, map->regions[0]) {
        int size = is_access(op) ? memory_size(op->as.access.type) : 8;
        if (size < 4 || (size == 4 && op->code == OP_STORE && op->as.access.element_size > 4))
            return true;
    }
    return find_window(arena, map) != NULL;
}

/* The rows of a patch share what a stencil loads, and its sums along rows. */
static int choose_rows(Builder *b, const Check *c, int cost)
{
    int span = survey_operation(b->arena, c->map, &c->plan->variance).row_span;
    int rows = span == 1 || c->has_loop ? 1 : span < 5 ? MAX_ROWS / 2 : MAX_ROWS;
    while (rows > 1 && cost * (rows + span - 1) / span > LARGEST_PATCH)
        rows /= 2;
    rows = schedule_option(b, "cpu_rows", rows);
    return rows >= 1 && rows <= MAX_LANES ? rows : 1;
}

static Op *in_integers(Builder *b, const Op *map)
{
    Op *draft = use_stored_levels(b, use_narrow_forms(b, map));
    return use_narrow_forms(b, use_whole_numbers(b, draft));
}

NarrowPlan *plan_narrow(Builder *b, const Op *map, bool has_stage)
{
    if (!may_gain(b->arena, map) || region_size(map->regions[0]) > 2 * LARGEST_STRIP ||
        !schedule_option(b, "cpu_narrow", 1))
        return NULL;
    NarrowPlan *plan = NEW(b->arena, NarrowPlan);
    *plan = (NarrowPlan){.holds = ir_bool(b, true), .narrowest = 32, .x_multiple = 1};
    plan->interior = partition_columns(b, map);
    Op *draft = use_byte_tables(b, in_integers(b, plan->interior.draft), &plan->tables);
    if (plan->tables.streams.count) /* Filling them must repay itself. */
        also(b, &plan->holds,
             ir_le(b, ir_i64(b, FEWEST_TABULATED), element_count(b, map->operands)));
    draft = bound_windows(b, draft, &plan->holds);
    plan->interior.draft = draft = regroup_sums(b, draft);
    bound_loops(b->arena, draft);
    plan->variance = find_variance(b->arena, draft);

    Check c = {.b = b, .plan = plan, .map = draft};
    REGION_WALK (op, draft->regions[0])
        if (!check_op(&c, op))
            return NULL;
    plan->channels = count_like_channels(b->arena, draft, &plan->variance);
    int cost = c.float_ops * 32 / plan->narrowest + c.integer_ops * (plan->narrowest < 32 ? 2 : 1) +
               c.lookups * LOOKUP_COST;
    const Op *window = find_window(b->arena, draft);
    bool gains = plan->narrowest < 32 || plan->channels > 1 || window;
    if (!gains || cost > LARGEST_STRIP || (has_stage && c.float_ops > c.integer_ops) ||
        lane_bytes(b->arena, draft->regions[0]) > 4)
        return NULL;
    plan->rows = window ? 1 : choose_rows(b, &c, cost);
    int vectors = schedule_option(b, "cpu_vectors", cost <= SMALL_STRIP ? 2 : 1);
    plan->vectors = vectors == 2 && plan->channels <= 2 ? 2 : 1;
    if (plan->channels > 1) {
        plan->interior.draft = draft = keep_first_channel(b, draft);
        bound_loops(b->arena, draft);
        plan->variance = find_variance(b->arena, draft);
    }
    window = window ? find_window(b->arena, draft) : NULL;
    for (int i = 0; window && i < window->result_count; i++)
        window = is_integer_constant(window->operands[1 + i], 0) ? window : NULL;
    plan->window =
        window && window->result_count * plan->channels <= MAX_RUNNING_SUMS ? window : NULL;
    plan->border = use_whole_numbers(b, use_stored_levels(b, map));
    b->location = map->location;
    return find_stored_runs(b->arena, plan) ? plan : NULL;
}
