#include "driver/run/entries.h"

#include "driver/messages.h"

const char *entry_word(const Command *command)
{
    bool is_named = command->words.count && !strchr(command->words.items[0], '=');
    return is_named ? command->words.items[0] : NULL;
}

void print_signature(FILE *output, Arena *arena, const ListedRoutine *routine)
{
    static const char *const KEYWORDS[] = {"kernel", "reduce", "pipeline"};
    const char *head = "";
    LIST_EACH (each, routine->template_parameters)
        head = arena_format(arena, "%s%s%s %s%s%s", head, *head ? ", " : "template <",
                            each->is_type ? "typename" : "int", each->name,
                            each->fallback ? " = " : "", each->fallback ? each->fallback : "");
    fprintf(output, "    %s%s%s void %s(", head, *head ? "> " : "", KEYWORDS[routine->kind],
            routine->name);
    LIST_EACH (parameter, routine->parameters)
        fprintf(output, "%s%s", parameter == routine->parameters.items ? "" : ", ",
                parameter->declaration);
    fputs(")\n", output);
}

/* What a file includes can be named too, but is shown only for --library. */
static bool is_shown(const Compilation *compilation, const ListedRoutine *routine)
{
    return compilation->command->library ? strncmp(routine->name, "sk_", 3) != 0
                                         : !routine->is_included;
}

/* Any faults were reported when the file was lowered. */
static Catalogue catalogue_of(Compilation *compilation)
{
    Diagnostics *quiet = NEW(compilation->command->arena, Diagnostics);
    return list_routines(&compilation->names, quiet, compilation->unit);
}

const ListedRoutine *choose_routine(Compilation *compilation)
{
    const Command *command = compilation->command;
    Arena *arena = command->arena;
    const char *word = entry_word(command) ? entry_word(command) : command->options.instance;
    Suggestion suggestion = {.written =
                                 word ? arena_string(arena, word, strcspn(word, "<( ")) : ""};
    Catalogue catalogue = catalogue_of(compilation);
    const ListedRoutine *chosen = NULL, *only = NULL;
    int count = 0;
    LIST_EACH (routine, catalogue) {
        if (strcmp(suggestion.written, routine->name) == 0 && (!chosen || !routine->is_included))
            chosen = routine;
        if (!is_shown(compilation, routine))
            continue;
        suggestion_offer(&suggestion, routine->name);
        only = count++ ? NULL : routine;
    }
    if (word ? chosen : only)
        return word ? chosen : only;
    const char *path = compilation->path;
    if (word)
        fail("'%s' exports no entry '%s'%s", path, suggestion.written,
             did_you_mean(arena, suggestion.best));
    else if (count)
        fail("'%s' has no main and several entries; name the one to run", path);
    else
        fail("'%s' has no main and exports no kernel, reduction or pipeline", path);
    if (command->library)
        notice("'skc run --library %s --help' lists its routines", command->library);
    LIST_EACH (routine, catalogue)
        if (!command->library && is_shown(compilation, routine))
            print_signature(stderr, arena, routine);
    return NULL;
}

static void describe(Arena *arena, const ListedRoutine *routine)
{
    puts(routine->name);
    print_signature(stdout, arena, routine);
    for (const char *line = routine->comment; line && *line;) {
        size_t length = strcspn(line, "\n");
        printf("    %.*s\n", (int)length, line);
        line += length + (line[length] == '\n');
    }
}

bool describe_routines(Compilation *compilation)
{
    Arena *arena = compilation->command->arena;
    if (entry_word(compilation->command)) {
        const ListedRoutine *routine = choose_routine(compilation);
        if (routine)
            describe(arena, routine);
        return routine;
    }
    Catalogue catalogue = catalogue_of(compilation);
    LIST_EACH (routine, catalogue) {
        if (is_shown(compilation, routine)) {
            describe(arena, routine);
            putchar('\n');
        }
    }
    puts("'skc --help' lists the options.");
    return true;
}
