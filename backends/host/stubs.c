/* NAME.sk.c: the compiled functions, descriptors that tell the runtime about them, a typed stub for
 * each exported entry, and last the file's own host code, whose macros then disturb nothing.
 * Host code in C++ goes in NAME.sk.cpp instead, and finds the descriptors through a table. */
#include "backends/backends.h"
#include "backends/host/c_interface.h"
#include "backends/host/host.h"
#include "backends/host/host_text.h"
#include "sk_abi.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    Text *out;
    CInterface c;
    Map function_names;
} Printer;

static const char *const DATA_KINDS[] = {"NUMBER", "ARRAY", "STRUCT"};
static const char *const PARAMETER_KINDS[] = {"CONSTANT", "INPUT",   "ITERATOR", "GATHER",
                                              "OUTPUT",   "SCATTER", "VOUT",     "RESULT"};
static const char *const ENTRY_KINDS[] = {"KERNEL", "PIPELINE", "REDUCTION", "REDUCTION_TO_STREAM",
                                          "SCAN"};

static const char *quoted(Printer *p, const char *string)
{
    if (!string)
        return "NULL";
    Text text = {0};
    text_put_c_string(&text, string, strlen(string));
    const char *literal = arena_string(p->c.arena, text.bytes, text.length);
    text_free(&text);
    return literal;
}

static const char *type_address(Printer *p, const DataType *type)
{
    const CType *known = type ? map_get(&p->c.type_of, type) : NULL;
    return known ? arena_format(p->c.arena, "&sk_type_%d", known->index) : "NULL";
}

static const char *function_name(const Printer *p, const Function *function)
{
    return function ? map_get(&p->function_names, function) : "NULL";
}

static void print_type(Printer *p, const CType *known)
{
    const DataType *type = known->type;
    const char *fields = "NULL";
    if (type->kind == DATA_STRUCT) {
        fields = arena_format(p->c.arena, "sk_fields_%d", known->index);
        print_struct_definition(p->out, &p->c, known);
        text_format(p->out, "static const sk_field %s[] = {\n", fields);
        LIST_EACH (field, type->fields)
            text_format(p->out, "    {%s, %s, %d},\n", quoted(p, field->name),
                        type_address(p, field->type), field->offset);
        text_put(p->out, "};\n");
    }
    text_format(p->out,
                "__attribute__((__unused__)) static const sk_data_type sk_type_%d = {\n"
                "    SK_DATA_%s, %d, %d, %d, %d, %s, %s, %s, "
                "%s};\n",
                known->index, DATA_KINDS[type->kind], type->size, type->alignment,
                type->kind == DATA_NUMBER ? SK_BOOL + (int)type->scalar : 0,
                type->kind == DATA_STRUCT ? type->fields.count : type->count,
                type_address(p, type->kind == DATA_ARRAY ? type->element : NULL),
                quoted(p, type->name), quoted(p, type->tag), fields);
}

static void print_descriptor(Printer *p, const Entry *entry, int index)
{
    const char *parameters = "NULL";
    text_put(p->out, "\n");
    if (entry->parameters.count) {
        parameters = arena_format(p->c.arena, "sk_parameters_%d", index);
        text_format(p->out, "static const sk_parameter %s[] = {\n", parameters);
        LIST_EACH (parameter, entry->parameters)
            text_format(p->out, "    {%s, %s, SK_PARAMETER_%s, %s, %d, %s, %d, %d},\n",
                        quoted(p, parameter->name), quoted(p, parameter->declaration),
                        PARAMETER_KINDS[parameter->kind], type_address(p, parameter->type),
                        parameter->brackets, function_name(p, parameter->shape),
                        parameter->allows_in_place, parameter->needs_memory);
        text_put(p->out, "};\n");
    }
    text_format(p->out,
                "%sstatic const sk_entry sk_entry_%d = {\n"
                "    %d, %s, %s,\n    &sk_this_module, SK_ENTRY_%s, %d, %s, %s};\n",
                exported_name(&p->c, entry) ? "" : "__attribute__((__unused__)) ", index,
                SK_ABI_VERSION, quoted(p, entry->name), quoted(p, entry->comment),
                ENTRY_KINDS[entry->kind], entry->parameters.count, parameters,
                function_name(p, entry->body));
}

static void print_stub(Printer *p, const Entry *entry, int index)
{
    text_put(p->out, "\n");
    print_prototype(p->out, &p->c, entry);
    text_put(p->out, ";\n");
    print_prototype(p->out, &p->c, entry);
    text_put(p->out, "\n{\n    void *const sk_arguments[] = {");
    LIST_EACH (parameter, entry->parameters) {
        bool is_value =
            parameter->kind == PARAMETER_CONSTANT && parameter->type->kind != DATA_ARRAY;
        text_format(p->out, "%s%s, ", is_value ? "&" : "(void *)",
                    portable_name(p->c.arena, parameter->name));
    }
    text_format(p->out, "NULL};\n    return sk_invoke(&sk_entry_%d, sk_arguments);\n}\n", index);
}

/* A prototype in another Brook file finds the entry by this name, which has no prefix. */
static void print_shared_entry(Printer *p, const Entry *entry, int index)
{
    text_format(p->out,
                "__attribute__((__weak__)) const sk_entry *const sk_shared_entry_%s%s = "
                "&sk_entry_%d;\n",
                entry->name, entry_suffix(entry), index);
}

static void print_module_descriptor(Printer *p)
{
    const Module *module = p->c.module;
    int count = 0;
    text_put(p->out, "\nstatic const sk_entry *const sk_exported_entries[] = {");
    for (int i = 0; i < module->entries.count; i++) {
        if (exported_name(&p->c, module->entries.items[i])) {
            text_format(p->out, "&sk_entry_%d, ", i);
            count++;
        }
    }
    text_format(p->out,
                "NULL};\n// Weak, since files may share a prefix.\n"
                "static const sk_module sk_this_module = {%d, %s, %d, sk_exported_entries};\n"
                "__attribute__((__weak__)) const sk_module *const sk_module_%s = "
                "&sk_this_module;\n",
                SK_ABI_VERSION, quoted(p, source_base_name(module)), count,
                module->options->prefix);
}

static void print_entries(Printer *p, bool is_brook)
{
    const Module *module = p->c.module;
    for (int i = 0; i < module->functions.count; i++)
        map_set(p->c.arena, &p->function_names, module->functions.items[i],
                arena_format(p->c.arena, "sk_function_%d", i));
    text_put(p->out, "\nstatic const sk_module sk_this_module;\n");
    LIST_EACH (type, p->c.types)
        print_type(p, *type);
    for (int i = 0; i < module->entries.count; i++) {
        const Entry *entry = module->entries.items[i];
        if (entry->kind != ENTRY_OTHER_FILE)
            print_descriptor(p, entry, i);
        if (!exported_name(&p->c, entry))
            continue;
        if (is_brook)
            print_shared_entry(p, entry, i);
        print_stub(p, entry, i);
    }
    print_module_descriptor(p);
}

/* Host code is free to use a name such as lens_blur for something of its own, which a macro then
 * keeps apart from the stub; unless it includes the file's header, and so means the stub. */
static void rename_clashes(Printer *p, const char *host_code)
{
    const char *base = source_base_name(p->c.module);
    if (strstr(host_code, arena_format(p->c.arena, "%s.h\"", base)))
        return;
    Map used = {0};
    for (const char *at = host_code; *at;) {
        size_t length = 0;
        while (at[length] == '_' || isalnum((unsigned char)at[length]))
            length++;
        if (length)
            map_set(p->c.arena, &used, intern(&p->c.names, at, length), p);
        at += length ? length : 1;
    }
    LIST_EACH (entry, p->c.module->entries) {
        const char *name = exported_name(&p->c, *entry);
        if (name && map_get(&used, name))
            text_format(p->out, "#define %s sk_local_%s\n", name, name);
    }
}

/* The C compiler gets -D too, for the host code. A macro such as `size` must not reach the code
 * before that. */
static void set_defines_aside(Text *out, const Options *options, bool is_restoring)
{
    LIST_EACH (define, options->defines) {
        int length = (int)strcspn(*define, "=(");
        if (**define == '_' || strncmp(*define, "SK_", 3) == 0)
            continue;
        text_format(out, "#pragma %s_macro(\"%.*s\")\n", is_restoring ? "pop" : "push", length,
                    *define);
        if (!is_restoring)
            text_format(out, "#undef %.*s\n", length, *define);
    }
}

/* GCC copies the file's path, unescaped, into the assembly around each asm statement, so a quote in
 * it would end up as code. The second line gives the file a harmless name. */
static void print_plain_file_name(Text *out, const Module *module, const char *extension)
{
    char *name = arena_format(module->arena, "%s%s", source_base_name(module), extension);
    for (char *c = name; *c; c++)
        if (*c == '"' || *c == '\\' || iscntrl((unsigned char)*c))
            *c = '_';
    text_put(out, "#line 3 ");
    text_put_c_string(out, name, strlen(name));
    text_put(out, "\n");
}

static void print_opening(Text *out, const Module *module, const Unit *unit, const char *extension)
{
    print_banner(out, module);
    print_plain_file_name(out, module, extension);
    if (unit)
        print_host_prologue(out, unit);
    set_defines_aside(out, module->options, false);
    text_format(out,
                "#include <sk_abi.h>\n\n#if SK_ABI_VERSION != %d\n"
                "#error \"this file was generated for another version of libsk: run skc again\"\n"
                "#endif\n\n",
                SK_ABI_VERSION);
}

static void print_host_code(Printer *p, const Unit *unit)
{
    const Module *module = p->c.module;
    Text host_code = {0};
    print_host_text(&host_code, module->diagnostics, unit, module);
    text_put(p->out, "\n");
    if (host_code.length && module->options->defines.count)
        text_put(p->out, "#include <sk_host.h>\n");
    set_defines_aside(p->out, module->options, true);
    rename_clashes(p, text_string(&host_code));
    text_append(p->out, host_code.bytes, host_code.length);
    text_free(&host_code);
}

/* Files may share a prefix, so the table has the file's name too. */
static const char *declare_entry_table(Text *out, const Module *module)
{
    const char *name = arena_format(module->arena, "sk_entries_%s", module->options->prefix);
    for (const char *c = source_base_name(module); *c; c++)
        name = arena_format(module->arena, "%s%02x", name, (unsigned char)*c);
    text_format(
        out, "\nextern __attribute__((__visibility__(\"hidden\"))) const sk_entry *const %s[];\n",
        name);
    return name;
}

static void print_entry_table(Text *out, const Module *module)
{
    text_format(out, "const sk_entry *const %s[] = {", declare_entry_table(out, module));
    for (int i = 0; i < module->entries.count; i++)
        if (module->entries.items[i]->kind != ENTRY_OTHER_FILE)
            text_format(out, "[%d] = &sk_entry_%d, ", i, i);
    text_put(out, "NULL};\n");
}

/* Early, since a global stream chooses the default device. */
static void print_announcement(Text *out, const Module *module, int needs)
{
    text_format(out,
                "__attribute__((__constructor__(103))) static void sk_announce(void)\n"
                "{\n    sk_announce_needs(%d, %d);\n}\n",
                ptx_architecture(module), needs);
}

void print_c_file(Text *out, const Module *module, const Unit *unit)
{
    Printer p = {.out = out, .c = c_interface(module, false)};
    print_opening(out, module, unit, ".c");
    print_announcement(out, module, print_c_functions(out, module));
    print_entries(&p, unit && unit->is_brook);
    if (unit && module->options->host == HOST_CPP)
        print_entry_table(out, module);
    else if (unit)
        print_host_code(&p, unit);
}

void print_cpp_file(Text *out, const Module *module, const Unit *unit)
{
    if (!unit) {
        print_banner(out, module);
        return;
    }
    Printer p = {.out = out, .c = c_interface(module, false)};
    print_opening(out, module, unit, ".cpp");
    const char *table = declare_entry_table(out, module);
    for (int i = 0; i < module->entries.count; i++)
        text_format(out, "#define sk_entry_%d (*%s[%d])\n", i, table, i);
    print_host_code(&p, unit);
}
