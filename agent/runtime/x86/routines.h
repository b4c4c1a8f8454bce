/* routines.h - the code that all units share (see struct routines). It is emitted, not assembled,
 * because the size of a frame and the layout of an area depend on the options. */
#ifndef AGENT_RUNTIME_X86_ROUTINES_H
#define AGENT_RUNTIME_X86_ROUTINES_H

/* Into a code cache that has just been opened. */
void routines_emit(void);

#endif
