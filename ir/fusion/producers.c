/* Producers into consumers. The last candidate goes first, so that the branches of a diamond have
 * already met in one consumer, and share the work, when their common producer is judged. */
#include "ir/fusion/devices.h"
#include "ir/fusion/fusion.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"

/* One fusion at a time chooses best, but copies the function for each. */
enum { MAX_COPIED_SINGLY = 400000 };

typedef LIST(Op *) Ops;

typedef struct {
    Op *producer;
    Values outputs;
    Values names; /* the outputs and their views */
    Ops consumers;
} Fusion;

typedef struct {
    Arena *arena;
    Map uses; /* see find_uses */
    Effort *effort;
    bool is_for_gpu; /* whatever the branches say */
} Search;

static bool only_stores(const Op *map, Values outputs)
{
    REGION_WALK (op, map->regions[0])
        if ((op_has(op, EFFECT) && op->code != OP_SET && op->code != OP_DEBUG_SET &&
             op->code != OP_DEBUG_VARIABLE &&
             !(op->code == OP_STORE && contains_value(outputs, op->operands[ACCESS_STREAM]))) ||
            op->code == OP_READ || (op->code == OP_LOAD && op->as.access.role == ROLE_OUTPUT))
            return false;
    return true;
}

static bool overwrites(Arena *arena, const Op *op, const Value *stream)
{
    return op->code == OP_MAP && contains_value(overwritten_streams(arena, op), stream);
}

/* Whether nothing outside `region`, and no later turn of it, reads what it leaves in `stream`. */
static bool dies_with_region(Arena *arena, const Region *region, Value *stream, const Uses *uses)
{
    if (region == stream->region)
        return !contains_value(region->yields, stream);
    for (const Region *inner = region; inner != stream->region; inner = inner->owner->parent)
        if (inner->owner->code == OP_IF)
            return false;
    const Op *first = ancestor_in(region, uses->first);
    return first && ancestor_in(region, uses->last) && overwrites(arena, first, stream) &&
           !contains_value(loaded_streams(arena, first), stream);
}

static bool only_loads(const Op *operation, const Value *stream, bool may_store)
{
    for (int i = 0; i < operation->region_count; i++) {
        REGION_WALK (op, operation->regions[i]) {
            if (!is_access(op) || op->operands[ACCESS_STREAM] != stream ||
                (may_store && op->code == OP_STORE))
                continue;
            if (op->code != OP_LOAD || op->as.access.role == ROLE_OUTPUT ||
                !is_constant(op->operands[ACCESS_OFFSET]))
                return false;
        }
    }
    return true;
}

/* Whether the consumer would overwrite, other than in place, what the producer reads for it. */
static bool disturbs_inputs(Arena *arena, const Fusion *f, const Op *consumer, Value *output)
{
    Values written = written_streams(arena, consumer), inputs = loaded_streams(arena, f->producer);
    LIST_EACH (target, written)
        if (any_alias(VALUES(*target), inputs) &&
            !(consumer->code == OP_MAP && loads_only_in_place(f->producer, *target) &&
              loads_only_in_place(consumer, output)))
            return true;
    return false;
}

/* Gives `output` and its views, or nothing if it has any other kind of name. */
static Values find_names(const Search *search, const Op *producer, Value *output)
{
    Values names = {0};
    LIST_PUSH(search->arena, names, output);
    if (!((const Uses *)map_get(&search->uses, output))->has_other_names)
        return names;
    if (output->region != producer->parent)
        return NO_VALUES;
    for (const Op *op = output->op->next; op; op = op->next) {
        search->effort->searched++;
        Values used = used_streams(search->arena, op);
        LIST_EACH (stream, used) {
            if (!contains_value(names, *stream) || is_stream_operation(op))
                continue;
            if (!op_has(op, VIEW) || !is_transparent(op))
                return NO_VALUES;
            LIST_PUSH(search->arena, names, op->results[0]);
        }
    }
    LIST_EACH (name, names)
        if (contains_value(output->region->yields, *name))
            return NO_VALUES;
    return names;
}

static bool has_any(Values streams, Values names)
{
    LIST_EACH (name, names)
        if (contains_value(streams, *name))
            return true;
    return false;
}

/* Returns why `op`, which uses one of an output's names, cannot compute it instead; or NULL. */
static const char *add_consumer(Arena *arena, Fusion *f, Op *op, Values names, bool inputs_changed)
{
    Value *output = names.items[0];
    if (op->code == OP_INVOKE)
        return "it is passed to a recursive pipeline";
    LIST_EACH (name, names)
        if (!is_stream_operation(op) ||
            !only_loads(op, *name, *name == output && overwrites(arena, op, output)))
            return "it is used in a loop or branch, copied, or updated in part";
    Values loaded = loaded_streams(arena, op);
    if (!has_any(loaded, names))
        return NULL;
    Values views = {names.items + 1, names.count - 1, 0};
    if (inputs_changed || disturbs_inputs(arena, f, op, output) ||
        (has_any(loaded, views) &&
         any_alias(written_streams(arena, op), loaded_streams(arena, f->producer))))
        return "what it is made from changes before it is read";
    LIST_EACH (consumer, f->consumers)
        if (*consumer == op)
            return NULL;
    LIST_PUSH(arena, f->consumers, op);
    return NULL;
}

/* Adds the readers of one output. Returns why it must be stored, or NULL. */
static const char *find_consumers(Search *search, Fusion *f, Value *output)
{
    Arena *arena = search->arena;
    const Uses *uses = map_get(&search->uses, output);
    Values inputs = loaded_streams(arena, f->producer);
    bool inputs_changed = false;
    if (is_declared_stored(output))
        return arena_format(arena, "'%s' is declared ': stored'", output->name);
    Values names = find_names(search, f->producer, output);
    if (!names.count)
        return "it is swapped, or has a view that changes its rows or is more than read";
    LIST_EACH (name, names)
        LIST_PUSH(arena, f->names, *name);
    const Op *last = names.count > 1 ? NULL : ancestor_in(f->producer->parent, uses->last);
    for (Op *op = f->producer->next; op != (last ? last->next : NULL); op = op->next) {
        search->effort->searched++;
        if (!op_has(op, VIEW) && has_any(used_streams(arena, op), names)) {
            const char *obstacle = add_consumer(arena, f, op, names, inputs_changed);
            if (obstacle || overwrites(arena, op, output))
                return obstacle;
        }
        Values changed = op->code == OP_RELEASE ? NO_VALUES : written_streams(arena, op);
        inputs_changed |= any_alias(changed, inputs);
    }
    return dies_with_region(arena, f->producer->parent, output, uses)
               ? NULL
               : "it is needed after the enclosing loop or branch";
}

typedef struct {
    const Region *region; /* where it was inlined */
    Value *guard, *at[AXES];
    StoredValues stored;
} Instance;

typedef struct {
    Fusion fusion;
    Rewriter *host;
    LIST(Instance) instances;
} Inliner;

static bool capture_store(Rewriter *r, Op *op)
{
    if (op->code == OP_STORE)
        note_store(r, op, r->context);
    return op->code == OP_STORE;
}

static StoredValues inline_producer(const Inliner *inliner, const Place *place)
{
    Builder *b = inliner->host->b;
    StoredValues stored = {0};
    Rewriter r = {.b = b, .hook = capture_store, .context = &stored, .outer = inliner->host};
    bool is_guarded = !is_integer_constant(place->guard, 1);
    if (is_guarded)
        ir_begin_if(b, place->guard);
    inline_region(&r, inliner->fusion.producer->regions[0], place->at);
    if (!is_guarded)
        return stored;
    Values inside = {0}, outside = {0};
    LIST_EACH (each, stored) {
        LIST_PUSH(b->arena, inside, each->value);
        LIST_PUSH(b->arena, outside, ir_zero(b, each->value->type));
    }
    ir_next_region(b, inside);
    Value **results = ir_end(b, outside);
    for (int i = 0; i < stored.count; i++)
        stored.items[i].value = results[i];
    return stored;
}

static bool substitute_load(Rewriter *r, Op *op)
{
    Inliner *inliner = r->context;
    if (op->code != OP_LOAD || !contains_value(inliner->fusion.names, op->operands[ACCESS_STREAM]))
        return false;
    Place place = place_in_root(r->b, rewritten_place(r, op));
    const Instance *found = NULL;
    LIST_EACH (instance, inliner->instances) {
        bool matches = instance->region->is_open && instance->guard == place.guard;
        for (int axis = 0; axis < AXES; axis++)
            matches &= instance->at[axis] == place.at[axis];
        found = matches ? instance : found;
    }
    StoredValues stored = found ? found->stored : inline_producer(inliner, &place);
    if (!found)
        LIST_PUSH(r->b->arena, inliner->instances,
                  (Instance){r->b->region,
                             place.guard,
                             {place.at[0], place.at[1], place.at[2], place.at[3]},
                             stored});
    Value *root = stream_root(op->operands[ACCESS_STREAM]);
    replace(r, op->results[0], find_stored(stored, root, op->as.access.offset));
    return true;
}

/* The context maps each producer and consumer to its Inliner. */
static bool apply_fusion(Rewriter *r, Op *op)
{
    /* The producer's inputs must now outlive it; the release pass places these again. */
    if (op->code == OP_RELEASE)
        return defined_by(op->operands[0], OP_TEMPORARY);
    Inliner *inliner = is_stream_operation(op) ? map_get(r->context, op) : NULL;
    if (!inliner || op == inliner->fusion.producer)
        return inliner != NULL;
    inliner->host = r;
    Rewriter inner = {.b = r->b, .hook = substitute_load, .context = inliner, .outer = r};
    op->as.operation.name = joined_name(r->b->function, inliner->fusion.producer, op);
    copy_op(&inner, op);
    replace_all(r, op->results, rewritten_all(&inner, op->results, op->result_count).items,
                op->result_count);
    return true;
}

/* Ids grow through a function, so this orders its stream operations. */
static int rank_of(const Op *operation)
{
    return operation->regions[0]->arguments.items[0]->id;
}

/* The last consumer, or the producer if there is none. */
static const Op *last_member(const Fusion *f)
{
    const Op *last = f->producer;
    LIST_EACH (consumer, f->consumers)
        last = rank_of(*consumer) > rank_of(last) ? *consumer : last;
    return last;
}

/* Whether a stream that the producer reads is released, under another name, before it is needed. */
static bool loses_input(Arena *arena, const Fusion *f)
{
    Values inputs = loaded_streams(arena, f->producer);
    for (const Op *op = f->producer->next, *end = last_member(f)->next; op != end; op = op->next)
        if (may_release(op, inputs))
            return true;
    return false;
}

/* Whether a consumer of one output also reads another that has been replaced since. */
static bool reads_replaced_output(Arena *arena, const Fusion *f)
{
    LIST_EACH (consumer, f->consumers) {
        Values loaded = loaded_streams(arena, *consumer);
        for (const Op *op = f->producer->next; op != *consumer; op = op->next)
            LIST_EACH (name, f->names)
                if (contains_value(loaded, *name) && overwrites(arena, op, stream_root(*name)))
                    return true;
    }
    return false;
}

static bool is_candidate(Arena *arena, Fusion *f)
{
    if (f->producer->code != OP_MAP || f->producer->result_count)
        return false;
    f->outputs = written_streams(arena, f->producer);
    LIST_EACH (output, f->outputs)
        if (!defined_by(*output, OP_TEMPORARY))
            return false;
    return f->outputs.count > 0;
}

static const char *judge(Search *search, Fusion *f)
{
    Arena *arena = search->arena;
    if (!only_stores(f->producer, overwritten_streams(arena, f->producer)))
        return "the kernel scatters, reports, or leaves part of it unwritten";
    LIST_EACH (output, f->outputs) {
        const char *obstacle = find_consumers(search, f, *output);
        if (obstacle)
            return obstacle;
    }
    if (reads_replaced_output(arena, f))
        return "one of its outputs is replaced before another is read";
    return loses_input(arena, f)
               ? "what it is made from ends before it is read"
               : why_store(arena, f->producer, f->names, f->consumers.items, f->consumers.count,
                           search->is_for_gpu || ruled_out_targets(f->producer) == TARGET_CPU);
}

static void plan_fusion(Function *function, Arena *arena, Map *plans, const Fusion *f)
{
    Inliner *inliner = arena_copy(arena, &(Inliner){.fusion = *f}, sizeof *inliner);
    map_set(arena, plans, f->producer, inliner);
    LIST_EACH (consumer, f->consumers) {
        map_set(arena, plans, *consumer, inliner);
        explain(function, f->producer->location,
                "%s'%s' is fused into '%s': its result is never stored",
                ruled_out_targets(f->producer) == TARGET_CPU ? "GPU: " : "",
                f->producer->as.operation.name, (*consumer)->as.operation.name);
    }
}

/* Fusions that span separate stretches of the function cannot affect each other. But a consumer
 * that comes to read what it writes is no producer any more, so it must have its own turn first. */
static bool can_go_early(Arena *arena, const Fusion *f, const Op *next_producer)
{
    Values inputs = loaded_streams(arena, f->producer);
    LIST_EACH (consumer, f->consumers)
        if (any_alias(written_streams(arena, *consumer), inputs))
            return false;
    return rank_of(last_member(f)) < rank_of(next_producer);
}

bool gpu_fuses_more(Function *function, Effort *effort)
{
    Arena *arena = arena_create();
    Search search = {arena, find_uses(arena, function), effort, .is_for_gpu = true};
    bool does = false;
    for (Op *op = function->body->first; op && !does && can_go_on(effort); op = op->next) {
        Fusion f = {.producer = op};
        does = is_candidate(arena, &f) && op->operands[2]->facts.high > 1 && !judge(&search, &f);
    }
    arena_destroy(arena);
    return does;
}

bool fuse_producers(Function *function, Effort *effort)
{
    Arena *arena = arena_create();
    Search search = {arena, find_uses(arena, function), .effort = effort};
    Ops maps = {0};
    REGION_WALK (op, function->body)
        if (op->code == OP_MAP)
            LIST_PUSH(arena, maps, op);
    bool takes_many = (int64_t)maps.count * function->value_count > MAX_COPIED_SINGLY;
    const char **obstacles = NEW_ARRAY(arena, const char *, maps.count);
    const Op *earliest = NULL; /* of the producers that will be fused */
    Map plans = {0};
    bool is_batch = false;
    for (int i = maps.count - 1; i >= 0 && (takes_many || !earliest) && can_go_on(effort); i--) {
        Fusion f = {.producer = maps.items[i]};
        if (!is_candidate(arena, &f))
            continue;
        obstacles[i] = judge(&search, &f);
        if (obstacles[i] || (earliest && !can_go_early(arena, &f, earliest)))
            continue;
        is_batch = earliest != NULL;
        plan_fusion(function, arena, &plans, &f);
        earliest = f.producer;
    }
    /* Judging every map has cost about as much as a copy. */
    effort->copied += is_batch ? function->value_count : 0;
    if (earliest)
        rewrite_function(function, apply_fusion, &plans);
    for (int i = 0; i < maps.count && !earliest; i++)
        if (obstacles[i])
            explain(function, maps.items[i]->location, "the result of '%s' is stored: %s",
                    maps.items[i]->as.operation.name, obstacles[i]);
    arena_destroy(arena);
    return earliest != NULL;
}
