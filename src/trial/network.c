/* network.c: answers the trapped system calls of sockets. A call that would reach a server outside the trial fails as
 * it does on a machine without a network, and the launcher is told. */
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/answers.h"
#include "trial/export.h"
#include "trial/overlay.h"
#include "trial/servers.h"

/* Local services without which users have no names, or a GPU does not start. They keep nothing. */
static const char *const system_services[] = {
    "/var/lib/sss/pipes/nss",   "/run/systemd/userdb",       "/run/nslcd",      "/run/samba/winbindd",
    "/run/nvidia-persistenced", "/run/nvidia-fabricmanager", "/tmp/nvidia-mps",
};
/* libc tries these by itself, and does without them. */
static const char *const optional_services[] = {"/run/nscd", "/run/systemd/resolve", "/run/systemd/journal",
                                                "/dev/log"};
/* What these start runs outside the trial, whether the network is allowed or not. */
static const char *const remote_launchers[] = {"ssh",  "rsh",  "pdsh",  "srun",   "sbatch", "salloc", "qsub",
                                               "qrsh", "bsub", "jsrun", "docker", "podman", "kubectl"};

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        char bytes[sizeof(struct sockaddr_storage) + 1]; /* so that a path always ends */
    };
    socklen_t size;
    int handle; /* a descriptor that the path goes through, or -1 */
};

static struct address address_of(const void *given, socklen_t size)
{
    struct address address = {
        .bytes = "", .size = given ? (socklen_t)min_u64(size, sizeof(struct sockaddr_storage)) : 0, .handle = -1};
    if (given) memcpy(address.bytes, given, address.size);
    return address;
}

static bool is_among(const char *name, const char *const *folders, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (place_lies_in(name, folders[i])) return true;
    return false;
}

/* 0 if the call may reach that server. */
static int reach_out(const char *call, const char *server, int error)
{
    if (is_among(program_invocation_short_name, remote_launchers, COUNT_OF(remote_launchers)))
        trial_stop(
            "`%s` was about to start work outside the trial, where caulk can hold nothing back; run caulk on the "
            "machine that does the work",
            program_invocation_short_name);
    if (trial_get()->settings.allows_network) return 0;
    trial_refuse("%s to %s", call, server);
    return fail_with(error);
}

/* A socket's path is short, so a long one in the mirror goes through a descriptor of its folder. */
static int set_path(struct address *address, char *path)
{
    size_t room = sizeof address->local.sun_path;
    if ((size_t)snprintf(address->local.sun_path, room, "%s", path) >= room) {
        char *slash = strrchr(path, '/');
        *slash = '\0';
        address->handle = (int)KERNEL(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC);
        if ((size_t)snprintf(address->local.sun_path, room, "/proc/%d/fd/%d/%s", getpid(), address->handle,
                             slash + 1) >= room)
            return fail_with(ENAMETOOLONG);
    }
    address->size = sizeof address->local;
    return 0;
}

static uint64_t abstract_key(const struct address *address)
{
    return hash_bytes(address->bytes, address->size);
}

static int route_local(const char *call, struct address *to)
{
    if (!to->local.sun_path[0]) {
        if (trial_is_marked("owned", abstract_key(to))) return 0;
        char name[sizeof to->bytes];
        snprintf(name, sizeof name, "@%s", to->bytes + offsetof(struct sockaddr_un, sun_path) + 1);
        return reach_out(call, name, ECONNREFUSED);
    }
    struct place *place = PLACE(AT_FDCWD, to->local.sun_path, true);
    if (place->copy_mode) return set_path(to, place->copy);
    if (!place->real_mode) return fail_with(ENOENT);
    if (place->is_direct || is_among(place->name, system_services, COUNT_OF(system_services))) return 0;
    if (is_among(place->name, optional_services, COUNT_OF(optional_services)))
        return trial_get()->settings.allows_network ? 0 : fail_with(ECONNREFUSED);
    return reach_out(call, place->name, ECONNREFUSED);
}

enum { UNHEARD = 1 };

/* 0 if the call may be made, to the address as it then is. UNHEARD if nobody on this machine listens there. */
static int route(const char *call, int socket, struct address *to)
{
    int family = to->any.sa_family, type = 0;
    if (to->size <= sizeof to->any.sa_family) return 0;
    if (family == AF_UNIX) return route_local(call, to);
    if (family != AF_INET && family != AF_INET6) return 0;
    if (getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type})) return -1;
    enum server server =
        trial_get()->settings.allows_network ? SERVER_FOREIGN : servers_at(&to->any, type == SOCK_STREAM);
    if (server != SERVER_FOREIGN) return server == SERVER_NONE ? UNHEARD : 0;
    return reach_out(call, servers_describe(&to->any, (char[64]){""}), ENETUNREACH);
}

static long finish(const struct address *address, long result)
{
    if (address->handle >= 0) KERNEL(SYS_close, address->handle);
    return result;
}

static long connect_to(int socket, struct address to)
{
    int routed = route("connect", socket, &to);
    if (routed == UNHEARD) return fail_with(ECONNREFUSED);
    return finish(&to, routed ? -1 : KERNEL(SYS_connect, socket, &to.any, to.size));
}

static long send_message(int socket, struct msghdr message, int flags)
{
    struct address to = address_of(message.msg_name, message.msg_namelen);
    int routed = route("send", socket, &to);
    if (routed == UNHEARD) {
        long size = 0;
        for (size_t i = 0; i < message.msg_iovlen; i++) size += (long)message.msg_iov[i].iov_len;
        return flags & MSG_FASTOPEN ? fail_with(ECONNREFUSED) : size;
    }
    if (to.size) message.msg_name = &to.any, message.msg_namelen = to.size;
    return finish(&to, routed ? -1 : KERNEL(SYS_sendmsg, socket, &message, flags));
}

static long send_messages(int socket, struct mmsghdr *messages, unsigned count, int flags)
{
    for (unsigned i = 0; i < count; i++) {
        long sent = send_message(socket, messages[i].msg_hdr, flags);
        if (sent < 0) return i ? (long)i : -1;
        messages[i].msg_len = (unsigned)sent;
    }
    return count;
}

static long bind_to(int socket, struct address at)
{
    bool is_local = at.any.sa_family == AF_UNIX, is_abstract = is_local && !at.local.sun_path[0];
    if (is_local && !is_abstract) {
        struct place *place = PLACE(AT_FDCWD, at.local.sun_path, false);
        if (!overlay_making(place, false)) return fail_with(errno == EEXIST ? EADDRINUSE : errno);
        /* The handle stays open: it is part of the name that the socket gives for itself. */
        if (!place->is_direct && set_path(&at, place->copy)) return -1;
    }
    if (KERNEL(SYS_bind, socket, &at.any, at.size)) return -1;
    at.size = sizeof at.local;
    return is_abstract && !getsockname(socket, &at.any, &at.size) ? trial_mark("owned", abstract_key(&at)) : 0;
}

static long make_socket(const struct call *call)
{
    int family = (int)call->arguments[0], type = (int)call->arguments[1] & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
    int protocol = (int)call->arguments[2];
    bool is_known = (family == AF_INET || family == AF_INET6) && (type == SOCK_STREAM || type == SOCK_DGRAM) &&
                    (!protocol || protocol == IPPROTO_TCP || protocol == IPPROTO_UDP);
    if (!is_known && reach_out("a socket", "be used without TCP or UDP", EACCES)) return -1;
    long made = trial_call(call->number, call->arguments);
    if (made >= 0) servers_adopt((int)made);
    return made;
}

bool network_answer(struct call *call, long *result)
{
    const long *given = call->arguments;
    int socket = (int)given[0];
    if (call->number == SYS_socket)
        *result = make_socket(call);
    else if (call->number == SYS_bind)
        *result = bind_to(socket, address_of((void *)given[1], (socklen_t)given[2]));
    else if (call->number == SYS_connect)
        *result = connect_to(socket, address_of((void *)given[1], (socklen_t)given[2]));
    else if (call->number == SYS_sendto)
        *result = send_message(socket,
                               (struct msghdr){(void *)given[4], (socklen_t)given[5],
                                               &(struct iovec){(void *)given[1], (size_t)given[2]}, 1},
                               (int)given[3]);
    else if (call->number == SYS_sendmsg)
        *result = given[1] ? send_message(socket, *(struct msghdr *)given[1], (int)given[2]) : fail_with(EFAULT);
    else if (call->number == SYS_sendmmsg)
        *result = send_messages(socket, (struct mmsghdr *)given[1], (unsigned)given[2], (int)given[3]);
    else
        return false;
    return true;
}

/* The user knows a server by its name, and not by the name server that was asked for it. */
REPLACE(int, getaddrinfo, const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **out)
{
    unsigned before = trial_withhold_refusals(true);
    int result = NEXT(getaddrinfo)(name, service, hints, out);
    if (trial_withhold_refusals(false) == before || !result || !name) return result;
    /* Ranks meet at this machine's name, which only the name server may know. */
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof own - 1);
    if (str_is(name, own)) return NEXT(getaddrinfo)("localhost", service, hints, out);
    trial_refuse("a look-up of %s", name);
    return result;
}

/* Launchers ask for the names of their own addresses, and do without. */
REPLACE(int, getnameinfo, const struct sockaddr *address, socklen_t size, char *name, socklen_t name_size,
        char *service, socklen_t service_size, int flags)
{
    unsigned before = trial_withhold_refusals(true);
    int result = NEXT(getnameinfo)(address, size, name, name_size, service, service_size, flags);
    if (trial_withhold_refusals(false) == before || result != EAI_AGAIN || flags & NI_NAMEREQD) return result;
    return NEXT(getnameinfo)(address, size, name, name_size, service, service_size, flags | NI_NUMERICHOST);
}

REPLACE(int, gethostbyaddr_r, const void *address, socklen_t size, int family, struct hostent *host, char *buffer,
        size_t room, struct hostent **out, int *error)
{
    trial_withhold_refusals(true);
    int result = NEXT(gethostbyaddr_r)(address, size, family, host, buffer, room, out, error);
    trial_withhold_refusals(false);
    return result;
}
