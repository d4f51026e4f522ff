/* Turns bytes into source text, and source text into C's preprocessing tokens. */
#ifndef LEXER_SCANNER_H
#define LEXER_SCANNER_H

#include "lexer/token.h"

enum { LARGEST_SOURCE = 16 << 20, DEEPEST_NESTING = 256 };

/* Where a backslash and a line end were taken out, and how many bytes in all so far. */
typedef struct {
    uint32_t offset, removed;
} Splice;

typedef struct {
    SourceFile *file;
    char *text;   /* the file's own, in which the scanner blanks typographic spaces */
    char *joined; /* with continued lines joined; `text` itself if there are none */
    uint32_t joined_length;
    LIST(Splice) splices;
} SourceText;

/* Takes UTF-8 or UTF-16 with any line ends. NULL, after an error, if `bytes` are not text. */
SourceText *decode_source(Arena *arena, Diagnostics *diagnostics, const char *path,
                          const char *bytes, size_t length);

/* NULL with errno set if the file cannot be read, or with errno 0 after reporting its fault. */
SourceText *load_source(Arena *arena, Diagnostics *diagnostics, const char *path);

/* The offset in the file of byte `offset` of the joined text. */
static inline uint32_t offset_in_file(const SourceText *source, uint32_t offset)
{
    int low = 0, high = source->splices.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (source->splices.items[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return offset + (low ? source->splices.items[low - 1].removed : 0);
}

/* A copy can look ahead without disturbing the original. */
typedef struct {
    Names *names;
    const SourceText *source;
    uint32_t position; /* in the joined text */
    bool is_mid_line;
} Scanner;

/* An unterminated comment or literal is one stray token. */
Token scan_token(Scanner *scanner);

/* The same, but gives TOKEN_END at the end of the line, and stays there. */
Token scan_token_on_line(Scanner *scanner);

/* Scans text that is in no file; set `source` to the address of the result. */
SourceText scratch_source(char *text);

#endif
