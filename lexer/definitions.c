/* Macro definitions: #define, -D and the predefined ones. */
#include "lexer/preprocessor.h"

/* The suffix L makes a literal a double in device code. */
static const char predefined[] = "INFINITY (1.0f / 0.0f)\n"
                                 "NAN (0.0f / 0.0f)\n"
                                 "M_PI 3.14159265358979323846\n"
                                 "M_PI_2 1.57079632679489661923\n"
                                 "M_PI_4 0.78539816339744830962\n"
                                 "M_1_PI 0.31830988618379067154\n"
                                 "M_2_PI 0.63661977236758134308\n"
                                 "M_2_SQRTPI 1.12837916709551257390\n"
                                 "M_E 2.7182818284590452354\n"
                                 "M_LOG2E 1.4426950408889634074\n"
                                 "M_LOG10E 0.43429448190325182765\n"
                                 "M_LN2 0.69314718055994530942\n"
                                 "M_LN10 2.30258509299404568402\n"
                                 "M_SQRT2 1.41421356237309504880\n"
                                 "M_SQRT1_2 0.70710678118654752440\n"
                                 "CHAR_BIT 8\n"
                                 "CHAR_MIN (-128)\nCHAR_MAX 127\n"
                                 "SCHAR_MIN (-128)\nSCHAR_MAX 127\nUCHAR_MAX 255\n"
                                 "SHRT_MIN (-32768)\nSHRT_MAX 32767\nUSHRT_MAX 65535\n"
                                 "INT_MIN (-2147483647 - 1)\nINT_MAX 2147483647\n"
                                 "UINT_MAX 4294967295U\n"
                                 "LONG_MIN (-9223372036854775807L - 1)\n"
                                 "LONG_MAX 9223372036854775807L\n"
                                 "ULONG_MAX 18446744073709551615UL\n"
                                 "LLONG_MIN (-9223372036854775807L - 1)\n"
                                 "LLONG_MAX 9223372036854775807L\n"
                                 "ULLONG_MAX 18446744073709551615UL\n"
                                 "INT8_MIN (-128)\nINT8_MAX 127\nUINT8_MAX 255\n"
                                 "INT16_MIN (-32768)\nINT16_MAX 32767\nUINT16_MAX 65535\n"
                                 "INT32_MIN (-2147483647 - 1)\nINT32_MAX 2147483647\n"
                                 "UINT32_MAX 4294967295U\n"
                                 "INT64_MIN (-9223372036854775807L - 1)\n"
                                 "INT64_MAX 9223372036854775807L\n"
                                 "UINT64_MAX 18446744073709551615UL\n"
                                 "FLT_RADIX 2\nFLT_MANT_DIG 24\nFLT_DIG 6\n"
                                 "FLT_MIN_EXP (-125)\nFLT_MAX_EXP 128\n"
                                 "FLT_MIN 1.17549435e-38f\nFLT_MAX 3.40282347e+38f\n"
                                 "FLT_TRUE_MIN 1.40129846e-45f\nFLT_EPSILON 1.19209290e-7f\n"
                                 "DBL_MANT_DIG 53\nDBL_DIG 15\n"
                                 "DBL_MIN_EXP (-1021)\nDBL_MAX_EXP 1024\n"
                                 "DBL_MIN 2.2250738585072014e-308L\n"
                                 "DBL_MAX 1.7976931348623157e+308L\n"
                                 "DBL_TRUE_MIN 4.9406564584124654e-324L\n"
                                 "DBL_EPSILON 2.2204460492503131e-16L\n"
                                 "__STDC__ 1\n__STDC_VERSION__ 201112L\n"
#ifdef __linux__
                                 "__linux__ 1\n__unix__ 1\n"
#endif
    ;

typedef LIST(const char *) ParameterNames;

static int parameter_index(const ParameterNames *parameters, const char *name)
{
    for (int i = 0; i < parameters->count; i++)
        if (parameters->items[i] == name)
            return i;
    return -1;
}

/* Returns the token after the list, or NULL after an error. */
static const Token *read_parameters(Preprocessor *pp, Macro *macro, const Token *token,
                                    ParameterNames *parameters)
{
    if (token_is(token, ")"))
        return token + 1;
    for (;; token++) {
        const char *name = token->text;
        if (token_is(token, "..."))
            name = intern(pp->names, "__VA_ARGS__", strlen("__VA_ARGS__"));
        else if (token->kind != TOKEN_IDENTIFIER || parameter_index(parameters, name) >= 0)
            break;
        else
            token++;
        if (parameters->count == DEEPEST_NESTING) {
            report_error(pp->diagnostics, macro->name.location,
                         "macro '%s' is past the limit of 256 parameters", macro->name.text);
            return NULL;
        }
        LIST_PUSH(pp->arena, *parameters, name);
        macro->is_variadic = token_is(token, "...");
        token += macro->is_variadic;
        if (token_is(token, ")"))
            return token + 1;
        if (macro->is_variadic || !token_is(token, ","))
            break;
    }
    report_error(pp->diagnostics, token->location,
                 "the parameters of macro '%s' must be distinct names, between ',' and before ')'",
                 macro->name.text);
    return NULL;
}

static bool check_operators(Preprocessor *pp, const Macro *macro)
{
    for (int i = 0, last = macro->body.count - 1; i <= last; i++) {
        const Token *token = &macro->body.items[i];
        const char *fault = NULL;
        if (token_is(token, "##") && (i == 0 || i == last))
            fault = "'##' needs a token on each side";
        if (token_is(token, "#") && macro->takes_arguments &&
            (i == last || macro->parameter_at.items[i + 1] < 0))
            fault = "'#' must be followed by a parameter of the macro";
        if (fault) {
            report_error(pp->diagnostics, token->location, "%s", fault);
            return false;
        }
    }
    return true;
}

static bool is_same_definition(const Macro *a, const Macro *b)
{
    bool is_same = a->takes_arguments == b->takes_arguments &&
                   a->parameter_count == b->parameter_count && a->body.count == b->body.count;
    for (int i = 0; is_same && i < a->body.count; i++)
        is_same = a->parameter_at.items[i] == b->parameter_at.items[i] &&
                  (a->parameter_at.items[i] >= 0 || a->body.items[i].text == b->body.items[i].text);
    return is_same;
}

/* `line` starts at the name and ends with a TOKEN_END. NULL after an error. */
Macro *define_macro(Preprocessor *pp, const Token *line)
{
    Macro *macro = NEW(pp->arena, Macro);
    ParameterNames parameters = {0};
    const Token *token = line + 1;
    macro->name = *line;
    macro->is_uncertain = is_in_uncertain_branch(pp);
    macro->takes_arguments = token_is(token, "(") && !token->follows_space;
    if (macro->takes_arguments)
        token = read_parameters(pp, macro, token + 1, &parameters);
    if (!token)
        return NULL;
    macro->parameter_count = parameters.count;
    for (; token->kind != TOKEN_END; token++) {
        LIST_PUSH(pp->arena, macro->body, *token);
        LIST_PUSH(pp->arena, macro->parameter_at, parameter_index(&parameters, token->text));
    }
    spend_work(pp, 8 * (int64_t)macro->body.count);
    if (!check_operators(pp, macro))
        return NULL;
    const Macro *old = map_get(&pp->macros, line->text);
    if (old && !old->is_predefined && !is_same_definition(old, macro)) {
        report_warning(pp->diagnostics, WARNING_MACRO_REDEFINED, line->location,
                       "macro '%s' is redefined", line->text);
        report_note(pp->diagnostics, old->name.location, "the earlier definition is here");
    }
    map_set(pp->arena, &pp->macros, line->text, macro);
    return macro;
}

static Macro *define_from_line(Preprocessor *pp, Scanner *scanner)
{
    TokenBuffer line = {0};
    buffer_push(pp, &line, scan_token(scanner));
    while (line.items[line.count - 1].kind != TOKEN_END)
        buffer_push(pp, &line, scan_token_on_line(scanner));
    Macro *macro = line.items->kind == TOKEN_IDENTIFIER ? define_macro(pp, line.items) : NULL;
    buffer_free(pp, &line);
    return macro;
}

static char *spell_definition(Arena *arena, const char *option)
{
    int name_length = (int)strcspn(option, "=");
    char *line = arena_format(arena, "%.*s %s", name_length, option,
                              option[name_length] ? option + name_length + 1 : "1");
    line[strcspn(line, "\r\n")] = '\0';
    return line;
}

void define_initial_macros(Preprocessor *pp)
{
    SourceText source = scratch_source(arena_string(pp->arena, predefined, sizeof predefined - 1));
    Scanner scanner = {.names = pp->names, .source = &source};
    pp->unit->host->predefined = predefined;
    for (Macro *macro = NULL; (macro = define_from_line(pp, &scanner));) {
        macro->is_predefined = true;
        map_set(pp->arena, &pp->predefined, macro->name.text, macro);
    }
    LIST_EACH (option, pp->options->defines) {
        char *line = spell_definition(pp->arena, *option);
        LIST_PUSH(pp->arena, pp->unit->host->given_macros, line);
        source = scratch_source(line);
        scanner = (Scanner){.names = pp->names, .source = &source};
        if (!define_from_line(pp, &scanner))
            report_error(pp->diagnostics, (Location){0}, "'-D%s' does not define a macro", *option);
    }
}
