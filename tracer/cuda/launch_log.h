/* The names of the latest launches, in bounded memory. Read through gs_cupti_launches and gs_cupti_names. */
#ifndef GS_LAUNCH_LOG_H
#define GS_LAUNCH_LOG_H

enum {
    GS_LOG_LAUNCHES = 1 << 16, /* a few steps of a large model, since probes are read late */
    GS_LOG_BYTES = 1 << 23,    /* untouched, and so free, until CUPTI is on */
    GS_LOG_NAME_BYTES = 4096   /* a longer name is cut */
};

/* Any thread. */
void gs_log_launch(const char *name);

#endif
