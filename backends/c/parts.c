/* For a build that nobody will read, the code is dealt out to files that are compiled side by side.
 * CPU kernels take most of the C compiler's time. They are printed without names, so that equal
 * ones are compiled once. */
#include "backends/c/parts.h"
#include "sk_abi.h"

#include <stdlib.h>
#include <string.h>

/* With less, starting the compiler and reading the helpers would not be repaid. */
enum { LEAST_PART_BYTES = 48 << 10, LEAST_STRING_PART_BYTES = 1 << 20 };
enum { HOST_BYTES_FOR_ONE = 4 }; /* host code is not optimised, so it is that much quicker */

#define HIDDEN "__attribute__((visibility(\"hidden\")))"

static const char *heading(Arena *arena, const SeparateKernel *kernel)
{
    return arena_format(arena, HIDDEN " %s", cpu_kernel_heading(arena, kernel->name, kernel->simd));
}

static const SeparateKernel *find_or_add(SeparateKernels *all, const char *tag, int simd,
                                         Text *body)
{
    Arena *arena = all->bodies.arena;
    text_format(body, "/* %d */\n", simd);
    const char *text = intern(&all->bodies, body->bytes, body->length);
    SeparateKernel *kernel = map_get(&all->by_body, text);
    if (kernel)
        return kernel;
    kernel = NEW(arena, SeparateKernel);
    *kernel = (SeparateKernel){.body = text, .size = body->length, .simd = simd};
    kernel->number = all->kernels.count;
    kernel->name = arena_format(arena, "sk_cpu_%s_%d", tag, kernel->number);
    map_set(arena, &all->by_body, text, kernel);
    LIST_PUSH(arena, all->kernels, kernel);
    return kernel;
}

const char *separate_cpu_kernel(SeparateKernels *all, Printer *p, const Op *launch,
                                const LaunchInterface *interface)
{
    Text body = {0}, *out = p->out;
    p->out = &body;
    p->is_anonymous = true;
    print_cpu_body(p, NULL, launch, interface);
    p->out = out;
    const SeparateKernel *kernel =
        find_or_add(all, p->module->c_parts->tag, launch->as.launch->simd, &body);
    text_free(&body);
    line(p, "%s;", heading(p->arena, kernel));
    return kernel->name;
}

void separate_device_text(SeparateKernels *all, const Module *module, Text *out, const char *name,
                          const Text *text)
{
    const char *declaration = arena_format(all->bodies.arena, HIDDEN " const char sk_text_%s_%s[]",
                                           module->c_parts->tag, name);
    text_format(out, "extern %s;\n#define %s sk_text_%s_%s\n", declaration, name,
                module->c_parts->tag, name);
    text_format(&all->device_texts, "%s = ", declaration);
    text_put_c_string(&all->device_texts, text->bytes, text->length);
    text_put(&all->device_texts, ";\n");
}

void separate_host_function(SeparateKernels *all, const Module *module, Text *out, int index,
                            Text *code)
{
    Arena *arena = all->bodies.arena;
    text_format(out,
                "#define sk_function_%d sk_host_%s_%d\n" HIDDEN " sk_function sk_function_%d;\n",
                index, module->c_parts->tag, index, index);
    SeparateKernel function = {.body = arena_string(arena, code->bytes, code->length),
                               .size = code->length / HOST_BYTES_FOR_ONE,
                               .number = all->kernels.count};
    LIST_PUSH(arena, all->kernels, arena_copy(arena, &function, sizeof function));
    text_free(code);
}

static void deal_device_texts(Text *texts, const Module *module, Text *main)
{
    if (module->c_parts->most > 1 && texts->length >= LEAST_STRING_PART_BYTES)
        LIST_PUSH(module->arena, module->c_parts->texts,
                  arena_string(module->arena, texts->bytes, texts->length));
    else
        text_append(main, text_string(texts), texts->length);
    text_free(texts);
}

static int larger_first(const void *first, const void *second)
{
    const SeparateKernel *x = *(SeparateKernel *const *)first,
                         *y = *(SeparateKernel *const *)second;
    return x->size != y->size ? (x->size < y->size ? 1 : -1) : x->number - y->number;
}

static int count_parts(const SeparateKernels *all, int most, size_t opening_bytes)
{
    size_t bytes = 0;
    LIST_EACH (kernel, all->kernels)
        bytes += (*kernel)->size;
    size_t count = bytes / (LEAST_PART_BYTES + opening_bytes);
    most = most < all->kernels.count ? most : all->kernels.count;
    return count < (size_t)most ? (int)count : most;
}

void deal_code(SeparateKernels *all, const Module *module, const char *opening, Text *main)
{
    Arena *arena = all->bodies.arena;
    CParts *parts = module->c_parts;
    int count = count_parts(all, parts->most, strlen(opening));
    Text *texts = count ? NEW_ARRAY(arena, Text, count) : main;
    if (all->kernels.count)
        qsort((void *)all->kernels.items, (size_t)all->kernels.count, sizeof(SeparateKernel *),
              larger_first);
    /* The compiler sees only one architecture's kernels, so each is shared out evenly. */
    size_t(*loads)[2] = arena_allocate(arena, sizeof *loads * (size_t)(count + 1));
    LIST_EACH (each, all->kernels) {
        const SeparateKernel *kernel = *each;
        int lightest = 0, architecture = kernel->simd == SK_SIMD_NEON;
        for (int i = 1; i < count; i++)
            lightest = loads[i][architecture] < loads[lightest][architecture] ? i : lightest;
        loads[lightest][architecture] += kernel->size;
        Text *out = &texts[lightest];
        if (kernel->simd)
            text_format(out, "#ifdef %s\n", ARCHITECTURE_MACROS[architecture]);
        text_format(out, "%s\n%s%s\n", kernel->name ? heading(arena, kernel) : "", kernel->body,
                    kernel->simd ? "#endif\n" : "");
    }
    parts->texts.count = 0;
    deal_device_texts(&all->device_texts, module, main);
    for (int i = 0; i < count; i++) {
        LIST_PUSH(module->arena, parts->texts,
                  arena_format(module->arena, "#include <sk_abi.h>\n\n%s%s", opening,
                               text_string(&texts[i])));
        text_free(&texts[i]);
    }
}
