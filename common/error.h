/* error.h - failures as values. Whoever knows the cause writes the message, with the remedy;
 * callers pass it up, and only the top prints it. Functions return 0 or -errno. */
#ifndef COMMON_ERROR_H
#define COMMON_ERROR_H

struct error {
    int code; /* a positive errno value */
    char message[1024];
};

/* Fills err, which may be NULL. */
__attribute__((format(printf, 3, 4))) void error_format(struct error *err, int code,
                                                        const char *format, ...);
/* Puts "context: " in front of the message. Returns -err->code. */
__attribute__((format(printf, 2, 3))) int error_prefix(struct error *err, const char *format, ...);

/* Fills err and yields -code: "return error_set(err, EINVAL, ...);". */
#define error_set(err, code, ...)                    \
    ({                                               \
        int error_code_ = (code);                    \
        error_format(err, error_code_, __VA_ARGS__); \
        error_code_ > 0 ? -error_code_ : -1;         \
    })

#endif
