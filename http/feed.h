/* http/feed.h: one thread that reads the outbox and sends its changes to every subscriber. */
#pragma once
#include "http/events.h"

typedef struct feed feed;

feed *feed_start(site *s, size_t subscribers_max);
void feed_notify(feed *f);

/* The site must be stopping, and the workers stopped. Ends every subscription. */
void feed_stop(feed *f);
void feed_free(feed *f);

size_t feed_subscriber_count(feed *f);
MUST_USE bool feed_has_room(feed *f, errinfo *err);

/* Ends a worker's step: flushes the reply, and keeps it open for the changes past `from`. The request's `work` is
 * its read_params. */
MUST_USE bool feed_adopt(request *r, event_id from, errinfo *err);
