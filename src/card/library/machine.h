/* machine.h: the simulated machine as one process sees it: its cards, their contexts, and each thread's current one.
 *
 * A "device" is a number as CUDA gives it, after CUDA_VISIBLE_DEVICES. A "slot" is a card's place in the machine. */
#ifndef CAULK_CARD_MACHINE_H
#define CAULK_CARD_MACHINE_H

#include "card/cards.h"
#include "card/library/api.h"

/* Its count is 0 if the environment names no card. */
const struct card *machine_card(void);
/* Of the real runtime that the program has loaded, as 12080 for 12.8. 0 if there is none. */
int machine_runtime_version(void);
int machine_device_count(void);
/* 0, or the error for a device that does not exist. */
int machine_check(int device);
unsigned machine_slot(int device);
void machine_uuid(unsigned slot, unsigned char uuid[16]);
/* As "GPU-…", which takes 41 bytes. */
void machine_uuid_text(unsigned slot, char *text, size_t size);

int machine_current(void);
/* Gives the device its context if it has none, which takes memory and so can fail. */
int machine_open(int device);
/* The same, and makes it this thread's. */
int machine_enter(int device);
void machine_leave(void);
bool machine_is_open(int device);
bool machine_is_entered(void);

/* Each piece of queued work is one tick of the cards' time. It gives the thread a context, and so can fail. */
int machine_tick(void);
/* The same for work that would compute, of which hooks.h tells. */
int machine_launch(void);
uint64_t machine_ticks(void);

/* A zeroed object for a library's handle or descriptor. */
void *machine_object(size_t size);

#endif
