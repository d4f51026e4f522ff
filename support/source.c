#include "support/source.h"

#include <string.h>

SourceFile *source_create(Arena *arena, const char *path, const char *text, size_t length)
{
    SourceFile *file = NEW(arena, SourceFile);
    *file = (SourceFile){.path = path, .text = text, .length = (uint32_t)length};
    LIST_PUSH(arena, file->line_starts, 0);
    for (const char *at = text; (at = memchr(at, '\n', (size_t)(text + length - at)));)
        LIST_PUSH_RELEASING(arena, file->line_starts, (uint32_t)(++at - text));
    return file;
}

int location_line(Location location)
{
    if (!location.file)
        return 0;
    int low = 0, high = location.file->line_starts.count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (location.file->line_starts.items[middle] <= location.offset)
            low = middle;
        else
            high = middle;
    }
    return low + 1;
}

int location_column(Location location)
{
    int line = location_line(location);
    return line ? (int)(location.offset - location.file->line_starts.items[line - 1]) + 1 : 0;
}

const char *location_line_text(Location location, size_t *length)
{
    const SourceFile *file = location.file;
    *length = 0;
    if (!file)
        return "";
    int line = location_line(location);
    uint32_t start = file->line_starts.items[line - 1];
    uint32_t end =
        line < file->line_starts.count ? file->line_starts.items[line] - 1 : file->length;
    *length = end - start;
    return file->text + start;
}

Location location_span(Location first, Location last)
{
    if (first.file == last.file && last.offset >= first.offset)
        first.length = last.offset + last.length - first.offset;
    return first;
}
