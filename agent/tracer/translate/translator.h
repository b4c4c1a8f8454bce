/* translator.h - the agent's side of the translating engine.
 *
 *   translator   the engine: its member processes, and a keeper thread that watches over them
 *   stay         one process's time in the code cache, from its arrival until it has left, died or
 *                become another program; a server thread adopts its arena and answers its threads
 *
 * Locks are taken in this order: switch_lock, a stay's leave_lock, counts_lock, lock, a stay's
 * lock. None is held while the listener is asked. */
#ifndef AGENT_TRANSLATE_TRANSLATOR_H
#define AGENT_TRANSLATE_TRANSLATOR_H

#include <pthread.h>
#include <stdatomic.h>

#include "agent/abi/layout.h"
#include "agent/symbols/unwind.h"
#include "agent/tracer/engine.h"
#include "agent/tracer/translate/inject.h"

struct member {
    pid_t pid;
    int pidfd;
    char *gap;    /* why it runs natively, while it should be counted; or NULL */
    bool pending; /* it could not be switched on yet, and the keeper tries again */
};

struct translator {
    struct engine engine;
    pid_t root;
    struct symbols *symbols;
    struct engine_listener listener;
    struct image image;
    pthread_t keeper;
    int epoll_fd, wake_fd;
    pthread_mutex_t switch_lock; /* one switch at a time */

    pthread_mutex_t counts_lock; /* all harvesting */
    struct tally kept;           /* from the stays that have ended or been flushed; and gaps */
    VECTOR(struct stay *) spares;
    pthread_cond_t retired; /* a stay has ended */
    struct {
        uint64_t children, blocks;
    } ended;                 /* since the last harvest */
    bool file_for_each;      /* process, so none are added up */
    uint32_t options_serial; /* moves on when code must be translated otherwise */
    _Atomic uint64_t lineages;

    pthread_mutex_t lock; /* the rest */
    pthread_cond_t progress;
    struct options options;     /* a copy */
    enum arena_mode mode;       /* what is wanted */
    enum arena_mode first_mode; /* that a program starts in, by the options */
    bool started_here;
    _Atomic bool without_ptrace, closing, retrying;
    unsigned debuggers;
    pid_t guard_pid; /* 0 until one is needed; negative if there can be none */
    int guard_socket;
    VECTOR(struct member) members;
    VECTOR(struct python_hooks *) interpreters;
    VECTOR(struct stay *) stays;
    unsigned workers;        /* server and exec threads */
    unsigned execs_followed; /* now */
    unsigned execs_ended;
    char reason[256];
    int64_t longest_pause_ns;
};

/* An object whose code the process has come to. Its position in the list is its number in places.
 */
struct known_object {
    const struct object *object;
    uint32_t first_extent, extent_count;
    uint64_t bias; /* where it was last seen */
    bool is_go;
};

typedef VECTOR(int64_t) count_list;

/* A thread's counts as they were last harvested: see struct snapshot. */
struct baseline {
    count_list counters, meters, sums;
    uint32_t sequence, generation, tree_generation;
};

/* What the process has been told about a mapping. */
struct known_region {
    struct span range;
    struct region_source {
        uint64_t device, inode, origin; /* the address that the file's first byte would have */
        int64_t changed_ns;
        uint64_t patches;  /* a hash of the pages that are no longer the file's */
        uint64_t is_fixed; /* it shows a file or the vDSO, and cannot be written */
    } source;
};
enum { MAX_KNOWN_REGIONS = 4096 };

struct area_view {
    struct thread_area *shared; /* the start of the area, mapped */
    struct baseline baseline;
    struct baseline handover; /* as earlier children left them, if the stay has predecessors */
};

enum { SMALL_WINDOW_BYTES = 96 << 10 }; /* is quicker to copy than to map */

struct window {
    const char *start;
    size_t size;
};

struct stay {
    struct translator *translator;
    _Atomic unsigned references;
    struct host host;
    char *command, *program;
    struct arena_config config;
    struct arena_layout layout;
    struct unwinder *unwinder;
    int offered_fd;     /* the process's descriptor of its arena, if that is known beforehand */
    int spare_socket;   /* by which it is to get a spare arena; or -1 */
    int64_t stopped_ns; /* when its threads were stopped, or it became a spare; or 0 */
    uint32_t options_serial;
    _Atomic uint64_t lineage,
        heir_of; /* its own, and the one whose spares it shares or 0: see spares.h */
    bool has_forked;
    uint32_t forked_by;    /* the parent's thread, by the id that it knows itself by; or 0 */
    char *privileges;      /* of one that has, when it was switched off */
    bool has_predecessors; /* children whose counts are still in the arena */
    pthread_mutex_t leave_lock;

    _Atomic enum arena_mode first_mode; /* for a process that has not yet been adopted */
    _Atomic size_t namespace_depth;     /* of its pids, plus one; 0 until it is known */
    bool guarded;                       /* under the translator's lock */
    bool running;                       /* it has started; under the translator's lock */
    _Atomic bool explained;             /* why it went native is among the gaps */
    bool reported;                      /* and its server has told the listener */
    _Atomic uint32_t offspring;         /* forks and execs, each with its own pins */
    unsigned ticks;
    uint64_t blocks_dumped, blocks_flushed, memory_bytes;
    _Atomic enum { STAY_ARRIVING, STAY_OPEN, STAY_FAILED, STAY_ENDED } phase;
    struct error failure;
    _Atomic bool dead;        /* the process has ended, or become another program */
    _Atomic bool exec_unseen; /* it may have, with nobody tracing it */
    _Atomic int exit_status;  /* or -1 */

    /* Valid from STAY_OPEN on. */
    int arena_fd;
    struct arena_header *header;
    struct robust_list_head *robust;

    /* Of the ledger; under counts_lock. */
    count_list ledger_baseline;
    struct table lock_functions;
    uint32_t rows_reviewed;

    pthread_mutex_t lock; /* the rest */
    struct robust_list *last_link;
    VECTOR(struct area_view *) areas;
    VECTOR(struct known_object) objects;
    VECTOR(struct known_region) regions;
    uint32_t extents_used;
    _Atomic uint32_t key_sites; /* that have been found, of which the board may lack the last */
};

/* translator.c */

/* Adds a process to the target, unless it is known. False if it has ended. Takes the lock. */
bool translator_add_member(struct translator *tr, pid_t pid);
/* A reference to each stay of a process (0: of all) that has not ended. */
struct stay_list {
    VECTOR(struct stay *) stays;
};
void translator_list_stays(struct translator *tr, pid_t only, struct stay_list *list);
void stay_list_free(struct stay_list *list);
/* Says why some work was not counted. Every dump says so while that process (0: none) runs on. */
__attribute__((format(printf, 3, 4))) void translator_gap(struct translator *tr, pid_t pid,
                                                          const char *format, ...);
/* The same under counts_lock. */
void translator_keep_gap(struct translator *tr, pid_t pid, const char *text);
bool translator_ask(struct translator *tr, enum engine_request_kind kind, pid_t pid, pid_t tid,
                    const char *text);
/* Runs work() on a thread of its own, which destroy() waits for. */
bool translator_spawn(struct translator *tr, void *(*work)(void *), void *argument);
void translator_worker_ends(struct translator *tr);
/* Tells the listener that something has ended, unless it was only a child of a first process that
 * is still counted. */
void translator_note_end(struct translator *tr);
/* Bounds what is kept about the processes that have ended. Needs counts_lock. */
void translator_fold_ended(struct translator *tr, struct tally *tally);
/* Brings every process of the target into the code cache, in `mode`. */
int translator_switch_on(struct translator *tr, enum arena_mode mode, struct error *err);
void translator_switch_off(struct translator *tr);
/* One more try for the members that are pending. */
void translator_retry(struct translator *tr);
/* What the options ask of a runtime, before the limits of a process are looked at. */
struct arena_config translator_config(const struct options *options);

/* For `doctor`: reports the first obstacle to translating a process, or 0 with what it would get.
 */
int translator_examine(pid_t pid, const struct options *options, uint64_t *memory_cap,
                       struct error *err);

/* keeper.c */
void *keeper_main(void *translator);

/* stay.c */

/* A stay with one reference, and nothing else. */
struct stay *stay_new(struct translator *tr, pid_t pid);
/* A stay for the process's present program, with one reference. Opens its objects, which is slow,
 * so it comes before any stop. */
int stay_prepare(struct translator *tr, pid_t pid, struct stay **out, struct error *err);
/* A stay for the child that a process in `parent` has just forked. */
struct stay *stay_fork(struct stay *parent, pid_t child);
/* Starts the server, once the process is on its way into the runtime. */
void stay_start(struct stay *stay);
/* Waits until the process runs translated, or is stopped on its way. */
int stay_await_start(struct stay *stay, struct error *err);
void stay_release(struct stay *stay);

void stay_set_mode(struct stay *stay, enum arena_mode mode);
void stay_call_attention(struct stay *stay);
/* Has the process leave, with a reason if it is not the user's wish. */
void stay_ask_to_leave(struct stay *stay, enum leave_reason reason);
/* Wakes its blocked threads, and waits a bounded time for all to have left. */
void stay_see_out(struct stay *stay);
/* Under counts_lock. If it has gone native by itself, keeps the reason as a gap, once. */
void stay_explain_leaving(struct stay *stay);
/* Some thread has stood still from then until now. */
void translator_note_pause(struct translator *tr, int64_t since_ns);
/* What has been added to the process. */
uint64_t stay_measure_memory(const struct stay *stay);
/* Where counts go that must be taken before a dump asks; NULL if they are wanted no more. Needs
 * counts_lock. */
struct tally *stay_keeping(const struct stay *stay);
void stay_ring(struct stay *stay);
void stay_note_death(struct stay *stay);

/* arena.c: the agent's view of an arena. */

/* Takes the arena that the process offers. Runs on the server, whose death the process will see. */
int arena_adopt(struct stay *stay, struct error *err);
/* Moves a spare's arena to the stay, as if it were new but for its contents. */
void arena_inherit(struct stay *stay, struct stay *spare);
/* The bytes that a copy would take, or more than `limit` if they are over that. */
uint64_t arena_copy_bytes(const struct stay *stay, uint64_t limit);
/* Gives `copy` an arena with the stay's code and records, but no areas. False if that fails, or
 * would take more than `limit`. On the stay's server. */
bool arena_copy(struct stay *copy, const struct stay *stay, uint64_t limit);
/* Tells the process that its agent is gone, if it is still there. */
void arena_disown(struct stay *stay);
void arena_unmap(struct stay *stay);
/* How many areas there are; each of them can then be had from arena_area(). */
uint32_t arena_update_areas(struct stay *stay);
struct area_view *arena_area(struct stay *stay, uint32_t number);
uint64_t arena_area_offset(const struct stay *stay, uint32_t number);
/* Maps a part of an area for reading, in place of what the window showed; with `whole`, all its
 * pages at once. False, with errno, if the agent has no room for it. */
bool window_open(struct window *window, const struct stay *stay, uint32_t area_number,
                 uint32_t offset, size_t size, bool whole);
void window_close(struct window *window);
/* The id here of a thread or child that the process knows as local_id; or 0. */
pid_t arena_host_id(struct stay *stay, uint32_t local_id);
void shared_wait(_Atomic uint32_t *word, uint32_t expected, int64_t timeout_ns);
void shared_wake(_Atomic uint32_t *word);

/* serve.c */

/* Answers every thread that is asking. */
void serve_requests(struct stay *stay);
size_t serve_unwind(struct stay *stay, const struct registers *registers,
                    struct unwound_frame *frames, size_t capacity, bool *whole);
/* Gives the place of a function of a language runtime's its number, and its actions. */
struct function_reply serve_language_function(struct stay *stay, struct place place);
/* False for a place whose object is unknown. */
bool stay_place(struct stay *stay, arena_place packed, struct place *place);
bool stay_is_in_go(struct stay *stay, arena_place place);

/* client.c */
uint64_t stay_serve_client(struct stay *stay, pid_t tid, uint64_t words_address,
                           uint64_t default_result);
void stay_serve_action(struct stay *stay, pid_t tid, unsigned action, arena_place function);

/* exec.c */

/* For a thread that is about to exec: returns whether it is now traced, and will be followed. */
bool exec_follow(struct stay *stay, const struct thread_area *area);
/* For a process that waits to be let go by a byte on go_fd. Returns once it runs translated. */
int exec_launch(struct translator *tr, int go_fd, struct error *err);

/* harvest.c. These need counts_lock. */

/* Adds what has been counted since the last time to a tally, which may be NULL. After the `last`
 * there must be no other. */
void harvest_stay(struct stay *stay, struct tally *tally, bool last);
/* Leaves what a child has counted in its arena, to be harvested with that of its successors. */
void harvest_postpone(struct stay *stay);
void harvest_thread(struct stay *stay, struct tally *tally, uint32_t area_number);
void harvest_ended_threads(struct stay *stay);
void harvest_stacks(struct stay *stay,
                    void (*visit)(void *context, const struct engine_stack *stack), void *context);
/* About how many blocks the process has run. */
uint64_t harvest_block_count(struct stay *stay);

#endif
