/* Kernels' arithmetic, some of which runs on the host, needs rounding to nearest, subnormals and no
 * traps, whatever the program has chosen. The control register is written only if it differs. */
#ifndef RUNTIME_FLOAT_MODE_H
#define RUNTIME_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t FloatMode;
enum { DEFAULT_FLOAT_MODE = 0x1f80, FLOAT_MODE_FLAGS = 0x3f };
#define READ_FLOAT_MODE(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode) : : "memory")
#define WRITE_FLOAT_MODE(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")

#elif defined(__aarch64__)

typedef uint64_t FloatMode;
enum { DEFAULT_FLOAT_MODE = 0, FLOAT_MODE_FLAGS = 0 };
#define READ_FLOAT_MODE(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode) : : "memory")
#define WRITE_FLOAT_MODE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")

#endif

#ifdef READ_FLOAT_MODE

static inline FloatMode use_default_float_mode(void)
{
    FloatMode old, wanted = DEFAULT_FLOAT_MODE;
    READ_FLOAT_MODE(old);
    if ((old & ~(FloatMode)FLOAT_MODE_FLAGS) != wanted)
        WRITE_FLOAT_MODE(wanted);
    return old;
}

static inline void restore_float_mode(FloatMode old)
{
    if ((old & ~(FloatMode)FLOAT_MODE_FLAGS) != DEFAULT_FLOAT_MODE)
        WRITE_FLOAT_MODE(old);
}

#else

#include <fenv.h>

typedef fenv_t FloatMode;

static inline FloatMode use_default_float_mode(void)
{
    fenv_t old;
    fegetenv(&old);
    fesetenv(FE_DFL_ENV);
    return old;
}

static inline void restore_float_mode(FloatMode old)
{
    fesetenv(&old);
}

#endif

#endif
