/* The units that four warps share, the copy engine, and their signals. */
#include "ir/group_units.h"
#include "backends/ptx/writer.h"

static int sum_count(const Op *sums)
{
    return sums->as.group.width * UNIT_ROWS / UNIT_THREADS;
}

static const char *sum_register(Writer *w, const Op *sums, int index)
{
    return arena_format(w->arena, "%s_sum%d", operand(w, sums->results[0]), index);
}

static void write_group_product(Writer *w, const Op *op)
{
    const Op *sums = op->operands[0]->op;
    const GroupUnit *unit = sums->as.group.unit;
    const FormatInfo *format = &MATRIX_FORMATS[unit->rows];
    const char *keeps = in_register(w, op->operands[3]), *options = "";
    Text list = {0};
    for (int i = 0; i < sum_count(sums); i++)
        text_format(&list, "%s%s", i ? ", " : "", sum_register(w, sums, i));
    if (unit->can_transpose)
        options = arena_format(w->arena, ", 1, 1, %d, %d", sums->as.group.transposes_rows,
                               sums->as.group.transposes_columns);
    instruction(w, "wgmma.mma_async.sync.aligned.m%dn%dk%d.%s.%s.%s {%s}, %s, %s, %s%s", UNIT_ROWS,
                sums->as.group.width, STEP_BYTES / 4 * format->per_word, format->sum_name,
                format->name, MATRIX_FORMATS[unit->columns].name, text_string(&list),
                operand(w, op->operands[1]), operand(w, op->operands[2]), keeps, options);
    text_free(&list);
}

static void write_signal(Writer *w, const Op *op)
{
    const char *at = in_register(w, op->operands[0]), *value = operand(w, op->operands[1]);
    if (op->as.number == SIGNAL_START) {
        instruction(w, "mbarrier.init.shared.b64 [%s], %s", at, value);
        instruction(w, "fence.proxy.async");
    } else if (op->as.number == SIGNAL_ARRIVE) {
        instruction(w, "mbarrier.arrive.shared.b64 _, [%s]", at);
    } else if (op->as.number == SIGNAL_EXPECT) {
        instruction(w, "mbarrier.arrive.expect_tx.shared.b64 _, [%s], %s", at, value);
    } else {
        const char *again = new_label(w, "await"), *has_passed = temporary(w, IR_BOOL);
        place_label(w, again);
        instruction(w, "mbarrier.try_wait.parity.shared.b64 %s, [%s], %s", has_passed, at, value);
        instruction(w, "@!%s bra %s", has_passed, again);
    }
}

static void write_copy_box(Writer *w, const Op *op)
{
    const char *map = temporary(w, IR_I64), *from[2 + AXES];
    for (int i = 0; i < COUNT_OF(from); i++)
        from[i] = in_register(w, op->operands[1 + i]);
    instruction(w, "mov.b64 %s, in_block", map);
    instruction(w, "cvta.param.u64 %s, %s", map, map);
    instruction(w, "add.s64 %s, %s, %d", map, map, box_offset(w->interface, op));
    instruction(w,
                "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                "[%s], [%s, {%s, %s, %s, %s}], [%s]",
                from[0], map, from[2], from[3], from[4], from[5], from[1]);
}

void write_group_op(Writer *w, const Op *op)
{
    const Op *sums = op->code == OP_READ_SUMS ? op->operands[0]->op : op;
    switch (op->code) {
    case OP_SHARED_ADDRESS:
        instruction(w, "cvt.u32.u64 %s, %s", operand(w, op->results[0]),
                    operand(w, op->operands[0]));
        break;
    case OP_SIGNAL: write_signal(w, op); break;
    case OP_COPY_BOX: write_copy_box(w, op); break;
    case OP_SUMS:
        text_format(&w->declarations, "    .reg .%s %s_sum<%d>;\n",
                    bits_suffix(MATRIX_FORMATS[sums->as.group.unit->rows].sum),
                    operand(w, sums->results[0]), sum_count(sums));
        break;
    case OP_BEGIN_PRODUCTS: instruction(w, "wgmma.fence.sync.aligned"); break;
    case OP_GROUP_PRODUCT: write_group_product(w, op); break;
    case OP_END_PRODUCTS: instruction(w, "wgmma.commit_group.sync.aligned"); break;
    case OP_AWAIT_PRODUCTS:
        instruction(w, "wgmma.wait_group.sync.aligned %d", op->as.number);
        break;
    default:
        for (int i = 0; i < op->result_count; i++)
            instruction(w, "mov.%s %s, %s", bits_suffix(op->results[i]->type),
                        operand(w, op->results[i]), sum_register(w, sums, i));
    }
}
