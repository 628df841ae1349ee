/* join/truncate.c: emptying a table, a bounded part at a time.
 *
 * A truncate arrives on one partition. Rows from that one are older than it; for the others, source positions tell,
 * since a truncate locks the table. It is then kept as a fact, against records still unread. */
#include "base/text.h"
#include "join/fold.h"

#define ROWS_PER_COMMIT 200000
#define NO_ORDER_REMEDY                                                                                              \
    REREAD_REMEDY " With one partition this cannot recur. With more, a truncate needs Debezium's \"source\" block, " \
                  "and cannot follow an incremental snapshot."

static bool no_order(const fold *f, slice fields)
{
    buf key = {0};
    text_write_key(&f->table->table->schema, fields, &key);
    error_set(f->err, ERR_INPUT, (place){0}, NO_ORDER_REMEDY,
              "this truncate has no order against row %s, which came from another partition: a source position is "
              "missing",
              buf_text(&key));
    buf_free(&key);
    return false;
}

bool fold_truncate(const fold *f, const truncation *t, buf *from, buf *rows)
{
    if (f->partitioned && !t->position)
        return fail(f->err, ERR_INPUT, NO_ORDER_REMEDY,
                    "this truncate has no source position, and so no order against the topic's other partitions");
    cursor *c = cursor_open(f->before, f->table->rows);
    tree_entry found;
    bool more = cursor_seek(c, buf_slice(from), &found);
    for (; more && BUF_COUNT(rows, tree_edit) < ROWS_PER_COMMIT; more = cursor_step(c, &found)) {
        stored_row row = stored_read(found.value);
        if (row.lane != t->lane && !row.position)
            return no_order(f, row.fields);
        if (row.position < t->position || row.lane == t->lane)
            BUF_PUSH(rows, tree_edit) = (tree_edit){.key = found.key, .old = found.value};
    }
    from->len = 0;
    if (more) {
        buf_add(from, found.key);
        return true;
    }
    /* With one lane nothing older is left to read, and a replayed truncate must not undo a later one. */
    truncation last;
    bool had_one = fold_last_truncate(f, &last);
    if (!f->partitioned || (had_one && last.position > t->position))
        return true;
    bool on_two_lanes = had_one && last.position == t->position && last.lane != t->lane;
    buf fact = {0};
    row_add_int(&fact, t->position);
    row_add_int(&fact, t->source_ms);
    row_add_int(&fact, on_two_lanes ? TWO_LANES : t->lane);
    row_add_int(&fact, t->written_ms);
    txn_set_fact(f->txn, f->table->truncate_fact, buf_slice(&fact));
    buf_free(&fact);
    return true;
}

bool fold_last_truncate(const fold *f, truncation *out)
{
    slice fact = snapshot_fact(f->before, f->table->truncate_fact);
    if (fact.ptr)
        *out = (truncation){row_get(fact, 0).i, (int64_t)row_get(fact, 1).i, (uint32_t)row_get(fact, 2).i,
                            (int64_t)row_get(fact, 3).i};
    return fact.ptr;
}
