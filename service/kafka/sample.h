/* service/kafka/sample.h: a look at a few records of a topic. */
#pragma once
#include "sql/job.h"

/* A key_finder: the key columns of a Debezium table, from the keys of its topic's records. `context` is unused. */
MUST_USE bool kafka_find_key(void *context, const table *t, arena *a, const char ***names, size_t *count, errinfo *err);
