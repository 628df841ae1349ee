/* join/read.c: running a read plan: a page in an entry's order, a sorted page, or every row.
 *
 * The cursor of an ordered page is the number of a range (u16) and the scan's position in it. That of a sorted page
 * is the sort key of its last row. */
#include "join/read.h"

#include <stdlib.h>

#include "base/key.h"

#define LOOK_AHEAD_ROWS 1024

/* Stands between a scan and the caller's visitor, and passes on the rows that match. */
typedef struct {
    const read_plan *plan;
    read_visitor to;
    size_t room; /* Rows still to pass on. */
    size_t seen, seen_max;
    size_t rows_read; /* Stored ones. */
} sieve;

static bool refuse_sort(const read_query *q, errinfo *err)
{
    const schema *s = &q->view->view->schema;
    buf columns = {0};
    for (size_t i = 0; i < q->order_count; i++)
        buf_printf(&columns, "%s`%s`", i ? ", " : "", s->fields[q->order[i].column].name);
    error_set(err, ERR_INPUT, (place){0}, "", "no index gives this order, and there are too many rows to sort");
    error_set_remedy(err,
                     "Narrow the read with a filter on an indexed column, or add this line to the job file: "
                     "CREATE INDEX ON `%s` (%s); An index serves columns of one table, all in one direction.",
                     s->name, buf_text(&columns));
    buf_free(&columns);
    return false;
}

static scan_verdict sift(void *context, slice row, errinfo *err)
{
    sieve *s = context;
    if (s->seen_max && ++s->seen > s->seen_max && !refuse_sort(&s->plan->query, err))
        return SCAN_FAIL;
    if (!read_plan_matches(s->plan, row))
        return SCAN_MORE;
    scan_verdict verdict = s->to.visit(s->to.context, row, err);
    s->room = verdict == SCAN_MORE ? s->room - 1 : 0;
    return verdict == SCAN_MORE && s->room == 0 ? SCAN_STOP : verdict;
}

static bool sieve_cancelled(void *context, errinfo *err)
{
    const sieve *s = context;
    return s->to.cancelled && s->to.cancelled(s->to.context, err);
}

static scan_request request_for(sieve *s, size_t range, bool ordered)
{
    const read_plan *p = s->plan;
    return (scan_request){.entry = p->entry,
                          .low = p->ranges[range].low,
                          .high = p->ranges[range].high,
                          .descending = p->descending,
                          .ordered = ordered,
                          .discreet = true,
                          .rows_read = &s->rows_read,
                          .cancelled = sieve_cancelled};
}

static bool sift_ranges(sieve *s, snapshot *snap, bool ordered, errinfo *err)
{
    for (size_t i = 0; i < s->plan->range_count && s->room > 0; i++) {
        scan_request request = request_for(s, i, ordered);
        if (!scan_view(s->plan->query.view, snap, &request, sift, s, NULL, err))
            return false;
    }
    return true;
}

/* Ordered pages */

typedef struct {
    uint16_t range;
    buf position;
} walk;

/* Goes on until the sieve is full, the budget is spent or the ranges end. */
static bool walk_on(walk *w, sieve *s, snapshot *snap, size_t budget, errinfo *err)
{
    while (w->range < s->plan->range_count && s->room > 0 && s->rows_read < budget) {
        scan_request request = request_for(s, w->range, true);
        request.after = w->position.len ? buf_slice(&w->position) : NO_SLICE;
        request.budget = budget;
        if (!scan_view(s->plan->query.view, snap, &request, sift, s, &w->position, err))
            return false;
        if (w->position.len == 0)
            w->range++;
    }
    return true;
}

static scan_verdict stop_at_once(void *context, slice row, errinfo *err)
{
    (void)context, (void)row, (void)err;
    return SCAN_STOP;
}

static bool ordered_page(sieve *s, snapshot *snap, const page *wanted, errinfo *err)
{
    walk w = {0};
    if (wanted->after.len >= sizeof w.range) {
        memcpy(&w.range, wanted->after.ptr, sizeof w.range);
        buf_add(&w.position, slice_from(wanted->after, sizeof w.range));
    }
    bool ok = walk_on(&w, s, snap, wanted->budget, err);
    if (ok && w.range < s->plan->range_count) {
        buf_add(wanted->next, (slice){(const char *)&w.range, sizeof w.range});
        buf_add(wanted->next, buf_slice(&w.position));
        /* A short look ahead spares most clients an empty last page. */
        sieve ahead = {.plan = s->plan, .to = {stop_at_once, s->to.cancelled, s->to.context}, .room = 1};
        ok = walk_on(&w, &ahead, snap, s->room > 0 ? 0 : LOOK_AHEAD_ROWS, err);
        if (ahead.room > 0 && w.range == s->plan->range_count)
            wanted->next->len = 0;
    }
    buf_free(&w.position);
    return ok;
}

/* Sorted pages */

typedef struct {
    size_t key_len, row_len;
    char bytes[];
} sorted_row;

/* Keeps the `limit` rows with the smallest keys past `after`. */
typedef struct {
    sieve *out;
    slice after;
    size_t limit; /* SIZE_MAX if every row must be kept. */
    buf rows;     /* Of sorted_row *. */
    size_t bytes;
    buf key;
    buf ceiling; /* Once rows have been dropped: the largest key that is kept. */
} sorter;

static slice key_of(const sorted_row *r)
{
    return (slice){r->bytes, r->key_len};
}

static int compare_rows(const void *a, const void *b)
{
    return slice_compare(key_of(*(sorted_row *const *)a), key_of(*(sorted_row *const *)b));
}

/* The view's key comes last and makes the order total. Long values are cut, which keeps cursors short. */
static void make_sort_key(const read_query *q, slice row, buf *key)
{
    key->len = 0;
    for (size_t i = 0; i < q->order_count; i++) {
        size_t start = key->len;
        value v = row_get(row, q->order[i].column);
        key_add(key, &v);
        key_finish(key, start);
        for (; q->order[i].descending && start < key->len; start++)
            key->ptr[start] = (char)~key->ptr[start];
    }
    key_of_row(&q->view->view->schema, row, key);
}

static size_t size_of(const sorted_row *r)
{
    return sizeof *r + r->key_len + r->row_len;
}

/* Sorts the rows, and drops those past the limit or past `bytes_max`. */
static void sorter_trim(sorter *s, size_t bytes_max)
{
    sorted_row **rows = BUF_ITEMS(&s->rows, sorted_row *);
    size_t count = BUF_COUNT(&s->rows, sorted_row *), kept = count;
    if (count > 1)
        qsort(rows, count, sizeof *rows, compare_rows);
    while (kept > s->limit || (kept > 1 && s->bytes > bytes_max)) {
        s->bytes -= size_of(rows[--kept]);
        free(rows[kept]);
    }
    if (kept < count) {
        s->rows.len = kept * sizeof *rows;
        s->ceiling.len = 0;
        buf_add(&s->ceiling, key_of(rows[kept - 1]));
    }
}

static scan_verdict sorter_add(void *context, slice row, errinfo *err)
{
    sorter *s = context;
    make_sort_key(&s->out->plan->query, row, &s->key);
    slice key = buf_slice(&s->key);
    if (slice_compare(key, s->after) <= 0 || (s->ceiling.len && slice_compare(key, buf_slice(&s->ceiling)) > 0))
        return SCAN_MORE;
    sorted_row *kept = must_realloc(NULL, sizeof *kept + key.len + row.len);
    *kept = (sorted_row){key.len, row.len};
    memcpy(mempcpy(kept->bytes, key.ptr, key.len), row.ptr, row.len);
    BUF_PUSH(&s->rows, sorted_row *) = kept;
    s->bytes += size_of(kept);
    bool full = s->bytes > READ_SORT_BYTES_MAX;
    if (full && s->limit == SIZE_MAX && !refuse_sort(&s->out->plan->query, err))
        return SCAN_FAIL;
    if (full || BUF_COUNT(&s->rows, sorted_row *) / 2 > s->limit)
        sorter_trim(s, READ_SORT_BYTES_MAX / 2);
    return SCAN_MORE;
}

static bool sorter_cancelled(void *context, errinfo *err)
{
    return sieve_cancelled(((sorter *)context)->out, err);
}

static bool sorted_page(sieve *out, snapshot *snap, slice after, buf *next, errinfo *err)
{
    sorter s = {.out = out, .after = after, .limit = out->room};
    sieve in = {out->plan, {sorter_add, sorter_cancelled, &s}, .room = SIZE_MAX, .seen_max = READ_SORT_ROWS_MAX};
    scan_verdict verdict = sift_ranges(&in, snap, false, err) ? SCAN_MORE : SCAN_FAIL;
    if (verdict == SCAN_MORE)
        sorter_trim(&s, SIZE_MAX);
    size_t count = BUF_COUNT(&s.rows, sorted_row *);
    for (size_t i = 0; i < count; i++) {
        sorted_row *r = BUF_ITEMS(&s.rows, sorted_row *)[i];
        if (verdict == SCAN_MORE) {
            verdict = out->to.visit(out->to.context, (slice){r->bytes + r->key_len, r->row_len}, err);
            out->room = verdict == SCAN_MORE ? out->room - 1 : 0;
            if (i + 1 < count ? verdict == SCAN_STOP : s.ceiling.len > 0)
                buf_add(next, key_of(r));
        }
        free(r);
    }
    buf_free(&s.rows);
    buf_free(&s.key);
    buf_free(&s.ceiling);
    return verdict != SCAN_FAIL;
}

bool read_page(const read_plan *p, snapshot *snap, const page *wanted, const read_visitor *visitor, errinfo *err)
{
    sieve s = {.plan = p, .to = *visitor, .room = wanted->limit};
    wanted->next->len = 0;
    return p->sorts ? sorted_page(&s, snap, wanted->after, wanted->next, err) : ordered_page(&s, snap, wanted, err);
}

bool read_all(const read_plan *p, snapshot *snap, size_t limit, const read_visitor *visitor, errinfo *err)
{
    sieve s = {.plan = p, .to = *visitor, .room = limit};
    if (!p->sorts)
        return sift_ranges(&s, snap, p->query.order_count > 0, err);
    /* Large rows can end a sorted page short of its limit. */
    buf after = {0}, next = {0};
    bool ok;
    do {
        next.len = 0;
        ok = sorted_page(&s, snap, buf_slice(&after), &next, err);
        after.len = 0;
        buf_add(&after, buf_slice(&next));
    } while (ok && s.room > 0 && after.len > 0);
    buf_free(&after);
    buf_free(&next);
    return ok;
}
