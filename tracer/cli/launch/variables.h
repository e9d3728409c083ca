/* The options that act inside the traced process, as the environment variables that bring them there. */
#ifndef GS_VARIABLES_H
#define GS_VARIABLES_H

#include "tracer/cli/launch/options.h"

/* Refuses options that exclude each other. Makes the folder of --capture, and its path absolute. Says why if it fails.
 */
bool variables_prepare(options *settings);

void variables_list(const options *settings, void (*take)(const char *name, const char *value));

#endif
