/* state/levels.c: writing sorted edits to a tree's two LMDB databases.
 *
 * LMDB copies each page that a commit touches. Edits scattered over a large tree touch a page each, so they go to the
 * small tree of recent changes instead, and each commit moves one stretch of that into the main tree, where the edits
 * now share pages. With edits that fill b pages and a main tree of P, a recent tree of R pages costs about
 * R + b*P/2R page writes a commit, which is least at R = sqrt(b*P/2). */
#include <math.h>

#include "state/internal.h"

#define SAMPLES 64
#define NODE_OVERHEAD_BYTES 10
#define DETOUR_COST 0.7 /* Measured. Below 1, since a scattered page costs more than one of a stretch. */
#define DRAIN_ENTRIES_MIN 256

/* Writes one LMDB database in ascending key order. */
typedef struct {
    snapshot *writes;
    MDB_cursor *mdb;
    bool appending;
    char last_key[512]; /* The largest that it held at the start. */
    size_t last_key_len;
} writer;

static bool writer_open(txn *t, MDB_dbi database, writer *w)
{
    w->writes = &t->reader;
    if (w->writes->failure || !succeeded(w->writes, mdb_cursor_open(w->writes->mdb, database, &w->mdb)))
        return false;
    MDB_val key, found;
    w->appending = !succeeded(w->writes, mdb_cursor_get(w->mdb, &key, &found, MDB_LAST));
    w->last_key_len = w->appending ? 0 : SMALLER(key.mv_size, sizeof w->last_key);
    if (!w->appending)
        memcpy(w->last_key, key.mv_data, w->last_key_len);
    return true;
}

static void writer_put(writer *w, slice name, slice contents)
{
    MDB_val key = to_mdb(name), data = to_mdb(contents);
    w->appending = w->appending || slice_compare(name, (slice){w->last_key, w->last_key_len}) > 0;
    if (contents.ptr)
        succeeded(w->writes, mdb_cursor_put(w->mdb, &key, &data, w->appending ? MDB_APPEND : 0));
    else if (!w->appending && succeeded(w->writes, mdb_cursor_get(w->mdb, &key, &data, MDB_SET)))
        succeeded(w->writes, mdb_cursor_del(w->mdb, 0));
}

static MDB_stat stat_of(txn *t, MDB_dbi database)
{
    MDB_stat stat = {.ms_psize = 4096};
    succeeded(&t->reader, mdb_stat(t->reader.mdb, database, &stat));
    return stat;
}

/* Estimates how many pages of the main tree the edits fall on, from whether some neighbouring ones share a page. */
static double pages_touched(txn *t, const tree *tr, const tree_edit *edits, size_t count, size_t page_bytes)
{
    MDB_cursor *probe;
    if (!succeeded(&t->reader, mdb_cursor_open(t->reader.mdb, tr->main, &probe)))
        return 0;
    size_t apart = 0;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        uintptr_t pages[2] = {0};
        for (size_t i = 0; i < 2; i++) {
            MDB_val key = to_mdb(edits[sample * (count - 1) / SAMPLES + i].key), found;
            if (succeeded(&t->reader, mdb_cursor_get(probe, &key, &found, MDB_SET_RANGE)))
                pages[i] = (uintptr_t)key.mv_data / page_bytes;
        }
        apart += pages[0] != pages[1];
    }
    mdb_cursor_close(probe);
    return (double)count * (double)apart / SAMPLES;
}

/* How many entries the recent tree should hold under batches like this one: 0 if the detour does not pay. */
static size_t recent_target(txn *t, const tree *tr, const tree_edit *edits, size_t count, size_t batch_count)
{
    if (count < 4 * SAMPLES)
        return 0;
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += edits[i].key.len + edits[i].value.len + NODE_OVERHEAD_BYTES;
    MDB_stat main = stat_of(t, tr->main);
    double stretches = (double)batch_count / (double)count, batch_pages = stretches * (double)bytes / main.ms_psize;
    double recent_pages = sqrt(batch_pages * (double)main.ms_leaf_pages / 2);
    if (DETOUR_COST * 2 * recent_pages >= stretches * pages_touched(t, tr, edits, count, main.ms_psize))
        return 0;
    return (size_t)(recent_pages / batch_pages * (double)batch_count);
}

/* Moves up to `count` recent entries to the main tree, from where the last move ended to the last key at most. */
static size_t drain(txn *t, tree *tr, size_t count)
{
    writer main;
    MDB_cursor *recent;
    if (!writer_open(t, tr->main, &main))
        return count;
    size_t moved = 0;
    if (succeeded(main.writes, mdb_cursor_open(main.writes->mdb, tr->recent, &recent))) {
        MDB_val key = to_mdb(buf_slice(&tr->drained_to)), found;
        bool more =
            succeeded(main.writes, mdb_cursor_get(recent, &key, &found, key.mv_size ? MDB_SET_RANGE : MDB_FIRST));
        for (; more && moved < count && !main.writes->failure; moved++) {
            writer_put(&main, from_mdb(key), deletion_as_absent(from_mdb(found)));
            succeeded(main.writes, mdb_cursor_del(recent, 0));
            more = succeeded(main.writes, mdb_cursor_get(recent, &key, &found, MDB_NEXT));
        }
        tr->drained_to.len = 0;
        if (more)
            buf_add(&tr->drained_to, from_mdb(key));
        mdb_cursor_close(recent);
    }
    mdb_cursor_close(main.mdb);
    return moved;
}

void levels_write(txn *t, const tree *tr, const tree_edit *edits, size_t count, size_t batch_count)
{
    if (count == 0)
        return;
    size_t target = recent_target(t, tr, edits, count, batch_count), waiting = stat_of(t, tr->recent).ms_entries;

    /* Bounded by the batch, so that a small commit after a burst stays quick. */
    size_t room = target > count ? target - count : 0;
    size_t excess = SMALLER(waiting > room ? waiting - room : 0, 2 * count + DRAIN_ENTRIES_MIN);
    for (int pass = 0; pass < 2 && excess > 0; pass++)
        excess -= drain(t, (tree *)tr, excess);

    bool direct = target == 0 && stat_of(t, tr->recent).ms_entries == 0;
    writer w;
    if (!writer_open(t, direct ? tr->main : tr->recent, &w))
        return;
    for (size_t i = 0; i < count && !w.writes->failure; i++) {
        prefetch_bytes(edits[SMALLER(i + PREFETCH_STEP, count - 1)].key);
        writer_put(&w, edits[i].key, edits[i].value.ptr || direct ? edits[i].value : SLICE(""));
    }
    mdb_cursor_close(w.mdb);
}

void levels_put(txn *t, const tree *tr, slice key, slice contents)
{
    MDB_txn *mdb = t->reader.mdb;
    MDB_val name = to_mdb(key), data = to_mdb(contents);
    succeeded(&t->reader, contents.ptr ? mdb_put(mdb, tr->main, &name, &data, 0) : mdb_del(mdb, tr->main, &name, NULL));
    succeeded(&t->reader, mdb_del(mdb, tr->recent, &name, NULL));
}
