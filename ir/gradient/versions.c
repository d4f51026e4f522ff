/* Copy on write. Each write goes to a new temporary, which starts as a copy of the old one unless
 * it is wholly overwritten. Branches yield, and loops carry, the streams that they write. The
 * original streams stay, to answer questions about shapes. */
#include "ir/gradient/primal.h"
#include "ir/recursion.h"
#include "ir/streams.h"

typedef struct {
    Formals formals;
    const Map *levels;
    Map current; /* a root to its latest version, if it has been written */
} Versions;

/* Within one op. */
typedef struct {
    Map read, written; /* a stream to the view of the old, or the new, version */
} Redirection;

static const ElementLayout *opaque_layout(Arena *arena, int size)
{
    return arena_copy(arena, &(ElementLayout){.size = size}, sizeof(ElementLayout));
}

const ElementLayout *layout_of(Arena *arena, Formals formals, Value *stream)
{
    stream = stream_root(stream);
    const Op *op = stream->op ? stream->op : stream->region->owner;
    switch (op->code) {
    case OP_ARGUMENT: return formals.items[op->as.argument.parameter].layout;
    case OP_SNAPSHOT: return layout_of(arena, formals, op->operands[0]);
    case OP_IF: return layout_of(arena, formals, op->regions[0]->yields.items[stream->index]);
    case OP_FOR:
    case OP_WHILE:
        return layout_of(arena, formals,
                         op->operands[stream->index + (stream->op && op->code == OP_FOR)]);
    case OP_MAP:
        return opaque_layout(arena,
                             op->as.operation.vouts[stream->index].fields.items[0].element_size);
    default:
        return op->as.stream.layout ? op->as.stream.layout
                                    : opaque_layout(arena, op->as.stream.element_size);
    }
}

Value *view_on(const Rewriter *r, Value *view, Value *base)
{
    const Op *op = view->op;
    if (!op || !op_has(op, VIEW))
        return base;
    Values operands = rewritten_all(r, op->operands, op->operand_count);
    operands.items[0] = view_on(r, op->operands[0], base);
    return ir_op(r->b, op->code, IR_STREAM, operands, &op->as);
}

Value *temporary_like(Builder *b, Value *stream, int element_size)
{
    Value *extents[AXES], *rank = ir_query(b, stream, STREAM_RANK, 0);
    for (int axis = 0; axis < AXES; axis++)
        extents[axis] = ir_extent(b, stream, axis);
    return ir_temporary(b, rank, extents, element_size);
}

static Value *latest(const Rewriter *r, Value *value)
{
    const Versions *versions = r->context;
    Value *version =
        value->type == IR_STREAM ? map_get(&versions->current, stream_root(value)) : NULL;
    return version ? view_on(r, value, version) : rewritten(r, value);
}

static Values all_latest(const Rewriter *r, Value *const *values, int count, Values roots)
{
    Values all = {0};
    for (int i = 0; i < count + roots.count; i++) {
        Value *value = latest(r, i < count ? values[i] : roots.items[i - count]);
        LIST_PUSH(r->b->arena, all, value);
    }
    return all;
}

static void set_latest(Rewriter *r, Values roots, Value *const *versions)
{
    for (int i = 0; i < roots.count; i++)
        map_set(r->b->arena, &((Versions *)r->context)->current, roots.items[i], versions[i]);
}

/* Those from outside `op` that it writes. */
static Values written_roots(Arena *arena, const Op *op)
{
    Values roots = {0}, written = written_streams(arena, op);
    LIST_EACH (stream, written) {
        Value *root = stream_root(*stream);
        if (root->region->depth <= op->parent->depth && !contains_value(roots, root))
            LIST_PUSH(arena, roots, root);
    }
    return roots;
}

static bool passes_streams(const Op *op)
{
    for (int i = 0; i < op->result_count; i++)
        if (op->results[i]->type == IR_STREAM)
            return true;
    return false;
}

static void version_control(Rewriter *r, Op *op, Values roots)
{
    Builder *b = r->b;
    int first = op->code != OP_WHILE, count = op->result_count;
    Values before = all_latest(r, op->operands + first, is_loop(op) ? count : 0, roots),
           yields = {0};
    Value *control = rewritten(r, op->operands[0]);
    Op *copy = op->code == OP_IF    ? ir_begin_if(b, control)
               : op->code == OP_FOR ? ir_begin_for(b, control, before)
                                    : ir_begin_while(b, before);
    for (int i = 0; i < op->region_count; i++) {
        const Region *region = op->regions[i];
        if (i)
            ir_next_region(b, yields);
        Value **arguments = copy->regions[i]->arguments.items;
        set_latest(r, roots, is_loop(op) ? arguments + first + count : before.items);
        inline_region(r, region, arguments);
        yields = all_latest(r, region->yields.items, count, roots);
    }
    Value **results = ir_end(b, yields);
    replace_all(r, op->results, results, count);
    set_latest(r, roots, results + count);
}

static bool covers_root(const Value *stream)
{
    for (; stream->op && op_has(stream->op, VIEW); stream = stream->op->operands[0])
        if (stream->op->code == OP_DOMAIN)
            return false;
    return true;
}

bool overwrites_root(const Map *levels, const Op *op, const Value *root)
{
    const PrimalLevel *level = op->code == OP_INVOKE ? map_get(levels, op->as.level) : NULL;
    for (int i = 0; i < op->operand_count; i++)
        if (stream_root(op->operands[i]) == root && covers_root(op->operands[i]) &&
            (level ? invoke_writes(op, i) && !level->keeps_old[i] : op->code == OP_COPY && i == 0))
            return true;
    for (int i = 0; i < op->region_count; i++)
        REGION_EACH (store, op->regions[i])
            if (store->code == OP_STORE && store->as.access.role == ROLE_OUTPUT &&
                stream_root(store->operands[ACCESS_STREAM]) == root)
                return covers_root(store->operands[ACCESS_STREAM]) &&
                       is_constant(store->operands[ACCESS_GUARD]);
    return false;
}

static Value *new_version(Rewriter *r, const Op *writer, Value *root)
{
    Builder *b = r->b;
    const Versions *versions = r->context;
    const ElementLayout *layout = layout_of(b->function->module->arena, versions->formals, root);
    const Op *made = defined_by(root, OP_TEMPORARY);
    bool is_zeros = made && !made->as.stream.is_unknown && !map_get(&versions->current, root);
    Value *version = ir_name(temporary_like(b, rewritten(r, root), layout->size), root->name);
    version->op->as.stream.layout = layout;
    version->op->as.stream.is_stored = made && made->as.stream.is_stored;
    if (!is_zeros && !overwrites_root(versions->levels, writer, root))
        ir_effect(b, OP_COPY, VALUES(version, latest(r, root)), NULL);
    return version;
}

static bool redirect_access(Rewriter *r, Op *op)
{
    const Redirection *redirection = r->context;
    if (!is_access(op))
        return op->code == OP_PRINT || op->code == OP_ASSERT;
    Op redirected = *op;
    Value *stream = op->operands[ACCESS_STREAM];
    replace(r, stream,
            map_get(op->code == OP_LOAD ? &redirection->read : &redirection->written, stream));
    if (op->code == OP_LOAD && op->as.access.role == ROLE_OUTPUT)
        redirected.as.access.role = ROLE_INPUT;
    copy_op(r, &redirected);
    return true;
}

static void note_accesses(Rewriter *r, const Op *op, Map *streams, bool are_loads)
{
    for (int i = 0; i < op->region_count; i++) {
        REGION_WALK (access, op->regions[i]) {
            Value *stream = is_access(access) ? access->operands[ACCESS_STREAM] : NULL;
            if (stream && (access->code == OP_LOAD) == are_loads && !map_get(streams, stream))
                map_set(r->b->arena, streams, stream, latest(r, stream));
        }
    }
}

static bool writes_operand(const Op *op, int operand)
{
    return op->code == OP_SORT || (op->code == OP_COPY && operand == 0) ||
           invoke_writes(op, operand);
}

/* Any op that touches the elements of streams. */
static void version_use(Rewriter *r, Op *op, Values roots)
{
    Builder *b = r->b;
    Redirection redirection = {0};
    Values versions = {0}, operands = all_latest(r, op->operands, op->operand_count, NO_VALUES);
    note_accesses(r, op, &redirection.read, true);
    LIST_EACH (root, roots) {
        Value *version = new_version(r, op, *root);
        LIST_PUSH(b->arena, versions, version);
    }
    set_latest(r, roots, versions.items);
    note_accesses(r, op, &redirection.written, false);
    for (int i = 0; i < op->operand_count; i++)
        if (writes_operand(op, i))
            operands.items[i] = latest(r, op->operands[i]);
    Op redirected = *op;
    redirected.operands = operands.items;
    Rewriter inner = {.b = b, .hook = redirect_access, .context = &redirection, .outer = r};
    copy_op(&inner, &redirected);
    replace_all(r, op->results, rewritten_all(&inner, op->results, op->result_count).items,
                op->result_count);
}

static bool version_op(Rewriter *r, Op *op)
{
    switch (op->code) {
    case OP_RELEASE:
    case OP_PRINT: return true;
    case OP_SNAPSHOT:
        replace(r, op->results[0], rewritten(r, op->operands[0]));
        set_latest(r, VALUES(op->results[0]), VALUES(latest(r, op->operands[0])).items);
        return true;
    case OP_IF:
    case OP_FOR:
    case OP_WHILE: {
        Values roots = written_roots(r->b->arena, op);
        if (!roots.count && !passes_streams(op))
            return false;
        version_control(r, op, roots);
        return true;
    }
    case OP_MAP:
    case OP_REDUCE:
    case OP_SCAN:
    case OP_SORT:
    case OP_COPY:
    case OP_INVOKE:
    case OP_READ:
    case OP_RESULT: version_use(r, op, written_roots(r->b->arena, op)); return true;
    default: return false;
    }
}

void make_versions(Function *primal, Formals formals, const Map *levels)
{
    rewrite_function(primal, version_op, &(Versions){formals, .levels = levels});
}
