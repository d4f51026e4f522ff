/* The log that printf and assert write to, as ir/passes/reports.c fills it and log.c reads it. A
 * change here changes SK_ABI_VERSION.
 *
 * It is a stream of 8-byte words: a header, records of prints, then records of failures. The
 * records of one log are all as long as its longest.
 *
 * The text that describes a log has four items for each report, each written "length:bytes": a
 * letter for each argument (i, l, f or d), the place, the kernel's name and the printf format. */
#ifndef RUNTIME_LOG_LAYOUT_H
#define RUNTIME_LOG_LAYOUT_H

#include <stdint.h>

typedef enum { LOG_PRINTS, LOG_FAILURES } LogSection;

typedef struct {
    uint32_t counts[2];      /* by section; one more than fit if any were lost */
    uint64_t lowest_failure; /* the complement of a logged failure's rank in element order, or 0 */
} LogHeader;

typedef struct {
    int32_t report;
    /* The region of the stream operation, times LOG_PHASE_UNIT, plus how many subscripts name an
     * element. */
    int32_t phase_and_axes;
    int32_t position[4];
    uint64_t arguments[];
} LogRecord;

enum {
    LOG_WORD = 8,
    LOG_PHASE_UNIT = 8,
    LOG_HEADER_WORDS = 2,
    LOG_RECORD_WORDS = 3, /* before the arguments */
    LOG_SECTION_WORDS = 4 << 20,
    LOG_WORDS = 2 * LOG_SECTION_WORDS,
};

static inline int log_section_start(LogSection section)
{
    return (int)section * LOG_SECTION_WORDS + LOG_HEADER_WORDS;
}

static inline int log_capacity(int record_words)
{
    return (LOG_SECTION_WORDS - LOG_HEADER_WORDS) / record_words;
}

#endif
