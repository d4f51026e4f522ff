/* Keeps reduced values on the device. A launch that needs one loads it and repeats the arithmetic
 * on it, and a loop carries it in a one-element stream. The host's read then vanishes unless
 * something on the host still needs it. */
#include "ir/passes/passes.h"
#include "ir/rewrite.h"
#include "ir/streams.h"

enum { MAX_CHAIN = 64 };

/* A host value, to the length of the longest chain of pure ops from a read to it. */
typedef struct {
    int *chains;  /* by value id; 0 if it does not come from a read */
    Map is_stale; /* reads whose stream has been written since */
    LIST(const Op *) reads;
} Deferral;

static bool is_scalar_read(const Op *op)
{
    if (op->code != OP_READ || !defined_by(op->operands[ACCESS_STREAM], OP_TEMPORARY))
        return false;
    for (int i = ACCESS_GUARD; i < ACCESS_VALUE; i++)
        if (!is_constant(op->operands[i]))
            return false;
    return true;
}

static void trace_reads(Deferral *d, const Region *region, bool through_loops)
{
    REGION_EACH (op, region) {
        int longest = 0;
        for (int i = 0; i < op->operand_count; i++)
            longest =
                d->chains[op->operands[i]->id] > longest ? d->chains[op->operands[i]->id] : longest;
        if (is_scalar_read(op) || (longest && longest < MAX_CHAIN && op_has(op, PURE) &&
                                   op->results[0]->type <= IR_F64 && !op_has(op, HOST)))
            d->chains[op->results[0]->id] = longest + 1;
        for (int i = 0; i < op->region_count && !is_stream_operation(op); i++)
            trace_reads(d, op->regions[i], through_loops);
        if (op->code != OP_FOR || !through_loops)
            continue;
        for (int i = 0; i < op->result_count; i++)
            if (op->results[i]->type != IR_BOOL &&
                (d->chains[op->regions[0]->yields.items[i]->id] ||
                 d->chains[op->operands[i + 1]->id]))
                d->chains[loop_carried(op, i)->id] = d->chains[op->results[i]->id] = 1;
        trace_reads(d, op->regions[0], false);
    }
}

static void keep_on_host(Deferral *d, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        d->chains[values[i]->id] = 0;
}

/* Schedules test extents on the host, and a region without ops has no place to load a value. */
static void exclude_host_values(Deferral *d, const Function *function)
{
    REGION_WALK (op, function->body) {
        if (op_has(op, EDGE_RULE | STRETCHES))
            keep_on_host(d, op->operands + 1, op->operand_count - 1);
        if (!is_stream_operation(op))
            continue;
        keep_on_host(d, op->operands, op->operand_count);
        for (int i = 0; i < op->region_count; i++)
            if (!op->regions[i]->first)
                keep_on_host(d, op->regions[i]->yields.items, op->regions[i]->yields.count);
    }
}

static Place scalar_place(Value *stream, IrType type, Role role)
{
    return (Place){
        .stream = stream,
        .access = {.type = memory_type_of(type), .role = role, .element_size = type_size(type)}};
}

static void store_scalars(Builder *b, Values streams, Values values)
{
    Attributes as = {0};
    Value *one = ir_i32(b, 1), *position[AXES];
    as.operation.name = "scalars";
    const Op *map = ir_begin(b, OP_MAP, VALUES(one, one, one, one), &as);
    ir_add_position(b, map->operands, position);
    for (int i = 0; i < streams.count; i++)
        if (streams.items[i])
            ir_store(b, scalar_place(streams.items[i], values.items[i]->type, ROLE_OUTPUT),
                     values.items[i]);
    ir_end(b, NO_VALUES);
}

static void read_scalars(Rewriter *r, Values streams, Value *const *old)
{
    for (int i = 0; i < streams.count; i++)
        if (streams.items[i])
            replace(r, old[i],
                    ir_read(r->b, scalar_place(streams.items[i], old[i]->type, ROLE_MEMORY)));
}

static bool launches_without_waiting(const Deferral *d, const Region *region)
{
    bool launches = false;
    REGION_WALK (op, region) {
        const Op *owner = op->parent->owner;
        launches |= is_stream_operation(op);
        if ((op->code == OP_IF || op->code == OP_WHILE) && !is_stream_operation(owner) &&
            d->chains[op->operands[0]->id])
            return false;
    }
    return launches;
}

static bool carry_on_device(Rewriter *r, Op *op)
{
    const Deferral *d = r->context;
    Builder *b = r->b;
    Values streams = {0};
    bool any = false;
    if (op->code != OP_FOR || !launches_without_waiting(d, op->regions[0]))
        return false;
    Value *one = ir_i32(b, 1);
    for (int i = 0; i < op->result_count; i++) {
        const Value *result = op->results[i];
        LIST_PUSH(b->arena, streams,
                  d->chains[result->id] ? ir_temporary(b, one, (Value *[]){one, one, one, one},
                                                       type_size(result->type))
                                        : NULL);
        any |= streams.items[i] != NULL;
    }
    if (!any)
        return false;
    Values initial = rewritten_all(r, op->operands + 1, op->result_count);
    store_scalars(b, streams, initial);
    const Op *loop = ir_begin_for(b, rewritten(r, op->operands[0]), initial);
    replace_all(r, op->regions[0]->arguments.items, loop->regions[0]->arguments.items,
                op->result_count + 1);
    read_scalars(r, streams, op->regions[0]->arguments.items + 1);
    Values next = inline_region(r, op->regions[0], NULL);
    b->location = op->location;
    store_scalars(b, streams, next);
    replace_all(r, op->results, ir_end(b, next), op->result_count);
    read_scalars(r, streams, op->results);
    return true;
}

/* Emits the host's work on `value` again, inside the stream operation being copied. */
static void sink(Rewriter *r, const Deferral *d, Value *value)
{
    Op *op = value->op;
    if (is_constant(value) || !d->chains[value->id] || !op || map_get(&d->is_stale, op) ||
        replacement_of(r, value))
        return;
    if (op->code == OP_READ) {
        Place place = rewritten_place(r, op);
        place.access.role = ROLE_INPUT;
        replace(r, value, ir_load(r->b, place));
        return;
    }
    for (int i = 0; i < op->operand_count; i++)
        sink(r, d, op->operands[i]);
    copy_op(r, op);
}

/* At a region's first op, sinks all that the region needs, so that it is in scope throughout. */
static bool sink_into_region(Rewriter *r, Op *first)
{
    const Region *region = first->parent;
    if (first != region->first || !is_stream_operation(region->owner))
        return false;
    Deferral *d = r->context;
    Rewriter sinker = {.b = r->b, .outer = r->outer};
    REGION_WALK (op, region) {
        for (int k = -1; k < op->region_count; k++) {
            Values used =
                k < 0 ? (Values){op->operands, op->operand_count, 0} : op->regions[k]->yields;
            LIST_EACH (value, used) {
                if (is_constant(*value) || !d->chains[(*value)->id])
                    continue;
                sink(&sinker, d, *value);
                replace(r, *value, rewritten(&sinker, *value));
            }
        }
    }
    /* What an earlier region of this operation sank is out of scope here. */
    LIST_EACH (yield, region->yields)
        if (!is_constant(*yield) && d->chains[(*yield)->id])
            replace(r, *yield, rewritten(&sinker, *yield));
    r->b->location = first->location;
    return false;
}

static void mark_stale(Builder *b, Deferral *d, const Op *writer)
{
    Values written = written_streams(b->arena, writer);
    LIST_EACH (read, d->reads)
        if (contains_value(written, (*read)->operands[ACCESS_STREAM]))
            map_set(b->arena, &d->is_stale, *read, (void *)writer);
}

static bool sink_reads(Rewriter *r, Op *op)
{
    Deferral *d = r->context;
    if (op->code == OP_RELEASE)
        return defined_by(op->operands[0], OP_TEMPORARY);
    if (is_scalar_read(op))
        LIST_PUSH(r->b->arena, d->reads, op);
    if (is_stream_operation(op)) {
        Rewriter inner = {.b = r->b, .hook = sink_into_region, .context = d, .outer = r};
        copy_op(&inner, op);
        replace_all(r, op->results, rewritten_all(&inner, op->results, op->result_count).items,
                    op->result_count);
    }
    mark_stale(r->b, d, op);
    return is_stream_operation(op);
}

static bool run_phase(Function *function, RewriteHook *hook, bool through_loops)
{
    Arena *arena = arena_create();
    Deferral deferral = {.chains = NEW_ARRAY(arena, int, function->value_count)};
    bool has_reads = false;
    REGION_WALK (op, function->body)
        has_reads |= is_scalar_read(op);
    if (has_reads) {
        trace_reads(&deferral, function->body, through_loops);
        exclude_host_values(&deferral, function);
        rewrite_function(function, hook, &deferral);
    }
    arena_destroy(arena);
    return has_reads;
}

void defer_reads(Function *function)
{
    if (function->entry->kind == ENTRY_PIPELINE && run_phase(function, carry_on_device, true))
        run_phase(function, sink_reads, false);
}
