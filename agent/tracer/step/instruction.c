/* instruction.c - decodes at a thread's rip, and works out the addresses from its registers. */
#include "agent/tracer/step/instruction.h"

#include <asm/processor-flags.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

/* rol rdi by 3, 13, 61 and 51; xchg rbx, rbx */
static const uint8_t client_request[] = { 0x48, 0xc1, 0xc7, 0x03, 0x48, 0xc1, 0xc7,
                                          0x0d, 0x48, 0xc1, 0xc7, 0x3d, 0x48, 0xc1,
                                          0xc7, 0x33, 0x48, 0x87, 0xdb };

enum { XSAVE_BYTES = 4096 }; /* up to the end of the AVX-512 state; the kernel cuts off the rest */

int instruction_open_memory(pid_t tid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/mem", tid);
    return open(path, O_RDWR | O_CLOEXEC);
}

static bool holds_trap_flag(int memory_fd, uint64_t address)
{
    uint16_t flags;
    return pread(memory_fd, &flags, sizeof(flags), (off_t)address) == sizeof(flags) &&
           (flags & X86_EFLAGS_TF);
}

static enum instruction_kind kind_of(const ZydisDecodedInstruction *decoded, int memory_fd,
                                     const struct user_regs_struct *regs)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_PUSHF:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return INSTRUCTION_PUSH_FLAGS;
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_POPFQ:
        return holds_trap_flag(memory_fd, regs->rsp) ? INSTRUCTION_SET_TRAP_FLAG
                                                     : INSTRUCTION_PLAIN;
    case ZYDIS_MNEMONIC_IRETQ: /* the flags follow rip and cs */
        return holds_trap_flag(memory_fd, regs->rsp + 2 * sizeof(uint64_t))
                   ? INSTRUCTION_SET_TRAP_FLAG
                   : INSTRUCTION_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL:
        return INSTRUCTION_SYSTEM_CALL;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
        return INSTRUCTION_INTERRUPT;
    default:
        break;
    }
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
    case ZYDIS_CATEGORY_UNCOND_BR:
        return decoded->meta.isa_ext == ZYDIS_ISA_EXT_RTM ? INSTRUCTION_UNKNOWN : INSTRUCTION_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return INSTRUCTION_CALL;
    case ZYDIS_CATEGORY_RET:
        return INSTRUCTION_RETURN;
    default:
        return INSTRUCTION_PLAIN;
    }
}

/* Code moves about its own frame by arithmetic on rsp, and by way of rbp. */
static bool loads_sp(ZydisMnemonic mnemonic, const ZydisDecodedOperand *operands)
{
    const ZydisDecodedOperand *to = &operands[0], *from = &operands[1];
    if (mnemonic == ZYDIS_MNEMONIC_IRETQ)
        return true;
    if (mnemonic == ZYDIS_MNEMONIC_XCHG && from->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        from->reg.value == ZYDIS_REGISTER_RSP)
        return true;
    if (to->type != ZYDIS_OPERAND_TYPE_REGISTER || to->reg.value != ZYDIS_REGISTER_RSP)
        return false;
    if (mnemonic == ZYDIS_MNEMONIC_LEA)
        return from->mem.base != ZYDIS_REGISTER_RSP && from->mem.base != ZYDIS_REGISTER_RBP;
    if (mnemonic == ZYDIS_MNEMONIC_MOV)
        return from->type != ZYDIS_OPERAND_TYPE_REGISTER || from->reg.value != ZYDIS_REGISTER_RBP;
    return mnemonic == ZYDIS_MNEMONIC_POP || mnemonic == ZYDIS_MNEMONIC_XCHG;
}

static void find_touches(struct instruction *insn, const ZydisDecodedInstruction *decoded,
                         const ZydisDecodedOperand *operands, pid_t tid,
                         const struct user_regs_struct *r)
{
    struct model_cpu cpu = {
        .general = { r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi, r->r8, r->r9,
                     r->r10, r->r11, r->r12, r->r13, r->r14, r->r15 },
        .fs_base = r->fs_base,
    };
    if (insn->model.dynamic) {
        uint8_t xsave[XSAVE_BYTES] = { 0 };
        struct iovec area = { xsave, sizeof(xsave) };
        ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &area);
        cpu.xsave = xsave;
        insn->touch_count =
            model_dynamic_accesses(decoded, operands, insn->app_pc, &cpu, insn->touches);
        return;
    }
    for (unsigned i = 0; i < insn->model.access_count; i++) {
        const struct model_access *access = &insn->model.accesses[i];
        insn->touches[insn->touch_count++] =
            (struct model_touch){ model_address(access, &cpu), access->size, access->write };
    }
}

void instruction_read(struct instruction *insn, pid_t tid, int memory_fd,
                      const struct user_regs_struct *regs)
{
    *insn = (struct instruction){
        .kind = INSTRUCTION_UNKNOWN,
        .app_pc = regs->rip,
        .next_pc = regs->rip + 1,
    };
    uint8_t bytes[sizeof(client_request)];
    ssize_t size = pread(memory_fd, bytes, sizeof(bytes), (off_t)regs->rip);
    if (size == sizeof(bytes) && memcmp(bytes, client_request, sizeof(bytes)) == 0) {
        insn->kind = INSTRUCTION_CLIENT_REQUEST;
        insn->next_pc = regs->rip + sizeof(client_request);
        return;
    }

    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (size <= 0 ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, (size_t)size, &decoded, operands)))
        return;
    insn->kind = kind_of(&decoded, memory_fd, regs);
    insn->next_pc = regs->rip + decoded.length;
    if (decoded.raw.imm[0].is_relative)
        insn->target = insn->next_pc + (uint64_t)decoded.raw.imm[0].value.s;
    insn->count_mask = decoded.address_width == 32 ? UINT32_MAX : UINT64_MAX;
    insn->count = regs->rcx & insn->count_mask;
    insn->mnemonic = decoded.mnemonic;
    insn->loads_sp = loads_sp(decoded.mnemonic, operands);
    insn->opcode = decoded.opcode;
    insn->while_equal = !(decoded.attributes & ZYDIS_ATTRIB_HAS_REPNE);
    model_describe(&decoded, operands, regs->rip, &insn->model);
    find_touches(insn, &decoded, operands, tid, regs);
}

/* The low four bits of a jcc's opcode are one of eight tests, and whether to negate it. */
static bool condition_holds(uint8_t opcode, uint64_t flags)
{
    bool carry = flags & X86_EFLAGS_CF, zero = flags & X86_EFLAGS_ZF;
    bool sign = flags & X86_EFLAGS_SF, overflow = flags & X86_EFLAGS_OF;
    const bool tests[] = {
        overflow,
        carry,
        zero,
        carry || zero,
        sign,
        flags & X86_EFLAGS_PF,
        sign != overflow,
        zero || sign != overflow,
    };
    return tests[opcode >> 1 & 7] != (opcode & 1);
}

/* Not read from rip, which cannot tell for a jump to the next instruction. */
bool instruction_jumped(const struct instruction *insn, const struct user_regs_struct *after)
{
    bool counts_on = after->rcx & insn->count_mask, zero = after->eflags & X86_EFLAGS_ZF;
    switch (insn->mnemonic) {
    case ZYDIS_MNEMONIC_JRCXZ:
    case ZYDIS_MNEMONIC_JECXZ:
        return !counts_on;
    case ZYDIS_MNEMONIC_LOOP:
        return counts_on;
    case ZYDIS_MNEMONIC_LOOPE:
        return counts_on && zero;
    case ZYDIS_MNEMONIC_LOOPNE:
        return counts_on && !zero;
    default:
        return condition_holds(insn->opcode, after->eflags);
    }
}

bool instruction_compares_on(const struct instruction *insn, const struct user_regs_struct *after)
{
    return insn->while_equal == !!(after->eflags & X86_EFLAGS_ZF);
}
