/* cdc/raw_message.h: a finished message with its address, as one row for the outbox. Part of the state format.
 *
 *   topic, partition, key, value, then a name and a value for each header */
#pragma once
#include "cdc/format.h"

#define RAW_ANY_PARTITION (-1)

typedef struct {
    slice topic;
    int32_t partition;
    message message;
} raw_message;

void raw_message_write(const raw_message *m, buf *out);
void raw_message_add_header(header h, buf *out); /* To the message that `out` ends with. */

/* The result points into `row`, and into `headers`, which it overwrites. */
raw_message raw_message_read(slice row, buf *headers);
