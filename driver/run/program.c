#include "driver/run/program.h"

#include "driver/cached_builds.h"
#include "driver/messages.h"
#include "driver/run/entries.h"
#include "driver/scratch.h"
#include "parser/types.h"

#include <pthread.h>

static Entry *find_entry(const Module *module, const char *name)
{
    LIST_EACH (entry, module->entries)
        if ((*entry)->is_exported && (*entry)->kind <= ENTRY_REDUCTION &&
            strcmp((*entry)->name, name) == 0)
            return *entry;
    return NULL;
}

/* Enough of an entry to tell which words name files. */
static Entry *sketch_entry(Arena *arena, const ListedRoutine *routine)
{
    Entry *entry = NEW(arena, Entry);
    entry->name = routine->name;
    LIST_EACH (each, routine->parameters)
        LIST_PUSH(arena, entry->parameters,
                  (Parameter){each->name ? each->name : "", each->declaration, .kind = each->kind});
    return entry;
}

static bool match_words(const Program *program, const Module *module, Entry *entry,
                        Request *request)
{
    const Command *command = program->compilation->command;
    if (parse_request(command, module, entry, request))
        return true;
    print_signature(stderr, command->arena, program->routine);
    return false;
}

bool program_start(Program *program, Compilation *compilation)
{
    *program = (Program){compilation, .routine = choose_routine(compilation)};
    if (!program->routine)
        return false;
    const char *word = entry_word(compilation->command);
    Entry *entry =
        word && strchr(word, '<') ? NULL : find_entry(compilation->module, program->routine->name);
    if (!entry)
        entry = sketch_entry(compilation->command->arena, program->routine);
    return match_words(program, compilation->module, entry, &program->request);
}

static bool is_sketch(const Program *program)
{
    return !program->request.entry->body;
}

bool program_load(Program *program)
{
    if (!is_sketch(program))
        program->entry = load_cached_entry(program->compilation, program->request.entry);
    return is_sketch(program) || program->entry;
}

/* A type that holds both. */
static Pixels wider(Pixels a, Pixels b)
{
    if (!a.channels || !b.channels)
        return a.channels ? a : b;
    NumberFormat first = format_of(a.scalar), second = format_of(b.scalar);
    bool has_alpha = a.channels % 2 == 0 || b.channels % 2 == 0;
    if (a.channels != b.channels)
        a.channels = (a.channels >= 3 || b.channels >= 3 ? 3 : 1) + has_alpha;
    if (is_fixed(a.scalar) && is_fixed(b.scalar))
        a.scalar = first.size > second.size ? a.scalar : b.scalar;
    else if (a.scalar != b.scalar)
        a.scalar = first.size == 8 || second.size == 8 ? SCALAR_DOUBLE : SCALAR_FLOAT;
    return a;
}

/* What the files say of one template parameter; no channels if nothing. */
static Pixels type_from_files(const Program *program, Call *call, const char *name)
{
    Pixels type = {0};
    for (int i = 0; i < program->routine->parameters.count; i++) {
        const char *deduces = program->routine->parameters.items[i].deduces;
        Side *source = &call->operands[i].source;
        if (source->path && deduces && strcmp(deduces, name) == 0)
            type = wider(type, natural_type(&source->file, program->compilation->command->library));
    }
    return type;
}

/* As in "blend<3>(a=fixed3)". With no file and no default to go by, a type is float. */
static const char *instance_name(const Program *program, Call *call)
{
    const ListedRoutine *routine = program->routine;
    const char *word = entry_word(program->compilation->command), *clues = "";
    const char *angle = word ? strchr(word, '<') : NULL;
    int given = angle && angle[1 + strspn(angle + 1, " ")] != '>';
    for (; angle && *angle; angle++)
        given += *angle == ',';
    const Types *types = types_create(call->arena);
    for (int i = given; i < routine->template_parameters.count; i++) {
        const TemplateParameter *wanted = &routine->template_parameters.items[i];
        const ListedParameter *teller = NULL;
        LIST_EACH (parameter, routine->parameters)
            if (!teller && parameter->deduces && strcmp(parameter->deduces, wanted->name) == 0)
                teller = parameter;
        Pixels type = type_from_files(program, call, wanted->name);
        if (teller && (type.channels || !wanted->fallback))
            clues = arena_format(
                call->arena, "%s%s%s=%s", clues, *clues ? "," : "(", teller->name,
                type.channels ? number_type(types, type.scalar, type.channels)->name : "float");
    }
    return arena_format(call->arena, "%s%s%s", word ? word : routine->name, clues,
                        *clues ? ")" : "");
}

static void build_instance(const Program *program, Instance *instance)
{
    Arena *arena = program->compilation->command->arena;
    Command *command = arena_copy(arena, program->compilation->command, sizeof *command);
    command->options.instance = instance->name;
    Compilation *compilation = compilation_start(command, program->compilation->path);
    Entry *entry = compilation ? find_entry(compilation->module, program->routine->name) : NULL;
    if (compilation && !entry)
        fail("'%s' cannot be run on streams", instance->name);
    if (entry && match_words(program, compilation->module, entry, &instance->request))
        instance->entry = load_cached_entry(compilation, instance->request.entry);
    else if (entry && program->instances.count == 0)
        scratch_exit_now(STATUS_WRONG_USAGE); /* rather than fail for every file */
    compilation_end(compilation);
}

/* The C compiler would inherit a worker's deafness to Ctrl-C. */
static Instance *add_instance(Program *program, const char *name)
{
    Arena *arena = program->compilation->command->arena;
    Instance *instance = NEW(arena, Instance);
    instance->name = arena_format(arena, "%s", name);
    sigset_t none, before;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, &before);
    show_status("");
    build_instance(program, instance);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    LIST_PUSH(arena, program->instances, instance);
    return instance;
}

bool program_choose(Program *program, Call *call)
{
    static pthread_mutex_t compiler = PTHREAD_MUTEX_INITIALIZER;
    call->entry = program->entry;
    if (call->entry)
        return true;
    const char *name = instance_name(program, call);
    const Instance *instance = NULL;
    pthread_mutex_lock(&compiler);
    LIST_EACH (each, program->instances)
        if (strcmp((*each)->name, name) == 0)
            instance = *each;
    if (!instance)
        instance = add_instance(program, name);
    pthread_mutex_unlock(&compiler);
    if (!instance->entry)
        return call->subject &&
               fail("%s: it needs %s, which could not be built", call->subject, name);
    call->entry = instance->entry;
    call->request = &instance->request;
    return true;
}
