/* join/fold.c: replaying each key's changes over its stored row.
 *
 * Offsets order the records of one lane. Where a row's records come from two, source positions decide; a deleted row
 * leaves a grave (time, lane, position), so that an older record cannot bring it back. */
#include "join/fold.h"

#include "base/sort.h"
#include "join/toast.h"

#define COPIED_ROW_BYTES_MAX 128
#define CLOCK_SKEW_MS (60 * 1000) /* Between the database, the connector and the brokers. */
#define NO_ORDER_REMEDY \
    "Key the topic by the table's primary key, or keep Debezium's \"source\" block in its records. " REREAD_REMEDY

typedef enum { ROW_UNKNOWN, ROW_DELETED, ROW_PRESENT } presence;

/* A key, as its changes so far leave it. Of a deleted row, only lane and position count. */
typedef struct {
    presence is;
    stored_row row;
} history;

typedef struct {
    const fold *fold;
    cursor *rows, *graves;
    bool truncated;
    truncation truncate;
    buf grave_edits, text;
    buf linked; /* The indexes of the edits whose rows wait for the other half of a key change. */
} folder;

static slice keep_text(folder *f)
{
    slice kept = arena_copy(f->fold->arena, buf_slice(&f->text));
    f->text.len = 0;
    return kept;
}

/* Whether the last truncate, read from another lane, has already removed this change's row. */
static bool precedes_truncate(folder *f, const arrival *a, bool *precedes)
{
    const row_change *c = a->change;
    *precedes = false;
    if (!f->truncated || a->lane == f->truncate.lane || (c->op == CHANGE_DELETE && !c->position))
        return true;
    /* An incremental snapshot's rows have no position. One that was read well after the truncate reached Kafka is
     * later. */
    if (!c->position && f->truncate.written_ms && c->source_ms - CLOCK_SKEW_MS > f->truncate.written_ms)
        return true;
    *precedes = c->position < f->truncate.position;
    if (!c->position)
        return fail(f->fold->err, ERR_INPUT, NO_ORDER_REMEDY,
                    "the table was truncated on another partition, and no source position tells whether this record "
                    "came before that or after");
    if (*precedes && c->source_ms > f->truncate.source_ms && f->truncate.source_ms)
        return fail(f->fold->err, ERR_INPUT, "Check whether the database was restored or replaced. " REREAD_REMEDY,
                    "this record's source position lies before the table's last truncate, but its time after it");
    return true;
}

/* Whether a change from another lane is older than what the key already shows, or is the same record again. */
static bool is_stale(folder *f, history *h, const row_change *c, bool *stale)
{
    bool deletes = c->op == CHANGE_DELETE;
    if (c->position && h->row.position && c->position != h->row.position) {
        *stale = c->position < h->row.position;
    } else if (deletes ? h->is == ROW_DELETED : h->is == ROW_PRESENT && slice_equal(c->row, h->row.fields)) {
        *stale = true; /* Either order gives the same. */
        h->row.lane = c->position && h->row.position ? TWO_LANES : h->row.lane;
    } else if (c->incomplete && h->is == ROW_PRESENT && c->position && h->row.position) {
        *stale = true; /* The same record, whose placeholders the stored row has had filled. */
        h->row.lane = TWO_LANES;
    } else if (c->position && h->row.position && deletes == (h->is == ROW_PRESENT)) {
        *stale = deletes; /* One update changed the Kafka key, and came as a delete and a create. */
    } else {
        return fail(f->fold->err, ERR_INPUT, NO_ORDER_REMEDY,
                    "this row also has a record on another partition, and no source position tells which is later");
    }
    return true;
}

static bool replay(folder *f, history *h, const arrival *a)
{
    const row_change *c = a->change;
    bool stale;
    if (!precedes_truncate(f, a, &stale))
        return false;
    if (stale)
        return true;
    if (h->is != ROW_UNKNOWN && a->lane != h->row.lane && !is_stale(f, h, c, &stale))
        return false;
    if (stale) {
        if (h->is == ROW_PRESENT && h->row.borrowed.len && c->op == CHANGE_UPSERT)
            toast_repay(f->fold, &h->row, c->row);
        return true;
    }
    stored_row next = {.lane = a->lane, .position = c->position, .fields = c->row};
    if (c->op == CHANGE_DELETE && c->link && h->is == ROW_PRESENT)
        toast_bequeath(f->fold, c->link, &h->row);
    if (c->op == CHANGE_UPSERT && c->incomplete)
        toast_keep(f->fold, &next, h->is == ROW_PRESENT ? &h->row : NULL, c->link);
    *h = (history){c->op == CHANGE_DELETE ? ROW_DELETED : ROW_PRESENT, next};
    return true;
}

static history recall(folder *f, slice key, slice stored, slice *grave)
{
    *grave = !stored.ptr && f->graves ? cursor_get(f->graves, key) : NO_SLICE;
    if (stored.ptr)
        return (history){ROW_PRESENT, stored_read(stored)};
    if (!grave->ptr)
        return (history){.is = ROW_UNKNOWN};
    slice rest = *grave;
    row_next_field(&rest);
    return (history){ROW_DELETED, stored_read(rest)};
}

static void conclude(folder *f, const history *h, tree_edit edit, slice grave, buf *rows)
{
    if (f->graves && (h->is == ROW_DELETED || grave.ptr)) {
        row_add_int(&f->text, f->fold->now_s);
        stored_write(&(stored_row){.lane = h->row.lane, .position = h->row.position}, &f->text);
        slice dug = keep_text(f);
        BUF_PUSH(&f->grave_edits, tree_edit) = (tree_edit){edit.key, h->is == ROW_DELETED ? dug : NO_SLICE, grave};
    }
    if (h->is == ROW_PRESENT) {
        stored_write(&h->row, &f->text);
        edit.value = keep_text(f);
    }
    if (h->is == ROW_PRESENT && h->row.link)
        BUF_PUSH(&f->linked, size_t) = BUF_COUNT(rows, tree_edit);
    else if (slice_equal(edit.value, edit.old))
        return;
    BUF_PUSH(rows, tree_edit) = edit;
}

static bool fold_keys(folder *f, const arrival *arrivals, const uint32_t *order, size_t count, buf *rows)
{
    for (size_t i = 0, asked = 0; i < count;) {
        for (; f->rows && asked <= i; asked += READ_AHEAD_KEYS)
            cursor_read_ahead(f->rows, (key_list){arrivals, sizeof *arrivals, order, count}, asked);
        slice key = arrivals[order[i]].key, grave;
        slice stored = f->rows ? cursor_get(f->rows, key) : NO_SLICE;
        history h = recall(f, key, stored, &grave);
        for (; i < count && slice_equal(arrivals[order[i]].key, key); i++) {
            sort_prefetch(arrivals, sizeof *arrivals, order, i, count);
            if (i + PREFETCH_STEP < count && arrivals[order[i + PREFETCH_STEP]].change)
                prefetch_bytes((slice){(const char *)arrivals[order[i + PREFETCH_STEP]].change, sizeof(row_change)});
            if (arrivals[order[i]].change && !replay(f, &h, &arrivals[order[i]]))
                return false;
        }
        /* Later passes read the edits in order, so each one's key, old row and new row should lie side by side. */
        tree_edit edit = {.key = arena_copy(f->fold->arena, key), .old = stored};
        if (stored.ptr && stored.len <= COPIED_ROW_BYTES_MAX)
            edit.old = arena_copy(f->fold->arena, stored);
        conclude(f, &h, edit, grave, rows);
    }
    return true;
}

bool fold_changes(const fold *context, buf *arrivals, buf *rows)
{
    const table_plan *t = context->table;
    folder f = {.fold = context};
    if (t->table->stored) {
        f.rows = cursor_open(context->before, t->rows);
        f.graves = context->partitioned && t->table->changelog ? cursor_open(context->before, t->graves) : NULL;
        f.truncated = fold_last_truncate(context, &f.truncate);
        toast_call_heirs(context, arrivals);
    }
    buf sort_work = {0};
    size_t count = BUF_COUNT(arrivals, arrival);
    const uint32_t *order = sort_by_key(arrivals->ptr, sizeof(arrival), count, &sort_work);
    bool ok = fold_keys(&f, BUF_ITEMS(arrivals, arrival), order, count, rows);

    /* Only now has every delete of the batch left what it had to leave. */
    for (size_t i = 0; ok && i < BUF_COUNT(&f.linked, size_t); i++) {
        tree_edit *edit = &BUF_ITEMS(rows, tree_edit)[BUF_ITEMS(&f.linked, size_t)[i]];
        stored_row row = stored_read(edit->value);
        toast_inherit(context, edit->key, &row);
        stored_write(&row, &f.text);
        edit->value = keep_text(&f);
    }
    if (ok && f.graves)
        tree_write(context->txn, t->graves, BUF_ITEMS(&f.grave_edits, tree_edit), BUF_COUNT(&f.grave_edits, tree_edit));
    buf_free(&sort_work);
    buf_free(&f.grave_edits);
    buf_free(&f.text);
    buf_free(&f.linked);
    return ok;
}

void fold_expire(const fold *f, const tree *tr, int64_t age_s, size_t count, buf *from)
{
    cursor *c = cursor_open(txn_reader(f->txn), tr);
    cursor_show_deleted(c); /* So that `count` bounds the work. */
    buf expired = {0};
    tree_entry found;
    bool more = cursor_seek(c, buf_slice(from), &found);
    for (; more && count > 0; more = cursor_step(c, &found), count--)
        if (found.value.len && row_get(found.value, 0).i < f->now_s - age_s)
            BUF_PUSH(&expired, tree_edit) = (tree_edit){.key = arena_copy(f->arena, found.key)};
    from->len = 0;
    if (more)
        buf_add(from, found.key);
    tree_write(f->txn, tr, BUF_ITEMS(&expired, tree_edit), BUF_COUNT(&expired, tree_edit));
    buf_free(&expired);
}
