/* The constructors that the grammar's actions call. */
#include "parser/ast.h"

#include <ctype.h>
#include <string.h>

#include "parser/check.h"

const char *operator_text(Operator op)
{
    static const char *const TEXTS[] = {"",   "+", "-",  "*",  "/", "%",  "<<", ">>", "&",
                                        "|",  "^", "==", "!=", "<", "<=", ">",  ">=", "&&",
                                        "||", ",", "-",  "+",  "!", "~",  "&",  "*"};
    return TEXTS[op];
}

bool is_template(const Routine *routine)
{
    return routine->template_syntax.count && !routine->cause;
}

bool is_comparison(Operator op)
{
    return op >= OPERATOR_EQUAL && op <= OPERATOR_GREATER_EQUAL;
}

Expr *new_expr(Arena *arena, ExprKind kind, Location location)
{
    Expr *expr = NEW(arena, Expr);
    expr->kind = kind;
    expr->location = location;
    return expr;
}

Expr *new_leaf(Arena *arena, ExprKind kind, const Token *token)
{
    Expr *expr = new_expr(arena, kind, token->location);
    expr->text = token->text;
    return expr;
}

Expr *new_operation(Arena *arena, ExprKind kind, Location location, Operator op, Expr *left,
                    Expr *right)
{
    Expr *expr = new_expr(arena, kind, location);
    expr->op = op;
    expr->left = left;
    expr->right = right;
    return expr;
}

Expr *new_step(Arena *arena, Location location, Operator op, Expr *target, bool is_postfix)
{
    Expr *one = new_expr(arena, EXPR_NUMBER, location);
    one->text = "1";
    Expr *expr = new_operation(arena, EXPR_ASSIGN, location, op, target, one);
    expr->is_step = true;
    expr->is_postfix = is_postfix;
    return expr;
}

Expr *new_conditional(Arena *arena, Location location, Expr *condition, Expr *left, Expr *right)
{
    Expr *expr = new_operation(arena, EXPR_CONDITIONAL, location, OPERATOR_NONE, left, right);
    expr->condition = condition;
    return expr;
}

Expr *new_typed(Arena *arena, ExprKind kind, Location location, Specifiers *type, Expr *operand)
{
    Expr *expr = new_operation(arena, kind, location, OPERATOR_NONE, operand, NULL);
    expr->specifiers = type;
    return expr;
}

Expr *new_member(Arena *arena, ExprKind kind, Location location, Expr *left, const Token *name)
{
    Expr *expr = new_operation(arena, kind, location, OPERATOR_NONE, left, NULL);
    expr->text = name->text;
    return expr;
}

Expr *new_list(Arena *arena, ExprKind kind, Location location, Expr *left, Exprs arguments)
{
    Expr *expr = new_operation(arena, kind, location, OPERATOR_NONE, left, NULL);
    expr->arguments = arguments;
    return expr;
}

Expr *new_indexof(Arena *arena, Location location, const Token *keyword, const Token *stream)
{
    Exprs arguments = {0};
    LIST_PUSH(arena, arguments, new_leaf(arena, EXPR_NAME, stream));
    return new_list(arena, EXPR_CALL, location, new_leaf(arena, EXPR_NAME, keyword), arguments);
}

Specifiers *add_specifier(Arena *arena, Specifiers *list, Location location, const Token *word,
                          Record *record, Expr *vout_bound)
{
    if (!list)
        list = NEW(arena, Specifiers);
    list->location = location;
    if (record) {
        list->record = record;
        word = record->keyword;
    }
    if (vout_bound)
        list->vout_bound = vout_bound;
    LIST_PUSH(arena, list->words, word);
    return list;
}

Specifiers *add_typeof(Arena *arena, Specifiers *list, Location location, Expr *type_of)
{
    /* Its kind tells it from a type that has this name. */
    Token word = {.text = "typeof", .location = type_of->location, .kind = TOKEN_PUNCTUATOR};
    list = add_specifier(arena, list, location, arena_copy(arena, &word, sizeof word), NULL, NULL);
    list->type_of = type_of;
    return list;
}

Record *new_record(Arena *arena, Record record)
{
    return arena_copy(arena, &record, sizeof record);
}

Declarator *new_declarator(Arena *arena, Location location, const Token *name, Expr *initialiser)
{
    Declarator *declarator = NEW(arena, Declarator);
    declarator->name = name ? name->text : NULL;
    declarator->location = location;
    declarator->initialiser = initialiser;
    return declarator;
}

bool is_stored_mark(const Expr *mark)
{
    return mark->kind == EXPR_NAME && strcmp(mark->text, "stored") == 0;
}

Stmt *new_stmt(Arena *arena, Stmt stmt)
{
    return arena_copy(arena, &stmt, sizeof stmt);
}

Stmt *new_parameter(Arena *arena, Location location, Specifiers *specifiers, Declarator *declarator)
{
    Stmt parameter = {.kind = STMT_DECLARATION, .location = location, .specifiers = specifiers};
    LIST_PUSH(arena, parameter.declarators, declarator);
    return new_stmt(arena, parameter);
}

Routine *new_routine(Arena *arena, Specifiers *specifiers, const Token *name, Stmts parameters,
                     Stmt *body)
{
    Routine *routine = NEW(arena, Routine);
    routine->name = name->text;
    routine->location = name->location;
    routine->specifiers = specifiers;
    routine->parameter_syntax = parameters;
    routine->body = body;
    return routine;
}

static const char *argument_text(Arena *arena, const Routine *routine, const char *word)
{
    LIST_EACH (item, routine->template_arguments) {
        const Symbol *argument = *item;
        if (strcmp(argument->name, word) != 0)
            continue;
        if (argument->has_integer)
            return arena_format(arena, "%lld", (long long)argument->integer);
        return argument->type->name ? argument->type->name : word;
    }
    return word;
}

const char *parameter_text(Arena *arena, const Routine *routine, const Symbol *parameter)
{
    if (parameter->text)
        return parameter->text;
    const char *rest = source_on_one_line(arena, parameter->declaration);
    if (!routine->template_arguments.count)
        return rest;
    LIST(char) text = {0};
    while (*rest) {
        size_t length = 1; /* a member keeps its dot, and so matches no argument */
        while ((isalnum((unsigned char)*rest) || *rest == '_' || *rest == '.') &&
               (isalnum((unsigned char)rest[length]) || rest[length] == '_'))
            length++;
        const char *word = argument_text(arena, routine, arena_string(arena, rest, length));
        for (; *word; word++)
            LIST_PUSH(arena, text, *word);
        rest += length;
    }
    LIST_PUSH(arena, text, '\0');
    return text.items;
}
