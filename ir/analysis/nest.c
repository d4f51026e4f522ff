#include "ir/analysis/nest.h"
#include "ir/analysis/accesses.h"
#include "ir/streams.h"

enum { MAX_STAGED = 16 };

static void note_recomputable(Arena *arena, Map *found, const Op *map, const Region *region)
{
    REGION_EACH (op, region) {
        Op *source = op;
        bool is_recomputable = op_has(op, PURE | STABLE) || is_table_use(op);
        for (int i = 0; i < op->operand_count && is_recomputable; i++) {
            Op *inner = map_get(found, op->operands[i]);
            is_recomputable = inner || !is_defined_in(op->operands[i], map->regions[0]);
            source = inner && inner->code == OP_LOAD && source->code != OP_LOAD ? inner : source;
        }
        if (is_recomputable)
            map_set(arena, found, op->results[0], source);
    }
}

Map find_recomputable(Arena *arena, const Op *map, const Op *loop)
{
    Map found = {0};
    LIST_EACH (position, map->regions[0]->arguments)
        map_set(arena, &found, *position, (void *)map);
    note_recomputable(arena, &found, map, map->regions[0]);
    if (loop) {
        map_set(arena, &found, loop_index(loop), (void *)loop);
        note_recomputable(arena, &found, map, loop->regions[0]);
    }
    return found;
}

Value *recompute(Rewriter *r, const Op *map, Value *value)
{
    if (value->op && is_defined_in(value, map->regions[0]) && !replacement_of(r, value)) {
        for (int i = 0; i < value->op->operand_count; i++)
            recompute(r, map, value->op->operands[i]);
        copy_op(r, value->op);
    }
    return rewritten(r, value);
}

bool skip_staged(Rewriter *r, Op *op)
{
    return op->result_count == 1 && map_get(r->context, op->results[0]);
}

static int plane_variance(const Sharing *s, const Value *value)
{
    return varies(&s->variance, value) & (VARIES_X | VARIES_Y);
}

static bool can_stage(const Sharing *s, const Value *value)
{
    const Op *load = map_get(&s->recomputable, value);
    return load && load->code == OP_LOAD && value->region == s->loop->regions[0] &&
           value->type != IR_BOOL && plane_variance(s, value) != (VARIES_X | VARIES_Y);
}

/* The last values of each one-sided computation: those that something two-sided uses. */
static Values find_frontier(Arena *arena, const Sharing *s)
{
    Values frontier = {0};
    const Region *body = s->loop->regions[0];
    REGION_WALK (op, body) {
        if (op->result_count == 1 && can_stage(s, op->results[0]))
            continue;
        for (int i = 0; i < op->operand_count && frontier.count <= MAX_STAGED; i++)
            if (can_stage(s, op->operands[i]) && !contains_value(frontier, op->operands[i]))
                LIST_PUSH(arena, frontier, op->operands[i]);
    }
    return frontier;
}

static void classify_loop(Arena *arena, Sharing *s)
{
    int sides = 0, own_rows = 0, uniform = 0;
    Values loads = {0};
    REGION_WALK (op, s->loop->regions[0]) {
        if (op->code == OP_WHILE || op_has(op, EFFECT) ||
            (op->code == OP_LOAD && !can_stage(s, op->results[0]))) {
            s->obstacle = op;
            return;
        }
        if (op->code != OP_LOAD)
            continue;
        int mask = plane_variance(s, op->results[0]),
            along = varies(&s->variance, op->operands[ACCESS_X]);
        LIST_PUSH(arena, loads, op->results[0]);
        sides |= mask;
        uniform += !(mask & VARIES_X);
        own_rows += (along & VARIES_TURN) && !(along & VARIES_X) &&
                    (row_variance(&s->variance, op) & VARIES_X);
    }
    if (loads.count == 0 || loads.count > MAX_STAGED)
        return;
    s->staged = loads;
    if (sides == (VARIES_X | VARIES_Y)) {
        Values frontier = find_frontier(arena, s);
        s->staged = frontier.count <= loads.count ? frontier : loads;
        s->kind = SHARING_PRODUCT;
    } else if (own_rows) {
        s->kind = SHARING_OWN_ROWS;
    } else if (uniform == loads.count) {
        s->kind = SHARING_ALL_PAIRS;
    }
}

Sharing find_sharing(Builder *b, const Op *map)
{
    Sharing s = {.variance = find_variance(b->arena, map)};
    REGION_EACH (op, map->regions[0]) {
        if (op->code == OP_FOR && !is_defined_in(op->operands[0], map->regions[0]) &&
            op->result_count) {
            s.loop = op;
            s.recomputable = find_recomputable(b->arena, map, op);
            classify_loop(b->arena, &s);
        }
        /* What precedes the loop is run twice, and for positions past the edge. */
        if (s.kind != SHARING_NONE || op->code == OP_READ || written_streams(b->arena, op).count)
            break;
    }
    return s;
}
