/* What the parts of the checker share. A function that checks an expression returns the node to use
 * in its place. A faulty one comes back with CATEGORY_INVALID, and draws no further message. */
#ifndef PARSER_CHECKER_H
#define PARSER_CHECKER_H

#include "parser/builtins.h"
#include "parser/check.h"
#include "parser/parser.h"
#include "support/warnings.h"

/* A file-scope name. Its declarations are parsed when it is first looked up. */
typedef struct {
    const char *name;
    LIST(const Declaration *) declarations;
    int parsed_count;
} FileName;

/* The standard library has a file scope of its own, which the user's hides. */
typedef struct {
    Map names;   /* to FileName */
    Map symbols; /* a tag's key is "struct name" */
} FileScope;

/* The declaration being checked. */
typedef struct {
    FileScope *file_scope;
    Routine *routine; /* NULL in a shared declaration */
    bool is_brook, in_signature;
    Map locals;
    Symbols visible;
    int scope_depth, loop_depth, switch_depth, statement_depth;
    int dead_depth; /* of branches that a constant condition rules out */
    int typeof_depth;
    const Cause *cause;
} CheckContext;

struct Checker {
    Arena *arena;
    Names *names;
    Diagnostics *diagnostics;
    Types *types;
    const Unit *unit;
    FileScope user, library;
    LIST(const char *) file_names;
    Map parsed;      /* the declarations that have been */
    Routines queue;  /* whose signatures are checked */
    int bodies_done; /* how many of those have had their bodies checked */
    Routines urgent; /* instances, checked newest first so that an endless chain soon gets deep */
    Map instances;   /* by the text of their arguments */
    int64_t instance_tokens;
    int depth;        /* of recursion */
    bool is_too_deep; /* and that has been reported */
    bool frees_loops;
    CheckContext *context;
    Map library_headers; /* a public name of the library to its header, once a hint needs it */
};

/* check.c: names. */
Symbol *look_up(Checker *c, const char *name);
Symbol *look_up_tag(Checker *c, const char *tag, const char *key);
Symbol *declare_symbol(Checker *c, SymbolKind kind, const char *name, Location at);
void enter_scope(Checker *c);
void leave_scope(Checker *c);
Symbol *look_up_function(Checker *c, const char *name);         /* ignores a value that hides it */
CheckContext *enter_context(Checker *c, CheckContext *context); /* gives the one to go back to */
CheckContext context_of(Checker *c, const Declaration *declaration);
CheckContext context_inside(Checker *c, const Routine *routine);
Parser parse_in_context(Checker *c, const Declaration *declaration);
void check_file_declaration(Checker *c, const Declaration *declaration);
void queue_body(Checker *c, Routine *routine);
void check_body_now(Checker *c, Routine *routine);
void check_queued_bodies(Checker *c);
const char *routine_name(const Declaration *declaration); /* NULL if it has none */
bool descend(Checker *c, Location at); /* if true, the caller takes 1 from `depth` when done */

/* hints.c */
typedef enum { WANT_VALUE, WANT_FUNCTION, WANT_TYPE } Wanted;
void report_unknown_name(Checker *c, Location at, const char *name, Wanted wanted);
const char *suggestion_text(Checker *c, const Suggestion *suggestion);
const char *edge_rule_meant_by(const char *name); /* or NULL */

/* declarations.c */
enum {
    WORD_CONST = 1,
    WORD_STATIC = 2,
    WORD_TYPEDEF = 4,
    WORD_KERNEL = 8,
    WORD_REDUCE = 16,
    WORD_PIPELINE = 32,
    WORD_OUT = 64,
    WORD_VOUT = 128,
    WORD_ITER = 256,
    WORD_EXTERN = 512,
    WORD_AUTO = 1024, /* with no type beside it */
};
typedef struct {
    const DataType *type; /* NULL for void */
    int words;
    bool is_valid;
} Specified;
Specified check_specifiers(Checker *c, const Specifiers *specifiers, int allowed_words);
int specified_words(Checker *c, const Specifiers *specifiers); /* without checking the type */
const DataType *check_type(Checker *c, const Expr *type);      /* NULL after an error */
const DataType *look_up_type(Checker *c, const char *name);    /* NULL if it is not one */
bool require_complete(Checker *c, const DataType *type, const Declarator *declarator);
const DataType *checked_array(Checker *c, const DataType *element, int64_t count, Location at);
void check_declaration(Checker *c, Stmt *declaration);

/* initialisers.c. An array of count 0 takes its count from the braces. */
Expr *check_initialiser(Checker *c, Expr *expr, const DataType *type);

/* routines.c */
bool check_signature(Checker *c, Routine *routine);
void sketch_signature(Checker *c, Routine *pattern); /* all but the types */
bool same_signature(const Routine *first, const Routine *second);
void check_body(Checker *c, Routine *routine);
void check_can_run(Checker *c, const Routine *routine);

/* recursion.c. It must be given every routine whose body is checked. */
void check_for_recursion(Checker *c, Routine *routine);

/* templates.c */
typedef enum { CLUE_NONE, CLUE_VALUE, CLUE_COMPUTED_STREAM, CLUE_EXACT } ClueStrength;

/* What one argument of a call says about a template's parameters. */
typedef struct {
    ClueStrength strength;
    const DataType *type;
    const Expr *argument; /* may be NULL */
} Clue;

typedef struct {
    Expr *name;        /* an EXPR_NAME or EXPR_INSTANCE */
    const Clue *clues; /* for each of the template's parameters, or NULL */
    bool is_quiet;     /* about what cannot be deduced */
} Request;

Routine *find_routine(Checker *c, Expr *name); /* NULL after an error */
Routine *instantiate(Checker *c, Routine *routine,
                     Request request); /* the same; gives a plain one */
Routine *instantiate_for_call(Checker *c, Routine *routine, Expr *name, Exprs checked);
void check_alias(Checker *c, const Declaration *declaration, const Declarator *alias);
Expr *parse_routine_name(Checker *c, const Token *tokens, int count); /* NULL after an error */
int deduced_parameter(const Routine *pattern, int parameter);         /* that is its type, or -1 */

/* gradients.c. `call` is `gradient(f, names...)`. These give NULL after an error. */
bool is_gradient_call(const Expr *expr);
Routine *check_gradient(Checker *c, Expr *call, const Declarator *alias);
Routine *derive_gradient(Checker *c, Routine *primal, Expr *call, const Declarator *alias);

/* host_calls.c */
void add_host_instances(Checker *c, Callables *callables);

/* statements.c. The block shares the scope that is open. */
void check_items(Checker *c, Stmt *block);

/* expressions.c */
Expr *check_expression(Checker *c, Expr *expr);
Expr *check_value(Checker *c, Expr *expr);
Expr *check_number(Checker *c, Expr *expr); /* a scalar or vector */
Expr *check_condition(Checker *c, Expr *expr);
Expr *require_number(Checker *c, Expr *checked);
Expr *require_value(Checker *c, Expr *checked);

/* places.c */
Expr *check_name(Checker *c, Expr *expr);
Expr *check_member(Checker *c, Expr *expr);
Expr *check_index(Checker *c, Expr *expr);
Expr *check_target(Checker *c, Expr *expr, bool is_also_read);
bool require_writable(Checker *c, const Expr *checked);

/* conversions.c */
bool is_valid(const Expr *expr);
bool is_number(const Expr *expr);
Expr *refuse(Checker *c, Expr *expr, const char *format, ...) PRINTF_LIKE(3);
Expr *invalid(Expr *expr);
Expr *typed(Expr *expr, const DataType *type); /* also sets the flags that follow the operands */
const char *type_name_of(Checker *c, const Expr *expr);
Expr *convert_to(Checker *c, Expr *expr, const DataType *type);
Expr *cast_to(Checker *c, Expr *expr, const DataType *type, Location at);
Expr *convert_scalars(Checker *c, Expr *expr, Scalar scalar); /* keeps the width */
Expr *apply_builtin(Checker *c, const char *name, Expr *argument, const DataType *type);
bool narrows_silently(const Checker *c, const Expr *expr);
int common_width(Checker *c, Location at, Expr *const *operands, int count); /* 0 after an error */

/* literals.c */
Expr *check_literal(Checker *c, Expr *expr);
Expr *integer_constant(Checker *c, Location at, Scalar scalar, int64_t value);
Expr *predefined_constant(Checker *c, const Expr *name); /* or NULL */
const char *decode_string(Checker *c, const Expr *string);

/* constants.c */
bool evaluate_integer(const Expr *checked, int64_t *value);
bool is_known_to_be(const Expr *checked, bool truth);
bool check_integer_constant(Checker *c, Expr *expr, const char *what, int64_t *value);

/* calls.c */
Expr *check_call(Checker *c, Expr *call);
bool note_call(Checker *c, Expr *call, Routine *routine); /* false after an error */
bool has_argument_count(Checker *c, const Expr *call, const char *name, int count);
Expr *construct_vector(Checker *c, Expr *call, const DataType *type); /* from checked arguments */
void note_parameter(Checker *c, const Symbol *parameter);

/* builtin_calls.c. With `is_single`, the name had C's suffix `f`. */
Expr *check_builtin(Checker *c, Expr *call, const Builtin *builtin, bool is_single);

/* formats.c */
Expr *check_printf(Checker *c, Expr *call);

/* pipelines.c */
bool in_pipeline(const Checker *c);
bool check_extents(Checker *c, Exprs *extents, Location at);
Expr *check_stream_parameter(Checker *c, Expr *expr, const char *function);
void check_stream_declaration(Checker *c, Declarator *declarator, Specified specified);
void declare_computed_stream(Checker *c, Declarator *declarator, Specified specified);
bool require_stream(Checker *c, Expr *argument, const DataType *type, bool is_written);
void warn_about_repeated_rows(Checker *c, const Expr *call);
Expr *check_launch(Checker *c, Expr *call, Routine *routine);     /* the arguments are checked */
int scan_argument_index(const Routine *reduction, int parameter); /* the source is 0 */
Expr *check_stream_operation(Checker *c, Expr *call);

/* matrices.c. Only the last checks the operands itself. */
bool is_matrix(const Expr *expr);
bool are_same_size(const DataType *x, const DataType *y); /* and both matrices */
Expr *construct_matrix(Checker *c, Expr *call, const DataType *type);
const DataType *matrix_operation_type(Checker *c, Expr *expr); /* converts the right operand */
Expr *widen_to_matrix(Checker *c, Expr *operand, const DataType *type);
Expr *check_matrix_function(Checker *c, Expr *call);

/* views.c */
Expr *check_view(Checker *c, Expr *call);
Expr *check_slice(Checker *c, Expr *index, Expr *stream);
Expr *require_stored(Checker *c, Expr *stream); /* refuses a choice or an expression */

/* stream_expressions.c. The first two leave other expressions alone. */
Expr *as_element(Checker *c, Expr *checked);
Expr *as_stream(Checker *c, Expr *checked);
Expr *check_operand(Checker *c, Expr *expr); /* a value, or the element of a stream */
Expr *compute_stream(Checker *c, Expr *stream, const DataType *type);
Expr *assign_to_stream(Checker *c, Expr *assignment); /* checked as if of elements */

/* updates.c */
void note_unused_value(Expr *checked);
bool are_same(const Expr *x, const Expr *y);
bool writes_argument(const Expr *call, int index);
const Expr *left_operand(const Expr *expr);

/* The operands other than `left`, along which a long sum leans. NULL ones are absent. */
int side_count(const Expr *expr);
const Expr *side(const Expr *expr, int index);

/* accumulators.c */
typedef struct {
    const Symbol *root;
    int first, count;                    /* of the root's scalars */
    int picked, components[WIDTH_LIMIT]; /* of those, unless `picked` is 0 */
    bool is_varying; /* a subscript is not constant, so this is all that it may reach */
} Part;
Part part_named_by(const Expr *place);
bool parts_overlap(Part x, Part y);
bool are_same_parts(Part x, Part y);
const Expr *as_written(const Expr *checked); /* without implicit conversions */
Update read_update(const Expr *checked);     /* `whole` is NULL if it is none */

/* reduce_loops.c. The loop has been checked as a plain one, without error. */
void check_loop_order(Checker *c, Stmt *loop);

/* traps.c. The first two take an expression before it is checked. */
void warn_if_assigned_condition(Checker *c, const Expr *condition);
void warn_if_chained_comparison(Checker *c, const Expr *binary);
void warn_if_comma_discards(Checker *c, const Expr *expr);
void warn_if_out_of_bounds(Checker *c, const Expr *subscript, int64_t count); /* 0 if unknown */
void warn_about_unwritten_outputs(Checker *c, const Routine *routine);
bool has_effect(const Expr *checked);

/* collisions.c */
void warn_about_collisions(Checker *c, const Routine *kernel);

/* associativity.c */
void warn_if_not_associative(Checker *c, const Routine *reduction);

#endif
