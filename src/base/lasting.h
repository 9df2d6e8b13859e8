/* lasting.h: marks the extension's variables that outlive a watch.
 *
 * When `caulk.watch()` ends, every other static variable gets its first value back and all memory from mem.h is
 * released. Mark what a hook that is still running on another thread needs, such as the function that it stands in for,
 * and what stands for something that the process keeps, such as a thread or a handler. It must not point to memory from
 * mem.h. */
#ifndef CAULK_LASTING_H
#define CAULK_LASTING_H

#define LASTING __attribute__((section("caulk_lasting")))

#endif
