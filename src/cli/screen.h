/* screen.h: the whole terminal, borrowed for a live view.
 *
 * Invariant: the terminal is as it was found whenever the process is suspended, and after screen_close. To that end
 * signals are held back while the screen is open, and arrive as events. */
#ifndef CAULK_SCREEN_H
#define CAULK_SCREEN_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <termios.h>

struct err;

enum screen_event {
    SCREEN_NOTHING,
    SCREEN_REDRAW, /* resized, or resumed */
    SCREEN_QUIT,
    SCREEN_UP,
    SCREEN_DOWN,
    SCREEN_PAGE_UP,
    SCREEN_PAGE_DOWN,
    SCREEN_HOME,
    SCREEN_END,
};

struct screen {
    size_t width, height; /* never 0 */
    bool has_keyboard;
    struct termios found_mode;
    sigset_t found_mask;
    int signal_fd, fatal_signal;
    char typed[64]; /* read, and not yet turned into events */
};

/* Whether stdout is a terminal that can place its cursor. */
bool screen_is_available(void);
int screen_open(struct screen *screen, struct err *err);
/* If a signal asked to quit, the process now ends by it. */
void screen_close(struct screen *screen);
/* Replaces what is shown. The lines must fit, and each ends with a newline. */
void screen_draw(const struct screen *screen, const char *lines);
enum screen_event screen_wait(struct screen *screen, int milliseconds);

#endif
