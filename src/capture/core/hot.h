/* hot.h: keeps together what runs, and what is read, at each event or step.
 *
 * A step of PyTorch's evicts all of it from the processor's nearest caches, and from its table of pages. So the cost of
 * a hook is the number of lines and pages that it touches, one after the other. */
#ifndef CAULK_HOT_H
#define CAULK_HOT_H

/* These sections are the linker's outputs too. Parts of .data or .text would be sorted apart. */
#define EVENT_DATA __attribute__((section("caulk_event")))      /* read at each event */
#define EVENT_CODE __attribute__((section("caulk_hooks"), hot)) /* run at each event */
#define STEP_DATA __attribute__((section("caulk_step")))        /* read at each step or backward pass */
#define HOT_CODE __attribute__((hot))
#define APART __attribute__((noinline)) /* kept out of hot code */
#define MOSTLY(condition) __builtin_expect(!!(condition), 1)
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* The linker defines these for a section whose name is an identifier. */
extern char step_data_start[] __asm__("__start_caulk_step") __attribute__((visibility("hidden")));
extern char step_data_end[] __asm__("__stop_caulk_step") __attribute__((visibility("hidden")));

/* Asks for all of a step's data at once, so that the waits overlap. */
static inline __attribute__((always_inline)) void hot_prefetch_step(void)
{
    enum { LINE = 64 };
    for (const char *line = step_data_start; line < step_data_end; line += LINE) __builtin_prefetch(line);
}

#endif
