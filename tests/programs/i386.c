/* Built with -m32. Without an argument it makes a broad range of calls, on things of its own and in
 * the current directory. Whether they succeed does not matter: they are made to be traced. */

#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/net.h>
#include <mqueue.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/times.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(name, ...) syscall(SYS_##name, ##__VA_ARGS__)
#define SOCKETCALL(call, ...) CALL(socketcall, call, (long[]){__VA_ARGS__})
/* A 64-bit argument, in its two registers. */
#define LARGE 5, 1
#define LARGE_VALUE 0x100000005LL

/* Room for whatever a call writes. */
static long long out[1024];
static char text[8];
static struct iovec gather[] = {{"ab", 2}, {"cde", 3}};
static struct iovec scatter[] = {{text, 2}, {text + 2, 6}};

static void files(void) {
    int fd = open("file", O_RDWR | O_CREAT | O_LARGEFILE, 0640);
    CALL(writev, fd, gather, 2);
    CALL(_llseek, fd, 1, 5, out, SEEK_SET);
    CALL(lseek, fd, 0, SEEK_SET);
    CALL(readv, fd, scatter, 2);
    CALL(lseek, fd, -2, SEEK_END);
    CALL(stat, "file", out);
    CALL(fstat, fd, out);
    CALL(lstat, "/dev/null", out);
    CALL(pwrite64, fd, "far", 3, LARGE);
    CALL(pread64, fd, text, 8, LARGE);
    CALL(pwritev, fd, gather, 2, LARGE);
    CALL(preadv, fd, scatter, 2, LARGE);
    CALL(pwritev2, fd, gather, 2, LARGE, 0);
    CALL(preadv2, fd, scatter, 2, -1, -1, RWF_HIPRI);
    CALL(stat64, "file", out);
    CALL(lstat64, "/dev/null", out);
    CALL(fstat64, fd, out);
    CALL(fstatat64, AT_FDCWD, ".", out, AT_SYMLINK_NOFOLLOW);
    CALL(statx, fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, out);
    CALL(statfs, "/proc", out);
    CALL(statfs64, "/proc", 84, out);
    CALL(fstatfs64, fd, 84, out);
    CALL(fallocate, fd, 0, LARGE, 7, 0);
    CALL(fadvise64, fd, LARGE, 7, POSIX_FADV_RANDOM);
    CALL(fadvise64_64, fd, LARGE, LARGE, POSIX_FADV_NORMAL);
    CALL(readahead, fd, LARGE, 7);
    CALL(sync_file_range, fd, LARGE, LARGE, 0);
    CALL(truncate64, "file", LARGE);
    CALL(ftruncate64, fd, LARGE);
    CALL(ftruncate, fd, 9);

    struct flock lock = {F_RDLCK, SEEK_SET, 1, 2, 0};
    struct flock64 wide = {F_WRLCK, SEEK_CUR, LARGE_VALUE, 2, 0};
    CALL(fcntl, fd, F_SETLK, &lock);
    CALL(fcntl64, fd, F_GETLK, &lock);
    CALL(fcntl64, fd, F_SETLK64, &wide);
    CALL(fcntl64, fd, F_OFD_GETLK, &wide);
    CALL(fcntl64, fd, F_GETFL);
    CALL(utime, "file", (long[]){1000000000, 1100000000});
    CALL(utimes, "file", (long[]){1000000000, 1, 1100000000, 2});
    CALL(utimensat, fd, NULL, (long[]){1000000000, 1, 0, UTIME_OMIT}, 0);
    CALL(utimensat_time64, fd, NULL, (long long[]){LARGE_VALUE, 1, 0, UTIME_NOW}, 0);
    CALL(fchown, fd, 0xffff, 0xffff);
    CALL(fchown32, fd, -1, -1);
    CALL(mknod, "fifo", S_IFIFO | 0600, 0);

    int ends[2];
    CALL(pipe2, ends, O_NONBLOCK);
    CALL(sendfile, ends[1], fd, (long[]){1}, 2);
    CALL(sendfile64, ends[1], fd, (long long[]){1}, 2);
    CALL(splice, fd, (long long[]){1}, ends[1], NULL, 2, 0);
    CALL(vmsplice, ends[1], gather, 2, 0);
    CALL(ioctl, ends[0], FIONREAD, out);

    int directory = open(".", O_DIRECTORY);
    CALL(getdents64, directory, out, sizeof out);
    CALL(lseek, directory, 0, SEEK_SET);
    CALL(getdents, directory, out, sizeof out);

    long mapped = CALL(mmap2, NULL, 8192, PROT_READ, MAP_SHARED, fd, 0x100001);
    CALL(madvise, mapped, 8192, MADV_RANDOM);
    CALL(munmap, syscall(SYS_mremap, mapped, 8192, 4096, 0), 4096);

    aio_context_t context = 0;
    struct iocb request = {.aio_lio_opcode = IOCB_CMD_PWRITEV, .aio_fildes = fd};
    request.aio_buf = (unsigned long)gather;
    request.aio_nbytes = 2;
    CALL(io_setup, 1, &context);
    CALL(io_submit, context, 1, (struct iocb *[]){&request});
    CALL(io_getevents, context, 1, 1, out, (long[]){600, 1});
    CALL(io_pgetevents_time64, context, 0, 1, out, (long long[]){0, 1}, NULL);
    CALL(io_destroy, context);
}

static void waits(void) {
    int ends[2], epoll = epoll_create1(0);
    CALL(pipe, ends);
    struct pollfd polled[] = {{ends[0], POLLIN, 0}, {ends[1], POLLOUT, 0}};
    long long mask = 1 << (SIGUSR1 - 1), long_time[] = {LARGE_VALUE, 2};
    long set = 1 << ends[1], masks[] = {(long)&mask, 8};
    CALL(poll, polled, 2, -1);
    CALL(ppoll, polled, 2, (long[]){1, 2}, &mask, 8);
    CALL(ppoll_time64, polled, 2, (long long[]){1, 2}, &mask, 8);
    CALL(_newselect, ends[1] + 1, NULL, &set, NULL, (long[]){1, 2});
    CALL(pselect6, ends[1] + 1, NULL, &set, NULL, (long[]){1, 2}, masks);
    CALL(pselect6_time64, ends[1] + 1, NULL, &set, NULL, (long long[]){1, 2}, masks);
    CALL(epoll_ctl, epoll, EPOLL_CTL_ADD, ends[1], &(struct epoll_event){EPOLLOUT, {.u64 = LARGE_VALUE}});
    CALL(epoll_wait, epoll, out, 2, -1);
    CALL(epoll_pwait2, epoll, out, 2, long_time, &mask, 8);
    CALL(futex, &set, FUTEX_WAIT, 0, (long[]){1, 2});
    CALL(futex_time64, &set, FUTEX_WAIT, 0, long_time);
}

static void clocks(void) {
    int timer, fd = timerfd_create(CLOCK_MONOTONIC, 0);
    long narrow[] = {1, 2, 600, 4};
    long long wide[] = {LARGE_VALUE, 2, 600, 4};
    CALL(time, out);
    CALL(gettimeofday, out, NULL);
    CALL(clock_gettime, CLOCK_MONOTONIC, out);
    CALL(clock_gettime64, CLOCK_REALTIME, out);
    /* This clock cannot be set. */
    CALL(clock_settime64, CLOCK_MONOTONIC, wide);
    CALL(adjtimex, memset(out, 0, sizeof out));
    CALL(clock_adjtime64, CLOCK_REALTIME, memset(out, 0, sizeof out));
    CALL(nanosleep, (long[]){0, 1}, NULL);
    CALL(clock_nanosleep_time64, CLOCK_MONOTONIC, 0, (long long[]){0, 1}, NULL);
    CALL(setitimer, ITIMER_VIRTUAL, narrow, out);
    CALL(timer_create, CLOCK_MONOTONIC, &(struct sigevent){.sigev_value = {7}, .sigev_signo = SIGUSR1}, &timer);
    CALL(timer_settime, timer, 0, narrow, out);
    CALL(timer_settime64, timer, 0, wide, out);
    CALL(timer_gettime64, timer, out);
    CALL(timerfd_settime, fd, 0, narrow, NULL);
    CALL(timerfd_settime64, fd, 0, wide, out);
    CALL(timerfd_gettime64, fd, out);
    CALL(sched_rr_get_interval_time64, 0, out);
}

static void messages(int from, int to) {
    long control[] = {16, SOL_SOCKET, SCM_RIGHTS, 0};
    struct mmsghdr sent = {{NULL, 0, gather, 2, control, sizeof control, 0}, 0};
    struct mmsghdr received = {{NULL, 0, scatter, 2, out, 64, 0}, 0};
    CALL(sendmsg, from, &sent.msg_hdr, 0);
    SOCKETCALL(SYS_RECVMSG, to, (long)&received.msg_hdr, 0);
    SOCKETCALL(SYS_SENDMSG, from, (long)&sent.msg_hdr, MSG_NOSIGNAL);
    CALL(recvmmsg_time64, to, &received, 1, 0, (long long[]){600, 2});
    SOCKETCALL(SYS_SENDMMSG, from, (long)&sent, 1, 0);
    SOCKETCALL(SYS_RECVMMSG, to, (long)&received, 1, 0, (long)(long[]){600, 2});
}

static void sockets(void) {
    struct sockaddr_un name = {AF_UNIX, "socket"};
    int ends[2], on = 1;
    socklen_t len = sizeof name;
    long listener = SOCKETCALL(SYS_SOCKET, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    long client = CALL(socket, AF_UNIX, SOCK_STREAM, 0);
    SOCKETCALL(SYS_BIND, listener, (long)&name, sizeof name);
    SOCKETCALL(SYS_LISTEN, listener, 5);
    SOCKETCALL(SYS_CONNECT, client, (long)&name, sizeof name);
    SOCKETCALL(SYS_GETSOCKNAME, listener, (long)out, (long)&len);
    SOCKETCALL(SYS_GETPEERNAME, client, (long)out, (long)&len);
    long server = SOCKETCALL(SYS_ACCEPT, listener, (long)out, (long)&len);
    SOCKETCALL(SYS_ACCEPT4, listener, 0, 0, SOCK_CLOEXEC);
    SOCKETCALL(SYS_SEND, client, (long)"one", 3, MSG_DONTWAIT);
    SOCKETCALL(SYS_RECV, server, (long)text, 8, 0);
    SOCKETCALL(SYS_SENDTO, client, (long)"two", 3, 0, 0, 0);
    SOCKETCALL(SYS_RECVFROM, server, (long)text, 8, 0, (long)out, (long)&len);
    SOCKETCALL(SYS_SHUTDOWN, client, SHUT_WR);
    SOCKETCALL(SYS_SOCKETPAIR, AF_UNIX, SOCK_DGRAM, 0, (long)ends);
    SOCKETCALL(SYS_SETSOCKOPT, ends[1], SOL_SOCKET, SO_PASSCRED, (long)&on, sizeof on);
    len = sizeof(struct ucred);
    SOCKETCALL(SYS_GETSOCKOPT, ends[1], SOL_SOCKET, SO_PEERCRED, (long)out, (long)&len);
    CALL(setsockopt, ends[1], SOL_SOCKET, SO_TIMESTAMP, &on, sizeof on);
    CALL(setsockopt, ends[1], SOL_SOCKET, SO_LINGER, (int[]){1, 2}, 8);
    struct sock_fprog filter = {1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 99)};
    CALL(setsockopt, ends[1], SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
    messages(ends[0], ends[1]);
    CALL(ioctl, client, SIOCGIFINDEX, &(struct ifreq){.ifr_name = "lo"});
    CALL(ioctl, client, SIOCGIFCONF, &(struct ifconf){2 * sizeof(struct ifreq), {(char *)out}});
}

/* The C library makes these through `ipc`. */
static void system_v(void) {
    int queue = msgget(IPC_PRIVATE, 0600), set = semget(IPC_PRIVATE, 2, 0600);
    int segment = shmget(IPC_PRIVATE, 4096, 0600);
    struct { long type; char text[4]; } message = {7, "abc"};
    struct sembuf up = {1, 1, IPC_NOWAIT};
    msgsnd(queue, &message, 3, IPC_NOWAIT);
    msgctl(queue, IPC_STAT, (void *)out);
    msgrcv(queue, &message, 3, 7, 0);
    msgctl(queue, IPC_RMID, NULL);
    CALL(ipc, 1, set, 1, 0, &up);
    CALL(ipc, 4, set, 1, 0, &up, (long[]){1, 2});
    CALL(semtimedop_time64, set, &up, 1, (long long[]){LARGE_VALUE, 2});
    semctl(set, 0, IPC_STAT, out);
    semctl(set, 0, IPC_RMID);
    shmdt(shmat(segment, NULL, SHM_RDONLY));
    CALL(shmdt, syscall(SYS_shmat, segment, NULL, 0));
    shmctl(segment, IPC_STAT, (void *)out);
    shmctl(segment, IPC_RMID, NULL);

    char name[32];
    snprintf(name, sizeof name, "tracer-%d", getpid());
    int fd = CALL(mq_open, name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 2, .mq_msgsize = 8});
    CALL(mq_unlink, name);
    CALL(mq_timedsend_time64, fd, "abc", 3, 1, (long long[]){LARGE_VALUE, 2});
    CALL(mq_getsetattr, fd, NULL, out);
    CALL(mq_timedreceive_time64, fd, text, 8, out, (long long[]){LARGE_VALUE, 2});
}

static void handle(int signal) { (void)signal; }

static void signals(void) {
    struct sigaction action = {.sa_handler = handle, .sa_flags = SA_RESTART};
    long long blocked = 1LL << 40 | 1 << (SIGUSR2 - 1);
    CALL(rt_sigprocmask, SIG_SETMASK, &blocked, out, 8);
    CALL(sigaltstack, &(stack_t){.ss_sp = out, .ss_size = sizeof out}, out);
    /* A handler returns by one call without SA_SIGINFO, and by another with it. */
    for (int round = 0; round < 2; round++, action.sa_flags = SA_SIGINFO) {
        sigaction(SIGUSR1, &action, (void *)out);
        sigqueue(getpid(), SIGUSR1, (union sigval){9});
    }
    sigqueue(getpid(), SIGUSR2, (union sigval){9});
    CALL(sigpending, out);
    CALL(rt_sigtimedwait_time64, &blocked, out, (long long[]){LARGE_VALUE, 2}, 8);
    CALL(signal, SIGHUP, SIG_IGN);
    CALL(sigaction, SIGHUP, (long[]){(long)handle, 6, SA_NODEFER, 0}, out);
    CALL(sigprocmask, SIG_BLOCK, (long[]){1}, out);
    raise(SIGHUP);
    CALL(sigsuspend, 0, 0, 6);
}

static void *work(void *unused) { return unused; }

static void processes(char *program) {
    /* So that its arrival is no race. */
    CALL(rt_sigprocmask, SIG_BLOCK, (long long[]){1 << (SIGCHLD - 1)}, NULL, 8);
    CALL(getrlimit, RLIMIT_AS, out);
    CALL(ugetrlimit, RLIMIT_AS, out);
    CALL(setrlimit, RLIMIT_CORE, (long[]){0, 2048});
    CALL(prlimit64, 0, RLIMIT_FSIZE, (long long[]){1LL << 40, -1}, out);
    CALL(getrusage, RUSAGE_SELF, out);
    CALL(times, out);
    CALL(sysinfo, out);
    CALL(uname, out);
    CALL(nice, 0);
    CALL(sched_getaffinity, 0, 128, out);
    CALL(get_robust_list, 0, out, out + 1);
    CALL(prctl, PR_GET_NAME, out);
    CALL(prctl, PR_GET_PDEATHSIG, out);
    CALL(process_vm_readv, getpid(), scatter, 2, gather, 2, 0);
    pid_t child = fork();
    if (child == 0) {
        CALL(execve, program, (char *[]){"name", "exit", "two words", NULL}, (char *[]){"A=b", NULL});
    }
    CALL(waitid, P_PID, child, out, WEXITED | WNOWAIT, out + 64);
    CALL(wait4, child, out, 0, out + 1);
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}

/* `ask PATH`: sends a request to the socket of that name, and waits for the reply. */
static void ask(const char *path) {
    struct sockaddr_un name = {AF_UNIX, ""};
    strncpy(name.sun_path, path, sizeof name.sun_path - 1);
    long fd = SOCKETCALL(SYS_SOCKET, AF_UNIX, SOCK_STREAM, 0);
    SOCKETCALL(SYS_CONNECT, fd, (long)&name, sizeof name);
    SOCKETCALL(SYS_SENDMSG, fd, (long)&(struct msghdr){.msg_iov = gather + 1, .msg_iovlen = 1}, 0);
    SOCKETCALL(SYS_RECV, fd, (long)text, 8, 0);
}

int main(int count, char **arguments) {
    if (count == 1) {
        files();
        waits();
        clocks();
        sockets();
        system_v();
        signals();
        processes(arguments[0]);
    } else if (strcmp(arguments[1], "ask") == 0) {
        ask(arguments[2]);
    }
    return 0;
}
