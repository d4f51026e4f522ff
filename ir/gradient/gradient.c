/* The steps from a primal to its gradient. */
#include "ir/fusion/fusion.h"
#include "ir/gradient/reversal.h"
#include "ir/passes/passes.h"
#include "ir/streams.h"

/* A temporary in which a derivative is added up, and the output that takes its place. */
typedef struct {
    Value *output;
    const ElementLayout *layout;
    bool starts_as_zeros;
} Destination;

typedef struct {
    const Map *destinations;
    Map first_users; /* an op to the temporaries that are zeroed before it */
} Redirection;

static void zero_destination(const Rewriter *r, const Value *temporary)
{
    const Destination *destination = map_get(((Redirection *)r->context)->destinations, temporary);
    fill_with_zeros(r->b, rewritten(r, destination->output), destination->layout);
}

/* Zeros come as late as they can, so that the host does not wait for them to read a total. */
static bool use_destination(Rewriter *r, Op *op)
{
    Redirection *redirection = r->context;
    Arena *arena = r->b->arena;
    const Values *due = map_get(&redirection->first_users, op);
    for (int i = 0; due && i < due->count; i++)
        zero_destination(r, due->items[i]);
    Value *temporary = op->code == OP_TEMPORARY ? op->results[0] : NULL;
    const Destination *destination =
        temporary ? map_get(redirection->destinations, temporary) : NULL;
    if (!destination)
        return false;
    replace(r, temporary, rewritten(r, destination->output));
    if (!destination->starts_as_zeros)
        return true;
    const Op *user = op->next;
    while (user && !contains_value(used_streams(arena, user), temporary))
        user = user->next;
    if (!user) {
        zero_destination(r, temporary);
        return true;
    }
    if (!map_get(&redirection->first_users, user))
        map_set(arena, &redirection->first_users, user, NEW(arena, Values));
    Values *zeroed = map_get(&redirection->first_users, user);
    LIST_PUSH(arena, *zeroed, temporary);
    return true;
}

/* Adds the temporaries that `adjoint` may be, looking into branches. False if it may be another. */
static bool find_temporaries(Reversal *v, const Map *destinations, Value *adjoint, Values *found)
{
    const Op *branch = defined_by(adjoint, OP_IF);
    for (int side = 0; branch && side < 2; side++) {
        Value *yield = branch->regions[side]->yields.items[adjoint->index];
        if (yield->region != branch->regions[side] ||
            !find_temporaries(v, destinations, yield, found))
            return false;
    }
    if (!branch)
        LIST_PUSH(v->arena, *found, adjoint);
    return branch || (defined_by(adjoint, OP_TEMPORARY) && !map_get(destinations, adjoint));
}

static void deliver(Reversal *v, const Formal *formal, Value *adjoint, Map *destinations)
{
    Value *output = v->arguments[formal->derivative];
    if (formal->type != IR_STREAM) {
        ir_formal_result(v->b, formal->derivative, adjoint ? adjoint : ir_zero(v->b, formal->type));
        return;
    }
    adjoint = adjoint ? adjoint : new_adjoint(v, output, formal->layout, true);
    Values temporaries = {0};
    if (!formal->layout->is_all_real || !find_temporaries(v, destinations, adjoint, &temporaries)) {
        ir_effect(v->b, OP_COPY, VALUES(output, adjoint), NULL);
        return;
    }
    LIST_EACH (temporary, temporaries) {
        Destination destination = {output, formal->layout, map_get(&v->zeroed, *temporary) != NULL};
        map_set(v->arena, destinations, *temporary,
                arena_copy(v->arena, &destination, sizeof destination));
    }
}

static void reverse_function(Reversal *v, const Function *primal, Function *gradient)
{
    Builder *b = v->b = builder_start(gradient);
    Formals formals = v->formals;
    Adjoint **adjoints = NEW_ARRAY(v->arena, Adjoint *, formals.count);
    v->adjoints = NEW_ARRAY(v->arena, Adjoint, primal->value_count);
    v->arguments = v->seeds = NEW_ARRAY(v->arena, Value *, formals.count);
    for (int i = 0; i < formals.count; i++)
        v->arguments[i] = ir_formal(b, &formals.items[i], i);
    REGION_EACH (op, primal->body)
        if (op->code == OP_ARGUMENT)
            adjoints[op->as.argument.parameter] = adjoint_of(v, op->results[0]);
    Rewriter r = {.b = b};
    reverse_region(v, &r, primal->body, NULL);
    Map destinations = {0};
    for (int i = 0; i < formals.count; i++)
        if (formals.items[i].derivative)
            deliver(v, &formals.items[i], adjoints[i] ? adjoints[i]->value : NULL, &destinations);
    builder_finish(b);
    if (v->derivation->has_failed)
        return;
    verify_function(gradient, "gradient");
    rewrite_function(gradient, use_destination, &(Redirection){.destinations = &destinations});
}

static Function *copy_of(Arena *arena, const Function *primal)
{
    Function *copy = NEW(arena, Function);
    *copy = (Function){.module = primal->module, .entry = primal->entry, .keeps_slopes = true};
    Builder *b = builder_start(copy);
    inline_draft(b, primal->body, NULL);
    builder_finish(b);
    return copy;
}

void derive_function(Derivation *derivation, const Function *primal, Formals formals,
                     const UsualShape *shapes, Function *gradient)
{
    Arena *arena = derivation->arena;
    bool *is_named = NEW_ARRAY(arena, bool, formals.count);
    for (int i = 0; i < formals.count; i++)
        is_named[i] = formals.items[i].derivative != 0;
    Function *own = copy_of(arena, primal);
    bool *is_active = find_activity(arena, own, is_named);
    if (spell_out_reductions(own, is_active))
        is_active = find_activity(arena, own, is_named);
    derivation->has_failed = derivation->has_failed || !check_differentiable(own, is_active);
    if (!derivation->has_failed)
        reverse_function(&(Reversal){derivation, .arena = arena, .formals = formals,
                                     .shapes = shapes, .is_active = is_active},
                         own, gradient);
    LIST_PUSH(arena, derivation->gradients, gradient);
    arena_destroy(own->arena);
}

static bool finish_gradients(const Derivation *derivation)
{
    LIST_EACH (gradient, derivation->gradients) {
        finish_callees(derivation->arena, (*gradient)->body);
        lower_descending_loops(*gradient);
        promote(*gradient);
    }
    if (!remove_dead_streams(derivation->gradients))
        return false;
    LIST_EACH (gradient, derivation->gradients)
        count_references(*gradient);
    return true;
}

/* Derives the gradient from a copy of the primal, in which `shapes` hold unless they are NULL. */
static Function *derive_version(Derivation *derivation, const Function *primal, Formals formals,
                                const UsualShape *shapes)
{
    Function *own = copy_of(derivation->arena, primal),
             *gradient = NEW(derivation->arena, Function);
    *gradient = (Function){.module = primal->module, .entry = primal->entry};
    if (shapes)
        assume_usual_shapes(own, formals, shapes);
    take_out_shared_loops(own);
    make_versions(own, formals, &derivation->levels);
    derive_function(derivation, own, formals, shapes, gradient);
    arena_destroy(own->arena);
    return gradient;
}

typedef struct {
    Value **actuals;
    Values results;
    bool is_minor;
} Inlining;

static bool pass_actuals(Rewriter *r, Op *op)
{
    Inlining *inlining = r->context;
    if (op->code == OP_ARGUMENT)
        replace(r, op->results[0], inlining->actuals[op->as.argument.parameter]);
    else if (op->code == OP_RESULT)
        LIST_PUSH(r->b->arena, inlining->results, rewritten(r, op->operands[0]));
    else if (is_stream_operation(op))
        op->as.operation.is_minor |= inlining->is_minor;
    return op->code == OP_ARGUMENT || op->code == OP_RESULT;
}

static Values inline_gradient(Builder *b, const Function *gradient, Value **actuals, bool is_minor)
{
    Inlining inlining = {actuals, .is_minor = is_minor};
    inline_region(&(Rewriter){.b = b, .hook = pass_actuals, .context = &inlining}, gradient->body,
                  NULL);
    return inlining.results;
}

static void inline_versions(Builder *b, const Function *usual, const Function *general,
                            Value *is_usual, Value **actuals)
{
    if (usual && general)
        ir_begin_if(b, is_usual);
    Value **results = NULL;
    Values first = inline_gradient(b, usual ? usual : general, actuals, false);
    if (usual && general) {
        ir_next_region(b, first);
        results = ir_end(b, inline_gradient(b, general, actuals, true));
    }
    int count = 0;
    REGION_EACH (op, (usual ? usual : general)->body)
        if (op->code == OP_RESULT && count < first.count)
            actuals[op->as.argument.parameter] = (results ? results : first.items)[count++];
}

bool emit_gradient(Builder *b, Function *primal, Formals formals, PrimalLevels levels,
                   Value **actuals)
{
    Derivation derivation = {.arena = arena_create()};
    Location location = b->location;
    prepare_levels(&derivation, levels);
    simplify(primal);
    const UsualShape *shapes = find_usual_shapes(derivation.arena, primal, formals);
    Value *is_usual = shapes ? are_usual_shapes(b, shapes, (Values){actuals, formals.count, 0})
                             : ir_bool(b, false);
    Function *usual = NULL, *general = NULL;
    if (!is_integer_constant(is_usual, 0))
        usual = derive_version(&derivation, primal, formals, shapes);
    if (!is_integer_constant(is_usual, 1))
        general = derive_version(&derivation, primal, formals, NULL);
    bool is_sound = !derivation.has_failed && finish_gradients(&derivation);
    if (is_sound)
        inline_versions(b, usual, general, is_usual, actuals);
    b->location = location;
    arena_destroy(usual ? usual->arena : NULL);
    arena_destroy(general ? general->arena : NULL);
    arena_destroy(derivation.arena);
    return is_sound;
}
