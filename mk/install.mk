# The installed tree has the shape of the build tree, so programs find their siblings in both.
# The programs with Valgrind's names go to libexec/livegrind, off the default PATH.
.PHONY: install deb

PREFIX ?= /usr/local
UNITDIR ?= $(PREFIX)/lib/systemd/system
STAGE = $(DESTDIR)$(PREFIX)

# $(call install_tree,FROM,TO) copies a folder, readable by all whatever the umask, keeping links.
# Files are unlinked first: a running agent or a preloaded library keeps its old copy.
install_tree = install -d "$2" && cd $1 && \
	find . -mindepth 1 -type d -exec install -d "$2/{}" \; -o -type l -exec cp -Pf {} "$2/{}" \; \
	-o -type f -perm -100 -exec install {} "$2/{}" \; -o -type f -exec install -m 644 {} "$2/{}" \;

install_units = install -d "$2" && for unit in $(notdir $(wildcard systemd/$1/*)); do \
	sed 's|/usr/bin/|$(PREFIX)/bin/|' systemd/$1/$$unit >"$2/$$unit" && chmod 644 "$2/$$unit" || exit; done

install: all
	@$(foreach folder,$(notdir $(wildcard $(addprefix $(BUILD)/,bin lib share))), \
		($(call install_tree,$(BUILD)/$(folder),$(STAGE)/$(folder))) &&) true
	@install -d "$(STAGE)/libexec/livegrind"
	@for name in $$(ls $(BUILD)/compat); do \
		ln -sf ../$$(readlink $(BUILD)/compat/$$name) "$(STAGE)/libexec/livegrind/$$name" || exit; done
	@$(call install_units,system,$(DESTDIR)$(UNITDIR))
	@$(call install_units,user,$(STAGE)/lib/systemd/user)
	@install -Dm 644 -t "$(STAGE)/share/man/man8" systemd/livegrindd.8
	@install -Dm 644 systemd/livegrind.sysusers "$(STAGE)/lib/sysusers.d/livegrind.conf"
	@install -Dm 644 systemd/livegrind.tmpfiles "$(STAGE)/lib/tmpfiles.d/livegrind.conf"
	@install -Dm 644 -t "$(STAGE)/share/doc/livegrind/examples" systemd/livegrind.conf systemd/preload.conf
	@echo "Installed in $(STAGE)"

# dpkg writes into the source tree and beside it, so it gets a copy. The package ends up in
# $(BUILD)/deb/. With REUSE_BUILD=1 it holds the programs in $(BUILD), without Debian's flags.
DEB_SOURCE = $(BUILD)/deb/livegrind-$(VERSION)
deb: $(if $(REUSE_BUILD),all)
	rm -rf $(BUILD)/deb && mkdir -p $(DEB_SOURCE)
	tar -c --exclude=node_modules $(filter-out build $(BUILD),$(wildcard *)) | tar -x -C $(DEB_SOURCE)
	$(if $(REUSE_BUILD),ln -s $(abspath $(BUILD)) $(DEB_SOURCE)/build)
	cd $(DEB_SOURCE) && env -u MAKEFLAGS -u MAKELEVEL -u BUILD dpkg-buildpackage --build=binary --no-sign --no-pre-clean
	@ls $(BUILD)/deb/*.deb
