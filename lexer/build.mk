RE2C ?= re2c
GENERATED_SOURCES += $(BUILD)/generated/lexer/scanner.c

# A release tarball carries the generated scanner, which is kept when re2c is not installed.
$(BUILD)/generated/lexer/scanner.c: lexer/scanner.re
	@mkdir -p $(@D)
	@if command -v $(RE2C) >/dev/null; then \
	    echo "$(RE2C) $< -o $@"; $(RE2C) -W --no-generation-date --no-version -i $< -o $@; \
	elif test -f $@; then touch $@; \
	else echo "$(RE2C) is needed to generate $@" >&2; exit 1; fi
