/* cdc/infer.h: working out a table's declaration from sample records of its topic. */
#pragma once
#include "cdc/format.h"

typedef struct {
    const char *name; /* As the records have it: quote it for SQL. */
    type type;
    const char *note; /* One line, where the type is a guess; else NULL. */
} inferred_column;

typedef struct {
    const char *name, *value;
} inferred_option;

typedef struct {
    const inferred_column *columns; /* None if no record held a row. */
    size_t column_count;
    const char **key; /* Columns that the records' keys hold; none if they have no such key. */
    size_t key_count;
    /* 'connector', the formats, and what they need to read these records. A registry's address is left as the
     * reference ${SCHEMA_REGISTRY_URL} if it holds a password. */
    const inferred_option *options;
    size_t option_count;
    const char *problem; /* Why the first unreadable record could not be read, or NULL. */
} inferred_table;

typedef struct inference inference;

/* Reads JSON, with or without Debezium's envelope and Connect's schema, and Confluent's Avro if `registry_url` is not
 * NULL. */
inference *inference_new(const char *registry_url, const registry_client *client);
void inference_free(inference *n);

void inference_feed(inference *n, const record *r);

/* What the records so far show. It lasts until `n` is freed. */
inferred_table inference_result(inference *n);

/* The member names of a record's key, in `a`, read with the formats that a table's options name. None if the key is
 * absent or is no object. Fails on wrong options, and with the registry's errors. */
MUST_USE bool infer_key_names(const record *r, options *o, const registry_client *client, arena *a, const char ***names,
                              size_t *count, errinfo *err);
