/* files.h - the files and the log that Callgrind or Cachegrind would have left, under their names.
 */
#ifndef AGENT_SESSION_FILES_H
#define AGENT_SESSION_FILES_H

#include <sys/types.h>

#include "agent/tracer/session/user_paths.h"
#include "schema/options/options.h"
#include "schema/profile/profile.h"

struct files;

/* Checks the names, and creates the first process's Callgrind file. log_fd is -1 for no log. The
 * result lasts as long as the agent. */
int files_open(const struct options *o, struct user_paths *paths, pid_t root, int log_fd,
               struct files **out, struct error *err);
/* Process pid is new, or has become another program. Returns whether its counts so far are void. */
bool files_greet(struct files *f, pid_t pid, bool exec);
/* Nothing more is written for process pid. */
void files_abandon(struct files *f, pid_t pid);
/* Gives a thread the next number of its process, unless it has one. */
void files_number_thread(struct files *f, pid_t pid, pid_t tid);
/* How many blocks a process has run by now, for its next dump. */
void files_note_blocks(struct files *f, pid_t pid, uint64_t executed);
/* Writes a dump of process `only`, or of all in p. The last one closes each one's log. Does nothing
 * if no such file was asked for. */
int files_write(struct files *f, const struct profile *p, pid_t only, bool last, struct error *err);
/* Nothing more is logged. */
void files_close_logs(struct files *f);
/* Logs a warning about a process's dump, unless it has had its last. */
void files_warn(struct files *f, pid_t pid, const char *text);
/* Adds what the program prints to its log. A line may come in pieces. */
void files_print(struct files *f, pid_t pid, const char *text);
/* Adds lines to the log of a process, each after "==PID== " with `mark` in place of the '='. */
__attribute__((format(printf, 4, 5))) void files_log(struct files *f, pid_t pid, char mark,
                                                     const char *format, ...);

#endif
