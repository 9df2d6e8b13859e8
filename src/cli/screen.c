#include "cli/screen.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "report/terminal.h"
#include "cli/cli.h"

/* The alternate screen, no cursor, and no wrapping: a line that a resize has made too long must not scroll. */
#define TAKE_OVER "\033[?1049h\033[?25l\033[?7l"
#define HAND_BACK "\033[0m\033[?7h\033[?25h\033[?1049l"

enum { USUAL_WIDTH = 80, USUAL_HEIGHT = 24 };

static void send_codes(const char *codes)
{
    struct terminal t = {0};
    text_put(&t.out, codes);
    terminal_flush(&t, STDOUT_FILENO);
}

static void measure(struct screen *screen)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    screen->width = size.ws_col ? size.ws_col : USUAL_WIDTH;
    screen->height = size.ws_row ? size.ws_row : USUAL_HEIGHT;
}

static void take_over(struct screen *screen)
{
    if (screen->has_keyboard) {
        struct termios mode = screen->found_mode;
        mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        mode.c_cc[VMIN] = 1;
        mode.c_cc[VTIME] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &mode);
    }
    send_codes(TAKE_OVER);
    measure(screen);
}

static void hand_back(const struct screen *screen)
{
    send_codes(HAND_BACK);
    if (screen->has_keyboard) tcsetattr(STDIN_FILENO, TCSANOW, &screen->found_mode);
}

/* Lets a signal that is held back have its usual effect. */
static void yield_to(int number)
{
    sigset_t only, before;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

bool screen_is_available(void)
{
    const char *term = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(term && str_is(term, "dumb"));
}

int screen_open(struct screen *screen, struct err *err)
{
    static const int wanted[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t held = cli_signals_not_ignored(wanted, COUNT_OF(wanted));
    *screen = (struct screen){.signal_fd = signalfd(-1, &held, SFD_CLOEXEC)};
    if (screen->signal_fd < 0) return err_errno(err, "cannot wait for signals");
    /* A background job stops here until it is brought forward. Before that, the mode is that of the shell's prompt. */
    tcdrain(STDOUT_FILENO);
    screen->has_keyboard = !tcgetattr(STDIN_FILENO, &screen->found_mode);
    sigprocmask(SIG_BLOCK, &held, &screen->found_mask);
    take_over(screen);
    return 0;
}

void screen_close(struct screen *screen)
{
    hand_back(screen);
    close(screen->signal_fd);
    if (screen->fatal_signal) yield_to(screen->fatal_signal);
    sigprocmask(SIG_SETMASK, &screen->found_mask, NULL);
}

void screen_draw(const struct screen *screen, const char *lines)
{
    /* Line by line in one write, since clearing the whole screen flickers. */
    struct terminal t = {0};
    for (size_t row = 1; row <= screen->height; row++) {
        size_t size = strcspn(lines, "\n");
        text_printf(&t.out, "\033[%zuH\033[K", row);
        text_add(&t.out, lines, size);
        lines += size + (lines[size] == '\n');
    }
    terminal_flush(&t, STDOUT_FILENO);
}

/* A suspended job that is told to end is also resumed, in the background, where it could not take the terminal. */
static void suspend(struct screen *screen)
{
    hand_back(screen);
    sigset_t held;
    sigprocmask(SIG_SETMASK, &screen->found_mask, &held);
    raise(SIGTSTP);
    tcdrain(STDOUT_FILENO);
    sigprocmask(SIG_SETMASK, &held, NULL);
}

static enum screen_event take_signal(struct screen *screen)
{
    struct signalfd_siginfo info;
    if (read(screen->signal_fd, &info, sizeof info) != sizeof info) return SCREEN_NOTHING;
    int number = (int)info.ssi_signo;
    if (number == SIGTSTP) suspend(screen);
    if (number == SIGTSTP || number == SIGCONT) {
        take_over(screen);
    } else if (number == SIGWINCH) {
        measure(screen);
    } else {
        screen->fatal_signal = number;
        return SCREEN_QUIT;
    }
    return SCREEN_REDRAW;
}

static enum screen_event take_key(struct screen *screen)
{
    static const struct {
        const char *bytes;
        enum screen_event event;
    } keys[] = {
        {"q", SCREEN_QUIT},
        {"Q", SCREEN_QUIT},
        {"k", SCREEN_UP},
        {"\033[A", SCREEN_UP},
        {"\033OA", SCREEN_UP},
        {"j", SCREEN_DOWN},
        {"\033[B", SCREEN_DOWN},
        {"\033OB", SCREEN_DOWN},
        {"\033[5~", SCREEN_PAGE_UP},
        {" ", SCREEN_PAGE_DOWN},
        {"\033[6~", SCREEN_PAGE_DOWN},
        {"g", SCREEN_HOME},
        {"\033[H", SCREEN_HOME},
        {"\033[1~", SCREEN_HOME},
        {"G", SCREEN_END},
        {"\033[F", SCREEN_END},
        {"\033[4~", SCREEN_END},
    };
    enum screen_event event = SCREEN_NOTHING;
    /* F2 sends ESC O Q, which is no Q. */
    size_t size = str_starts(screen->typed, "\033O") && screen->typed[2] ? 3 : 1;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!str_starts(screen->typed, keys[i].bytes)) continue;
        event = keys[i].event;
        size = strlen(keys[i].bytes);
    }
    memmove(screen->typed, screen->typed + size, strlen(screen->typed + size) + 1);
    return event;
}

enum screen_event screen_wait(struct screen *screen, int milliseconds)
{
    if (screen->typed[0]) return take_key(screen);
    struct pollfd sources[] = {{screen->signal_fd, POLLIN}, {screen->has_keyboard ? STDIN_FILENO : -1, POLLIN}};
    if (poll(sources, COUNT_OF(sources), milliseconds) <= 0) return SCREEN_NOTHING;
    if (sources[0].revents) return take_signal(screen);
    ssize_t size = read(STDIN_FILENO, screen->typed, sizeof screen->typed - 1);
    if (size <= 0) return SCREEN_QUIT; /* the terminal is gone */
    screen->typed[size] = '\0';
    return screen->typed[0] ? take_key(screen) : SCREEN_NOTHING;
}
