/* Matches words to parameters before anything is built, so a slip is answered at once. */
#include "driver/run/arguments.h"

#include "driver/messages.h"
#include "driver/run/entries.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool is_stream(const Parameter *parameter)
{
    return parameter->kind != PARAMETER_CONSTANT && parameter->kind != PARAMETER_RESULT;
}

bool is_written_stream(const Parameter *parameter)
{
    return parameter->kind >= PARAMETER_OUTPUT && parameter->kind <= PARAMETER_VOUT;
}

/* The argument that a name=value word names. */
static Argument *find_argument(Arena *arena, const Request *request, const char *word)
{
    Suggestion suggestion = {.written = arena_string(arena, word, strcspn(word, "="))};
    LIST_EACH (argument, request->arguments) {
        if (strcmp(argument->parameter->name, suggestion.written) == 0)
            return argument;
        suggestion_offer(&suggestion, argument->parameter->name);
    }
    fail("'%s' has no parameter '%s'%s", request->entry->name, suggestion.written,
         did_you_mean(arena, suggestion.best));
    return NULL;
}

static bool assign_word(Arena *arena, const Request *request, const char *word)
{
    const char *equals = strchr(word, '=');
    if (!equals)
        return fail("expected name=value, not '%s'", word);
    Argument *argument = find_argument(arena, request, word);
    if (!argument)
        return false;
    if (argument->text)
        return fail("'%s' is given twice", argument->parameter->name);
    argument->text = equals + 1;
    return *argument->text || fail("'%s' has no value", argument->parameter->name);
}

static bool assign_shape(Arena *arena, Request *request, const char *word)
{
    const char *at = strchr(word, '=');
    Argument *argument = at ? find_argument(arena, request, word) : NULL;
    if (at && !argument)
        return false;
    Shape *shape = argument ? &argument->shape : &request->shape;
    *shape = (Shape){0};
    for (at = at ? at + 1 : word; *at >= '0' && *at <= '9' && shape->rank < AXES; at++) {
        char *end = NULL;
        shape->extents[shape->rank++] = strtoll(at, &end, 10);
        if (shape->extents[shape->rank - 1] > INT32_MAX || (*end && *end != ','))
            break;
        if (!*end)
            return true;
        at = end;
    }
    return fail("--shape takes 1 to 4 extents below 2^31, such as 480,640, not '%s'", word);
}

/* Returns NULL, or why the text is not lo:hi. */
static const char *parse_bounds(Arena *arena, Argument *argument)
{
    const DataType *type = argument->parameter->type;
    const char *text = argument->text, *colon = strchr(text, ':');
    if (!type && colon && !text[strspn(text, "0123456789+-.,:ef ")])
        return NULL;
    if (!colon || !type || type->kind != DATA_NUMBER || type->scalar != SCALAR_FLOAT)
        return "an iterator is lo:hi";
    const char *lo = arena_string(arena, text, (size_t)(colon - text));
    const char *fault = parse_value(arena, lo, type, (unsigned char *)&argument->lo);
    return fault ? fault : parse_value(arena, colon + 1, type, (unsigned char *)&argument->hi);
}

static bool parse_input(Arena *arena, Argument *argument)
{
    bool is_declared_iterator = argument->parameter->kind == PARAMETER_ITERATOR;
    const char *fault = argument->text ? parse_bounds(arena, argument) : NULL;
    argument->is_iterator = !fault;
    argument->has_bounds = !fault && argument->text;
    argument->source = fault ? argument->text : NULL;
    if (fault && is_declared_iterator && format_named_by(argument->text) == FORMAT_UNKNOWN)
        return fail("%s=%s: %s", argument->parameter->name, argument->text, fault);
    if (fault && argument->shape.rank)
        return fail("--shape cannot name '%s', which has its file's shape",
                    argument->parameter->name);
    return true;
}

/* out.npy or in.npy:out.npy. Names may hold colons, so one divides only after a data file's name.
 */
static bool parse_output(Arena *arena, Argument *argument)
{
    const char *text = argument->target = argument->text;
    for (const char *at = strchr(text, ':'); at && !argument->source && !is_standard_output(text);
         at = strchr(at + 1, ':')) {
        const char *source = arena_string(arena, text, (size_t)(at - text));
        if (format_named_by(source) != FORMAT_UNKNOWN || access(source, F_OK) == 0) {
            argument->source = source;
            argument->target = at + 1;
        }
    }
    if (argument->source && argument->parameter->kind == PARAMETER_RESULT)
        return fail("'%s' is a result, and takes no starting value", argument->parameter->name);
    return format_named_by(argument->target) != FORMAT_UNKNOWN ||
           fail("%s=%s: an output is a .npy, .png, .jpg, .tif, .pgm, .ppm, .pam or .pfm file, - "
                "for text, or such as ppm:- for standard output",
                argument->parameter->name, text);
}

static bool parse_argument(Arena *arena, Argument *argument)
{
    const Parameter *parameter = argument->parameter;
    if (!is_stream(parameter))
        argument->value =
            arena_allocate(arena, parameter->type ? (size_t)parameter->type->size : 0);
    if (argument->value && argument->shape.rank)
        return fail("--shape cannot name '%s', which is not a stream", parameter->name);
    if (parameter->kind == PARAMETER_RESULT && !argument->text)
        argument->text = "-";
    if (!argument->text && parameter->kind != PARAMETER_ITERATOR)
        return fail("missing argument '%s'", parameter->name);
    if (parameter->kind == PARAMETER_CONSTANT && !parameter->type)
        return true;
    if (parameter->kind == PARAMETER_CONSTANT) {
        const char *fault = parse_value(arena, argument->text, parameter->type, argument->value);
        return !fault || fail("%s=%s: %s", parameter->name, argument->text, fault);
    }
    return parameter->kind <= PARAMETER_GATHER ? parse_input(arena, argument)
                                               : parse_output(arena, argument);
}

/* A reduction whose accumulator has a shape reduces to a stream. */
static void choose_reduction_target(const Module *module, Request *request)
{
    bool has_shape = false;
    LIST_EACH (argument, request->arguments)
        if (argument->parameter->kind == PARAMETER_RESULT)
            has_shape = argument->shape.rank || (request->shape.rank && argument->text);
    LIST_EACH (each, module->entries) {
        Entry *entry = *each;
        if (!has_shape || entry->kind != ENTRY_REDUCTION_TO_STREAM ||
            strcmp(entry->name, request->entry->name) != 0)
            continue;
        request->entry = entry;
        for (int i = 0; i < request->arguments.count; i++)
            request->arguments.items[i].parameter = &entry->parameters.items[i];
    }
}

/* Some stream must bring a shape for those that need one. */
static bool check_shapes_are_known(const Request *request)
{
    const Argument *lacking = NULL;
    bool has_shape = request->shape.rank, has_output_shape = false;
    LIST_EACH (argument, request->arguments) {
        const Parameter *parameter = argument->parameter;
        bool is_output =
            parameter->kind == PARAMETER_OUTPUT || parameter->kind == PARAMETER_SCATTER;
        bool is_known = argument->source || argument->shape.rank || parameter->shape;
        has_shape |= argument->source || (argument->is_iterator && argument->shape.rank);
        has_output_shape |= is_output && is_known;
        if (!is_known && (is_output || (argument->is_iterator && !lacking)))
            lacking = argument;
    }
    if (!lacking || has_shape || (lacking->is_iterator && has_output_shape))
        return true;
    return fail("nothing gives '%s' a shape; add --shape H,W", lacking->parameter->name);
}

bool parse_request(const Command *command, const Module *module, Entry *entry, Request *request)
{
    *request = (Request){.entry = entry};
    Arena *arena = command->arena;
    LIST_EACH (parameter, request->entry->parameters)
        LIST_PUSH(arena, request->arguments, (Argument){.parameter = parameter});
    for (int i = entry_word(command) ? 1 : 0; i < command->words.count; i++)
        if (!assign_word(arena, request, command->words.items[i]))
            return false;
    LIST_EACH (word, command->shapes)
        if (!assign_shape(arena, request, *word))
            return false;
    choose_reduction_target(module, request);
    bool is_complete = true;
    LIST_EACH (argument, request->arguments)
        is_complete &= parse_argument(arena, argument);
    return is_complete && (!entry->body || check_shapes_are_known(request));
}
