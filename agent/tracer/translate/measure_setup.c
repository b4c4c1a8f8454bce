/* measure_setup.c - what the runtime must be told before it can measure calls. */
#include <string.h>
#include <x86intrin.h>

#include "agent/tracer/translate/measure.h"
#include "agent/tracer/translate/probe_argument.h"
#include "common/clock.h"

struct instant {
    uint64_t ticks;
    int64_t ns;
};

/* The closest pair of a few, so that being preempted does no harm. */
static struct instant read_clocks(void)
{
    struct instant best = { 0 };
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        uint64_t before = __rdtsc();
        int64_t ns = clock_ns(CLOCK_MONOTONIC);
        uint64_t width = __rdtsc() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct instant){ before + width / 2, ns };
        }
    }
    return best;
}

static double ns_per_tick;

/* A millisecond gives the rate to about one part in 50,000. */
static void calibrate(void)
{
    struct instant start = read_clocks(), end;
    do
        end = read_clocks();
    while (end.ns - start.ns < NS_PER_MS || end.ticks <= start.ticks);
    ns_per_tick = (double)(end.ns - start.ns) / (double)(end.ticks - start.ticks);
}

void measure_configure(struct measure_config *config, const struct options *options)
{
    static pthread_once_t calibrated = PTHREAD_ONCE_INIT;
    if (!options_have_rule(options, FUNCTION_EACH_CALL))
        return;
    pthread_once(&calibrated, calibrate);
    config->on = true;
    config->timeline = options->calls.timeline;
    config->fold_keys = options->calls.fold_keys;
    config->slower_than_ns = options->calls.slower_than_ns;
    config->ns_per_tick = (uint64_t)(0x1p32 * ns_per_tick);
    config->ticks_per_ns = (uint64_t)(0x1p32 / ns_per_tick);
}

struct publication {
    struct stay *stay;
    const struct object *object;
    uint64_t number;
    struct key_site site; /* what all of an option's have in common */
};

static void publish(const struct publication *p, uint64_t address, struct key_site site)
{
    struct stay *stay = p->stay;
    site.place = p->number << PLACE_OBJECT_SHIFT | address;
    uint32_t number = stay->key_sites++;
    if (number >= MAX_KEY_SITES)
        return;
    measure_board(stay)->key_sites[number] = site;
    measure_board(stay)->key_site_count = number + 1;
}

static void publish_probes(const struct publication *p, const struct key_option *key)
{
    struct symbols *symbols = p->stay->translator->symbols;
    struct usdt_probe *probes;
    size_t count = symbols_probes(symbols, p->object, &probes);
    for (const struct usdt_probe *probe = probes; probe < probes + count; probe++) {
        if (strcmp(probe->provider, key->provider) != 0 || strcmp(probe->name, key->name) != 0)
            continue;
        struct key_site site = p->site;
        struct symbol found = { 0 };
        char symbol[PROBE_SYMBOL_BYTES];
        if (!probe_parse_argument(probe->arguments, key->argument, &site, symbol) ||
            (*symbol && !symbols_find(symbols, p->object, symbol, &found)))
            continue;
        site.is_probe = true;
        site.semaphore = probe->semaphore;
        site.from_pc = *symbol;
        site.displacement += *symbol ? (int64_t)(found.address - probe->address) : 0;
        publish(p, probe->address, site);
    }
    free(probes);
}

/* Go has a convention of its own, in which a string is a pointer and a length. */
static struct key_site argument_site(struct key_site site, unsigned n, bool is_go)
{
    static const uint8_t of_c[] = { RDI, RSI, RDX, RCX, R8, R9 };
    static const uint8_t of_go[] = { RAX, RBX, RCX, RDI, RSI, R8, R9, R10, R11 };
    const uint8_t *registers = is_go ? of_go : of_c;
    unsigned count = is_go ? COUNT_OF(of_go) : COUNT_OF(of_c);
    site.in_memory = n > count;
    site.base = site.in_memory ? RSP : registers[n - 1];
    site.displacement = site.in_memory ? (int64_t)((n - count) * sizeof(uint64_t)) : 0;
    site.index = REG_NONE;
    site.length = is_go && n < count ? registers[n] : REG_NONE;
    site.size = sizeof(uint64_t);
    site.is_signed = true;
    return site;
}

static void publish_entries(const struct publication *p, const struct key_option *key)
{
    struct symbols *symbols = p->stay->translator->symbols;
    struct function_rule rule = { key->name, FUNCTION_KEY };
    struct options only = { .rules = { &rule, 1 } };
    struct symbol found;
    bool has_go = symbols_find(symbols, p->object, "runtime.mcall", &found);
    uint8_t *actions = xcalloc(p->object->extent_count + 1, 1);
    symbols_match(symbols, p->object, &only, actions);
    for (size_t i = 0; i < p->object->extent_count; i++) {
        if (!actions[i] || p->object->extents[i].kind != EXTENT_FUNCTION)
            continue;
        bool is_go = has_go && strchr(symbols_name(symbols, p->object, i) ?: ".", '.');
        publish(p, p->object->extents[i].start, argument_site(p->site, key->argument, is_go));
    }
    free(actions);
}

void measure_publish_keys(struct stay *stay, const struct object *object, uint64_t number)
{
    const struct call_options *options = &stay->translator->options.calls;
    for (unsigned i = 0; stay->config.measure.on && !object->generated && i < options->key_count;
         i++) {
        const struct key_option *key = &options->keys[i];
        struct publication p = { stay, object, number, { .option = i, .is_string = key->string } };
        (key->provider ? publish_probes : publish_entries)(&p, key);
    }
}
