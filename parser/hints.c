/* What an unknown name was meant to be: a word of CUDA, OpenCL, GLSL or NumPy, a routine of the
 * library that is not included, or a misspelling. */
#include "parser/checker.h"
#include "stdlib/embedded.h"

#include <string.h>

enum { SUGGESTED_ERRORS = 20 };

typedef struct {
    const char *words; /* with a space before and after each */
    const char *meaning;
} Translation;

static const Translation SYNONYMS[] = {
    {" mix ", "lerp"},
    {" fract ", "frac"},
    {" mad fmad __fmaf_rn ", "fma"},
    {" inversesqrt inverseSqrt ", "rsqrt"},
    {" clip ", "clamp"},
    {" minimum ", "min"},
    {" maximum ", "max"},
    {" power ", "pow"},
    {" ln ", "log"},
    {" norm ", "length"},
    {" arcsin ", "asin"},
    {" arccos ", "acos"},
    {" arctan ", "atan"},
    {" arctan2 ", "atan2"},
    {" __saturatef ", "saturate"},
    {" __popc __popcll bitCount countbits __builtin_popcount ", "popcount"},
    {" __clz __clzll __builtin_clz ", "clz"},
    {" __mulhi __umulhi mul_hi ", "mulhi"},
    {" __float_as_int floatBitsToInt asint ", "as_int"},
    {" __float_as_uint floatBitsToUint asuint ", "as_uint"},
    {" __int_as_float __uint_as_float intBitsToFloat uintBitsToFloat asfloat ", "as_float"},
    {" __expf native_exp ", "fast_exp"},
    {" __logf native_log ", "fast_log"},
    {" __sinf native_sin ", "fast_sin"},
    {" __cosf native_cos ", "fast_cos"},
    {" __fdividef native_divide ", "fast_divide"},
    {" native_rsqrt ", "fast_rsqrt"},
    {" tex1D tex2D tex3D texture texture2D read_imagef ", "sample"},
    {" __half float16 ", "half"},
    {" __nv_bfloat16 __bf16 bf16 bfloat ", "bfloat16"},
    {" __nv_bfloat162 ", "bfloat16_2"},
    {" mat2 ", "float2x2"},
    {" mat3 ", "float3x3"},
    {" mat4 ", "float4x4"},
    {" det ", "determinant"},
    {" inv ", "inverse"},
    {" float32 ", "float"},
    {" float64 ", "double"},
};

static const Translation IDIOMS[] = {
    {" threadIdx blockIdx get_global_id get_local_id get_group_id gl_GlobalInvocationID "
     "gl_LocalInvocationID gl_FragCoord ",
     "'instance()' gives this element's position"},
    {" blockDim gridDim get_global_size get_local_size textureSize ",
     "'extent(s)' gives a stream's size, and 'instance()' this element's position"},
    {" atomicAdd atomicSub atomic_add atomic_sub atomic_inc atomicMin atomicMax atomic_min "
     "atomic_max atomicOr atomicAnd atomicXor atomic_or atomic_and atomic_xor ",
     "updates of a scatter, such as 'g[i] += v', are atomic"},
    {" __syncthreads barrier __shared__ __local ",
     "elements are independent, and the compiler chooses what they share"},
    {" where select ", "write 'condition ? a : b'"},
    {" mod ", "'x % y' has the sign of x, and 'x - y * floor(x / y)' that of y"},
};

/* A vector's type or constructor is one of these, then the rest of SK's name for it. */
static const Translation PREFIXES[] = {
    {"make_", ""},    {"convert_", ""},   {"vec", "float"}, {"ivec", "int"},
    {"uvec", "uint"}, {"dvec", "double"}, {"bvec", "bool"},
};

static const Translation EDGE_RULES[] = {
    {" reflect reflect101 reflect_101 reflected symmetric mirrored mirrored_repeat ", "mirror"},
    {" repeat periodic circular cyclic tile ", "wrap"},
    {" edge nearest replicate extend clamp_to_edge ", "clamp"},
    {" constant border black zeros ", "zero"},
};

static const char *translate(const Translation *table, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (token_is_among(&(Token){.text = name}, table[i].words))
            return table[i].meaning;
    return NULL;
}

const char *edge_rule_meant_by(const char *name)
{
    return translate(EDGE_RULES, COUNT_OF(EDGE_RULES), name);
}

static const char *synonym(Checker *c, const char *name)
{
    for (int i = 0; i < COUNT_OF(PREFIXES); i++) {
        size_t length = strlen(PREFIXES[i].words);
        if (strncmp(name, PREFIXES[i].words, length) != 0)
            continue;
        const char *type = arena_format(c->arena, "%s%s", PREFIXES[i].meaning, name + length);
        if (name[length] && predefined_type(c->types, type))
            return type;
    }
    return translate(SYNONYMS, COUNT_OF(SYNONYMS), name);
}

/* A header that declares the name itself wins over one that only includes it. */
static void index_header(Checker *c, const char *header)
{
    const Unit *unit = read_library_unit(c->names, &(Diagnostics){0}, header);
    LIST_EACH (declaration, unit->declarations) {
        const char *name =
            declaration->kind == DECLARATION_DEVICE ? routine_name(declaration) : NULL;
        if (name && (!declaration->is_included || !map_get(&c->library_headers, name)))
            map_set(c->arena, &c->library_headers, name, (void *)header);
        LIST_EACH (shared, declaration->names)
            map_set(c->arena, &c->library_headers, *shared, (void *)header);
    }
}

static const char *header_that_declares(Checker *c, const char *name)
{
    if (!c->library_headers.count)
        for (const char *const *file = library_file_names; *file; file++)
            if (!strchr(*file, '/'))
                index_header(c, *file);
    return map_get(&c->library_headers, name);
}

const char *suggestion_text(Checker *c, const Suggestion *suggestion)
{
    return suggestion->best ? arena_format(c->arena, "; did you mean '%s'?", suggestion->best) : "";
}

static void offer_names(Checker *c, Suggestion *suggestion, Wanted wanted)
{
    LIST_EACH (symbol, c->context->visible)
        if (((*symbol)->kind == SYMBOL_TYPE) == (wanted != WANT_VALUE))
            suggestion_offer(suggestion, (*symbol)->name);
    LIST_EACH (name, c->file_names)
        if (strcmp(*name, suggestion->written) != 0)
            suggestion_offer(suggestion, *name);
    for (int i = 0; wanted == WANT_FUNCTION && builtin_at(i); i++)
        suggestion_offer(suggestion, builtin_at(i)->name);
    for (int i = 0; wanted != WANT_VALUE && i < SCALAR_KINDS * WIDTH_LIMIT; i++)
        suggestion_offer(suggestion, c->types->numbers[i / WIDTH_LIMIT][i % WIDTH_LIMIT].name);
}

/* The end of the message, which may be empty. */
static const char *hint_for(Checker *c, const char *name, Wanted wanted)
{
    const char *idiom = translate(IDIOMS, COUNT_OF(IDIOMS), name);
    if (idiom)
        return arena_format(c->arena, "; %s", idiom);
    Suggestion suggestion = {.written = name,
                             .best = wanted == WANT_VALUE ? NULL : synonym(c, name)};
    if (suggestion.best)
        return suggestion_text(c, &suggestion);
    const char *header = header_that_declares(c, name);
    if (header)
        return arena_format(c->arena, "; add '#include <%s>'", header);
    offer_names(c, &suggestion, wanted);
    return suggestion_text(c, &suggestion);
}

void report_unknown_name(Checker *c, Location at, const char *name, Wanted wanted)
{
    static const char *const FAULTS[] = {"use of undeclared identifier", "call to unknown function",
                                         "unknown type name"};
    if (c->is_too_deep)
        return;
    const char *hint =
        c->diagnostics->error_count < SUGGESTED_ERRORS ? hint_for(c, name, wanted) : "";
    report_error(c->diagnostics, at, "%s '%s'%s", FAULTS[wanted], name, hint);
    if (!*hint && wanted != WANT_TYPE && unit_host_mentions(c->unit, name))
        report_note(c->diagnostics, at, "device code cannot use the host's %s",
                    wanted == WANT_VALUE ? "variables; pass it as a parameter, or make it 'const'"
                                         : "functions; declare a helper with 'kernel'");
}
