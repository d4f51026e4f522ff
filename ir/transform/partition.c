/* A subscript of the form scale * position + offset, where the host can bound the offset, is in
 * range for a run of positions. The bounds are exact 64-bit arithmetic, so within them the 32-bit
 * subscript has its true value even if a partial sum wraps. */
#include "ir/transform/partition.h"
#include "ir/transform/specialise.h"

enum { MAX_SCALE = 1 << 16, MAX_TERM_DEPTH = 12, MAX_UNKNOWN_SPREAD = 16 };

typedef struct {
    int axis; /* -1 before a position is met */
    int64_t scale;
    Value *least, *most; /* i64 bounds of the offset */
} Affine;

typedef struct {
    const Region *host;
    int x_multiple, edge_count;
    Value *lo[AXES], *hi[AXES]; /* i64 */
} Partitioner;

static bool is_on_host(const Partitioner *p, const Value *value)
{
    return is_constant(value) || value->region->depth <= p->host->depth;
}

static void add_range(Builder *b, Affine *form, Value *least, Value *most, int64_t factor)
{
    form->least = ir_add(b, form->least, ir_with(b, OP_MUL, factor < 0 ? most : least, factor));
    form->most = ir_add(b, form->most, ir_with(b, OP_MUL, factor < 0 ? least : most, factor));
}

static bool add_argument(Builder *b, const Partitioner *p, Affine *form, const Value *value,
                         int64_t factor)
{
    const Op *owner = value->region->owner;
    if (owner->code == OP_MAP && (form->axis < 0 || form->axis == value->index)) {
        form->axis = value->index;
        form->scale += factor;
        return true;
    }
    if (owner->code != OP_FOR || value->index != 0 || !is_on_host(p, owner->operands[0]))
        return false;
    Value *count = ir_convert(b, OP_UEXTEND, IR_I64, owner->operands[0]);
    add_range(b, form, ir_i64(b, 0), ir_with(b, OP_MAX, ir_with(b, OP_SUB, count, 1), 0), factor);
    return true;
}

/* Adds factor * value to the form, or returns false. */
static bool add_term(Builder *b, const Partitioner *p, Affine *form, Value *value, int64_t factor,
                     int depth)
{
    const Op *op = value->op;
    if (depth == 0 || factor > MAX_SCALE || factor < -MAX_SCALE)
        return false;
    if (is_on_host(p, value)) {
        Value *wide = ir_extend(b, value);
        add_range(b, form, wide, wide, factor);
        return true;
    }
    if (!op)
        return add_argument(b, p, form, value, factor);
    if (op->code == OP_ADD || op->code == OP_SUB)
        return add_term(b, p, form, op->operands[0], factor, depth - 1) &&
               add_term(b, p, form, op->operands[1], op->code == OP_ADD ? factor : -factor,
                        depth - 1);
    if (op->code == OP_NEG)
        return add_term(b, p, form, op->operands[0], -factor, depth - 1);
    if (op->code == OP_MUL && is_constant(op->operands[1]))
        return add_term(b, p, form, op->operands[0], factor * op->operands[1]->facts.low,
                        depth - 1);
    add_range(b, form, ir_i64(b, value->facts.low), ir_i64(b, value->facts.high), factor);
    return value->facts.high - value->facts.low <= MAX_UNKNOWN_SPREAD;
}

/* Narrows the box to where `index` is at least `first` and below `end`, which are i64s or NULL. */
static bool confine(Builder *b, Partitioner *p, Value *index, Value *first, Value *end,
                    bool is_subscript)
{
    Affine form = {-1, 0, ir_i64(b, 0), ir_i64(b, 0)};
    if (!add_term(b, p, &form, index, 1, MAX_TERM_DEPTH) || form.scale <= 0)
        return false;
    Value *scale = ir_i64(b, form.scale);
    if (first) {
        Value *room = ir_with(b, OP_MAX, ir_sub(b, first, form.least), 0);
        p->lo[form.axis] = ir_max(b, p->lo[form.axis], ir_divide_up(b, room, scale));
    }
    if (end) {
        end = form.axis == 0 && is_subscript ? ir_with(b, OP_AND, end, -p->x_multiple) : end;
        Value *room = ir_with(b, OP_MAX, ir_sub(b, end, form.most), 0);
        p->hi[form.axis] = ir_min(b, p->hi[form.axis], ir_divide_up(b, room, scale));
    }
    p->edge_count++;
    return true;
}

/* Clamps that the program spells out: max(x - 1, 0) and min(x + 1, last). */
static bool remove_written_clamp(Rewriter *r, const Op *op)
{
    Partitioner *p = r->context;
    Builder *b = r->b;
    for (int side = 0; side < 2; side++) {
        Value *index = rewritten(r, op->operands[side]), *bound = rewritten(r, op->operands[!side]);
        if (!is_on_host(p, bound) || index->facts.low == INT32_MIN ||
            (op->code == OP_MIN ? is_constant(bound) : !is_integer_constant(bound, 0)))
            continue;
        Value *wide = ir_extend(b, bound);
        if (op->code == OP_MAX ? confine(b, p, index, wide, NULL, false)
                               : confine(b, p, index, NULL, ir_with(b, OP_ADD, wide, 1), false)) {
            replace(r, op->results[0], index);
            return true;
        }
    }
    return false;
}

static bool remove_edge_rule(Rewriter *r, Op *op)
{
    Partitioner *p = r->context;
    Builder *b = r->b;
    if ((op->code == OP_MIN || op->code == OP_MAX) && op->results[0]->type == IR_I32)
        return remove_written_clamp(r, op);
    if (!op_has(op, EDGE_RULE))
        return false;
    Value *index = rewritten(r, op->operands[0]), *extent = rewritten(r, op->operands[1]);
    if (!is_on_host(p, extent) || is_constant(extent) ||
        !confine(b, p, index, ir_i64(b, 0), ir_extend(b, extent), true))
        return false;
    replace(r, op->results[0], op->code == OP_IN_RANGE ? ir_bool(b, true) : index);
    return true;
}

Interior partition(Builder *b, const Op *map, int x_multiple)
{
    Partitioner p = {.host = b->region, .x_multiple = x_multiple > 1 ? x_multiple : 1};
    for (int axis = 0; axis < AXES; axis++) {
        p.lo[axis] = ir_i64(b, 0);
        p.hi[axis] = ir_extend(b, map->operands[axis]);
    }
    Rewriter r = {.b = b, .hook = remove_edge_rule, .context = &p};
    Op copy = *map;
    Interior interior = {.draft = draft_op(&r, &copy)};
    prune_draft(interior.draft);
    interior.edge_count = p.edge_count;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t most = map->operands[axis]->facts.high;
        interior.hi[axis] = ir_assume(b, ir_narrow(b, p.hi[axis]), 0, most);
        interior.lo[axis] = ir_assume(b, ir_narrow(b, ir_min(b, p.lo[axis], p.hi[axis])), 0, most);
    }
    return interior;
}

/* The border is one slab for each axis: outside the box on that axis, inside it on all slower ones,
 * and anywhere on the faster ones. */
static void slab_extents(Builder *b, Value *const extents[AXES], const Interior *box, int slab,
                         Value *out[AXES])
{
    for (int axis = 0; axis < AXES; axis++) {
        Value *inside = ir_sub(b, box->hi[axis], box->lo[axis]);
        out[axis] = axis < slab   ? extents[axis]
                    : axis > slab ? inside
                                  : ir_sub(b, extents[axis], inside);
    }
}

Value *border_count(Builder *b, Value *const extents[AXES], const Interior *box)
{
    Value *inside[AXES];
    slab_extents(b, extents, box, -1, inside);
    Value *all = element_count(b, extents);
    return ir_sub(b, all, element_count(b, inside));
}

void border_position(Builder *b, Value *const extents[AXES], const Interior *box, Value *index,
                     Value *position[AXES])
{
    Value *start = ir_i32(b, 0), *within = index, *slab = ir_i32(b, 0), *sizes[AXES] = {0};
    for (int next = 0; next < AXES; next++) {
        Value *own[AXES];
        slab_extents(b, extents, box, next, own);
        Value *count = ir_narrow(b, element_count(b, own));
        Value *reached = next == 0                       ? ir_bool(b, true)
                         : is_integer_constant(count, 0) ? ir_bool(b, false)
                                                         : ir_le(b, start, index);
        for (int axis = 0; axis < AXES; axis++)
            sizes[axis] = next == 0 ? own[axis] : ir_select(b, reached, own[axis], sizes[axis]);
        slab = ir_select(b, reached, ir_i32(b, next), slab);
        within = ir_select(b, reached, ir_sub(b, index, start), within);
        start = ir_add(b, start, count);
    }
    for (int axis = 0; axis < AXES; axis++) {
        bool is_last = true;
        for (int slower = axis + 1; slower < AXES; slower++)
            is_last &= extents[slower]->facts.high <= 1;
        Value *rest = is_last ? ir_i32(b, 0) : ir_binary(b, OP_UDIV, within, sizes[axis]);
        Value *at = ir_sub(b, within, ir_mul(b, rest, sizes[axis]));
        Value *is_past = ir_le(b, box->lo[axis], at);
        Value *skip = ir_select(b, is_past, ir_sub(b, box->hi[axis], box->lo[axis]), ir_i32(b, 0));
        skip = ir_select(b, ir_with(b, OP_EQ, slab, axis), skip, ir_i32(b, 0));
        skip = ir_select(b, ir_with(b, OP_LT, slab, axis), box->lo[axis], skip);
        position[axis] = ir_assume(b, ir_add(b, at, skip), 0, extents[axis]->facts.high - 1);
        within = rest;
    }
}
