/* service/kafka/output.h: one view's way into its topic: the sink table's options, the encoders and the size limit. */
#pragma once
#include "cdc/format.h"
#include "join/plan.h"

typedef struct {
    const char *topic;
    int32_t partition; /* RD_KAFKA_PARTITION_UA lets the key decide. */
    bool compacted;    /* The topic holds rows by key, not a stream. */
    bool noted;        /* The state knows that it has published here. */
    _Atomic int64_t limit_bytes;

    const view *view;
    schema keyed;                       /* The view's rows, with the key that messages get. */
    encoder *writer, *trial;            /* For the publisher thread and the pipeline thread. */
    size_t fixed_bytes, bytes_per_byte; /* A message is never larger than these make it. */
} kafka_output;

/* Takes all the sink table's options but the client's and the transaction's. Close it after a failure too. */
MUST_USE bool kafka_output_open(kafka_output *out, const view_plan *planned, errinfo *err);
void kafka_output_close(kafka_output *out);

/* Both fail, naming the row, if a message would be over the limit. Admitting is for the pipeline thread. */
MUST_USE bool kafka_output_encode(kafka_output *out, const view_change *change, message *messages, size_t *count,
                                  errinfo *err);
MUST_USE bool kafka_output_admit(kafka_output *out, const view_change *change, errinfo *err);
