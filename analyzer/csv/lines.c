#include "analyzer/csv/lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK = 1 << 16,
    ROOM = LONGEST_LINE + 2 * CHUNK /* a chunk of UTF-16 grows by half */
};

typedef enum { UTF8, UTF16_LITTLE, UTF16_BIG } encoding;

struct line_reader {
    FILE *file;
    char *name;
    encoding encoding;
    uint32_t high_surrogate;
    char *buffer; /* NUL-terminated at `end` */
    size_t start, end;
    int64_t lines_ended;
    bool after_cr, at_end;
};

static FILE *copy_of_pipe(FILE *pipe)
{
    FILE *copy = tmpfile();
    char chunk[BUFSIZ];
    for (size_t length; copy && !ferror(copy) && (length = fread(chunk, 1, sizeof chunk, pipe)) > 0;)
        fwrite(chunk, 1, length, copy);
    bool failed = !copy || ferror(pipe) || fflush(copy) != 0 || ferror(copy);
    int cause = errno;
    fclose(pipe);
    if (failed && copy)
        fclose(copy);
    errno = cause;
    return failed ? NULL : copy;
}

line_reader *lines_open(const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    FILE *file = is_stdin ? stdin : fopen(path, "rbe");
    if (file && fseek(file, 0, SEEK_SET) != 0)
        file = copy_of_pipe(file);
    if (!file) {
        complain("cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    return lines_of_file(file, is_stdin ? "stdin" : path);
}

line_reader *lines_of_file(FILE *seekable, const char *name)
{
    line_reader *reader = allocate(1, sizeof *reader);
    *reader = (line_reader){.file = seekable, .name = copy_string(name), .buffer = allocate(ROOM + 1, 1)};
    lines_rewind(reader);
    return reader;
}

void lines_close(line_reader *reader)
{
    if (!reader)
        return;
    fclose(reader->file);
    free(reader->name);
    free(reader->buffer);
    free(reader);
}

const char *lines_name(const line_reader *reader)
{
    return reader->name;
}

/* Without a mark, UTF-16 shows as ASCII with every other byte zero. */
void lines_rewind(line_reader *reader)
{
    unsigned char head[4] = {1, 1, 1, 1};
    fseek(reader->file, 0, SEEK_SET);
    bool is_empty = fread(head, 1, sizeof head, reader->file) == 0;
    bool little = memcmp(head, "\xff\xfe", 2) == 0, big = memcmp(head, "\xfe\xff", 2) == 0;
    long mark = is_empty ? 0 : little || big ? 2 : memcmp(head, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    little |= head[0] && !head[1] && head[2] && !head[3];
    big |= !head[0] && head[1] && !head[2] && head[3];
    fseek(reader->file, mark, SEEK_SET);
    *reader = (line_reader){.file = reader->file, .name = reader->name, .buffer = reader->buffer};
    reader->encoding = little ? UTF16_LITTLE : big ? UTF16_BIG : UTF8;
    reader->buffer[0] = '\0';
}

static char *encode(char *out, uint32_t character)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(leads[more] | character >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return out;
}

static size_t read_utf16(line_reader *reader, char *into)
{
    unsigned char units[CHUNK / 2][2];
    size_t count = fread(units, 2, COUNT_OF(units), reader->file);
    int high_byte = reader->encoding == UTF16_LITTLE;
    char *out = into;
    for (size_t i = 0; i < count; i++) {
        uint32_t unit = (uint32_t)units[i][high_byte] << 8 | units[i][!high_byte];
        if (unit >> 10 == 0xd800 >> 10)
            reader->high_surrogate = unit & 0x3ff;
        else
            out = encode(out,
                         unit >> 10 == 0xdc00 >> 10 ? 0x10000 + (reader->high_surrogate << 10) + (unit & 0x3ff) : unit);
    }
    return (size_t)(out - into);
}

static bool fill(line_reader *reader)
{
    reader->end -= reader->start;
    memmove(reader->buffer, reader->buffer + reader->start, reader->end);
    reader->start = 0;
    char *fresh = reader->buffer + reader->end;
    size_t length = reader->encoding == UTF8 ? fread(fresh, 1, CHUNK, reader->file) : read_utf16(reader, fresh);
    for (char *nul = memchr(fresh, 0, length); nul && nul < fresh + length; nul++)
        if (!*nul)
            *nul = ' ';
    reader->end += length;
    reader->buffer[reader->end] = '\0';
    reader->at_end = feof(reader->file);
    return !ferror(reader->file) || complain("cannot read %s: %s", reader->name, strerror(errno));
}

int lines_next(line_reader *reader, text_line *next)
{
    for (;;) {
        if (reader->after_cr && reader->start < reader->end) {
            reader->start += reader->buffer[reader->start] == '\n';
            reader->after_cr = false;
        }
        char *start = reader->buffer + reader->start;
        size_t length = strcspn(start, "\r\n");
        bool ended = start[length] != '\0', too_long = length > LONGEST_LINE;
        if (ended || too_long || (reader->at_end && length > 0)) {
            *next = (text_line){start, length, reader->lines_ended + 1, too_long, .unended = !ended && reader->at_end};
            reader->lines_ended += ended;
            reader->after_cr = start[length] == '\r';
            next->redrawn = reader->after_cr && start[length + 1] != '\n';
            reader->start += length + ended;
            start[length] = '\0';
            return 1;
        }
        if (reader->at_end)
            return 0;
        if (!fill(reader))
            return -1;
    }
}
