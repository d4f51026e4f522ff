/* One line for each device that libsk knows, and for each back end that has none. */
#include "driver/devices.h"

#include "driver/messages.h"
#include "sk.h"

#include <stdio.h>

static void print_device(const sk_device_info *device)
{
    static const char *const UNITS[] = {[SK_BACKEND_CUDA] = "multiprocessor",
                                        [SK_BACKEND_OPENCL] = "compute unit",
                                        [SK_BACKEND_CPU] = "thread"};
    printf("%c %-6s ", device->is_default ? '*' : ' ', sk_backend_name(device->backend));
    if (device->index < 0) {
        printf("-  not available: %s\n", device->note);
        return;
    }
    printf("%-2d %s, %d %s%s, %.1f GiB", device->index, device->name, device->units,
           UNITS[device->backend], device->units == 1 ? "" : "s",
           (double)device->memory / (1 << 30));
    if (!device->is_usable)
        printf("; not usable: %s", device->note);
    else if (*device->note)
        printf("; %s", device->note);
    else if (device->backend == SK_BACKEND_OPENCL && !device->is_gpu && !device->is_default)
        printf("; not a GPU, so chosen only by SK_BACKEND=opencl");
    putchar('\n');
}

bool devices_command(Arena *arena)
{
    enum { MOST_DEVICES = 256 };
    sk_set_error_handler(sk_return_errors, NULL);
    sk_device_info *devices = NEW_ARRAY(arena, sk_device_info, MOST_DEVICES);
    int count = sk_list_devices(devices, MOST_DEVICES);
    bool has_default = false;
    for (int i = 0; i < count && i < MOST_DEVICES; i++) {
        print_device(&devices[i]);
        has_default |= devices[i].is_default && devices[i].is_usable;
    }
    if (has_default) {
        puts("* will be chosen. SK_BACKEND and SK_DEVICE choose another.");
        return true;
    }
    fflush(stdout);
    sk_context *context = NULL;
    return sk_context_get_default(&context) == SK_OK || fail("%s", sk_last_error());
}
