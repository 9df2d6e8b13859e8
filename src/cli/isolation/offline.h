/* offline.h: tells the usual trackers and hubs to do without their servers. */
#ifndef CAULK_OFFLINE_H
#define CAULK_OFFLINE_H

#include <stdbool.h>

/* Where the network is allowed, those that a program may need to fetch from stay as the user set them. */
void offline_set_environment(bool allows_network);

#endif
