/* servers.h: tells who would get what is sent to an internet address. */
#ifndef CAULK_TRIAL_SERVERS_H
#define CAULK_TRIAL_SERVERS_H

#include <stdbool.h>
#include <sys/socket.h>

enum server { SERVER_NONE, SERVER_OWN, SERVER_FOREIGN };

/* Records that the trial has made the socket. */
int servers_adopt(int socket);
/* The address is of AF_INET or AF_INET6. Any on another machine is foreign. */
enum server servers_at(const struct sockaddr *address, bool is_stream);
/* As "10.0.0.1 port 80". */
const char *servers_describe(const struct sockaddr *address, char text[static 64]);

#endif
