# The installed tree has the shape of the build tree, so programs find their siblings in both.
# The programs with Valgrind's names go to libexec/livegrind, off the default PATH.
.PHONY: install deb

PREFIX ?= /usr/local
STAGE = $(DESTDIR)$(PREFIX)

# $(call install_tree,FROM,TO) copies a folder, readable by all whatever the umask, keeping links.
# Files are unlinked first: a running agent or a preloaded library keeps its old copy.
install_tree = install -d "$2" && cd $1 && \
	find . -mindepth 1 -type d -exec install -d "$2/{}" \; -o -type l -exec cp -Pf {} "$2/{}" \; \
	-o -type f -perm -100 -exec install {} "$2/{}" \; -o -type f -exec install -m 644 {} "$2/{}" \;

install: all
	@$(foreach folder,$(notdir $(wildcard $(addprefix $(BUILD)/,bin lib share))), \
		($(call install_tree,$(BUILD)/$(folder),$(STAGE)/$(folder))) &&) true
	@echo "Installed in $(STAGE)"
