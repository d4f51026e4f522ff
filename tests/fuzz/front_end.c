/* libFuzzer targets for the stages that read source text. FUZZ_TARGET names the stage to stop at.
 * An input of odd length is read as a Brook file. */
#include "backends/host/host_text.h"
#include "ir/lower/lower.h"
#include "parser/parser.h"

#include <stdlib.h>

#ifndef FUZZ_TARGET
#define FUZZ_TARGET "preprocessor"
#endif

typedef struct {
    Names names;
    Diagnostics diagnostics;
    Options options;
    const Unit *unit;
} Compilation;

static bool is_target(const char *name)
{
    return !strcmp(FUZZ_TARGET, name);
}

static bool is_capitalised(void *context, const char *name)
{
    (void)context;
    return name[0] >= 'A' && name[0] <= 'Z';
}

static void parse(Compilation *c)
{
    LIST_EACH (declaration, c->unit->declarations)
        parse_declaration(&(Parser){.arena = c->names.arena,
                                    .diagnostics = &c->diagnostics,
                                    .input = declaration,
                                    .is_type = is_capitalised});
}

/* Without entries when the device code is faulty, so that every input reaches the rewriter. */
static void rewrite(Compilation *c, const Module *module)
{
    Text text = {0};
    print_host_prologue(&text, c->unit);
    print_host_text(&text, &c->diagnostics, c->unit, module ? module : &(Module){0});
    text_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    char *messages = NULL;
    size_t message_length = 0;
    Compilation c = {.names.arena = arena_create(),
                     .diagnostics.output = open_memstream(&messages, &message_length),
                     .options.prefix = "fuzz_"};
    c.unit = read_unit_from_memory(&c.names, &c.diagnostics, &c.options,
                                   length % 2 ? "fuzz.br" : "fuzz.sk", (const char *)bytes, length);
    if (c.unit && is_target("parser")) {
        parse(&c);
    } else if (c.unit && !is_target("preprocessor")) {
        Module *module = lower_unit(&c.names, &c.diagnostics, &c.options, c.unit);
        if (is_target("host_text"))
            rewrite(&c, module);
        if (module)
            module_destroy(module);
    }
    fclose(c.diagnostics.output);
    free(messages);
    arena_destroy(c.names.arena);
    return 0;
}
