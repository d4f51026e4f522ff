/* The syntax tree. The parser builds it; the checker then resolves its names, gives each expression
 * a type and writes out every conversion, so that lowering decides nothing about meaning. */
#ifndef PARSER_AST_H
#define PARSER_AST_H

#include "ir/signature.h"
#include "lexer/token.h"

enum { NESTING_LIMIT = 256, PARAMETER_LIMIT = 256, LOCAL_BYTES_LIMIT = 64 * 1024, RANK_LIMIT = 4 };

typedef struct Expr Expr;
typedef struct Stmt Stmt;
typedef struct Symbol Symbol;
typedef struct Routine Routine;
typedef struct Specifiers Specifiers;
typedef struct Declarator Declarator;
typedef LIST(Expr *) Exprs;
typedef LIST(Stmt *) Stmts;
typedef LIST(Symbol *) Symbols;
typedef LIST(Routine *) Routines;
typedef LIST(Declarator *) Declarators;

typedef enum {
    OPERATOR_NONE,
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_REMAINDER,
    OPERATOR_SHIFT_LEFT,
    OPERATOR_SHIFT_RIGHT,
    OPERATOR_BIT_AND,
    OPERATOR_BIT_OR,
    OPERATOR_BIT_XOR,
    OPERATOR_EQUAL,
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_EQUAL,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_COMMA,
    OPERATOR_NEGATE,
    OPERATOR_PLUS,
    OPERATOR_NOT,
    OPERATOR_COMPLEMENT,
    OPERATOR_ADDRESS, /* this and the next are parsed only to be refused by name */
    OPERATOR_DEREFERENCE,
} Operator;

typedef enum {
    /* Only before checking. */
    EXPR_NUMBER,    /* text */
    EXPR_CHARACTER, /* text */
    EXPR_CAST,      /* (specifiers) left */
    EXPR_SIZEOF,    /* of left, else of specifiers */
    EXPR_BRACES,    /* { arguments } */
    EXPR_TYPE,      /* typeof(left), else specifiers */
    EXPR_INSTANCE,  /* text<arguments> */
    /* Before and after. */
    EXPR_STRING,      /* text, or else the adjacent strings in arguments; decoded into text */
    EXPR_NAME,        /* text; symbol */
    EXPR_UNARY,       /* op left */
    EXPR_BINARY,      /* left op right */
    EXPR_ASSIGN,      /* left op= right, computed in the type `computed`; also ++ and -- */
    EXPR_CONDITIONAL, /* condition ? left : right */
    EXPR_MEMBER,      /* left.text; integer is the field's index */
    EXPR_INDEX,       /* left[right], of an array or vector */
    EXPR_CALL,        /* left(arguments); routine, which is inlined */
    EXPR_DESIGNATED,  /* .text = left or [right] = left; integer is the index */
    /* Only after. */
    EXPR_CONSTANT,    /* integer or real */
    EXPR_CONVERT,     /* left, to another scalar type or width */
    EXPR_SWIZZLE,     /* left, components */
    EXPR_GATHER,      /* symbol[arguments], slowest first, or one vector */
    EXPR_CONSTRUCT,   /* a vector from arguments, then zeros */
    EXPR_INITIALISER, /* an array or struct from arguments, some designated; the rest zero */
    EXPR_BUILTIN,     /* builtin(arguments) */
    EXPR_LAUNCH,      /* routine(arguments) over whole streams */
    EXPR_SCAN,        /* the same for streamScan, with arguments in the routine's order */
    EXPR_DOMAIN,      /* left.domain(arguments) */
    EXPR_RESHAPE,     /* left.reshape(arguments) */
    EXPR_TRANSPOSE,   /* left.transpose(arguments), which are constants */
    EXPR_SLICE,       /* left[right], of a stream */
    EXPR_ELEMENT,     /* of the stream `left`; only until its stream expression becomes a kernel */
    EXPR_COMPUTED, /* a stream whose elements are `left`; then the output of routine(arguments) */
    EXPR_SHAPEOF,  /* all the extents of left */
    EXPR_BATCHOF,  /* all but the last */
} ExprKind;

typedef enum {
    CATEGORY_INVALID, /* its fault has been reported */
    CATEGORY_VALUE,
    CATEGORY_VOID,
    CATEGORY_GATHER, /* a gather or scatter that lacks subscripts; `type` is its element's */
    CATEGORY_STREAM, /* a whole stream in a pipeline; `type` is its element's */
} Category;

struct Expr {
    ExprKind kind;
    Category category;
    Operator op;
    bool is_flexible; /* a float that is computed as a double if it meets one */
    bool is_cheap;    /* no effects, calls or reads of memory: it may run when it is not needed */
    bool is_explicit; /* a conversion that the user wrote */
    bool is_parenthesised;
    bool is_per_element;      /* it holds an EXPR_ELEMENT */
    bool is_step, is_postfix; /* ++ and -- */
    bool is_update; /* it may be atomic (updates.c); `integer` says which argument of a min or max
                     * is the target */
    Location location;
    const DataType *type;
    const char *text;
    Expr *left, *right;
    Exprs arguments;
    union {
        int64_t integer; /* sign- or zero-extended from its type */
        struct {
            double as_double;
            float as_float;
        } real;
        int components[4];
        Expr *condition;
        Specifiers *specifiers;
        Symbol *symbol;
        Routine *routine;
        const struct Builtin *builtin;
        const DataType *computed;
    };
};

/* A struct or enum, named or defined. */
typedef struct {
    const Token *keyword, *tag;
    bool has_body;
    Stmts members;
    Declarators enumerators;
} Record;

/* Everything before a declarator, such as `out unsigned int4`. */
struct Specifiers {
    Location location;
    LIST(const Token *) words;
    Record *record;
    Expr *vout_bound;
    Expr *type_of;
};

struct Declarator {
    const char *name; /* NULL if left out */
    Location location;
    Exprs dimensions; /* NULL for [] */
    Exprs extents;
    bool is_stream;
    const char *refusal; /* why this form of C is not supported */
    const Token *edge;
    Expr *mark; /* what follows a colon: `stored`, or the width of a bit-field */
    Expr *initialiser;
    Symbol *symbol;
};

typedef enum {
    STMT_EXPRESSION, /* value, which may be NULL */
    STMT_DECLARATION,
    STMT_BLOCK,
    STMT_IF,
    STMT_FOR, /* also a while */
    STMT_DO,
    STMT_SWITCH,
    STMT_CASE, /* value, or NULL for default; it stands alone in its block */
    STMT_BREAK,
    STMT_CONTINUE,
    STMT_RETURN,
    STMT_DISCARD,
    STMT_GOTO, /* or a label */
} StmtKind;

enum { EXIT_BREAK = 1, EXIT_CONTINUE = 2, EXIT_RETURN = 4 };

typedef enum {
    COMBINE_SUM,
    COMBINE_PRODUCT,
    COMBINE_AND,
    COMBINE_OR,
    COMBINE_XOR,
    COMBINE_MIN,
    COMBINE_MAX,
    COMBINE_FUNCTION,
} Combination;

/* An assignment or call that combines `operand` into `place`. */
typedef struct {
    const Expr *whole, *place, *operand;
    Combination combination;
} Update;

typedef struct {
    LIST(Update) updates; /* all of one place and combination */
    bool lacks_identity;  /* no value stands for an empty term, so a flag must */
} Accumulator;

/* What the checker finds in a `reduce for`, which runs while `counter test bound`. */
typedef struct {
    const Symbol *counter;
    const Expr *bound, *step;
    Operator test;
    bool subtracts;
    LIST(Accumulator) accumulators; /* only those whose result depends on the grouping */
} ReduceLoop;

/* Of the updates in a loop. --fast-math frees the order of a plain loop that passes the checks. */
typedef enum { ORDER_WRITTEN, ORDER_TREE, ORDER_FAST, ORDER_FREED } LoopOrder;

struct Stmt {
    StmtKind kind;
    int exits;         /* the jumps that may leave it */
    bool always_exits; /* the statement after it is never reached */
    Location location;
    Expr *value; /* also a condition */
    Expr *step;
    Stmt *start, *body, *otherwise;
    Stmts items;
    Specifiers *specifiers;
    Declarators declarators;
    LoopOrder order;
    ReduceLoop *reduce; /* of a `reduce for` */
};

typedef enum { EDGE_UNSTATED, EDGE_CLAMP, EDGE_WRAP, EDGE_MIRROR, EDGE_ZERO, EDGE_RESIZE } Edge;

typedef enum {
    SYMBOL_INVALID, /* its fault has been reported */
    SYMBOL_TYPE,
    SYMBOL_ENUMERATOR,
    SYMBOL_CONSTANT, /* at file scope */
    SYMBOL_VARIABLE, /* also a kernel's constant, or the element of its input or output */
    SYMBOL_GATHER,   /* or scatter, or a helper's array parameter */
    SYMBOL_STREAM,   /* in a pipeline */
    SYMBOL_ROUTINE,  /* also a template, or a name that `using` gave */
} SymbolKind;

struct Symbol {
    SymbolKind kind;
    const char *name;
    Location location;
    const DataType *type; /* of a stream: its element's */
    int index;            /* among its routine's variables and streams */
    Expr *initialiser;
    Routine *routine;
    bool is_const, is_assigned;
    bool is_written;      /* a stream, by some call; a vout, by a push */
    int read_count;       /* of a scatter: the places that read it, here or through a helper */
    bool starts_as_table; /* it has arrays, and a constant initialiser */
    bool has_integer;     /* its value is known to be `integer` */
    int64_t integer;

    /* Parameters and streams. */
    ParameterKind role;
    bool is_parameter;
    bool is_plain_output; /* `out` with no <> */
    Edge edge;
    int brackets, vout_bound;
    Exprs extents; /* as stated, slowest first; NULL where a bracket is empty */
    Location declaration;

    /* A gradient's parameters. */
    const char *text;       /* its declaration */
    const Symbol *original; /* that it repeats, or is the derivative of */
    bool is_derivative;

    /* For the checker alone. */
    int scope_depth;
    Symbol *shadowed;
    const Declaration *alias; /* the `using` that declares it */
    Symbol *reduced_from;     /* the source of the reduction whose target this stream last was */
};

typedef enum { ROUTINE_KERNEL, ROUTINE_REDUCTION, ROUTINE_PIPELINE } RoutineKind;

struct Routine {
    const char *name;
    Location location;
    Specifiers *specifiers;
    Stmts parameter_syntax;
    Stmts template_syntax; /* a type parameter has no specifiers; the initialiser is the default */
    Expr *over;            /* `over(extents)` as a call, or NULL */
    Stmt *body;            /* NULL in a prototype */

    const Declaration *declaration;
    RoutineKind kind;
    const DataType *result; /* NULL for void */
    Symbols parameters;
    Symbol *source, *accumulator; /* of a reduction */
    const Routine *primal;        /* of a gradient */
    Exprs calls;
    int symbol_count;
    bool is_static, is_brook, is_library, is_called;
    bool is_helper; /* it cannot run over streams, only be called for one element */
    bool has_early_return, has_syntax_error;
    bool may_discard;       /* itself or in a helper */
    int visit, call_height; /* for the search for recursion */
    Routine *cycle; /* of a recursive pipeline: the same one of all those that call each other */

    /* A template is only parsed, and its parameters have no types. Each instance is parsed anew. */
    const Cause *cause; /* of an instance: the call that first asked for it */
    Symbols template_arguments;
    int instance_depth;
    bool has_auto_result;
    enum { BODY_UNWANTED, BODY_QUEUED, BODY_BEGUN, BODY_CHECKED } progress;
};

bool is_template(const Routine *routine);
/* A parameter as it was written, on one line. An instance's arguments replace their names. */
const char *parameter_text(Arena *arena, const Routine *routine, const Symbol *parameter);
const char *operator_text(Operator op);
bool is_comparison(Operator op);
bool is_stored_mark(const Expr *mark);

Expr *new_expr(Arena *arena, ExprKind kind, Location location);
Expr *new_leaf(Arena *arena, ExprKind kind, const Token *token);
Expr *new_operation(Arena *arena, ExprKind kind, Location location, Operator op, Expr *left,
                    Expr *right);
Expr *new_step(Arena *arena, Location location, Operator op, Expr *target, bool is_postfix);
Expr *new_conditional(Arena *arena, Location location, Expr *condition, Expr *left, Expr *right);
Expr *new_typed(Arena *arena, ExprKind kind, Location location, Specifiers *type, Expr *operand);
Expr *new_member(Arena *arena, ExprKind kind, Location location, Expr *left, const Token *name);
Expr *new_list(Arena *arena, ExprKind kind, Location location, Expr *left, Exprs arguments);
Expr *new_indexof(Arena *arena, Location location, const Token *keyword, const Token *stream);

Specifiers *add_specifier(Arena *arena, Specifiers *list, Location location, const Token *word,
                          Record *record, Expr *vout_bound);
Specifiers *add_typeof(Arena *arena, Specifiers *list, Location location, Expr *type_of);
Record *new_record(Arena *arena, Record record);
Declarator *new_declarator(Arena *arena, Location location, const Token *name, Expr *initialiser);
Stmt *new_stmt(Arena *arena, Stmt stmt);
Stmt *new_parameter(Arena *arena, Location location, Specifiers *specifiers,
                    Declarator *declarator);
Routine *new_routine(Arena *arena, Specifiers *specifiers, const Token *name, Stmts parameters,
                     Stmt *body);

#endif
