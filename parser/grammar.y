/* The grammar of one file-scope declaration: C without pointers, plus streams. parser.c has
 * already told the words that specify a type or role from those that name something. */
%require "3.6"
%expect 0
%define api.pure full
%define api.prefix {grammar_}
%define api.token.prefix {T_}
%define api.value.type union
%define api.location.type {Location}
%define parse.error custom
%define parse.lac full
%locations
%param {Parser *parser}

%code requires {
#include "parser/parser.h"
}

%code provides {
int grammar_lex(GRAMMAR_STYPE *value, Location *location, Parser *parser);
void grammar_error(const Location *location, Parser *parser, const char *message);
}

%code {
#include <string.h>

#define YYMAXDEPTH 1000000
#define YYLLOC_DEFAULT(whole, parts, count)                                                        \
    ((whole) = (count) ? location_span(YYRHSLOC(parts, 1), YYRHSLOC(parts, count))                 \
                       : YYRHSLOC(parts, 0))

#define ARENA parser->arena
#define APPEND(result, list, item) ((result) = (list), LIST_PUSH(ARENA, result, item))
#define UNARY(at, op, x) new_operation(ARENA, EXPR_UNARY, at, OPERATOR_##op, x, NULL)
#define BINARY(at, op, x, y) new_operation(ARENA, EXPR_BINARY, at, OPERATOR_##op, x, y)
#define STATEMENT(at, name, ...)                                                                   \
    new_stmt(ARENA, (Stmt){.location = (at), .kind = STMT_##name, __VA_ARGS__})
#define RECORD(...) new_record(ARENA, (Record){__VA_ARGS__})
}

%token <const Token *> NAME SPECIFIER NUMBER CHARACTER STRING STRUCT ENUM VOUT INDEXOF TEMPLATE_NAME
%token <Operator> ASSIGN_WITH
%token IF ELSE FOR WHILE DO SWITCH CASE DEFAULT BREAK CONTINUE RETURN GOTO SIZEOF
%token INCREMENT DECREMENT ARROW SHIFT_LEFT SHIFT_RIGHT LESS_EQUAL GREATER_EQUAL EQUAL NOT_EQUAL
%token AND OR TEMPLATE TYPENAME USING TYPEOF REDUCE FAST

%precedence THEN
%precedence ELSE
%left OR
%left AND
%left '|'
%left '^'
%left '&'
%left EQUAL NOT_EQUAL
%left '<' '>' LESS_EQUAL GREATER_EQUAL
%left SHIFT_LEFT SHIFT_RIGHT
%left '+' '-'
%left '*' '/' '%'

%type <Expr *> primary postfix unary cast arithmetic binary conditional assignment expression
%type <Expr *> optional_expression initialiser braces item type_of template_argument over
%type <Exprs> strings arguments argument_list extents extent_list items template_arguments
%type <Stmt *> declaration statement for_loop block block_item parameter template_parameter
%type <Routine *> routine
%type <Stmts> block_items members parameters parameter_list template_parameters
%type <Specifiers *> specifiers
%type <Record *> record
%type <Declarator *> declarator direct_declarator unnamed_declarator any_declarator
%type <Declarator *> initialised_declarator marked_declarator enumerator template_declarator
%type <Declarators> declarators declarator_list enumerators
%type <const Token *> tag

%%

file_declaration
    : declaration                                   { parser->declaration = $1; }
    | routine                                       { parser->routine = $1; }
    | TEMPLATE '<' template_parameters '>' routine  { parser->routine = $5; $5->template_syntax = $3; }
    | USING NAME '=' postfix ';'                    { parser->alias = new_declarator(ARENA, @2, $2, $4); }
    | USING NAME '=' specifiers ';'                 { parser->alias = new_declarator(ARENA, @2, $2, new_typed(ARENA, EXPR_TYPE, @4, $4, NULL)); }
    ;

routine
    : specifiers NAME '(' parameters ')' over ';'   { $$ = new_routine(ARENA, $1, $2, $4, NULL); $$->over = $6; }
    | specifiers NAME '(' parameters ')' over block { $$ = new_routine(ARENA, $1, $2, $4, $7); $$->over = $6; }
    ;

over
    : %empty                                        { $$ = NULL; }
    | ':' NAME '(' arguments ')'                    { $$ = new_list(ARENA, EXPR_CALL, location_span(@2, @5), new_leaf(ARENA, EXPR_NAME, $2), $4); }
    ;

template_parameters
    : template_parameter                            { APPEND($$, (Stmts){0}, $1); }
    | template_parameters ',' template_parameter    { APPEND($$, $1, $3); }
    ;

template_parameter
    : TYPENAME template_declarator                  { $$ = new_parameter(ARENA, @$, NULL, $2); }
    | specifiers template_declarator                { $$ = new_parameter(ARENA, @$, $1, $2); }
    ;

template_declarator
    : NAME                                          { $$ = new_declarator(ARENA, @1, $1, NULL); }
    | NAME '=' template_argument                    { $$ = new_declarator(ARENA, @1, $1, $3); }
    ;

template_arguments
    : template_argument                             { APPEND($$, (Exprs){0}, $1); }
    | template_arguments ',' template_argument      { APPEND($$, $1, $3); }
    ;

template_argument
    : specifiers                                    { $$ = new_typed(ARENA, EXPR_TYPE, @$, $1, NULL); }
    | arithmetic
    ;

parameters
    : %empty                                        { $$ = (Stmts){0}; }
    | parameter_list
    ;

parameter_list
    : parameter                                     { APPEND($$, (Stmts){0}, $1); }
    | parameter_list ',' parameter                  { APPEND($$, $1, $3); }
    ;

parameter
    : specifiers any_declarator                     { $$ = new_parameter(ARENA, @$, $1, $2); }
    | specifiers any_declarator ':' NAME            { $$ = new_parameter(ARENA, @$, $1, $2); $2->edge = $4; }
    ;

/* Declarations */

declaration
    : specifiers declarators ';'                    { $$ = STATEMENT(@$, DECLARATION, .specifiers = $1, .declarators = $2); }
    ;

specifiers
    : SPECIFIER                                     { $$ = add_specifier(ARENA, NULL, @$, $1, NULL, NULL); }
    | record                                        { $$ = add_specifier(ARENA, NULL, @$, NULL, $1, NULL); }
    | VOUT '[' optional_expression ']'              { $$ = add_specifier(ARENA, NULL, @$, $1, NULL, $3); }
    | specifiers SPECIFIER                          { $$ = add_specifier(ARENA, $1, @$, $2, NULL, NULL); }
    | specifiers record                             { $$ = add_specifier(ARENA, $1, @$, NULL, $2, NULL); }
    | type_of                                       { $$ = add_typeof(ARENA, NULL, @$, $1); }
    | specifiers type_of                            { $$ = add_typeof(ARENA, $1, @$, $2); }
    ;

type_of
    : TYPEOF '(' expression ')'                     { $$ = new_typed(ARENA, EXPR_TYPE, @$, NULL, $3); }
    | TYPEOF '(' specifiers ')'                     { $$ = new_typed(ARENA, EXPR_TYPE, @$, $3, NULL); }
    ;

record
    : STRUCT NAME                                   { $$ = RECORD(.keyword = $1, .tag = $2); }
    | STRUCT tag '{' members '}'                    { $$ = RECORD(.keyword = $1, .tag = $2, .has_body = true, .members = $4); }
    | ENUM NAME                                     { $$ = RECORD(.keyword = $1, .tag = $2); }
    | ENUM tag '{' enumerators optional_comma '}'   { $$ = RECORD(.keyword = $1, .tag = $2, .has_body = true, .enumerators = $4); }
    ;

tag
    : %empty                                        { $$ = NULL; }
    | NAME
    ;

optional_comma
    : %empty
    | ','
    ;

members
    : %empty                                        { $$ = (Stmts){0}; }
    | members declaration                           { APPEND($$, $1, $2); }
    | members ';'                                   { $$ = $1; }
    ;

enumerators
    : enumerator                                    { APPEND($$, (Declarators){0}, $1); }
    | enumerators ',' enumerator                    { APPEND($$, $1, $3); }
    ;

enumerator
    : NAME                                          { $$ = new_declarator(ARENA, @1, $1, NULL); }
    | NAME '=' conditional                          { $$ = new_declarator(ARENA, @1, $1, $3); }
    ;

declarators
    : %empty                                        { $$ = (Declarators){0}; }
    | declarator_list
    ;

declarator_list
    : initialised_declarator                        { APPEND($$, (Declarators){0}, $1); }
    | declarator_list ',' initialised_declarator    { APPEND($$, $1, $3); }
    ;

initialised_declarator
    : declarator
    | declarator '=' initialiser                    { $$ = $1; $$->initialiser = $3; }
    | marked_declarator
    | marked_declarator '=' initialiser             { $$ = $1; $$->initialiser = $3; }
    | declarator '=' initialiser ':' conditional    { $$ = $1; $$->mark = $5; $$->initialiser = $3; }
    ;

marked_declarator
    : declarator ':' conditional                    { $$ = $1; $$->mark = $3; }
    ;

declarator
    : direct_declarator
    | '*' declarator                                { $$ = $2; $$->refusal = "pointers are not supported in device code"; }
    | '*' SPECIFIER declarator                      { $$ = $3; $$->refusal = "pointers are not supported in device code"; }
    ;

direct_declarator
    : NAME                                          { $$ = new_declarator(ARENA, @1, $1, NULL); }
    | direct_declarator '[' optional_expression ']' { $$ = $1; LIST_PUSH(ARENA, $$->dimensions, $3); }
    | direct_declarator '<' extents '>'             { $$ = $1; $$->is_stream = true; $$->extents = $3; }
    ;

unnamed_declarator
    : %empty                                        { $$ = new_declarator(ARENA, @$, NULL, NULL); }
    | unnamed_declarator '[' optional_expression ']' { $$ = $1; LIST_PUSH(ARENA, $$->dimensions, $3); }
    | unnamed_declarator '<' extents '>'            { $$ = $1; $$->is_stream = true; $$->extents = $3; }
    ;

any_declarator
    : declarator
    | unnamed_declarator
    ;

extents
    : %empty                                        { $$ = (Exprs){0}; }
    | extent_list
    ;

extent_list
    : arithmetic                                    { APPEND($$, (Exprs){0}, $1); }
    | extent_list ',' arithmetic                    { APPEND($$, $1, $3); }
    ;

initialiser
    : assignment
    | braces
    ;

braces
    : '{' '}'                                       { $$ = new_expr(ARENA, EXPR_BRACES, @$); }
    | '{' items optional_comma '}'                  { $$ = new_list(ARENA, EXPR_BRACES, @$, NULL, $2); }
    ;

items
    : item                                          { APPEND($$, (Exprs){0}, $1); }
    | items ',' item                                { APPEND($$, $1, $3); }
    ;

item
    : initialiser
    | '.' NAME '=' initialiser                      { $$ = new_member(ARENA, EXPR_DESIGNATED, @2, $4, $2); }
    | '[' conditional ']' '=' initialiser           { $$ = new_operation(ARENA, EXPR_DESIGNATED, @2, OPERATOR_NONE, $5, $2); }
    ;

/* Statements */

block
    : '{' block_items '}'                           { $$ = STATEMENT(@$, BLOCK, .items = $2); }
    | '{' block_items error '}'                     { $$ = STATEMENT(@$, BLOCK, .items = $2); }
    ;

block_items
    : %empty                                        { $$ = (Stmts){0}; }
    | block_items block_item                        { APPEND($$, $1, $2); }
    | block_items error ';'                         { $$ = $1; }
    | block_items error block                       { APPEND($$, $1, $3); }
    ;

block_item
    : declaration
    | statement
    | CASE conditional ':'                          { $$ = STATEMENT(@$, CASE, .value = $2); }
    | DEFAULT ':'                                   { $$ = STATEMENT(@$, CASE, .value = NULL); }
    | NAME ':'                                      { $$ = STATEMENT(@$, GOTO, .value = NULL); }
    ;

statement
    : block
    | optional_expression ';'                       { $$ = STATEMENT($1 ? @$ : @2, EXPRESSION, .value = $1); }
    | IF '(' expression ')' statement %prec THEN    { $$ = STATEMENT(@1, IF, .value = $3, .body = $5); }
    | IF '(' expression ')' statement ELSE statement { $$ = STATEMENT(@1, IF, .value = $3, .body = $5, .otherwise = $7); }
    | SWITCH '(' expression ')' block               { $$ = STATEMENT(@1, SWITCH, .value = $3, .body = $5); }
    | WHILE '(' expression ')' statement            { $$ = STATEMENT(@1, FOR, .value = $3, .body = $5); }
    | DO statement WHILE '(' expression ')' ';'     { $$ = STATEMENT(@1, DO, .value = $5, .body = $2); }
    | for_loop
    | REDUCE for_loop                               { $$ = $2; $$->order = ORDER_TREE; }
    | FAST for_loop                                 { $$ = $2; $$->order = ORDER_FAST; }
    | BREAK ';'                                     { $$ = STATEMENT(@1, BREAK, .value = NULL); }
    | CONTINUE ';'                                  { $$ = STATEMENT(@1, CONTINUE, .value = NULL); }
    | RETURN optional_expression ';'                { $$ = STATEMENT(@1, RETURN, .value = $2); }
    | GOTO NAME ';'                                 { $$ = STATEMENT(@1, GOTO, .value = NULL); }
    ;

for_loop
    : FOR '(' declaration optional_expression ';' optional_expression ')' statement
        { $$ = STATEMENT(@1, FOR, .start = $3, .value = $4, .step = $6, .body = $8); }
    | FOR '(' optional_expression ';' optional_expression ';' optional_expression ')' statement
        { $$ = STATEMENT(@1, FOR, .start = STATEMENT(@3, EXPRESSION, .value = $3), .value = $5, .step = $7, .body = $9); }
    ;

/* Expressions. Extents stop at `arithmetic`, so that `>` can end their list. */

optional_expression
    : %empty                                        { $$ = NULL; }
    | expression
    ;

expression
    : assignment
    | expression ',' assignment                     { $$ = BINARY(@$, COMMA, $1, $3); }
    ;

assignment
    : conditional
    | conditional '=' assignment                    { $$ = new_operation(ARENA, EXPR_ASSIGN, @$, OPERATOR_NONE, $1, $3); }
    | conditional ASSIGN_WITH assignment            { $$ = new_operation(ARENA, EXPR_ASSIGN, @$, $2, $1, $3); }
    ;

conditional
    : binary
    | binary '?' expression ':' conditional         { $$ = new_conditional(ARENA, @$, $1, $3, $5); }
    ;

binary
    : arithmetic
    | binary OR binary                              { $$ = BINARY(@$, OR, $1, $3); }
    | binary AND binary                             { $$ = BINARY(@$, AND, $1, $3); }
    | binary '|' binary                             { $$ = BINARY(@$, BIT_OR, $1, $3); }
    | binary '^' binary                             { $$ = BINARY(@$, BIT_XOR, $1, $3); }
    | binary '&' binary                             { $$ = BINARY(@$, BIT_AND, $1, $3); }
    | binary EQUAL binary                           { $$ = BINARY(@$, EQUAL, $1, $3); }
    | binary NOT_EQUAL binary                       { $$ = BINARY(@$, NOT_EQUAL, $1, $3); }
    | binary '<' binary                             { $$ = BINARY(@$, LESS, $1, $3); }
    | binary '>' binary                             { $$ = BINARY(@$, GREATER, $1, $3); }
    | binary LESS_EQUAL binary                      { $$ = BINARY(@$, LESS_EQUAL, $1, $3); }
    | binary GREATER_EQUAL binary                   { $$ = BINARY(@$, GREATER_EQUAL, $1, $3); }
    ;

arithmetic
    : cast
    | arithmetic SHIFT_LEFT arithmetic              { $$ = BINARY(@$, SHIFT_LEFT, $1, $3); }
    | arithmetic SHIFT_RIGHT arithmetic             { $$ = BINARY(@$, SHIFT_RIGHT, $1, $3); }
    | arithmetic '+' arithmetic                     { $$ = BINARY(@$, ADD, $1, $3); }
    | arithmetic '-' arithmetic                     { $$ = BINARY(@$, SUBTRACT, $1, $3); }
    | arithmetic '*' arithmetic                     { $$ = BINARY(@$, MULTIPLY, $1, $3); }
    | arithmetic '/' arithmetic                     { $$ = BINARY(@$, DIVIDE, $1, $3); }
    | arithmetic '%' arithmetic                     { $$ = BINARY(@$, REMAINDER, $1, $3); }
    ;

cast
    : unary
    | '(' specifiers ')' cast                       { $$ = new_typed(ARENA, EXPR_CAST, @$, $2, $4); }
    | '(' specifiers '*' ')' cast                   { $$ = UNARY(@3, DEREFERENCE, $5); }
    ;

unary
    : postfix
    | INCREMENT unary                               { $$ = new_step(ARENA, @$, OPERATOR_ADD, $2, false); }
    | DECREMENT unary                               { $$ = new_step(ARENA, @$, OPERATOR_SUBTRACT, $2, false); }
    | '-' cast                                      { $$ = UNARY(@$, NEGATE, $2); }
    | '+' cast                                      { $$ = UNARY(@$, PLUS, $2); }
    | '!' cast                                      { $$ = UNARY(@$, NOT, $2); }
    | '~' cast                                      { $$ = UNARY(@$, COMPLEMENT, $2); }
    | '&' cast                                      { $$ = UNARY(@$, ADDRESS, $2); }
    | '*' cast                                      { $$ = UNARY(@$, DEREFERENCE, $2); }
    | SIZEOF unary                                  { $$ = new_typed(ARENA, EXPR_SIZEOF, @$, NULL, $2); }
    | SIZEOF '(' specifiers ')'                     { $$ = new_typed(ARENA, EXPR_SIZEOF, @$, $3, NULL); }
    ;

postfix
    : primary
    | postfix '[' expression ']'                    { $$ = new_operation(ARENA, EXPR_INDEX, @$, OPERATOR_NONE, $1, $3); }
    | postfix '(' arguments ')'                     { $$ = new_list(ARENA, EXPR_CALL, @$, $1, $3); }
    | type_of '(' arguments ')'                     { $$ = new_list(ARENA, EXPR_CALL, @$, $1, $3); }
    | postfix '.' NAME                              { $$ = new_member(ARENA, EXPR_MEMBER, @$, $1, $3); }
    | postfix ARROW NAME                            { $$ = UNARY(@2, DEREFERENCE, $1); }
    | postfix INCREMENT                             { $$ = new_step(ARENA, @$, OPERATOR_ADD, $1, true); }
    | postfix DECREMENT                             { $$ = new_step(ARENA, @$, OPERATOR_SUBTRACT, $1, true); }
    | '(' specifiers ')' braces                     { $$ = new_typed(ARENA, EXPR_CAST, @$, $2, $4); }
    ;

arguments
    : %empty                                        { $$ = (Exprs){0}; }
    | argument_list
    ;

argument_list
    : assignment                                    { APPEND($$, (Exprs){0}, $1); }
    | argument_list ',' assignment                  { APPEND($$, $1, $3); }
    ;

primary
    : NAME                                          { $$ = new_leaf(ARENA, EXPR_NAME, $1); }
    | NUMBER                                        { $$ = new_leaf(ARENA, EXPR_NUMBER, $1); }
    | CHARACTER                                     { $$ = new_leaf(ARENA, EXPR_CHARACTER, $1); }
    | strings                                       { $$ = new_list(ARENA, EXPR_STRING, @$, NULL, $1); }
    | TEMPLATE_NAME '<' template_arguments '>'      { $$ = new_list(ARENA, EXPR_INSTANCE, @$, NULL, $3); $$->text = $1->text; }
    | INDEXOF NAME                                  { $$ = new_indexof(ARENA, @$, $1, $2); }
    | '(' expression ')'                            { $$ = $2; $$->is_parenthesised = true; }
    ;

strings
    : STRING                                        { APPEND($$, (Exprs){0}, new_leaf(ARENA, EXPR_STRING, $1)); }
    | strings STRING                                { APPEND($$, $1, new_leaf(ARENA, EXPR_STRING, $2)); }
    ;

%%

/* Of all that could come next, names what the user most likely left out. */
static int yyreport_syntax_error(const yypcontext_t *context, Parser *parser)
{
    static const struct {
        const char *name, *description;
    } LIKELY[] = {
        {"NUMBER", "an expression"}, {"')'", "')'"}, {"']'", "']'"}, {"WHILE", "'while'"},
        {"';'", "';'"}, {"':'", "':'"}, {"'}'", "'}'"}, {"'>'", "'>'"}, {"NAME", "a name"},
        {"SPECIFIER", "a type"}, {"'('", "'('"}, {"'{'", "'{'"}, {"'='", "'='"},
    };
    yysymbol_kind_t possible[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, possible, YYNTOKENS);
    for (int i = 0; i < COUNT_OF(LIKELY); i++)
        for (int j = 0; j < count; j++)
            if (strcmp(yysymbol_name(possible[j]), LIKELY[i].name) == 0) {
                report_syntax_error(parser, LIKELY[i].description);
                return 0;
            }
    report_syntax_error(parser, NULL);
    return 0;
}
