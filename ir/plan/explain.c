/* What --explain says beyond each schedule's own sentence. */
#include "ir/plan/plan.h"
#include "ir/streams.h"

static bool holds_sweep(const Nest *nest, const Op *loop)
{
    LIST_EACH (sweep, nest->sweeps)
        if (sweep->outermost == loop || region_contains(loop->regions[0], sweep->outermost->parent))
            return true;
    return false;
}

static const char *why_untiled(Arena *arena, const Nest *nest, const Op *loop)
{
    bool reads = false;
    REGION_WALK (op, loop->regions[0])
        reads |= op->code == OP_LOAD || op->code == OP_READ;
    if (!reads)
        return "it reads no stream, so there is nothing to share";
    const Op *top = loop;
    while (top->parent != nest->map->regions[0])
        top = top->parent->owner;
    LIST_EACH (refusal, nest->refusals) {
        if (refusal->within != top)
            continue;
        int line = location_line(refusal->cause->location);
        return refusal->cause == loop || !line
                   ? refusal->reason
                   : arena_format(arena, "%s (line %d)", refusal->reason, line);
    }
    return nest->kind == NEST_PRODUCT
               ? "the kernel is too large, or has too many operands, for tiles"
               : "its elements share too little for tiles to gain on this device";
}

void explain_untiled(Function *function, const Nest *nest, const char *device)
{
    const Region *body = nest->map->regions[0];
    const Op *outermost = NULL;
    REGION_WALK (op, body) {
        if (!function->module->options->explain || !is_loop(op) ||
            (outermost && region_contains(outermost->regions[0], op->parent)))
            continue;
        outermost = op;
        if (!holds_sweep(nest, op))
            explain(function, op->location, "%s: this loop is not tiled: %s", device,
                    why_untiled(function->arena, nest, op));
    }
}

typedef struct {
    Value *stream;
    int bytes; /* for each of its elements, over all launches */
} Traffic;

typedef struct {
    Arena *arena;
    LIST(Traffic) traffic;
    Values temporaries;
    int launches;
    bool repeats;
} Totals;

static void add_traffic(Totals *totals, Value *stream, int bytes)
{
    stream = stream_root(stream);
    if (defined_by(stream, OP_SNAPSHOT))
        stream = stream_root(stream->op->operands[0]);
    if (defined_by(stream, OP_ITERATOR) || defined_by(stream, OP_OPEN_LOG))
        return;
    if (defined_by(stream, OP_TEMPORARY) && !contains_value(totals->temporaries, stream))
        LIST_PUSH(totals->arena, totals->temporaries, stream);
    LIST_EACH (each, totals->traffic) {
        if (each->stream == stream) {
            each->bytes += bytes;
            return;
        }
    }
    LIST_PUSH(totals->arena, totals->traffic, (Traffic){stream, bytes});
}

static int element_size_of(const Function *function, Value *stream)
{
    const Op *op = stream_root(stream)->op;
    if (op && op->code == OP_ARGUMENT)
        return function->entry->parameters.items[op->as.argument.parameter].type->size;
    return op && op->code == OP_TEMPORARY ? op->as.stream.element_size : 0;
}

/* Caches are taken to be perfect: a launch reads, and writes, each stream once. */
static void add_launch(Totals *totals, const Function *function, const Op *launch)
{
    Values seen[2] = {0};
    totals->launches++;
    for (const Op *op = launch->parent->owner; op; op = op->parent->owner)
        totals->repeats |= is_loop(op);
    for (int i = 0; i < launch->operand_count && !launch->region_count; i++)
        add_traffic(totals, launch->operands[i],
                    element_size_of(function, launch->operands[i]) *
                        (launch->code == OP_SORT ? 2 : 1));
    for (int i = 0; i < launch->region_count; i++) {
        REGION_WALK (op, launch->regions[i]) {
            Values *same = &seen[op->code == OP_STORE];
            if (!is_access(op) || contains_value(*same, op->operands[ACCESS_STREAM]))
                continue;
            LIST_PUSH(totals->arena, *same, op->operands[ACCESS_STREAM]);
            add_traffic(totals, op->operands[ACCESS_STREAM],
                        op->as.access.element_size * (op->code == OP_ATOMIC ? 2 : 1));
        }
    }
}

static bool recurses(const Region *region)
{
    REGION_WALK (op, region)
        if (op->code == OP_INVOKE)
            return true;
    return false;
}

static void add_region(Totals *totals, const Function *function, const Region *region)
{
    REGION_EACH (op, region) {
        if (is_stream_operation(op) || op->code == OP_SORT || op->code == OP_COPY) {
            add_launch(totals, function, op);
            continue;
        }
        /* Of a branch, the first side that launches anything is counted; but not the side
         * on which a recursion ends. */
        int first = op->code == OP_IF && !recurses(op->regions[0]) && recurses(op->regions[1]);
        for (int i = first, before = totals->launches; i < op->region_count; i++)
            if (totals->launches == before)
                add_region(totals, function, op->regions[i]);
    }
}

static const char *name_of(const Value *stream)
{
    return stream->name ? stream->name : "a result";
}

void explain_traffic(Function *function)
{
    if (!function->module->options->explain || function->entry->body != function)
        return;
    REGION_WALK (op, function->body)
        if (op->code == OP_INVOKE)
            explain(function, op->location,
                    "'%s' is recursive, so it is called: nothing fuses into it, and its launches "
                    "are counted apart",
                    op->as.level->name);
    Totals totals = {.arena = function->arena};
    add_region(&totals, function, function->body);
    if (!totals.launches && recurses(function->body))
        return;
    Text text = {0};
    text_format(&text, "%d launch%s%s, %d temporar%s", totals.launches,
                totals.launches == 1 ? "" : "es", totals.repeats ? " (some in a loop)" : "",
                totals.temporaries.count, totals.temporaries.count == 1 ? "y" : "ies");
    LIST_EACH (stream, totals.temporaries)
        text_format(&text, "%s%s", stream == totals.temporaries.items ? " (" : ", ",
                    name_of(*stream));
    text_put(&text, totals.temporaries.count ? ")" : "");
    LIST_EACH (each, totals.traffic)
        text_format(&text, "%s%d of %s",
                    each == totals.traffic.items ? "; bytes moved for each element: " : ", ",
                    each->bytes, name_of(each->stream));
    explain(function, (Location){0}, "%s", text_string(&text));
    text_free(&text);
}
