/* review.h: does what the schedule and the alarms ask for: reads the totals, takes censuses, and writes the trace.
 *
 * Needs the GIL. */
#ifndef CAULK_REVIEW_H
#define CAULK_REVIEW_H

#include "capture/run/capture.h"

/* Ends the clock's window with a sample, and takes a census if that calls for one. True if it took one. */
bool review_step(struct capture *capture, struct clock *clock, struct occasion occasion, bool is_whole);
/* Takes a census, dated now, in the middle of a step: if it is urgent or the budget allows. True if it took one. */
bool review_midway(struct capture *capture, struct rec_census head, bool is_urgent);
/* Takes the census that an alarm has asked for, if any. */
void review_alarm(struct capture *capture);
/* Sets the alarm for the limit anew. `sample` is the step's, or NULL where there is no new one. */
void review_limit(struct capture *capture, const struct rec_sample *sample);

/* Writes everything that is pending to the file. */
void review_flush(struct capture *capture);
/* Writes the clock's window without ending it, so that a kill loses little when samples have become rare. */
void review_flush_interim(struct capture *capture, const struct clock *clock);
/* Writes the steps since the last samples, and has a last look at what is left. */
void review_finish(struct capture *capture);

#endif
