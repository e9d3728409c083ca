#include "tracer/cli/launch/trace_name.h"

#include "schemas/common/message.h"
#include "schemas/common/shell.h"
#include "schemas/common/system.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The task's rank if gstrace runs once a task, else the node's. MPI comes before Slurm, whose variables mpirun's
 * children inherit from the daemon of their node. */
static long own_rank(void)
{
    static const char *const variables[] = {
        "RANK",      "OMPI_COMM_WORLD_RANK", "PMI_RANK",      "PMIX_RANK",   "MV2_COMM_WORLD_RANK", "SLURM_PROCID",
        "NODE_RANK", "GROUP_RANK",           "PET_NODE_RANK", "SLURM_NODEID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i]);
        long rank;
        if (value && parse_number(value, 0, INT_MAX, &rank))
            return rank;
    }
    return 0;
}

/* As snprintf, or -1 for an unknown placeholder. */
static int expand(char placeholder, char *place, size_t room)
{
    switch (placeholder) {
    case 'h':
        return snprintf(place, room, "%s", host_name());
    case 'r':
        return snprintf(place, room, "%ld", own_rank());
    case 'p':
        return snprintf(place, room, "%d", (int)getpid());
    case '%':
        return snprintf(place, room, "%%");
    default:
        return -1;
    }
}

bool trace_name_expand(const char *pattern, char name[PATH_MAX])
{
    size_t length = 0;
    name[0] = '\0';
    for (const char *at = pattern; *at; at++) {
        size_t room = PATH_MAX - length;
        int added = *at == '%' ? expand(*++at, name + length, room) : snprintf(name + length, room, "%c", *at);
        if (added < 0)
            return complain("unknown placeholder '%.2s' in %s; use %%h (host), %%r (rank), %%p (pid) or %%%%", at - 1,
                            pattern);
        if ((size_t)added >= room)
            return complain("the name of the trace is longer than %d bytes", PATH_MAX - 1);
        length += (size_t)added;
    }
    return true;
}

void trace_name_quote(const char *name, char quoted[QUOTED_NAME_BYTES])
{
    char *word = shell_quote(name);
    snprintf(quoted, QUOTED_NAME_BYTES, "%s%s", name[0] == '-' ? "./" : "", word ? word : "");
    free(word);
}
