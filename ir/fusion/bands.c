#include "ir/fusion/bands.h"
#include "ir/analysis/affine.h"
#include "ir/analysis/nest.h"
#include "ir/fusion/fusion.h"
#include "ir/streams.h"

enum { MAX_MEMBERS = 12, MAX_OPS = 3000, MAX_CARRIED = 8, MAX_DEPTH = 12 };

static bool has_effect(const Op *op)
{
    return op->code == OP_READ || op->code == OP_SET || op_has(op, EFFECT);
}

const Op *find_walk(const Op *map)
{
    const Op *walk = NULL;
    REGION_WALK (op, map->regions[0]) {
        if (is_loop(op) && walk)
            return NULL;
        walk = is_loop(op) ? op : walk;
        /* What comes before the loop runs again for each band. */
        if ((!walk && has_effect(op)) || (op->code == OP_ARRAY && !is_table_use(op)))
            return NULL;
    }
    bool suits = map->code == OP_MAP && walk && walk->code == OP_FOR &&
                 walk->parent == map->regions[0] && is_uniform(walk->operands[0]) &&
                 walk->result_count <= MAX_CARRIED;
    return suits ? walk : NULL;
}

/* Whether it does nothing but set each element of its outputs, so that rows may be done twice. */
static bool only_sets_outputs(Arena *arena, const Op *operation)
{
    if (overwritten_streams(arena, operation).count != written_streams(arena, operation).count)
        return false;
    for (int i = 0; i < operation->region_count; i++)
        REGION_WALK (op, operation->regions[i])
            if (op->code != OP_STORE && op->code != OP_SET && has_effect(op))
                return false;
    return true;
}

/* A product is bound by arithmetic, and a `fast for` is split by the shape that it is given. */
static bool suits_bands(Arena *arena, const Op *operation)
{
    if ((operation->code != OP_MAP && operation->code != OP_SCAN) || operation->result_count ||
        operation->as.operation.is_minor || region_size(operation->regions[0]) > MAX_OPS)
        return false;
    Variance variance = find_variance(arena, operation);
    REGION_WALK (op, operation->regions[0])
        if (is_loop(op) && (op->as.is_fast || (op->parent == operation->regions[0] &&
                                               lies_in_product(&variance, op))))
            return false;
    return true;
}

/* Whether the host can bound `value`; `follows` is set if it moves with `row`. */
static bool is_bounded(const Value *value, const Value *row, bool *follows, int depth)
{
    *follows |= value == row;
    if (is_uniform(value) || !value->op)
        return position_axis(value) != 0 && (position_axis(value) != 1 || value == row);
    if (!op_has(value->op, ARITHMETIC) || value->op->code == OP_WRAP_INDEX ||
        value->type == IR_F32 || depth == 0)
        return false;
    for (int i = value->op->code == OP_SELECT; i < value->op->operand_count; i++)
        if (!is_bounded(value->op->operands[i], row, follows, depth - 1))
            return false;
    return true;
}

static bool reads_nearby_rows(const BandMember *reader, const Value *stream, bool *is_rescaled)
{
    const Op *operation = reader->op;
    for (int i = 0; i < operation->region_count; i++) {
        REGION_WALK (op, operation->regions[i]) {
            if (!is_access(op) || op->operands[ACCESS_STREAM] != stream)
                continue;
            const Value *row = reader->walks ? loop_index(find_walk(operation))
                                             : operation->regions[0]->arguments.items[1];
            bool follows = false;
            if (op->code != OP_LOAD ||
                !is_bounded(op->operands[ACCESS_Y], row, &follows, MAX_DEPTH) || !follows)
                return false;
            Affine course = course_of(op->operands[ACCESS_Y]);
            *is_rescaled |= scale_of(&course, row) != 1;
        }
    }
    return true;
}

static bool is_within(const Op *op, const BandMember *member)
{
    return ancestor_in(member->op->parent, op) == member->op;
}

/* Whether `writer` makes the stream only for the members after it, up to `end`. */
static bool can_keep(const Map *all_uses, Value *stream, const BandMember *writer,
                     const BandMember *end)
{
    const Uses *uses = map_get(all_uses, stream);
    if (!defined_by(stream, OP_TEMPORARY) || is_declared_stored(stream) || uses->has_other_names ||
        !is_within(uses->first, writer))
        return false;
    bool dies = false, is_rescaled = false;
    int readers = 0;
    for (const BandMember *reader = writer + 1; reader < end; reader++) {
        if (!reads_nearby_rows(reader, stream, &is_rescaled))
            return false;
        dies |= is_within(uses->last, reader);
        readers += contains_value(reader->loaded, stream);
    }
    /* What goes down a pyramid and is needed again on the way up would reach too many rows. */
    return dies && !(is_rescaled && readers > 1);
}

/* Decides which of the members are inner, and returns whether they then make a chain. */
static bool classify(const Map *uses, BandMember *members, int count)
{
    const BandMember *end = members + count;
    bool last_reads_inner = false;
    for (BandMember *member = members; member < end; member++) {
        member->is_inner = !member->walks;
        LIST_EACH (stream, member->written)
            member->is_inner = member->is_inner && can_keep(uses, *stream, member, end);
        last_reads_inner |= member->is_inner && any_alias(member->written, end[-1].loaded);
        for (const BandMember *other = members; other < end && !member->is_inner; other++)
            if (any_alias(member->written, other->loaded) ||
                (other != member && any_alias(member->written, other->written)))
                return false;
        if (!members->is_inner)
            return false;
    }
    return last_reads_inner;
}

BandChain find_band_chain(Arena *arena, const Map *uses, Op *first, Obstacle *is_obstacle,
                          void *context)
{
    BandChain chain = {0};
    for (Op *op = first; op && chain.members.count < MAX_MEMBERS; op = op->next) {
        if (op->code == OP_RELEASE || describes_streams(op))
            continue;
        if (!is_stream_operation(op) || !suits_bands(arena, op) || is_obstacle(context, op))
            break;
        BandMember member = {op, .loaded = loaded_streams(arena, op)};
        member.written = written_streams(arena, op);
        REGION_WALK (read, op->regions[0])
            if (read->code == OP_READ && !contains_value(member.written, read->operands[0]))
                LIST_PUSH(arena, member.loaded, read->operands[0]);
        bool is_plain = only_sets_outputs(arena, op);
        member.walks = (!is_plain || op->operands[1]->facts.high <= 1) && find_walk(op);
        if ((!is_plain && !member.walks) || any_alias(member.written, member.loaded) ||
            !member.written.count ||
            (op == first && !defined_by(member.written.items[0], OP_TEMPORARY)))
            break;
        LIST_PUSH(arena, chain.members, member);
    }
    while (chain.members.count > 1 && !classify(uses, chain.members.items, chain.members.count))
        chain.members.count--;
    return chain.members.count > 1 ? chain : (BandChain){0};
}
