/* assets.S - the viewer's files as C strings; see page.c. mk/web.mk defines the names in capitals. */
    .macro embed name, paths:vararg
    .pushsection .rodata
\name:
    .irp path, \paths
    .incbin "\path"
    .endr
    .byte 0
    .popsection
    .endm

    .macro module name
    .pushsection .rodata
1:  .asciz "\name"
    .popsection
    embed 2, "daemon/web/viewer/\name"
    .quad 1b, 2b
    .endm

    .globl web_style, web_d3, web_d3_licence, web_modules
    embed web_style, STYLES
    embed web_d3, D3
    embed web_d3_licence, D3_LICENCE

    .section .data.rel.ro, "aw"
    .balign 8
web_modules:
    .irp name, MODULES
    module \name
    .endr
    .quad 0, 0

    .section .note.GNU-stack, "", @progbits
