#include "card/record.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "base/err.h"
#include "base/file.h"
#include "base/text.h"
#include "base/util.h"

int card_read_outcome(const char *folder, struct card_outcome *out, struct err *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" CARD_RECORD_NAME, folder);
    struct text bytes = {0};
    int result = file_read(path, sizeof(struct card_record), &bytes, err);
    *out = (struct card_outcome){0};
    if (!result && bytes.count && bytes.count != sizeof(struct card_record))
        result = err_set(err, -EINVAL, "the simulated card's record %s is cut short", path);
    if (!result && bytes.count) {
        memcpy(out, bytes.at, sizeof *out);
        /* The program could write anything there. */
        out->unsupported_count = min_u64(out->unsupported_count, CARD_MOST_UNSUPPORTED);
        for (size_t i = 0; i < CARD_MOST_UNSUPPORTED; i++) out->unsupported[i][sizeof out->unsupported[i] - 1] = 0;
    }
    text_free(&bytes);
    return result;
}

const char *card_workspace_name(enum card_workspace kind)
{
    static const char *const names[CARD_WORKSPACE_KINDS] = {
        [CARD_CONVOLUTION] = "cuDNN's workspace for convolutions",
        [CARD_RECURRENCE] = "cuDNN's workspace and reserve for recurrent layers",
        [CARD_ATTENTION] = "cuDNN's workspace for attention",
        [CARD_CTC_LOSS] = "cuDNN's workspace for the CTC loss",
        [CARD_FFT] = "cuFFT's workspace",
        [CARD_SOLVER] = "cuSOLVER's workspace",
        [CARD_SPARSE] = "cuSPARSE's workspace",
    };
    return names[kind];
}

/* Half of all that is modelled, and what one driver offers less of a card than another. */
uint64_t card_margin(const struct card_outcome *outcome, unsigned index)
{
    uint64_t modelled = outcome->cards[index].peak_outside;
    for (int kind = 0; kind < CARD_WORKSPACE_KINDS; kind++) modelled += outcome->workspaces[kind].largest;
    return modelled / 2 + outcome->cards[index].peak / 200;
}
