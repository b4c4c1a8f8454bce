#include "agent/runtime/transfer.h"

#include "agent/runtime/count/index.h"
#include "agent/runtime/count/landing.h"
#include "agent/runtime/count/links.h"
#include "agent/runtime/count/progress.h"
#include "agent/runtime/reach.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/x86/decode.h"

/* What a jump that is not linked adds to its function's heat, so that it is soon recompiled. */
enum { UNLINKED_HEAT = 4 };

static uint64_t sp_after_return(const struct thread *t)
{
    return t->registers.general[RSP] + sizeof(uint64_t);
}

static void link_landing(struct thread_area *area, struct node *node, const struct label *label)
{
    if (links_are_current(area, label) && !(node->flags & (NODE_HOP | NODE_TAIL)))
        node->landing = door_of(area, label)->cache_pc;
}

static struct label *call_from_site(struct thread *t, struct site *site, enum transfer_kind kind)
{
    struct thread_area *area = t->area;
    struct transfer transfer = {
        .target = t->registers.app_pc,
        .return_pc = kind == TRANSFER_CALL ? site->app_pc + site->length : 0,
        .site = (int32_t)(site->app_pc - site->function->app_pc),
        .kind = kind,
    };
    uint32_t node = tree_attach(area, calls_context(area), transfer, site);
    if (!node)
        return NULL;
    struct label *callee = door_label(node_at(area, node)->door);
    reach_judge(area, callee);
    if (site->landing) {
        reach_judge(area, site->landing);
        link_landing(area, node_at(area, node), site->landing);
    }
    calls_enter(area, node, sp_after_return(t));
    return callee;
}

static void jump_within(struct thread *t, struct site *site, struct label *label, uint32_t block)
{
    struct thread_area *area = t->area;
    struct function *function = site->function;
    site->stays_within = true;
    if (process.config.collect_jumps) {
        progress_add_jump(area, block, label->app_pc);
        return;
    }
    if (!(label->uses & LABEL_SWITCHED))
        label->uses |= LABEL_SWITCHED;
    function->heat += UNLINKED_HEAT;
    links_prepare_door(area, label);
    index_put(area, index_owner(OWNER_FUNCTION, function->number), label->app_pc,
              door_offset(label));
}

/* Only a jump to a function's entry, on the same stack, is sure to be a tail call each time. */
static void jump_from_site(struct thread *t, struct site *site, uint32_t block)
{
    struct thread_area *area = t->area;
    struct function *function = site->function;
    uint64_t target = t->registers.app_pc;
    if (site->after_sp_load) {
        landing_after_jump(area, site);
        return;
    }
    struct label *label =
        label_resolve(area, (struct label_query){ target, function->variant, false, function });
    if (!label)
        return;
    bool to_entry = target == label->function->app_pc;
    bool stub = function->kind == CODE_PLT || label->function->kind == CODE_PLT;
    if (label->function == function && !(to_entry && function->size && function->kind != CODE_PLT))
        jump_within(t, site, label, block);
    else if (!(to_entry || stub) || function->loads_sp)
        landing_after_jump(area, site);
    else if (process.config.collect_jumps)
        calls_follow(area,
                     (struct transfer){ target, 0, (int32_t)(site->app_pc - function->app_pc),
                                        TRANSFER_INDIRECT, 0 },
                     0);
    else
        call_from_site(t, site, TRANSFER_INDIRECT);
}

/* `slot` is a site's in the present context. A direct call has pushed a sentinel's return address.
 */
static struct label *leave_site(struct thread *t, uint32_t slot, uint64_t computed, uint32_t block)
{
    struct site *site = calls_function(t->area)->sites[slot];
    t->registers.app_pc = site->target ?: computed;
    if (site->kind == SITE_CALL)
        *(uint64_t *)t->registers.general[RSP] = site->app_pc + site->length;
    if (site->kind == SITE_JUMP)
        jump_from_site(t, site, block);
    else if (site->kind == SITE_CALL && site->function->actions & ACTION_DETACH)
        landing_on_scheduler(t->area);
    else
        return call_from_site(t, site, site->kind == SITE_CALL ? TRANSFER_CALL : TRANSFER_TAIL);
    return NULL;
}

static uint32_t slot_of(const struct thread_area *area, uint32_t node)
{
    if (is_sentinel(node))
        return (node - process.layout.sentinels) / sizeof(uint64_t);
    return (node_at(area, node)->slot - node_at(area, frame_top(area)->node)->slots) / sizeof node;
}

/* A hop notes itself as the site, so that it need not lead to a dead function twice. */
static uint32_t revalidate(struct thread_area *area, uint32_t node)
{
    uint32_t current = tree_revalidate(area, node);
    struct node *hop = is_sentinel(area->site) ? NULL : node_at(area, area->site);
    if (current && hop && hop->flags & NODE_HOP && hop->onward == node && area->site != node)
        hop->onward = current;
    return current;
}

/* A node that follows a hop finds the frame's sp where the last one left it. */
static struct label *enter(struct thread *t, uint32_t node)
{
    struct thread_area *area = t->area;
    const struct frame *next = frame_at(area, stack_running(area)->top + process.layout.frame_size);
    uint64_t sp = frame_sp(next);
    t->registers.app_pc = node_at(area, node)->target;
    calls_enter(area, revalidate(area, node), sp);
    return door_label(node_at(area, node)->door);
}

static struct label *land(struct thread *t, uint32_t node)
{
    struct thread_area *area = t->area;
    t->registers.app_pc = node_at(area, node)->return_pc;
    struct label *label = links_landing(area, node);
    if (!landing_is_at(area, label))
        label = landing_here(area);
    if (!label || t->stepping || t->passing)
        return label;
    if (!function_of(context_of(area, node))->restores_flags)
        reach_judge(area, label);
    if (label->function != function_of(context_numbered(area, origin_of(area, node)->caller)))
        return label;
    if (!(label->uses & LABEL_LANDING))
        label->uses |= LABEL_LANDING;
    if (!area->attention && reach_label(t, label))
        link_landing(area, node_at(area, node), label);
    return label;
}

static struct label *return_elsewhere(struct thread *t, uint64_t target)
{
    struct thread_area *area = t->area;
    const struct function *from = calls_function(area);
    uint32_t node = frame_top(area)->node;
    t->registers.app_pc = target;
    /* The return of a watched call, which was sent here although it matches. */
    if (frame_top(area)->sp == (t->registers.general[RSP] | FRAME_WATCHED) &&
        node_at(area, node)->return_pc == target && target) {
        calls_close_to(area, stack_running(area)->top - process.layout.frame_size);
        struct label *known = links_landing(area, node);
        if (known && known->uses & LABEL_JUDGED)
            return known;
    } else {
        landing_after_return(area);
    }
    struct label *label = landing_here(area);
    if (label && !from->restores_flags)
        reach_judge(area, label);
    return label;
}

enum { FLAG_NESTED_TASK = 0x4000, FLAG_ID = 0x200000 };

/* What iretq takes off the stack. */
struct saved_context {
    uint64_t rip, cs, flags, rsp, ss;
};

/* Else it would fault, or change the processor's mode. */
static bool can_restore(const struct saved_context *saved, uint64_t flags_now)
{
    enum { USER_ADDRESS_BITS = 47 };
    uint16_t cs, ss;
    __asm__("mov %%cs, %0; mov %%ss, %1" : "=r"(cs), "=r"(ss));
    return (uint16_t)saved->cs == cs && (uint16_t)saved->ss == ss &&
           !(saved->rip >> USER_ADDRESS_BITS) && !(flags_now & FLAG_NESTED_TASK);
}

/* The block ends with an iretq, which the thread stands after. */
static struct label *restore_context(struct thread *t, uint32_t block)
{
    enum { USER_FLAGS = 0x244dd5 }; /* the arithmetic ones, TF, DF, NT, AC and ID */
    struct registers *r = &t->registers;
    struct saved_context saved;
    bool usual = app_read(&saved, r->general[RSP], sizeof saved) && can_restore(&saved, r->flags);
    if (!usual || saved.flags & FLAG_TRAP) {
        unsigned last = block_record(block)->insn_count - 1;
        r->app_pc = block_insn_pc(block, last);
        progress_add_runs(t->area, block, last, -1);
        process_leave(usual ? LEAVE_TRAP_FLAG : LEAVE_INSTRUCTION, r->app_pc);
        return NULL;
    }
    r->flags ^= (r->flags ^ saved.flags) & USER_FLAGS;
    /* A thread that leaves now keeps these as the processor has them: sigreturn sets neither. */
    uint64_t live = __builtin_ia32_readeflags_u64();
    __builtin_ia32_writeeflags_u64(live ^ ((live ^ saved.flags) & (FLAG_NESTED_TASK | FLAG_ID)));
    r->general[RSP] = saved.rsp;
    return return_elsewhere(t, saved.rip);
}

struct label *transfer_finish(struct thread *t, const struct exit *exit)
{
    struct thread_area *area = t->area;
    switch (exit->kind) {
    case EXIT_ENTRY:
        return enter(t, exit->subject);
    case EXIT_LANDING:
        return land(t, exit->subject);
    case EXIT_RETURN:
        return return_elsewhere(t, exit->target);
    case EXIT_RESTORE:
        return restore_context(t, exit->target);
    case EXIT_JUMP:
        return leave_site(t, area->site / sizeof(uint32_t), exit->target, area->point);
    default:
        return leave_site(t, slot_of(area, exit->subject), exit->target, 0);
    }
}
