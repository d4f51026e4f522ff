/* Which of a draft's values are stored for its taps, and which each tap computes again. Whatever
 * follows from a loop's state must be stored. Beyond that, each region is cut at the point where
 * storing what crosses the cut, and repeating what follows it, costs least. */
#include "ir/analysis/variance.h"
#include "ir/gradient/taps.h"
#include "ir/plan/options.h"
#include "ir/streams.h"

enum {
    STORE_COST = 64,          /* in ops, for each element */
    STORE_COST_IN_LOOP = 512, /* for each turn, which also takes far more memory */
    STORE_COST_IN_CHAIN = 12, /* for a small stencil, which fuses or marches with what stores */
    GUESSED_TURNS = 16,
    TAPS_FOR_A_REPEAT = 3,
    MOST_SPILLED_TURNS = 1 << 26, /* of all elements; past this, atomics take over */
    FREE_WEIGHT = 2,
    OPAQUE_WEIGHT = 1 << 24,
    ELSEWHERE = INT32_MAX,
};

typedef struct {
    bool is_needed, is_stored, is_reached;
    int place, last_use; /* among the ops of its region, from 1 */
    int weight;          /* the ops behind it in that region */
} Note;

typedef struct {
    Transposition *t;
    Arena *arena;
    IdRange ids;
    Note *notes;
    Values *stored;
    int store_cost; /* outside loops */
} Cutter;

static Note *note_of(const Cutter *c, const Value *value)
{
    return is_uniform(value) ? NULL : &c->notes[value->id - c->ids.first];
}

static bool can_repeat(const Op *op)
{
    for (int i = 0; op->code == OP_IF && i < op->region_count; i++)
        REGION_EACH (inner, op->regions[i])
            if (inner->code != OP_ATOMIC && !can_repeat(inner))
                return false;
    return op_has(op, PURE | STABLE) || op->code == OP_IF || is_table_use(op);
}

static bool is_opaque(const Value *value)
{
    return value->op ? !can_repeat(value->op) : position_axis(value) < 0 && !loop_counted_by(value);
}

static void add_outer_operands(Arena *arena, Values *outer, Values used, int depth)
{
    LIST_EACH (value, used)
        if (!is_uniform(*value) && (*value)->region->depth <= depth)
            LIST_PUSH(arena, *outer, *value);
}

static void add_uses(Arena *arena, Values *outer, const Op *op, int depth)
{
    if (op->code != OP_ATOMIC)
        add_outer_operands(arena, outer, (Values){op->operands, op->operand_count, 0}, depth);
    for (int i = 0; i < op->region_count; i++) {
        REGION_EACH (inner, op->regions[i])
            add_uses(arena, outer, inner, depth);
        add_outer_operands(arena, outer, op->regions[i]->yields, depth);
    }
}

Values outer_operands(Arena *arena, const Op *op)
{
    Values outer = {0};
    add_uses(arena, &outer, op, op->parent->depth);
    return outer;
}

static int cost_of(const Op *op)
{
    if (op->code == OP_IF)
        return region_size(op->regions[0]) + region_size(op->regions[1]);
    bool is_slow = op->code == OP_DIV || op->code == OP_SQRT;
    return op->code == OP_LOAD || !is_float(op->results[0]->type) ? 0 : is_slow ? 8 : op_cost(op);
}

static void weigh_region(const Cutter *c, const Region *region)
{
    int place = 0;
    LIST_EACH (argument, region->arguments)
        note_of(c, *argument)->weight = is_opaque(*argument) ? OPAQUE_WEIGHT : 0;
    REGION_EACH (op, region) {
        place++;
        int weight = !op->result_count || !can_repeat(op) ? OPAQUE_WEIGHT : cost_of(op);
        Values operands = weight < OPAQUE_WEIGHT ? outer_operands(c->arena, op) : NO_VALUES;
        LIST_EACH (operand, operands) {
            int behind = (*operand)->region == region ? note_of(c, *operand)->weight : 0;
            weight = behind == OPAQUE_WEIGHT || weight == OPAQUE_WEIGHT ? OPAQUE_WEIGHT
                     : weight + behind < OPAQUE_WEIGHT                  ? weight + behind
                                                                        : OPAQUE_WEIGHT - 1;
        }
        for (int i = 0; i < op->result_count; i++)
            *note_of(c, op->results[i]) = (Note){.place = place, .weight = weight};
        for (int i = 0; i < op->region_count; i++)
            weigh_region(c, op->regions[i]);
    }
}

static void mark_needed(const Cutter *c, const Value *value, int user)
{
    Note *note = note_of(c, value);
    if (!note)
        return;
    note->last_use = user > note->last_use ? user : note->last_use;
    if (note->is_needed)
        return;
    note->is_needed = true;
    Values operands =
        value->op && !is_opaque(value) ? outer_operands(c->arena, value->op) : NO_VALUES;
    LIST_EACH (operand, operands)
        mark_needed(c, *operand, (*operand)->region == value->region ? note->place : ELSEWHERE);
}

static Values needed_values(const Cutter *c, const Region *region, int *op_count)
{
    Values values = {0};
    LIST_EACH (argument, region->arguments)
        if (note_of(c, *argument)->is_needed)
            LIST_PUSH(c->arena, values, *argument);
    REGION_EACH (op, region) {
        ++*op_count;
        for (int i = 0; i < op->result_count; i++)
            if (note_of(c, op->results[i])->is_needed)
                LIST_PUSH(c->arena, values, op->results[i]);
    }
    return values;
}

/* How often gathers compute an element's value. The unrolled taps of a patch share most of it. */
static int count_repeats(Taps taps)
{
    int unrolled = 0;
    LIST_EACH (tap, taps) {
        if ((*tap)->kind == TAP_GATHER && (*tap)->path.count > 1)
            return GUESSED_TURNS;
        unrolled += (*tap)->kind == TAP_GATHER;
    }
    return 1 + unrolled / TAPS_FOR_A_REPEAT;
}

/* A cut at k computes again the ops after the first k. */
static void cut_region(const Cutter *c, const Region *region)
{
    bool is_in_loop = indices_around(c->arena, region).count > 0;
    int count = 0, best = 0, store_cost = is_in_loop ? STORE_COST_IN_LOOP : c->store_cost;
    int repeats = is_in_loop ? 1 : count_repeats(c->t->taps);
    int most_free = is_in_loop ? OPAQUE_WEIGHT - 1 : FREE_WEIGHT;
    Values values = needed_values(c, region, &count);
    int64_t *rise = NEW_ARRAY(c->arena, int64_t, count + 2), cost = 0, least = INT64_MAX;
    LIST_EACH (value, values) {
        const Note *note = note_of(c, *value);
        if (note->weight <= most_free)
            continue;
        int repeated = is_opaque(*value) ? store_cost : cost_of((*value)->op) * repeats;
        rise[0] += repeated;
        rise[note->place] += store_cost - repeated;
        rise[note->last_use <= count ? note->last_use : count + 1] -= store_cost;
    }
    for (int cut = 0; cut <= count; cut++) {
        cost += rise[cut];
        best = cost < least ? cut : best;
        least = cost < least ? cost : least;
    }
    LIST_EACH (value, values) {
        Note *note = note_of(c, *value);
        note->is_stored = is_opaque(*value) || (note->place <= best && note->weight > most_free);
    }
    REGION_EACH (op, region)
        for (int i = 0; i < op->region_count; i++)
            cut_region(c, op->regions[i]);
}

static IrType spilled_type(const Value *value)
{
    return value->type == IR_BOOL ? IR_I32 : value->type;
}

Value *room_for_spills(const Transposition *t, const Region *region)
{
    Values indices = indices_around(t->v->arena, region);
    return indices.count ? map_get(&t->fits, indices.items[0]) : NULL;
}

static void note_room(Transposition *t, const Value *value)
{
    Builder *b = t->v->b;
    Values indices = indices_around(b->arena, value->region);
    if (!indices.count)
        return;
    Value *turns = ir_convert(b, OP_ITOF, IR_F32, element_count(b, t->draft->operands));
    LIST_EACH (index, indices)
        turns = ir_mul(b, turns, ir_convert(b, OP_UTOF, IR_F32, bound_of(t, *index)));
    Value *fits = ir_le(
        b, turns, ir_float(b, IR_F32, schedule_option(b, "spilled_turns", MOST_SPILLED_TURNS)));
    Value *others = room_for_spills(t, value->region);
    map_set(t->v->arena, &t->fits, indices.items[0], others ? ir_and(b, others, fits) : fits);
}

/* The turns of the loops around a value go along w. */
static Value *new_spill(const Transposition *t, const Value *value)
{
    Builder *b = t->v->b;
    Values indices = indices_around(b->arena, value->region);
    Value *const *extents = t->draft->operands, *slowest = extents[AXES - 1];
    LIST_EACH (index, indices)
        slowest = ir_mul(b, slowest, bound_of(t, *index));
    slowest = ir_max(b, slowest, ir_i32(b, 0));
    Value *stream =
        ir_temporary(b, ir_i32(b, AXES), (Value *[]){extents[0], extents[1], extents[2], slowest},
                     type_size(spilled_type(value)));
    return ir_name(stream, "kept");
}

static void reach(const Cutter *c, const Value *value, int user)
{
    Note *note = note_of(c, value);
    if (!note || note->is_reached)
        return;
    note->is_reached = true;
    if (note->is_stored)
        LIST_PUSH(c->arena, *c->stored, (Value *)value);
    Values operands =
        value->op && !note->is_stored ? outer_operands(c->arena, value->op) : NO_VALUES;
    LIST_EACH (operand, operands)
        reach(c, *operand, user);
}

static void visit_roots(const Cutter *c, void visit(const Cutter *c, const Value *value, int user))
{
    LIST_EACH (item, c->t->taps) {
        const Tap *tap = *item;
        if (tap->kind == TAP_ATOMIC || tap->kind == TAP_OWN)
            continue;
        LIST_EACH (op, tap->path)
            visit(c, (*op)->operands[(*op)->code == OP_ATOMIC ? ACCESS_GUARD : 0], ELSEWHERE);
        LIST_EACH (site, tap->sites)
            visit(c, (*site)->operands[ACCESS_VALUE], ELSEWHERE);
    }
}

static bool has_only_small_stencils(const Transposition *t)
{
    const Target *seen = NULL;
    LIST_EACH (tap, t->taps) {
        if ((*tap)->kind != TAP_GATHER || (*tap)->target == seen)
            continue;
        seen = (*tap)->target;
        if (!is_small_stencil(t, taps_of_kind(t, seen, TAP_GATHER)))
            return false;
    }
    LIST_EACH (tap, t->taps)
        if ((*tap)->kind != TAP_GATHER && (*tap)->kind != TAP_OWN)
            return false;
    return seen != NULL;
}

void choose_spills(Transposition *t)
{
    Builder *b = t->v->b;
    Values stored = {0};
    Cutter c = {t,    t->v->arena, ids_defined_in(t->draft->regions, 1),
                NULL, &stored,     has_only_small_stencils(t) ? STORE_COST_IN_CHAIN : STORE_COST};
    c.notes = NEW_ARRAY(c.arena, Note, c.ids.count);
    weigh_region(&c, t->draft->regions[0]);
    visit_roots(&c, mark_needed);
    cut_region(&c, t->draft->regions[0]);
    visit_roots(&c, reach);
    LIST_EACH (value, stored)
        note_room(t, *value);
    /* With a bound of 0, a loop's spills are empty and its gathers find nothing. */
    REGION_WALK (op, t->draft->regions[0]) {
        Value *fits = op->code == OP_FOR ? map_get(&t->fits, loop_index(op)) : NULL;
        if (fits)
            map_set(c.arena, &t->bounds, loop_index(op),
                    ir_select(b, fits, bound_of(t, loop_index(op)), ir_i32(b, 0)));
    }
    LIST_EACH (value, stored)
        map_set(c.arena, &t->spills, *value, new_spill(t, *value));
}

static Place spill_place(const Transposition *t, const Rewriter *r, const Value *value)
{
    Builder *b = r->b;
    IrType type = spilled_type(value);
    Place place = {.stream = map_get(&t->spills, value),
                   .access = {.type = memory_type_of(type), .element_size = type_size(type)}};
    for (int axis = 0; axis < AXES; axis++)
        place.at[axis] = rewritten(r, position_in(t, axis));
    Values indices = indices_around(b->arena, value->region);
    LIST_EACH (index, indices)
        place.at[AXES - 1] =
            ir_add(b, ir_mul(b, place.at[AXES - 1], bound_of(t, *index)), rewritten(r, *index));
    return place;
}

void store_spill(const Transposition *t, const Rewriter *r, Value *value)
{
    Builder *b = r->b;
    if (!map_get(&t->spills, value))
        return;
    Place place = spill_place(t, r, value);
    Value *stored = rewritten(r, value);
    place.guard = room_for_spills(t, value->region);
    place.access.role = value->region == t->draft->regions[0] ? ROLE_OUTPUT : ROLE_SCATTER;
    ir_store(b, place,
             value->type == IR_BOOL ? ir_select(b, stored, ir_i32(b, 1), ir_i32(b, 0)) : stored);
}

Value *load_spill(const Transposition *t, const Rewriter *r, Value *value, Value *guard)
{
    Place place = spill_place(t, r, value);
    place.guard = guard;
    Value *stored = ir_load(r->b, place);
    return value->type == IR_BOOL ? ir_with(r->b, OP_NE, stored, 0) : stored;
}
