/* What the CUDA and OpenCL back ends have in common. */
#include "runtime/device.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

char *join_pieces(const char *const *pieces)
{
    size_t size = 1;
    for (const char *const *piece = pieces; *piece; piece++)
        size += strlen(*piece);
    char *text = calloc(size, 1), *end = text;
    for (const char *const *piece = pieces; text && *piece; piece++)
        end = stpcpy(end, *piece);
    return text;
}

/* Gives the name of the first function that `library` lacks, or NULL. */
static const char *bind_symbols(void *library, const Symbol *symbols, size_t count, void *table)
{
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return symbols[i].name;
        memcpy((char *)table + symbols[i].offset, (void *)&function, sizeof function);
    }
    return NULL;
}

sk_status load_library(const char *file, const Symbol *symbols, size_t count, void *table)
{
    /* What the process already has comes first: Oclgrind preloads its own OpenCL. */
    if (!bind_symbols(RTLD_DEFAULT, symbols, count, table))
        return SK_OK;
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(SK_ERROR_NO_DEVICE, "no driver: %s", dlerror());
    const char *missing = bind_symbols(library, symbols, count, table);
    return missing ? fail(SK_ERROR_NO_DEVICE, "%s is too old: it lacks %s", file, missing) : SK_OK;
}
