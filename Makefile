# `make install PREFIX=...` and `make dist`. Cargo does the building.
PREFIX ?= /usr/local
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

built := $(CARGO_TARGET_DIR)/release
root = $(DESTDIR)$(PREFIX)
name := mpiq-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(shell uname -m)-linux

.PHONY: all install dist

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
dist:
	rm -rf "dist/$(name)"
	$(MAKE) install DESTDIR= PREFIX="dist/$(name)"
	tar -C dist --owner=0 --group=0 -czf "dist/$(name).tar.gz" "$(name)"
	rm -r "dist/$(name)"
