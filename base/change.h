/* base/change.h: the two changes that cross the layers: one to a source table, and one to a view. */
#pragma once
#include "base/value.h"

typedef enum {
    CHANGE_NONE, /* A record that holds no row: it only moves the offset. */
    CHANGE_UPSERT,
    CHANGE_DELETE,
    CHANGE_TRUNCATE,
    CHANGE_BLIND_TOMBSTONE, /* A tombstone whose key names no row: harmless only right after a delete. */
} change_op;

typedef struct {
    slice key; /* The finished primary key (base/key.h). */
    slice row; /* Every field of the table's schema (base/row.h), for an upsert. */
    /* Place in the database's log, to order records of different partitions. Larger is later; 0 is unknown. */
    wide position;
    int64_t source_ms; /* The database's time for the change; 0 is unknown. */
    /* Not 0 on the halves of a primary-key change: a hash of old key, new key and position, the same on both. The
     * upsert needs it only when it is `incomplete`. */
    uint64_t link;
    change_op op;
    bool incomplete; /* The row holds an unavailable field. */
} row_change;

/* Rows have every field of the view's schema. `before` is absent for an insert, `after` for a delete. */
typedef struct {
    slice before, after;
    uint64_t version;
} view_change;
