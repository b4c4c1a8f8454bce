/* valgrind_columns.c - the order of Callgrind's columns, which is nearly that of enum event. */
#include <string.h>

#include "schema/formats/callgrind.h"

enum event valgrind_event(const char *name)
{
#define EVENT_NAME(id, name, help) name,
    static const char *const names[] = { EVENTS(EVENT_NAME) };
#undef EVENT_NAME
    enum event event = 0;
    while (event < EVENT_COUNT && strcmp(names[event], name) != 0)
        event++;
    return event;
}

/* The event whose group this one's follows. */
static enum event rank_of(enum event event)
{
    if (event == EVENT_COUNT)
        return event;
    if (EVENT_BIT(event) & EVENTS_WRITE_BACK)
        return EVENT_DLMW;
    return EVENT_BIT(event) & EVENTS_CACHE_USE ? EVENT_BIM : event;
}

void valgrind_order_columns(const struct profile_event *events, uint32_t count, uint8_t *order)
{
    for (uint32_t column = 0; column < count; column++) {
        enum event event = valgrind_event(events[column].name), rank = rank_of(event);
        uint32_t at = column;
        for (;
             rank != event && at > 1 && rank_of(valgrind_event(events[order[at - 1]].name)) > rank;
             at--)
            order[at] = order[at - 1];
        order[at] = column;
    }
}
