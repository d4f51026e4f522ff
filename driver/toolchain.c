/* Everything is built in a scratch folder. A Brook file does not say whether its host code is C or
 * C++, and only the compiler and the linker can tell, so both are tried with their messages kept in
 * logs. The user sees those of one attempt. */
#include "driver/toolchain.h"

#include "driver/c_compiler.h"
#include "driver/kernel_files.h"
#include "driver/messages.h"
#include "driver/paths.h"
#include "driver/scratch.h"
#include "lexer/host_source.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef enum {
    GRADE_UNTRIED,
    GRADE_REFUSED, /* by skc */
    GRADE_FAILED,
    GRADE_DOUBTFUL, /* it compiles, but a warning suggests the other language */
    GRADE_CLEAN,
} Grade;

/* A source with its host code in one language. */
typedef struct {
    bool is_cpp;
    Strings files, objects;
    const char *log; /* NULL if there is no other form */
    Grade grade;
} Form;

typedef struct Source {
    const char *path;
    Form forms[2]; /* the preferred one first */
    int form_count;
    Form *chosen;
} Source;

typedef enum { PLAN_BEST, PLAN_C, PLAN_CPP, PLAN_COUNT } Plan;

/* In a checkout include/ and lib/ are beside skc; once installed, beside its folder. */
static const char *find_home(Arena *arena)
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self)) {
        fail("cannot tell where skc is installed: /proc/self/exe: %s", strerror(errno));
        return NULL;
    }
    const char *home = self;
    for (int level = 0; level < 2; level++) {
        home = path_folder(arena, home);
        if (access(arena_format(arena, "%s/include/sk_abi.h", home), R_OK) == 0)
            return home;
    }
    fail("cannot find include/sk_abi.h beside '%s' or its folder; install skc with 'make install'",
         self);
    return NULL;
}

bool toolchain_start(Toolchain *toolchain, const Command *command, Product product)
{
    *toolchain = (Toolchain){.command = command, .product = product};
    toolchain->home = find_home(command->arena);
    toolchain->folder = toolchain->home ? scratch_folder(command->arena) : NULL;
    if (toolchain->folder)
        toolchain->linked = scratch_file(command->arena, toolchain->folder, "product");
    return toolchain->folder != NULL;
}

static bool is_cpp_file(const char *path)
{
    return has_extension(path, ".cc") || has_extension(path, ".cpp") || has_extension(path, ".cxx");
}

static bool has_cpp_inputs(const Command *command)
{
    LIST_EACH (input, command->c_inputs)
        if (is_cpp_file(*input))
            return true;
    return false;
}

static const char *scratch_named(const Toolchain *toolchain, const char *source, const char *ending)
{
    Arena *arena = toolchain->command->arena;
    return scratch_file(arena, toolchain->folder,
                        arena_format(arena, "%s%s", path_base(source), ending));
}

static bool write_generated(const Toolchain *toolchain, const Compilation *compilation, Emit what,
                            const char *ending, Strings *files)
{
    Outputs outputs = {.arena = toolchain->command->arena};
    const char *path = scratch_named(toolchain, compilation->path, ending);
    LIST_PUSH(outputs.arena, *files, path);
    Text text = {0};
    compilation_print(&text, compilation, what);
    bool is_written = !compilation->module->diagnostics->error_count &&
                      output_text(&outputs, path, &text) && outputs_commit(&outputs);
    text_free(&text);
    return is_written;
}

static bool write_form(const Toolchain *toolchain, const Compilation *compilation, Form *form)
{
    if (!form->is_cpp)
        return write_generated(toolchain, compilation, EMIT_C, ".c", &form->files);
    return write_generated(toolchain, compilation, EMIT_C, ".kernels.c", &form->files) &&
           write_generated(toolchain, compilation, EMIT_CPP, ".cpp", &form->files);
}

/* What is wrong with the stream syntax depends on the language too, so it goes in the log. */
static bool write_candidate(const Toolchain *toolchain, const Compilation *compilation, Form *form)
{
    form->log = scratch_named(toolchain, compilation->path, form->is_cpp ? ".cpp.log" : ".c.log");
    Compilation variant = *compilation;
    Module module = *compilation->module;
    variant.module = &module;
    variant.options.host = form->is_cpp ? HOST_CPP : HOST_C;
    module.options = &variant.options;
    module.diagnostics = &variant.diagnostics;
    variant.diagnostics.output = fopen(form->log, "w");
    if (!variant.diagnostics.output)
        return fail("cannot write '%s': %s", form->log, strerror(errno));
    bool is_written = write_form(toolchain, &variant, form);
    fclose(variant.diagnostics.output);
    if (variant.diagnostics.error_count)
        form->grade = GRADE_REFUSED;
    return is_written || form->grade == GRADE_REFUSED;
}

static bool add_source(Toolchain *toolchain, const Compilation *compilation)
{
    const Command *command = compilation->command;
    LIST_EACH (other, toolchain->sources)
        if (strcmp(path_base((*other)->path), path_base(compilation->path)) == 0)
            return fail("'%s' and '%s' have the same name, so their C names would clash",
                        (*other)->path, compilation->path);
    Source *source = NEW(command->arena, Source);
    *source = (Source){.path = compilation->path, .form_count = 1};
    LIST_PUSH(command->arena, toolchain->sources, source);
    if (!write_generated(toolchain, compilation, EMIT_HEADER, ".h", &(Strings){0}))
        return false;
    const Unit *unit = compilation->unit;
    bool has_host_code = unit->host->has_code && !command->omits_host_code;
    if (!has_host_code || !unit->is_brook || command->options.host != HOST_UNSTATED) {
        source->forms[0].is_cpp = has_host_code && command->options.host == HOST_CPP;
        return write_form(toolchain, compilation, source->forms);
    }
    /* C++ would change the names that a library exports. */
    source->forms[0].is_cpp = has_cpp_inputs(command) && toolchain->product == PRODUCT_EXECUTABLE;
    source->forms[1].is_cpp = !source->forms[0].is_cpp;
    source->form_count = 2;
    return write_candidate(toolchain, compilation, &source->forms[0]) &&
           write_candidate(toolchain, compilation, &source->forms[1]);
}

bool toolchain_add(Toolchain *toolchain, const Compilation *compilation)
{
    compilation->module->c_parts = plan_kernel_files(toolchain);
    return add_source(toolchain, compilation) &&
           write_kernel_files(toolchain, compilation->module->c_parts);
}

/* Counts the lines of a log that hold `words`, and copies all of them to `shown` unless NULL. */
static int read_log(const char *log, const char *words, FILE *shown)
{
    FILE *file = log ? fopen(log, "r") : NULL;
    if (!file)
        return 0;
    char *line = NULL;
    int count = 0;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        count += strstr(line, words) != NULL;
        if (shown)
            fputs(line, shown);
    }
    free(line);
    fclose(file);
    return count;
}

static void show_log(const char *log)
{
    read_log(log, "", stderr);
}

static bool compile_form(Toolchain *toolchain, const Source *source, Form *form, const char *log)
{
    LIST_EACH (file, form->files) {
        const char *object = compile_object(toolchain, *file, source->path, log);
        if (!object)
            return false;
        LIST_PUSH(toolchain->command->arena, form->objects, object);
    }
    return true;
}

/* C reads C++'s `auto x` as an int, and in C++ a function that returns nothing runs off its end. */
static Grade grade_of(Toolchain *toolchain, const Source *source, Form *form)
{
    if (form->grade != GRADE_UNTRIED)
        return form->grade;
    const char *doubt = form->is_cpp ? "[-Wreturn-type]" : "[-Wimplicit-int]";
    form->grade = !compile_form(toolchain, source, form, form->log) ? GRADE_FAILED
                  : read_log(form->log, doubt, NULL)                ? GRADE_DOUBTFUL
                                                                    : GRADE_CLEAN;
    return form->grade;
}

/* A fatal error does not count: it is a header of the other language, or a missing compiler. */
static int error_count(const Form *form)
{
    return read_log(form->log, " error: ", NULL) - read_log(form->log, "fatal error: ", NULL);
}

/* Of two forms that fail, the one with fewer errors is more likely what was meant. */
static void report_failure(Toolchain *toolchain, Source *source)
{
    int first = error_count(&source->forms[0]), second = error_count(&source->forms[1]);
    Form *form = &source->forms[second > 0 && (first == 0 || second < first)];
    if (form->grade == GRADE_REFUSED) {
        show_log(form->log);
        return;
    }
    compile_form(toolchain, source, form, NULL);
    if (first || second)
        notice(
            "the host code of '%s' compiles as neither C nor C++; --host=%s shows the other errors",
            source->path, form->is_cpp ? "c" : "c++");
}

static bool choose_form(Toolchain *toolchain, Source *source, Plan plan)
{
    bool is_swapped = source->form_count == 2 && plan != PLAN_BEST &&
                      source->forms[1].is_cpp == (plan == PLAN_CPP);
    Form *other = &source->forms[!is_swapped];
    source->chosen = &source->forms[is_swapped];
    Grade grade = grade_of(toolchain, source, source->chosen);
    if (source->form_count == 2 && grade < (plan == PLAN_BEST ? GRADE_CLEAN : GRADE_DOUBTFUL) &&
        grade_of(toolchain, source, other) > grade)
        source->chosen = other;
    if (source->chosen->grade < GRADE_DOUBTFUL && source->form_count == 2)
        report_failure(toolchain, source);
    return source->chosen->grade >= GRADE_DOUBTFUL;
}

static bool choose_forms(Toolchain *toolchain, Plan plan)
{
    LIST_EACH (source, toolchain->sources)
        if (!choose_form(toolchain, *source, plan))
            return false;
    return true;
}

static bool compile_c_inputs(Toolchain *toolchain, Strings *inputs)
{
    LIST_EACH (each, toolchain->command->c_inputs) {
        const char *input = *each;
        if (*input != '-' && (is_cpp_file(input) || has_extension(input, ".c")))
            input = compile_object(toolchain, input, input, NULL);
        if (!input)
            return false;
        LIST_PUSH(toolchain->command->arena, *inputs, input);
    }
    return true;
}

static const char *link_chosen(const Toolchain *toolchain, Strings others, const char *log)
{
    Arena *arena = toolchain->command->arena;
    Strings inputs = {0};
    bool has_cpp = has_cpp_inputs(toolchain->command);
    LIST_EACH (source, toolchain->sources) {
        has_cpp |= (*source)->chosen->is_cpp;
        LIST_EACH (object, (*source)->chosen->objects)
            LIST_PUSH(arena, inputs, *object);
    }
    LIST_EACH (other, others)
        LIST_PUSH(arena, inputs, *other);
    if (has_cpp)
        LIST_PUSH(arena, inputs, "-lstdc++");
    /* A library links with names left undefined, which would not tell the plans apart. */
    if (log && toolchain->product == PRODUCT_LIBRARY && has_cpp_inputs(toolchain->command))
        LIST_PUSH(arena, inputs, "-Wl,-z,defs");
    return link_objects(toolchain, inputs, log);
}

static void show_warnings(const Toolchain *toolchain)
{
    LIST_EACH (source, toolchain->sources)
        show_log((*source)->chosen->log);
}

/* NULL, with the best forms chosen again, if no plan links. */
static const char *try_plans(Toolchain *toolchain, Strings others)
{
    for (Plan plan = PLAN_BEST; plan < PLAN_COUNT; plan++) {
        const char *log = scratch_named(toolchain, "link",
                                        arena_format(toolchain->command->arena, "%d.log", plan));
        if (choose_forms(toolchain, plan) && link_chosen(toolchain, others, log)) {
            show_warnings(toolchain);
            show_log(log);
            return toolchain->linked;
        }
    }
    choose_forms(toolchain, PLAN_BEST);
    return NULL;
}

const char *toolchain_link(Toolchain *toolchain)
{
    Strings others = {0};
    KernelBuild *kernels = start_kernel_files(toolchain);
    bool is_compiled = choose_forms(toolchain, PLAN_BEST) && compile_c_inputs(toolchain, &others);
    if (!finish_kernel_files(kernels, is_compiled, &others))
        return NULL;
    bool has_choice = false;
    LIST_EACH (source, toolchain->sources)
        has_choice |= (*source)->form_count == 2;
    if (has_choice && try_plans(toolchain, others))
        return toolchain->linked;
    show_warnings(toolchain);
    if (link_chosen(toolchain, others, NULL))
        return toolchain->linked;
    LIST_EACH (source, toolchain->sources)
        if ((*source)->forms[0].is_cpp && !(*source)->chosen->is_cpp)
            notice("the host code of '%s' was compiled as C; --host=c++ shows why",
                   (*source)->path);
    return NULL;
}
