/* A forecast in words and in code. Each may hold users' text as it is. */
#ifndef ANALYZER_WHATIF_ADVICE_H
#define ANALYZER_WHATIF_ADVICE_H

#include "analyzer/engine/verdict.h"
#include "analyzer/whatif/forecast.h"

bool trains_in_c(const forecast *of);

/* "init scale 16384, growth interval 2,000, floor 1": the start, the interval, and all that is not the default. */
void advice_settings(const policy *settings, text *out);

/* One line that makes such a scaler, in the trainer's language. Nothing if its scaler cannot be set up like that. */
void advice_code(const forecast *of, const policy *settings, text *out);

/* One line to take the place of the scaler's update; nothing if the plain one will do. */
void advice_update_code(const forecast *of, const policy *settings, text *out);

/* What the user must know beside the counts, such as skips that no scale cures. */
sentences advice_notes(const forecast *of);

/* Why the first prediction is a range. */
sentences advice_uncertainty(const forecast *of);

void write_text_forecast(const forecast *of, FILE *out);
void write_json_forecast(const forecast *of, FILE *out);

#endif
