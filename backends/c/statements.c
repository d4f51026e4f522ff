/* Regions as C statements, with the source lines that they came from as comments. What an if yields
 * and what a loop carries become variables declared ahead of it. */
#include "backends/c/printer.h"

#include <ctype.h>
#include <string.h>

/* Clang refuses braces nested 256 deep, so past this depth control flow uses labels. */
enum { DEEPEST_BRACES = 100, LONGEST_COMMENT = 160 };

static bool is_users(Location location)
{
    return location.file && !location.file->is_library;
}

static void comment_source(Printer *p, Location location)
{
    if (p->is_anonymous || !is_users(location) ||
        (location.file == p->commented.file &&
         location_line(location) == location_line(p->commented)))
        return;
    p->commented = location;
    size_t length;
    const char *source = location_line_text(location, &length);
    for (; length && isspace((unsigned char)*source); length--)
        source++;
    Text safe = {0};
    text_put_comment(&safe, source, length < LONGEST_COMMENT ? length : LONGEST_COMMENT);
    line(p, "/* %d: %s */", location_line(location), text_string(&safe));
    text_free(&safe);
}

static void print_branch(Printer *p, const Op *op, const Region *region)
{
    p->indent++;
    print_region(p, region);
    for (int i = 0; i < op->result_count; i++)
        line(p, "%s = %s;", spelling(p, op->results[i]),
             lane_spelling(p, region->yields.items[i], op->results[i]->lanes));
    p->indent--;
}

static void print_deep_if(Printer *p, const Op *op)
{
    int label = ++p->label_count;
    line(p, "if (!%s) goto sk_else_%d;", grouped(p, spelling(p, op->operands[0])), label);
    print_branch(p, op, op->regions[0]);
    line(p, "goto sk_end_%d; sk_else_%d:;", label, label);
    if (op->region_count > 1)
        print_branch(p, op, op->regions[1]);
    line(p, "sk_end_%d:;", label);
}

static void print_if(Printer *p, const Op *op)
{
    for (int i = 0; i < op->result_count; i++)
        line(p, "%s %s;", type_of(p, op->results[i]), name_value(p, op->results[i]));
    if (p->indent > DEEPEST_BRACES) {
        print_deep_if(p, op);
        return;
    }
    line(p, "if (%s) {", spelling(p, op->operands[0]));
    print_branch(p, op, op->regions[0]);
    if (op->region_count > 1 && (op->result_count || op->regions[1]->first)) {
        line(p, "} else {");
        print_branch(p, op, op->regions[1]);
    }
    line(p, "}");
}

/* All at once: a carried value that is yielded in another's place is read before any changes. */
static void assign_carried(Printer *p, const Region *body, int first)
{
    const char **next = NEW_ARRAY(p->arena, const char *, body->yields.count);
    for (int i = 0; i < body->yields.count; i++) {
        const Value *yield = body->yields.items[i], *carried = body->arguments.items[first + i];
        next[i] = lane_spelling(p, yield, carried->lanes);
        yield = without_promises(body->yields.items[i]);
        if (yield != carried && !yield->op && yield->region == body) {
            const char *copy = fresh_name(p, yield->name);
            line(p, "%s %s = %s;", type_of(p, carried), copy, next[i]);
            next[i] = copy;
        }
    }
    for (int i = 0; i < body->yields.count; i++)
        if (body->yields.items[i] != body->arguments.items[first + i])
            line(p, "%s = %s;", spelling(p, body->arguments.items[first + i]), next[i]);
}

static void print_loop(Printer *p, const Op *op)
{
    const Region *body = op->regions[0];
    int first = op->code == OP_FOR;
    for (int i = first; i < op->operand_count; i++) {
        const Value *carried = body->arguments.items[i];
        define(p, carried, lane_spelling(p, op->operands[i], carried->lanes));
        spell_as(p, op->results[i - first], spelling(p, carried));
    }
    const Value *control = body->arguments.items[0];
    const char *type = type_name(p, IR_I32, 0);
    const char *name = first ? fresh_name(p, control->name ? control->name : "i") : NULL;
    if (first)
        spell_as(p, control, name);
    const char *test = first ? arena_format(p->arena, "%s < %s", name, spelling(p, op->operands[0]))
                             : spelling(p, control);
    int label = p->indent > DEEPEST_BRACES ? ++p->label_count : 0;
    if (label) {
        if (first)
            line(p, "%s %s = 0;", type, name);
        line(p, "sk_turn_%d: if (!(%s)) goto sk_end_%d;", label, test, label);
    } else if (first) {
        if (op->as.unroll > 0 && p->dialect->where == IN_OPENCL)
            line(p, "#pragma unroll %d", op->as.unroll);
        line(p, "for (%s %s = 0; %s; %s++) {", type, name, test, name);
    } else {
        line(p, "while (%s) {", test);
    }
    p->indent++;
    print_region(p, body);
    assign_carried(p, body, first);
    p->indent--;
    if (label)
        line(p, "%s%s goto sk_turn_%d; sk_end_%d:;", first ? name : "", first ? "++;" : "", label,
             label);
    else
        line(p, "}");
}

static void print_statement(Printer *p, const Op *op)
{
    switch (op->code) {
    case OP_IF: print_if(p, op); break;
    case OP_FOR:
    case OP_WHILE: print_loop(p, op); break;
    case OP_ARRAY:
    case OP_GET:
    case OP_SET:
    case OP_ARRAY_ATOMIC: print_array_op(p, op); break;
    case OP_CALL: print_callee_call(p, op); break;
    case OP_BARRIER: line(p, "%s", p->dialect->barrier); break;
    case OP_SIZE_GROUP: break;
    case OP_FENCE: line(p, "%s", p->dialect->fence); break;
    case OP_DEBUG_VARIABLE:
    case OP_DEBUG_SET: print_debug_op(p, op); break;
    default:
        if (p->host)
            print_host_op(p, op);
        else if (is_access(op))
            print_access(p, op);
        else if (op->code != OP_RESULT) /* A callee returns them all at its end. */
            print_lane_op(p, op);
    }
}

static bool is_expression(const Op *op)
{
    return op_has(op, PURE) || op->code == OP_ADDRESS;
}

static bool is_alias(const Op *op)
{
    return op->code == OP_ADDRESS || op->code == OP_ASSUME;
}

/* Pure ops move, so for the debugger they belong to the line of the next op that cannot. */
static void find_debug_line(Printer *p, const Op *op)
{
    while (op && is_expression(op))
        op = op->next;
    if (op && is_users(op->location))
        p->debug_line = op->location;
}

void print_region(Printer *p, const Region *region)
{
    int outer_names = p->debug_names.count;
    bool follows_statement = true;
    REGION_EACH (op, region) {
        if (p->is_debugged && follows_statement)
            find_debug_line(p, op);
        follows_statement = !is_expression(op);
        if (follows_statement) {
            comment_source(p, op->location);
            print_statement(p, op);
            continue;
        }
        const char *expression = pure_expression(p, op);
        if (is_alias(op)) {
            spell_as(p, op->results[0], expression);
        } else if (!try_to_fold(p, op, expression)) {
            comment_source(p, op->location);
            define(p, op->results[0], expression);
        }
    }
    p->debug_names.count = outer_names;
}
