/* The table of implementations, and the choice among them. */
#include "kernels/implementation.h"

#include <stdatomic.h>

const gs_implementation *const gs_implementations[] = {
#ifdef __x86_64__
    &gs_avx512, &gs_avx2,
#endif
    &gs_portable, NULL};

static const gs_implementation *first_supported(void)
{
    for (const gs_implementation *const *each = gs_implementations; *each; each++) {
        if ((*each)->supported())
            return *each;
    }
    return &gs_portable;
}

const gs_implementation *gs_fastest_implementation(void)
{
    static const gs_implementation *_Atomic chosen;
    const gs_implementation *fastest = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (fastest)
        return fastest;
    fastest = first_supported();
    atomic_store_explicit(&chosen, fastest, memory_order_relaxed);
    return fastest;
}
