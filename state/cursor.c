/* state/cursor.c: reading a tree: the journal's memtables, over its recent changes, over its main entries. */
#include <stdlib.h>

#include "state/internal.h"

#define PAGE_BYTES 4096
#define DENSE_VISITS 3

enum { LEVEL_RECENT = LIVE_GENERATIONS, LEVEL_MAIN, LEVELS }; /* Newest first, after the memtables. */

typedef struct {
    tree_entry at;
    const memo *memo;
    MDB_cursor *mdb; /* NULL if the database is empty. */
    uintptr_t page;
    size_t page_visits;
} level;

struct cursor {
    snapshot *snap;
    const tree *tree;
    cursor *older; /* In the snapshot's list. */
    level levels[LEVELS];
    unsigned valid, leading; /* Sets of levels: those at an entry, and those at the key last given. */
    bool backward;
};

static void open_level(snapshot *snap, MDB_dbi database, level *l)
{
    MDB_stat stat;
    if (snap->writable || !succeeded(snap, mdb_stat(snap->mdb, database, &stat)) || stat.ms_entries > 0)
        succeeded(snap, mdb_cursor_open(snap->mdb, database, &l->mdb));
}

cursor *cursor_open(snapshot *snap, const tree *tr)
{
    cursor *c = must_calloc(1, sizeof *c);
    c->snap = snap;
    c->tree = tr;
    c->older = snap->cursors;
    snap->cursors = c;
    open_level(snap, tr->main, &c->levels[LEVEL_MAIN]);
    open_level(snap, tr->recent, &c->levels[LEVEL_RECENT]);
    return c;
}

static void close_newest(snapshot *snap)
{
    cursor *c = snap->cursors;
    snap->cursors = c->older;
    mdb_cursor_close(c->levels[LEVEL_MAIN].mdb);
    mdb_cursor_close(c->levels[LEVEL_RECENT].mdb);
    free(c);
}

const cursor *cursor_newest(const snapshot *snap)
{
    return snap->cursors;
}

void cursors_close_since(snapshot *snap, const cursor *mark)
{
    while (snap->cursors != mark)
        close_newest(snap);
}

/* A search within a cold page is a chain of cache misses. If the last page was searched again and again, this one
 * probably will be too, and loading all of it at once is cheaper. */
static void note_page(level *l)
{
    uintptr_t page = (uintptr_t)l->at.key.ptr & ~(uintptr_t)(PAGE_BYTES - 1);
    if (page == l->page) {
        l->page_visits++;
        return;
    }
    for (size_t line = 0; l->page_visits >= DENSE_VISITS && line < PAGE_BYTES; line += 64)
        prefetch((const char *)page + line);
    l->page = page;
    l->page_visits = 1;
}

static bool move_in_database(cursor *c, level *l, slice key, MDB_cursor_op op)
{
    MDB_val found_key = to_mdb(key), found;
    if (!l->mdb || !succeeded(c->snap, mdb_cursor_get(l->mdb, &found_key, &found, op)))
        return false;
    l->at = (tree_entry){from_mdb(found_key), from_mdb(found)};
    note_page(l);
    return true;
}

static const memo *step_memo(const cursor *c, size_t age, const memo *from)
{
    return c->backward ? memtable_seek_before(c->snap->memtables[age], c->tree->number, memo_key(from))
                       : memo_next(from);
}

/* Moves to `entry`, or on from there if its edits are later than the snapshot. */
static bool move_in_memtable(cursor *c, size_t age, const memo *entry)
{
    level *l = &c->levels[age];
    for (l->memo = entry; l->memo; l->memo = step_memo(c, age, l->memo)) {
        l->at = (tree_entry){memo_key(l->memo), memo_value(l->memo, c->snap->head.version)};
        if (l->at.value.ptr)
            return true;
    }
    return false;
}

static bool seek_level(cursor *c, size_t number, slice key)
{
    level *l = &c->levels[number];
    if (number < LEVEL_RECENT) {
        const memtable *m = c->snap->memtables[number];
        return m && move_in_memtable(c, number,
                                     (c->backward ? memtable_seek_before : memtable_seek)(m, c->tree->number, key));
    }
    bool found = move_in_database(c, l, key, key.len ? MDB_SET_RANGE : MDB_FIRST);
    return c->backward ? move_in_database(c, l, NO_SLICE, found ? MDB_PREV : MDB_LAST) : found;
}

static bool step_level(cursor *c, size_t number)
{
    level *l = &c->levels[number];
    return number < LEVEL_RECENT ? move_in_memtable(c, number, step_memo(c, number, l->memo))
                                 : move_in_database(c, l, NO_SLICE, c->backward ? MDB_PREV : MDB_NEXT);
}

slice cursor_get(cursor *c, slice key)
{
    c->valid = c->leading = 0;
    for (size_t age = 0; age < LIVE_GENERATIONS; age++) {
        const memtable *m = c->snap->memtables[age];
        const memo *entry = m ? memtable_find(m, c->tree->number, key) : NULL;
        slice found = entry ? memo_value(entry, c->snap->head.version) : NO_SLICE;
        if (found.ptr)
            return deletion_as_absent(found);
    }
    level *recent = &c->levels[LEVEL_RECENT], *main = &c->levels[LEVEL_MAIN];
    if (move_in_database(c, recent, key, MDB_SET_RANGE) && slice_equal(recent->at.key, key))
        return deletion_as_absent(recent->at.value);
    return move_in_database(c, main, key, MDB_SET_KEY) ? main->at.value : NO_SLICE;
}

slice tree_get(txn *t, const tree *tr, slice key)
{
    slice found = cursor_get(cursor_open(&t->reader, tr), key);
    close_newest(&t->reader);
    return found;
}

static size_t first_of(unsigned levels)
{
    return (size_t)__builtin_ctz(levels);
}

static void advance(cursor *c)
{
    for (unsigned rest = c->leading; rest; rest &= rest - 1)
        if (!step_level(c, first_of(rest)))
            c->valid &= ~(1U << first_of(rest));
    c->leading = 0;
}

/* Gives the next key's entry in the newest level that has it, after passing any that are deleted. */
static bool settle(cursor *c, tree_entry *out)
{
    for (; c->valid; advance(c)) {
        for (unsigned rest = c->valid; rest; rest &= rest - 1) {
            const tree_entry *at = &c->levels[first_of(rest)].at;
            int order = !c->leading   ? -1
                        : c->backward ? slice_compare(out->key, at->key)
                                      : slice_compare(at->key, out->key);
            if (order < 0) {
                *out = *at;
                c->leading = 0;
            }
            c->leading |= order <= 0 ? 1U << first_of(rest) : 0;
        }
        if (out->value.len)
            return true;
    }
    return false;
}

static bool seek(cursor *c, slice key, bool backward, tree_entry *out)
{
    c->backward = backward;
    c->valid = c->leading = 0;
    for (size_t number = 0; number < LEVELS; number++)
        c->valid |= (unsigned)seek_level(c, number, key) << number;
    return settle(c, out);
}

bool cursor_seek(cursor *c, slice key, tree_entry *out)
{
    return seek(c, key, false, out);
}

bool cursor_seek_before(cursor *c, slice key, tree_entry *out)
{
    return seek(c, key, true, out);
}

bool cursor_step(cursor *c, tree_entry *out)
{
    advance(c);
    return settle(c, out);
}
