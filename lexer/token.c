/* Questions about tokens that the splitter and the host-text rewriter share. */
#include "lexer/host_source.h"

bool token_is_among(const Token *token, const char *words)
{
    size_t length = strlen(token->text);
    for (const char *at = words; length && (at = strchr(at + 1, token->text[0]));)
        if (at[-1] == ' ' && !strncmp(at, token->text, length) && at[length] == ' ')
            return true;
    return false;
}

int bracket_step(const Token *token)
{
    char first = token->text[0];
    return (first == '(' || first == '[' || first == '{') -
           (first == ')' || first == ']' || first == '}');
}

const Token *skip_brackets(const Token *opening)
{
    const Token *token = opening;
    for (int depth = 0; token->kind != TOKEN_END && (token == opening || depth > 0); token++)
        depth += bracket_step(token);
    return token;
}

bool token_is_name(const Token *token)
{
    return token->kind == TOKEN_IDENTIFIER &&
           !token_is_among(token, " auto break case char const continue default do double else "
                                  "enum extern float for goto if inline int long register restrict "
                                  "return short signed sizeof static struct switch typedef union "
                                  "unsigned void volatile while _Alignas _Alignof _Atomic _Bool "
                                  "_Complex _Generic _Noreturn _Static_assert _Thread_local "
                                  "__attribute__ __extension__ __typeof__ __asm__ __inline__ "
                                  "__inline __restrict __restrict__ __thread ");
}

int vector_width(const Token *token)
{
    char scalar[sizeof "shortfixed4"] = "";
    size_t length = strnlen(token->text, sizeof scalar);
    if (token->kind != TOKEN_IDENTIFIER || length == sizeof scalar ||
        !strchr("234", token->text[length - 1]))
        return 0;
    memcpy(scalar, token->text, length - 1);
    bool is_scalar = token_is_among(&(Token){.text = scalar},
                                    " bool char uchar short ushort int uint long ulong float "
                                    "double half fixed shortfixed ");
    return is_scalar ? token->text[length - 1] - '0' : 0;
}
