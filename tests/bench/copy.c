/* copy BROKERS OUTPUT INPUT...
 *
 * Copies topics to another in transactions, until it is killed. It moves the bytes that a join must move and does
 * nothing else, so it shows the ceiling that the client library and the broker set. */
#include "bench.h"

enum { TRANSACTION_RECORDS_MAX = 500000, POLL_EVERY_RECORDS = 1024, IDLE_MS = 10 };

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: copy BROKERS OUTPUT INPUT...");
    int partition_count = 0;
    rd_kafka_t *consumer = open_consumer(argv[1], argv + 3, argc - 3, 0, &partition_count);
    rd_kafka_t *producer = open_producer(argv[1], argv[2], "none");
    rd_kafka_topic_t *output = rd_kafka_topic_new(producer, argv[2], NULL);
    count_partitions(producer, output);

    for (size_t pending = 0;;) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer, IDLE_MS);
        if (message && is_record(message)) {
            produce(producer, output, message->key, message->key_len, message->payload, message->len);
            if (++pending % POLL_EVERY_RECORDS == 0)
                rd_kafka_poll(producer, 0);
        }
        if (message ? pending == TRANSACTION_RECORDS_MAX : pending > 0) {
            must(rd_kafka_commit_transaction(producer, -1));
            must(rd_kafka_begin_transaction(producer));
            pending = 0;
        }
        if (message)
            rd_kafka_message_destroy(message);
    }
}
