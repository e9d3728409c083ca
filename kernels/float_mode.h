/* Runs a stretch of code in the default floating-point mode, unseen by the caller. A trainer may flush subnormals,
 * which would change our results, or trap on overflow and NaN, which our arithmetic would set off.
 *
 * The stretch must read its inputs from memory and write its results there: that is what keeps it between the two. */
#ifndef GS_FLOAT_MODE_H
#define GS_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

enum { GS_DEFAULT_FLOAT_MODE = 0x1f80, GS_FLOAT_STATUS_FLAGS = 0x3f };

static inline uint32_t gs_float_mode(void)
{
    uint32_t mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode) : : "memory");
    return mode;
}

static inline void gs_set_float_mode(uint32_t mode)
{
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}

#elif defined(__aarch64__)

enum { GS_DEFAULT_FLOAT_MODE = 0, GS_FLOAT_STATUS_FLAGS = 0 };

static inline uint32_t gs_float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode) : : "memory");
    return (uint32_t)mode;
}

static inline void gs_set_float_mode(uint32_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode) : "memory");
}

#else /* PyTorch offers to flush subnormals on those two only. */

enum { GS_DEFAULT_FLOAT_MODE = 0, GS_FLOAT_STATUS_FLAGS = 0 };

static inline uint32_t gs_float_mode(void)
{
    return GS_DEFAULT_FLOAT_MODE;
}

static inline void gs_set_float_mode(uint32_t mode)
{
    (void)mode;
}

#endif

/* Returns the caller's mode. */
static inline uint32_t gs_enter_default_float_mode(void)
{
    uint32_t mode = gs_float_mode();
    if ((mode & ~(uint32_t)GS_FLOAT_STATUS_FLAGS) != GS_DEFAULT_FLOAT_MODE)
        gs_set_float_mode(GS_DEFAULT_FLOAT_MODE);
    return mode;
}

/* Where the mode holds status flags, writing it back is cheaper than reading whether they changed. */
static inline void gs_restore_float_mode(uint32_t mode)
{
    if (GS_FLOAT_STATUS_FLAGS != 0 || mode != GS_DEFAULT_FLOAT_MODE)
        gs_set_float_mode(mode);
}

#endif
