/* Builds a launch with a barrier under the control that argv[1] names, and verifies it. */
#include "ir/builder.h"

#include <string.h>

static Value *through_memory(Builder *b, Space space, Value *condition)
{
    Value *array = ir_array(b, (Array){.type = IR_I32, .space = space, .count = 1});
    ir_begin_if(b, condition);
    ir_set(b, array, ir_i32(b, 0), ir_i32(b, 1));
    ir_end(b, NO_VALUES);
    return ir_get(b, array, ir_i32(b, 0));
}

static void begin_control(Builder *b, const char *kind, const Op *launch)
{
    Value *is_first = ir_with(b, OP_EQ, launch_thread(launch), 0);
    if (!strcmp(kind, "group"))
        ir_begin_for(b, launch_group(launch), NO_VALUES);
    else if (!strcmp(kind, "shared"))
        ir_begin_for(b, through_memory(b, SPACE_SHARED, is_first), NO_VALUES);
    else if (!strcmp(kind, "private"))
        ir_begin_for(b, through_memory(b, SPACE_PRIVATE, is_first), NO_VALUES);
    else if (!strcmp(kind, "later_turn"))
        ir_begin_while(b, VALUES(ir_bool(b, true)));
    else
        ir_begin_if(b, is_first);
}

int main(int argc, char **argv)
{
    Arena *arena = arena_create();
    Options options = {0};
    Entry entry = {.name = "test"};
    Function *function = function_create(module_create(arena, &options, NULL, NULL), &entry);
    Builder *b = builder_start(function);
    Launch about = {.name = "test", .targets = TARGET_GPU, .threads = 64};
    const Op *launch = ir_begin_launch(b, about, ir_i32(b, 8), ir_i64(b, 1), NO_VALUES);
    begin_control(b, argv[argc - 1], launch);
    ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
    Value *goes_on = ir_with(b, OP_EQ, launch_thread(launch), 1);
    ir_end(b, b->region->owner->code == OP_WHILE ? VALUES(goes_on) : NO_VALUES);
    ir_end(b, NO_VALUES);
    builder_finish(b);
    verify_function(function, "building");
    return 0;
}
