#include "ir/transform/spans.h"
#include "ir/analysis/bounds.h"

typedef struct {
    const Rewriter *r;
    const Nest *nest;
    Value *const *origin, *const *lengths;
} Tile;

static bool narrow_to_tile(Bounder *bounder, Value *variable, Range *range)
{
    const Tile *tile = bounder->context;
    Builder *b = bounder->b;
    int sides = sides_of(tile->nest, variable);
    if (position_axis(variable) < 0 || (sides && !tile->origin[sides >> 1]))
        return false;
    const Axis *axis = sides ? &tile->nest->sides[sides >> 1] : NULL;
    Value *first = rewritten(tile->r, variable), *last = first;
    if (axis && axis->indices[0] == variable) {
        first = tile->origin[sides >> 1];
        Value *end = ir_min(b, ir_add(b, first, tile->lengths[sides >> 1]), axis->extents[0]);
        last = ir_with(b, OP_SUB, end, 1);
    }
    *range = range_between(b, first, last);
    return true;
}

static Value *clamp_turn(Builder *b, Value *turn, Value *least, Value *most)
{
    Value *above = ir_max(b, turn, ir_extend(b, least));
    return ir_assume(b, ir_narrow(b, ir_min(b, above, ir_extend(b, most))), 0, MAX_LIMITED_TURNS);
}

TurnSpan span_of_turns(const Rewriter *r, const Nest *nest, const Sweep *sweep, Value *count,
                       Value *const origin[2], Value *const lengths[2])
{
    Builder *b = r->b;
    Tile tile = {r, nest, origin, lengths};
    Bounder bounder = {b, narrow_to_tile, .context = &tile};
    Range ends[2] = {range_between(b, ir_i32(b, 0), ir_i32(b, 0)), range_between(b, count, count)};
    LIST_EACH (limit, sweep->limits) {
        Range own = range_of(&bounder, limit->bound), *all = &ends[limit->is_end];
        Opcode tighter = limit->is_end ? OP_MIN : OP_MAX;
        all->low = ir_binary(b, tighter, all->low, ir_with(b, OP_ADD, own.low, limit->offset));
        all->high = ir_binary(b, tighter, all->high, ir_with(b, OP_ADD, own.high, limit->offset));
    }
    TurnSpan span = {.first = clamp_turn(b, ends[0].low, ir_i32(b, 0), count)};
    span.end = clamp_turn(b, ends[1].high, span.first, count);
    span.first_for_all = clamp_turn(b, ends[0].high, span.first, span.end);
    span.end_for_all = clamp_turn(b, ends[1].low, span.first_for_all, span.end);
    return span;
}
