#include "ir/cpu/scans.h"
#include "ir/gpu/tiling.h"
#include "ir/transform/assumptions.h"

enum { MOST_VECTORS = 4, MOST_OPS = 600, MOST_BATCH_OPS = 320, MOST_LEVELS = 4 };

typedef struct {
    Widener *w;
    const Fold *f;
    const Interior *interior;
    Value *const *row;
    int vectors;
    bool finishes;
} Scanner;

static int cost_of(const Fold *f)
{
    return region_size(f->element) + region_size(f->finish) +
           2 * MOST_LEVELS * (region_size(f->combine) + f->count);
}

/* Lanes also combine what stands in for missing elements, so the operator must be harmless. */
int scan_lane_bytes(const Fold *f)
{
    const Region *regions[] = {f->element, f->combine, f->finish};
    int widest = 0;
    for (int i = 0; i < COUNT_OF(regions); i++) {
        int bytes = lane_bytes(f->b->arena, regions[i]);
        if (obstacle_to_widening(regions[i]))
            return 0;
        widest = bytes > widest ? bytes : widest;
    }
    LIST_EACH (term, f->element->yields)
        if ((*term)->type == IR_BOOL)
            return 0;
    return f->is_cheap && is_compact(f) && cost_of(f) <= MOST_OPS ? widest : 0;
}

static Values yields_of(Widener *w, const Instance *instance, int count)
{
    Values tuple = new_values(w->b, count);
    for (int i = 0; i < count; i++)
        tuple.items[i] = as_vector(w, instance->yields[i]);
    return tuple;
}

static Values combine_vectors(const Scanner *s, Values left, Values right)
{
    int count = s->f->count;
    Instance instance = {.arguments = NEW_ARRAY(s->w->b->arena, Lanes, count + count)};
    for (int i = 0; i < count; i++) {
        instance.arguments[i].value = left.items[i];
        instance.arguments[count + i].value = right.items[i];
    }
    widen_region(s->w, s->f->combine, &instance, 1);
    return yields_of(s->w, &instance, count);
}

/* Gives each lane the tuple of lane (own & kept) ^ flipped. */
static Values exchange(const Scanner *s, Values tuple, int kept, int flipped)
{
    Attributes as = {0};
    for (int lane = 0; lane < s->w->lanes; lane++)
        as.bytes[lane] = (char)((lane & kept) ^ flipped);
    Values moved = new_values(s->w->b, tuple.count);
    for (int i = 0; i < tuple.count; i++) {
        Value *vector = tuple.items[i];
        moved.items[i] = ir_op(s->w->b, OP_PERMUTE, vector->type, VALUES(vector, vector), &as);
    }
    return moved;
}

static Value *has_lane_bit(const Scanner *s, int bit)
{
    return ir_with(s->w->b, OP_NE, ir_with(s->w->b, OP_AND, s->w->lane_index, bit), 0);
}

static Values after(const Scanner *s, Prefix prefix, Values tuple)
{
    Values both = combine_vectors(s, prefix.tuple, tuple);
    return is_integer_constant(prefix.exists, 1) ? both
                                                 : select_tuple(s->f, prefix.exists, both, tuple);
}

/* `upper` in the lanes whose number has `bit`, and `lower` in the others. */
static Values blend(const Scanner *s, int bit, Values upper, Values lower)
{
    Attributes as = {0};
    for (int lane = 0; lane < s->w->lanes; lane++)
        as.bytes[lane] = (char)(lane & bit ? s->w->lanes + lane : lane);
    Values mixed = new_values(s->w->b, lower.count);
    for (int i = 0; i < lower.count; i++)
        mixed.items[i] = ir_op(s->w->b, OP_PERMUTE, lower.items[i]->type,
                               VALUES(lower.items[i], upper.items[i]), &as);
    return mixed;
}

/* Where grouping does not matter, the terms before a lane can be gathered from the right,
 * in half the steps. Only one shuffle crosses between the vector's halves, which is slow. */
static Values scan_exactly(const Scanner *s, Values *terms, Prefix prefix)
{
    int half = s->w->lanes / 2;
    Values sums = *terms;
    for (int bit = 1; bit < half; bit *= 2)
        sums = blend(s, bit, combine_vectors(s, exchange(s, sums, -2 * bit, bit - 1), sums), sums);
    Values own = exchange(s, sums, half, half - 1), other = exchange(s, own, -1, half);
    *terms = after(s, prefix, blend(s, half, combine_vectors(s, other, sums), sums));
    if (s->f->commutes)
        return combine_vectors(s, other, own);
    Values left = blend(s, half, other, own);
    return combine_vectors(s, left, blend(s, half, own, other));
}

/* Replaces a vector's terms by their results, and gives every lane their tree. */
static Values scan_vector(const Scanner *s, Values *terms, Prefix prefix)
{
    if (s->f->is_exact)
        return scan_exactly(s, terms, prefix);
    Builder *b = s->w->b;
    int levels = log2_of(s->w->lanes);
    Values total = *terms, *lower = NEW_ARRAY(b->arena, Values, levels);
    for (int level = 0; level < levels; level++) {
        int bit = 1 << level;
        if (s->f->commutes) {
            lower[level] = exchange(s, total, -1, bit);
            total = combine_vectors(s, lower[level], total);
        } else {
            lower[level] = exchange(s, total, ~bit, 0);
            total = combine_vectors(s, lower[level], exchange(s, total, ~bit, bit));
        }
    }
    for (int level = levels - 1; level >= 0; level--) {
        Value *is_passed = has_lane_bit(s, s->w->lanes >> (levels - level));
        prefix.tuple = select_tuple(s->f, is_passed, after(s, prefix, lower[level]), prefix.tuple);
        if (!is_integer_constant(prefix.exists, 1))
            prefix.exists = ir_or(b, is_passed, prefix.exists);
    }
    *terms = after(s, prefix, *terms);
    return total;
}

static Values scan_vectors(const Scanner *s, Values *terms, int count, Prefix prefix)
{
    if (count == 1)
        return scan_vector(s, terms, prefix);
    Values left = scan_vectors(s, terms, count / 2, prefix);
    Prefix middle = {ir_bool(s->w->b, true), after(s, prefix, left)};
    return combine_vectors(s, left, scan_vectors(s, terms + count / 2, count / 2, middle));
}

static Prefix in_every_lane(const Scanner *s, Prefix prefix)
{
    const Fold *f = s->f;
    if (f->identity.count)
        prefix = (Prefix){ir_bool(f->b, true),
                          select_tuple(f, prefix.exists, prefix.tuple, f->identity)};
    Values tuple = new_values(f->b, f->count);
    for (int i = 0; i < f->count; i++)
        tuple.items[i] = as_vector(s->w, (Lanes){.value = prefix.tuple.items[i]});
    return (Prefix){prefix.exists, tuple};
}

static Values take_terms(const Scanner *s, const Region *element, Instance *instances)
{
    Values all = {0};
    widen_region(s->w, element, instances, s->vectors);
    for (int i = 0; i < s->vectors; i++)
        for (int k = 0; k < s->f->count; k++)
            LIST_PUSH(s->w->b->arena, all, as_vector(s->w, instances[i].yields[k]));
    return all;
}

/* Those of a whole batch from `x`, without edge rules where it can. */
static Values take_whole_batch(const Scanner *s, Value *x, Instance *instances)
{
    Builder *b = s->w->b;
    const Interior *box = s->interior;
    if (!box->edge_count)
        return take_terms(s, s->f->element, instances);
    Value *last = ir_with(b, OP_ADD, x, s->vectors * s->w->lanes - 1),
          *is_inside = ir_bool(b, true);
    for (int axis = 0; axis < AXES; axis++) {
        also(b, &is_inside, ir_le(b, box->lo[axis], axis ? s->row[axis] : x));
        also(b, &is_inside, ir_lt(b, axis ? s->row[axis] : last, box->hi[axis]));
    }
    ir_begin_if(b, is_inside);
    ir_next_region(b, take_terms(s, box->draft->regions[0], instances));
    Values all = take_terms(s, s->f->element, instances);
    all.items = ir_end(b, all);
    return all;
}

static Values scan_batch(void *context, Value *x, Value *left, Prefix prefix)
{
    const Scanner *s = context;
    const Fold *f = s->f;
    Widener *w = s->w;
    Builder *b = w->b;
    int batch = s->vectors * w->lanes;
    Instance instances[MOST_VECTORS] = {0};
    Values *terms = NEW_ARRAY(b->arena, Values, s->vectors);
    for (int i = 0; i < s->vectors; i++) {
        Lanes *at = instances[i].arguments = NEW_ARRAY(b->arena, Lanes, AXES + f->count);
        Value *skipped = ir_i32(b, (int64_t)i * w->lanes);
        if (left) {
            instances[i].mask = lanes_below(w, ir_sub(b, left, skipped));
            skipped = ir_min(b, skipped, ir_with(b, OP_SUB, left, 1));
        }
        Value *first = left ? as_subscript(b, ir_add(b, x, skipped), 1)
                            : ir_add(b, ir_assume(b, x, 0, INT32_MAX - batch), skipped);
        at[0] = (Lanes){first, 1, NULL};
        for (int axis = 1; axis < AXES; axis++)
            at[axis].value = s->row[axis];
    }
    w->is_at_border = left != NULL;
    Values all = left ? take_terms(s, f->element, instances) : take_whole_batch(s, x, instances);
    for (int i = 0; i < s->vectors; i++)
        terms[i] = results_of(f, all.items + (ptrdiff_t)i * f->count);
    Values total = scan_vectors(s, terms, s->vectors, in_every_lane(s, prefix));
    for (int k = 0; k < f->count; k++) {
        total.items[k] = extract_lane(w, total.items[k], ir_i32(b, 0));
        for (int i = 0; i < s->vectors; i++)
            instances[i].arguments[AXES + k].value = terms[i].items[k];
    }
    if (s->finishes)
        widen_region(w, f->finish, instances, s->vectors);
    return total;
}

Walker lane_walker(Widener *w, const Fold *f, const Interior *interior, Value *const row[AXES],
                   bool finishes)
{
    Scanner s = {w, f, interior, row, MOST_VECTORS, finishes};
    while (s.vectors > 1 && s.vectors * cost_of(f) > MOST_BATCH_OPS)
        s.vectors /= 2;
    return (Walker){.context = arena_copy(f->b->arena, &s, sizeof s),
                    .batch = s.vectors * w->lanes,
                    .finishes = finishes,
                    .scan_batch = scan_batch};
}
