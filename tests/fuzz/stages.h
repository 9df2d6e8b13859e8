/* stages.h: which part of the product a fuzzed trace goes through after its diagnosis.
 *
 * An input that begins with a padding record of CHOICE_SIZE bytes goes through the one stage that those name, so it is
 * quick, and its mutants stay where it found something new. Any other goes through all. */
#ifndef CAULK_FUZZ_STAGES_H
#define CAULK_FUZZ_STAGES_H

enum stage { STAGE_TEXT, STAGE_GATE, STAGE_LIVE, STAGE_PAGE, STAGE_EXPORT, STAGE_INSPECTION, STAGE_COUNT };
enum { CHOICE_STAGE, CHOICE_OPTIONS, CHOICE_LAUNCHER, CHOICE_SIZE };

#endif
