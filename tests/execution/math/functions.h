// The functions under test, as X(name, built-in, reference, bound in ulp, typical magnitude).
#define MATH_FUNCTIONS(X)                                                                          \
    X(rsqrt, rsqrt(x), 1 / sqrtl(x), 2, 4)                                                         \
    X(cbrt, cbrt(x), cbrtl(x), 2, 8)                                                               \
    X(hypot, hypot(x, y), hypotl(x, y), 2, 4)                                                      \
    X(exp, exp(x), expl(x), 2, 750)                                                                \
    X(exp2, exp2(x), exp2l(x), 2, 1100)                                                            \
    X(expm1, expm1(x), expm1l(x), 2, 750)                                                          \
    X(log, log(x), logl(x), 2, 4)                                                                  \
    X(log2, log2(x), log2l(x), 2, 4)                                                               \
    X(log10, log10(x), log10l(x), 2, 16)                                                           \
    X(log1p, log1p(x), log1pl(x), 2, 4)                                                            \
    X(pow, pow(x, y), powl(x, y), 4, 4)                                                            \
    X(sin, sin(x), sinl(x), 2, 1000)                                                               \
    X(cos, cos(x), cosl(x), 2, 1000)                                                               \
    X(tan, tan(x), tanl(x), 4, 1000)                                                               \
    X(asin, asin(x), asinl(x), 2, 1)                                                               \
    X(acos, acos(x), acosl(x), 2, 1)                                                               \
    X(atan, atan(x), atanl(x), 2, 4)                                                               \
    X(atan2, atan2(x, y), atan2l(x, y), 2, 4)                                                      \
    X(sinh, sinh(x), sinhl(x), 2, 750)                                                             \
    X(cosh, cosh(x), coshl(x), 2, 750)                                                             \
    X(tanh, tanh(x), tanhl(x), 2, 20)                                                              \
    X(erf, erf(x), erfl(x), 2, 7)                                                                  \
    X(erfc, erfc(x), erfcl(x), 4, 28)                                                              \
    X(erfinv, erfinv(x), inverse_erf(x), 4, 1)                                                     \
    X(lgamma, lgamma(x), lgammal(x), 5, 40)                                                        \
    X(tgamma, tgamma(x), tgammal(x), 5, 190)                                                       \
    X(asinh, asinh(x), asinhl(x), 3, 4)                                                            \
    X(acosh, acosh(x), acoshl(x), 3, 4)                                                            \
    X(atanh, atanh(x), atanhl(x), 3, 1)                                                            \
    X(sinpi, sinpi(x), sine_of_half_turns(x), 2, 1000)                                             \
    X(cospi, cospi(x), cosine_of_half_turns(x), 2, 1000)                                           \
    X(nextafter, nextafter(x, y), next_in_format(format, x, y), 0, 4)                              \
    X(fmod, fmod(x, y), fmodl(x, y), 0, 1000)                                                      \
    X(ldexp, ldexp(x, (int)y), ldexpl(x, saturated(y)), 0.5, 2200)                                 \
    X(frexp, frexp(x, exponent), frexpl(x, &exponent), 0, 4)                                       \
    X(frexp_out, (frexp(x, exponent), exponent), (frexpl(x, &exponent), exponent), 0, 4)           \
    X(modf, modf(x, whole), modfl(x, &whole), 0, 100)                                              \
    X(modf_out, (modf(x, whole), whole), truncl(x), 0, 100)
