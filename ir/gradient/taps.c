/* Groups a draft's additions into taps, and says how each can do without atomics. */
#include "ir/gradient/taps.h"
#include "ir/analysis/variance.h"
#include "ir/streams.h"
#include "ir/transform/integers.h"

enum { MAX_DEPTH = 8, MOST_GUESSED_TURNS = 64 };

static bool is_affine(const Affine *form)
{
    LIST_EACH (term, *form)
        if (term->variable && position_axis(term->variable) < 0 && !loop_counted_by(term->variable))
            return false;
    return true;
}

bool is_affine_subscript(Value *subscript)
{
    Affine form = affine_of(subscript);
    return is_affine(&form);
}

static bool is_edge_index(const Op *op)
{
    return op && op_has(op, EDGE_RULE) && !op_has(op, COMPARES) && is_uniform(op->operands[1]);
}

static Value *without_conversions(Tests *tests, Value *value, Value **holds, int depth)
{
    const Op *op = value->op;
    if (!op || is_uniform(value) || depth == 0)
        return value;
    if (op->code == OP_NEAREST_INDEX || op->code == OP_FTOI || op->code == OP_NARROW) {
        Value *whole = as_int(tests, op->operands[0], holds);
        return whole ? without_conversions(tests, whole, holds, depth - 1) : value;
    }
    if (op->code != OP_ADD && op->code != OP_SUB && op->code != OP_MUL && !is_edge_index(op))
        return value;
    Value *first = without_conversions(tests, op->operands[0], holds, depth - 1);
    Value *second = without_conversions(tests, op->operands[1], holds, depth - 1);
    return ir_binary(tests->b, op->code, first, second);
}

Value *integer_subscript(Builder *b, Value *subscript, Value **holds)
{
    Tests tests = proofs_only(b);
    Value *condition = *holds,
          *whole = without_conversions(&tests, subscript, &condition, MAX_DEPTH);
    Affine form = affine_of(is_edge_index(whole->op) ? whole->op->operands[0] : whole);
    if (!is_affine(&form) || !is_uniform(condition))
        return subscript;
    *holds = condition;
    return whole;
}

Taps taps_of_kind(const Transposition *t, const Target *target, TapKind kind)
{
    Taps found = {0};
    LIST_EACH (tap, t->taps)
        if ((*tap)->target == target && (*tap)->kind == kind)
            LIST_PUSH(t->v->arena, found, *tap);
    return found;
}

Value *position_in(const Transposition *t, int axis)
{
    return t->draft->regions[0]->arguments.items[axis];
}

Value *bound_of(const Transposition *t, const Value *variable)
{
    int axis = position_axis(variable);
    return axis >= 0 ? t->draft->operands[axis] : map_get(&t->bounds, variable);
}

Values indices_around(Arena *arena, const Region *region)
{
    if (region->owner->code == OP_MAP)
        return NO_VALUES;
    Values indices = indices_around(arena, region->owner->parent);
    if (is_loop(region->owner))
        LIST_PUSH(arena, indices, loop_index(region->owner));
    return indices;
}

typedef struct {
    const Op *loop;
    Value *most; /* a variable */
} Measure;

static bool note_count(Rewriter *r, Op *op)
{
    const Measure *measure = r->context;
    if (op == measure->loop) {
        Value *so_far = ir_get_variable(r->b, measure->most);
        ir_set_variable(r->b, measure->most, ir_max(r->b, so_far, rewritten(r, op->operands[0])));
    }
    return op->code == OP_ATOMIC;
}

/* The most turns that any element gives a loop, which the host has to wait for. */
static Value *measure_turns(const Transposition *t, const Op *loop)
{
    Builder *b = t->v->b;
    Value *one = ir_i32(b, 1), *single[] = {one, one, one, one}, *position[AXES];
    Place place = {ir_name(ir_temporary(b, one, single, type_size(IR_I32)), "turns"),
                   .access = {MEMORY_I32, ROLE_OUTPUT, .element_size = type_size(IR_I32)}};
    begin_reduction(
        b, arena_format(b->function->module->arena, "%s_turns", t->draft->as.operation.name),
        t->draft->operands, single, position);
    Measure measure = {loop, ir_variable(b, ir_i32(b, 0))};
    inline_region(&(Rewriter){.b = b, .hook = note_count, .context = &measure},
                  t->draft->regions[0], position);
    ir_next_region(b, VALUES(ir_get_variable(b, measure.most)));
    Value *left = ir_add_argument(b, IR_I32, 0), *right = ir_add_argument(b, IR_I32, 0);
    ir_next_region(b, VALUES(ir_max(b, left, right)));
    ir_add_position(b, single, position);
    ir_store(b, place, ir_add_argument(b, IR_I32, 0));
    ir_end(b, NO_VALUES);
    b->location = t->draft->location;
    place.access.role = ROLE_MEMORY;
    return ir_assume(b, ir_read(b, place), 0, INT32_MAX);
}

static Value *find_bound(Transposition *t, const Op *loop)
{
    Builder *b = t->v->b;
    Value *count = loop->operands[0];
    if (is_uniform(count))
        return count;
    Range range = range_of(&t->bounder, count);
    if (range.is_known)
        return ir_narrow(b, ir_with(b, OP_MIN, ir_with(b, OP_MAX, range.high, 0), INT32_MAX));
    bool is_small = count->facts.low >= 0 && count->facts.high <= MOST_GUESSED_TURNS;
    return is_small ? ir_i32(b, count->facts.high) : measure_turns(t, loop);
}

static bool narrow_to_bound(Bounder *bounder, Value *variable, Range *range)
{
    Value *bound = map_get(bounder->context, variable);
    if (bound)
        *range =
            range_between(bounder->b, ir_i32(bounder->b, 0),
                          ir_with(bounder->b, OP_MAX, ir_with(bounder->b, OP_SUB, bound, 1), 0));
    return bound != NULL;
}

static bool read_subscripts(Transposition *t, Tap *tap)
{
    const Op *site = tap->sites.items[0];
    for (int axis = 0; axis < AXES; axis++) {
        Value *subscript = site->operands[ACCESS_X + axis];
        const Op *edge =
            is_edge_index(subscript->op) && !is_uniform(subscript) ? subscript->op : NULL;
        Coordinate *at = &tap->at[axis];
        *at =
            (Coordinate){edge ? edge->operands[0] : subscript, .rule = edge ? edge->code : NO_RULE};
        at->form = affine_of(at->value);
        if (!is_affine(&at->form))
            return false;
        LIST_EACH (term, at->form)
            if (term->variable && !contains_value(tap->variables, term->variable))
                LIST_PUSH(t->v->arena, tap->variables, term->variable);
    }
    LIST_EACH (op, tap->path)
        if (is_loop(*op) && !map_get(&t->bounds, loop_index(*op)))
            map_set(t->v->arena, &t->bounds, loop_index(*op), find_bound(t, *op));
    return true;
}

/* An input surely repeats if its subscript is 0 on an axis that is below one that it follows. */
static TapKind classify_input(const Transposition *t, Tap *tap)
{
    const Op *site = tap->sites.items[0];
    int fixed = 0, followed = 0;
    bool repeats = false;
    if (!find_frame(site, tap->frame))
        return TAP_ATOMIC;
    for (int axis = 0; axis < AXES; axis++) {
        const Value *extent = t->draft->operands[tap->frame[axis]];
        bool is_fixed = is_constant(site->operands[ACCESS_X + axis]);
        repeats |= is_fixed && extent->facts.low > 1;
        *(is_fixed ? &fixed : &followed) |= (extent->facts.high > 1) << tap->frame[axis];
    }
    return repeats || (fixed && (!followed || (fixed & -fixed) < followed)) ? TAP_REPEATED
                                                                            : TAP_OWN;
}

static TapKind classify(Transposition *t, Tap *tap)
{
    const Op *site = tap->sites.items[0];
    int axes = 0, followed = 0;
    for (int axis = 0; axis < AXES; axis++)
        axes |= (t->draft->operands[axis]->facts.high > 1) << axis;
    if (site->as.access.role != ROLE_MEMORY && site->as.access.role != ROLE_SCATTER)
        return classify_input(t, tap);
    /* One element alone adds in a fixed order. */
    if (!axes || !is_constant(site->operands[ACCESS_OFFSET]) || !read_subscripts(t, tap))
        return TAP_ATOMIC;
    bool follows_loop = false;
    LIST_EACH (variable, tap->variables) {
        follows_loop |= position_axis(*variable) < 0;
        followed |= position_axis(*variable) < 0 ? 0 : 1 << position_axis(*variable);
    }
    bool is_sum = !followed || ((axes & ~followed & ~t->spare.all) && !follows_loop);
    return is_sum && tap->variables.count <= AXES ? TAP_SUM : TAP_GATHER;
}

static bool is_same_element(const Op *first, const Op *second)
{
    for (int i = 0; i <= ACCESS_OFFSET; i++)
        if (first->operands[i] != second->operands[i])
            return false;
    return first->parent == second->parent && first->as.access.role == second->as.access.role;
}

static void add_path(Arena *arena, OpList *path, const Op *op)
{
    if (op->parent->owner->code != OP_MAP)
        add_path(arena, path, op->parent->owner);
    LIST_PUSH(arena, *path, op);
}

static void add_site(Transposition *t, Targets targets, const Op *site)
{
    Arena *arena = t->v->arena;
    for (int i = t->taps.count - 1; i >= 0; i--) {
        if (is_same_element(t->taps.items[i]->sites.items[0], site)) {
            LIST_PUSH(arena, t->taps.items[i]->sites, site);
            return;
        }
    }
    Tap *tap = NEW(arena, Tap);
    LIST_EACH (target, targets)
        if ((*target)->stream == site->operands[ACCESS_STREAM])
            tap->target = *target;
    LIST_PUSH(arena, tap->sites, site);
    add_path(arena, &tap->path, site);
    tap->kind = classify(t, tap);
    LIST_PUSH(arena, t->taps, tap);
}

/* Whether this is its gather's only tap, and covers it just as an input would. */
static bool is_like_input(const Transposition *t, Tap *tap)
{
    const Op *site = tap->sites.items[0];
    LIST_EACH (other, t->taps)
        if (*other != tap && (*other)->target == tap->target)
            return false;
    if (tap->path.count > 1 || tap->target->holds_scalars || !tap->variables.count ||
        !is_constant(site->operands[ACCESS_GUARD]) || !find_frame(site, tap->frame))
        return false;
    int positions = 0;
    for (int axis = 0; axis < AXES; axis++) {
        const Value *extent = ir_extent(t->v->b, tap->target->stream, axis);
        bool is_fixed = is_constant(site->operands[ACCESS_X + axis]);
        if (is_fixed ? !is_integer_constant(extent, 1)
                     : extent != t->draft->operands[tap->frame[axis]])
            return false;
        positions += !is_fixed;
    }
    return positions == tap->variables.count;
}

void find_taps(Transposition *t, Targets targets)
{
    t->bounder = (Bounder){t->v->b, narrow_to_bound, .context = &t->bounds};
    REGION_WALK (op, t->draft->regions[0])
        if (op->code == OP_ATOMIC)
            add_site(t, targets, op);
    LIST_EACH (tap, t->taps)
        if ((*tap)->kind != TAP_ATOMIC && is_like_input(t, *tap))
            (*tap)->kind = classify_input(t, *tap);
}
