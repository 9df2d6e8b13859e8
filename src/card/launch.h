/* launch.h: starts a program on a simulated card. record.h tells afterwards what the card saw. */
#ifndef CAULK_CARD_LAUNCH_H
#define CAULK_CARD_LAUNCH_H

#include <stdbool.h>

struct err;

struct card_launch {
    const char *spec;    /* as card_parse takes it */
    const char *library; /* the absolute path of libcard.so */
    const char *folder;  /* absolute and existing. The program must be able to write the record in it. */
    bool is_unlimited;   /* the card gives its true size when asked, but refuses nothing */
};

/* Before each run: fills the folder with the names under which programs seek the driver, and an empty record. */
int card_prepare(const struct card_launch *launch, struct err *err);
/* Sets this process's environment, for the program that it will start. */
int card_enter(const struct card_launch *launch, struct err *err);

#endif
