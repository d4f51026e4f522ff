/* NAME.sk.h: the structs that exported entries use, then one commented prototype for each. */
#include "backends/host/c_interface.h"
#include "backends/host/host.h"

#include <string.h>

static void print_comment_lines(Text *out, const char *text, const char *margin)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        text_put(out, length ? margin : "//");
        text_put_comment(out, text, length);
        text_put(out, "\n");
        text += length + (text[length] == '\n');
    }
}

static const char *describe_kind(EntryKind kind)
{
    switch (kind) {
    case ENTRY_PIPELINE: return "Runs pipeline %s:";
    case ENTRY_REDUCTION: return "Reduces a stream to a variable with %s:";
    case ENTRY_REDUCTION_TO_STREAM: return "Reduces a stream to a smaller one with %s:";
    case ENTRY_SCAN: return "Scans a stream along x with %s:";
    default: return "Runs kernel %s:";
    }
}

static void print_entry(Text *out, CInterface *c, const Entry *entry)
{
    text_put(out, "\n");
    if (entry->comment && *entry->comment) {
        print_comment_lines(out, entry->comment, "// ");
        text_put(out, "//\n");
    }
    text_put(out, "// ");
    text_format(out, describe_kind(entry->kind), entry->name);
    text_put(out, "\n");
    LIST_EACH (parameter, entry->parameters)
        print_comment_lines(out, parameter->declaration, "//     ");
    print_prototype(out, c, entry);
    text_put(out, ";\n");
}

static void print_struct(Text *out, CInterface *c, const CType *named)
{
    const DataType *type = named->type;
    const char *name = type->name ? type->name : type->tag, *alias = named->alias;
    text_put(out, "\n");
    print_struct_definition(out, c, named);
    if (!alias)
        return;
    const char *own = type->name ? name : arena_format(c->arena, "struct %s", name);
    text_format(out,
                "// To pass your own %s, declare it and define SK_HAVE_%s first.\n"
                "#ifdef SK_HAVE_%s\n"
                "typedef %s %s;\n"
                "typedef char sk_size_check_%s[sizeof(%s) == %d ? 1 : -1];\n"
                "#else\n"
                "typedef struct %s %s;\n"
                "#endif\n",
                own, name, name, own, alias, alias, own, type->size, named->tag, alias);
    text_format(out,
                "// The element type of its streams.\n"
                "#define %s_TYPE sk_struct_type(\"%s\", sizeof(%s))\n",
                alias, own, alias);
}

/* Files may share a prefix, so the guard has the first entry's name too. */
static const char *guard_name(CInterface *c)
{
    LIST_EACH (entry, c->module->entries)
        if (exported_name(c, *entry))
            return exported_name(c, *entry);
    return c->module->options->prefix;
}

void print_header(Text *out, const Module *module)
{
    CInterface c = c_interface(module, true);
    const char *guard = guard_name(&c);
    print_banner(out, module);
    text_format(out, "#ifndef SK_HEADER_%s\n#define SK_HEADER_%s\n\n", guard, guard);
    text_put(out, "#include <sk.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n");
    LIST_EACH (type, c.types)
        if ((*type)->tag)
            print_struct(out, &c, *type);
    LIST_EACH (entry, module->entries)
        if (exported_name(&c, *entry))
            print_entry(out, &c, *entry);
    text_put(out, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}
