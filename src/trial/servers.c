#include "trial/servers.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "trial/trial.h"

enum { LISTENING = 10 };

/* An address of IPv4 is held as IPv6 maps it. */
struct endpoint {
    struct in6_addr host;
    unsigned port;
};

static struct in6_addr mapped(uint32_t host)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), host}};
}

static struct endpoint endpoint_of(const struct sockaddr *address)
{
    const struct sockaddr_in *four = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)address;
    return (struct endpoint){address->sa_family == AF_INET ? mapped(four->sin_addr.s_addr) : six->sin6_addr,
                             ntohs(four->sin_port)};
}

const char *servers_describe(const struct sockaddr *address, char text[static 64])
{
    struct endpoint to = endpoint_of(address);
    bool is_four = IN6_IS_ADDR_V4MAPPED(&to.host);
    inet_ntop(is_four ? AF_INET : AF_INET6, &to.host.s6_addr32[is_four ? 3 : 0], text, INET6_ADDRSTRLEN);
    snprintf(text + strlen(text), 64 - INET6_ADDRSTRLEN, " port %u", to.port);
    return text;
}

static bool is_any(const struct in6_addr *host)
{
    return IN6_IS_ADDR_UNSPECIFIED(host) || (IN6_IS_ADDR_V4MAPPED(host) && !host->s6_addr32[3]);
}

static bool is_this_machine(const struct in6_addr *host)
{
    if (is_any(host) || IN6_IS_ADDR_LOOPBACK(host) || (IN6_IS_ADDR_V4MAPPED(host) && host->s6_addr[12] == 127))
        return true;
    struct ifaddrs *all;
    if (getifaddrs(&all)) return false;
    bool is_found = false;
    for (const struct ifaddrs *one = all; one && !is_found; one = one->ifa_next) {
        if (!one->ifa_addr || (one->ifa_addr->sa_family != AF_INET && one->ifa_addr->sa_family != AF_INET6)) continue;
        struct endpoint own = endpoint_of(one->ifa_addr);
        is_found = IN6_ARE_ADDR_EQUAL(&own.host, host);
    }
    freeifaddrs(all);
    return is_found;
}

int servers_adopt(int socket)
{
    struct stat status;
    if (KERNEL(SYS_fstat, socket, &status)) return -1;
    return trial_mark("owned", owned_key(OWNED_SOCKET, (uint32_t)status.st_ino));
}

/* The kernel prints an address as one or four words of eight hexadecimal digits. */
static struct endpoint parse_endpoint(const char *text)
{
    struct endpoint parsed = {0};
    size_t words = min_u64(strcspn(text, ":") / 8, 4);
    for (size_t i = 0; i < words; i++) {
        char word[9] = "";
        parsed.host.s6_addr32[i] = (uint32_t)strtoul(memcpy(word, text + 8 * i, 8), NULL, 16);
    }
    if (words == 1) parsed.host = mapped(parsed.host.s6_addr32[0]);
    parsed.port = (unsigned)strtoul(str_after_last(text, ':'), NULL, 16);
    return parsed;
}

/* Raises *found to the most foreign of the table's sockets that could be reached. False if it cannot be read. */
static bool search(const char *path, const struct endpoint *to, bool is_stream, enum server *found)
{
    FILE *table = fopen(path, "re");
    if (!table) return false;
    char line[512], local[48], state[8], inode[24];
    while (fgets(line, sizeof line, table)) {
        if (sscanf(line, "%*s %47s %*s %7s %*s %*s %*s %*s %*s %23s", local, state, inode) != 3) continue;
        struct endpoint bound = parse_endpoint(local);
        if (bound.port != to->port || (is_stream && strtol(state, NULL, 16) != LISTENING)) continue;
        if (!is_any(&bound.host) && !is_any(&to->host) && !IN6_ARE_ADDR_EQUAL(&bound.host, &to->host)) continue;
        bool is_own = trial_is_marked("owned", owned_key(OWNED_SOCKET, (uint32_t)strtoul(inode, NULL, 10)));
        if (*found != SERVER_FOREIGN) *found = is_own ? SERVER_OWN : SERVER_FOREIGN;
    }
    fclose(table);
    return true;
}

enum server servers_at(const struct sockaddr *address, bool is_stream)
{
    struct endpoint to = endpoint_of(address);
    enum server found = SERVER_NONE;
    if (!is_this_machine(&to.host) || !search(is_stream ? "/proc/net/tcp" : "/proc/net/udp", &to, is_stream, &found))
        return SERVER_FOREIGN;
    search(is_stream ? "/proc/net/tcp6" : "/proc/net/udp6", &to, is_stream, &found);
    return found;
}
