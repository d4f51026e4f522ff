/* Which names are streams at each point, and assignment to them. A stream must outlive its scope
 * while a variable names it, so each variable that may need to gets a slot that holds a reference:
 *
 *     a = b;    a = sk_host_hold(&sk_held_7, b);
 *
 * A local's slot is declared at the top of its function, which no jump can pass. */
#include "backends/host/host_text_rewriter.h"

static Variable *find_variable(const Rewriter *r, int at)
{
    Variable *variable = map_get(&r->visible, token_at(r, at)->text);
    while (variable && variable->place.end < at)
        variable = variable->hidden;
    return variable;
}

static bool is_stream(const Variable *variable)
{
    return variable && (variable->kind == VARIABLE_OWNER || variable->kind == VARIABLE_HANDLE);
}

/* What parentheses declare lasts through the body or statement that follows them. */
static Place place_of_declaration(const Rewriter *r)
{
    Place place = r->place;
    if (place.kind == SCOPE_FILE)
        place.end = r->run.count;
    if (place.kind != SCOPE_PARAMETERS && place.kind != SCOPE_FOR)
        return place;
    int next = place.end + 1;
    while (place.kind == SCOPE_FOR ? next < r->run.count && !is_among_at(r, next, " { ; } ")
                                   : is_among_at(r, next, " const noexcept override mutable "))
        next = step_over(r, next);
    if (place.kind == SCOPE_PARAMETERS)
        place.function = is_at(r, next, "{") ? next : -1;
    place.end = step_over(r, next) - 1;
    return place;
}

void declare_variable(Rewriter *r, Variable variable)
{
    variable.hidden = find_variable(r, variable.name);
    if (variable.kind == VARIABLE_OTHER && !variable.hidden && !variable.stream_depth)
        return;
    variable.place = place_of_declaration(r);
    Variable *added = arena_copy(r->arena, &variable, sizeof variable);
    map_set(r->arena, &r->visible, token_at(r, variable.name)->text, added);
    if (is_stream(added))
        LIST_PUSH(r->arena, r->stream_variables, added);
}

bool names_stream(const Rewriter *r, int at)
{
    return is_stream(find_variable(r, at));
}

bool names_local_function(const Rewriter *r, int at)
{
    const Variable *variable = find_variable(r, at);
    return variable && variable->kind == VARIABLE_FUNCTION;
}

int stream_depth_of(const Rewriter *r, int name)
{
    const Variable *variable = find_variable(r, name);
    return variable && variable->name < name ? variable->stream_depth : 0;
}

/* For declarations whose type the rewriter cannot read, such as `vector<int> a` or `auto &a`. */
static bool is_being_declared(const Rewriter *r, int at)
{
    if (token_at(r, at - 1)->kind == TOKEN_IDENTIFIER)
        return !is_among_at(r, at - 1, " return else do sizeof case indexof ");
    return is_among_at(r, at - 1, " > >> ") ||
           (is_at(r, at - 1, "&") && is_among_at(r, at + 1, " = : "));
}

void follow_stream_name(Rewriter *r, int at)
{
    Variable *variable = find_variable(r, at);
    if (!is_stream(variable) || variable->name >= at)
        return;
    if (is_being_declared(r, at)) {
        declare_variable(r, (Variable){.kind = VARIABLE_OTHER, .name = at});
    } else if (is_at(r, at + 1, "=") && !is_at(r, at - 1, "*")) {
        variable->is_assigned = true;
        LIST_PUSH(r->arena, r->assignments, (Assignment){at + 1, variable});
    }
}

static int end_of_value(const Rewriter *r, int at)
{
    for (int choices = 0; at < r->run.count; at = step_over(r, at)) {
        choices += is_at(r, at, "?") - is_at(r, at, ":");
        if (choices < 0 || bracket_step(token_at(r, at)) < 0 || is_among_at(r, at, " , ; "))
            break;
    }
    return at;
}

static bool has_slot(const Variable *variable)
{
    return variable->is_static || variable->place.function >= 0;
}

static void hold_value(Rewriter *r, const Variable *variable, int equals)
{
    insert_after(r, equals, " sk_host_hold(&sk_held_%d, ", variable->name);
    insert_before(r, end_of_value(r, equals + 1), ")");
}

/* An owner keeps the stream that it was declared with, under another name. A handle holds even what
 * it starts with, since the variable that it came from may be assigned to. */
static void hold_local(Rewriter *r, const Variable *variable)
{
    const char *name = token_at(r, variable->name)->text;
    bool is_parameter = variable->place.kind == SCOPE_PARAMETERS;
    bool is_handle = variable->kind == VARIABLE_HANDLE;
    if (!variable->is_assigned && !(is_handle && (is_parameter || variable->value)))
        return;
    insert_after(r, variable->place.function, " sk_stream *sk_held_%d SK_HOST_SCOPED = 0;",
                 variable->name);
    if (!is_handle) {
        replace_token(r, variable->name, "*const sk_own_%s SK_HOST_SCOPED =", name);
        insert_before(r, variable->end, ", *%s = sk_own_%s", name, name);
    } else if (is_parameter) {
        insert_after(r, variable->place.function, " %s = sk_host_hold(&sk_held_%d, %s);", name,
                     variable->name, name);
    } else if (variable->value && !is_at(r, variable->value, "{")) {
        hold_value(r, variable, variable->value - 1);
    }
}

/* The stream that it was declared with stays within a leak checker's reach. */
static void hold_static(Text *globals, Rewriter *r, const Variable *variable)
{
    text_format(globals, "static sk_stream *sk_held_%d;\n", variable->name);
    if (variable->kind != VARIABLE_OWNER)
        return;
    text_format(globals, "__attribute__((__used__)) static sk_stream *sk_own_%d;\n",
                variable->name);
    insert_after(r, variable->name, " sk_own_%d =", variable->name);
}

void hold_assigned_streams(Text *globals, Rewriter *r)
{
    if (!r->assignments.count)
        return;
    LIST_EACH (each, r->stream_variables) {
        const Variable *variable = *each;
        if (variable->is_static && variable->is_assigned)
            hold_static(globals, r, variable);
        else if (!variable->is_static && has_slot(variable))
            hold_local(r, variable);
    }
    LIST_EACH (assignment, r->assignments)
        if (has_slot(assignment->target))
            hold_value(r, assignment->target, assignment->equals);
}
