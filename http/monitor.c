/* http/monitor.c: /healthz and /readyz, and one set of figures written two ways: /v1/status and /metrics. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "http/document.h"
#include "http/relay.h"
#include "http/routes.h"

#define LABELS_MAX 3
#define FIGURES_MAX 12

typedef struct {
    const char *member; /* In /v1/status. */
    const char *metric; /* After "cdcjoin_". A counter's ends in "_total". */
    const char *help;
} figure;

/* A kind of thing that is measured. */
typedef struct {
    const char *member; /* NULL for the job itself. */
    const char *labels[LABELS_MAX];
    figure figures[FIGURES_MAX];
    const char *latency_metric, *latency_help;
} family;

typedef struct {
    const family *family;
    const char *labels[LABELS_MAX];
    double values[FIGURES_MAX]; /* NAN is unknown. */
    const histogram *latency;
} sample;

static const family job_family = {
    .figures = {
        {"started_seconds", "start_time_seconds", "When the service started, since 1970."},
        {"version", "version", "The version of the last commit."},
        {"commits", "commits_total", "Commits to the state."},
        {"state_bytes", "state_bytes", "Size of the stored tables and indexes."},
        {"outbox_bytes", "outbox_bytes", "Size of the changes kept for sinks and subscribers."},
        {"largest_fan_out", "largest_fan_out_rows", "The most rows of a view that one change has reached."},
        {"subscribers", "http_subscribers", "Open subscriptions."},
        {"spool_bytes", "http_spool_bytes", "Replies on disk that clients have not yet read."},
    }};

static const family input_family = {
    .member = "inputs",
    .labels = {"table", "topic", "partition"},
    .figures = {
        {"next_offset", "input_next_offset", "The offset up to which the partition is applied."},
        {"end_offset", "input_end_offset", "The offset at which the partition ends."},
        {"lag_records", "input_lag_records", "Offsets not yet applied."},
        {"lag_seconds", "input_lag_seconds", "Age of the last record applied while others wait, else 0."},
    }};

static const family table_family = {
    .member = "tables",
    .labels = {"table"},
    .figures = {
        {"records", "table_records_total", "Records read."},
        {"skipped_records", "table_skipped_records_total", "Records that could not be read and were skipped."},
        {"nulled_fields", "table_nulled_fields_total", "Fields that could not be read and became NULL."},
        {"dead_letters", "table_dead_letters_total", "Records sent to the dead-letter topic."},
        {"rows", "table_rows", "Rows stored."},
        {"held_rows", "table_held_rows", "Rows kept out of the views because a value is unavailable."},
    }};

static const family view_family = {.member = "views",
                                   .labels = {"view"},
                                   .figures = {{"changes", "view_changes_total", "Changes to the view's rows."}}};

static const family sink_family = {
    .member = "sinks",
    .labels = {"sink"},
    .figures = {
        {"changes", "sink_changes_total", "Changes published."},
        {"version", "sink_version", "The last version published."},
        {"backlog_bytes", "sink_backlog_bytes", "Size of the changes not yet published."},
    }};

static const family route_family = {.member = "http",
                                    .labels = {"route"},
                                    .figures =
                                        {
                                            {"client_errors", "http_client_errors_total", "Replies with a 4xx status."},
                                            {"server_errors", "http_server_errors_total", "Replies with a 5xx status."},
                                        },
                                    .latency_metric = "http_request_duration_seconds",
                                    .latency_help = "Time from a request's head to the start of its reply."};

static const family *const families[] = {&job_family,  &input_family, &table_family,
                                         &view_family, &sink_family,  &route_family};

typedef struct {
    arena *arena;
    pipeline_status pipeline;
    bool caught_up;
    sample *samples;
    size_t count;
} survey;

#define ADD_SAMPLE(s, ...) (ARENA_PUSH((s)->arena, (s)->samples, (s)->count) = (sample){__VA_ARGS__})

static double known(int64_t number)
{
    return number < 0 ? (double)NAN : (double)number;
}

static void survey_input(survey *s, const input_status *in)
{
    double lag = known(in->end_offset < 0 ? -1 : LARGER(in->end_offset - LARGER(in->next_offset, 0), 0));
    double age_s = known(in->timestamp_ms ? LARGER(clock_wall_us() / 1000 - in->timestamp_ms, 0) : -1) / 1000;
    ADD_SAMPLE(s, &input_family, {in->table, in->topic, arena_printf(s->arena, "%d", in->partition)},
               {known(in->next_offset), known(in->end_offset), lag, lag > 0 ? age_s : lag}, NULL);
}

static void survey_pipeline(survey *s)
{
    const pipeline_status *p = &s->pipeline;
    for (size_t i = 0; i < p->input_count; i++)
        survey_input(s, &p->inputs[i]);
    for (const table_status *t = p->tables; t != p->tables + p->table_count; t++)
        ADD_SAMPLE(s, &table_family, {t->name},
                   {(double)t->records, (double)t->skipped_records, (double)t->nulled_fields, (double)t->dead_letters,
                    (double)t->rows, (double)t->held_rows},
                   NULL);
    for (const view_status *v = p->views; v != p->views + p->view_count; v++)
        ADD_SAMPLE(s, &view_family, {v->name}, {(double)v->changes}, NULL);
    for (const sink_status *k = p->sinks; k != p->sinks + p->sink_count; k++)
        ADD_SAMPLE(s, &sink_family, {k->name}, {(double)k->changes, (double)k->version, (double)k->backlog_bytes},
                   NULL);
}

static void survey_routes(survey *s, site *shared)
{
    route_traffic *traffic = ARENA_NEW(s->arena, route_traffic, http_route_count + 1);
    pthread_mutex_lock(&shared->traffic_lock);
    memcpy(traffic, shared->traffic, (http_route_count + 1) * sizeof *traffic);
    pthread_mutex_unlock(&shared->traffic_lock);
    for (size_t i = 0; i <= http_route_count; i++)
        ADD_SAMPLE(s, &route_family, {i < http_route_count ? http_routes[i].path : "other"},
                   {(double)traffic[i].client_errors, (double)traffic[i].server_errors}, &traffic[i].latency);
}

static bool take_survey(request *r, survey *s, errinfo *err)
{
    site *shared = r->site;
    *s = (survey){.arena = &r->arena, .caught_up = shared->status.caught_up(shared->status.context)};
    shared->status.read(shared->status.context, s->arena, &s->pipeline);
    snapshot *snap = snapshot_open(shared->state, err);
    if (!snap)
        return false;
    const pipeline_status *p = &s->pipeline;
    ADD_SAMPLE(s, &job_family, {NULL},
               {(double)shared->started_ms / 1000, (double)snapshot_head(snap)->version, (double)p->commits,
                (double)p->state_bytes, (double)p->outbox_bytes, p->hot_key_count ? (double)p->hot_keys[0].rows : 0,
                (double)relay_subscriber_count(shared->relay), (double)atomic_load(&shared->spool_space.bytes)},
               NULL);
    snapshot_close(snap);
    survey_pipeline(s);
    survey_routes(s, shared);
    return true;
}

static void write_number(double number, buf *out)
{
    buf_printf(out, number == floor(number) ? "%.0f" : "%.15g", number);
}

/* /v1/status */

static void doc_number(buf *out, const char *name, double number)
{
    doc_raw(out, name, isnan(number) ? "null" : "");
    if (!isnan(number))
        write_number(number, out);
}

static void doc_histogram(buf *out, const char *name, const histogram *h)
{
    doc_raw(out, name, "{");
    doc_int(out, "count", h->count);
    doc_number(out, "sum_seconds", (double)h->sum_us / 1e6);
    doc_raw(out, "buckets", "[");
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        doc_int(out, NULL, h->buckets[i]);
    buf_add_text(out, "]}");
}

static void doc_sample(buf *out, const sample *s)
{
    const family *f = s->family;
    for (size_t i = 0; i < LABELS_MAX && f->labels[i]; i++)
        (strcmp(f->labels[i], "partition") == 0 ? doc_raw : doc_text)(out, f->labels[i], s->labels[i]);
    for (size_t i = 0; f->figures[i].member; i++)
        doc_number(out, f->figures[i].member, s->values[i]);
    if (s->latency)
        doc_histogram(out, "latency", s->latency);
}

static void doc_family(buf *out, const family *f, const survey *s)
{
    doc_raw(out, f->member, "[");
    for (size_t i = 0; i < s->count; i++) {
        if (s->samples[i].family == f) {
            doc_raw(out, NULL, "{");
            doc_sample(out, &s->samples[i]);
            buf_add_char(out, '}');
        }
    }
    buf_add_char(out, ']');
}

static void doc_findings(buf *out, const pipeline_status *p)
{
    doc_raw(out, "hot_keys", "[");
    for (size_t i = 0; i < p->hot_key_count; i++) {
        doc_raw(out, NULL, "{");
        doc_text(out, "view", p->hot_keys[i].view);
        doc_text(out, "key", p->hot_keys[i].key);
        doc_int(out, "rows", p->hot_keys[i].rows);
        buf_add_char(out, '}');
    }
    buf_add_char(out, ']');
    doc_raw(out, "warnings", "[");
    for (size_t i = 0; i < p->warning_count; i++)
        doc_text(out, NULL, p->warnings[i]);
    buf_add_char(out, ']');
}

bool serve_status(request *r, errinfo *err)
{
    survey s;
    if (!take_survey(r, &s, err))
        return false;
    buf *out = &r->out;
    doc_raw(out, NULL, "{");
    doc_text(out, "job", r->site->job_name);
    doc_text(out, "release", CDCJOIN_VERSION);
    doc_bool(out, "ready", !s.pipeline.waiting_for);
    doc_text(out, "waiting_for", s.pipeline.waiting_for);
    doc_bool(out, "caught_up", s.caught_up);
    doc_sample(out, &s.samples[0]);
    doc_findings(out, &s.pipeline);
    for (size_t i = 1; i < COUNT_OF(families); i++)
        doc_family(out, families[i], &s);
    doc_histogram(out, "commit_latency", &s.pipeline.commit_latency);
    doc_histogram(out, "publish_latency", &s.pipeline.publish_latency);
    doc_raw(out, "latency_bounds_seconds", "[");
    for (size_t i = 0; i + 1 < HISTOGRAM_BUCKETS; i++)
        doc_number(out, NULL, (double)histogram_bound_us(i) / 1e6);
    buf_add_text(out, "]}\n");
    return true;
}

/* /metrics */

static void write_heading(const char *metric, const char *kind, const char *help, buf *out)
{
    buf_printf(out, "# HELP cdcjoin_%s %s\n# TYPE cdcjoin_%s %s\n", metric, help, metric, kind);
}

static void write_label(const char *name, const char *text, buf *out)
{
    buf_printf(out, "%s%s=\"", out->ptr[out->len - 1] == '"' ? "," : "{", name);
    for (slice rest = slice_of(text); rest.len;) {
        char c = rest.ptr[0];
        size_t len = (uint8_t)c < 0x80 ? 1 : json_utf8_length(rest);
        if (c == '\\' || c == '"' || c == '\n')
            buf_add(out, (slice){(char[]){'\\', c == '\n' ? 'n' : c}, 2});
        else
            buf_add(out, len ? (slice){rest.ptr, len} : SLICE("?"));
        rest = slice_from(rest, LARGER(len, 1));
    }
    buf_add_char(out, '"');
}

/* `labelled` and `bound` may be NULL. */
static void write_series(const char *metric, const char *suffix, const sample *labelled, const char *bound,
                         double number, buf *out)
{
    buf_printf(out, "cdcjoin_%s%s", metric, suffix);
    for (size_t i = 0; labelled && i < LABELS_MAX && labelled->labels[i]; i++)
        write_label(labelled->family->labels[i], labelled->labels[i], out);
    if (bound)
        write_label("le", bound, out);
    buf_add_text(out, out->ptr[out->len - 1] == '"' ? "} " : " ");
    write_number(number, out);
    buf_add_char(out, '\n');
}

static void write_histogram(const char *metric, const sample *labelled, const histogram *h, arena *a, buf *out)
{
    uint64_t so_far = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        so_far += h->buckets[i];
        const char *bound =
            i + 1 < HISTOGRAM_BUCKETS ? arena_printf(a, "%g", (double)histogram_bound_us(i) / 1e6) : "+Inf";
        write_series(metric, "_bucket", labelled, bound, (double)so_far, out);
    }
    write_series(metric, "_sum", labelled, NULL, (double)h->sum_us / 1e6, out);
    write_series(metric, "_count", labelled, NULL, (double)h->count, out);
}

static void write_family(const family *f, const survey *s, buf *out)
{
    const sample *end = s->samples + s->count;
    for (size_t i = 0; f->figures[i].member; i++) {
        const char *metric = f->figures[i].metric;
        write_heading(metric, strstr(metric, "_total") ? "counter" : "gauge", f->figures[i].help, out);
        for (const sample *one = s->samples; one < end; one++)
            if (one->family == f && !isnan(one->values[i]))
                write_series(metric, "", one, NULL, one->values[i], out);
    }
    if (f->latency_metric)
        write_heading(f->latency_metric, "histogram", f->latency_help, out);
    for (const sample *one = s->samples; one < end; one++)
        if (one->family == f && one->latency)
            write_histogram(f->latency_metric, one, one->latency, s->arena, out);
}

static void write_gauge(const char *metric, const char *help, size_t number, buf *out)
{
    write_heading(metric, "gauge", help, out);
    write_series(metric, "", NULL, NULL, (double)number, out);
}

static void write_latency(const char *metric, const char *help, const histogram *h, arena *a, buf *out)
{
    write_heading(metric, "histogram", help, out);
    write_histogram(metric, NULL, h, a, out);
}

bool serve_metrics(request *r, errinfo *err)
{
    survey s;
    if (!take_survey(r, &s, err))
        return false;
    const pipeline_status *p = &s.pipeline;
    r->content_type = "text/plain; version=0.0.4; charset=utf-8";
    write_gauge("ready", "1 if /readyz answers 200.", !p->waiting_for, &r->out);
    write_gauge("warnings", "Conditions that need a person; /v1/status lists them.", p->warning_count, &r->out);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        write_family(families[i], &s, &r->out);
    write_latency("commit_duration_seconds", "Time to apply and commit a batch.", &p->commit_latency, s.arena, &r->out);
    write_latency("publish_duration_seconds", "Time to publish changes to the sinks.", &p->publish_latency, s.arena,
                  &r->out);
    return true;
}

/* Probes */

bool serve_health(request *r, errinfo *err)
{
    (void)err;
    buf_add_text(&r->out, "{\"status\":\"ok\"}\n");
    return true;
}

bool serve_ready(request *r, errinfo *err)
{
    pipeline_status status = {0};
    r->site->status.read(r->site->status.context, &r->arena, &status);
    if (status.waiting_for && !r->authorized) /* The reason names brokers and topics. */
        return fail(err, ERR_RETRY, "Send the token to see why.", "the service is not ready");
    if (status.waiting_for)
        return fail(err, ERR_RETRY, "Try again; the log and /v1/status show the progress.", "not ready: %s",
                    status.waiting_for);
    buf_add_text(&r->out, "{\"status\":\"ready\"}\n");
    return true;
}
