/* `skc build`. The product is linked in a scratch folder, then copied into place. */
#include "driver/build.h"

#include "driver/messages.h"
#include "driver/paths.h"
#include "driver/toolchain.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    Toolchain toolchain;
    LIST(const Unit *) units;
    bool has_main;
} Build;

static bool add_source(Build *build, Compilation *compilation)
{
    const Command *command = compilation->command;
    FILE *report = command->action == ACTION_RUN ? stderr : stdout;
    LIST_PUSH(command->arena, build->units, compilation->unit);
    build->has_main |= compilation->unit->has_main;
    if (!compilation_optimise(compilation, report))
        return false;
    fputs(text_string(&compilation->listing), report);
    fflush(report);
    return toolchain_add(&build->toolchain, compilation);
}

/* `first` is NULL if no source has been started. */
static const char *link_sources(Build *build, const Command *command, Compilation *first)
{
    Product product = command->is_shared ? PRODUCT_LIBRARY : PRODUCT_EXECUTABLE;
    bool is_compiled = toolchain_start(&build->toolchain, command, product);
    for (int i = 0; i < command->sources.count; i++) {
        bool is_started = i == 0 && first;
        Compilation *compilation =
            is_started ? first : compilation_start(command, command->sources.items[i]);
        is_compiled = compilation && is_compiled && add_source(build, compilation);
        if (!is_started)
            compilation_end(compilation);
    }
    const char *linked = is_compiled ? toolchain_link(&build->toolchain) : NULL;
    if (is_compiled && !linked && !command->is_shared && !build->has_main &&
        !command->c_inputs.count)
        notice("no source has a main function; use --shared for a library");
    return linked;
}

bool copy_product(Outputs *outputs, const char *product, const char *path)
{
    FILE *source = fopen(product, "rb");
    if (!source)
        return fail("the C compiler made no output: %s", strerror(errno));
    FILE *target = output_open(outputs, path, true);
    char block[1 << 14];
    for (size_t length = sizeof block; target && length == sizeof block;) {
        length = fread(block, 1, sizeof block, source);
        fwrite(block, 1, length, target);
    }
    bool is_read = !ferror(source) || fail("cannot read '%s': %s", product, strerror(errno));
    fclose(source);
    return target && output_close(target, path) && is_read;
}

static bool write_dependencies(Outputs *outputs, const Build *build, const char *product)
{
    const char *path = arena_format(outputs->arena, "%s.d", product);
    Text text = {0};
    LIST_EACH (unit, build->units)
        print_dependencies(&text, (Strings){&product, 1, 1}, *unit);
    bool is_written = output_dependencies(outputs, build->toolchain.command, path, &text);
    text_free(&text);
    return is_written;
}

static bool is_executable_file(const char *path)
{
    char magic[5] = {0};
    FILE *file = fopen(path, "rb");
    bool is_read = file && fread(magic, 1, 4, file) == 4;
    if (file)
        fclose(file);
    return is_read && strcmp(magic, "\177ELF") == 0;
}

/* NULL if writing there would lose something. */
static const char *product_path(const Command *command)
{
    const char *path = command->output;
    if (!path) {
        const char *stem = path_stem(command->arena, command->sources.items[0]);
        path = command->is_shared ? arena_format(command->arena, "lib%s.so", stem) : stem;
        if (access(path, F_OK) != 0 || is_executable_file(path))
            return path;
        fail("will not replace '%s' unless -o names it", path);
        return NULL;
    }
    const Strings inputs[] = {command->sources, command->c_inputs};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        LIST_EACH (input, inputs[i]) {
            if (is_same_file(*input, path)) {
                fail("-o names the source file '%s'", path);
                return NULL;
            }
        }
    }
    return path;
}

bool build_command(const Command *command)
{
    Build build = {0};
    Outputs outputs = {.arena = command->arena};
    const char *path = product_path(command);
    const char *product = path ? link_sources(&build, command, NULL) : NULL;
    return product && copy_product(&outputs, product, path) &&
           (!command->writes_dependencies || write_dependencies(&outputs, &build, path)) &&
           outputs_commit(&outputs);
}

const char *link_product(const Command *command, Compilation *first)
{
    return link_sources(&(Build){0}, command, first);
}
