/* complete.h: what may come next on caulk's command line, by the commands' own tables. */
#ifndef CAULK_COMPLETE_H
#define CAULK_COMPLETE_H

struct command;

/* Both lists end with NULL. `words` follow "caulk", and the last is the one being typed. Prints a line for each
 * candidate, with a tab before its description; or the one line ":files", ":folders" or ":commands" for what the shell
 * lists better. Returns the exit status. */
int complete(const struct command *const *commands, char **words);

#endif
