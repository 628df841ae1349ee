# make install [PREFIX=/usr/local] [DESTDIR=]     make uninstall     make deb: a package for this system, in build/
PREFIX ?= /usr/local
EXAMPLES := $(shell find examples -type f)
INSTALL_ROOT = $(DESTDIR)$(PREFIX)
FILL_IN = sed -e 's|@PREFIX@|$(PREFIX)|g' -e 's|@VERSION@|$(VERSION)|g'

.PHONY: install uninstall deb

install: $(OUT)/cdcjoin
	install -D $< "$(INSTALL_ROOT)/bin/cdcjoin"
	$(FILL_IN) packaging/cdcjoin.1 | install -Dm644 /dev/stdin "$(INSTALL_ROOT)/share/man/man1/cdcjoin.1"
	$(FILL_IN) packaging/cdcjoin@.service | install -Dm644 /dev/stdin "$(INSTALL_ROOT)/lib/systemd/system/cdcjoin@.service"
	@for file in LICENSE $(wildcard README.md docs/*.md) $(EXAMPLES); do \
		install -Dm644 $$file "$(INSTALL_ROOT)/share/doc/cdcjoin/$$file" || exit; done

uninstall:
	rm -f "$(INSTALL_ROOT)/bin/cdcjoin" "$(INSTALL_ROOT)/share/man/man1/cdcjoin.1" \
		"$(INSTALL_ROOT)/lib/systemd/system/cdcjoin@.service"
	rm -rf "$(INSTALL_ROOT)/share/doc/cdcjoin"

deb:
	@packaging/need $(BUILD_PACKAGES) dpkg-dev
	@rm -rf $(OUT)/deb
	@$(MAKE) -s $(JOBS) install PREFIX=/usr DESTDIR=$(OUT)/deb/debian/cdcjoin
	@packaging/make-deb $(OUT)/deb $(VERSION)
