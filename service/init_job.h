/* service/init_job.h: the job file that `cdcjoin init` proposes for the tables that it found. */
#pragma once
#include "cdc/infer.h"

typedef struct {
    const char *topic;
    inferred_table found;
} sampled_topic;

/* `connection` holds the options that reach the cluster. Its secrets are written as ${VARIABLE}. */
void init_write_job(const sampled_topic *topics, size_t count, const options *connection, buf *out);
