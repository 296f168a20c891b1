# `make install PREFIX=...`, `make dist` and `make wheel`. Cargo does the building.
PREFIX ?= /usr/local
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

# What `dist` and `wheel` need: a version of conda-forge's sysroot, or `own` for this machine's.
machine := $(shell uname -m)
GLIBC ?= $(if $(filter x86_64,$(machine)),2.17,own)

built := $(CARGO_TARGET_DIR)/release
root = $(DESTDIR)$(PREFIX)
version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
name := mpiq-$(version)-$(machine)-linux
old_glibc := $(abspath $(CARGO_TARGET_DIR))/glibc-$(GLIBC)

ifeq ($(GLIBC),own)
platform := linux_$(machine)
else
platform := manylinux_$(subst .,_,$(GLIBC))_$(machine)
portable := CARGO_TARGET_DIR="$(old_glibc)" GLIBC_SYSROOT="$(old_glibc)/conda/x86_64-conda-linux-gnu/sysroot" \
	CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER="$(CURDIR)/scripts/link-with-sysroot"
endif

.PHONY: all install staged dist wheel

all:
	$(CARGO) build --release --locked

install: all
	"$(built)/mpiq" generate "$(built)/generated"
	install -D -m 755 -t "$(root)/bin" "$(built)/mpiq"
	install -D -m 755 -t "$(root)/lib" "$(built)/libmpiq.so"
	install -D -m 644 -t "$(root)/include/mpiq" include/mpi_interface.h
	install -D -m 644 -t "$(root)/share/mpiq" gdb/mpiq_gdb.py
	install -D -m 644 -t "$(root)/share/man/man1" "$(built)"/generated/*.1
	install -D -m 644 -t "$(root)/share/doc/mpiq" README.md LICENSE
	install -D -m 644 -t "$(root)/share/doc/mpiq/docs" docs/*
	install -D -m 644 "$(built)/generated/mpiq.bash" "$(root)/share/bash-completion/completions/mpiq"
	install -D -m 644 -t "$(root)/share/zsh/site-functions" "$(built)/generated/_mpiq"
	install -D -m 644 -t "$(root)/share/fish/vendor_completions.d" "$(built)/generated/mpiq.fish"

# Nothing in it names the place where it is unpacked.
staged:
ifneq ($(GLIBC),own)
	test -d "$(old_glibc)/conda/x86_64-conda-linux-gnu" || micromamba create -y -q -p "$(old_glibc)/conda" \
		--override-channels -c conda-forge sysroot_linux-64=$(GLIBC) libgcc
endif
	rm -rf "dist/$(name)"
	$(MAKE) install DESTDIR= PREFIX="dist/$(name)" $(portable)

dist: staged
	tar -C dist --owner=0 --group=0 -czf "dist/$(name).tar.gz" "$(name)"
	rm -r "dist/$(name)"

wheel: staged
	scripts/pack-wheel "dist/$(name)" "$(version)" "$(platform)" "$(CARGO_TARGET_DIR)/wheel-tools"
	rm -r "dist/$(name)"
