#include "analyzer/util/tfrecord.h"

#include <endian.h>
#include <string.h>

enum {
    LENGTH_SIZE = 8,
    CHECKSUM_SIZE = 4,
    HEADER_SIZE = LENGTH_SIZE + CHECKSUM_SIZE,
    LARGEST_RECORD = 1 << 26 /* a larger one holds a graph or a video, and is passed over unread */
};

uint32_t tfrecord_checksum(const void *data, size_t size)
{
    const uint32_t castagnoli = 0x82f63b78, mask = 0xa282ead8;
    static uint32_t table[256];
    for (uint32_t byte = 1; !table[255]; byte++) {
        uint32_t entry = byte;
        for (int bit = 0; bit < 8; bit++)
            entry = entry >> 1 ^ (entry & 1 ? castagnoli : 0);
        table[byte] = entry;
    }
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ table[(crc ^ ((const uint8_t *)data)[i]) & 0xff];
    crc = ~crc;
    return (crc >> 15 | crc << 17) + mask;
}

static void add_with_checksum(byte_list *to, const void *data, size_t size)
{
    uint32_t checksum = htole32(tfrecord_checksum(data, size));
    LIST_RESERVE(*to, to->count + size + CHECKSUM_SIZE);
    memcpy(to->items + to->count, data, size);
    memcpy(to->items + to->count + size, &checksum, CHECKSUM_SIZE);
    to->count += size + CHECKSUM_SIZE;
}

void tfrecord_add(byte_list *to, const void *data, size_t size)
{
    uint64_t length = htole64(size);
    add_with_checksum(to, &length, LENGTH_SIZE);
    add_with_checksum(to, data, size);
}

static bool is_followed_by_checksum(const uint8_t *data, size_t size)
{
    uint32_t stored;
    memcpy(&stored, data + size, sizeof stored);
    return le32toh(stored) == tfrecord_checksum(data, size);
}

bool tfrecord_begins(FILE *file)
{
    uint8_t header[HEADER_SIZE];
    bool begins = fseek(file, 0, SEEK_SET) == 0 && fread(header, sizeof header, 1, file) == 1 &&
                  is_followed_by_checksum(header, LENGTH_SIZE);
    return fseek(file, 0, SEEK_SET) == 0 && begins;
}

static bool next_length(tfrecord_reader *reader, uint64_t *length)
{
    uint8_t header[HEADER_SIZE];
    size_t size = fread(header, 1, sizeof header, reader->file);
    reader->was_damaged |= size > 0 && size < sizeof header;
    if (size < sizeof header)
        return false;
    while (!is_followed_by_checksum(header, LENGTH_SIZE)) {
        reader->was_damaged = true;
        memmove(header, header + 1, sizeof header - 1);
        if (fread(&header[sizeof header - 1], 1, 1, reader->file) != 1)
            return false;
    }
    memcpy(length, header, sizeof *length);
    *length = le64toh(*length);
    return true;
}

bool tfrecord_next(tfrecord_reader *reader)
{
    for (uint64_t length; next_length(reader, &length);) {
        if (length > LARGEST_RECORD)
            continue;
        LIST_RESERVE(reader->data, length + CHECKSUM_SIZE);
        reader->data.count = length;
        size_t size = fread(reader->data.items, 1, length + CHECKSUM_SIZE, reader->file);
        if (size == length + CHECKSUM_SIZE && is_followed_by_checksum(reader->data.items, length))
            return true;
        reader->was_damaged = true;
        if (fseek(reader->file, -(long)size, SEEK_CUR) != 0)
            return false;
    }
    return false;
}
