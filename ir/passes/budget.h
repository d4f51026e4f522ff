/* Bounds what `expand` makes of launches that inlining has multiplied. A launch's variants are some
 * twenty times its plain size, so a few lines of pipelines that call pipelines could take minutes.
 */
#ifndef IR_PASSES_BUDGET_H
#define IR_PASSES_BUDGET_H

#include "ir/builder.h"

/* One for a module. */
typedef struct Budget Budget;

/* Planned at the first call, before any function is expanded. NULL, after an error, if even the
 * plain translations would be too much. */
Budget *module_budget(Module *module);

bool affords_variants(Budget *budget, const Op *launch);
void charge_launch(Budget *budget, const Op *launch, int64_t ops);

#endif
