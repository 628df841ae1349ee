/* http/relay.c: fanning changes out.
 *
 * Subscribers that keep up are *live*: one reader serves them all, and an index on their equality filters finds the
 * few that a change can concern. One that starts behind, or whose unsent events pile up, is served from a reader of
 * its own, as fast as it takes them, until it reaches the shared one. So a slow client costs a bounded buffer and
 * holds nothing back; when the outbox lets go of its position, it is dropped. */
#include "http/relay.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "http/bell.h"

#define UNSENT_BYTES_MAX (128 * KIB)
#define HEARTBEAT_MS 10000 /* Only a write shows that a client has left. */
#define BEHIND_POLL_MS 2
#define ROUND_BLOCKS_MAX 64
/* After a round the thread rests this long for each client that it woke. With many subscribers, changes then gather
 * into fewer writes, and leave the cores to the pipeline and to lookups. */
#define REST_US_PER_WAKE 50

typedef struct {
    request *request;
    const read_params *params;
    event_id from;
    outbox_mark at;        /* Not kept up while it is live. */
    outbox_reader *reader; /* Its own, opened when needed. */
    bool live, finished;
    bool in_commit; /* It has had events of a commit that is not over. */
    int64_t written_ms;
} subscriber;

/* A live subscriber, under one value of its equality filter, or under NO_COLUMN if it has none. */
typedef struct {
    uint32_t stream;
    size_t column;
    value value;
    subscriber *subscriber;
} watch;

/* One change, and the text last written for it, which the next subscriber can mostly use too. */
typedef struct {
    view_change change;
    event_id id;
    const json_row_writer *written_with;
    const char *written_as;
} offer;

struct relay {
    site *site;
    pthread_t thread;
    bell bell;
    size_t subscribers_max;
    atomic_size_t subscriber_count;
    atomic_bool closed;
    pthread_mutex_t lock;
    buf arrivals; /* Of subscriber *, under the lock. */

    /* The rest is the thread's own. */
    buf subscribers; /* Of subscriber *. */
    buf watches;     /* Sorted. */
    bool watches_stale;
    buf in_commit; /* Of subscriber *: the live ones with that flag. */
    outbox_mark at;
    outbox_reader *reader;
    buf text, scratch;
};

/* NULL past the end of a list of subscribers. */
static subscriber *subscriber_at(const buf *list, size_t index)
{
    return index < BUF_COUNT(list, subscriber *) ? BUF_ITEMS(list, subscriber *)[index] : NULL;
}

static void close_reader(outbox_reader **reader)
{
    outbox_reader_close(*reader);
    *reader = NULL;
}

/* False if the position is no longer kept, or cannot be read. */
static bool read_block(relay *hub, outbox_reader **reader, outbox_mark at, outbox_block *block, bool *found)
{
    errinfo ignored;
    if (!*reader)
        *reader = outbox_reader_open(state_outbox(hub->site->state), at, &ignored);
    return *reader && outbox_read(*reader, block, found, &ignored);
}

/* Sending one change */

static bool same_columns(const selection *selected, slice a, slice b)
{
    for (size_t i = 0; i < selected->count; i++)
        if (!slice_equal(row_get_field(a, selected->columns[i]), row_get_field(b, selected->columns[i])))
            return false;
    return true;
}

/* What a change is to one subscriber, or NULL: a row that enters its filter is new, and one that leaves is gone. */
static const char *event_for(const subscriber *s, const view_change *change, slice *row)
{
    bool was = change->before.ptr && read_plan_matches(&s->params->plan, change->before);
    bool is = change->after.ptr && read_plan_matches(&s->params->plan, change->after);
    *row = is ? change->after : change->before;
    if (was != is)
        return is ? "insert" : "delete";
    return is && !same_columns(&s->params->selected, change->before, change->after) ? "update" : NULL;
}

static void send_change(relay *hub, subscriber *s, offer *o)
{
    slice row;
    bool seen = o->id.mark.position == s->from.mark.position && o->id.changes <= s->from.changes;
    const char *name = seen ? NULL : event_for(s, &o->change, &row);
    if (!name)
        return;
    if (o->written_with != s->params->selected.json || o->written_as != name) {
        o->written_with = s->params->selected.json;
        o->written_as = name;
        hub->text.len = 0;
        event_write_id(o->id, &hub->text);
        event_write_row(s->request, name, row, &hub->scratch, &hub->text);
    }
    buf_add(&s->request->out, buf_slice(&hub->text));
    if (s->live && !s->in_commit)
        BUF_PUSH(&hub->in_commit, subscriber *) = s;
    s->in_commit = true;
}

static bool next_offer(outbox_block *block, offer *o)
{
    o->id.changes++;
    o->written_with = NULL;
    return outbox_next_change(block, &o->change);
}

static void end_block(subscriber *s, const outbox_block *block)
{
    if (block->ends_commit && s->in_commit) {
        event_write_commit(block->end, block->version, &s->request->out);
        s->in_commit = false;
    }
}

static bool is_clogged(subscriber *s)
{
    return s->request->out.len + spool_unread(&s->request->spool) > UNSENT_BYTES_MAX;
}

/* The live subscribers */

static int compare_watches(const void *left, const void *right)
{
    const watch *a = left, *b = right;
    if (a->stream != b->stream)
        return a->stream < b->stream ? -1 : 1;
    if (a->column != b->column)
        return a->column < b->column ? -1 : 1;
    return value_compare(&a->value, &b->value);
}

static void add_watches(relay *hub, subscriber *s)
{
    const read_query *q = &s->params->plan.query;
    const filter *listed = NULL;
    for (size_t i = 0; i < q->filter_count && !listed; i++)
        if (q->filters[i].test == FILTER_IN)
            listed = &q->filters[i];
    if (!listed)
        BUF_PUSH(&hub->watches, watch) = (watch){q->view->stream, NO_COLUMN, NULL_VALUE, s};
    for (size_t i = 0; listed && i < listed->value_count; i++)
        BUF_PUSH(&hub->watches, watch) = (watch){q->view->stream, listed->column, listed->values[i], s};
}

static void refresh_watches(relay *hub)
{
    if (!hub->watches_stale)
        return;
    hub->watches_stale = false;
    hub->watches.len = hub->in_commit.len = 0;
    subscriber *s;
    for (size_t i = 0; (s = subscriber_at(&hub->subscribers, i)); i++) {
        if (s->live)
            add_watches(hub, s);
        if (s->live && s->in_commit)
            BUF_PUSH(&hub->in_commit, subscriber *) = s;
    }
    if (hub->watches.len)
        qsort(hub->watches.ptr, BUF_COUNT(&hub->watches, watch), sizeof(watch), compare_watches);
}

/* The first of `begin` to `end` that is not below `wanted`. */
static const watch *seek_watch(const watch *begin, const watch *end, watch wanted)
{
    while (begin < end) {
        const watch *middle = begin + (end - begin) / 2;
        if (compare_watches(middle, &wanted) < 0)
            begin = middle + 1;
        else
            end = middle;
    }
    return begin;
}

/* To those of one column's watches that the row's old or new value finds, each once. */
static void offer_by_column(relay *hub, const watch *begin, const watch *end, offer *o)
{
    watch by_new = {begin->stream, begin->column, row_get(o->change.after, begin->column), NULL};
    watch by_old = {begin->stream, begin->column, row_get(o->change.before, begin->column), NULL};
    for (const watch *w = seek_watch(begin, end, by_new); w < end && compare_watches(w, &by_new) == 0; w++)
        if (read_plan_matches(&w->subscriber->params->plan, o->change.after))
            send_change(hub, w->subscriber, o);
    for (const watch *w = seek_watch(begin, end, by_old); w < end && compare_watches(w, &by_old) == 0; w++)
        if (!o->change.after.ptr || !read_plan_matches(&w->subscriber->params->plan, o->change.after))
            send_change(hub, w->subscriber, o);
}

static void offer_to_live(relay *hub, const watch *begin, const watch *end, offer *o)
{
    while (begin < end && begin->column != NO_COLUMN) {
        const watch *next = seek_watch(begin, end, (watch){.stream = begin->stream, .column = begin->column + 1});
        offer_by_column(hub, begin, next, o);
        begin = next;
    }
    for (; begin < end; begin++)
        send_change(hub, begin->subscriber, o);
}

static void fall_behind(relay *hub, subscriber *s)
{
    s->live = false;
    s->at = hub->at;
    hub->watches_stale = true;
}

static void send_block_to_live(relay *hub, outbox_block *block)
{
    const watch *all = BUF_ITEMS(&hub->watches, watch), *all_end = all + BUF_COUNT(&hub->watches, watch);
    const watch *begin = seek_watch(all, all_end, (watch){.stream = block->stream});
    const watch *end = seek_watch(begin, all_end, (watch){.stream = block->stream + 1});
    for (offer o = {.id.mark = hub->at}; begin < end && next_offer(block, &o);)
        offer_to_live(hub, begin, end, &o);
    hub->at = block->end;
    subscriber *s;
    for (size_t i = 0; (s = subscriber_at(&hub->in_commit, i)); i++) {
        end_block(s, block);
        if (is_clogged(s))
            fall_behind(hub, s);
    }
    if (block->ends_commit)
        hub->in_commit.len = 0;
}

/* True if there may be more to read at once. */
static bool serve_live(relay *hub)
{
    for (size_t blocks = 0; blocks < ROUND_BLOCKS_MAX; blocks++) {
        refresh_watches(hub);
        outbox_block block;
        bool found = false;
        if (!hub->watches.len || !read_block(hub, &hub->reader, hub->at, &block, &found)) {
            subscriber *s;
            for (size_t i = 0; (s = subscriber_at(&hub->subscribers, i)); i++)
                s->finished |= s->live;
            close_reader(&hub->reader);
            hub->at = outbox_end(state_outbox(hub->site->state));
        }
        if (!found)
            return false;
        send_block_to_live(hub, &block);
    }
    return true;
}

/* The others */

/* True if there is more that it could take at once. */
static bool serve_behind(relay *hub, subscriber *s)
{
    for (size_t blocks = 0; s->at.position < hub->at.position && !is_clogged(s); blocks++) {
        outbox_block block;
        bool found = false;
        if (blocks == ROUND_BLOCKS_MAX)
            return true;
        s->finished = !read_block(hub, &s->reader, s->at, &block, &found);
        if (!found)
            return false;
        for (offer o = {.id.mark = s->at};
             block.stream == s->params->plan.query.view->stream && next_offer(&block, &o);)
            send_change(hub, s, &o);
        end_block(s, &block);
        s->at = block.end;
    }
    if (s->at.position == hub->at.position && !is_clogged(s)) {
        close_reader(&s->reader);
        s->live = hub->watches_stale = true;
    }
    return false;
}

/* Rounds */

static void write_heartbeat(const relay *hub, const subscriber *s)
{
    outbox_mark at = s->live ? hub->at : s->at;
    buf_free(&s->request->out); /* A burst may have left it large. */
    event_write_id(at.position == s->from.mark.position ? s->from : (event_id){at, 0}, &s->request->out);
    buf_add_char(&s->request->out, '\n');
}

static void dismiss(relay *hub, subscriber *s)
{
    hub->watches_stale |= s->live;
    close_reader(&s->reader);
    reply_finish(s->request, true, NULL);
    request_release(s->request);
    free(s);
    atomic_fetch_sub(&hub->subscriber_count, 1);
}

/* Hands the events to the connections, lets go of those that are over, and counts the clients that it woke. */
static size_t flush_all(relay *hub, bool closing)
{
    int64_t now_ms = clock_steady_ms();
    size_t woken = 0, kept = 0;
    subscriber *s;
    for (size_t i = 0; (s = subscriber_at(&hub->subscribers, i)); i++) {
        errinfo ignored;
        if (!s->request->out.len && !s->finished && now_ms - s->written_ms >= HEARTBEAT_MS)
            write_heartbeat(hub, s);
        if (s->request->out.len) {
            s->finished |= !reply_flush(s->request, &ignored);
            s->written_ms = now_ms;
            woken++;
        }
        if (closing || s->finished || atomic_load(&s->request->client_left))
            dismiss(hub, s);
        else
            BUF_ITEMS(&hub->subscribers, subscriber *)[kept++] = s;
    }
    hub->subscribers.len = kept * sizeof(subscriber *);
    return woken;
}

static void take_arrivals(relay *hub)
{
    pthread_mutex_lock(&hub->lock);
    buf_add(&hub->subscribers, buf_slice(&hub->arrivals));
    hub->arrivals.len = 0;
    pthread_mutex_unlock(&hub->lock);
}

static void *run_relay(void *context)
{
    relay *hub = context;
    while (!atomic_load(&hub->closed)) {
        take_arrivals(hub);
        bool more = serve_live(hub), some_behind = false;
        subscriber *s;
        for (size_t i = 0; (s = subscriber_at(&hub->subscribers, i)); i++) {
            more |= !s->live && serve_behind(hub, s);
            some_behind |= !s->live;
        }
        size_t woken = flush_all(hub, false);
        if (woken > 1 && !more)
            usleep((useconds_t)(woken * REST_US_PER_WAKE));
        if (!more)
            bell_sleep_until(&hub->bell, clock_steady_ms() + (some_behind ? BEHIND_POLL_MS : 1000));
    }
    take_arrivals(hub);
    flush_all(hub, true);
    close_reader(&hub->reader);
    return NULL;
}

relay *relay_start(site *s, size_t subscribers_max)
{
    relay *hub = must_calloc(1, sizeof *hub);
    *hub = (relay){.site = s, .subscribers_max = subscribers_max, .lock = PTHREAD_MUTEX_INITIALIZER};
    bell_init(&hub->bell);
    thread_start(&hub->thread, "relay", run_relay, hub);
    return hub;
}

void relay_notify(relay *hub)
{
    if (relay_subscriber_count(hub) > 0)
        bell_ring(&hub->bell);
}

void relay_stop(relay *hub)
{
    atomic_store(&hub->closed, true);
    bell_ring(&hub->bell);
    pthread_join(hub->thread, NULL);
}

void relay_free(relay *hub)
{
    buf *owned[] = {&hub->arrivals, &hub->subscribers, &hub->watches, &hub->in_commit, &hub->text, &hub->scratch};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        buf_free(owned[i]);
    free(hub);
}

size_t relay_subscriber_count(relay *hub)
{
    return atomic_load(&hub->subscriber_count);
}

bool relay_has_room(relay *hub, errinfo *err)
{
    return relay_subscriber_count(hub) < hub->subscribers_max ||
           fail(err, ERR_RETRY, "Try again later, or share one subscription among several users.",
                "there are %zu subscribers already", hub->subscribers_max);
}

bool relay_adopt(request *r, event_id from, errinfo *err)
{
    relay *hub = r->site->relay;
    if (!relay_has_room(hub, err) || !reply_flush(r, err))
        return false;
    subscriber *s = must_calloc(1, sizeof *s);
    *s = (subscriber){.request = r,
                      .params = r->work,
                      .from = from,
                      .at = from.mark,
                      .in_commit = from.changes > 0,
                      .written_ms = clock_steady_ms()};
    r->stays_open = true;
    request_hold(r);
    atomic_fetch_add(&hub->subscriber_count, 1);
    pthread_mutex_lock(&hub->lock);
    BUF_PUSH(&hub->arrivals, subscriber *) = s;
    pthread_mutex_unlock(&hub->lock);
    bell_ring(&hub->bell);
    return true;
}
