/* deferred.S - libraries that livegrindd loads at their first use. With their dependencies they
 * are over thirty, and loading them takes longer than the rest of a short life; but only a fleet
 * or a service manager has any use for them. Each function here stands in for the library's own,
 * and jumps through a slot that its first call fills. One that is not listed brings its
 * library back to start-up. */

/* The first call comes here, with a function's record in r11: slot, name, library. The argument
 * registers are kept, and rax for variadic functions. None of the functions takes a float. */
    .text
first_call:
    .cfi_startproc
    .irp register, rax, rdi, rsi, rdx, rcx, r8, r9
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    mov %r11, %rdi
    call deferred_bind
    mov %rax, %r11
    .irp register, r9, r8, rcx, rdx, rsi, rdi, rax
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    jmp *%r11
    .cfi_endproc

    .macro defer library, functions:vararg
    .irp function, \functions
    .section .rodata
1:  .asciz "\function"
2:  .asciz "\library"
    .data
    .balign 8
3:  .quad first_call, 1b, 2b
    .text
    .globl \function
    .hidden \function /* the libraries call each other directly */
    .type \function, @function
\function:
    lea 3b(%rip), %r11
    jmp *(%r11)
    .endr
    .endm

    defer libcurl.so.4, curl_easy_cleanup, curl_easy_getinfo, curl_easy_init, curl_easy_perform, \
        curl_easy_reset, curl_easy_setopt, curl_easy_strerror, curl_slist_append, \
        curl_slist_free_all, curl_url, curl_url_set, curl_url_get, curl_url_cleanup, curl_url_strerror, curl_free
    defer libgnutls.so.30, gnutls_certificate_allocate_credentials, \
        gnutls_certificate_free_credentials, gnutls_certificate_set_x509_key_mem, gnutls_strerror
    defer libmicrohttpd.so.12, MHD_add_response_header, MHD_create_response_from_buffer, \
        MHD_destroy_response, MHD_get_connection_info, MHD_get_daemon_info, \
        MHD_lookup_connection_value, MHD_queue_response, MHD_start_daemon, MHD_stop_daemon
    defer libsystemd.so.0, sd_is_socket_unix, sd_listen_fds, sd_notify, sd_watchdog_enabled

    .section .note.GNU-stack, "", @progbits
