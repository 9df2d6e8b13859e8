/* tracks.h: writes Perfetto's protobuf trace: tracks, and the events on them.
 *
 * A track is a number that is never 0, and is declared before its first event. Events may come in any order. */
#ifndef CAULK_EXPORT_TRACKS_H
#define CAULK_EXPORT_TRACKS_H

#include "base/text.h"

/* Zeroed but for `out`. */
struct tracks {
    struct text *out;
    struct text arguments; /* for the next event */
    uint64_t count;
};

/* The numbers are the schema's. */
enum track_unit { TRACK_COUNT = 2, TRACK_BYTES = 3 };
enum track_event { TRACK_BEGIN = 1, TRACK_END = 2, TRACK_INSTANT = 3 };

/* Each returns the new track. The viewer joins processes with the same pid. */
uint64_t tracks_process(struct tracks *tracks, uint32_t pid, const char *name);
uint64_t tracks_counter(struct tracks *tracks, uint64_t process, const char *name, enum track_unit unit);
uint64_t tracks_timeline(struct tracks *tracks, uint64_t process, const char *name);

void tracks_value(struct tracks *tracks, uint64_t counter, uint64_t time_us, uint64_t value);
/* These two add an argument to the next event. A string that is NULL or empty adds none. */
void tracks_string(struct tracks *tracks, const char *key, const char *value);
void tracks_number(struct tracks *tracks, const char *key, int64_t value);
/* `name` is NULL for TRACK_END. */
void tracks_event(struct tracks *tracks, uint64_t timeline, uint64_t time_us, enum track_event type, const char *name);

#endif
