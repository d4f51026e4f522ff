/* How entries and their types are spelt in C: what the header and the stubs must agree on. */
#ifndef BACKENDS_HOST_C_INTERFACE_H
#define BACKENDS_HOST_C_INTERFACE_H

#include "ir/ir.h"

typedef struct {
    const DataType *type;
    int index;
    const char *tag;   /* struct: the same in every file that has this definition */
    const char *alias; /* struct: the header's typedef name, or NULL if it has no name */
} CType;

typedef struct {
    const Module *module;
    Arena *arena;
    bool uses_aliases;
    LIST(CType *) types; /* of all parameters, each after its parts */
    Map type_of;         /* DataType to CType */
    Names names;
    Map entry_of; /* interned exported name to Entry */
} CInterface;

/* The header has the types of exported entries and calls structs by their aliases. */
CInterface c_interface(const Module *module, bool is_for_header);

const char *source_base_name(const Module *module);
const char *entry_suffix(const Entry *entry); /* "", "_to_stream" or "_scan" */

/* The interned C name, or NULL if the entry is not exported. */
const char *exported_name(CInterface *c, const Entry *entry);

/* `name`, changed if C++ or a standard header would not allow it. */
const char *portable_name(Arena *arena, const char *name);

/* As the stubs spell it; for an array, its innermost element. */
const char *c_type_name(Arena *arena, const DataType *type);

bool is_stream_parameter(const Parameter *parameter);
void print_struct_definition(Text *out, CInterface *c, const CType *type);
void print_prototype(Text *out, CInterface *c, const Entry *entry);

#endif
