/* An edge rule, stated or spelt out, does nothing while some affine form stays between two ends.
 * That holds for a run of positions on the form's axis, which the host works out exactly. */
#include "ir/transform/partition.h"
#include "ir/analysis/nest.h"
#include "ir/transform/normalise.h"

#include <stdlib.h>

enum {
    SHORTEST_SIDE = 64, /* a smaller constant is not taken for the size of an image */
    FEWEST_TAPS = 3,    /* with fewer loads, a test of the position is no edge rule */
    MAX_COEFFICIENT = 1 << 28,
    MAX_DEPTH = 8,
    MAX_ROUNDS = 3,
};

typedef struct {
    Builder *b;
    Bounder bounder;
    int x_multiple;
    bool guesses;
    bool is_for_columns;
    int options; /* for normalise */
    Map steers;  /* values that a subscript or a loop's count follows from */
    Map inside;  /* comparisons, to the Literal that holds away from the edges */
    Map periods; /* divisors and masks that wrap the places of neighbours */
    Interior interior;
    Value *lo[AXES], *hi[AXES]; /* i64 */
    Value *is_exact;            /* if not, the box is empty */
} Partitioner;

/* The term to solve for: the only position, or in a flat subscript the one that counts rows. */
static const Term *slowest_position(const Affine *form)
{
    const Term *slowest = NULL;
    int count = 0;
    LIST_EACH (term, *form) {
        int axis = term->variable ? position_axis(term->variable) : -1;
        count += axis >= 0;
        if (axis >= 0 && slowest && term->variable == slowest->variable)
            return NULL;
        if (axis >= 0 && (!slowest || axis > slowest->variable->index))
            slowest = term;
    }
    bool counts_rows = slowest && (slowest->factors[0] || llabs(slowest->scale) >= SHORTEST_SIDE);
    return count == 1 || counts_rows ? slowest : NULL;
}

static const Term *term_along_x(const Affine *form)
{
    const Term *found = NULL;
    LIST_EACH (term, *form) {
        if (!term->variable || position_axis(term->variable) != 0)
            continue;
        if (found)
            return NULL;
        found = term;
    }
    return found;
}

/* Narrows the box to where the form is at least `first` and below `end`: i64s, or NULL. */
static bool confine(Partitioner *p, const Affine *form, Value *first, Value *end)
{
    Builder *b = p->b;
    const Term *term = slowest_position(form);
    term = term || !p->is_for_columns ? term : term_along_x(form);
    if (!term || (term->factors[0] && (!p->guesses || term->factors[1])))
        return false;
    Affine others = without_variable(form, term->variable);
    LIST_EACH (other, others) {
        /* Its range would take no account of the position, so it waits to become even. */
        const Op *loop = other->variable ? loop_counted_by(other->variable) : NULL;
        if (loop && !is_uniform(loop->operands[0]))
            return false;
    }
    Range rest = range_of_form(&p->bounder, &others);
    if (!rest.is_known)
        return false;
    int axis = term->variable->index;
    Value *scale = ir_i64(b, llabs(term->scale));
    if (term->factors[0]) {
        scale = ir_mul(b, scale, ir_extend(b, term->factors[0]));
        also(b, &p->is_exact, lies_within(b, (Range){scale, scale, true}, 1, MAX_COEFFICIENT));
        scale = ir_with(b, OP_MAX, scale, 1);
        p->interior.is_guess = true;
    }
    /* scale * position must reach `least` and stay below `most`. */
    Value *least = first ? ir_sub(b, first, rest.low) : NULL;
    Value *most = end ? ir_sub(b, end, rest.high) : NULL;
    if (term->scale < 0) {
        Value *flipped = most ? ir_sub(b, ir_i64(b, 1), most) : NULL;
        most = least ? ir_sub(b, ir_i64(b, 1), least) : NULL;
        least = flipped;
    }
    if (least)
        p->lo[axis] = ir_max(b, p->lo[axis], ir_divide_up(b, ir_with(b, OP_MAX, least, 0), scale));
    if (most)
        p->hi[axis] = ir_min(b, p->hi[axis], ir_divide_up(b, ir_with(b, OP_MAX, most, 0), scale));
    p->interior.edge_count++;
    return true;
}

/* The same, where the values that the form is made from must not wrap either. */
static bool confine_exactly(Partitioner *p, const Affine *form, Value *first, Value *end,
                            Values sources)
{
    Value *fits = p->is_exact;
    LIST_EACH (source, sources) {
        Affine own = affine_of(*source);
        also(p->b, &fits, never_wraps(&p->bounder, &own));
    }
    if (is_integer_constant(fits, 0) || !confine(p, form, first, end))
        return false;
    also(p->b, &p->is_exact, fits);
    return true;
}

static bool is_a_side(const Value *extent)
{
    return is_uniform(extent) && (!is_constant(extent) || extent->facts.low >= SHORTEST_SIDE - 1);
}

/* For step * (x + c) / 2 + offset, and the like for 4; NULL for any other subscript. */
static Value *halved_without_rule(Partitioner *p, const Affine *form, Value *extent)
{
    Builder *b = p->b;
    const Term *term = form->items;
    const Op *op = form->count == 1 && term->variable ? term->variable->op : NULL;
    if (!op || term->factors[0] || term->scale < 1 || op->operand_count != 2 ||
        !is_constant(op->operands[1]))
        return NULL;
    int64_t constant = op->operands[1]->facts.low, step = term->scale, divisor = 0;
    if (op->code == OP_DIV || (op->code == OP_AND && constant < 0))
        divisor = op->code == OP_DIV ? constant : -constant;
    else if (op->code == OP_SHR || op->code == OP_USHR)
        divisor = (int64_t)1 << (constant & 31);
    step *= op->code == OP_AND ? divisor : 1;
    if ((divisor != 2 && divisor != 4) || step > SHORTEST_SIDE)
        return NULL;
    Affine whole = affine_of(op->operands[0]);
    int64_t first = form->constant < 0 ? (step - 1 - form->constant) / step : 0;
    Value *room = ir_with(b, OP_MAX, ir_with(b, OP_SUB, ir_extend(b, extent), form->constant), 0);
    Value *end = ir_with(b, OP_MUL, ir_divide_up(b, room, ir_i64(b, step)), divisor);
    if (!term_along_x(&whole) ||
        !confine_exactly(p, &whole, ir_i64(b, first * divisor), end, VALUES(op->operands[0])))
        return NULL;
    Value *halved = ir_with(b, OP_SHR, op->operands[0], divisor / 2);
    return ir_with(b, OP_ADD, ir_with(b, OP_MUL, halved, step), form->constant);
}

static Value *without_stated_rule(Partitioner *p, const Op *op, Value *index, Value *extent)
{
    Builder *b = p->b;
    Affine form = affine_of(index);
    bool follows_x = false;
    LIST_EACH (term, form)
        follows_x |= term->variable && position_axis(term->variable) == 0;
    if (!is_a_side(extent) || (is_constant(extent) && !p->guesses))
        return NULL;
    if (p->is_for_columns && !follows_x) {
        Value *halved = halved_without_rule(p, &form, extent);
        if (halved || op->code != OP_IN_RANGE)
            return halved && op->code == OP_IN_RANGE ? ir_bool(b, true) : halved;
    }
    Value *end = ir_with(b, OP_AND, ir_extend(b, extent), follows_x ? -p->x_multiple : -1);
    if (!confine(p, &form, ir_i64(b, 0), end))
        return NULL;
    p->interior.is_guess |= is_constant(extent);
    return op->code == OP_IN_RANGE ? ir_bool(b, true) : index;
}

/* max(x - 1, 0), min(x + 1, last), abs(x - 1), and the saturation of an unsigned subscript. */
static Value *without_clamp(Partitioner *p, Opcode code, Value *index, Value *bound)
{
    Builder *b = p->b;
    bool is_usual = code == OP_MAX ? is_integer_constant(bound, 0) : !is_constant(bound);
    is_usual |= is_integer_constant(bound, INT32_MAX);
    if (!is_uniform(bound) || !(is_usual || (p->guesses && (code == OP_MAX || is_a_side(bound)))))
        return NULL;
    Affine form = affine_of(index);
    Value *wide = ir_extend(b, bound);
    Value *first = code == OP_MAX ? wide : code == OP_UMIN ? ir_i64(b, 0) : NULL;
    if (!confine_exactly(p, &form, first, code == OP_MAX ? NULL : ir_with(b, OP_ADD, wide, 1),
                         VALUES(index)))
        return NULL;
    p->interior.is_guess |= !is_usual;
    return index;
}

/* (x - 1 + width) % width */
static Value *without_remainder(Partitioner *p, Value *dividend, Value *divisor)
{
    Builder *b = p->b;
    if (!p->guesses || !is_a_side(divisor))
        return NULL;
    Affine form = affine_of(dividend), period = affine_of(divisor);
    for (int times = 0; times < 2; times++) {
        Affine less = form;
        if (add_affine(&less, &period, -1) &&
            (period.count ? less.count < form.count : llabs(less.constant) < llabs(form.constant)))
            form = less;
    }
    if (has_factors(&form) ||
        !confine_exactly(p, &form, ir_i64(b, 0), ir_extend(b, divisor), VALUES(dividend, divisor)))
        return NULL;
    p->interior.is_guess = true;
    return emit_affine(b, &form);
}

static Value *without_mask(Partitioner *p, Value *index, Value *mask)
{
    Builder *b = p->b;
    Value *period = is_a_side(mask) ? ir_with(b, OP_ADD, mask, 1) : NULL;
    Value *is_low_bits = period ? ir_with(b, OP_EQ, ir_and(b, period, mask), 0) : NULL;
    Value *rest =
        period && !is_integer_constant(is_low_bits, 0) ? without_remainder(p, index, period) : NULL;
    if (rest)
        also(b, &p->is_exact, is_low_bits);
    return rest;
}

static bool decide(Partitioner *p, Literal literal, Value *const x[2])
{
    Builder *b = p->b;
    const Op *test = literal.value->op;
    Order order = {.is_strict = true};
    int more = !is_uniform(x[1]);
    if (as_order(literal, &order))
        more = order.more == test->operands[1];
    else if (test->code != (literal.truth ? OP_NE : OP_EQ))
        return false;
    else if (!is_constant(x[!more])) /* x != 0 excludes the first, and x != last the last */
        more = !more;
    Affine apart = affine_of(x[more]), less = affine_of(x[!more]);
    if (order.is_unsigned && (!is_uniform(x[more]) || !confine(p, &less, ir_i64(b, 0), NULL)))
        return false;
    return add_affine(&apart, &less, -1) &&
           confine_exactly(p, &apart, ir_i64(b, order.is_strict), NULL, VALUES(x[0], x[1]));
}

static Value *interior_form(Partitioner *p, const Op *op, Value *const x[2])
{
    const Literal *literal = map_get(&p->inside, op->results[0]);
    int side = op_has(op, COMMUTES) && is_uniform(x[0]);
    if (op_has(op, EDGE_RULE))
        return without_stated_rule(p, op, x[0], x[1]);
    if (literal && op_has(op, COMPARES) && decide(p, *literal, x)) {
        p->interior.is_guess = true;
        return ir_bool(p->b, literal->truth);
    }
    switch (map_get(&p->steers, op->results[0]) ? op->code : OP_ADD) {
    case OP_MIN:
    case OP_MAX:
    case OP_UMIN: return without_clamp(p, op->code, x[side], x[!side]);
    case OP_ABS: return without_clamp(p, OP_MAX, x[0], ir_i32(p->b, 0));
    case OP_REM:
    case OP_UREM: return map_get(&p->periods, x[1]) ? without_remainder(p, x[0], x[1]) : NULL;
    case OP_AND: return map_get(&p->periods, x[!side]) ? without_mask(p, x[side], x[!side]) : NULL;
    default: return NULL;
    }
}

static bool remove_edge_rule(Rewriter *r, Op *op)
{
    if (!op_has(op, PURE) || op->result_count != 1 || op->operand_count < 1 ||
        op->operand_count > 2 || op->operands[0]->type != IR_I32)
        return false;
    Value *x[2] = {rewritten(r, op->operands[0])};
    x[1] = rewritten(r, op->operands[op->operand_count - 1]);
    Value *simpler = interior_form(r->context, op, x);
    if (simpler)
        replace(r, op->results[0], simpler);
    return simpler != NULL;
}

static void expect_inside(Partitioner *p, Value *condition, bool truth)
{
    Literals literals = {0};
    add_conjuncts(p->b->arena, &literals, condition, truth);
    LIST_EACH (literal, literals)
        if (!map_get(&p->inside, literal->value))
            map_set(p->b->arena, &p->inside, literal->value, literal);
}

/* How much a subscript looks like the position with nothing done to it. */
static int plainness(Value *subscript)
{
    Affine form = course_of(subscript);
    const Term *term = slowest_position(&form);
    return !has_variables(&form) ? 0 : !term || term->scale < 0 ? 1 : 2 + MAX_TERMS - form.count;
}

static void note_steering(Partitioner *p, Value *value, int depth)
{
    const Op *op = value->op;
    if (!op || value->type != IR_I32 || is_uniform(value) || !op_has(op, PURE) || depth == 0 ||
        map_get(&p->steers, value))
        return;
    map_set(p->b->arena, &p->steers, value, value);
    for (int i = 0; i < op->operand_count; i++)
        note_steering(p, op->operands[i], depth - 1);
    if (op->code != OP_SELECT || !p->guesses)
        return;
    const Op *test = op->operands[0]->op;
    int lead = plainness(op->operands[1]) - plainness(op->operands[2]);
    for (int i = 0; test && op_has(test, COMPARES) && i < 2; i++)
        for (int arm = 1; arm <= 2; arm++)
            if (test->operands[i] == op->operands[arm] && !is_uniform(op->operands[arm]))
                lead = arm == 1 ? 1 : -1;
    if (lead)
        expect_inside(p, op->operands[0], lead > 0);
}

static int count_loads(const Region *region)
{
    int count = 0;
    REGION_WALK (op, region)
        count += op->code == OP_LOAD ? 1 : is_loop(op) ? FEWEST_TAPS : 0;
    return count;
}

/* Whether `value` is what a sum or a tap is left as when there is nothing to add. */
static bool stands_for_nothing(const Value *value, const Value *other)
{
    for (int i = 0; other->op && i < other->op->operand_count; i++)
        if (other->op->operands[i] == value)
            return true;
    return is_constant(value) && !is_constant(other);
}

/* A remainder of the bare position takes it apart, or tiles an image; it is no edge rule. */
static void note_period(Partitioner *p, const Op *op)
{
    int side = op->code == OP_AND && is_uniform(op->operands[0]);
    Affine form = op->results[0]->type == IR_I32 ? affine_of(op->operands[side]) : (Affine){0};
    bool is_shifted = form.constant != 0;
    LIST_EACH (term, form)
        is_shifted |= term->variable && loop_counted_by(term->variable);
    if (is_shifted && slowest_position(&form) && !has_factors(&form))
        map_set(p->b->arena, &p->periods, op->operands[!side], p);
}

/* Away from the edges, a branch takes the side with more to do. */
static void note_edges(Partitioner *p, const Region *body)
{
    bool has_taps = p->guesses && count_loads(body) >= FEWEST_TAPS;
    REGION_WALK (op, body) {
        for (int i = ACCESS_X; i <= ACCESS_W && is_access(op); i++)
            note_steering(p, op->operands[i], MAX_DEPTH);
        if (op->code == OP_FOR)
            note_steering(p, op->operands[0], MAX_DEPTH);
        if (op->code == OP_REM || op->code == OP_UREM || op->code == OP_AND)
            note_period(p, op);
        int lead = 0;
        if (op->code == OP_IF)
            lead = count_loads(op->regions[0]) - count_loads(op->regions[1]);
        else if (op->code == OP_SELECT && is_float(op->results[0]->type))
            lead = stands_for_nothing(op->operands[2], op->operands[1]) -
                   stands_for_nothing(op->operands[1], op->operands[2]);
        if (lead && has_taps)
            expect_inside(p, op->operands[0], lead > 0);
    }
}

static Interior find_interior(Builder *b, const Op *map, Partitioner p)
{
    p.b = p.bounder.b = b;
    p.is_exact = ir_bool(b, true);
    Interior *interior = &p.interior;
    for (int axis = 0; axis < AXES; axis++) {
        p.lo[axis] = ir_i64(b, 0);
        p.hi[axis] = ir_extend(b, map->operands[axis]);
    }
    interior->draft = (Op *)map;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        int edge_count = interior->edge_count;
        note_edges(&p, interior->draft->regions[0]);
        interior->draft = redraft(b, interior->draft, remove_edge_rule, &p);
        if (interior->edge_count == edge_count || !has_loops(interior->draft->regions[0]))
            break;
        /* Bounds that were clipped to the image now have a fixed distance. */
        Specialised normal = normalise(b, interior->draft, UNROLL_PRODUCTS | p.options);
        also(b, &p.is_exact, normal.holds);
        if (normal.draft == interior->draft)
            break;
        interior->draft = normal.draft;
        interior->is_guess = true;
    }
    p.hi[0] = ir_select(b, p.is_exact, p.hi[0], ir_i64(b, 0));
    for (int axis = 0; axis < AXES; axis++) {
        int64_t most = map->operands[axis]->facts.high;
        interior->hi[axis] = ir_assume(b, ir_narrow(b, p.hi[axis]), 0, most);
        interior->lo[axis] = ir_assume(b, ir_narrow(b, ir_min(b, p.lo[axis], p.hi[axis])), 0, most);
    }
    return *interior;
}

Interior partition(Builder *b, const Op *map, int x_multiple, bool guesses)
{
    return find_interior(
        b, map, (Partitioner){.x_multiple = x_multiple > 1 ? x_multiple : 1, .guesses = guesses});
}

Interior partition_columns(Builder *b, const Op *map)
{
    return find_interior(b, map,
                         (Partitioner){.x_multiple = 1, .guesses = true, .is_for_columns = true});
}

Interior partition_keeping_planes(Builder *b, const Op *map)
{
    return find_interior(b, map,
                         (Partitioner){.x_multiple = 1, .guesses = true, .options = KEEP_PLANES});
}
