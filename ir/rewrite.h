/* Copies ops through the builder, replacing values on the way. Inlining, unrolling, specialising
 * and every pass are copies with different replacements and hooks. */
#ifndef IR_REWRITE_H
#define IR_REWRITE_H

#include "ir/builder.h"

typedef struct Rewriter Rewriter;

/* Either emits what stands for `op`, replaces its results and returns true; or returns false to
 * have it copied. */
typedef bool RewriteHook(Rewriter *r, Op *op);

/* Set the first three fields and zero the rest. */
struct Rewriter {
    Builder *b;
    RewriteHook *hook; /* or NULL */
    void *context;
    const Rewriter *outer; /* consulted for values that this one has not replaced, or NULL */
    /* A whole function's values are found by id, which keeps neighbours close in memory. */
    struct Replacement *by_id;
    int id_count;
    Map by_address;
};

/* Rebuilds the whole function, then removes dead code. */
void rewrite_function(Function *function, RewriteHook *hook, void *context);

/* The same, but only if some op `matches`, since rebuilding is slow. Returns whether one did. */
bool rewrite_if_any(Function *function, bool (*matches)(const Op *op), RewriteHook *hook,
                    void *context);

void replace(Rewriter *r, const Value *old, Value *with);
void replace_all(Rewriter *r, Value *const *old, Value *const *with, int count);

/* What this rewriter itself has for `value`, or NULL. */
Value *replacement_of(const Rewriter *r, const Value *value);

/* What stands for `value` now: itself if nothing replaced it. */
Value *rewritten(const Rewriter *r, Value *value);
Values rewritten_all(const Rewriter *r, Value *const *values, int count);
Place rewritten_place(const Rewriter *r, const Op *access);

/* Offers `op` to the hook, then copies it. */
void rewrite_op(Rewriter *r, Op *op);

/* Copies `op` itself without asking the hook; the ops inside it are still offered. */
void copy_op(Rewriter *r, Op *op);

/* Copies an access with `guard`, a value of the function being built, in place of its own. */
void copy_under_guard(Rewriter *r, const Op *access, Value *guard);

/* A hook whose context is a bool, without which no access happens. Guards, unlike branches, let
 * the loads of several elements be in flight together. */
bool guard_access(Rewriter *r, Op *op);

/* Emits the region's ops here with `arguments` for its own, and returns what it yields. With NULL,
 * the caller has replaced the arguments. */
Values inline_region(Rewriter *r, const Region *region, Value *const *arguments);

/* Emits a counted loop as `turns` copies of its body. */
void unroll_loop(Rewriter *r, const Op *loop, int turns);

/* One side of an if, in which its condition is known. */
Values inline_branch(Rewriter *r, const Op *branch, bool taken);

/* inline_region with no hook, for a region whose outer values are in the function being built. */
Values inline_draft(Builder *b, const Region *region, Value *const *arguments);

/* Copies a stream operation as a draft (see ir_end_draft). Its outer values are then in the
 * function being built, so its regions can be inlined any number of times. */
Op *draft_op(Rewriter *r, Op *op);

/* Removes ops, results and carried values that nothing needs. */
void remove_dead_code(Function *function);

/* The same within a draft of a stream operation. */
void prune_draft(Op *draft);

#endif
