/* service/run.c: `cdcjoin run`: opens a job's parts in order, and turns signals into a clean stop. */
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "service/command.h"
#include "service/job_files.h"
#include "service/kafka/sample.h"
#include "service/pipeline.h"

#define DEFAULT_ADDRESS "127.0.0.1:8080"
#define STOP_SECONDS_MAX 25 /* Within the 30 that Kubernetes allows. Ending at any point is safe. */

typedef struct {
    pthread_t thread;
    sigset_t signals;
    pthread_mutex_t lock;
    pipeline *running; /* NULL while there is nothing to finish. */
    bool dismissed;
    int status; /* To exit with, if the process must end abruptly. */
} signal_watch;

static void *watch_signals(void *self)
{
    signal_watch *w = self;
    int number;
    sigwait(&w->signals, &number);
    pthread_mutex_lock(&w->lock);
    bool dismissed = w->dismissed;
    if (!dismissed && !w->running)
        _exit(w->status);
    if (!dismissed) {
        log_info("stopping");
        pipeline_stop(w->running);
    }
    pthread_mutex_unlock(&w->lock);
    if (dismissed)
        return NULL;

    sigtimedwait(&w->signals, NULL, &(struct timespec){.tv_sec = STOP_SECONDS_MAX});
    pthread_mutex_lock(&w->lock);
    if (!w->dismissed) {
        log_warn("stopping at once; the next start goes on from the last commit");
        _exit(w->status);
    }
    pthread_mutex_unlock(&w->lock);
    return NULL;
}

static void watch_start(signal_watch *w)
{
    sigemptyset(&w->signals);
    sigaddset(&w->signals, SIGINT);
    sigaddset(&w->signals, SIGTERM);
    pthread_mutex_init(&w->lock, NULL);
    CHECK(pthread_create(&w->thread, NULL, watch_signals, w) == 0);
}

static void watch_set(signal_watch *w, pipeline *running, int status)
{
    pthread_mutex_lock(&w->lock);
    w->running = running;
    w->status = status;
    pthread_mutex_unlock(&w->lock);
}

static void watch_end(signal_watch *w)
{
    pthread_mutex_lock(&w->lock);
    w->dismissed = true;
    pthread_mutex_unlock(&w->lock);
    pthread_kill(w->thread, SIGINT);
    pthread_join(w->thread, NULL);
    pthread_mutex_destroy(&w->lock);
}

static state *open_state(const run_settings *settings, const job *j, errinfo *err)
{
    if (j->batch && settings->state_dir)
        log_info("a batch job keeps no state, so --state has no effect");
    bool scratch = settings->scratch_state || j->batch;
    const char *temporary = getenv("TMPDIR");
    buf dir = {0};
    if (scratch)
        buf_printf(&dir, "%s/cdcjoin-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    else if (settings->state_dir)
        buf_printf(&dir, "%s", settings->state_dir);
    else
        buf_printf(&dir, "./%s.state", settings->name);
    bool named = !scratch || mkdtemp(dir.ptr) || fail_file(err, "create", dir.ptr);
    state *s = named ? state_open(dir.ptr, scratch, err) : NULL;
    if (s && !scratch)
        log_info("job %s keeps its state in %s", settings->name, dir.ptr);
    buf_free(&dir);
    return s;
}

static void notify(void *server)
{
    if (server)
        http_server_notify(server);
}

/* Batches free and allocate the same large buffers in turn; handing them back to the kernel each time would cost a
 * page fault for every page. The pipeline trims the heap when it goes quiet. */
static void keep_freed_memory(void)
{
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    mallopt(M_TOP_PAD, 4 << 20);
}

int run_job(const source_file *files, size_t count, const run_settings *settings)
{
    signal_watch watch = {0};
    watch_start(&watch);
    keep_freed_memory();
    http_settings http = settings->http;
    http.address = http.address ? http.address : DEFAULT_ADDRESS;

    assembly a;
    state *s = NULL;
    pipeline *p = NULL;
    http_server *server = NULL;
    errinfo err;
    bool ok = assembly_load(files, count, settings->name, &(key_finder){kafka_find_key, NULL}, &a, &err) &&
              (a.job->batch || http_settings_check(&http, &err)) && (s = open_state(settings, a.job, &err)) &&
              (p = pipeline_open(&a, s, &err)) &&
              (a.job->batch ||
               (server = http_server_start(&http, settings->name, a.plan, s, pipeline_status_source(p), &err)));
    if (ok) {
        pipeline_start(p);
        watch_set(&watch, p, EXIT_DONE);
        if (server && settings->started)
            settings->started(settings->context, http_server_port(server));
        ok = pipeline_run(p, notify, server, &err);
    }
    int status = ok ? EXIT_DONE : command_failed(&err);
    watch_set(&watch, NULL, status);
    if (server)
        http_server_stop(server);
    pipeline_close(p);
    assembly_free(&a);
    state_close(s);
    watch_end(&watch);
    return status;
}

int command_run(int argc, char **argv)
{
    run_settings settings = {.http.token = getenv("CDCJOIN_TOKEN")};
    http_settings *http = &settings.http;
    if (http->token && !*http->token)
        http->token = NULL;
    bool log_json = false;
    const flag flags[] = {
        {"state", 0, "DIR", "where to keep the state (default ./NAME.state)", .text = &settings.state_dir},
        {"http", 0, "HOST:PORT", "where to listen (default " DEFAULT_ADDRESS "; port 0 picks one)",
         .text = &http->address},
        {"name", 0, "NAME", "the job's name (default: the last file's stem)", .text = &settings.name},
        {"token-file", 0, "FILE", "bearer tokens, one a line; or set CDCJOIN_TOKEN", .text = &http->token_file},
        {"no-auth", 0, NULL, "listen beyond loopback without a token", .is_set = &http->no_auth},
        {"tls-cert", 0, "FILE", "serve HTTPS with this PEM certificate", .text = &http->tls_certificate_file},
        {"tls-key", 0, "FILE", "the certificate's PEM key", .text = &http->tls_key_file},
        {"cors-origins", 0, "LIST", "web origins that may call the API, with commas", .text = &http->cors_origins},
        {"log-json", 0, NULL, "write each log line as a JSON object", .is_set = &log_json},
    };
    const command_syntax syntax = {"run JOB.sql... [flags]", "Runs a job, and serves its views over HTTP.", flags,
                                   COUNT_OF(flags)};
    char **paths;
    size_t count;
    int status;
    if (!command_parse(&syntax, argc, argv, &paths, &count, &status))
        return status;
    log_use_json(log_json);

    arena a = {0};
    source_file *files;
    errinfo err;
    bool ok = job_files_read(paths, count, &a, &files, &err) && job_files_name(files, count, &a, &settings.name, &err);
    status = ok ? run_job(files, count, &settings) : command_failed(&err);
    arena_free(&a);
    return status;
}
