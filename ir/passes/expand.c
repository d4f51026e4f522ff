/* Hands each stream operation to its schedules. The fast variants come first, each under a test on
 * the host, and the plain translation takes whatever they leave. */
#include "ir/folds/folds.h"
#include "ir/fusion/devices.h"
#include "ir/fusion/fusion.h"
#include "ir/gpu/gpu.h"
#include "ir/passes/budget.h"
#include "ir/passes/passes.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"

typedef struct {
    Budget *budget;
    Arena *arena;
    Map uses;
    Map chains;          /* by their first ops, once sought */
    Map chained;         /* a chain's member to the bool that says whether its one launch ran */
    Map moved;           /* the ops between members, which went ahead; and a span's, once planned */
    Map spans;           /* by their first ops, until they are planned */
    bool is_in_fallback; /* of a span, and seldom reached */
    const Op *staged;    /* the latest map to take over the copy before it */
    Op *last_in_bands;   /* while the GPU's launches of a band chain are planned */
} Expansion;

static bool try_span(Rewriter *r, Expansion *e, Op *first)
{
    const Span *span = map_get(&e->spans, first);
    if (!span || map_get(&e->chained, first))
        return false;
    map_set(e->arena, &e->spans, first, NULL);
    REGION_WALK (op, span->loop->regions[0])
        if (op->code == OP_MAP && !affords_variants(e->budget, op))
            return false;
    /* A chain must not reach out of the span. */
    SPAN_EACH(op, span)
    map_set(e->arena, &e->chained, op, ir_bool(r->b, false));
    e->is_in_fallback = is_nearly_always_sliced(span);
    plan_span(r, span);
    e->is_in_fallback = false;
    SPAN_EACH(op, span)
    map_set(e->arena, &e->moved, op, op);
    return true;
}

static const RowChain *row_chain_from(Expansion *e, Op *first)
{
    if (!map_get(&e->chains, first)) {
        RowChain chain = find_row_chain(e->arena, &e->uses, first);
        map_set(e->arena, &e->chains, first, arena_copy(e->arena, &chain, sizeof chain));
    }
    return map_get(&e->chains, first);
}

static void try_row_chain(Rewriter *r, Expansion *e, Op *first)
{
    RowChain chain = *row_chain_from(e, first);
    if (!chain.members.count)
        return;
    for (Op *op = first; op != chain.members.items[chain.members.count - 1]; op = op->next) {
        if (describes_streams(op)) {
            copy_op(r, op);
            map_set(e->arena, &e->moved, op, op);
        }
    }
    Value *ran = plan_rows(r, &chain);
    LIST_EACH (member, chain.members)
        map_set(e->arena, &e->chained, *member, ran);
    LIST_EACH (op, chain.overtaken)
        map_set(e->arena, &e->chained, *op, ir_bool(r->b, false));
}

/* A map that works in place on a new copy can read the original instead. */
static bool try_copy_with_map(Rewriter *r, Expansion *e, Op *copy)
{
    Builder *b = r->b;
    Value *target = copy->operands[0], *source = copy->operands[1];
    Op *map = copy->next;
    while (map && (describes_streams(map) || map->code == OP_RELEASE))
        map = map->next;
    if (!map || map->code != OP_MAP || map->result_count || map->as.operation.is_minor ||
        !may_have_own_slices(map, target) || map_get(&e->chained, copy) ||
        map_get(&e->chained, map) || map_get(&e->spans, map) || !affords_variants(e->budget, map) ||
        b->other_targets || e->is_in_fallback || b->function->module->options->plain ||
        !schedule_option(b, "fuse", 1))
        return false;
    Values written = written_streams(e->arena, map);
    LIST_EACH (stream, written)
        if (may_alias(*stream, source))
            return false;
    for (Op *op = copy->next; op != map; op = op->next) {
        if (describes_streams(op)) {
            copy_op(r, op);
            map_set(e->arena, &e->moved, op, op);
        }
    }
    int64_t earlier_ops = b->op_count;
    Value *ran =
        plan_map_with_copy(b, draft_op(r, map), rewritten(r, target), rewritten(r, source));
    charge_launch(e->budget, map, b->op_count - earlier_ops);
    if (!ran)
        return false;
    map_set(e->arena, &e->chained, map, ran);
    e->staged = map;
    ir_begin_if(b, ir_not(b, ran));
    copy_op(r, copy);
    ir_end(b, NO_VALUES);
    return true;
}

static void try_two_passes(Rewriter *r, Expansion *e, Op *first)
{
    Builder *b = r->b;
    Op *second = find_second_pass(e->arena, &e->uses, first);
    if (!second || ((b->other_targets | ruled_out_targets(first)) & TARGET_GPU) ||
        !schedule_option(b, "windows", 1) || first == e->last_in_bands ||
        map_get(&e->chained, first) || map_get(&e->spans, second) ||
        row_chain_from(e, second)->members.count)
        return;
    for (Op *op = first; op != second; op = op->next) {
        if (describes_streams(op) && !e->last_in_bands && !map_get(&e->moved, op)) {
            copy_op(r, op);
            map_set(e->arena, &e->moved, op, op);
        }
    }
    const Op *across = draft_op(r, first);
    Value *ran = plan_two_passes(b, across, draft_op(r, second));
    map_set(e->arena, &e->chained, first, ran);
    map_set(e->arena, &e->chained, second, ran);
}

/* Chains along rows and spans gain more than bands do. */
static bool keeps_out_of_bands(void *context, Op *op)
{
    Expansion *e = context;
    return map_get(&e->chained, op) || map_get(&e->spans, op) || !affords_variants(e->budget, op) ||
           row_chain_from(e, op)->members.count;
}

static bool try_bands(Rewriter *r, Expansion *e, Op *first)
{
    Builder *b = r->b;
    if (b->other_targets || ruled_out_targets(first) == TARGET_CPU ||
        !schedule_option(b, "bands", 1))
        return false;
    BandChain chain = find_band_chain(e->arena, &e->uses, first, keeps_out_of_bands, e);
    if (!chain.members.count)
        return false;
    Op *end = chain.members.items[chain.members.count - 1].op->next;
    for (Op *op = first; op != end; op = op->next)
        if (describes_streams(op))
            copy_op(r, op);
    int64_t earlier_ops = b->op_count;
    ir_begin_if(b, ir_device(b, DEVICE_IS_CPU));
    b->other_targets = TARGET_GPU;
    plan_bands(r, &chain);
    charge_launch(e->budget, first, b->op_count - earlier_ops);
    for (Op *op = first; op != end; op = op->next)
        if (op->code == OP_RELEASE)
            copy_op(r, op);
    ir_next_region(b, NO_VALUES);
    b->other_targets = TARGET_CPU;
    e->last_in_bands = chain.members.items[chain.members.count - 1].op;
    for (Op *op = first; op != end; op = op->next) {
        if (!describes_streams(op))
            rewrite_op(r, op);
        map_set(e->arena, &e->moved, op, op);
    }
    b->other_targets = 0;
    e->last_in_bands = NULL;
    ir_end(b, NO_VALUES);
    return true;
}

static void expand_alone(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    const Op *draft = draft_op(r, op);
    if (op->code == OP_REDUCE)
        expand_reduce(b, draft);
    else if (op->code == OP_SCAN)
        expand_scan(b, draft);
    else if (op->result_count)
        replace_all(r, op->results, expand_filter(b, draft).items, op->result_count);
    else
        plan_map_or_split(b, draft);
}

static bool expand_operation(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    Expansion *e = r->context;
    if (map_get(&e->moved, op) || try_span(r, e, op))
        return true;
    if (op->code == OP_COPY)
        return try_copy_with_map(r, e, op);
    if (op->code == OP_SORT) {
        expand_sort(b, op, rewritten_all(r, op->operands, op->operand_count));
        return true;
    }
    if (!is_stream_operation(op))
        return false;
    b->schedules_plainly = b->function->module->options->plain || op->as.operation.is_minor ||
                           e->is_in_fallback || !affords_variants(e->budget, op);
    b->has_staged_slices = op == e->staged;
    int64_t earlier_ops = b->op_count;
    if (!b->schedules_plainly && !map_get(&e->chained, op) && schedule_option(b, "fuse", 1)) {
        if (try_bands(r, e, op))
            return true;
        try_row_chain(r, e, op);
        try_two_passes(r, e, op);
    }
    Value *has_run = map_get(&e->chained, op);
    if (has_run)
        ir_begin_if(b, ir_not(b, has_run));
    b->function->module->fallback_depth += op->as.operation.is_minor;
    int other_targets = b->other_targets;
    b->other_targets |= ruled_out_targets(op);
    expand_alone(r, op);
    b->has_staged_slices = false;
    b->other_targets = other_targets;
    b->function->module->fallback_depth -= op->as.operation.is_minor;
    if (has_run)
        ir_end(b, NO_VALUES);
    charge_launch(e->budget, op, b->op_count - earlier_ops);
    return true;
}

void expand(Function *function)
{
    Expansion e = {module_budget(function->module), .arena = arena_create()};
    e.uses = find_uses(e.arena, function);
    Builder asker = {.function = function};
    if (!function->module->options->plain && schedule_option(&asker, "fuse", 1))
        e.spans = find_spans(e.arena, function, &e.uses);
    explain_traffic(function);
    if (e.budget)
        rewrite_function(function, expand_operation, &e);
    arena_destroy(e.arena);
}
