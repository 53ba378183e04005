#include "record/ticker.h"

#include "record/proc.h"
#include "record/record.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum { RING_SIZE = 256 << 10 }; // half of what any user may lock for each CPU

// A new thread's clock starts from zero, so the time before its first tick is never sampled, and
// identical short runs would be sampled at the same places. Hence the clock runs faster than is
// asked for, and only every third tick on a CPU counts, whichever thread it is from.
enum { TICKS_PER_PERIOD = 3 };

static int open_event(struct perf_event_attr *attr, pid_t tid, int cpu)
{
    attr->size = sizeof *attr;
    attr->exclude_kernel = attr->exclude_hv = attr->use_clockid = true;
    attr->clockid = CLOCK_MONOTONIC;
    return (int)syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static hw_error *explain_refusal(void)
{
    int cause = errno;
    long level = hw_kernel_setting("/proc/sys/kernel/perf_event_paranoid", 0);
    const char *fix = "";
    if (cause == EMFILE)
        fix = "; each thread takes a descriptor for each CPU: raise `ulimit -Hn`";
    else if (cause == EACCES && level > 2)
        fix = "; kernel.perf_event_paranoid is above 2: run `sudo sysctl "
              "kernel.perf_event_paranoid=2`, or record as root";
    else if (cause == EACCES || cause == EPERM)
        fix = "; a seccomp filter or a security module forbids it: start a container with "
              "`--cap-add PERFMON`";
    else if (cause == ENOSYS || cause == ENOENT || cause == ENODEV)
        fix =
            "; record on a Linux kernel with CONFIG_PERF_EVENTS, outside any sandbox that hides it";
    return hw_fail(HW_ERR_SYSTEM, "cannot open a CPU-time clock with perf_event_open: %s%s",
                   strerror(cause), fix);
}

static size_t mapping_size(void)
{
    return (size_t)getpagesize() + RING_SIZE;
}

// A ring belongs to an idle event of our own, so that it outlasts every thread that writes to it.
static hw_error *open_ring(struct hw_ticker *ticker, int cpu)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = true};
    HW_TRY(hw_vec_reserve(&ticker->rings, 1));
    int fd = open_event(&attr, 0, cpu);
    if (fd < 0)
        return errno == ENODEV && cpu > 0 ? NULL : explain_refusal(); // the CPU may be offline
    void *mapping = mmap(NULL, mapping_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ticker->rings.at[ticker->rings.count++] = (struct hw_ring){fd, cpu, mapping};
    if (mapping == MAP_FAILED)
        return hw_fail(HW_ERR_SYSTEM,
                       "cannot map an event buffer: %s; end your other recordings, or raise "
                       "`ulimit -l` or kernel.perf_event_mlock_kb",
                       strerror(errno));
    return NULL;
}

hw_error *hw_ticker_open(struct hw_ticker *ticker, uint64_t period)
{
    ticker->period = period;
    for (int cpu = 0, count = (int)sysconf(_SC_NPROCESSORS_CONF); cpu < count; cpu++)
        HW_TRY(open_ring(ticker, cpu));
    return NULL;
}

void hw_ticker_close(struct hw_ticker *ticker)
{
    HW_EACH (event, &ticker->events)
        close(event->fd);
    HW_EACH (ring, &ticker->rings) {
        if (ring->control != MAP_FAILED)
            munmap(ring->control, mapping_size());
        close(ring->fd);
    }
    hw_vec_free(&ticker->events);
    hw_vec_free(&ticker->rings);
}

hw_error *hw_ticker_follow(struct hw_ticker *ticker, pid_t tid, bool from_exec, int *refusal)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = ticker->period / TICKS_PER_PERIOD,
        .wakeup_events = TICKS_PER_PERIOD,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .disabled = from_exec,
        .enable_on_exec = from_exec,
        .inherit = true,
        .mmap = true,
        .mmap2 = true,
        .comm = true,
        .comm_exec = true,
        .task = true,
        .sample_id_all = true,
    };
    HW_TRY(hw_vec_reserve(&ticker->events, ticker->rings.count));
    HW_EACH (ring, &ticker->rings) {
        int fd = open_event(&attr, tid, ring->cpu);
        if (refusal)
            *refusal = fd < 0 ? errno : 0;
        if (fd < 0)
            return refusal && (errno == ESRCH || errno == EACCES) ? NULL : explain_refusal();
        ticker->events.at[ticker->events.count++] = (struct pollfd){fd};
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0)
            return hw_fail_errno("cannot connect an event to its buffer");
    }
    return NULL;
}

uint64_t hw_event_time(int fd)
{
    uint64_t time;
    return read(fd, &time, sizeof time) == sizeof time ? time : 0;
}

bool hw_ticker_prune(struct hw_ticker *ticker)
{
    size_t kept = 0;
    poll(ticker->events.at, ticker->events.count, 0);
    HW_EACH (event, &ticker->events) {
        if (event->revents & POLLHUP) {
            ticker->pruned_time += hw_event_time(event->fd);
            close(event->fd);
        } else {
            ticker->events.at[kept++] = *event;
        }
    }
    ticker->events.count = kept;
    return kept;
}

uint64_t hw_ticker_cpu_time(const struct hw_ticker *ticker)
{
    uint64_t time = ticker->pruned_time;
    HW_EACH (event, &ticker->events)
        time += hw_event_time(event->fd);
    return time;
}

static void copy_out(const struct hw_ring *ring, uint64_t position, void *to, size_t size)
{
    const char *data = (const char *)ring->control + ring->control->data_offset;
    size_t start = position % RING_SIZE, before_wrap = HW_MIN(size, RING_SIZE - start);
    memcpy(to, data + start, before_wrap);
    memcpy((char *)to + before_wrap, data, size - before_wrap);
}

hw_error *hw_ticker_drain(struct hw_ticker *ticker, hw_record_handler *handle, void *context)
{
    union {
        struct perf_event_header header;
        uint64_t words[(UINT16_MAX + 1) / 8];
    } record;
    HW_EACH (ring, &ticker->rings) {
        uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
        for (uint64_t tail = ring->control->data_tail; tail < head;) {
            copy_out(ring, tail, &record, sizeof record.header);
            copy_out(ring, tail, &record, record.header.size);
            tail += record.header.size;
            __atomic_store_n(&ring->control->data_tail, tail, __ATOMIC_RELEASE);
            if (record.header.type != PERF_RECORD_SAMPLE || ++ring->ticks % TICKS_PER_PERIOD == 0)
                HW_TRY(handle(context, &record.header));
        }
    }
    return NULL;
}

int hw_alarm_open(pid_t tid, int signal_number, uint64_t delay, int least_fd)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .sample_period = delay,
                                   .disabled = true};
    struct f_owner_ex owner = {F_OWNER_TID, tid};
    int opened = open_event(&attr, tid, -1);
    int fd = opened < 0 ? -1 : fcntl(opened, F_DUPFD_CLOEXEC, least_fd);
    hw_fd_close(&opened);
    if (fd >= 0 && (fcntl(fd, F_SETOWN_EX, &owner) || fcntl(fd, F_SETSIG, signal_number) ||
                    fcntl(fd, F_SETFL, O_ASYNC) || ioctl(fd, PERF_EVENT_IOC_REFRESH, 1)))
        hw_fd_close(&fd);
    return fd;
}

uint64_t hw_time(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
