/* service/kafka/producer.c: transactions on librdkafka, with a deadline on every wait. */
#include "service/kafka/producer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "service/kafka/topics.h"

#define PATIENCE_MS 10000 /* With no progress for this long, the caller starts again and so learns why. */
#define ABORT_TIMEOUT_MS 1000
#define BATCH_BYTES 1000000
#define QUEUE_BYTES (16 * 1024 * 1024)
#define POLL_EVERY 1024

static bool send_failed(kafka_producer *p, rd_kafka_resp_err_t code, errinfo *err)
{
    kafka_client *c = p->client;
    rd_kafka_poll(c->handle, 0);
    rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(c->handle, NULL, 0);
    if (code == RD_KAFKA_RESP_ERR__FENCED || fatal == RD_KAFKA_RESP_ERR__FENCED ||
        c->delivery_error == RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH) {
        p->fenced = true;
        return fail(err, ERR_RETRY, "",
                    "the producer was fenced: its transaction timed out, or another instance began");
    }
    switch (c->delivery_error) {
    case RD_KAFKA_RESP_ERR_NO_ERROR:
        return kafka_client_failed(c, fatal ? fatal : code, err, "publish");
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        return fail(err, ERR_FATAL,
                    "Set 'properties.message.max.bytes' on the sink to the topic's max.message.bytes, or raise that.",
                    "topic \"%s\" refused a batch as too large", c->delivery_topic);
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
        return fail(err, ERR_FATAL, "A compacted topic needs keys: declare a PRIMARY KEY on the sink.",
                    "topic \"%s\" refused a record as invalid", c->delivery_topic);
    default:
        return kafka_client_failed(c, c->delivery_error, err, "write to topic \"%s\"", c->delivery_topic);
    }
}

/* Takes over the result of a transactional call. */
static bool succeeded(kafka_producer *p, rd_kafka_error_t *error, errinfo *err)
{
    if (!error)
        return true;
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    rd_kafka_error_destroy(error);
    return send_failed(p, code, err);
}

static bool fence(kafka_producer *p, const char *transactional_id, errinfo *err)
{
    rd_kafka_error_t *error = rd_kafka_init_transactions(p->client->handle, PATIENCE_MS);
    if (!error)
        return true;
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    rd_kafka_error_destroy(error);
    if (code == RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        return fail(err, ERR_FATAL, "Grant Write on that id, or set 'sink.transactional-id-prefix' to one that has it.",
                    "this login may not use the transactional id \"%s\"", transactional_id);
    if (code == RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT)
        return fail(err, ERR_FATAL, "Lower or remove 'properties.transaction.timeout.ms'.",
                    "the transaction timeout is above the brokers' transaction.max.timeout.ms");
    if (code == RD_KAFKA_RESP_ERR__TIMED_OUT && !p->client->problem[0])
        return fail(err, ERR_RETRY, "A cluster of one broker needs transaction.state.log.replication.factor=1.",
                    "no transaction coordinator answers; with fewer than three brokers, check "
                    "transaction.state.log.replication.factor and transaction.state.log.min.isr");
    return kafka_client_failed(p->client, code, err, "begin transactions as \"%s\"", transactional_id);
}

static kafka_client *open_client(const kafka_properties *properties, const kafka_producer_setup *setup, errinfo *err)
{
    /* librdkafka never splits a batch that the broker finds too large. */
    const char *asked = kafka_properties_get(properties, "batch.size");
    int64_t batch_bytes =
        SMALLER(asked ? strtoll(asked, NULL, 0) : BATCH_BYTES, setup->smallest_limit - KAFKA_FRAMING_BYTES);
    int64_t message_bytes = SMALLER(LARGER(setup->largest_limit, 1000), 1000000000);
    arena a = {0};
    const kafka_setting settings[] = {
        {"transactional.id", setup->transactional_id, true},
        {"message.max.bytes", arena_printf(&a, "%" PRId64, message_bytes), true},
        {"batch.size", arena_printf(&a, "%" PRId64, LARGER(batch_bytes, 1)), true},
        {"queue.buffering.max.kbytes", arena_printf(&a, "%" PRId64, (QUEUE_BYTES + message_bytes) / 1024), false},
        {"linger.ms", "20", false}, /* A commit does not wait for it. */
        {"compression.type", "lz4", false},
        {0},
    };
    kafka_client *client = kafka_client_open(properties, KAFKA_PRODUCER, settings, err);
    arena_free(&a);
    return client;
}

bool kafka_producer_open(kafka_producer *p, const kafka_properties *properties, const kafka_producer_setup *setup,
                         errinfo *err)
{
    *p = (kafka_producer){.client = open_client(properties, setup, err)};
    if (!p->client)
        return false;
    p->client->timeout_ms = PATIENCE_MS;
    p->topics = must_calloc(setup->topic_count, sizeof *p->topics);
    for (size_t i = 0; i < setup->topic_count; i++) {
        int32_t partition_count;
        p->topics[p->topic_count++] = rd_kafka_topic_new(p->client->handle, setup->topics[i], NULL);
        CHECK(p->topics[i]);
        if (!kafka_count_partitions(p->client, setup->topics[i], &partition_count, err))
            return false;
    }
    return fence(p, setup->transactional_id, err);
}

void kafka_producer_close(kafka_producer *p)
{
    /* Left open, the transaction would hold up read_committed consumers until it timed out. */
    if (p->in_transaction)
        rd_kafka_error_destroy(rd_kafka_abort_transaction(p->client->handle, ABORT_TIMEOUT_MS));
    if (p->client) {
        rd_kafka_purge(p->client->handle,
                       RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING);
        rd_kafka_poll(p->client->handle, 0);
    }
    for (size_t i = 0; i < p->topic_count; i++)
        rd_kafka_topic_destroy(p->topics[i]);
    free(p->topics);
    kafka_client_close(p->client);
    *p = (kafka_producer){0};
}

static rd_kafka_resp_err_t enqueue(kafka_producer *p, rd_kafka_topic_t *topic, int32_t partition, const message *m)
{
    if (m->header_count == 0) {
        int result = rd_kafka_produce(topic, partition, RD_KAFKA_MSG_F_COPY, (void *)m->value.ptr, m->value.len,
                                      m->key.ptr, m->key.len, NULL);
        return result == 0 ? RD_KAFKA_RESP_ERR_NO_ERROR : rd_kafka_last_error();
    }
    rd_kafka_headers_t *headers = rd_kafka_headers_new(m->header_count);
    for (const header *h = m->headers; h < m->headers + m->header_count; h++)
        rd_kafka_header_add(headers, h->name.ptr, (ssize_t)h->name.len, h->value.ptr, (ssize_t)h->value.len);
    rd_kafka_resp_err_t code = rd_kafka_producev(
        p->client->handle, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_PARTITION(partition),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(m->key.ptr, m->key.len),
        RD_KAFKA_V_VALUE((void *)m->value.ptr, m->value.len), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_END);
    if (code) /* Otherwise the message owns them. */
        rd_kafka_headers_destroy(headers);
    return code;
}

/* Waits for a delivery, which frees room in the queue. */
static bool await_room(kafka_client *c)
{
    uint64_t before = c->deliveries;
    for (int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS; c->deliveries == before;) {
        if (clock_steady_ms() > deadline_ms)
            return false;
        rd_kafka_poll(c->handle, 100);
    }
    return true;
}

bool kafka_producer_send(kafka_producer *p, size_t topic, int32_t partition, const message *m, errinfo *err)
{
    if (!p->in_transaction && !succeeded(p, rd_kafka_begin_transaction(p->client->handle), err))
        return false;
    p->in_transaction = true;
    /* A message that is refused here does not fail the transaction, so no refusal may pass. */
    rd_kafka_resp_err_t code;
    while ((code = enqueue(p, p->topics[topic], partition, m)) == RD_KAFKA_RESP_ERR__QUEUE_FULL)
        if (!await_room(p->client))
            return send_failed(p, RD_KAFKA_RESP_ERR__TIMED_OUT, err);
    if (++p->unpolled % POLL_EVERY == 0)
        rd_kafka_poll(p->client->handle, 0);
    return !code || send_failed(p, code, err);
}

bool kafka_producer_commit(kafka_producer *p, errinfo *err)
{
    kafka_client *c = p->client;
    for (;;) {
        uint64_t before = c->deliveries;
        rd_kafka_error_t *error = rd_kafka_commit_transaction(c->handle, PATIENCE_MS);
        if (error && rd_kafka_error_is_retriable(error) && c->deliveries > before) {
            rd_kafka_error_destroy(error);
            continue;
        }
        if (!succeeded(p, error, err))
            return false;
        p->in_transaction = false;
        kafka_client_answered(c);
        return true;
    }
}
