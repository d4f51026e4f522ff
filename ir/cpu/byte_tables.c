/* A byte that costs much to work out, but follows from one other byte, has only 256 cases. A launch
 * of its own puts them in a table, by the same ops, and the map looks them up. */
#include "ir/cpu/narrow.h"
#include "ir/plan/variants.h"
#include "ir/transform/assumptions.h"
#include "ir/transform/recompute.h"

enum { ENTRIES = 256, WORTH_A_TABLE = 24, GATHER_COST = 12, SLOW_OP_COST = 6, MAX_TABLES = 8 };

typedef struct {
    Value *byte; /* that it follows from; NULL if it is the same for all elements */
    int cost;
    bool is_needed;
    int table; /* from 1, once chosen */
} Origin;

typedef struct {
    Builder *b;
    const Region *body;
    Variance variance;
    Map origins;
    ByteTables *tables;
} Tabulator;

static bool is_byte(const Value *value)
{
    return value->type == IR_I32 && fits_bits(value->facts, 8, false);
}

static int cost_of(const Op *op)
{
    if (type_size(op->results[0]->type) == 8 && op->results[0]->type != IR_ARRAY)
        return WORTH_A_TABLE;
    if (!op_has(op, PURE))
        return GATHER_COST;
    bool is_slow = op->code == OP_SQRT || (op->code == OP_DIV && is_float(op->results[0]->type));
    return is_slow ? SLOW_OP_COST : op->code == OP_ASSUME ? 0 : op_cost(op);
}

static bool find_origin(const Tabulator *t, const Op *op, Origin *origin)
{
    if (!op_has(op, PURE | STABLE) && !is_table_use(op))
        return false;
    for (int i = 0; i < op->operand_count; i++) {
        const Origin *from = map_get(&t->origins, op->operands[i]);
        if (!from && is_defined_in(op->operands[i], t->body))
            return false;
        if (!from || !from->byte)
            continue;
        if (origin->byte && origin->byte != from->byte)
            return false;
        origin->byte = from->byte;
        origin->cost += from->cost;
    }
    origin->cost = origin->byte ? origin->cost + cost_of(op) : 0;
    origin->cost = origin->cost < WORTH_A_TABLE ? origin->cost : WORTH_A_TABLE;
    return true;
}

static void need(Tabulator *t, Value *value, Values *chosen)
{
    Origin *origin = map_get(&t->origins, value);
    if (!origin || !origin->byte || origin->byte == value || origin->is_needed)
        return;
    origin->is_needed = true;
    if (is_byte(value) && origin->cost >= WORTH_A_TABLE && chosen->count < 4 * MAX_TABLES)
        LIST_PUSH(t->b->arena, *chosen, value);
    else
        for (int i = 0; i < value->op->operand_count; i++)
            need(t, value->op->operands[i], chosen);
}

static Place entry_of(Value *table, Value *index)
{
    Access access = {MEMORY_U8, ROLE_MEMORY, 1, .is_dense = true, .small_strides = true};
    return (Place){table, .at = {index}, .access = access};
}

/* Channels that get the same work come to the same value here, and so share a table. The draft is a
 * reduction only so that its region may yield. */
static void draft_entries(Tabulator *t, const Op *map, Values chosen)
{
    Builder *b = t->b;
    Values entries = {0};
    ir_begin(b, OP_REDUCE, NO_VALUES, &map->as);
    Value *index = ir_add_argument(b, IR_I32, 0);
    LIST_EACH (value, chosen) {
        Origin *origin = map_get(&t->origins, *value);
        Rewriter r = {.b = b};
        Facts range = origin->byte->facts; /* which the ops may take for granted */
        Value *byte = ir_with(b, OP_MAX, ir_with(b, OP_MIN, index, range.high), range.low);
        replace(&r, origin->byte, byte);
        Value *entry = recompute(&r, t->body, *value);
        for (int i = 0; i < entries.count; i++)
            origin->table = entries.items[i] == entry ? i + 1 : origin->table;
        if (!origin->table && entries.count < MAX_TABLES) {
            LIST_PUSH(b->arena, entries, entry);
            origin->table = entries.count;
        }
    }
    t->tables->entries = ir_end_draft(b, entries)->regions[0];
    Value *one = ir_i32(b, 1), *extents[AXES] = {ir_i32(b, ENTRIES), one, one, one};
    for (int i = 0; i < entries.count; i++)
        LIST_PUSH(b->arena, t->tables->streams, ir_temporary(b, one, extents, 1));
}

static bool look_up_instead(Rewriter *r, Op *op)
{
    const Tabulator *t = r->context;
    const Origin *origin = op->result_count ? map_get(&t->origins, op->results[0]) : NULL;
    if (!origin || !origin->table)
        return false;
    Value *table = t->tables->streams.items[origin->table - 1];
    Value *entry = ir_load(r->b, entry_of(table, rewritten(r, origin->byte)));
    Facts range = op->results[0]->facts;
    replace(r, op->results[0], ir_assume(r->b, entry, range.low, range.high));
    return true;
}

Op *use_byte_tables(Builder *b, Op *map, ByteTables *tables)
{
    Tabulator t = {b, map->regions[0], find_variance(b->arena, map), .tables = tables};
    REGION_EACH (op, t.body) {
        Origin origin = {0};
        if (op->result_count != 1 || op->region_count)
            continue;
        if (!find_origin(&t, op, &origin)) {
            origin = (Origin){.byte = op->results[0]};
            if (!is_byte(origin.byte) || origin.byte->facts.high < BLOCK ||
                !moves(&t.variance, origin.byte))
                continue;
        }
        map_set(b->arena, &t.origins, op->results[0], arena_copy(b->arena, &origin, sizeof origin));
    }
    Values chosen = {0};
    REGION_WALK (op, t.body) {
        const Origin *own = op->result_count ? map_get(&t.origins, op->results[0]) : NULL;
        for (int i = 0; i < op->operand_count && (!own || own->byte == op->results[0]); i++)
            need(&t, op->operands[i], &chosen);
    }
    if (!chosen.count)
        return map;
    draft_entries(&t, map, chosen);
    return redraft(b, map, look_up_instead, &t);
}

void fill_byte_tables(Builder *b, const Op *map, const ByteTables *tables)
{
    if (!tables->streams.count)
        return;
    Launch launch = {.name = variant_name(b, map, "tables"), .targets = TARGET_CPU, .threads = 1};
    ir_begin_launch(b, launch, ir_i32(b, 1), ir_i64(b, ENTRIES), tables->streams);
    Value *index = loop_index(ir_begin_for(b, ir_i32(b, ENTRIES), NO_VALUES));
    Values entries = inline_draft(b, tables->entries, &index);
    for (int i = 0; i < entries.count; i++) {
        Place place = entry_of(tables->streams.items[i], index);
        place.access.role = ROLE_OUTPUT;
        ir_store(b, place, entries.items[i]);
    }
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}
