/* Questions about tokens that the splitter and the host-text rewriter share. */
#include "lexer/host_source.h"

#include <limits.h>

bool token_is_among(const Token *token, const char *words)
{
    const char *text = token->text;
    for (const char *at = words; text[0] && (at = strchr(at + 1, text[0]));) {
        int length = 1;
        while (text[length] && text[length] == at[length])
            length++;
        if (at[-1] == ' ' && !text[length] && at[length] == ' ')
            return true;
    }
    return false;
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
    static const char *const KEYWORDS[UCHAR_MAX + 1] = {
        ['a'] = " auto ",
        ['b'] = " break ",
        ['c'] = " case char const continue ",
        ['d'] = " default do double ",
        ['e'] = " else enum extern ",
        ['f'] = " float for ",
        ['g'] = " goto ",
        ['i'] = " if inline int ",
        ['l'] = " long ",
        ['r'] = " register restrict return ",
        ['s'] = " short signed sizeof static struct switch ",
        ['t'] = " typedef ",
        ['u'] = " union unsigned ",
        ['v'] = " void volatile ",
        ['w'] = " while ",
        ['_'] = (" _Alignas _Alignof _Atomic _Bool _Complex _Generic _Noreturn _Static_assert "
                 "_Thread_local __attribute__ __extension__ __typeof__ __asm__ __inline__ __inline "
                 "__restrict __restrict__ __thread "),
    };
    const char *keywords = KEYWORDS[(unsigned char)token->text[0]];
    return token->kind == TOKEN_IDENTIFIER && !(keywords && token_is_among(token, keywords));
}

bool is_bfloat16_name(const Token *token)
{
    return token_is_among(token, " bfloat16 bfloat16_2 bfloat16_3 bfloat16_4 ");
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
                                    "double half fixed shortfixed bfloat16_ ");
    return is_scalar ? token->text[length - 1] - '0' : 0;
}
