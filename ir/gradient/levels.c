/* A recursive pipeline's level (ir/recursion.h) gets a second one for its reverse. That takes the
 * level's operands, with each output as it was before the call; then the adjoints of its outputs
 * and results; and gives those of the operands that are active. */
#include "ir/gradient/reversal.h"
#include "ir/passes/passes.h"
#include "ir/recursion.h"
#include "ir/streams.h"

typedef struct Reverse {
    Entry *level;
    const bool *is_named; /* for each operand */
    const struct Reverse *next;
} Reverse;

typedef enum { LEAVES, OVERWRITES, READS } Touch;

static bool mentions(const Op *op, const Value *stream)
{
    for (int i = 0; i < op->operand_count && op->code != OP_QUERY && op->code != OP_REQUIRE; i++)
        if (stream_root(op->operands[i]) == stream && !op_has(op, VIEW) &&
            op->code != OP_OVERLAPS && !(op->code == OP_COPY && i == 0))
            return true;
    return false;
}

static Touch first_touch(Arena *arena, const Map *levels, const Region *region,
                         const Value *stream);

static Touch touch_of(Arena *arena, const Map *levels, const Op *op, const Value *stream)
{
    if (op->code == OP_IF || is_loop(op)) {
        Touch first = first_touch(arena, levels, op->regions[0], stream);
        Touch second = is_loop(op) ? LEAVES : first_touch(arena, levels, op->regions[1], stream);
        return first == READS || second == READS ? READS : first == second ? first : LEAVES;
    }
    int uses = 0;
    for (int i = 0; i < op->region_count; i++)
        REGION_WALK (inner, op->regions[i])
            if (inner->code == OP_LOAD && mentions(inner, stream))
                return READS;
    for (int i = 0; i < op->operand_count; i++)
        uses += stream_root(op->operands[i]) == stream;
    if (uses <= 1 && overwrites_root(levels, op, stream))
        return OVERWRITES;
    Values written = written_streams(arena, op);
    LIST_EACH (each, written)
        if (stream_root(*each) == stream)
            return READS;
    return mentions(op, stream) ? READS : LEAVES;
}

static Touch first_touch(Arena *arena, const Map *levels, const Region *region, const Value *stream)
{
    Touch touch = LEAVES;
    for (const Op *op = region->first; op && touch == LEAVES; op = op->next)
        touch = touch_of(arena, levels, op, stream);
    return touch;
}

/* Every output is taken to be overwritten, until some level is seen to keep or read it. */
static void find_overwritten(Derivation *derivation, PrimalLevels levels)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        LIST_EACH (level, levels) {
            REGION_EACH (op, level->body->body) {
                bool *keeps = op->code == OP_ARGUMENT && op->results[0]->type == IR_STREAM
                                  ? &level->keeps_old[op->as.argument.parameter]
                                  : NULL;
                if (keeps && !*keeps &&
                    first_touch(derivation->arena, &derivation->levels, op->parent,
                                op->results[0]) != OVERWRITES)
                    has_changed = *keeps = true;
            }
        }
    }
}

/* Whether that parameter of the level is an output or result with an adjoint. */
static bool has_seed(const PrimalLevel *level, int parameter)
{
    const Formal *formal = &level->formals.items[parameter];
    return level->level->parameters.items[parameter].kind >= PARAMETER_OUTPUT &&
           (formal->type == IR_STREAM ? formal->layout->reals.count : is_float(formal->type));
}

static int operand_count_of(const PrimalLevel *level)
{
    int count = 0;
    LIST_EACH (parameter, level->level->parameters)
        count += parameter->kind != PARAMETER_RESULT;
    return count;
}

static int seed_number(const PrimalLevel *level, int parameter)
{
    int number = operand_count_of(level);
    for (int i = 0; i < parameter; i++)
        number += has_seed(level, i);
    return number;
}

static bool renumber_result(Rewriter *r, Op *op)
{
    int parameter = op->as.argument.parameter;
    if (op->code == OP_RESULT && has_seed(r->context, parameter))
        ir_formal_result(r->b, seed_number(r->context, parameter), rewritten(r, op->operands[0]));
    return op->code == OP_RESULT;
}

/* Gives the level the form of any other primal. */
static void add_seeds(PrimalLevel *level)
{
    const Region *old = level->body->body;
    Rewriter r = {.b = builder_start(level->body), .hook = renumber_result, .context = level};
    inline_region(&r, old, NULL);
    REGION_EACH (op, old)
        if (op->code == OP_ARGUMENT && has_seed(level, op->as.argument.parameter))
            ir_formal_result(r.b, seed_number(level, op->as.argument.parameter),
                             rewritten(&r, op->results[0]));
    builder_finish(r.b);
}

void prepare_levels(Derivation *derivation, PrimalLevels levels)
{
    LIST_EACH (level, levels) {
        level->keeps_old = NEW_ARRAY(derivation->arena, bool, level->formals.count);
        map_set(derivation->arena, &derivation->levels, level->level, level);
        simplify(level->body);
        take_out_shared_loops(level->body);
    }
    find_overwritten(derivation, levels);
    LIST_EACH (level, levels) {
        add_seeds(level);
        make_versions(level->body, level->formals, &derivation->levels);
    }
}

static void add_parameter(Module *module, Entry *reverse, Formals *formals,
                          const PrimalLevel *level, int model, ParameterKind kind)
{
    Parameter parameter = level->level->parameters.items[model];
    parameter.kind = kind;
    LIST_PUSH(module->arena, reverse->parameters, parameter);
    LIST_PUSH(module->arena, *formals, level->formals.items[model]);
}

static ParameterKind kind_to_read(const PrimalLevel *level, int parameter)
{
    return level->formals.items[parameter].type == IR_STREAM ? PARAMETER_INPUT : PARAMETER_CONSTANT;
}

static const Reverse *derive_level(Derivation *derivation, const PrimalLevel *level,
                                   const bool *is_named)
{
    Module *module = level->body->module;
    Reverse *reverse = NEW(derivation->arena, Reverse);
    *reverse =
        (Reverse){level_create(module, arena_format(module->arena, "d_%s", level->level->name),
                               level->level->location),
                  is_named, map_get(&derivation->reverses, level)};
    map_set(derivation->arena, &derivation->reverses, level, reverse);
    Formals formals = {0};
    int count = operand_count_of(level);
    for (int i = 0; i < count; i++)
        add_parameter(module, reverse->level, &formals, level, i, kind_to_read(level, i));
    for (int i = 0; i < level->formals.count; i++)
        if (has_seed(level, i))
            add_parameter(module, reverse->level, &formals, level, i, kind_to_read(level, i));
    for (int are_streams = 1; are_streams >= 0; are_streams--) {
        for (int i = 0; i < count; i++) {
            if (!is_named[i] || (level->formals.items[i].type == IR_STREAM) != are_streams)
                continue;
            add_parameter(module, reverse->level, &formals, level, i,
                          are_streams ? PARAMETER_OUTPUT : PARAMETER_RESULT);
            formals.items[i].derivative = formals.count - 1;
        }
    }
    reverse->level->body = function_create(module, reverse->level);
    derive_function(derivation, level->body, formals, NULL, reverse->level->body);
    return reverse;
}

/* One that gives more than is asked for serves too. */
static const Reverse *reverse_for(Reversal *v, const PrimalLevel *level, const Op *invoke)
{
    bool *is_named = NEW_ARRAY(v->arena, bool, invoke->operand_count);
    for (int i = 0; i < invoke->operand_count; i++)
        is_named[i] =
            is_active(v, invoke->operands[i]) && (!invoke_writes(invoke, i) || level->keeps_old[i]);
    for (const Reverse *known = map_get(&v->derivation->reverses, level); known;
         known = known->next) {
        bool serves = true;
        for (int i = 0; i < invoke->operand_count; i++)
            serves &= known->is_named[i] || !is_named[i];
        if (serves)
            return known;
    }
    return derive_level(v->derivation, level, is_named);
}

/* An output's new version starts as a copy of the old one, unless that is zeros or goes unread. */
static Value *before_call(Reversal *v, const Rewriter *r, const Op *invoke, Value *output)
{
    REGION_EACH (op, invoke->parent)
        if (op->code == OP_COPY && op->operands[0] == stream_root(output))
            return view_on(r, output, rewritten(r, op->operands[1]));
    return temporary_like(v->b, rewritten(r, output), stream_layout(v, output)->size);
}

/* False if all are zero. */
static bool add_seed_arguments(Reversal *v, const Rewriter *r, const Op *invoke, Values *arguments)
{
    const PrimalLevel *level = map_get(&v->derivation->levels, invoke->as.level);
    bool has_any = false;
    for (int i = 0; i < level->formals.count; i++) {
        if (!has_seed(level, i))
            continue;
        bool is_result = i >= invoke->operand_count;
        Value *value = is_result ? invoke->results[i - invoke->operand_count] : invoke->operands[i];
        Value *seed = is_result ? adjoint_of(v, value)->value : take_adjoint(v, r, value, true);
        has_any |= seed != NULL;
        if (!seed)
            seed = is_result ? ir_zero(v->b, value->type)
                             : new_adjoint(v, rewritten(r, value), stream_layout(v, value), true);
        LIST_PUSH(v->arena, *arguments, seed);
    }
    return has_any;
}

void reverse_invoke(Reversal *v, const Rewriter *r, const Op *invoke)
{
    Value *const *x = invoke->operands;
    Values arguments = rewritten_all(r, x, invoke->operand_count);
    for (int i = 0; i < invoke->operand_count; i++)
        if (invoke_writes(invoke, i))
            arguments.items[i] = before_call(v, r, invoke, x[i]);
    if (!add_seed_arguments(v, r, invoke, &arguments))
        return;
    const Reverse *reverse =
        reverse_for(v, map_get(&v->derivation->levels, invoke->as.level), invoke);
    int next_stream = arguments.count;
    for (int i = 0; i < invoke->operand_count; i++) {
        if (!reverse->is_named[i] || x[i]->type != IR_STREAM)
            continue;
        Value *adjoint = new_adjoint(v, rewritten(r, x[i]), stream_layout(v, x[i]), false);
        LIST_PUSH(v->arena, arguments, adjoint);
    }
    Value **next_result = ir_invoke(v->b, reverse->level, arguments)->results;
    for (int i = 0; i < invoke->operand_count; i++)
        if (reverse->is_named[i])
            contribute(
                v, r, x[i],
                (Adjoint){x[i]->type == IR_STREAM ? arguments.items[next_stream++] : *next_result++,
                          .is_masked = true});
}
