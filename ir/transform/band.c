#include "ir/transform/band.h"
#include "ir/analysis/variance.h"
#include "ir/streams.h"

Value *height_of(const Op *operation, const Op *walk)
{
    return walk ? walk->operands[0] : operation->operands[1];
}

/* Inputs and outputs may be one stream, so they must stay recognisable as the element's own. */
static bool is_in_own_row(const Op *access)
{
    const Value *row = access->operands[ACCESS_Y];
    while (is_input_index(row))
        row = row->op->operands[0];
    Role role = access->as.access.role;
    return position_axis(row) == 1 && role != ROLE_MEMORY && role != ROLE_SCATTER;
}

Value *has_even_rows(Builder *b, const Op *operation)
{
    Value *holds = ir_bool(b, true), *height = operation->operands[1];
    for (int i = 0; i < operation->region_count; i++) {
        REGION_WALK (op, operation->regions[i]) {
            if (!is_access(op) || !is_in_own_row(op))
                continue;
            Value *extent = ir_extent(b, op->operands[ACCESS_STREAM], 1);
            Value *is_whole = ir_eq(b, extent, height);
            for (Value *row = op->operands[ACCESS_Y]; row->op; row = row->op->operands[0])
                for (int k = 1; k <= 2; k++)
                    also(b, &is_whole, ir_eq(b, row->op->operands[k], height));
            also(b, &holds, ir_or(b, is_whole, ir_with(b, OP_EQ, extent, 1)));
        }
    }
    return holds;
}

typedef struct {
    const Value *row;
    Band band;
} Reach;

static Value *kept_below(Builder *b, Value *x, Value *extent)
{
    Value *last = ir_with(b, OP_SUB, ir_extend(b, extent), 1);
    return ir_with(b, OP_MAX, ir_min(b, x, last), 0);
}

static Value *stretched(Builder *b, const Op *op, Value *position)
{
    position = ir_narrow(b, kept_below(b, position, op->operands[2]));
    return ir_extend(b, ir_ternary(b, op->code, position, op->operands[1], op->operands[2]));
}

/* Elsewhere it is enough that an edge rule stays within its extent. */
static bool narrow_to_band(Bounder *bounder, Value *variable, Range *range)
{
    const Reach *reach = bounder->context;
    Builder *b = bounder->b;
    const Op *op = variable->op;
    if (variable == reach->row) {
        Value *end = ir_add(b, reach->band.first, reach->band.count);
        *range = range_between(b, reach->band.first, ir_with(b, OP_SUB, end, 1));
        return true;
    }
    if (!op || (op->code != OP_CLAMP_INDEX && op->code != OP_MIRROR_INDEX &&
                op->code != OP_ASSUME && !op_has(op, STRETCHES)))
        return false;
    for (int i = 1; i < op->operand_count; i++)
        if (!is_uniform(op->operands[i]))
            return false;
    *range = range_of(bounder, op->operands[0]);
    if (op->code == OP_MIRROR_INDEX) {
        Value *last = ir_with(b, OP_SUB, ir_extend(b, op->operands[1]), 1);
        Value *reflected = ir_sub(b, ir_with(b, OP_MUL, last, 2), range->high);
        range->high = ir_max(b, range->high, ir_unary(b, OP_NEG, range->low));
        range->low = ir_min(b, range->low, reflected);
    }
    for (int end = 0; end < 2 && op->code != OP_ASSUME; end++) {
        Value **bound = end ? &range->high : &range->low;
        *bound = op_has(op, STRETCHES) ? stretched(b, op, *bound)
                                       : kept_below(b, *bound, op->operands[1]);
    }
    return true;
}

void cover_loaded_rows(Builder *b, const Op *operation, const Op *walk, Band band, Value *stream,
                       Range *range)
{
    Reach reach = {walk ? loop_index(walk) : operation->regions[0]->arguments.items[1], band};
    Bounder bounder = {b, narrow_to_band, &reach, {0}, 0};
    Values seen = {0};
    REGION_WALK (op, operation->regions[0]) {
        if (op->code != OP_LOAD || op->operands[ACCESS_STREAM] != stream ||
            contains_value(seen, op->operands[ACCESS_Y]))
            continue;
        LIST_PUSH(b->arena, seen, op->operands[ACCESS_Y]);
        Range own = range_of(&bounder, op->operands[ACCESS_Y]);
        Value *height = ir_extent(b, stream, 1);
        Value *low = kept_below(b, own.low, height), *high = kept_below(b, own.high, height);
        range->low = range->low ? ir_min(b, range->low, low) : low;
        range->high = range->high ? ir_max(b, range->high, high) : high;
    }
}

typedef struct {
    const Map *windows;
    Band band;
    Value *height; /* of all rows; NULL for a walk */
    Value *own_row;
    Map views;
} Restriction;

static Value *in_band(Builder *b, const Restriction *s, Value *extent)
{
    return ir_select(b, ir_eq(b, extent, s->height), s->band.count, extent);
}

/* The band's rows of a stream; or all that is at hand of it, if it repeats or is resized. */
static Value *own_rows(Builder *b, Restriction *s, Value *stream)
{
    if (map_get(&s->views, stream))
        return map_get(&s->views, stream);
    const Window *window = map_get(s->windows, stream);
    if (window && window->rows.first == s->band.first && window->rows.count == s->band.count)
        return window->stream;
    Value *zero = ir_i32(b, 0), *whole = window ? window->stream : stream;
    Value *operands[1 + 2 * AXES] = {whole, zero, zero, zero, zero}, **ends = operands + 1 + AXES;
    for (int axis = 0; axis < AXES; axis++)
        ends[axis] = ir_extent(b, whole, axis);
    Value *is_cut = ir_eq(b, ir_extent(b, stream, 1), s->height);
    Value *first = window ? ir_sub(b, s->band.first, window->rows.first) : s->band.first;
    operands[2] = ir_select(b, is_cut, first, zero);
    ends[1] = ir_select(b, is_cut, ir_add(b, first, s->band.count), ends[1]);
    Attributes as = {0};
    as.is_band = true;
    Value *view = ir_op(b, OP_DOMAIN, IR_STREAM, (Values){operands, COUNT_OF(operands), 0}, &as);
    map_set(b->arena, &s->views, stream, ir_name(view, stream->name));
    return view;
}

/* Fusion may have left stretches between extents that are neither the stream's nor the map's. */
static Value *own_subscript(Builder *b, const Restriction *s, const Value *old, Value *stream,
                            Value *view)
{
    const Op *op = old->op;
    if (!op)
        return s->own_row;
    Value *position = own_subscript(b, s, op->operands[0], stream, view);
    Value *input = op->operands[1] == ir_extent(b, stream, 1) ? ir_extent(b, view, 1)
                                                              : in_band(b, s, op->operands[1]);
    return ir_ternary(b, op->code, position, input, in_band(b, s, op->operands[2]));
}

/* A window ends where the band's loads do, so a clamp to it does just what the clamp to the whole
 * stream did. */
static Value *row_in_window(Builder *b, const Window *window, Value *stream, Value *row)
{
    const Op *clamp = defined_by(row, OP_CLAMP_INDEX);
    if (!clamp || clamp->operands[1] != ir_extent(b, stream, 1))
        return ir_sub(b, row, window->rows.first);
    Affine form = affine_of(clamp->operands[0]), origin = affine_of(window->rows.first);
    Value *shifted = add_affine(&form, &origin, -1)
                         ? emit_affine(b, &form)
                         : ir_sub(b, clamp->operands[0], window->rows.first);
    return ir_binary(b, OP_CLAMP_INDEX, shifted, ir_extent(b, window->stream, 1));
}

static bool redirect_access(Rewriter *r, Op *op)
{
    if (op->code != OP_LOAD && op->code != OP_STORE)
        return false;
    Restriction *s = r->context;
    Builder *b = r->b;
    Place place = rewritten_place(r, op);
    const Window *window = map_get(s->windows, place.stream);
    if (s->height && is_in_own_row(op)) {
        Value *view = own_rows(b, s, place.stream);
        place.at[1] = own_subscript(b, s, op->operands[ACCESS_Y], place.stream, view);
        place.stream = view;
    } else if (window) {
        place.at[1] = row_in_window(b, window, place.stream, place.at[1]);
        place.stream = window->stream;
    }
    if (op->code == OP_LOAD)
        replace(r, op->results[0], ir_load(b, place));
    else
        ir_store(b, place, rewritten(r, op->operands[ACCESS_VALUE]));
    return true;
}

Op *restrict_to_rows(Builder *b, const Op *operation, Band band, const Map *windows)
{
    Restriction s = {windows, band, .height = operation->operands[1]};
    Rewriter r = {.b = b, .hook = redirect_access, .context = &s};
    for (int i = 0; i < operation->region_count; i++)
        REGION_WALK (op, operation->regions[i])
            if (is_access(op) && is_in_own_row(op))
                own_rows(b, &s, op->operands[ACCESS_STREAM]);
    Value *const *whole = operation->operands;
    Values extents = VALUES(whole[0], band.count, whole[2], whole[3]), yields = {0};
    b->location = operation->location;
    ir_begin(b, operation->code, extents, &operation->as);
    for (int i = 0; i < operation->region_count; i++) {
        Values old = operation->regions[i]->arguments;
        Value **arguments = NEW_ARRAY(b->arena, Value *, old.count);
        if (i > 0)
            ir_next_region(b, yields);
        if (i != 1)
            ir_add_position(b, extents.items, arguments);
        for (int k = b->region->arguments.count; k < old.count; k++)
            arguments[k] = ir_add_argument(b, old.items[k]->type, 0);
        if (i != 1) {
            s.own_row = arguments[1];
            arguments[1] = ir_add(b, s.own_row, band.first);
        }
        yields = inline_region(&r, operation->regions[i], arguments);
    }
    return ir_end_draft(b, yields);
}

static MemoryType state_type(const Value *carried)
{
    return carried->type == IR_BOOL ? MEMORY_I32 : memory_type_of(carried->type);
}

Values new_walk_state(Builder *b, const Op *map, const Op *walk)
{
    Values state = {0};
    for (int i = 0; i < walk->result_count; i++)
        LIST_PUSH(b->arena, state,
                  ir_temporary(b, ir_i32(b, AXES), map->operands,
                               memory_size(state_type(walk->results[i]))));
    return state;
}

static Place place_in_state(Value *stream, const Value *carried, Value *const at[AXES])
{
    MemoryType type = state_type(carried);
    return (Place){stream, .at = {at[0], at[1], at[2], at[3]},
                   .access = {type, ROLE_OUTPUT, .element_size = memory_size(type)}};
}

Op *restrict_to_turns(Builder *b, const Op *map, const Op *walk, Band band, const Map *windows,
                      Values state)
{
    Restriction s = {.windows = windows};
    Rewriter r = {.b = b, .hook = redirect_access, .context = &s};
    Value *at[AXES];
    b->location = map->location;
    ir_begin(b, OP_MAP, (Values){map->operands, AXES, 0}, &map->as);
    ir_add_position(b, map->operands, at);
    replace_all(&r, map->regions[0]->arguments.items, at, AXES);
    for (Op *op = map->regions[0]->first; op != walk; op = op->next)
        rewrite_op(&r, op);

    Values carried = rewritten_all(&r, walk->operands + 1, walk->result_count);
    for (int i = 0; i < carried.count; i++) {
        Value *kept = ir_load(b, place_in_state(state.items[i], walk->results[i], at));
        kept = ir_from_number(b, kept, walk->results[i]->type);
        carried.items[i] = ir_select(b, ir_with(b, OP_EQ, band.first, 0), carried.items[i], kept);
    }
    b->location = walk->location;
    Op *loop = ir_begin_for(b, band.count, carried);
    Values arguments = rewritten_all(&r, loop->regions[0]->arguments.items, 1 + carried.count);
    arguments.items[0] = ir_add(b, loop_index(loop), band.first);
    Value **results = ir_end(b, inline_region(&r, walk->regions[0], arguments.items));
    replace_all(&r, walk->results, results, carried.count);
    for (int i = 0; i < carried.count; i++)
        ir_store(b, place_in_state(state.items[i], results[i], at), ir_as_number(b, results[i]));

    ir_begin_if(b, ir_eq(b, ir_add(b, band.first, band.count), walk->operands[0]));
    for (Op *op = walk->next; op; op = op->next)
        rewrite_op(&r, op);
    ir_end(b, NO_VALUES);
    return ir_end_draft(b, NO_VALUES);
}
