# The HTTP server, which `livegrind web` uses too.
HTTP := $(BUILD)/obj/http.a
HTTP_LIBS := -lmicrohttpd
$(HTTP): $(call objects,daemon/http)
