/* settings.h: puts the program's settings and packages into the trace. caulk/_boot/caulk_settings.py reads them.
 *
 * Needs the GIL. */
#ifndef CAULK_CAPTURE_SETTINGS_H
#define CAULK_CAPTURE_SETTINGS_H

#include "capture/run/capture.h"

/* When the program has most likely made its objects, or is about to lose them. */
enum settings_moment { SETTINGS_AT_LOOP, SETTINGS_AT_STEP, SETTINGS_NEAR_LIMIT, SETTINGS_AT_FAILURE, SETTINGS_AT_END };

/* Each moment counts once, and the end only if there was no other. */
void settings_publish(struct capture *capture, enum settings_moment moment);
/* A list of the instances of a tuple of classes, the oldest first. It writes to no other object. */
PyObject *settings_instances(PyObject *classes);

#endif
