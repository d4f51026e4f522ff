#include "ir/analysis/nest.h"
#include "ir/streams.h"

enum { MAX_OPERANDS = 64, MAX_SWEEPS = 16, FEWEST_TURNS = 16, MAX_MASKS = 8 };

bool has_loops(const Region *region)
{
    REGION_WALK (op, region)
        if (is_loop(op))
            return true;
    return false;
}

const Op *perfectly_nested(const Op *loop)
{
    const Region *body = loop->regions[0];
    const Op *inner = body->last;
    if (!inner || inner->code != OP_FOR || !takes_over_carried(inner, loop))
        return NULL;
    REGION_WALK (op, body) {
        if (op->parent == body && op != inner && !op_has(op, PURE | STABLE) && !is_table_use(op))
            return NULL;
        for (int i = 0; i < (op == inner ? 1 : op->operand_count); i++)
            if (op->operands[i]->region == body && !op->operands[i]->op && op->operands[i]->index)
                return NULL;
        for (int i = 0; i < op->region_count; i++)
            LIST_EACH (yield, op->regions[i]->yields)
                if ((*yield)->region == body && !(*yield)->op && (*yield)->index)
                    return NULL;
    }
    return inner;
}

static void note_recomputable(Arena *arena, Map *found, const Op *map, const Region *region)
{
    REGION_EACH (op, region) {
        if (op->code == OP_FOR) {
            map_set(arena, found, loop_index(op), op);
            note_recomputable(arena, found, map, op->regions[0]);
        }
        Op *source = op;
        bool is_recomputable = op_has(op, PURE | STABLE) || is_table_use(op);
        for (int i = 0; i < op->operand_count && is_recomputable; i++) {
            Op *inner = map_get(found, op->operands[i]);
            is_recomputable = inner || !is_defined_in(op->operands[i], map->regions[0]);
            source = inner && inner->code == OP_LOAD && source->code != OP_LOAD ? inner : source;
        }
        for (int i = 0; i < op->result_count && is_recomputable; i++)
            map_set(arena, found, op->results[i], source);
    }
}

Map find_recomputable(Arena *arena, const Op *map)
{
    Map found = {0};
    LIST_EACH (position, map->regions[0]->arguments)
        map_set(arena, &found, *position, (void *)map);
    note_recomputable(arena, &found, map, map->regions[0]);
    return found;
}

/* The distinct sets of axes that some loads vary with. */
typedef struct {
    int items[MAX_MASKS], count;
} Masks;

static void add_masks(Masks *masks, const Variance *variance, const Op *loop, int axes)
{
    REGION_WALK (op, loop->regions[0]) {
        int mask = op->code == OP_LOAD ? varies(variance, op->results[0]) & axes : 0, at = 0;
        while (at < masks->count && masks->items[at] != mask)
            at++;
        if (mask && at == MAX_MASKS)
            masks->items[0] |= mask;
        else if (mask && at == masks->count)
            masks->items[masks->count++] = mask;
    }
}

static int axes_seen_with(const Masks *masks, int axes)
{
    int all = 0;
    LIST_EACH (mask, *masks)
        all |= *mask & axes ? *mask : 0;
    return all;
}

/* Two sets of axes such that no load varies with both, each as large as can be. The columns have
 * the fastest axis that they can. */
static bool split_axes(const Masks *masks, int sides[2])
{
    int all = axes_seen_with(masks, ~0);
    for (int left = all & VARIES_POSITION; left; left &= left - 1) {
        sides[ROWS] = all & ~axes_seen_with(masks, left & -left);
        sides[COLUMNS] = all & ~axes_seen_with(masks, sides[ROWS]);
        if (sides[ROWS])
            return true;
    }
    return false;
}

int axes_of_loop_loads(const Variance *variance, const Op *map)
{
    Masks masks = {0};
    REGION_WALK (op, map->regions[0])
        if (is_loop(op) && op->parent == map->regions[0])
            add_masks(&masks, variance, op, VARIES_POSITION);
    return axes_seen_with(&masks, ~0);
}

static const Op *outermost_loop(const Op *loop)
{
    for (const Op *op = loop; !is_stream_operation(op); op = op->parent->owner)
        loop = is_loop(op) ? op : loop;
    return loop;
}

bool lies_in_product(const Variance *variance, const Op *loop)
{
    Masks masks = {0};
    int sides[2];
    add_masks(&masks, variance, outermost_loop(loop), VARIES_POSITION);
    return split_axes(&masks, sides);
}

/* Capped at FEWEST_TURNS. */
static int64_t most_turns(const Op *op)
{
    int64_t inner = 1, own = !is_loop(op)           ? 1
                             : op->code == OP_WHILE ? FEWEST_TURNS
                             : is_constant(op->operands[0])
                                 ? (int64_t)constant_bits(op->operands[0])
                                 : FEWEST_TURNS;
    for (int i = 0; i < op->region_count; i++) {
        REGION_EACH (each, op->regions[i]) {
            int64_t turns = each->region_count ? most_turns(each) : 1;
            inner = turns > inner ? turns : inner;
        }
    }
    return own * inner < FEWEST_TURNS ? own * inner : FEWEST_TURNS;
}

bool is_part_of_product(const Variance *variance, const Op *loop)
{
    int moved = 0;
    REGION_WALK (op, loop->regions[0]) {
        if (((op->code == OP_GET || op->code == OP_SET) && !is_table_use(op)) ||
            (is_access(op) && (op->code != OP_LOAD || !is_constant(op->operands[ACCESS_OFFSET]))))
            return false;
        moved += op->code == OP_LOAD && (varies(variance, op->results[0]) & loop_bit(loop));
    }
    return moved > 1 && most_turns(outermost_loop(loop)) >= FEWEST_TURNS &&
           lies_in_product(variance, loop);
}

const Sweep *sweep_of(const Nest *nest, const Op *loop)
{
    LIST_EACH (sweep, nest->sweeps)
        if (sweep->outermost == loop)
            return sweep;
    return NULL;
}

typedef struct {
    Arena *arena;
    Nest nest;
    const Op *within;
} Finder;

static bool refuse(Finder *f, const Op *op, const char *reason)
{
    LIST_PUSH(f->arena, f->nest.refusals, (Refusal){f->within, op, reason});
    return false;
}

int sides_of(const Nest *nest, const Value *value)
{
    int mask = varies(&nest->variance, value);
    return (mask & nest->sides[COLUMNS].mask ? 1 << COLUMNS : 0) |
           (mask & nest->sides[ROWS].mask ? 1 << ROWS : 0);
}

/* A test of a compound turn costs divisions, so it is worth sharing though it loads nothing. */
static bool can_share(const Nest *nest, const Sweep *sweep, const Value *value)
{
    const Op *source = map_get(&nest->recomputable, value);
    int sides = sides_of(nest, value);
    return source && value->op && value->op->result_count == 1 && sides != 3 &&
           is_defined_in(value, sweep->outermost->regions[0]) && value->type <= IR_F64 &&
           (source->code == OP_LOAD || (value->type == IR_BOOL && sides && sweep->turns.count > 1));
}

static void add_to_frontier(Finder *f, const Sweep *sweep, Values *frontier, Values used)
{
    LIST_EACH (value, used)
        if (frontier->count <= MAX_OPERANDS && can_share(&f->nest, sweep, *value) &&
            !contains_value(*frontier, *value))
            LIST_PUSH(f->arena, *frontier, *value);
}

/* The last values of each one-sided computation: those that something two-sided uses. One that is a
 * single op away from others is left to be computed from them. */
static Values find_frontier(Finder *f, const Sweep *sweep)
{
    Values frontier = {0}, kept = {0};
    add_to_frontier(f, sweep, &frontier, sweep->innermost->regions[0]->yields);
    REGION_WALK (op, sweep->outermost->regions[0]) {
        if (op->result_count != 1 || !can_share(&f->nest, sweep, op->results[0]))
            add_to_frontier(f, sweep, &frontier, (Values){op->operands, op->operand_count, 0});
        for (int i = 0; i < op->region_count; i++)
            add_to_frontier(f, sweep, &frontier, op->regions[i]->yields);
    }
    LIST_EACH (value, frontier) {
        const Op *op = (*value)->op;
        bool follows = op->code != OP_LOAD;
        for (int i = 0; i < op->operand_count; i++)
            follows &= is_uniform(op->operands[i]) || contains_value(frontier, op->operands[i]);
        if (!follows)
            LIST_PUSH(f->arena, kept, *value);
    }
    return kept;
}

static int bit_of(const Value *index)
{
    return position_axis(index) >= 0 ? 1 << position_axis(index) : loop_bit(loop_counted_by(index));
}

static Operand describe_operand(const Nest *nest, const Sweep *sweep, Value *value)
{
    const Op *load = map_get(&nest->recomputable, value);
    int sides = sides_of(nest, value);
    Operand o = {value, .side = sides ? sides >> 1 : NEITHER_SIDE, .follows_turn = !sides};
    if (load->code != OP_LOAD)
        return o;
    Movement m = movement_of(&nest->variance, load);
    Value *x = load->operands[ACCESS_X];
    o.follows_turn = !sides || !(m.along & bit_of(nest->sides[o.side].indices[0]));
    const Axis *axis = o.follows_turn ? &sweep->turns : &nest->sides[o.side];
    int bit = bit_of(axis->indices[0]);
    Affine form = affine_of(x);
    o.is_contiguous = walks_row(x) && scale_of(&form, axis->indices[0]) > 0 && !(m.across & bit) &&
                      !(varies(&nest->variance, load->operands[ACCESS_GUARD]) & bit) &&
                      is_uniform(axis->extents[0]) &&
                      !(is_constant(axis->extents[0]) && axis->extents[0]->facts.low % 4);
    return o;
}

static Sweep start_sweep(const Op *loop)
{
    Sweep sweep = {.outermost = loop};
    const Op *chain[AXES];
    int count = 0;
    for (; loop && count < AXES; loop = perfectly_nested(loop)) {
        if (count && !(is_uniform(loop->operands[0]) && is_uniform(chain[0]->operands[0])))
            break;
        sweep.innermost = chain[count++] = loop;
    }
    for (int i = 0; i < count; i++) {
        sweep.turns.indices[i] = loop_index(chain[count - 1 - i]);
        sweep.turns.extents[i] = chain[count - 1 - i]->operands[0];
        sweep.turns.mask |= loop_bit(chain[i]);
    }
    sweep.turns.count = count;
    return sweep;
}

static bool find_operands(Finder *f, Sweep *sweep)
{
    const Nest *nest = &f->nest;
    Values loads = {0};
    REGION_WALK (op, sweep->outermost->regions[0]) {
        if (op->code != OP_LOAD)
            continue;
        if (!map_get(&nest->recomputable, op->results[0]))
            return refuse(f, op,
                          varies(&nest->variance, op->results[0]) & VARIES_STATE
                              ? "a load's place depends on what earlier turns computed"
                              : "a load depends on what a branch or an inner loop computes");
        if (!can_share(nest, sweep, op->results[0]))
            return refuse(f, op, "a load is different for every element");
        LIST_PUSH(f->arena, loads, op->results[0]);
    }
    if (loads.count > MAX_OPERANDS)
        return refuse(f, sweep->outermost, "each turn loads too many values");
    Values frontier = nest->sides[ROWS].count ? find_frontier(f, sweep) : loads;
    int tests = 0;
    LIST_EACH (value, frontier)
        tests += (*value)->type == IR_BOOL;
    Values chosen = frontier.count - (tests > 2 ? 2 : tests) <= loads.count ? frontier : loads;
    LIST_EACH (value, chosen)
        LIST_PUSH(f->arena, sweep->operands, describe_operand(nest, sweep, *value));
    return true;
}

static void note_needed(Arena *arena, Sweep *sweep, Map *needed, Value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        Op *op = values[i]->op;
        if (!op || !is_defined_in(values[i], sweep->outermost->regions[0]) || map_get(needed, op) ||
            map_get(&sweep->unneeded, values[i]))
            continue;
        map_set(arena, needed, op, op);
        note_needed(arena, sweep, needed, op->operands, op->operand_count);
        for (int k = 0; k < op->region_count; k++)
            note_needed(arena, sweep, needed, op->regions[k]->yields.items,
                        op->regions[k]->yields.count);
    }
}

static void weigh_sweep(Finder *f, Sweep *sweep)
{
    const Op *loop = sweep->outermost;
    Map needed = {0};
    LIST_EACH (operand, sweep->operands)
        map_set(f->arena, &sweep->unneeded, operand->value, operand->value);
    note_needed(f->arena, sweep, &needed, loop->regions[0]->yields.items, loop->result_count);
    REGION_WALK (op, loop->regions[0]) {
        if (op->region_count || !op->result_count)
            continue;
        if (map_get(&needed, op))
            sweep->ops[sides_of(&f->nest, op->results[0])] += op_cost(op);
        else
            map_set(f->arena, &sweep->unneeded, op->results[0], op);
    }
    for (int i = 0; i < loop->result_count; i++)
        sweep->words[sides_of(&f->nest, loop->results[i])] +=
            (type_size(loop->results[i]->type) + 3) / 4;
}

/* Any of the loads may be behind a computed operand, so it is fetched as suits them all. */
static Sweep with_frontier(Finder *f, const Sweep *loaded)
{
    Sweep sweep = {loaded->outermost, loaded->innermost, loaded->turns, .limits = loaded->limits};
    Operand own = {.side = COLUMNS, .is_contiguous = true};
    LIST_EACH (load, loaded->operands) {
        own.follows_turn |= load->side == COLUMNS && load->follows_turn;
        own.is_contiguous &= load->side != COLUMNS || load->is_contiguous;
    }
    Values frontier = find_frontier(f, &sweep);
    LIST_EACH (value, frontier) {
        own.value = *value;
        LIST_PUSH(f->arena, sweep.operands,
                  sides_of(&f->nest, *value) && (*value)->op->code != OP_LOAD
                      ? own
                      : describe_operand(&f->nest, &sweep, *value));
    }
    weigh_sweep(f, &sweep);
    return sweep;
}

Nest with_computed_operands(Arena *arena, const Nest *walk, int least_ops)
{
    Finder f = {arena, .nest = *walk};
    f.nest.sweeps.items =
        arena_copy(arena, walk->sweeps.items, sizeof(Sweep) * (size_t)walk->sweeps.count);
    LIST_EACH (sweep, f.nest.sweeps) {
        Sweep other = with_frontier(&f, sweep);
        if (other.operands.count <= sweep->operands.count + 1 &&
            other.ops[1 << COLUMNS] + least_ops <= sweep->ops[1 << COLUMNS])
            *sweep = other;
    }
    return f.nest;
}

static bool has_loads(const Region *region)
{
    REGION_WALK (op, region)
        if (op->code == OP_LOAD)
            return true;
    return false;
}

static bool add_sweeps(Finder *f, const Op *op)
{
    Nest *nest = &f->nest;
    bool reads = false;
    for (int i = 0; i < op->region_count; i++)
        reads |= has_loads(op->regions[i]) && (is_loop(op) || has_loops(op->regions[i]));
    if (!reads)
        return true;
    if (op->code != OP_FOR)
        return refuse(f, op,
                      op->code == OP_IF ? "it lies in a branch that cannot be run for every element"
                                        : "its turns cannot be counted before it starts");
    int differs = nest->sides[COLUMNS].mask | nest->sides[ROWS].mask | VARIES_STATE;
    if (varies(&nest->variance, op->operands[0]) & differs)
        return refuse(f, op, "its number of turns differs between neighbouring elements");
    Sweep sweep = start_sweep(op);
    bool is_innermost = true;
    REGION_WALK (inner, sweep.innermost->regions[0])
        is_innermost &= !is_loop(inner) || !has_loads(inner->regions[0]);
    if (!is_innermost) {
        REGION_EACH (inner, op->regions[0])
            if (!add_sweeps(f, inner))
                return false;
        return true;
    }
    if (nest->sweeps.count == MAX_SWEEPS)
        return refuse(f, op, "the kernel has too many loops");
    if (!find_operands(f, &sweep))
        return false;
    weigh_sweep(f, &sweep);
    TurnLimits limits = sweep.turns.count == 1 && is_uniform(op->operands[0])
                            ? find_turn_limits(f->arena, op)
                            : (TurnLimits){0};
    LIST_EACH (limit, limits)
        if (!(varies(&nest->variance, limit->bound) & (VARIES_STATE | VARIES_TURN)))
            LIST_PUSH(f->arena, sweep.limits, *limit);
    /* Most turns go without the selects that the limits guard. */
    for (int i = 0; i < op->result_count && sweep.limits.count; i++)
        sweep.ops[sides_of(nest, op->results[i])] -=
            defined_by(op->regions[0]->yields.items[i], OP_SELECT) != NULL;
    LIST_PUSH(f->arena, nest->sweeps, sweep);
    return true;
}

static void set_sides(Nest *nest, const int masks[2], const Op *outer)
{
    for (int side = 0; side < 2; side++) {
        Axis *axis = &nest->sides[side];
        *axis = (Axis){.mask = masks[side]};
        for (int i = 0; i < AXES; i++) {
            if (!(masks[side] & 1 << i))
                continue;
            axis->indices[axis->count] = nest->map->regions[0]->arguments.items[i];
            axis->extents[axis->count++] = nest->map->operands[i];
        }
    }
    nest->outer = outer;
    if (outer)
        nest->sides[ROWS] = (Axis){{loop_index(outer)}, {outer->operands[0]}, 1, masks[ROWS]};
}

/* Whether the turns of `outer` can go through its one sweep side by side. */
static bool is_search(const Nest *nest, const Op *outer)
{
    const Op *sweep = nest->sweeps.items[0].outermost;
    if (nest->sweeps.count != 1 || sweep->parent != outer->regions[0] ||
        !is_uniform(outer->operands[0]) || nest->sweeps.items[0].limits.count)
        return false;
    REGION_WALK (op, outer->regions[0]) {
        if (op == sweep->next)
            break;
        if (op->region_count && op->parent == sweep->parent && op != sweep)
            return false;
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i]->region == sweep->parent && !op->operands[i]->op &&
                op->operands[i]->index)
                return false;
        for (int i = 0; i < op->region_count; i++)
            LIST_EACH (yield, op->regions[i]->yields)
                if ((*yield)->region == sweep->parent && !(*yield)->op && (*yield)->index)
                    return false;
    }
    return true;
}

static NestKind kind_with_one_side(Finder *f, const Op *loop)
{
    const Nest *nest = &f->nest;
    int own = nest->sides[COLUMNS].mask, rows = 0, columns = 0, windows = 0;
    REGION_WALK (op, loop->regions[0]) {
        if (op->code != OP_LOAD || !(varies(&nest->variance, op->results[0]) & own))
            continue;
        Movement m = movement_of(&nest->variance, op);
        if ((m.along & VARIES_TURN) && !(m.along & own) && (m.across & own))
            rows++;
        else if (m.is_regular && !m.is_window && (m.along & own))
            columns++;
        else if (!windows++ && !rows)
            refuse(f, op,
                   m.is_regular ? "a load moves a window, which is shared through registers and "
                                  "the cache instead"
                                : "a load's place is computed, and different for every element");
    }
    return rows ? NEST_ROW_WALK : windows ? NEST_NONE : columns ? NEST_COLUMN_WALK : NEST_ALL_PAIRS;
}

static bool try_sides(Finder *f, const Op *loop, const int masks[2], const Op *outer)
{
    set_sides(&f->nest, masks, outer);
    f->nest.sweeps.count = 0;
    return add_sweeps(f, loop) && f->nest.sweeps.count;
}

/* Leaves the sides set for that kind. */
static NestKind classify(Finder *f, const Op *loop, int axis)
{
    Masks positions = {0}, with_turns = {0};
    int sides[2];
    add_masks(&positions, &f->nest.variance, loop, VARIES_POSITION);
    if (split_axes(&positions, sides) && try_sides(f, loop, sides, NULL))
        return NEST_PRODUCT;
    add_masks(&with_turns, &f->nest.variance, loop, VARIES_POSITION | loop_bit(loop));
    int refusals = f->nest.refusals.count;
    if (loop->code == OP_FOR && split_axes(&with_turns, sides) && sides[ROWS] == loop_bit(loop) &&
        try_sides(f, loop, sides, loop) && is_search(&f->nest, loop))
        return NEST_SEARCH;
    f->nest.refusals.count = refusals;
    return try_sides(f, loop, (int[]){1 << axis, 0}, NULL) ? kind_with_one_side(f, loop)
                                                           : NEST_NONE;
}

static const Op *find_effect(const Op *op)
{
    if (op_has(op, EFFECT) || op->code == OP_READ ||
        (op->code == OP_ARRAY && op->as.array.space != SPACE_TABLE))
        return op;
    for (int i = 0; i < op->region_count; i++) {
        REGION_EACH (inner, op->regions[i]) {
            const Op *effect = find_effect(inner);
            if (effect)
                return effect;
        }
    }
    return NULL;
}

/* What precedes a sweep is run twice, and for positions past the edge, so the first effect ends the
 * search. */
static const Op *find_end(Finder *f)
{
    const Op *end = NULL, *effect = NULL;
    REGION_EACH (op, f->nest.map->regions[0]) {
        effect = effect ? effect : find_effect(op);
        end = end || !effect ? end : op;
        f->within = op;
        if (effect && op->region_count)
            refuse(f, effect,
                   is_access(effect)
                       ? "a scatter or a report comes before the loop has ended"
                       : "a local array is large, or has subscripts that are not constant");
    }
    return end;
}

Nest find_nest(Arena *arena, const Op *map, int axis)
{
    Finder f = {arena, .nest = {.map = map, .variance = find_variance(arena, map)}};
    Nest *nest = &f.nest;
    nest->recomputable = find_recomputable(arena, map);
    const Op *end = find_end(&f), *best = NULL;
    NestKind kind = NEST_NONE;
    for (const Op *op = f.within = map->regions[0]->first; op != end; op = f.within = op->next) {
        NestKind own = is_loop(op) ? classify(&f, op, axis) : NEST_NONE;
        if (op->code == OP_IF)
            add_sweeps(&f, op); /* for the reason that it gives */
        best = own > kind ? op : best;
        kind = own > kind ? own : kind;
    }
    nest->sweeps.count = 0;
    if (!best)
        return *nest;
    nest->last = f.within = best;
    nest->kind = classify(&f, best, axis);
    bool is_past_best = false;
    for (const Op *op = f.within = map->regions[0]->first; op != end && !nest->outer;
         op = f.within = op->next) {
        int before = nest->sweeps.count;
        is_past_best |= op == best;
        if (op != best && !add_sweeps(&f, op))
            nest->sweeps.count = before;
        nest->last = is_past_best && nest->sweeps.count > before ? op : nest->last;
    }
    return *nest;
}

bool takes_over_carried(const Op *inner, const Op *outer)
{
    if (inner->result_count != outer->result_count)
        return false;
    for (int i = 0; i < outer->result_count; i++)
        if (inner->operands[1 + i] != loop_carried(outer, i) ||
            inner->results[i] != outer->regions[0]->yields.items[i])
            return false;
    return true;
}
