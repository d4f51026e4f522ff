/* The forward sweep runs the whole primal, though the reverse needs only part of it. This removes
 * the writes whose elements nothing reads. */
#include "ir/gradient/reversal.h"
#include "ir/recursion.h"
#include "ir/streams.h"

typedef struct {
    Arena *arena;
    Map readers; /* a root, or an array of streams, to an op that needs its elements */
    Map is_used; /* results of INVOKE */
    Functions gradients;
    bool has_grown;
} Needs;

static void need(Needs *needs, Value *stream, const Op *reader)
{
    Value *root = stream_root(stream);
    if (stream->type < IR_STREAM || map_get(&needs->readers, root))
        return;
    map_set(needs->arena, &needs->readers, root, (void *)reader);
    needs->has_grown = true;
    const Op *op = root->op ? root->op : root->region->owner;
    int index = root->index - (!root->op && op->code == OP_FOR);
    if (op->code == OP_GET)
        need(needs, op->operands[0], reader);
    if (is_loop(op))
        need(needs, op->operands[index + (op->code == OP_FOR)], reader);
    for (int i = 0; i < op->region_count && op->code != OP_MAP; i++)
        need(needs, op->regions[i]->yields.items[index], reader);
}

/* A branch may choose which of two streams is to be written. */
static bool is_needed(const Needs *needs, Value *stream)
{
    Value *root = stream_root(stream);
    const Op *choice = defined_by(root, OP_IF);
    for (int i = 0; choice && i < 2; i++)
        if (is_needed(needs, choice->regions[i]->yields.items[root->index]))
            return true;
    return defined_by(root, OP_ARGUMENT) || map_get(&needs->readers, root);
}

static bool is_writer(const Op *op)
{
    return is_stream_operation(op) || op->code == OP_COPY || op->code == OP_SORT ||
           op->code == OP_INVOKE;
}

static bool is_live(const Needs *needs, const Op *writer)
{
    Values written = written_streams(needs->arena, writer);
    LIST_EACH (stream, written)
        if (is_needed(needs, *stream))
            return true;
    for (int i = 0; i < writer->result_count; i++)
        if (writer->code == OP_MAP || map_get(&needs->is_used, writer->results[i]))
            return true;
    return false;
}

/* A reverse level is given all that its primal was, and may not need it. */
static bool reads_operand(const Needs *needs, const Op *op, int operand)
{
    LIST_EACH (gradient, needs->gradients) {
        if (op->code != OP_INVOKE || op->as.level->body != *gradient)
            continue;
        REGION_EACH (argument, (*gradient)->body)
            if (argument->code == OP_ARGUMENT && argument->as.argument.parameter == operand)
                return map_get(&needs->readers, argument->results[0]) != NULL;
        return false;
    }
    return op->code == OP_COPY ? operand == 1
                               : op->code == OP_LOAD || op->code == OP_READ || is_writer(op);
}

static void note_needs(Needs *needs, const Region *region)
{
    LIST(const Op *) ops = {0};
    REGION_EACH (op, region)
        LIST_PUSH(needs->arena, ops, op);
    while (ops.count) {
        const Op *op = ops.items[--ops.count];
        if (is_writer(op) && !is_live(needs, op))
            continue;
        for (int i = 0; i < op->region_count; i++)
            note_needs(needs, op->regions[i]);
        if (op->code == OP_SET && map_get(&needs->readers, op->operands[0]))
            need(needs, op->operands[2], map_get(&needs->readers, op->operands[0]));
        for (int i = 0; i < op->operand_count; i++)
            if (reads_operand(needs, op, i))
                need(needs, op->operands[i], op);
    }
}

static bool uses_result(const Op *op, const Value *value)
{
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i] == value)
            return true;
    return false;
}

static bool drop_dead_write(Rewriter *r, Op *op)
{
    if (op->code == OP_STORE)
        return !is_needed(r->context, op->operands[ACCESS_STREAM]);
    return is_writer(op) && !is_live(r->context, op);
}

/* A kernel loads its outputs on entry; the line to blame is the one that uses the value. */
static Location first_use(const Op *reader)
{
    for (const Op *op = reader; op && reader->code == OP_LOAD; op = walk_next(op, reader->parent))
        if (uses_result(op, reader->results[0]))
            return op->location;
    return reader->location;
}

static bool check_old_values(const Function *function, const Needs *needs)
{
    REGION_EACH (op, function->body) {
        const Op *reader = op->code == OP_TEMPORARY && op->as.stream.is_unknown
                               ? map_get(&needs->readers, op->results[0])
                               : NULL;
        if (!reader)
            continue;
        report_error(function->module->diagnostics, first_use(reader),
                     "the gradient depends on the old value of the output '%s', which it is not "
                     "given; pass that as an input, or work in a temporary",
                     op->results[0]->name);
        return false;
    }
    return true;
}

static void note_used(Needs *needs, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (defined_by(values[i], OP_INVOKE))
            map_set(needs->arena, &needs->is_used, values[i], values[i]);
}

/* Gives the size of all the functions. */
static int find_needs(Needs *needs)
{
    int size = 0;
    LIST_EACH (gradient, needs->gradients) {
        REGION_WALK (op, (*gradient)->body) {
            size++;
            note_used(needs, op->operands, op->operand_count);
            for (int i = 0; i < op->region_count; i++)
                note_used(needs, op->regions[i]->yields.items, op->regions[i]->yields.count);
        }
    }
    do {
        needs->has_grown = false;
        LIST_EACH (gradient, needs->gradients)
            note_needs(needs, (*gradient)->body);
    } while (needs->has_grown);
    return size;
}

bool remove_dead_streams(Functions gradients)
{
    Arena *arena = arena_create();
    Needs needs;
    for (int earlier = INT32_MAX;;) {
        needs = (Needs){arena, .gradients = gradients};
        int size = find_needs(&needs);
        if (size >= earlier)
            break;
        earlier = size;
        LIST_EACH (gradient, gradients)
            rewrite_function(*gradient, drop_dead_write, &needs);
    }
    bool is_sound = true;
    LIST_EACH (gradient, gradients)
        is_sound = is_sound && check_old_values(*gradient, &needs);
    arena_destroy(arena);
    return is_sound;
}
