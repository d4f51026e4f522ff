/* Each file is written beside its target under a scratch name, and all are renamed at the end. */
#include "driver/outputs.h"

#include "backends/host/host.h"
#include "driver/messages.h"
#include "driver/paths.h"
#include "driver/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(const char *path)
{
    return fail("cannot write '%s': %s", path, strerror(errno));
}

/* It is open for reading too, since libtiff reads back what it has written. */
static FILE *create_staged(Outputs *outputs, Output *output, mode_t mode)
{
    static unsigned serial;
    const char *folder = path_folder(outputs->arena, output->target);
    sigset_t mask = hold_interrupts();
    int descriptor = -1;
    do {
        output->staged =
            arena_format(outputs->arena, "%s/.skc-%d-%u", folder, (int)getpid(), serial++);
        descriptor = open(output->staged, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (descriptor < 0 && errno == EEXIST);
    if (descriptor >= 0)
        scratch_add(output->staged);
    restore_interrupts(&mask);
    return descriptor < 0 ? NULL : fdopen(descriptor, "wb");
}

/* Renaming would replace such a file all the same. */
static bool is_read_only(const char *path)
{
    return access(path, W_OK) != 0 && errno == EACCES;
}

FILE *output_open(Outputs *outputs, const char *path, bool is_executable)
{
    Output output = {.path = path, .target = resolve_path(outputs->arena, path)};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    LIST_EACH (other, outputs->files) {
        if (other->staged && strcmp(other->target, output.target) == 0) {
            fail("two outputs would both be written to '%s'", path);
            return NULL;
        }
    }
    FILE *file = NULL;
    if (exists && (!S_ISREG(old.st_mode) || strcmp(path, "/dev/stdout") == 0))
        file = fopen(path, "ab");
    else if (exists ? !is_read_only(path) : errno != ENAMETOOLONG)
        file = create_staged(outputs, &output, is_executable ? 0777 : 0666);
    if (!file) {
        cannot_write(path);
        return NULL;
    }
    if (exists && output.staged && !is_executable)
        fchmod(fileno(file), old.st_mode & 0777);
    LIST_PUSH(outputs->arena, outputs->files, output);
    return file;
}

bool output_flush(FILE *file, const char *path)
{
    return (fflush(file) == 0 && !ferror(file)) || cannot_write(path);
}

bool output_close(FILE *file, const char *path)
{
    bool is_written = output_flush(file, path);
    bool is_closed = file == stdout || fclose(file) == 0;
    return is_written && (is_closed || cannot_write(path));
}

bool output_text(Outputs *outputs, const char *path, const Text *text)
{
    FILE *file = strcmp(path, "-") == 0 ? stdout : output_open(outputs, path, false);
    if (!file)
        return false;
    fwrite(text_string(text), 1, text->length, file);
    return output_close(file, file == stdout ? "standard output" : path);
}

static bool is_generated(const char *path)
{
    char start[sizeof GENERATED_MARK + 3] = {0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    size_t length = fread(start, 1, sizeof start - 1, file);
    fclose(file);
    return length > 0 && strstr(start, GENERATED_MARK);
}

bool output_generated_text(Outputs *outputs, const char *path, const Text *text)
{
    struct stat old;
    if (stat(path, &old) == 0 && S_ISREG(old.st_mode) && !is_generated(path))
        return fail("will not replace '%s', which skc did not generate; move it away, or use "
                    "--out-dir",
                    path);
    return output_text(outputs, path, text);
}

bool outputs_commit(Outputs *outputs)
{
    bool is_done = true;
    sigset_t mask = hold_interrupts();
    LIST_EACH (output, outputs->files)
        if (is_done && output->staged && rename(output->staged, output->target) != 0)
            is_done = cannot_write(output->path);
    restore_interrupts(&mask);
    return is_done;
}

void outputs_end(Outputs *outputs)
{
    LIST_EACH (output, outputs->files)
        if (output->staged)
            scratch_remove(output->staged);
}

bool make_folders(Arena *arena, const char *path)
{
    const char *failed = create_folders(arena, path, 0777);
    return !failed || fail("cannot make the folder '%s': %s", failed, strerror(errno));
}
