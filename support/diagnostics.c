/* A diagnostic is a heading, the source line and a caret range. The line is redrawn rather than
 * copied: tabs become spaces, bytes that could upset a terminal are named, and a long line is cut
 * to a window around the caret. */
#include "support/diagnostics.h"

#include "support/text.h"
#include "support/warnings.h"

#include <ctype.h>
#include <string.h>

enum {
    MOST_ERRORS = 20,
    MOST_WARNINGS = 100,
    TAB_STOP = 8,
    CONTEXT_BYTES = 120, /* shown on each side of the caret */
    LONGEST_MESSAGE = 1000,
    LONGEST_SUGGESTION = 64,
    MOST_CAUSES = 4, /* shown before the outermost */
};

typedef struct {
    const char *label, *colour;
} Severity;

static const Severity severity_error = {"error", "\033[1;31m"};
static const Severity severity_warning = {"warning", "\033[1;35m"};
static const Severity severity_note = {"note", "\033[1;36m"};

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* The length of the printable UTF-8 character at `bytes`, or 0. */
static size_t printable_length(const char *bytes, size_t left)
{
    unsigned char first = (unsigned char)bytes[0];
    if (first < 0x80)
        return first >= ' ' && first != 0x7f;
    size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    if (first < 0xc2 || first > 0xf4 || length > left)
        return 0;
    for (size_t i = 1; i < length; i++)
        if (!is_continuation(bytes[i]))
            return 0;
    return first == 0xc2 && (unsigned char)bytes[1] < 0xa0 ? 0 : length;
}

/* Draws `bytes` from `column` on, and returns the column after them. */
static int draw(Text *out, const char *bytes, size_t length, int column)
{
    for (size_t i = 0; i < length;) {
        size_t size = printable_length(bytes + i, length - i);
        if (size) {
            text_append(out, bytes + i, size);
            unsigned char first = (unsigned char)bytes[i];
            column += first >= 0xe3 && first != 0xee ? 2 : 1; /* East Asian scripts and emoji */
        } else if (bytes[i] == '\t') {
            int width = TAB_STOP - column % TAB_STOP;
            text_format(out, "%*s", width, "");
            column += width;
        } else {
            text_format(out, "<%02X>", (unsigned char)bytes[i]);
            column += 4;
        }
        i += size ? size : 1;
    }
    return column;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void draw_excerpt(Text *out, Location at, bool use_colour)
{
    size_t length = 0;
    const char *line = location_line_text(at, &length);
    size_t caret = smaller((size_t)location_column(at) - 1, length);
    size_t first = caret - smaller(caret, CONTEXT_BYTES);
    size_t end = smaller(length, caret + CONTEXT_BYTES);
    while (first > 0 && first < caret && is_continuation(line[first]))
        first++;
    while (end < length && end > caret && is_continuation(line[end]))
        end--;
    size_t range_end = smaller(end, caret + at.length);

    int start = draw(out, "...", first ? 3 : 0, 0);
    start = draw(out, line + first, caret - first, start);
    int stop = draw(out, line + caret, range_end - caret, start);
    draw(out, line + range_end, end - range_end, stop);
    text_format(out, "%s\n%*s%s^", end < length ? "..." : "", start, "",
                use_colour ? "\033[1;32m" : "");
    for (int column = start + 1; column < stop; column++)
        text_put(out, "~");
    text_put(out, use_colour ? "\033[0m\n" : "\n");
}

static void print(const Diagnostics *diagnostics, Severity severity, Location at,
                  const char *message, const char *suffix)
{
    const char *bold = diagnostics->use_colour ? "\033[1m" : "";
    const char *plain = diagnostics->use_colour ? "\033[0m" : "";
    const char *place = at.file ? at.file->path : "skc";
    Text out = {0};
    text_put(&out, bold);
    draw(&out, place, strlen(place), 0);
    if (at.file)
        text_format(&out, ":%d:%d", location_line(at), location_column(at));
    text_format(&out, ": %s%s: %s%s", diagnostics->use_colour ? severity.colour : "",
                severity.label, plain, bold);
    draw(&out, message, strlen(message), 0);
    text_format(&out, "%s%s\n", suffix, plain);
    if (at.file)
        draw_excerpt(&out, at, diagnostics->use_colour);
    fputs(text_string(&out), diagnostics->output);
    text_free(&out);
}

static void report(const Diagnostics *diagnostics, Severity severity, Location at,
                   const char *suffix, const char *format, va_list arguments)
{
    if (!diagnostics->output || diagnostics->hides_notes)
        return;
    char message[LONGEST_MESSAGE];
    if (vsnprintf(message, sizeof message, format, arguments) >= LONGEST_MESSAGE)
        memcpy(message + sizeof message - sizeof "...", "...", sizeof "...");
    print(diagnostics, severity, at, message, suffix);
}

static void count(Diagnostics *diagnostics, int *counter, int most, const char *farewell)
{
    diagnostics->hides_notes = ++*counter > most;
    if (*counter == most + 1 && diagnostics->output)
        print(diagnostics, severity_note, (Location){0}, farewell, "; the rest are not shown");
}

static void note_causes(Diagnostics *diagnostics)
{
    int depth = 0;
    for (const Cause *cause = diagnostics->cause; cause; cause = cause->outer, depth++) {
        if (depth > MOST_CAUSES && !cause->outer)
            report_note(diagnostics, (Location){0}, "skipping %d more", depth - MOST_CAUSES);
        if (depth < MOST_CAUSES || !cause->outer)
            report_note(diagnostics, cause->location, "%s", cause->text);
    }
}

void report_error(Diagnostics *diagnostics, Location at, const char *format, ...)
{
    count(diagnostics, &diagnostics->error_count, MOST_ERRORS, "too many errors");
    va_list arguments;
    va_start(arguments, format);
    report(diagnostics, severity_error, at, "", format, arguments);
    va_end(arguments);
    note_causes(diagnostics);
}

void report_warning(Diagnostics *diagnostics, Warning warning, Location at, const char *format, ...)
{
    bool is_error = diagnostics->warnings_are_errors;
    if (diagnostics->silenced_warnings >> warning & 1) {
        diagnostics->hides_notes = true;
        return;
    }
    if (is_error)
        count(diagnostics, &diagnostics->error_count, MOST_ERRORS, "too many errors");
    else
        count(diagnostics, &diagnostics->warning_count, MOST_WARNINGS, "too many warnings");
    char suffix[LONGEST_MESSAGE];
    snprintf(suffix, sizeof suffix, " [-W%s]%s", warning_name(warning),
             is_error ? " [-Werror]" : "");
    va_list arguments;
    va_start(arguments, format);
    report(diagnostics, is_error ? severity_error : severity_warning, at, suffix, format,
           arguments);
    va_end(arguments);
    note_causes(diagnostics);
}

void report_note(Diagnostics *diagnostics, Location at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(diagnostics, severity_note, at, "", format, arguments);
    va_end(arguments);
}

static bool is_same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][LONGEST_SUGGESTION + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            row[j] = smaller(smaller(above[j], row[j - 1]) + 1,
                             above[j - 1] + !is_same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestion_offer(Suggestion *suggestion, const char *candidate)
{
    size_t written = strlen(suggestion->written), offered = strlen(candidate);
    size_t allowed = (written + 1) / 3;
    if (written > LONGEST_SUGGESTION || offered > LONGEST_SUGGESTION ||
        written > offered + allowed || offered > written + allowed ||
        !strcmp(suggestion->written, candidate))
        return;
    size_t distance = edit_distance(suggestion->written, written, candidate, offered);
    if (distance <= allowed && (!suggestion->best || (int)distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = (int)distance;
    }
}
