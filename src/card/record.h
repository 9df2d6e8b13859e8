/* record.h: what a simulated machine went through, in a file that all its processes map and the launcher reads.
 *
 * The file is always up to date, so it tells of a process that was killed too. It is empty until a card is used. */
#ifndef CAULK_CARD_RECORD_H
#define CAULK_CARD_RECORD_H

#include "card/cards.h"

#define CARD_VARIABLE "CAULK_CARD"
#define CARD_RECORD_VARIABLE "CAULK_CARD_RECORD"
#define CARD_UNLIMITED_VARIABLE "CAULK_CARD_UNLIMITED"
#define CARD_RECORD_NAME "record"

/* Scratch memory whose size a closed library chooses, so that the simulation can only model it. */
enum card_workspace {
    CARD_CONVOLUTION,
    CARD_RECURRENCE,
    CARD_ATTENTION,
    CARD_CTC_LOSS,
    CARD_FFT,
    CARD_SOLVER,
    CARD_SPARSE,
    CARD_WORKSPACE_KINDS
};

enum { CARD_MOST_UNSUPPORTED = 16, CARD_MOST_PROCESSES = 64 };

struct card_usage {
    uint64_t peak;         /* as the driver counts: all processes' reserves, contexts and communicators */
    uint64_t peak_outside; /* the most that contexts and communicators took, which is modelled */
    /* A refusal need not be a failure: PyTorch empties its cache and asks again. */
    uint64_t refusals, refused_bytes /* by the last one */;
};

struct card_outcome {
    struct card_usage cards[CARD_MOST]; /* numbered as without CUDA_VISIBLE_DEVICES */
    struct {
        uint64_t count, largest;
    } workspaces[CARD_WORKSPACE_KINDS];
    uint64_t unsupported_count;
    char unsupported[CARD_MOST_UNSUPPORTED][96]; /* the calls' names, each once */
};

/* The file. A lock on byte 0 guards all of it, and process i holds a lock on byte 1 + i for as long as it lives. */
struct card_record {
    struct card_outcome outcome;
    struct card_process {
        int64_t pid; /* 0 for a free place */
        uint64_t held[CARD_MOST], outside[CARD_MOST] /* a part of held */;
    } processes[CARD_MOST_PROCESSES];
};

int card_read_outcome(const char *folder, struct card_outcome *out, struct err *err);
/* Such as "cuDNN's workspace for convolutions". */
const char *card_workspace_name(enum card_workspace kind);
/* How far the real peak of that card may lie from the simulated one, either way. */
uint64_t card_margin(const struct card_outcome *outcome, unsigned index);

#endif
