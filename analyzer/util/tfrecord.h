/* The framing of TensorBoard's event files. A record is its length in 8 bytes, the checksum of those, its data, and
 * the checksum of that. Numbers are little-endian, and a checksum is a masked CRC32C in 4 bytes. */
#ifndef ANALYZER_TFRECORD_H
#define ANALYZER_TFRECORD_H

#include "analyzer/util/base.h"

#include <stdio.h>

uint32_t tfrecord_checksum(const void *data, size_t size);

typedef LIST(uint8_t) byte_list;

void tfrecord_add(byte_list *to, const void *data, size_t size);

/* Starts as {file}, which must be seekable. The caller frees `data.items`. */
typedef struct {
    FILE *file;
    LIST(uint8_t) data;
    bool was_damaged; /* bytes that are no whole record have been passed over */
} tfrecord_reader;

/* Whether the file begins with a record's header. Leaves it at its start. */
bool tfrecord_begins(FILE *file);

/* Reads the next whole record into `data`. After damage it looks for the next header, so files that were cut off may
 * be joined. False at the end, and on an error of the file. */
bool tfrecord_next(tfrecord_reader *reader);

#endif
