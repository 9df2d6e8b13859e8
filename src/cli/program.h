/* program.h: the user's program, as the commands that start one take it: SCRIPT, -m MODULE, -c CODE or -- COMMAND. */
#ifndef CAULK_PROGRAM_H
#define CAULK_PROGRAM_H

#include <stdbool.h>

#include "cli/install.h"
#include "trace/records.h"

struct program {
    char **words;
    bool is_command;
};

/* Takes all the remaining arguments. These three print what is wrong, and then return EXIT_TROUBLE. */
int program_parse(char **args, const char *command, struct program *out);
/* `text` may be NULL, which leaves *steps alone. */
int program_parse_steps(const char *text, uint64_t *steps);

char **program_command_line(struct arena *arena, const struct program *program, const struct install *install);
/* As a shell would take it, but with a mask for each secret. NULL for -c, which has no file. */
const char *program_quoted(struct arena *arena, const struct program *program);
/* Makes this process's children write their traces to the folder. */
void program_set_environment(struct arena *arena, const struct install *install, const char *folder, int launcher);
/* `status` is waitpid's, and `kills_before` was cgroup_kill_count's before the start. */
struct rec_end program_ending(int status, uint64_t kills_before);

#endif
