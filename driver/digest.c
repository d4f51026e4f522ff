/* FNV-1a. */
#include "driver/digest.h"

#include "lexer/host_source.h"

#include <sys/stat.h>

#define WIDE(high, low) ((unsigned __int128)(high) << 64 | (low))

Digest digest_start(void)
{
    return (Digest){WIDE(0x6c62272e07bb0142, 0x62b821756295c58d)};
}

void digest_add(Digest *digest, const void *bytes, size_t size)
{
    unsigned __int128 value = digest->value;
    for (size_t i = 0; i < size; i++)
        value = (value ^ ((const unsigned char *)bytes)[i]) * WIDE(1 << 24, 0x13b);
    digest->value = value;
}

void digest_add_string(Digest *digest, const char *string)
{
    digest_add(digest, string ? string : "\xff", string ? strlen(string) + 1 : 1);
}

void digest_add_stamp(Digest *digest, const char *path)
{
    struct stat facts = {0};
    (void)stat(path, &facts);
    int64_t stamp[] = {(int64_t)facts.st_ino, facts.st_size, facts.st_mtim.tv_sec,
                       facts.st_mtim.tv_nsec};
    digest_add(digest, stamp, sizeof stamp);
}

/* The library's files are part of skc itself. */
static void add_file(Digest *digest, const SourceFile *file)
{
    digest_add_string(digest, file->path);
    digest_add_string(digest, file->is_library ? NULL : file->text);
}

void digest_add_unit(Digest *digest, const Unit *unit)
{
    add_file(digest, unit->file);
    LIST_EACH (piece, unit->host->pieces)
        if (piece->kind == PIECE_INCLUDE)
            add_file(digest, piece->file);
    for (int i = 0; i < unit->host->token_count; i++)
        digest_add_string(digest, unit->host->tokens[i].text);
}

const char *digest_text(Arena *arena, Digest digest)
{
    return arena_format(arena, "%016llx%016llx", (unsigned long long)(digest.value >> 64),
                        (unsigned long long)digest.value);
}
