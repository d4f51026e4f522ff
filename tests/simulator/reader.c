/* Reads PTX that ptxas would accept; it checks only what it needs. */
#include "simulator.h"

#include <ctype.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_OF(name) #name,
#define APPEND(items, count)                                                                       \
    (*((items) = grown(items, count, sizeof *(items)), &(items)[(count)++]))

static const char *const MNEMONIC_NAMES[] = {MNEMONICS(NAME_OF)};
static const char *const MODIFIER_NAMES[] = {MODIFIERS(NAME_OF)};

/* A name stands for a register, or for a place in the code. Its scope is its function. */
typedef struct {
    char *name;
    int scope, number;
} Symbol;

typedef struct {
    int entry, results, first_parameter, way_back; /* registers, but for the first */
} Function;

typedef struct {
    Program *p;
    void *symbols;
    int scope;
    Function *functions;
    char **labels; /* that each instruction of this function branches to */
    int function_count, label_count, start;
} Reader;

static void *grown(void *items, int count, size_t size)
{
    return count & (count - 1) ? items : realloc(items, size * (count ? 2 * (size_t)count : 1));
}

static int compare_symbols(const void *left, const void *right)
{
    const Symbol *x = left, *y = right;
    return x->scope != y->scope ? x->scope - y->scope : strcmp(x->name, y->name);
}

static Symbol *find(Reader *r, char *name, int scope)
{
    Symbol **found = tfind(&(Symbol){name, scope, 0}, &r->symbols, compare_symbols);
    return found ? *found : scope ? find(r, name, 0) : NULL;
}

static int define(Reader *r, char *name, int scope, int number)
{
    Symbol *symbol = malloc(sizeof *symbol);
    *symbol = (Symbol){name, scope, number};
    Symbol *kept = *(Symbol **)tsearch(symbol, &r->symbols, compare_symbols);
    kept->number = number;
    if (kept != symbol)
        free(symbol);
    return number;
}

static int new_register(Reader *r, uint64_t bits)
{
    APPEND(r->p->registers, r->p->register_count) = bits;
    return r->p->register_count - 1;
}

static int register_of(Reader *r, char *word)
{
    const Symbol *known = find(r, word, r->scope);
    if (known)
        return known->number;
    if (*word == '%' || *word == '_')
        return define(r, word, r->scope, new_register(r, NONSENSE * 0x0101010101010101U));
    if (!isdigit(word[*word == '-']))
        fault(r->p, &(Instruction){.text = word}, "an unknown name");
    bool is_real = word[0] == '0' && (word[1] == 'f' || word[1] == 'd');
    return define(
        r, word, 0,
        new_register(r, is_real ? strtoull(word + 2, NULL, 16) : strtoull(word, NULL, 0)));
}

static char *next_word(char **rest)
{
    return strtok_r(NULL, " \n,{}()=", rest);
}

static int index_in(const char *const *names, int count, const char *word)
{
    while (--count >= 0 && strcmp(names[count], word) != 0)
        continue;
    return count;
}

static Type type_of(const char *word)
{
    static const char *const NAMES[] = {"pred", "f16", "bf16", "tf32"};
    static const Type TYPES[] = {{'p', 1}, {'h', 16}, {'g', 16}, {'t', 32}};
    int special = index_in(NAMES, COUNT_OF(NAMES), word);
    if (special >= 0)
        return TYPES[special];
    bool is_type = strchr("bsuf", *word) && isdigit(word[1]);
    return is_type ? (Type){*word, (int)strtol(word + 1, NULL, 10)} : (Type){0};
}

/* What follows the word for its space. Gives the name. */
static char *read_declaration(char **rest, int *element_size, size_t *size)
{
    char *word = next_word(rest);
    if (strcmp(word, ".align") == 0 && next_word(rest))
        word = next_word(rest);
    *element_size = type_of(word + 1).bits / 8;
    char *name = next_word(rest), *bracket = strchr(name, '[');
    *size = (size_t)*element_size * (bracket ? strtoul(bracket + 1, NULL, 10) : 1);
    name[strcspn(name, "[")] = '\0';
    return name;
}

static int read_variable(Reader *r, char **rest, Modifier space, bool is_uniform)
{
    Program *p = r->p;
    int element_size;
    Variable variable = {space, is_uniform, 0, 0};
    char *name = read_declaration(rest, &element_size, &variable.size);
    size_t *used = is_uniform             ? &p->block_bytes
                   : space == WITH_shared ? &p->shared_bytes
                                          : &p->thread_bytes;
    variable.start = (*used + element_size - 1) & -(size_t)element_size;
    *used = variable.start + variable.size;
    APPEND(p->variables, p->variable_count) = variable;
    return define(r, name, r->scope, new_register(r, (uint64_t)p->variable_count << OFFSET_BITS));
}

/* It stands outside the kernel. */
static void read_sized_variable(Reader *r, char **rest)
{
    int scope = r->scope;
    r->scope = 0;
    read_variable(r, rest, WITH_shared, false);
    r->scope = scope;
    r->p->sized_variable = r->p->variable_count;
}

static void read_table(Reader *r, char **rest)
{
    int element_size;
    size_t size;
    char *name = read_declaration(rest, &element_size, &size), *bytes = allocate_global(size);
    APPEND(r->p->tables, r->p->table_count) = bytes;
    for (size_t at = 0; at < size; at += element_size)
        memcpy(bytes + at, &(uint64_t){strtoull(next_word(rest), NULL, 0)}, element_size);
    define(r, name, 0, new_register(r, (uintptr_t)bytes));
}

static void resolve_branches(Reader *r)
{
    for (Instruction *in = r->p->code + r->start; in < r->p->code + r->p->length; in++)
        if (in->mnemonic == DO_bra)
            in->target = find(r, r->labels[in->target], r->scope)->number;
}

static void read_heading(Reader *r, char *word, char **rest)
{
    Program *p = r->p;
    bool is_entry = strcmp(word, ".visible") == 0;
    resolve_branches(r);
    Function function = {.entry = r->start = p->length};
    r->scope++;
    next_word(rest);
    if (!is_entry)
        function.results = read_variable(r, rest, WITH_param, false);
    char *name = next_word(rest);
    function.way_back = new_register(r, 0);
    function.first_parameter = p->register_count;
    while ((word = next_word(rest))) {
        if (strcmp(word, ".param") == 0)
            read_variable(r, rest, WITH_param, is_entry);
        else if (strcmp(word, ".maxntid") == 0)
            p->most_threads = (int)strtol(next_word(rest), NULL, 10);
    }
    define(r, name, 0, r->function_count);
    APPEND(r->functions, r->function_count) = function;
    p->name = name;
    p->entry = is_entry ? function.entry : -1;
}

/* Moves before it pass the arguments, and one after it fetches the results. Nothing recurses, so a
 * function has one set of registers. */
static void read_call(Reader *r, Instruction *in, char **rest)
{
    int given = register_of(r, next_word(rest));
    const Function *callee = &r->functions[register_of(r, next_word(rest))];
    Instruction copy = {DO_mov, .modifiers = 1U << WITH_param, .guard = -1, .count = 2};
    int parameter = callee->first_parameter;
    for (char *word; (word = next_word(rest)); APPEND(r->p->code, r->p->length) = copy) {
        copy.operands[0] = parameter++;
        copy.operands[1] = register_of(r, word);
    }
    in->operands[0] = callee->way_back;
    in->target = callee->entry;
    APPEND(r->p->code, r->p->length) = *in;
    copy.operands[0] = given;
    copy.operands[1] = callee->results;
    *in = copy;
}

static void read_mnemonic(Reader *r, Instruction *in, char *word)
{
    char *rest;
    int mnemonic = index_in(MNEMONIC_NAMES, MNEMONIC_COUNT, strtok_r(word, ".", &rest)), types = 0;
    if (mnemonic < 0)
        fault(r->p, in, "an unknown instruction");
    in->mnemonic = mnemonic;
    while ((word = strtok_r(NULL, ".", &rest))) {
        int modifier = index_in(MODIFIER_NAMES, MODIFIER_COUNT, word);
        int update = index_in(MNEMONIC_NAMES, MNEMONIC_COUNT, word);
        if (modifier >= 0)
            in->modifiers |= 1U << modifier;
        else if (update >= 0)
            in->update = update;
        else if (type_of(word).kind)
            in->types[types++] = type_of(word);
        else if (*word == 'm' && strchr(word, 'k')) {
            in->rows = (int)strtol(word + 1, NULL, 10);
            in->depth = (int)strtol(strchr(word, 'k') + 1, NULL, 10);
        }
    }
}

static void read_instruction(Reader *r, char *word, char **rest, const char *text)
{
    Instruction in = {.guard = -1, .text = text};
    if (*word == '@') {
        in.is_negated = word[1] == '!';
        in.guard = register_of(r, word + 1 + in.is_negated);
        word = next_word(rest);
    }
    read_mnemonic(r, &in, word);
    in.splits = in.mnemonic == DO_mov && text[strcspn(text, "{%")] == '{';
    if (in.mnemonic == DO_bra) {
        in.target = r->label_count;
        APPEND(r->labels, r->label_count) = next_word(rest);
    } else if (in.mnemonic == DO_call) {
        read_call(r, &in, rest);
    } else if (in.mnemonic == DO_ret && r->p->entry < 0) {
        in.operands[in.count++] = r->functions[r->function_count - 1].way_back;
    }
    while ((word = next_word(rest))) {
        if (*word == '[') {
            in.address = in.count;
            in.first_offset = in.offset;
            in.offset = strchr(word, '+') ? strtoll(strchr(word, '+') + 1, NULL, 10) : 0;
            word[strcspn(word, "+]")] = '\0';
        }
        if (*word == ']')
            continue;
        in.operands[in.count++] = register_of(r, word + (*word == '['));
    }
    APPEND(r->p->code, r->p->length) = in;
}

static void read_statement(Reader *r, char *statement, const char *text)
{
    char *rest = statement, *word = next_word(&rest);
    for (; word && word[strlen(word) - 1] == ':'; word = next_word(&rest)) {
        word[strlen(word) - 1] = '\0';
        define(r, word, r->scope, r->p->length);
    }
    if (!word)
        return;
    int space = *word == '.' ? index_in(MODIFIER_NAMES, MODIFIER_COUNT, word + 1) : -1;
    if (strcmp(word, ".visible") == 0 || strcmp(word, ".func") == 0)
        read_heading(r, word, &rest);
    else if (strcmp(word, ".extern") == 0 && next_word(&rest))
        read_sized_variable(r, &rest);
    else if (space == WITH_global)
        read_table(r, &rest);
    else if (space >= 0)
        read_variable(r, &rest, space, false);
    else if (*word != '.')
        read_instruction(r, word, &rest, text + (word - statement));
}

/* Leaves only statements that end in semicolons. */
static void blank_lines(char *text)
{
    static const char *const IGNORED[] = {"//",       ".version", ".target",
                                          ".address", ".loc ",    ".file"};
    for (char *line = text, *end; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        const char *first = line + strspn(line, " ");
        for (int i = 0; i < COUNT_OF(IGNORED); i++)
            if (strncmp(first, IGNORED[i], strlen(IGNORED[i])) == 0)
                memset(line, ' ', (size_t)(end - line));
        if (*line == '{')
            *line = ';';
    }
}

Program *read_program(const char *ptx)
{
    Reader r = {.p = calloc(1, sizeof *r.p)};
    size_t size = strlen(ptx) + 1;
    /* The first copy is cut into words, and the second is for messages. */
    char *text = r.p->text = malloc(2 * size);
    blank_lines(memcpy(text, ptx, size));
    memcpy(text + size, text, size);
    static char *const SPECIAL[] = {"%tid.x", "%ctaid.x", "%ntid.x", "%nctaid.x"};
    for (int i = 0; i < COUNT_OF(SPECIAL); i++)
        define(&r, SPECIAL[i], 0, new_register(&r, 0));
    r.p->most_threads = MOST_THREADS;
    for (char *rest = text, *statement; (statement = strsep(&rest, ";"));)
        read_statement(&r, statement, statement + size);
    resolve_branches(&r);
    tdestroy(r.symbols, free);
    free(r.functions);
    free(r.labels);
    return r.p;
}

void free_program(Program *program)
{
    for (int i = 0; i < program->table_count; i++)
        free_global(program->tables[i]);
    free(program->tables);
    free(program->registers);
    free(program->variables);
    free(program->code);
    free(program->text);
    free(program);
}
