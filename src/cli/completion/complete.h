/* complete.h: what may come next on caulk's command line. It is read from the commands' own --help, so that the two
 * cannot disagree. */
#ifndef CAULK_COMPLETE_H
#define CAULK_COMPLETE_H

struct text;

/* `words` follow "caulk", and the last is the one being typed. Writes a line for each candidate, with a tab before its
 * description; or the one line ":files", ":folders" or ":commands" for what the shell lists better. */
void complete(char **words, struct text *out);

#endif
