/* Guesses, from the syntax alone, how large a routine would be with every call inlined. */
#include "ir/lower/lowering.h"

static void add_callee(Lowering *l, const Routine *routine, int copies, InlinedSize *size)
{
    InlinedSize callee = inlined_size(l, routine);
    size->ops += copies * callee.ops;
    size->needs_kernel |= callee.needs_kernel;
    size->reports |= callee.reports;
}

static void add_math(Lowering *l, const char *name, const DataType *type, InlinedSize *size)
{
    add_callee(l, find_math_routine(l, name, type->scalar == SCALAR_DOUBLE), type->count, size);
}

static void weigh_builtin(Lowering *l, const Expr *call, InlinedSize *size)
{
    switch (call->builtin->code) {
    case BUILTIN_LIBRARY:
    case BUILTIN_LDEXP:
    case BUILTIN_FREXP:
    case BUILTIN_MODF: add_math(l, call->builtin->name, call->type, size); break;
    case BUILTIN_EXTENT:
    case BUILTIN_STREAM_SIZE:
        size->needs_kernel |= call->arguments.items[0]->category != CATEGORY_GATHER;
        break;
    case BUILTIN_INSTANCE:
    case BUILTIN_INDEXOF: size->needs_kernel = true; break;
    case BUILTIN_PRINTF:
    case BUILTIN_ASSERT: size->needs_kernel = size->reports = true; break;
    default: size->ops += call->type ? call->type->scalar_count : 1;
    }
}

static void weigh_operation(Lowering *l, const Expr *expr, InlinedSize *size)
{
    const DataType *type = expr->kind == EXPR_ASSIGN && expr->op ? expr->computed : expr->type;
    if (expr->kind == EXPR_CALL)
        add_callee(l, expr->routine, 1, size);
    else if (expr->kind == EXPR_BUILTIN)
        weigh_builtin(l, expr, size);
    else if (expr->op == OPERATOR_REMAINDER && is_real_scalar(type->scalar))
        add_math(l, "fmod", type, size);
    else if (type && (expr->op || expr->kind == EXPR_CONDITIONAL || expr->kind == EXPR_GATHER))
        size->ops += type->scalar_count;
}

static void weigh_expression(Lowering *l, const Expr *expr, InlinedSize *size)
{
    for (; expr; expr = expr->kind == EXPR_CALL ? NULL : expr->left) {
        weigh_operation(l, expr, size);
        weigh_expression(l, expr->right, size);
        weigh_expression(l, expr->kind == EXPR_CONDITIONAL ? expr->condition : NULL, size);
        LIST_EACH (argument, expr->arguments)
            weigh_expression(l, *argument, size);
    }
}

static void weigh_statement(Lowering *l, const Stmt *stmt, InlinedSize *size)
{
    for (; stmt; stmt = stmt->otherwise) {
        weigh_expression(l, stmt->value, size);
        weigh_expression(l, stmt->step, size);
        weigh_statement(l, stmt->start, size);
        weigh_statement(l, stmt->body, size);
        LIST_EACH (item, stmt->items)
            weigh_statement(l, *item, size);
        LIST_EACH (declarator, stmt->declarators) {
            const Symbol *symbol = (*declarator)->symbol;
            if (symbol && symbol->kind == SYMBOL_VARIABLE && !symbol->starts_as_table)
                weigh_expression(l, symbol->initialiser, size);
        }
    }
}

InlinedSize inlined_size(Lowering *l, const Routine *routine)
{
    InlinedSize *size = map_get(&l->inlined_sizes, routine);
    if (size)
        return *size;
    size = NEW(l->module->arena, InlinedSize);
    size->needs_kernel = routine->may_discard;
    weigh_statement(l, routine->body, size);
    size->ops = size->ops < INT32_MAX ? size->ops : INT32_MAX;
    map_set(l->module->arena, &l->inlined_sizes, routine, size);
    return *size;
}
