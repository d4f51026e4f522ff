/* Feeds tokens to the grammar. SK's words count only in their place and its types can be shadowed,
 * so a word is classed by its neighbours: where a declaration may start, every word but the last of
 * a run is a specifier. Only `(name) - x` and template arguments need to know what a name is. */
#include "parser/parser.h"

#include "parser/grammar.h"

#include <string.h>

typedef struct {
    const char *text;
    int symbol;
} Spelling;

static const Spelling KEYWORDS[] = {
    {"if", T_IF},
    {"else", T_ELSE},
    {"for", T_FOR},
    {"while", T_WHILE},
    {"do", T_DO},
    {"switch", T_SWITCH},
    {"case", T_CASE},
    {"default", T_DEFAULT},
    {"break", T_BREAK},
    {"continue", T_CONTINUE},
    {"return", T_RETURN},
    {"goto", T_GOTO},
    {"sizeof", T_SIZEOF},
    {"struct", T_STRUCT},
    {"union", T_STRUCT},
    {"enum", T_ENUM},
    {"void", T_SPECIFIER},
    {"char", T_SPECIFIER},
    {"short", T_SPECIFIER},
    {"int", T_SPECIFIER},
    {"long", T_SPECIFIER},
    {"float", T_SPECIFIER},
    {"double", T_SPECIFIER},
    {"signed", T_SPECIFIER},
    {"unsigned", T_SPECIFIER},
    {"_Bool", T_SPECIFIER},
    {"const", T_SPECIFIER},
    {"volatile", T_SPECIFIER},
    {"static", T_SPECIFIER},
    {"extern", T_SPECIFIER},
    {"register", T_SPECIFIER},
    {"auto", T_SPECIFIER},
    {"inline", T_SPECIFIER},
    {"typedef", T_SPECIFIER},
    {"kernel", T_SPECIFIER},
    {"reduce", T_SPECIFIER},
};

static const Spelling PUNCTUATORS[] = {
    {"++", T_INCREMENT},     {"--", T_DECREMENT},   {"->", T_ARROW},
    {"<<", T_SHIFT_LEFT},    {">>", T_SHIFT_RIGHT}, {"<=", T_LESS_EQUAL},
    {">=", T_GREATER_EQUAL}, {"==", T_EQUAL},       {"!=", T_NOT_EQUAL},
    {"&&", T_AND},           {"||", T_OR},
};

static int find_spelling(const Spelling *table, int count, const char *text, int otherwise)
{
    for (int i = 0; i < count; i++)
        if (table[i].text[0] == text[0] && strcmp(table[i].text, text) == 0)
            return table[i].symbol;
    return otherwise;
}

/* The operator of `+=` and the like. */
static Operator compound_operator(const char *text)
{
    size_t length = strlen(text) - 1;
    for (Operator op = OPERATOR_ADD; op <= OPERATOR_BIT_XOR && text[length] == '='; op++)
        if (strlen(operator_text(op)) == length && strncmp(operator_text(op), text, length) == 0)
            return op;
    return OPERATOR_NONE;
}

static int plain_symbol(const Token *token)
{
    switch (token->kind) {
    case TOKEN_IDENTIFIER: return find_spelling(KEYWORDS, COUNT_OF(KEYWORDS), token->text, T_NAME);
    case TOKEN_NUMBER: return T_NUMBER;
    case TOKEN_CHARACTER: return T_CHARACTER;
    case TOKEN_STRING: return T_STRING;
    case TOKEN_PUNCTUATOR:
        if (!token->text[1])
            return (unsigned char)token->text[0];
        return find_spelling(PUNCTUATORS, COUNT_OF(PUNCTUATORS), token->text,
                             compound_operator(token->text) ? T_ASSIGN_WITH : T_GRAMMAR_UNDEF);
    default: return T_GRAMMAR_UNDEF;
    }
}

/* A local declaration of a name, which holds until its block ends. */
typedef struct {
    const char *name;
    void *hidden;
    int braces;
} LocalName;

typedef struct {
    Parser *parser;
    int braces, parentheses;
    int typedef_braces; /* of the typedef being read, or -1 */
    bool in_declaration;
    int declaration_parentheses;
    Map meanings; /* a local name to its first character if it is a type, else to the classifier */
    LIST(LocalName) locals;
    int openers[NESTING_LIMIT + 2]; /* by `parentheses`: the symbol before the open bracket */
    int typeof_end, header_end; /* the last tokens of the latest typeof and of `template <...>` */
} Classifier;

static int symbol_at(const Parser *parser, int i)
{
    return i >= 0 && i < parser->input->token_count ? parser->symbols[i] : 0;
}

static bool text_is(const Parser *parser, int i, const char *text)
{
    return strcmp(parser->input->tokens[i].text, text) == 0;
}

static bool is_one_of(int symbol, const char *characters)
{
    return symbol > 0 && symbol < 128 && strchr(characters, symbol);
}

static bool is_word(int symbol)
{
    return symbol == T_NAME || symbol == T_SPECIFIER || symbol == T_STRUCT || symbol == T_ENUM ||
           symbol == T_TYPEOF;
}

static int innermost_opener(const Classifier *state)
{
    return state->parentheses > 0 ? state->openers[state->parentheses] : 0;
}

static bool in_angles(const Classifier *state)
{
    return innermost_opener(state) == T_TEMPLATE || innermost_opener(state) == T_TEMPLATE_NAME;
}

static bool names_type(const Classifier *state, const char *name)
{
    const void *meaning = map_get(&state->meanings, name);
    return meaning ? meaning == name : state->parser->is_type(state->parser->context, name);
}

/* Whether the name at `i` is the type of `(name) operand`. */
static bool is_cast(const Classifier *state, int i)
{
    const Parser *parser = state->parser;
    int before = symbol_at(parser, i - 2), after = symbol_at(parser, i + 2);
    if (symbol_at(parser, i - 1) != '(' || symbol_at(parser, i + 1) != ')')
        return false;
    if (before == T_NAME || before == T_IF || before == T_WHILE || before == T_SWITCH ||
        before == T_SIZEOF)
        return false;
    if (before != T_TYPEOF && (after == T_NAME || after == T_NUMBER || is_one_of(after, "{!~")))
        return true;
    return names_type(state, parser->input->tokens[i].text);
}

static bool is_vout_with_bound(const Parser *parser, int i)
{
    if (symbol_at(parser, i + 1) != '[' || !text_is(parser, i, "vout"))
        return false;
    while (symbol_at(parser, i) && symbol_at(parser, i) != ']')
        i++;
    return is_word(symbol_at(parser, i + 1));
}

static bool is_being_declared(const Classifier *state, int i)
{
    const Parser *parser = state->parser;
    int before = symbol_at(parser, i - 1), tag_word = symbol_at(parser, i - 2);
    if (before == ',')
        return state->in_declaration && state->declaration_parentheses == state->parentheses;
    return before == T_SPECIFIER || before == T_TYPENAME || i - 1 == state->typeof_end ||
           (before == T_NAME && (tag_word == T_STRUCT || tag_word == T_ENUM)) ||
           (state->typedef_braces == state->braces && (before == '}' || before == T_NAME));
}

/* `f<float>(` compares nothing, so it is read as a call whatever `f` is, for a better message. */
static bool opens_template_arguments(const Classifier *state, int i)
{
    const Parser *parser = state->parser;
    const Token *token = &parser->input->tokens[i];
    if (symbol_at(parser, i + 1) != '<' || is_being_declared(state, i))
        return false;
    if (symbol_at(parser, i + 3) == '>' && symbol_at(parser, i + 4) == '(' &&
        names_type(state, token[2].text))
        return true;
    if (parser->symbols[0] == T_USING && i == 3)
        return true;
    return !map_get(&state->meanings, token->text) &&
           parser->is_routine(parser->context, token->text);
}

static int classify_in_angles(const Classifier *state, int i)
{
    const Parser *parser = state->parser;
    int before = symbol_at(parser, i - 1), after = symbol_at(parser, i + 1);
    bool in_header = innermost_opener(state) == T_TEMPLATE;
    if (in_header && after == T_NAME &&
        (text_is(parser, i, "typename") || text_is(parser, i, "class")))
        return T_TYPENAME;
    if (before == T_TYPENAME || after == '(' || (in_header && before == T_SPECIFIER))
        return T_NAME;
    return is_word(after) || names_type(state, parser->input->tokens[i].text) ? T_SPECIFIER
                                                                              : T_NAME;
}

static int classify_name(const Classifier *state, int i)
{
    const Parser *parser = state->parser;
    int before = symbol_at(parser, i - 1), after = symbol_at(parser, i + 1);
    bool in_parameters =
        state->braces == 0 && state->parentheses == 1 && parser->input->kind == DECLARATION_DEVICE;
    if (before == T_STRUCT || before == T_ENUM || before == '.' || before == T_INDEXOF)
        return T_NAME;
    if (opens_template_arguments(state, i))
        return T_TEMPLATE_NAME;
    if (in_angles(state))
        return classify_in_angles(state, i);
    if (after == T_NAME && text_is(parser, i, "indexof"))
        return T_INDEXOF;
    if (in_parameters && is_vout_with_bound(parser, i))
        return T_VOUT;
    bool may_start = !before || before == T_SPECIFIER || is_one_of(before, ";{}(:") ||
                     i - 1 == state->header_end || (in_parameters && is_one_of(before, ",]"));
    if (may_start && is_word(after))
        return T_SPECIFIER;
    /* The type of a parameter with no name or with a pointer, or of a cast such as (unsigned int4).
     */
    bool may_be_type = in_parameters ? is_one_of(before, "(,") && after != '('
                                     : before == T_SPECIFIER && after == ')';
    if (may_be_type && names_type(state, parser->input->tokens[i].text))
        return T_SPECIFIER;
    return is_cast(state, i) ? T_SPECIFIER : T_NAME;
}

/* `float(x)` constructs, so there the keyword is just a name. */
static int classify_specifier(const Parser *parser, int i)
{
    if (symbol_at(parser, i + 1) == T_FOR && text_is(parser, i, "reduce"))
        return T_REDUCE;
    bool is_called = symbol_at(parser, i + 1) == '(' && i > 0 && !is_word(parser->symbols[i - 1]);
    return is_called ? T_NAME : T_SPECIFIER;
}

static void declare_local(Classifier *state, const char *name, bool is_type)
{
    Arena *arena = state->parser->arena;
    LIST_PUSH(arena, state->locals,
              (LocalName){name, map_get(&state->meanings, name), state->braces});
    map_set(arena, &state->meanings, name, is_type ? (void *)name : (void *)state);
}

static void leave_block(Classifier *state)
{
    while (state->locals.count &&
           state->locals.items[state->locals.count - 1].braces > state->braces) {
        LocalName *local = &state->locals.items[--state->locals.count];
        map_set(state->parser->arena, &state->meanings, local->name, local->hidden);
    }
}

/* A template's angle brackets count as parentheses. */
static void follow_parentheses(Classifier *state, int i)
{
    int symbol = state->parser->symbols[i], before = symbol_at(state->parser, i - 1);
    if (is_one_of(symbol, "([") ||
        (symbol == '<' && (before == T_TEMPLATE || before == T_TEMPLATE_NAME))) {
        if (++state->parentheses > 0)
            state->openers[state->parentheses] = before;
    } else if (is_one_of(symbol, ")]") || (is_one_of(symbol, ">;") && in_angles(state))) {
        if (innermost_opener(state) == T_TYPEOF)
            state->typeof_end = i;
        if (innermost_opener(state) == T_TEMPLATE)
            state->header_end = i;
        state->parentheses--;
    }
}

/* Follows nesting and local declarations past token `i`. */
static void advance(Classifier *state, int i)
{
    const Parser *parser = state->parser;
    int symbol = parser->symbols[i], before = symbol_at(parser, i - 1);
    state->braces += (symbol == '{') - (symbol == '}');
    follow_parentheses(state, i);
    if (symbol == '}') {
        leave_block(state);
    } else if (symbol == ';') {
        state->in_declaration = false;
        if (state->typedef_braces == state->braces)
            state->typedef_braces = -1;
    } else if (symbol == T_SPECIFIER && text_is(parser, i, "typedef")) {
        state->typedef_braces = state->braces;
    } else if (symbol == T_NAME && is_being_declared(state, i) && symbol_at(parser, i + 1) != '(') {
        declare_local(state, parser->input->tokens[i].text,
                      before == T_TYPENAME || state->typedef_braces == state->braces);
        state->in_declaration = state->braces > 0;
        state->declaration_parentheses = state->parentheses;
    }
}

/* These words are not reserved, so a routine may have one as its name. */
static void find_contextual_words(Parser *parser)
{
    const Token *tokens = parser->input->tokens;
    for (int i = 0; i < parser->input->token_count; i++)
        if (symbol_at(parser, i + 1) == '(' && symbol_at(parser, i - 1) != '.' &&
            is_typeof(&tokens[i]) && !parser->is_routine(parser->context, tokens[i].text) &&
            !parser->is_type(parser->context, tokens[i].text))
            parser->symbols[i] = T_TYPEOF;
    for (int i = 0; i < parser->input->token_count; i++)
        if (symbol_at(parser, i + 1) == T_FOR && text_is(parser, i, "fast"))
            parser->symbols[i] = T_FAST;
    if (is_alias_declaration(parser->input))
        parser->symbols[0] = T_USING;
    else if (symbol_at(parser, 1) == '<' && text_is(parser, 0, "template"))
        parser->symbols[0] = T_TEMPLATE;
}

static bool classify_tokens(Parser *parser)
{
    const Token *tokens = parser->input->tokens;
    Classifier state = {.parser = parser, .typedef_braces = -1, .typeof_end = -2, .header_end = -2};
    for (int i = 0; i < parser->input->token_count; i++)
        parser->symbols[i] = plain_symbol(&tokens[i]);
    find_contextual_words(parser);
    for (int i = 0; i < parser->input->token_count; i++) {
        if (parser->symbols[i] == T_NAME)
            parser->symbols[i] = classify_name(&state, i);
        else if (parser->symbols[i] == T_SPECIFIER)
            parser->symbols[i] = classify_specifier(parser, i);
        advance(&state, i);
        /* A routine's own braces are not nested in anything. */
        if (state.braces > NESTING_LIMIT + 1 || state.parentheses > NESTING_LIMIT) {
            report_error(parser->diagnostics, tokens[i].location,
                         "brackets nest deeper than the limit of %d", NESTING_LIMIT);
            return false;
        }
    }
    return true;
}

int grammar_lex(GRAMMAR_STYPE *value, Location *location, Parser *parser)
{
    int i = parser->next;
    if (i >= parser->input->token_count) {
        parser->next = parser->input->token_count + 1;
        return 0;
    }
    const Token *token = &parser->input->tokens[parser->next++];
    *location = token->location;
    if (parser->symbols[i] == T_ASSIGN_WITH)
        value->T_ASSIGN_WITH = compound_operator(token->text);
    else
        value->T_NAME = token;
    return parser->symbols[i];
}

/* Bison calls this only when its stack is full. */
void grammar_error(const Location *location, Parser *parser, const char *message)
{
    (void)message;
    parser->has_errors = true;
    report_error(parser->diagnostics, *location, "code nests deeper than the limit of %d",
                 NESTING_LIMIT);
}

static Location just_after(const Token *token)
{
    Location at = token->location;
    return token->from_macro ? at : (Location){at.file, at.offset + at.length, 0};
}

void report_syntax_error(Parser *parser, const char *expected)
{
    Diagnostics *diagnostics = parser->diagnostics;
    int i = parser->next - 1;
    const Token *token = parser->input->tokens + i;
    parser->has_errors = true;
    if (i >= parser->input->token_count) {
        bool is_open = expected && expected[0] == 'a' && is_one_of(symbol_at(parser, i - 1), ";{}");
        report_error(diagnostics, just_after(token - 1), "expected %s",
                     is_open || !expected ? "'}'" : expected);
    } else if (token->kind == TOKEN_STRAY) {
        report_error(diagnostics, token->location, "stray '%s' in the program", token->text);
    } else if (!expected) {
        report_error(diagnostics, token->location, "unexpected '%s'", token->text);
    } else if (i > 0 && expected[0] == '\'' && (token->starts_line || parser->symbols[i] == '}')) {
        report_error(diagnostics, just_after(token - 1), "expected %s", expected);
    } else {
        report_error(diagnostics, token->location, "expected %s before '%s'", expected,
                     token->text);
    }
}

void parse_declaration(Parser *parser)
{
    const Token *first = parser->input->tokens;
    parser->has_errors = true;
    if (parser->input->token_count > 1 && text_is(parser, 0, "Attribute") &&
        text_is(parser, 1, "[")) {
        report_error(parser->diagnostics, first->location, "Brook+'s 'Attribute' is not supported");
        return;
    }
    parser->symbols = NEW_ARRAY(parser->arena, int, parser->input->token_count);
    if (!classify_tokens(parser))
        return;
    parser->has_errors = false;
    if (grammar_parse(parser) != 0)
        parser->has_errors = true;
}
