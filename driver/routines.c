#include "driver/routines.h"

#include "driver/json.h"

static void print_routine(Text *out, const ListedRoutine *routine)
{
    static const char *const KINDS[] = {"kernel", "reduction", "pipeline"};
    static const char *const ROLES[] = {"constant", "input",   "iterator", "gather",
                                        "output",   "scatter", "vout",     "result"};
    const SourceFile *file = routine->location.file;
    print_json_string(out, "{\"name\": ", routine->name);
    print_json_string(out, ", \"kind\": ", KINDS[routine->kind]);
    print_json_string(out, ",\n  \"comment\": ", routine->comment);
    print_json_string(out, ",\n  \"file\": ", file ? file->path : NULL);
    text_format(out, ", \"line\": %d, \"included\": %s, \"library\": %s,\n  \"template\": [",
                location_line(routine->location), routine->is_included ? "true" : "false",
                file && file->is_library ? "true" : "false");
    LIST_EACH (parameter, routine->template_parameters) {
        text_put(out, parameter == routine->template_parameters.items ? "" : ",");
        print_json_string(out, "\n    {\"name\": ", parameter->name);
        print_json_string(out, ", \"kind\": ", parameter->is_type ? "type" : "integer");
        print_json_string(out, ", \"default\": ", parameter->fallback);
        text_put(out, "}");
    }
    text_put(out, "],\n  \"parameters\": [");
    LIST_EACH (parameter, routine->parameters) {
        text_put(out, parameter == routine->parameters.items ? "" : ",");
        print_json_string(out, "\n    {\"name\": ", parameter->name);
        print_json_string(out, ", \"declaration\": ", parameter->declaration);
        print_json_string(out, ", \"kind\": ", ROLES[parameter->kind]);
        print_json_string(out, ", \"deduces\": ", parameter->deduces);
        text_format(out, ", \"brackets\": %d}", parameter->brackets);
    }
    text_put(out, "]}");
}

void print_routines(Text *out, Catalogue catalogue)
{
    text_put(out, "[");
    LIST_EACH (routine, catalogue) {
        text_put(out, routine == catalogue.items ? "" : ",\n ");
        print_routine(out, routine);
    }
    text_put(out, "]\n");
}
