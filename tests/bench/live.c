/* live produce BROKERS PREFIX USERS RATE SECONDS  < the domains, as lines of ID,USER_ID
 * live subscribe PORT USERS SUBSCRIBERS
 * live consume BROKERS TOPIC
 *
 * A steady flow of changes to the `join` workload, and two ways of timing their arrival. Each change writes into its
 * row the moment at which it was due, as @MICROSECONDS, so a producer that falls behind adds to the latency.
 *
 * A listener prints "ready". After SIGTERM and then a silence, it prints how many changed rows came, their median,
 * 99th percentile and largest latency in microseconds, and how many of its connections are still open. */
#include "bench.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"

enum { USER_UPDATE_PERCENT = 30, MOVE_PERCENT = 15 }; /* The rest rename a domain. */
enum { DOMAINS_MAX = 1 << 28, SAMPLES_MAX = 1 << 26, SILENCE_US = 1500000, POLL_MS = 100, LINE_BYTES_MAX = 1024 };

static uint32_t number(const char *text)
{
    return (uint32_t)strtoul(text, NULL, 10);
}

/* Producing */

typedef struct {
    rd_kafka_t *producer;
    rd_kafka_topic_t *domains, *users;
    uint32_t domain_count, user_count;
    uint32_t *owners; /* By the domain's id. */
} flow;

static rd_kafka_topic_t *open_topic(rd_kafka_t *producer, const char *prefix, const char *table)
{
    char name[256];
    snprintf(name, sizeof name, "%s%s", prefix, table);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, name, NULL);
    count_partitions(producer, topic);
    return topic;
}

static void send_change(flow *f, int64_t due_us)
{
    uint64_t random = scramble((uint64_t)due_us + f->domain_count), kind = scramble(random) % 100;
    uint32_t user = (uint32_t)(random >> 32) % f->user_count + 1, id = (uint32_t)random % f->domain_count + 1;
    char key[32], before[128], after[128], value[1024];
    bool of_user = kind < USER_UPDATE_PERCENT;
    if (of_user) {
        id = user;
        snprintf(before, sizeof before, "\"firstname\":\"Earlier\",\"lastname\":\"Lastname\"");
        snprintf(after, sizeof after, "\"firstname\":\"@%" PRId64 "\",\"lastname\":\"Lastname\"", due_us);
    } else {
        snprintf(before, sizeof before, "\"user_id\":%" PRIu32 ",\"domain_name\":\"Earlier\"", f->owners[id]);
        if (kind < USER_UPDATE_PERCENT + MOVE_PERCENT)
            f->owners[id] = user;
        snprintf(after, sizeof after, "\"user_id\":%" PRIu32 ",\"domain_name\":\"@%" PRId64 "\"", f->owners[id],
                 due_us);
    }
    int key_len = snprintf(key, sizeof key, "{\"id\":%" PRIu32 "}", id);
    int64_t now_ms = clock_wall_us() / 1000;
    int len = snprintf(value, sizeof value,
                       "{\"before\":{\"id\":%" PRIu32 ",%s},\"after\":{\"id\":%" PRIu32 ",%s},\"source\":{\"version\":"
                       "\"3.6.1.Final\",\"connector\":\"postgresql\",\"name\":\"shop\",\"ts_ms\":%" PRId64
                       ",\"snapshot\":\"false\",\"db\":\"shop\",\"schema\":\"public\",\"table\":\"%s\",\"xmin\":null},"
                       "\"transaction\":null,\"op\":\"u\",\"ts_ms\":%" PRId64 "}",
                       id, before, id, after, now_ms, of_user ? "users" : "domains", now_ms);
    produce(f->producer, of_user ? f->users : f->domains, key, (size_t)key_len, value, (size_t)len);
}

/* Prints "ready" as the first change goes, and at the end the seconds until the last was acknowledged. */
static void produce_changes(char **args)
{
    /* clang-format off */
    const char *settings[] = {
        "bootstrap.servers", args[0],
        "enable.idempotence", "true",
        "partitioner", "murmur2_random",
        "socket.nagle.disable", "true",
        "linger.ms", "2",
        "log_level", "3",
        NULL};
    /* clang-format on */
    flow f = {open_client(RD_KAFKA_PRODUCER, settings), .user_count = number(args[2]),
              .owners = allocate(DOMAINS_MAX, sizeof *f.owners)};
    f.domains = open_topic(f.producer, args[1], "domains");
    f.users = open_topic(f.producer, args[1], "users");
    for (char line[LINE_BYTES_MAX]; fgets(line, sizeof line, stdin);) {
        uint32_t id = number(line);
        if (id > 0 && id < DOMAINS_MAX && strchr(line, ',')) {
            f.owners[id] = number(strchr(line, ',') + 1);
            f.domain_count = id > f.domain_count ? id : f.domain_count;
        }
    }
    int64_t rate = number(args[3]), total = rate * number(args[4]);
    if (!f.domain_count || !f.user_count || !rate)
        errx(2, "there must be domains, users and a rate");
    sleep(1); /* An idempotent producer first waits for its id. */
    puts("ready");
    int64_t start_us = clock_steady_us();
    for (int64_t sent = 0; sent < total; sent++) {
        int64_t due_us = start_us + sent * 1000000 / rate;
        while (clock_steady_us() < due_us) {
            rd_kafka_poll(f.producer, 0);
            usleep(500);
        }
        send_change(&f, due_us);
    }
    if (rd_kafka_flush(f.producer, TIMEOUT_MS))
        errx(1, "timed out producing");
    printf("%f\n", (double)(clock_steady_us() - start_us) / 1e6);
    free(f.owners);
}

/* Listening */

static volatile sig_atomic_t flow_ended;

typedef struct {
    int64_t *latencies_us;
    size_t count;
    int64_t started_us, last_heard_us;
} listener;

static void end_flow(int signal_number)
{
    (void)signal_number;
    flow_ended = 1;
}

static listener start_listening(void)
{
    signal(SIGTERM, end_flow);
    puts("ready");
    return (listener){allocate(SAMPLES_MAX, sizeof(int64_t)), .started_us = clock_steady_us()};
}

static bool goes_on(listener *l)
{
    int64_t now_us = clock_steady_us();
    if (!flow_ended)
        l->last_heard_us = now_us;
    return now_us - l->last_heard_us < SILENCE_US;
}

/* The latest moment in a row is that of the change that it reports. */
static void hear(listener *l, const char *row, const char *end)
{
    int64_t due_us = 0;
    for (const char *mark = row; (mark = memchr(mark, '@', (size_t)(end - mark)));) {
        int64_t written_us = strtoll(++mark, NULL, 10);
        due_us = written_us > due_us ? written_us : due_us;
    }
    l->last_heard_us = clock_steady_us();
    if (due_us >= l->started_us && l->count < SAMPLES_MAX)
        l->latencies_us[l->count++] = l->last_heard_us - due_us;
}

static int compare_latencies(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static void report(listener *l, uint32_t connections)
{
    if (l->count == 0)
        errx(1, "no change arrived");
    int64_t *sorted = l->latencies_us;
    qsort(sorted, l->count, sizeof *sorted, compare_latencies);
    printf("%zu %" PRId64 " %" PRId64 " %" PRId64 " %" PRIu32 "\n", l->count, sorted[l->count / 2],
           sorted[l->count * 99 / 100], sorted[l->count - 1], connections);
}

typedef struct {
    int socket;
    bool in_delete; /* A deleted row holds the moment of an earlier change. */
    size_t len;
    char unread[64 * LINE_BYTES_MAX];
} subscriber;

/* HTTP/1.0 gets the events without chunks around them. */
static int open_subscription(uint16_t port, uint64_t first_user, uint64_t end_user)
{
    struct sockaddr_in address = {AF_INET, htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char status[sizeof "HTTP/1.0 200"] = "";
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        dprintf(fd,
                "GET /v1/views/joined/changes?with.rows=false&user_id.gte=%" PRIu64 "&user_id.lt=%" PRIu64
                " HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n",
                first_user, end_user) < 0 ||
        recv(fd, status, sizeof status - 1, MSG_WAITALL) < 0)
        err(1, "cannot subscribe");
    if (!strstr(status, " 200"))
        errx(1, "a subscription was answered with \"%s\"", status);
    return fd;
}

/* False once the service has closed the connection. */
static bool read_events(listener *l, subscriber *s)
{
    ssize_t got = read(s->socket, s->unread + s->len, sizeof s->unread - s->len);
    if (got <= 0)
        return false;
    char *line = s->unread, *end = s->unread + s->len + got;
    for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
        if (strncmp(line, "event: ", strlen("event: ")) == 0)
            s->in_delete = strncmp(line, "event: delete", strlen("event: delete")) == 0;
        else if (!s->in_delete)
            hear(l, line, newline);
    }
    s->len = (size_t)(end - line);
    memmove(s->unread, line, s->len);
    return true;
}

/* The subscribers share out the users, so each changed row is timed once. */
static void subscribe(char **args)
{
    uint64_t users = number(args[1]);
    uint32_t count = number(args[2]), still_open = count;
    subscriber *all = allocate(count, sizeof *all);
    int poller = epoll_create1(0);
    for (uint32_t i = 0; i < count; i++) {
        all[i].socket =
            open_subscription((uint16_t)number(args[0]), 1 + users * i / count, 1 + users * (i + 1) / count);
        if (epoll_ctl(poller, EPOLL_CTL_ADD, all[i].socket, &(struct epoll_event){EPOLLIN, {.ptr = &all[i]}}) != 0)
            err(1, "epoll");
    }
    listener l = start_listening();
    while (goes_on(&l)) {
        struct epoll_event ready[256];
        for (int i = epoll_wait(poller, ready, sizeof ready / sizeof *ready, POLL_MS); i-- > 0;) {
            subscriber *s = ready[i].data.ptr;
            if (!read_events(&l, s)) {
                close(s->socket);
                still_open--;
            }
        }
    }
    report(&l, still_open);
    free(all);
}

static void consume(char **args)
{
    int unfinished = 0;
    rd_kafka_t *consumer = open_consumer(args[0], args + 1, 1, RD_KAFKA_OFFSET_END, &unfinished);
    for (rd_kafka_message_t *earlier; (earlier = next_record(consumer, &unfinished));)
        rd_kafka_message_destroy(earlier);
    listener l = start_listening();
    while (goes_on(&l)) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer, POLL_MS);
        if (!message)
            continue;
        const char *value = is_record(message) ? message->payload : NULL;
        const char *after = value ? memmem(value, message->len, "\"after\":{", strlen("\"after\":{")) : NULL;
        if (after)
            hear(&l, after, value + message->len);
        rd_kafka_message_destroy(message);
    }
    report(&l, 1);
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    if (argc == 7 && strcmp(argv[1], "produce") == 0)
        produce_changes(argv + 2);
    else if (argc == 5 && strcmp(argv[1], "subscribe") == 0)
        subscribe(argv + 2);
    else if (argc == 4 && strcmp(argv[1], "consume") == 0)
        consume(argv + 2);
    else
        errx(2, "usage: live produce|subscribe|consume ...");
    return 0;
}
