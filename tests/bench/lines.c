/* lines feed BROKERS TOPIC routed|filed SEED FIRST COUNT
 * lines topics BROKERS PREFIX TOPIC...
 * lines files FILE...
 *
 * Feeds and checks the workloads that have no join. `feed` writes COUNT rows of CSV with no key, numbered from FIRST,
 * and prints their count twice and the digest of the lines that they must become. Unless FIRST is 0, they are held in
 * an open transaction until standard input ends. The other two print the count and the digest of an engine's lines.
 *
 * A line is hashed after the name of its place: its topic without the prefix, or its file's folder. Quotes around a
 * field do not count. The routes here are those of ROUTES in workloads.py. */
#include "bench.h"

#include <ctype.h>
#include <libgen.h>

enum { VOCABULARY = 5000, PROBE_COUNT = 5 };
static const char *const PROBES[PROBE_COUNT] = {"sp", "mn", "vr", "xx", "qa"};

static uint64_t hash_line(const char *place, const char *line, size_t len)
{
    static text unquoted;
    unquoted.len = 0;
    add_string(&unquoted, place);
    for (size_t i = 0; i < len && unquoted.len < TEXT_BYTES_MAX; i++)
        if (line[i] != '"')
            unquoted.bytes[unquoted.len++] = line[i];
    return hash_row(unquoted.bytes, unquoted.len);
}

/* Changes `name`, which is two words and a number, as its route does. Returns the route. */
static const char *route(char *name, const char *probe)
{
    if (strcmp(probe, "sp") == 0) {
        for (char *c = name; *c; c++)
            *c = (char)toupper(*c);
    } else if (strcmp(probe, "mn") == 0) {
        name[3] = '\0';
    } else if (strcmp(probe, "vr") == 0) {
        for (char *space; (space = strchr(name, ' '));)
            *space = '_';
    } else {
        memcpy(strrchr(name, ' '), " #", sizeof " #");
        return "others";
    }
    return probe;
}

static void feed(char **args)
{
    bool routed = strcmp(args[2], "routed") == 0;
    uint64_t seed = scramble(strtoull(args[3], NULL, 10));
    uint64_t first = strtoull(args[4], NULL, 10), count = strtoull(args[5], NULL, 10), digest = 0;
    rd_kafka_t *producer = open_producer(args[0], first ? "lines" : NULL, "none");
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, args[1], NULL);
    count_partitions(producer, topic);
    for (uint64_t number = first; number < first + count; number++) {
        uint64_t random = scramble(seed + number);
        const char *probe = PROBES[random % PROBE_COUNT];
        char words[2][WORD_BYTES], name[48], line[96], folder[16];
        snprintf(name, sizeof name, "%s %s %" PRIu64, spell(words[0], (uint32_t)(random >> 8) % VOCABULARY),
                 spell(words[1], (uint32_t)(random >> 32) % VOCABULARY), number % 997);
        size_t len = (size_t)snprintf(line, sizeof line, "%" PRIu64 ",%s,%s", number, name, probe);
        produce(producer, topic, NULL, 0, line, len);
        if (routed) {
            const char *sink = route(name, probe);
            len = (size_t)snprintf(line, sizeof line, "%" PRIu64 ",%s,%s", number, name, probe);
            digest += hash_line(sink, line, len);
        } else {
            snprintf(folder, sizeof folder, "probe=%s", probe);
            digest += hash_line(folder, line, len - strlen(probe) - 1);
        }
    }
    finish_feeding(producer, first > 0, count, count, digest);
}

static void read_topics(const char *brokers, const char *prefix, char **topics, int topic_count)
{
    int unfinished = 0;
    rd_kafka_t *consumer = open_consumer(brokers, topics, topic_count, 0, &unfinished);
    uint64_t count = 0, digest = 0;
    for (rd_kafka_message_t *message; (message = next_record(consumer, &unfinished)); count++) {
        digest += hash_line(rd_kafka_topic_name(message->rkt) + strlen(prefix), message->payload, message->len);
        rd_kafka_message_destroy(message);
    }
    printf("%" PRIu64 " %" PRIu64 "\n", count, digest);
}

static void read_files(char **paths)
{
    uint64_t count = 0, digest = 0;
    for (; *paths; paths++) {
        FILE *file = fopen(*paths, "r");
        if (!file)
            err(1, "%s", *paths);
        const char *folder = basename(dirname(*paths));
        for (char line[256]; fgets(line, sizeof line, file); count++)
            digest += hash_line(folder, line, strcspn(line, "\n"));
        fclose(file);
    }
    printf("%" PRIu64 " %" PRIu64 "\n", count, digest);
}

int main(int argc, char **argv)
{
    if (argc == 8 && strcmp(argv[1], "feed") == 0)
        feed(argv + 2);
    else if (argc >= 5 && strcmp(argv[1], "topics") == 0)
        read_topics(argv[2], argv[3], argv + 4, argc - 4);
    else if (argc >= 2 && strcmp(argv[1], "files") == 0)
        read_files(argv + 2);
    else
        errx(2, "usage: lines feed|topics|files ...");
    return 0;
}
