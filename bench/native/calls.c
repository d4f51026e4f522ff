/* Reads entries' descriptors, and holds the timing loop, so that Python's overhead stays out of
 * short calls. It is compiled against the headers of the build under test. */
#include <sk_abi.h>

#include <string.h>

const sk_entry *find_entry(const sk_module *module, const char *name, int kind)
{
    for (int i = 0; i < module->entry_count; i++) {
        const sk_entry *entry = module->entries[i];
        bool is_wanted = kind ? (int)entry->kind == kind : entry->kind <= SK_ENTRY_REDUCTION;
        if (is_wanted && strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

/* The kind, the type and its scalar. False past the last parameter. */
bool describe_parameter(const sk_entry *entry, int index, uint64_t facts[3])
{
    if (index >= entry->parameter_count)
        return false;
    const sk_parameter *parameter = &entry->parameters[index];
    facts[0] = parameter->kind;
    facts[1] = sk_type_of(parameter->type);
    facts[2] = (uint64_t)parameter->type->scalar;
    return true;
}

const char *device_name(sk_context *context)
{
    static sk_device_info device;
    return sk_context_describe(context, &device) == SK_OK ? device.name : "";
}

/* sk_invoke and the functions that move or sort a stream all take two pointers. */
typedef struct {
    sk_status (*function)(void *, void *);
    void *first, *second;
} Step;

sk_status repeat_steps(const Step *steps, int step_count, int repeats)
{
    for (int i = 0; i < repeats; i++) {
        for (const Step *step = steps; step < steps + step_count; step++) {
            sk_status status = step->function(step->first, step->second);
            if (status != SK_OK)
                return status;
        }
    }
    return SK_OK;
}
