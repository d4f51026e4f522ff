#include "ir/transform/recurrences.h"
#include "ir/analysis/variance.h"
#include "ir/fusion/fusion.h"
#include "ir/streams.h"
#include "ir/transform/recompute.h"

#include <stdlib.h>

enum { LONGEST_STEP = 64 };

static bool may_meet(const Op *access, const Op *other)
{
    return is_access(other) && other->code != OP_LOAD &&
           may_alias(access->operands[ACCESS_STREAM], other->operands[ACCESS_STREAM]);
}

static bool is_read_back(const Op *access)
{
    REGION_WALK (other, access->parent)
        if (other->code == OP_READ && may_meet(access, other))
            return true;
    return false;
}

typedef struct {
    Tests tests;
    Map rules; /* on the subscripts and guards of scatters that are read back */
} Confiner;

static void note_rules(Confiner *c, Value *value)
{
    const Op *op = value->op;
    if (value->type == IR_BOOL && is_uniform(value)) {
        if (!is_constant(value))
            map_set(c->tests.b->arena, &c->rules, value, value);
    } else if (op && op_has(op, EDGE_RULE) && is_uniform(op->operands[1])) {
        map_set(c->tests.b->arena, &c->rules, value, value);
    } else if (op && op->code == OP_AND && value->type == IR_BOOL) {
        note_rules(c, op->operands[0]);
        note_rules(c, op->operands[1]);
    }
}

static bool remove_rule(Rewriter *r, Op *op)
{
    Confiner *c = r->context;
    Builder *b = r->b;
    for (int i = 0; i < op->operand_count && (is_access(op) || op->code == OP_AND); i++) {
        Value *guard = op->operands[i];
        if (guard->type == IR_BOOL && is_uniform(guard) && map_get(&c->rules, guard) &&
            assume(&c->tests, guard))
            replace(r, guard, ir_bool(b, true));
    }
    if (!op_has(op, EDGE_RULE) || !map_get(&c->rules, op->results[0]))
        return false;
    Value *index = rewritten(r, op->operands[0]);
    Range range = range_of(&c->tests.bounder, index);
    Value *is_inside = ir_lt(b, range.high, ir_extend(b, op->operands[1]));
    also(b, &is_inside, ir_le(b, ir_i64(b, 0), range.low));
    if (!range.is_known || !assume(&c->tests, is_inside))
        return false;
    replace(r, op->results[0], op->code == OP_IN_RANGE ? ir_bool(b, true) : index);
    return true;
}

/* Whether each subscript of `later` is that of `earlier` from so many turns before, and those of
 * different turns differ. */
static bool lags_by(const Op *later, const Op *earlier, int turns)
{
    const Op *loop = later->parent->owner;
    bool moves = false;
    if (earlier->parent != later->parent || earlier->code == OP_ATOMIC ||
        earlier->operands[ACCESS_STREAM] != later->operands[ACCESS_STREAM] ||
        !is_integer_constant(earlier->operands[ACCESS_OFFSET], 0) ||
        !is_integer_constant(later->operands[ACCESS_OFFSET], 0))
        return false;
    for (int i = ACCESS_X; i <= ACCESS_W; i++) {
        Affine own = affine_of(later->operands[i]), other = affine_of(earlier->operands[i]);
        int64_t step = scale_of(&own, loop_index(loop));
        LIST_EACH (term, own)
            if (term->variable && is_defined_in(term->variable, later->parent) &&
                (term->variable != loop_index(loop) || term->factors[0]))
                return false;
        if (llabs(step) > LONGEST_STEP || !same_terms(&own, &other) ||
            own.constant + turns * step != other.constant)
            return false;
        moves |= step != 0;
    }
    return moves;
}

static bool overlaps(const Op *x, const Op *y)
{
    return x->as.access.offset < y->as.access.offset + memory_size(y->as.access.type) &&
           y->as.access.offset < x->as.access.offset + memory_size(x->as.access.type);
}

bool has_own_elements(const Op *access)
{
    REGION_WALK (op, access->parent) {
        if (!may_meet(access, op))
            continue;
        if (!lags_by(access, op, 0))
            return false;
        for (const Op *later = op->next; later && op->code == OP_STORE; later = later->next)
            if (may_meet(op, later) && overlaps(op, later))
                return false;
    }
    return true;
}

/* The loop's only store to that scalar, if `read` gets what it stored one turn before. */
static const Op *store_before(const Op *read)
{
    const Op *found = NULL;
    REGION_WALK (op, read->parent) {
        if (op->code == OP_READ || !may_meet(read, op))
            continue;
        if (!lags_by(read, op, 1) || (overlaps(read, op) && found))
            return NULL;
        found = overlaps(read, op) ? op : found;
    }
    bool is_certain = found && is_integer_constant(found->operands[ACCESS_GUARD], 1) &&
                      is_integer_constant(read->operands[ACCESS_GUARD], 1);
    return is_certain && found->as.access.type == read->as.access.type ? found : NULL;
}

static Value *read_for_first_turn(Rewriter *r, const Op *read, Value *has_turns)
{
    const Op *loop = read->parent->owner;
    Place place = rewritten_place(r, read);
    for (int axis = 0; axis < AXES; axis++) {
        Affine form = affine_of(read->operands[ACCESS_X + axis]);
        form = without_variable(&form, loop_index(loop));
        LIST_EACH (term, form)
            term->variable = term->variable ? rewritten(r, term->variable) : NULL;
        place.at[axis] = emit_affine(r->b, &form);
    }
    place.guard = has_turns;
    return ir_read(r->b, place);
}

static bool carry_stores(Rewriter *r, Op *loop)
{
    Builder *b = r->b;
    if (loop->code != OP_FOR)
        return false;
    LIST(const Op *) reads = {0};
    Value *count = rewritten(r, loop->operands[0]);
    Values carried = rewritten_all(r, loop->operands + 1, loop->result_count);
    REGION_EACH (op, loop->regions[0]) {
        if (op->code != OP_READ || !store_before(op))
            continue;
        LIST_PUSH(b->arena, reads, op);
        Value *first = read_for_first_turn(r, op, ir_with(b, OP_NE, count, 0));
        LIST_PUSH(b->arena, carried, first);
    }
    Op *copy = ir_begin_for(b, count, carried);
    Map given = {0};
    Rewriter turn = {.b = b, .hook = skip_given, .context = &given, .outer = r};
    for (int i = 0; i < reads.count; i++) {
        replace(&turn, reads.items[i]->results[0], loop_carried(copy, loop->result_count + i));
        map_set(b->arena, &given, reads.items[i]->results[0], copy);
    }
    carried = inline_region(&turn, loop->regions[0], copy->regions[0]->arguments.items);
    StoredValues stored = {0};
    LIST_EACH (read, reads)
        note_store(&turn, store_before(*read), &stored);
    LIST_EACH (each, stored)
        LIST_PUSH(b->arena, carried, each->value);
    replace_all(r, loop->results, ir_end(b, carried), loop->result_count);
    return true;
}

Specialised carry_recurrences(Builder *b, const Op *map)
{
    Confiner c = {.tests = start_tests(b)};
    REGION_WALK (op, map->regions[0])
        if (is_access(op) && op->code != OP_LOAD && is_loop(op->parent->owner) && is_read_back(op))
            for (int i = ACCESS_GUARD; i <= ACCESS_W; i++)
                note_rules(&c, op->operands[i]);
    const Op *confined = redraft(b, map, remove_rule, &c);
    return (Specialised){redraft(b, confined, carry_stores, NULL), .holds = c.tests.holds};
}
