/* A loop that walks down columns would touch one cache line of each row. So the loop over a row's
 * patches goes inside it, and what each column carries is kept in scratch memory. */
#include "ir/analysis/accesses.h"
#include "ir/cpu/grid.h"
#include "ir/streams.h"
#include "ir/transform/recompute.h"

enum { FEWEST_TURNS = 17, LONG_WALK_BITS = 8, MAX_SLOTS = 16, SLOT_SLACK = 16 };

/* A walk's body, or the code between two walks. */
typedef struct {
    const Region *region; /* takes a position, a turn and `ins`, and yields `outs` */
    Value *turns;         /* NULL between walks */
    Values ins, outs;     /* of the map */
} Phase;

struct Columns {
    LIST(Phase) phases; /* the last one first */
    Map slots;          /* values that outlive a phase, to the first value that had their place */
    Values owners;
};

typedef struct {
    Builder *b;
    const Op *map;
    Variance variance;
    Columns *columns;
    Map recomputable;
} Splitter;

static bool is_walk(const Splitter *s, const Op *loop)
{
    if (loop->code != OP_FOR || !is_uniform(loop->operands[0]) ||
        (loop->operands[0]->facts.low >= 0 && loop->operands[0]->facts.high < FEWEST_TURNS))
        return false;
    bool walks = false;
    REGION_WALK (op, loop->regions[0]) {
        Movement m = is_access(op) ? movement_of(&s->variance, op) : (Movement){0};
        if (is_loop(op) || m.is_window)
            return false;
        walks |= m.is_regular && m.along == VARIES_X && (m.across & loop_bit(loop));
    }
    return walks;
}

/* A gather, unlike an input, is never what a store has changed. */
static bool is_recomputable(const Splitter *s, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i]->op && is_defined_in(op->operands[i], s->map->regions[0]) &&
            !map_get(&s->recomputable, op->operands[i]))
            return false;
    return op_has(op, PURE) || is_table_use(op) ||
           (op->code == OP_LOAD && op->as.access.role == ROLE_MEMORY);
}

static bool is_kept(const Splitter *s, const Value *value)
{
    return value->op && value->region == s->map->regions[0] && !map_get(&s->recomputable, value);
}

static void give_slot(Splitter *s, Value *value, Value *owner)
{
    if (!map_get(&s->columns->slots, value))
        map_set(s->b->arena, &s->columns->slots, value, owner);
    if (!contains_value(s->columns->owners, owner))
        LIST_PUSH(s->b->arena, s->columns->owners, owner);
}

static void add_uses(Arena *arena, Values *uses, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        LIST_PUSH(arena, *uses, op->operands[i]);
    for (int i = 0; i < op->region_count; i++) {
        REGION_EACH (inner, op->regions[i])
            add_uses(arena, uses, inner);
        LIST_EACH (yield, op->regions[i]->yields)
            LIST_PUSH(arena, *uses, *yield);
    }
}

/* Opens the phase's draft, in which `uses` are then at hand unless they are among `own`. The draft
 * is a reduction only so that its region may yield. */
static Value *begin_phase(Splitter *s, Rewriter *r, Phase *phase, Values uses, const Map *own)
{
    Builder *b = s->b;
    const Region *body = s->map->regions[0];
    Value *position[AXES];
    ir_begin(b, OP_REDUCE, (Values){s->map->operands, AXES, 0}, &s->map->as);
    ir_add_position(b, s->map->operands, position);
    replace_all(r, body->arguments.items, position, AXES);
    Value *turn = ir_add_argument(b, IR_I32, 0);
    LIST_EACH (use, uses) {
        if (!is_kept(s, *use) || map_get(own, *use) || contains_value(phase->ins, *use))
            continue;
        give_slot(s, *use, *use);
        LIST_PUSH(b->arena, phase->ins, *use);
    }
    LIST_EACH (in, phase->ins)
        replace(r, *in, ir_add_argument(b, (*in)->type, 0));
    LIST_EACH (use, uses)
        if (map_get(&s->recomputable, *use) && !map_get(own, *use))
            recompute(r, body, *use);
    return turn;
}

static Phase draft_walk(Splitter *s, const Op *loop)
{
    Builder *b = s->b;
    const Region *body = loop->regions[0];
    Phase phase = {.turns = loop->operands[0]};
    Values uses = {0};
    Rewriter r = {.b = b};
    REGION_EACH (op, body)
        add_uses(b->arena, &uses, op);
    for (int i = 0; i < loop->result_count; i++) {
        LIST_PUSH(b->arena, uses, body->yields.items[i]);
        LIST_PUSH(b->arena, phase.ins, loop_carried(loop, i));
        LIST_PUSH(b->arena, phase.outs, loop->results[i]);
        give_slot(s, loop_carried(loop, i), loop->results[i]);
        give_slot(s, loop->results[i], loop->results[i]);
    }
    replace(&r, loop_index(loop), begin_phase(s, &r, &phase, uses, &(Map){0}));
    phase.region = ir_end_draft(b, inline_region(&r, body, NULL))->regions[0];
    return phase;
}

/* The ops from `first` up to `walk`, which is NULL at the end. It also starts what that carries. */
static Phase draft_between(Splitter *s, Op *first, const Op *walk)
{
    Builder *b = s->b;
    Phase phase = {0};
    Values uses = {0}, yields = {0};
    Map own = {0};
    Rewriter r = {.b = b};
    for (Op *op = first; op != walk; op = op->next) {
        add_uses(b->arena, &uses, op);
        for (int i = 0; i < op->result_count; i++) {
            map_set(b->arena, &own, op->results[i], op);
            if (map_get(&s->columns->slots, op->results[i])) {
                LIST_PUSH(b->arena, phase.outs, op->results[i]);
                LIST_PUSH(b->arena, yields, op->results[i]);
            }
        }
    }
    for (int i = 0; walk && i < walk->result_count; i++) {
        LIST_PUSH(b->arena, uses, walk->operands[1 + i]);
        LIST_PUSH(b->arena, phase.outs, walk->results[i]);
        LIST_PUSH(b->arena, yields, walk->operands[1 + i]);
    }
    begin_phase(s, &r, &phase, uses, &own);
    for (Op *op = first; op != walk; op = op->next)
        rewrite_op(&r, op);
    phase.region = ir_end_draft(b, rewritten_all(&r, yields.items, yields.count))->regions[0];
    return phase;
}

/* The last phase is drafted first, so that each knows which of its values are wanted later. */
static void draft_phases(Splitter *s, Op *first)
{
    Op *walk = first;
    while (walk && !is_walk(s, walk))
        walk = walk->next;
    if (walk) {
        draft_phases(s, walk->next);
        Phase phase = draft_walk(s, walk);
        LIST_PUSH(s->b->arena, s->columns->phases, phase);
    }
    Phase phase = draft_between(s, first, walk);
    LIST_PUSH(s->b->arena, s->columns->phases, phase);
}

Columns *find_columns(Builder *b, const Op *map)
{
    Splitter s = {b, map, find_variance(b->arena, map), .columns = NEW(b->arena, Columns)};
    int walks = 0;
    REGION_EACH (op, map->regions[0]) {
        if (op->code == OP_ARRAY && !is_table_use(op))
            return NULL;
        if (is_recomputable(&s, op))
            map_set(b->arena, &s.recomputable, op->results[0], op);
        walks += is_walk(&s, op);
    }
    if (!walks || walks > MAX_SLOTS)
        return NULL;
    draft_phases(&s, map->regions[0]->first);
    b->location = map->location;
    return s.columns->owners.count <= MAX_SLOTS ? s.columns : NULL;
}

bool has_long_walks(const Columns *columns)
{
    LIST_EACH (phase, columns->phases)
        if (phase->turns && !fits_bits(phase->turns->facts, LONG_WALK_BITS, false))
            return true;
    return false;
}

typedef struct {
    Widener *w;
    const Columns *columns;
    Value *scratch;
    int pitch; /* elements from one slot to the next */
} Slots;

static MemoryType slot_type(const Value *value)
{
    return value->type == IR_BOOL ? MEMORY_I32 : memory_type_of(value->type);
}

static Value *slot_of(const Slots *slots, const Value *value, Value *x)
{
    Builder *b = slots->w->b;
    const Value *owner = map_get(&slots->columns->slots, value);
    int64_t words = 0;
    for (Value **each = slots->columns->owners.items; *each != owner; each++)
        words += (int64_t)slots->pitch * memory_size(slot_type(*each)) / 4;
    Value *start = advance_pointer(b, slots->scratch, ir_i32(b, words), ir_i32(b, 4));
    return advance_pointer(b, start, x, ir_i32(b, memory_size(slot_type(value))));
}

static Value *as_type(Builder *b, Value *value, IrType type)
{
    return value->type == type ? value : ir_convert(b, OP_BITCAST, type, value);
}

static void run_phase(const Slots *slots, const Phase *phase, const Block *block)
{
    Widener *w = slots->w;
    Builder *b = w->b;
    Value *all = ir_bool(b, true), *turn = ir_i32(b, 0);
    if (phase->turns)
        turn = loop_index(ir_begin_for(b, phase->turns, NO_VALUES));
    Value *x = loop_index(ir_begin_for(b, block->count, NO_VALUES));
    x = ir_assume(b, ir_with(b, OP_MUL, x, (int64_t)block->vectors * w->lanes), 0, slots->pitch);
    Value *at[AXES] = {NULL, block->corner[1], block->corner[2], block->corner[3]};
    at[0] = ir_assume(b, ir_add(b, block->corner[0], x), 0, 1 << 30);
    Instance *instances = patch_instances(w, at, 1, block->vectors, 1 + phase->ins.count);
    for (int i = 0; i < block->vectors; i++) {
        Lanes *argument = instances[i].arguments + AXES;
        argument++->value = turn;
        LIST_EACH (in, phase->ins) {
            MemoryType type = slot_type(*in);
            Value *kept = emit_lane_load(w, OP_LOAD_LANES, VALUES(slot_of(slots, *in, x), all),
                                         type, i * w->lanes * memory_size(type), false);
            argument++->value = as_type(b, kept, (*in)->type);
        }
    }
    widen_region(w, phase->region, instances, block->vectors);
    for (int i = 0; i < block->vectors; i++) {
        for (int k = 0; k < phase->outs.count; k++) {
            MemoryType type = slot_type(phase->outs.items[k]);
            Attributes as = memory_attributes(type, i * w->lanes * memory_size(type));
            Value *value =
                as_type(b, as_vector(w, instances[i].yields[k]), memory_value_type(type));
            ir_effect(b, OP_STORE_LANES,
                      VALUES(slot_of(slots, phase->outs.items[k], x), all, value), &as);
        }
    }
    for (int open = 0; open <= (phase->turns != NULL); open++)
        ir_end(b, NO_VALUES);
}

void run_columns(Widener *w, const Columns *columns, const Block *block, int widest)
{
    Builder *b = w->b;
    Slots slots = {w, columns, .pitch = widest + SLOT_SLACK};
    int words = 1;
    LIST_EACH (owner, columns->owners)
        words += slots.pitch * memory_size(slot_type(*owner)) / 4;
    Value *array = ir_array(b, (Array){.type = IR_I32, .space = SPACE_SHARED, .count = words});
    slots.scratch = ir_op(b, OP_ARRAY_ADDRESS, IR_POINTER, VALUES(ir_name(array, "kept")), NULL);
    for (int i = columns->phases.count - 1; i >= 0; i--)
        run_phase(&slots, &columns->phases.items[i], block);
}
