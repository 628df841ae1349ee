/* cdc/evidence.h: what sample values show of a column's SQL type. */
#pragma once
#include "cdc/datum.h"

typedef struct evidence evidence;

evidence *evidence_new(arena *a);

/* Records may come in any order; `written_ms` tells the newest. What is kept goes to `a`; the rest to `scratch`. */
void evidence_add(evidence *e, const datum *d, const wire_type *wire, int64_t written_ms, arena *a, arena *scratch);

typedef struct {
    type type;
    const char *note;     /* Where the type is a guess. */
    bool base64_decimals; /* The values may be decimals in base64 with no schema. */
} verdict;

verdict evidence_judge(const evidence *e, const char *name, arena *a);
