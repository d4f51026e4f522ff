/* Copies an operation, and wherever a test on the host would make an op simpler, adds that test to
 * the variant's condition and takes the simpler form. */
#include "ir/transform/specialise.h"
#include "ir/analysis/accesses.h"
#include "ir/streams.h"
#include "ir/transform/normalise.h"

enum { WIDEST_ACCESS = 16, MAX_EXTENT = 1 << 30 };

typedef struct {
    const Op *operation;
    Assumptions assumptions;
    Tests tests;
    Value *is_collapsed;
    Map in_rows;    /* the x subscripts of loops' loads that walk rows, before their edge rules */
    Map row_starts; /* the products in flat subscripts that wide accesses need aligned */
    Map unordered;  /* each scatter to itself if its stores may be merged, else to its op */
    Map other_uses; /* values with a use that is not a subscript left to a stride of 0 */
    Map gathered;   /* streams read away from the position, which are never written in place */
} Specialiser;

static bool is_iterator(Builder *b, const Op *access)
{
    Value *known = ir_query(b, access->operands[ACCESS_STREAM], STREAM_IS_ITERATOR, 0);
    Role role = access->as.access.role;
    if (role != ROLE_ITERATOR && role != ROLE_FLOAT_INPUT)
        return false;
    return is_constant(known) ? known->facts.low : role == ROLE_ITERATOR;
}

static bool can_repeat_by_stride(Builder *b, const Specialiser *s, const Op *op, int operand)
{
    int axis = operand - ACCESS_X;
    const Value *subscript = op->operands[operand];
    return op->code == OP_LOAD && axis >= !s->assumptions.allows_x_repeat && axis < AXES &&
           is_input_index(subscript) && !is_iterator(b, op);
}

static int alignment_of(int bytes)
{
    int alignment = bytes & -bytes;
    return alignment < WIDEST_ACCESS ? alignment : WIDEST_ACCESS;
}

static void assume_layout(Builder *b, Specialiser *s, Place *place, bool is_dense, bool may_align)
{
    Access *access = &place->access;
    bool is_wide =
        s->assumptions.x_multiple > 1 && may_align && is_dense && walks_row(place->at[0]);
    access->row_alignment =
        alignment_of(access->element_size * (is_wide ? s->assumptions.x_multiple : 1));
    access->is_dense = is_dense;
    access->small_strides = true;
    Value *x_stride = ir_query(b, place->stream, STREAM_STRIDE, 0), *strides = ir_i64(b, 0);
    for (int axis = 1; axis < AXES; axis++)
        if (!is_integer_constant(place->at[axis], 0))
            strides = ir_or(b, strides, ir_query(b, place->stream, STREAM_STRIDE, axis));
    Value *fits =
        ir_with(b, OP_EQ,
                ir_with(b, OP_AND, strides, ~(int64_t)INT32_MAX | (access->row_alignment - 1)), 0);
    assume(&s->tests, ir_or(b, fits, s->is_collapsed));
    assume(&s->tests, ir_le(b, ir_i32(b, access->row_alignment),
                            ir_query(b, place->stream, STREAM_ALIGNMENT, 0)));
    Value *is_adjacent = ir_with(b, OP_EQ, x_stride, access->element_size);
    Value *is_single = is_dense ? ir_with(b, OP_EQ, ir_extent(b, place->stream, 0), 1)
                                : ir_with(b, OP_EQ, x_stride, 0);
    assume(&s->tests, ir_or(b, is_adjacent, is_single));
}

static Value *specialise_iterator(Builder *b, Specialiser *s, Place place)
{
    assume(&s->tests, ir_query(b, place.stream, STREAM_IS_ITERATOR, 0));
    Value *rank = ir_query(b, place.stream, STREAM_RANK, 0);
    bool is_line = is_integer_constant(rank, 1) || place.access.element_size == 4;
    if (!is_line)
        assume(&s->tests, ir_with(b, OP_NE, rank, 1));
    return iterator_element(b, place, is_line);
}

static bool may_merge_stores(Builder *b, Specialiser *s, const Op *access)
{
    Value *scatter = access->operands[ACCESS_STREAM];
    if (!map_get(&s->unordered, scatter))
        map_set(b->arena, &s->unordered, scatter,
                stores_are_apart(b->arena, s->operation, scatter) ? scatter : (void *)access);
    return map_get(&s->unordered, scatter) == scatter;
}

static void specialise_access(Rewriter *r, const Op *op)
{
    Specialiser *s = r->context;
    Builder *b = r->b;
    Place place = rewritten_place(r, op);
    if (is_iterator(b, op)) {
        replace(r, op->results[0], specialise_iterator(b, s, place));
        return;
    }
    if (place.access.role == ROLE_FLOAT_INPUT || place.access.role == ROLE_ITERATOR) {
        assume(&s->tests, ir_not(b, ir_query(b, place.stream, STREAM_IS_ITERATOR, 0)));
        place.access.role = ROLE_INPUT;
    }
    if (place.access.role == ROLE_INPUT && map_get(&s->gathered, op->operands[ACCESS_STREAM]))
        place.access.role = ROLE_MEMORY;
    for (int axis = 0; axis < AXES; axis++) {
        if (!can_repeat_by_stride(b, s, op, ACCESS_X + axis))
            continue;
        const Op *index = op->operands[ACCESS_X + axis]->op;
        place.at[axis] = rewritten(r, index->operands[0]);
        /* The input's extent may be another stream's: one of the same shape, or a fused one. */
        Value *own = ir_extent(b, place.stream, axis), *stated = index->operands[1];
        if (index->code == OP_RESIZE_INDEX || without_promises(stated) != without_promises(own)) {
            Value *repeats = ir_with(b, OP_EQ, own, 1);
            assume(&s->tests, ir_or(b, repeats, ir_eq(b, stated, index->operands[2])));
        }
    }
    assume_layout(b, s, &place, !can_repeat_by_stride(b, s, op, ACCESS_X),
                  !s->assumptions.aligns_only_in_loops || op->parent != s->operation->regions[0]);
    if (place.access.role == ROLE_SCATTER && !may_merge_stores(b, s, op))
        place.access.row_alignment = 0;
    if (op->code == OP_STORE)
        ir_store(b, place, rewritten(r, op->operands[ACCESS_VALUE]));
    else if (op->code == OP_ATOMIC)
        replace(r, op->results[0],
                ir_atomic(b, place.access.update, place, rewritten(r, op->operands[ACCESS_VALUE])));
    else
        replace(r, op->results[0], op->code == OP_LOAD ? ir_load(b, place) : ir_read(b, place));
}

/* A position, a loop's index or a constant, which sensible programs keep in range. */
static bool is_bare(const Specialiser *s, const Value *index)
{
    const Op *loop = loop_counted_by(index);
    if (is_constant(index))
        return index->facts.low >= 0;
    return loop ? is_uniform(loop->operands[0]) && !(s->assumptions.edges & KEEP_TURN_EDGES)
                : position_axis(index) >= 0 && !(s->assumptions.edges & KEEP_POSITION_EDGES);
}

static bool is_trusted(const Specialiser *s, const Op *edge, Value *index, const Value *extent)
{
    if (is_bare(s, index) && !is_constant(extent))
        return true;
    if (!map_get(&s->in_rows, edge->operands[0]))
        return false;
    Affine form = affine_of(index);
    return (s->assumptions.edges & TRUST_ROWS) ||
           ((s->assumptions.edges & TRUST_FLAT_ROWS) && form.count > 1);
}

/* With a negative constant, such a subscript starts out of range. */
static bool only_rises(const Affine *form)
{
    LIST_EACH (term, *form)
        if (!term->variable || term->scale < 0)
            return false;
    return true;
}

static bool specialise_edge(Rewriter *r, const Op *op)
{
    Specialiser *s = r->context;
    Builder *b = r->b;
    Value *index = rewritten(r, op->operands[0]), *extent = rewritten(r, op->operands[1]);
    if (!is_uniform(extent) || !is_trusted(s, op, index, extent))
        return false;
    Range range = range_of(&s->tests.bounder, index);
    Value *is_inside = ir_lt(b, range.high, ir_extend(b, extent));
    also(b, &is_inside, ir_le(b, ir_i64(b, 0), range.low));
    Affine form = affine_of(index);
    if (!range.is_known || (form.constant < 0 && !is_constant(is_inside) && only_rises(&form)) ||
        !assume(&s->tests, is_inside))
        return false;
    replace(r, op->results[0], op->code == OP_IN_RANGE ? ir_bool(b, true) : index);
    return true;
}

/* The rows of a flat stream are aligned if their length is. */
static void specialise_row_length(Rewriter *r, const Op *op)
{
    Specialiser *s = r->context;
    Builder *b = r->b;
    int side = is_uniform(op->operands[1]), multiple = s->assumptions.x_multiple;
    Value *length = op->operands[side];
    Attributes as = {0};
    as.facts.low = length->facts.low;
    as.facts.high = length->facts.high;
    as.facts.zero_bits = __builtin_ctz((unsigned)multiple);
    assume(&s->tests, ir_with(b, OP_EQ, ir_with(b, OP_AND, length, multiple - 1), 0));
    length = ir_op(b, OP_ASSUME, IR_I32, VALUES(length), &as);
    replace(r, op->results[0], ir_mul(b, rewritten(r, op->operands[!side]), length));
}

/* Constant subscripts were hoisted to the host along with their edge rule. */
static void specialise_hoisted_edges(Rewriter *r, const Op *access)
{
    for (int i = ACCESS_X; i <= ACCESS_W; i++) {
        const Value *subscript = access->operands[i];
        const Op *edge = subscript->op;
        if (edge && op_has(edge, EDGE_RULE) && is_constant(edge->operands[0]) &&
            is_uniform(subscript))
            specialise_edge(r, edge);
    }
}

static bool specialise_op(Rewriter *r, Op *op)
{
    Specialiser *s = r->context;
    if (is_access(op)) {
        specialise_hoisted_edges(r, op);
        specialise_access(r, op);
        return true;
    }
    if (op_has(op, EDGE_RULE))
        return specialise_edge(r, op);
    if (map_get(&s->row_starts, op)) {
        specialise_row_length(r, op);
        return true;
    }
    if (op->result_count != 1 || !is_input_index(op->results[0]))
        return false;
    if (map_get(&s->other_uses, op->results[0]))
        assume(&s->tests,
               ir_eq(r->b, rewritten(r, op->operands[1]), rewritten(r, op->operands[2])));
    replace(r, op->results[0], rewritten(r, op->operands[0]));
    return true;
}

static void note_row_starts(Builder *b, Specialiser *s, const Value *value, int depth)
{
    const Op *op = value->op;
    if (!op || is_uniform(value) || depth == 0)
        return;
    if (op->code == OP_MUL && !is_constant(op->operands[1]))
        map_set(b->arena, &s->row_starts, op, (void *)op);
    else if (op->code == OP_ADD || op->code == OP_SUB || op_has(op, EDGE_RULE))
        for (int i = 0; i < 2; i++)
            note_row_starts(b, s, op->operands[i], depth - 1);
}

static void note_row(Builder *b, Specialiser *s, const Op *access)
{
    Value *x = access->operands[ACCESS_X];
    if (!walks_row(x))
        return;
    if (s->assumptions.x_multiple > 1)
        note_row_starts(b, s, x, MAX_TERMS);
    for (; x; x = x->op && op_has(x->op, EDGE_RULE) ? x->op->operands[0] : NULL)
        if (access->code == OP_LOAD && access->parent != s->operation->regions[0])
            map_set(b->arena, &s->in_rows, x, x);
}

static void note_uses(Builder *b, Specialiser *s, const Region *region)
{
    LIST_EACH (yield, region->yields)
        map_set(b->arena, &s->other_uses, *yield, *yield);
    REGION_EACH (op, region) {
        if (is_access(op))
            note_row(b, s, op);
        if (op->code == OP_LOAD && !is_own_element(s->operation, op))
            map_set(b->arena, &s->gathered, op->operands[ACCESS_STREAM], op);
        for (int i = 0; i < op->operand_count; i++)
            if (is_input_index(op->operands[i]) && !can_repeat_by_stride(b, s, op, i))
                map_set(b->arena, &s->other_uses, op->operands[i], op);
        for (int i = 0; i < op->region_count; i++)
            note_uses(b, s, op->regions[i]);
    }
}

static Value *is_contiguous(Builder *b, const Op *operation, Value *stream, int element_size)
{
    Value *holds = ir_not(b, ir_query(b, stream, STREAM_IS_ITERATOR, 0)),
          *expected = ir_i64(b, element_size);
    for (int axis = 0; axis < AXES; axis++) {
        Value *extent = operation->operands[axis];
        Value *is_single = axis ? ir_with(b, OP_EQ, extent, 1) : ir_bool(b, false);
        Value *follows = ir_eq(b, ir_query(b, stream, STREAM_STRIDE, axis), expected);
        holds = ir_and(b, holds, ir_or(b, is_single, follows));
        expected = ir_mul(b, expected, ir_extend(b, extent));
    }
    return holds;
}

static Value *can_collapse(Builder *b, const Op *operation)
{
    if (operation->code == OP_SCAN || !is_pointwise(operation))
        return ir_bool(b, false);
    Value *holds = ir_with(b, OP_LE, element_count(b, operation->operands), MAX_EXTENT);
    if (operation->code == OP_REDUCE)
        holds =
            ir_and(b, holds, ir_with(b, OP_EQ, element_count(b, operation->operands + AXES), 1));
    Map seen = {0};
    REGION_WALK (op, operation->regions[0]) {
        if (!is_access(op) || map_get(&seen, op->operands[ACCESS_STREAM]))
            continue;
        /* A gather's rows keep their own strides, which collapsing leaves untested. */
        if (op->as.access.role == ROLE_MEMORY || op->as.access.role == ROLE_SCATTER ||
            !is_own_element(operation, op)) {
            for (int i = ACCESS_Y; i <= ACCESS_W; i++)
                if (!is_integer_constant(op->operands[i], 0))
                    return ir_bool(b, false);
        } else {
            map_set(b->arena, &seen, op->operands[ACCESS_STREAM], op);
            holds = ir_and(b, holds,
                           is_contiguous(b, operation, op->operands[ACCESS_STREAM],
                                         op->as.access.element_size));
        }
    }
    return holds;
}

/* Whether every extent is a power of two, but for the slowest that is not 1. */
static Value *has_one_tree(Builder *b, Value *const extents[AXES])
{
    Value *holds = ir_bool(b, true), *are_powers = holds;
    for (int axis = 0; axis < AXES; axis++) {
        holds = ir_and(b, holds, ir_or(b, are_powers, ir_with(b, OP_EQ, extents[axis], 1)));
        Value *is_power = ir_with(b, OP_EQ, ir_unary(b, OP_POPCOUNT, extents[axis]), 1);
        are_powers = ir_and(b, are_powers, is_power);
    }
    return holds;
}

Specialised specialise(Builder *b, const Op *operation, Assumptions assumptions)
{
    Specialiser s = {operation, assumptions, .tests = start_tests(b)};
    s.is_collapsed = assumptions.collapses ? can_collapse(b, operation) : ir_bool(b, false);
    if (assumptions.keeps_trees)
        s.is_collapsed = ir_and(b, s.is_collapsed, has_one_tree(b, operation->operands));
    Op narrowed = *operation;
    narrowed.operands = arena_copy(b->arena, operation->operands,
                                   sizeof(Value *) * (size_t)operation->operand_count);
    Value *total = ir_narrow(b, element_count(b, operation->operands));
    for (int axis = 0; axis < AXES; axis++) {
        int most = assumptions.rank && axis >= assumptions.rank ? 1 : MAX_EXTENT;
        Value *extent =
            ir_select(b, s.is_collapsed, axis ? ir_i32(b, 1) : total, operation->operands[axis]);
        assume(&s.tests, ir_with(b, OP_ULT, ir_with(b, OP_SUB, extent, 1), most));
        narrowed.operands[axis] = ir_assume(b, extent, 1, most);
    }
    for (int i = 0; i < operation->region_count; i++)
        note_uses(b, &s, operation->regions[i]);
    Op *draft = redraft(b, &narrowed, specialise_op, &s);
    return (Specialised){draft, .holds = s.tests.holds};
}

Specialised normalise_and_specialise(Builder *b, const Op *operation, Assumptions assumptions)
{
    Specialised normal = normalise(b, operation, UNROLL_PRODUCTS);
    Specialised special = specialise(b, normal.draft, assumptions);
    also(b, &special.holds, normal.holds);
    return special;
}
