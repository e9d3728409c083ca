/* The scalars in one of TensorBoard's Event messages. */
#ifndef ANALYZER_IMPORT_SCALARS_H
#define ANALYZER_IMPORT_SCALARS_H

#include "analyzer/util/base.h"

enum { LONGEST_TAG = 255 };

typedef struct {
    char tag[LONGEST_TAG + 1];
    double value;
} scalar;

typedef struct {
    int64_t step;
    LIST(scalar) scalars;
} scalar_event;

/* Reuses the list, which the caller frees. Images, histograms and scalars with longer tags are passed over. False if
 * the message is malformed. */
bool decode_scalars(const uint8_t *message, size_t size, scalar_event *into);

#endif
