/* join/diff.h: a view's net changes in one commit, written to the outbox. Pipeline thread only. */
#pragma once
#include "join/overlay.h"
#include "join/plan.h"
#include "state/spill.h"

/* Asked about each change that goes to a sink, before it is committed. Fails with an ERR_INPUT. */
typedef struct {
    bool (*admit)(void *context, const view_plan *v, const view_change *change, errinfo *err);
    void *context;
} change_guard;

/* One view in one commit. */
typedef struct {
    const view_plan *view;
    snapshot *before;
    txn *txn;
    outbox *outbox;
    change_guard guard;
    spill *tuples, *claims; /* Empty, and left so. */
    errinfo *err;

    uint64_t changes, rows_read;
    size_t widest;  /* The most rows that one changed row reached, */
    buf widest_key; /* and under which join key. The caller frees it. */
} diff;

/* What the batch changes. */
MUST_USE bool diff_batch(diff *d, const table_delta *deltas);

/* Every row, as an insert. */
MUST_USE bool diff_everything(diff *d);

MUST_USE bool diff_publish(diff *d, uint32_t stream, slice before, slice after);
