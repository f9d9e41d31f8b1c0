/* Preloaded into a node and its workers, to slow their disk and set their time of day.
 *
 * The file that STRAIN names holds the settings, and may be overwritten in place at any time. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct strain {
    int64_t sync_millis;
    int64_t clock_seconds;
};

static const volatile struct strain *strain;
static int (*real_clock_gettime)(clockid_t, struct timespec *);

__attribute__((constructor)) static void map_settings(void) {
    int file = open(getenv("STRAIN"), O_RDONLY);
    void *mapped = mmap(NULL, sizeof *strain, PROT_READ, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED) abort();
    close(file);
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    strain = mapped;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    /* An allocator may ask before the constructor has run. */
    if (!strain) return syscall(SYS_clock_gettime, clock, time);
    int result = real_clock_gettime(clock, time);
    if (result == 0 && clock == CLOCK_REALTIME) time->tv_sec += strain->clock_seconds;
    return result;
}

static int sync_slowly(long call, int file) {
    usleep(strain->sync_millis * 1000);
    return syscall(call, file);
}

int fsync(int file) { return sync_slowly(SYS_fsync, file); }

int fdatasync(int file) { return sync_slowly(SYS_fdatasync, file); }
