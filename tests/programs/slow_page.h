/* Memory whose pages come only when they are supplied, as those of a file on a slow server do. Needs root. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SLOW_BYTES = 1 << 16 };

struct slow_page {
    void *start;
    int descriptor;
};

static struct slow_page map_slow_page(void)
{
    struct slow_page page = {mmap(NULL, SLOW_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                             syscall(SYS_userfaultfd, O_CLOEXEC)};
    struct uffdio_register range = {{(unsigned long)page.start, SLOW_BYTES}, UFFDIO_REGISTER_MODE_MISSING};
    if (ioctl(page.descriptor, UFFDIO_API, &(struct uffdio_api){UFFD_API}) ||
        ioctl(page.descriptor, UFFDIO_REGISTER, &range))
        abort();
    return page;
}

/* With nobody left to ask, the kernel gives zeros. */
static void supply(struct slow_page *page)
{
    close(page->descriptor);
}
