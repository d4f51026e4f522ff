/* Checks what passes and printers take for granted: scope, operand counts, types, which side
 * of a launch an op may be on, and that every thread reaches a barrier. */
#include "ir/divergence.h"
#include "ir/subroutine.h"

typedef struct {
    const Function *function;
    const char *pass;
    const Value **in_scope; /* by id */
} Verifier;

static void check(const Verifier *v, const Op *op, bool holds, const char *fault)
{
    if (!holds)
        internal_error("after %s, in '%s' at line %d: '%s' %s", v->pass, v->function->entry->name,
                       location_line(op->location), OPCODES[op->code].text, fault);
}

static void check_uses(const Verifier *v, const Op *op, Value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        const Value *value = values[i];
        check(v, op,
              value && (is_constant(value) ||
                        (value->id < v->function->value_count && v->in_scope[value->id] == value)),
              "uses a value out of scope");
    }
}

static void check_same_types(const Verifier *v, const Op *op, Value *const *x, Value *const *y,
                             int count)
{
    for (int i = 0; i < count; i++)
        check(v, op, x[i]->type == y[i]->type, "mixes types");
}

static void check_control(const Verifier *v, const Op *op)
{
    int first = op->code == OP_FOR;
    check(v, op, op->operands[0]->type == (first ? IR_I32 : IR_BOOL),
          "has the wrong type of count or condition");
    for (int i = 0; i < op->region_count; i++) {
        check(v, op, op->regions[i]->yields.count == op->result_count,
              "yields the wrong number of values");
        check_same_types(v, op, op->regions[i]->yields.items, op->results, op->result_count);
    }
    if (is_loop(op)) {
        check(v, op, op->operand_count == first + op->result_count,
              "carries the wrong number of values");
        check_same_types(v, op, op->operands + first, op->results, op->result_count);
    }
}

static void check_access(const Verifier *v, const Op *op)
{
    Value *const *operands = op->operands;
    check(v, op, op->operand_count >= ACCESS_VALUE, "lacks operands");
    check(v, op,
          operands[ACCESS_STREAM]->type == IR_STREAM || operands[ACCESS_STREAM]->type == IR_POINTER,
          "needs a stream");
    check(v, op, operands[ACCESS_GUARD]->type == IR_BOOL, "needs a bool guard");
    for (int i = ACCESS_X; i < op->operand_count; i++)
        check(v, op,
              operands[i]->type ==
                  (i < ACCESS_VALUE ? IR_I32 : memory_value_type(op->as.access.type)),
              "mixes types");
}

static void check_types(const Verifier *v, const Op *op)
{
    Value *const *operands = op->operands;
    bool shifts = op->code == OP_SHL || op->code == OP_SHR || op->code == OP_USHR;
    if (op->code == OP_IF || is_loop(op)) {
        check_control(v, op);
    } else if (is_access(op)) {
        check_access(v, op);
    } else if (op->code == OP_SET || op->code == OP_GET) {
        check(v, op, defined_by(operands[0], OP_ARRAY) && operands[1]->type == IR_I32,
              "needs an array and an index");
        for (int i = 2; i < op->operand_count; i++)
            check(v, op, operands[i]->type == operands[0]->op->as.array.type, "mixes types");
    } else if (op->code == OP_SELECT || op->code == OP_ADVANCE) {
        check(v, op, operands[0]->type == (op->code == OP_SELECT ? IR_BOOL : IR_POINTER),
              "has the wrong first operand");
        check_same_types(v, op, operands + 1, operands + 2, 1);
    } else if (is_call(op)) {
        const IrTypes *parameters = &op->as.call.callee->parameters;
        check(v, op, op->operand_count >= parameters->count, "lacks operands");
        for (int i = 0; i < parameters->count; i++)
            check(v, op, operands[i]->type == parameters->items[i], "mixes types");
    } else if (shifts) {
        check(v, op, is_integer(operands[0]->type) && operands[1]->type == IR_I32, "mixes types");
    } else if (op_has(op, ARITHMETIC) && op->operand_count > 1) {
        check_same_types(v, op, operands, operands + 1, op->operand_count - 1);
    }
}

static void set_scope(const Verifier *v, Value *const *values, int count, bool is_visible)
{
    for (int i = 0; i < count; i++)
        v->in_scope[values[i]->id] = is_visible ? values[i] : NULL;
}

static void check_region(const Verifier *v, const Region *region, bool on_device)
{
    set_scope(v, region->arguments.items, region->arguments.count, true);
    REGION_EACH (op, region) {
        int expected = OPCODES[op->code].operand_count;
        bool starts_device = op->code == OP_LAUNCH || is_stream_operation(op);
        check(v, op, op->parent == region, "has the wrong parent");
        check(v, op, expected < 0 || op->operand_count == expected,
              "has the wrong number of operands");
        check(v, op, !on_device || !op_has(op, HOST), "is in device code");
        check(v, op, on_device || !is_access(op) || op->code == OP_READ, "is in host code");
        check_uses(v, op, op->operands, op->operand_count);
        for (int i = 0; i < op->region_count; i++)
            check_region(v, op->regions[i], on_device || starts_device);
        check_types(v, op);
        const Op *meeting = op->code == OP_LAUNCH ? find_divergent_meeting(op) : NULL;
        check(v, meeting, !meeting, "may not be reached by every thread");
        set_scope(v, op->results, op->result_count, true);
    }
    if (region->owner)
        check_uses(v, region->owner, region->yields.items, region->yields.count);
    set_scope(v, region->arguments.items, region->arguments.count, false);
    REGION_EACH (op, region)
        set_scope(v, op->results, op->result_count, false);
}

void verify_function(const Function *function, const char *pass)
{
    Arena *arena = arena_create();
    Verifier v = {function, pass, NEW_ARRAY(arena, const Value *, function->value_count)};
    check_region(&v, function->body, false);
    arena_destroy(arena);
}
