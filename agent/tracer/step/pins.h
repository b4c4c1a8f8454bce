/* pins.h - the step engine's part of --repeatable. The answers are those of agent/model/pins.h. All
 * of it does nothing in a process that is not pinned. */
#ifndef AGENT_STEP_PINS_H
#define AGENT_STEP_PINS_H

#include "agent/tracer/pinning.h"

struct stepper;
struct stepped_process;
struct stepped_thread;

struct process_pins {
    struct pins pins;
    struct pins_state state;
    uint32_t offspring;
    bool new_program; /* has yet to run its first instruction */
};

struct thread_pins {
    struct call_pins call; /* that is in progress */
    uint64_t arguments[6];
    uint64_t whole_rax; /* while it runs a narrowed instruction; else 0 */
};

/* At the stops for a new process and a new program. */
void step_pins_fork(struct stepped_thread *parent, struct stepped_process *child);
void step_pins_exec(const struct stepper *s, struct stepped_process *process, bool launched);

/* Before and after an instruction is read. The second returns true if it has done its work. */
void step_pins_begin(struct stepped_thread *t);
bool step_pins_prepare(struct stepper *s, struct stepped_thread *t);
/* At every stop, once the registers have been read. */
void step_pins_stopped(struct stepped_thread *t);

void step_pins_enter_call(struct stepped_thread *t);
void step_pins_exit_call(struct stepper *s, struct stepped_thread *t);

#endif
