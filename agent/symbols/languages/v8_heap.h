/* v8_heap.h - V8's objects, as far as they lead to the name of a function.
 *
 *   JSFunction --shared--> SharedFunctionInfo --name_or_scope_info--> ScopeInfo: name, position
 *                                  '----------script----------------> Script: file, source
 *
 * A pointer to an object has its lowest bit set. A small integer lies in the upper half of a word.
 * An object starts with a pointer to its map, which gives its type. */
#ifndef AGENT_LANGUAGES_V8_HEAP_H
#define AGENT_LANGUAGES_V8_HEAP_H

#include "agent/symbols/languages/runtime.h"

/* What V8 publishes as v8dbg_ symbols, under each name that it has had. A fact with a number in
 * front has that value in the versions that do not publish it. */
#define V8_NEEDED (-1)
#define V8_FACTS(X)                                                                           \
    X(TAGGED_SIZE, V8_NEEDED, "TaggedSize")                                                   \
    X(MAP_TYPE, V8_NEEDED, "class_Map__instance_type__uint16_t")                              \
    X(ARRAY_DATA, V8_NEEDED, "class_FixedArray__data__uintptr_t")                             \
    X(ARRAY_LENGTH, V8_NEEDED, "class_FixedArrayBase__length__SMI")                           \
    X(FIRST_NONSTRING, V8_NEEDED, "FirstNonstringType")                                       \
    X(STRING_LENGTH, V8_NEEDED, "class_String__length__int32_t")                              \
    X(STRING_CHARACTERS, V8_NEEDED, "class_SeqOneByteString__chars__char")                    \
    X(CONS_FIRST, V8_NEEDED, "class_ConsString__first__String")                               \
    X(CONS_SECOND, V8_NEEDED, "class_ConsString__second__String")                             \
    X(THIN_ACTUAL, V8_NEEDED, "class_ThinString__actual__String")                             \
    X(SLICE_PARENT, V8_NEEDED, "class_SlicedString__parent__String")                          \
    X(SLICE_OFFSET, V8_NEEDED, "class_SlicedString__offset__SMI")                             \
    X(EXTERNAL_RESOURCE, V8_NEEDED, "class_ExternalString__resource__Object")                 \
    X(CLOSURE_SHARED, V8_NEEDED, "class_JSFunction__shared__SharedFunctionInfo")              \
    X(SHARED_TYPE, V8_NEEDED, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")           \
    X(SHARED_NAME, V8_NEEDED, "class_SharedFunctionInfo__name_or_scope_info__Object",         \
      "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",                         \
      "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_")               \
    X(SHARED_SCRIPT, V8_NEEDED, "class_SharedFunctionInfo__script_or_debug_info__HeapObject", \
      "class_SharedFunctionInfo__script_or_debug_info__Object",                               \
      "class_SharedFunctionInfo__script__Tagged_HeapObject_")                                 \
    X(SCOPE_TYPE, V8_NEEDED, "type_ScopeInfo__SCOPE_INFO_TYPE")                               \
    X(SCOPE_LOCALS, V8_NEEDED, "scopeinfo_idx_ncontextlocals")                                \
    X(SCOPE_VARIABLES, V8_NEEDED, "scopeinfo_idx_first_vars")                                 \
    X(SCRIPT_TYPE, V8_NEEDED, "type_Script__SCRIPT_TYPE")                                     \
    X(SCRIPT_NAME, V8_NEEDED, "class_Script__name__Object")                                   \
    X(SCRIPT_SOURCE, V8_NEEDED, "class_Script__source__Object")                               \
    X(BYTECODE_TYPE, V8_NEEDED, "type_BytecodeArray__BYTECODE_ARRAY_TYPE")                    \
    X(FRAME_FUNCTION, V8_NEEDED, "off_fp_function")                                           \
    X(FRAME_CONTEXT, V8_NEEDED, "off_fp_context")                                             \
    X(FRAME_BYTECODE, -32, "off_fp_bytecode_array")                                           \
    X(CODE_TYPE, V8_NEEDED, "type_Code__CODE_TYPE")                                           \
    X(STREAM_TYPE, 0, "type_InstructionStream__INSTRUCTION_STREAM_TYPE")                      \
    X(CODE_HEADER, 0, "class_Code__instruction_start__uintptr_t")                             \
    X(CODE_START, 40, "class_Code__instruction_start__Address")                               \
    X(CODE_STREAM, 32, "class_Code__instruction_stream__Tagged_InstructionStream_")           \
    X(CODE_FLAGS, 48, "class_Code__flags__uint32_t")                                          \
    X(CODE_SIZE, 56, "class_Code__instruction_size__int")                                     \
    X(CODE_WRAPPER, 0, "class_Code__wrapper__Tagged_CodeWrapper_")                            \
    X(KIND_MASK, 15, "CodeKindFieldMask")                                                     \
    X(KIND_BASELINE, 11, "CodeKindBaseline")                                                  \
    X(DEOPT_SHARED, 6, "DeoptimizationDataSharedFunctionInfoIndex",                           \
      "DeoptimizationDataWrappedSharedFunctionInfoIndex",                                     \
      "DeoptimizationDataSharedFunctionInfoWrapperIndex")                                     \
    X(DEOPT_LITERALS, 2, "DeoptimizationDataLiteralArrayIndex")                               \
    X(DEOPT_INLININGS, 7, "DeoptimizationDataInliningPositionsIndex")

#define V8_FACT_NAME(name, ...) V8_##name,
enum v8_fact { V8_FACTS(V8_FACT_NAME) V8_FACT_COUNT };

struct v8 {
    int major;
    int32_t facts[V8_FACT_COUNT];
    uint64_t header_map;  /* what the object around some instructions was last seen to start with */
    struct table sources; /* the lines that have been counted in long scripts */
    size_t kept_bytes;
};

int v8_heap_open(struct runtime *rt, struct error *err);
void v8_heap_close(struct runtime *rt);

static inline int32_t v8_fact(const struct runtime *rt, enum v8_fact fact)
{
    return ((const struct v8 *)rt->state)->facts[fact];
}

/* The word at an offset in an object; 0 if that is no object. */
uint64_t v8_field(struct runtime *rt, uint64_t object, int64_t offset);
/* The type of an object, or -1. */
int v8_type(struct runtime *rt, uint64_t object);
uint32_t v8_array_length(struct runtime *rt, uint64_t array);
/* 0 beyond its end. */
uint64_t v8_array_item(struct runtime *rt, uint64_t array, uint64_t index);

/* The SharedFunctionInfo of a closure, or 0. */
uint64_t v8_shared_of(struct runtime *rt, uint64_t closure);
/* The function of a SharedFunctionInfo; 0 if it is none, or is not written in JavaScript. */
uint32_t v8_function(struct runtime *rt, uint64_t shared);

enum { V8_ASKED_SHARED, V8_ASKED_PC, V8_ASKED_BYTECODE, V8_ASKED_PAGE };

#endif
