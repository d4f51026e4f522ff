/* Specifiers, structs, enums, and the declarations of types, constants and variables. */
#include "parser/checker.h"

#include <string.h>

enum { STRUCT_BYTES_LIMIT = 1024 * 1024, ARRAY_BYTES_LIMIT = 16 * 1024 * 1024 };

static const struct {
    const char *text;
    int word;
} WORDS[] = {
    {"const", WORD_CONST},   {"static", WORD_STATIC}, {"typedef", WORD_TYPEDEF},
    {"kernel", WORD_KERNEL}, {"reduce", WORD_REDUCE}, {"pipeline", WORD_PIPELINE},
    {"out", WORD_OUT},       {"vout", WORD_VOUT},     {"iter", WORD_ITER},
    {"extern", WORD_EXTERN}, {"volatile", 0},         {"register", 0},
    {"auto", WORD_AUTO},     {"inline", 0},
};

const DataType *look_up_type(Checker *c, const char *name)
{
    const Symbol *symbol = look_up(c, name);
    if (!symbol)
        return predefined_type(c->types, name);
    return symbol->kind == SYMBOL_TYPE ? symbol->type : NULL;
}

static bool is_incomplete(const DataType *type)
{
    return type->alignment == 0;
}

bool require_complete(Checker *c, const DataType *type, const Declarator *declarator)
{
    const char *name = declarator->name ? declarator->name : "parameter";
    if (declarator->refusal)
        report_error(c->diagnostics, declarator->location, "%s", declarator->refusal);
    else if (declarator->mark && !declarator->is_stream)
        report_error(c->diagnostics, declarator->location, "%s",
                     is_stored_mark(declarator->mark)
                         ? "': stored' applies only to a stream that a pipeline declares"
                         : "bit-fields are not supported in device code");
    else if (!type)
        report_error(c->diagnostics, declarator->location, "'%s' cannot have type 'void'", name);
    else if (is_incomplete(type))
        report_error(c->diagnostics, declarator->location, "'%s' has incomplete type '%s'", name,
                     type_text(c->types, type));
    else
        return true;
    return false;
}

const DataType *checked_array(Checker *c, const DataType *element, int64_t count, Location at)
{
    if (count <= 0)
        report_error(c->diagnostics, at, "an array's size must be positive");
    else if (count > ARRAY_BYTES_LIMIT / element->size)
        report_error(
            c->diagnostics, at,
            "array is too large: the limit is 64 KiB for local arrays, 16 MiB for a table");
    else if (element->depth >= NESTING_LIMIT)
        report_error(c->diagnostics, at, "type nests deeper than the limit of %d", NESTING_LIMIT);
    else
        return array_type(c->types, element, (int)count);
    return NULL;
}

/* Applies the declarator's dimensions. NULL after an error. */
static const DataType *declared_type(Checker *c, const DataType *type, const Declarator *declarator)
{
    if (!require_complete(c, type, declarator))
        return NULL;
    for (int i = declarator->dimensions.count - 1; i >= 0 && type; i--) {
        Expr *size = declarator->dimensions.items[i];
        int64_t count;
        if (!size && i == 0 && declarator->initialiser)
            return array_type(c->types, type, 0);
        if (!size) {
            report_error(c->diagnostics, declarator->location, "array '%s' needs a size",
                         declarator->name);
            return NULL;
        }
        if (!check_integer_constant(c, size, "an array's size", &count))
            return NULL;
        type = checked_array(c, type, count, size->location);
    }
    return type;
}

static bool check_member_declarator(Checker *c, DataType *record, Map *seen, const DataType *base,
                                    const Declarator *member)
{
    const DataType *type = declared_type(c, base, member);
    if (!type)
        return false;
    const char *fault = NULL;
    if (member->is_stream)
        fault = "a stream cannot be a struct member";
    else if (member->initialiser)
        fault = "a struct member cannot have an initialiser";
    else if (map_get(seen, member->name))
        fault = arena_format(c->arena, "duplicate member '%s'", member->name);
    else if (type->size > STRUCT_BYTES_LIMIT - record->size)
        fault = "struct is larger than the limit of 1 MiB";
    else if (type->depth >= NESTING_LIMIT)
        fault = "type nests deeper than the limit of 256";
    if (fault) {
        report_error(c->diagnostics, member->location, "%s", fault);
        return false;
    }
    map_set(c->arena, seen, member->name, record);
    add_field(c->types, record, member->name, type);
    return true;
}

static bool define_struct(Checker *c, DataType *type, const Record *record)
{
    bool is_sound = true;
    Map seen = {0};
    LIST_EACH (member, record->members) {
        Specified base = check_specifiers(c, (*member)->specifiers, WORD_CONST);
        is_sound &= base.is_valid;
        if (base.is_valid && !(*member)->declarators.count) {
            report_error(c->diagnostics, (*member)->location, "a struct member needs a name");
            is_sound = false;
        }
        for (int i = 0; base.is_valid && i < (*member)->declarators.count; i++)
            is_sound &=
                check_member_declarator(c, type, &seen, base.type, (*member)->declarators.items[i]);
    }
    if (is_sound && !type->fields.count) {
        report_error(c->diagnostics, record->keyword->location, "a struct needs a member");
        is_sound = false;
    }
    if (is_sound)
        finish_struct(type);
    return is_sound;
}

static const char *tag_key(Checker *c, const char *tag)
{
    const char *key = arena_format(c->arena, "struct %s", tag);
    return intern(c->names, key, strlen(key));
}

static const DataType *check_struct(Checker *c, const Record *record)
{
    Symbol *symbol = NULL;
    const char *key = NULL;
    if (record->tag) {
        key = tag_key(c, record->tag->text);
        symbol = record->has_body && !c->context->scope_depth
                     ? map_get(&c->context->file_scope->symbols, key)
                     : look_up_tag(c, record->tag->text, key);
    }
    if (symbol && !record->has_body)
        return symbol->kind == SYMBOL_TYPE ? symbol->type : NULL;
    if (!symbol || symbol->scope_depth != c->context->scope_depth || !is_incomplete(symbol->type)) {
        DataType *type = NEW(c->arena, DataType);
        *type = (DataType){.kind = DATA_STRUCT, .tag = record->tag ? record->tag->text : NULL};
        symbol = declare_symbol(c, SYMBOL_TYPE, key,
                                (record->tag ? record->tag : record->keyword)->location);
        symbol->type = type;
    }
    if (record->has_body && !define_struct(c, (DataType *)symbol->type, record)) {
        symbol->kind = SYMBOL_INVALID;
        return NULL;
    }
    return symbol->type;
}

static const DataType *check_enum(Checker *c, const Record *record)
{
    const DataType *type = number_type(c->types, SCALAR_INT, 1);
    int64_t value = 0;
    LIST_EACH (item, record->enumerators) {
        const Declarator *enumerator = *item;
        bool is_sound = !enumerator->initialiser ||
                        check_integer_constant(c, enumerator->initialiser, "an enumerator", &value);
        if (value < INT32_MIN || value > UINT32_MAX) {
            report_error(c->diagnostics, enumerator->location, "an enumerator must fit 32 bits");
            value = 0;
        }
        Symbol *symbol = declare_symbol(c, is_sound ? SYMBOL_ENUMERATOR : SYMBOL_INVALID,
                                        enumerator->name, enumerator->location);
        symbol->type = value > INT32_MAX ? number_type(c->types, SCALAR_UINT, 1) : type;
        symbol->integer = value++;
    }
    return type;
}

static const DataType *check_record(Checker *c, const Record *record)
{
    if (strcmp(record->keyword->text, "union") == 0) {
        report_error(c->diagnostics, record->keyword->location,
                     "unions are not supported in device code");
        return NULL;
    }
    return strcmp(record->keyword->text, "enum") == 0 ? check_enum(c, record)
                                                      : check_struct(c, record);
}

/* NULL after an error. A word in this place is a type, even where a variable has its name. */
static const DataType *named_type(Checker *c, const Token *word)
{
    const char *text = word->text;
    const Symbol *symbol = look_up(c, text);
    const DataType *type =
        symbol && symbol->kind == SYMBOL_TYPE ? symbol->type : predefined_type(c->types, text);
    bool may_be_tag = !type || (type->is_matrix && !symbol && c->context->is_brook);
    if (!may_be_tag || (symbol && symbol->kind == SYMBOL_INVALID))
        return type;
    const Symbol *tag = look_up_tag(c, text, tag_key(c, text));
    if (type && !tag)
        return type;
    if (tag && c->context->is_brook)
        return tag->kind == SYMBOL_TYPE ? tag->type : NULL;
    if (tag)
        report_error(c->diagnostics, word->location,
                     "'%s' is a tag; write 'struct %s', or add a typedef", text, text);
    else if (strcmp(text, "shared") == 0)
        report_error(c->diagnostics, word->location, "Brook+'s 'shared' is not supported");
    else
        report_unknown_name(c, word->location, text, WANT_TYPE);
    return NULL;
}

/* The operand never runs, so it reads no scatter. */
static const DataType *type_of_operand(Checker *c, Expr *operand)
{
    const Routine *routine = c->context->routine;
    int count = routine ? routine->parameters.count : 0;
    int *reads = NEW_ARRAY(c->arena, int, count + 1);
    for (int i = 0; i < count; i++)
        reads[i] = routine->parameters.items[i]->read_count;
    bool was_in_signature = c->context->in_signature;
    c->context->in_signature = false;
    c->context->typeof_depth++;
    c->context->dead_depth++;
    operand = check_expression(c, operand);
    c->context->dead_depth--;
    c->context->typeof_depth--;
    c->context->in_signature = was_in_signature;
    for (int i = 0; i < count; i++)
        routine->parameters.items[i]->read_count = reads[i];
    if (operand->category == CATEGORY_STREAM)
        return loaded_type(c->types, operand->type);
    return operand->category == CATEGORY_GATHER || is_valid(require_value(c, operand))
               ? operand->type
               : NULL;
}

const DataType *check_type(Checker *c, const Expr *type)
{
    if (type->left)
        return type_of_operand(c, type->left);
    Specified specified = check_specifiers(c, type->specifiers, WORD_CONST);
    return specified.is_valid &&
                   require_complete(c, specified.type,
                                    &(Declarator){.name = "a value", .location = type->location})
               ? specified.type
               : NULL;
}

/* The words that spell a type, as they are collected. */
typedef struct {
    const DataType *base;
    int base_count, longs, shorts, signs;
    bool is_unsigned, is_void;
} TypeWords;

static bool add_type_word(Checker *c, TypeWords *spelt, const Specifiers *list, const Token *word)
{
    const char *text = word->text;
    if (strcmp(text, "long") == 0) {
        spelt->longs++;
    } else if (strcmp(text, "short") == 0) {
        spelt->shorts++;
    } else if (strcmp(text, "signed") == 0 || strcmp(text, "unsigned") == 0) {
        spelt->signs++;
        spelt->is_unsigned = text[0] == 'u';
    } else if (strcmp(text, "void") == 0) {
        spelt->base_count++;
        spelt->is_void = true;
    } else if (word->kind != TOKEN_IDENTIFIER) {
        spelt->base_count++;
        spelt->base = check_type(c, list->type_of);
        return spelt->base != NULL;
    } else if (list->record && list->record->keyword == word) {
        spelt->base_count++;
        spelt->base = check_record(c, list->record);
        return spelt->base != NULL;
    } else {
        spelt->base_count++;
        spelt->base = named_type(c, word);
        return spelt->base != NULL;
    }
    return true;
}

static bool resolve_type_words(Checker *c, const TypeWords *spelt, const DataType **type)
{
    *type = spelt->base;
    if (!spelt->longs && !spelt->shorts && !spelt->signs)
        return spelt->base_count == 1;
    const DataType *base = spelt->base ? spelt->base : number_type(c->types, SCALAR_INT, 1);
    bool is_resized = spelt->longs || spelt->shorts;
    if (spelt->base_count > 1 || spelt->is_void || spelt->signs > 1 ||
        spelt->longs + 2 * spelt->shorts > 2 || base->kind != DATA_NUMBER ||
        (is_resized && base->scalar != SCALAR_INT) || base->scalar == SCALAR_BOOL ||
        is_real_scalar(base->scalar) || is_unsigned_scalar(base->scalar))
        return false;
    Scalar scalar = spelt->longs ? SCALAR_LONG : spelt->shorts ? SCALAR_SHORT : base->scalar;
    /* Each unsigned type follows its signed one. */
    *type = number_type(c->types, (Scalar)(scalar + spelt->is_unsigned), base->count);
    return true;
}

static int find_word(Checker *c, const char *text)
{
    for (int i = 0; i < COUNT_OF(WORDS); i++)
        if (strcmp(WORDS[i].text, text) == 0) {
            bool may_name_type = WORDS[i].word >= WORD_PIPELINE && WORDS[i].word <= WORD_ITER;
            const Symbol *symbol = may_name_type ? map_get(&c->context->locals, text) : NULL;
            return symbol && symbol->kind == SYMBOL_TYPE ? -1 : WORDS[i].word;
        }
    return -1;
}

int specified_words(Checker *c, const Specifiers *specifiers)
{
    int words = 0;
    LIST_EACH (token, specifiers->words)
        words |= find_word(c, (*token)->text) > 0 ? find_word(c, (*token)->text) : 0;
    return words;
}

Specified check_specifiers(Checker *c, const Specifiers *specifiers, int allowed_words)
{
    Specified result = {.is_valid = true};
    TypeWords spelt = {0};
    LIST_EACH (item, specifiers->words) {
        const Token *token = *item;
        int word = find_word(c, token->text);
        bool is_last = item == &specifiers->words.items[specifiers->words.count - 1];
        if (word < 0 || (is_last && word >= WORD_PIPELINE && !spelt.base_count &&
                         look_up_type(c, token->text))) {
            result.is_valid &= add_type_word(c, &spelt, specifiers, token);
        } else if (word & ~allowed_words & ~WORD_AUTO) {
            report_error(c->diagnostics, token->location, "'%s' is not allowed here", token->text);
            result.is_valid = false;
        } else {
            result.words |= word;
        }
    }
    bool is_spelt = spelt.base_count || spelt.longs || spelt.shorts || spelt.signs;
    if (is_spelt)
        result.words &= ~WORD_AUTO;
    if (result.is_valid && !(result.words & allowed_words & WORD_AUTO) &&
        !resolve_type_words(c, &spelt, &result.type)) {
        report_error(c->diagnostics, specifiers->location, "%s",
                     is_spelt                   ? "these words do not name a type of device code"
                     : result.words & WORD_AUTO ? "'auto' has no value to take its type from here; "
                                                  "use 'typeof', or a template's 'typename'"
                                                : "a type is missing");
        result.is_valid = false;
    }
    return result;
}

static void check_typedef(Checker *c, const Declarator *declarator, const DataType *base)
{
    bool is_plain =
        base && !declarator->refusal && !declarator->mark && !declarator->dimensions.count;
    const DataType *type = is_plain ? base : declared_type(c, base, declarator);
    if (type && (declarator->is_stream || declarator->initialiser)) {
        report_error(c->diagnostics, declarator->location, "a typedef cannot have %s",
                     declarator->is_stream ? "extents" : "an initialiser");
        type = NULL;
    }
    const Symbol *old = map_get(&c->context->file_scope->symbols, declarator->name);
    if (!c->context->scope_depth && old && old->kind == SYMBOL_TYPE && old->type == type)
        return;
    declare_symbol(c, type ? SYMBOL_TYPE : SYMBOL_INVALID, declarator->name, declarator->location)
        ->type = type;
    if (type && type->kind == DATA_STRUCT && !type->name)
        ((DataType *)type)->name = declarator->name;
}

static bool is_constant_expression(const Expr *expr)
{
    for (; expr; expr = expr->left) {
        bool is_variable = expr->kind == EXPR_NAME && expr->symbol->kind != SYMBOL_CONSTANT &&
                           !(expr->symbol->is_const && expr->symbol->has_integer);
        bool is_foldable = expr->kind != EXPR_BUILTIN ||
                           (expr->builtin->code > BUILTIN_MODF && expr->builtin->code < BUILTIN_AS);
        if (is_variable || !is_foldable || expr->kind == EXPR_CALL || expr->kind == EXPR_GATHER ||
            expr->kind == EXPR_ASSIGN || (expr->right && !is_constant_expression(expr->right)) ||
            (expr->kind == EXPR_BINARY && expr->op == OPERATOR_REMAINDER &&
             is_real_scalar(expr->type->scalar)) ||
            (expr->kind == EXPR_CONDITIONAL && !is_constant_expression(expr->condition)))
            return false;
        LIST_EACH (argument, expr->arguments)
            if (!is_constant_expression(*argument))
                return false;
    }
    return true;
}

static void initialise_symbol(Symbol *symbol, Expr *value)
{
    if (!is_valid(value)) {
        if (!symbol->type->size || symbol->is_const)
            symbol->kind = SYMBOL_INVALID;
        return;
    }
    symbol->initialiser = value;
    if (!symbol->type->size)
        symbol->type = value->type;
    symbol->has_integer = symbol->is_const && evaluate_integer(value, &symbol->integer);
    symbol->starts_as_table = symbol->type->has_array && is_constant_expression(value);
    if (symbol->is_const && symbol->starts_as_table)
        symbol->kind = SYMBOL_CONSTANT;
}

static const char *variable_fault(const Declarator *declarator, int words, bool is_local)
{
    if (!(words & WORD_CONST) && (!is_local || words & WORD_STATIC))
        return "must be 'const': device code has no global or static variables";
    if (words & WORD_ITER)
        return "is an iterator, so it needs extents";
    return is_local || declarator->initialiser
               ? NULL
               : "needs its value in this file to be used in device code";
}

/* With `auto`, the initialiser has been checked. */
static void check_variable(Checker *c, Declarator *declarator, Specified base)
{
    bool is_local = c->context->scope_depth > 0, is_auto = base.words & WORD_AUTO;
    const DataType *type = declared_type(c, base.type, declarator);
    const char *fault = type ? variable_fault(declarator, base.words, is_local) : NULL;
    if (fault)
        report_error(c->diagnostics, declarator->location, "'%s' %s", declarator->name, fault);
    if (!type || fault) {
        declare_symbol(c, SYMBOL_INVALID, declarator->name, declarator->location);
        return;
    }
    /* A constant, or an array of unknown size, has no value to use in its own initialiser. */
    bool sees_itself = is_local && type->size && !is_auto;
    Expr *value = declarator->initialiser;
    if (value && !sees_itself && !is_auto)
        value = check_initialiser(c, value, type);
    Symbol *symbol = declare_symbol(c, is_local ? SYMBOL_VARIABLE : SYMBOL_CONSTANT,
                                    declarator->name, declarator->location);
    symbol->type = type;
    symbol->is_const = base.words & WORD_CONST;
    declarator->symbol = symbol;
    if (value)
        initialise_symbol(symbol, sees_itself ? check_initialiser(c, value, type) : value);
    if (symbol->kind == SYMBOL_VARIABLE && symbol->type->size > LOCAL_BYTES_LIMIT)
        report_error(c->diagnostics, declarator->location,
                     "'%s' takes %d bytes, past the limit of 64 KiB of local arrays per element",
                     symbol->name, symbol->type->size);
}

static void check_auto(Checker *c, Declarator *declarator, Specified base)
{
    Expr *value = declarator->initialiser;
    if (!value || value->kind == EXPR_BRACES || declarator->is_stream ||
        declarator->dimensions.count || base.words & WORD_TYPEDEF) {
        report_error(c->diagnostics, declarator->location,
                     "'auto' takes its type and shape from a value, as in 'auto %s = a * b'",
                     declarator->name);
        value = NULL;
    } else {
        value = check_expression(c, value);
        declarator->initialiser =
            value->category == CATEGORY_STREAM ? value : require_value(c, value);
    }
    if (!value || !is_valid(value)) {
        declare_symbol(c, SYMBOL_INVALID, declarator->name, declarator->location);
        return;
    }
    base.type = loaded_type(c->types, value->type);
    if (value->category == CATEGORY_STREAM)
        declare_computed_stream(c, declarator, base);
    else
        check_variable(c, declarator, base);
}

void check_declaration(Checker *c, Stmt *declaration)
{
    bool is_local = c->context->scope_depth > 0;
    int allowed =
        WORD_CONST | WORD_AUTO | WORD_STATIC | WORD_TYPEDEF | (is_local ? WORD_ITER : WORD_EXTERN);
    Specified base = check_specifiers(c, declaration->specifiers, allowed);
    LIST_EACH (item, declaration->declarators) {
        Declarator *declarator = *item;
        if (!base.is_valid)
            declare_symbol(c, SYMBOL_INVALID, declarator->name, declarator->location);
        else if (base.words & WORD_AUTO)
            check_auto(c, declarator, base);
        else if (base.words & WORD_TYPEDEF)
            check_typedef(c, declarator, base.type);
        else if (declarator->is_stream)
            check_stream_declaration(c, declarator, base);
        else if (declarator->initialiser || !(base.words & WORD_EXTERN))
            check_variable(c, declarator, base);
    }
}
