/* The short names that host code gets. Each is supplied only if the code mentions it and does not
 * declare it, so a program may use any of them for something else. */
#include "backends/host/host_text_rewriter.h"

static const char *const short_types[][2] = {
    {"uchar", "unsigned char"},      {"ushort", "unsigned short"}, {"uint", "unsigned int"},
    {"ulong", "unsigned long"},      {"half", "sk_half"},          {"fixed", "sk_fixed"},
    {"shortfixed", "sk_shortfixed"},
};

static const char *const short_functions[][2] = {
    {"streamRead", "sk_stream_read"}, {"streamWrite", "sk_stream_write"},
    {"streamCopy", "sk_stream_copy"}, {"streamSwap", "sk_stream_swap"},
    {"streamSize", "sk_stream_size"}, {"streamSort", "SK_HOST_SORT"},
    {"streamPrint", "SK_HOST_PRINT"}, {"brmalloc", "sk_host_malloc"},
    {"brcalloc", "sk_host_calloc"},   {"brrealloc", "sk_host_realloc"},
    {"brfree", "sk_host_free"},
};

/* Names in the C library that older programs take for their own variables and functions. */
static const char *const library_names[] = {
    "y0",     "y1",    "yn",    "j0",        "j1",     "jn",     "gamma",    "index",   "rindex",
    "random", "round", "trunc", "log2",      "exp2",   "fmin",   "fmax",     "getline", "select",
    "nan",    "div",   "drem",  "remainder", "remove", "finite", "basename", "bsearch",
};

bool is_supplied_function(const Token *token)
{
    for (int i = 0; i < COUNT_OF(short_functions); i++)
        if (token_is(token, short_functions[i][0]))
            return true;
    return token_is_among(
        token, " streamScan streamGatherOp streamScatterOp printf fprintf sprintf snprintf scanf "
               "fscanf sscanf puts fputs putchar getchar fputc fgetc fgets fopen fclose fflush "
               "fread fwrite fseek ftell perror malloc calloc realloc free exit abort assert atoi "
               "atol atof strtol strtod rand srand qsort getenv system abs labs memcpy memmove "
               "memset memcmp strlen strcmp strncmp strcpy strncpy strcat strchr strrchr strstr "
               "strdup strtok sqrt fabs floor ceil fmod pow exp log log10 sin cos tan asin acos "
               "atan atan2 sqrtf fabsf floorf ceilf fmodf powf expf logf sinf cosf tanf ");
}

static bool has(const Rewriter *r, const Map *map, const char *name)
{
    return map_get(map, intern(r->unit->host->names, name, strlen(name)));
}

static bool is_taken(const Rewriter *r, const char *name)
{
    return has(r, &r->unit->host->declared, name) || has(r, &r->unit->host->macros, name);
}

static bool is_wanted(const Rewriter *r, const char *name)
{
    return has(r, &r->unit->host->mentioned, name) && !is_taken(r, name);
}

static void print_brook_headers(Text *out, const Rewriter *r)
{
    for (int i = 0; i < COUNT_OF(library_names); i++)
        if (has(r, &r->unit->host->declared, library_names[i]))
            text_format(out, "#define %s sk_hidden_%s\n", library_names[i], library_names[i]);
    text_put(out,
             "#ifdef __clang__\n#pragma clang diagnostic ignored "
             "\"-Wincompatible-library-redeclaration\"\n"
             "#else\n#pragma GCC diagnostic ignored \"-Wbuiltin-declaration-mismatch\"\n#endif\n");
    /* Both were good C++ in Brook's day. */
    if (r->is_cpp)
        text_put(out, "#pragma GCC diagnostic ignored \"-Wnarrowing\"\n"
                      "#pragma GCC diagnostic ignored \"-Wregister\"\n");
    text_put(out, "#include <assert.h>\n#include <math.h>\n#include <stdio.h>\n"
                  "#include <stdlib.h>\n#include <string.h>\n");
    for (int i = 0; i < COUNT_OF(library_names); i++)
        if (has(r, &r->unit->host->declared, library_names[i]))
            text_format(out, "#undef %s\n", library_names[i]);
    /* A program that defines these does not expect a header to have done so. */
    static const char *const macros[] = {"M_PI", "M_E",  "M_SQRT2", "INFINITY",
                                         "NAN",  "HUGE", "assert"};
    for (int i = 0; i < COUNT_OF(macros); i++)
        if (is_taken(r, macros[i]) && !has(r, &r->unit->host->tested_macros, macros[i]))
            text_format(out, "#undef %s\n", macros[i]);
}

static void print_entry_list(Text *out, const Rewriter *r)
{
    text_put(out, "static const sk_entry *const sk_host_entries[] SK_HOST_UNUSED = {");
    for (int i = 0; i < r->module->entries.count; i++)
        if (r->module->entries.items[i]->kind != ENTRY_OTHER_FILE)
            text_format(out, "&sk_entry_%d, ", i);
    text_put(out, "0};\n");
}

/* Macros rather than typedefs, so that `struct float4` works too. */
static void print_vector_names(Text *out, const Rewriter *r)
{
    static const char *const scalars[] = {"bool",   "char", "uchar", "short",     "ushort",
                                          "int",    "uint", "long",  "ulong",     "float",
                                          "double", "half", "fixed", "shortfixed"};
    for (int i = 0; i < COUNT_OF(scalars); i++)
        for (int width = 2; width <= 4; width++) {
            const char *name = arena_format(r->arena, "%s%d", scalars[i], width);
            if (is_wanted(r, name))
                text_format(out, "#define %s sk_%s\n", name, name);
        }
}

/* Shared declarations and conditions must mean to the host what they meant to the device. */
static void print_predefined_macros(Text *out, const Rewriter *r)
{
    bool needs_limits = false;
    for (const char *line = r->unit->host->predefined; *line; line = strchr(line, '\n') + 1) {
        const char *name = arena_string(r->arena, line, strcspn(line, " "));
        if (name[0] == '_' || is_taken(r, name) ||
            !(is_wanted(r, name) || has(r, &r->unit->host->tested_macros, name)))
            continue;
        if (name[0] == 'M' || !strchr(name, '_'))
            print_default_macro(out, arena_string(r->arena, line, strcspn(line, "\n")));
        else
            needs_limits = true;
    }
    if (needs_limits)
        text_put(out, "#include <float.h>\n#include <limits.h>\n");
}

/* Only those that device code uses, since a header that skc does not read may have its own. */
static void print_matrix_names(Text *out, const Rewriter *r)
{
    HostText *host = r->unit->host;
    for (int i = 0; i < 2 * 3 * 3; i++) {
        const char *scalar = i < 9 ? "float" : "double";
        int rows = 2 + i / 3 % 3, columns = 2 + i % 3;
        const char *name = arena_format(r->arena, "%s%dx%d", scalar, rows, columns);
        name = intern(host->names, name, strlen(name));
        if (!map_get(&host->device_mentions, name) || is_taken(r, name))
            continue;
        text_format(out, "typedef struct { sk_%s%d row0", scalar, columns);
        for (int row = 1; row < rows; row++)
            text_format(out, ", row%d", row);
        text_format(out, "; } %s;\n#define %s(...) ((%s){__VA_ARGS__})\n", name, name, name);
    }
}

/* Headers that skc does not read, such as OpenBLAS's, have a `bfloat16` of their own. So only a
 * file whose streams or device code use this one gets it. */
static void print_bfloat16_names(Text *out, const Rewriter *r)
{
    static const char *const names[] = {"bfloat16", "bfloat16_2", "bfloat16_3", "bfloat16_4"};
    bool is_used = r->has_bfloat16_stream;
    for (int i = 0; i < COUNT_OF(names); i++)
        is_used |= has(r, &r->unit->host->device_mentions, names[i]) && !is_taken(r, names[i]);
    for (int i = 0; i < COUNT_OF(names) && is_used; i++)
        if (is_wanted(r, names[i]))
            text_format(out, "typedef sk_%s %s;\n", names[i], names[i]);
}

void print_short_names(Text *out, const Rewriter *r)
{
    if (r->unit->is_brook)
        print_brook_headers(out, r);
    text_put(out, "#define SK_HAS_SHORT_NAMES\n");
    print_predefined_macros(out, r);
    print_vector_names(out, r);
    print_matrix_names(out, r);
    print_bfloat16_names(out, r);
    for (int i = 0; i < COUNT_OF(short_types); i++)
        if (is_wanted(r, short_types[i][0]))
            text_format(out, "typedef %s %s;\n", short_types[i][1], short_types[i][0]);
    for (int i = 0; i < COUNT_OF(short_functions); i++)
        if (is_wanted(r, short_functions[i][0]))
            text_format(out, "#define %s %s\n", short_functions[i][0], short_functions[i][1]);
    if (is_wanted(r, "streamPrint"))
        print_entry_list(out, r);
    static const char *const booleans[] = {"bool", "true", "false"};
    for (int i = 0; i < COUNT_OF(booleans); i++)
        if (is_taken(r, booleans[i]))
            text_format(out, "#undef %s\n", booleans[i]);
}
