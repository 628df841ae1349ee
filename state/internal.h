/* state/internal.h: what the files of state/ share. */
#pragma once
#include <lmdb.h>
#include <pthread.h>

#include "state/tree.h"

#define TREES_MAX 500
#define SPARE_READERS_MAX 16

/* The large tree, and in front of it the small one of recent changes, where an empty value is a deletion. */
struct tree {
    const char *name;
    MDB_dbi main, recent;
    buf drained_to; /* The key at which the next move from `recent` to `main` starts. */
};

struct state {
    arena arena;
    const char *dir;
    char id[33];
    bool scratch, read_only;
    int lock_fd;
    int pin_fd; /* The directory itself, which a backup holds a shared lock on. */
    MDB_env *env;
    MDB_dbi facts, inputs;
    tree trees[TREES_MAX];
    size_t tree_count;
    outbox *outbox;

    pthread_mutex_t readers_lock; /* For these, and held while `env` is replaced. */
    size_t reader_count, spare_count;
    MDB_txn *spare_readers[SPARE_READERS_MAX]; /* Reset, since a new one zeroes a slot for every possible tree. */
};

struct snapshot {
    state *state;
    MDB_txn *mdb;
    commit_head head;
    bool writable;
    int failure; /* The first LMDB error. */
    cursor *cursors;
};

struct txn {
    snapshot reader;
};

static inline MDB_val to_mdb(slice s)
{
    return (MDB_val){s.len, (void *)s.ptr};
}

static inline slice from_mdb(MDB_val v)
{
    return (slice){v.mv_data, v.mv_size};
}

/* Whether an LMDB call succeeded. Remembers any error other than MDB_NOTFOUND. */
static inline bool succeeded(snapshot *snap, int code)
{
    if (code != 0 && code != MDB_NOTFOUND && !snap->failure)
        snap->failure = code;
    return code == 0;
}

void state_error(const state *s, int code, errinfo *err);
void trees_reopen(txn *t);
void cursors_close(snapshot *snap);

MUST_USE bool damage_check_presence(state *s, errinfo *err); /* Before the database is opened, */
void damage_watch(state *s);                                 /* and after. */
MUST_USE bool damage_check_length(state *s, errinfo *err);

/* Opens the outbox in `dir`, and cuts it back to `end`. */
outbox *outbox_open(const char *dir, bool sync, outbox_mark end, errinfo *err);
void outbox_close(outbox *o);
MUST_USE bool outbox_prepare(outbox *o, outbox_mark *end, errinfo *err); /* Writes and syncs what was appended. */
void outbox_commit(outbox *o);
void outbox_rollback(outbox *o);
