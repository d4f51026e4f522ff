/* A libcuda.so.1 that interprets the PTX that skc writes, so that CUDA's code can be tested without
 * a GPU. Groups run in order, and each warp runs alone up to a barrier. It aborts at an access that
 * is out of bounds or misaligned, and where only some of a warp's lanes reach a shared instruction.
 * New registers and memory hold nonsense. */
#ifndef TESTS_SIMULATOR_H
#define TESTS_SIMULATOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define EACH_LANE(lane, mask)                                                                      \
    for (uint32_t rest = (mask), lane; rest && (lane = __builtin_ctz(rest), 1); rest &= rest - 1)

enum { LANES = 32, MOST_OPERANDS = 136, MOST_TYPES = 4, MOST_THREADS = 1024, NONSENSE = 0xD5 };

// clang-format off
#define MNEMONICS(X)                                                                               \
    X(abs) X(add) X(and) X(atom) X(bar) X(bfe) X(bfi) X(bra) X(call) X(clz) X(cos) X(cp) X(cvt)    \
    X(cvta) X(div) X(ex2) X(fence) X(fma) X(ld) X(ldmatrix) X(lg2) X(mad) X(max) X(mbarrier)       \
    X(min) X(mma) X(mov) X(mul) X(neg) X(not) X(or) X(popc) X(prmt) X(rem) X(ret) X(rsqrt) X(selp) \
    X(setp) X(shfl) X(shl) X(shr) X(sin) X(sqrt) X(st) X(sub) X(vote) X(wgmma) X(xor)

#define MODIFIERS(X)                                                                               \
    X(bulk) X(cas) X(cg) X(commit_group) X(eq) X(expect_tx) X(f16x2) X(ge) X(global) X(hi) X(init) \
    X(le) X(local) X(lt) X(mma_async) X(nan) X(ne) X(neu) X(num) X(param) X(rmi) X(rni) X(rp)      \
    X(rpi) X(rzi) X(sat) X(shared) X(trans) X(try_wait) X(wait_group) X(warp)
// clang-format on

#define DECLARE_MNEMONIC(name) DO_##name,
#define DECLARE_MODIFIER(name) WITH_##name,
typedef enum { MNEMONICS(DECLARE_MNEMONIC) MNEMONIC_COUNT } Mnemonic;
typedef enum { MODIFIERS(DECLARE_MODIFIER) MODIFIER_COUNT } Modifier;

typedef struct {
    char kind; /* b, s, u, f or p; h for f16, g for bf16 and t for tf32 */
    int bits;
} Type;

/* Constants and addresses of variables have registers too, which never change. */
typedef struct {
    Mnemonic mnemonic, update; /* the second is an atomic's */
    unsigned modifiers;
    Type types[MOST_TYPES];
    int guard; /* a register, or -1 */
    bool is_negated;
    bool splits;                        /* a move to a list of two */
    int operands[MOST_OPERANDS], count; /* with lists in braces laid end to end */
    int address;                        /* which of them is in brackets */
    int64_t offset;                     /* within those */
    int64_t first_offset;               /* within the first of two operands in brackets */
    int target;                         /* a branch's, or a call's */
    int rows, depth;                    /* of a matrix product */
    const char *text;
} Instruction;

/* Shared, local and parameter addresses are a variable's number, then the offset within it. */
enum { OFFSET_BITS = 32 };

enum { MOST_DECLARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 227 << 10 };

typedef struct {
    Modifier space;
    bool is_uniform; /* a kernel's parameter, which lies in the launch's block */
    size_t start, size;
} Variable;

enum { THREAD_REGISTER, GROUP_REGISTER, THREADS_REGISTER, GROUPS_REGISTER };

typedef struct Program {
    char *text;
    const char *name;
    Instruction *code;
    Variable *variables;
    uint64_t *registers; /* as each thread finds them */
    void **tables;
    int length, variable_count, register_count, table_count;
    int entry, most_threads;
    int sized_variable; /* the number, from 1, of the shared one that a launch sizes; or 0 */
    size_t shared_cap;  /* of that one */
    size_t shared_bytes, thread_bytes, block_bytes;
} Program;

typedef uint64_t Register[LANES];

/* A cp.async that has not landed. */
typedef struct {
    char *target, bytes[16];
    int batch;
} Copy;

typedef struct {
    const Program *program;
    Register *registers;
    char *shared, *own, *block; /* `own` has each lane's local memory in turn */
    int next[LANES];
    int number; /* in its group */
    uint32_t live;
    Copy *copies;
    int copy_count, copy_capacity, batches;
    bool is_stalled; /* at a signal */
} Warp;

/* What the driver tells the copy engine. */
typedef struct {
    uint64_t start, extents[4], strides[4], lines;
} Boxes;

Program *read_program(const char *ptx);
void free_program(Program *program);
void size_shared_memory(Program *program, size_t bytes);
void run_program(const Program *program, unsigned groups, unsigned threads, void *block);

/* An instruction on registers alone. */
void compute(Warp *warp, const Instruction *in, uint32_t mask);
uint64_t apply(Mnemonic mnemonic, Type type, uint64_t x, uint64_t y);
uint64_t widened(uint64_t bits, Type type);
double as_real(uint64_t bits, Type type);
uint64_t from_real(double number, Type type);

void access_memory(Warp *warp, const Instruction *in, uint32_t mask);
char *locate(const Warp *warp, const Instruction *in, unsigned lane, size_t size);
void copy_later(Warp *warp, const Instruction *in, uint32_t mask);
void use_group_units(Warp *warp, const Instruction *in, uint32_t mask);
uint64_t rounded_sum(double sum, Type type);
void cooperate(Warp *warp, const Instruction *in);

void *allocate_global(size_t size);
void free_global(void *bytes);
bool is_allocated(uint64_t address, size_t size);

_Noreturn void fault(const Program *program, const Instruction *in, const char *what);

static inline bool has(const Instruction *in, Modifier modifier)
{
    return in->modifiers >> modifier & 1;
}

#endif
