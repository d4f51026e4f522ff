/* Joins the pieces of a device program into the file that people read. */
#include "backends/backends.h"

#include <string.h>

const char *table_name(Arena *arena, const Op *table)
{
    const Array *array = &table->as.array;
    uint64_t hash = 0xcbf29ce484222325U + array->type;
    for (int i = 0; i < array->count; i++) {
        hash = (hash ^ array->bits[i]) * 0x9e3779b97f4a7c15U + 1;
        hash ^= hash >> 29;
    }
    return arena_format(arena, "sk_table_%016llx", (unsigned long long)hash);
}

void print_device_file(Text *out, const Module *module, const DevicePrinter *printer)
{
    Names printed = {.arena = arena_create()};
    printer->print_prelude(out, module);
    LIST_EACH (function, module->functions) {
        REGION_WALK (op, (*function)->body) {
            if (op->code != OP_LAUNCH || !(op->as.launch->targets & printer->target))
                continue;
            LaunchInterface interface = launch_interface(printed.arena, op);
            LIST_EACH (table, interface.tables) {
                const char *name = table_name(printed.arena, *table);
                unsigned known = printed.count;
                intern(&printed, name, strlen(name));
                if (printed.count > known)
                    printer->print_table(out, *table);
            }
            printer->print_kernel(out, module, op, &interface);
        }
    }
    arena_destroy(printed.arena);
}
