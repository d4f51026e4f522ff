/* Joins the pieces of a device program into the file that people read. */
#include "backends/backends.h"

#include <string.h>

const char *table_name(Arena *arena, const Op *table)
{
    const Array *array = &table->as.array;
    return arena_format(arena, "sk_table_%016llx", (unsigned long long)array->bits[array->count]);
}

void print_device_kernel(Text *out, const Module *module, const DevicePrinter *printer,
                         const Op *launch, const LaunchInterface *interface)
{
    Map *texts = &module->kernel_texts[printer->target == TARGET_CUDA];
    const char *known = map_get(texts, launch);
    if (known) {
        text_put(out, known);
        return;
    }
    size_t start = out->length;
    printer->print_kernel(out, module, launch, interface);
    map_set(module->arena, texts, launch,
            arena_string(module->arena, out->bytes + start, out->length - start));
}

static bool is_new(Names *names, const char *name)
{
    unsigned known = names->count;
    intern(names, name, strlen(name));
    return names->count > known;
}

static bool is_in_file(const Module *module, const DevicePrinter *printer, const Op *op)
{
    if (op->code != OP_LAUNCH || !(op->as.launch->targets & printer->target))
        return false;
    int needed = op->as.launch->architecture;
    return needed == ARCHITECTURE_90A ? module->options->arch == 90
                                      : needed <= ptx_architecture(module);
}

static int needed_architecture(const Module *module, const DevicePrinter *printer)
{
    int needed = 0;
    LIST_EACH (function, module->functions)
        REGION_WALK (op, (*function)->body)
            if (is_in_file(module, printer, op) && op->as.launch->architecture > needed)
                needed = op->as.launch->architecture;
    return needed;
}

void print_device_file(Text *out, const Module *module, const DevicePrinter *printer)
{
    Names printed = {.arena = arena_create()};
    printer->print_prelude(out, module, needed_architecture(module, printer));
    LIST_EACH (function, module->functions) {
        REGION_WALK (op, (*function)->body) {
            if (!is_in_file(module, printer, op))
                continue;
            LaunchInterface interface = launch_interface(printed.arena, op);
            LIST_EACH (table, interface.tables)
                if (is_new(&printed, table_name(printed.arena, *table)))
                    printer->print_table(out, *table);
            LIST_EACH (callee, interface.callees)
                if (is_new(&printed, (*callee)->name))
                    printer->print_callee(out, module, *callee);
            print_device_kernel(out, module, printer, op, &interface);
        }
    }
    arena_destroy(printed.arena);
}
