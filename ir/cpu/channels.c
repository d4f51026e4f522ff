/* Where each channel of a pixel is worked out alike from the same channel of other pixels, a row of
 * pixels is just a longer row of scalars, and nothing need be shuffled. */
#include "ir/cpu/narrow.h"
#include "ir/transform/assumptions.h"

#include <string.h>

enum { MAX_CHANNELS = 4, MAX_STEPS = 20000 };

typedef struct {
    Arena *arena;
    const Variance *variance;
    int channel, channels;
    Map partners; /* each value of the first channel to this one's */
    int steps;
} Match;

static bool are_alike(Match *m, Value *first, Value *other);

static bool is_channel(const Match *m, const Op *access, int channel)
{
    const Access *as = &access->as.access;
    return as->element_size == m->channels * memory_size(as->type) &&
           as->offset == channel * memory_size(as->type);
}

static bool are_like_accesses(const Match *m, const Op *first, const Op *other)
{
    for (int i = 0; i < ACCESS_VALUE; i++)
        if (first->operands[i] != other->operands[i])
            return false;
    Run run = {.element_size = 1};
    return first->as.access.type == other->as.access.type && is_channel(m, first, 0) &&
           is_channel(m, other, m->channel) &&
           follows_x(m->variance, first->operands[ACCESS_X], &run) && run.step == 1 &&
           !run.halvings;
}

/* The pair is taken to be alike while that is checked, so a mismatch ends the whole search. */
static bool are_carried_alike(Match *m, const Op *loop, int first, int other)
{
    const Region *body = loop->regions[0];
    if (!are_alike(m, loop->operands[1 + first], loop->operands[1 + other]) ||
        !are_alike(m, body->yields.items[first], body->yields.items[other]))
        m->steps = MAX_STEPS;
    return m->steps < MAX_STEPS;
}

static bool have_like_operands(Match *m, const Op *first, const Op *other, int swap)
{
    for (int i = 0; i < first->operand_count; i++)
        if (!are_alike(m, first->operands[i], other->operands[i ^ swap]))
            return false;
    return true;
}

static bool are_made_alike(Match *m, Value *first, Value *other)
{
    const Op *p = first->op, *q = other->op;
    if (!p || !q)
        return !p && !q && first->region == other->region && is_loop(first->region->owner) &&
               are_carried_alike(m, first->region->owner, first->index - 1, other->index - 1);
    if (p->code != q->code)
        return false;
    if (is_loop(p))
        return p == q && are_alike(m, loop_carried(p, first->index), loop_carried(p, other->index));
    if (op_has(p, STABLE) || p->code == OP_READ) {
        Value *index = lookup_index(m->variance, p), *partner = lookup_index(m->variance, q);
        for (int i = 0; i < ACCESS_VALUE && index; i++)
            if (i != ACCESS_X && p->operands[i] != q->operands[i])
                return false;
        return index ? partner && are_alike(m, index, partner) : are_like_accesses(m, p, q);
    }
    return memcmp(p->as.bytes, q->as.bytes, sizeof p->as.bytes) == 0 &&
           (have_like_operands(m, p, q, 0) ||
            (op_has(p, COMMUTES) && have_like_operands(m, p, q, 1)));
}

static bool are_alike(Match *m, Value *first, Value *other)
{
    if (!moves(m->variance, first) || !moves(m->variance, other))
        return first == other;
    const Value *partner = map_get(&m->partners, first);
    if (partner || first == other || first->type != other->type || ++m->steps >= MAX_STEPS)
        return partner == other;
    map_set(m->arena, &m->partners, first, other);
    bool is_alike = are_made_alike(m, first, other);
    map_set(m->arena, &m->partners, first, is_alike ? other : NULL);
    return is_alike;
}

static const Op *first_channel(const Region *body, const Op *store)
{
    REGION_EACH (op, body)
        if (op->code == OP_STORE && op->as.access.offset == 0 &&
            op->operands[ACCESS_STREAM] == store->operands[ACCESS_STREAM])
            return op;
    return store;
}

int count_like_channels(Arena *arena, const Op *map, const Variance *variance)
{
    int channels = 0;
    REGION_EACH (op, map->regions[0]) {
        if (op->code != OP_STORE)
            continue;
        int size = memory_size(op->as.access.type);
        channels = channels ? channels : op->as.access.element_size / size;
        Match m = {arena, variance, op->as.access.offset / size, .channels = channels};
        const Op *first = first_channel(map->regions[0], op);
        if (channels > MAX_CHANNELS || !are_like_accesses(&m, first, op))
            return 1;
        if (op != first &&
            !are_alike(&m, first->operands[ACCESS_VALUE], op->operands[ACCESS_VALUE]))
            return 1;
        if (m.steps >= MAX_STEPS)
            return 1;
    }
    return channels ? channels : 1;
}

static bool skip_later_channels(Rewriter *r, Op *op)
{
    (void)r;
    return op->code == OP_STORE && op->as.access.offset;
}

Op *keep_first_channel(Builder *b, const Op *map)
{
    return redraft(b, map, skip_later_channels, NULL);
}
