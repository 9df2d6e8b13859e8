/* models.h: the cards that are known by name. */
#ifndef CAULK_CARD_MODELS_H
#define CAULK_CARD_MODELS_H

#include <stddef.h>

struct card_model {
    const char *name, *title;
    unsigned capability, sms, mib;
    const char *source; /* a published report of the memory, or NULL if that is assumed */
};

const struct card_model *card_models(size_t *count);

#endif
