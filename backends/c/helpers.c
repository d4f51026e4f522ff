/* Fills templates (see Instance), and defines each helper function that one names. The helpers here
 * give scalars the results that C leaves undefined or OpenCL leaves to the device. */
#include "backends/c/printer.h"

#include <ctype.h>
#include <string.h>

static const Helper HELPERS[] = {
    {"div", IN_SCALAR, OF_ANY, 0, "$A", "$A a, $A b",
     "return b == 0 ? 0 : ($S)b == -1 ? -a : ($A)(($S)a / ($S)b);"},
    {"rem", IN_SCALAR, OF_ANY, 0, "$A", "$A a, $A b",
     "return b == 0 || ($S)b == -1 ? 0 : ($A)(($S)a % ($S)b);"},
    {"udiv", IN_SCALAR, OF_ANY, 0, "$A", "$A a, $A b", "return b == 0 ? 0 : a / b;"},
    {"urem", IN_SCALAR, OF_ANY, 0, "$A", "$A a, $A b", "return b == 0 ? 0 : a % b;"},
    {"abs", IN_SCALAR, OF_INTEGER, 0, "$A", "$A a", "return ($S)a < 0 ? -a : a;"},
    {"min", IN_C, OF_INTEGER, 0, "$A", "$A a, $A b", "return ($S)a < ($S)b ? ($S)a : ($S)b;"},
    {"max", IN_C, OF_INTEGER, 0, "$A", "$A a, $A b", "return ($S)a > ($S)b ? ($S)a : ($S)b;"},
    {"umin", IN_C, OF_ANY, 0, "$A", "$A a, $A b", "return a < b ? a : b;"},
    {"umax", IN_C, OF_ANY, 0, "$A", "$A a, $A b", "return a > b ? a : b;"},
    {"min", IN_C, OF_FLOAT, 0, "$A", "$A a, $A b",
     "return a < b || b != b || (a == b && __builtin_signbit(a)) ? a : b;"},
    {"max", IN_C, OF_FLOAT, 0, "$A", "$A a, $A b",
     "return a > b || b != b || (a == b && __builtin_signbit(b)) ? a : b;"},
    {"min", IN_OPENCL, OF_FLOAT, 0, "$A", "$A a, $A b",
     "#ifdef __NV_CL_C_VERSION /* There it is exact for zeros too. */\nreturn fmin(a, b);\n#else\n"
     "return a == b ? as_$A(as_$U(a) | as_$U(b)) : a < b || b != b ? a : b;\n#endif"},
    {"max", IN_OPENCL, OF_FLOAT, 0, "$A", "$A a, $A b",
     "#ifdef __NV_CL_C_VERSION /* There it is exact for zeros too. */\nreturn fmax(a, b);\n#else\n"
     "return a == b ? as_$A(as_$U(a) & as_$U(b)) : a > b || b != b ? a : b;\n#endif"},
    {"mulhi", IN_C, OF_I32, 0, "$A", "$A a, $A b", "return ($A)((int64_t)($S)a * ($S)b >> 32);"},
    {"umulhi", IN_C, OF_I32, 0, "$A", "$A a, $A b", "return ($A)((uint64_t)a * b >> 32);"},
    {"mulhi", IN_C, OF_I64, 0, "$A", "$A a, $A b", "return ($A)((__int128_t)($S)a * ($S)b >> 64);"},
    {"umulhi", IN_C, OF_I64, 0, "$A", "$A a, $A b", "return ($A)((__uint128_t)a * b >> 64);"},
    {"clz", IN_C, OF_ANY, 0, "$I", "$A a", "return a ? __builtin_clzll(a) - (64 - $B) : $B;"},

    {"ftoi", IN_OPENCL, OF_ANY, 0, "$T", "$A a", "return a == a ? convert_$R_sat(a) : 0;"},
    {"ftou", IN_OPENCL, OF_ANY, 0, "$T", "$A a", "return a == a ? convert_$T_sat(a) : 0;"},
    {"ftoi", IN_C, OF_ANY, 0, "$T", "$A a",
     "if (__builtin_fabs$f(a) < 0x1p$W$f / 2)\n    return ($R)a;\n"
     "return a > 0 ? INT$W_MAX : a < 0 ? INT$W_MIN : 0;"},
    {"ftou", IN_C, OF_ANY, 0, "$T", "$A a",
     "return a >= 0x1p$W$f ? UINT$W_MAX : a > 0 ? ($T)a : 0;"},
    {"nearest", IN_OPENCL, OF_ANY, 0, "$T", "$A a",
     "$A r = rint(a);\nreturn @@ftoi(r - a == 0.5f ? r - 1 : r);"},
    {"nearest", IN_C, OF_ANY, 0, "$T", "$A a",
     "$A r = __builtin_rint$f(a);\nreturn @@ftoi(r - a == 0.5$f ? r - 1 : r);"},
    {"bitcast", IN_C, OF_ANY, 0, "$T", "$A a",
     "$T r;\n__builtin_memcpy(&r, &a, sizeof r);\nreturn r;"},
    {"from_half", IN_OPENCL, OF_ANY, 0, "$T", "$A a",
     "ushort bits = a;\nreturn vload_half(0, (const half *)&bits);"},
    {"to_half", IN_OPENCL, OF_ANY, 0, "$T", "$A a",
     "ushort bits;\nvstore_half_rte(a, 0, (half *)&bits);\nreturn bits;"},
    {"from_half", IN_C, OF_ANY, 0, "$T", "$A a",
     "uint32_t size = a & 0x7fff;\n"
     "float r = size < 0x400    ? (float)size * 0x1p-24f\n"
     "          : size < 0x7c00 ? @@bitcast((size << 13) + 0x38000000)\n"
     "                          : @@bitcast(size << 13 | 0x7f800000);\n"
     "return a & 0x8000 ? -r : r;"},
    {"to_half", IN_C, OF_ANY, 0, "$T", "$A a",
     "uint32_t sign = @@bitcast(a) >> 16 & 0x8000, size = @@bitcast(a) & 0x7fffffff;\n"
     "if (size >= 0x47800000)\n    return sign | (size > 0x7f800000 ? 0x7e00 : 0x7c00);\n"
     "if (size < 0x38800000) /* Adding a half rounds to a multiple of 2^-24. */\n"
     "    return sign | (@@bitcast(__builtin_fabsf(a) + 0.5f) - 0x3f000000);\n"
     "return sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;"},
    {0},
};

static int bytes_of(IrType type)
{
    return type == IR_I64 || type == IR_F64 ? 8 : 4;
}

static const char *helper_name(Printer *p, const char *stem, Instance instance)
{
    static const char *const TYPES[] = {"bool", "i32", "i64", "f32", "f64"};
    const char *name = arena_format(p->arena, "sk_%s_%s", stem, TYPES[instance.from]);
    if (instance.to != instance.from)
        name = arena_format(p->arena, "%s_%s", name, TYPES[instance.to]);
    return instance.lanes ? arena_format(p->arena, "%sx%d", name, instance.lanes) : name;
}

static int vector_bytes(Instance instance)
{
    int from = bytes_of(instance.from), to = bytes_of(instance.to);
    return instance.lanes * (from > to ? from : to);
}

static const char *qualifiers(const Printer *p, Instance instance)
{
    if (where_of(p, instance.lanes) != IN_X86)
        return instance.lanes ? "SK_HELPER" : "static inline";
    return vector_bytes(instance) == 64 ? "SK_HELPER SK_AVX512" : "SK_HELPER SK_AVX2";
}

/* The extension without which an OpenCL device could not compile the helper, or NULL. */
static const char *extension_needed(const Printer *p, const Helper *helper, Instance instance)
{
    if (p->dialect->where != IN_OPENCL)
        return NULL;
    if (!strstr(helper->body, "atom_"))
        return instance.from == IR_F64 ? "cl_khr_fp64" : NULL;
    return instance.from == IR_F64 ? "cl_khr_fp64) && defined(cl_khr_int64_base_atomics"
                                   : "cl_khr_int64_base_atomics";
}

const char *define_helper(Printer *p, const Helper *helper, Instance instance)
{
    Definitions *definitions = instance.lanes ? p->lane_definitions : p->definitions;
    const char *name = helper_name(p, helper->name, instance);
    if (!is_new_definition(definitions, name))
        return name;
    /* Filling these defines what they use, which must come first. */
    const char *result = fill(p, helper->result, instance);
    const char *parameters = fill(p, helper->parameters, instance);
    const char *body = fill(p, helper->body, instance);
    const char *extension = extension_needed(p, helper, instance);

    Text *out = &definitions->text;
    if (extension)
        text_format(out, "#if defined(%s)\n", extension);
    text_format(out, "%s %s %s(%s)\n{\n", qualifiers(p, instance), result, name, parameters);
    while (*body) {
        int length = (int)strcspn(body, "\n");
        text_format(out, "%s%.*s\n", *body == '#' ? "" : "    ", length, body);
        body += length + (body[length] != '\0');
    }
    text_put(out, extension ? "}\n#endif\n\n" : "}\n\n");
    return name;
}

static const char *call_helper(Printer *p, const char *name, size_t length, Instance instance)
{
    for (const Helper *helper = instance.lanes ? LANE_HELPERS : HELPERS; helper->name; helper++)
        if (!strncmp(helper->name, name, length) && !helper->name[length] &&
            (helper->where & where_of(p, instance.lanes)) &&
            (helper->types & (1 << instance.from)) &&
            (!(helper->types & TO_I32) || instance.to == IR_I32) &&
            (!helper->bytes || (helper->bytes & vector_bytes(instance))))
            return define_helper(p, helper, instance);
    internal_error("the C printer has no helper %.*s", (int)length, name);
}

/* `text` follows an @. Returns what follows the helper's name. */
static const char *fill_helper(Printer *p, Text *out, const char *text, Instance instance)
{
    if (*text == '?')
        instance.from = IR_BOOL;
    if (*text != '@')
        instance.to = instance.from;
    text += !isalpha((unsigned char)*text);
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    typedef const char *Known[2][IR_F64 + 1][IR_F64 + 1];
    Known *known = map_get(&p->helpers, text);
    if (!known)
        map_set(p->arena, &p->helpers, text, known = NEW(p->arena, Known));
    const char **name = &(*known)[instance.lanes > 0][instance.from][instance.to];
    if (!*name)
        *name = call_helper(p, text, length, instance);
    text_put(out, *name);
    return text + length;
}

static const char *property(Printer *p, char letter, Instance instance)
{
    IrType from = instance.from;
    int lanes = instance.lanes;
    bool is_wide = bytes_of(from) == 8;
    switch (letter) {
    case 'A': return type_name(p, from, lanes);
    case 'T': return type_name(p, instance.to, lanes);
    case 'E': return type_name(p, from, 0);
    case 'X': return p->dialect->memory_types[memory_type_of(from)];
    case '$': return "$";
    case 'S': return signed_type_name(p, from, lanes);
    case 'C': return is_float(from) ? type_name(p, from, lanes) : signed_type_name(p, from, lanes);
    case 'R': return signed_type_name(p, instance.to, lanes);
    case 'U': return type_name(p, is_wide ? IR_I64 : IR_I32, lanes);
    case 'M': return type_name(p, IR_BOOL, lanes);
    case 'I': return type_name(p, IR_I32, lanes);
    case 'B': return is_wide ? "64" : "32";
    case 'W': return bytes_of(instance.to) == 8 ? "64" : "32";
    case 'N': return arena_format(p->arena, "%d", lanes);
    case 'f': return from == IR_F32 ? "f" : "";
    case 'p': return is_wide ? "pd" : "ps";
    case 'v': return arena_format(p->arena, "%d%c", lanes, is_wide ? 'd' : 's');
    default: internal_error("a template of the C printer has $%c", letter);
    }
}

/* Whether the two characters at `at` are a whole argument of a call. */
static bool is_argument(const char *template, const char *at)
{
    bool starts = at - template >= 1 && (at[-1] == '(' || (at - template >= 2 && at[-2] == ','));
    return starts && (at[2] == ')' || at[2] == ',');
}

const char *fill(Printer *p, const char *template, Instance instance)
{
    Text out = {0};
    for (const char *at = template; *at;) {
        size_t plain = strcspn(at, "$@");
        text_append(&out, at, plain);
        at += plain;
        if (*at == '@') {
            at = fill_helper(p, &out, at + 1, instance);
        } else if (*at && at[1] == 's') {
            text_put(&out, instance.signed_operands[at[2] - '0']);
            at += 3;
        } else if (*at && isdigit((unsigned char)at[1])) {
            const char *operand = instance.operands[at[1] - '0'];
            text_put(&out, is_argument(template, at) ? operand : grouped(p, operand));
            at += 2;
        } else if (*at) {
            text_put(&out, property(p, at[1], instance));
            at += 2;
        }
    }
    const char *filled = arena_string(p->arena, text_string(&out), out.length);
    text_free(&out);
    return filled;
}
