/* session.h - all that an agent knows and does about its one target. Everything here runs on the
 * thread of the loop. A session lasts as long as its process.
 *
 *     NEW --start--> SERVING --finish--> ENDING --last counts on disk--> OVER
 *
 * While ENDING there is no engine and the target is native. It is a long phase only if the disk is
 * full: counts leave the tally when they have been written, and never before. */
#ifndef AGENT_SESSION_SESSION_H
#define AGENT_SESSION_SESSION_H

#include "agent/tracer/session/asks.h"
#include "agent/tracer/session/stopwatch.h"
#include "agent/tracer/session/uplink.h"
#include "agent/tracer/session/user_paths.h"
#include "schema/protocol/spool.h"

enum session_phase { SESSION_NEW, SESSION_SERVING, SESSION_ENDING, SESSION_OVER };

/* How the session gets hold of its process: see on(), launch() and adopt() in engine.h. */
enum session_origin { ORIGIN_ATTACH, ORIGIN_LAUNCH, ORIGIN_ADOPT };

/* A profile that has been written. */
struct dump {
    cJSON *receipt;     /* what `dump --json` prints; NULL if there was nothing to write */
    struct buffer body; /* in the livegrind format; empty if it went to Valgrind's files alone */
    bool spooled;
};

struct session {
    uv_loop_t *loop;
    enum session_phase phase;
    enum session_origin origin;
    pid_t pid, former_pid; /* the first process, and the one attached to if that has ended */
    int arena_fd;          /* in an adopted process */
    char *name, *command, *locale; /* of the first process */
    bool foreign;                  /* it is another user's, who chose the paths in its debug data */
    ino_t program_inode;
    struct user_paths paths;
    struct options *options;
    bool root_ended, all_ended;
    struct profile_ending ending; /* of the first process */
    int pidfd, claim_fd;
    uv_poll_t *root_watch, *claim_watch;

    struct symbols *symbols;
    struct engine *engine;
    pid_t engine_pid;
    struct engine_status status;
    char notice[1024]; /* why the session itself last switched off, or what last went wrong */
    char lapse[256];   /* why counting stopped unasked, until it is switched on again */
    bool rules_match;  /* each rule on a function is known to name one */
    struct asks asks;
    struct gdb_server *gdb;

    struct tally tally; /* harvested, and not yet written */
    struct stopwatch stopwatch;
    bool reaped_by_starter, reaped; /* only a program's parent learns its last times */
    int64_t on_ns;                  /* how long it was on before stopwatch.started_ns */
    int64_t survey_cost_ns;
    unsigned dumps;
    struct files *files;

    uv_timer_t window_timer, dump_timer, cap_timer, survey_timer, ending_timer;
    uv_prepare_t leave_check;
    uv_signal_t signals[3];

    struct uplink link;
    struct connection *starter;       /* NULL once it has gone */
    bool tied;                        /* the session ends when the starter goes */
    struct request *ready;            /* the starter's, until the daemon knows the target */
    VECTOR(struct request *) waiting; /* for the end */
    const char *ending_trigger;
    bool discard_last;
    struct dump last_dump, window_dump;
    struct error failure; /* of the start or of the last dump, if its code is set */
    bool failure_told;
};

/* session.c */
void session_init(struct session *s, uv_loop_t *loop);
/* Takes hold of the target, once pid and options are set. After a failure the session is over. */
void session_start(struct session *s, enum session_origin origin);

/* The time of --for is up. */
void session_close_window(struct session *s);
/* Whether the agent stays, once the session is over, to tell its starter how it went. */
bool session_is_awaited(const struct session *s);
/* Refreshes, and finishes if the target has ended. */
void session_notice_change(void *session);
/* Ends a session that has counted nothing worth keeping. */
void session_abandon(struct session *s, const struct error *why);
/* Switches off for good, dumps what is left, and answers those who wait. May be repeated. */
void session_finish(struct session *s, const char *trigger);
/* Shows text in the status, until the next switch to on. */
void session_set_notice(struct session *s, const char *text);
/* What `status --json` prints of this target. */
cJSON *session_record(struct session *s);

/* root.c */
/* Fills in the name, command and locale, where they are not set. */
void root_identify(struct session *s);
/* Renames an attached target that has become another program. */
void root_follow_exec(struct session *s);
/* Watches for the end of s->pid, and keeps other agents from it. */
int root_claim(struct session *s, struct error *err);
void root_release(struct session *s);
/* If an attached process has ended and its descendants are counted on, the eldest takes its place.
 */
void root_find_heir(struct session *s);

/* switch.c */
int session_take_hold(struct session *s, struct error *err);
void session_let_go(struct session *s);
/* Switches on, with words (up to a NULL) added to the options. Counts that cannot be added to those
 * that follow are dumped first, to *earlier. A failure leaves the target as it was. */
int session_on(struct session *s, char *const *words, struct dump *earlier, struct error *err);
/* Switches on with the options as they are. */
int session_resume(struct session *s, struct error *err);
/* `why` is for the status, or NULL after a command. */
int session_off(struct session *s, const char *why, struct error *err);
/* Takes note of the engine's status, and tells the daemon if that has changed. */
void session_refresh(struct session *s);
bool session_counting(const struct session *s);
const char *session_engine_name(const struct options *options);

/* deadlines.c */
void deadlines_init(struct session *s);
/* Starts the clocks of --for and --dump-every afresh, or stops those that are not asked for. */
void deadlines_start(struct session *s);
/* The target has begun or ceased to be counted. */
void deadlines_follow_state(struct session *s);
/* Ends the window of --for at once, if the target has gone native by itself. */
void deadlines_cut_window_short(struct session *s);
/* An `off` by hand is to last: --every opens no more windows. */
void deadlines_end_schedule(struct session *s);
/* Processes have come or gone. */
void deadlines_survey_soon(struct session *s);
/* The first process has ended: gives the others a moment to follow. */
void deadlines_await_descendants(struct session *s);
void deadlines_stop(struct session *s);

/* dump.c */
struct dump_order {
    const char *trigger, *note; /* note may be NULL */
    pid_t only;                 /* the one process to dump, in Valgrind's way; 0 for all */
    pid_t thread;               /* the one thread of it, if they are kept apart; 0 for all */
    bool last;                  /* nothing follows it */
    bool unless_empty;
};
/* Writes the counts since the last dump or zero. After a failure they are still there. */
int session_dump(struct session *s, const struct dump_order *order, struct dump *out,
                 struct error *err);
/* The same for a dump that nobody awaits: a failure shows in the status. */
void session_dump_unattended(struct session *s, const struct dump_order *order);
/* Moves the counts of process `only`, or 0 for all, from the engine to the tally. */
void session_harvest(struct session *s, pid_t only);
void session_zero(struct session *s, pid_t only);
/* The same for one thread, where they are kept apart. */
void session_zero_thread(struct session *s, pid_t pid, pid_t thread);
/* Zeroes where the engine does not count them. */
struct engine_blocks session_blocks(struct session *s, pid_t pid);
/* The counts since the last dump or zero, without lines. The caller owns it. */
struct profile *session_peek(struct session *s, pid_t only);
/* Asks the daemon to store a spooled dump now. False if there is no need or no daemon; otherwise
 * `done`, which may be NULL, is called later. */
bool session_deliver(struct session *s, const struct dump *dump, connection_callback *done,
                     void *context);
void dump_free(struct dump *dump);

/* repeatable.c */
/* Which --cpu the program may need instead, or NULL. The caller frees it. */
char *repeatable_advice(const struct session *s);
void repeatable_describe(const struct session *s, struct profile *p);

/* outcome.c */
/* Every dump is incomplete from now until the next switch to on, which passes "". */
void outcome_note_lapse(struct session *s, const char *why);
/* The first process has ended, and another is about to take its place. */
void outcome_pass_to_heir(struct session *s);
/* Adds to the profile of the tally how the program ended, and which rules did nothing. */
void outcome_describe(struct session *s, const struct dump_order *order, struct profile *p);

/* commands.c */
void commands_from_daemon(void *session, struct request *request);
void commands_from_starter(void *session, struct request *request);
/* Answers those who wait for the start or the end, if that has come. */
void commands_answer_waiting(struct session *s);
/* Answers those who wait for the end with this dump, whether or not it has come. */
void commands_release_waiting(struct session *s, const struct dump *dump);

/* monitor.c */
struct monitor {
    struct session *session;
    pid_t only; /* the one process that is meant, in Valgrind's way; 0 for all */
    /* Results, which the caller frees. */
    struct buffer reply;
    struct dump dump;
};
/* Carries out a monitor command. An unknown one is -ENOENT. */
int monitor_execute(struct monitor *call, const char *line, struct error *err);
/* The same for a program or a debugger: appends the output, or the error and returns false. */
bool monitor_answer(struct session *s, pid_t only, const char *line, struct buffer *reply);
bool monitor_serve_program(void *session, const struct engine_request *request);

/* stacks.c */
/* What `stack --json` is made from. The caller owns *out. */
int session_stacks(struct session *s, cJSON **out, struct error *err);
/* Adds the innermost frames of a thread to the log. */
void stacks_log(struct session *s, pid_t pid, pid_t tid);
/* The reply to the monitor command `status internal`. */
int stacks_print_internal(struct monitor *call, struct error *err);

#endif
