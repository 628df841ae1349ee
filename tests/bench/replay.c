/* replay BROKERS TOPIC MODE
 *
 * Replays the committed records of a changelog, and prints their count and the digest of the rows that remain, to be
 * compared with the generator's. Rows are flat JSON objects that start with a numeric id. The modes:
 *
 *   keyed    Debezium envelopes. The last one of an id wins, and each `before` must be the `after` that preceded it.
 *   netted   Debezium envelopes in any order: each `after` adds a row and each `before` takes one away.
 *   upsert   Bare rows and tombstones, keyed by id. The last one of an id wins.
 *   count    Any records. They are only counted. */
#include "bench.h"

#include <inttypes.h>
#include <stdio.h>

enum { ID_MAX = 1 << 28 }; /* Pages that no id touches cost no memory. */

typedef struct {
    uint64_t *hashes; /* By id; 0 for no row. */
    uint64_t digest;
} view;

typedef struct {
    size_t id;
    uint64_t hash; /* 0 for no row. */
} row;

/* `text` starts an object, and the id is its first member. */
static row parse_row(const char *text, const char *end)
{
    const char *close = memchr(text, '}', (size_t)(end - text));
    const char *colon = close ? memchr(text, ':', (size_t)(close - text)) : NULL;
    size_t id = colon ? strtoul(colon + 1, NULL, 10) : 0;
    if (id == 0 || id >= ID_MAX)
        errx(1, "not a row: %.*s", (int)(end - text), text);
    return (row){id, hash_row(text, (size_t)(close + 1 - text))};
}

/* `opening` is a member's name up to and including the brace of its value. */
static row find_row(const rd_kafka_message_t *message, const char *opening)
{
    const char *value = message->payload;
    const char *found = value ? memmem(value, message->len, opening, strlen(opening)) : NULL;
    return found ? parse_row(found + strlen(opening) - 1, value + message->len) : (row){0};
}

static void store(view *rows, size_t id, uint64_t hash)
{
    rows->digest += hash - rows->hashes[id];
    rows->hashes[id] = hash;
}

static void apply_keyed(view *rows, const rd_kafka_message_t *message)
{
    row before = find_row(message, "\"before\":{");
    row after = find_row(message, "\"after\":{");
    size_t id = after.id ? after.id : before.id;
    if (rows->hashes[id] != before.hash)
        errx(1, "`before` is not the last `after`: %.*s", (int)message->len, (const char *)message->payload);
    store(rows, id, after.hash);
}

static void apply_netted(view *rows, const rd_kafka_message_t *message)
{
    rows->digest += find_row(message, "\"after\":{").hash - find_row(message, "\"before\":{").hash;
}

static void apply_upsert(view *rows, const rd_kafka_message_t *message)
{
    const char *key = message->key;
    const char *value = message->payload;
    store(rows, parse_row(key, key + message->key_len).id, value ? parse_row(value, value + message->len).hash : 0);
}

int main(int argc, char **argv)
{
    const char *mode = argc == 4 ? argv[3] : "";
    void (*apply)(view *, const rd_kafka_message_t *) = NULL;
    if (strcmp(mode, "keyed") == 0)
        apply = apply_keyed;
    else if (strcmp(mode, "netted") == 0)
        apply = apply_netted;
    else if (strcmp(mode, "upsert") == 0)
        apply = apply_upsert;
    else if (strcmp(mode, "count") != 0)
        errx(2, "usage: replay BROKERS TOPIC keyed|netted|upsert|count");

    int unfinished = 0;
    rd_kafka_t *consumer = open_consumer(argv[1], argv + 2, 1, &unfinished);
    view rows = {.hashes = allocate(ID_MAX, sizeof *rows.hashes)};
    uint64_t records = 0;
    while (unfinished > 0) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer, TIMEOUT_MS);
        if (!message)
            errx(1, "timed out reading %s", argv[2]);
        if (is_record(message)) {
            records++;
            if (apply)
                apply(&rows, message);
        } else {
            unfinished--;
        }
        rd_kafka_message_destroy(message);
    }
    printf("%" PRIu64 " %" PRIu64 "\n", records, rows.digest);
    free(rows.hashes);
    return 0;
}
