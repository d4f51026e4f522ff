#include "driver/index.h"

#include "driver/json.h"
#include "lexer/host_source.h"
#include "parser/definitions.h"

typedef LIST(const SourceFile *) Files;

static int number_of(const Files *files, const SourceFile *file)
{
    int number = files->count;
    while (number-- > 0 && files->items[number] != file)
        continue;
    return number;
}

/* A library's text goes along, as it is in no file. `line` is that of the main file's #include. */
static void print_file(Text *out, const SourceFile *file, int line)
{
    print_json_string(out, line ? ",\n {\"path\": " : "{\"path\": ", file->path);
    print_json_string(out, ", \"library_text\": ", file->is_library ? file->text : NULL);
    text_format(out, ", \"included_at\": %d}", line);
}

static Files print_files(Text *out, Arena *arena, const Unit *unit)
{
    Files files = {0};
    LIST_PUSH(arena, files, unit->file);
    print_file(out, unit->file, 0);
    int depth = 0, line = 0;
    LIST_EACH (piece, unit->host->pieces) {
        depth -= piece->kind == PIECE_END_OF_FILE;
        if (piece->kind != PIECE_INCLUDE)
            continue;
        if (depth++ == 0)
            line = location_line((Location){unit->file, .offset = piece->offset});
        if (number_of(&files, piece->file) < 0) {
            LIST_PUSH(arena, files, piece->file);
            print_file(out, piece->file, line);
        }
    }
    return files;
}

static void print_place(Text *out, const char *key, Location at)
{
    text_format(out, ", \"%s\": [%d, %d]", key, location_line(at), location_column(at));
}

static void print_definition(Text *out, const Files *files, const Definition *definition)
{
    print_json_string(out, "{\"name\": ", definition->name);
    print_json_string(out, ", \"kind\": ", definition->kind);
    print_json_string(out, ", \"declaration\": ", definition->declaration);
    print_json_string(out, ", \"comment\": ", definition->comment);
    print_json_string(out, ", \"type\": ", definition->type);
    print_json_string(out, ", \"owner\": ", definition->owner);
    print_json_string(out, ", \"deduced\": ", definition->deduced);
    int file = number_of(files, definition->location.file);
    if (file >= 0) {
        text_format(out, ", \"file\": %d", file);
        print_place(out, "place", definition->location);
    }
    Location scope = definition->scope;
    if (scope.file)
        print_place(out, "scope_end",
                    (Location){scope.file, .offset = scope.offset + scope.length - !!scope.length});
    text_put(out, "}");
}

void print_index(Text *out, Names *names, const Unit *unit)
{
    text_put(out, "{\"files\": [");
    Files files = print_files(out, names->arena, unit);
    text_put(out, "],\n\"definitions\": [");
    Definitions definitions = list_definitions(names, unit);
    LIST_EACH (definition, definitions) {
        text_put(out, definition == definitions.items ? "" : ",\n ");
        print_definition(out, &files, definition);
    }
    text_put(out, "]}\n");
}
