/* tests/state/test_state.c: trees against a plain array, the outbox's recovery, and the spilling sort. */
#include <fcntl.h>

#include "base/key.h"
#include "state/internal.h"
#include "state/spill.h"
#include "tests/support/check.h"
#include "tests/support/scratch.h"

enum { KEYS = 60000, VALUE_BYTES_EACH = 100 };

static errinfo err;

static slice key_for(int number, arena *a)
{
    buf key = {0};
    value v = value_int(number);
    key_add(&key, &v);
    slice kept = arena_copy(a, buf_slice(&key));
    buf_free(&key);
    return kept;
}

static void expect_entry(const int *model, const slice *keys, int number, tree_entry found)
{
    assert_true(slice_equal(found.key, keys[number]));
    assert_int_equal(atoi(found.value.ptr), model[number]);
}

static void expect_tree(state *s, const tree *tr, const int *model, const slice *keys, dice *d)
{
    snapshot *snap = snapshot_open(s, &err);
    cursor *c = cursor_open(snap, tr);
    tree_entry found;
    for (int direction = -1; direction <= 1; direction += 2) {
        int from = roll(d, KEYS), at = direction > 0 ? from : from - 1;
        bool more = direction > 0 ? cursor_seek(c, keys[from], &found) : cursor_seek_before(c, keys[from], &found);
        for (; at >= 0 && at < KEYS; at += direction) {
            if (!model[at])
                continue;
            assert_true(more);
            expect_entry(model, keys, at, found);
            more = cursor_step(c, &found);
        }
        assert_false(more);
    }
    for (int i = 0; i < 500; i++) {
        int number = roll(d, KEYS);
        slice got = cursor_get(c, keys[number]);
        assert_int_equal(got.ptr ? atoi(got.ptr) : 0, model[number]);
    }
    assert_true(snapshot_check(snap, &err));
    snapshot_close(snap);
}

static void a_tree_equals_its_model_as_edits_go_through_the_recent_level(void **unused)
{
    char *dir = scratch_dir();
    state *s = state_open(dir, false, &err);
    dice d = dice_new(1);
    arena a = {0};
    int *model = ARENA_NEW(&a, int, KEYS);
    slice *keys = ARENA_NEW(&a, slice, KEYS);
    for (int i = 0; i < KEYS; i++)
        keys[i] = key_for(i - KEYS / 2, &a);
    size_t most_recent = 0;
    MDB_stat recent = {0};
    for (int round = 1; round <= 60; round++) {
        int one_in = round == 1 ? 1 : round < 40 ? 100 : 3000; /* A load, scattered batches, then a trickle. */
        buf edits = {0};
        for (int i = 0; i < KEYS; i++) {
            if (roll(&d, one_in) != 0)
                continue;
            model[i] = roll(&d, 4) ? round : 0;
            slice contents = {arena_printf(&a, "%-*d", VALUE_BYTES_EACH, round), VALUE_BYTES_EACH};
            BUF_PUSH(&edits, tree_edit) = (tree_edit){.key = keys[i], .value = model[i] ? contents : NO_SLICE};
        }
        txn *t = state_begin(s, &err);
        const tree *tr = tree_open(t, "numbers");
        tree_write(t, tr, BUF_ITEMS(&edits, tree_edit), BUF_COUNT(&edits, tree_edit));
        mdb_stat(t->reader.mdb, tr->recent, &recent);
        most_recent = LARGER(most_recent, recent.ms_entries);
        assert_true(state_commit(t, &err));
        assert_true(round % 7 != 0 || state_rest(s, &err));
        buf_free(&edits);
        expect_tree(s, tr, model, keys, &d);
    }
    assert_in_range(most_recent, 1000, KEYS / 10);
    assert_int_equal(recent.ms_entries, 0);
    state_close(s);
    scratch_remove(dir);
    arena_free(&a);
}

static void commit_changes(state *s, int count, size_t size, bool commit)
{
    char *row = must_calloc(size, 1);
    txn *t = state_begin(s, &err);
    for (int i = 0; i < count; i++)
        assert_true(outbox_append(state_outbox(s), 2, &(view_change){NO_SLICE, {row, size}, txn_version(t)}, &err));
    free(row);
    if (commit)
        assert_true(state_commit(t, &err));
    else
        state_abort(t);
}

/* -1 if a read fails. */
static int count_changes(state *s, outbox_mark from)
{
    outbox_reader *r = outbox_reader_open(state_outbox(s), from, &err);
    int count = 0;
    outbox_block block;
    bool ok = r, found = true;
    while (ok && (ok = outbox_read(r, &block, &found, &err)) && found)
        for (view_change c; outbox_next_change(&block, &c);)
            count++;
    outbox_reader_close(r);
    return ok ? count : -1;
}

static void the_outbox_holds_what_was_committed_and_no_more(void **unused)
{
    char *dir = scratch_dir();
    state *s = state_open(dir, false, &err);
    commit_changes(s, 3, 10, true);
    outbox_mark after_three = outbox_end(state_outbox(s));
    commit_changes(s, 34, MIB, false); /* Into a second segment. */
    assert_int_equal(count_changes(s, (outbox_mark){0}), 3);
    commit_changes(s, 34, MIB, true);
    state_close(s);

    s = state_open(dir, false, &err);
    assert_int_equal(count_changes(s, (outbox_mark){0}), 37);
    assert_int_equal(count_changes(s, after_three), 34);
    assert_int_equal(count_changes(s, (outbox_mark){after_three.position, after_three.hash + 1}), -1);
    assert_int_equal(count_changes(s, (outbox_mark){after_three.position + 1, after_three.hash}), -1);
    assert_int_equal(count_changes(s, (outbox_mark){UINT64_MAX, 0}), -1);

    outbox_release(state_outbox(s), outbox_end(state_outbox(s)).position);
    assert_int_equal(count_changes(s, after_three), -1);
    assert_int_equal(err.kind, ERR_INPUT);
    assert_int_equal(count_changes(s, outbox_start(state_outbox(s))), 2);
    state_close(s);
    scratch_remove(dir);
}

static void damage_to_the_outbox_is_found(void **unused)
{
    char *dir = scratch_dir();
    arena a = {0};
    state *s = state_open(dir, false, &err);
    commit_changes(s, 3, 100, true);
    int fd = open(arena_printf(&a, "%s/outbox/0000000000000000", dir), O_WRONLY);
    assert_int_equal(pwrite(fd, "x", 1, 50), 1);
    assert_int_equal(count_changes(s, (outbox_mark){0}), -1);
    assert_non_null(strstr(err.cause, "is damaged"));
    state_close(s);

    assert_int_equal(ftruncate(fd, 100), 0);
    close(fd);
    assert_null(state_open(dir, false, &err));
    assert_non_null(strstr(err.cause, "lacks changes that were committed"));
    scratch_remove(dir);
    arena_free(&a);
}

static void a_second_user_and_a_later_format_are_refused(void **unused)
{
    char *dir = scratch_dir();
    state *s = state_open(dir, false, &err);
    assert_null(state_open(dir, false, &err));
    assert_non_null(strstr(err.cause, "in use by another"));
    txn *t = state_begin(s, &err);
    txn_add_to_counter(t, "format", 1);
    assert_true(state_commit(t, &err));
    state_close(s);
    assert_null(state_open(dir, false, &err));
    assert_non_null(strstr(err.cause, "has format 2"));
    scratch_remove(dir);
}

static void a_spill_sorts_stably_in_memory_and_on_disk(void **unused)
{
    enum { RECORDS = 50000 };
    char *dir = scratch_dir();
    for (size_t memory = 200 * KIB; memory <= 200 * MIB; memory *= 1024) {
        spill *s = spill_new(dir, memory);
        dice d = dice_new(2);
        arena a = {0};
        for (int i = 0; i < RECORDS; i++) {
            slice key = slice_of(arena_printf(&a, "%0*d.", 1 + roll(&d, 2) * 20, roll(&d, 9000)));
            assert_true(spill_add(s, key, slice_of(arena_printf(&a, "%06d", i)), &err));
        }
        assert_true(spill_sort(s, &err));
        tree_entry last = {0}, next;
        int count = 0;
        for (; spill_next(s, &next); last = next, count++) {
            int order = slice_compare(last.key, next.key);
            assert_true(order < 0 || (order == 0 && slice_compare(last.value, next.value) < 0));
        }
        assert_int_equal(count, RECORDS);
        spill_free(s);
        arena_free(&a);
    }
    scratch_remove(dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tree_equals_its_model_as_edits_go_through_the_recent_level),
        cmocka_unit_test(the_outbox_holds_what_was_committed_and_no_more),
        cmocka_unit_test(damage_to_the_outbox_is_found),
        cmocka_unit_test(a_second_user_and_a_later_format_are_refused),
        cmocka_unit_test(a_spill_sorts_stably_in_memory_and_on_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
