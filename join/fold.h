/* join/fold.h: from a table's changes, in the order they were read, to one edit for each row. Pipeline thread only. */
#pragma once
#include "join/inputs.h"
#include "join/layout.h"
#include "join/stored.h"

/* Reading the same topic again would meet the same records, so the snapshot needs an empty one. */
#define REREAD_REMEDY "To go on, snapshot the table into an empty topic, and run `cdcjoin repair --reread TABLE`."

/* The lane of a row or truncate whose record a restarted connector repeated on a second one. Either lane may still
 * bring repeats of older records with nothing newer behind them, so only positions can order what follows. */
#define TWO_LANES UINT32_MAX

/* One table in one commit. */
typedef struct {
    const table_plan *table;
    snapshot *before;
    txn *txn;
    arena *arena;     /* Lasts until the commit ends. */
    bool partitioned; /* Its records come from several lanes, which have no order among them. */
    int64_t now_s;
    errinfo *err;
} fold;

/* Appends the tree_edits to `rows`, in key order. May add to `arrivals`. */
MUST_USE bool fold_changes(const fold *f, buf *arrivals, buf *rows);

/* A truncate, which removes what was written before it. */
typedef struct {
    wide position;
    int64_t source_ms;
    uint32_t lane;
    int64_t written_ms; /* Its record's time in Kafka; 0 if unknown. */
} truncation;

/* Appends deletions to `rows` for a bounded part of the table, from the key `from` on. Leaves in `from` the key to
 * go on with, or nothing once the truncate is complete. */
MUST_USE bool fold_truncate(const fold *f, const truncation *t, buf *from, buf *rows);

/* The table's last complete truncate; false if it has had none. */
bool fold_last_truncate(const fold *f, truncation *out);

/* Deletes the entries older than `age_s` among the `count` that follow the key `from`, and moves `from` on. The
 * tree's values start with a time. */
void fold_expire(const fold *f, const tree *tr, int64_t age_s, size_t count, buf *from);
