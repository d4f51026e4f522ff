/* The scanner, for re2c. Text ends with its only NUL, so no rule needs a bounds check. */
#include "lexer/scanner.h"

/* What lies between tokens, numbered apart from TokenKind. */
enum { SPACE = -1, TYPOGRAPHIC_SPACE = -2, LINE_END = -3 };

static int match(const unsigned char **position)
{
    const unsigned char *cursor = *position, *marker = cursor;
    int kind = TOKEN_STRAY;
    /*!re2c
        re2c:define:YYCTYPE = "unsigned char";
        re2c:define:YYCURSOR = cursor;
        re2c:define:YYMARKER = marker;
        re2c:yyfill:enable = 0;

        tail = [\x80-\xbf];
        foreign_letter = [\xc3-\xdf] tail | [\xe0\xe1\xe4-\xed] tail{2} | "\xe3" [\x81-\xbf] tail
                       | "\xc2\xb5" | [\xf0-\xf4] tail{3};
        letter = [a-zA-Z_$] | foreign_letter;
        wide_space = "\xc2"? "\xa0" | "\xe2\x80" [\x80-\x8d\xaf] | "\xe2\x81\xa0"
                   | "\xe3\x80\x80" | "\xef\xbb\xbf";
        prefix = "u8" | [LuU];
        escape = "\\" [^\n\x00];
        in_string = [^"\\\n\x00] | escape;
        in_character = [^'\\\n\x00] | escape;
        open_comment = "/*" ([^*\x00] | "*"+ [^*/\x00])*;

        "\x00" { return TOKEN_END; }
        "\n" { kind = LINE_END; goto done; }
        [ \t\v\f\x1a]+ | "//" [^\n\x00]* | open_comment "*"+ "/" { kind = SPACE; goto done; }
        wide_space { kind = TYPOGRAPHIC_SPACE; goto done; }

        letter (letter | [0-9])* { kind = TOKEN_IDENTIFIER; goto done; }
        "."? [0-9] ([a-zA-Z0-9_.] | [eEpP] [+-])* { kind = TOKEN_NUMBER; goto done; }
        prefix? ["] in_string* ["] { kind = TOKEN_STRING; goto done; }
        prefix? ['] in_character* ['] { kind = TOKEN_CHARACTER; goto done; }
        "..." | "->" | "++" | "--" | "&&" | "||" | "##" | ("<<" | ">>" | [-+*/%&|^!=<>]) "="?
            | [[\](){}.~?:;,#] { kind = TOKEN_PUNCTUATOR; goto done; }

        open_comment "*"* | ["] in_string* | ['] in_character* { goto done; }
        "\xc2" tail | [\xe2\xe3\xee\xef] tail{2} { goto done; }
        * { goto done; }
    */
done:
    *position = cursor;
    return kind;
}

static Token scan(Scanner *scanner, bool stays_on_line)
{
    const SourceText *source = scanner->source;
    const unsigned char *text = (const unsigned char *)source->joined;
    for (bool follows_space = false;; follows_space = true) {
        uint32_t start = scanner->position;
        const unsigned char *cursor = text + start;
        int kind = match(&cursor);
        uint32_t end = (uint32_t)(cursor - text);
        if (kind == TOKEN_END || (kind == LINE_END && stays_on_line))
            return (Token){.text = "",
                           .location = {source->file, offset_in_file(source, start), 0},
                           .follows_space = follows_space};
        scanner->position = end;
        if (kind == LINE_END)
            scanner->is_mid_line = false;
        for (uint32_t i = start; kind == TYPOGRAPHIC_SPACE && i < end; i++)
            source->text[offset_in_file(source, i)] = ' ';
        if (kind < 0)
            continue;
        uint32_t offset = offset_in_file(source, start);
        bool starts_line = !scanner->is_mid_line;
        scanner->is_mid_line = true;
        return (Token){
            .text = intern(scanner->names, source->joined + start, end - start),
            .location = {source->file, offset, offset_in_file(source, end - 1) + 1 - offset},
            .kind = (TokenKind)kind,
            .follows_space = follows_space,
            .starts_line = starts_line};
    }
}

Token scan_token(Scanner *scanner)
{
    return scan(scanner, false);
}

Token scan_token_on_line(Scanner *scanner)
{
    return scan(scanner, true);
}
