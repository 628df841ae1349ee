/* service/pipeline.h: a running job: sources, the engine and publishers, around one state. */
#pragma once
#include "http/status.h"
#include "service/assembly.h"

typedef struct pipeline pipeline;

/* Attaches the job to the state. NULL on failure. */
pipeline *pipeline_open(assembly *a, state *s, errinfo *err);

/* Starts the sources and sinks. pipeline_run must follow. */
void pipeline_start(pipeline *p);

/* Applies batches on the calling thread until the job is stopped, fails, or in batch mode ends; then lets the sinks
 * finish. `notify` is called after each commit. */
MUST_USE bool pipeline_run(pipeline *p, void (*notify)(void *context), void *context, errinfo *err);

/* Any thread. */
void pipeline_stop(pipeline *p);
status_source pipeline_status_source(pipeline *p);

void pipeline_close(pipeline *p);
