/* Calls of entries and Brook's serial operations. An entry's short name is
 * replaced token by token, so it cannot clash with a header, and leads to a small typed function.
 * Those functions come before all host code, where the program's own struct types are not known
 * yet, so structs reach them by address. */
#include "backends/host/c_interface.h"
#include "backends/host/host_text_rewriter.h"

static const Entry *entry_at(const Rewriter *r, int index)
{
    return r->module->entries.items[index];
}

static const char *interned(const Rewriter *r, const char *name)
{
    return intern(r->unit->host->names, name, strlen(name));
}

void find_callees(Rewriter *r)
{
    for (int i = 0; i < r->module->entries.count; i++) {
        const Entry *entry = entry_at(r, i);
        const char *name = interned(r, entry->name);
        Callee *callee = map_get(&r->callees, name);
        if (!callee) {
            callee = NEW(r->arena, Callee);
            *callee = (Callee){.call = -1, .to_stream = -1, .scan = -1};
            map_set(r->arena, &r->callees, name, callee);
        }
        if (entry->kind == ENTRY_SCAN)
            callee->scan = i;
        else if (entry->kind == ENTRY_REDUCTION_TO_STREAM)
            callee->to_stream = i;
        else
            callee->call = i;
    }
}

/* The sk_host_ushort that an `unsigned short` stands for where this type is wanted. */
static const char *ushort_meaning(const DataType *type)
{
    Scalar scalar = type->kind == DATA_NUMBER && type->count == 1 ? type->scalar : SCALAR_USHORT;
    if (scalar == SCALAR_HALF || scalar == SCALAR_BFLOAT16)
        return scalar == SCALAR_HALF ? "SK_HOST_AS_HALF" : "SK_HOST_AS_BFLOAT16";
    return "SK_HOST_AS_USHORT";
}

static bool is_plainly_stream(Rewriter *r, int first, int end)
{
    if (end == first + 1)
        return names_stream(r, first) || is_among_at(r, first, " 0 NULL ");
    int opening = r->run.partners[end - 1];
    return is_at(r, end - 1, ")") && is_at(r, opening - 2, ".") &&
           is_among_at(r, opening - 1, " domain reshape ");
}

/* The macro call that the argument between two marks goes through, still open; or "". */
static const char *wrapping(Rewriter *r, const Parameter *parameter, int before, int after)
{
    const DataType *type = parameter->type;
    if (is_stream_parameter(parameter) && is_plainly_stream(r, before + 1, after))
        return "";
    if (parameter->kind == PARAMETER_GATHER)
        return arena_format(r->arena, "SK_HOST_GATHER(sk_table_%d, %d, %s, ", before,
                            parameter->brackets, ushort_meaning(type));
    if (parameter->kind == PARAMETER_RESULT)
        return "SK_HOST_PLACE(";
    if (parameter->kind != PARAMETER_CONSTANT)
        return "SK_HOST_STREAM(";
    if (type->kind == DATA_STRUCT)
        return arena_format(r->arena, "SK_HOST_STRUCT(%s%s, ", type->name ? "" : "struct ",
                            type->name ? type->name : type->tag);
    if (type->kind != DATA_NUMBER || type->count > 1)
        return "";
    return type->scalar == SCALAR_HALF       ? "SK_HOST_HALF("
           : type->scalar == SCALAR_BFLOAT16 ? "SK_HOST_BFLOAT16("
                                             : "";
}

/* The arguments from `first` on are for the entry's parameters. Where one may be an array, the call
 * goes in a block that releases the copy. */
static void wrap_arguments(Rewriter *r, int at, const Entry *entry, const Arguments *arguments,
                           int first)
{
    const Token *name = token_at(r, at);
    int count = arguments->count - first, wanted = entry->parameters.count;
    if (count != wanted) {
        report_error(r->diagnostics, name->location, "'%s' takes %d argument%s, but is given %d",
                     name->text, wanted + first, wanted + first == 1 ? "" : "s", count + first);
        report_note(r->diagnostics, entry->location, "'%s' is declared here", entry->name);
        return;
    }
    const char *slots = "";
    for (int i = 0; i < count; i++) {
        const Parameter *parameter = &entry->parameters.items[i];
        int before = arguments->marks[first + i], after = arguments->marks[first + i + 1];
        const char *opening = wrapping(r, parameter, before, after);
        if (!*opening)
            continue;
        insert_after(r, before, "%s", opening);
        insert_before(r, after, ")");
        if (parameter->kind == PARAMETER_GATHER)
            slots = arena_format(r->arena, "%ssk_stream *sk_table_%d SK_HOST_SCOPED = 0; ", slots,
                                 before);
    }
    if (*slots) {
        insert_before(r, at, "__extension__({ %s", slots);
        insert_after(r, arguments->marks[arguments->count], "; })");
    }
}

/* The entry that the tokens from `at` on name, which for a template is one of its instances. */
static InstanceUse name_at(const Rewriter *r, int at)
{
    const InstanceUse *use = map_get(&r->unit->host->instance_uses, token_at(r, at));
    return use ? *use : (InstanceUse){token_at(r, at)->text, 1};
}

/* The callee that argument `i` names, if it is a lone name. */
static Callee *named_callee(const Rewriter *r, const Arguments *arguments, int i)
{
    int at = arguments->marks[i] + 1;
    return at + 1 == arguments->marks[i + 1] ? map_get(&r->callees, token_at(r, at)->text) : NULL;
}

static void rewrite_scan(Rewriter *r, int at, const Arguments *arguments)
{
    InstanceUse use = name_at(r, at + 2);
    Callee *callee = map_get(&r->callees, use.entry);
    int first = 1; /* template arguments have commas of their own */
    while (first < arguments->count && arguments->marks[first] < at + 2 + use.token_count)
        first++;
    if (!callee || callee->scan < 0 || arguments->marks[first] != at + 2 + use.token_count) {
        report_error(r->diagnostics, token_at(r, at + 2)->location,
                     "the first argument of 'streamScan' must name a reduce function");
        return;
    }
    callee->is_scanned = true;
    replace_token(r, at, "sk_scan_with_%s", use.entry);
    erase_tokens(r, at + 2, arguments->marks[first] + 1);
    wrap_arguments(r, at, entry_at(r, callee->scan), arguments, first);
}

static const char *descriptor(const Rewriter *r, int index)
{
    if (entry_at(r, index)->kind == ENTRY_OTHER_FILE)
        return arena_format(r->arena, "sk_shared_entry_%s", entry_at(r, index)->name);
    return arena_format(r->arena, "&sk_entry_%d", index);
}

static int result_count(const Entry *entry)
{
    int count = 0;
    LIST_EACH (parameter, entry->parameters)
        count += parameter->kind == PARAMETER_RESULT;
    return count;
}

static const char *serial_operator(const Rewriter *r, const Arguments *arguments)
{
    static const char *const built_in[][2] = {
        {"STREAM_GATHER_FETCH", "SK_HOST_KEEP, 0"},
        {"STREAM_GATHER_INC", "SK_HOST_INCREMENT, 0"},
        {"STREAM_SCATTER_ASSIGN", "SK_HOST_ASSIGN, 0"},
        {"STREAM_SCATTER_ADD", "SK_HOST_ADD, 0"},
        {"STREAM_SCATTER_MUL", "SK_HOST_MULTIPLY, 0"},
    };
    for (int i = 0; i < COUNT_OF(built_in); i++)
        if (is_at(r, arguments->marks[3] + 1, built_in[i][0]))
            return built_in[i][1];
    Callee *callee = named_callee(r, arguments, 3);
    const Entry *entry = callee && callee->call >= 0 ? entry_at(r, callee->call) : NULL;
    if (!entry || entry->parameters.count != 2 || result_count(entry) != 1)
        return NULL;
    callee->is_called = true;
    return arena_format(r->arena, "SK_HOST_REDUCTION, %s", descriptor(r, callee->call));
}

static void rewrite_serial(Rewriter *r, int at, const Arguments *arguments)
{
    const char *operation = arguments->count == 4 ? serial_operator(r, arguments) : NULL;
    if (!operation) {
        report_error(r->diagnostics, token_at(r, at)->location,
                     "'%s' takes three streams and a reduce function of two parameters",
                     token_at(r, at)->text);
        return;
    }
    replace_token(r, at, is_at(r, at, "streamGatherOp") ? "sk_host_gather" : "sk_host_scatter");
    replace_token(r, arguments->marks[3] + 1, "%s", operation);
}

/* Whether a name that is not being called is an entry, taken as a function pointer. */
static bool is_function_pointer(const Rewriter *r, int at, const Entry *entry)
{
    return !map_get(&r->variables, token_at(r, at)->text) && entry->location.file &&
           !entry->location.file->is_library &&
           is_among_at(r, at - 1, " & = == != ( ) , { ? : return ") &&
           is_among_at(r, at + 1, " ) , ; } : ");
}

void rewrite_call(Rewriter *r, int at)
{
    const Token *name = token_at(r, at);
    InstanceUse use = name_at(r, at);
    Callee *callee = map_get(&r->callees, use.entry);
    if ((!callee && strncmp(name->text, "stream", strlen("stream")) != 0) ||
        map_get(&r->unit->host->declared, name->text))
        return;
    Arguments arguments;
    bool is_call = split_arguments(r, at + use.token_count, &arguments);
    if (callee && callee->call >= 0) {
        const Entry *entry = entry_at(r, callee->call);
        if (entry->location.file && entry->location.file->is_library && names_local_function(r, at))
            return;
        if (!is_call && use.token_count == 1 && !is_function_pointer(r, at, entry))
            return;
        callee->is_called = true;
        replace_token(r, at, "sk_run_entry_%s", use.entry);
        erase_tokens(r, at + 1, at + use.token_count);
        if (is_call)
            wrap_arguments(r, at, entry, &arguments, 0);
    } else if (is_call && token_is(name, "streamScan")) {
        rewrite_scan(r, at, &arguments);
    } else if (is_call && token_is_among(name, " streamGatherOp streamScatterOp ")) {
        rewrite_serial(r, at, &arguments);
    }
}

static bool is_by_value(const Parameter *parameter)
{
    return parameter->kind == PARAMETER_RESULT ||
           (parameter->kind == PARAMETER_CONSTANT && parameter->type->kind == DATA_NUMBER);
}

static const char *parameter_type(const Rewriter *r, const Parameter *parameter)
{
    if (parameter->kind == PARAMETER_RESULT)
        return "sk_host_place ";
    if (parameter->kind != PARAMETER_CONSTANT)
        return "sk_stream *";
    if (!is_by_value(parameter))
        return "const void *";
    static const char *const scalars[] = {"bool",     "int8_t",        "uint8_t",    "int16_t",
                                          "uint16_t", "int32_t",       "uint32_t",   "int64_t",
                                          "uint64_t", "float",         "double",     "sk_half",
                                          "sk_fixed", "sk_shortfixed", "sk_bfloat16"};
    const DataType *type = parameter->type;
    return type->count == 1 ? arena_format(r->arena, "%s ", scalars[type->scalar])
                            : arena_format(r->arena, "sk_%s ", type->name);
}

static void print_function(Text *out, const Rewriter *r, const char *prefix, int index,
                           const char *to_stream)
{
    const Entry *entry = entry_at(r, index);
    int count = entry->parameters.count;
    text_format(out, "SK_INLINE sk_status %s%s(%s", prefix, entry->name, count ? "" : "void");
    for (int i = 0; i < count; i++)
        text_format(out, "%s%ssk_%d", i ? ", " : "", parameter_type(r, &entry->parameters.items[i]),
                    i);
    text_format(out, ")\n{\n    void *sk_arguments[] = {%s", count ? "" : "0");
    for (int i = 0; i < count; i++) {
        const Parameter *parameter = &entry->parameters.items[i];
        const char *form = parameter->kind == PARAMETER_CONSTANT ? "(void *)" : "";
        text_format(out, "%s%ssk_%d", i ? ", " : "", is_by_value(parameter) ? "&" : form, i);
    }
    if (result_count(entry))
        text_format(out, "};\n    return sk_host_invoke(%s, %s, ", descriptor(r, index), to_stream);
    else
        text_format(out, "};\n    return sk_invoke(%s, ", descriptor(r, index));
    text_put(out, "sk_arguments);\n}\n\n");
}

/* A prototype does not say whether the other file can reduce to a stream, so that symbol is weak.
 */
static const char *declare_other_file(Text *out, const Rewriter *r, const Entry *entry)
{
    const char *to_stream = arena_format(r->arena, "sk_shared_entry_%s_to_stream", entry->name);
    text_format(out, "extern const sk_entry *const sk_shared_entry_%s;\n", entry->name);
    if (result_count(entry))
        text_format(out, "extern const sk_entry *const %s __attribute__((__weak__));\n", to_stream);
    return arena_format(r->arena, "&%s ? %s : 0", to_stream, to_stream);
}

void print_callees(Text *out, const Rewriter *r)
{
    for (int i = 0; i < r->module->entries.count; i++) {
        const Entry *entry = entry_at(r, i);
        const Callee *callee = map_get(&r->callees, interned(r, entry->name));
        if (callee->scan == i && callee->is_scanned)
            print_function(out, r, "sk_scan_with_", i, "0");
        if (callee->call != i || !callee->is_called)
            continue;
        const char *to_stream = callee->to_stream < 0 ? "0" : descriptor(r, callee->to_stream);
        if (entry->kind == ENTRY_OTHER_FILE)
            to_stream = declare_other_file(out, r, entry);
        print_function(out, r, "sk_run_entry_", i, to_stream);
    }
}
