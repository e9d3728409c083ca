/* The limits of fp16, on which the tracer's search and the analyzer's verdict must agree. */
#ifndef GS_FP16_H
#define GS_FP16_H

#define GS_FP16_MAX 65504.0

/* An overflow that outlasts this scale would need a true gradient above 1e9. */
#define GS_HOPELESS_SCALE 0x1p-14

#endif
