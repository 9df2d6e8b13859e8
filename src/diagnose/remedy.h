/* remedy.h: one way to need less, before it is ranked among the others. */
#ifndef CAULK_REMEDY_H
#define CAULK_REMEDY_H

#include "diagnose/diagnosis.h"

enum { HARM_OF_CROPPING = 4 }; /* on the knobs' scale */

struct remedy {
    struct message what;
    uint64_t saved; /* of the peak's load */
    unsigned harm;  /* on the knobs' scale */
    bool is_unsure; /* the saving rests on something that was not seen, so it is never called enough */
    bool ends_leak;
};

#endif
