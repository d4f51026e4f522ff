/* Bounds what `expand` makes of launches that inlining has multiplied. A launch's variants are some
 * twenty times its plain size, so a few lines of pipelines that call pipelines could take minutes. */
#ifndef IR_PASSES_BUDGET_H
#define IR_PASSES_BUDGET_H

#include "ir/builder.h"

typedef struct {
    Function *function;
    Map multiplied; /* the launches that it covers */
    int64_t limit;
    int64_t left; /* in ops, after the plain translation of those still to come */
    bool has_run_out;
} Budget;

/* False, after an error, if even their plain translations would be too much. */
bool plan_budget(Budget *budget, Arena *arena, Function *function);

bool affords_variants(Budget *budget, const Op *launch);
void charge_launch(Budget *budget, const Op *launch, int64_t ops);

#endif
