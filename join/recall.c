/* join/recall.c: both sides go through one sort, by the sink's key, as a byte for the side followed by the row. */
#include "join/recall.h"

#include "base/key.h"

enum { OF_VIEW, HELD_EXACTLY, HELD_IN_PART, EVICTED };

static bool add(comparison *c, char side, slice row)
{
    c->key.len = c->record.len = 0;
    key_of_row(&c->view->sink_schema, row, &c->key);
    buf_add_char(&c->record, side);
    buf_add(&c->record, row);
    return spill_add(c->sorted, buf_slice(&c->key), buf_slice(&c->record), c->err);
}

bool comparison_add_row(comparison *c, slice row)
{
    return add(c, OF_VIEW, row);
}

bool comparison_add_held(comparison *c, slice row, bool exact)
{
    return add(c, exact ? HELD_EXACTLY : HELD_IN_PART, row);
}

bool comparison_add_stray(comparison *c, slice row, const slice *evictions, size_t count)
{
    c->tally.strays++;
    for (size_t i = 0; i < count; i++)
        if (!c->evict(c->context, evictions[i]))
            return false;
    /* A consumer may take the eviction for the end of the row with that key, so that row is published again. */
    return !row.ptr || add(c, EVICTED, row);
}

bool comparison_recall(comparison *c)
{
    return c->sinks.recall(c->sinks.context, c->view, c, c->err);
}

static bool judge(comparison *c, slice held, bool exact, slice row)
{
    sink_tally *t = &c->tally;
    if (held.ptr && row.ptr && exact && !c->reshaped &&
        (slice_equal(held, row) || c->sinks.holds_as(c->sinks.context, c->view, row, held))) {
        t->equal++;
        return true;
    }
    ++*(!held.ptr ? &t->missing : row.ptr ? &t->different : &t->extra);
    return c->differs(c->context, held, row);
}

static bool judge_all(comparison *c)
{
    tree_entry next;
    for (bool more = spill_next(c->sorted, &next); more;) {
        slice key = next.key, held = NO_SLICE, row = NO_SLICE;
        bool exact = true;
        for (; more && slice_equal(next.key, key); more = spill_next(c->sorted, &next)) {
            char side = next.value.ptr[0];
            if (side != EVICTED)
                *(side == OF_VIEW ? &row : &held) = slice_from(next.value, 1);
            exact &= side == OF_VIEW || side == HELD_EXACTLY;
        }
        if ((held.ptr || row.ptr) && !judge(c, held, exact, row))
            return false;
    }
    return true;
}

bool comparison_finish(comparison *c, bool ok)
{
    ok = ok && spill_sort(c->sorted, c->err) && judge_all(c);
    spill_reset(c->sorted);
    buf_free(&c->key);
    buf_free(&c->record);
    return ok;
}
