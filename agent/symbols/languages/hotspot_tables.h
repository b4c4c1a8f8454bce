/* hotspot_tables.h - the layouts that HotSpot publishes for its serviceability agent: a table of
 * fields by type and name, and one of the sizes of types. */
#ifndef AGENT_LANGUAGES_HOTSPOT_TABLES_H
#define AGENT_LANGUAGES_HOTSPOT_TABLES_H

#include "agent/symbols/languages/runtime.h"

/* Each under the names that it has had. A name without "::" is that of a type, and stands for its
 * size. Those that are not needed exist only in some versions. */
#define HOTSPOT_FACTS(X)                                                                           \
    X(RELEASE, true, "Abstract_VM_Version::_s_vm_release")                                         \
    X(MAJOR, true, "Abstract_VM_Version::_vm_major_version")                                       \
    X(HEAPS, false, "CodeCache::_heaps")                                                           \
    X(ONLY_HEAP, false, "CodeCache::_heap")                                                        \
    X(ARRAY_LENGTH, true, "GrowableArrayBase::_len", "GenericGrowableArray::_len")                 \
    X(ARRAY_DATA, true, "GrowableArray<int>::_data")                                               \
    X(HEAP_MEMORY, true, "CodeHeap::_memory")                                                      \
    X(HEAP_MAP, true, "CodeHeap::_segmap")                                                         \
    X(HEAP_SHIFT, true, "CodeHeap::_log2_segment_size")                                            \
    X(SPACE_LOW, true, "VirtualSpace::_low_boundary")                                              \
    X(SPACE_HIGH, true, "VirtualSpace::_high_boundary")                                            \
    X(BLOCK_USED, true, "HeapBlock::Header::_used")                                                \
    X(BLOCK_SIZE, true, "HeapBlock")                                                               \
    X(BLOB_NAME, true, "CodeBlob::_name")                                                          \
    X(BLOB_CODE, true, "CodeBlob::_code_begin", "CodeBlob::_code_offset")                          \
    X(BLOB_DATA, true, "CodeBlob::_data_offset")                                                   \
    X(BLOB_FRAME_WORDS, true, "CodeBlob::_frame_size")                                             \
    X(BLOB_FRAME_COMPLETE, true, "CodeBlob::_frame_complete_offset")                               \
    X(BLOB_RELOCATIONS, false, "CodeBlob::_relocation_size")                                       \
    X(BLOB_MUTABLE, false, "CodeBlob::_mutable_data")                                              \
    X(NMETHOD_METHOD, true, "nmethod::_method", "CompiledMethod::_method")                         \
    X(NMETHOD_ID, true, "nmethod::_compile_id")                                                    \
    X(NMETHOD_METADATA, false, "nmethod::_metadata_offset")                                        \
    X(NMETHOD_IMMUTABLE, false, "nmethod::_immutable_data")                                        \
    X(NMETHOD_PCS, false, "nmethod::_scopes_pcs_offset")                                           \
    X(NMETHOD_SCOPES, false, "nmethod::_scopes_data_offset", "CompiledMethod::_scopes_data_begin") \
    X(NMETHOD_DEPENDENCIES, false, "nmethod::_dependencies_offset")                                \
    X(PC_OFFSET, true, "PcDesc::_pc_offset")                                                       \
    X(PC_SCOPE, true, "PcDesc::_scope_decode_offset")                                              \
    X(PC_SIZE, true, "PcDesc")                                                                     \
    X(METHOD_CONSTANT, true, "Method::_constMethod")                                               \
    X(CONSTANT_POOL, true, "ConstMethod::_constants")                                              \
    X(CONSTANT_NAME, true, "ConstMethod::_name_index")                                             \
    X(CONSTANT_SIGNATURE, true, "ConstMethod::_signature_index")                                   \
    X(CONSTANT_FLAGS, true, "ConstMethod::_flags", "ConstMethod::_flags._flags")                   \
    X(CONSTANT_CODE_SIZE, true, "ConstMethod::_code_size")                                         \
    X(CONSTANT_SIZE, true, "ConstMethod")                                                          \
    X(POOL_HOLDER, true, "ConstantPool::_pool_holder")                                             \
    X(POOL_LENGTH, true, "ConstantPool::_length")                                                  \
    X(POOL_SOURCE, false, "ConstantPool::_source_file_name_index")                                 \
    X(POOL_SIZE, true, "ConstantPool")                                                             \
    X(CLASS_NAME, true, "Klass::_name")                                                            \
    X(CLASS_CONSTANTS, true, "InstanceKlass::_constants")                                          \
    X(CLASS_SOURCE, false, "InstanceKlass::_source_file_name_index")                               \
    X(SYMBOL_LENGTH, true, "Symbol::_length")                                                      \
    X(SYMBOL_BODY, true, "Symbol::_body")

#define HOTSPOT_FACT_NAME(name, ...) name,
enum hotspot_fact { HOTSPOT_FACTS(HOTSPOT_FACT_NAME) HOTSPOT_FACT_COUNT };

struct hotspot {
    int major;
    struct {
        uint64_t value; /* an offset, the address of a static field, or the size of a type */
        uint32_t size;  /* of the field; 0 if it is not published */
    } facts[HOTSPOT_FACT_COUNT];
};

int hotspot_open(struct runtime *rt, struct error *err);

static inline uint64_t hotspot_fact(const struct runtime *rt, enum hotspot_fact fact)
{
    return ((const struct hotspot *)rt->state)->facts[fact].value;
}

/* The size of a field, or 0 if this version lacks it. */
static inline uint32_t hotspot_width(const struct runtime *rt, enum hotspot_fact fact)
{
    return ((const struct hotspot *)rt->state)->facts[fact].size;
}

/* A field of an object, or with 0 a static one. 0 if this version lacks it. */
static inline uint64_t hotspot_field(struct runtime *rt, uint64_t object, enum hotspot_fact fact)
{
    return remote_number(rt->remote, object + hotspot_fact(rt, fact), hotspot_width(rt, fact));
}

/* Reads a number of a compressed table, and moves the address past it. */
uint32_t hotspot_take_number(struct runtime *rt, uint64_t *address);
/* The function of a Method, or 0 if it is none. */
uint32_t hotspot_function(struct runtime *rt, uint64_t method);

enum { HOTSPOT_ASKED_METHOD, HOTSPOT_ASKED_PC };

#endif
