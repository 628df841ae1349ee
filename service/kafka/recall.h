/* service/kafka/recall.h: reading a keyed output topic back as rows of its view. Pipeline thread only. */
#pragma once
#include "join/recall.h"
#include "service/kafka/output.h"
#include "service/kafka/properties.h"

typedef struct kafka_recaller kafka_recaller;

/* Connects to nothing. NULL on failure. */
kafka_recaller *kafka_recaller_new(kafka_output *out, const kafka_properties *properties, errinfo *err);
void kafka_recaller_free(kafka_recaller *r);

/* As in sink_access. A missing topic holds nothing. */
MUST_USE bool kafka_recall(kafka_recaller *r, comparison *c, errinfo *err);
bool kafka_holds_as(kafka_recaller *r, slice row, slice held);
