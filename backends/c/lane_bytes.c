/* The ops of lane_opcodes.def that read a vector as narrow integers or as blocks. */
#include "backends/c/printer.h"

#include <inttypes.h>
#include <string.h>

/* An instruction for each width, from 8 bits up; else C, on `x` and `y` of that width. */
typedef struct {
    Opcode code;
    const char *x86[3], *neon, *c;
} PackedForm;

#define NEON(instruction) instruction " %0.#, %1.#, %2.#"
#define NEON_PACK(instruction) instruction " %0.<, %1.#\\n\\t" instruction "2 %0.>, %2.#"

static const PackedForm FORMS[] = {
    {OP_PACKED_ADD, .c = "x + y"},
    {OP_PACKED_SUB, .c = "x - y"},
    {OP_PACKED_MUL, .c = "x * y"},
    {OP_PACKED_SHL, .c = "x << b"},
    {OP_PACKED_SHR, .c = "(signed_lanes)x >> b"},
    {OP_PACKED_USHR, .c = "x >> b"},
    {OP_PACKED_EQ, .c = "x == y"},
    {OP_PACKED_LT, .c = "(signed_lanes)x < (signed_lanes)y"},
    {OP_PACKED_UMULHI,
     {NULL, "vpmulhuw"},
     "umull %0.4s, %1.4h, %2.4h\\n\\tumull2 v31.4s, %1.8h, %2.8h\\n\\tuzp2 %0.8h, %0.8h, v31.8h",
     NULL},
    {OP_PACKED_MIN, {"vpminsb", "vpminsw"}, NEON("smin"), NULL},
    {OP_PACKED_MAX, {"vpmaxsb", "vpmaxsw"}, NEON("smax"), NULL},
    {OP_PACKED_UMIN, {"vpminub", "vpminuw"}, NEON("umin"), NULL},
    {OP_PACKED_UMAX, {"vpmaxub", "vpmaxuw"}, NEON("umax"), NULL},
    {OP_PACKED_ABS, {"vpabsb", "vpabsw"}, "abs %0.#, %1.#", NULL},
    {OP_SATURATED_ADD, {"vpaddsb", "vpaddsw"}, NEON("sqadd"), NULL},
    {OP_SATURATED_SUB, {"vpsubsb", "vpsubsw"}, NEON("sqsub"), NULL},
    {OP_SATURATED_UADD, {"vpaddusb", "vpaddusw"}, NEON("uqadd"), NULL},
    {OP_SATURATED_USUB, {"vpsubusb", "vpsubusw"}, NEON("uqsub"), NULL},
    {OP_AVERAGE, {"vpavgb", "vpavgw"}, NEON("urhadd"), NULL},
    {OP_PAIRED_PRODUCTS, {"vpmaddubsw", "vpmaddwd"}, NULL, NULL},
    {OP_ZIP_LOW, {"vpunpcklbw", "vpunpcklwd", "vpunpckldq"}, NEON("zip1"), NULL},
    {OP_ZIP_HIGH, {"vpunpckhbw", "vpunpckhwd", "vpunpckhdq"}, NEON("zip2"), NULL},
    {OP_PACK, {NULL, "vpacksswb", "vpackssdw"}, NEON_PACK("sqxtn"), NULL},
    {OP_UPACK, {NULL, "vpackuswb", "vpackusdw"}, NEON_PACK("sqxtun"), NULL},
    {OP_SHUFFLE_BYTES, {"vpshufb"}, "tbl %0.16b, {%1.16b}, %2.16b", NULL},
};

static const PackedForm *packed_form(Opcode code)
{
    for (int i = 0; i < COUNT_OF(FORMS); i++)
        if (FORMS[i].code == code)
            return &FORMS[i];
    return NULL;
}

/* # is the arrangement of the op's width; < and > are the half and whole of the next narrower. */
static const char *neon_text(Printer *p, const char *template, int width)
{
    static const char *const WHOLE[] = {"16b", "8h", "4s"}, *const HALF[] = {"8b", "4h"};
    const char *text = "";
    for (const char *c = template; *c; c++) {
        const char *name = *c == '#'                ? WHOLE[width]
                           : *c == '<' && width > 0 ? HALF[width - 1]
                           : *c == '>' && width > 0 ? WHOLE[width - 1]
                                                    : NULL;
        text = name ? arena_format(p->arena, "%s%s", text, name)
                    : arena_format(p->arena, "%s%c", text, *c);
    }
    return text;
}

static bool is_shift(const Op *op)
{
    return op->code == OP_PACKED_SHL || op->code == OP_PACKED_SHR || op->code == OP_PACKED_USHR;
}

static const char *packed_body(Printer *p, const Op *op, const PackedForm *form)
{
    int bits = op->as.number, width = bits / 16;
    bool is_binary = op->operand_count == 2;
    if (form->c)
        return arena_format(p->arena,
                            "typedef uint%d_t lanes __attribute__((vector_size(sizeof a)));\n"
                            "typedef int%d_t signed_lanes __attribute__((vector_size(sizeof a), "
                            "unused));\nlanes x = (lanes)a%s;\nreturn ($A)(%s);",
                            bits, bits, is_shift(op) ? "" : ", y = (lanes)b", form->c);
    if (p->architecture == IN_X86)
        return arena_format(
            p->arena, "$A r;\n__asm__(\"%s %s%%1, %%0\" : \"=v\"(r) : \"v\"(a)%s);\nreturn r;",
            form->x86[width], is_binary ? "%2, " : "", is_binary ? ", \"v\"(b)" : "");
    return arena_format(p->arena, "$A r;\n__asm__(\"%s\" : \"=%sw\"(r) : \"w\"(a)%s%s);\nreturn r;",
                        neon_text(p, form->neon, width), strchr(form->neon, '\\') ? "&" : "",
                        is_binary ? ", \"w\"(b)" : "",
                        strstr(form->neon, "v31") ? " : \"v31\"" : "");
}

static Instance instance_of(const Value *vector)
{
    return (Instance){.from = IR_I32, .to = IR_I32, .lanes = vector->lanes};
}

static const char *constant_bytes(Printer *p, const Op *op)
{
    const uint8_t *bytes = op->as.data;
    const char *text = "";
    for (int lane = 0; lane < op->results[0]->lanes; lane++, bytes += 4) {
        uint32_t word = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
        text = arena_format(p->arena, "%s%s0x%" PRIx32, text, lane ? ", " : "", word);
    }
    return arena_format(p->arena, "(%s){%s}", type_of(p, op->results[0]), text);
}

const char *packed_expression(Printer *p, const Op *op)
{
    if (op->code == OP_BYTES)
        return constant_bytes(p, op);
    const PackedForm *form = packed_form(op->code);
    if (!form && op->code != OP_BLEND_BYTES)
        return NULL;
    Instance instance = instance_of(op->results[0]);
    for (int i = 0; i < op->operand_count; i++)
        instance.operands[i] =
            lane_spelling(p, op->operands[i], i && is_shift(op) ? 0 : instance.lanes);
    if (!form)
        return fill(p, "@blend_bytes($0, $1, $2)", instance);
    bool is_binary = op->operand_count == 2;
    Helper helper = {.name = arena_format(p->arena, "%s%d", OPCODES[op->code].text, op->as.number),
                     .result = "$A",
                     .parameters = is_shift(op) ? "$A a, uint16_t b"
                                   : is_binary  ? "$A a, $A b"
                                                : "$A a",
                     .body = packed_body(p, op, form)};
    const char *name = define_helper(p, &helper, instance);
    return arena_format(p->arena, "%s%s", name, fill(p, is_binary ? "($0, $1)" : "($0)", instance));
}

#define BLOCK_TYPE "typedef uint32_t block __attribute__((vector_size(16))) SK_ANYWHERE;\n"

/* Clang takes a choice of register or memory as an order to spill. */
static const char *either_way(Printer *p, const char *before, const char *after)
{
    return arena_format(p->arena, "#ifdef __clang__\n%s%s\n#else\n%sm%s\n#endif\n", before, after,
                        before, after);
}

static const char *load_blocks_body(Printer *p, int blocks, int size, bool is_repeated)
{
    if (size < 16)
        return arena_format(p->arena,
                            "typedef uint%d_t piece SK_ANYWHERE;\n"
                            "typedef uint%d_t pieces __attribute__((vector_size(sizeof($A))));\n"
                            "return ($A)((pieces){0} + *(piece *)p0);",
                            8 * size, 8 * size);
    if (blocks == 1)
        return "return @load(p0);";
    const char *kind = blocks == 2 ? "128" : "32x4", *place = blocks == 2 ? "x" : "v";
    const char *body = arena_format(
        p->arena,
        BLOCK_TYPE
        "$A r;\n__asm__(\"vbroadcasti%s %%1, %%0\" : \"=%s\"(r) : \"m\"(*(block *)p0));\n",
        kind, place);
    for (int i = 1; i < blocks && !is_repeated; i++) {
        const char *start = arena_format(
            p->arena, "__asm__(\"vinserti%s $$%d, %%2, %%1, %%0\" : \"=%s\"(r) : \"%s\"(r), \"%s",
            kind, i, place, place, place);
        const char *end = arena_format(p->arena, "\"(*(block *)p%d));", i);
        body = arena_format(p->arena, "%s%s", body, either_way(p, start, end));
    }
    return arena_format(p->arena, "%sreturn r;", body);
}

static const char *store_blocks_body(Printer *p, int blocks, int size)
{
    const char *kind = blocks == 2 ? "128" : "32x4", *place = blocks == 2 ? "x" : "v";
    const char *body =
        BLOCK_TYPE "typedef uint64_t halves __attribute__((vector_size(16), unused));\nblock b;\n";
    for (int i = 0; i < blocks; i++) {
        const char *take =
            blocks == 1 ? "b = a;"
            : i == 0
                ? "__asm__(\"vmovaps %x1, %0\" : \"=v\"(b) : \"v\"(a));"
                : arena_format(p->arena,
                               "__asm__(\"vextracti%s $$%d, %%1, %%0\" : \"=%s\"(b) : \"%s\"(a));",
                               kind, i, place, place);
        body = arena_format(p->arena, "%s%s\n", body, take);
        if (size == 16)
            body = arena_format(p->arena, "%s*(block *)p%d = b;\n", body, i);
        if (size & 8)
            body = arena_format(p->arena, "%s*(sk_any_u64 *)p%d = ((halves)b)[0];\n", body, i);
        if (size & 4)
            body = arena_format(p->arena, "%s*(sk_any_u32 *)(p%d + %d) = b[%d];\n", body, i,
                                size & 8, size / 4 - 1);
    }
    return body;
}

void print_blocks_access(Printer *p, const Op *op)
{
    bool loads = op->code == OP_LOAD_BLOCKS, is_repeated = loads;
    const Value *vector = loads ? op->results[0] : op->operands[1];
    int blocks = vector->lanes / 4, size = op->as.blocks.size;
    for (int i = 1; i < blocks; i++)
        is_repeated &= op->as.blocks.at[i] == op->as.blocks.at[0];
    const char *parameters = "", *arguments = "";
    for (int i = 0; i < (is_repeated ? 1 : blocks); i++) {
        parameters = arena_format(p->arena, "%s%suintptr_t p%d", parameters, i ? ", " : "", i);
        arguments = arena_format(p->arena, "%s%s%s", arguments, i ? ", " : "",
                                 offset_address(p, op->operands[0], op->as.blocks.at[i]));
    }
    Helper helper = {
        .name = arena_format(p->arena, "%s%d",
                             is_repeated ? "repeat_block" : OPCODES[op->code].text, size),
        .result = loads ? "$A" : "void",
        .parameters = loads ? parameters : arena_format(p->arena, "%s, $A a", parameters),
        .body = loads ? load_blocks_body(p, blocks, size, is_repeated)
                      : store_blocks_body(p, blocks, size)};
    const char *name = define_helper(p, &helper, instance_of(vector));
    if (loads)
        define(p, vector, arena_format(p->arena, "%s(%s)", name, arguments));
    else
        line(p, "%s(%s, %s);", name, arguments, spelling(p, vector));
}

/* Offsets leave the vector two at a time, which is half the moves. */
void print_gather_of_pairs(Printer *p, const Op *op)
{
    const Value *result = op->results[0];
    const char *windows = "";
    for (int i = op->as.number; i < result->lanes / 2; i += 2)
        windows = arena_format(p->arena,
                               "%s\n    *(sk_any_u64 *)(p + (uint32_t)both[%d]), "
                               "*(sk_any_u64 *)(p + (both[%d] >> 32)),",
                               windows, i, i);
    Helper helper = {.name = op->as.number ? "gather_last_pairs" : "gather_first_pairs",
                     .result = "$A",
                     .parameters = "uintptr_t p, $A at"};
    helper.body = arena_format(p->arena,
                               "typedef uint64_t pairs __attribute__((vector_size(sizeof at)));\n"
                               "pairs both = (pairs)at;\nreturn ($A)(pairs){%s};",
                               windows);
    const char *name = define_helper(p, &helper, instance_of(result));
    define(p, result,
           arena_format(p->arena, "%s(%s, %s)", name, spelling(p, op->operands[0]),
                        spelling(p, op->operands[1])));
}
