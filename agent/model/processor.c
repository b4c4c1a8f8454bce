/* The leaves are those of the Intel SDM, volume 2, "CPUID". */
#include "agent/model/processor.h"

#include <cpuid.h>
#include <stdbool.h>

enum {
    LEAF_VENDOR = 0,
    LEAF_FEATURES = 1,
    LEAF_DESCRIPTORS = 2,
    LEAF_CACHES = 4,
    LEAF_MORE_FEATURES = 7,
    LEAF_TOPOLOGY = 0xb,
    LEAF_XSAVE = 0xd,
    LEAF_NEW_TOPOLOGY = 0x1f,
};
#define LEAF_EXTENDED 0x80000000
#define LEAF_EXTENDED_FEATURES 0x80000001
#define LEAF_BRAND 0x80000002
#define LEAF_SECOND_CACHE 0x80000006
#define LEAF_ADDRESS_BITS 0x80000008
#define LEAF_AMD_TOPOLOGY 0x8000001e

enum { LINE_BYTES = 64, SECOND_CACHE_KB = 256, BRAND_LEAVES = 3 };
enum { HAS_SYSCALL = 1 << 11, HAS_TSC = 1 << 4, HAS_X87 = 1 << 0, HAS_CLFLUSH = 1 << 19 };

struct features {
    uint32_t ecx, edx;                   /* of LEAF_FEATURES */
    uint32_t ebx;                        /* of LEAF_MORE_FEATURES */
    uint32_t extended_ecx, extended_edx; /* of LEAF_EXTENDED_FEATURES */
    uint32_t components;
};

/* What each level adds, and the signature of the first model that had it. */
static const struct level {
    uint32_t signature;
    struct features adds;
} levels[CPU_HOST] = {
    [CPU_V1] = { 0x006f6,
                 { .edx = HAS_X87 | HAS_TSC | bit_CMPXCHG8B | bit_CMOV | HAS_CLFLUSH | bit_MMX |
                          bit_FXSAVE | bit_SSE | bit_SSE2,
                   .extended_edx = HAS_SYSCALL | bit_LM,
                   .components = 0x03 } },
    [CPU_V2] = { 0x106a5,
                 { .ecx =
                       bit_SSE3 | bit_SSSE3 | bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT,
                   .extended_ecx = bit_LAHF_LM } },
    [CPU_V3] = { 0x306c3,
                 { .ecx = bit_FMA | bit_MOVBE | bit_XSAVE | bit_OSXSAVE | bit_AVX | bit_F16C,
                   .ebx = bit_BMI | bit_AVX2 | bit_BMI2,
                   .extended_ecx = bit_LZCNT,
                   .components = 0x04 } },
    [CPU_V4] = { 0x50654,
                 { .ebx = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL,
                   .components = 0xe0 } },
};

static struct features features_of(enum cpu_level level)
{
    struct features all = { 0 };
    for (const struct level *l = levels; l <= levels + level; l++) {
        all.ecx |= l->adds.ecx, all.edx |= l->adds.edx, all.ebx |= l->adds.ebx;
        all.extended_ecx |= l->adds.extended_ecx, all.extended_edx |= l->adds.extended_edx;
        all.components |= l->adds.components;
    }
    return all;
}

/* Without the number of the core that happens to answer. */
static struct cpuid_answer ask_host(uint32_t leaf, uint32_t subleaf)
{
    struct cpuid_answer a;
    __cpuid_count(leaf, subleaf, a.eax, a.ebx, a.ecx, a.edx);
    if (leaf == LEAF_FEATURES)
        a.ebx &= 0x00ffffff;
    if (leaf == LEAF_TOPOLOGY || leaf == LEAF_NEW_TOPOLOGY)
        a.edx = 0;
    if (leaf == LEAF_AMD_TOPOLOGY)
        a.eax = 0, a.ebx &= ~0xffu, a.ecx &= ~0xffu;
    return a;
}

/* The first level and the last are those that --repeatable simulates by default. */
static struct cpuid_answer describe_cache(uint32_t number)
{
    enum { DATA = 1, CODE = 2, UNIFIED = 3, SELF_INITIALISING = 1 << 8 };
    static const struct cache {
        uint32_t type, depth, kb, ways;
    } caches[] = {
        { DATA, 1, 32, 8 },
        { CODE, 1, 32, 8 },
        { UNIFIED, 2, SECOND_CACHE_KB, 8 },
        { UNIFIED, 3, 8192, 16 },
    };
    if (number >= sizeof caches / sizeof *caches)
        return (struct cpuid_answer){ 0 };
    const struct cache *c = &caches[number];
    return (struct cpuid_answer){ c->type | c->depth << 5 | SELF_INITIALISING,
                                  (c->ways - 1) << 22 | (LINE_BYTES - 1),
                                  c->kb * 1024 / LINE_BYTES / c->ways - 1, 0 };
}

/* Where a component lies is the host's affair, since the host puts it there. */
static struct cpuid_answer describe_xsave(struct features f, uint32_t subleaf)
{
    if (!(f.ecx & bit_XSAVE) || subleaf == 1 || subleaf > 7 || !(f.components >> subleaf & 1))
        return (struct cpuid_answer){ 0 };
    if (subleaf == 0)
        return (struct cpuid_answer){ f.components, PROCESSOR_XSAVE_BYTES, PROCESSOR_XSAVE_BYTES,
                                      0 };
    return ask_host(LEAF_XSAVE, subleaf);
}

static struct cpuid_answer describe_brand(enum cpu_level level, uint32_t part)
{
    union {
        char text[BRAND_LEAVES * sizeof(struct cpuid_answer)];
        struct cpuid_answer parts[BRAND_LEAVES];
    } brand = { "livegrind " };
    char *end = brand.text + sizeof "livegrind";
    for (const char *name = cpu_level_name(level); *name;)
        *end++ = *name++;
    return brand.parts[part];
}

struct cpuid_answer processor_cpuid(enum cpu_level level, uint32_t leaf, uint32_t subleaf)
{
    enum { SEE_LEAF_CACHES = 0xff01, EIGHT_WAYS = 6 };
    if (level == CPU_HOST)
        return ask_host(leaf, subleaf);
    struct features f = features_of(level);
    switch (leaf) {
    case LEAF_VENDOR:
        return (struct cpuid_answer){ LEAF_XSAVE, signature_INTEL_ebx, signature_INTEL_ecx,
                                      signature_INTEL_edx };
    case LEAF_FEATURES:
        return (struct cpuid_answer){ levels[level].signature, 1 << 16 | LINE_BYTES / 8 << 8, f.ecx,
                                      f.edx };
    case LEAF_DESCRIPTORS:
        return (struct cpuid_answer){ .eax = SEE_LEAF_CACHES };
    case LEAF_CACHES:
        return describe_cache(subleaf);
    case LEAF_MORE_FEATURES:
        return (struct cpuid_answer){ .ebx = subleaf ? 0 : f.ebx };
    case LEAF_XSAVE:
        return describe_xsave(f, subleaf);
    case LEAF_EXTENDED:
        return (struct cpuid_answer){ .eax = LEAF_ADDRESS_BITS };
    case LEAF_EXTENDED_FEATURES:
        return (struct cpuid_answer){ .ecx = f.extended_ecx, .edx = f.extended_edx };
    case LEAF_BRAND ... LEAF_BRAND + BRAND_LEAVES - 1:
        return describe_brand(level, leaf - LEAF_BRAND);
    case LEAF_SECOND_CACHE:
        return (struct cpuid_answer){ .ecx =
                                          SECOND_CACHE_KB << 16 | EIGHT_WAYS << 12 | LINE_BYTES };
    case LEAF_ADDRESS_BITS:
        return (struct cpuid_answer){ .eax = 48 << 8 | 39 };
    default:
        return (struct cpuid_answer){ 0 };
    }
}

uint64_t processor_state_components(enum cpu_level level)
{
    uint32_t low, high;
    if (level != CPU_HOST)
        return features_of(level).components;
    if (!(ask_host(LEAF_FEATURES, 0).ecx & bit_OSXSAVE))
        return features_of(CPU_V1).components;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (uint64_t)high << 32 | low;
}

static bool has_all(struct features has, struct features wanted)
{
    return !(wanted.ecx & ~has.ecx) && !(wanted.edx & ~has.edx) && !(wanted.ebx & ~has.ebx) &&
           !(wanted.extended_ecx & ~has.extended_ecx) &&
           !(wanted.extended_edx & ~has.extended_edx) && !(wanted.components & ~has.components);
}

enum cpu_level processor_highest_level(enum cpu_level level)
{
    struct cpuid_answer first = processor_cpuid(level, LEAF_FEATURES, 0);
    struct cpuid_answer extended = processor_cpuid(level, LEAF_EXTENDED_FEATURES, 0);
    bool more = processor_cpuid(level, LEAF_VENDOR, 0).eax >= LEAF_MORE_FEATURES;
    struct features has = {
        .ecx = first.ecx,
        .edx = first.edx,
        .ebx = more ? processor_cpuid(level, LEAF_MORE_FEATURES, 0).ebx : 0,
        .extended_ecx = extended.ecx,
        .extended_edx = extended.edx,
        .components = (uint32_t)processor_state_components(level),
    };
    enum cpu_level highest = CPU_V1;
    while (highest < CPU_V4 && has_all(has, levels[highest + 1].adds))
        highest++;
    return highest;
}

static bool is_in_v4(ZydisISASet set)
{
    return (set >= ZYDIS_ISA_SET_AVX512BW_128 && set <= ZYDIS_ISA_SET_AVX512DQ_SCALAR) ||
           (set >= ZYDIS_ISA_SET_AVX512F_128 && set <= ZYDIS_ISA_SET_AVX512F_SCALAR);
}

enum cpu_level processor_level_needed(const ZydisDecodedInstruction *insn)
{
    if (insn->meta.isa_set == ZYDIS_ISA_SET_CMPXCHG16B || insn->meta.isa_set == ZYDIS_ISA_SET_LAHF)
        return CPU_V2;
    switch (insn->meta.isa_ext) {
    case ZYDIS_ISA_EXT_SSE3:
    case ZYDIS_ISA_EXT_SSSE3:
    case ZYDIS_ISA_EXT_SSE4:
        return CPU_V2;
    case ZYDIS_ISA_EXT_BMI1: /* compilers write bsf as tzcnt for every processor */
        return insn->mnemonic == ZYDIS_MNEMONIC_TZCNT ? CPU_V1 : CPU_V3;
    case ZYDIS_ISA_EXT_AVX:
    case ZYDIS_ISA_EXT_AVX2:
    case ZYDIS_ISA_EXT_AVX2GATHER:
    case ZYDIS_ISA_EXT_BMI2:
    case ZYDIS_ISA_EXT_F16C:
    case ZYDIS_ISA_EXT_FMA:
    case ZYDIS_ISA_EXT_LZCNT:
    case ZYDIS_ISA_EXT_MOVBE:
    case ZYDIS_ISA_EXT_XSAVE:
        return CPU_V3;
    case ZYDIS_ISA_EXT_AVX512EVEX:
    case ZYDIS_ISA_EXT_AVX512VEX:
        return is_in_v4(insn->meta.isa_set) ? CPU_V4 : CPU_HOST;
    case ZYDIS_ISA_EXT_ADOX_ADCX:
    case ZYDIS_ISA_EXT_AES:
    case ZYDIS_ISA_EXT_PCLMULQDQ:
    case ZYDIS_ISA_EXT_SHA:
    case ZYDIS_ISA_EXT_GFNI:
    case ZYDIS_ISA_EXT_SSE4A:
        return CPU_HOST;
    default:
        return insn->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ? CPU_V1 : CPU_HOST;
    }
}
