#include "ir/fusion/stencils.h"
#include "ir/analysis/affine.h"
#include "ir/analysis/variance.h"
#include "ir/fusion/fusion.h"
#include "ir/streams.h"

#include <stdlib.h>

enum {
    MAX_STEPS = 24,
    MAX_STREAMS = 32,
    MAX_HALO = 16,
    MAX_NARROW_HALO = 6, /* along x, with fewer cells */
    MAX_VOLUME_HALO = 3,
    MAX_STEP_OPS = 200, /* a larger stencil is not bound by memory */
    MAX_OPS = 800,
    MAX_WINDOW_WORDS = 144, /* that a GPU thread holds from one row to the next */
    MAX_TURNS = 12,
    MAX_OWN_SOURCES = 5,
    MAX_BYSTANDERS = 4,
};

/* What one map needs of the streams that are kept. */
typedef struct {
    int ops, places, words, radius[3];
    int shifted_words; /* `words`, less those of streams that it reads only at its position */
    int inner_ops;     /* those that run away from the edges */
    bool is_near;
} Needs;

typedef struct {
    Arena *arena;
    StencilChain chain;
    Values loaded; /* from memory */
    LIST(Needs) needs;
    int ops, words, halo[3];
    bool is_loop;
    Map halos; /* of a straight chain: by written stream, the three behind it */
} Search;

bool is_periodic(const Value *subscript, int axis, int64_t *shift)
{
    const Op *op = subscript->op;
    if (!op || (op->code != OP_REM && op->code != OP_UREM) || !is_uniform(op->operands[1]))
        return false;
    Affine form = affine_of(op->operands[0]), period = affine_of(op->operands[1]), rest = form;
    bool adds_period = form.count > 1;
    if (adds_period && !add_affine(&rest, &period, -1))
        return false;
    *shift = rest.constant;
    return rest.count == 1 && rest.items[0].variable && rest.items[0].scale == 1 &&
           position_axis(rest.items[0].variable) == axis && !rest.items[0].factors[0] &&
           (adds_period || *shift >= 0) && llabs(*shift) <= MARCH_RADIUS;
}

/* How far `subscript` strays from the position on `axis`; more than MARCH_RADIUS if unknown. */
static int64_t radius_of(Value *subscript, int axis)
{
    Affine form = course_of(subscript);
    int64_t shift;
    if (form.count == 1 && !form.constant && form.items[0].variable &&
        is_periodic(form.items[0].variable, axis, &shift))
        return llabs(shift);
    int64_t low = form.constant, high = form.constant;
    bool follows = false;
    LIST_EACH (term, form) {
        if (!term->variable || term->factors[0])
            return INT32_MAX;
        if (position_axis(term->variable) == axis && term->scale == 1) {
            follows = true;
            continue;
        }
        if (!loop_counted_by(term->variable) || llabs(term->scale) > MARCH_RADIUS)
            return INT32_MAX;
        *(term->scale < 0 ? &low : &high) += term->scale * term->variable->facts.high;
    }
    if (!follows && (axis == 0 || low || high))
        return INT32_MAX;
    return -low > high ? -low : high;
}

/* How often an element runs `op`, up to a number that is too often. */
static int runs_of(const Op *op, const Op *map)
{
    int64_t runs = 1;
    for (op = op->parent->owner; op != map && runs <= MAX_STEP_OPS; op = op->parent->owner)
        if (op->code == OP_FOR)
            runs *= is_constant(op->operands[0]) ? (uint32_t)op->operands[0]->facts.low : INT32_MAX;
    return runs <= MAX_STEP_OPS ? (int)runs : MAX_STEP_OPS + 1;
}

static bool needs_an_edge(const Value *condition)
{
    const Op *both = defined_by(condition, OP_AND), *negation = defined_by(condition, OP_NOT);
    return both ? needs_an_edge(both->operands[0]) || needs_an_edge(both->operands[1])
                : negation && defined_by(negation->operands[0], OP_IN_RANGE);
}

/* Whether it runs only where a subscript is out of range. */
static bool is_for_edges(const Op *op, const Op *map)
{
    for (const Region *in = op->parent; in->owner != map; in = in->owner->parent)
        if (in->owner->code == OP_IF && in == in->owner->regions[0] &&
            needs_an_edge(in->owner->operands[0]))
            return true;
    return false;
}

/* Of an element of the load's stream, which it adds to `seen`; 0 if it was there. */
static int words_if_new(Arena *arena, Values *seen, const Op *load)
{
    if (contains_value(*seen, load->operands[ACCESS_STREAM]))
        return 0;
    LIST_PUSH(arena, *seen, load->operands[ACCESS_STREAM]);
    int size = memory_size(load->as.access.type);
    return (load->as.access.element_size + size - 1) / (size < 4 ? size : 4);
}

static Needs needs_of(Arena *arena, const Op *map, Values kept, const StencilChain *chain)
{
    int along = chain->along;
    Needs needs = {.is_near = true};
    bool has_diagonals = false;
    Values seen = {0}, shifted = {0};
    REGION_WALK (op, map->regions[0]) {
        int ops = op_has(op, STRETCHES) ? 0 : runs_of(op, map) * op_cost(op);
        needs.ops += ops;
        needs.inner_ops += is_for_edges(op, map) ? 0 : ops;
        if (op->code != OP_LOAD || !contains_value(kept, op->operands[ACCESS_STREAM]))
            continue;
        needs.places += op->as.access.offset ? 0 : runs_of(op, map);
        needs.words += words_if_new(arena, &seen, op);
        needs.is_near &= is_integer_constant(op->operands[ACCESS_OFFSET], 0);
        int shifts = 0;
        for (int axis = 0; axis < AXES; axis++) {
            int64_t radius = radius_of(op->operands[ACCESS_X + axis], axis);
            needs.is_near &= radius <= (axis <= along ? MARCH_RADIUS : 0);
            has_diagonals |= radius && shifts++;
            if (needs.is_near && axis <= along && radius > needs.radius[axis])
                needs.radius[axis] = (int)radius;
        }
        needs.shifted_words += shifts ? words_if_new(arena, &shifted, op) : 0;
    }
    int cells = 2 * needs.radius[along];
    for (int axis = 0; axis < along; axis++)
        cells *= chain->cells + (along == 1 || has_diagonals ? 2 * needs.radius[axis] : 0);
    needs.words *= cells;
    needs.shifted_words *= cells;
    return needs;
}

static bool is_shifted(Needs needs)
{
    return needs.radius[0] || needs.radius[1] || needs.radius[2];
}

/* Whether it sets all of its outputs and does nothing else, so that it may run twice or never. */
static bool is_plain_map(Arena *arena, const Op *map)
{
    if (map->code != OP_MAP || map->result_count || map->as.operation.is_minor ||
        region_size(map->regions[0]) > MAX_OPS)
        return false;
    Values outputs = overwritten_streams(arena, map);
    REGION_WALK (op, map->regions[0]) {
        bool is_plain = op->code == OP_STORE  ? contains_value(outputs, op->operands[ACCESS_STREAM])
                        : op->code == OP_LOAD ? op->as.access.role != ROLE_OUTPUT
                                              : op_has(op, PURE) || op->code == OP_IF ||
                                                    op->code == OP_FOR || is_table_use(op);
        if (!is_plain)
            return false;
    }
    return outputs.count > 0;
}

static void add_new(Arena *arena, Values *all, Values more)
{
    LIST_EACH (value, more)
        if (!contains_value(*all, *value))
            LIST_PUSH(arena, *all, *value);
}

static bool fits(const Search *s, int copies)
{
    for (int axis = 0; axis <= s->chain.along; axis++)
        if (copies * s->halo[axis] > (s->chain.along == 1 ? MAX_HALO : MAX_VOLUME_HALO))
            return false;
    if (s->chain.cells < MARCH_CELLS && s->halo[0] > MAX_NARROW_HALO)
        return false;
    return copies * s->ops * s->chain.along <= MAX_OPS && copies * s->words <= MAX_WINDOW_WORDS &&
           s->chain.steps.count <= MAX_STEPS && s->loaded.count <= MAX_STREAMS;
}

static bool has_halo(const Search *s)
{
    return s->halo[s->chain.along] || (s->chain.along == 1 && s->halo[0]);
}

/* In a straight chain, stencils side by side share a halo. */
static void widen_halo(Search *s, const Op *map, Needs needs)
{
    Values read = loaded_streams(s->arena, map), written = written_streams(s->arena, map);
    int *halo = NEW_ARRAY(s->arena, int, 3);
    for (int axis = 0; axis <= s->chain.along; axis++) {
        halo[axis] = s->is_loop ? s->halo[axis] : 0;
        LIST_EACH (stream, read) {
            const int *behind = map_get(&s->halos, *stream);
            halo[axis] = behind && behind[axis] > halo[axis] ? behind[axis] : halo[axis];
        }
        halo[axis] += needs.radius[axis];
        s->halo[axis] = halo[axis] > s->halo[axis] ? halo[axis] : s->halo[axis];
    }
    LIST_EACH (stream, written)
        map_set(s->arena, &s->halos, *stream, halo);
}

/* Adds a step. If it returns false, the search is over. */
static bool take_step(Search *s, Op *step)
{
    Arena *arena = s->arena;
    Values kept = {0};
    add_new(arena, &kept, s->chain.sources);
    add_new(arena, &kept, s->chain.written);
    if (step->code == OP_MAP) {
        Needs needs = needs_of(arena, step, kept, &s->chain);
        if (!needs.is_near || needs.inner_ops > MAX_STEP_OPS)
            return false;
        LIST_PUSH(arena, s->needs, needs);
        s->ops += needs.inner_ops;
        /* A loop's turns lag one another, so it holds rows of all that it reads. */
        s->words += s->is_loop || s->chain.along > 1 ? needs.words : needs.shifted_words;
        widen_halo(s, step, needs);
    }
    Values read = loaded_streams(arena, step);
    LIST_EACH (stream, read) {
        if (!contains_value(s->chain.written, *stream))
            add_new(arena, &s->loaded, VALUES(*stream));
        else if (is_declared_stored(*stream))
            return false;
    }
    add_new(arena, &s->chain.written, written_streams(arena, step));
    LIST_PUSH(arena, s->chain.steps, step);
    return fits(s, 1);
}

/* Substitution works back from the last map, until recomputing costs too much. */
static int launches_left(const Search *s)
{
    int launches = 0, places = 0;
    for (int i = s->needs.count - 1; i >= 0; i--) {
        Needs needs = s->needs.items[i];
        if (!places || places * needs.ops > MAX_RECOMPUTED) {
            launches++;
            places = 1;
        }
        places *= is_shifted(needs) ? needs.places : 1;
    }
    return launches;
}

static bool is_within(const Op *op, const StencilChain *chain)
{
    for (; op; op = op->parent->owner)
        LIST_EACH (step, chain->steps)
            if (op == *step)
                return true;
    return false;
}

/* Whether nothing reads what the chain leaves in `stream`. */
static bool dies_with_chain(const Search *s, const Map *all_uses, Value *stream)
{
    const Uses *uses = map_get(all_uses, stream);
    const Op *last = s->chain.steps.items[s->chain.steps.count - 1];
    if (!defined_by(stream, OP_TEMPORARY) || is_declared_stored(stream) || uses->has_other_names)
        return false;
    if (is_within(uses->last, &s->chain))
        return stream->region == last->parent ||
               (is_within(uses->first, &s->chain) && !contains_value(s->loaded, stream));
    int patience = MAX_OPS;
    for (const Op *op = last->next; op && patience--; op = op->next)
        if (contains_value(used_streams(s->arena, op), stream))
            return op->code == OP_MAP && contains_value(overwritten_streams(s->arena, op), stream);
    return false;
}

static bool can_end(const Search *s, const Map *uses, Values sinks)
{
    LIST_EACH (stream, s->chain.written)
        if (contains_value(s->loaded, *stream) ||
            !(contains_value(sinks, *stream) || dies_with_chain(s, uses, *stream)))
            return false;
    return true;
}

static bool has_outer_temporaries(const Search *s)
{
    Values outer = {0};
    add_new(s->arena, &outer, s->loaded);
    add_new(s->arena, &outer, s->chain.sinks);
    LIST_EACH (stream, outer)
        if (defined_by(*stream, OP_TEMPORARY))
            return true;
    return false;
}

static bool shares_a_stream(const Search *s, const Op *map)
{
    Values read = loaded_streams(s->arena, map);
    return any_alias(read, s->chain.written) || any_alias(read, s->chain.sources);
}

static bool has_extents_of(const Op *map, const Op *model)
{
    return map->operands[0] == model->operands[0] && map->operands[1] == model->operands[1];
}

static bool are_temporaries(Values streams)
{
    LIST_EACH (stream, streams)
        if (!defined_by(*stream, OP_TEMPORARY))
            return false;
    return true;
}

/* Whether it may run before the steps so far. Parameters could overlap under other names. */
static bool is_bystander(const Search *s, const Op *op)
{
    if (op->code != OP_READ && !is_stream_operation(op))
        return false;
    Values written = written_streams(s->arena, op);
    return are_temporaries(written) && are_temporaries(s->chain.written) &&
           !any_alias(used_streams(s->arena, op), s->chain.written) &&
           !any_alias(written, s->loaded);
}

static bool is_at_position(const Op *map, const Op *load)
{
    Value *const *position = map->regions[0]->arguments.items;
    return load->operands[ACCESS_X] == position[0] && load->operands[ACCESS_Y] == position[1] &&
           is_own_element(map, load);
}

/* A source's rows are asked for early, and shared. It must have the chain's extents, as a stream is
 * likely to if a map reads it with no edge rule, or begins with a stencil on it. */
static void add_sources(Search *s, const Op *map, bool is_a_beginning)
{
    Values seen = {0};
    REGION_WALK (op, map->regions[0]) {
        Value *stream = op->code == OP_LOAD ? op->operands[ACCESS_STREAM] : NULL;
        if (!stream || contains_value(s->loaded, stream) ||
            contains_value(s->chain.written, stream))
            continue;
        int words = words_if_new(s->arena, &seen, op);
        Needs needs = words ? needs_of(s->arena, map, VALUES(stream), &s->chain) : (Needs){0};
        if (!needs.is_near)
            continue;
        bool is_own = !is_shifted(needs) && s->chain.along == 1 && is_at_position(map, op) &&
                      op->as.access.type == MEMORY_F32 && op->as.access.role != ROLE_ITERATOR &&
                      s->chain.sources.count < MAX_OWN_SOURCES;
        if (is_own || (is_a_beginning && is_shifted(needs)))
            LIST_PUSH(s->arena, s->chain.sources, stream);
        s->words += is_own ? (s->halo[1] + 1) * words * s->chain.cells : 0;
    }
}

static StencilChain find_chain_along(Arena *arena, const Map *uses, Op *first, int along, int cells,
                                     bool *is_cramped)
{
    Search s = {arena, .chain = {.along = along, .cells = cells}};
    StencilChain found = {0};
    if (!is_plain_map(arena, first))
        return found;
    for (Op *op = first; op; op = op->next) {
        if (op->code == OP_RELEASE || describes_streams(op))
            continue;
        bool is_plain = is_plain_map(arena, op), is_joined = is_plain && shares_a_stream(&s, op);
        if (!is_joined && !(is_plain && has_extents_of(op, first))) {
            if (s.chain.bystanders.count == MAX_BYSTANDERS || !is_bystander(&s, op))
                break;
            LIST_PUSH(arena, s.chain.bystanders, op);
            continue;
        }
        add_sources(&s, op, !is_joined);
        if (!take_step(&s, op))
            break;
        s.chain.sinks = written_streams(arena, op);
        s.chain.launches = launches_left(&s);
        s.chain.may_fuse_further = has_outer_temporaries(&s);
        if (s.chain.launches > 1 && has_halo(&s) && can_end(&s, uses, s.chain.sinks))
            found = s.chain;
    }
    *is_cramped = s.words > MAX_WINDOW_WORDS;
    return found;
}

StencilChain find_stencil_chain(Arena *arena, const Map *uses, Op *first)
{
    bool is_cramped = false;
    StencilChain chain = find_chain_along(arena, uses, first, 1, MARCH_CELLS, &is_cramped);
    if (is_cramped) {
        StencilChain narrow = find_chain_along(arena, uses, first, 1, FEWER_CELLS, &is_cramped);
        chain = narrow.steps.count > chain.steps.count ? narrow : chain;
    }
    return chain.steps.count ? chain
                             : find_chain_along(arena, uses, first, 2, MARCH_CELLS, &is_cramped);
}

/* The name that what a turn finds in `stream` had at the end of the turn before. */
static Value *name_before(const Op *loop, Value *stream)
{
    for (int i = 0; i < loop->result_count; i++)
        if (stream == loop_carried(loop, i))
            return loop->regions[0]->yields.items[i];
    return stream;
}

/* Whether turns differ only in that pairs of streams have changed names. */
static bool has_like_turns(const Op *loop)
{
    for (int i = 0; i < loop->result_count; i++) {
        Value *own = loop_carried(loop, i), *other = name_before(loop, own);
        if (own->type != IR_STREAM || name_before(loop, other) != own ||
            is_declared_stored(loop->operands[1 + i]))
            return false;
    }
    REGION_WALK (op, loop->regions[0]) {
        Values operands = {op->operands, op->operand_count, 0};
        if (contains_value(operands, loop_index(loop)))
            return false;
        for (int i = 0; i < loop->result_count && !describes_streams(op); i++)
            if (contains_value(operands, loop->operands[1 + i]))
                return false;
        for (int i = 0; i < op->region_count; i++)
            if (contains_value(op->regions[i]->yields, loop_index(loop)))
                return false;
    }
    return true;
}

/* 0 if no step says. */
static int element_size_in(const Op *loop, const Value *stream)
{
    REGION_WALK (op, loop->regions[0])
        if (is_access(op) && op->operands[ACCESS_STREAM] == stream)
            return op->as.access.element_size;
    return 0;
}

static bool pair_sources(Arena *arena, const Op *loop, StencilChain *chain)
{
    LIST_EACH (source, chain->sources) {
        Value *sink = name_before(loop, *source), *spare = NULL;
        int size = element_size_in(loop, *source);
        LIST_EACH (stream, chain->written)
            if (!contains_value(chain->sources, *stream) &&
                !contains_value(chain->spares, *stream) && element_size_in(loop, *stream) == size &&
                (!spare || *stream == sink))
                spare = *stream;
        if (!size || !spare || !contains_value(chain->written, sink) ||
            (defined_by(*source, OP_TEMPORARY) && (*source)->region == loop->regions[0]))
            return false;
        LIST_PUSH(arena, chain->sinks, sink);
        LIST_PUSH(arena, chain->spares, spare);
    }
    for (int i = 0; i < loop->result_count; i++)
        if (!contains_value(chain->sources, loop_carried(loop, i)) &&
            !contains_value(chain->written, loop_carried(loop, i)))
            return false;
    return chain->sources.count > 0;
}

static bool take_turn(Search *s, const Op *loop)
{
    Values changing = written_streams(s->arena, loop);
    for (int i = 0; i < loop->result_count; i++)
        add_new(s->arena, &changing, VALUES(loop_carried(loop, i)));
    REGION_EACH (op, loop->regions[0]) {
        if (op->code == OP_RELEASE ? op->operands[0]->op && op->operands[0]->region == op->parent
                                   : describes_streams(op) && !op_has(op, VIEW))
            continue;
        if (op->code == OP_COPY ? !contains_value(changing, op->operands[1])
                                : !is_plain_map(s->arena, op))
            return false;
        Values read =
            op->code == OP_COPY ? (Values){op->operands + 1, 1, 0} : loaded_streams(s->arena, op);
        LIST_EACH (stream, read)
            if (contains_value(changing, *stream) && !contains_value(s->chain.written, *stream))
                add_new(s->arena, &s->chain.sources, VALUES(*stream));
        if (!take_step(s, op))
            return false;
    }
    LIST_EACH (stream, changing)
        if (is_declared_stored(*stream))
            return false;
    return true;
}

/* Whether nothing after the loop can reach, by any name, a stream that its turns write. */
static bool dies_with_loop(Arena *arena, const Map *all_uses, const Op *loop, Value *stream)
{
    for (int i = 0; i < loop->result_count; i++) {
        if (stream != loop_carried(loop, i))
            continue;
        if (map_get(all_uses, loop->results[i]))
            return false;
        stream = loop->operands[1 + i];
    }
    if (!defined_by(stream, OP_TEMPORARY) || stream->region != loop->parent)
        return defined_by(stream, OP_TEMPORARY) && stream->region == loop->regions[0];
    const Op *last = ((const Uses *)map_get(all_uses, stream))->last;
    if (last != loop && !region_contains(loop->regions[0], last->parent))
        return false;
    for (const Op *op = stream->op->next; op != loop; op = op->next)
        if (op->code != OP_MAP && op->code != OP_COPY &&
            contains_value(used_streams(arena, op), stream))
            return false;
    return true;
}

static StencilChain find_loop_along(Arena *arena, const Map *uses, const Op *loop, int along)
{
    Search s = {arena, .chain = {.along = along, .cells = MARCH_CELLS}, .is_loop = true};
    if (loop->code != OP_FOR || region_size(loop->regions[0]) > 2 * MAX_OPS ||
        !has_like_turns(loop) || !take_turn(&s, loop) || !pair_sources(arena, loop, &s.chain) ||
        !has_halo(&s) || !fits(&s, 2))
        return (StencilChain){0};
    LIST_EACH (stream, s.chain.written)
        s.chain.leaves_more |= !contains_value(s.chain.sources, *stream) &&
                               !dies_with_loop(arena, uses, loop, *stream);
    s.chain.swaps = loop->result_count > 0;
    for (s.chain.most_turns = MAX_TURNS; !fits(&s, s.chain.most_turns);)
        s.chain.most_turns--;
    return s.chain;
}

StencilChain find_stencil_loop(Arena *arena, const Map *uses, const Op *loop)
{
    StencilChain flat = find_loop_along(arena, uses, loop, 1);
    return flat.steps.count ? flat : find_loop_along(arena, uses, loop, 2);
}
