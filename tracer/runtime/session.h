/* Turns the tracer on and off for this process. */
#ifndef GS_SESSION_H
#define GS_SESSION_H

#include "tracer/runtime/loop.h"

typedef enum { GS_BACKEND_AUTO, GS_BACKEND_CPU, GS_BACKEND_TORCH, GS_BACKEND_CUDA } gs_backend_choice;

/* A front end calls nothing else of the runtime while this is false. It may turn false in any call. */
extern bool gs_tracing;
extern gs_backend_choice gs_chosen_backend;

/* Reads the variables of wire.h. False, with tracing off, if the process is not under a collector. */
bool gs_session_start(const gs_front_end *front_end, const char *script, const char *front_end_name);

/* Writes what is queued, and turns tracing off if the collector is gone or memory has run out. */
void gs_session_flush(void);

void gs_session_end(void);

#endif
