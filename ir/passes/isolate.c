/* Every read sees the streams as they were before the call. The runtime sees to that between an
 * entry's arguments, and this pass tells it where a snapshot is needless; within a pipeline the
 * pass adds the snapshots itself. */
#include "ir/passes/passes.h"
#include "ir/recursion.h"
#include "ir/rewrite.h"
#include "ir/streams.h"

/* Whether each element's body writes that element and no other. */
static bool writes_in_place(const Op *operation)
{
    if (operation->code != OP_MAP || operation->result_count)
        return false;
    REGION_WALK (op, operation->regions[0])
        if (is_access(op) && op->as.access.role == ROLE_SCATTER)
            return false;
    return true;
}

/* `writer` is an operation that writes in place, or NULL. */
static bool reads_in_place(const Op *writer, const Op *load)
{
    /* A gather goes through the read-only cache, which nothing may write under. */
    return writer && load->as.access.role != ROLE_MEMORY && is_own_element(writer, load);
}

static bool needs_snapshot(const Op *in_place, const Op *load, Values written)
{
    Value *stream = load->operands[ACCESS_STREAM], *root = stream_root(stream);
    bool may_iterate =
        !root->op || root->op->code == OP_ITERATOR || root->op->code == OP_IF || is_loop(root->op);
    if (load->as.access.role == ROLE_MEMORY && may_iterate)
        return true;
    LIST_EACH (target, written)
        if (may_alias(stream, *target) && !(stream == *target && reads_in_place(in_place, load)))
            return true;
    return false;
}

static bool is_input_load(const Op *op)
{
    return op->code == OP_LOAD && op->as.access.role != ROLE_OUTPUT;
}

static bool redirect_load(Rewriter *r, Op *op)
{
    Value *snapshot = is_input_load(op) ? map_get(r->context, op->operands[ACCESS_STREAM]) : NULL;
    if (!snapshot)
        return false;
    Place place = rewritten_place(r, op);
    place.stream = snapshot;
    replace(r, op->results[0], ir_load(r->b, place));
    return true;
}

/* A level takes its inputs to be in memory, and apart from its outputs. */
static bool snapshot_arguments(Rewriter *r, const Op *invoke)
{
    Builder *b = r->b;
    Values written = written_streams(b->arena, invoke), taken = {0};
    Values arguments = rewritten_all(r, invoke->operands, invoke->operand_count);
    for (int i = 0; i < arguments.count; i++) {
        Value *input = invoke->operands[i];
        if (input->type != IR_STREAM || invoke_writes(invoke, i))
            continue;
        Values operands = rewritten_all(r, &input, 1);
        LIST_EACH (target, written)
            if (may_alias(input, *target))
                LIST_PUSH(b->arena, operands, rewritten(r, *target));
        arguments.items[i] = ir_op(b, OP_SNAPSHOT, IR_STREAM, operands, NULL);
        LIST_PUSH(b->arena, taken, arguments.items[i]);
    }
    replace_all(r, invoke->results, ir_invoke(b, invoke->as.level, arguments)->results,
                invoke->result_count);
    LIST_EACH (snapshot, taken)
        ir_effect(b, OP_RELEASE, VALUES(*snapshot), NULL);
    return true;
}

static bool snapshot_inputs(Rewriter *r, Op *operation)
{
    if (operation->code == OP_INVOKE)
        return snapshot_arguments(r, operation);
    if (!is_stream_operation(operation))
        return false;
    Builder *b = r->b;
    Values written = written_streams(b->arena, operation), taken = {0};
    const Op *in_place = writes_in_place(operation) ? operation : NULL;
    Map snapshots = {0};
    for (int i = 0; i < operation->region_count; i++) {
        REGION_WALK (op, operation->regions[i]) {
            if (!is_input_load(op) || map_get(&snapshots, op->operands[0]) ||
                !needs_snapshot(in_place, op, written))
                continue;
            Values operands = rewritten_all(r, op->operands, 1);
            LIST_EACH (target, written)
                LIST_PUSH(b->arena, operands, rewritten(r, *target));
            LIST_PUSH(b->arena, taken, ir_op(b, OP_SNAPSHOT, IR_STREAM, operands, NULL));
            map_set(b->arena, &snapshots, op->operands[0], taken.items[taken.count - 1]);
        }
    }
    Rewriter inner = {.b = b, .hook = redirect_load, .context = &snapshots, .outer = r};
    copy_op(&inner, operation);
    for (int i = 0; i < operation->result_count; i++)
        replace(r, operation->results[i], rewritten(&inner, operation->results[i]));
    LIST_EACH (snapshot, taken)
        ir_effect(b, OP_RELEASE, VALUES(*snapshot), NULL);
    return true;
}

static Parameter *parameter_of(const Function *function, Value *stream)
{
    const Op *argument =
        stream->type == IR_STREAM ? defined_by(stream_root(stream), OP_ARGUMENT) : NULL;
    return argument ? &function->entry->parameters.items[argument->as.argument.parameter] : NULL;
}

/* `in_place` is the top-level op around `op` if that is the first to write a parameter, and writes
 * in place. */
static void note_use(const Function *function, const Op *op, bool has_written, const Op *in_place)
{
    if (op->code == OP_QUERY || op->code == OP_REQUIRE || op->code == OP_OVERLAPS)
        return;
    for (int i = 0; i < op->operand_count; i++) {
        Parameter *parameter = parameter_of(function, op->operands[i]);
        if (!parameter)
            continue;
        bool is_load = op->code == OP_LOAD;
        parameter->needs_memory |= is_load && op->as.access.role == ROLE_MEMORY;
        if (has_written &&
            !(is_load && defined_by(op->operands[i], OP_ARGUMENT) && reads_in_place(in_place, op)))
            parameter->allows_in_place = false;
        /* It may be read under that name at any later time. */
        parameter->allows_in_place &= op->code != OP_SNAPSHOT;
    }
}

static void describe_parameters(const Function *function)
{
    bool has_written = false;
    LIST_EACH (parameter, function->entry->parameters)
        parameter->allows_in_place = true;
    REGION_EACH (top, function->body) {
        bool is_first_writer = !has_written;
        Values written = written_streams(function->arena, top);
        LIST_EACH (stream, written) {
            bool is_chosen = defined_by(stream_root(*stream), OP_IF);
            has_written |= is_chosen || parameter_of(function, *stream);
            is_first_writer &= !is_chosen && stream_root(*stream) == *stream;
        }
        const Op *in_place = is_first_writer && writes_in_place(top) ? top : NULL;
        note_use(function, top, has_written, NULL);
        for (int i = 0; i < top->region_count; i++)
            REGION_WALK (op, top->regions[i])
                note_use(function, op, has_written, in_place);
    }
}

void isolate(Function *function)
{
    if (function->entry->body != function)
        return;
    describe_parameters(function);
    if (function->entry->kind == ENTRY_PIPELINE)
        rewrite_function(function, snapshot_inputs, NULL);
}
