/* The results of the latest probes, by ticket. The live side issues the tickets, and the replay side reads. */
#ifndef GS_RESULTS_H
#define GS_RESULTS_H

#include "tracer/runtime/backend.h"

enum { GS_RECENT_PROBES = 64 }; /* an entry may refer to so many of the tickets before it */

/* Makes room for the next ticket's result, and gives that room; NULL if memory has run out. */
gs_stats *gs_results_prepare(void);

/* After gs_results_prepare. `is_there` if the result has been written into the room. */
gs_ticket gs_results_issue(bool is_there);

gs_ticket gs_results_issued(void);

void gs_results_deliver(gs_ticket ticket, const gs_stats *stats);

/* Results up to this ticket are there, or are lost for good. */
gs_ticket gs_results_settled(void);
void gs_results_settle(gs_ticket last);

/* Whether some result is still on a device; and whether one ever was. */
bool gs_results_lag(void);
bool gs_results_have_lagged(void);

/* NULL, or NaN, for ticket 0 and for a result that was lost. */
const gs_stats *gs_result(gs_ticket ticket);
double gs_result_number(gs_ticket ticket);

/* A source of the names of CUDA kernels, which are counted as they are launched. */
typedef struct {
    uint64_t (*launches)(void);
    size_t (*names)(uint64_t from, uint64_t to, char *buffer, size_t size);
} gs_kernel_log;

/* NULL turns it off. */
void gs_results_use_kernel_log(const gs_kernel_log *log);

/* Remembers the kernels launched between this bad probe and the one before. */
void gs_results_keep_kernels(gs_ticket ticket);

/* Those kernels, one a line; or NULL. */
const char *gs_results_kernels_before(gs_ticket ticket);

#endif
