/* The state that the parts of the preprocessor share. */
#ifndef LEXER_PREPROCESSOR_H
#define LEXER_PREPROCESSOR_H

#include "lexer/host_source.h"
#include "lexer/scanner.h"
#include "support/warnings.h"

/* Unlike a LIST, it gives its memory back, which keeps a runaway macro within bounds. */
typedef struct {
    Token *items;
    int count, capacity;
} TokenBuffer;

typedef struct {
    Token name;
    LIST(Token) body;
    LIST(int) parameter_at; /* for each token of the body: which parameter it is, or -1 */
    int parameter_count;
    bool takes_arguments, is_variadic;
    bool is_uncertain;  /* defined in a conditional that the C compiler may decide otherwise */
    bool is_active;     /* being expanded */
    bool is_predefined; /* expanded only in conditions: host code gets the C library's own */
} Macro;

/* Tokens to be read before the file goes on: a macro's replacement, or an argument. */
typedef struct {
    TokenBuffer tokens;
    int next;
    Macro *macro; /* NULL if reading stops at the end of these tokens, which are borrowed */
} Replacement;

typedef struct {
    const SourceText *source;
    const char *guard; /* the macro whose #ifndef encloses the whole file */
    bool is_read_once, was_read, was_closed;
} IncludedFile;

typedef struct {
    Scanner scanner;
    IncludedFile *file;
    int outer_conditionals;
    bool has_conditional;
} OpenFile;

typedef struct {
    Location location;
    bool is_active, was_taken, has_else;
    bool is_uncertain; /* it, or one around it, tested a macro that the C compiler may know */
    const char *guard; /* tested by an #ifndef that opens its file */
} Conditional;

typedef struct {
    Location location;
    const char *message;
} ErrorDirective;

typedef struct {
    const char *name;
    int position; /* in the output */
} MacroUse;

typedef struct {
    Arena *arena;
    Names *names;
    Diagnostics *diagnostics;
    const Options *options;
    Unit *unit;
    Map macros, predefined, files;
    LIST(OpenFile) open_files;
    LIST(Conditional) conditionals;
    LIST(Replacement) replacements;
    LIST(ErrorDirective) uncertain_errors; /* left to the C compiler, if it gets to run */
    LIST(MacroUse) uncertain_uses;
    TokenBuffer output, skipped;
    Location last_read; /* of the last token taken from a file */
    int64_t output_size, work, buffered_tokens;
    Macro built_in; /* stands for __LINE__ and its like */
    int open_calls, counter;
    bool is_in_condition, is_uncertain, has_unseen_include, has_stopped;
} Preprocessor;

/* preprocessor.c */
void preprocess(Preprocessor *pp, const SourceText *source);
Token read_from_file(Preprocessor *pp);
Scanner *current_scanner(Preprocessor *pp);
bool is_in_uncertain_branch(const Preprocessor *pp);
void add_piece(Preprocessor *pp, Piece piece);
void stop_at_limit(Preprocessor *pp, Location at, const char *message);
void spend_work(Preprocessor *pp, int64_t amount);
void buffer_push(Preprocessor *pp, TokenBuffer *buffer, Token token);
void buffer_free(Preprocessor *pp, TokenBuffer *buffer);

/* includes.c */
void open_file(Preprocessor *pp, IncludedFile *file);
void include_file(Preprocessor *pp, const TokenBuffer *line, Piece directive);
bool has_include(Preprocessor *pp, const Token *written, int count);
SourceText *load_library_source(Arena *arena, Diagnostics *diagnostics, const char *name);

/* definitions.c */
Macro *define_macro(Preprocessor *pp, const Token *line);
void define_initial_macros(Preprocessor *pp);

/* expansion.c */
bool begin_expansion(Preprocessor *pp, const Token *name);
bool is_expanding(Preprocessor *pp);
Token read_unexpanded(Preprocessor *pp);
TokenBuffer expand_tokens(Preprocessor *pp, const Token *tokens, int count);

/* condition.c; both set `is_uncertain` when the C compiler may know better. */
bool is_macro_defined(Preprocessor *pp, const char *name);
bool evaluate_condition(Preprocessor *pp, const TokenBuffer *line);

/* split.c */
void split_unit(Preprocessor *pp);

#endif
