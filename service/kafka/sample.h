/* service/kafka/sample.h: a look at some records of a topic. */
#pragma once
#include "cdc/format.h"
#include "service/kafka/properties.h"
#include "sql/job.h"

/* Copies into `a` the keys and values of up to about a thousand records, from both ends of each partition. It gives
 * brokers some seconds to answer. A missing topic is an ERR_RETRY. */
MUST_USE bool kafka_sample(const kafka_properties *p, const char *topic, arena *a, record **records, size_t *count,
                           errinfo *err);

/* The key columns of a Debezium table, from the keys of its topic's records. */
MUST_USE bool kafka_find_key(const table *t, arena *a, const char ***names, size_t *count, errinfo *err);
