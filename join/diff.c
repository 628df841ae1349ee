/* join/diff.c: walking from each changed row to the tuples that it changes, and netting those by the view's key. */
#include "join/diff.h"

#include "base/key.h"
#include "base/text.h"
#include "join/claims.h"
#include "join/edit_notes.h"
#include "join/scan.h"
#include "join/walk.h"

typedef struct {
    diff *diff;
    walk walk;
    buf row, key;
    buf held, held_key; /* The last tuple, which waits in case the next is the same row in the other state. */
    int64_t added;
} differ;

bool diff_publish(diff *d, uint32_t stream, slice before, slice after)
{
    const view_plan *v = d->view;
    if (d->comparison)
        return stream != v->sink_stream || comparison_add_row(d->comparison, after);
    view_change change = {before, after, txn_version(d->txn)};
    if (stream == v->sink_stream && v->view->sink && !d->sinks.admit(d->sinks.context, v, &change, d->err)) {
        buf key = {0};
        text_write_key(&v->view->schema, after.ptr ? after : before, &key);
        error_locate(d->err, "view %s, row %s", v->view->schema.name, buf_text(&key));
        buf_free(&key);
        return false;
    }
    return outbox_append(d->outbox, stream, &change, d->err);
}

static bool take_change(differ *x, slice key, slice before, slice after)
{
    diff *d = x->diff;
    d->changes++;
    x->added += !before.ptr - !after.ptr;
    return diff_publish(d, d->view->stream, before, after) && (!d->view->checked || claims_add(d, key, before, after));
}

static bool release_held(differ *x)
{
    bool ok = !x->held.len || spill_add(x->diff->tuples, buf_slice(&x->held_key), buf_slice(&x->held), x->diff->err);
    x->held.len = 0;
    return ok;
}

/* Sorted as: the view's key, and then a row that holds, once or more, a state and the view's row in that state. */
static bool take_tuple(void *context, const slice *rows, state_set states)
{
    differ *x = context;
    x->row.len = x->key.len = 0;
    if (!walk_project(&x->walk, rows, &x->row))
        return false;
    key_of_row(&x->diff->view->view->schema, buf_slice(&x->row), &x->key);
    if (!slice_equal(buf_slice(&x->key), buf_slice(&x->held_key))) {
        if (!release_held(x))
            return false;
        x->held_key.len = 0;
        buf_add(&x->held_key, buf_slice(&x->key));
    }
    row_add_int(&x->held, states);
    row_add_bytes(&x->held, buf_slice(&x->row));
    return true;
}

static bool causes_output(const leaf_plan *leaf)
{
    for (size_t i = 0; i < leaf->depth; i++)
        if (leaf->steps[i].join->node->temporal && leaf->steps[i].from == SIDE_RIGHT)
            return false;
    return true;
}

static bool walk_leaf(differ *x, size_t leaf, const table_delta *deltas)
{
    diff *d = x->diff;
    const leaf_plan *l = &d->view->leaves[leaf];
    const buf *edits = &deltas[l->table->number].rows;
    if (edits->len == 0 || !causes_output(l))
        return true;
    x->walk =
        (walk){.view = d->view, .snap = d->before, .deltas = deltas, .output = take_tuple, .context = x, .err = d->err};
    inlet *in = walk_open(&x->walk, (route){leaf, l->depth, 0});
    bool ok = true;
    for (size_t i = 0; ok && i < BUF_COUNT(edits, tree_edit); i++)
        ok = inlet_add_row(in, &BUF_ITEMS(edits, tree_edit)[i]);
    ok = ok && inlet_flush(in);
    d->rows_read += x->walk.rows_read;
    if (x->walk.widest > d->widest) {
        d->widest = x->walk.widest;
        d->widest_key.len = 0;
        buf_add(&d->widest_key, buf_slice(&x->walk.widest_key));
    }
    walk_free(&x->walk);
    return ok;
}

static bool net_tuples(differ *x)
{
    tree_entry next;
    for (bool more = spill_next(x->diff->tuples, &next); more;) {
        slice key = next.key, rows[IN_BOTH] = {0};
        for (; more && slice_equal(next.key, key); more = spill_next(x->diff->tuples, &next)) {
            while (next.value.len) {
                slice *known = &rows[(size_t)row_next(&next.value).i], row = row_next(&next.value).s;
                CHECK(!known->ptr || slice_equal(*known, row)); /* The key is unique in each state. */
                *known = row;
            }
        }
        if (!slice_equal(rows[IN_OLD], rows[IN_NEW]) && !take_change(x, key, rows[IN_OLD], rows[IN_NEW]))
            return false;
    }
    return true;
}

static bool finish(differ *x, bool ok)
{
    diff *d = x->diff;
    ok = ok && (!d->view->checked || claims_settle(d));
    if (!d->view->view->stream)
        txn_add_to_counter(d->txn, d->view->row_counter, x->added);
    spill_reset(d->claims);
    buf_free(&x->row);
    buf_free(&x->key);
    buf_free(&x->held);
    buf_free(&x->held_key);
    return ok;
}

bool diff_batch(diff *d, const table_delta *deltas)
{
    differ x = {.diff = d};
    bool ok = true;
    for (size_t leaf = 0; ok && leaf < d->view->view->leaf_count; leaf++)
        ok = walk_leaf(&x, leaf, deltas);
    ok = finish(&x, ok && release_held(&x) && spill_sort(d->tuples, d->err) && net_tuples(&x));
    spill_reset(d->tuples);
    return ok;
}

static scan_verdict take_row(void *context, slice row, errinfo *err)
{
    (void)err;
    differ *x = context;
    const view *v = x->diff->view->view;
    if (!v->sink) { /* Subscribers start once it is settled, so nobody would read it. */
        x->added++;
        return SCAN_MORE;
    }
    x->key.len = 0;
    if (x->diff->view->checked)
        key_of_row(&v->schema, row, &x->key);
    return take_change(x, buf_slice(&x->key), NO_SLICE, row) ? SCAN_MORE : SCAN_FAIL;
}

static bool take_every_row(diff *d)
{
    differ x = {.diff = d};
    return finish(&x, scan_view(d->view, d->before, &(scan_request){0}, take_row, &x, NULL, d->err));
}

static bool publish_difference(void *context, slice before, slice after)
{
    diff *d = context;
    return diff_publish(d, d->view->sink_stream, before, after);
}

static bool publish_eviction(void *context, slice raw)
{
    diff *d = context;
    return outbox_append(d->outbox, STREAM_RAW, &(view_change){.after = raw, .version = txn_version(d->txn)}, d->err);
}

static bool take_difference(diff *d, bool reshaped, sink_tally *out)
{
    comparison c = {.view = d->view,
                    .sinks = d->sinks,
                    .sorted = d->tuples,
                    .spill_dir = d->spill_dir,
                    .version = txn_version(d->txn),
                    .reshaped = reshaped,
                    .differs = publish_difference,
                    .evict = publish_eviction,
                    .context = d,
                    .err = d->err};
    d->comparison = &c;
    bool ok = comparison_recall(&c) && take_every_row(d);
    d->comparison = NULL;
    ok = comparison_finish(&c, ok);
    *out = c.tally;
    d->changes = c.tally.missing + c.tally.different + c.tally.extra;
    return ok;
}

bool diff_settle(diff *d, sink_tally *out)
{
    view_step how = edit_settling_step(d->view, d->before);
    edit_note_published(d->view, d->txn);
    if (how != VIEW_WHOLE)
        return take_difference(d, how == VIEW_RESHAPED, out);
    bool ok = take_every_row(d);
    *out = (sink_tally){.missing = d->changes};
    return ok;
}
