/* Calls close(700) at the end of known chains of functions: `stacks SCENARIO ARGS...`.
 *
 * It is in C so that tests can build, link and strip it in the ways that real programs are.
 * -Dinner=NAME tells one build from another. */

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static inline __attribute__((always_inline)) void inlined(void)
{
    close(700); /* line of close */
}

#ifdef FRAMELESS
__attribute__((optimize("omit-frame-pointer", "no-optimize-sibling-calls")))
#endif
static FRAME void inner(void)
{
    inlined(); /* line of inlined */
}

FRAME void outer(void)
{
    inner(); /* line of inner */
}

/* Its call is its last instruction, so the return address lies outside it. */
static FRAME __attribute__((noreturn)) void leave(void)
{
    outer();
    _exit(0);
}

static FRAME void large_frame(void)
{
    char buffer[100 * 1024];
    memset(buffer, 1, sizeof buffer);
    __asm__ volatile("" : : "r"(buffer) : "memory");
    outer();
}

/* Its unwind rules are expressions, as the stack is realigned and its size not constant. */
static FRAME void realigned(int size)
{
    _Alignas(64) char aligned[64];
    char variable[size];
    __asm__ volatile("" : : "r"(aligned), "r"(variable) : "memory");
    outer();
}

static FRAME void handler(int number)
{
    (void)number;
    outer();
}

static FRAME void *thread(void *argument)
{
    outer();
    return argument;
}

static FRAME void call_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        _exit(1);
    ((void (*)(void))dlsym(library, "outer"))();
    dlclose(library);
}

/* Says that it is ready, and waits for the test's answer. */
static void wait_for_cue(void)
{
    char cue;
    if (write(1, "ready\n", 6) != 6 || read(0, &cue, 1) != 1)
        _exit(1);
}

static FRAME void relay(void (*function)(void))
{
    function();
}

/* Calls through a copy of `relay` in memory that no file is behind, as a JIT's code is. */
static FRAME void generated(int names_it)
{
    enum { SIZE = 64 };
    char path[64], *code = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (code == MAP_FAILED)
        _exit(1);
    memcpy(code, (void *)relay, SIZE);
    __builtin___clear_cache(code, code + SIZE);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *names = names_it ? fopen(path, "w") : NULL;
    if (names) {
        fprintf(names, "%p %x made_at_run_time\n", (void *)code, SIZE);
        fclose(names);
    }
    mprotect(code, SIZE, PROT_READ | PROT_EXEC);
    wait_for_cue();
    ((void (*)(void (*)(void)))code)(outer);
}

int main(int count, char **words)
{
    const char *scenario = count > 1 ? words[1] : "";
    if (!strcmp(scenario, "exit")) {
        leave();
    } else if (!strcmp(scenario, "on-cue")) {
        wait_for_cue();
        outer();
    } else if (!strcmp(scenario, "generated")) {
        generated(count == 2);
    } else if (!strcmp(scenario, "large")) {
        large_frame();
    } else if (!strcmp(scenario, "realigned")) {
        realigned(count);
    } else if (!strcmp(scenario, "signal")) {
        signal(SIGUSR1, handler);
        kill(getpid(), SIGUSR1);
    } else if (!strcmp(scenario, "thread")) {
        pthread_t id;
        return pthread_create(&id, NULL, thread, NULL) || pthread_join(id, NULL);
    } else if (!strcmp(scenario, "vdso")) {
        /* The vDSO leaves this clock to the kernel. */
        struct timespec now;
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    } else if (!strcmp(scenario, "vfork")) {
        if (vfork() == 0)
            _exit(0);
    } else if (!strcmp(scenario, "images") && count == 5) {
        call_library(words[2]);
        call_library(words[3]);
        if (fork() == 0) {
            outer();
            execl(words[4], words[4], NULL);
            _exit(1);
        }
        wait(NULL);
        outer();
    } else {
        outer();
    }
    return 0;
}
