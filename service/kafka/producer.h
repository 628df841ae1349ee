/* service/kafka/producer.h: a transactional producer. After any failure, close it and ask Kafka what was committed:
 * an error does not prove that a commit failed. */
#pragma once
#include "cdc/format.h"
#include "service/kafka/client.h"

/* What a batch adds to a message: its own header, the record's, and a codec's frame around bytes that do not shrink. */
#define KAFKA_FRAMING_BYTES 256

size_t kafka_message_bytes(const message *m); /* At most, as a topic's limit counts them. */

#define KAFKA_SIZE_REMEDY                                                                                          \
    "Raise the topic's max.message.bytes, and 'properties.message.max.bytes' on the sink if it is set or if this " \
    "login may not describe the topic; or select less. Then start the job again."

typedef int32_t (*kafka_partitioner)(const rd_kafka_topic_t *, const void *key, size_t key_len, int32_t partition_count,
                                     void *, void *);

/* What places the messages that have keys, or NULL if chance does. Its other arguments may be NULL. */
kafka_partitioner kafka_partitioner_for(const kafka_properties *properties);

typedef struct kafka_target kafka_target;

typedef struct {
    kafka_client *client;
    kafka_partitioner partitioner;
    kafka_target *topics;
    size_t topic_count;
    int64_t counted_ms; /* When their partitions were last counted. */
    arena waiting;      /* The bytes of the messages that librdkafka has yet to be given. */
    bool in_transaction;
    bool fenced; /* By a rival, or because a transaction timed out: the two look the same. */
} kafka_producer;

typedef struct {
    const char *transactional_id;
    const char *const *topics; /* They must exist. */
    size_t topic_count;
    int64_t smallest_limit, largest_limit; /* Of the topics' message sizes. */
} kafka_producer_setup;

/* Fences every earlier producer with this id, and ends its transaction. Close it after a failure too. */
MUST_USE bool kafka_producer_open(kafka_producer *p, const kafka_properties *properties,
                                  const kafka_producer_setup *setup, errinfo *err);
void kafka_producer_close(kafka_producer *p);

/* Begins a transaction if none is open, and waits while the queue is full. `topic` is an index into the setup's. A
 * failure may be that of an earlier message. */
MUST_USE bool kafka_producer_send(kafka_producer *p, size_t topic, int32_t partition, const message *m, errinfo *err);
MUST_USE bool kafka_producer_commit(kafka_producer *p, errinfo *err);
