/* cli.h: the commands. Each takes its own arguments, without the command's name, and returns the exit status. */
#ifndef CAULK_CLI_H
#define CAULK_CLI_H

#include <stdbool.h>
#include <signal.h>
#include <stddef.h>

struct terminal;

/* caulk's own failures. `caulk run` otherwise ends as the program did. */
enum { EXIT_TROUBLE = 2 };

int command_run(char **args);
int command_report(char **args);
int command_top(char **args);
int command_fix(char **args);
int command_explain(char **args);
int command_export(char **args);
int command_inspect(char **args);
int command_diff(char **args);
int command_cards(char **args);
int command_schema(char **args);
int command_completion(char **args);

/* Prints one line to stderr, and returns EXIT_TROUBLE. */
int cli_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Writes the text to stdout, and returns the exit status. */
int cli_print(const char *text);
/* Writes the terminal's text to the descriptor, and frees it. Returns the exit status, which only stdout can spoil:
 * there is nowhere to tell of a failure of stderr. */
int cli_show(struct terminal *t, int fd);
bool cli_is_help(const char *arg);
/* If **args is `name VALUE` or `name=VALUE`, sets *value and moves past it. Without a value, *value becomes "". */
bool cli_option(char ***args, const char *name, const char **value);
/* Those of the signals that may be blocked and waited for. nohup ignores SIGHUP, and a blocked signal would be
 * delivered all the same. */
sigset_t cli_signals_not_ignored(const int *signals, size_t count);

#endif
