/* Ends each temporary after its last use, so that those whose lives do not overlap share memory.
 * One that a loop or branch passes on under another name keeps the release that it has. */
#include "ir/passes/passes.h"
#include "ir/recursion.h"
#include "ir/rewrite.h"
#include "ir/streams.h"

typedef struct {
    Arena *arena;
    Map last_use; /* a temporary to an op of its region */
    Map escapes;
    Map endings; /* an op to the Values released after it */
    Values temporaries;
} Lives;

/* A snapshot that turns out needless is the stream itself. */
static Value *owner_of(Value *stream)
{
    Value *root = stream_root(stream);
    return defined_by(root, OP_SNAPSHOT) ? owner_of(root->op->operands[0]) : root;
}

static void note_escapes(Lives *lives, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i]->type == IR_STREAM)
            map_set(lives->arena, &lives->escapes, owner_of(values[i]), values[i]);
}

static void note_uses(Lives *lives, Op *op)
{
    if (op->code == OP_TEMPORARY)
        LIST_PUSH(lives->arena, lives->temporaries, op->results[0]);
    if (is_loop(op) || op->code == OP_RESULT || op->code == OP_SET || op->code == OP_SELECT)
        note_escapes(lives, op->operands, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        note_escapes(lives, op->operands + i, invoke_replaces(op, i));
    for (int i = 0; i < op->region_count; i++)
        note_escapes(lives, op->regions[i]->yields.items, op->regions[i]->yields.count);
    for (int i = 0; i < op->operand_count && op->code != OP_RELEASE; i++) {
        Value *root = op->operands[i]->type == IR_STREAM ? owner_of(op->operands[i]) : NULL;
        if (!root || !defined_by(root, OP_TEMPORARY))
            continue;
        Op *user = op;
        while (user->parent != root->region)
            user = user->parent->owner;
        map_set(lives->arena, &lives->last_use, root, user);
    }
}

static bool release_after(Rewriter *r, Op *op)
{
    const Lives *lives = r->context;
    if (op->code == OP_RELEASE)
        return defined_by(op->operands[0], OP_TEMPORARY) &&
               !map_get(&lives->escapes, op->operands[0]);
    const Values *ending = map_get(&lives->endings, op);
    if (!ending)
        return false;
    copy_op(r, op);
    LIST_EACH (temporary, *ending)
        ir_effect(r->b, OP_RELEASE, VALUES(rewritten(r, *temporary)), NULL);
    return true;
}

void release_early(Function *function)
{
    if (function->entry->kind != ENTRY_PIPELINE)
        return;
    Lives lives = {.arena = arena_create()};
    REGION_WALK (op, function->body)
        note_uses(&lives, op);
    LIST_EACH (temporary, lives.temporaries) {
        const Op *user = map_get(&lives.last_use, *temporary);
        if (!user || map_get(&lives.escapes, *temporary))
            continue;
        if (!map_get(&lives.endings, user))
            map_set(lives.arena, &lives.endings, user, NEW(lives.arena, Values));
        Values *ending = map_get(&lives.endings, user);
        LIST_PUSH(lives.arena, *ending, *temporary);
    }
    rewrite_function(function, release_after, &lives);
    arena_destroy(lives.arena);
}
