/* transfers.h - the code for calls, returns and indirect jumps. With r10 as the top frame:
 *
 *   site:    mov [r10 + next.sp], rsp            entry:  mov [r10 + cost], r11
 *            mov r8d, [r10 + node]                       lea r10, [r10 + frame size]
 *            mov r8d, gs:[r8 + slots]                    mov [r10 + node], r8d
 *            mov r8d, gs:[r8 + 4 * slot]                 mov r11d, 0
 *            push gs:[r8 + return_pc]
 *            jmp gs:[r8 + entry]                 return: pop r9
 *                                                        cmp rsp, [r10 + sp] ; jne other
 *                                                        mov r8d, [r10 + node]
 *   An indirect site also compares its                   sub r9, gs:[r8 + return_pc] ; jne other
 *   target with the node's.                              mov [r10 + node], r9d
 *                                                        inc gs:[r8 + calls]
 *                                                        add gs:[r8 + cost], r11
 *                                                        sub r10, frame size
 *                                                        add r11, [r10 + cost]
 *                                                        jmp gs:[r8 + landing]
 *
 * All that does not fit goes to routines.c, and from there to the runtime. */
#ifndef AGENT_RUNTIME_X86_TRANSFERS_H
#define AGENT_RUNTIME_X86_TRANSFERS_H

#include "agent/runtime/x86/draft.h"
#include "agent/runtime/x86/emit.h"

/* These pieces serve the routines too. They leave r8 alone, and the first leaves the flags. */
void emit_open_frame(struct stream *a);
/* Adds the top frame, whose node has been cleared, to the node in r8 and to its caller. */
void emit_pop_frame(struct stream *a);
/* The rest of a return whose address is in r9, where the flags are dead. */
void emit_plain_return(struct stream *a);
/* Goes to `full` if the call stack has no room, or a safe point is wanted. */
void emit_call_checks(struct stream *a, uint64_t full);
/* Puts in r8 the slots of the top frame. */
void emit_load_slots(struct stream *a);

/* Begins a unit's list of the labels that it goes to. */
void transfers_begin(void);
const uint32_t *transfers_exits(unsigned *count);

/* Gives each block that needs one its site. False if the function has too many. */
bool transfers_find_sites(void);
/* The ways into a block from outside, up to where its entry edge is counted. */
void emit_entries(const struct graph_block *block);
/* The last instruction of a block that transfers, and all that follows. */
void emit_transfer(const struct graph_block *block);
/* The end of an edge that leaves the unit. */
void emit_leave(const struct graph_block *block, const struct graph_edge *edge);

#endif
