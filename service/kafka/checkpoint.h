/* service/kafka/checkpoint.h: a job's checkpoint topic, which says how much of which outbox is published, and by whom.
 *
 * To publish: open, read, judge; fence; read again, judge again; commit a checkpoint with a new incarnation, the claim.
 * From then on every transaction carries a checkpoint. Judging is the caller's. */
#pragma once
#include "service/kafka/client.h"
#include "state/state.h"

#define CHECKPOINT_ID_SIZE 33

typedef struct {
    char state_id[CHECKPOINT_ID_SIZE];
    char incarnation[CHECKPOINT_ID_SIZE]; /* One run of one process. */
    char transactional_id[512];
    outbox_mark mark;
    uint64_t version;
    bool batch; /* Its state ends with its process, so nothing ever goes on from it. */
} checkpoint;

const char *checkpoint_topic_name(const char *job_name, arena *a);
void checkpoint_draw_incarnation(checkpoint *point);

typedef struct {
    const char *topic;
    kafka_client *lookup; /* It sees uncommitted records, and the caller may ask it about other topics. */
    kafka_client *reader;
} checkpoint_log;

/* Close it after a failure too. */
MUST_USE bool checkpoint_open(checkpoint_log *log, const kafka_properties *p, const char *topic, errinfo *err);
void checkpoint_close(checkpoint_log *log);

/* The latest committed checkpoint; a missing topic holds none. Once `fenced`, it waits until no transaction on the
 * topic is open, so that the answer is final. */
MUST_USE bool checkpoint_read(checkpoint_log *log, bool fenced, checkpoint *out, bool *found, errinfo *err);

MUST_USE bool checkpoint_ensure_topic(checkpoint_log *log, errinfo *err);

/* The record for partition 0. It also names the input offsets of the state's last commit, for people and tools. */
#define CHECKPOINT_KEY "checkpoint"
MUST_USE bool checkpoint_encode(const checkpoint *point, state *s, buf *out, errinfo *err);
