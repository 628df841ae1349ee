/* state/levels.c: writing sorted edits to a tree's two LMDB databases.
 *
 * LMDB copies each page that a commit touches. Edits scattered over a large tree touch a page each, so they go to the
 * small tree of recent changes instead, and each commit moves one stretch of that into the main tree, where the edits
 * now share pages. With edits that fill b pages and a main tree of P, a recent tree of R pages costs about
 * R + b*P/2R page writes a commit, which is least at R = sqrt(b*P/2). */
#include <math.h>

#include "state/block.h"

#define SAMPLES 64
#define ENTRY_OVERHEAD_BYTES (2 * sizeof(uint16_t))
#define DETOUR_COST 1.5 /* Measured. Above 1, since every read then searches two trees. */
#define DRAIN_BLOCKS_MIN 8
#define DRAIN_BYTES (4 * MIB) /* At a time. */

static MDB_stat stat_of(txn *t, MDB_dbi database)
{
    MDB_stat stat = {0};
    succeeded(&t->reader, mdb_stat(t->reader.mdb, database, &stat));
    return stat;
}

/* Estimates how many blocks of the main tree the edits fall in, from whether some neighbouring ones share a block. */
static double blocks_touched(txn *t, const tree *tr, const tree_edit *edits, size_t count)
{
    MDB_cursor *probe;
    if (!succeeded(&t->reader, mdb_cursor_open(t->reader.mdb, tr->main, &probe)))
        return 0;
    size_t apart = 0;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        const tree_edit *pair = &edits[sample * (count - 1) / SAMPLES];
        MDB_val last_key = to_mdb(pair[0].key);
        apart += succeeded(&t->reader, mdb_cursor_get(probe, &last_key, NULL, MDB_SET_RANGE)) &&
                 slice_compare(pair[1].key, from_mdb(last_key)) > 0;
    }
    mdb_cursor_close(probe);
    return (double)count * (double)apart / SAMPLES;
}

static double blocks_filled(const tree_edit *edits, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += SMALLER(edits[i].key.len + edits[i].value.len + ENTRY_OVERHEAD_BYTES, BLOCK_BYTES_MAX);
    return (double)bytes / BLOCK_BYTES_MAX;
}

/* Moves up to `count` recent blocks to the main tree, from where the last move ended. */
static void drain(txn *t, tree *tr, size_t count)
{
    arena taken = {0};
    buf edits = {0};
    while (count > 0 && !t->reader.failure) {
        block b = blocks_take(&t->reader, tr->recent, buf_slice(&tr->drained_to), &taken);
        for (size_t i = 0; i < b.count; i++) {
            tree_entry e = block_entry(&b, i);
            BUF_PUSH(&edits, tree_edit) = (tree_edit){.key = e.key, .value = deletion_as_absent(e.value)};
        }
        tr->drained_to.len = 0;
        if (b.count > 0)
            buf_add(&tr->drained_to, block_entry(&b, b.count - 1).key);
        count -= b.count > 0;
        if (b.count == 0 || count == 0 || taken.bytes >= DRAIN_BYTES) {
            blocks_write(&t->reader, tr->main, BUF_ITEMS(&edits, tree_edit), BUF_COUNT(&edits, tree_edit), false);
            edits.len = 0;
            arena_reset(&taken);
        }
    }
    arena_free(&taken);
    buf_free(&edits);
}

void levels_write(txn *t, const tree *tr, const tree_edit *edits, size_t count, size_t batch_count)
{
    if (count == 0)
        return;
    double added = blocks_filled(edits, count), stretches = (double)batch_count / (double)count;
    double target = sqrt(stretches * added * (double)stat_of(t, tr->main).ms_entries / 2);
    bool detour = count >= 4 * SAMPLES && DETOUR_COST * 2 * target < stretches * blocks_touched(t, tr, edits, count);

    /* Bounded by the edits, so that a small commit after a burst stays quick. */
    double waiting = (double)stat_of(t, tr->recent).ms_entries, room = detour ? fmax(target - added, 0) : 0;
    size_t excess = (size_t)fmin(fmax(waiting - room, 0), 2 * added + DRAIN_BLOCKS_MIN);
    drain(t, (tree *)tr, excess);

    bool direct = !detour && (double)excess == waiting;
    blocks_write(&t->reader, direct ? tr->main : tr->recent, edits, count, !direct);
}
