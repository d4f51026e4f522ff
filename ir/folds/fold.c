/* Inlines the regions of a reduction or scan on tuples. An operator commutes if exchanging its
 * operands gives the same expression, up to the operands of commutative ops. */
#include "ir/folds/fold.h"

#include "ir/folds/element.h"
#include "ir/rewrite.h"

#include <string.h>

enum { MIRROR_STEPS = 10000, CHEAP_OPS = 48, COMPACT_SCALARS = 64 };

typedef struct {
    const Region *region;
    int steps_left;
} Mirror;

static bool mirrors(Mirror *m, const Value *x, const Value *y);

static bool operands_mirror(Mirror *m, const Op *x, const Op *y, bool crossed)
{
    for (int i = 0; i < x->operand_count; i++)
        if (!mirrors(m, x->operands[i], y->operands[crossed && i < 2 ? 1 - i : i]))
            return false;
    return true;
}

/* Whether `op` picks the smaller or the larger of two integers. */
static bool selects_extreme(const Op *op)
{
    const Op *test = op->code == OP_SELECT ? op->operands[0]->op : NULL;
    if (!test || !is_integer(op->results[0]->type) ||
        (test->code != OP_LT && test->code != OP_LE && test->code != OP_ULT &&
         test->code != OP_ULE))
        return false;
    Value *const *compared = test->operands, *const *picked = op->operands + 1;
    return (compared[0] == picked[0] && compared[1] == picked[1]) ||
           (compared[0] == picked[1] && compared[1] == picked[0]);
}

/* Whether `y` is what `x` would be with the left and right tuples exchanged. */
static bool mirrors(Mirror *m, const Value *x, const Value *y)
{
    if (--m->steps_left < 0 || x->type != y->type)
        return false;
    if (!is_defined_in(x, m->region) || !is_defined_in(y, m->region))
        return x == y;
    int count = m->region->arguments.count;
    if (!x->op || !y->op)
        return !x->op && !y->op && y->index == (x->index + count / 2) % count;
    const Op *p = x->op, *q = y->op;
    if (p->code != q->code || !op_has(p, PURE) ||
        memcmp(p->as.bytes, q->as.bytes, sizeof p->as) != 0)
        return false;
    if (p == q && selects_extreme(p) && mirrors(m, p->operands[1], p->operands[2]))
        return true;
    return operands_mirror(m, p, q, false) ||
           ((op_has(p, COMMUTES) || p->code == OP_FMA) && operands_mirror(m, p, q, true));
}

static bool commutes(const Region *combine)
{
    Mirror mirror = {combine, MIRROR_STEPS};
    LIST_EACH (yield, combine->yields)
        if (!mirrors(&mirror, *yield, *yield))
            return false;
    return !has_effects(combine);
}

/* A choice by comparing floats is not exact: with a NaN, the grouping decides it. */
static bool is_exact(const Region *combine)
{
    REGION_WALK (op, combine) {
        bool picks = op->code == OP_MIN || op->code == OP_MAX || op->code == OP_SELECT ||
                     op->code == OP_ABS || op->code == OP_IF;
        if (is_call(op) || (op_has(op, COMPARES) && is_float(op->operands[0]->type)))
            return false;
        for (int i = 0; i < op->result_count && !picks; i++)
            if (is_float(op->results[i]->type))
                return false;
    }
    return true;
}

static bool is_cheap(const Region *combine)
{
    REGION_EACH (op, combine)
        if (!op_has(op, PURE))
            return false;
    return region_size(combine) <= CHEAP_OPS;
}

/* Of sums and products. */
static Values find_identity(Builder *b, const Region *combine)
{
    int count = combine->yields.count;
    Values identity = new_values(b, count);
    for (int i = 0; i < count; i++) {
        const Value *yield = combine->yields.items[i];
        const Op *op = yield->op;
        if (!op || (op->code != OP_ADD && op->code != OP_MUL) ||
            op->operands[0] != combine->arguments.items[i] ||
            op->operands[1] != combine->arguments.items[count + i])
            return NO_VALUES;
        bool is_sum = op->code == OP_ADD;
        identity.items[i] = is_float(yield->type) ? ir_float(b, yield->type, is_sum ? -0.0 : 1)
                                                  : ir_integer(b, yield->type, !is_sum);
    }
    return identity;
}

/* Wide scalars go first, so none needs padding. */
static void lay_out(Fold *f)
{
    f->offsets = NEW_ARRAY(f->b->arena, int, f->count);
    int alignment = 4;
    for (int size = 8; size >= 4; size /= 2)
        for (int i = 0; i < f->count; i++)
            if (type_size(f->types[i]) == size) {
                f->offsets[i] = f->size;
                f->size += size;
                alignment = size > alignment ? size : alignment;
            }
    f->size = f->size ? (f->size + alignment - 1) / alignment * alignment : alignment;
}

Fold fold_of(Builder *b, const Op *draft)
{
    Fold f = {.b = b,
              .name = draft->as.operation.name,
              .element = draft->regions[0],
              .combine = draft->regions[1],
              .finish = draft->regions[2]};
    f.count = f.combine->yields.count;
    f.types = NEW_ARRAY(b->arena, IrType, f.count);
    for (int i = 0; i < f.count; i++) {
        IrType type = f.combine->yields.items[i]->type;
        f.types[i] = type == IR_BOOL ? IR_I32 : type;
    }
    lay_out(&f);
    f.is_exact = is_exact(f.combine);
    f.commutes = commutes(f.combine);
    f.any_order = f.is_exact && f.commutes;
    f.is_cheap = is_cheap(f.combine);
    f.identity = f.is_cheap ? find_identity(b, f.combine) : NO_VALUES;
    f.has_effects = has_effects(f.element);
    return f;
}

Fold fold_of_sums(Builder *b, const char *name, IrType type, int count)
{
    Fold f = {.b = b, .name = name, .count = count};
    f.is_exact = f.commutes = f.any_order = f.is_cheap = true;
    f.types = NEW_ARRAY(b->arena, IrType, count);
    for (int i = 0; i < count; i++)
        f.types[i] = type;
    lay_out(&f);
    return f;
}

bool is_compact(const Fold *f)
{
    return f->count <= COMPACT_SCALARS;
}

Value *fold_work(const Fold *f, Value *elements)
{
    int cost = 1 + (f->combine ? region_size(f->element) + region_size(f->combine) : f->count);
    return ir_with(f->b, OP_MUL, elements, cost);
}

/* Inlines `region` on `first` and then `second`, turning i32s into bools and back. */
static Values inline_on(const Fold *f, const Region *region, Values first, Values second)
{
    Builder *b = f->b;
    Values arguments = new_values(b, region->arguments.count);
    for (int i = 0; i < arguments.count; i++) {
        Value *value = i < first.count ? first.items[i] : second.items[i - first.count];
        arguments.items[i] = ir_from_number(b, value, region->arguments.items[i]->type);
    }
    Values yields = inline_draft(b, region, arguments.items);
    Values tuple = new_values(b, yields.count);
    for (int i = 0; i < yields.count; i++)
        tuple.items[i] = ir_as_number(b, yields.items[i]);
    return tuple;
}

Values fold_element(const Fold *f, Value *const position[AXES])
{
    if (f->take)
        return f->take(f->context, position);
    Values at = VALUES(position[0], position[1], position[2], position[3]);
    return inline_on(f, f->element, at, NO_VALUES);
}

void fold_finish(const Fold *f, Value *const position[AXES], Values tuple)
{
    inline_on(f, f->finish, VALUES(position[0], position[1], position[2], position[3]), tuple);
}

Values results_of(const Fold *f, Value **results)
{
    return (Values){results, f->count, f->count};
}

/* Without a branch, the loads of several elements can be in flight together. */
Values element_if(const Fold *f, Value *exists, Value *const position[AXES])
{
    if (!f->has_effects)
        return fold_element(f, position);
    ir_begin_if(f->b, exists);
    ir_next_region(f->b, fold_element(f, position));
    return results_of(f, ir_end(f->b, zero_tuple(f)));
}

Values combine(const Fold *f, Values left, Values right)
{
    if (f->combine)
        return inline_on(f, f->combine, left, right);
    Values sums = new_values(f->b, f->count);
    for (int i = 0; i < f->count; i++)
        sums.items[i] = ir_add(f->b, left.items[i], right.items[i]);
    return sums;
}

Values combine_or(const Fold *f, Value *both, Values left, Values right, Values otherwise)
{
    if (is_constant(both))
        return is_integer_constant(both, 1) ? combine(f, left, right) : otherwise;
    if (f->is_cheap)
        return select_tuple(f, both, combine(f, left, right), otherwise);
    ir_begin_if(f->b, both);
    ir_next_region(f->b, combine(f, left, right));
    return results_of(f, ir_end(f->b, otherwise));
}

Values append_if(const Fold *f, Values left, Value *right_exists, Values right)
{
    return combine_or(f, right_exists, left, right, left);
}

Values prepend_if(const Fold *f, Value *left_exists, Values left, Values right)
{
    return combine_or(f, left_exists, left, right, right);
}

Values combine_tree(const Fold *f, Values *tuples, Value *const *exists, int count)
{
    for (int gap = 1; gap < count; gap *= 2)
        for (int i = 0; i + gap < count; i += 2 * gap) {
            Value *both = exists ? exists[i + gap] : ir_bool(f->b, true);
            tuples[i] = append_if(f, tuples[i], both, tuples[i + gap]);
        }
    return tuples[0];
}

Values combine_lanes(const Fold *f, Values tuple, Value *lane, Value *bits, Value *live)
{
    Builder *b = f->b;
    Value *rank = low_bits(b, lane, bits);
    Total total = new_total(f);
    set_total(f, total, tuple);
    Value *level = loop_index(ir_begin_for(b, bits, NO_VALUES));
    Value *gap = power_of_two(b, level);
    Values mine = total_value(f, total);
    Values theirs = shuffle_all(b, mine, ir_binary(b, OP_XOR, lane, gap));
    Value *both = ir_lt(b, ir_add(b, rank, gap), live);
    if (!f->is_cheap) {
        Value *offset = low_bits(b, rank, ir_with(b, OP_ADD, level, 1));
        both = ir_and(b, both, ir_with(b, OP_EQ, offset, 0));
    }
    set_total(f, total, append_if(f, mine, both, theirs));
    ir_end(b, NO_VALUES);
    return total_value(f, total);
}

Values zero_tuple(const Fold *f)
{
    Values tuple = new_values(f->b, f->count);
    for (int i = 0; i < f->count; i++)
        tuple.items[i] = ir_zero(f->b, f->types[i]);
    return tuple;
}

Values select_tuple(const Fold *f, Value *condition, Values x, Values y)
{
    Values tuple = new_values(f->b, f->count);
    for (int i = 0; i < f->count; i++)
        tuple.items[i] = ir_select(f->b, condition, x.items[i], y.items[i]);
    return tuple;
}

Values tuple_array(const Fold *f, Space space, int length)
{
    Values arrays = new_values(f->b, f->count);
    for (int i = 0; i < f->count; i++)
        arrays.items[i] =
            ir_array(f->b, (Array){.type = f->types[i], .space = space, .count = length});
    return arrays;
}

Values get_tuple(const Fold *f, Values arrays, Value *index)
{
    Values tuple = new_values(f->b, f->count);
    for (int i = 0; i < f->count; i++)
        tuple.items[i] = ir_get(f->b, arrays.items[i], index);
    return tuple;
}

void set_tuple(const Fold *f, Values arrays, Value *index, Values tuple)
{
    for (int i = 0; i < f->count; i++)
        ir_set(f->b, arrays.items[i], index, tuple.items[i]);
}

Total new_total(const Fold *f)
{
    Total total = {tuple_array(f, SPACE_PRIVATE, 1)};
    set_total(f, total, zero_tuple(f));
    return total;
}

Values total_value(const Fold *f, Total total)
{
    return get_tuple(f, total.variables, ir_i32(f->b, 0));
}

void set_total(const Fold *f, Total total, Values tuple)
{
    set_tuple(f, total.variables, ir_i32(f->b, 0), tuple);
}

void add_to_total(const Fold *f, Total total, Value *is_first, Value *exists, Values tuple)
{
    Values before = total_value(f, total);
    Value *both = ir_and(f->b, ir_not(f->b, is_first), exists);
    Values alone =
        is_integer_constant(exists, 1) ? tuple : select_tuple(f, is_first, tuple, before);
    set_total(f, total, combine_or(f, both, before, tuple, alone));
}

static Place scalar_place(const Fold *f, Value *row, Value *index, int scalar)
{
    return row_place(row, index, f->size, memory_type_of(f->types[scalar]), f->offsets[scalar]);
}

Values load_tuple(const Fold *f, Value *row, Value *index)
{
    Values tuple = new_values(f->b, f->count);
    for (int i = 0; i < f->count; i++)
        tuple.items[i] = ir_load(f->b, scalar_place(f, row, index, i));
    return tuple;
}

void store_tuple(const Fold *f, Value *row, Value *index, Values tuple)
{
    for (int i = 0; i < f->count; i++)
        ir_store(f->b, scalar_place(f, row, index, i), tuple.items[i]);
}
