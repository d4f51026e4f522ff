/* A callee as a function, which returns its first result and sets the rest through pointers. */
#include "backends/c/printer.h"

#include <string.h>

static const char *parameter_list(Printer *p, const Subroutine *callee)
{
    const char *list = "";
    for (int i = 0; i < callee->parameters.count; i++)
        list = arena_format(p->arena, "%s, %s sk_in%d", list,
                            type_name(p, callee->parameters.items[i], callee->lanes), i);
    for (int i = 1; i < callee->results.count; i++)
        list = arena_format(p->arena, "%s, %s *sk_out%d", list,
                            type_name(p, callee->results.items[i], callee->lanes), i);
    return *list ? list + strlen(", ") : "void";
}

void print_callee(Printer *p, const Subroutine *callee)
{
    const Region *body = callee->function->body;
    const char *result = type_name(p, callee->results.items[0], callee->lanes), *first = NULL;
    count_uses(p, body);
    line(p, "static %s__attribute__((noinline)) %s %s(%s)\n{", simd_attribute(callee->simd), result,
         callee->name, parameter_list(p, callee));
    p->indent++;
    print_region(p, body);
    REGION_EACH (op, body) {
        if (op->code != OP_RESULT)
            continue;
        const char *value = lane_spelling(p, op->operands[0], callee->lanes);
        if (first)
            line(p, "*sk_out%d = %s;", op->as.argument.parameter, value);
        else
            first = value;
    }
    line(p, "return %s;", first);
    p->indent--;
    line(p, "}");
}

/* In C it joins the helpers. OpenCL's are pieces of the program. */
static void define_callee(const Printer *caller, const Subroutine *callee)
{
    Definitions *definitions = callee->lanes ? caller->lane_definitions : caller->definitions;
    if (caller->dialect->where != IN_C || !is_new_definition(definitions, callee->name))
        return;
    Text text = {0};
    Arena *arena = arena_create();
    Printer p = printer_start(arena, &text, caller->module, caller->dialect, caller->definitions);
    p.lane_definitions = caller->lane_definitions;
    p.architecture = caller->architecture;
    print_callee(&p, callee);
    text_format(&definitions->text, "%s\n", text_string(&text));
    text_free(&text);
    arena_destroy(arena);
}

void print_callee_call(Printer *p, const Op *op)
{
    const Subroutine *callee = op->as.call.callee;
    const char *list = "";
    define_callee(p, callee);
    for (int i = 0; i < op->operand_count; i++)
        list = arena_format(p->arena, "%s, %s", list,
                            lane_spelling(p, op->operands[i], callee->lanes));
    for (int i = 1; i < op->result_count; i++) {
        line(p, "%s %s;", type_of(p, op->results[i]), name_value(p, op->results[i]));
        list = arena_format(p->arena, "%s, &%s", list, spelling(p, op->results[i]));
    }
    define(p, op->results[0],
           arena_format(p->arena, "%s(%s)", callee->name, *list ? list + strlen(", ") : ""));
}
