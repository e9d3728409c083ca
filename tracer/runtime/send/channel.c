#include "tracer/runtime/send/channel.h"

#include "tracer/runtime/send/identity.h"
#include "tracer/runtime/send/row.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    LAYER_ROWS_BOUND = 4 << 20, /* bytes queued, above which layer rows are dropped */
    RECORDS_BOUND = 16 << 20,   /* some 50,000 steps */
    SOCKET_BUFFER = 4 << 20,    /* asked for; the kernel may give less */
    /* Long enough for a healthy collector to be scheduled, so that a kill loses nothing but the step in flight. */
    PATIENCE_MS = 50,
    EXIT_PATIENCE_MS = 1000
};

/* A forked child keeps this, and makes a line of its own. */
static struct {
    struct sockaddr_un address;
    gs_bytes definitions;
    const char *backend;
} process = {.address.sun_family = AF_UNIX, .backend = "cpu"};

static struct {
    int socket; /* plus 1, so that 0 is none */
    ino_t inode;
    bool greeted, gone, stalled, status_changed;
    gs_bytes queue;
    size_t written;
    int64_t dropped_records, dropped_layer_rows;
} line;

bool gs_channel_open(const char *socket_path)
{
    size_t size = strlen(socket_path) + 1;
    if (size > sizeof process.address.sun_path)
        return false;
    memcpy(process.address.sun_path, socket_path, size);
    return true;
}

void gs_channel_sign(const char *name)
{
    const char *slash = strrchr(process.address.sun_path, '/');
    char path[sizeof process.address.sun_path + 32];
    snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - process.address.sun_path) : 0,
             process.address.sun_path, name);
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file >= 0)
        close(file);
}

static void add_frame(gs_bytes *to, gs_frame_type type, const gs_bytes *rows)
{
    uint32_t length = (uint32_t)rows->count + 1;
    unsigned char type_byte = (unsigned char)type;
    if (!GS_RESERVE(*to, to->count + sizeof length + length))
        return;
    gs_bytes_add(to, &length, sizeof length);
    gs_bytes_add(to, &type_byte, 1);
    gs_bytes_add(to, rows->items, rows->count);
}

static void queue_status(bool clean_exit)
{
    static gs_bytes row;
    row.count = 0;
    gs_row_begin(&row, 4);
    gs_row_text(&row, process.backend);
    gs_row_integer(&row, line.dropped_records);
    gs_row_integer(&row, line.dropped_layer_rows);
    gs_row_integer(&row, clean_exit);
    add_frame(&line.queue, GS_FRAME_STATUS, &row);
    line.status_changed = false;
}

static void greet(void)
{
    static gs_bytes row;
    row.count = 0;
    gs_identity_hello(&row);
    add_frame(&line.queue, GS_FRAME_HELLO, &row);
    queue_status(false);
    gs_bytes_add(&line.queue, process.definitions.items, process.definitions.count);
    line.greeted = true;
}

void gs_channel_define(gs_frame_type type, const gs_bytes *rows)
{
    add_frame(&process.definitions, type, rows);
    if (line.greeted)
        add_frame(&line.queue, type, rows);
}

void gs_channel_send(gs_frame_type type, const gs_bytes *rows, size_t row_count)
{
    if (!line.greeted)
        greet();
    size_t queued = line.queue.count - line.written;
    if (type == GS_FRAME_LAYER_ROWS && queued > LAYER_ROWS_BOUND) {
        line.dropped_layer_rows += (int64_t)row_count;
        line.status_changed = true;
    } else if (type == GS_FRAME_RECORDS && queued > RECORDS_BOUND) {
        line.dropped_records += (int64_t)row_count;
        line.status_changed = true;
    } else {
        add_frame(&line.queue, type, rows);
    }
}

void gs_channel_set_backend(const char *name)
{
    line.status_changed |= process.backend != name;
    process.backend = name;
}

/* A script that closes every descriptor may get this number back for a file of its own. */
static bool socket_is_ours(void)
{
    struct stat status;
    return line.socket && fstat(line.socket - 1, &status) == 0 && S_ISSOCK(status.st_mode) &&
           status.st_ino == line.inode;
}

static void disconnect(void)
{
    if (socket_is_ours())
        close(line.socket - 1);
    line.socket = 0;
}

static void connect_to_collector(void)
{
    int fresh = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), size = SOCKET_BUFFER;
    if (fresh < 0)
        return;
    /* With stdout closed, the socket would otherwise become the script's stdout. */
    int moved = fcntl(fresh, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fresh);
    struct stat status;
    if (moved < 0)
        return;
    if (connect(moved, (struct sockaddr *)&process.address, sizeof process.address) != 0 ||
        fstat(moved, &status) != 0) {
        line.gone = errno != EAGAIN && errno != EINTR;
        close(moved);
        return;
    }
    setsockopt(moved, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    line.socket = moved + 1;
    line.inode = status.st_ino;
}

static void write_queue(int patience_ms)
{
    if (!line.socket)
        connect_to_collector();
    else if (!socket_is_ours())
        line.gone = true;
    while (line.socket && !line.gone && line.written < line.queue.count) {
        ssize_t sent =
            send(line.socket - 1, line.queue.items + line.written, line.queue.count - line.written, MSG_NOSIGNAL);
        if (sent >= 0) {
            line.written += (size_t)sent;
        } else if (errno == EAGAIN) {
            struct pollfd writable = {.fd = line.socket - 1, .events = POLLOUT};
            if (poll(&writable, 1, patience_ms) <= 0)
                break;
        } else if (errno != EINTR) {
            line.gone = true;
        }
    }
    line.stalled = line.written < line.queue.count;
    if (line.written >= line.queue.count / 2) {
        gs_bytes_drop_front(&line.queue, line.written);
        line.written = 0;
    }
}

bool gs_channel_flush(void)
{
    int trainers_errno = errno;
    if (line.greeted && !line.gone) {
        if (line.status_changed && !line.stalled)
            queue_status(false);
        write_queue(line.stalled ? 0 : PATIENCE_MS);
    }
    errno = trainers_errno;
    return !line.gone;
}

void gs_channel_close(void)
{
    if (line.greeted && !line.gone) {
        queue_status(true);
        write_queue(EXIT_PATIENCE_MS);
    }
    disconnect();
    line.gone = true;
}

void gs_channel_begin_again(void)
{
    disconnect();
    gs_bytes queue = {.items = line.queue.items, .capacity = line.queue.capacity};
    memset(&line, 0, sizeof line);
    line.queue = queue;
}
