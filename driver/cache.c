/* A build is one file, named by its key: the product, the names of files that it depends on beyond
 * the key, and a footer with a digest of both and of those files' stamps. Loaders ignore what
 * follows the product. Files appear only by renaming and are checked before use, so readers need no
 * lock and damage is just a miss. A file's time says when it was last used. */
#include "driver/cache.h"

#include "driver/kernel_files.h"
#include "driver/messages.h"
#include "driver/paths.h"
#include "driver/scratch.h"
#include "support/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    DEFAULT_MEBIBYTES = 256,
    SECONDS_TO_LOAD = 10, /* another process may be about to load a build that was used since */
};

typedef struct __attribute__((packed)) {
    uint64_t names_size;
    unsigned __int128 digest;
} Footer;

typedef struct {
    const char *path;
    off_t size;
    struct timespec used;
} Kept;

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *cache_folder(Arena *arena)
{
    if (setting("SK_CACHE_DIR"))
        return setting("SK_CACHE_DIR");
    if (setting("XDG_CACHE_HOME"))
        return arena_format(arena, "%s/sk", setting("XDG_CACHE_HOME"));
    return setting("HOME") ? arena_format(arena, "%s/.cache/sk", setting("HOME")) : NULL;
}

static double size_limit(void)
{
    const char *text = setting("SK_CACHE_MIB");
    char *end = NULL;
    double mebibytes = text ? strtod(text, &end) : DEFAULT_MEBIBYTES;
    if (text && (*end || !(mebibytes >= 0))) {
        notice("SK_CACHE_MIB is '%s', not a number of MiB; using %d", text, DEFAULT_MEBIBYTES);
        mebibytes = DEFAULT_MEBIBYTES;
    }
    return mebibytes * (1 << 20);
}

Digest cache_key(const Command *command)
{
    Digest key = digest_start();
    digest_add_string(&key, resolve_path(command->arena, "/proc/self/exe"));
    digest_add_stamp(&key, "/proc/self/exe");
    digest_add_string(&key, getenv("CC"));
    unsigned simd_sets = wanted_simd_sets(command);
    digest_add(&key, &simd_sets, sizeof simd_sets);
    digest_add(&key, &command->action, sizeof command->action);
    LIST_EACH (word, command->build_words)
        digest_add_string(&key, *word);
    return key;
}

static bool read_file(const char *path, Text *text)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    char block[1 << 14];
    for (size_t length = 0; (length = fread(block, 1, sizeof block, file));)
        text_append(text, block, length);
    bool is_read = !ferror(file);
    fclose(file);
    return is_read;
}

/* `names_size` of the bytes, at their end, are terminated names. */
static Footer footer_for(const char *bytes, size_t size, size_t names_size)
{
    Digest digest = digest_start();
    digest_add(&digest, bytes, size);
    for (const char *name = bytes + size - names_size; name < bytes + size;
         name += strlen(name) + 1)
        digest_add_stamp(&digest, name);
    return (Footer){names_size, digest.value};
}

static bool is_sound(const char *path)
{
    Text text = {0};
    Footer footer = {0};
    bool is_sound = read_file(path, &text) && text.length > sizeof footer;
    size_t size = text.length - sizeof footer;
    if (is_sound)
        memcpy(&footer, text.bytes + size, sizeof footer);
    is_sound = is_sound && footer.names_size < size &&
               footer_for(text_string(&text), size, footer.names_size).digest == footer.digest;
    text_free(&text);
    if (is_sound)
        (void)utimensat(AT_FDCWD, path, NULL, 0);
    return is_sound;
}

static const char *sibling(const CacheSlot *slot, const char *extension)
{
    return arena_format(slot->arena, "%s%s", slot->path, extension);
}

static void give_up(CacheSlot *slot)
{
    int error = errno;
    notice("cannot use the cache in '%s': %s; set SK_CACHE_DIR to another folder",
           path_folder(slot->arena, slot->path), strerror(error));
    slot->path = NULL;
}

/* Reports come from the passes, and a debugger needs the generated source. */
static bool must_compile(const Options *options)
{
    return options->explain || options->print_after || options->debug;
}

const char *cache_find(CacheSlot *slot, const Command *command, Digest key)
{
    Arena *arena = command->arena;
    const char *folder = cache_folder(arena);
    *slot = (CacheSlot){.arena = arena, .lock = -1};
    if (!folder || must_compile(&command->options))
        return NULL;
    folder = resolve_path(arena, folder);
    slot->path = arena_format(arena, "%s/%s.build", folder, digest_text(arena, key));
    if (is_sound(slot->path))
        return slot->path;
    const char *lock = sibling(slot, ".lock");
    if (create_folders(arena, folder, 0700) ||
        (slot->lock = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0666)) < 0) {
        give_up(slot);
        return NULL;
    }
    scratch_add(lock);
    (void)flock(slot->lock, LOCK_EX); /* it only saves doing the same work twice */
    if (!is_sound(slot->path))
        return NULL;
    cache_keep(slot, NULL, (Strings){0});
    return slot->path;
}

/* The folder may hold files of the user's. Those with 64 digits are from skc 1.0. */
static bool is_ours(const char *name)
{
    size_t digits = strspn(name, "0123456789abcdef");
    if (digits == DIGEST_DIGITS)
        return strncmp(name + digits, ".build", strlen(".build")) == 0;
    return digits == 64 && (has_extension(name, ".so") || has_extension(name, ".json") ||
                            has_extension(name, ".lock"));
}

static int compare_use(const void *a, const void *b)
{
    struct timespec first = ((const Kept *)a)->used, second = ((const Kept *)b)->used;
    if (first.tv_sec != second.tv_sec)
        return first.tv_sec < second.tv_sec ? -1 : 1;
    return (first.tv_nsec > second.tv_nsec) - (first.tv_nsec < second.tv_nsec);
}

static void remove_least_used(Arena *arena, const char *folder)
{
    LIST(Kept) builds = {0};
    double excess = -size_limit();
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat facts;
        if (!is_ours(entry->d_name) || fstatat(dirfd(listing), entry->d_name, &facts, 0) != 0)
            continue;
        const char *path = arena_format(arena, "%s/%s", folder, entry->d_name);
        LIST_PUSH(arena, builds, (Kept){path, facts.st_size, facts.st_mtim});
        excess += (double)facts.st_size;
    }
    if (listing)
        closedir(listing);
    if (builds.count)
        qsort(builds.items, (size_t)builds.count, sizeof(Kept), compare_use);
    LIST_EACH (build, builds)
        if (excess > 0 && labs(time(NULL) - build->used.tv_sec) > SECONDS_TO_LOAD &&
            unlink(build->path) == 0)
            excess -= (double)build->size;
}

static bool store(const CacheSlot *slot, const char *product, Strings read)
{
    Text text = {0};
    bool is_stored = read_file(product, &text);
    size_t product_size = text.length;
    LIST_EACH (name, read)
        text_append(&text, *name, strlen(*name) + 1);
    Footer footer = footer_for(text_string(&text), text.length, text.length - product_size);
    text_append(&text, (const char *)&footer, sizeof footer);
    const char *staged = sibling(slot, arena_format(slot->arena, ".%d", (int)getpid()));
    scratch_add(staged);
    int descriptor = open(staged, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0777);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    is_stored = is_stored && file && fwrite(text.bytes, 1, text.length, file) == text.length;
    is_stored = file && fclose(file) == 0 && is_stored && access(staged, X_OK) == 0 &&
                rename(staged, slot->path) == 0;
    int error = errno;
    scratch_remove(staged);
    text_free(&text);
    errno = error;
    return is_stored;
}

const char *cache_keep(CacheSlot *slot, const char *product, Strings read)
{
    if (!slot->path)
        return product;
    const char *lock = sibling(slot, ".lock");
    if (product && store(slot, product, read)) {
        product = slot->path;
        remove_least_used(slot->arena, path_folder(slot->arena, slot->path));
    } else if (product) {
        give_up(slot);
    }
    scratch_remove(lock);
    close(slot->lock);
    return product;
}
