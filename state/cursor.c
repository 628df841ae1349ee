/* state/cursor.c: reading a tree: its recent changes merged over its main entries. */
#include <stdlib.h>

#include "state/internal.h"

#define PAGE_BYTES 4096
#define DENSE_VISITS 3

typedef struct {
    MDB_cursor *mdb; /* NULL if the level is empty. */
    bool valid;
    tree_entry at;
    uintptr_t page;
    size_t page_visits;
} level;

struct cursor {
    snapshot *snap;
    cursor *older; /* In the snapshot's list. */
    level main, recent;
    MDB_cursor_op direction;
};

static void open_level(snapshot *snap, MDB_dbi database, level *l)
{
    MDB_stat stat;
    if (succeeded(snap, mdb_cursor_open(snap->mdb, database, &l->mdb)) && !snap->writable &&
        succeeded(snap, mdb_stat(snap->mdb, database, &stat)) && stat.ms_entries == 0) {
        mdb_cursor_close(l->mdb);
        l->mdb = NULL;
    }
}

cursor *cursor_open(snapshot *snap, const tree *tr)
{
    cursor *c = must_calloc(1, sizeof *c);
    c->snap = snap;
    c->older = snap->cursors;
    snap->cursors = c;
    open_level(snap, tr->main, &c->main);
    open_level(snap, tr->recent, &c->recent);
    return c;
}

void cursors_close(snapshot *snap)
{
    for (cursor *c = snap->cursors, *older; c; c = older) {
        older = c->older;
        mdb_cursor_close(c->main.mdb);
        mdb_cursor_close(c->recent.mdb);
        free(c);
    }
    snap->cursors = NULL;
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

static bool move(cursor *c, level *l, slice key, MDB_cursor_op op)
{
    MDB_val found_key = to_mdb(key), found = {0};
    l->valid = l->mdb && succeeded(c->snap, mdb_cursor_get(l->mdb, &found_key, &found, op));
    l->at = (tree_entry){from_mdb(found_key), from_mdb(found)};
    if (l->valid)
        note_page(l);
    return l->valid;
}

slice cursor_get(cursor *c, slice key)
{
    if (move(c, &c->recent, key, MDB_SET_RANGE) && slice_equal(c->recent.at.key, key))
        return c->recent.at.value.len ? c->recent.at.value : NO_SLICE;
    return move(c, &c->main, key, MDB_SET_KEY) ? c->main.at.value : NO_SLICE;
}

/* Negative if the main level's entry comes first in the cursor's direction, 0 if both have the same key. */
static int leader(const cursor *c)
{
    if (!c->main.valid || !c->recent.valid)
        return c->main.valid ? -1 : 1;
    int order = slice_compare(c->main.at.key, c->recent.at.key);
    return c->direction == MDB_NEXT ? order : -order;
}

static void advance(cursor *c)
{
    int order = leader(c);
    if (order <= 0)
        move(c, &c->main, NO_SLICE, c->direction);
    if (order >= 0 && c->recent.valid)
        move(c, &c->recent, NO_SLICE, c->direction);
}

/* Gives the leading entry, after passing any that are deleted. */
static bool settle(cursor *c, tree_entry *out)
{
    for (; c->main.valid || c->recent.valid; advance(c)) {
        *out = leader(c) < 0 ? c->main.at : c->recent.at;
        if (out->value.len)
            return true;
    }
    return false;
}

bool cursor_seek(cursor *c, slice key, tree_entry *out)
{
    c->direction = MDB_NEXT;
    move(c, &c->main, key, key.len ? MDB_SET_RANGE : MDB_FIRST);
    move(c, &c->recent, key, key.len ? MDB_SET_RANGE : MDB_FIRST);
    return settle(c, out);
}

bool cursor_seek_before(cursor *c, slice key, tree_entry *out)
{
    c->direction = MDB_PREV;
    move(c, &c->main, NO_SLICE, move(c, &c->main, key, MDB_SET_RANGE) ? MDB_PREV : MDB_LAST);
    move(c, &c->recent, NO_SLICE, move(c, &c->recent, key, MDB_SET_RANGE) ? MDB_PREV : MDB_LAST);
    return settle(c, out);
}

bool cursor_step(cursor *c, tree_entry *out)
{
    advance(c);
    return settle(c, out);
}
