#include "ir/analysis/affine.h"
#include "ir/analysis/variance.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_SCALE = 1 << 24, MAX_STEPS = 96 };
#define MAX_CONSTANT ((int64_t)1 << 36)

typedef struct {
    bool is_loose; /* see course_of */
    int steps;
} Reader;

bool same_factors(const Term *a, const Term *b)
{
    for (int i = 0; i < MAX_FACTORS; i++)
        if (a->factors[i] != b->factors[i])
            return false;
    return true;
}

static bool add_term(Affine *form, Term term)
{
    if (!term.variable && !term.factors[0]) {
        form->constant += term.scale;
        return llabs(form->constant) < MAX_CONSTANT;
    }
    LIST_EACH (each, *form) {
        if (each->variable != term.variable || !same_factors(each, &term))
            continue;
        each->scale += term.scale;
        if (each->scale)
            return llabs(each->scale) <= MAX_SCALE;
        form->has_cancelled |= term.variable != NULL;
        for (form->count--; each < form->items + form->count; each++)
            each[0] = each[1];
        return true;
    }
    if (form->count == MAX_TERMS || llabs(term.scale) > MAX_SCALE)
        return false;
    form->items[form->count] = term;
    form->count += term.scale != 0;
    return true;
}

static bool add_factor(Term *term, Value *factor)
{
    int at = MAX_FACTORS - 1;
    if (term->factors[at])
        return false;
    for (; at > 0 && (!term->factors[at - 1] || term->factors[at - 1]->id > factor->id); at--)
        term->factors[at] = term->factors[at - 1];
    term->factors[at] = factor;
    return true;
}

static bool scale_term(Term *term, int64_t scale)
{
    return !__builtin_mul_overflow(term->scale, scale, &term->scale) &&
           llabs(term->scale) < MAX_CONSTANT;
}

static bool add_value(Reader *reader, Affine *form, Value *value, Term times);

static bool add_product(Reader *reader, Affine *form, Value *value, Value *uniform, Term times)
{
    Affine by = {0};
    if (!add_value(reader, &by, uniform, (Term){.scale = 1}))
        return false;
    LIST_EACH (each, by) {
        Term both = times;
        for (int i = 0; i < MAX_FACTORS && each->factors[i]; i++)
            if (!add_factor(&both, each->factors[i]))
                return false;
        if (!scale_term(&both, each->scale) || !add_value(reader, form, value, both))
            return false;
    }
    return !by.constant ||
           (scale_term(&times, by.constant) && add_value(reader, form, value, times));
}

/* The operand that a loose reading takes for the op's result, or NULL. */
static Value *passed_through(const Op *op)
{
    switch (op->code) {
    case OP_CLAMP_INDEX:
    case OP_WRAP_INDEX:
    case OP_MIRROR_INDEX:
    case OP_REPEAT_INDEX:
    case OP_RESIZE_INDEX:
    case OP_NEAREST_INDEX:
    case OP_ITOF:
    case OP_EXTEND:
    case OP_UEXTEND:
    case OP_NARROW: return op->operands[0];
    case OP_MIN:
    case OP_MAX:
    case OP_UMIN:
        return is_uniform(op->operands[1])   ? op->operands[0]
               : is_uniform(op->operands[0]) ? op->operands[1]
                                             : NULL;
    default: return NULL;
    }
}

static bool add_constant(Affine *form, const Value *value, Term times)
{
    if (is_float(value->type) &&
        !(fabs(value->number) <= MAX_SCALE && value->number == rint(value->number)))
        return false;
    return scale_term(&times, is_float(value->type) ? (int64_t)value->number : value->facts.low) &&
           add_term(form, times);
}

static bool add_value(Reader *reader, Affine *form, Value *value, Term times)
{
    const Op *op = value->op;
    Term negated = times;
    negated.scale = -times.scale;
    if (++reader->steps > MAX_STEPS)
        return false;
    if (is_constant(value))
        return add_constant(form, value, times);
    switch (op ? op->code : OP_ARGUMENT) {
    case OP_ADD:
    case OP_SUB:
        return add_value(reader, form, op->operands[0], times) &&
               add_value(reader, form, op->operands[1], op->code == OP_ADD ? times : negated);
    case OP_NEG: return add_value(reader, form, op->operands[0], negated);
    case OP_ASSUME: return add_value(reader, form, op->operands[0], times);
    case OP_SHL:
        if (!is_constant(op->operands[1]) || constant_bits(op->operands[1]) > 24)
            break;
        return scale_term(&times, (int64_t)1 << op->operands[1]->facts.low) &&
               add_value(reader, form, op->operands[0], times);
    case OP_MUL:
        for (int side = 1; side >= 0; side--)
            if (is_uniform(op->operands[side]))
                return add_product(reader, form, op->operands[!side], op->operands[side], times);
        break;
    default:
        if (op && reader->is_loose && passed_through(op) &&
            (!is_uniform(value) || op->code == OP_ITOF))
            return add_value(reader, form, passed_through(op), times);
    }
    if (!is_uniform(value))
        times.variable = value;
    else if (is_float(value->type) || !add_factor(&times, value))
        return false;
    return add_term(form, times);
}

static Affine read_form(Value *value, bool is_loose)
{
    Reader reader = {.is_loose = is_loose};
    Affine form = {0};
    if (add_value(&reader, &form, value, (Term){.scale = 1}))
        return form;
    form = (Affine){.items = {{.scale = 1}}, .count = 1};
    *(is_uniform(value) ? &form.items[0].factors[0] : &form.items[0].variable) = value;
    return form;
}

Affine affine_of(Value *value)
{
    return read_form(value, false);
}

Affine course_of(Value *subscript)
{
    return read_form(subscript, true);
}

bool add_affine(Affine *form, const Affine *other, int64_t scale)
{
    Term constant = {.scale = other->constant};
    LIST_EACH (each, *other) {
        Term term = *each;
        if (!scale_term(&term, scale) || !add_term(form, term))
            return false;
    }
    return scale_term(&constant, scale) && add_term(form, constant);
}

const Term *term_of(const Affine *form, const Value *variable)
{
    LIST_EACH (term, *form)
        if (term->variable == variable)
            return term;
    return NULL;
}

int64_t scale_of(const Affine *form, const Value *variable)
{
    LIST_EACH (term, *form)
        if (term->variable == variable && !term->factors[0])
            return term->scale;
    return 0;
}

Affine without_variable(const Affine *form, const Value *variable)
{
    Affine rest = {.constant = form->constant};
    LIST_EACH (term, *form)
        if (term->variable != variable)
            rest.items[rest.count++] = *term;
    return rest;
}

bool has_variables(const Affine *form)
{
    LIST_EACH (term, *form)
        if (term->variable)
            return true;
    return false;
}

bool has_factors(const Affine *form)
{
    LIST_EACH (term, *form)
        if (term->variable && term->factors[0])
            return true;
    return false;
}

bool same_terms(const Affine *a, const Affine *b)
{
    Affine difference = *a;
    return add_affine(&difference, b, -1) && difference.count == 0;
}

/* What changes least comes first, so that the builder can take it out of loops. */
static int64_t rank_of(const Term *term)
{
    const Value *variable = term->variable;
    return variable ? ((int64_t)variable->region->depth << 32) + variable->id : 0;
}

static Value *add_scaled(Builder *b, Value *sum, Value *value, int64_t scale)
{
    Value *scaled = ir_with(b, OP_MUL, value, llabs(scale));
    return ir_binary(b, scale < 0 ? OP_SUB : OP_ADD, sum, scaled);
}

Value *emit_affine(Builder *b, const Affine *form)
{
    Affine sorted = *form;
    for (int i = 1; i < sorted.count; i++) {
        for (Term *t = &sorted.items[i]; t > sorted.items && rank_of(t) < rank_of(t - 1); t--) {
            Term earlier = t[-1];
            t[-1] = *t;
            *t = earlier;
        }
    }
    Value *total = ir_i32(b, 0);
    LIST_EACH (last, sorted) {
        bool ends_group = true;
        for (const Term *later = last + 1; later < sorted.items + sorted.count; later++)
            ends_group &= !last->factors[0] || !same_factors(last, later);
        if (!ends_group)
            continue;
        if (!last->factors[0]) {
            total = add_scaled(b, total, last->variable, last->scale);
            continue;
        }
        Value *sum = ir_i32(b, 0), *product = ir_i32(b, 1);
        for (const Term *term = sorted.items; term <= last; term++)
            if (same_factors(term, last))
                sum =
                    add_scaled(b, sum, term->variable ? term->variable : ir_i32(b, 1), term->scale);
        for (int i = 0; i < MAX_FACTORS && last->factors[i]; i++)
            product = ir_mul(b, product, last->factors[i]);
        total = ir_add(b, total, ir_mul(b, sum, product));
    }
    return ir_with(b, OP_ADD, total, form->constant);
}
