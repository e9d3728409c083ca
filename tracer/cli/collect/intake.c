#include "tracer/cli/collect/intake.h"

#include "schemas/common/message.h"
#include "schemas/common/system.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MOST_CONNECTIONS = 4096, /* far more than the ranks of one host */
    USUAL_BUFFER_BYTES = 1 << 16,
    LARGEST_BUFFER_BYTES = FRAME_LENGTH_BYTES + GS_WIRE_MAX_FRAME,
    LINGER_MS = 1000, /* for ranks that die just after their launcher; a daemon is not waited for */
    PAUSE_MS = 50     /* before trying again for memory or descriptors */
};

enum { OUTRUN_BYTES = 2 << 20 }; /* some 10,000 steps that came within one batch, which no real model does */

/* The rest between rounds. A sender that has to wake us pays ten times as much for its write, so the rest grows for as
 * long as a round brings a small part of what a socket holds. The longest is well within a sender's patience. */
enum { SHORTEST_REST_US = 200, LONGEST_REST_US = 20000, SMALL_ROUND_BYTES = 4096 };

/* For the same reason we go on looking, rather than wait to be woken, until so many rounds have brought nothing. */
enum { EMPTY_ROUNDS = 16 };

enum { SLOT_FINISH, SLOT_LISTENER, FIRST_CONNECTION, SLOT_COUNT = FIRST_CONNECTION + MOST_CONNECTIONS };

static const char out_of_memory[] = "the collector ran out of memory";

typedef struct {
    pid_t pid;
    sender *from; /* NULL until the greeting */
    unsigned char *buffer;
    size_t filled, capacity;
} connection;

struct intake {
    pthread_t thread;
    backlog *queue;
    const writer *consumer;
    pid_t owner;
    bool owner_came;
    atomic_bool deserted;
    const char *turned_away;
    int listener, finish_event;
    size_t slots_used, round_bytes;
    int rest_us, looks_left;
    struct pollfd slots[SLOT_COUNT];
    connection connections[SLOT_COUNT]; /* by slot */
};

static void hang_up(intake *self, size_t slot, const char *problem)
{
    connection *link = &self->connections[slot];
    if (problem)
        inform("stopped recording process %d: %s", (int)link->pid, problem);
    if (link->from) {
        link->from->problem = problem;
        link->from->ended = unix_seconds();
        backlog_add(self->queue, link->from->farewell);
    } else if (problem) {
        self->turned_away = problem;
    }
    free(link->buffer);
    close(self->slots[slot].fd);
    self->slots_used--;
    self->slots[slot] = self->slots[self->slots_used];
    *link = self->connections[self->slots_used];
}

static bool greet(intake *self, connection *link, const wire_frame *hello)
{
    parcel *item = parcel_new(NULL, hello);
    link->from = item ? sender_new() : NULL;
    if (!link->from) {
        free(item);
        return false;
    }
    item->from = link->from;
    backlog_add(self->queue, item);
    return true;
}

static bool enqueue(intake *self, connection *link, const wire_frame *frame)
{
    if (!link->from)
        return greet(self, link, frame);
    parcel *item = parcel_new(link->from, frame);
    if (!item)
        return sender_count_shed(link->from, frame->type, frame->row_count);
    backlog_add(self->queue, item);
    return true;
}

/* Passes on the whole frames in the buffer and keeps the rest. Returns a problem or NULL. */
static const char *unpack(intake *self, connection *link)
{
    wire_cursor stream = {link->buffer, link->buffer + link->filled};
    wire_frame frame;
    const char *problem = NULL;
    while (frame_next(&stream, link->from != NULL, &frame, &problem) == FRAME_WHOLE)
        if (!enqueue(self, link, &frame))
            return out_of_memory;
    link->filled = (size_t)(stream.end - stream.at);
    memmove(link->buffer, stream.at, link->filled);
    return problem;
}

static bool make_room(connection *link)
{
    if (link->filled < link->capacity)
        return true;
    size_t capacity = link->capacity ? LARGEST_BUFFER_BYTES : USUAL_BUFFER_BYTES;
    unsigned char *buffer = realloc(link->buffer, capacity);
    if (!buffer)
        return false;
    link->buffer = buffer;
    link->capacity = capacity;
    return true;
}

/* One read. A frame cut short by the end of the stream is what a killed sender leaves, and is no fault. */
static void receive(intake *self, size_t slot)
{
    connection *link = &self->connections[slot];
    if (!make_room(link)) {
        hang_up(self, slot, out_of_memory);
        return;
    }
    ssize_t count = read(self->slots[slot].fd, link->buffer + link->filled, link->capacity - link->filled);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    link->filled += count > 0 ? (size_t)count : 0;
    self->round_bytes += count > 0 ? (size_t)count : 0;
    const char *problem = unpack(self, link);
    if (count <= 0 || problem)
        hang_up(self, slot, problem);
}

static void admit(intake *self, int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid()) {
        self->turned_away = "it runs as another user";
        close(socket);
        return;
    }
    self->owner_came |= peer.pid == self->owner;
    self->slots[self->slots_used] = (struct pollfd){.fd = socket, .events = POLLIN};
    self->connections[self->slots_used++] = (connection){.pid = peer.pid};
}

/* False if some must wait for a free slot or descriptor. */
static bool accept_all(intake *self)
{
    while (self->slots_used < SLOT_COUNT) {
        int socket = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (socket < 0)
            return errno == EAGAIN;
        admit(self, socket);
    }
    return false;
}

/* Waits for something to do and does it. True if told to finish. */
static bool serve(intake *self, int timeout_ms)
{
    bool listening = self->slots[SLOT_LISTENER].fd >= 0;
    if (poll(self->slots, self->slots_used, listening ? timeout_ms : PAUSE_MS) < 0)
        return false;
    for (size_t slot = self->slots_used; slot-- > FIRST_CONNECTION;)
        if (self->slots[slot].revents)
            receive(self, slot);
    if (!listening || self->slots[SLOT_LISTENER].revents)
        self->slots[SLOT_LISTENER].fd = accept_all(self) ? self->listener : -1;
    atomic_store(&self->deserted, self->owner_came && self->slots_used == FIRST_CONNECTION);
    return self->slots[SLOT_FINISH].revents != 0;
}

/* A loop that does nothing but step is faster than SQLite. Its steps need not be shed while rows are going in. */
static bool writer_is_outrun(intake *self)
{
    return backlog_lane_bytes(self->queue, LANE_RECORDS) > OUTRUN_BYTES && writer_is_at_work(self->consumer);
}

static void rest(intake *self)
{
    int longer = 2 * self->rest_us < LONGEST_REST_US ? 2 * self->rest_us : LONGEST_REST_US;
    self->rest_us = self->round_bytes < SMALL_ROUND_BYTES && longer > 0 ? longer : SHORTEST_REST_US;
    self->looks_left = self->round_bytes > 0 ? EMPTY_ROUNDS : self->looks_left - (self->looks_left > 0);
    self->round_bytes = 0;
    usleep((useconds_t)self->rest_us);
}

/* Only definitions can fill the backlog. They may not be lost, so the senders keep them until there is room. */
static void wait_for_room(intake *self)
{
    while (writer_is_outrun(self))
        usleep(SHORTEST_REST_US);
    while (backlog_is_full(self->queue) && poll(&self->slots[SLOT_FINISH], 1, PAUSE_MS) <= 0)
        continue;
}

/* After a shutdown a socket yields what it holds and then ends, however fast its sender is. */
static void drain(intake *self)
{
    shutdown(self->listener, SHUT_RD);
    for (accept_all(self); self->slots_used > FIRST_CONNECTION; accept_all(self)) {
        size_t last = self->slots_used - 1;
        shutdown(self->slots[last].fd, SHUT_RD);
        while (self->slots_used > last)
            receive(self, last);
    }
}

static void *work(void *argument)
{
    intake *self = argument;
    while (!serve(self, self->looks_left > 0 ? 0 : -1)) {
        rest(self);
        wait_for_room(self);
    }

    self->slots[SLOT_FINISH].fd = -1;
    int64_t deadline = monotonic_ms() + LINGER_MS;
    while (self->slots_used > FIRST_CONNECTION && monotonic_ms() < deadline)
        serve(self, PAUSE_MS);
    drain(self);
    return NULL;
}

intake *intake_start(int listener, backlog *queue, const writer *consumer, pid_t owner)
{
    intake *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->queue = queue;
    self->consumer = consumer;
    self->owner = owner;
    self->listener = listener;
    self->finish_event = eventfd(0, EFD_CLOEXEC);
    self->slots[SLOT_FINISH] = (struct pollfd){.fd = self->finish_event, .events = POLLIN};
    self->slots[SLOT_LISTENER] = (struct pollfd){.fd = listener, .events = POLLIN};
    self->slots_used = FIRST_CONNECTION;
    if (self->finish_event >= 0) {
        int error = pthread_create(&self->thread, NULL, work, self);
        if (!error)
            return self;
        close(self->finish_event);
        errno = error;
    }
    free(self);
    return NULL;
}

bool intake_is_deserted(intake *self)
{
    return atomic_load(&self->deserted);
}

const char *intake_finish(intake *self)
{
    eventfd_write(self->finish_event, 1);
    pthread_join(self->thread, NULL);
    const char *turned_away = self->turned_away;
    close(self->finish_event);
    free(self);
    return turned_away;
}
