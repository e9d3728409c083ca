/* Two rings: the text of the names, and where each one starts. Positions count up for ever and wrap on use. The text
 * is copied because a name dies with its module. */
#include "tracer/cuda/launch_log.h"

#include "tracer/cuda/cuda.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t launches;
static uint64_t text_end, starts[GS_LOG_LAUNCHES];
static char text[GS_LOG_BYTES + GS_LOG_NAME_BYTES]; /* a name runs on past the end rather than be split */

void gs_log_launch(const char *name)
{
    size_t length = strnlen(name, GS_LOG_NAME_BYTES - 1);
    pthread_mutex_lock(&lock);
    char *copy = text + text_end % GS_LOG_BYTES;
    memcpy(copy, name, length);
    copy[length] = '\0';
    starts[launches % GS_LOG_LAUNCHES] = text_end;
    text_end += length + 1;
    launches++;
    pthread_mutex_unlock(&lock);
}

uint64_t gs_cupti_launches(void)
{
    return atomic_load_explicit(&launches, memory_order_relaxed);
}

static size_t copy_names(uint64_t from, uint64_t to, char *buffer, size_t size)
{
    uint64_t oldest = launches > GS_LOG_LAUNCHES ? launches - GS_LOG_LAUNCHES : 0;
    size_t used = 0;
    for (uint64_t launch = from > oldest ? from : oldest; launch < to && launch < launches; launch++) {
        uint64_t start = starts[launch % GS_LOG_LAUNCHES];
        if (text_end - start > GS_LOG_BYTES)
            continue;
        const char *name = text + start % GS_LOG_BYTES;
        if (used + strlen(name) + 1 >= size)
            break;
        used = (size_t)(stpcpy(buffer + used, name) - buffer);
        buffer[used++] = '\n';
    }
    return used;
}

size_t gs_cupti_names(uint64_t from, uint64_t to, char *buffer, size_t size)
{
    if (size == 0)
        return 0;
    pthread_mutex_lock(&lock);
    size_t used = copy_names(from, to, buffer, size);
    pthread_mutex_unlock(&lock);
    buffer[used] = '\0';
    return used;
}
