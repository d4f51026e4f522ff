/* A struct never takes the user's name for it, so it cannot clash with the user's definition. Its
 * tag holds a hash of its definition instead, so files that share an include share the type. */
#include "backends/host/c_interface.h"

#include "backends/host/host.h"
#include "support/warnings.h"

#include <string.h>

static const char *const SCALAR_NAMES[] = {
    [SCALAR_BOOL] = "bool",
    [SCALAR_CHAR] = "signed char",
    [SCALAR_UCHAR] = "unsigned char",
    [SCALAR_SHORT] = "short",
    [SCALAR_USHORT] = "unsigned short",
    [SCALAR_INT] = "int",
    [SCALAR_UINT] = "unsigned int",
    [SCALAR_LONG] = "int64_t",
    [SCALAR_ULONG] = "uint64_t",
    [SCALAR_FLOAT] = "float",
    [SCALAR_DOUBLE] = "double",
    [SCALAR_HALF] = "sk_half",
    [SCALAR_FIXED] = "sk_fixed",
    [SCALAR_SHORTFIXED] = "sk_shortfixed",
    [SCALAR_BFLOAT16] = "sk_bfloat16",
};

/* C++'s keywords, and object-like macros of the compiler and the standard headers. */
static const char TAKEN_NAMES[] =
    " alignas alignof and and_eq asm bitand bitor bool catch class co_await co_return co_yield "
    "compl concept const_cast consteval constexpr constinit decltype delete dynamic_cast explicit "
    "export false friend mutable namespace new noexcept not not_eq nullptr operator or or_eq "
    "private protected public reinterpret_cast requires static_assert static_cast template this "
    "thread_local throw true try typeid typename typeof using virtual xor xor_eq linux unix i386 "
    "errno stdin stdout stderr complex imaginary noreturn I EOF NULL ";

const char *portable_name(Arena *arena, const char *name)
{
    size_t length = strlen(name);
    bool may_be_type =
        strncmp(name, "sk_", 3) == 0 || (length > 4 && strcmp(name + length - 4, "64_t") == 0);
    bool is_taken = may_be_type || strstr(TAKEN_NAMES, arena_format(arena, " %s ", name));
    return is_taken ? arena_format(arena, "%s_arg", name) : name;
}

const char *source_base_name(const Module *module)
{
    const char *slash = strrchr(module->file->path, '/');
    return slash ? slash + 1 : module->file->path;
}

void print_banner(Text *out, const Module *module)
{
    const char *name = source_base_name(module);
    text_put(out, "// " GENERATED_MARK " from ");
    text_put_comment(out, name, strlen(name));
    text_put(out, ". Do not edit.\n");
}

const char *entry_suffix(const Entry *entry)
{
    if (entry->kind == ENTRY_SCAN)
        return "_scan";
    return entry->kind == ENTRY_REDUCTION_TO_STREAM ? "_to_stream" : "";
}

static bool is_exported(const Entry *entry)
{
    return entry->is_exported && entry->kind != ENTRY_OTHER_FILE;
}

static const char *prefixed(CInterface *c, const char *name, const char *suffix)
{
    const char *text = arena_format(c->arena, "%s%s%s", c->module->options->prefix, name, suffix);
    return intern(&c->names, text, strlen(text));
}

const char *exported_name(CInterface *c, const Entry *entry)
{
    const char *name = prefixed(c, entry->name, entry_suffix(entry));
    return map_get(&c->entry_of, name) == entry ? name : NULL;
}

bool is_stream_parameter(const Parameter *parameter)
{
    return parameter->kind != PARAMETER_CONSTANT && parameter->kind != PARAMETER_RESULT;
}

static const char *type_label(const DataType *type)
{
    if (type->name)
        return type->name;
    return type->tag ? type->tag : "unnamed";
}

static const char *with_extents(Arena *arena, const DataType *type, const char *name)
{
    for (; type->kind == DATA_ARRAY; type = type->element)
        name = arena_format(arena, "%s[%d]", name, type->count);
    return name;
}

static const DataType *innermost(const DataType *type)
{
    while (type->kind == DATA_ARRAY)
        type = type->element;
    return type;
}

/* FNV-1a over the text and its end. */
static uint32_t hash_text(uint32_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * 16777619U;
    while (*text++);
    return hash;
}

/* A nested struct counts by its name and size only, which keeps the work linear. */
static const char *struct_tag(Arena *arena, const DataType *type)
{
    uint32_t hash = 2166136261U;
    LIST_EACH (field, type->fields) {
        const DataType *part = innermost(field->type);
        hash = hash_text(hash, with_extents(arena, field->type, field->name));
        hash = hash_text(hash, arena_format(arena, "%s %d", type_label(part), part->size));
    }
    return arena_format(arena, "sk_%s_%08x", type_label(type), (unsigned)hash);
}

const char *c_type_name(Arena *arena, const DataType *type)
{
    type = innermost(type);
    if (type->kind == DATA_STRUCT)
        return arena_format(arena, "struct %s", struct_tag(arena, type));
    return type->count > 1 ? arena_format(arena, "sk_%s", type->name) : SCALAR_NAMES[type->scalar];
}

static void print_declaration(Text *out, const CInterface *c, const DataType *type,
                              const char *name, bool uses_aliases)
{
    const CType *known = map_get(&c->type_of, innermost(type));
    text_format(out, "%s %s",
                uses_aliases && known->alias ? known->alias : c_type_name(c->arena, type),
                with_extents(c->arena, type, name));
}

void print_struct_definition(Text *out, CInterface *c, const CType *type)
{
    text_format(out, "#ifndef SK_DEFINED_%s\n#define SK_DEFINED_%s\n", type->tag, type->tag);
    text_format(out, "struct %s {\n", type->tag);
    LIST_EACH (field, type->type->fields) {
        text_put(out, "    ");
        print_declaration(out, c, field->type, portable_name(c->arena, field->name), false);
        text_put(out, ";\n");
    }
    text_put(out, "};\n#endif\n");
}

static void name_struct(CInterface *c, CType *named)
{
    const char *name = named->type->name ? named->type->name : named->type->tag;
    named->tag = struct_tag(c->arena, named->type);
    if (!name)
        return;
    for (named->alias = prefixed(c, name, ""); map_get(&c->entry_of, named->alias);) {
        name = arena_format(c->arena, "%s_struct", name);
        named->alias = prefixed(c, name, "");
    }
    map_set(c->arena, &c->entry_of, named->alias, named);
}

static void add_type(CInterface *c, const DataType *type)
{
    if (map_get(&c->type_of, type))
        return;
    if (type->kind == DATA_ARRAY)
        add_type(c, type->element);
    LIST_EACH (field, type->fields)
        add_type(c, field->type);
    CType *added = NEW(c->arena, CType);
    *added = (CType){.type = type, .index = c->types.count};
    if (type->kind == DATA_STRUCT)
        name_struct(c, added);
    map_set(c->arena, &c->type_of, type, added);
    LIST_PUSH(c->arena, c->types, added);
}

/* A name that the user wrote wins over one that a reduction adds. */
static void claim_names(CInterface *c, bool with_suffix)
{
    LIST_EACH (entry, c->module->entries) {
        const char *suffix = entry_suffix(*entry), *name = prefixed(c, (*entry)->name, suffix);
        if (is_exported(*entry) && (*suffix != '\0') == with_suffix && !map_get(&c->entry_of, name))
            map_set(c->arena, &c->entry_of, name, *entry);
    }
}

CInterface c_interface(const Module *module, bool is_for_header)
{
    CInterface c = {.module = module, .arena = module->arena, .uses_aliases = is_for_header};
    c.names.arena = module->arena;
    claim_names(&c, false);
    claim_names(&c, true);
    LIST_EACH (entry, module->entries)
        if (!is_for_header || is_exported(*entry))
            LIST_EACH (parameter, (*entry)->parameters)
                add_type(&c, parameter->type);
    return c;
}

void check_exported_names(const Module *module)
{
    CInterface c = c_interface(module, true);
    LIST_EACH (each, module->entries) {
        const Entry *entry = *each;
        if (entry->kind == ENTRY_REDUCTION_TO_STREAM && is_exported(entry) &&
            !exported_name(&c, entry))
            report_warning(module->diagnostics, WARNING_NAME_CLASH, entry->location,
                           "C cannot call '%s' with a stream as its target, since '%s_to_stream' "
                           "names another entry",
                           entry->name, entry->name);
    }
}

static void print_parameter(Text *out, const CInterface *c, const Parameter *parameter)
{
    const char *name = portable_name(c->arena, parameter->name);
    bool is_array = parameter->type->kind == DATA_ARRAY;
    if (is_stream_parameter(parameter)) {
        bool is_read_only = parameter->kind <= PARAMETER_GATHER;
        text_format(out, "%ssk_stream *%s", is_read_only ? "const " : "", name);
        return;
    }
    if (parameter->kind == PARAMETER_RESULT && !is_array)
        name = arena_format(c->arena, "*%s", name);
    if (parameter->kind == PARAMETER_CONSTANT && is_array)
        text_put(out, "const ");
    print_declaration(out, c, parameter->type, name, c->uses_aliases);
}

void print_prototype(Text *out, CInterface *c, const Entry *entry)
{
    enum { LINE_WIDTH = 98 };
    size_t line_start = out->length;
    text_format(out, "sk_status %s(", exported_name(c, entry));
    int indent = (int)(out->length - line_start);
    for (int i = 0; i < entry->parameters.count; i++) {
        Text parameter = {0};
        print_parameter(&parameter, c, &entry->parameters.items[i]);
        if (i > 0 && out->length - line_start + 2 + parameter.length > LINE_WIDTH) {
            line_start = out->length + 2;
            text_format(out, ",\n%*s", indent, "");
        } else if (i > 0) {
            text_put(out, ", ");
        }
        text_put(out, text_string(&parameter));
        text_free(&parameter);
    }
    text_put(out, entry->parameters.count ? ")" : "void)");
}
