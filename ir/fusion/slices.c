/* The loop decides which streams get slots: those that it swaps, or both reads and writes. The span
 * then grows in both directions while it stays valid. What depends on shapes is left to the host.
 */
#include "ir/fusion/slices.h"
#include "ir/analysis/nest.h"
#include "ir/analysis/own_place.h"
#include "ir/fusion/fusion.h"
#include "ir/streams.h"

enum { MAX_OPS = 6000, MAX_SLOTS = 4, MAX_STREAMS = 16, MAX_NEIGHBOURS = 4, MAX_ELEMENT_SIZE = 32 };

typedef struct {
    Arena *arena;
    Span span;
    Map is_inside; /* the ops of the span's region that it includes */
    Values read, written, renamed;
    Values sized; /* the streams known to have the slots' element size */
    int size, maps;
    bool is_valid;
} Search;

Value *without_snapshot(Value *stream)
{
    return defined_by(stream, OP_SNAPSHOT) ? stream->op->operands[0] : stream;
}

static bool holds_op(const Search *s, const Op *op)
{
    while (op && op->parent != s->span.loop->parent)
        op = op->parent->owner;
    return op && map_get(&s->is_inside, op);
}

static bool is_inside(const Search *s, const Value *value)
{
    return !is_constant(value) && holds_op(s, value->op ? value->op : value->region->owner);
}

/* A snapshot that the span takes is the stream itself, or the span does not run. */
static Value *named(const Search *s, Value *stream)
{
    return is_inside(s, stream) ? without_snapshot(stream) : stream;
}

static void add(const Search *s, Values *streams, Value *stream)
{
    if (stream->type == IR_STREAM && !contains_value(*streams, named(s, stream)))
        LIST_PUSH(s->arena, *streams, named(s, stream));
}

static void add_all(const Search *s, Values *streams, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        add(s, streams, values[i]);
}

static void survey_map(Search *s, const Op *map)
{
    Variance variance = find_variance(s->arena, map);
    s->maps++;
    s->is_valid &= !map->result_count;
    REGION_WALK (op, map->regions[0]) {
        s->span.has_inner_loops |= is_loop(op);
        s->is_valid &= !is_loop(op) || !lies_in_product(&variance, op);
        if (is_access(op))
            add(s, op_has(op, EFFECT) ? &s->written : &s->read, op->operands[ACCESS_STREAM]);
    }
}

static bool can_run_on_device(const Search *s, const Op *op)
{
    switch (op->code) {
    case OP_RELEASE:
        return is_inside(s, op->operands[0]) && op->operands[0]->op &&
               !op->operands[0]->op->region_count;
    case OP_QUERY:
        return !is_inside(s, op->operands[0]) || op->as.query.fact == STREAM_EXTENT ||
               op->as.query.fact == STREAM_RANK;
    case OP_OVERLAPS: return false;
    case OP_SNAPSHOT:
    case OP_ITERATOR:
    case OP_TEMPORARY: return op->parent != s->span.loop->parent;
    case OP_IF:
    case OP_FOR:
    case OP_WHILE:
    case OP_CALL:
    case OP_MAP:
    case OP_COPY:
    case OP_REQUIRE: return true;
    default: return op_has(op, PURE) || is_table_use(op);
    }
}

static void survey_op(Search *s, const Op *op)
{
    s->size += op_cost(op) + (op->code == OP_MAP ? region_size(op->regions[0]) : 0);
    s->is_valid &= s->size <= MAX_OPS && can_run_on_device(s, op);
    if (!s->is_valid)
        return;
    if (op->code == OP_MAP) {
        survey_map(s, op);
    } else if (op->code == OP_COPY) {
        add(s, &s->written, op->operands[0]);
        add(s, &s->read, op->operands[1]);
    } else if (op->region_count || op->code == OP_SELECT) {
        add_all(s, &s->renamed, op->operands, op->operand_count);
        add_all(s, &s->renamed, op->results, op->result_count);
        for (int i = 0; i < op->region_count; i++) {
            const Region *region = op->regions[i];
            add_all(s, &s->renamed, region->arguments.items, region->arguments.count);
            add_all(s, &s->renamed, region->yields.items, region->yields.count);
            REGION_EACH (inner, region)
                survey_op(s, inner);
        }
    } else if (op->code == OP_QUERY && is_inside(s, op->operands[0])) {
        add(s, &s->read, op->operands[0]);
    }
}

static void give_slot(Search *s, Value *stream)
{
    Span *span = &s->span;
    if (map_get(&span->is_slotted, stream))
        return;
    map_set(s->arena, &span->is_slotted, stream, stream);
    if (!is_inside(s, stream))
        LIST_PUSH(s->arena, span->slots, (Slot){.stream = stream});
    else
        s->is_valid &= !stream->op || stream->op->region_count || stream->op->code == OP_SELECT;
    /* A slot is written back, which an input that the loop merely chooses must not be. */
    bool may_be_input =
        defined_by(stream_root(stream), OP_ARGUMENT) && !contains_value(s->written, stream);
    s->is_valid &= !may_be_input && !is_declared_stored(stream);
}

static void sort_streams(Search *s)
{
    Span *span = &s->span;
    LIST_EACH (stream, s->renamed)
        give_slot(s, *stream);
    LIST_EACH (stream, s->written)
        if (contains_value(s->read, *stream))
            give_slot(s, *stream);
    for (int writes = 0; writes < 2; writes++) {
        LIST_EACH (stream, writes ? s->written : s->read) {
            if (map_get(&span->is_slotted, *stream))
                continue;
            add(s, writes ? &span->written : &span->read, *stream);
            s->is_valid &= !is_inside(s, *stream);
        }
    }
    s->is_valid &= s->maps && span->slots.count && span->slots.count <= MAX_SLOTS &&
                   span->read.count + span->written.count <= MAX_STREAMS;
}

static void check_access(Search *s, const Op *map, const Op *op)
{
    Span *span = &s->span;
    Value *stream = named(s, op->operands[ACCESS_STREAM]);
    const Access *access = &op->as.access;
    if (map_get(&span->is_slotted, stream)) {
        if (!span->element_size) {
            span->element_size = access->element_size;
            span->type = access->type;
        }
        s->is_valid &= op->code != OP_ATOMIC && access->type == span->type &&
                       access->element_size == span->element_size;
        add(s, &s->sized, stream);
        span->has_scatters |= access->role == ROLE_SCATTER;
    } else {
        span->leaves_slots = true;
        if (!contains_value(span->written, stream))
            return;
    }
    for (int axis = span->axes; axis < AXES; axis++) {
        const Value *subscript = op->operands[ACCESS_X + axis];
        bool may_be_single = is_uniform(subscript) && map->operands[axis]->facts.low <= 1;
        if (!may_be_single && !may_be_own_place(subscript, axis))
            span->axes = axis + 1;
    }
}

static void share_size(Search *s, Value *x, Value *y)
{
    if (contains_value(s->sized, named(s, x)) || contains_value(s->sized, named(s, y)))
        add_all(s, &s->sized, (Value *[]){x, y}, 2);
}

/* A copy, a swap or a choice is between streams of one type. */
static void spread_sizes(Search *s, const Op *op)
{
    if (op->code == OP_COPY)
        share_size(s, op->operands[0], op->operands[1]);
    for (int i = 1; i <= 2 && op->code == OP_SELECT; i++)
        share_size(s, op->results[0], op->operands[i]);
    for (int i = 0; i < op->result_count && is_loop(op); i++) {
        share_size(s, op->results[i], op->operands[i + (op->code == OP_FOR)]);
        share_size(s, op->results[i], loop_carried(op, i));
    }
    for (int k = 0; k < op->region_count && op->code != OP_MAP; k++) {
        for (int i = 0; i < op->result_count; i++)
            share_size(s, op->results[i], op->regions[k]->yields.items[i]);
        REGION_EACH (inner, op->regions[k])
            spread_sizes(s, inner);
    }
}

/* A stream that is only copied or swapped may hold anything. */
static void check_sizes(Search *s)
{
    for (int known = 0; known < s->sized.count;) {
        known = s->sized.count;
        for (const Op *op = s->span.first; op != s->span.last->next; op = op->next)
            spread_sizes(s, op);
    }
    LIST_EACH (stream, s->renamed)
        s->is_valid &= contains_value(s->sized, *stream);
    LIST_EACH (slot, s->span.slots)
        s->is_valid &= contains_value(s->sized, slot->stream);
}

static void check_op(Search *s, const Op *op)
{
    if (op->code == OP_COPY)
        s->is_valid &= map_get(&s->span.is_slotted, named(s, op->operands[0])) ||
                       map_get(&s->span.is_slotted, named(s, op->operands[1]));
    for (int i = 0; i < op->region_count && op->code != OP_MAP; i++)
        REGION_EACH (inner, op->regions[i])
            check_op(s, inner);
    if (op->code == OP_MAP)
        REGION_WALK (inner, op->regions[0])
            if (is_access(inner))
                check_access(s, op, inner);
}

static bool needs_nothing_inside(const Search *s, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (is_inside(s, op->operands[i]))
            return false;
    return true;
}

static Search survey_span(Arena *arena, Op *first, Op *loop, Op *last)
{
    Search s = {arena, {first, loop, last, .axes = 1}, .is_valid = true};
    Span *span = &s.span;
    SPAN_EACH(op, span)
    {
        if (describes_streams(op) && needs_nothing_inside(&s, op)) {
            map_set(arena, &span->goes_ahead, op, op);
            continue;
        }
        map_set(arena, &s.is_inside, op, op);
        survey_op(&s, op);
    }
    if (s.is_valid)
        sort_streams(&s);
    SPAN_EACH(op, span)
    if (s.is_valid && map_get(&s.is_inside, op))
        check_op(&s, op);
    if (s.is_valid)
        check_sizes(&s);
    s.is_valid &= span->axes <= 2 && span->element_size && span->element_size <= MAX_ELEMENT_SIZE &&
                  memory_size(span->type) >= 4;
    return s;
}

static bool uses_slot(const Search *s, const Op *op)
{
    Values used = used_streams(s->arena, op);
    LIST_EACH (stream, used)
        if (map_get(&s->span.is_slotted, *stream))
            return op->code == OP_MAP || op->code == OP_COPY;
    return false;
}

/* Takes the longer span if it needs no more of the chip. */
static bool grow(Search *s, Op *first, Op *last)
{
    Search longer = survey_span(s->arena, first, s->span.loop, last);
    bool is_better = longer.is_valid && longer.span.axes == s->span.axes &&
                     longer.span.slots.count == s->span.slots.count;
    *s = is_better ? longer : *s;
    return is_better;
}

/* `earlier` has the ops that come before the loop, back to the last span. */
static void add_neighbours(Search *s, Op *const *earlier, int count)
{
    for (int taken = 0; count > 0 && taken < MAX_NEIGHBOURS; count--) {
        Op *op = earlier[count - 1];
        if (describes_streams(op))
            continue;
        if (!uses_slot(s, op) || !grow(s, op, s->span.last))
            break;
        taken++;
    }
    int taken = 0;
    for (Op *op = s->span.last->next; op && taken < MAX_NEIGHBOURS; op = op->next) {
        if (describes_streams(op))
            continue;
        if (!uses_slot(s, op) || !grow(s, s->span.first, op))
            break;
        taken++;
    }
}

static bool is_overwritten_first(const Search *s, Value *stream)
{
    SPAN_EACH(op, &s->span)
    {
        if (!map_get(&s->is_inside, op) || !contains_value(used_streams(s->arena, op), stream))
            continue;
        if (op->code == OP_COPY)
            return op->operands[1] != stream;
        return op->code == OP_MAP && contains_value(overwritten_streams(s->arena, op), stream);
    }
    return false;
}

static void find_lives(Search *s, const Map *uses)
{
    Span *span = &s->span;
    bool all_are_needed = true;
    LIST_EACH (slot, span->slots) {
        const Uses *own = map_get(uses, slot->stream);
        slot->is_fresh = defined_by(slot->stream, OP_TEMPORARY) &&
                         slot->stream->region == span->loop->parent && holds_op(s, own->first);
        slot->is_overwritten = is_overwritten_first(s, slot->stream);
        slot->is_needed = !slot->is_fresh || !holds_op(s, own->last);
        SPAN_EACH(op, span)
        slot->is_needed |= op_has(op, VIEW) && op->operands[0] == slot->stream;
        all_are_needed &= slot->is_needed;
    }
    SPAN_EACH(op, span)
    {
        for (int i = 0; i < op->result_count && !all_are_needed; i++) {
            const Uses *own = map_get(uses, op->results[i]);
            if (own && map_get(&s->is_inside, op) &&
                !(holds_op(s, own->first) && holds_op(s, own->last)))
                LIST_PUSH(s->arena, span->results, op->results[i]);
        }
    }
}

static void search_region(Arena *arena, const Region *region, const Map *uses, Map *spans)
{
    LIST(Op *) earlier = {0};
    for (Op *op = region->first; op; op = op->next) {
        Search s = is_loop(op) ? survey_span(arena, op, op, op) : (Search){0};
        if (!s.is_valid) {
            LIST_PUSH(arena, earlier, op);
            for (int i = 0; i < op->region_count && !is_stream_operation(op); i++)
                search_region(arena, op->regions[i], uses, spans);
            continue;
        }
        add_neighbours(&s, earlier.items, earlier.count);
        find_lives(&s, uses);
        map_set(arena, spans, s.span.first, arena_copy(arena, &s.span, sizeof s.span));
        earlier.count = 0;
        op = s.span.last;
    }
}

Map find_spans(Arena *arena, const Function *function, const Map *uses)
{
    Map spans = {0};
    search_region(arena, function->body, uses, &spans);
    return spans;
}
