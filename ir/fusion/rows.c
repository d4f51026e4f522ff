/* The search only weeds out what cannot pass the host's tests of subscripts and overlap. */
#include "ir/fusion/rows.h"
#include "ir/analysis/own_place.h"
#include "ir/analysis/variance.h"
#include "ir/fusion/fusion.h"
#include "ir/streams.h"

enum {
    MAX_MEMBERS = 16,
    MAX_WAITING = 8,
    MAX_OPS = 700,
    MAX_STREAMS = 24,
    MAX_LOADED_SCALARS = 16, /* more would want a stencil's schedule */
    MAX_FOLDED_SCALARS = 8,
};

/* Whether region `index` of a member runs once for each row, rather than for each element. */
static bool is_for_rows(const Op *member, int index, int along)
{
    return member->code == OP_REDUCE ? index == 2 : member->operands[along]->facts.high <= 1;
}

static int index_of(const Op *member, const Op *inner)
{
    int index = 0;
    while (!region_contains(member->regions[index], inner->parent))
        index++;
    return index;
}

static bool is_plain_access(const Op *access)
{
    bool is_plain = is_integer_constant(access->operands[ACCESS_GUARD], 1) &&
                    is_constant(access->operands[ACCESS_OFFSET]);
    for (int axis = 0; axis < AXES; axis++)
        is_plain &= may_be_own_place(access->operands[ACCESS_X + axis], axis) ||
                    may_be_own_place(access->operands[ACCESS_X + axis], NO_AXIS);
    return is_plain;
}

/* Where the source's rank is open, the first choice is for a target of the same rank. */
static const Value *likely_target(const Op *reduction, int axis)
{
    const Value *extent = reduction->operands[AXES + axis];
    return defined_by(extent, OP_SELECT) ? extent->op->operands[1] : extent;
}

static bool works_on_rows(const Op *op, int along)
{
    if (op->code != OP_REDUCE)
        return op->code == OP_SCAN ? along == 0 : op->code == OP_MAP && !op->result_count;
    bool has_rows = false;
    for (int axis = 0; axis < AXES; axis++) {
        const Value *source = op->operands[axis], *target = op->operands[AXES + axis];
        if (axis != along && source->facts.low > target->facts.high)
            return false;
        has_rows |= target->facts.high > 1;
    }
    return has_rows && (along ? likely_target(op, along) : op->operands[AXES])->facts.high <= 1;
}

static bool is_straight(const Op *member, const Op *op, int index)
{
    if (op->code == OP_STORE)
        return op->as.access.role == ROLE_OUTPUT && op->parent == member->regions[index] &&
               is_plain_access(op);
    return op_has(op, PURE) || op->code == OP_IF || (op->code == OP_LOAD && index != 1) ||
           is_table_use(op);
}

static bool suits_chain(Arena *arena, const Op *member, int along)
{
    if (!works_on_rows(member, along) || member->as.operation.is_minor ||
        region_size(member->regions[0]) > MAX_OPS ||
        member->regions[0]->yields.count > MAX_FOLDED_SCALARS)
        return false;
    for (int i = 0; i < member->region_count; i++)
        REGION_WALK (op, member->regions[i])
            if (!is_straight(member, op, i))
                return false;
    Variance variance = find_variance(arena, member);
    int loads = 0;
    REGION_WALK (op, member->regions[0]) {
        loads += op->code == OP_LOAD;
        for (int i = ACCESS_Y; i <= ACCESS_W && op->code == OP_LOAD; i++)
            if (varies(&variance, op->operands[i]) & VARIES_X)
                return false;
    }
    return loads <= MAX_LOADED_SCALARS;
}

typedef struct {
    const Op *store;
    bool is_for_rows;
} Written;

typedef struct {
    Arena *arena;
    int along;
    LIST(Written) written;
    Values streams, loaded; /* the second from memory */
    LIST(Op *) waiting;     /* that later members would overtake */
    int size, folds, passes;
    bool has_consumer; /* elements use what their row has once */
} Search;

static const Written *find_written(const Search *s, const Op *access, bool at_its_offset)
{
    for (int i = s->written.count - 1; i >= 0; i--) {
        const Op *store = s->written.items[i].store;
        if (store->operands[ACCESS_STREAM] == access->operands[ACCESS_STREAM] &&
            (!at_its_offset || store->as.access.offset == access->as.access.offset))
            return &s->written.items[i];
    }
    return NULL;
}

static bool can_follow(const Search *s, const Op *member, const Op *access)
{
    Value *stream = access->operands[ACCESS_STREAM];
    bool for_rows = is_for_rows(member, index_of(member, access), s->along);
    LIST_EACH (other, s->streams)
        if (*other != stream && stream_root(*other) == stream_root(stream))
            return false;
    const Written *earlier = find_written(s, access, false);
    if (!earlier)
        return true;
    if (access->code == OP_STORE)
        return earlier->is_for_rows == for_rows;
    return !is_declared_stored(stream) && is_plain_access(access) &&
           find_written(s, access, true) && (earlier->is_for_rows || !for_rows);
}

static bool can_join(const Search *s, const Op *first, const Op *member)
{
    if (!suits_chain(s->arena, member, s->along))
        return false;
    int free_axis = is_for_rows(member, 0, s->along) ? s->along : NO_AXIS;
    for (int axis = 0; axis < AXES; axis++)
        if (axis != free_axis &&
            (member->operands[axis]->facts.high < first->operands[axis]->facts.low ||
             first->operands[axis]->facts.high < member->operands[axis]->facts.low))
            return false;
    bool shares = member == first;
    int size = s->size;
    for (int i = 0; i < member->region_count; i++) {
        size += region_size(member->regions[i]);
        REGION_WALK (op, member->regions[i]) {
            if (is_access(op) && !can_follow(s, member, op))
                return false;
            shares |= op->code == OP_LOAD && contains_value(s->streams, op->operands[0]);
        }
    }
    return shares && size <= MAX_OPS &&
           s->streams.count + used_streams(s->arena, member).count <= MAX_STREAMS;
}

static void join(Search *s, const Op *member)
{
    s->folds += member->code != OP_MAP;
    s->passes += !is_for_rows(member, 0, s->along);
    Search before = *s;
    for (int i = 0; i < member->region_count; i++) {
        s->size += region_size(member->regions[i]);
        REGION_WALK (op, member->regions[i]) {
            if (!is_access(op))
                continue;
            if (!contains_value(s->streams, op->operands[ACCESS_STREAM]))
                LIST_PUSH(s->arena, s->streams, op->operands[ACCESS_STREAM]);
            bool for_rows = is_for_rows(member, i, s->along);
            const Written *earlier = find_written(&before, op, true);
            if (op->code == OP_STORE)
                LIST_PUSH(s->arena, s->written, (Written){op, for_rows});
            else if (!earlier)
                LIST_PUSH(s->arena, s->loaded, op->operands[ACCESS_STREAM]);
            else
                s->has_consumer |= earlier->is_for_rows && !for_rows;
        }
    }
}

static bool is_simple_branch(const Op *branch)
{
    if (branch->code != OP_IF || branch->result_count)
        return false;
    for (int i = 0; i < branch->region_count; i++)
        REGION_EACH (op, branch->regions[i])
            if (is_stream_operation(op) ? op->result_count
                                        : !describes_streams(op) && op->code != OP_COPY &&
                                              op->code != OP_RELEASE && !is_simple_branch(op))
                return false;
    return true;
}

/* What is overtaken joins no chain, so it must be of a kind that loses little by that: a total of
 * all rows, or a map of one row. */
static bool can_wait(const Op *op, int along)
{
    if (along == 0 && !op->result_count && (op->code == OP_MAP || op->code == OP_REDUCE))
        return (op->code == OP_MAP ? op->operands[1] : likely_target(op, 1))->facts.high <= 1;
    return is_simple_branch(op);
}

static bool keep_apart(Arena *arena, const Op *writer, const Op *user, Values *apart)
{
    Values written = written_streams(arena, writer), used = used_streams(arena, user);
    LIST_EACH (target, written) {
        LIST_EACH (stream, used) {
            if (!may_overlap(*target, *stream))
                continue;
            LIST_PUSH(arena, *apart, stream_root(*target));
            LIST_PUSH(arena, *apart, stream_root(*stream));
        }
    }
    return !any_alias(written, used);
}

static bool overtake_waiting(const Search *s, const Op *member, RowChain *chain)
{
    Values apart = chain->apart;
    LIST_EACH (op, s->waiting)
        if (!keep_apart(s->arena, *op, member, &apart) ||
            !keep_apart(s->arena, member, *op, &apart))
            return false;
    chain->apart = apart;
    chain->overtaken.items = s->waiting.items;
    chain->overtaken.count = s->waiting.count;
    return true;
}

static bool is_used_by_waiting(const Search *s, Value *stream)
{
    LIST_EACH (op, s->waiting)
        if (contains_value(used_streams(s->arena, *op), stream))
            return true;
    return false;
}

static bool is_in_member(const RowChain *chain, const Op *op)
{
    for (; op; op = op->parent->owner)
        LIST_EACH (member, chain->members)
            if (op == *member)
                return true;
    return false;
}

/* The fastest axis that a reduction leaves 1 of. Past y, an extent of 1 more often means a lower
 * rank, so the faster axes must visibly be kept. */
static int reduced_axis(const Op *reduction)
{
    bool keeps_faster = true;
    for (int axis = 0; axis < AXES && (axis < 2 || keeps_faster); axis++) {
        if (likely_target(reduction, axis)->facts.high <= 1)
            return axis;
        keeps_faster &= reduction->operands[axis] == likely_target(reduction, axis);
    }
    return NO_AXIS;
}

/* That of the first reduction or scan that could be a member. */
static int axis_of_chain(const Op *op)
{
    for (int members = 0; op && members < MAX_MEMBERS; op = op->next) {
        if (op->code == OP_RELEASE || describes_streams(op))
            continue;
        if (op->code != OP_MAP)
            return op->code == OP_SCAN ? 0 : op->code == OP_REDUCE ? reduced_axis(op) : NO_AXIS;
        members++;
    }
    return NO_AXIS;
}

RowChain find_row_chain(Arena *arena, const Map *uses, Op *first)
{
    RowChain chain = {.along = is_stream_operation(first) ? axis_of_chain(first) : NO_AXIS};
    Search s = {arena, .along = chain.along};
    if (chain.along == NO_AXIS || first->operands[chain.along]->facts.high <= 1)
        return chain;
    for (Op *op = first; op && chain.members.count < MAX_MEMBERS; op = op->next) {
        if (op->code == OP_RELEASE || describes_streams(op))
            continue;
        if (!is_stream_operation(op) || !can_join(&s, first, op)) {
            if (op == first || s.waiting.count == MAX_WAITING || !can_wait(op, chain.along))
                break;
            LIST_PUSH(arena, s.waiting, op);
            continue;
        }
        /* Rows fit the chip more often than columns do, so their chains come first. */
        if (chain.along && axis_of_chain(op) == 0 && find_row_chain(arena, uses, op).members.count)
            break;
        if (!overtake_waiting(&s, op, &chain))
            break;
        join(&s, op);
        LIST_PUSH(arena, chain.members, op);
    }
    if (!s.folds || s.passes < 2 || (chain.along && !s.has_consumer))
        return (RowChain){0};
    LIST_EACH (stream, s.streams) {
        const Uses *own = map_get(uses, *stream);
        if (defined_by(*stream, OP_TEMPORARY) && !is_declared_stored(*stream) &&
            !own->has_other_names && !contains_value(s.loaded, *stream) &&
            is_in_member(&chain, own->first) && is_in_member(&chain, own->last) &&
            !is_used_by_waiting(&s, *stream))
            LIST_PUSH(arena, chain.transient, *stream);
    }
    return chain;
}

typedef struct {
    const RowChain *chain;
    Builder *b;
    Value *const *extents, *position[AXES];
    Value *holds;
    StoredValues stored, earlier; /* the second is what the members before this one stored */
    Values row_streams;
    bool is_for_rows;
} Merger;

static void assume_own_place(Merger *m, const Place *place, bool for_rows)
{
    Placement placement = {m->b, m->position, m->extents};
    for (int axis = 0; axis < AXES; axis++)
        also(m->b, &m->holds,
             test_own_place(&placement, place->at[axis],
                            for_rows && axis == m->chain->along ? NO_AXIS : axis));
}

static Value *own_subscript(const Merger *m, int axis)
{
    return m->is_for_rows && axis == m->chain->along ? ir_i32(m->b, 0) : m->position[axis];
}

static bool merge_access(Rewriter *r, Op *op)
{
    Merger *m = r->context;
    Builder *b = r->b;
    if (!is_access(op))
        return false;
    Value *stream = op->operands[ACCESS_STREAM];
    Place place = rewritten_place(r, op);
    if (op->code == OP_LOAD) {
        Value *value = find_stored(m->earlier, op->operands[ACCESS_STREAM], op->as.access.offset);
        if (value) {
            assume_own_place(m, &place, contains_value(m->row_streams, stream));
            replace(r, op->results[0], value);
        }
        return value != NULL;
    }
    assume_own_place(m, &place, m->is_for_rows);
    note_store(r, op, &m->stored);
    if (m->is_for_rows)
        LIST_PUSH(b->arena, m->row_streams, stream);
    for (int axis = 0; axis < AXES; axis++)
        place.at[axis] = own_subscript(m, axis);
    if (!contains_value(m->chain->transient, stream))
        ir_store(b, place, rewritten(r, op->operands[ACCESS_VALUE]));
    return true;
}

static Values merge_region(Rewriter *host, Merger *m, const Op *member, int index, Values tuple)
{
    Builder *b = m->b;
    Rewriter r = {.b = b, .hook = merge_access, .context = m, .outer = host};
    Values arguments = {0};
    m->is_for_rows = is_for_rows(member, index, m->chain->along);
    for (int axis = 0; axis < AXES; axis++)
        LIST_PUSH(b->arena, arguments, own_subscript(m, axis));
    LIST_EACH (value, tuple)
        LIST_PUSH(b->arena, arguments, *value);
    return inline_region(&r, member->regions[index], arguments.items);
}

/* A fold's ACROSSes follow one another. */
static Values send_across(Builder *b, Values terms, int number)
{
    Attributes as = {0};
    as.number = number;
    Value **sent = NEW_ARRAY(b->arena, Value *, terms.count);
    for (int i = 0; i < terms.count; i++)
        sent[i] = ir_as_number(b, terms.items[i]);
    for (int i = 0; i < terms.count; i++)
        sent[i] = ir_op(b, OP_ACROSS, sent[i]->type, VALUES(sent[i]), &as);
    for (int i = 0; i < terms.count; i++)
        sent[i] = ir_from_number(b, sent[i], terms.items[i]->type);
    return (Values){sent, terms.count, 0};
}

static void assume_same_rows(Rewriter *host, Merger *m, const Op *member)
{
    int along = m->chain->along;
    for (int i = 0; i < member->operand_count; i++) {
        bool is_one = i % AXES == along && is_for_rows(member, i / AXES * 2, along);
        Value *wanted = is_one ? ir_i32(m->b, 1) : m->extents[i % AXES];
        also(m->b, &m->holds, ir_eq(m->b, rewritten(host, member->operands[i]), wanted));
    }
}

/* Rows now run at their own pace, so memory that one writes must be no other's to use. Parameters
 * that overlap are the same view, as the runtime has separated all others. */
static void assume_apart(Merger *m, const Op *map, const Op *store, const Op *other)
{
    Value *target = store->operands[ACCESS_STREAM], *stream = other->operands[ACCESS_STREAM];
    if (!(other->code == OP_LOAD ? may_overlap : may_alias)(target, stream))
        return;
    bool is_same_view =
        target == stream || (defined_by(target, OP_ARGUMENT) && defined_by(stream, OP_ARGUMENT));
    bool is_in_place = other->as.access.role != ROLE_MEMORY && is_own_element(map, other) &&
                       store->operands[ACCESS_X + m->chain->along] == m->position[m->chain->along];
    if (is_same_view && (other->code == OP_STORE || is_in_place))
        return;
    Value *overlaps = ir_op(m->b, OP_OVERLAPS, IR_BOOL, VALUES(target, stream), NULL);
    also(m->b, &m->holds, ir_not(m->b, overlaps));
}

MergedRows merge_rows(Rewriter *r, const RowChain *chain)
{
    Builder *b = r->b;
    MergedRows merged = {.along = chain->along};
    const Op *first = chain->members.items[0],
             *last = chain->members.items[chain->members.count - 1];
    LIST_EACH (member, chain->members)
        if ((*member)->code != OP_MAP)
            LIST_PUSH(b->arena, merged.folds, draft_op(r, *member));
    Values extents = rewritten_all(r, first->operands, AXES);
    LIST_EACH (member, chain->members)
        for (int i = 0; i < (*member)->operand_count; i++)
            if (i % AXES != chain->along && is_integer_constant((*member)->operands[i], 1))
                extents.items[i % AXES] = ir_i32(b, 1);
    Merger m = {chain, b, extents.items, .holds = ir_bool(b, true)};
    Attributes as = {0};
    as.operation.name = joined_name(b->function, first, last);
    b->location = first->location;
    ir_begin(b, OP_MAP, extents, &as);
    ir_add_position(b, extents.items, m.position);
    int folds = 0;
    LIST_EACH (member, chain->members) {
        assume_same_rows(r, &m, *member);
        Values terms = merge_region(r, &m, *member, 0, NO_VALUES);
        if ((*member)->code != OP_MAP)
            merge_region(r, &m, *member, 2, send_across(b, terms, folds++));
        /* find_stored takes the first that it finds. */
        m.earlier = (StoredValues){0};
        for (int i = m.stored.count - 1; i >= 0; i--)
            LIST_PUSH(b->arena, m.earlier, m.stored.items[i]);
    }
    merged.map = ir_end_draft(b, NO_VALUES);
    prune_draft(merged.map);
    REGION_EACH (store, merged.map->regions[0])
        if (store->code == OP_STORE)
            REGION_WALK (other, merged.map->regions[0])
                if (is_access(other))
                    assume_apart(&m, merged.map, store, other);
    for (int i = 0; i < chain->apart.count; i += 2) {
        Values pair = rewritten_all(r, chain->apart.items + i, 2);
        also(b, &m.holds, ir_not(b, ir_op(b, OP_OVERLAPS, IR_BOOL, pair, NULL)));
    }
    merged.holds = m.holds;
    return merged;
}
