// A worker waits for a mutex that the indexer computes with. With an argument, its wait is a timed one.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;

static long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *indexer(void *unused) {
    prctl(PR_SET_NAME, "indexer");
    for (;;) {
        pthread_mutex_lock(&index_lock);
        for (long start = milliseconds(); milliseconds() - start < 200;)
            for (volatile int round = 0; round < 100000; round++) {}
        pthread_mutex_unlock(&index_lock);
        usleep(50000);
    }
    return unused;
}

int main(int count, char **arguments) {
    (void)arguments;
    pthread_t thread;
    pthread_create(&thread, NULL, indexer, NULL);
    puts("ready");
    fflush(stdout);
    for (;;) {
        struct timespec until = {.tv_sec = time(NULL) + 60};
        if (count > 1)
            pthread_mutex_timedlock(&index_lock, &until);
        else
            pthread_mutex_lock(&index_lock);
        pthread_mutex_unlock(&index_lock);
        usleep(5000);
    }
}
