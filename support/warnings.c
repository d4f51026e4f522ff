#include "support/warnings.h"

const char *warning_name(Warning warning)
{
    static const char *const NAMES[WARNING_COUNT] = {
        [WARNING_ARRAY_BOUNDS] = "array-bounds",
        [WARNING_ASSIGNED_CONDITION] = "assigned-condition",
        [WARNING_CHAINED_COMPARISON] = "chained-comparison",
        [WARNING_COMMA] = "comma",
        [WARNING_DIRECTIVE] = "directive",
        [WARNING_FORMAT] = "format",
        [WARNING_MACRO_REDEFINED] = "macro-redefined",
        [WARNING_MATRIX_PRODUCT] = "matrix-product",
        [WARNING_MISSING_INCLUDE] = "missing-include",
        [WARNING_MISSING_RETURN] = "missing-return",
        [WARNING_NAME_CLASH] = "name-clash",
        [WARNING_NARROWING] = "narrowing",
        [WARNING_NOT_ASSOCIATIVE] = "not-associative",
        [WARNING_OCTAL] = "octal",
        [WARNING_REPEATED_ROWS] = "repeated-rows",
        [WARNING_SCATTER_COLLISION] = "scatter-collision",
        [WARNING_SCHEDULE] = "schedule",
        [WARNING_UNUSED_VALUE] = "unused-value",
        [WARNING_UNWRITTEN_OUTPUT] = "unwritten-output",
    };
    return NAMES[warning];
}
