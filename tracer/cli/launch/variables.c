#include "tracer/cli/launch/variables.h"

#include "schemas/common/message.h"
#include "schemas/wire.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OWNER_ONLY = 0700 }; /* batches are the user's data */

static bool make_capture_folder(options *settings)
{
    char path[PATH_MAX], inside[PATH_MAX + sizeof "/."];
    snprintf(inside, sizeof inside, "%s/.", settings->capture);
    if ((mkdir(settings->capture, OWNER_ONLY) != 0 && errno != EEXIST) || access(inside, W_OK | X_OK) != 0 ||
        !realpath(settings->capture, path))
        return complain("--capture cannot write into %s: %s", settings->capture, strerror(errno));
    memcpy(settings->capture, path, sizeof path);
    return true;
}

bool variables_prepare(options *settings)
{
    bool needs_layers = settings->precision || settings->watch_steps[0] || settings->capture[0];
    if (needs_layers && settings->level && strcmp(settings->level, "steps") == 0)
        return complain("--precision, --watch-steps and --capture need the layers, which --level steps leaves out");
    return !settings->capture[0] || make_capture_folder(settings);
}

void variables_list(const options *settings, void (*take)(const char *name, const char *value))
{
    char interval[sizeof "-9223372036854775808"], first[sizeof interval], range[2 * sizeof interval];
    snprintf(interval, sizeof interval, "%ld", settings->layer_every);
    snprintf(first, sizeof first, "%ld", settings->first_step);
    snprintf(range, sizeof range, "%ld:%ld", settings->watch_steps[0], settings->watch_steps[1]);
    const char *const all[][2] = {
        {GS_ENV_LAYER_EVERY, settings->layer_every ? interval : NULL},
        {GS_ENV_LEVEL, settings->level},
        {GS_ENV_BACKEND, settings->backend},
        {GS_ENV_CUPTI, settings->cupti ? "1" : NULL},
        {GS_ENV_FIRST_STEP, settings->first_step ? first : NULL},
        {GS_ENV_WATCH_STEPS, settings->watch_steps[0] ? range : NULL},
        {GS_ENV_CAPTURE, settings->capture[0] ? settings->capture : NULL},
        {GS_ENV_PRECISION, settings->precision ? "1" : NULL},
        /* Not TORCH_COMPILE_DISABLE, with which torch 2.14 raises under fullgraph=True. */
        {"TORCHDYNAMO_DISABLE", settings->no_compile ? "1" : NULL},
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        if (all[i][1])
            take(all[i][0], all[i][1]);
    }
}
