#include "ir/transform/channels.h"
#include "ir/analysis/variance.h"
#include "ir/streams.h"

enum { MOST_OPS = 250, FEWEST_PIXELS = 16, MOST_CHANNELS = 4, LARGEST_SCALAR = 4 };

static const Value *channel_of(const Op *access)
{
    const Value *subscript = access->operands[ACCESS_X];
    while (subscript->op && op_has(subscript->op, EDGE_RULE | STRETCHES))
        subscript = subscript->op->operands[0];
    return subscript;
}

static bool holds_scalars(const Op *access)
{
    const Access *as = &access->as.access;
    return as->element_size == memory_size(as->type) && as->element_size <= LARGEST_SCALAR &&
           as->role != ROLE_SCATTER && as->role != ROLE_ITERATOR && access->code != OP_READ;
}

static void add_stream(Arena *arena, Channels *channels, const Op *access)
{
    if (!contains_value(channels->streams, access->operands[ACCESS_STREAM]))
        LIST_PUSH(arena, channels->streams, access->operands[ACCESS_STREAM]);
}

/* Loads that do not move with the pixel are of a number for each channel, or of weights. */
static Channels find_along_x(Arena *arena, const Op *map, const Variance *variance)
{
    Channels channels = {.fewest = 3, .most = MOST_CHANNELS, .is_along_x = true};
    bool has_volume = false;
    REGION_WALK (op, map->regions[0]) {
        bool follows_pixels =
            is_access(op) && (varies(variance, op->operands[ACCESS_Y]) & VARIES_Y);
        if (!is_access(op) || (op->code == OP_LOAD && !follows_pixels))
            continue;
        if (!follows_pixels || !holds_scalars(op) ||
            (op->code == OP_STORE && op->parent != map->regions[0]) ||
            (position_axis(channel_of(op)) != 0 && !is_constant(channel_of(op))))
            return (Channels){0};
        add_stream(arena, &channels, op);
        has_volume |= op->as.access.role == ROLE_MEMORY &&
                      (varies(variance, op->operands[ACCESS_Z]) & VARIES_Z);
    }
    Facts width = map->operands[0]->facts;
    return has_volume && width.low <= channels.most && width.high >= channels.fewest
               ? channels
               : (Channels){0};
}

/* One more than the last channel that is read, if all are named by constants; else 0. */
static int count_named(const Op *map, const Value *stream)
{
    int count = 0;
    REGION_WALK (op, map->regions[0]) {
        if (!is_access(op) || op->operands[ACCESS_STREAM] != stream)
            continue;
        const Value *channel = channel_of(op);
        if (!holds_scalars(op) || !is_constant(channel) ||
            (uint64_t)channel->facts.low >= MOST_CHANNELS || is_in_loop(op))
            return 0;
        count = channel->facts.low < count ? count : (int)channel->facts.low + 1;
    }
    return count;
}

Channels find_channels(Arena *arena, const Op *map)
{
    if (region_size(map->regions[0]) > MOST_OPS)
        return (Channels){0};
    Variance variance = find_variance(arena, map);
    Channels channels = find_along_x(arena, map, &variance);
    REGION_WALK (op, map->regions[0]) {
        if (channels.is_along_x || op->code != OP_LOAD || op->as.access.role != ROLE_MEMORY ||
            !(varies(&variance, op->operands[ACCESS_Y]) & VARIES_X))
            continue;
        int count = count_named(map, op->operands[ACCESS_STREAM]);
        if (count < 2 || (channels.most && count != channels.most))
            continue;
        channels.fewest = channels.most = count;
        add_stream(arena, &channels, op);
    }
    return channels;
}

Value *has_channels(Builder *b, const Op *map, const Channels *channels, int count)
{
    Value *holds = ir_le(b, ir_i32(b, FEWEST_PIXELS), map->operands[channels->is_along_x]);
    if (channels->is_along_x)
        also(b, &holds, ir_with(b, OP_EQ, map->operands[0], count));
    REGION_WALK (op, map->regions[0]) {
        if (!is_access(op) || !contains_value(channels->streams, op->operands[ACCESS_STREAM]))
            continue;
        Value *stream = op->operands[ACCESS_STREAM];
        int64_t size = op->as.access.element_size;
        also(b, &holds, ir_not(b, ir_query(b, stream, STREAM_IS_ITERATOR, 0)));
        also(b, &holds, ir_with(b, OP_EQ, ir_extent(b, stream, 0), count));
        also(b, &holds, ir_with(b, OP_EQ, ir_query(b, stream, STREAM_STRIDE, 0), size));
        also(b, &holds, ir_with(b, OP_EQ, ir_query(b, stream, STREAM_STRIDE, 1), size * count));
    }
    return holds;
}

typedef struct {
    Place place;
    Value *value;
} Waiting;

typedef struct {
    int count;
    Map views;
    LIST(Waiting) stores; /* so that a pixel is written whole */
} Folder;

/* What the host worked out from the rows' length must be worked out again, to become a constant. */
static Value *refolded(Rewriter *r, Value *value)
{
    const Op *op = value->op;
    if (!op || !is_uniform(value) || !(op_has(op, EDGE_RULE) || op->code == OP_AND))
        return rewritten(r, value);
    Value *first = refolded(r, op->operands[0]);
    return ir_binary(r->b, op->code, first, refolded(r, op->operands[1]));
}

static bool use_vectors(Rewriter *r, Op *op)
{
    Folder *f = r->context;
    Builder *b = r->b;
    Value *view = is_access(op) ? map_get(&f->views, op->operands[ACCESS_STREAM]) : NULL;
    if (!view)
        return false;
    Place place = rewritten_place(r, op);
    Value *channel = refolded(r, op->operands[ACCESS_X]);
    int size = place.access.element_size;
    if (is_constant(channel)) /* which is in range unless the guard is false */
        place.access.offset = (int)((uint64_t)channel->facts.low % (unsigned)f->count) * size;
    else
        place.offset = ir_with(b, OP_MUL, channel, size);
    place.stream = view;
    place.guard = refolded(r, op->operands[ACCESS_GUARD]);
    place.access.element_size *= f->count;
    for (int axis = 0; axis < AXES; axis++)
        place.at[axis] = axis + 1 < AXES ? place.at[axis + 1] : ir_i32(b, 0);
    if (op->code == OP_STORE)
        LIST_PUSH(b->arena, f->stores, (Waiting){place, rewritten(r, op->operands[ACCESS_VALUE])});
    else
        replace(r, op->results[0], ir_load(b, place));
    return true;
}

Op *fold_channels(Builder *b, const Op *map, const Channels *channels, int count)
{
    Folder f = {.count = count};
    Rewriter shapes = {.b = b};
    Value *numbers[AXES + 1], *position[AXES];
    for (int i = 0; i <= AXES; i++)
        numbers[i] = ir_i32(b, i);
    LIST_EACH (stream, channels->streams) {
        Values turn =
            VALUES(*stream, numbers[AXES], numbers[1], numbers[2], numbers[3], numbers[0]);
        Value *view = ir_op(b, OP_TRANSPOSE, IR_STREAM, turn, NULL);
        map_set(b->arena, &f.views, *stream, ir_name(view, (*stream)->name));
        replace(&shapes, ir_extent(b, *stream, 0), numbers[count]);
    }
    Value *const *old = map->operands;
    Values extents = channels->is_along_x ? VALUES(old[1], old[2], old[3], numbers[1])
                                          : VALUES(old[0], old[1], old[2], old[3]);
    if (channels->is_along_x)
        replace(&shapes, old[0], numbers[count]);
    b->location = map->location;
    ir_begin(b, OP_MAP, extents, &map->as);
    ir_add_position(b, extents.items, position);
    for (int i = 0; i < (channels->is_along_x ? count : 1); i++) {
        Rewriter r = {.b = b, .hook = use_vectors, .context = &f, .outer = &shapes};
        Value *of_channel[] = {numbers[i], position[0], position[1], position[2]};
        inline_region(&r, map->regions[0], channels->is_along_x ? of_channel : position);
    }
    LIST_EACH (store, f.stores)
        ir_store(b, store->place, store->value);
    Op *draft = ir_end_draft(b, NO_VALUES);
    prune_draft(draft);
    return draft;
}
