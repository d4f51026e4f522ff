/* Helpers on SIMD values, in the vector extensions of GCC and Clang. What those lack is one line of
 * assembly: the intrinsics' headers are slow to compile and would define names in the user's file.
 * The first row that fits is used, so a generic one follows the special ones. */
#include "backends/c/printer.h"

#define ASM_1(instruction, kind)                                                                   \
    "$T r;\n__asm__(\"" instruction "\" : \"=" kind "\"(r) : \"" kind "\"(a));\nreturn r;"
#define ASM_2(instruction, kind)                                                                   \
    "$A r;\n__asm__(\"" instruction "\" : \"=" kind "\"(r) : \"" kind "\"(a), \"" kind             \
    "\"(b));\nreturn r;"
#define X86_1(instruction) ASM_1(instruction " %1, %0", "v")
#define X86_2(instruction) ASM_2(instruction " %2, %1, %0", "v")
#define NEON_1(instruction) ASM_1(instruction " %0.$v, %1.$v", "w")
#define NEON_2(instruction) ASM_2(instruction " %0.$v, %1.$v, %2.$v", "w")

#define ROUNDING(name, mode, neon)                                                                 \
    {name, IN_X86, OF_ANY, 64, "$A", "$A a", X86_1("vrndscale$p $$" mode ",")},                    \
        {name, IN_X86, OF_ANY, 0, "$A", "$A a", ASM_1("vround$p $$" mode ", %1, %0", "x")},        \
    {                                                                                              \
        name, IN_NEON, OF_ANY, 0, "$A", "$A a", NEON_1(neon)                                       \
    }

#define CHOICE(name, x86, neon, test)                                                              \
    {name, IN_X86, OF_I32, 0, "$A", "$A a, $A b", X86_2(x86)},                                     \
        {name, IN_NEON, OF_I32, 0, "$A", "$A a, $A b", NEON_2(neon)},                              \
    {                                                                                              \
        name, IN_LANES, OF_I64, 0, "$A", "$A a, $A b", "return @blend(" test ", a, b);"            \
    }

/* A builtin lets the compiler pick among the instruction's forms and fold in a negation. */
#define X86_FMA(call)                                                                              \
    "#if defined(__clang__) && __clang_major__ >= 18\nreturn __builtin_elementwise_fma(a, b, "     \
    "c);\n"                                                                                        \
    "#else\nreturn " call ";\n#endif"

#define HIGH_PRODUCT(instruction)                                                                  \
    "typedef uint64_t pairs __attribute__((vector_size(sizeof a)));\npairs even, odd;\n"           \
    "__asm__(\"" instruction " %2, %1, %0\" : \"=v\"(even) : \"v\"(a), \"v\"(b));\n"               \
    "__asm__(\"" instruction " %2, %1, %0\" : \"=v\"(odd) : \"v\"((pairs)a >> 32), "               \
    "\"v\"((pairs)b >> 32));\nreturn ($A)(even >> 32 | (odd & 0xffffffff00000000));"

#define EACH_LANE "for (int i = 0; i < $N; i++)\n    if (mask[i])\n        "
#define WIDE_MASK "$S wide = __builtin_convertvector(mask, $S);\n"

const Helper LANE_HELPERS[] = {
    {"all", IN_LANES, OF_BOOL, 0, "$A", "bool a", "return ($A){0} - (int32_t)a;"},
    {"all", IN_LANES, OF_ANY, 0, "$A", "$E a", "return a - ($A){0};"},
    {"any", IN_X86, OF_ANY, 64, "bool", "$M a", "return __builtin_ia32_cvtd2mask512(a) != 0;"},
    {"any", IN_X86, OF_ANY, 0, "bool", "$M a",
     "int r;\n__asm__(\"vmovmskps %1, %0\" : \"=r\"(r) : \"x\"(a));\nreturn r != 0;"},
    {"any", IN_NEON, OF_ANY, 0, "bool", "$M a",
     "uint64_t halves[2] = {0};\n__builtin_memcpy(halves, &a, sizeof a);\n"
     "return (halves[0] | halves[1]) != 0;"},
    /* Left to itself, GCC turns the logic on such masks into slower blends. */
    {"less", IN_X86, OF_ANY, 64, "$M", "$A a, $A b", "return ($C)a < ($C)b;"},
    {"less", IN_X86, OF_ANY, 0, "$M", "$A a, $A b",
     "$M r = ($C)a < ($C)b;\n__asm__(\"\" : \"+x\"(r));\nreturn r;"},
    {"every", IN_LANES, OF_ANY, 0, "bool", "$M a", "return !@?any(~a);"},
    {"blend", IN_X86, OF_32 | OF_BOOL, 32, "$A", "$S mask, $A a, $A b",
     "typedef float floats __attribute__((vector_size(32)));\n"
     "return ($A)__builtin_ia32_blendvps256((floats)b, (floats)a, (floats)mask);"},
    {"blend", IN_LANES, OF_ANY, 0, "$A", "$S mask, $A a, $A b",
     "return ($A)((mask & ($S)a) | (~mask & ($S)b));"},
    {"blend_bytes", IN_X86, OF_ANY, 32, "$A", "$A mask, $A a, $A b",
     "$A r;\n__asm__(\"vpblendvb %3, %2, %1, %0\" : \"=x\"(r) : \"x\"(b), \"x\"(a), \"x\"(mask));\n"
     "return r;"},
    {"blend_bytes", IN_LANES, OF_ANY, 0, "$A", "$A mask, $A a, $A b",
     "return (mask & a) | (~mask & b);"},
    {"select", IN_LANES, OF_ANY, 0, "$A", "$M mask, $A a, $A b",
     "return @blend(__builtin_convertvector(mask, $S), a, b);"},

    {"pick", IN_X86, OF_ANY, 16, "$A", "$A a, $I b", X86_2("vpermilps")},
    {"pick", IN_X86, OF_ANY, 0, "$A", "$A b, $I a", X86_2("vpermps")},
    {"pick", IN_NEON, OF_ANY, 16, "$A", "$A a, $I b",
     "$A r;\n__asm__(\"tbl %0.16b, {%1.16b}, %2.16b\"\n"
     "        : \"=w\"(r) : \"w\"(a), \"w\"(b * 0x04040404 + 0x03020100));\nreturn r;"},
    {"pick", IN_NEON, OF_ANY, 0, "$A", "$A a, $I b",
     "$A r = {0};\nfor (int i = 0; i < $N; i++)\n    r[i] = a[b[i] % $N];\nreturn r;"},

    {"abs", IN_LANES, OF_FLOAT, 0, "$A", "$A a", "return ($A)(($U)a & INT$B_MAX);"},
    {"abs", IN_LANES, OF_ANY, 0, "$A", "$A a", "return @max(a, -a);"},
    CHOICE("min", "vpminsd", "smin", "($S)a < ($S)b"),
    CHOICE("max", "vpmaxsd", "smax", "($S)a > ($S)b"),
    CHOICE("umin", "vpminud", "umin", "a < b"),
    CHOICE("umax", "vpmaxud", "umax", "a > b"),
    {"min", IN_LANES, OF_FLOAT, 0, "$A", "$A a, $A b",
     "return ($A)(($S)@blend(b != b, a, @min_or_second(a, b)) | (($S)a & (a == b)));"},
    {"max", IN_LANES, OF_FLOAT, 0, "$A", "$A a, $A b",
     "return ($A)(($S)@blend(b != b, a, @max_or_second(a, b)) & (($S)a | (a != b)));"},
    {"min_or_second", IN_X86, OF_ANY, 0, "$A", "$A a, $A b", X86_2("vmin$p")},
    {"max_or_second", IN_X86, OF_ANY, 0, "$A", "$A a, $A b", X86_2("vmax$p")},
    {"min_or_second", IN_NEON, OF_ANY, 0, "$A", "$A a, $A b", "return @blend(a < b, a, b);"},
    {"max_or_second", IN_NEON, OF_ANY, 0, "$A", "$A a, $A b", "return @blend(a > b, a, b);"},
    {"popcount", IN_LANES, OF_I32, 0, "$A", "$A a",
     "a -= a >> 1 & 0x55555555;\na = (a & 0x33333333) + (a >> 2 & 0x33333333);\n"
     "return ((a + (a >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;"},
    {"mulhi", IN_X86, OF_I32, 0, "$A", "$A a, $A b", HIGH_PRODUCT("vpmuldq")},
    {"umulhi", IN_X86, OF_I32, 0, "$A", "$A a, $A b", HIGH_PRODUCT("vpmuludq")},

    {"fma", IN_X86, OF_ANY, 16, "$A", "$A a, $A b, $A c",
     X86_FMA("__builtin_ia32_vfmadd$p(a, b, c)")},
    {"fma", IN_X86, OF_ANY, 32, "$A", "$A a, $A b, $A c",
     X86_FMA("__builtin_ia32_vfmadd$p256(a, b, c)")},
    {"fma", IN_X86, OF_ANY, 64, "$A", "$A a, $A b, $A c",
     X86_FMA("__builtin_ia32_vfmadd$p512_mask(a, b, c, -1, 4)")},
    {"fma", IN_NEON, OF_ANY, 0, "$A", "$A a, $A b, $A c",
     "__asm__(\"fmla %0.$v, %1.$v, %2.$v\" : \"+w\"(c) : \"w\"(a), \"w\"(b));\nreturn c;"},
    {"sqrt", IN_X86, OF_ANY, 0, "$A", "$A a", X86_1("vsqrt$p")},
    {"sqrt", IN_NEON, OF_ANY, 0, "$A", "$A a", NEON_1("fsqrt")},
    ROUNDING("rint", "8", "frintn"),
    ROUNDING("floor", "9", "frintm"),
    ROUNDING("ceil", "10", "frintp"),
    ROUNDING("trunc", "11", "frintz"),

    {"rsqrt_estimate", IN_X86, OF_ANY, 64, "$A", "$A a", X86_1("vrsqrt14ps")},
    {"rsqrt_estimate", IN_X86, OF_ANY, 0, "$A", "$A a", ASM_1("vrsqrtps %1, %0", "x")},
    {"fast_rsqrt", IN_NEON, OF_ANY, 0, "$A", "$A a", "return 1.0f / @sqrt(a);"},
    {"fast_rsqrt", IN_X86, OF_ANY, 0, "$A", "$A a",
     "$A r = @rsqrt_estimate(a), step = @fma(-(a * r), r, @all(3.0f));\n"
     "/* At 0 and infinity the step is NaN, which as an integer is large. */\n"
     "__asm__(\"vpminud %2, %1, %0\" : \"=v\"(step) : \"v\"(step), \"v\"(@all(4.0f)));\n"
     "return r * ($A)(($U)step - 0x800000); /* Halves it, and spares a multiplier. */"},
    {"fast_exp2", IN_LANES, OF_ANY, 0, "$A", "$A a",
     "$A x = @max_or_second(@min_or_second(a, @all(129.0f)), @all(-151.0f));\n"
     "$A whole = @rint(x), f = x - whole;\n"
     "$A r = @fma(f, @all(1.54035304e-4f), @all(1.33335581e-3f));\n"
     "r = @fma(r, f, @all(9.61812911e-3f));\nr = @fma(r, f, @all(5.55041087e-2f));\n"
     "r = @fma(r, f, @all(0.240226507f));\nr = @fma(r, f, @all(0.693147181f));\n"
     "$S n = __builtin_convertvector(whole, $S), part = n >> 1;\n"
     "r = @fma(r, f, @all(1.0f)) * ($A)((part + 127) << 23) * ($A)((n - part + 127) << 23);\n"
     "return @blend(a != a, a, r);"},
    {"fast_log2", IN_LANES, OF_ANY, 0, "$A", "$A a",
     "$S is_tiny = a < 0x1p-126f;\n$U bits = ($U)@blend(is_tiny, a * 0x1p24f, a);\n"
     "$S n = ($S)(bits - 0x3f3504f3) >> 23;\n"
     "$A m = ($A)(bits - (($U)n << 23)), s = (m - 1.0f) / (m + 1.0f), z = s * s;\n"
     "$A r = @fma(z, @all(0.412198583f), @all(0.577078016f));\n"
     "r = @fma(@fma(r, z, @all(0.961796694f)), z, @all(2.88539008f));\n"
     "r = @fma(r, s, __builtin_convertvector(n - (is_tiny & 24), $A));\n"
     "r = @blend(a == 0.0f, @all(-__builtin_inff()), @blend(a < __builtin_inff(), r, a));\n"
     "return ($A)(($S)r | (a < 0.0f));"},
    {"fast_sine", IN_LANES, OF_ANY, 0, "$A", "$A a, float half_turns",
     "$A shifted = @fma(a, @all(0.318309886f), @all(half_turns)) + 0x1.8p23f;\n"
     "$A n = shifted - 0x1.8p23f - half_turns;\n"
     "$A x = @fma(n, @all(8.74227766e-8f), @fma(n, @all(-3.14159274f), a)), z = x * x;\n"
     "$A r = @fma(z, @all(-2.50521084e-8f), @all(2.75573192e-6f));\n"
     "r = @fma(@fma(r, z, @all(-1.98412698e-4f)), z, @all(8.33333333e-3f));\n"
     "r = @fma(@fma(r, z, @all(-0.166666667f)) * z, x, x);\n"
     "return ($A)(($U)r ^ ($U)shifted << 31);"},

    {"ftoi", IN_X86, OF_F32 | TO_I32, 0, "$T", "$A a",
     "$S r;\n__asm__(\"vcvttps2dq %1, %0\" : \"=v\"(r) : \"v\"(a));\n"
     "return ($T)((r ^ (a >= 0x1p31f)) & (a == a));"},
    {"ftoi", IN_LANES, OF_ANY, 0, "$T", "$A a",
     "$S fits = @abs(a) < 0x1p$W$f / 2;\n"
     "$R r = __builtin_convertvector(($A)(($S)a & fits), $R);\n"
     "r |= __builtin_convertvector(~fits & (a > 0), $R) & INT$W_MAX;\n"
     "return ($T)(r | (__builtin_convertvector(~fits & (a < 0), $R) & INT$W_MIN));"},
    {"ftou", IN_LANES, OF_ANY, 0, "$T", "$A a",
     "$S is_high = a >= 0x1p$W$f / 2;\n"
     "$T r = @@ftoi(@blend(is_high, a - 0x1p$W$f / 2, @max_or_second(a, @all(0))));\n"
     "return r | ($T)(__builtin_convertvector(is_high, $R) & INT$W_MIN);"},
    {"nearest", IN_LANES, OF_F32, 0, "$T", "$A a",
     "$A r = @rint(a);\nreturn @@ftoi(r) + ($T)(r - a == 0.5f);"},
    {"nearest", IN_LANES, OF_ANY, 0, "$T", "$A a",
     "$A r = @rint(a);\nreturn @@ftoi(@blend(r - a == 0.5, r - 1, r));"},
    {"from_half", IN_X86, OF_ANY, 0, "$T", "$A a",
     "$A size = a & 0x7fff;\n$T r = ($T)(size << 13) * 0x1p112f;\n"
     "return ($T)(($A)r | (($A)(($S)size >= 0x7c00) & 0x7f800000) | (a & 0x8000) << 16);"},
    {"to_half", IN_X86, OF_ANY, 0, "$T", "$A a",
     "$S size = ($S)a & 0x7fffffff, small = ($S)(($A)size + 0.5f) - 0x3f000000;\n"
     "$S r = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;\n"
     "r = ($S)@blend(size < 0x38800000, ($A)small, ($A)r);\n"
     "r = ($S)@blend(size >= 0x47800000, ($A)(((a != a) & 0x200) | 0x7c00), ($A)r);\n"
     "return ($T)r | (($T)a >> 16 & 0x8000);"},

    {"load", IN_LANES, OF_ANY, 0, "$A", "uintptr_t p",
     "typedef $A anywhere SK_ANYWHERE;\nreturn *(anywhere *)p;"},
    {"store", IN_LANES, OF_ANY, 0, "void", "uintptr_t p, $A a",
     "typedef $A anywhere SK_ANYWHERE;\n*(anywhere *)p = a;"},
    {"stream", IN_X86, OF_ANY, 0, "void", "uintptr_t p, $A a",
     "if (p % sizeof a)\n    @store(p, a);\nelse\n"
     "    __asm__ volatile(\"vmovntps %1, %0\" : \"=m\"(*($A *)p) : \"v\"(a) : \"memory\");"},
    {"stream", IN_NEON, OF_ANY, 0, "void", "uintptr_t p, $A a", "@store(p, a);"},
    {"load_some", IN_X86, OF_ANY, 64, "$A", "uintptr_t p, $M mask",
     "$A r;\n__asm__ volatile(\"vpmovd2m %2, %%k1\\n\\tvmovu$p (%1), %0%{%%k1%}%{z%}\"\n"
     "                 : \"=v\"(r) : \"r\"(p), \"v\"(mask) : \"k1\", \"memory\");\nreturn r;"},
    {"load_some", IN_X86, OF_ANY, 0, "$A", "uintptr_t p, $M mask",
     WIDE_MASK "$A r;\n__asm__ volatile(\"vmaskmov$p (%1), %2, %0\"\n"
               "                 : \"=x\"(r) : \"r\"(p), \"x\"(wide) : \"memory\");\nreturn r;"},
    {"load_some", IN_NEON, OF_ANY, 0, "$A", "uintptr_t p, $M mask",
     "if (@every(mask))\n    return @load(p);\n$A r = {0};\n" EACH_LANE
     "r[i] = (($X *)p)[i];\nreturn r;"},
    {"store_some", IN_X86, OF_ANY, 64, "void", "uintptr_t p, $M mask, $A a",
     "__asm__ volatile(\"vpmovd2m %2, %%k1\\n\\tvmovu$p %0, (%1)%{%%k1%}\"\n"
     "                 : : \"v\"(a), \"r\"(p), \"v\"(mask) : \"k1\", \"memory\");"},
    {"store_some", IN_X86, OF_ANY, 0, "void", "uintptr_t p, $M mask, $A a",
     WIDE_MASK "if (@every(mask)) /* Masked stores are slow on some processors. */\n"
               "    @store(p, a);\nelse\n"
               "    __asm__ volatile(\"vmaskmov$p %0, %2, (%1)\" : : \"x\"(a), \"r\"(p), "
               "\"x\"(wide) : \"memory\");"},
    {"store_some", IN_NEON, OF_ANY, 0, "void", "uintptr_t p, $M mask, $A a",
     "if (@every(mask)) {\n    @store(p, a);\n    return;\n}\n" EACH_LANE "(($X *)p)[i] = a[i];"},
    {"gather", IN_X86, OF_32, 32, "$A", "uintptr_t p, $I at",
     "#define SK_LANE(i) *($X *)(p + (int32_t)at[i])\n"
     "return ($A){SK_LANE(0), SK_LANE(1), SK_LANE(2), SK_LANE(3),\n"
     "            SK_LANE(4), SK_LANE(5), SK_LANE(6), SK_LANE(7)};\n#undef SK_LANE"},
    {"gather", IN_LANES, OF_ANY, 0, "$A", "uintptr_t p, $I at",
     "return @gather_some(p, ($M){0} - 1, at);"},
    {"gather_some", IN_X86, OF_ANY, 64, "$A", "uintptr_t p, $M mask, $I at",
     "$A r = {0};\n"
     "__asm__ volatile(\"vpmovd2m %3, %%k1\\n\\tvgatherd$p (%1,%2,1), %0%{%%k1%}\"\n"
     "                 : \"+&v\"(r) : \"r\"(p), \"v\"(at), \"v\"(mask) : \"k1\", \"memory\");\n"
     "return r;"},
    {"gather_some", IN_X86, OF_ANY, 0, "$A", "uintptr_t p, $M mask, $I at",
     WIDE_MASK "$A r = {0};\n__asm__ volatile(\"vgatherd$p %1, (%2,%3,1), %0\"\n"
               "                 : \"+&x\"(r), \"+&x\"(wide) : \"r\"(p), \"x\"(at) : \"memory\");\n"
               "return r;"},
    {"gather_some", IN_NEON, OF_ANY, 0, "$A", "uintptr_t p, $M mask, $I at",
     "$A r = {0};\n" EACH_LANE "r[i] = *($X *)(p + (int32_t)at[i]);\nreturn r;"},
    {"scatter", IN_LANES, OF_ANY, 0, "void", "uintptr_t p, $M mask, $I at, $A a",
     EACH_LANE "*($X *)(p + (int32_t)at[i]) = a[i];"},
    {0},
};
